#include "qualify/figures.h"

#include "base/clock.h"

/* Beyond this a number is garbage, and might not fit an integer. */
static const double largest = 1e18;

double figure_of(const json_t *value)
{
    return json_is_number(value) && fabs(json_number_value(value)) < largest ? json_number_value(value) : NAN;
}

double figure_at(const json_t *object, const char *key)
{
    return figure_of(json_object_get(object, key));
}

const char *figure_text(struct arena *arena, double value, const char *unit)
{
    bool countable = value >= 0 && value < largest;

    if (isnan(value))
        return NULL;
    if (countable && text_equal(unit, UNIT_BYTES))
        return format_size(arena, (int64_t)value);
    if (countable && text_equal(unit, UNIT_MILLISECONDS) && value >= 1000)
        return format_duration(arena, (int64_t)value);

    const char *digits = arena_printf(arena, fabs(value) >= 1000 && fabs(value) < 1e12 ? "%.0f" : "%.4g", value);
    return unit && *unit ? arena_printf(arena, "%s%s%s", digits, *unit == '%' ? "" : " ", unit) : digits;
}

static void add_figure(struct traits *traits, const char *name, double value, const char *unit)
{
    if (isnan(value))
        return;
    traits_add(traits, SECTION_FIGURES, name, figure_text(traits->arena, value, unit));
    traits->items[traits->count - 1].value = value;
}

static void add_workload(struct traits *traits, const json_t *record)
{
    const json_t *workload = json_object_get(record, "workload");
    const json_t *service = json_object_get(record, "service");
    struct number began = timestamp_parse(json_text_at(record, "created_at"));
    struct number ended = timestamp_parse(json_text_at(record, "finished_at"));
    const char *name;
    json_t *value;

    if (began.known && ended.known && ended.value >= began.value)
        add_figure(traits, "whole run", (double)(ended.value - began.value), UNIT_MILLISECONDS);
    add_figure(traits, "workload", figure_at(workload, "milliseconds"), UNIT_MILLISECONDS);
    add_figure(traits, "first output", figure_at(workload, "first_output_ms"), UNIT_MILLISECONDS);
    add_figure(traits, "peak GPU memory", figure_at(workload, "peak_gpu_memory_bytes"), UNIT_BYTES);
    add_figure(traits, "peak host memory", figure_at(workload, "peak_host_memory_bytes"), UNIT_BYTES);
    json_object_foreach (json_object_get(workload, "metrics"), name, value)
        add_figure(traits, arena_printf(traits->arena, "last %s", name), figure_at(value, "last"), NULL);

    add_figure(traits, "server start-up", figure_at(service, "startup_ms"), UNIT_MILLISECONDS);
    add_figure(traits, "requests", figure_at(service, "requests"), NULL);
    add_figure(traits, "failed requests", figure_at(service, "errors"), NULL);
    add_figure(traits, "requests a second", figure_at(service, "per_second"), NULL);
    json_object_foreach (json_object_get(service, "latency_ms"), name, value)
        add_figure(traits, arena_printf(traits->arena, "latency, %s", name), figure_of(value), UNIT_MILLISECONDS);
}

void spread_add(struct spread *spread, double value)
{
    if (isnan(value))
        return;
    spread->least = fmin(spread->least, value);
    spread->most = fmax(spread->most, value);
    spread->count++;
    spread->mean = spread->count == 1 ? value : spread->mean + (value - spread->mean) / (double)spread->count;
}

static struct spread spread_of_sensor(const json_t *record, const char *key)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct spread spread = EMPTY_SPREAD;

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *gpus = json_object_get(json_object_get(json_array_get(nodes, i), "telemetry"), "gpus");

        for (size_t j = 0; j < json_array_size(gpus); j++) {
            const json_t *samples = json_object_get(json_array_get(gpus, j), key);

            for (size_t k = 0; k < json_array_size(samples); k++)
                spread_add(&spread, figure_of(json_array_get(samples, k)));
        }
    }
    return spread;
}

struct spread spread_of_group(const json_t *list, const struct tally_group *group, const char *key)
{
    struct spread spread = EMPTY_SPREAD;

    for (size_t i = 0; i < group->count; i++)
        spread_add(&spread, figure_at(json_array_get(list, group->members[i]), key));
    return spread;
}

const char *collective_name(struct arena *arena, const json_t *collective)
{
    return arena_printf(arena, "%s (%lld ranks)", text_or(json_text_at(collective, "name"), "?"),
                        (long long)json_number_at(collective, "ranks").value);
}

const char *benchmark_name(struct arena *arena, const json_t *benchmark)
{
    return arena_printf(arena, "%s (%s)", text_or(json_text_at(benchmark, "name"), "?"),
                        text_or(json_text_at(benchmark, "device"), "?"));
}

/* One slow GPU of eight hardly moves their mean. */
static void add_benchmark(struct traits *traits, const json_t *benchmarks, const struct tally_group *group)
{
    const char *unit = json_text_at(json_array_get(benchmarks, group->members[0]), "unit");
    struct spread medians = spread_of_group(benchmarks, group, "median");

    add_figure(traits, group->text, medians.mean, unit);
    if (medians.count > 1)
        add_figure(traits, arena_printf(traits->arena, "slowest %s", group->text), medians.least, unit);
}

static double least_of(const json_t *list, const char *key)
{
    double least = NAN;

    for (size_t i = 0; i < json_array_size(list); i++)
        least = fmin(least, figure_at(json_array_get(list, i), key));
    return least;
}

static void add_bandwidths(struct traits *traits, const json_t *record)
{
    const json_t *collectives = json_object_get(record, "collectives");
    struct tally operations = {.arena = traits->arena};

    for (size_t i = 0; i < json_array_size(collectives); i++)
        tally_add(&operations, i, collective_name(traits->arena, json_array_get(collectives, i)));
    for (size_t i = 0; i < operations.count; i++)
        add_figure(traits, arena_printf(traits->arena, "best %s", operations.groups[i].text),
                   spread_of_group(collectives, &operations.groups[i], "bus_gbps").most, "GB/s");
    add_figure(traits, "slowest peer copy", least_of(json_object_get(record, "peer_copies"), "gbps"), "GB/s");
    add_figure(traits, "slowest pair of nodes", least_of(json_object_get(record, "pairs"), "bus_gbps"), "GB/s");
    add_figure(traits, "slowest pair of ranks", least_of(json_object_get(record, "gpu_pairs"), "bus_gbps"), "GB/s");
}

static void add_benchmarks(struct traits *traits, const json_t *benchmarks)
{
    struct tally tests = {.arena = traits->arena};

    for (size_t i = 0; i < json_array_size(benchmarks); i++)
        tally_add(&tests, i, benchmark_name(traits->arena, json_array_get(benchmarks, i)));
    for (size_t i = 0; i < tests.count; i++)
        add_benchmark(traits, benchmarks, &tests.groups[i]);
}

void figures_add(struct traits *traits, const json_t *record)
{
    add_workload(traits, record);
    add_figure(traits, "mean GPU use", round(spread_of_sensor(record, "busy_percent").mean), "%");
    add_figure(traits, "hottest GPU", round(spread_of_sensor(record, "temperature_c").most), "°C");
    add_figure(traits, "peak GPU power", round(spread_of_sensor(record, "power_w").most), "W");
    add_bandwidths(traits, record);
    add_benchmarks(traits, json_object_get(record, "benchmarks"));
}
