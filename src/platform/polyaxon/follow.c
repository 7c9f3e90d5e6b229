/* Follows a run by asking in turn for its status, for its details when that has changed, and for its live log. */
#include "platform/polyaxon/follow.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/timer.h"
#include "base/url.h"

#include <event2/event.h>
#include <sys/param.h>

enum {
    FIRST_PAUSE_MS = 200,
    BUSY_PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 5000,
    /* The server rounds a live read's start down to seconds, and reads one pod after another. */
    OVERLAP_MS = 3000,
    /* Kubernetes gives a pod 30 seconds, and the agent has first to hear of it. */
    STOP_PATIENCE_MS = 120 * 1000,
    KILL_PATIENCE_MS = 5 * 1000,
    FAILURES_TO_TELL = 3,
};

void polyaxon_finish(struct submission *submission)
{
    event_free(submission->timer);
    event_free(submission->deadline);
    polyaxon_close(&submission->client);
    polyaxon_lines_free(&submission->lines);
    polyaxon_progress_end(&submission->progress, &submission->lines, submission->stop_requested);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *submission)
{
    ((struct submission *)submission)->next(submission);
}

void polyaxon_pause_before(struct submission *submission, polyaxon_step *next)
{
    submission->next = next;
    timer_arm(submission->timer, submission->pause_ms);
    submission->pause_ms = MIN(submission->pause_ms * 5 / 4, LONGEST_PAUSE_MS);
}

static void on_done(void *context, const struct http_answer *answer)
{
    struct submission *submission = context;
    json_auto_t *body = http_succeeded(answer) ? http_json(answer) : NULL;

    submission->on_answer(submission, answer, json_is_object(body) ? body : NULL);
}

void polyaxon_ask(struct submission *submission, struct http_request request, polyaxon_answered *on_answer)
{
    request.context = submission;
    submission->on_answer = on_answer;
    submission->asked_at = clock_ms();
    http_start(submission->client.http, &request, on_done);
}

void polyaxon_take_lines(struct submission *submission, const json_t *body, bool archived)
{
    size_t before = submission->lines.passed;
    size_t late = polyaxon_lines_take(&submission->lines, json_object_get(body, "logs"), archived);

    if (submission->lines.passed > before && submission->live_failures < FAILURES_TO_TELL)
        submission->pause_ms = MIN(submission->pause_ms, BUSY_PAUSE_MS);
    polyaxon_progress_lines(&submission->progress, &submission->lines, late);
}

/* Where live logs fail, the archive stands in for them: the sidecar adds to it as the run goes on. */
static void on_live(struct submission *submission, const struct http_answer *answer, const json_t *body)
{
    cleanup_arena struct arena arena = {0};

    submission->live_took_ms = clock_ms() - submission->asked_at;
    submission->live_failures = body ? 0 : submission->live_failures + 1;
    if (submission->live_failures == FAILURES_TO_TELL && !submission->over_at)
        observer_note(submission->progress.observer,
                      "Polyaxon gives no live log (%s), so lines come as it stores them. %s",
                      polyaxon_complaint(&arena, &submission->client, answer),
                      text_or(polyaxon_agent_advice(&submission->client), ""));
    polyaxon_take_lines(submission, body, false);
    if (submission->over_at || submission->live_failures >= FAILURES_TO_TELL)
        polyaxon_ask_archive(submission);
    else
        polyaxon_pause_before(submission, polyaxon_ask_status);
}

static void ask_live(struct submission *submission)
{
    cleanup_arena struct arena arena = {0};
    int64_t newest_ms = MAX(submission->lines.newest, submission->progress.began_at) / 1000;
    const char *since = timestamp_of(&arena, newest_ms - OVERLAP_MS - submission->live_took_ms);
    const char *query = arena_printf(&arena, "kind=%s&last_time=%s", polyaxon_kind(submission->progress.launch),
                                     url_escape(&arena, since));

    polyaxon_ask(submission, polyaxon_stream_request(&arena, &submission->client, "logs", query), on_live);
}

static void ask_for_log(struct submission *submission)
{
    const struct polyaxon_status *status = &submission->progress.status;
    bool over = polyaxon_status_is_final(status);

    if (over) {
        submission->over_at = clock_ms();
        submission->pause_ms = FIRST_PAUSE_MS;
        event_del(submission->deadline);
    }
    if (status->ran)
        ask_live(submission);
    else if (over)
        polyaxon_ask_archive(submission);
    else if (submission->stop_sent && text_equal(status->name, "stopping") && !status->scheduled)
        polyaxon_finish(submission); /* it will stay so until an agent looks, and none can start it now */
    else
        polyaxon_pause_before(submission, polyaxon_ask_status);
}

