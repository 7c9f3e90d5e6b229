#include "platform/kubeflow/rank.h"

#include "base/json.h"
#include "base/url.h"

#include <event2/event.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    /* A log ends with its container, so one that does not has lost its connection. */
    LAST_WORDS_S = 5,
    OPENING_S = 2,
    MOST_FAILURES = 12,
    LONGEST_PAUSE_S = 5,
};

int rank_of_pod(const json_t *pod, int nodes)
{
    const char *index = json_text_at(kube_at(pod, "metadata.annotations"), "batch.kubernetes.io/job-completion-index");
    struct number node = number_within(parse_number(index, 10), 0, nodes - 1);

    return node.known && kube_text_at(pod, "metadata.name") ? (int)node.value : -1;
}

static const char *copy_at(struct arena *arena, const json_t *object, const char *path)
{
    const char *text = kube_text_at(object, path);
    return text && *text ? arena_strdup(arena, text) : NULL;
}

static void read_waiting(struct arena *arena, const json_t *pod, const json_t *status, struct pod_facts *facts)
{
    const json_t *earlier = kube_at(pod, "status.initContainerStatuses");

    for (size_t i = json_array_size(earlier); i-- > 0;) {
        const char *reason = kube_text_at(json_array_get(earlier, i), "state.waiting.reason");

        if (reason && !text_equal(reason, "PodInitializing"))
            status = json_array_get(earlier, i);
    }
    facts->waiting = copy_at(arena, status, "state.waiting.reason");
    facts->waiting_words = copy_at(arena, status, "state.waiting.message");
}

static void read_conditions(struct arena *arena, const json_t *pod, struct pod_facts *facts)
{
    const json_t *scheduled = kube_item_with(kube_at(pod, "status.conditions"), "type", "PodScheduled");
    const json_t *disruption = kube_item_with(kube_at(pod, "status.conditions"), "type", "DisruptionTarget");

    if (text_equal(json_text_at(scheduled, "reason"), "Unschedulable"))
        facts->unschedulable = text_or(copy_at(arena, scheduled, "message"), "Unschedulable");
    if (text_equal(kube_text_at(pod, "status.phase"), "Failed") && kube_text_at(pod, "status.reason"))
        disruption = kube_at(pod, "status");
    else if (!kube_text_at(pod, "metadata.deletionTimestamp") ||
             !text_equal(json_text_at(disruption, "status"), "True"))
        disruption = NULL;
    facts->disruption = copy_at(arena, disruption, "reason");
    facts->disruption_words = copy_at(arena, disruption, "message");
}

static struct pod_facts read_facts(struct arena *arena, const json_t *pod, const json_t *status)
{
    const json_t *container = kube_item_with(kube_at(pod, "spec.containers"), "name", "node");
    const json_t *ending = kube_at(status, "lastState.terminated");
    struct pod_facts facts = {
        .machine = copy_at(arena, pod, "spec.nodeName"),
        .image = text_or(copy_at(arena, container, "image"), "of the job"),
        .memory_limit = copy_at(arena, container, "resources.limits.memory"),
    };

    if (!ending)
        ending = kube_at(status, "state.terminated");
    /* This is what the kubelet puts for a container that never ran, or that it has already removed. */
    if (text_equal(json_text_at(ending, "reason"), "ContainerStatusUnknown"))
        ending = NULL;
    facts.started = ending || kube_at(status, "state.running");
    facts.exit_code = json_number_at(ending, "exitCode");
    facts.exit_reason = copy_at(arena, ending, "reason");
    facts.exit_words = copy_at(arena, ending, "message");
    facts.deleted = !ending && kube_text_at(pod, "metadata.deletionTimestamp");
    if (!facts.started)
        read_waiting(arena, pod, status, &facts);
    read_conditions(arena, pod, &facts);
    return facts;
}

void rank_update(struct rank *rank, const json_t *pod)
{
    const json_t *status = kube_item_with(kube_at(pod, "status.containerStatuses"), "name", "node");
    const char *phase = kube_text_at(pod, "status.phase");
    UNUSED cleanup_arena struct arena old = rank->arena;
    struct pod_facts before = rank->facts;
    const char *cause = rank->trouble.incident.cause;
    struct arena *arena = &rank->arena;

    *arena = (struct arena){0};
    rank->name = copy_at(arena, pod, "metadata.name");
    rank->created = text_or(copy_at(arena, pod, "metadata.creationTimestamp"), "");
    rank->image_id = copy_at(arena, status, "imageID");
    rank->container_id = copy_at(arena, status, "containerID");
    rank->restartable = !text_equal(kube_text_at(pod, "spec.restartPolicy"), "Never");
    rank->restarted = json_number_at(status, "restartCount").value == 1 && !kube_at(status, "state.waiting");
    rank->at_rest = text_equal(phase, "Succeeded") || text_equal(phase, "Failed");
    rank->facts = read_facts(arena, pod, status);
    rank->facts.started |= before.started;
    rank->facts.deleted |= before.deleted;
    /* Only the first ending is the workload's. */
    if (before.exit_code.known) {
        rank->facts.exit_code = before.exit_code;
        rank->facts.exit_reason = arena_strdup(arena, before.exit_reason);
        rank->facts.exit_words = arena_strdup(arena, before.exit_words);
        rank->facts.deleted = before.deleted;
    }
    rank->trouble = diagnose_pod(arena, &rank->facts, rank->node);
    if (!text_equal(cause, rank->trouble.incident.cause))
        rank->troubled_s = 0;
}

