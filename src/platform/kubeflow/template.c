#include "platform/kubeflow/template.h"

#include "base/json.h"
#include "platform/kubeflow/settle.h"
#include "platform/parcel.h"
#include "platform/pod.h"

#include <sys/param.h>

#define PARCEL_FOLDER "/rocready/parcel"
#define POD_MEMORY "/rocready/memory"
#define LASTING_MEMORY "/rocready/lasting-memory"
/* More than any node has. */
#define UNBOUNDED_CPU "1024"

/* The probe's own time to report, after the workload's to stop. */
enum { REPORTING_S = 10 };

json_t *template_labels(const char *run)
{
    return must_have(json_pack("{ss ss}", "app.kubernetes.io/managed-by", "rocready", RUN_LABEL, run));
}

json_t *template_on_machine(const char *machine)
{
    return must_have(json_pack("{s[{ss ss s[o]}]}", "matchFields", "key", "metadata.name", "operator", "In", "values",
                               json_from_text(machine)));
}

const char *template_pull_secret(struct arena *arena, const char *name)
{
    return arena_printf(arena, "%s-pull", name);
}

/* The run's own runtime never replaces a pod. */
bool template_marks_claim(const struct launch *launch)
{
    return pod_is_claim(launch->outputs) && !((const struct kube_job *)launch->settled)->own_runtime;
}

const char *template_memory(const struct launch *launch)
{
    return template_marks_claim(launch) ? POD_MEMORY ":" LASTING_MEMORY : POD_MEMORY;
}

int template_grace_s(const struct job *job)
{
    return (int)MAX(MIN(job->stop_timeout.value / 1000, INT32_MAX / 2) + REPORTING_S, POD_DEFAULT_GRACE_S);
}

static int mount_all(const struct launch *launch, const char *name, struct pod_storage *storage, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct claim claim;

    pod_mount(storage, "rocready-parcel", json_pack("{s{ss}}", "configMap", "name", name), PARCEL_FOLDER);
    pod_mount(storage, "rocready-memory", json_pack("{s{}}", "emptyDir"), POD_MEMORY);
    pod_mount_shm(storage, launch->job);
    if (pod_mount_job(storage, launch->job, err) < 0 ||
        (launch->outputs && pod_mount_place(storage, launch->outputs, POD_OUTPUTS, err) < 0))
        return -1;
    if (!template_marks_claim(launch))
        return 0;
    if (pod_parse_claim(&arena, launch->outputs, &claim, err) < 0)
        return -1;
    return pod_mount_place(storage, arena_printf(&arena, "pvc:%s/" CLAIM_MEMORY "/%s", claim.name, launch->id),
                           LASTING_MEMORY, err);
}

/* Before v2.3 a TrainJob's resources replace the runtime's, so those are its starting point. */
static json_t *resources(const struct launch *launch, const json_t *runtime)
{
    const struct kube_job *job = launch->settled;
    const char *gpu = job->cluster.gpu_resource;
    json_auto_t *asked = pod_resources(launch, gpu);
    json_t *all = must_have(json_pack("{s{} s{}}", "limits", "requests"));
    json_t *limits = json_object_get(all, "limits");
    json_t *requests = json_object_get(all, "requests");
    const char *name;
    json_t *amount;

    pod_merge(all, json_object_get(runtime_container(runtime), "resources"));
    if (launch->cpu && json_object_get(limits, gpu))
        json_put(json_object_get(asked, "limits"), gpu, json_integer(0));
    json_object_foreach (json_object_get(asked, "limits"), name, amount) {
        json_object_set(limits, name, amount);
        json_object_update_existing_new(requests, json_pack("{sO}", name, amount));
    }
    return all;
}

