#include "platform/kubeflow/follow.h"

#include "base/json.h"
#include "platform/kubeflow/follower.h"
#include "platform/kubeflow/resources.h"
#include "platform/kubeflow/template.h"

#include <event2/event.h>

enum {
    SLOW_START_S = 15,
    /* `verify` and `bench` should answer, where a training job may as well wait its turn. */
    BUILT_IN_START_S = 30 * 60,
    PINNED_START_S = 60,
    /* The probes give each other 30 seconds before they call a node lost. */
    STRAGGLER_S = 40,
    /* From a container's exit to its pod's. Beyond that, a sidecar is holding on. */
    SETTLING_S = 20,
    /* A Job that allows it replaces a failed pod after ten. */
    REPLACEMENT_S = 5,
    UNREACHABLE_NODE_S = 30,
    /* Silent logs are opened again, in case it is the connection that has died; some four of them a second. */
    QUIET_LOG_S = 20,
    MOST_OPENING = 16,
    FAILURES_TO_MENTION = 3,
};

static void connect_all(struct submission *job)
{
    watch_start(&job->pods, job->kube);
    watch_start(&job->trainjobs, job->kube);
    if (job->job->cluster.may.events && sightings_count(job).started < job->nodes)
        watch_start(&job->events, job->kube);
}

static void disconnect_all(struct submission *job)
{
    watch_stop(&job->pods);
    watch_stop(&job->trainjobs);
    watch_stop(&job->events);
    for (int node = 0; node < job->nodes; node++)
        rank_stop_reading(&job->ranks[node]);
    job->halt.transfer = NULL;
    kube_close(&job->kube);
}

static const char *describe_ending(const struct submission *job)
{
    for (const struct rank *rank = job->ranks; rank < job->ranks + job->nodes; rank++)
        if (rank->facts.exit_code.value)
            return arena_printf(job->arena, "the container of node %d exited with status %lld", rank->node,
                                (long long)rank->facts.exit_code.value);
    return *job->trainjob.failure ? arena_printf(job->arena, "the TrainJob failed: %s", job->trainjob.failure) : NULL;
}

static void end(struct submission *job, const char *problem)
{
    if (job->unnoted)
        sightings_record(job);
    halt_say_reason(job);
    disconnect_all(job);
    for (int node = 0; node < job->nodes; node++)
        rank_forget(&job->ranks[node]);
    event_free(job->tick);
    event_free(job->wake);
    job->observer->ended(job->observer->context, problem);
}

static struct number start_patience_s(const struct submission *job)
{
    struct number limit = job->job->cluster.settings.start_timeout;

    if (limit.known)
        return number_of(limit.value / 1000);
    /* The test of a pool must not wait for one busy machine. */
    if (job->launch->machine && !job->ranks[0].facts.machine && !job->trainjob.suspended)
        return number_of(PINNED_START_S);
    return (struct number){job->launch->job->kind != JOB_RUN, BUILT_IN_START_S};
}

/* Says what is wrong, and gives the job up once that has lasted too long, or if `hopeless`. */
static void weigh(struct submission *job, const struct pod_trouble *trouble, int lasted_s, bool hopeless)
{
    cleanup_arena struct arena arena = {0};
    struct incident incident = trouble->incident;

    if (!incident.cause || job->halt.wanted)
        return;
    if (incident.passing)
        observer_tell(job->observer, incident);
    if (!hopeless && (trouble->patience_s == PATIENCE_ENDLESS || lasted_s < trouble->patience_s))
        return;
    if (incident.passing)
        incident.summary = arena_printf(&arena, "%s; the job was given up", incident.summary);
    halt_request(job, &incident);
}

/* Not so if the run was taken up again between two attempts. */
static bool was_submitted(const struct submission *job)
{
    return text_equal(json_text_at(job->launch->deployment, "trainjob"), job->name);
}

static void weigh_trainjob(struct submission *job, const struct census *census)
{
    const struct trainjob_state *trainjob = &job->trainjob;

    if (census->over == job->nodes && census->started == job->nodes)
        return;
    if (trainjob->incomplete || (trainjob->gone && !was_submitted(job)))
        halt_request(job, &(struct incident){.cause = "launch-failed",
                                             .summary = "the run's keeper died as it submitted the TrainJob",
                                             .fix = "Run the job again."});
    else if (trainjob->gone)
        halt_request(job, &(struct incident){.cause = "k8s-deleted", .summary = "someone else deleted the TrainJob"});
    else if (trainjob->suspended && census->started)
        halt_request(job,
                     &(struct incident){.cause = "k8s-evicted", .summary = "the TrainJob was suspended as it ran"});
    else if (trainjob->suspended && !job->said_queued)
        observer_note(job->observer, "the TrainJob is %s", trainjob->queued ? "waiting in its queue" : "suspended");
    job->said_queued |= trainjob->suspended;
}

