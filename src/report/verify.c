#include "report/verify.h"

#include "base/json.h"
#include "record/allocations.h"
#include "record/record.h"

#include <sys/param.h>

/* Beyond these, a table gives way to a summary. */
enum { MOST_COPY_COLUMNS = 8, MOST_PAIR_ROWS = 12 };

static enum style style_of(const char *outcome)
{
    if (text_equal(outcome, "ok"))
        return STYLE_GREEN;
    return text_equal(outcome, "missing") ? STYLE_DIM : text_equal(outcome, "error") ? STYLE_YELLOW : STYLE_RED;
}

static bool is_ok(const json_t *row)
{
    return text_equal(json_text_at(row, "outcome"), "ok");
}

static const char *figure_text(struct arena *arena, const json_t *figure)
{
    double value = json_number_value(figure);

    if (!json_is_number(figure))
        return NULL;
    return value >= 100 ? arena_printf(arena, "%.0f", value) : arena_printf(arena, "%.3g", value);
}

/* The figure of a row that succeeded; else what happened. */
static void add_figure(struct grid *grid, const json_t *row, const char *key)
{
    if (!row || is_ok(row))
        grid_add(grid, STYLE_PLAIN, figure_text(grid->arena, json_object_get(row, key)));
    else
        grid_add(grid, style_of(json_text_at(row, "outcome")), json_text_at(row, "outcome"));
}

static void print_section(const struct printer *printer, const char *title, const struct grid *grid)
{
    if (grid->count <= grid->columns)
        return;
    if (title)
        print_text(printer, STYLE_PLAIN, "%s\n", title);
    print_grid(printer, grid);
    print_text(printer, STYLE_PLAIN, "\n");
}

/* A new reference: for each feature, for each of its outcomes, the GPUs' entries. */
static json_t *gather_features(const json_t *nodes, size_t *gpu_count)
{
    json_t *table = must_have(json_object());

    for (size_t node = 0; node < json_array_size(nodes); node++) {
        const json_t *gpus = json_object_get(json_array_get(nodes, node), "gpus");

        *gpu_count += json_array_size(gpus);
        for (size_t gpu = 0; gpu < json_array_size(gpus); gpu++) {
            const json_t *features = json_object_get(json_array_get(gpus, gpu), "features");

            for (size_t i = 0; i < json_array_size(features); i++) {
                json_t *entry = json_array_get(features, i);
                const char *name = text_or(json_text_at(entry, "name"), "?");
                const char *outcome = text_or(json_text_at(entry, "outcome"), "?");

                if (!json_object_get(table, name))
                    json_put(table, name, json_object());
                if (!json_object_get(json_object_get(table, name), outcome))
                    json_put(json_object_get(table, name), outcome, json_array());
                json_array_append(json_object_get(json_object_get(table, name), outcome), entry);
            }
        }
    }
    return table;
}

static void add_feature(struct grid *grid, const char *name, const json_t *entries, size_t gpu_count)
{
    const json_t *worst = json_array_get(entries, 0);
    const char *outcome = text_or(json_text_at(worst, "outcome"), "?");
    size_t count = json_array_size(entries);

    for (size_t i = 1; i < count; i++)
        if (json_number_value(json_object_get(json_array_get(entries, i), "error")) >
            json_number_value(json_object_get(worst, "error")))
            worst = json_array_get(entries, i);
    grid_add(grid, STYLE_PLAIN, name);
    grid_add(grid, style_of(outcome),
             count == gpu_count ? outcome : arena_printf(grid->arena, "%s on %zu of %zu", outcome, count, gpu_count));
    grid_add(grid, STYLE_PLAIN, figure_text(grid->arena, json_object_get(worst, "error")));
    grid_add(grid, STYLE_PLAIN, figure_text(grid->arena, json_object_get(worst, "tolerance")));
    grid_add(grid, STYLE_DIM, text_or(json_text_at(worst, "detail"), ""));
}

static void report_features(const struct printer *printer, struct arena *arena, const json_t *record)
{
    static const char *const headings[] = {"FEATURE", "OUTCOME", "ERROR", "TOLERANCE", "DETAIL"};
    struct grid grid = {.arena = arena, .columns = COUNT_OF(headings), .elastic = number_of(COUNT_OF(headings) - 1)};
    size_t gpu_count = 0;
    json_auto_t *table = gather_features(json_object_get(record, "nodes"), &gpu_count);
    const char *name;
    const char *outcome;
    json_t *outcomes;
    json_t *entries;

    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, STYLE_BOLD, headings[i]);
    json_object_foreach (table, name, outcomes)
        json_object_foreach (outcomes, outcome, entries)
            add_feature(&grid, name, entries, gpu_count);
    print_section(printer, NULL, &grid);
}

static const json_t *find_copy(const json_t *copies, int64_t from, int64_t to)
{
    for (size_t i = 0; i < json_array_size(copies); i++) {
        const json_t *copy = json_array_get(copies, i);

        if (json_number_at(copy, "from").value == from && json_number_at(copy, "to").value == to)
            return copy;
    }
    return NULL;
}

