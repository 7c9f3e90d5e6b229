/* What is read from the store when a run is over: the log's archive, what became of the pods, and what `verify` sent.
 */
#include "platform/polyaxon/follow.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/url.h"
#include "platform/polyaxon/artifacts.h"

/* The store can be written after the status. */
enum { STORE_PATIENCE_MS = 20 * 1000, LAST_LINES_PATIENCE_MS = 4 * 1000 };

static polyaxon_step ask_echo;

static bool may_wait_for_store(const struct submission *submission)
{
    return !submission->at_once && clock_ms() < submission->over_at + STORE_PATIENCE_MS;
}

static void on_echo(struct submission *submission, const struct http_answer *answer, UNUSED const json_t *body)
{
    cleanup_arena struct arena arena = {0};

    if (http_succeeded(answer) && text_equal(answer->body, polyaxon_echo(&arena, submission->progress.launch))) {
        submission->echoes++;
        ask_echo(submission);
    } else if (http_succeeded(answer) && text_equal(answer->body, POLYAXON_NO_ECHO)) {
        observer_tell(
            submission->progress.observer,
            (struct incident){
                .cause = "polyaxon-artifacts",
                .summary = "the store keeps what a pod writes, but gave a pod nothing of what it holds",
                .detail =
                    "so retries and --resume would find no checkpoint, and a job with large files would not start",
                .passing = true,
            });
        submission->one_way = true;
        submission->echoes++;
        ask_echo(submission);
    } else if (!http_succeeded(answer) && may_wait_for_store(submission)) {
        polyaxon_pause_before(submission, ask_echo);
    } else {
        observer_tell(submission->progress.observer,
                      (struct incident){
                          .cause = "polyaxon-artifacts",
                          .summary = arena_printf(&arena, "an artifact did not come back from node %d as it was sent",
                                                  submission->echoes),
                          .detail = http_succeeded(answer) ? "its contents differ"
                                                           : polyaxon_complaint(&arena, &submission->client, answer),
                          .fix = polyaxon_agent_advice(&submission->client),
                      });
        polyaxon_finish(submission);
    }
}

static void ask_echo(struct submission *submission)
{
    cleanup_arena struct arena arena = {0};
    struct polyaxon_progress *progress = &submission->progress;
    const char *path = arena_printf(&arena, POLYAXON_OUTPUTS "/" POLYAXON_ECHO "-%d", submission->echoes);

    if (submission->echoes < submission->lines.nodes) {
        polyaxon_ask(submission, polyaxon_artifact_request(&arena, &submission->client, path), on_echo);
        return;
    }
    json_put(progress->launch->deployment, "artifact_round_trip", json_boolean(!submission->one_way));
    if (!submission->one_way)
        observer_note(progress->observer, "an artifact went to each node and came back");
    polyaxon_finish(submission);
}

/* A probe that was killed never says how it ended, so an archive that has every node is not waited for as long. */
static bool archive_may_grow(const struct submission *submission)
{
    if (!submission->progress.status.ran || !may_wait_for_store(submission))
        return false;
    for (int i = 0; i < submission->lines.nodes; i++)
        if (!submission->lines.node[i].archived)
            return true;
    return !polyaxon_progress_was_told(&submission->progress) &&
           clock_ms() < submission->over_at + LAST_LINES_PATIENCE_MS;
}

static void on_pods(struct submission *submission, UNUSED const struct http_answer *answer, const json_t *body)
{
    struct polyaxon_progress *progress = &submission->progress;

    polyaxon_progress_pods(progress, json_object_get(body, "pods"));
    submission->over_at = clock_ms(); /* the archive may have used up the patience */
    if (progress->launch->job->kind == JOB_VERIFY && polyaxon_progress_was_told(progress))
        ask_echo(submission);
    else
        polyaxon_finish(submission);
}

/* The live log drops lines without a sign, and only the archive makes up for that. */
static bool archive_lacks_a_node(const struct polyaxon_lines *lines)
{
    for (int i = 0; i < lines->nodes; i++)
        if (lines->node[i].newest && !lines->node[i].archived)
            return true;
    return false;
}

static void leave_archive(struct submission *submission, const struct http_answer *answer, bool was_read)
{
    cleanup_arena struct arena arena = {0};
    const struct polyaxon_progress *progress = &submission->progress;
    const char *advice = polyaxon_agent_advice(&submission->client);

    bool late = !submission->at_once && archive_lacks_a_node(&submission->lines);
    if (progress->status.ran && (!was_read || late || (advice && !submission->lines.passed)))
        observer_tell(submission->progress.observer,
                      (struct incident){
                          .cause = "log-incomplete",
                          .summary = "Polyaxon's archive of the log could not be read, so lines may be missing",
                          .detail = !was_read ? polyaxon_complaint(&arena, &submission->client, answer)
                                    : late    ? "a node's lines had not reached it when the wait ended"
                                              : NULL,
                          .fix = text_or(advice, "The dashboard may show the whole log."),
                      });
    if (progress->status.ran)
        polyaxon_ask(submission, polyaxon_artifact_request(&arena, &submission->client, POLYAXON_PODS), on_pods);
    else
        polyaxon_finish(submission);
}

static void on_archive(struct submission *submission, const struct http_answer *answer, const json_t *body)
{
    const char *last_file = json_text_at(body, "last_file");
    bool goes_on = last_file && !text_equal(last_file, submission->last_file);

    polyaxon_take_lines(submission, body, true);
    submission->last_file = goes_on ? arena_strdup(submission->client.arena, last_file) : NULL;
    if (goes_on)
        polyaxon_ask_archive(submission);
    else if (!submission->over_at)
        polyaxon_pause_before(submission, polyaxon_ask_status);
    else if (archive_may_grow(submission))
        polyaxon_pause_before(submission, polyaxon_ask_archive);
    else
        leave_archive(submission, answer, body != NULL);
}

void polyaxon_ask_archive(struct submission *submission)
{
    cleanup_arena struct arena arena = {0};
    const char *page = submission->last_file;
    const char *query = page ? arena_printf(&arena, "last_file=%s", url_escape(&arena, page)) : "";

    polyaxon_ask(submission, polyaxon_stream_request(&arena, &submission->client, "logs", query), on_archive);
}
