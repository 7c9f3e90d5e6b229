/* The operation: a Polyaxonfile that holds the pod, the probe and the job. */
#include "platform/polyaxon/polyaxon.h"

#include "base/env.h"
#include "base/json.h"
#include "base/redact.h"
#include "platform/parcel.h"
#include "platform/pod.h"

#include <ctype.h>
#include <string.h>

#define DESCRIPTION "rocready run "

enum {
    PIECE_SIZE = 64 * KIB, /* Linux allows a variable 128 KiB */
    LONGEST_NAME = 100,
    /* Python's parser gives up on a long a+b/c… with an error that the server does not catch. */
    LONGEST_BARE_TEXT = 200,
};

/* Whether the server is sure to find neither a template nor a Python literal in it. */
static bool is_left_alone(const char *text)
{
    static const char *const constants[] = {"True", "False", "None"};

    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (text_starts(text, constants[i]))
            return false;
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_-./:=,@", *at))
            return false;
    return (isalpha((unsigned char)*text) || *text == '/') && strlen(text) <= LONGEST_BARE_TEXT;
}

/*
 * The server renders each string as a Jinja template until it stops changing, so Jinja's own escapes do not last. It
 * then tries it as a Python literal, once. So a string literal without a brace comes out as the text that it spells.
 */
static const char *shield_text(struct arena *arena, const char *text)
{
    static const char digits[] = "0123456789abcdef";

    if (is_left_alone(text))
        return text;

    char *literal = arena_alloc(arena, 4 * strlen(text) + 3, 1);
    char *end = literal;
    *end++ = '\'';
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || strchr("'\\{\x7f", *at))
            end = mempcpy(end, (char[]){'\\', 'x', digits[*at >> 4], digits[*at & 15]}, 4);
        else
            *end++ = (char)*at;
    }
    *end = '\'';
    return literal;
}

/* Steals a value, and returns one with each of its texts and keys shielded. */
static json_t *shield(json_t *stolen)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *value = stolen;
    const char *key;
    json_t *item;

    if (json_is_string(value))
        return json_from_text(shield_text(&arena, json_string_value(value)));
    if (!json_is_array(value) && !json_is_object(value))
        return json_incref(value);

    json_t *copy = json_is_array(value) ? json_array() : json_object();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, shield(json_incref(json_array_get(value, i))));
    json_object_foreach (value, key, item)
        json_put(copy, shield_text(&arena, key), shield(json_incref(item)));
    return copy;
}

/* What is empty is left out, so that it hides nothing of a preset's. */
static void put_filled(json_t *object, const char *key, json_t *stolen)
{
    if (json_is_string(stolen) || json_array_size(stolen) || json_object_size(stolen))
        json_put(object, key, stolen);
    else
        json_decref(stolen);
}

static void add_variable(json_t *env, const char *name, const char *value)
{
    json_array_append_new(env, json_pack("{ss ss}", "name", name, "value", value));
}

static json_t *variables(const struct launch *launch, int attempt, const struct parcel *parcel)
{
    cleanup_arena struct arena arena = {0};
    const struct polyaxon_target *target = launch->settled;
    const struct strings *secrets = &launch->job->secrets;
    struct strings all = launch_variables(&arena, launch, attempt);
    struct strings pieces = parcel_variables(&arena, parcel, PIECE_SIZE);
    struct strings plain = {0};

    for (size_t i = 0; i < all.count; i++)
        if (!text_starts(all.items[i], "ROCREADY_OUTPUT="))
            strings_add(&arena, &plain, all.items[i]);
    for (size_t i = 0; i < secrets->count; i++) {
        const char *value = polyaxon_sent_secret(launch->job, secrets->items[i]);

        if (value)
            env_set(&arena, &plain, secrets->items[i], launch->dry_run ? REDACTED : value);
    }

    json_t *env = shield(pod_env(&plain));
    add_variable(env, "ROCREADY_OUTPUT", launch->output_path);
    if (launch->job->kind == JOB_VERIFY)
        add_variable(env, "ROCREADY_ECHO", POLYAXON_OUTPUTS_PATH "/" POLYAXON_ECHO);
    for (size_t i = 0; target->settings.secret && i < secrets->count; i++)
        if (!env_get(&plain, secrets->items[i]))
            json_array_append_new(env, shield(pod_secret_variable(secrets->items[i], target->settings.secret)));

    json_auto_t *packed = shield(pod_env(&pieces));
    json_array_extend(env, packed);
    return env;
}

static json_t *environment(const struct launch *launch)
{
    const struct polyaxon_target *target = launch->settled;
    const struct polyaxon_settings *settings = &target->settings;
    const char *pull_secret = launch->job->registry.pull_secret;
    const char *taint = target->image && !launch->cpu ? settings->gpu_resource : NULL;
    /* A pytorchjob's default would run a failed check again, until it passed. */
    json_t *object = json_pack("{ss}", "restartPolicy", "Never");

    put_filled(object, "nodeSelector", json_from_env(&settings->node_selector));
    put_filled(object, "tolerations", pod_tolerations(taint, settings->tolerations));
    put_filled(object, "serviceAccountName", json_from_text(settings->service_account));
    put_filled(object, "imagePullSecrets", json_from_strings(&(struct strings){&pull_secret, pull_secret != NULL}));
    return shield(object);
}