static void summarise(const struct printer *printer, struct arena *arena, const char *what, const json_t *rows,
                      const char *key)
{
    const json_t *least = NULL;
    const json_t *most = NULL;
    size_t good = 0;

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *figure = json_object_get(json_array_get(rows, i), key);

        good += is_ok(json_array_get(rows, i));
        if (json_is_number(figure) && (!least || json_number_value(figure) < json_number_value(least)))
            least = figure;
        if (json_is_number(figure) && json_number_value(figure) >= json_number_value(most))
            most = figure;
    }
    print_text(printer, STYLE_PLAIN, "%s: %zu of %zu right", what, good, json_array_size(rows));
    if (least && most)
        print_text(printer, STYLE_PLAIN, ", at %s to %s GB/s", figure_text(arena, least), figure_text(arena, most));
    print_text(printer, STYLE_PLAIN, "\n\n");
}

static void report_copies(const struct printer *printer, struct arena *arena, const json_t *record)
{
    const json_t *copies = json_object_get(record, "peer_copies");
    const json_t *nodes = json_object_get(record, "nodes");
    int64_t gpus = (int64_t)json_array_size(json_object_get(json_array_get(nodes, 0), "gpus"));
    struct grid grid = {.arena = arena, .columns = (size_t)gpus + 1};

    if (json_array_size(copies) == 0)
        return;
    if (json_array_size(nodes) > 1 || gpus > MOST_COPY_COLUMNS) {
        summarise(printer, arena, "Peer copies", copies, "gbps");
        return;
    }
    grid_add(&grid, STYLE_BOLD, "FROM");
    for (int to = 0; to < gpus; to++)
        grid_add(&grid, STYLE_BOLD, arena_printf(arena, "TO %d", to));
    for (int from = 0; from < gpus; from++) {
        grid_add(&grid, STYLE_PLAIN, arena_printf(arena, "%d", from));
        for (int to = 0; to < gpus; to++)
            add_figure(&grid, find_copy(copies, from, to), "gbps");
    }
    print_section(printer, "Peer copies, in GB/s", &grid);
}

static const char *size_text(struct arena *arena, const json_t *row)
{
    struct number bytes = json_number_at(row, "bytes");
    return bytes.known ? format_size(arena, bytes.value) : "any";
}

static void report_collectives(const struct printer *printer, struct arena *arena, const json_t *record)
{
    const json_t *rows = json_object_get(record, "collectives");
    const char *transport = json_text_at(record, "transport");
    json_auto_t *cells = json_object();
    struct strings names = {0};
    struct strings sizes = {0};

    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const char *name = text_or(json_text_at(row, "name"), "?");
        const char *size = size_text(arena, row);

        if (!strings_contain(&names, name))
            strings_add(arena, &names, name);
        if (!strings_contain(&sizes, size))
            strings_add(arena, &sizes, size);
        json_put(cells, arena_printf(arena, "%s %s", name, size), json_incref(row));
    }

    struct grid grid = {.arena = arena, .columns = names.count + 1};
    grid_add(&grid, STYLE_BOLD, "SIZE");
    for (size_t i = 0; i < names.count; i++)
        grid_add(&grid, STYLE_BOLD, names.items[i]);
    for (size_t i = 0; i < sizes.count; i++) {
        grid_add(&grid, STYLE_PLAIN, sizes.items[i]);
        for (size_t j = 0; j < names.count; j++)
            add_figure(&grid, json_object_get(cells, arena_printf(arena, "%s %s", names.items[j], sizes.items[i])),
                       "bus_gbps");
    }
    print_section(printer,
                  arena_printf(arena, "Bus bandwidth of %d ranks over %s, in GB/s",
                               (int)json_number_at(json_array_get(rows, 0), "ranks").value,
                               text_or(transport, "a transport that is not known")),
                  &grid);
}

static void report_pairs(const struct printer *printer, struct arena *arena, const json_t *pairs, const char *heading)
{
    struct grid grid = {.arena = arena, .columns = 2};

    if (json_array_size(pairs) > MOST_PAIR_ROWS) {
        summarise(printer, arena, "Tests in pairs", pairs, "bus_gbps");
        return;
    }
    grid_add(&grid, STYLE_BOLD, heading);
    grid_add(&grid, STYLE_BOLD, "all-reduce");
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        int a = (int)json_number_at(pair, "a").value;
        int b = (int)json_number_at(pair, "b").value;

        grid_add(&grid, STYLE_PLAIN,
                 a == b ? arena_printf(arena, "%d alone", a) : arena_printf(arena, "%d and %d", MIN(a, b), MAX(a, b)));
        add_figure(&grid, pair, "bus_gbps");
    }
    print_section(printer, "Bus bandwidth in pairs, in GB/s", &grid);
}

void report_verification(const struct printer *printer, const json_t *record)
{
    cleanup_arena struct arena arena = {0};

    if (!text_equal(record_kind(record), "verify") || record_allocations(record))
        return;
    report_features(printer, &arena, record);
    report_copies(printer, &arena, record);
    report_collectives(printer, &arena, record);
    report_pairs(printer, &arena, json_object_get(record, "pairs"), "NODES");
    report_pairs(printer, &arena, json_object_get(record, "gpu_pairs"), "RANKS");
}
