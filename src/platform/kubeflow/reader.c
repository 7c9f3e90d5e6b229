#include "platform/kubeflow/reader.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/embedded.h"
#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "platform/kubeflow/exec.h"
#include "platform/kubeflow/manifest.h"
#include "platform/kubeflow/rank.h"
#include "platform/kubeflow/template.h"
#include "platform/kubeflow/unpack.h"
#include "platform/pod.h"

#include <sys/param.h>

enum {
    UNSCHEDULED_MS = 60 * 1000,
    /* The node may have to pull the image. */
    START_MS = 30 * 60 * 1000,
    CLEARING_MS = 60 * 1000,
    POLL_MS = 200,
};

static json_t *subset(const json_t *object, const char *const *keys)
{
    json_t *some = must_have(json_object());

    for (; *keys; keys++)
        if (json_object_get(object, *keys))
            json_object_set(some, *keys, json_object_get(object, *keys));
    return some;
}

void reader_remember(const struct launch *launch, const json_t *template)
{
    static const char *const of_pod[] = {"serviceAccountName", "securityContext", "imagePullSecrets", "tolerations",
                                         NULL};
    const struct job_registry *registry = &launch->job->registry;
    const json_t *containers = kube_at(template, "spec.containers");
    json_t *reader = must_have(json_pack("{so ss* ss*}", "pod", subset(kube_at(template, "spec"), of_pod), "username",
                                         registry->username, "password_env", registry->password_env));

    for (size_t i = 0; i < json_array_size(containers); i++)
        if (text_equal(json_text_at(json_array_get(containers, i), "name"), "node"))
            json_put(reader, "container",
                     subset(json_array_get(containers, i), (const char *[]){"securityContext", NULL}));
    json_put(reader, "marks_claim", json_boolean(template_marks_claim(launch)));
    json_put(launch->deployment, "reader", reader);
}

static struct strings program(struct arena *arena)
{
    return STRINGS(arena, "python3", "-I", "-c", embedded_find("probe/send_folder.py")->text);
}

/* Node 0's machine has the image, and is where a host folder is, and where a volume may be attached. */
static json_t *affinity(const struct trace *trace)
{
    const char *machine = json_string_value(json_array_get(json_object_get(trace->deployment, "machines"), 0));

    if (!machine)
        return json_object();
    if (pod_is_claim(trace->outputs))
        return json_pack("{s{s[{si so}]}}", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution", "weight",
                         100, "preference", template_on_machine(machine));
    return json_pack("{s{s{s[o]}}}", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution",
                     "nodeSelectorTerms", template_on_machine(machine));
}

/* What a pod is started for. */
struct errand {
    const char *name;
    const char *volume;
    struct strings command;
    bool writes;
};

static json_t *make_pod(const struct trace *trace, const struct errand *errand, struct error *err)
{
    cleanup_pod_storage struct pod_storage storage = pod_storage_new();

    if (pod_mount_place(&storage, errand->volume, POD_OUTPUTS, err) < 0)
        return NULL;
    json_put(json_array_get(storage.mounts, 0), "readOnly", json_boolean(!errand->writes));

    json_t *labels = template_labels(trace->id);
    json_t *container = must_have(json_pack(
        "{ss ss? so sO s{s{ss ss} s{ss ss}}}", "name", "node", "image", json_text_at(trace->deployment, "image"),
        "command", pod_words(&errand->command), "volumeMounts", storage.mounts, "resources", "requests", "cpu", "100m",
        "memory", "64Mi", "limits", "cpu", "500m", "memory", "256Mi"));
    json_t *spec = must_have(json_pack("{s[o] sO so ss sb si}", "containers", container, "volumes", storage.volumes,
                                       "affinity", affinity(trace), "restartPolicy", "Never",
                                       "automountServiceAccountToken", false, "terminationGracePeriodSeconds", 1));
    json_put_text(labels, ISTIO_INJECTION, "false");
    pod_merge(container, kube_at(trace->deployment, "reader.container"));
    pod_merge(spec, kube_at(trace->deployment, "reader.pod"));
    return must_have(json_pack("{ss ss s{ss so} so}", "apiVersion", "v1", "kind", "Pod", "metadata", "name",
                               errand->name, "labels", labels, "spec", spec));
}

