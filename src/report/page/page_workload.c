/* What the workload used and printed, and how a service bore its load. */
#include "report/page/page.h"

#include "qualify/figures.h"
#include "report/progress.h"

#include <math.h>
#include <sys/param.h>

enum { MOST_INTERVALS = 128, MOST_METRIC_CHARTS = 12 };

struct series {
    const char *name;
    const json_t *seconds; /* or steps */
    const json_t *values;
};

static void add_line(struct picture *chart, const struct series *series)
{
    struct chart_line *line = picture_line(chart, series->name);

    for (size_t i = 0; i < json_array_size(series->values); i++) {
        double value = figure_of(json_array_get(series->values, i));
        picture_point(chart, line, (struct point){figure_of(json_array_get(series->seconds, i)), value, value, value});
    }
}

/* Too many lines to tell apart become their mean and their range. Nodes' intervals may differ: the longest is used. */
static void add_band(struct picture *chart, const struct series *all, size_t count, const char *noun)
{
    struct spread intervals[MOST_INTERVALS];
    double step = 1;

    for (size_t i = 0; i < MOST_INTERVALS; i++)
        intervals[i] = EMPTY_SPREAD;
    for (size_t i = 0; i < count; i++)
        step = fmax(step, figure_of(json_array_get(all[i].seconds, 1)));

    size_t used = 0;
    for (const struct series *series = all; series < all + count; series++) {
        for (size_t i = 0; i < json_array_size(series->values); i++) {
            double at = figure_of(json_array_get(series->seconds, i)) / step;

            if (at >= 0 && at < MOST_INTERVALS) {
                spread_add(&intervals[(size_t)at], figure_of(json_array_get(series->values, i)));
                used = MAX(used, (size_t)at + 1);
            }
        }
    }

    struct chart_line *line =
        picture_line(chart, arena_printf(chart->arena, "the mean and the range of %zu %ss", count, noun));
    for (size_t i = 0; i < used; i++)
        picture_point(chart, line,
                      (struct point){(double)i * step, intervals[i].mean, intervals[i].least, intervals[i].most});
}

static const char *name_device(struct arena *arena, const json_t *record, size_t rank, const json_t *device)
{
    const json_t *indexes = json_object_get(device, "indexes");
    const char *node = node_prefix(arena, record, rank);
    struct tally sharing = {.arena = arena};

    for (size_t i = 0; i < json_array_size(indexes); i++)
        tally_add(&sharing, (size_t)json_integer_value(json_array_get(indexes, i)), "");
    return arena_printf(arena, "%s%s", node, sharing.count ? tally_members(arena, sharing.groups, "GPU") : "a GPU");
}

static void add_telemetry(struct outline *outline, const json_t *record, const char *title, const char *key,
                          const char *unit)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct arena *arena = outline->arena;
    struct picture *chart = outline_picture(outline, PICTURE_CHART, title);
    bool of_hosts = text_starts(key, "host_");
    struct series *all = NULL;
    size_t count = 0;

    for (size_t rank = 0; rank < json_array_size(nodes); rank++) {
        const json_t *telemetry = json_object_get(json_array_get(nodes, rank), "telemetry");
        const json_t *seconds = json_object_get(telemetry, "seconds");
        const json_t *devices = json_object_get(telemetry, "gpus");
        const char *node = json_array_size(nodes) > 1 ? arena_printf(arena, "%s %zu", node_noun(record), rank) : NULL;

        if (of_hosts && seconds)
            *ARENA_APPEND(arena, all, count) = (struct series){node, seconds, json_object_get(telemetry, key)};
        for (size_t i = 0; !of_hosts && i < json_array_size(devices); i++)
            *ARENA_APPEND(arena, all, count) =
                (struct series){name_device(arena, record, rank, json_array_get(devices, i)), seconds,
                                json_object_get(json_array_get(devices, i), key)};
    }
    chart->unit = unit;
    chart->from_zero = !text_equal(key, "temperature_c");
    if (count > PICTURE_MOST_LINES)
        add_band(chart, all, count, of_hosts ? node_noun(record) : "device");
    for (size_t i = 0; count <= PICTURE_MOST_LINES && i < count; i++)
        add_line(chart, &all[i]);
}

static void add_use(struct outline *outline, const json_t *record)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct block *table = outline_table(
        outline, "What each device used",
        (const char *[]){"Device", ">Mean use", ">Mean power", ">Peak temperature", ">Peak memory", NULL});

    table->folded = true;
    for (size_t rank = 0; rank < json_array_size(nodes); rank++) {
        const json_t *devices = json_object_get(json_object_get(json_array_get(nodes, rank), "telemetry"), "gpus");

        for (size_t i = 0; i < json_array_size(devices); i++) {
            const json_t *device = json_array_get(devices, i);

            block_cell(table, name_device(outline->arena, record, rank, device));
            block_figure(table, device, "mean_busy_percent", "%");
            block_figure(table, device, "mean_power_w", "W");
            block_figure(table, device, "peak_temperature_c", "°C");
            block_figure(table, device, "peak_memory_bytes", UNIT_BYTES);
        }
    }
}

/* These have their charts, however many metrics come before them. */
static bool is_headline(const char *name)
{
    static const char *const names[] = {"loss", "eval_loss", "reward", "seconds_per_step", "memory_gib"};
    return TEXT_AMONG(names, name);
}