void rank_expect(struct rank *rank, const char *name)
{
    rank->name = arena_strdup(&rank->arena, name);
    rank->created = "";
    rank->facts.started = true;
}

void rank_lose(struct rank *rank)
{
    if (rank->gone)
        return;
    rank->gone = rank->at_rest = true;
    rank->facts.deleted |= !rank->facts.exit_code.known;
    rank->trouble = diagnose_pod(&rank->arena, &rank->facts, rank->node);
}

void rank_forget(struct rank *rank)
{
    rank_stop_reading(rank);
    arena_free(&rank->arena);
    *rank =
        (struct rank){.node = rank->node, .pods_path = rank->pods_path, .observer = rank->observer, .wake = rank->wake};
}

bool rank_is_over(const struct rank *rank)
{
    return rank->facts.exit_code.known || rank->at_rest;
}

static void report_gap(const struct rank *rank, const char *why)
{
    cleanup_arena struct arena arena = {0};
    struct incident incident = {
        .cause = "log-incomplete",
        .summary = arena_printf(&arena, "lines may be missing from the log of node %d", rank->node),
        .detail = why,
        .fix = "Keep this machine in touch with the cluster, or have the workload write its log to $ROCREADY_OUTPUT.",
        .passing = true,
    };

    observer_tell(rank->observer, incident);
}

static bool on_bytes(void *context, const char *bytes, size_t size)
{
    struct rank *rank = context;
    cleanup_buffer struct buffer fresh = {.limit = size + 1};

    if (!rank->answered)
        event_active(rank->wake, EV_TIMEOUT, 0);
    rank->answered = true;
    rank->quiet_s = 0;
    log_cursor_feed(&rank->cursor, bytes, size, &fresh);
    /* After a log that ended with its container, what does not join up with it is the next container's. */
    if (rank->cursor.gap && !(rank->whole && rank->last_read))
        report_gap(rank, "the node rotated or dropped them before they could be read");
    rank->cursor.gap = false;
    if (fresh.size) {
        rank->failures = 0;
        rank->observer->log(rank->observer->context, rank->node, fresh.data, fresh.size);
    }
    return true;
}

static void on_read_ended(void *context, const struct http_answer *answer)
{
    cleanup_arena struct arena arena = {0};
    struct rank *rank = context;

    rank->transfer = NULL;
    event_active(rank->wake, EV_TIMEOUT, 0);
    /* A log also ends cleanly when a server shuts down, so only a read that began after the end is known to be all. */
    if (http_succeeded(answer)) {
        rank->whole = true;
        rank->drained = rank->last_read;
        rank->pause_s = 1;
        rank->failures = 0;
        return;
    }
    if (answer->status / 100 == 2)
        rank->whole = false;
    rank->no_previous = answer->status == HTTP_BAD_REQUEST && !rank->no_previous;
    rank->failures++;
    rank->pause_s = MIN(rank->failures, LONGEST_PAUSE_S);
    snprintf(rank->problem, sizeof rank->problem, "%s", kube_refusal(&arena, answer));
    if (rank->failures == MOST_FAILURES && !rank_is_over(rank))
        observer_note(rank->observer, "the log of node %d cannot be read: %s", rank->node, rank->problem);
}

void rank_read(struct rank *rank, struct kube *kube)
{
    cleanup_arena struct arena arena = {0};
    bool over = rank_is_over(rank);

    if (rank->transfer || rank->drained || (!rank->facts.started && !over))
        return;
    if (over && (!rank->facts.started || rank->gone || rank->failures >= MOST_FAILURES)) {
        if (rank->facts.started && !rank->whole)
            report_gap(rank, rank->gone ? "its pod was deleted before they could be read" : rank->problem);
        rank->drained = true;
        return;
    }
    if (rank->pause_s > 0 && (rank->failures || !over))
        return;

    const char *mode = !over ? "&follow=true" : rank->restarted && !rank->no_previous ? "&previous=true" : "";
    struct kube_request request = {
        .path = arena_printf(&arena, "%s/%s/log?container=node&%s%s", rank->pods_path, url_escape(&arena, rank->name),
                             log_cursor_rewind(&arena, &rank->cursor), mode),
        .timeout_ms = HTTP_NO_TIMEOUT,
        .stream = on_bytes,
        .context = rank,
    };
    rank->whole &= over;
    rank->last_read = over;
    rank->answered = false;
    rank->quiet_s = 0;
    rank->transfer = kube_start(kube, &request, on_read_ended);
}

bool rank_is_opening(const struct rank *rank)
{
    return rank->transfer && !rank->answered && rank->quiet_s < OPENING_S;
}

void rank_stop_reading(struct rank *rank)
{
    if (rank->transfer)
        kube_cancel(rank->transfer);
    rank->transfer = NULL;
}

void rank_tick(struct rank *rank, int patience_s)
{
    bool outlived = rank_is_over(rank) && !rank->last_read;

    if (!rank->transfer) {
        rank->pause_s -= rank->pause_s > 0;
    } else if (++rank->quiet_s > (outlived ? LAST_WORDS_S : patience_s)) {
        rank_stop_reading(rank);
        rank->failures += rank->last_read ? MOST_FAILURES / 3 : 0;
        snprintf(rank->problem, sizeof rank->problem, "its node does not answer");
    }
}
