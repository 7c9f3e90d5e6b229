/* The record's keys for features and traffic. docs/verify.md lists them. */
#include "run/verify.h"

#include "base/json.h"
#include "diagnose/traffic.h"

#include <math.h>

/* Null if it was not measured. */
static json_t *figure(double value)
{
    return value > 0 ? json_real(round(value * 1e6) / 1e6) : json_null();
}

json_t *verify_features_to_json(const struct facts *facts, const struct gpu_check *check)
{
    json_t *list = must_have(json_array());

    for (const struct step *step = facts->steps; step < facts->steps + facts->step_count; step++) {
        const struct step_result *result = step->feature ? step_result_of(check, step->name) : NULL;

        if (result)
            json_array_append_new(list, json_pack("{ss ss so sf so so}", "name", step->name, "outcome",
                                                  step_outcome_name(result->outcome), "detail",
                                                  json_from_text(result->detail), "tolerance", step->tolerance, "error",
                                                  result->error >= 0 ? json_real(result->error) : json_null(),
                                                  "milliseconds", json_from_number(result->milliseconds)));
    }
    return list;
}

static json_t *collectives_to_json(const struct facts *facts)
{
    cleanup_arena struct arena arena = {0};
    size_t count;
    const struct collective *rows = traffic_collectives(&arena, facts, &count);
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{ss so si so so so ss}", "name", rows[i].name, "bytes",
                                              json_from_number((struct number){rows[i].bytes > 0, rows[i].bytes}),
                                              "ranks", job_nodes(facts->job) * facts->gpus, "microseconds",
                                              figure(rows[i].microseconds), "algorithm_gbps",
                                              figure(rows[i].gbps.algorithm), "bus_gbps", figure(rows[i].gbps.bus),
                                              "outcome", step_outcome_name(rows[i].outcome)));
    return list;
}

static json_t *copies_to_json(const struct facts *facts)
{
    json_t *list = json_array();

    for (int node = 0; node < job_nodes(facts->job); node++) {
        cleanup_arena struct arena arena = {0};
        size_t count;
        const struct peer_copy *copies = traffic_copies(&arena, facts, node, &count);

        for (size_t i = 0; i < count; i++)
            json_array_append_new(list, json_pack("{si si si so ss}", "node", node, "from", copies[i].from, "to",
                                                  copies[i].to, "gbps", figure(copies[i].gbps), "outcome",
                                                  step_outcome_name(copies[i].outcome)));
    }
    return list;
}

static json_t *pairs_to_json(const struct facts *facts)
{
    json_t *list = json_array();

    for (size_t i = 0; i < facts->pair_count; i++) {
        const struct pair_test *test = &facts->pairs[i];

        json_array_append_new(list, json_pack("{si si ss so}", "a", test->a, "b", test->b, "outcome",
                                              step_outcome_name(test->outcome), "bus_gbps",
                                              figure(pair_bus_gbps(facts, test))));
    }
    return list;
}

void verify_record(json_t *record, const struct facts *facts)
{
    cleanup_arena struct arena arena = {0};
    bool of_nodes = job_nodes(facts->job) > 1;

    if (facts->job->kind != JOB_VERIFY)
        return;
    json_put(record, "collectives", collectives_to_json(facts));
    json_put(record, "peer_copies", copies_to_json(facts));
    json_put_text(record, "transport", traffic_transport(&arena, facts));
    json_put(record, "pairs", of_nodes ? pairs_to_json(facts) : json_array());
    json_put(record, "gpu_pairs", of_nodes ? json_array() : pairs_to_json(facts));
}
