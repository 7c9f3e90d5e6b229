/* The devices of each kind of node and their links; and for several nodes, how each fared. */
#include "report/page/page.h"

#include "qualify/tally.h"
#include "qualify/traits.h"

#include <math.h>

enum { MOST_KINDS = 6 };

/* A node's GPUs, with the partitions of one device taken together. */
struct devices {
    struct tally tally;
    size_t *device_of; /* for each GPU */
    const json_t *gpus;
};

static struct devices devices_of(struct arena *arena, const json_t *node)
{
    const json_t *gpus = json_object_get(node, "gpus");
    struct devices devices = {{.arena = arena}, arena_alloc(arena, json_array_size(gpus), sizeof(size_t)), gpus};

    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const char *address = json_text_at(json_array_get(gpus, i), "pci_address");
        tally_add(&devices.tally, i, address ? address : arena_printf(arena, "%zu", i));
    }
    for (size_t i = 0; i < devices.tally.count; i++)
        for (size_t j = 0; j < devices.tally.groups[i].count; j++)
            devices.device_of[devices.tally.groups[i].members[j]] = i;
    return devices;
}

static enum style worse(enum style a, enum style b)
{
    return a == STYLE_RED || b == STYLE_GREEN ? a : b;
}

static enum style node_style(const json_t *node)
{
    const json_t *gpus = json_object_get(node, "gpus");
    enum style style = json_array_size(gpus) ? STYLE_GREEN : STYLE_DIM;

    for (size_t i = 0; i < json_array_size(gpus); i++)
        style = worse(style, page_gpu_style(json_array_get(gpus, i)));
    return style;
}

static void add_device(struct picture *picture, const struct devices *devices, const struct tally_group *group,
                       const char *noun)
{
    struct arena *arena = picture->arena;
    const json_t *gpu = json_array_get(devices->gpus, group->members[0]);
    struct number numa = json_number_at(gpu, "numa_node");
    const char *numbers = tally_ranges(arena, group);
    /* A name has to fit its box. */
    bool brief = group->count > 1 && (devices->tally.count > 8 || group->members[1] != group->members[0] + 1);
    struct item *item =
        picture_item(picture, brief ? arena_printf(arena, "%zu+", group->members[0]) : numbers, STYLE_GREEN);

    for (size_t i = 0; i < group->count; i++)
        item->style = worse(item->style, page_gpu_style(json_array_get(devices->gpus, group->members[i])));
    item->group = numa.known ? arena_printf(arena, "NUMA %lld", (long long)numa.value) : NULL;
    item->about = arena_printf(arena, "%s: %s %s", tally_members(arena, group, noun),
                               text_or(json_text_at(gpu, "name"), ""), text_or(json_text_at(gpu, "pci_address"), ""));
}

/* Once in each direction for each pair of devices, however many of their partitions are linked. */
static void add_links(struct picture *picture, const struct devices *devices, const json_t *links)
{
    size_t count = picture->item_count;
    int64_t last = (int64_t)json_array_size(devices->gpus) - 1;
    bool *linked = arena_alloc(picture->arena, count * count, sizeof *linked);

    for (size_t i = 0; i < json_array_size(links); i++) {
        const json_t *link = json_array_get(links, i);
        struct number from = number_within(json_number_at(link, "from"), 0, last);
        struct number to = number_within(json_number_at(link, "to"), 0, last);
        const char *type = text_equal(json_text_at(link, "type"), "xgmi") ? "xGMI" : "PCIe";

        if (!from.known || !to.known)
            continue;

        size_t a = devices->device_of[from.value];
        size_t b = devices->device_of[to.value];
        if (!linked[a * count + b]) {
            picture_relate(picture, (struct relation){a, b, type, NAN, STYLE_PLAIN});
            picture_relate(picture, (struct relation){b, a, type, NAN, STYLE_PLAIN});
        }
        linked[a * count + b] = linked[b * count + a] = true;
    }
}

static struct picture picture_of_node(struct arena *arena, const json_t *node, const char *noun)
{
    const struct devices devices = devices_of(arena, node);
    struct picture picture = {.arena = arena, .unit = noun};

    picture.kind = devices.tally.count > PICTURE_MOST_IN_A_ROW ? PICTURE_MATRIX : PICTURE_DEVICES;
    for (size_t i = 0; i < devices.tally.count; i++)
        add_device(&picture, &devices, &devices.tally.groups[i], noun);
    add_links(&picture, &devices, json_object_get(node, "links"));
    return picture;
}

static const char *peers_of(const struct picture *picture, size_t device, const char *type)
{
    bool *is_peer = arena_alloc(picture->arena, picture->item_count, sizeof *is_peer);
    struct strings names = {0};
    struct tally peers = {.arena = picture->arena};
    bool numbered_alike = true;

    for (size_t i = 0; i < picture->relation_count; i++)
        if (picture->relations[i].from == device && text_equal(picture->relations[i].type, type))
            is_peer[picture->relations[i].to] = true;
    for (size_t i = 0; i < picture->item_count; i++) {
        numbered_alike &= parse_number(picture->items[i].name, 10).value == (int64_t)i;
        tally_add(&peers, i, is_peer[i] ? type : NULL);
        if (is_peer[i])
            strings_add(picture->arena, &names, picture->items[i].name);
    }
    if (names.count == 0)
        return NULL;
    if (names.count > 1 && names.count + 1 == picture->item_count)
        return "all the others";
    return numbered_alike ? tally_ranges(picture->arena, peers.groups) : strings_join(picture->arena, &names, ", ");
}

