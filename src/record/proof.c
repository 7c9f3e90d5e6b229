#include "record/proof.h"

#include "record/allocations.h"

#include <limits.h>
#include <sys/param.h>

size_t count_outcomes(const json_t *steps, const char *outcome)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(steps); i++)
        count += text_equal(json_text_at(json_array_get(steps, i), "outcome"), outcome);
    return count;
}

static const json_t *first_other_than(const json_t *steps, const char *const *outcomes, size_t count)
{
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (text_lookup(outcomes, count, json_text_at(json_array_get(steps, i), "outcome"), UINT_MAX) == UINT_MAX)
            return json_array_get(steps, i);
    return NULL;
}

const json_t *gpu_failed_step(const json_t *gpu)
{
    static const char *const of_checks[] = {"ok", "missing"};
    static const char *const of_features[] = {"ok", "missing", "error"};
    const json_t *check = first_other_than(json_object_get(gpu, "checks"), of_checks, COUNT_OF(of_checks));

    return check ? check : first_other_than(json_object_get(gpu, "features"), of_features, COUNT_OF(of_features));
}

const char *gpu_feature_outcome(const json_t *gpu, const char *name)
{
    const json_t *features = json_object_get(gpu, "features");

    for (size_t i = 0; i < json_array_size(features); i++)
        if (text_equal(json_text_at(json_array_get(features, i), "name"), name))
            return json_text_at(json_array_get(features, i), "outcome");
    return NULL;
}

static bool gpu_was_checked(const json_t *gpu, const json_t *features_asked)
{
    const json_t *checks = json_object_get(gpu, "checks");

    for (size_t i = 0; i < json_array_size(features_asked); i++)
        if (!text_equal(gpu_feature_outcome(gpu, json_string_value(json_array_get(features_asked, i))), "ok"))
            return false;
    return json_array_size(checks) && count_outcomes(checks, "ok") == json_array_size(checks) && !gpu_failed_step(gpu);
}

static bool node_was_checked(const json_t *node, const json_t *asked)
{
    const json_t *gpus = json_object_get(node, "gpus");

    for (size_t i = 0; i < json_array_size(gpus); i++)
        if (!gpu_was_checked(json_array_get(gpus, i), json_object_get(asked, "features")))
            return false;
    return (int64_t)json_array_size(gpus) >= MAX(json_number_at(asked, "gpus").value, 1) &&
           text_equal(json_text_at(node, "torch_build"), "ROCm");
}

static bool had_failed_checks(const json_t *record)
{
    return json_number_at(json_object_get(record, "service"), "errors").value > 0;
}

/* A record may have come through a file that people edit and merge, so its verdict is not taken on its word. */
static bool holds_the_evidence(const json_t *record)
{
    const json_t *nodes = json_object_get(record, "nodes");
    const json_t *asked = record_settings(record);

    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (!node_was_checked(json_array_get(nodes, i), asked))
            return false;
    return (int64_t)json_array_size(nodes) >= MAX(json_number_at(asked, "nodes").value, 1) && !record_cause(record) &&
           json_number_at(record, "exit_code").value == 0 && !had_failed_checks(record);
}

static struct failure failure_in(const json_t *judged)
{
    const json_t *first = json_array_get(json_object_get(judged, "findings"), 0);

    return (struct failure){text_or(record_cause(judged), "no cause"), text_or(json_text_at(first, "summary"), "?"),
                            false};
}

struct failure record_failure(const json_t *record)
{
    const json_t *attempts = json_object_get(record, "attempts");

    if (text_equal(json_text_at(record, "verdict"), "fail")) {
        struct failure failure = failure_in(record);

        failure.before_workload = !json_number_at(record, "exit_code").known && json_array_size(attempts) <= 1;
        return failure;
    }
    if (record_is_active(record) || text_equal(json_text_at(record, "state"), run_state_name(RUN_FINISHED)))
        return (struct failure){0};
    for (size_t i = json_array_size(attempts); i > 0; i--)
        if (text_equal(json_text_at(json_array_get(attempts, i - 1), "verdict"), "fail"))
            return failure_in(json_array_get(attempts, i - 1));
    if (had_failed_checks(record))
        return (struct failure){"service-check-failed", "checks of the server had failed before the run was lost",
                                false};
    return (struct failure){0};
}

static const char *flaw_of_ending(const json_t *record)
{
    const char *state = json_text_at(record, "state");

    if (record_failure(record).cause)
        return "failed";
    if (text_equal(state, run_state_name(RUN_STOPPED)))
        return "was stopped";
    if (text_equal(state, run_state_name(RUN_LOST)))
        return "was lost";
    return text_equal(state, run_state_name(RUN_FINISHED)) ? NULL : "has not ended";
}

bool record_is_of_workload(const json_t *record)
{
    return text_equal(record_kind(record), "run") || record_is_qualification(record);
}

const char *record_flaw(const json_t *record)
{
    const char *ending = flaw_of_ending(record);

    if (!record_is_of_workload(record))
        return "tested the machine, not the job";
    if (record_is_rehearsal(record))
        return "was a rehearsal on CPUs";
    if (ending)
        return ending;
    if (json_is_true(json_object_get(record, "checks_skipped")))
        return "skipped the checks";
    if (record_was_forced(record))
        return "was forced past its preflight";
    if (json_is_true(json_object_get(json_object_get(record, "deployment"), "files_changed")))
        return "ran files that were edited while it waited";
    if (record_is_qualification(record) && !allocations_qualify(record_allocations(record)))
        return "covered too few machines";
    if (!text_equal(json_text_at(record, "verdict"), "pass") || !holds_the_evidence(record))
        return "lacks evidence from its GPUs";
    if (json_text_at(record_settings(record), "image") && text_equal(json_text_at(record, "platform"), "local"))
        return "ran on the machine itself, not in the job's image";
    return NULL;
}

struct strings record_gpu_names(struct arena *arena, const json_t *record)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct strings names = {0};

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *gpus = json_object_get(json_array_get(nodes, i), "gpus");

        for (size_t j = 0; j < json_array_size(gpus); j++) {
            const char *name = text_or(json_text_at(json_array_get(gpus, j), "name"), "an unnamed GPU");

            if (!strings_contain(&names, name))
                strings_add(arena, &names, name);
        }
    }
    strings_sort_unique(&names);
    return names;
}

const char *record_likeness(struct arena *arena, const json_t *record)
{
    struct strings names = record_gpu_names(arena, record);
    struct failure failure = record_failure(record);

    return arena_printf(arena, "%s%s|%s|%s|%d|%s|%s", record_is_qualification(record) ? KIND_QUALIFY "|" : "",
                        text_or(json_text_at(record, "verdict"), ""), text_or(record_flaw(record), ""),
                        text_or(failure.cause, ""), failure.before_workload,
                        text_or(json_text_at(record_settings(record), "gpu_model"), ""),
                        strings_join(arena, &names, "|"));
}
