/* From the workload's figures to the record's keys. docs/workload.md lists them. */
#include "run/figures.h"

#include "base/json.h"
#include "machine/sensors.h"
#include "run/training.h"

#include <math.h>
#include <sys/param.h>

/* A node's series share one clock. Where a report was lost they differ, and the finer ones give way. */
struct clock {
    int64_t step;
    size_t count;
};

struct peaks {
    struct number gpu;
    struct number host;
};

/* A large job has a million readings, of few values. The columns own the numbers that they share. */
struct readings {
    json_t *recent[1021];
};

static struct number larger(struct number a, struct number b)
{
    return !a.known || (b.known && b.value > a.value) ? b : a;
}

static const struct series *series_of(const struct node_facts *node, const char *device)
{
    for (size_t i = 0; i < node->figures.series_count; i++)
        if (text_equal(node->figures.series[i].device, device))
            return &node->figures.series[i];
    return NULL;
}

static struct clock common_clock(const struct node_figures *figures)
{
    struct clock clock = {.step = 1};
    int64_t span = 0;

    for (size_t i = 0; i < figures->series_count; i++) {
        clock.step = MAX(clock.step, figures->series[i].step);
        span = MAX(span, figures->series[i].step * (int64_t)figures->series[i].count);
    }
    clock.count = (size_t)howmany(span, clock.step);
    return clock;
}

/* The highest or the mean of `count` points, as suits the column. */
static struct number combine(const struct series *series, enum column column, size_t first, size_t count)
{
    struct number peak = {0};
    int64_t total = 0;
    int64_t known = 0;

    for (size_t i = first; series && series->columns[column] && i < MIN(first + count, series->count); i++) {
        int64_t point = series->columns[column][i];

        if (point < 0)
            continue;
        peak = larger(peak, number_of(point));
        total += point;
        known++;
    }
    return known && !column_holds_peaks(column) ? number_of((total + known / 2) / known) : peak;
}

static struct number overall(const struct series *series, enum column column)
{
    return combine(series, column, 0, MOST_POINTS);
}

static json_t *reading_to_json(struct readings *readings, struct number number)
{
    json_t **recent = &readings->recent[(uint64_t)number.value % COUNT_OF(readings->recent)];

    if (!number.known)
        return json_null();
    if (*recent && json_integer_value(*recent) == number.value)
        return json_incref(*recent);
    return *recent = json_integer(number.value);
}

static json_t *column_to_json(const struct series *series, enum column column, struct clock clock,
                              struct readings *readings)
{
    size_t width = series ? (size_t)(clock.step / series->step) : 1;
    json_t *values = json_array();

    for (size_t i = 0; i < clock.count; i++)
        json_array_append_new(values, reading_to_json(readings, combine(series, column, i * width, width)));
    return values;
}

static json_t *device_to_json(const struct node_facts *node, int index, struct clock clock, struct peaks *peaks,
                              struct readings *readings)
{
    const struct gpu *gpu = node_gpu(node, index);
    const struct series *series = series_of(node, gpu->pci_address);
    enum column memory = gpu_uses_gtt(gpu, (struct number){0}) ? COLUMN_GTT : COLUMN_VRAM;
    json_t *object = json_pack("{si s[i]}", "index", index, "indexes", index);

    json_put(object, "mean_busy_percent", json_from_number(overall(series, COLUMN_BUSY)));
    json_put(object, "peak_temperature_c", json_from_number(overall(series, COLUMN_TEMPERATURE)));
    json_put(object, "mean_power_w", json_from_number(overall(series, COLUMN_POWER)));
    json_put(object, "peak_memory_bytes", json_from_number(overall(series, memory)));
    json_put(object, "busy_percent", column_to_json(series, COLUMN_BUSY, clock, readings));
    json_put(object, "temperature_c", column_to_json(series, COLUMN_TEMPERATURE, clock, readings));
    json_put(object, "power_w", column_to_json(series, COLUMN_POWER, clock, readings));
    json_put(object, "memory_bytes", column_to_json(series, memory, clock, readings));
    peaks->gpu = larger(peaks->gpu, overall(series, memory));
    return object;
}

