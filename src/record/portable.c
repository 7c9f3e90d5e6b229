#include "record/portable.h"

#include "base/env.h"
#include "base/path.h"
#include "base/redact.h"

#include <string.h>

struct redaction {
    struct arena *arena;
    const struct alias *aliases;
    size_t count;
    struct strings secrets;
};

static void drop_keys(json_t *object, const char *const *keys)
{
    for (; *keys; keys++)
        json_object_del(object, *keys);
}

/* PATH, LD_LIBRARY_PATH and their like. */
static void drop_paths(json_t *variables)
{
    const char *name;
    json_t *value;
    void *next;

    json_object_foreach_safe(variables, next, name, value) if (strchr(text_or(json_string_value(value), ""), '/'))
        json_object_del(variables, name);
}

static void drop_places(json_t *record)
{
    json_t *job = json_object_get(record, "job");
    json_t *launch = json_object_get(record, "launch");
    json_t *nodes = json_object_get(record, "nodes");

    drop_keys(record, (const char *[]){"outputs", "log", "nonce", "imported", "schema", NULL});
    drop_keys(job, (const char *[]){"file", "folder", "workdir", NULL});
    drop_keys(json_object_get(job, "settings"), (const char *[]){"outputs", "mounts", "registry", NULL});
    drop_keys(launch, (const char *[]){"python", "master", NULL});
    drop_keys(json_object_get(record, "deployment"),
              (const char *[]){"kubeconfig", "context", "server", "reader", "python", NULL});
    drop_paths(json_object_get(launch, "variables"));
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        drop_keys(json_array_get(nodes, i), (const char *[]){"python_path", "torch_path", NULL});
        drop_paths(json_object_get(json_array_get(nodes, i), "variables"));
    }
}

typedef void text_action(struct redaction *redaction, const char *name, json_t *text);

/* `name` is the key that the value is under, or the option that it follows. */
static void for_each_text(struct redaction *redaction, const char *name, json_t *value, text_action *act)
{
    const char *key;
    json_t *member;

    if (json_is_string(value))
        act(redaction, name, value);
    json_object_foreach (value, key, member)
        for_each_text(redaction, key, member, act);
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *before = i ? json_string_value(json_array_get(value, i - 1)) : NULL;

        for_each_text(redaction, text_starts(before, "-") ? before : "", json_array_get(value, i), act);
    }
}

/* What the job gives under a telling name may come back under none, in a line of its log. */
static void note_secret(struct redaction *redaction, const char *name, json_t *text)
{
    const char *value = json_string_value(text);
    const char *assigned = strchr(value, '=');

    if (redact_by_name(name, value))
        strings_add(redaction->arena, &redaction->secrets, arena_strdup(redaction->arena, value));
    else if (assigned && redact_by_name(env_name(redaction->arena, value), assigned + 1))
        strings_add(redaction->arena, &redaction->secrets, arena_strdup(redaction->arena, assigned + 1));
}

static void redact(struct redaction *redaction, const char *name UNUSED, json_t *text)
{
    const char *shown = redact_values(redaction->arena, json_string_value(text), &redaction->secrets);

    shown = redact_text(redaction->arena, shown, redaction->aliases, redaction->count);
    if (shown != json_string_value(text))
        json_string_set(text, shown);
}

static void mask(struct redaction *redaction, const char *name UNUSED, json_t *text)
{
    json_string_set(text, redact_values(redaction->arena, json_string_value(text), &redaction->secrets));
}

void record_mask(json_t *record, const struct strings *credentials)
{
    static const char *const keys[] = {"command", "args", "env", "service"};
    cleanup_arena struct arena arena = {0};
    struct redaction redaction = {.arena = &arena, .secrets = *credentials};

    if (!credentials->count)
        return;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        for_each_text(&redaction, "", json_object_get(record_settings(record), keys[i]), mask);
    for_each_text(&redaction, "", json_object_get(json_object_get(record, "launch"), "command"), mask);
    json_put(json_object_get(record, "job"), "masked", json_true());
}

bool record_is_masked(const json_t *record)
{
    return json_is_true(json_object_get(json_object_get(record, "job"), "masked"));
}

static const char *folder_above(struct arena *arena, const char *path, int levels)
{
    for (; path && levels > 0; levels--)
        path = path_parent(arena, path);
    return path;
}

json_t *record_portable(const json_t *record)
{
    cleanup_arena struct arena arena = {0};
    const json_t *job = json_object_get(record, "job");
    const json_t *launch = json_object_get(record, "launch");
    const json_t *node =
        json_array_get(json_object_get(record, "nodes"), (size_t)json_number_at(launch, "node_rank").value);
    const struct alias aliases[] = {
        {json_text_at(launch, "python"), "python"},
        {folder_above(&arena, json_text_at(node, "torch_path"), 1), "site-packages"},
        {folder_above(&arena, json_text_at(record, "log"), 3), "$ROCREADY_HOME"},
        {json_text_at(job, "folder"), "."},
        {json_text_at(record, "outputs"), "$ROCREADY_OUTPUT"},
        {json_text_at(job, "workdir"), "$PWD"},
    };
    struct redaction redaction = {&arena, aliases, COUNT_OF(aliases), {0}};
    /* These must stay valid, even if a password happens to be a part of one. */
    json_auto_t *identity = json_pick(record, (const char *[]){"id", "platform", "state", "verdict", "job_fingerprint",
                                                               "fingerprint", "created_at", "finished_at", NULL});
    json_t *copy = must_have(json_deep_copy(record));

    drop_places(copy);
    for_each_text(&redaction, "", record_settings(copy), note_secret);
    for_each_text(&redaction, "", copy, redact);
    json_object_update_existing(copy, identity);
    return copy;
}
