/* Whether a cluster's nodes have room for the job: now, once others have finished, or never. */
#include "diagnose/rules.h"

#include <string.h>

static bool is_candidate(const struct facts *facts, const struct cluster_node *node)
{
    return facts->cpu || cluster_stock(node, facts->cluster->gpu_resource);
}

/* The name of an AMD resource that some node does offer, or NULL. */
static const char *cite_amd_nodes(const struct cluster_facts *cluster, struct finding *finding)
{
    const char *other = NULL;

    for (const struct cluster_node *node = cluster->nodes; node < cluster->nodes + cluster->node_count; node++) {
        bool offers = false;

        for (const struct stock *stock = node->stocks; stock < node->stocks + node->stock_count; stock++) {
            if (!text_starts(stock->resource, AMD_RESOURCES))
                continue;
            finding_cite(finding, "%s offers %s", node->name,
                         cluster_amount_text(finding->arena, stock->resource, stock->allocatable));
            other = text_or(other, stock->resource);
            offers = true;
        }
        if (node->has_amd_card && !offers)
            finding_cite(finding, "%s is labelled as having an AMD GPU, but offers none", node->name);
    }
    return other;
}

static struct finding *find_no_resource(const struct cluster_facts *cluster, struct findings *out)
{
    struct finding *finding =
        findings_add(out, "k8s-scheduling", "no node%s%s offers %s", cluster->machine ? " named " : "",
                     text_or(cluster->machine, ""), cluster->gpu_resource);
    const char *other = cite_amd_nodes(cluster, finding);

    if (other) {
        finding->fix = arena_printf(out->arena,
                                    "This cluster has another name for its GPUs or their partitions: set "
                                    "`gpu_resource: %s` under `kubeflow`.",
                                    other);
    } else if (cluster->amd_dra) {
        finding_cite(finding, "the cluster has the DeviceClass gpu.amd.com");
        finding->fix = "This cluster hands out GPUs by resource claims, which rocready does not make. It needs AMD's "
                       "device plugin.";
    } else if (finding->evidence.count) {
        finding->fix = "AMD's device plugin is not running on those nodes, or the amdgpu driver is not loaded there. "
                       "Look at the pods of the GPU Operator, and run `rocready doctor` on one of the nodes.";
    } else {
        finding_cite(finding, "%zu node%s looked at, and none is labelled as having an AMD GPU", cluster->node_count,
                     cluster->node_count == 1 ? " was" : "s were");
        finding->fix = "Check that the context is the right cluster. If its nodes have AMD GPUs, install AMD's GPU "
                       "Operator or device plugin. To rehearse without them, add --cpu.";
    }
    return finding;
}

/* The GPU Operator sets these while it repairs a node. */
static bool is_under_repair(const struct cluster_node *node)
{
    static const char *const taints[] = {"amd-gpu-unhealthy", "amd-dcm", "amd-gpu-driver-upgrade"};

    for (size_t i = 0; node->obstacle == OBSTACLE_TAINT && i < COUNT_OF(taints); i++)
        if (text_starts(node->obstacle_text, taints[i]))
            return true;
    return node->obstacle == OBSTACLE_CORDONED || node->obstacle == OBSTACLE_UNREADY;
}

static const char *remedy(const struct cluster_node *node)
{
    if (is_under_repair(node))
        return "Those nodes are out of service. Wait for them, or ask the cluster's administrator.";
    if (node->obstacle == OBSTACLE_TAINT)
        return "If the job belongs on those nodes, add their taint to `kubeflow.tolerations`.";
    if (node->obstacle == OBSTACLE_SELECTOR && strstr(node->obstacle_text, "amd.com/gpu.present"))
        return "AMD's tools do not set amd.com/gpu.present. Leave that selector out: asking for a GPU is enough.";
    if (node->obstacle == OBSTACLE_SELECTOR)
        return "Change `kubeflow.node_selector`, or the runtime's; `kubectl get nodes --show-labels` shows the labels.";
    return "Ask for less on each node, or for fewer nodes. `rocready gpus --on kubeflow` shows what there is.";
}

/* Of several nodes that refuse, the one that is nearest to taking a pod has the likeliest remedy. */
static int nearness(const struct cluster_node *node)
{
    if (node->obstacle == OBSTACLE_NONE)
        return 3;
    return node->obstacle == OBSTACLE_SELECTOR ? 0 : 2 - is_under_repair(node);
}

static void cite_nodes(const struct facts *facts, enum room when, struct finding *finding)
{
    const struct cluster_facts *cluster = facts->cluster;

    for (const struct cluster_node *node = cluster->nodes; node < cluster->nodes + cluster->node_count; node++) {
        if (!is_candidate(facts, node))
            continue;

        const char *refusal = cluster_node_refusal(finding->arena, cluster, node, when);
        if (refusal)
            finding_cite(finding, "%s %s", node->name, refusal);
        else
            finding_cite(finding, "%s has room for %lld", node->name,
                         (long long)cluster_node_room(cluster, node, when));
    }
}

