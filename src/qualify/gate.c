#include "qualify/gate.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/utf8.h"
#include "diagnose/diagnose.h"
#include "job/salad.h"
#include "qualify/compare.h"
#include "qualify/past.h"
#include "qualify/pinning.h"
#include "record/allocations.h"
#include "record/portable.h"
#include "record/proof.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_VALUE = 200, MOST_SKEW_MS = 10 * 60 * 1000 };

struct gate {
    struct arena *arena;
    const struct job *job;
    const struct job_contents *contents;
    json_t **runs; /* of this job, last first; ends with NULL */
    struct findings findings;
    struct strings untracked;
    bool qualified;         /* only a qualification will do */
    struct strings classes; /* of SaladCloud's GPUs, that the job names */
};

enum fit { FIT_YES, FIT_NO, FIT_UNKNOWN };

/* Whether the run was on the GPU model that the job now asks for. */
static enum fit fit_of(const struct gate *gate, const json_t *record)
{
    const char *model = gate->job->gpu_model;
    const char *asked_then = json_text_at(record_settings(record), "gpu_model");
    struct strings names = record_gpu_names(gate->arena, record);
    size_t fitting = 0;
    size_t others = 0;

    if (!model)
        return FIT_YES;
    for (size_t i = 0; i < names.count; i++) {
        bool fits = gpu_name_has_model(gate->arena, names.items[i], model);

        fitting += fits;
        /* "AMD Radeon Graphics" could be anything. */
        others += !fits && strpbrk(names.items[i], "0123456789");
    }
    /* A qualification tries each class apart. */
    if (fitting && (fitting == names.count || record_is_qualification(record)))
        return FIT_YES;
    if (others && others == names.count)
        return FIT_NO;
    if (names.count == 0 && asked_then && !gpu_name_has_model(gate->arena, asked_then, model) &&
        !gpu_name_has_model(gate->arena, model, asked_then))
        return FIT_NO;
    return FIT_UNKNOWN;
}

static bool has_failed(const json_t *record)
{
    return record_failure(record).cause != NULL;
}

/* Why a failure says nothing of this job on these GPUs, or NULL if it does. In doubt, it does. */
static const char *excuse_for(const struct gate *gate, const json_t *record)
{
    static const char *const never_tried[] = {"no-amd-gpu", "not-enough-gpus", "wrong-gpu-model", "missing-secret"};
    struct failure failure = record_failure(record);

    if (!record_is_of_workload(record) || record_is_rehearsal(record))
        return arena_printf(gate->arena, "it %s", record_flaw(record));
    /* A workload's own log can name these too, as when it asks for a GPU that the job did not. */
    if (failure.before_workload && (TEXT_AMONG(never_tried, failure.cause) || cause_is_lack_of_machine(failure.cause)))
        return "it was not given what the job asks for";
    return fit_of(gate, record) == FIT_NO ? arena_printf(gate->arena, "it was not on %s", gate->job->gpu_model) : NULL;
}

static const char *name_run(struct arena *arena, const json_t *record)
{
    return arena_printf(arena, "run %s of %.10s", record_id(record), record_time(record));
}

/* "run 0123456789ab of 2026-01-31 failed on AMD Instinct MI300X [out-of-memory]" */
static const char *tell_of(struct arena *arena, const json_t *record)
{
    struct strings names = record_gpu_names(arena, record);
    bool rehearsal = record_is_rehearsal(record);
    const char *where =
        names.count && !rehearsal ? arena_printf(arena, " on %s", strings_join(arena, &names, " and ")) : "";

    if (has_failed(record))
        return arena_printf(arena, "%s failed%s [%s]", name_run(arena, record), where, record_failure(record).cause);
    if (record_flaw(record))
        return arena_printf(arena, "%s %s", name_run(arena, record), record_flaw(record));
    return arena_printf(arena, "%s passed%s", name_run(arena, record), where);
}

static void check_job(struct gate *gate)
{
    const char *image = gate->job->image;
    enum pinning pinning = image ? image_pinning(gate->arena, image) : PINNED_BY_DIGEST;

    for (size_t i = 0; i < gate->contents->problems.count; i++)
        findings_add(&gate->findings, "missing-file", "%s", gate->contents->problems.items[i]);
    for (size_t i = 0; i < gate->untracked.count; i++)
        finding_cite(findings_add(&gate->findings, "untracked-code", "the gate cannot see changes to untracked code"),
                     "%s", gate->untracked.items[i]);
    if (pinning == PINNED_BY_NOTHING)
        findings_add(&gate->findings, "unpinned-image", "the image %s has neither a version nor a digest", image);
    if (pinning == PINNED_BY_TAG)
        findings_add(&gate->findings, "image-tag-only", "the image is pinned by its tag, which its publisher can move");
}

/* By a clock that was wrong. Taken on its word, such a pass would outlast every failure. */
static bool is_dated_ahead(const json_t *record)
{
    return timestamp_parse(record_time(record)).value > timestamp_now_ms() + MOST_SKEW_MS;
}

