#include "run/bench.h"

#include "base/json.h"
#include "base/statistics.h"
#include "diagnose/traffic.h"
#include "record/history.h"
#include "run/evidence.h"
#include "run/figures.h"
#include "run/plan.h"
#include "run/steps.h"

#include <math.h>

#define CONDITIONS_STEP "conditions"

enum {
    SAMPLES = 9,
    MOST_SAMPLES = 64,
    /* MIOpen searches for, and compiles, each kernel of a model that is new to it. */
    PATIENCE_MS = 300 * 1000,
    MOST_RECALLED = 20000,
};

static const struct benchmark *benchmark_of(const struct facts *facts, const struct step *step)
{
    const struct benchmark *benchmark = facts->bench->planned.items;

    while (!text_equal(benchmark->step, step->name))
        benchmark++;
    return benchmark;
}

static void put_benchmark(const struct benchmark *benchmark, json_t *planned)
{
    json_put_text(planned, "test", benchmark->test);
    json_put_text(planned, "precision", benchmark->precision);
    json_put(planned, "size", json_integer(benchmark->size));
    json_put(planned, "memory", json_from_number(benchmark->memory));
    json_put(planned, "seconds", json_real((double)benchmark->milliseconds / 1000));
    json_put(planned, "samples", json_integer(SAMPLES));
    json_put(planned, "optional", json_boolean(benchmark->optional));
}

static void benchmark_settings(const struct facts *facts, const struct step *step, json_t *planned)
{
    const struct benchmark *benchmark = benchmark_of(facts, step);

    put_benchmark(benchmark, planned);
    /* The steps of each device follow a check, or the reading of the conditions. */
    if (step[-1].settings != benchmark_settings)
        json_put_text(planned, "news", benchmark->on_gpu ? "timing the GPUs" : "timing the CPU");
    json_put_text(planned, "function", benchmark->on_gpu || benchmark->scope == AMONG_RANKS ? "each rank" : "one rank");
}

/* The load is that of the first product that every GPU can do. */
static void conditions_settings(const struct facts *facts, UNUSED const struct step *step, json_t *planned)
{
    const struct benchmarks *all = &facts->bench->planned;
    const struct benchmark *load = all->items;

    while (load < all->items + all->count && (!load->on_gpu || load->optional || !text_equal(load->test, "matmul")))
        load++;
    if (!facts->cpu && load < all->items + all->count)
        put_benchmark(load, planned);
    json_put(planned, "devices", figures_devices(facts));
    json_put(planned, "host_files", plan_names(conditions_host_files));
    json_put(planned, "gpu_files", plan_names(facts->cpu ? NULL : conditions_gpu_files));
    json_put(planned, "bridge_files", plan_names(conditions_bridge_files));
}

static void add_steps(struct arena *arena, struct facts *facts, bool on_gpu)
{
    const struct benchmarks *all = &facts->bench->planned;

    for (const struct benchmark *benchmark = all->items; benchmark < all->items + all->count; benchmark++) {
        const struct step step = {
            .name = benchmark->step,
            .module = "benchmarks",
            .together = benchmark->scope == AMONG_RANKS,
            .abreast = true,
            .patience_ms = PATIENCE_MS,
            .settings = benchmark_settings,
        };

        /* The ranks are GPUs or CPU processes, never both. */
        if (benchmark->on_gpu == on_gpu && (step.together ? on_gpu != facts->cpu : !(on_gpu && facts->cpu)))
            steps_add(arena, facts, &step, 1);
    }
}

struct recall {
    struct arena *arena;
    struct bench_facts *bench;
};

static int recall_record(void *context, json_t *record, UNUSED struct error *err)
{
    const struct recall *recall = context;

    if (recall->bench->earlier_count < MOST_RECALLED)
        bench_recall(recall->arena, record, recall->bench);
    return 0;
}

int bench_plan(const struct runs *runs, struct facts *facts, struct error *err)
{
    static const struct step conditions = {
        .name = CONDITIONS_STEP, .module = "benchmarks", .abreast = true, .settings = conditions_settings};
    struct bench_facts *bench = ARENA_NEW(runs->arena, struct bench_facts);
    struct recall recall = {runs->arena, bench};
    cleanup_store struct store store = {0};

    if (benchmarks_load(runs->arena, runs->catalog, &bench->planned, err) < 0 ||
        store_open(runs->home, false, &store, err) < 0 ||
        history_visit_benches(&store, &(struct record_visitor){recall_record, &recall}, err) < 0)
        return -1;
    facts->bench = bench;
    add_steps(runs->arena, facts, true);
    steps_add(runs->arena, facts, &conditions, 1); /* while the GPUs are still warm */
    add_steps(runs->arena, facts, false);
    return 0;
}

static double rate_of(const struct facts *facts, const struct benchmark *benchmark, int64_t work, double seconds)
{
    if (benchmark->scope == AMONG_RANKS)
        return collective_bandwidth(benchmark->test, work, job_nodes(facts->job) * facts->gpus, seconds * 1e6).bus;
    return (double)work / benchmark->per_unit / seconds;
}

static struct timing read_timing(struct arena *arena, const struct facts *facts, const struct benchmark *benchmark,
                                 const json_t *values)
{
    const json_t *seconds = json_object_get(values, "seconds");
    int64_t work = json_number_at(values, "work").value;
    double rates[MOST_SAMPLES];
    struct timing timing = {
        .size = json_number_at(values, "size").value,
        .cpu = json_copy_text_at(arena, values, "cpu"),
        .processor = json_number_at(values, "processor"),
        .waited = json_number_at(values, "waited"),
        .unsupported = json_copy_text_at(arena, values, "detail"),
    };

    for (size_t i = 0; i < json_array_size(seconds) && i < MOST_SAMPLES; i++) {
        double rate = rate_of(facts, benchmark, work, json_number_value(json_array_get(seconds, i)));

        if (isfinite(rate) && rate > 0)
            rates[timing.samples++] = rate;
    }
    if (timing.samples) {
        timing.median = median_of(rates, timing.samples);
        timing.low = rates[0];
        timing.high = rates[timing.samples - 1];
    }
    return timing;
}

static const struct conditions *read_conditions(struct arena *arena, const struct node_facts *node)
{
    cleanup_arena struct arena scratch = {0};
    json_auto_t *values = step_values(step_result_of(&node->checks[0], CONDITIONS_STEP));
    struct root idle;
    struct root loaded;

    if (!node->machine || !evidence_unpack(&scratch, json_text_at(values, "idle"), &idle))
        return NULL;
    evidence_unpack(&scratch, json_text_at(values, "loaded"), &loaded);
    return conditions_read(arena, &idle, &loaded, node->machine);
}

void bench_read_results(struct arena *arena, struct facts *facts)
{
    for (int number = 0; facts->bench && number < job_nodes(facts->job); number++) {
        const struct benchmarks *all = &facts->bench->planned;
        struct node_facts *node = &facts->nodes[number];

        node->bench.conditions = read_conditions(arena, node);
        node->bench.timings = arena_alloc(arena, all->count * (size_t)facts->gpus, sizeof(struct timing));
        for (size_t i = 0; i < all->count; i++) {
            for (int rank = 0; rank < facts->gpus; rank++) {
                json_auto_t *values = step_values(step_result_of(&node->checks[rank], all->items[i].step));
                *bench_timing(facts, node, &all->items[i], rank) = read_timing(arena, facts, &all->items[i], values);
            }
        }
    }
}
