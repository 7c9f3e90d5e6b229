/* The files say most of what happens, so slurmctld, which all users share, is asked ever more rarely. */
#include "platform/slurm/submission.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/timer.h"
#include "diagnose/slurm_status.h"
#include "platform/stopping.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TICK_MS = 200,
    /* A file server is spared more as there are more logs. */
    TICK_MS_FOR_EACH_NODE = 10,
    FIRST_PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 30 * 1000,
    /* For Slurm to name the state of a job whose script has ended, and to end one that is cancelled. */
    STATE_PATIENCE_MS = 30 * 1000,
    CANCEL_PATIENCE_MS = 90 * 1000,
    /* For the last lines of a job that is complete. NFS may cache a file's size for a minute. */
    JOURNAL_PATIENCE_MS = 70 * 1000,
};

/* A field with a suffix and no width is not cut short. */
#define SQUEUE_FORMAT "--Format=State:|,StartTime:|,Partition:|,PreemptTime:|,Reason:|,Name:|,Command:|"
enum { STATE, START, PARTITIONS, PREEMPTED_AT, REASON, CELLS };

static bool is_due(int64_t moment)
{
    return moment && clock_ms() >= moment;
}

static void no_later_than(int64_t *moment, int64_t from_now)
{
    *moment = MIN(*moment ? *moment : INT64_MAX, clock_ms() + from_now);
}

void submission_hurry(struct submission *submission)
{
    submission->pause_ms = FIRST_PAUSE_MS;
    no_later_than(&submission->ask_at, TICK_MS);
}

void submission_set_waiting(struct submission *submission, const char *what)
{
    json_put_text(submission->launch->deployment, "waiting", what);
    submission->observer.changed(submission->observer.context);
}

static void cancel_within(struct submission *submission, int64_t milliseconds)
{
    submission->ending = true;
    if (!submission->cancelled)
        no_later_than(&submission->cancel_at, milliseconds);
    no_later_than(&submission->leave_at, milliseconds + CANCEL_PATIENCE_MS);
}

void submission_abort(struct submission *submission, const struct incident *incident)
{
    observer_tell(&submission->observer, *incident);
    /* Should the controller be down, a job that starts later must not run unwatched. */
    if (!submission->began)
        submission_write_stop(submission, "kill");
    cancel_within(submission, 0);
}

/*
 * scancel signals every process at once, the ranks and a container's file system among them, and kills them when it
 * sees fit. So probes that are up are first asked through a file, and give the workload its `stop_timeout`.
 */
void slurm_stop(struct submission *submission, bool at_once)
{
    const struct node_facts *nodes = submission->observer.nodes(submission->observer.context);
    bool gently = submission_write_stop(submission, at_once ? "kill" : "stop") && !at_once;

    for (int node = 0; node < job_nodes(submission->launch->job); node++)
        gently &= nodes[node].host != NULL;
    cancel_within(submission, gently ? submission->grace_ms + STOP_MARGIN_MS : 0);
}

static void take_reason(struct submission *submission, const char *reason, const char *start, bool has_choice)
{
    struct arena *arena = submission->arena;
    const struct slurm_reason *row = slurm_reason(reason);

    if (text_equal(reason, "None") || text_equal(reason, submission->reason) || submission->ending)
        return;
    submission->reason = arena_strdup(arena, reason);

    /* Of several partitions, Slurm gives the reason of only one. */
    if (row->hopeless && !has_choice) {
        submission_abort(submission,
                         &(struct incident){"slurm-refused",
                                            arena_printf(arena, "the job would never start, since %s", row->meaning),
                                            .detail = arena_printf(arena, "Slurm's reason is %s", reason)});
        return;
    }

    const char *why = arena_printf(arena, "%s (%s)", row->meaning, reason);
    submission_set_waiting(submission, why);
    observer_note(&submission->observer, "the job waits, since %s%s%s", why,
                  *start == '2' ? "; Slurm expects it to start at " : "", *start == '2' ? start : "");
}

static void take_state(struct submission *submission, const char *state, const char *detail)
{
    if (text_equal(state, submission->state))
        return;
    if (text_equal(state, "SUSPENDED"))
        observer_note(&submission->observer, "Slurm has suspended the job");
    if (text_equal(state, "COMPLETING"))
        submission_hurry(submission);
    if (text_equal(state, "COMPLETED"))
        no_later_than(&submission->journal_due, JOURNAL_PATIENCE_MS);
    submission->state = arena_strdup(submission->arena, state);
    submission->detail = arena_strdup(submission->arena, detail);
    submission->over = !slurm_state_is_live(state) && !text_equal(state, "REQUEUED");
}

/*
 * An id may have gone to another job, and a job may be renamed; but the path of its script has the run's id too.
 * squeue may also print a heading for the cluster, and a federation's revoked copies of the job.
 */
