#include "diagnose/facts.h"

static const char *const outcome_names[] = {
    [STEP_OK] = "ok",       [STEP_CRASH] = "crash", [STEP_WRONG] = "wrong",
    [STEP_ERROR] = "error", [STEP_HANG] = "hang",   [STEP_MISSING] = "missing",
};

static const char *const reason_names[] = {
    [END_EXIT] = "exit",       [END_CHECKS] = "checks",       [END_LAUNCH] = "launch",   [END_TIMEOUT] = "timeout",
    [END_INSTALL] = "install", [END_STALL] = "stall",         [END_STOPPED] = "stopped", [END_WITHDRAWN] = "withdrawn",
    [END_MISSING] = "missing", [END_LOST] = "lost",           [END_REFUSED] = "refused", [END_PEER] = "peer",
    [END_ERROR] = "error",     [END_SERVED] = "served",       [END_SERVICE] = "service", [END_OCCUPIED] = "occupied",
    [END_DONE] = "done",       [END_RESTARTED] = "restarted", [END_SIZE] = "size",
};

bool facts_add_incident(struct arena *arena, struct facts *facts, const struct incident *incident)
{
    size_t alike = 0;

    for (size_t i = 0; i < facts->incident_count; i++) {
        struct incident *known = &facts->incidents[i];

        if (!text_equal(known->cause, incident->cause))
            continue;
        if (text_equal(known->summary, incident->summary)) {
            known->passing &= incident->passing;
            return false;
        }
        alike++;
    }
    /* For each cause, so that a flood of one never hides the warning that something may go on costing money. */
    if (incident->passing && alike >= MOST_PASSING_INCIDENTS)
        return false;
    *ARENA_APPEND(arena, facts->incidents, facts->incident_count) =
        (struct incident){arena_strdup(arena, incident->cause), arena_strdup(arena, incident->summary),
                          arena_strdup(arena, incident->detail), arena_strdup(arena, incident->fix), incident->passing};
    return true;
}

const char *step_outcome_name(enum step_outcome outcome)
{
    return outcome_names[outcome];
}

enum step_outcome step_outcome_from_name(const char *name)
{
    return TEXT_LOOKUP(outcome_names, name, STEP_ERROR);
}

const char *end_reason_name(enum end_reason reason)
{
    return reason_names[reason];
}

enum end_reason end_reason_from_name(const char *name)
{
    return TEXT_LOOKUP(reason_names, name, END_UNSEEN);
}

bool step_tolerates(const struct step *step, enum step_outcome outcome)
{
    return outcome == STEP_OK ||
           (step->may_lack && (outcome == STEP_MISSING || (step->feature && outcome == STEP_ERROR)));
}

const struct step_result *step_result_of(const struct gpu_check *check, const char *name)
{
    for (size_t i = 0; i < check->step_count; i++)
        if (text_equal(check->steps[i].name, name))
            return &check->steps[i];
    return NULL;
}

json_t *step_values(const struct step_result *result)
{
    return result && result->values ? json_loads(result->values, 0, NULL) : NULL;
}

bool node_was_surveyed(const struct facts *facts, int node)
{
    return facts->surveyed && node == facts->own_node;
}

const struct gpu *node_gpu(const struct node_facts *node, int index)
{
    return node->machine ? machine_gpu_by_hip_index(node->machine, index) : NULL;
}

const char *node_gpu_name(const struct node_facts *node, int index)
{
    const struct gpu *gpu = node_gpu(node, index);
    return gpu && gpu->name && !gpu->name_is_vague ? gpu->name : node->checks[index].name;
}