/* Kubeflow's SDK can list no job of a namespace in which one pod has limits, but none on a device that it knows. */
static void oblige_sdk(json_t *resources, bool cpu_is_free)
{
    json_t *limits = json_object_get(resources, "limits");
    json_t *requests = json_object_get(resources, "requests");

    if (cpu_is_free && json_object_size(limits) && !json_object_get(limits, "cpu")) {
        json_put_text(limits, "cpu", UNBOUNDED_CPU);
        json_object_update_missing_new(requests, json_pack("{ss}", "cpu", "0"));
    }
    if (!json_object_size(limits))
        json_object_del(resources, "limits");
    if (!json_object_size(requests))
        json_object_del(resources, "requests");
}

static json_t *container(const struct launch *launch, const char *name, int attempt, const json_t *runtime)
{
    cleanup_arena struct arena arena = {0};
    const struct kube_job *job = launch->settled;
    struct strings command = parcel_command(&arena, launch, PARCEL_FOLDER "/" PARCEL_KEY);
    struct strings variables = launch_variables(&arena, launch, attempt);
    /* The last word is given as `args`, so that the runtime's own are not put after it. */
    struct strings args = {&command.items[--command.count], 1};
    json_t *env = pod_env(&variables);

    for (size_t i = 0; i < launch->job->secrets.count; i++)
        json_array_append_new(env, pod_secret_variable(launch->job->secrets.items[i], name));
    return must_have(json_pack("{ss ss* so so so so}", "name", "node", "image", job->image, "command",
                               pod_words(&command), "args", pod_words(&args), "env", env, "resources",
                               resources(launch, runtime)));
}

/* A queue is the TrainJob's business: Kueue would hold a pod with its labels a second time. */
static json_t *metadata(const struct launch *launch, const struct kubeflow_settings *settings)
{
    json_t *labels = template_labels(launch->id);
    json_t *annotations = json_from_env(&settings->annotations);
    json_auto_t *given = json_from_env(&settings->labels);
    const char *name;
    json_t *value;

    if (!json_object_get(annotations, ISTIO_INJECTION) && !json_object_get(given, ISTIO_INJECTION)) {
        json_put_text(labels, ISTIO_INJECTION, "false");
        json_put_text(annotations, ISTIO_INJECTION, "false");
    }
    json_object_foreach (given, name, value)
        if (!text_starts(name, QUEUE_PREFIX) && !text_equal(name, RUN_LABEL))
            json_object_set(labels, name, value);
    return must_have(json_pack("{so so}", "labels", labels, "annotations", annotations));
}

static void put_placement(json_t *spec, const struct launch *launch, const json_t *runtime)
{
    const struct kube_job *job = launch->settled;
    const struct kubeflow_settings *settings = &job->cluster.settings;
    json_t *tolerations = pod_tolerations(job->cluster.gpu_resource, settings->tolerations);
    json_auto_t *selector = json_from_env(&settings->node_selector);

    /* A TrainJob's list replaces the runtime's. */
    pod_merge(tolerations, kube_at(runtime_pod_template(runtime), "spec.tolerations"));
    json_put(spec, "tolerations", tolerations);
    /* The label is nearly always the node's name, and is all that v2.0 offers. */
    if (launch->machine && job->cluster.dialect == DIALECT_POD_SPEC && !job->own_runtime)
        json_put_text(selector, "kubernetes.io/hostname", launch->machine);
    else if (launch->machine)
        json_put(spec, "affinity",
                 json_pack("{s{s{s[o]}}}", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution",
                           "nodeSelectorTerms", template_on_machine(launch->machine)));
    if (json_object_size(selector))
        json_object_set(spec, "nodeSelector", selector);
}

static void put_identity(json_t *spec, const struct launch *launch, const char *name)
{
    cleanup_arena struct arena arena = {0};
    const struct job_registry *registry = &launch->job->registry;
    const char *account = ((const struct kube_job *)launch->settled)->cluster.settings.service_account;
    const char *secret = registry->password_env ? template_pull_secret(&arena, name) : registry->pull_secret;

    if (account)
        json_put_text(spec, "serviceAccountName", account);
    if (secret)
        json_put(spec, "imagePullSecrets", json_pack("[{so}]", "name", json_from_text(secret)));
}

