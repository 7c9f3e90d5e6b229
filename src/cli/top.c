#include "cli/commands.h"

#include "top/top.h"

static int top(struct cli *cli, struct error *err)
{
    cleanup_source struct source source = SOURCE_CLOSED;
    int64_t interval_ms = 1000;

    if (cli_interval(cli, &interval_ms, err) < 0)
        return -1;
    if (cli_flag(cli, "json")) {
        cli_ignore(cli, "interval", "with --json");
        return show_gpus(cli, err);
    }
    if (cli_open_source(cli, &source, err) < 0)
        return -1;

    int ended_by = top_run(&source, interval_ms, cli->out.colour, err);
    return ended_by > 0 ? 128 + ended_by : ended_by;
}

static const struct option options[] = {
    {"interval", 'n', "TIME", "the time between two looks (default: 1s)"},
    ROOT_OPTION,
    {0},
};

const struct cli_command command_top = {
    .name = "top",
    .summary = "watch the GPUs and their processes",
    .usage = "[OPTION...]",
    .about = "A live view of the GPUs, with graphs of the chosen one's use, memory, power and temperature. The arrow "
             "keys choose the GPU and the graphs, and q quits. With --json it prints one look, as `gpus` does.",
    .options = options,
    .run = top,
};
