/* Gives the server one attempt, exactly once. */
#include "platform/polyaxon/polyaxon.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/path.h"
#include "diagnose/polyaxon_status.h"
#include "platform/parcel.h"
#include "platform/polyaxon/artifacts.h"

#include <string.h>

enum {
    TRIES = 4,
    LOOKS = 6, /* for a request whose answer was lost, and which the server may still be working on */
    FIRST_PAUSE_MS = 250,
};

struct start {
    struct polyaxon_client *client;
    const struct launch *launch;
    const struct polyaxon_target *target;
    const struct attempt *attempt;
    const struct observer *observer;
};

static void save(const struct start *start, const char *key, const char *value)
{
    json_put_text(start->launch->deployment, key, value);
    start->observer->changed(start->observer->context);
}

static bool has_attempt(const struct start *start, const json_t *run)
{
    return text_equal(json_text_at(run, "description"),
                      polyaxon_description(start->client->arena, start->launch, start->attempt->number));
}

/* 1 if the server has the attempt, 0 if it says that it has not, and -1 if it does not say. */
static int look_for_attempt(const struct start *start)
{
    struct error unused;
    json_auto_t *run = polyaxon_find_run(start->client, start->target->tag, &unused);

    return run ? has_attempt(start, run) : -1;
}

static int await_attempt(const struct start *start, struct error *err)
{
    for (int look = 0; look < LOOKS; look++) {
        clock_sleep(FIRST_PAUSE_MS << look);
        if (look_for_attempt(start) > 0)
            return 0;
    }
    return fail_context(err,
                        "Polyaxon's answer was lost, and the run has not appeared; if it does, with the tag %s, "
                        "`rocready rm %s` removes it",
                        start->target->tag, start->launch->id);
}

/* A second run would take a second set of GPUs, so it is sent again only if the server is done with it and lacks it. */
static int send_once(const struct start *start, struct http_request request, const json_t *body, struct error *err)
{
    struct polyaxon_client *client = start->client;
    struct http_answer answer;

    request.json = body;
    for (int try = 1;; try++) {
        json_auto_t *accepted = NULL;

        if (polyaxon_call(client, request, &answer, &accepted, err) == 0 &&
            polyaxon_take_run(client, accepted, err) == 0)
            return 0;
        if (!polyaxon_stumbled(&answer))
            break;

        int found = look_for_attempt(start);
        if (found != 0)
            return found > 0 ? 0 : await_attempt(start, err);
        if (try == TRIES)
            return fail_context(err, "Polyaxon did not take the run");
        clock_sleep(FIRST_PAUSE_MS * try);
    }
    if (!answer.sent || (answer.status / 100 == 4 && answer.status != 408))
        return fail_context(err, "Polyaxon did not take the run");
    return await_attempt(start, err);
}

static bool needs_upload(const struct start *start)
{
    return start->target->uploads || start->launch->job->kind == JOB_VERIFY;
}

static int upload(const struct start *start, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *echo = polyaxon_echo(&arena, start->launch);
    struct parcel parcel;

    if (start->launch->job->kind == JOB_VERIFY &&
        polyaxon_upload(start->client, POLYAXON_OUTPUTS, POLYAXON_ECHO, echo, strlen(echo), err) < 0)
        return -1;
    if (!start->target->uploads)
        return 0;
    if (parcel_pack(&arena, start->launch, start->attempt, &parcel, err) < 0)
        return -1;
    return polyaxon_upload(start->client, POLYAXON_PARCEL_FOLDER, POLYAXON_PARCEL_NAME, parcel.bytes, parcel.size, err);
}

/* -1 if the server does not say. */
static int awaits_upload(struct polyaxon_client *client, struct error *err)
{
    json_auto_t *run = polyaxon_get_run(client, err);
    const struct polyaxon_status status = {.name = json_text_at(run, "status")};

    return run ? text_equal(json_text_at(run, "pending"), "upload") && !polyaxon_status_is_final(&status) : -1;
}

/* The first approval ends only the wait for the upload. A second would stand in for a person's. */
static int release(struct polyaxon_client *client, struct error *err)
{
    struct http_request request = polyaxon_run_request(client->arena, client, "POST", "/approve");
    struct http_answer answer;

    for (int try = 1; polyaxon_call(client, request, &answer, NULL, err) < 0; try++) {
        int waits = awaits_upload(client, err);

        if (waits <= 0)
            return waits;
        if (try == TRIES || !polyaxon_stumbled(&answer))
            return fail(err, "Polyaxon still holds the run for its upload: %s",
                        polyaxon_complaint(client->arena, client, &answer));
        clock_sleep(FIRST_PAUSE_MS * try);
    }
    return 0;
}

static int upload_and_release(const struct start *start, struct error *err)
{
    int waits = awaits_upload(start->client, err);
    struct error unused;

    if (waits == 0 || (waits > 0 && upload(start, err) == 0 && release(start->client, err) == 0))
        return 0;
    if (!start->attempt->adopted)
        polyaxon_request_stop(start->client, &unused);
    return -1;
}

