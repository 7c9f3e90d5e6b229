#include "cli/commands.h"

#include "record/record.h"
#include "report/live.h"
#include "report/records.h"

#include <string.h>

static int logs(struct cli *cli, struct error *err)
{
    const struct log_options options = {
        .follow = cli_flag(cli, "follow"),
        .node = parse_number(cli_value(cli, "node"), 10),
        .raw = cli_flag(cli, "raw"),
    };
    struct live_view view = {.output = cli_workload_printer(cli), .notes = &cli->errors};
    const struct run_sink sink = live_view_sink(&view);
    struct runs runs;

    if (cli_flag(cli, "node") && !options.node.known)
        return fail(err, "--node must be a number from 0, not '%s'", cli_value(cli, "node"));

    json_auto_t *record = cli_take_up(cli, &runs, cli_find_run(cli, &runs, err), err);
    if (!record || runs_show_log(&runs, record, options, &sink, err) < 0)
        return -1;
    if (view.lost_because)
        return fail(err, "cannot write to standard %s: %s", cli_flag(cli, "json") ? "error" : "output",
                    strerror(view.lost_because));

    json_auto_t *latest = runs_find(&runs, record_id(record), err);
    if (!latest)
        return -1;
    if (!cli_printed_json(cli, latest) && options.follow) {
        print_text(&cli->errors, STYLE_PLAIN, "%s", view.mid_line ? "\n" : "");
        report_result(&cli->errors, latest);
    }
    return 0;
}

static const struct option options[] = {
    {"follow", 'f', NULL, "keep printing until the run ends; Ctrl-C leaves it running"},
    {"node", 0, "N", "the log of this node of a job on a cluster (default: 0)"},
    {"raw", 0, NULL, "leave the probe's evidence in"},
    {0},
};

const struct cli_command command_logs = {
    .name = "logs",
    .summary = "print what a run printed",
    .usage = "[-f] [RUN]",
    .about = "Prints a run's output on standard output, and rocready's notes on standard error. Without RUN, it is "
             "the newest run's.",
    .options = options,
    .most_operands = 1,
    .run = logs,
};