/* The run's own login went with its TrainJob, if that failed. The pod's first pull may come too early for this one. */
static int log_in(const struct scope *scope, const struct trace *trace, const json_t *pod, const char *password,
                  struct error *err)
{
    json_auto_t *secret =
        manifest_pull_secret(kube_text_at(pod, "metadata.name"), json_text_at(trace->deployment, "image"),
                             kube_text_at(trace->deployment, "reader.username"), password, err);

    if (!secret)
        return -1;
    json_put(json_object_get(secret, "metadata"), "labels", template_labels(trace->id));
    return object_create_owned(scope, "secrets", secret, pod, err);
}

static const char *password_of(const struct trace *trace)
{
    const char *variable = kube_text_at(trace->deployment, "reader.password_env");
    return variable ? env_get_filled(trace->env, variable) : NULL;
}

/* The caller deletes the pod, whatever this returns. */
static int send_pod(const struct scope *scope, const struct trace *trace, const struct errand *errand,
                    struct error *err)
{
    const char *password = password_of(trace);
    json_auto_t *wanted = make_pod(trace, errand, err);
    json_auto_t *login = json_pack("{s[{ss}]}", "imagePullSecrets", "name", errand->name);

    if (wanted && password)
        pod_merge(json_object_get(wanted, "spec"), login);

    json_auto_t *pod = wanted ? object_create(scope, "pods", wanted, err) : NULL;
    return !pod || (password && log_in(scope, trace, pod, password, err) < 0) ? -1 : 0;
}

static int64_t patience_ms(const struct rank *rank, bool logging_in)
{
    if (rank->facts.unschedulable || (logging_in && rank->facts.waiting && rank->trouble.incident.cause))
        return UNSCHEDULED_MS;
    return rank->trouble.incident.cause ? MAX(rank->trouble.patience_s, 0) * 1000LL : START_MS;
}

static int await_start(const struct scope *scope, const char *name, bool logging_in, struct error *err)
{
    CLEANUP(rank_forget) struct rank rank = {0};
    const struct incident *trouble = &rank.trouble.incident;

    for (int64_t began = clock_ms();; clock_sleep(POLL_MS)) {
        json_auto_t *pod = object_get(scope, "pods", name, &(int){0}, err);

        if (!pod)
            return -1;
        rank_update(&rank, pod);
        if (rank.facts.started && !rank_is_over(&rank))
            return 0;
        if (!rank_is_over(&rank) && clock_ms() - began < patience_ms(&rank, logging_in))
            continue;
        if (!rank_is_over(&rank) && !trouble->cause)
            return fail(err, "the pod that reads them did not start within %d minutes; see `kubectl get events`",
                        START_MS / 60000);
        return fail(err, "the pod that reads them did not start: %s",
                    text_or(trouble->detail, text_or(trouble->summary, "see `kubectl get events`")));
    }
}

struct copying {
    struct unpacker *unpacker;
    struct error *err;
    bool failed;
};

static bool on_output(void *context, const char *bytes, size_t size)
{
    struct copying *copying = context;

    copying->failed = unpacker_feed(copying->unpacker, bytes, size, copying->err) < 0;
    return !copying->failed && !copying->unpacker->finished;
}