/* The run goes on without the network, so this never gives up, unless the server says that the run is gone. */
static void on_failure(struct submission *submission, const struct http_answer *answer)
{
    cleanup_arena struct arena arena = {0};
    bool gone = answer->status == 404;

    if (++submission->failures >= FAILURES_TO_TELL)
        observer_tell(submission->progress.observer,
                      (struct incident){
                          .cause = gone ? "polyaxon-ended" : "polyaxon-unreachable",
                          .summary = gone ? "the run was deleted in Polyaxon"
                                          : "Polyaxon stopped answering; the run goes on, and is still followed",
                          .detail = gone ? NULL : polyaxon_complaint(&arena, &submission->client, answer),
                          .passing = !gone,
                      });
    if (gone && submission->failures >= FAILURES_TO_TELL)
        polyaxon_finish(submission);
    else
        polyaxon_pause_before(submission, polyaxon_ask_status);
}

static void on_details(struct submission *submission, const struct http_answer *answer, const json_t *run)
{
    struct error unused;

    if (polyaxon_take_run(&submission->client, run, &unused) < 0) {
        on_failure(submission, answer);
        return;
    }
    submission->details_are_stale = false;
    polyaxon_progress_details(&submission->progress, run);
    ask_for_log(submission);
}

static void on_status(struct submission *submission, const struct http_answer *answer, const json_t *body)
{
    cleanup_arena struct arena arena = {0};

    if (!json_text_at(body, "status")) {
        on_failure(submission, answer);
        return;
    }
    submission->failures = 0;
    if (polyaxon_progress_status(&submission->progress, body)) {
        submission->details_are_stale = true;
        submission->pause_ms = FIRST_PAUSE_MS;
    }
    submission->lines.since = MAX(submission->lines.since, submission->progress.resumed_at);
    if (polyaxon_progress_is_overdue(&submission->progress))
        polyaxon_stop(submission, false);
    if (submission->details_are_stale)
        polyaxon_ask(submission, polyaxon_run_request(&arena, &submission->client, NULL, ""), on_details);
    else
        ask_for_log(submission);
}

static void on_stop_sent(struct submission *submission, const struct http_answer *answer, UNUSED const json_t *body)
{
    submission->stop_sent = http_succeeded(answer);
    if (submission->stop_sent)
        polyaxon_ask_status(submission);
    else
        on_failure(submission, answer);
}

void polyaxon_ask_status(struct submission *submission)
{
    cleanup_arena struct arena arena = {0};

    if (submission->stop_requested && !submission->stop_sent)
        polyaxon_ask(submission, polyaxon_run_request(&arena, &submission->client, "POST", "/stop"), on_stop_sent);
    else
        polyaxon_ask(submission, polyaxon_run_request(&arena, &submission->client, NULL, "/statuses"), on_status);
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct submission *submission = context;

    if (!submission->over_at)
        observer_tell(submission->progress.observer,
                      (struct incident){
                          .cause = "polyaxon-unreachable",
                          .summary = submission->stop_sent
                                         ? "Polyaxon was asked to stop the run, and has not yet said that it did"
                                         : "Polyaxon could not be told to stop the run, which may still hold GPUs",
                          .detail = polyaxon_dashboard(&submission->client),
                          .fix = "Look at it in the dashboard. `rocready rm` asks again.",
                          .passing = true,
                      });
    /* The probes may have passed by now, and that alone must not be the verdict. */
    if (submission->progress.launch->job->kind == JOB_VERIFY && polyaxon_progress_was_told(&submission->progress))
        observer_tell(submission->progress.observer,
                      (struct incident){
                          .cause = "polyaxon-artifacts",
                          .summary = "the run was stopped before its artifact had come back",
                          .fix = "Start it again for a verdict.",
                      });
    polyaxon_finish(submission);
}

struct submission *polyaxon_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                   const struct observer *observer, struct error *err)
{
    const struct polyaxon_target *target = launch->settled;
    struct submission *submission = ARENA_NEW(arena, struct submission);

    if (polyaxon_open(arena, &target->login, target->project, &submission->client, err) < 0)
        return NULL;

    int started = polyaxon_start(&submission->client, launch, attempt, observer, err);
    polyaxon_close(&submission->client);
    if (started < 0)
        return NULL;
    submission->next = started == POLYAXON_ABSENT ? polyaxon_finish : polyaxon_ask_status;
    polyaxon_progress_begin(&submission->progress, arena, launch, observer);
    polyaxon_lines_begin(&submission->lines, arena, launch, attempt->number, observer);
    return submission;
}

void polyaxon_follow(struct submission *submission, struct event_base *loop)
{
    struct error unused;

    submission->client.http = must_have(http_new(loop, &unused)); /* libcurl is loaded by now */
    submission->timer = must_have(evtimer_new(loop, on_timer, submission));
    submission->deadline = must_have(evtimer_new(loop, on_deadline, submission));
    submission->pause_ms = FIRST_PAUSE_MS;
    timer_arm(submission->timer, 0);
}

/* Polyaxon has one way to stop. `at_once` only ends the wait for it. */
void polyaxon_stop(struct submission *submission, bool at_once)
{
    if (at_once ? !submission->at_once : !submission->stop_requested)
        timer_arm(submission->deadline, at_once ? KILL_PATIENCE_MS : STOP_PATIENCE_MS);
    submission->stop_requested = true;
    submission->at_once |= at_once;
    submission->pause_ms = FIRST_PAUSE_MS;
    if (evtimer_pending(submission->timer, NULL))
        timer_arm(submission->timer, 0);
}
