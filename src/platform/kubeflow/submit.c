#include "platform/kubeflow/submit.h"

#include "base/json.h"
#include "base/url.h"
#include "platform/kubeflow/follow.h"
#include "platform/kubeflow/manifest.h"
#include "platform/kubeflow/reader.h"
#include "platform/kubeflow/resources.h"
#include "platform/kubeflow/template.h"

/* A runtime must be there before its TrainJob. If this fails it stays unowned, and `rm` deletes it by name. */
static void hand_over_runtime(const struct scope *scope, const char *name, const json_t *owner)
{
    json_auto_t *patch = json_pack("{s{}}", "metadata");
    struct error ignored;

    object_set_owner(patch, owner);
    json_decref(object_patch(scope, "trainingruntimes", name, patch, &ignored));
}

/* On a cluster without Kueue, its label holds nothing back, and nobody else would release the TrainJob. */
static bool has_kueue(const struct scope *scope)
{
    cleanup_arena struct arena arena = {0};
    struct http_answer answer;
    struct error ignored;

    kube_call(scope->kube, &arena, &(struct kube_request){.path = "/apis/kueue.x-k8s.io"}, &answer, &ignored);
    return answer.status != HTTP_NOT_FOUND;
}

/*
 * The TrainJob comes first and suspended, so that the rest is born with an owner. Wherever this is cut short, no pod
 * holds a GPU and no Secret is ownerless.
 */
static int create_all(const struct scope *scope, const char *name, const struct manifest *manifest, struct error *err)
{
    json_auto_t *runtime = manifest->runtime ? object_create(scope, "trainingruntimes", manifest->runtime, err) : NULL;

    if (manifest->runtime && !runtime)
        return -1;
    json_put(json_object_get(manifest->trainjob, "spec"), "suspend", json_true());
    json_put_text(kube_at(manifest->trainjob, "metadata.annotations"), INCOMPLETE, "true");

    json_auto_t *trainjob = object_create(scope, "trainjobs", manifest->trainjob, err);
    if (!trainjob)
        return -1;
    if (runtime)
        hand_over_runtime(scope, name, trainjob);
    if (object_create_owned(scope, "configmaps", manifest->parcel, trainjob, err) < 0 ||
        object_create_owned(scope, "secrets", manifest->secret, trainjob, err) < 0 ||
        object_create_owned(scope, "secrets", manifest->pull_secret, trainjob, err) < 0)
        return -1;

    json_auto_t *release = json_pack("{s{s{sn}}}", "metadata", "annotations", INCOMPLETE);
    if (!trainjob_is_queued(trainjob) || !has_kueue(scope))
        json_put(release, "spec", json_pack("{sb}", "suspend", false));

    json_auto_t *released = object_patch(scope, "trainjobs", name, release, err);
    return released ? 0 : fail_context(err, "cannot start the TrainJob %s", name);
}

static int delete_attempt(const struct scope *scope, const char *name, const json_t *deployment, struct error *err)
{
    if (object_delete(scope, "trainjobs", name, err) < 0)
        return -1;
    return json_is_true(json_object_get(deployment, "own_runtime"))
               ? object_delete(scope, "trainingruntimes", name, err)
               : 0;
}

static void note_attempt(const struct launch *launch, const char *name, const struct manifest *manifest)
{
    json_t *deployment = launch->deployment;

    json_object_update_missing_new(deployment, json_pack("{s[]}", "trainjobs"));
    json_array_append_new(json_object_get(deployment, "trainjobs"), json_string(name));
    json_put_text(deployment, "trainjob", name);
    json_put(deployment, "own_runtime", json_boolean(manifest->runtime));
    json_object_del(deployment, "pods");
    if (launch->outputs)
        reader_remember(launch, manifest->template);
}

static int submit_new(const struct scope *scope, const char *name, const struct launch *launch,
                      const struct attempt *attempt, const struct observer *observer, struct error *err)
{
    cleanup_manifest struct manifest manifest = {0};
    struct error second;

    if (manifest_make(launch, attempt, &manifest, err) < 0)
        return -1;
    note_attempt(launch, name, &manifest);
    observer->changed(observer->context);
    if (create_all(scope, name, &manifest, err) == 0) {
        observer_note(observer, "submitted the TrainJob %s in the namespace %s", name, scope->name_space);
        return 0;
    }
    if (delete_attempt(scope, name, launch->deployment, &second) < 0)
        observer_note(observer, "warning: %s; `rocready rm %s` tries again", second.message, launch->id);
    return -1;
}

struct submission *kube_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                               const struct observer *observer, struct error *err)
{
    const struct kube_job *job = launch->settled;
    const char *name = manifest_name(arena, launch, attempt->number);
    cleanup_kube struct kube *kube = kube_open(job->cluster.access, NULL, err);
    const struct scope scope = {kube, job->cluster.name_space};

    if (!kube || (!attempt->adopted && submit_new(&scope, name, launch, attempt, observer, err) < 0))
        return NULL;
    return follower_new(arena, launch, name, observer);
}

struct sweep {
    const struct scope *scope;
    const char *plural;
};

static void sweep_one(void *context, const json_t *object)
{
    const struct sweep *sweep = context;
    struct error ignored;

    object_delete(sweep->scope, sweep->plural, text_or(kube_text_at(object, "metadata.name"), "?"), &ignored);
}

int kube_remove(const struct trace *trace, struct error *err)
{
    static const char *const owned[] = {"configmaps", "secrets", "pods"};
    cleanup_arena struct arena arena = {0};
    const struct strings names = json_to_strings(&arena, json_object_get(trace->deployment, "trainjobs"));

    if (!names.count)
        return 0;

    cleanup_kube struct kube *kube = kube_reopen(&arena, trace->env, trace->deployment, err);
    const struct scope scope = {kube, text_or(json_text_at(trace->deployment, "namespace"), "default")};
    for (size_t i = 0; i < names.count; i++)
        if (!kube || delete_attempt(&scope, names.items[i], trace->deployment, err) < 0)
            return -1;

    reader_clear_memory(&scope, trace);
    /* The cluster collects these by itself, but later; and the pod of a `fetch` that was killed may have no owner. */
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        kube_list(kube,
                  arena_printf(&arena, "%s?labelSelector=%s", object_path(&arena, scope.name_space, owned[i], NULL),
                               url_escape(&arena, arena_printf(&arena, RUN_LABEL "=%s", trace->id))),
                  sweep_one, &(struct sweep){&scope, owned[i]}, NULL, err);
    return 0;
}