/* Sensors belong to a device, so its partitions have one entry between them. */
static json_t *devices_to_json(const struct facts *facts, const struct node_facts *node, struct clock clock,
                               struct peaks *peaks, struct readings *readings)
{
    json_auto_t *by_address = json_object();
    json_t *devices = json_array();

    for (int i = 0; !facts->cpu && i < facts->gpus; i++) {
        const char *address = node_gpu(node, i) ? node_gpu(node, i)->pci_address : NULL;
        json_t *device = address ? json_object_get(by_address, address) : NULL;

        if (device) {
            json_array_append_new(json_object_get(device, "indexes"), json_integer(i));
        } else if (address) {
            json_put(by_address, address, device_to_json(node, i, clock, peaks, readings));
            json_array_append(devices, json_object_get(by_address, address));
        }
    }
    return devices;
}

static json_t *telemetry_to_json(const struct facts *facts, const struct node_facts *node, struct peaks *peaks,
                                 struct readings *readings)
{
    const struct series *host = series_of(node, NULL);
    struct number host_peak = larger(overall(host, COLUMN_HOST), node->figures.largest_process);
    struct clock clock = common_clock(&node->figures);

    if (!node->figures.at.known && node->figures.series_count == 0)
        return json_null();

    json_t *seconds = json_array();
    for (size_t i = 0; i < clock.count; i++)
        json_array_append_new(seconds, json_integer((int64_t)i * clock.step));
    peaks->host = larger(peaks->host, host_peak);
    return json_pack("{so so so so}", "peak_host_memory_bytes", json_from_number(host_peak), "seconds", seconds,
                     "host_memory_bytes", column_to_json(host, COLUMN_HOST, clock, readings), "gpus",
                     devices_to_json(facts, node, clock, peaks, readings));
}

/* Between the job's GPUs alone, by the numbers that PyTorch gives them. */
static json_t *links_to_json(const struct facts *facts, const struct node_facts *node)
{
    if (!node->topology || !node->machine->saw_kfd)
        return json_null();

    json_t *links = json_array();
    for (size_t i = 0; i < node->topology->link_count; i++) {
        const struct gpu_link *link = &node->topology->links[i];
        struct number from = number_within(node->machine->gpus[link->from].hip_index, 0, facts->gpus - 1);
        struct number to = number_within(node->machine->gpus[link->to].hip_index, 0, facts->gpus - 1);

        if (from.known && to.known)
            json_array_append_new(links,
                                  json_pack("{si si ss so so}", "from", (int)from.value, "to", (int)to.value, "type",
                                            link->xgmi ? "xgmi" : "pcie", "weight", json_from_number(link->weight),
                                            "hops", json_from_number(link->hops)));
    }
    return links;
}

static json_t *reals_to_json(const double *values, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_from_real(values[i]));
    return list;
}

static json_t *steps_to_json(const struct metric *metric)
{
    json_t *list = json_array();

    for (size_t i = 0; i < metric->points; i++)
        json_array_append_new(list, json_integer(metric->steps[i]));
    return list;
}

static json_t *metrics_to_json(const struct job_figures *figures)
{
    json_t *metrics = json_object();

    for (size_t i = 0; i < figures->metric_count; i++) {
        const struct metric *metric = &figures->metrics[i];

        json_put(metrics, metric->name,
                 json_pack("{so sI so so si so so}", "last", json_from_real(metric->last), "count",
                           (json_int_t)metric->count, "min", json_from_real(metric->least), "max",
                           json_from_real(metric->greatest), "node", metric->node, "seconds",
                           reals_to_json(metric->seconds, metric->points), "values",
                           reals_to_json(metric->values, metric->points)));
        if (metric->stepped)
            json_put(json_object_get(metrics, metric->name), "steps", steps_to_json(metric));
    }
    return metrics;
}

