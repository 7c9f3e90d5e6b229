#include "platform/kubeflow/surveyor.h"

#include "base/env.h"
#include "base/json.h"
#include "platform/kubeflow/template.h"

enum { NODES_AT_ONCE = 8 };

/* A pod's label asks for it even where its namespace does not; its annotation can only refuse. */
static bool gets_sidecar(const struct surveyor *surveyor)
{
    const char *label = json_text_at(kube_at(surveyor->template, "metadata.labels"), ISTIO_INJECTION);
    const char *annotation = json_text_at(kube_at(surveyor->template, "metadata.annotations"), ISTIO_INJECTION);

    return label ? text_equal(label, "true") : surveyor->meshed && !text_equal(annotation, "false");
}

/* Only until there is room for the job, which in a large cluster is long before the last node. */
static void find_room(struct surveyor *surveyor)
{
    struct cluster_facts *cluster = surveyor->cluster;
    int pods = job_nodes(surveyor->launch->job);
    size_t next = 0;

    while (next < cluster->node_count && !surveyor->use_unread && cluster_room(cluster, ROOM_NOW) < pods) {
        for (int asked = 0; next < cluster->node_count && asked < NODES_AT_ONCE; next++) {
            if (cluster_node_room(cluster, &cluster->nodes[next], ROOM_IF_EMPTY)) {
                ask_use(surveyor, &cluster->nodes[next]);
                asked++;
            }
        }
        inquiry_wait(surveyor->inquiry);
    }
}

/* Each wait is for answers that the next questions depend on. */
static void learn_ways(struct surveyor *surveyor)
{
    const struct cluster_facts *cluster = surveyor->cluster;

    ask_trainer(surveyor);
    inquiry_wait(surveyor->inquiry);
    if (cluster->unreachable)
        return;

    if (!cluster->no_trainer) {
        ask_runtime(surveyor);
        ask_dialect(surveyor);
    }
    ask_rights(surveyor);
    ask_namespace(surveyor);
    ask_quotas(surveyor);
    inquiry_wait(surveyor->inquiry);
    settle_rights(surveyor);
    if (!cluster->no_trainer)
        choose_runtime(surveyor);
}

static void try_pod(struct surveyor *surveyor, json_t *additions)
{
    struct cluster_facts *cluster = surveyor->cluster;
    const struct job *job = surveyor->launch->job;

    surveyor_shape_pod(surveyor, additions);
    cluster->sidecar = gets_sidecar(surveyor);
    cluster->may_escalate =
        !json_is_false(kube_at(pod_container(surveyor->pod), "securityContext.allowPrivilegeEscalation"));
    cluster->queue = env_get_filled(&surveyor->settled->settings.labels, QUEUE_LABEL);

    ask_nodes(surveyor);
    weigh_quotas(surveyor);
    ask_references(surveyor);
    inquiry_wait(surveyor->inquiry);
    strings_sort_unique(&cluster->missing);

    bool fits = cluster_room(cluster, ROOM_IF_EMPTY) >= job_nodes(job);
    if (cluster->nodes_known && (!fits || job->gpu_model))
        ask_prospects(surveyor);
    if (fits)
        find_room(surveyor);
    inquiry_wait(surveyor->inquiry);
}

int kube_survey(struct arena *arena, struct launch *launch, struct facts *facts, job_settler *settle, struct error *err)
{
    cleanup_surveyor struct surveyor surveyor = {0};

    launch_elsewhere(arena, launch);
    if (surveyor_open(&surveyor, arena, launch, err) < 0)
        return -1;
    launch->settled = surveyor.settled;
    facts->cluster = surveyor.cluster;
    if (!launch->dry_run) {
        kubeconfig_remember(surveyor.config, launch->deployment);
        json_put_text(launch->deployment, "namespace", surveyor.settled->name_space);
        learn_ways(&surveyor);
    }

    json_auto_t *additions = settle(arena, launch, facts, err);
    if (additions && !launch->dry_run && !surveyor.cluster->unreachable)
        try_pod(&surveyor, additions);
    return additions ? 0 : -1;
}
