/* What was tried on each device, and how it went; the devices, the nodes and the attempts. */
#include "report/page/page.h"

#include "qualify/figures.h"
#include "qualify/tally.h"
#include "qualify/traits.h"

#include <math.h>

/* One check or feature with one outcome, wherever it had it. */
struct row {
    const json_t *step; /* the first */
    struct tally nodes; /* by which of their devices */
    struct tally here;  /* the devices of the node that is being read */
    size_t count;
    double error, milliseconds; /* the largest */
};

struct rows {
    struct arena *arena;
    struct row *items;
    size_t count;
    size_t devices;
};

static bool same_at(const json_t *a, const json_t *b, const char *key)
{
    return text_equal(json_text_at(a, key), json_text_at(b, key));
}

static void note_step(struct rows *rows, const json_t *step, size_t device)
{
    size_t at = 0;

    while (at < rows->count &&
           !(same_at(rows->items[at].step, step, "name") && same_at(rows->items[at].step, step, "outcome")))
        at++;
    if (at == rows->count)
        *ARENA_APPEND(rows->arena, rows->items, rows->count) =
            (struct row){step, {.arena = rows->arena}, {.arena = rows->arena}, 0, NAN, NAN};

    struct row *row = &rows->items[at];
    tally_add(&row->here, device, "");
    row->count++;
    row->error = fmax(row->error, figure_at(step, "error"));
    row->milliseconds = fmax(row->milliseconds, figure_at(step, "milliseconds"));
}

static struct rows gather_steps(struct arena *arena, const json_t *record, const char *key)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct rows rows = {.arena = arena};

    for (size_t rank = 0; rank < json_array_size(nodes); rank++) {
        const json_t *gpus = json_object_get(json_array_get(nodes, rank), "gpus");

        for (size_t i = 0; i < json_array_size(gpus); i++, rows.devices++) {
            const json_t *steps = json_object_get(json_array_get(gpus, i), key);

            for (size_t j = 0; j < json_array_size(steps); j++)
                note_step(&rows, json_array_get(steps, j), i);
        }
        for (size_t i = 0; i < rows.count; i++) {
            struct row *row = &rows.items[i];

            if (row->here.count)
                tally_add(&row->nodes, rank, tally_members(arena, row->here.groups, device_noun(record)));
            row->here = (struct tally){.arena = arena};
        }
    }
    return rows;
}

static void add_step_row(struct block *table, const json_t *record, const struct rows *rows, const struct row *row)
{
    size_t nodes = json_array_size(json_object_get(record, "nodes"));
    const char *where = tally_describe(&row->nodes, nodes > 1 ? 0 : 1, node_noun(record));

    block_cell(table, json_text_at(row->step, "name"));
    block_outcome(table, row->step);
    block_cell(table, row->count > 1 && row->count == rows->devices ? arena_printf(rows->arena, "all %zu", row->count)
                                                                    : where);
    block_cell(table, isnan(row->error) ? NULL : arena_printf(rows->arena, "%.2g", row->error));
    block_figure(table, row->step, "tolerance", NULL);
    block_cell(table, figure_text(rows->arena, row->milliseconds, UNIT_MILLISECONDS));
    block_cell(table, json_text_at(row->step, "detail"));
}

static void add_steps(struct outline *outline, const json_t *record, const char *key, const char *title,
                      const char *heading)
{
    const struct rows rows = gather_steps(outline->arena, record, key);
    struct block *table = outline_table(
        outline, title,
        (const char *[]){heading, "Outcome", "On", ">Largest error", ">Tolerance", ">Longest", "Detail", NULL});
    struct tally names = {.arena = outline->arena};

    for (size_t i = 0; i < rows.count; i++)
        tally_add(&names, i, text_or(json_text_at(rows.items[i].step, "name"), ""));
    for (size_t i = 0; i < names.count; i++)
        for (size_t j = 0; j < names.groups[i].count; j++)
            add_step_row(table, record, &rows, &rows.items[names.groups[i].members[j]]);
}

void page_add_features(struct outline *outline, const json_t *record)
{
    outline_add(outline, BLOCK_SECTION, "What works");
    add_steps(outline, record, "features", NULL, "Feature");
}

