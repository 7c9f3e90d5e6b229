#include "record/validate.h"

#include "base/clock.h"
#include "base/utf8.h"

#include <fnmatch.h>
#include <string.h>

enum { DIGEST_DIGITS = 64, LONGEST_QUOTE = 40 };

static bool is_id(const json_t *value)
{
    return record_id_is_valid(json_string_value(value));
}

static bool is_text(const json_t *value)
{
    return json_string_length(value) > 0;
}

static bool is_flag(const json_t *value)
{
    return json_is_boolean(value);
}

static bool is_object(const json_t *value)
{
    return json_is_object(value);
}

static bool is_list_of_objects(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_object(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

static bool is_digest(const json_t *value)
{
    return json_string_length(value) == DIGEST_DIGITS &&
           strspn(json_string_value(value), "0123456789abcdef") == DIGEST_DIGITS;
}

/* In just one spelling, since times are put in order as text. */
static bool is_time(const json_t *value)
{
    const char *text = json_string_value(value);

    return timestamp_parse(text).known &&
           fnmatch("[0-9][0-9][0-9][0-9]-[01]?-[0-3]?T[0-2]?:[0-5]?:[0-6]?.[0-9][0-9][0-9]Z", text, 0) == 0;
}

static bool is_ended_state(const json_t *value)
{
    static const char *const states[] = {"finished", "stopped", "lost"};
    return TEXT_AMONG(states, json_string_value(value));
}

static bool is_verdict(const json_t *value)
{
    static const char *const verdicts[] = {"pass", "rehearsed", "fail", "unknown"};
    return TEXT_AMONG(verdicts, json_string_value(value));
}

static bool is_this_format(const json_t *value)
{
    return json_integer_value(value) == RECORD_FORMAT;
}

static const struct {
    const char *key;
    bool (*fits)(const json_t *value);
    const char *wanted;
    bool optional;
} rules[] = {
    {"id", is_id, "12 hexadecimal digits", false},
    {"format", is_this_format, "a format that this version of rocready reads", false},
    {"name", is_text, "text", false},
    {"kind", is_text, "text", true},
    {"platform", is_text, "text", false},
    {"state", is_ended_state, "finished, stopped or lost", false},
    {"verdict", is_verdict, "pass, rehearsed, fail or unknown", false},
    {"findings", is_list_of_objects, "a list of findings", false},
    {"job_fingerprint", is_digest, "a SHA-256 digest", false},
    {"fingerprint", is_digest, "a SHA-256 digest", true},
    {"created_at", is_time, "a time such as 2026-01-31T12:00:00.000Z", false},
    {"finished_at", is_time, "a time such as 2026-01-31T12:00:00.000Z", true},
    {"rehearsal", is_flag, "true or false", false},
    {"checks_skipped", is_flag, "true or false", false},
    {"job", is_object, "an object", false},
    {"nodes", is_list_of_objects, "a list of nodes", false},
};

int record_validate(const json_t *record, struct error *err)
{
    cleanup_arena struct arena arena = {0};

    if (!json_is_object(record))
        return fail(err, "a record must be a JSON object");
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        const json_t *value = json_object_get(record, rules[i].key);

        if (rules[i].fits(value) || (rules[i].optional && (!value || json_is_null(value))))
            continue;
        if (!value)
            return fail(err, "the record has no `%s`", rules[i].key);
        return fail(err, "the record's `%s` must be %s, not %s", rules[i].key, rules[i].wanted,
                    utf8_shorten(&arena, json_to_text(&arena, value, JSON_COMPACT), LONGEST_QUOTE));
    }
    return 0;
}
