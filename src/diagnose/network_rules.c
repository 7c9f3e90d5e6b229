/* What the ranks need in order to talk to each other. */
#include "diagnose/subject.h"

#include <string.h>

/* RCCL's lists: NAME or NAME:PORT, taken as prefixes. A leading ^ excludes them, and = makes them exact. */
struct filter {
    bool excludes;
    bool exact;
    struct strings entries;
};

static struct filter filter_of(struct arena *arena, const char *list)
{
    bool excludes = text_starts(list, "^");
    bool exact = text_starts(list ? list + excludes : NULL, "=");

    return (struct filter){excludes, exact, text_split(arena, list && *list ? list + excludes + exact : NULL, ',')};
}

static bool entry_matches(const struct filter *filter, const char *entry, const char *name, const char *port)
{
    size_t length = strcspn(entry, ":");

    return length && strncmp(entry, name, length) == 0 && (!filter->exact || !name[length]) &&
           (!port || !entry[length] || text_equal(entry + length + 1, port));
}

static bool filter_allows(const struct filter *filter, const char *name, const char *port)
{
    bool listed = false;

    for (size_t i = 0; i < filter->entries.count; i++)
        listed |= entry_matches(filter, filter->entries.items[i], name, port);
    return filter->entries.count == 0 || listed != filter->excludes;
}

/* A lone rank may never ask for an interface, nor a job on GPUs for Gloo's. */
static void report_interface(const struct subject *subject, const char *name, bool needed, struct findings *out)
{
    struct finding *finding = findings_add(out, "rccl-socket-interface", "%s=%s names no interface of this machine",
                                           name, variable_of(subject, name));

    finding_cite(finding, "it has %s", strings_join(out->arena, &subject->setup->network.interfaces, ", "));
    if (subject->has_job && !(needed && subject->several_ranks))
        as_warning(finding, NULL);
}

void check_interfaces(const struct subject *subject, struct findings *out)
{
    const struct strings *interfaces = &subject->setup->network.interfaces;
    const char *gloo = variable_of(subject, "GLOO_SOCKET_IFNAME");
    /* PyTorch passes over a value of one character. */
    struct strings for_gloo = text_split(out->arena, gloo && strlen(gloo) > 1 ? gloo : NULL, ',');
    struct filter for_rccl = filter_of(out->arena, variable_of(subject, "NCCL_SOCKET_IFNAME"));
    bool any = false;

    if (interfaces->count == 0)
        return;
    for (size_t i = 0; i < interfaces->count; i++)
        any |= filter_allows(&for_rccl, interfaces->items[i], NULL);
    if (!any && !subject->facts->cpu)
        report_interface(subject, "NCCL_SOCKET_IFNAME", true, out);
    /* An address's label, such as eth0:1, is on the interface before the colon. */
    for (size_t i = 0; i < for_gloo.count; i++)
        if (*for_gloo.items[i] && !strings_contain(interfaces, text_split(out->arena, for_gloo.items[i], ':').items[0]))
            report_interface(subject, "GLOO_SOCKET_IFNAME", subject->facts->cpu, out);
}

static struct finding *warn_of_rdma(struct findings *out, const char *summary, const char *fix)
{
    return as_warning(findings_add(out, "rccl-rdma-config", "%s", summary), fix);
}

static void check_named_adapters(const struct subject *subject, const struct filter *filter, struct findings *out)
{
    const struct network *network = &subject->setup->network;
    struct strings present = {0};

    for (size_t i = 0; i < network->port_count; i++)
        strings_add(out->arena, &present, network->ports[i].device);
    strings_sort_unique(&present);
    for (size_t i = 0; network->saw_rdma && !filter->excludes && i < filter->entries.count; i++) {
        bool found = !*filter->entries.items[i];

        for (size_t j = 0; j < network->port_count; j++)
            found |=
                entry_matches(filter, filter->entries.items[i], network->ports[j].device, network->ports[j].number);
        if (!found)
            finding_cite(warn_of_rdma(out, "NCCL_IB_HCA names an RDMA adapter that this machine lacks",
                                      "Name this machine's own adapters, or unset NCCL_IB_HCA to let RCCL choose."),
                         "there is no %s; it has %s", filter->entries.items[i],
                         present.count ? strings_join(out->arena, &present, ", ") : "none");
    }
}

static void check_gid(const struct subject *subject, const struct rdma_port *port, struct findings *out)
{
    const char *summary = port->chosen_gid == GID_EMPTY
                              ? "NCCL_IB_GID_INDEX names an empty entry"
                              : "NCCL_IB_GID_INDEX names a RoCE v1 entry, which is not routed";

    if (port->ethernet && (port->chosen_gid == GID_EMPTY || port->chosen_gid == GID_ROCE_V1))
        finding_cite(
            warn_of_rdma(
                out, summary,
                "Set it to the RoCE v2 entry that has the adapter's IP address, or unset it to let RCCL choose."),
            "entry %s of %s, port %s; %s%s", variable_of(subject, "NCCL_IB_GID_INDEX"), port->device, port->number,
            port->v2_gids.count ? "RoCE v2 is at " : "no RoCE v2 entry was found",
            strings_join(out->arena, &port->v2_gids, ", "));
}