/* The same text for nodes that would be drawn alike. */
static const char *likeness_of(struct arena *arena, const json_t *node, const char *noun)
{
    cleanup_arena struct arena scratch = {0};
    const struct picture picture = picture_of_node(&scratch, node, noun);
    struct strings parts = {0};

    for (size_t i = 0; i < picture.item_count; i++)
        strings_add(&scratch, &parts,
                    arena_printf(&scratch, "%s %s %d", picture.items[i].name, text_or(picture.items[i].group, ""),
                                 picture.items[i].style));
    for (size_t i = 0; i < picture.relation_count; i++)
        strings_add(&scratch, &parts,
                    arena_printf(&scratch, "%zu%c%zu", picture.relations[i].from, *picture.relations[i].type,
                                 picture.relations[i].to));
    return picture.item_count ? strings_join(arena, &parts, ",") : NULL;
}

static void add_link_rows(struct block *table, const struct picture *picture, const char *nodes)
{
    for (size_t i = 0; picture->relation_count && i < picture->item_count; i++) {
        block_cell(table, picture->items[i].name);
        block_cell(table, nodes);
        block_cell(table, picture->items[i].group);
        block_cell(table, peers_of(picture, i, "xGMI"));
        block_cell(table, peers_of(picture, i, "PCIe"));
    }
}

static void add_cluster(struct outline *outline, const json_t *record)
{
    struct arena *arena = outline->arena;
    const json_t *nodes = json_object_get(record, "nodes");
    struct picture *tiles =
        outline_picture(outline, PICTURE_TILES, text_equal(node_noun(record), "run") ? "Runs" : "Nodes");

    for (size_t i = 0; i < json_array_size(nodes); i++)
        picture_item(tiles, arena_printf(arena, "%zu", i), node_style(json_array_get(nodes, i)))->about =
            arena_printf(arena, "%s %zu: %s", node_noun(record), i,
                         text_or(json_text_at(json_array_get(nodes, i), "host"), "not seen"));
}

static struct block *add_kind(struct outline *outline, const json_t *record, const struct tally_group *kind)
{
    const json_t *nodes = json_object_get(record, "nodes");
    const json_t *node = json_array_get(nodes, kind->members[0]);
    const char *what = record_is_rehearsal(record) ? "CPU processes" : "GPUs";
    struct block *block = outline_add(outline, BLOCK_PICTURE, what);

    if (json_array_size(nodes) > 1)
        block->title =
            arena_printf(outline->arena, "%s of %s", what, tally_members(outline->arena, kind, node_noun(record)));
    block->picture = picture_of_node(outline->arena, node, device_noun(record));
    if (block->picture.item_count < json_array_size(json_object_get(node, "gpus")))
        block->text = "The partitions of one device are drawn together.";
    else if (block->picture.item_count > 1 && !block->picture.relation_count && !record_is_rehearsal(record))
        block->text = "The record lists no links between them.";
    return block;
}

void page_add_topology(struct outline *outline, const json_t *record)
{
    struct arena *arena = outline->arena;
    const json_t *nodes = json_object_get(record, "nodes");
    bool several = json_array_size(nodes) > 1;
    struct tally kinds = {.arena = arena};
    const struct tally_group *chosen[MOST_KINDS];
    const struct block *drawn[MOST_KINDS];
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(nodes); i++)
        tally_add(&kinds, i, likeness_of(arena, json_array_get(nodes, i), device_noun(record)));
    /* Those with a failure come first, so that they are among the few. */
    for (int failed = 1; failed >= 0; failed--)
        for (size_t i = 0; i < kinds.count && count < MOST_KINDS; i++)
            if ((node_style(json_array_get(nodes, kinds.groups[i].members[0])) == STYLE_RED) == failed)
                chosen[count++] = &kinds.groups[i];

    outline_add(outline, BLOCK_SECTION, "Topology");
    if (several)
        add_cluster(outline, record);
    for (size_t i = 0; i < count; i++)
        drawn[i] = add_kind(outline, record, chosen[i]);

    struct block *table =
        outline_table(outline, "Links", (const char *[]){"GPU", "Of", "Near", "xGMI to", "PCIe to", NULL});
    table->folded = true;
    for (size_t i = 0; i < count; i++)
        add_link_rows(table, &drawn[i]->picture, several ? tally_members(arena, chosen[i], node_noun(record)) : NULL);
    if (kinds.count > count)
        outline_add(outline, BLOCK_TEXT, NULL)->text = arena_printf(
            arena, "The %ss are of %zu kinds, of which %zu are shown.", node_noun(record), kinds.count, count);
}
