#include "machine/network.h"

#include "base/env.h"
#include "base/path.h"
#include "machine/manifest.h"

#include <errno.h>
#include <string.h>

/* A port has hundreds of entries, which are filled from the first. */
enum { FIRST_GIDS = 10 };

/* sysfs shows the network of whoever mounted it, and procfs that of the reader. */
static struct strings read_interfaces(struct arena *arena, const struct root *root)
{
    const char *table = manifest_read_excerpt(arena, root, "proc/net/dev");
    struct strings lines = text_split(arena, table, '\n');
    struct strings names = root_list(arena, root, "sys/class/net");

    for (size_t i = 0; i < lines.count; i++)
        if (strchr(lines.items[i], ':'))
            strings_add(arena, &names,
                        text_trim(arena, arena_copy(arena, lines.items[i], strcspn(lines.items[i], ":"))));
    strings_sort_unique(&names);
    return names;
}

static enum gid_kind read_gid(struct arena *arena, const struct root *root, const char *port, int64_t index)
{
    const char *path = arena_printf(arena, "%s/gids/%lld", port, (long long)index);
    const char *zeros = manifest_read_excerpt(arena, root, path);
    const char *type = root_text(arena, root, port, arena_printf(arena, "gid_attrs/types/%lld", (long long)index));

    if ((zeros && *zeros) || (!type && errno == EINVAL))
        return GID_EMPTY;
    if (type)
        return text_ends(type, "v2") ? GID_ROCE_V2 : GID_ROCE_V1;
    return zeros ? GID_FILLED : GID_UNREAD;
}

static void read_port(struct arena *arena, const struct root *root, const char *folder, struct number chosen,
                      struct rdma_port *port)
{
    const char *state = root_label(arena, root, folder, "state");

    port->state = state ? text_after(strchr(state, ':'), ": ") : NULL;
    port->ethernet = text_equal(root_text(arena, root, folder, "link_layer"), "Ethernet");
    if (!chosen.known || !text_equal(port->state, "ACTIVE"))
        return;
    port->chosen_gid = read_gid(arena, root, folder, chosen.value);
    for (int i = 0; i < FIRST_GIDS; i++)
        if (read_gid(arena, root, folder, i) == GID_ROCE_V2)
            strings_add(arena, &port->v2_gids, arena_printf(arena, "%d", i));
}

struct network network_read(struct arena *arena, const struct root *root, const struct strings *variables)
{
    struct number chosen = parse_number(env_get(variables, "NCCL_IB_GID_INDEX"), 10);
    struct strings devices = root_list(arena, root, RDMA_DEVICES);
    struct network network = {.interfaces = read_interfaces(arena, root),
                              .has_verbs = root_has(root, "dev/infiniband")};

    network.saw_rdma = devices.count || network.interfaces.count;
    for (size_t i = 0; i < devices.count; i++) {
        const char *ports = arena_printf(arena, RDMA_DEVICES "/%s/ports", devices.items[i]);
        struct strings numbers = root_list(arena, root, ports);

        for (size_t j = 0; j < numbers.count; j++) {
            struct rdma_port *port = ARENA_APPEND(arena, network.ports, network.port_count);

            *port = (struct rdma_port){.device = devices.items[i], .number = numbers.items[j]};
            read_port(arena, root, path_join(arena, ports, port->number), chosen, port);
        }
    }
    return network;
}