static void check_rdma_access(const struct subject *subject, struct findings *out)
{
    const struct setup *setup = subject->setup;

    if (subject->has_job && subject->machine->saw_dev && !setup->network.has_verbs)
        finding_cite(
            warn_of_rdma(out, "the RDMA adapters cannot be used from here, so nodes will talk over TCP",
                         out->places & PLACE_KUBERNETES  ? "Ask for the cluster's RDMA resource in the pod's limits."
                         : out->places & PLACE_CONTAINER ? "Start the container with `--device /dev/infiniband`."
                                                         : "Install the package rdma-core, which loads ib_uverbs."),
            "there is no /dev/infiniband");
    if (setup->memlock_bytes.known && setup->memlock_bytes.value < threshold(out, "memlock") && !setup->may_lock_memory)
        as_warning(findings_add(out, "memlock-limit", "only %s of memory may be locked, which is too little for RDMA",
                                format_size(out->arena, setup->memlock_bytes.value)),
                   NULL);
}

/* A spare port is often left without a cable, so one that is down matters only if it was named, or if all are. */
void check_rdma(const struct subject *subject, struct findings *out)
{
    const struct network *network = &subject->setup->network;
    struct filter filter = filter_of(out->arena, variable_of(subject, "NCCL_IB_HCA"));
    struct strings down = {0};
    bool any_up = false;

    if (!subject->several_nodes || text_equal(variable_of(subject, "NCCL_IB_DISABLE"), "1"))
        return;
    check_named_adapters(subject, &filter, out);
    for (size_t i = 0; i < network->port_count; i++) {
        const struct rdma_port *port = &network->ports[i];

        if (!port->state || !filter_allows(&filter, port->device, port->number))
            continue;
        if (!text_starts(port->state, "ACTIVE"))
            strings_add(out->arena, &down,
                        arena_printf(out->arena, "%s, port %s, is %s", port->device, port->number, port->state));
        any_up |= text_starts(port->state, "ACTIVE");
        check_gid(subject, port, out);
    }
    if (down.count && (!any_up || (filter.entries.count && !filter.excludes)))
        finding_cite_all(
            warn_of_rdma(out,
                         any_up ? "an RDMA port that NCCL_IB_HCA names is not up"
                                : "no RDMA port is up, so nodes will talk over TCP",
                         "Check its cable and its switch, and on InfiniBand the subnet manager; or name only "
                         "ports that are up in NCCL_IB_HCA."),
            &down);
    if (any_up)
        check_rdma_access(subject, out);
}

int64_t scratch_firmware(const struct findings *out, const char *gfx)
{
    return threshold(out, arena_printf(out->arena, "scratch-firmware-%s", text_or(gfx, "")));
}

const char *scratch_reason(const struct findings *out, const char *gfx, struct number firmware, const char *hip)
{
    const char *least_hip = catalog_threshold(out->catalog, "scratch-hip");
    int64_t least_firmware = scratch_firmware(out, gfx);

    if (firmware.known && firmware.value < least_firmware)
        return arena_printf(out->arena, "the %s's compute firmware is %lld, older than %lld", gfx,
                            (long long)firmware.value, (long long)least_firmware);
    if (least_firmware && hip && least_hip && strverscmp(hip, least_hip) < 0)
        return arena_printf(out->arena, "HIP is %s, older than %s", hip, least_hip);
    return NULL;
}

static void check_scratch(const struct subject *subject, const struct gpu *gpu, struct findings *out)
{
    const char *hip = subject->node->stack.torch.hip;
    const char *reason = hip ? scratch_reason(out, gpu->gfx, gpu->compute_firmware, hip) : NULL;

    if (reason)
        finding_cite(as_warning(findings_add(out, "scratch-reclaim",
                                             "RCCL needs HSA_NO_SCRATCH_RECLAIM=1 here, and may abort without it"),
                                NULL),
                     "%s", reason);
}

void check_rccl(const struct subject *subject, struct findings *out)
{
    if (!subject->several_ranks)
        return;
    for (size_t i = 0; i < subject->gpu_count && !text_equal(variable_of(subject, "HSA_NO_SCRATCH_RECLAIM"), "1"); i++)
        check_scratch(subject, subject->gpus[i], out);
    if (text_equal(variable_of(subject, "HSA_ENABLE_IPC_MODE_LEGACY"), "1") && subject->setup->module_loaded &&
        !subject->machine->driver_version)
        as_warning(
            findings_add(out, "rccl-ipc", "HSA_ENABLE_IPC_MODE_LEGACY=1 asks for what the kernel's own amdgpu lacks"),
            "Set HSA_ENABLE_IPC_MODE_LEGACY=0.");
}
