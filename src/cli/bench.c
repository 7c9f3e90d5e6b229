#include "cli/commands.h"

#include "cli/job_options.h"
#include "cli/launching.h"

static int bench(struct cli *cli, struct error *err)
{
    struct runs runs;
    struct job job;

    if (builtin_job_from_options(cli, JOB_BENCH, &job, err) < 0 || cli_open_runs(cli, &runs, err) < 0)
        return -1;
    return launch_job(cli, &runs, &job, NULL, err);
}

static const struct option options[] = {
    STEP_TIMEOUT_OPTION("5m; for a check, 90s"),
    LAUNCH_OPTIONS,
    {0},
};

const struct cli_command command_bench = {
    .name = "bench",
    .summary = "measure the GPUs' speed, and say why a figure is low",
    .usage = "[JOB.yaml] [OPTION...]",
    .about = "Checks each GPU, then times matrix products, copies, the training of two small models and the "
             "all-reduce, with the CPU beside them. Each figure is held against those of like GPUs, of earlier runs, "
             "and the catalogue's peak. A low one is a warning, with its likely reason. A job file gives the "
             "placement, image and variables.\n\n"
             "Exits 0 for pass or rehearsed, 1 for fail, and 2 for unknown or bad input.",
    .options = options,
    .most_operands = 1,
    .run = bench,
};
