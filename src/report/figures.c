#include "report/figures.h"

#include "base/json.h"
#include "qualify/traits.h"
#include "report/progress.h"

enum { BRIEF_METRICS = 6 };

/* A phrase of a sentence, left out if its figure was not measured. */
static void add_phrase(struct arena *arena, struct strings *phrases, const char *before, const char *figure,
                       const char *after)
{
    if (figure)
        strings_add(arena, phrases, arena_printf(arena, "%s%s%s", before, figure, after));
}

static const char *sentence(struct arena *arena, const struct strings *phrases)
{
    return phrases->count ? strings_join(arena, phrases, ", ") : NULL;
}

static const char *number_at(struct arena *arena, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    if (json_is_integer(value))
        return json_to_text(arena, value, 0);
    return json_is_real(value) ? arena_printf(arena, "%.6g", json_real_value(value)) : NULL;
}

static const char *size_at(struct arena *arena, const json_t *object, const char *key)
{
    struct number bytes = json_number_at(object, key);
    return bytes.known ? format_size(arena, bytes.value) : NULL;
}

static const char *duration_at(struct arena *arena, const json_t *object, const char *key)
{
    struct number milliseconds = json_number_at(object, key);
    return milliseconds.known ? format_duration(arena, milliseconds.value) : NULL;
}

static void add_length(struct arena *arena, struct strings *phrases, const json_t *workload)
{
    bool partial = json_is_false(json_object_get(workload, "complete"));
    add_phrase(arena, phrases, "", duration_at(arena, workload, "milliseconds"), partial ? " when last reported" : "");
}

static const char *describe_time(struct arena *arena, const json_t *workload)
{
    struct strings phrases = {0};

    add_length(arena, &phrases, workload);
    add_phrase(arena, &phrases, "first output after ", duration_at(arena, workload, "first_output_ms"), "");
    return sentence(arena, &phrases);
}

static const char *describe_peaks(struct arena *arena, const json_t *workload)
{
    struct strings phrases = {0};

    add_phrase(arena, &phrases, "", size_at(arena, workload, "peak_gpu_memory_bytes"), " on a GPU");
    add_phrase(arena, &phrases, "", size_at(arena, workload, "peak_host_memory_bytes"), " on a host");
    return sentence(arena, &phrases);
}

static const char *describe_use(struct arena *arena, const json_t *device)
{
    struct strings phrases = {0};

    add_phrase(arena, &phrases, "", number_at(arena, device, "mean_busy_percent"), "% busy");
    add_phrase(arena, &phrases, "", number_at(arena, device, "mean_power_w"), " W");
    add_phrase(arena, &phrases, "at most ", number_at(arena, device, "peak_temperature_c"), " C");
    add_phrase(arena, &phrases, "at most ", size_at(arena, device, "peak_memory_bytes"), "");
    return text_or(sentence(arena, &phrases), "no sample");
}

static const char *last_value(struct arena *arena, const json_t *metric)
{
    return text_or(number_at(arena, metric, "last"), "NaN");
}

static const char *describe_metric(struct arena *arena, const json_t *metric)
{
    const char *least = number_at(arena, metric, "min");
    const char *greatest = number_at(arena, metric, "max");
    long long count = json_number_at(metric, "count").value;

    if (count == 1 || !least || !greatest)
        return last_value(arena, metric);
    return arena_printf(arena, "%s (the last of %lld, between %s and %s)", last_value(arena, metric), count, least,
                        greatest);
}

static const char *describe_load(struct arena *arena, const json_t *service)
{
    const json_t *rate = json_object_get(service, "per_second");
    double per_second = json_number_value(rate);
    struct strings phrases = {0};

    add_phrase(arena, &phrases, "", number_at(arena, service, "requests"), " checks");
    add_phrase(arena, &phrases, "", number_at(arena, service, "errors"), " failed");
    if (json_is_number(rate))
        add_phrase(arena, &phrases, "", arena_printf(arena, per_second < 100 ? "%.3g" : "%.0f", per_second), "/s");
    return sentence(arena, &phrases);
}

static const char *describe_latency(struct arena *arena, const json_t *service, bool brief)
{
    static const char *const names[] = {"p50", "p90", "p99", "max"};
    const json_t *latency = json_object_get(service, "latency_ms");
    struct strings phrases = {0};

    for (size_t i = 0; i < COUNT_OF(names); i += brief ? 2 : 1)
        add_phrase(arena, &phrases, arena_printf(arena, "%s ", names[i]), number_at(arena, latency, names[i]), " ms");
    return sentence(arena, &phrases);
}

