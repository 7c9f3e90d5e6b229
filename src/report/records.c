#include "report/records.h"

#include "base/clock.h"
#include "base/utf8.h"
#include "diagnose/findings.h"
#include "qualify/traits.h"
#include "record/allocations.h"
#include "record/proof.h"
#include "report/allocations.h"
#include "report/benchmarks.h"
#include "report/figures.h"
#include "report/verdict.h"
#include "report/verify.h"

#include <time.h>

enum { NAME_COLUMNS = 24 };

const char *record_verdict_meaning(const json_t *record)
{
    enum verdict verdict = verdict_from_name(json_text_at(record, "verdict"));

    if (record_is_active(record))
        return "the run has not ended";
    if (verdict == VERDICT_PASS && record_is_qualification(record))
        return "the job passed on every machine, and after a reallocation";
    if (verdict == VERDICT_PASS && !text_equal(record_kind(record), "run"))
        return "the GPUs gave the right answers";
    if (verdict == VERDICT_PASS)
        return "the GPUs gave the right answers, and the workload succeeded";
    return verdict == VERDICT_REHEARSED ? "it works on CPUs; no AMD GPU was tested" : NULL;
}

void report_result(const struct printer *printer, const json_t *record)
{
    report_allocations(printer, record);
    report_verification(printer, record);
    report_figures_briefly(printer, record);
    report_benchmarks(printer, record);
    report_verdict(printer, record, record_verdict_meaning(record));
    print_text(printer, STYLE_PLAIN, "record:  %s\n", record_id(record));
}

static const char *minute_of(struct arena *arena, const char *timestamp, bool utc)
{
    struct number milliseconds = timestamp_parse(timestamp);
    time_t seconds = milliseconds.value / 1000;
    struct tm parts;
    char text[32];

    if (!milliseconds.known || !(utc ? gmtime_r : localtime_r)(&seconds, &parts))
        return NULL;
    return arena_copy(arena, text, strftime(text, sizeof text, "%Y-%m-%d %H:%M", &parts));
}

/* So far, if the run has not ended. */
static const char *elapsed(struct arena *arena, const json_t *record)
{
    struct number from = timestamp_parse(json_text_at(record, "created_at"));
    struct number to =
        timestamp_parse(record_is_active(record) ? timestamp_now(arena) : json_text_at(record, "finished_at"));

    return from.known && to.known && to.value >= from.value ? format_duration(arena, to.value - from.value) : NULL;
}

struct grid runs_to_grid(struct arena *arena, const json_t *records, bool utc)
{
    static const char *const headings[] = {"ID", "NAME", "ON", "STARTED", "TIME", "STATE", "VERDICT", "CAUSE"};
    struct grid grid = {.arena = arena, .columns = COUNT_OF(headings)};

    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, STYLE_BOLD, headings[i]);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        const char *name = utf8_shorten(arena, text_or(json_text_at(record, "name"), ""), NAME_COLUMNS);
        bool active = record_is_active(record);

        grid_add(&grid, STYLE_PLAIN, record_id(record));
        grid_add(&grid, STYLE_PLAIN,
                 record_is_qualification(record) ? arena_printf(arena, "%s (qualify)", name) : name);
        grid_add(&grid, STYLE_PLAIN, json_text_at(record, "platform"));
        grid_add(&grid, STYLE_PLAIN, minute_of(arena, json_text_at(record, "created_at"), utc));
        grid_add(&grid, STYLE_PLAIN, elapsed(arena, record));
        grid_add(&grid, STYLE_PLAIN, json_text_at(record, "state"));
        grid_add(&grid, active ? STYLE_PLAIN : verdict_style(record), active ? NULL : json_text_at(record, "verdict"));
        grid_add(&grid, STYLE_PLAIN, record_cause(record));
    }
    return grid;
}

void report_runs(const struct printer *printer, const json_t *records)
{
    cleanup_arena struct arena arena = {0};
    const struct grid grid = runs_to_grid(&arena, records, false);

    print_grid(printer, &grid);
}

void report_waiting(const struct printer *printer, const json_t *record)
{
    const char *why = json_text_at(json_object_get(record, "deployment"), "waiting");

    if (why && record_is_active(record))
        print_text(printer, STYLE_PLAIN, "%s waits, since %s\n", record_id(record), why);
}

/* Any JSON value on one line, or NULL for one that says nothing. */
static const char *describe(struct arena *arena, json_t *value)
{
    struct strings parts = {0};
    const char *key;
    json_t *member;

    if (!value || json_is_null(value))
        return NULL;
    if (json_is_string(value))
        return json_string_value(value);
    if (json_is_array(value)) {
        parts = json_to_strings(arena, value);
        return parts.count ? shell_join(arena, &parts) : NULL;
    }
    if (!json_is_object(value))
        return json_to_text(arena, value, JSON_COMPACT);
    json_object_foreach (value, key, member)
        strings_add(arena, &parts, arena_printf(arena, "%s=%s", key, text_or(describe(arena, member), "")));
    return parts.count ? strings_join(arena, &parts, ", ") : NULL;
}

/* Pairs of label and key, ending with NULL. */
static void add_fields(struct grid *grid, const json_t *object, const char *const *fields)
{
    for (; *fields; fields += 2)
        grid_add_field(grid, STYLE_DIM, fields[0], describe(grid->arena, json_object_get(object, fields[1])));
}