/* A Job deletes its other pods when one fails, and anyone may delete those of a job that has finished. */
static bool was_cleared_away(const struct submission *job, const struct rank *rank, const struct census *census)
{
    bool another_failed = census->failed > (rank->facts.exit_code.value != 0);

    return rank->facts.deleted && !rank->facts.disruption && (another_failed || (rank->gone && job->trainjob.finished));
}

static void weigh_pods(struct submission *job, const struct census *census)
{
    struct number patience = start_patience_s(job);
    /* Those that have started do not wait for the rest for ever. */
    bool hopeless =
        census->started < job->nodes && (census->over || (patience.known && job->waited_s > patience.value));

    for (const struct rank *rank = job->ranks; rank < job->ranks + job->nodes; rank++)
        if (!was_cleared_away(job, rank, census))
            weigh(job, &rank->trouble, rank->troubled_s, hopeless && !census->at_rest);
    if ((job->warning.of_pod ? census->started : census->made) < job->nodes)
        weigh(job, &job->warning.trouble, job->warning.lasted_s, hopeless);
    if (hopeless && census->over)
        halt_request(job, NULL);
    else if (hopeless)
        halt_request(job,
                     &(struct incident){
                         .cause = "k8s-scheduling",
                         .summary = arena_printf(job->arena, "the pods did not start within %s",
                                                 format_duration(job->arena, patience.value * 1000)),
                         .fix = "Raise `kubeflow.start_timeout`; `kubectl describe trainjob` may say what holds it.",
                     });
}

/* A finished TrainJob stays, for others to read, unless Kubernetes would go on restarting its pods. */
static bool is_over(struct submission *job, const struct census *census)
{
    if (census->drained < census->made)
        return false;
    if (job->halt.wanted)
        return job->halt.accepted && census->at_rest == census->made;
    if (census->made < job->nodes)
        return !census->made && job->trainjob.finished && job->waited_s > 1;

    /* Even under the run's own runtime, which forbids it: only the TrainJob's end shows that this was heeded. */
    bool may_be_replaced = census->failed && !job->trainjob.finished;
    if (census->at_rest == job->nodes && !may_be_replaced)
        return true;
    if (census->restarting || job->replaced ||
        job->drained_s > (may_be_replaced && !job->job->own_runtime ? REPLACEMENT_S : SETTLING_S))
        halt_request(job, NULL);
    return false;
}

static void decide(struct submission *job)
{
    struct census census = sightings_count(job);

    weigh_trainjob(job, &census);
    weigh_pods(job, &census);
    if (*job->trainjob.failure && !census.failed && census.over == census.made)
        halt_request(job, &(struct incident){.cause = "k8s-failed",
                                             .summary = "the TrainJob failed, and no pod is left to say why",
                                             .detail = job->trainjob.failure});
    if (census.over < job->nodes && job->ending_s > STRAGGLER_S + template_grace_s(job->launch->job))
        halt_request(job, NULL);
    if (census.started == job->nodes)
        watch_stop(&job->events);
    if (census.started == job->nodes && job->unnoted)
        sightings_record(job);
}

/* A few at a time, and node 0's first: hundreds of handshakes at once take memory here, and time from the server. */
static void read_logs(struct submission *job)
{
    int opening = 0;

    for (int node = 0; node < job->nodes; node++)
        opening += rank_is_opening(&job->ranks[node]);
    for (struct rank *rank = job->ranks; rank < job->ranks + job->nodes && opening < MOST_OPENING; rank++) {
        if (rank->transfer)
            continue;
        rank_read(rank, job->kube);
        opening += rank_is_opening(rank);
    }
}

static void on_wake(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct submission *job = context;

    if (job->pods.current)
        read_logs(job);
    /* What became of a pod can depend on what became of the TrainJob. */
    if (job->pods.current && (job->trainjobs.current || job->trainjobs.failures >= FAILURES_TO_MENTION)) {
        decide(job);

        struct census census = sightings_count(job);
        if (is_over(job, &census)) {
            end(job, describe_ending(job));
            return;
        }
    }
    halt_pursue(job);
}

