#include "run/figures.h"

#include "base/json.h"
#include "diagnose/training.h"
#include "run/training.h"

#include <sys/param.h>

enum {
    FEWEST_POINTS = 8,
    /* Of one kind in a record, over all GPUs. A larger job gets coarser series. */
    POINT_BUDGET = 64 * 1024,
    LINK_BUDGET = 16 * 1024,
    MOST_DEVICES = 64,
    LONGEST_STEP = 1 << 30,
    /* Up to this many nodes, a lost one leaves at least four fifths of its run behind; beyond it, half. */
    FEW_NODES = 16,
};

/* Of a column's files, which are under its device's folder, the first that answers counts. */
/* clang-format off */
static const struct {
    const char *name;
    const char *files;
    int64_t most; /* past this, a reading is nonsense */
    int64_t unit; /* the probe divides by it, to keep its messages short */
    bool peak;    /* an interval is given its highest sample, not their mean */
    bool wakes;   /* reading it would wake a sleeping GPU */
} columns[COLUMN_COUNT] = {
    [COLUMN_BUSY]        = {"busy",        "gpu_busy_percent",                            100,         1,       false, true},
    [COLUMN_TEMPERATURE] = {"temperature", "hwmon/*/temp2_input hwmon/*/temp1_input",     250000,      1000,    true,  true},
    [COLUMN_POWER]       = {"power",       "hwmon/*/power1_average hwmon/*/power1_input", 10000000000, 1000000, false, true},
    [COLUMN_VRAM]        = {"vram",        "mem_info_vram_used",                          MOST_MEMORY, MIB,     true,  false},
    [COLUMN_GTT]         = {"gtt",         "mem_info_gtt_used",                           MOST_MEMORY, MIB,     true,  false},
    [COLUMN_HOST]        = {"memory",      NULL,                                          MOST_MEMORY, MIB,     true,  false},
};
/* clang-format on */

static size_t points_for(const struct facts *facts)
{
    size_t points = MOST_POINTS;

    while (points > FEWEST_POINTS && points * (size_t)job_nodes(facts->job) * (size_t)facts->gpus > POINT_BUDGET)
        points /= 2;
    return points;
}

bool column_holds_peaks(enum column column)
{
    return columns[column].peak;
}

bool figures_keep_links(const struct facts *facts, int node)
{
    return !facts->cpu && (node == 0 || (node + 1LL) * facts->gpus * facts->gpus <= LINK_BUDGET);
}

static json_t *columns_to_json(enum column from, enum column to)
{
    cleanup_arena struct arena arena = {0};
    json_t *list = json_array();

    for (enum column i = from; i < to; i++) {
        struct strings files = text_split(&arena, columns[i].files, ' ');

        json_array_append_new(list, json_pack("{ss so sI sI sb sb}", "name", columns[i].name, "files",
                                              json_from_strings(&files), "most", (json_int_t)columns[i].most, "unit",
                                              (json_int_t)columns[i].unit, "peak", columns[i].peak, "wakes",
                                              columns[i].wakes));
    }
    return list;
}

/* Asking a GPU that is not the job's would keep it awake. With no survey, the probe takes those it may open. */
json_t *figures_devices(const struct facts *facts)
{
    cleanup_arena struct arena arena = {0};
    const struct machine *machine = facts->surveyed ? facts->surveyed->machine : NULL;
    size_t count = 0;
    const struct gpu **gpus = machine ? machine_usable_gpus(&arena, machine, &count) : NULL;
    struct strings addresses = {0};

    for (size_t i = 0; i < MIN(count, (size_t)facts->gpus); i++)
        if (gpus[i]->pci_address)
            strings_add(&arena, &addresses, gpus[i]->pci_address);
    strings_sort_unique(&addresses);
    return json_from_strings(&addresses);
}

json_t *figures_plan(const struct facts *facts)
{
    return json_pack("{si si si sf so so so so}", "points", (int)points_for(facts), "metric_points", MOST_POINTS,
                     "metrics", MOST_METRICS, "gap_share", job_nodes(facts->job) <= FEW_NODES ? 0.25 : 1.0, "devices",
                     figures_devices(facts), "gpu_columns", columns_to_json(0, facts->cpu ? 0 : COLUMN_HOST),
                     "host_columns", columns_to_json(COLUMN_HOST, COLUMN_COUNT), "world_size",
                     json_from_number(training_world_size(facts)));
}

static struct series *find_series(struct arena *arena, struct node_figures *figures, const char *device)
{
    size_t devices = 0;

    for (size_t i = 0; i < figures->series_count; i++) {
        if (text_equal(figures->series[i].device, device))
            return &figures->series[i];
        devices += figures->series[i].device != NULL;
    }
    /* The host's series names no device. */
    if (device && devices == MOST_DEVICES)
        return NULL;

    struct series *series = ARENA_APPEND(arena, figures->series, figures->series_count);
    series->device = arena_strdup(arena, device);
    return series;
}

static int64_t read_point(const json_t *value, enum column column)
{
    struct number point = {json_is_integer(value), json_integer_value(value)};

    point = number_within(point, 0, columns[column].most / columns[column].unit);
    return point.known ? point.value * (columns[column].unit == MIB ? MIB : 1) : -1;
}