/* Where no sensor can be read, as under WSL2, only the workload can know. */
static struct number printed_gpu_peak(const struct job_figures *figures)
{
    for (size_t i = 0; i < figures->metric_count; i++) {
        const struct metric *metric = &figures->metrics[i];

        if (text_equal(metric->name, "peak_gpu_memory_bytes") && metric->greatest > 0 &&
            metric->greatest < (double)MOST_MEMORY)
            return number_of((int64_t)metric->greatest);
    }
    return (struct number){0};
}

static json_t *workload_to_json(const struct facts *facts, struct peaks peaks)
{
    struct number milliseconds = {0};
    struct number first_output = {0};
    bool complete = true;

    for (const struct node_facts *node = facts->nodes; node < facts->nodes + job_nodes(facts->job); node++) {
        struct number first = node->figures.first_output_ms;

        milliseconds = larger(milliseconds, number_or(node->ending.milliseconds, node->figures.at));
        first_output = first.known && (!first_output.known || first.value < first_output.value) ? first : first_output;
        complete &= node->figures.at.known && !node->figures.interim;
    }
    if (!milliseconds.known)
        return json_null();
    if (!peaks.gpu.known && !facts->cpu)
        peaks.gpu = printed_gpu_peak(&facts->figures);
    return json_pack("{so so so so sb so}", "milliseconds", json_from_number(milliseconds), "first_output_ms",
                     json_from_number(first_output), "peak_gpu_memory_bytes", json_from_number(peaks.gpu),
                     "peak_host_memory_bytes", json_from_number(peaks.host), "complete", complete, "metrics",
                     metrics_to_json(&facts->figures));
}

static json_t *service_to_json(const struct facts *facts)
{
    static const char *const names[] = {
        [LATENCY_P50] = "p50", [LATENCY_P90] = "p90", [LATENCY_P99] = "p99", [LATENCY_MAX] = "max"};
    const struct service_result *result = &facts->figures.service;
    bool loaded = result->phase >= SERVICE_LOADED;
    int64_t good = result->requests - result->errors;

    if (result->phase == SERVICE_UNSEEN)
        return json_null();

    json_t *object = json_pack("{so}", "startup_ms", json_from_number(result->startup_ms));
    json_t *latency = json_object();
    for (size_t i = 0; i < LATENCY_COUNT; i++)
        json_put(latency, names[i], json_from_real(result->latency_ms[i]));
    json_put(object, "requests", json_from_number((struct number){loaded, result->requests}));
    json_put(object, "errors", json_from_number((struct number){loaded, result->errors}));
    json_put(object, "per_second",
             result->load_ms > 0 ? json_real(round((double)good * 1e6 / (double)result->load_ms) / 1000) : json_null());
    json_put(object, "latency_ms", latency);
    json_put(object, "self_timed", json_from_number((struct number){loaded, result->self_timed}));
    json_put(object, "milliseconds", json_from_number((struct number){loaded, result->load_ms}));
    json_put(object, "concurrency", json_from_number(facts->job->service.concurrency));
    return object;
}

void figures_record(json_t *record, const struct facts *facts)
{
    struct peaks peaks = {0};
    struct readings readings = {0};

    for (int rank = 0; rank < job_nodes(facts->job); rank++) {
        json_t *node = json_array_get(json_object_get(record, "nodes"), (size_t)rank);

        json_put(node, "links", links_to_json(facts, &facts->nodes[rank]));
        json_put(node, "telemetry", telemetry_to_json(facts, &facts->nodes[rank], &peaks, &readings));
    }
    json_put(record, "workload", workload_to_json(facts, peaks));
    json_put(record, "service", service_to_json(facts));
    training_record(record, facts);
}