static const char *describe_pods(struct arena *arena, const struct facts *facts)
{
    int pods = job_nodes(facts->job);

    if (facts->cpu)
        return arena_printf(arena, "%d pod%s", pods, text_plural(pods));
    return arena_printf(arena, "%d pod%s of %d %s", pods, text_plural(pods), facts->gpus, facts->cluster->gpu_resource);
}

static struct finding *find_no_room(const struct facts *facts, struct findings *out)
{
    const struct cluster_facts *cluster = facts->cluster;
    const struct cluster_node *nearest = NULL;
    bool any = false;

    for (const struct cluster_node *node = cluster->nodes; node < cluster->nodes + cluster->node_count; node++) {
        any |= is_candidate(facts, node);
        if (is_candidate(facts, node) && !cluster_node_room(cluster, node, ROOM_IF_EMPTY) &&
            (!nearest || nearness(node) > nearness(nearest)))
            nearest = node;
    }
    if (!any && !facts->cpu)
        return find_no_resource(cluster, out);

    struct finding *finding =
        findings_add(out, "k8s-scheduling", "the job needs %s, and even if idle the cluster has room for %lld",
                     describe_pods(out->arena, facts), (long long)cluster_room(cluster, ROOM_IF_EMPTY));
    cite_nodes(facts, ROOM_IF_EMPTY, finding);
    finding->fix = remedy(nearest ? nearest : &(struct cluster_node){0});
    return finding;
}

/* What is true of the nodes that are here now need not be of those that the job will get. */
static void allow_for_change(const struct cluster_facts *cluster, struct finding *finding)
{
    if (!cluster->queue && !cluster->autoscaler)
        return;
    finding->severity = SEVERITY_WARNING;
    if (cluster->queue)
        finding_cite(finding, "Kueue's queue %s may yet find the job a place", cluster->queue);
    else
        finding_cite(finding, "%s may yet add a node", cluster->autoscaler);
}

static void check_busy(const struct facts *facts, struct findings *out)
{
    const struct cluster_facts *cluster = facts->cluster;
    int64_t room = cluster_room(cluster, ROOM_NOW);

    if (room >= job_nodes(facts->job))
        return;
    for (size_t i = 0; i < cluster->node_count; i++)
        if (!cluster->nodes[i].use_known && cluster_node_room(cluster, &cluster->nodes[i], ROOM_IF_EMPTY))
            return;

    struct finding *finding =
        findings_add(out, "k8s-busy", "the job needs %s, and for now the cluster has room for %lld",
                     describe_pods(out->arena, facts), (long long)room);
    cite_nodes(facts, ROOM_NOW, finding);
    if (cluster->queue) {
        finding->severity = SEVERITY_NOTE;
        finding->fix = arena_printf(out->arena, "It waits in Kueue's queue %s.", cluster->queue);
    }
}

static bool is_other_model(struct arena *arena, const struct cluster_node *node, const char *model)
{
    return node->model && !text_starts(model, "gfx") && !gpu_name_has_model(arena, node->model, model);
}

/* The scheduler knows nothing of models, so the job may land on any node that takes it. */
static void check_models(const struct facts *facts, struct findings *out)
{
    const struct cluster_facts *cluster = facts->cluster;
    const char *model = facts->job->gpu_model;
    struct strings others = {0};
    const char *selector = NULL;
    int64_t room = 0;

    for (const struct cluster_node *node = cluster->nodes; node < cluster->nodes + cluster->node_count; node++) {
        int64_t its_room = cluster_node_room(cluster, node, ROOM_IF_EMPTY);

        if (its_room && is_other_model(out->arena, node, model)) {
            strings_add(out->arena, &others, arena_printf(out->arena, "%s has %s", node->name, node->model));
        } else if (its_room) {
            room += its_room;
            selector = text_or(selector, node->model ? node->model_label : NULL);
        }
    }
    if (!others.count)
        return;

    bool fits = room >= job_nodes(facts->job);
    struct finding *finding = findings_add(out, "wrong-gpu-model", "the job asks for %s, %s", model,
                                           fits ? "but may be placed on a node with another GPU"
                                                : "and too few of the nodes that take it have that");
    finding_cite_all(finding, &others);
    if (fits)
        finding->severity = SEVERITY_WARNING;
    else
        allow_for_change(cluster, finding);
    if (fits && selector)
        finding->fix = arena_printf(out->arena, "Add `node_selector: {%s}` under `kubeflow`.", selector);
}

void check_room(const struct facts *facts, struct findings *out)
{
    if (cluster_room(facts->cluster, ROOM_IF_EMPTY) < job_nodes(facts->job)) {
        allow_for_change(facts->cluster, find_no_room(facts, out));
        return;
    }
    if (facts->job->gpu_model && !facts->cpu)
        check_models(facts, out);
    check_busy(facts, out);
}