static int create_project(struct polyaxon_client *client, struct error *err)
{
    struct arena *arena = client->arena;
    const char *path = arena_printf(arena, "%s/projects/create", path_parent(arena, client->project));
    struct http_request request = polyaxon_request(arena, client, "POST", path);
    json_auto_t *body = json_pack("{ss}", "name", path_name(client->project));
    struct error unused;

    request.json = body;
    request.repeatable = true;
    /* Another run may have been quicker. */
    if (polyaxon_call(client, request, NULL, NULL, err) == 0 ||
        polyaxon_call(client, polyaxon_request(arena, client, NULL, client->project), NULL, NULL, &unused) == 0)
        return 0;
    return fail_context(err, "cannot create the project %s; name one in `polyaxon.project`", client->project);
}

static int create(const struct start *start, json_t *body, struct error *err)
{
    struct polyaxon_client *client = start->client;
    const char *path = arena_printf(client->arena, "%s/runs", client->project);

    if (start->target->project_is_new && create_project(client, err) < 0)
        return -1;
    json_put_text(body, "managed_by", "agent");
    json_put(body, "meta_info", json_pack("{ss}", POLYAXON_MARK, start->target->tag));
    if (needs_upload(start))
        json_put_text(body, "pending", "upload");
    return send_once(start, polyaxon_request(client->arena, client, "POST", path), body, err);
}

static int resume(const struct start *start, json_t *body, struct error *err)
{
    struct polyaxon_client *client = start->client;
    json_auto_t *run = polyaxon_get_run(client, err);
    const struct polyaxon_status status = {.name = json_text_at(run, "status")};
    json_auto_t *unjudged =
        json_pack("{s{ss sn sn} sb}", "outputs", "verdict", "unknown", "fingerprint", "cause", "merge", true);
    struct http_request forget = polyaxon_run_request(client->arena, client, "PATCH", "");

    if (!run)
        return fail_context(err, "cannot ask Polyaxon about the run");
    if (!polyaxon_status_is_final(&status))
        return fail(err, "%s is %s, so it cannot be resumed", polyaxon_dashboard(client),
                    text_or(status.name, "deleted"));
    forget.json = unjudged;
    if (upload(start, err) < 0 || polyaxon_call(client, forget, NULL, NULL, err) < 0)
        return -1;
    json_put(body, "meta_info", json_pack("{sb}", "recompile", true));
    return send_once(start, polyaxon_run_request(client->arena, client, "POST", "/resume"), body, err);
}

static int send_attempt(const struct start *start, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *operation = polyaxon_operation(start->launch, start->attempt, err);

    if (!operation)
        return -1;

    json_auto_t *body = json_pick(operation, (const char *[]){"name", "description", "tags", NULL});
    json_put_text(body, "content", json_to_text(&arena, operation, JSON_COMPACT | JSON_REAL_PRECISION(15)));
    json_put_text(start->launch->deployment, "host", start->target->login.host);
    json_put_text(start->launch->deployment, "project", start->target->project);
    json_put_text(start->launch->deployment, "kind", polyaxon_kind(start->launch));
    save(start, "tag", start->target->tag);
    return start->client->uuid ? resume(start, body, err) : create(start, body, err);
}

static int adopt(const struct start *start, struct error *err)
{
    const json_t *deployment = start->launch->deployment;
    const char *host = json_text_at(deployment, "host");

    if (host && !text_equal(host, start->target->login.host))
        return fail(err, "the run is on %s, but Polyaxon's settings now name %s", host, start->target->login.host);

    json_auto_t *run = polyaxon_find_run(start->client, start->target->tag, err);
    if (!run)
        return fail_context(err, "cannot ask Polyaxon about the run");
    if (has_attempt(start, run))
        return 0;

    bool was_given = json_number_at(deployment, "attempt").value == start->attempt->number;
    if (was_given && !json_is_null(run) && !polyaxon_is_ours(run))
        return 0;
    observer_tell(start->observer,
                  (struct incident){
                      .cause = was_given ? "polyaxon-ended" : "launch-failed",
                      .summary = was_given ? "the run was deleted or resumed in Polyaxon while nothing followed it"
                                           : "the run's keeper died before Polyaxon had the attempt",
                      .fix = "Run the job again.",
                  });
    return POLYAXON_ABSENT;
}

int polyaxon_start(struct polyaxon_client *client, const struct launch *launch, const struct attempt *attempt,
                   const struct observer *observer, struct error *err)
{
    const struct start start = {client, launch, launch->settled, attempt, observer};

    client->uuid = text_or(json_copy_text_at(client->arena, launch->deployment, "run"), start.target->resumes);

    int result = attempt->adopted ? adopt(&start, err) : send_attempt(&start, err);
    if (result != 0)
        return result;
    json_put(launch->deployment, "attempt", json_integer(attempt->number));
    json_put_text(launch->deployment, "run", client->uuid);
    save(&start, "url", polyaxon_dashboard(client));
    return needs_upload(&start) ? upload_and_release(&start, err) : 0;
}
