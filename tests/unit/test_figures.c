/* From the probe's reports to a record's figures, when reports come late, twice or never. */
#include "unit.h"

#include "base/json.h"
#include "diagnose/diagnose.h"
#include "run/evidence.h"
#include "run/figures.h"

#define DEVICE "0000:10:00.0"
#define SERVED "{'type':'end','reason':'served','status':-15}"
#define SERVICE(at, phase, errors) \
    "{'type':'figures','at':" #at ",'service':{'phase':'" phase "','requests':9,'errors':" #errors "}}"

struct bench {
    struct job job;
    struct facts facts;
    struct catalog catalog;
    struct evidence evidence;
};

/* Each node has one GPU. */
static struct bench *begin(int nodes)
{
    static struct gpu gpu = {.pci_address = DEVICE, .hip_index = {.known = true}};
    static const struct machine machine = {.gpus = &gpu, .gpu_count = 1};
    struct bench *bench = ARENA_NEW(memory, struct bench);

    bench->catalog = load_catalog();
    bench->job.nodes = number_of(nodes);
    bench->facts = (struct facts){.job = &bench->job, .gpus = 1};
    bench->evidence = evidence_begin(memory, &bench->catalog, &bench->facts, 1);
    for (int node = 0; bench->facts.nodes && node < nodes; node++)
        bench->facts.nodes[node].machine = &machine;
    return bench;
}

static void send_from(struct bench *bench, int node, const char *message)
{
    const char *payload = text_replace(memory, message, "'", "\"");
    static int number;

    evidence_add(&bench->evidence,
                 &(struct frame){.payload = payload, .node = node, .attempt = 1, .number = number++, .parts = 1});
}

/* The record's value at a path such as "nodes.0.telemetry", as JSON. */
static const char *recorded(const struct bench *bench, const char *path)
{
    json_auto_t *record = json_pack("{s[]}", "nodes");
    struct strings keys = text_split(memory, path, '.');
    const json_t *value = record;

    for (int node = 0; node < job_nodes(&bench->job); node++)
        json_array_append_new(json_object_get(record, "nodes"), json_object());
    figures_record(record, &bench->facts);
    for (size_t i = 0; i < keys.count; i++)
        value = json_is_array(value) ? json_array_get(value, (size_t)parse_number(keys.items[i], 10).value)
                                     : json_object_get(value, keys.items[i]);
    assert_non_null(value);
    return json_to_text(memory, value, JSON_COMPACT);
}

TEST(the_newest_report_stands_in_any_order)
{
    static const char *const reports[] = {
        "{'type':'series','at':2000,'step':1,'columns':{'memory':[1,2]}}",
        "{'type':'series','at':5000,'step':2,'columns':{'memory':[2,null,3]}}",
        "{'type':'metric','name':'loss','count':1,'last':9,'seconds':[1],'values':[9]}",
        "{'type':'metric','name':'loss','count':2,'last':0.5,'seconds':[1,4],'values':[9,0.5]}",
        "{'type':'figures','at':2000,'interim':true}",
        "{'type':'figures','at':5000,'first_output':70}",
    };

    for (uint64_t round = 0; round < 50; round++) {
        struct bench *bench = begin(1);
        uint64_t seed = round;

        for (unsigned unsent = (1U << COUNT_OF(reports)) - 1; unsent;) {
            size_t chosen = random_below(&seed, COUNT_OF(reports));

            send_from(bench, 0, reports[chosen]);
            unsent &= ~(1U << chosen);
        }
        assert_text(recorded(bench, "nodes.0.telemetry.seconds"), "[0,2,4]");
        assert_text(recorded(bench, "nodes.0.telemetry.host_memory_bytes"), "[2097152,null,3145728]");
        assert_text(recorded(bench, "workload.metrics.loss.values"), "[9.0,0.5]");
        assert_text(recorded(bench, "workload.first_output_ms"), "70");
        assert_text(recorded(bench, "workload.complete"), "true");
    }
}

TEST(a_series_whose_last_report_was_lost_joins_the_coarser_clock)
{
    struct bench *bench = begin(1);

    send_from(bench, 0,
              "{'type':'series','at':3000,'step':1,'device':'" DEVICE "',"
              "'columns':{'busy':[20,60,90],'temperature':[50,70,null],'power':[null,100,null]}}");
    send_from(bench, 0, "{'type':'series','at':6000,'step':2,'columns':{'memory':[1,1,1]}}");
    assert_text(recorded(bench, "nodes.0.telemetry.gpus.0.busy_percent"), "[40,90,null]");
    assert_text(recorded(bench, "nodes.0.telemetry.gpus.0.temperature_c"), "[70,null,null]");
    assert_text(recorded(bench, "nodes.0.telemetry.gpus.0.power_w"), "[100,null,null]");
    assert_text(recorded(bench, "nodes.0.telemetry.gpus.0.memory_bytes"), "[null,null,null]");
}