/* Merging would add to these lists, or undo what the run relies on. */
static int check_own_fields(const struct launch *launch, const struct node *pod, struct error *err)
{
    static const char *const taken[] = {"image", "command", "args"};
    const struct node_entry *containers = node_find(pod, "containers");
    const struct node_entry *clash = node_find(pod, "restartPolicy");

    if (containers && containers->value->kind != NODE_LIST)
        return fail(err, "%s:%d: kubeflow.pod.containers must be a list, as in [{name: node, …}]", launch->job->file,
                    containers->line);
    for (size_t i = 0; containers && i < containers->value->count; i++) {
        const struct node *item = containers->value->entries[i].value;
        const struct node_entry *name = item->kind == NODE_MAP ? node_find(item, "name") : NULL;

        if (!name)
            return fail(err, "%s:%d: each of kubeflow.pod.containers needs a name; the workload's is `node`",
                        launch->job->file, item->line);
        for (size_t k = 0; !clash && text_equal(name->value->text, "node") && k < COUNT_OF(taken); k++)
            clash = node_find(item, taken[k]);
    }
    if (clash)
        return fail(err, "%s:%d: kubeflow.pod cannot set %s, which comes from the job's own keys", launch->job->file,
                    clash->line, clash->key);
    return 0;
}

/* Terms are alternatives, so each must rule those machines out. */
static void avoid_machines(json_t *spec, const struct strings *machines)
{
    static const char path[] = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
    json_auto_t *any_node = json_pack("{s{s{s{s[{}]}}}}", "affinity", "nodeAffinity",
                                      "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms");

    if (!json_array_size(kube_at(spec, path)))
        pod_merge(spec, any_node);
    for (size_t i = 0; i < json_array_size(kube_at(spec, path)); i++) {
        json_t *term = json_array_get(kube_at(spec, path), i);

        if (!json_is_array(json_object_get(term, "matchFields")))
            json_object_set_new(term, "matchFields", json_array());
        for (size_t j = 0; j < machines->count; j++)
            json_array_append_new(json_object_get(term, "matchFields"),
                                  json_pack("{ss ss s[o]}", "key", "metadata.name", "operator", "NotIn", "values",
                                            json_from_text(machines->items[j])));
    }
}

json_t *template_of_job(const struct launch *launch, const char *name, int attempt, struct error *err)
{
    const struct kube_job *job = launch->settled;
    const struct kubeflow_settings *settings = &job->cluster.settings;
    json_auto_t *runtime = job->cluster.runtime ? json_loads(job->cluster.runtime, 0, NULL) : NULL;
    json_auto_t *more = settings->pod ? pod_typed(settings->pod) : NULL;
    cleanup_pod_storage struct pod_storage storage = pod_storage_new();

    if (mount_all(launch, name, &storage, err) < 0 || (more && check_own_fields(launch, settings->pod, err) < 0))
        return NULL;

    json_t *node = container(launch, name, attempt, runtime);
    json_t *spec = must_have(json_pack("{s[o] sO}", "containers", node, "volumes", storage.volumes));
    json_object_set(node, "volumeMounts", storage.mounts);
    put_placement(spec, launch, runtime);
    put_identity(spec, launch, name);
    if (job->own_runtime)
        json_put(spec, "terminationGracePeriodSeconds", json_integer(template_grace_s(launch->job)));

    /* Terms are alternatives, so any other would unpin the pod. */
    if (launch->machine)
        json_object_del(kube_at(more, "affinity.nodeAffinity"), "requiredDuringSchedulingIgnoredDuringExecution");
    pod_merge(spec, more);
    /* v2.0 has no way to say it, so there a campaign gets only the machines that chance gives it. */
    if (launch->avoid.count && (job->cluster.dialect != DIALECT_POD_SPEC || job->own_runtime))
        avoid_machines(spec, &launch->avoid);
    oblige_sdk(json_object_get(node, "resources"), job->cpu_is_free);
    return must_have(json_pack("{so so}", "metadata", metadata(launch, settings), "spec", spec));
}