static const char *describe_gpu(struct arena *arena, const json_t *gpu)
{
    const json_t *checks = json_object_get(gpu, "checks");
    struct number memory = json_number_at(gpu, "memory_bytes");
    const char *facts[] = {json_text_at(gpu, "name"), json_text_at(gpu, "gfx"),
                           memory.known ? format_size(arena, memory.value) : NULL, json_text_at(gpu, "pci_address")};
    const json_t *failed = gpu_failed_step(gpu);
    const json_t *last = failed ? failed : json_array_get(checks, json_array_size(checks) - 1);
    struct strings parts = {0};

    for (size_t i = 0; i < COUNT_OF(facts); i++)
        if (facts[i])
            strings_add(arena, &parts, facts[i]);
    if (!last)
        strings_add(arena, &parts, "not checked");
    else if (text_equal(json_text_at(last, "outcome"), "ok"))
        strings_add(arena, &parts, arena_printf(arena, "%zu checks passed", json_array_size(checks)));
    else
        strings_add(arena, &parts,
                    arena_printf(arena, "%s: %s", text_or(json_text_at(last, "name"), "?"),
                                 text_or(json_text_at(last, "outcome"), "?")));
    return strings_join(arena, &parts, ", ");
}

static void add_node(struct grid *grid, const json_t *record, const json_t *node)
{
    static const char *const fields[] = {
        "  system",  "os",          "  kernel",  "kernel",   "  amdgpu", "driver",    "  container",
        "container", "  glibc",     "glibc",     "  Python", "python",   "  PyTorch", "torch",
        "  build",   "torch_build", "  ROCm",    "rocm",     "  HIP",    "hip",       "  packages",
        "packages",  "  variables", "variables", NULL,
    };
    const json_t *gpus = json_object_get(node, "gpus");
    const json_t *network = json_object_get(node, "network");
    const struct strings notes = json_to_strings(grid->arena, json_object_get(network, "notes"));
    const struct strings binding = json_to_strings(grid->arena, json_object_get(node, "binding"));

    grid_add(grid, STYLE_BOLD,
             arena_printf(grid->arena, "%s %d", node_noun(record), (int)json_number_at(node, "rank").value));
    grid_add(grid, STYLE_PLAIN, json_text_at(node, "host"));
    add_fields(grid, node, fields);
    grid_add_field(grid, STYLE_DIM, "  network", describe(grid->arena, json_object_get(network, "chosen")));
    for (size_t i = 0; i < notes.count; i++)
        grid_add_field(grid, STYLE_DIM, "", notes.items[i]);
    for (size_t i = 0; i < binding.count; i++)
        grid_add_field(grid, STYLE_DIM, arena_printf(grid->arena, "  local rank %zu", i), binding.items[i]);
    for (size_t i = 0; i < json_array_size(gpus); i++)
        grid_add_field(grid, STYLE_DIM, arena_printf(grid->arena, "  %s %zu", device_noun(record), i),
                       describe_gpu(grid->arena, json_array_get(gpus, i)));
}

static void add_attempts(struct grid *grid, const json_t *attempts)
{
    for (size_t i = 0; json_array_size(attempts) > 1 && i < json_array_size(attempts); i++) {
        const json_t *attempt = json_array_get(attempts, i);
        const json_t *first = record_cause(attempt) ? json_array_get(json_object_get(attempt, "findings"), 0) : NULL;

        grid_add_field(grid, STYLE_DIM, arena_printf(grid->arena, "attempt %zu", i + 1),
                       text_or(json_text_at(first, "summary"), json_text_at(attempt, "verdict")));
    }
}

void report_record(const struct printer *printer, const json_t *record)
{
    static const char *const identity[] = {
        "run",       "id",        "name",     "name",         "platform",   "platform", "state",
        "state",     "operator",  "operator", "started",      "created_at", "finished", "finished_at",
        "exit code", "exit_code", "resumes",  "resumed_from", NULL,
    };
    static const char *const settings[] = {
        "image",   "image",   "resources",   "resources",   "env", "env",
        "secrets", "secrets", "application", "application", NULL,
    };
    static const char *const deployment[] = {
        "ran as",   "image", "image digest", "image_digest", "engine", "runtime", "machines",
        "machines", "page",  "url",          "Slurm job",    "job_id", NULL,
    };
    static const char *const places[] = {
        "outputs", "outputs", "log", "log", "job fingerprint", "job_fingerprint", "fingerprint", "fingerprint", NULL,
    };
    cleanup_arena struct arena arena = {0};
    struct grid grid = {.arena = &arena, .columns = 2};
    const json_t *job = json_object_get(record, "job");
    const json_t *nodes = json_object_get(record, "nodes");

    add_fields(&grid, record, identity);
    grid_add_field(&grid, STYLE_DIM, "job file", json_text_at(job, "file"));
    grid_add_field(&grid, STYLE_DIM, "folder", json_text_at(job, "workdir"));
    grid_add_field(&grid, STYLE_DIM, "command",
                   describe(&arena, json_object_get(json_object_get(record, "launch"), "command")));
    add_fields(&grid, json_object_get(job, "settings"), settings);
    add_fields(&grid, json_object_get(record, "deployment"), deployment);
    add_fields(&grid, record, places);
    add_attempts(&grid, json_object_get(record, "attempts"));
    for (size_t i = 0; i < json_array_size(nodes); i++)
        add_node(&grid, record, json_array_get(nodes, i));
    figures_add_rows(&grid, record);
    print_grid(printer, &grid);
    print_text(printer, STYLE_PLAIN, "\n");
    report_allocations(printer, record);
    report_verification(printer, record);
    report_benchmarks(printer, record);
    report_verdict(printer, record, record_verdict_meaning(record));
}