static void add_devices(struct grid *grid, const json_t *record)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct arena *arena = grid->arena;

    for (size_t rank = 0; rank < json_array_size(nodes); rank++) {
        const json_t *devices = json_object_get(json_object_get(json_array_get(nodes, rank), "telemetry"), "gpus");
        const char *node = node_prefix(arena, record, rank);

        for (size_t i = 0; i < json_array_size(devices); i++) {
            const json_t *device = json_array_get(devices, i);
            size_t sharing = json_array_size(json_object_get(device, "indexes"));

            grid_add_field(grid, STYLE_DIM,
                           arena_printf(arena, "  %sGPU %d%s", node, (int)json_number_at(device, "index").value,
                                        sharing > 1 ? "'s device" : ""),
                           describe_use(arena, device));
        }
    }
}

static void add_service(struct grid *grid, const json_t *service)
{
    struct arena *arena = grid->arena;
    const char *startup = duration_at(arena, service, "startup_ms");
    const char *load = describe_load(arena, service);
    const char *latency = describe_latency(arena, service, false);
    bool self_timed = json_number_at(service, "self_timed").value > 0;

    grid_add_field(grid, STYLE_BOLD, "service", startup ? arena_printf(arena, "ready after %s", startup) : "not ready");
    if (load)
        grid_add_field(grid, STYLE_DIM, "  load",
                       arena_printf(arena, "%s, %d at a time for %s", load,
                                    (int)json_number_at(service, "concurrency").value,
                                    text_or(duration_at(arena, service, "milliseconds"), "?")));
    if (latency)
        grid_add_field(
            grid, STYLE_DIM, "  latency",
            arena_printf(arena, "%s, %s", latency, self_timed ? "as the checks gave it" : "from start to exit"));
}

void figures_add_rows(struct grid *grid, const json_t *record)
{
    struct arena *arena = grid->arena;
    const json_t *workload = json_object_get(record, "workload");
    const char *name;
    json_t *metric;

    grid_add_field(grid, STYLE_BOLD, "progress", progress_describe(arena, record));
    grid_add_field(grid, STYLE_DIM, "  continued from", json_text_at(json_object_get(record, "checkpoint"), "path"));
    grid_add_field(grid, STYLE_BOLD, "workload", describe_time(arena, workload));
    grid_add_field(grid, STYLE_DIM, "  peak memory", describe_peaks(arena, workload));
    add_devices(grid, record);
    json_object_foreach (json_object_get(workload, "metrics"), name, metric)
        grid_add_field(grid, STYLE_DIM, arena_printf(arena, "  %s", name), describe_metric(arena, metric));
    if (json_is_object(json_object_get(record, "service")))
        add_service(grid, json_object_get(record, "service"));
}

void report_figures_briefly(const struct printer *printer, const json_t *record)
{
    cleanup_arena struct arena arena = {0};
    const json_t *workload = json_object_get(record, "workload");
    const json_t *service = json_object_get(record, "service");
    json_t *all = json_object_get(workload, "metrics");
    struct strings used = {0};
    struct strings metrics = {0};
    struct strings served = {0};
    const char *name;
    json_t *metric;

    add_length(&arena, &used, workload);
    add_phrase(&arena, &used, "at most ", describe_peaks(&arena, workload), "");
    /* A workload that was over before it could be sampled has nothing worth a line. */
    print_labelled(printer, STYLE_PLAIN, "used:    ", used.count > 1 ? sentence(&arena, &used) : NULL);

    print_labelled(printer, STYLE_PLAIN, "trained: ", progress_describe(&arena, record));

    json_object_foreach (all, name, metric)
        if (metrics.count < BRIEF_METRICS)
            strings_add(&arena, &metrics, arena_printf(&arena, "%s=%s", name, last_value(&arena, metric)));
    if (json_object_size(all) > BRIEF_METRICS)
        strings_add(&arena, &metrics, arena_printf(&arena, "and %zu more", json_object_size(all) - BRIEF_METRICS));
    print_labelled(printer, STYLE_PLAIN, "metrics: ", sentence(&arena, &metrics));

    add_phrase(&arena, &served, "ready after ", duration_at(&arena, service, "startup_ms"), "");
    add_phrase(&arena, &served, "", describe_load(&arena, service), "");
    add_phrase(&arena, &served, "", describe_latency(&arena, service, true), "");
    print_labelled(printer, STYLE_PLAIN, "service: ", sentence(&arena, &served));
}