static int copy(const struct scope *scope, const char *pod, const char *inside, const char *folder,
                struct copy_totals *totals, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_unpacker struct unpacker unpacker;
    struct copying copying = {&unpacker, err, false};
    struct strings command = program(&arena);
    struct error broken;

    if (unpacker_open(&unpacker, folder, totals, err) < 0)
        return -1;
    strings_add(&arena, &command, path_join(&arena, POD_OUTPUTS, inside));
    if (!*inside) {
        strings_add(&arena, &command, CLAIM_MEMORY);
        strings_add(&arena, &command, "lost+found");
    }
    if (pod_exec(scope, pod, "node", &command, on_output, &copying, &broken) < 0)
        return fail(err, "%s", broken.message);
    return copying.failed ? -1 : 0;
}

static int fetch(const struct trace *trace, const char *folder, struct copy_totals *totals, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_kube struct kube *kube = kube_reopen(&arena, trace->env, trace->deployment, err);
    const struct scope scope = {kube, text_or(json_text_at(trace->deployment, "namespace"), "default")};
    const char *name = arena_printf(&arena, "rocready-fetch-%s-%s", trace->id, random_hex(&arena, 5));
    struct claim claim = {.path = ""};
    struct error ignored;

    if (!kube || (pod_is_claim(trace->outputs) && pod_parse_claim(&arena, trace->outputs, &claim, err) < 0))
        return -1;

    /* The whole claim, since the kubelet would make a subPath that is missing. */
    const struct errand errand = {name, claim.name ? arena_printf(&arena, "pvc:%s", claim.name) : trace->outputs,
                                  .command = program(&arena)};
    bool copied = send_pod(&scope, trace, &errand, err) == 0 &&
                  await_start(&scope, name, password_of(trace), err) == 0 &&
                  copy(&scope, name, claim.path, folder, totals, err) == 0;
    /* If this fails, the pod ends by itself, and `rm` deletes it. */
    object_delete(&scope, "pods", name, &ignored);
    return copied ? 0 : -1;
}

int kube_fetch(const struct trace *trace, const char *folder, struct copy_totals *totals, struct error *err)
{
    if (!*trace->outputs)
        return fail(err, "run %s kept no outputs; give the job `outputs: pvc:NAME/PATH`", trace->id);
    if (!json_object_get(trace->deployment, "reader"))
        return fail(err, "run %s was never submitted", trace->id);
    return fetch(trace, folder, totals, err) < 0 ? fail_context(err, "cannot fetch the outputs in %s", trace->outputs)
                                                 : 0;
}

/* The folder of all runs goes with the last of them. */
static const char clearing[] =
    "import os, shutil, sys; shutil.rmtree(sys.argv[1]); os.rmdir(os.path.dirname(sys.argv[1]))";

void reader_clear_memory(const struct scope *scope, const struct trace *trace)
{
    cleanup_arena struct arena arena = {0};
    CLEANUP(rank_forget) struct rank rank = {0};
    const char *words[] = {"python3", "-I", "-c", clearing, path_join(&arena, POD_OUTPUTS "/" CLAIM_MEMORY, trace->id)};
    struct claim claim;
    struct error ignored;

    /* The container runtime is known once any pod has started. */
    if (!json_is_true(kube_at(trace->deployment, "reader.marks_claim")) ||
        !json_text_at(trace->deployment, "runtime") || pod_parse_claim(&arena, trace->outputs, &claim, &ignored) < 0)
        return;

    const struct errand errand = {arena_printf(&arena, "rocready-rm-%s-%s", trace->id, random_hex(&arena, 5)),
                                  arena_printf(&arena, "pvc:%s", claim.name),
                                  {words, COUNT_OF(words)},
                                  .writes = true};
    bool waiting = send_pod(scope, trace, &errand, &ignored) == 0;

    for (int64_t began = clock_ms(); waiting && clock_ms() - began < CLEARING_MS;) {
        clock_sleep(POLL_MS);

        json_auto_t *pod = object_get(scope, "pods", errand.name, &(int){0}, &ignored);
        if (pod)
            rank_update(&rank, pod);
        waiting = pod && !rank.at_rest && !rank.trouble.incident.cause;
    }
    object_delete(scope, "pods", errand.name, &ignored);
}