TEST(nonsense_is_null)
{
    struct bench *bench = begin(1);

    send_from(bench, 0, "{'type':'figures','at':1}");
    send_from(bench, 0, "{'type':'series','at':1,'step':1,'columns':{'memory':[-1,9223372036854775807,'x',{},1]}}");
    send_from(bench, 0, "{'type':'series','at':2,'step':0,'columns':{'memory':[5]}}");
    send_from(bench, 0, "{'type':'series','at':2,'step':3,'columns':{'memory':[5]}}");
    send_from(bench, 0, "{'type':'metric','count':1}");
    assert_text(recorded(bench, "nodes.0.telemetry.host_memory_bytes"), "[null,null,null,null,1048576]");
    assert_text(recorded(bench, "workload.metrics"), "{}");
}

TEST(a_lost_node_leaves_its_peak_and_the_lowest_node_speaks_for_a_metric)
{
    struct bench *bench = begin(3);

    send_from(bench, 2, "{'type':'metric','name':'loss','count':9,'last':2}");
    send_from(bench, 1, "{'type':'metric','name':'loss','count':5,'last':1}");
    send_from(bench, 2, "{'type':'metric','name':'loss','count':10,'last':2}");
    send_from(bench, 1, "{'type':'series','at':1,'step':1,'device':'" DEVICE "','columns':{'vram':[4]}}");
    send_from(bench, 0, "{'type':'figures','at':9}");
    assert_text(recorded(bench, "workload.metrics.loss.last"), "1.0");
    assert_text(recorded(bench, "workload.peak_gpu_memory_bytes"), "4194304");
    assert_text(recorded(bench, "workload.complete"), "false");
    assert_text(recorded(bench, "nodes.2.telemetry"), "null");
}

TEST(a_node_cannot_outgrow_the_plan)
{
    struct bench *bench = begin(4096);
    struct strings many = {0};

    for (int i = 0; i < 500; i++)
        strings_add(memory, &many, "1");
    send_from(bench, 7,
              arena_printf(memory, "{'type':'series','at':1,'step':1,'columns':{'memory':[%s]}}",
                           strings_join(memory, &many, ",")));
    assert_int_equal(bench->facts.nodes[7].figures.series[0].count, 16);
}

TEST(a_large_job_gets_fewer_points_and_links)
{
    struct bench *bench = begin(1000);

    bench->facts.gpus = 8;
    json_auto_t *plan = figures_plan(&bench->facts);
    assert_int_equal(json_number_at(plan, "points").value, 8);
    assert_true(figures_keep_links(&bench->facts, 255));
    assert_false(figures_keep_links(&bench->facts, 256));
    bench->facts.gpus = 256;
    assert_true(figures_keep_links(&bench->facts, 0));
}

/* The first error's cause, or else the first finding's. The checks are skipped, so the best is "not-verified". */
static const char *judge_service(const char *report, const char *ending)
{
    struct bench *bench = begin(1);
    struct findings findings = {.arena = memory, .catalog = &bench->catalog};

    bench->facts.cpu = true;
    strings_add(memory, &bench->job.service.check, "true");
    send_from(bench, 0, report);
    send_from(bench, 0, ending);
    diagnose_attempt(&bench->facts, &findings);
    return findings_first_error(&findings) ? findings_first_error(&findings)->cause : findings.items[0]->cause;
}

TEST(a_service_passes_only_on_the_whole_of_its_evidence)
{
    assert_text(judge_service(SERVICE(1, "done", 0), SERVED), "not-verified");
    assert_text(judge_service("{}", SERVED), "evidence-missing");
    assert_text(judge_service(SERVICE(1, "loaded", 0), SERVED), "evidence-missing");
    assert_text(judge_service(SERVICE(1, "done", 0), "{}"), "evidence-missing");
    assert_text(judge_service(SERVICE(1, "done", 1), SERVED), "service-check-failed");
    assert_text(judge_service(SERVICE(1, "loaded", 1), "{'type':'end','reason':'stopped'}"), "service-check-failed");
    assert_text(judge_service("{}", "{'type':'end','reason':'service'}"), "service-check-failed");
    assert_text(judge_service(SERVICE(1, "done", 0), "{'type':'end','reason':'exit','status':0}"), "service-exited");
}

RUN_TESTS(CASE(the_newest_report_stands_in_any_order),
          CASE(a_series_whose_last_report_was_lost_joins_the_coarser_clock), CASE(nonsense_is_null),
          CASE(a_node_cannot_outgrow_the_plan),
          CASE(a_lost_node_leaves_its_peak_and_the_lowest_node_speaks_for_a_metric),
          CASE(a_large_job_gets_fewer_points_and_links), CASE(a_service_passes_only_on_the_whole_of_its_evidence))