static void read_series(struct arena *arena, const json_t *message, size_t room, struct node_figures *figures)
{
    int64_t at = json_number_at(message, "at").value;
    int64_t step = number_within(json_number_at(message, "step"), 1, LONGEST_STEP).value;
    struct series *series =
        at >= 0 && step && powerof2(step) ? find_series(arena, figures, json_text_at(message, "device")) : NULL;

    if (!series || at < series->at)
        return;
    series->at = at;
    series->step = step;
    series->count = 0;
    for (enum column i = 0; i < COLUMN_COUNT; i++) {
        const json_t *values = json_object_get(json_object_get(message, "columns"), columns[i].name);

        if (values && !series->columns[i])
            series->columns[i] = arena_alloc(arena, room, sizeof(int64_t));
        for (size_t point = 0; series->columns[i] && point < room; point++)
            series->columns[i][point] = read_point(json_array_get(values, point), i);
        series->count = MAX(series->count, MIN(json_array_size(values), room));
    }
}

static struct metric *find_metric(struct arena *arena, struct job_figures *figures, const char *name, int node)
{
    for (size_t i = 0; i < figures->metric_count; i++)
        if (text_equal(figures->metrics[i].name, name))
            return &figures->metrics[i];
    if (figures->metric_count == MOST_METRICS)
        return NULL;

    struct metric *metric = ARENA_APPEND(arena, figures->metrics, figures->metric_count);
    metric->name = arena_strdup(arena, name);
    metric->node = node;
    return metric;
}

/* What the workload prints with the tag goes before ms-swift's rows; then the lowest node, and its newest report. */
static bool supersedes(const struct metric *metric, bool stepped, int node, int64_t count)
{
    if (metric->count && stepped != metric->stepped)
        return !stepped;
    return node == metric->node ? count > metric->count : node < metric->node;
}

static void read_metric(struct arena *arena, const json_t *message, int node, struct job_figures *figures)
{
    const char *name = json_text_at(message, "name");
    const json_t *seconds = json_object_get(message, "seconds");
    const json_t *values = json_object_get(message, "values");
    const json_t *steps = json_object_get(message, "steps");
    bool stepped = json_is_array(steps);
    int64_t count = json_number_at(message, "count").value;
    struct metric *metric = text_is_label(name) && count > 0 ? find_metric(arena, figures, name, node) : NULL;

    if (!metric || !supersedes(metric, stepped, node, count))
        return;
    metric->stepped = stepped;
    metric->node = node;
    metric->count = count;
    metric->not_finite = json_number_at(message, "not_finite").value;
    metric->last = json_to_real(json_object_get(message, "last"));
    metric->least = json_to_real(json_object_get(message, "min"));
    metric->greatest = json_to_real(json_object_get(message, "max"));
    metric->points = MIN(json_array_size(seconds), MOST_POINTS);
    for (size_t i = 0; i < metric->points; i++) {
        metric->seconds[i] = json_to_real(json_array_get(seconds, i));
        metric->values[i] = json_to_real(json_array_get(values, i));
        metric->steps[i] = json_integer_value(json_array_get(steps, i));
    }
}

static void read_service(const json_t *message, struct service_result *result)
{
    static const char *const phases[] = {[SERVICE_STARTING] = "starting",
                                         [SERVICE_WARMING] = "warming",
                                         [SERVICE_LOADED] = "loaded",
                                         [SERVICE_DONE] = "done"};
    enum service_phase phase = TEXT_LOOKUP(phases, json_text_at(message, "phase"), SERVICE_UNSEEN);

    /* The last report can come in the same millisecond as the one before it. */
    if (phase == SERVICE_UNSEEN || phase < result->phase)
        return;
    *result = (struct service_result){
        .phase = phase,
        .startup_ms = json_number_at(message, "startup"),
        .requests = number_within(json_number_at(message, "requests"), 0, INT64_MAX).value,
        .errors = number_within(json_number_at(message, "errors"), 0, INT64_MAX).value,
        .self_timed = json_number_at(message, "self_timed").value,
        .load_ms = json_number_at(message, "load").value,
    };
    for (size_t i = 0; i < LATENCY_COUNT; i++)
        result->latency_ms[i] = json_to_real(json_array_get(json_object_get(message, "latency"), i));
}

static void read_summary(struct arena *arena, const json_t *message, int node, struct facts *facts)
{
    struct node_figures *figures = &facts->nodes[node].figures;
    struct number at = json_number_at(message, "at");

    if (!at.known || at.value < figures->at.value)
        return;
    figures->at = at;
    figures->interim = json_is_true(json_object_get(message, "interim"));
    figures->first_output_ms = json_number_at(message, "first_output");
    figures->largest_process = number_or(json_number_at(message, "largest_process"), figures->largest_process);
    figures->world_size = number_or(json_number_at(message, "world_size"), figures->world_size);
    if (!figures->ignored_metric)
        figures->ignored_metric = json_copy_text_at(arena, message, "detail");
    if (node == 0)
        read_service(json_object_get(message, "service"), &facts->figures.service);
}

void figures_read(struct arena *arena, const json_t *message, int node, struct facts *facts)
{
    const char *type = json_text_at(message, "type");

    if (text_equal(type, "series"))
        read_series(arena, message, points_for(facts), &facts->nodes[node].figures);
    else if (text_equal(type, "metric"))
        read_metric(arena, message, node, &facts->figures);
    else if (text_equal(type, "figures"))
        read_summary(arena, message, node, facts);
    else if (text_equal(type, "progress"))
        training_read_progress(message, node, &facts->figures.progress);
    else if (text_equal(type, "resume"))
        training_read_resumption(arena, message, &facts->figures.resumption);
}
