#include "run/run.h"

#include "base/digest.h"
#include "base/json.h"
#include "diagnose/diagnose.h"
#include "diagnose/training.h"
#include "job/model.h"
#include "platform/swift.h"
#include "record/home.h"
#include "record/store.h"
#include "run/bench.h"
#include "run/plan.h"
#include "run/steps.h"

#include <string.h>

#define DRY_RUN_NONCE "0000000000000000"

enum { NONCE_DIGITS = 16, SHORTEST_TELLING_SECRET = 8 };

static int check_resumed(const struct run *run, const json_t *resumed, struct error *err)
{
    const char *platform = json_text_at(resumed, "platform");
    const char *outputs = json_text_at(resumed, "outputs");
    json_auto_t *active = runs_list(run->runs, true, INT64_MAX, err);

    if (!active)
        return -1;
    if (!text_equal(platform, run->platform->name) || !outputs)
        return fail(err, "the outputs of run %s are on %s", record_id(resumed), text_or(platform, "another platform"));

    /* The nodes of one job may share a home, and their outputs. */
    for (size_t i = 0; i < json_array_size(active); i++) {
        const json_t *other = json_array_get(active, i);
        bool clashes = run->launch.joining.master ? text_equal(record_id(other), record_id(resumed))
                                                  : text_equal(json_text_at(other, "outputs"), outputs);

        if (clashes && record_is_active(other))
            return fail(err, "run %s is still going; two runs must not write the same outputs", record_id(other));
    }
    return 0;
}

/* Finds the secrets that are missing, and refuses one whose value would be recorded as part of the job. */
static int check_secrets(struct run *run, struct error *err)
{
    struct arena *arena = run->runs->arena;
    const struct job *job = run->launch.job;
    json_auto_t *saved = job_to_json(job);
    const char *settings = json_to_text(arena, json_object_get(saved, "settings"), JSON_COMPACT);

    for (size_t i = 0; i < job->secrets.count; i++) {
        const char *name = job->secrets.items[i];
        const char *value = job_secret(job, run->launch.env, name);
        json_auto_t *as_json = json_from_text(value);
        const char *quoted = json_to_text(arena, as_json, 0);

        if (!value)
            strings_add(arena, &run->facts.missing_secrets, name);
        else if (strlen(value) >= SHORTEST_TELLING_SECRET &&
                 memmem(settings, strlen(settings), quoted + 1, strlen(quoted) - 2))
            return fail(err,
                        "the value of the secret %s is also in the job's arguments or settings, where it would be "
                        "recorded; let the workload read it from $%s",
                        name, name);
    }
    return 0;
}

/* Without an interpreter, or with a key that nothing would honour, there is nothing that could be launched. */
static bool can_be_forced(const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (text_equal(findings->items[i]->cause, "no-python") ||
            text_equal(findings->items[i]->cause, "unsupported-setting"))
            return false;
    return true;
}

static void judge_preflight(struct run *run)
{
    const struct launch *launch = &run->launch;

    run->verdict = diagnose_preflight(&run->facts, &run->findings);
    if (launch->dry_run && launch->resumed_from)
        foresee_resuming(&run->facts, &run->findings);
    run->forced = launch->force && can_be_forced(&run->findings) && findings_overrule(&run->findings);
    if (run->forced)
        run->verdict = VERDICT_UNKNOWN;
}

/* A dry run prints the same each time. */
static void name_run(const struct runs *runs, const json_t *resumed, struct launch *launch)
{
    struct arena *arena = runs->arena;

    launch->id = launch->dry_run ? "dry-run" : random_hex(arena, RECORD_ID_DIGITS);
    launch->resumed_from = resumed ? arena_strdup(arena, record_id(resumed)) : NULL;
    launch->outputs =
        resumed ? json_copy_text_at(arena, resumed, "outputs") : home_outputs(arena, runs->home, launch->id);
}

int run_prepare(const struct runs *runs, const char *platform, const struct launch *asked, const json_t *resumed,
                struct run *run, struct error *err)
{
    struct arena *arena = runs->arena;
    struct launch *launch = &run->launch;

    *run = (struct run){
        .runs = runs,
        .platform = platform_find(platform, err),
        .launch = *asked,
        .nonce = asked->dry_run ? DRY_RUN_NONCE : random_hex(arena, NONCE_DIGITS),
        .facts = {.job = asked->job, .contents = &run->contents, .cpu = asked->cpu, .verify = asked->verify},
        .findings = {.arena = arena, .catalog = runs->catalog},
    };
    launch->deployment = NULL;
    if (!run->platform || (resumed && check_resumed(run, resumed, err) < 0))
        return -1;

    /* Before the survey, which may write in the home. */
    if (!launch->dry_run && (store_is_newer(runs->home, err) || !(run->signs = signs_load(arena, runs->catalog, err))))
        return -1;

    launch->catalog = runs->catalog;
    launch->contents = &run->contents;
    launch->deployment = must_have(asked->deployment ? json_deep_copy(asked->deployment) : json_object());
    if (!launch->id)
        name_run(runs, resumed, launch);
    launch->home = runs->home;
    launch->folder = home_run_folder(arena, runs->home, launch->id);

    if (check_secrets(run, err) < 0 || job_contents_read(arena, launch->job, launch->env, &run->contents, err) < 0 ||
        job_model(arena, launch->job, runs->catalog, launch->env, &run->facts.model, err) < 0 ||
        run->platform->survey(arena, launch, &run->facts, err) < 0 ||
        swift_prepare(arena, launch, &run->facts, &run->findings, err) < 0)
        return -1;
    if (launch->joining.master && launch->hosting.joins)
        return fail(err, "%s joins the nodes itself; leave out --node-rank and --master", platform);
    if (launch->keep && !run->platform->keeps)
        strings_add(arena, &run->facts.ignored, arena_printf(arena, "--keep does nothing with --on %s", platform));
    run->facts.has_all_logs = launch->hosting.joins;
    run->facts.gpus = launch->gpus;
    run->facts.own_node = launch->joining.node;
    if (launch->job->kind == JOB_VERIFY && speeds_load(arena, runs->catalog, launch->cpu, &run->facts.speeds, err) < 0)
        return -1;
    steps_plan(arena, &run->facts);
    if (launch->job->kind == JOB_BENCH && bench_plan(runs, &run->facts, err) < 0)
        return -1;
    judge_preflight(run);
    return 0;
}

void run_free(struct run *run)
{
    json_decref(run->launch.deployment);
}

json_t *run_preview(const struct run *run, const char **submission)
{
    json_auto_t *plan = plan_attempt(run, 1, 0);
    const struct attempt attempt = {.number = 1, .plan = plan};
    json_t *preview = must_have(json_object());

    json_put_text(preview, "verdict", verdict_name(run->verdict));
    json_put(preview, "findings", findings_to_json(&run->findings));
    json_put(preview, "forced", json_boolean(run->forced));
    json_put_text(preview, "name", run->launch.job->name);
    json_put_text(preview, "kind", job_kind_name(run->launch.job->kind));
    json_put_text(preview, "level", level_name(run->launch.job->level));
    json_put_text(preview, "platform", run->platform->name);
    json_put_text(preview, "job_fingerprint", run->contents.fingerprint);
    json_put_text(preview, "python", run->facts.surveyed ? run->facts.surveyed->stack.python : NULL);
    *submission = run->platform->render(run->runs->arena, &run->launch, &attempt);
    json_put_text(preview, "submission", *submission);
    return preview;
}
