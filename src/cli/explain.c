#include "cli/commands.h"

#include "base/json.h"
#include "base/stream.h"
#include "diagnose/diagnose.h"
#include "diagnose/explain.h"
#include "platform/survey.h"
#include "record/allocations.h"
#include "report/causes.h"
#include "report/verdict.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static int refuse_cause(struct arena *arena, const struct table *causes, const char *cause, struct error *err)
{
    struct strings known = {0};

    for (size_t row = 0; row < causes->count; row++)
        strings_add(arena, &known, text_or(table_cell(causes, row, "cause"), ""));
    const char *nearest = text_nearest(cause, &known);
    return fail(err, "there is no cause '%s'; %s", cause,
                nearest ? arena_printf(arena, "did you mean %s?", nearest) : "`rocready explain --causes` lists them");
}

static int show_causes(const struct cli *cli, const struct catalog *catalog, struct error *err)
{
    const char *only = cli_value(cli, "cause");
    json_auto_t *answer = json_pack("{so}", "causes", causes_to_json(catalog, only));
    const json_t *causes = json_object_get(answer, "causes");

    if (json_array_size(causes) == 0)
        return refuse_cause(cli->arena, &catalog->causes, text_or(only, ""), err);
    if (only)
        cli_ignore(cli, "causes", "with --cause");
    cli_ignore(cli, "root", "with --cause or --causes");
    cli_ignore(cli, "python", "with --cause or --causes");
    if (cli->operands.count)
        cli_warn(cli, only ? "--cause reads no log" : "--causes reads no log; to describe one cause, use --cause ID");
    if (!cli_printed_json(cli, answer))
        print_text(&cli->out, STYLE_PLAIN, "%s", causes_to_markdown(cli->arena, causes, !only));
    return 0;
}

/* What can be read of a damaged file is still explained. */
static int read_file(const char *path, struct log_reader *reader, struct findings *remarks, struct error *err)
{
    bool is_input = text_equal(path, "-");
    const char *name = is_input ? "the input" : path;
    cleanup_fd int fd = is_input ? -1 : open(path, O_RDONLY | O_CLOEXEC);

    if (!is_input && fd < 0)
        return fail_errno(err, "cannot open %s", path);
    if (stream_text(is_input ? STDIN_FILENO : fd, log_reader_feed, reader, err) < 0) {
        error_prefix(err, "%s", name);
        if (!log_reader_was_fed(reader))
            return -1;
        findings_add(remarks, "log-incomplete", "%s", err->message)->fix = "The cause may be in the part that is lost.";
    } else if (!log_reader_was_fed(reader)) {
        findings_add(remarks, "log-incomplete", "%s is empty", name)->fix =
            "Programs print their errors to stderr: put `2>&1` before the pipe, or after the file's name.";
    }
    return 0;
}

static void ignore_note(UNUSED void *context, UNUSED const char *text)
{
}

/* A run was judged when it ended, with evidence that its log alone does not have. */
static int read_run(const struct cli *cli, struct log_reader *reader, struct findings *recorded, json_t *answer,
                    struct error *err)
{
    const struct run_sink sink = {log_reader_feed, ignore_note, reader};
    struct runs runs;
    json_auto_t *named = cli_find_run(cli, &runs, err);
    json_auto_t *member = record_failed_member(named) ? runs_find(&runs, record_failed_member(named), err) : NULL;
    const json_t *record = member ? member : named; /* a campaign's own log has only notes */
    const char *operand = cli_operand(cli, 0);

    if (!record && operand && file_is_folder(operand))
        return fail(err, "%s: it cannot be read: %s", operand, strerror(EISDIR));
    if (!record)
        return operand ? fail_context(err, "there is no file %s", operand) : -1;
    json_put_text(answer, "id", record_id(record));
    json_put(answer, "rehearsal", json_boolean(record_is_rehearsal(record)));
    findings_from_json(recorded, json_object_get(record, "findings"));
    return runs_show_log(&runs, record, (struct log_options){0}, &sink, err);
}

/* A log usually comes from somewhere else, so no machine is looked at unless it is named. */
static int read_machine(const struct cli *cli, struct source *source, struct findings *machine,
                        struct log_context *context, struct error *err)
{
    struct node_facts node = {0};

    if (!cli_flag(cli, "root"))
        return cli_flag(cli, "python") ? fail(err, "--python needs --root; this machine is --root /") : 0;
    if (survey_node(cli->arena, source, cli_value(cli, "python"), &cli->env, &node, err) < 0)
        return -1;
    context->machine_was_read = diagnose_machine(&node, machine) != VERDICT_UNKNOWN;
    context->places = machine->places;
    return 0;
}

/* With no operand, it is the input if something is piped or redirected there, else the newest run. */
static const char *file_to_read(const struct cli *cli)
{
    const char *operand = cli_operand(cli, 0);

    if (!operand)
        return fd_has_input(STDIN_FILENO) ? "-" : NULL;
    /* A run is often named after its folder. */
    bool is_file = file_exists(operand) && !file_is_folder(operand);
    return text_equal(operand, "-") || is_file || strchr(operand, '/') ? operand : NULL;
}

static int explain(struct cli *cli, struct error *err)
{
    cleanup_source struct source source = SOURCE_CLOSED;
    json_auto_t *answer = json_object();

    if (cli_open_source(cli, &source, err) < 0)
        return -1;
    if (cli_flag(cli, "cause") || cli_flag(cli, "causes"))
        return show_causes(cli, source.catalog, err);

    struct findings findings = {.arena = cli->arena, .catalog = source.catalog};
    struct findings machine = findings;
    struct findings recorded = findings;
    struct findings remarks = findings;
    struct log_context context = {.findings = &machine};
    struct signs *signs = signs_load(cli->arena, source.catalog, err);
    if (!signs || read_machine(cli, &source, &machine, &context, err) < 0)
        return -1;

    struct log_reader *reader = log_reader_new(cli->arena, signs, 0);
    const char *path = file_to_read(cli);
    if ((path ? read_file(path, reader, &remarks, err) : read_run(cli, reader, &recorded, answer, err)) < 0)
        return -1;
    context.rehearsal = json_is_true(json_object_get(answer, "rehearsal"));
    if (path)
        diagnose_log(signs, log_reader_sightings(reader), &context, &findings);
    else
        diagnose_recorded(signs, log_reader_sightings(reader), &context, &recorded, &findings);
    findings_extend(&findings, &remarks);

    json_put(answer, "findings", findings_to_json(&findings));
    if (!cli_printed_json(cli, answer))
        report_explanation(&cli->out, answer);
    return 0;
}

static const struct option options[] = {
    {"root", 0, "DIR|SNAPSHOT", "the tree or snapshot of the machine that the log came from; / is this one"},
    {"python", 0, "PATH", "with --root, the interpreter or virtual environment that it ran in"},
    {"cause", 0, "ID", "instead, describe this cause"},
    {"causes", 0, NULL, "instead, describe them all"},
    {0},
};

const struct cli_command command_explain = {
    .name = "explain",
    .summary = "name the cause of a failure, from its log",
    .usage = "[LOG | - | RUN]",
    .about =
        "Names the root cause of a failure, quotes the line that shows it, and gives the fix. LOG is any text that "
        "a workload, pip, Docker, kubectl or the kernel printed, plain or in gzip. With nothing named, it reads a "
        "pipe if there is one, and otherwise the newest run's log.",
    .options = options,
    .most_operands = 1,
    .run = explain,
};