static void add_attempts(struct outline *outline, const json_t *attempts)
{
    struct block *table =
        outline_table(outline, "Attempts", (const char *[]){"Attempt", "Verdict", ">Exit code", "Cause", NULL});

    for (size_t i = 0; json_array_size(attempts) > 1 && i < json_array_size(attempts); i++) {
        const json_t *attempt = json_array_get(attempts, i);
        const json_t *first = record_cause(attempt) ? json_array_get(json_object_get(attempt, "findings"), 0) : NULL;

        block_figure(table, attempt, "number", NULL);
        block_cell(table, json_text_at(attempt, "verdict"));
        block_figure(table, attempt, "exit_code", NULL);
        block_cell(table, json_text_at(first, "summary"));
    }
}

static void add_devices(struct outline *outline, const json_t *record)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct block *table =
        outline_table(outline, "Each device",
                      (const char *[]){"Host", text_equal(node_noun(record), "run") ? ">Run" : ">Node", ">Device",
                                       "Name", "Target", ">Memory", "PCI address", "Rank's CPUs", "Checks", NULL});

    table->folded = true;
    for (size_t rank = 0; rank < json_array_size(nodes); rank++) {
        const json_t *node = json_array_get(nodes, rank);
        const json_t *gpus = json_object_get(node, "gpus");

        for (size_t i = 0; i < json_array_size(gpus); i++) {
            const json_t *gpu = json_array_get(gpus, i);

            block_cell(table, json_text_at(node, "host"));
            block_figure(table, json_array_size(nodes) > 1 ? node : NULL, "rank", NULL);
            block_figure(table, gpu, "index", NULL);
            block_cell(table, json_text_at(gpu, "name"));
            block_cell(table, json_text_at(gpu, "gfx"));
            block_figure(table, gpu, "memory_bytes", UNIT_BYTES);
            block_cell(table, json_text_at(gpu, "pci_address"));
            block_cell(table, json_string_value(json_array_get(json_object_get(node, "binding"), i)));
            grid_add(&table->grid, page_gpu_style(gpu), gpu_checks_text(outline->arena, gpu));
        }
    }
}

static void add_networks(struct outline *outline, const json_t *record)
{
    struct arena *arena = outline->arena;
    const json_t *nodes = json_object_get(record, "nodes");
    struct block *table = outline_table(outline, arena_printf(arena, "Each %s's network", node_noun(record)),
                                        (const char *[]){"Of", "Chosen", NULL});
    struct tally choices = {.arena = arena};

    for (size_t rank = 0; rank < json_array_size(nodes); rank++) {
        const json_t *network = json_object_get(json_array_get(nodes, rank), "network");
        struct strings parts = json_to_env(arena, json_object_get(network, "chosen"));
        struct strings notes = json_to_strings(arena, json_object_get(network, "notes"));

        strings_extend(arena, &parts, &notes);
        tally_add(&choices, rank, parts.count ? strings_join(arena, &parts, "; ") : NULL);
    }
    table->folded = true;
    for (size_t i = 0; i < choices.count; i++) {
        block_cell(table, tally_members(arena, &choices.groups[i], node_noun(record)));
        block_cell(table, choices.groups[i].text);
    }
}

void page_add_evidence(struct outline *outline, const json_t *record)
{
    struct strings command =
        json_to_strings(outline->arena, json_object_get(json_object_get(record, "launch"), "command"));

    outline_add(outline, BLOCK_SECTION, "Evidence");

    struct block *fields = outline_add(outline, BLOCK_FIELDS, NULL);
    block_field(fields, "command", command.count ? shell_join(outline->arena, &command) : NULL);
    block_field(fields, "state", json_text_at(record, "state"));
    block_field(fields, "exit code", figure_text(outline->arena, figure_at(record, "exit_code"), NULL));
    block_field(fields, "started", json_text_at(record, "created_at"));
    block_field(fields, "finished", json_text_at(record, "finished_at"));
    add_steps(outline, record, "checks", "Checks", "Check");
    add_attempts(outline, json_object_get(record, "attempts"));
    add_devices(outline, record);
    add_networks(outline, record);
}