static struct strings own_row(struct arena *arena, const struct submission *submission, const char *answer)
{
    struct strings lines = text_split(arena, answer, '\n');

    for (size_t i = 0; strstr(answer, submission->launch->id) && i < lines.count; i++) {
        struct strings cells = text_split(arena, lines.items[i], '|');

        if (cells.count > CELLS && !text_equal(cells.items[STATE], "REVOKED"))
            return cells;
    }
    return (struct strings){0};
}

static void take_squeue(struct arena *arena, struct submission *submission, const struct reply *reply)
{
    struct strings cells = own_row(arena, submission, reply->text);

    if (!reply->ok && !strstr(reply->said, "Invalid job id")) {
        if (!submission->silent)
            observer_note(&submission->observer, "Slurm does not answer; the job's logs are still followed: %s",
                          reply->said);
        submission->silent = true;
        return;
    }
    if (submission->silent)
        observer_note(&submission->observer, "Slurm answers again");
    submission->silent = false;
    submission->recognised = cells.count > 0;
    if (!submission->recognised) {
        submission->question = ASK_SACCT;
        submission_hurry(submission);
        return;
    }

    const char *state = cells.items[STATE];
    const char *reason = cells.items[REASON];
    bool waits = text_equal(state, "PENDING") || text_starts(state, "REQUEUE") || text_equal(state, "SPECIAL_EXIT");
    submission->preempted |= *cells.items[PREEMPTED_AT] == '2';
    /* An answer may be older than the journal. */
    if (waits && submission->began && (submission->told_state || text_equal(submission->state, "RUNNING"))) {
        const struct incident requeued = slurm_ending_incident("REQUEUED");
        submission_abort(submission, &requeued);
    } else if (waits && !submission->began) {
        take_reason(submission, reason, cells.items[START], strchr(cells.items[PARTITIONS], ','));
    }
    take_state(submission, state,
               text_equal(reason, "None") ? state : arena_printf(arena, "%s, for the reason %s", state, reason));
}

/* Slurm has forgotten the job. Its accounts, where it keeps any, have not: "NAME|CANCELLED by 1000". */
static void take_sacct(struct arena *arena, struct submission *submission, const struct reply *reply)
{
    const char *name = slurm_job_name(arena, submission->launch);
    const char *said = reply->ok ? text_field(arena, reply->text, name, '|') : NULL;

    submission->state = NULL;
    if (said)
        take_state(submission, arena_copy(arena, said, strcspn(said, " ")), said);
    if (!submission->over)
        submission->state = submission->detail = NULL;
    submission->over = true;
}

static void take_reply(struct arena *arena, struct submission *submission, const struct reply *reply)
{
    enum question question = submission->question;

    submission->question = ASK_SQUEUE;
    submission->ask_at = clock_ms() + submission->pause_ms;
    submission->pause_ms = MIN(2 * submission->pause_ms, LONGEST_PAUSE_MS);
    if (question == ASK_SQUEUE) {
        take_squeue(arena, submission, reply);
    } else if (question == ASK_SACCT) {
        take_sacct(arena, submission, reply);
    } else if (reply->ok) {
        submission->cancelled = true;
        submission->cancel_at = 0;
        submission_hurry(submission);
    } else {
        submission->cancel_at = submission->ask_at;
    }
}

static void ask(struct arena *arena, struct submission *submission)
{
    const char *id = submission->id;
    const char *target = text_or(id, submission->step);
    const char *cluster = json_text_at(submission->launch->deployment, "cluster");
    struct strings words = {0};
    struct error err;

    /* A step that has no number yet is only an srun that waits. */
    if (is_due(submission->cancel_at) && !target && submission->script)
        kill(-submission->script, SIGTERM);
    if (is_due(submission->cancel_at) && target && (submission->recognised || !id)) {
        submission->question = ASK_SCANCEL;
        words = STRINGS(arena, "scancel", "--quiet", target);
    } else if (!id || !is_due(submission->ask_at)) {
        return;
    } else if (submission->question == ASK_SACCT) {
        words = STRINGS(arena, "sacct", "--noheader", "--allocations", "--parsable2", "--format=JobName,State",
                        "--jobs", id);
        if (cluster)
            strings_add(arena, &words, arena_printf(arena, "--clusters=%s", cluster));
    } else {
        words = STRINGS(arena, "squeue", "--noheader", "--all", "--states=all", SQUEUE_FORMAT, "--jobs", id);
    }
    if (query_start(&submission->query, &submission->env, &words, "/", &err) < 0)
        take_reply(arena, submission, &(struct reply){false, "", .said = err.message});
}

static bool script_is_gone(struct arena *arena, struct submission *submission)
{
    cleanup_fd int fd = open(submission_path(arena, submission, JOURNAL), O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_RDLCK};

    if (submission->script && waitpid(submission->script, NULL, WNOHANG) != 0)
        submission->script = 0;
    return fd < 0 || (fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK);
}

