#include "platform/kubeflow/surveyor.h"

#include "base/json.h"
#include "platform/kubeflow/resources.h"
#include "platform/kubeflow/scheduling.h"
#include "platform/pod.h"

static enum dialect dialect_of_version(const char *version)
{
    static const char *const older[] = {[DIALECT_POD_SPEC] = "v2.0", [DIALECT_POD_TEMPLATE] = "v2.1"};
    return TEXT_LOOKUP(older, version, DIALECT_PATCHES);
}

static int settle_offline(struct arena *arena, const struct job *job, struct kube_settled *settled, struct error *err)
{
    const struct kubeflow_settings *settings = &settled->settings;

    if (kubeflow_settings_read(arena, job, &settled->settings, err) < 0)
        return -1;
    if (settings->name_space && !kube_is_namespace(settings->name_space)) {
        error_set(err, "kubeflow.namespace has only lower-case letters, digits and dashes, unlike '%s'",
                  settings->name_space);
        return job->file ? fail_context(err, "%s:%d", job->file, node_find(job->kubeflow, "namespace")->line) : -1;
    }
    settled->name_space = settings->name_space;
    settled->dialect = dialect_of_version(settings->version);
    settled->gpu_resource = settings->gpu_resource;
    settled->may = (struct kube_rights){.secrets = true, .pods = true, .events = true};
    settled->runtime_name = text_or(settings->runtime, KUBEFLOW_DEFAULT_RUNTIME);
    settled->runtime_kind = "ClusterTrainingRuntime";
    return 0;
}

int surveyor_open(struct surveyor *surveyor, struct arena *arena, const struct launch *launch, struct error *err)
{
    struct kube_settled *settled = ARENA_NEW(arena, struct kube_settled);
    struct kube_config *config = ARENA_NEW(arena, struct kube_config);

    *surveyor = (struct surveyor){.arena = arena, .launch = launch, .settled = settled};
    if (settle_offline(arena, launch->job, settled, err) < 0)
        return -1;
    if (launch->dry_run)
        return 0;
    /* A run that is taken up again is where it was submitted, whatever the current context has become. */
    if (json_text_at(launch->deployment, "server")
            ? kubeconfig_recall(arena, launch->env, launch->deployment, config, err) < 0
            : kubeconfig_load(arena, launch->env, settled->settings.context, config, err) < 0)
        return -1;

    settled->access = kube_access_new(arena, config);
    settled->name_space = text_or(settled->name_space, config->name_space);
    surveyor->config = config;
    surveyor->cluster = ARENA_NEW(arena, struct cluster_facts);
    *surveyor->cluster = (struct cluster_facts){.server = config->server,
                                                .name_space = settled->name_space,
                                                .gpu_resource = settled->gpu_resource,
                                                .machine = launch->machine};
    surveyor->inquiry = inquiry_open(settled->access, surveyor, err);
    return surveyor->inquiry ? 0 : -1;
}

void surveyor_close(struct surveyor *surveyor)
{
    inquiry_close(&surveyor->inquiry);
    json_decref(surveyor->runtime);
    json_decref(surveyor->template);
    json_decref(surveyor->quotas);
    json_decref(surveyor->bounds);
}

const char *surveyor_path(const struct surveyor *surveyor, const char *plural, const char *name)
{
    return object_path(surveyor->arena, surveyor->settled->name_space, plural, name);
}

/* A user with rights in one namespace sees this on every run, so it is kept short. */
struct unread unread_of(struct arena *arena, const char *what, const struct reply *reply)
{
    return (struct unread){what, reply->status == HTTP_FORBIDDEN ? "your role does not allow reading that"
                                                                 : arena_strdup(arena, reply->refusal)};
}

void surveyor_note_unread(struct surveyor *surveyor, const char *what, const struct reply *reply)
{
    *ARENA_APPEND(surveyor->arena, surveyor->cluster->unread, surveyor->cluster->unread_count) =
        unread_of(surveyor->arena, what, reply);
}

bool surveyor_makes_secret(const struct surveyor *surveyor)
{
    return surveyor->launch->job->secrets.count || surveyor->launch->job->registry.password_env;
}

static void add_need(struct surveyor *surveyor, const char *resource)
{
    struct cluster_facts *cluster = surveyor->cluster;
    int64_t amount = pod_amount(surveyor->pod, resource);

    for (size_t i = 0; i < cluster->need_count; i++)
        if (text_equal(cluster->needs[i].resource, resource))
            return;
    if (amount)
        *ARENA_APPEND(surveyor->arena, cluster->needs, cluster->need_count) =
            (struct need){arena_strdup(surveyor->arena, resource), amount};
}

const json_t *surveyor_resources(const struct surveyor *surveyor)
{
    return json_object_get(pod_container(surveyor->pod), "resources");
}

void surveyor_shape_pod(struct surveyor *surveyor, json_t *additions)
{
    const json_t *inherited = runtime_pod_template(surveyor->runtime);
    const char *resource;
    const json_t *quantity;

    surveyor->template = must_have(inherited ? json_deep_copy(inherited) : json_object());
    pod_merge(surveyor->template, additions);
    surveyor->pod = json_object_get(surveyor->template, "spec");

    add_need(surveyor, surveyor->settled->gpu_resource);
    json_object_foreach (json_object_get(surveyor_resources(surveyor), "limits"), resource, quantity)
        add_need(surveyor, resource);
    json_object_foreach (json_object_get(surveyor_resources(surveyor), "requests"), resource, quantity)
        add_need(surveyor, resource);
    add_need(surveyor, "pods");
}