static void add_metrics(struct outline *outline, json_t *metrics)
{
    size_t charts = 0;
    const char *name;
    json_t *metric;

    outline_add(outline, BLOCK_SECTION, "Metrics");

    struct block *table =
        outline_table(outline, NULL, (const char *[]){"Metric", ">Last", ">Lowest", ">Highest", ">Values", NULL});
    json_object_foreach (metrics, name, metric) {
        const json_t *steps = json_object_get(metric, "steps");
        const struct series series = {NULL, steps ? steps : json_object_get(metric, "seconds"),
                                      json_object_get(metric, "values")};

        block_cell(table, name);
        block_cell(table, text_or(figure_text(outline->arena, figure_at(metric, "last"), NULL), "not finite"));
        block_figure(table, metric, "min", NULL);
        block_figure(table, metric, "max", NULL);
        block_figure(table, metric, "count", NULL);
        if (json_array_size(series.values) > 1 && (is_headline(name) || charts++ < MOST_METRIC_CHARTS)) {
            struct picture *chart = outline_picture(outline, PICTURE_CHART,
                                                    steps ? arena_printf(outline->arena, "%s, by step", name) : name);

            chart->over_steps = steps;
            chart->from_zero = false;
            add_line(chart, &series);
        }
    }
}

static void add_figure(struct block *block, const char *label, const json_t *object, const char *key, const char *unit)
{
    block_field(block, label, figure_text(block->grid.arena, figure_at(object, key), unit));
}

static void add_service(struct outline *outline, const json_t *service)
{
    static const char *const percentiles[] = {"p50", "p90", "p99", "max"};
    const json_t *latency = json_object_get(service, "latency_ms");

    outline_add(outline, BLOCK_SECTION, "Service");

    struct block *load = outline_add(outline, BLOCK_FIELDS, "Under load");
    block_field(load, "ready after",
                text_or(figure_text(outline->arena, figure_at(service, "startup_ms"), UNIT_MILLISECONDS), "not ready"));
    add_figure(load, "checks", service, "requests", NULL);
    add_figure(load, "failed", service, "errors", NULL);
    add_figure(load, "at a time", service, "concurrency", NULL);
    add_figure(load, "for", service, "milliseconds", UNIT_MILLISECONDS);
    add_figure(load, "good ones a second", service, "per_second", NULL);
    if (isnan(figure_at(latency, "max")))
        return;

    struct picture *bars = outline_picture(outline, PICTURE_BARS, "Latency");
    struct strings phrases = {0};
    bars->unit = "ms";
    for (size_t i = 0; i < COUNT_OF(percentiles); i++) {
        double value = figure_at(latency, percentiles[i]);

        picture_item(bars, percentiles[i], STYLE_BOLD)->value = value;
        strings_add(outline->arena, &phrases,
                    arena_printf(outline->arena, "%s %s", percentiles[i],
                                 text_or(figure_text(outline->arena, value, UNIT_MILLISECONDS), "?")));
    }
    block_field(load, "latency", strings_join(outline->arena, &phrases, ", "));
    load->text = figure_at(service, "self_timed") > 0 ? "Latency is as the checks gave it."
                                                      : "Latency runs from a check's start to its exit.";
}

static void add_training(struct outline *outline, const json_t *record)
{
    const json_t *checkpoint = json_object_get(record, "checkpoint");
    struct progress_figures figures = progress_figures(outline->arena, record);

    outline_add(outline, BLOCK_SECTION, "Training");

    struct block *headlines = outline_add(outline, BLOCK_HEADLINES, NULL);
    block_field(headlines, "step", figures.step);
    block_field(headlines, "loss", figures.loss);
    block_field(headlines, "evaluation loss", figures.eval_loss);
    block_field(headlines, "reward", figures.reward);
    block_field(headlines, "speed", figures.speed);
    block_field(headlines, "memory reserved", figures.memory);
    block_field(headlines, "time left", figures.left);
    add_figure(headlines, "continued from step", checkpoint, "step", NULL);
}

void page_add_workload(struct outline *outline, const json_t *record)
{
    const json_t *workload = json_object_get(record, "workload");

    if (json_is_object(json_object_get(record, "service")))
        add_service(outline, json_object_get(record, "service"));
    add_training(outline, record);
    outline_add(outline, BLOCK_SECTION, "Workload");

    struct block *headlines = outline_add(outline, BLOCK_HEADLINES, NULL);
    add_figure(headlines, "ran for", workload, "milliseconds", UNIT_MILLISECONDS);
    add_figure(headlines, "first output after", workload, "first_output_ms", UNIT_MILLISECONDS);
    add_figure(headlines, "peak memory on a GPU", workload, "peak_gpu_memory_bytes", UNIT_BYTES);
    add_figure(headlines, "peak memory on a host", workload, "peak_host_memory_bytes", UNIT_BYTES);
    if (json_is_false(json_object_get(workload, "complete")))
        headlines->text = "These figures are as last reported, not those of the whole run.";

    add_telemetry(outline, record, "GPU use", "busy_percent", "%");
    add_telemetry(outline, record, "GPU memory", "memory_bytes", UNIT_BYTES);
    add_telemetry(outline, record, "Power", "power_w", "W");
    add_telemetry(outline, record, "Temperature", "temperature_c", "°C");
    add_telemetry(outline, record, "Host memory", "host_memory_bytes", UNIT_BYTES);
    add_use(outline, record);
    add_metrics(outline, json_object_get(workload, "metrics"));
}