static void add_failure(struct gate *gate, const json_t *failure, const json_t *pass)
{
    struct finding *finding = findings_add(&gate->findings, "failed-since", "this job has failed since it last passed");

    if (finding->evidence.count == 0) {
        finding_cite(finding, "%s", tell_of(gate->arena, pass));
        if (is_dated_ahead(pass))
            finding_cite(finding, "that time has not come yet, so no failure is known to be earlier");
        finding->fix = arena_printf(gate->arena, "`rocready diff %s %s` shows what changed. %s", record_id(pass),
                                    record_id(failure), text_or(finding->fix, ""));
    }
    finding_cite(finding, "%s: %s", tell_of(gate->arena, failure), record_failure(failure).summary);
}

static void add_doubt(struct gate *gate, const json_t *record, const char *excuse)
{
    finding_cite(findings_add(&gate->findings, "not-counted", "runs that did not pass are not held against this job"),
                 "%s%s%s", tell_of(gate->arena, record), excuse ? ", but " : "", text_or(excuse, ""));
}

static bool passed_later_on_its_gpus(const struct gate *gate, json_t *const *failure)
{
    struct strings failed_on = record_gpu_names(gate->arena, *failure);

    for (json_t **run = gate->runs; run < failure; run++) {
        struct strings names = record_gpu_names(gate->arena, *run);

        if (!record_flaw(*run) &&
            text_equal(strings_join(gate->arena, &names, ","), strings_join(gate->arena, &failed_on, ",")))
            return true;
    }
    return failed_on.count == 0;
}

static void check_other_runs(struct gate *gate, json_t *const *pass)
{
    for (json_t **run = gate->runs; *run; run++) {
        const char *excuse = has_failed(*run) ? excuse_for(gate, *run) : NULL;
        bool counts = has_failed(*run) && !excuse;
        bool cut_short = !text_equal(json_text_at(*run, "state"), run_state_name(RUN_FINISHED));

        if (counts && (run < pass || is_dated_ahead(*pass)))
            add_failure(gate, *run, *pass);
        else if (run < pass && (excuse || (cut_short && !record_is_rehearsal(*run))))
            add_doubt(gate, *run, excuse);
        else if (counts && !passed_later_on_its_gpus(gate, run))
            add_doubt(gate, *run, "the job has passed on other GPUs since");
    }
}

static const char *describe_difference(struct arena *arena, const json_t *change)
{
    const char *name = json_text_at(change, "name");
    const char *then = json_text_at(change, "a");
    const char *now = json_text_at(change, "b");

    if (change_is_in(change, SECTION_FILES))
        return arena_printf(arena, "%s %s", name, !then ? "is new" : now ? "has changed" : "is gone");
    return arena_printf(arena, "%s was %s, and is now %s", name,
                        utf8_shorten(arena, text_or(then, "not set"), LONGEST_VALUE),
                        utf8_shorten(arena, text_or(now, "not set"), LONGEST_VALUE));
}

static void add_differences(struct gate *gate, const struct past *past)
{
    struct finding *finding =
        findings_add(&gate->findings, "job-changed", "this job differs from the nearest pass, %s (%s)",
                     name_run(gate->arena, past->nearest), text_or(json_text_at(past->nearest, "name"), "?"));

    if (gate->contents->git_problem)
        finding_cite(finding, "git is missing here or refuses this folder, so the files that it tracks are not known");
    for (size_t i = 0; i < json_array_size(past->differences); i++)
        finding_cite(finding, "%s", describe_difference(gate->arena, json_array_get(past->differences, i)));
    if (json_array_size(past->differences) == 0)
        finding_cite(finding, "the difference is in a path or a credential, which a records file does not keep");
}

static void add_no_pass(struct gate *gate, const struct strings *sources)
{
    struct finding *finding = findings_add(&gate->findings, "not-validated", "this job has no pass on %s",
                                           text_or(gate->job->gpu_model, "AMD GPUs"));

    for (json_t **run = gate->runs; *run; run++)
        finding_cite(finding, "%s", tell_of(gate->arena, *run));
    if (!*gate->runs)
        finding_cite(finding, "no run of it is in %s", strings_join(gate->arena, sources, " or "));
}

/* Last first. Of two that ended together, a failure is taken for the later. */
static int compare_runs(const void *a, const void *b)
{
    const json_t *one = *(json_t *const *)a;
    const json_t *other = *(json_t *const *)b;
    int order = strcmp(record_time(other), record_time(one));

    if (order == 0)
        order = has_failed(other) - has_failed(one);
    return order ? order : strcmp(record_id(one), record_id(other));
}

static json_t **in_order(struct arena *arena, json_t *runs)
{
    json_t **list = arena_alloc(arena, json_object_size(runs) + 1, sizeof *list);
    size_t count = 0;
    const char *likeness;
    json_t *record;

    json_object_foreach (runs, likeness, record)
        list[count++] = record;
    qsort(list, count, sizeof *list, compare_runs);
    return list;
}

