/* Ending what still runs of a job. Kubernetes restarts or replaces anything less than the TrainJob. */
#include "platform/kubeflow/follower.h"

#include "platform/kubeflow/resources.h"

#include <event2/event.h>

enum { PAUSE_S = 2 };

void halt_request(struct submission *job, const struct incident *reason)
{
    struct arena *arena = job->arena;

    if (reason && !job->halt.wanted)
        job->halt.reason = (struct incident){reason->cause, arena_strdup(arena, reason->summary),
                                             arena_strdup(arena, reason->detail), reason->fix, false};
    job->halt.wanted = true;
}

void halt_say_reason(struct submission *job)
{
    observer_tell(job->observer, job->halt.reason);
    job->halt.reason.cause = NULL;
}

static void on_halted(void *context, const struct http_answer *answer)
{
    cleanup_arena struct arena arena = {0};
    struct submission *job = context;
    struct halt *halt = &job->halt;
    bool was_gone = answer->status == HTTP_NOT_FOUND;

    halt->transfer = NULL;
    halt->accepted = was_gone || http_succeeded(answer);
    halt->pause_s = halt->accepted ? 0 : PAUSE_S;
    /* Pods that went with their TrainJob were not evicted, and whoever deleted it does not want it retried. */
    if (was_gone && halt->tries == 1 && text_equal(halt->reason.cause, "k8s-evicted"))
        halt->reason = (struct incident){.cause = "k8s-deleted", .summary = "someone else deleted the TrainJob"};
    halt_say_reason(job);
    if (!halt->accepted && halt->tries == 1)
        observer_note(job->observer, "the TrainJob cannot be stopped yet: %s", kube_refusal(&arena, answer));
    event_active(job->wake, EV_TIMEOUT, 0);
}

static void on_hurried(void *context, const struct http_answer *answer)
{
    struct halt *halt = &((struct submission *)context)->halt;

    halt->transfer = NULL;
    halt->hurried = !kube_may_recover(answer);
    halt->pause_s = PAUSE_S;
}

void halt_pursue(struct submission *job)
{
    cleanup_arena struct arena arena = {0};
    struct halt *halt = &job->halt;
    const char *name_space = job->job->cluster.name_space;
    const char *path = object_path(&arena, name_space, "trainjobs", job->name);
    struct kube_request request = {
        .method = "DELETE", .path = arena_printf(&arena, "%s" IN_BACKGROUND, path), .context = job};

    if (!halt->wanted || halt->transfer || halt->pause_s > 0)
        return;
    if (!halt->accepted) {
        json_auto_t *suspension = json_pack("{s{sb}}", "spec", "suspend", true);

        /* A queue would resume it. */
        if (job->launch->keep && !job->trainjob.queued)
            request = (struct kube_request){
                .method = "PATCH", .path = path, .json = suspension, .content_type = MERGE_PATCH, .context = job};
        halt->tries++;
        halt->transfer = kube_start(job->kube, &request, on_halted);
    } else if (halt->at_once && !halt->hurried) {
        /* With 0, the pods would vanish without their nodes' word that they have stopped. */
        request.path = arena_printf(&arena, "%s&gracePeriodSeconds=1", job->pods.path);
        halt->transfer = kube_start(job->kube, &request, on_hurried);
    }
}
