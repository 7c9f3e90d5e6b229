#include "record/record.h"

#include <string.h>

const char *run_state_name(enum run_state state)
{
    static const char *const names[] = {
        [RUN_PENDING] = "pending", [RUN_RUNNING] = "running", [RUN_FINISHED] = "finished",
        [RUN_STOPPED] = "stopped", [RUN_LOST] = "lost",
    };
    return names[state];
}

const char *record_id(const json_t *record)
{
    return text_or(json_text_at(record, "id"), "");
}

bool record_id_is_valid(const char *id)
{
    return id && strlen(id) == RECORD_ID_DIGITS && strspn(id, "0123456789abcdef") == RECORD_ID_DIGITS;
}

const char *record_kind(const json_t *record)
{
    return text_or(json_text_at(record, "kind"), "run");
}

json_t *record_settings(const json_t *record)
{
    return json_object_get(json_object_get(record, "job"), "settings");
}

bool record_is_rehearsal(const json_t *record)
{
    return json_is_true(json_object_get(record, "rehearsal"));
}

bool record_was_forced(const json_t *record)
{
    const json_t *forced = json_object_get(record, "forced");
    return forced && !json_is_null(forced) && !json_is_false(forced);
}

bool record_is_imported(const json_t *record)
{
    return json_is_true(json_object_get(record, "imported"));
}

const char *record_time(const json_t *record)
{
    return text_or(json_text_at(record, "finished_at"), text_or(json_text_at(record, "created_at"), ""));
}

void record_set_state(json_t *record, enum run_state state)
{
    json_put_text(record, "state", run_state_name(state));
}

bool record_is_active(const json_t *record)
{
    const char *state = json_text_at(record, "state");
    return text_equal(state, run_state_name(RUN_PENDING)) || text_equal(state, run_state_name(RUN_RUNNING));
}

const char *record_cause(const json_t *record)
{
    const json_t *first = json_array_get(json_object_get(record, "findings"), 0);
    return text_equal(json_text_at(first, "severity"), "error") ? json_text_at(first, "cause") : NULL;
}

json_t *record_summary(const json_t *record)
{
    static const char *const keys[] = {
        "id",        "name",       "platform",    "state",           "verdict",     "findings",
        "exit_code", "created_at", "finished_at", "job_fingerprint", "fingerprint", "outputs",
        "kind",      "level",      "part_of",     "progress",        NULL,
    };
    return json_pick(record, keys);
}