static void add_no_qualification(struct gate *gate, const char *gpu_class)
{
    struct finding *finding =
        findings_add(&gate->findings, "not-qualified", "this job has passed, but is not qualified%s%s",
                     gpu_class ? " on " : "", text_or(gpu_class, ""));

    for (json_t **run = gate->runs; *run; run++)
        if (record_is_qualification(*run))
            finding_cite(finding, "%s", tell_of(gate->arena, *run));
}

static json_t **find_qualification(struct gate *gate, const char *gpu_class)
{
    json_t **run = gate->runs;

    while (*run && (!record_is_qualification(*run) || record_flaw(*run) || fit_of(gate, *run) != FIT_YES ||
                    (gpu_class && !allocations_coverage(gate->arena, record_allocations(*run), gpu_class).reallocated)))
        run++;
    if (!*run)
        add_no_qualification(gate, gpu_class);
    return run;
}

/* A job's classes are no part of its fingerprint, and each needs a qualification. Failures count from the oldest. */
static json_t **find_qualifications(struct gate *gate)
{
    json_t **oldest = find_qualification(gate, NULL);

    if (!*oldest ||
        (!text_equal(gate->job->platform, "salad") && !text_equal(json_text_at(*oldest, "platform"), "salad")))
        return oldest;
    for (size_t i = 0; i < gate->classes.count; i++) {
        json_t **found = find_qualification(gate, gate->classes.items[i]);

        oldest = found > oldest ? found : oldest;
    }
    return oldest;
}

static json_t *judge(struct gate *gate, const struct past *past, const struct strings *sources)
{
    json_t **pass = gate->runs;
    bool passed_anywhere = false;

    for (; *pass && (record_flaw(*pass) || fit_of(gate, *pass) != FIT_YES); pass++)
        passed_anywhere |= !record_flaw(*pass);

    bool has_changed = !*pass && !passed_anywhere && past->nearest;
    check_job(gate);
    if (has_changed)
        add_differences(gate, past);
    if (!*pass && (!has_changed || *gate->runs))
        add_no_pass(gate, sources);
    if (*pass && gate->qualified)
        pass = find_qualifications(gate);
    if (*pass)
        check_other_runs(gate, pass);

    json_t *answer = must_have(json_object());
    json_put_text(answer, "verdict", verdict_name(findings_first_error(&gate->findings) ? VERDICT_FAIL : VERDICT_PASS));
    json_put(answer, "findings", findings_to_json(&gate->findings));
    json_put_text(answer, "name", gate->job->name);
    json_put_text(answer, "job_fingerprint", gate->contents->fingerprint);
    json_put_text(answer, "gpu_model", gate->job->gpu_model);
    json_put(answer, "passed", *pass ? record_portable(*pass) : json_null());
    json_put(answer, "nearest", has_changed ? record_portable(past->nearest) : json_null());
    json_put(answer, "differences", has_changed ? json_incref(past->differences) : json_array());
    json_put(answer, "sources", json_from_strings(sources));
    return answer;
}

/* In the form that an exported record would give it, so that the two can be compared. */
static json_t *describe_job(const struct job *job, const struct job_contents *contents)
{
    json_auto_t *asked = json_pack("{so ss so}", "name", json_from_text(job->name), "job_fingerprint",
                                   contents->fingerprint, "job", job_to_json(job));

    json_put(json_object_get(asked, "job"), "files", job_contents_to_json(contents));
    return record_portable(asked);
}

json_t *gate_ask(const struct runs *runs, const struct job *job, const struct strings *files, bool qualified,
                 struct error *err)
{
    const struct strings *env = runs->env;
    struct arena *arena = runs->arena;
    const char *beside = path_join(arena, job->folder, RECORDS_FILE_NAME);
    struct strings sources = {0};
    struct job_contents contents;
    struct salad_settings salad;

    if (job_contents_read(arena, job, env, &contents, err) < 0 ||
        salad_settings_read(arena, qualified ? job : NULL, &salad, err) < 0)
        return NULL;

    json_auto_t *asked = describe_job(job, &contents);
    cleanup_past struct past past = past_begin(arena, asked);

    strings_extend(arena, &sources, files);
    if (files->count == 0 && file_exists(beside))
        strings_add(arena, &sources, beside);
    for (size_t i = 0; i < sources.count; i++)
        if (past_read_file(&past, sources.items[i], err) < 0)
            return NULL;
    if (files->count == 0) {
        if (past_read_store(&past, runs->home, err) < 0)
            return NULL;
        strings_add(arena, &sources, runs->home);
    }

    struct gate gate = {arena,
                        job,
                        &contents,
                        in_order(arena, past.runs),
                        {.arena = arena, .catalog = runs->catalog},
                        job_untracked_code(arena, job, &contents, env),
                        qualified,
                        salad.gpu_classes};
    return judge(&gate, &past, &sources);
}
