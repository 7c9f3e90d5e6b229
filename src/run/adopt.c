#include "run/adopt.h"

#include "base/clock.h"
#include "job/recipe.h"
#include "record/home.h"
#include "record/record.h"
#include "record/store.h"
#include "run/run.h"

#include <signal.h>

/* Most jobs that are adopted have long ended, and their verdict is only a few requests away. */
enum { SETTLING_MS = 3000, POLL_MS = 20 };

static struct launch launch_of(const struct runs *runs, const json_t *record, const struct job *job)
{
    const json_t *launch = json_object_get(record, "launch");

    return (struct launch){
        .job = job,
        .env = runs->env,
        .cpu = record_is_rehearsal(record),
        .verify = !json_is_true(json_object_get(record, "checks_skipped")),
        .keep = json_is_true(json_object_get(launch, "keep")),
        .machine = json_text_at(launch, "machine"),
        .joining = {(int)json_number_at(launch, "node_rank").value, json_text_at(launch, "master"),
                    (int)json_number_at(launch, "master_port").value},
        .id = record_id(record),
        .outputs = json_text_at(record, "outputs"),
        .resumed_from = json_text_at(record, "resumed_from"),
        .deployment = json_object_get(record, "deployment"),
    };
}

/* The second preflight has only rebuilt what the platform needs. What was asked and found is as it was recorded. */
static void restore(struct run *run, json_t *record)
{
    run->adopted = record;
    run->nonce = text_or(json_text_at(record, "nonce"), "");
    run->contents.fingerprint = json_text_at(record, "job_fingerprint");
    run->contents.on_every_node =
        text_or(json_text_at(json_object_get(record, "launch"), "node_fingerprint"), run->contents.fingerprint);
    run->launch.deployment = json_incref(json_object_get(record, "deployment"));
    run->launch.outputs = json_text_at(record, "outputs");
    run->findings = (struct findings){.arena = run->runs->arena, .catalog = run->runs->catalog};
    findings_from_json(&run->findings, json_object_get(record, "findings"));
    run->verdict = VERDICT_UNKNOWN;
}

static int start_keeper(const struct run *run, struct error *err)
{
    sigset_t signals;
    pid_t keeper;

    sigprocmask(SIG_SETMASK, NULL, &signals);
    cleanup_fd int line = run_start(run, err);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    if (line < 0 || run_await_submission(run, line, err) < 0)
        return -1;
    for (int64_t until = clock_ms() + SETTLING_MS;
         home_run_is_kept(run->runs->home, run->launch.id, &keeper) && clock_ms() < until;)
        clock_sleep(POLL_MS);
    return 0;
}

static json_t *as_stored(const struct runs *runs, const char *id, struct error *err)
{
    cleanup_store struct store store = {0};
    return store_open(runs->home, false, &store, err) < 0 ? NULL : store_find(&store, id, err);
}

int run_adopt(const struct runs *runs, const json_t *record, struct error *err)
{
    json_auto_t *stored = as_stored(runs, record_id(record), err);
    json_auto_t *asked_for = stored ? runs_job(runs, stored, err) : NULL;
    cleanup_run struct run run = {0};
    struct job job;

    if (!asked_for || job_from_json(runs->arena, asked_for, job_kind_from_name(record_kind(stored)), &job, err) < 0)
        return -1;
    job.level = level_from_name(json_text_at(stored, "level"));
    /* The run goes on whatever has become of ms-swift's own file since. */
    recipe_read(runs->arena, &job, &(struct error){0});

    const struct launch asked = launch_of(runs, stored, &job);
    if (run_prepare(runs, json_text_at(stored, "platform"), &asked, NULL, &run, err) < 0)
        return -1;

    UNUSED json_auto_t *surveyed = run.launch.deployment; /* the survey may have lent its text */
    restore(&run, stored);
    if (run.facts.missing_secrets.count)
        job.retries = (struct number){0};
    return start_keeper(&run, err);
}
