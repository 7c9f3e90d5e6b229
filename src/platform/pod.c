#include "platform/pod.h"

#include "base/env.h"
#include "base/json.h"

#include <string.h>

enum { LONGEST_CLAIM_NAME = 253 };

bool pod_is_claim(const char *place)
{
    return text_starts(place, "pvc:");
}

int pod_parse_claim(struct arena *arena, const char *place, struct claim *claim, struct error *err)
{
    struct strings parts = text_split(arena, text_or(text_after(place, "pvc:"), ""), '/');
    const char *name = parts.count ? parts.items[0] : "";
    struct strings inside = {0};

    if (!*name || strlen(name) > LONGEST_CLAIM_NAME || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")])
        return fail(err, "%s does not name a claim: write pvc:NAME or pvc:NAME/PATH, with NAME in lower case", place);
    for (size_t i = 1; i < parts.count; i++) {
        if (text_equal(parts.items[i], ".."))
            return fail(err, "%s has .. in its path, which Kubernetes does not allow", place);
        if (*parts.items[i] && !text_equal(parts.items[i], "."))
            strings_add(arena, &inside, parts.items[i]);
    }
    *claim = (struct claim){name, strings_join(arena, &inside, "/")};
    return 0;
}

/* Kubernetes expands $(NAME) and $$ in commands, arguments and variables. This is what comes out as `text`. */
static char *pod_literal(struct arena *arena, const char *text)
{
    return text_replace(arena, text, "$", "$$");
}

json_t *pod_words(const struct strings *words)
{
    cleanup_arena struct arena arena = {0};
    json_t *list = must_have(json_array());

    for (size_t i = 0; i < words->count; i++)
        json_array_append_new(list, json_from_text(pod_literal(&arena, words->items[i])));
    return list;
}

json_t *pod_env(const struct strings *variables)
{
    cleanup_arena struct arena arena = {0};
    json_t *list = must_have(json_array());

    for (size_t i = 0; i < variables->count; i++)
        json_array_append_new(list,
                              json_pack("{so so}", "name", json_from_text(env_name(&arena, variables->items[i])),
                                        "value", json_from_text(pod_literal(&arena, env_value(variables->items[i])))));
    return list;
}

json_t *pod_secret_variable(const char *name, const char *secret)
{
    return must_have(
        json_pack("{ss s{s{ss ss}}}", "name", name, "valueFrom", "secretKeyRef", "name", secret, "key", name));
}

static const char *quantity(struct arena *arena, int64_t bytes)
{
    if (bytes % GIB == 0)
        return arena_printf(arena, "%lldGi", bytes / GIB);
    return bytes % MIB ? arena_printf(arena, "%lld", (long long)bytes) : arena_printf(arena, "%lldMi", bytes / MIB);
}

/* Limits alone: Kubernetes then requests the same. */
json_t *pod_resources(const struct launch *launch, const char *gpu_resource)
{
    cleanup_arena struct arena arena = {0};
    const struct job_resources *asked = &launch->job->resources;
    long long cpu = asked->cpu.value;
    json_t *limits = must_have(json_object());

    if (gpu_resource && !launch->cpu)
        json_put(limits, gpu_resource, json_integer(launch->gpus));
    if (asked->cpu.known)
        json_put_text(limits, "cpu",
                      cpu % 1000 ? arena_printf(&arena, "%lldm", cpu) : arena_printf(&arena, "%lld", cpu / 1000));
    if (asked->memory.known)
        json_put_text(limits, "memory", quantity(&arena, asked->memory.value));
    if (asked->storage.known)
        json_put_text(limits, "ephemeral-storage", quantity(&arena, asked->storage.value));
    return must_have(json_pack("{so}", "limits", limits));
}

json_t *pod_tolerations(const char *gpu_resource, const struct node *more)
{
    json_auto_t *others = more ? pod_typed(more) : NULL;
    json_t *list = must_have(json_array());
    json_t *toleration;
    size_t i;

    if (gpu_resource)
        json_array_append_new(list, json_pack("{so ss ss}", "key", json_from_text(gpu_resource), "operator", "Exists",
                                              "effect", "NoSchedule"));
    if (!more)
        return list;
    /* A taint's value is text, and is often `true`. */
    json_array_foreach (others, i, toleration) {
        const struct node_entry *value = json_is_object(toleration) ? node_find(more->entries[i].value, "value") : NULL;

        if (value && value->value->text && !node_is_null(value->value))
            json_put_text(toleration, "value", value->value->text);
    }
    pod_merge(list, others);
    return list;
}

struct pod_storage pod_storage_new(void)
{
    return (struct pod_storage){must_have(json_array()), must_have(json_array())};
}

void pod_storage_free(struct pod_storage *storage)
{
    json_decref(storage->volumes);
    json_decref(storage->mounts);
}

static json_t *add_mount(struct pod_storage *storage, const char *volume, const char *target)
{
    json_t *mount = must_have(json_pack("{ss so}", "name", volume, "mountPath", json_from_text(target)));

    json_array_append_new(storage->mounts, mount);
    return mount;
}

static void add_volume(struct pod_storage *storage, const char *name, json_t *source)
{
    json_t *volume = must_have(json_pack("{ss}", "name", name));

    json_object_update_new(volume, source);
    json_array_append_new(storage->volumes, volume);
}

void pod_mount(struct pod_storage *storage, const char *name, json_t *source, const char *target)
{
    add_volume(storage, name, source);
    add_mount(storage, name, target);
}

/* The kubelet never starts a pod that has two volumes of one attachable claim. */
static const char *volume_of_claim(struct pod_storage *storage, const char *claim, const char *new_name)
{
    json_t *volume;
    size_t i;

    json_array_foreach (storage->volumes, i, volume) {
        if (text_equal(json_text_at(json_object_get(volume, "persistentVolumeClaim"), "claimName"), claim))
            return json_text_at(volume, "name");
    }
    add_volume(storage, new_name, json_pack("{s{ss}}", "persistentVolumeClaim", "claimName", claim));
    return new_name;
}

int pod_mount_place(struct pod_storage *storage, const char *place, const char *target, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *name = arena_printf(&arena, "rocready-%zu", json_array_size(storage->volumes));
    struct claim claim;

    if (*place == '/') {
        pod_mount(storage, name, json_pack("{s{so}}", "hostPath", "path", json_from_text(place)), target);
        return 0;
    }
    if (!pod_is_claim(place))
        return fail(err,
                    "%s is on this machine, which a pod cannot reach; give pvc:NAME, or an absolute path of the "
                    "cluster's nodes",
                    place);
    if (pod_parse_claim(&arena, place, &claim, err) < 0)
        return -1;

    json_t *mount = add_mount(storage, volume_of_claim(storage, claim.name, name), target);
    if (*claim.path)
        json_put_text(mount, "subPath", claim.path);
    return 0;
}

int pod_mount_job(struct pod_storage *storage, const struct job *job, struct error *err)
{
    cleanup_arena struct arena arena = {0};

    for (size_t i = 0; i < job->mounts.count; i++)
        if (pod_mount_place(storage, env_value(job->mounts.items[i]), env_name(&arena, job->mounts.items[i]), err) < 0)
            return fail_context(err, "mounts");
    return 0;
}

void pod_mount_shm(struct pod_storage *storage, const struct job *job)
{
    cleanup_arena struct arena arena = {0};
    const char *size = job->resources.shm.known ? quantity(&arena, job->resources.shm.value) : NULL;

    if (!env_get(&job->mounts, "/dev/shm"))
        pod_mount(storage, "rocready-shm", json_pack("{s{ss ss*}}", "emptyDir", "medium", "Memory", "sizeLimit", size),
                  "/dev/shm");
}

static json_t *typed_scalar(const struct node *node)
{
    const char *digits = text_or(text_after(node->text, "-"), node->text);
    /* File modes are written in octal. */
    struct number number = parse_number(digits, *digits == '0' ? 8 : 10);

    if (!node->plain)
        return json_from_text(node->text);
    if (node_is_null(node))
        return json_null();
    if (text_equal(node->text, "true") || text_equal(node->text, "false"))
        return json_boolean(*node->text == 't');
    if (number.known)
        return json_integer(digits == node->text ? number.value : -number.value);
    return json_from_text(node->text);
}

json_t *pod_typed(const struct node *node)
{
    if (node->kind == NODE_SCALAR)
        return typed_scalar(node);

    json_t *typed = must_have(node->kind == NODE_MAP ? json_object() : json_array());
    for (size_t i = 0; i < node->count; i++) {
        if (node->kind == NODE_MAP)
            json_put(typed, node->entries[i].key, pod_typed(node->entries[i].value));
        else
            json_array_append_new(typed, pod_typed(node->entries[i].value));
    }
    return typed;
}

/* One volume can be mounted in several places, so mounts go by their paths. */
static json_t *find_same(const json_t *list, const json_t *wanted)
{
    const char *key = json_object_get(wanted, "mountPath") ? "mountPath" : "name";
    const char *name = json_text_at(wanted, key);
    json_t *item;
    size_t i;

    json_array_foreach (list, i, item) {
        if (name ? text_equal(json_text_at(item, key), name) : json_is_object(item) && json_equal(item, wanted))
            return item;
    }
    return NULL;
}

void pod_merge(json_t *into, json_t *more)
{
    const char *key;
    json_t *value;
    size_t i;

    json_array_foreach (more, i, value) {
        json_t *same = find_same(into, value);

        if (same)
            pod_merge(same, value);
        else
            json_array_append_new(into, json_deep_copy(value));
    }
    json_object_foreach (more, key, value) {
        json_t *old = json_object_get(into, key);

        if ((json_is_object(old) && json_is_object(value)) || (json_is_array(old) && json_is_array(value)))
            pod_merge(old, value);
        else
            json_object_set_new(into, key, json_deep_copy(value));
    }
}
