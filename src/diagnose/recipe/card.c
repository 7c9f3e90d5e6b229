/* How much memory the job's GPUs have. Where there is a choice the most is taken, so that a refusal holds for all. */
#include "diagnose/recipe/memory.h"

#include "diagnose/diagnose.h"

#include <ctype.h>
#include <string.h>

/* The size in a name such as "MI50 32GB" or "RX 7900 XTX (24 GB)". "RX 7900 GRE" has none. */
static int64_t size_in_name(struct arena *arena, const char *name)
{
    for (const char *at = name; *at; at++) {
        size_t digits = strspn(at, "0123456789");
        size_t unit = digits + strspn(at + digits, " ");
        size_t end = unit + strspn(at + unit, "GgIiBb");

        if (digits && (at == name || !isalnum((unsigned char)at[-1])) && toupper((unsigned char)at[unit]) == 'G' &&
            !isalnum((unsigned char)at[end]))
            return parse_size(arena_copy(arena, at, unit + 1)).value;
    }
    return 0;
}

static struct card by_name(struct arena *arena, const struct catalog *catalog, const char *name)
{
    int64_t bytes = name ? size_in_name(arena, name) : 0;

    if (!name || bytes)
        return (struct card){.name = name, .bytes = (double)bytes};

    const char *model = text_or(product_named_in(arena, catalog, name).model, name);
    for (size_t row = 0; row < catalog->gpus.count; row++) {
        const char *product = text_or(table_cell(&catalog->gpus, row, "product"), "");

        if (!gpu_name_has_model(arena, product, model))
            continue;

        struct strings sizes = text_split(arena, table_cell(&catalog->gpus, row, "memory_gib"), ',');
        /* The "RX 9050 4GB" says nothing of the "RX 9050". */
        if (!sizes.count && text_ends(product, model))
            return (struct card){.name = name};
        for (size_t i = 0; i < sizes.count; i++) {
            int64_t size = parse_size(arena_printf(arena, "%sGi", sizes.items[i])).value;
            bytes = size > bytes ? size : bytes;
        }
    }
    return (struct card){.name = name, .bytes = (double)bytes};
}

/* The job's smallest GPU, unless the machine is not the one that it asks for. */
static struct card on_machine(struct arena *arena, const struct facts *facts, const struct catalog *catalog)
{
    const struct node_facts *node = facts->surveyed ? facts->surveyed : facts->host;
    const char *model = facts->job->gpu_model;
    struct card card = {0};
    size_t count = 0;

    if (!node || !node->machine || facts->cpu)
        return card;

    const struct gpu **gpus = machine_usable_gpus(arena, node->machine, &count);
    for (size_t i = 0; i < count && i < (size_t)facts->gpus; i++) {
        const struct gpu *gpu = gpus[i];
        const char *name = text_or(gpu->name, "the GPU");
        double bytes = (double)number_or(gpu->compute_memory_bytes, gpu->vram_bytes).value;

        if (model && !gpu->name_is_vague && !gpu_name_has_model(arena, name, model))
            return (struct card){0};
        if (bytes <= 0)
            bytes = by_name(arena, catalog, gpu->name).bytes;
        if (bytes > 0 && (card.bytes <= 0 || bytes < card.bytes))
            card = (struct card){gpu->partitions > 1 ? arena_printf(arena, "a partition of %s", name) : name, bytes,
                                 gpu->integrated};
    }
    return card;
}

static struct card in_cluster(const struct cluster_facts *cluster)
{
    struct card card = {0};

    for (size_t i = 0; cluster && i < cluster->node_count; i++) {
        const struct cluster_node *node = &cluster->nodes[i];

        if (!cluster_node_room(cluster, node, ROOM_IF_EMPTY))
            continue;
        if (!node->gpu_memory.known)
            return (struct card){0};
        if ((double)node->gpu_memory.value > card.bytes)
            card = (struct card){.name = text_or(node->model, "the GPU"), .bytes = (double)node->gpu_memory.value};
    }
    return card;
}

struct card card_expected(struct arena *arena, const struct facts *facts, const struct catalog *catalog)
{
    struct card card = on_machine(arena, facts, catalog);
    double stated = (double)facts->job->gpu_memory.value;

    if (stated > 0 && (card.bytes <= 0 || stated < card.bytes))
        return (struct card){.name = "the job's GPU", .bytes = stated};
    if (card.bytes <= 0 && facts->rental.offer)
        card = by_name(arena, catalog, facts->rental.offer->name);
    if (card.bytes <= 0)
        card = by_name(arena, catalog, facts->job->gpu_model);
    if (card.bytes <= 0 && !facts->job->gpu_model && !facts->cpu)
        card = in_cluster(facts->cluster);
    return card;
}
