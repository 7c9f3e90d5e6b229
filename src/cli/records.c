#include "cli/commands.h"

#include "base/json.h"
#include "job/contents.h"
#include "qualify/transfer.h"
#include "report/page/page.h"
#include "report/records.h"
#include "run/log_end.h"

enum { DEFAULT_LIMIT = 100, LOG_LINES = 40 };

enum format { FORMAT_TEXT, FORMAT_JSON, FORMAT_MARKDOWN, FORMAT_HTML, FORMAT_UNKNOWN };

static int choose_format(const struct cli *cli, enum format *format, struct error *err)
{
    static const char *const names[] = {"text", "json", "md", "html"};
    const char *name = text_or(cli_value(cli, "format"), cli_flag(cli, "json") ? "json" : "text");

    *format = TEXT_LOOKUP(names, text_equal(name, "markdown") ? "md" : name, FORMAT_UNKNOWN);
    if (*format == FORMAT_UNKNOWN)
        return fail(err, "--format must be text, json, md or html, not '%s'", name);
    if (*format != FORMAT_JSON && cli_flag(cli, "json"))
        return fail(err, "--json and --format %s ask for different things; give one", name);
    return 0;
}

static void print_page(const struct cli *cli, enum format format, struct outline outline)
{
    (format == FORMAT_HTML ? outline_print_html : outline_print_markdown)(cli->out.stream, &outline);
}

static int show_one(const struct cli *cli, enum format format, struct error *err)
{
    struct runs runs;
    json_auto_t *record = cli_find_run(cli, &runs, err);
    json_auto_t *shown = NULL;

    if (!record)
        return -1;
    cli_ignore(cli, "limit", "with a RUN");
    cli_ignore(cli, "all", "with a RUN");
    if (format == FORMAT_JSON)
        print_json(&cli->out, record);
    else if (format == FORMAT_TEXT)
        report_record(&cli->out, record);
    else
        print_page(cli, format, page_of_record(cli->arena, record, runs_log_end(&runs, record, LOG_LINES), &shown));
    return 0;
}

static int show_list(const struct cli *cli, enum format format, struct error *err)
{
    const char *asked = cli_value(cli, "limit");
    int64_t limit = asked ? parse_number(asked, 10).value : DEFAULT_LIMIT;
    struct runs runs;

    if (limit < 1 || limit > INT32_MAX)
        return fail(err, "--limit must be a whole number above zero, not '%s'", asked);
    if (cli_flag(cli, "all")) {
        cli_ignore(cli, "limit", "with --all");
        limit = INT32_MAX;
    }

    json_t *list = cli_open_runs(cli, &runs, err) < 0 ? NULL : runs_list(&runs, false, limit + 1, err);
    if (!list)
        return -1;

    bool more = json_array_remove(list, (size_t)limit) == 0;
    json_auto_t *answer = json_pack("{so sb}", "records", list, "more", more);
    if (format == FORMAT_JSON)
        print_json(&cli->out, answer);
    else if (format == FORMAT_TEXT)
        report_runs(&cli->out, list);
    else
        print_page(cli, format, page_of_runs(cli->arena, list, more));
    if (more && format == FORMAT_TEXT)
        print_text(&cli->out, STYLE_DIM, "There are older records; --all lists them.\n");
    return 0;
}

static int transfer(const struct cli *cli, struct error *err)
{
    const char *to = cli_value(cli, "export");
    const char *path = text_or(to, cli_value(cli, "import"));
    struct transfer done = {0};
    struct runs runs;

    if (cli->given_count > (size_t)1 + cli_flag(cli, "json"))
        return fail(err, "--%s takes one file, and no other option but --json", to ? "export" : "import");
    if (!to && cli->operands.count)
        return fail(err, "--import takes one file, so '%s' cannot follow it", cli_operand(cli, 0));
    if (to && (!*to || text_equal(to, "-")))
        return fail(err, "records are exported to a file; name one, such as " RECORDS_FILE_NAME);
    if (cli_open_runs(cli, &runs, err) < 0)
        return -1;
    if ((to ? transfer_export(&runs, &cli->operands, path, &done, err) : transfer_import(&runs, path, &done, err)) < 0)
        return -1;

    json_auto_t *answer = json_pack("{so sI sI}", "file", json_from_text(path), "added", (json_int_t)done.added,
                                    "present", (json_int_t)done.present);
    if (!cli_printed_json(cli, answer))
        print_text(&cli->out, STYLE_PLAIN, "added %zu record%s to %s; %zu %s there already\n", done.added,
                   text_plural((long long)done.added), to ? path : "the store", done.present,
                   done.present == 1 ? "was" : "were");
    return 0;
}

static int records(struct cli *cli, struct error *err)
{
    enum format format;

    if (cli_flag(cli, "export") || cli_flag(cli, "import"))
        return transfer(cli, err);
    if (cli->operands.count > 1)
        return fail(err, "too many arguments; `records` shows one run, and `diff` compares two");
    if (choose_format(cli, &format, err) < 0)
        return -1;
    return cli->operands.count ? show_one(cli, format, err) : show_list(cli, format, err);
}

static const struct option options[] = {
    {"format", 0, "FORMAT", "text, json, md (Markdown) or html (one page that needs no other file)"},
    {"limit", 'n', "N", "list only the newest N (default: 100)"},
    {"all", 0, NULL, "list them all"},
    {"export", 0, "FILE", "add the ended runs to this records file: all, or those of the jobs of each RUN"},
    {"import", 0, "FILE", "add this records file's runs to the store"},
    {0},
};

const struct cli_command command_records = {
    .name = "records",
    .summary = "list the recorded runs, or show one in full",
    .usage = "[RUN] [--format FORMAT]\n--export FILE.json [RUN...]\n--import FILE.json",
    .about = "Lists the recorded runs, newest first. With RUN, shows that record: what was asked, the hardware and "
             "software that ran it, each GPU's checks, and the fingerprints. As md or html it is a report to "
             "forward: `rocready records RUN --format html > report.html`.\n\n"
             "A records file takes records to git, CI and other machines. `rocready gate` reads " RECORDS_FILE_NAME
             " in the job's folder.",
    .options = options,
    .most_operands = ANY_NUMBER,
    .run = records,
};
