/* What the watches see of a job, noted in the follower's state. */
#include "platform/kubeflow/follower.h"

#include "base/json.h"
#include "base/url.h"
#include "platform/kubeflow/follow.h"
#include "platform/kubeflow/resources.h"
#include "platform/kubeflow/template.h"

#include <event2/event.h>
#include <stdio.h>
#include <string.h>

bool trainjob_is_queued(const json_t *trainjob)
{
    return json_object_get(kube_at(trainjob, "metadata.labels"), QUEUE_LABEL);
}

static void wake(void *context)
{
    event_active(((struct submission *)context)->wake, EV_TIMEOUT, 0);
}

/* A node's first pod is the attempt's. A later one replaces it, and the attempt has failed by then. */
static bool is_first_pod(const struct rank *rank, const json_t *pod)
{
    if (!rank->name || text_equal(rank->name, kube_text_at(pod, "metadata.name")))
        return true;
    return !rank->transfer && !rank->cursor.time &&
           strcmp(text_or(kube_text_at(pod, "metadata.creationTimestamp"), ""), rank->created) < 0;
}

static void on_pod(void *context, const json_t *pod, bool deleted)
{
    struct submission *job = context;
    int node = rank_of_pod(pod, job->nodes);
    struct rank *rank = node < 0 ? NULL : &job->ranks[node];

    if (!rank)
        return;
    if (!is_first_pod(rank, pod)) {
        job->replaced |= rank->facts.exit_code.known;
        return;
    }

    bool was_started = rank->facts.started;
    if (!text_equal(rank->name, kube_text_at(pod, "metadata.name")))
        rank_forget(rank);
    rank_update(rank, pod);
    rank->round = job->pods.round;
    job->unnoted += rank->facts.started && !was_started;
    if (deleted)
        rank_lose(rank);
    /* Nothing has run, so a queue may take the pods back and make them again. */
    if (rank->facts.deleted && job->trainjob.queued && !job->halt.wanted && !sightings_count(job).started)
        rank_forget(rank);
    wake(job);
}

static void on_pods_listed(void *context)
{
    struct submission *job = context;

    for (int node = 0; node < job->nodes; node++)
        if (job->ranks[node].name && job->ranks[node].round != job->pods.round)
            rank_lose(&job->ranks[node]);
    wake(job);
}

static void on_trainjob(void *context, const json_t *trainjob, bool deleted)
{
    struct submission *job = context;
    struct trainjob_state *state = &job->trainjob;
    const json_t *conditions = kube_at(trainjob, "status.conditions");

    *state = (struct trainjob_state){
        .round = job->trainjobs.round,
        .gone = deleted || kube_text_at(trainjob, "metadata.deletionTimestamp"),
        .incomplete = json_object_get(kube_at(trainjob, "metadata.annotations"), INCOMPLETE),
        .suspended = json_is_true(kube_at(trainjob, "spec.suspend")),
        .queued = trainjob_is_queued(trainjob),
    };
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const json_t *condition = json_array_get(conditions, i);
        const char *type =
            text_equal(json_text_at(condition, "status"), "True") ? json_text_at(condition, "type") : NULL;

        state->finished |= text_equal(type, "Complete") || text_equal(type, "Failed");
        if (text_equal(type, "Failed"))
            snprintf(state->failure, sizeof state->failure, "%s: %s",
                     text_or(json_text_at(condition, "reason"), "Failed"),
                     text_or(json_text_at(condition, "message"), ""));
    }
    wake(job);
}

static void on_trainjobs_listed(void *context)
{
    struct submission *job = context;

    job->trainjob.gone |= job->trainjob.round != job->trainjobs.round;
    wake(job);
}

static void on_event(void *context, const json_t *event, bool deleted)
{
    struct submission *job = context;
    struct warning *warning = &job->warning;
    const char *part = text_after(kube_text_at(event, "involvedObject.name"), job->name);
    const char *words = text_or(json_text_at(event, "message"), "");
    struct pod_trouble trouble = diagnose_pod_event(json_text_at(event, "reason"), words);

    if (deleted || !part || (*part && !text_starts(part, "-node-")) || !trouble.incident.cause)
        return;
    if (!text_equal(trouble.incident.summary, warning->trouble.incident.summary))
        warning->lasted_s = 0;
    snprintf(warning->words, sizeof warning->words, "%s", words);
    warning->trouble = trouble;
    warning->trouble.incident.detail = warning->words;
    warning->of_pod = text_equal(kube_text_at(event, "involvedObject.kind"), "Pod");
    wake(job);
}

static const char *selection(const struct submission *job, const char *plural, const char *by, const char *selector)
{
    return arena_printf(job->arena, "%s?%sSelector=%s",
                        object_path(job->arena, job->job->cluster.name_space, plural, NULL), by,
                        url_escape(job->arena, selector));
}

void sightings_begin(struct submission *job)
{
    const char *pods = arena_printf(
        job->arena, "jobset.sigs.k8s.io/jobset-name=%s,jobset.sigs.k8s.io/replicatedjob-name=node", job->name);
    const char *itself = arena_printf(job->arena, "metadata.name=%s", job->name);

    job->pods = (struct watch){
        .path = selection(job, "pods", "label", pods), .item = on_pod, .listed = on_pods_listed, .context = job};
    job->trainjobs = (struct watch){.path = selection(job, "trainjobs", "field", itself),
                                    .item = on_trainjob,
                                    .listed = on_trainjobs_listed,
                                    .context = job};
    job->events =
        (struct watch){.path = selection(job, "events", "field", "type=Warning"), .item = on_event, .context = job};
}

struct census sightings_count(const struct submission *job)
{
    struct census census = {0};

    for (const struct rank *rank = job->ranks; rank < job->ranks + job->nodes; rank++) {
        census.made += rank->name != NULL;
        census.started += rank->facts.started;
        census.over += rank_is_over(rank);
        census.failed += rank->facts.exit_code.value != 0;
        census.restarting += rank->facts.exit_code.value != 0 && rank->restartable;
        census.drained += rank->drained;
        census.at_rest += rank->at_rest;
    }
    return census;
}

void sightings_record(struct submission *job)
{
    cleanup_arena struct arena arena = {0};
    json_t *deployment = job->launch->deployment;
    json_t *machines = must_have(json_array());
    json_t *pods = must_have(json_array());

    for (int node = job->nodes; node-- > 0;) {
        const struct rank *rank = &job->ranks[node];
        const char *digest = rank->image_id ? strchr(rank->image_id, '@') : NULL;

        json_array_insert_new(pods, 0, json_from_text(rank->facts.started ? rank->name : NULL));
        json_array_insert_new(machines, 0, json_from_text(rank->facts.machine));
        if (digest)
            json_put_text(deployment, "image_digest", digest + 1);
        if (rank->container_id)
            json_put_text(deployment, "runtime", text_split(&arena, rank->container_id, ':').items[0]);
        if (rank->facts.started && !json_text_at(deployment, "image"))
            json_put_text(deployment, "image", rank->facts.image);
    }
    json_put(deployment, "pods", pods);
    json_put(deployment, "machines", machines);
    job->unnoted = 0;
    job->observer->changed(job->observer->context);
}