static void watch_queue_time(struct arena *arena, struct submission *submission)
{
    struct number limit = submission->booking->settings.start_timeout;
    bool waits = submission->id ? !submission->began && text_equal(submission->state, "PENDING") : !submission->step;

    if (limit.known && waits && !submission->ending && timestamp_now_ms() > submission->submitted + limit.value)
        submission_abort(
            submission,
            &(struct incident){
                "no-capacity",
                arena_printf(arena, "Slurm did not start the job within %s", format_duration(arena, limit.value)),
                json_text_at(submission->launch->deployment, "waiting"),
                .fix = "Raise `slurm.start_timeout`, or ask for less, or for another partition."});
}

static bool was_signalled(const struct submission *submission)
{
    const struct node_facts *nodes = submission->observer.nodes(submission->observer.context);

    for (int node = 0; node < job_nodes(submission->launch->job); node++)
        if (nodes[node].ending.reason == END_STOPPED)
            return true;
    return false;
}

/* Slurm's state is better than its lines, but calls a job FAILED of which only the step was cancelled or killed. */
static struct incident explain_ending(const struct submission *submission)
{
    struct incident incident = slurm_ending_incident(submission->state);
    struct incident told = slurm_ending_incident(submission->told_state);

    incident.detail = text_or(submission->told_line, submission->detail);
    told.detail = submission->told_line;
    if (incident.cause)
        return incident;
    /* A job that ends within its time of grace is not called preempted. */
    if (submission->preempted && (told.cause || was_signalled(submission)))
        return slurm_ending_incident("PREEMPTED");
    if (told.cause)
        return told;
    if (was_signalled(submission))
        return (struct incident){"slurm-cancelled", .summary = "a signal that rocready did not send ended the job"};
    if (submission->began)
        return (struct incident){0};
    if (!submission->state)
        return (struct incident){"slurm-cancelled",
                                 .summary = "the job never wrote a line, and Slurm no longer knows it"};
    return (struct incident){
        "slurm-not-shared",
        arena_printf(submission->arena, "the job ended without writing a line in %s", submission->folder),
        .detail = submission->detail};
}

static void finish(struct submission *submission, bool confirmed)
{
    struct arena *arena = submission->arena;
    json_t *deployment = submission->launch->deployment;
    struct incident incident = explain_ending(submission);
    /* A workload may answer Slurm's SIGTERM by exiting 0. */
    bool succeeded = submission->status.known && submission->status.value == 0 && !incident.cause;

    event_free(submission->tick);
    query_abandon(&submission->query);
    if (!submission->ending)
        observer_tell(&submission->observer, incident);
    if (!confirmed)
        observer_tell(&submission->observer,
                      (struct incident){"slurm-left-running",
                                        .summary = arena_printf(arena, "Slurm did not confirm that job %s has ended",
                                                                json_text_at(deployment, "job_id"))});
    json_put(deployment, "active", json_boolean(!confirmed));
    json_put_text(deployment, "waiting", NULL);
    /* The keeper has its own copies. */
    for (int node = 0; confirmed && node < job_nodes(submission->launch->job); node++)
        unlink(submission_path(arena, submission, arena_printf(arena, NODE_LOG, node)));
    submission->observer.ended(submission->observer.context,
                               succeeded ? NULL
                                         : arena_printf(arena, "the Slurm job failed%s%s",
                                                        *submission->last_line ? ": " : "", submission->last_line));
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    cleanup_arena struct arena arena = {0};
    struct submission *submission = context;
    struct reply reply;

    if (submission->query.pid && query_poll(&arena, &submission->query, &reply))
        take_reply(&arena, submission, &reply);
    if (!submission->id)
        submission->over = script_is_gone(&arena, submission);
    bool behind = journal_read(submission);

    /* Of a batch job that has failed, Slurm may know why. */
    bool ended = submission->status.known;
    bool plain = !submission->id || (submission->status.value == 0 && !submission->told_state);
    if (!ended && submission->journal_due && !is_due(submission->journal_due) && !submission->ending)
        return;
    if (ended)
        no_later_than(&submission->leave_at, STATE_PATIENCE_MS);
    if (submission->over || (ended && plain) || is_due(submission->leave_at)) {
        while (behind && (submission->over || ended))
            behind = journal_read(submission);
        finish(submission, submission->over || ended || submission->cancelled);
        return;
    }
    watch_queue_time(&arena, submission);
    if (!submission->query.pid)
        ask(&arena, submission);
}

void slurm_follow(struct submission *submission, struct event_base *loop)
{
    long tick_ms = TICK_MS + (long)TICK_MS_FOR_EACH_NODE * job_nodes(submission->launch->job);

    submission_hurry(submission);
    submission->tick = must_have(event_new(loop, -1, EV_PERSIST, on_tick, submission));
    timer_arm(submission->tick, tick_ms);
}
