#include "report/page/page.h"

#include "base/utf8.h"
#include "qualify/traits.h"
#include "record/allocations.h"
#include "record/portable.h"
#include "record/proof.h"
#include "report/allocations.h"
#include "report/records.h"
#include "report/verdict.h"

enum { LONGEST_HEADLINE = 48 };

enum style page_gpu_style(const json_t *gpu)
{
    if (gpu_failed_step(gpu))
        return STYLE_RED;
    return json_array_size(json_object_get(gpu, "checks")) ? STYLE_GREEN : STYLE_DIM;
}

static const char *describe_devices(struct arena *arena, const json_t *record)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct strings names = record_gpu_names(arena, record);
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(nodes); i++)
        count += json_array_size(json_object_get(json_array_get(nodes, i), "gpus"));
    if (count == 0)
        return NULL;
    if (record_is_rehearsal(record))
        return arena_printf(arena, "%zu CPU process%s", count, count == 1 ? "" : "es");
    if (names.count > 1)
        return arena_printf(arena, "%zu GPUs of %zu models", count, names.count);
    return arena_printf(arena, "%zu × %s", count, names.items[0]);
}

static void add_headlines(struct outline *outline, const json_t *record, const struct traits *traits)
{
    static const char *const shown[] = {
        "runs", "nodes", "ROCm", "PyTorch", "whole run", "latency, p99", "requests a second", "transport"};
    struct block *headlines = outline_add(outline, BLOCK_HEADLINES, NULL);

    block_field(headlines, record_is_qualification(record) ? "devices of all the runs" : "devices",
                describe_devices(outline->arena, record));
    for (const struct trait *trait = traits->items; trait < traits->items + traits->count; trait++) {
        bool wanted = TEXT_AMONG(shown, trait->name) && trait->section != SECTION_JOB &&
                      trait->section != SECTION_FILES && trait->section != SECTION_RESULT;

        if (wanted && !(text_equal(trait->name, "nodes") && text_equal(trait->text, "1")))
            block_field(headlines, trait->name, utf8_shorten(outline->arena, trait->text, LONGEST_HEADLINE));
    }
}

static void add_findings(struct outline *outline, const json_t *record)
{
    const json_t *findings = json_object_get(record, "findings");

    outline_add(outline, BLOCK_SECTION, "Findings");
    for (size_t i = 0; i < json_array_size(findings); i++)
        outline_add(outline, BLOCK_FINDING, NULL)->finding = json_array_get(findings, i);
    if (json_array_size(findings) == 0)
        outline_add(outline, BLOCK_TEXT, NULL)->text = record_is_active(record) ? "None so far." : "None.";
}

static void add_allocations(struct outline *outline, const json_t *record)
{
    const struct grid grid = allocations_to_grid(outline->arena, record);

    if (grid.count == 0)
        return;
    outline_add(outline, BLOCK_SECTION, "Allocations");
    outline_add(outline, BLOCK_TABLE, NULL)->grid = grid;
}

static struct block *add_traits(struct outline *outline, const char *title, const struct traits *traits,
                                enum section section)
{
    struct block *fields = outline_add(outline, BLOCK_FIELDS, title);

    for (size_t i = 0; i < traits->count; i++)
        if (traits->items[i].section == section)
            block_field(fields, traits->items[i].name, traits->items[i].text);
    return fields;
}

static void add_compatibility(struct outline *outline, const json_t *record, const struct traits *traits)
{
    outline_add(outline, BLOCK_SECTION, "Compatibility set");
    add_traits(outline, "Hardware", traits, SECTION_HARDWARE);
    add_traits(outline, "Software", traits, SECTION_STACK);
    add_traits(outline, "Job", traits, SECTION_JOB);

    struct block *digests = outline_add(outline, BLOCK_FIELDS, "Fingerprints");
    block_field(digests, "the job", json_text_at(record, "job_fingerprint"));
    block_field(digests, "the whole set", json_text_at(record, "fingerprint"));
    digests->text = "The verdict speaks for this set alone. If any of it changes, the job has to run again.";
}

static const char *describe_run(struct arena *arena, const json_t *record)
{
    const char *kind = record_kind(record);
    const char *level = json_text_at(record, "level");
    const char *operator_name = json_text_at(record, "operator");
    const char *started = text_or(json_text_at(record, "created_at"), "");

    return arena_printf(arena, "Run %s%s, on %s, started %s UTC%s%s", record_id(record),
                        text_equal(kind, "run")
                            ? ""
                            : arena_printf(arena, " of %s%s%s", kind, level ? " at level " : "", text_or(level, "")),
                        text_or(json_text_at(record, "platform"), "?"),
                        text_replace(arena, arena_printf(arena, "%.16s", started), "T", " "),
                        operator_name ? " by " : "", text_or(operator_name, ""));
}

/* A page is read by someone who did not see the run, so every verdict gets its reason. */
static const char *explain_verdict(struct arena *arena, const json_t *record)
{
    const json_t *cause = json_array_get(json_object_get(record, "findings"), 0);
    const char *meaning = record_verdict_meaning(record);

    if (meaning && record_was_forced(record))
        return arena_printf(arena, "%s; an error of the preflight was overruled", meaning);
    if (meaning)
        return meaning;
    if (record_cause(record))
        return json_text_at(cause, "summary");
    if (!text_equal(json_text_at(record, "state"), "finished"))
        return arena_printf(arena, "the run was %s before it could be judged",
                            text_or(json_text_at(record, "state"), "lost"));
    return json_is_true(json_object_get(record, "checks_skipped")) ? "the checks were skipped" : "evidence is missing";
}

struct outline page_of_record(struct arena *arena, const json_t *record, const char *log_end, json_t **shown)
{
    json_auto_t *whole = must_have(json_deep_copy(record));

    json_put_text(whole, "log_end", log_end);
    record = *shown = record_portable(whole);

    const struct traits traits = traits_of_record(arena, record);
    struct outline outline = {
        .arena = arena,
        .title = text_or(json_text_at(record, "name"), record_id(record)),
        .subtitle = describe_run(arena, record),
        .verdict = text_or(json_text_at(record, "verdict"), "unknown"),
        .verdict_style = verdict_style(record),
        .meaning = explain_verdict(arena, record),
    };

    add_headlines(&outline, record, &traits);
    add_findings(&outline, record);
    add_allocations(&outline, record);
    add_compatibility(&outline, record, &traits);
    page_add_deployment(&outline, record);
    page_add_topology(&outline, record);
    page_add_features(&outline, record);
    page_add_bandwidth(&outline, record);
    page_add_benchmarks(&outline, record);
    page_add_workload(&outline, record);
    page_add_evidence(&outline, record);
    outline_add(&outline, BLOCK_LOG, "The end of the log")->text = json_text_at(record, "log_end");
    add_traits(&outline, "Settings, packages and variables", &traits, SECTION_SETUP)->folded = true;
    add_traits(&outline, "The job's files, with their digests", &traits, SECTION_FILES)->folded = true;
    outline_tidy(&outline);
    return outline;
}

struct outline page_of_runs(struct arena *arena, const json_t *records, bool more)
{
    struct outline outline = {.arena = arena, .title = "Runs"};

    outline.subtitle =
        more ? "The newest first; there are older ones. Times are in UTC." : "The newest first. Times are in UTC.";
    outline_add(&outline, BLOCK_TABLE, NULL)->grid = runs_to_grid(arena, records, true);
    return outline;
}