/* What the job says of each node's pod. */
static json_t *own_pod(const struct launch *launch, const struct attempt *attempt, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_pod_storage struct pod_storage storage = pod_storage_new();
    const struct polyaxon_target *target = launch->settled;
    struct parcel parcel = {"", 0};

    if (pod_mount_job(&storage, launch->job, err) < 0 ||
        (target->claim && pod_mount_place(&storage, target->claim, POD_OUTPUTS, err) < 0) ||
        (attempt && !target->uploads && parcel_pack(&arena, launch, attempt, &parcel, err) < 0))
        return NULL;
    if (launch->job->resources.shm.known)
        pod_mount_shm(&storage, launch->job);

    json_t *container = json_object();
    put_filled(container, "image", shield(json_from_text(target->image)));
    put_filled(container, "resources", pod_resources(launch, target->settings.gpu_resource));
    put_filled(container, "volumeMounts", shield(json_incref(storage.mounts)));
    json_put(container, "env", variables(launch, attempt ? attempt->number : 1, &parcel));

    json_t *own = json_pack("{so}", "environment", environment(launch));
    put_filled(own, "connections", json_from_strings(&target->settings.connections));
    put_filled(own, "volumes", shield(json_incref(storage.volumes)));
    json_put(own, "container", container);
    return own;
}

/* That, over what the preset files say. */
static json_t *replica(const struct launch *launch, json_t *own, const char *role)
{
    cleanup_arena struct arena arena = {0};
    const struct polyaxon_target *target = launch->settled;
    struct strings command = parcel_command(&arena, launch, target->uploads ? POLYAXON_PARCEL_PATH : NULL);
    json_t *pod = presets_of_pod(&target->preset_files, role);

    pod_merge(pod, own);
    /* 2.18 takes a command's words as they are, and 2.16 does not, so these must need no shield, and have none. */
    json_put(json_object_get(pod, "container"), "command", json_from_strings(&command));
    json_object_del(json_object_get(pod, "container"), "args");
    return pod;
}

static json_t *replicas(int count, json_t *stolen)
{
    json_t *object = json_pack("{si}", "replicas", count);

    json_object_update_new(object, stolen);
    return object;
}

const char *polyaxon_kind(const struct launch *launch)
{
    return job_nodes(launch->job) > 1 ? "pytorchjob" : "job";
}

const char *polyaxon_description(struct arena *arena, const struct launch *launch, int attempt)
{
    return arena_printf(arena, DESCRIPTION "%s, attempt %d", launch->id, attempt);
}

bool polyaxon_is_ours(const json_t *run)
{
    return text_starts(json_text_at(run, "description"), DESCRIPTION);
}

static const char *run_name(struct arena *arena, const struct job *job)
{
    char *name = arena_printf(arena, "%.*s", LONGEST_NAME, job->name);

    for (char *at = name; *at; at++)
        if (!polyaxon_is_name((char[]){*at, '\0'}))
            *at = '-';
    return is_left_alone(name) ? name : arena_printf(arena, "run-%s", name);
}

json_t *polyaxon_operation(const struct launch *launch, const struct attempt *attempt, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct polyaxon_target *target = launch->settled;
    const struct polyaxon_settings *settings = &target->settings;
    const struct job *job = launch->job;
    json_auto_t *from_files = presets_of_operation(&target->preset_files);
    json_auto_t *pod = own_pod(launch, attempt, err);

    if (!pod)
        return NULL;

    json_t *run = json_pack("{ss}", "kind", polyaxon_kind(launch));
    if (job_nodes(job) > 1) {
        json_object_update_new(run, presets_of_pytorchjob(&target->preset_files));
        json_put(run, "master", replicas(1, replica(launch, pod, "master")));
        json_put(run, "worker", replicas(job_nodes(job) - 1, replica(launch, pod, "worker")));
    } else {
        json_object_update_new(run, replica(launch, pod, "master"));
    }

    json_t *operation = json_pack(
        "{sf ss ss ss s[ss]}", "version", 1.1, "kind", "operation", "name", run_name(&arena, job), "description",
        polyaxon_description(&arena, launch, attempt ? attempt->number : 1), "tags", "rocready", target->tag);
    /* So that `polyaxon run -f THIS -f PRESET` lets the job win, as rocready does. */
    json_put_text(operation, "patchStrategy", "pre_merge");
    pod_merge(operation, from_files);
    put_filled(operation, "queue", json_from_text(settings->queue));
    put_filled(operation, "presets", json_from_strings(&target->named_presets));
    if (settings->approval)
        json_put(operation, "isApproved", json_false());
    /* An earlier run's result is no evidence. The plugin's /dev/shm has no size, so it gives way to one that has. */
    json_put(operation, "component",
             json_pack("{ss s{sb} s{sb sb sb sb} so}", "kind", "component", "cache", "disable", true, "plugins",
                       "collectLogs", true, "collectArtifacts", true, "autoResume", true, "shm",
                       !job->resources.shm.known && !env_get(&job->mounts, "/dev/shm"), "run", run));
    return operation;
}