static void mention_progress(struct submission *job, const struct census *census)
{
    bool out_of_touch = job->pods.failures >= (job->out_of_touch ? 1 : FAILURES_TO_MENTION);

    if (out_of_touch && !job->out_of_touch)
        observer_note(job->observer, "out of touch with the cluster (%s); the job goes on", job->pods.problem);
    else if (!out_of_touch && job->out_of_touch)
        observer_note(job->observer, "in touch with the cluster again");
    job->out_of_touch = out_of_touch;
    if (job->waited_s != SLOW_START_S || !job->pods.current || census->started == job->nodes || job->trainjob.suspended)
        return;
    if (census->made)
        observer_note(job->observer,
                      "%d of %d pods started so far; a node's first pull of an image can take many minutes",
                      census->started, job->nodes);
    else if (!job->warning.trouble.incident.cause)
        observer_note(job->observer, "the TrainJob has no pods yet; are the Trainer and JobSet controllers running?");
}

/* Time counts only while the cluster answers, so an outage fails no job. */
static void count_second(struct submission *job, const struct census *census)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->nodes; rank++) {
        rank->troubled_s++;
        rank_tick(rank, QUIET_LOG_S + job->nodes / 4);
    }
    job->warning.lasted_s++;
    job->waited_s += census->started < job->nodes;
    job->ending_s += census->over > 0;
    job->drained_s += census->drained == job->nodes;
}

/* `stop --now` must end the run even with the cluster out of reach, and a dead node never confirms anything. */
static bool give_up_halting(struct submission *job)
{
    struct halt *halt = &job->halt;
    struct incident incident = {.cause = "k8s-left-running", .summary = "some of the job's pods may still be running"};

    halt->pause_s -= halt->pause_s > 0;
    halt->lasted_s += halt->wanted && (halt->at_once || job->pods.current);
    if (halt->lasted_s <= UNREACHABLE_NODE_S + template_grace_s(job->launch->job) * (halt->accepted || !halt->at_once))
        return false;
    incident.detail =
        halt->accepted ? "their nodes have not confirmed that they stopped" : "the TrainJob could not be deleted";
    observer_tell(job->observer, incident);
    end(job, describe_ending(job));
    return true;
}

/* One connection that has gone silent, as they do while a laptop sleeps, is seldom alone. */
static bool reconnect(struct submission *job)
{
    struct error err;

    disconnect_all(job);
    job->kube = kube_open(job->job->cluster.access, job->loop, &err);
    if (job->kube)
        connect_all(job);
    else
        end(job, err.message);
    return job->kube;
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct submission *job = context;
    struct census census = sightings_count(job);
    bool heard = watch_tick(&job->pods) && watch_tick(&job->trainjobs) && watch_tick(&job->events);

    if ((!heard && !reconnect(job)) || give_up_halting(job))
        return;
    if (job->pods.current)
        count_second(job, &census);
    if (job->unnoted)
        sightings_record(job);
    mention_progress(job, &census);
    event_active(job->wake, EV_TIMEOUT, 0);
}

struct submission *follower_new(struct arena *arena, const struct launch *launch, const char *name,
                                const struct observer *observer)
{
    struct submission *job = ARENA_NEW(arena, struct submission);

    *job = (struct submission){
        .arena = arena,
        .launch = launch,
        .job = launch->settled,
        .observer = observer,
        .name = name,
        .nodes = job_nodes(launch->job),
        .ranks = arena_alloc(arena, (size_t)job_nodes(launch->job), sizeof(struct rank)),
    };
    sightings_begin(job);
    return job;
}

void kube_follow(struct submission *job, struct event_base *loop)
{
    const char *pods_path = object_path(job->arena, job->job->cluster.name_space, "pods", NULL);
    const json_t *known = was_submitted(job) ? json_object_get(job->launch->deployment, "pods") : NULL;

    job->loop = loop;
    job->wake = must_have(evtimer_new(loop, on_wake, job));
    job->tick = must_have(event_new(loop, -1, EV_PERSIST, on_tick, job));
    event_add(job->tick, &(struct timeval){.tv_sec = 1});
    for (int node = 0; node < job->nodes; node++) {
        const char *pod = json_string_value(json_array_get(known, (size_t)node));

        job->ranks[node] =
            (struct rank){.node = node, .pods_path = pods_path, .observer = job->observer, .wake = job->wake};
        if (pod)
            rank_expect(&job->ranks[node], pod);
    }
    reconnect(job);
}

void kube_stop(struct submission *job, bool at_once)
{
    halt_request(job, NULL);
    job->halt.at_once |= at_once;
    event_active(job->wake, EV_TIMEOUT, 0);
}
