#include "cli/commands.h"

#include "cli/job_options.h"
#include "cli/launching.h"
#include "record/record.h"

static int run_job(struct cli *cli, struct error *err)
{
    struct runs runs;
    struct job job;

    if (cli_open_runs(cli, &runs, err) < 0)
        return -1;

    json_auto_t *resumed = cli_flag(cli, "resume") ? runs_find_started(&runs, cli_value(cli, "resume"), err) : NULL;
    if (resumed && !text_equal(record_kind(resumed), "run"))
        return fail(err, "run %s is a %s, which has nothing to resume", record_id(resumed), record_kind(resumed));
    if (cli_flag(cli, "resume") && !resumed)
        return -1;

    json_auto_t *repeated = repeats_job(cli) ? runs_job(&runs, resumed, err) : NULL;
    if ((repeats_job(cli) && !repeated) || job_from_options(cli, repeated, &job, err) < 0)
        return -1;
    return launch_job(cli, &runs, &job, resumed, err);
}

static const struct option options[] = {
    LAUNCH_OPTIONS,
    {"timeout", 0, "TIME", "how long the workload may run, such as 90s or 12h"},
    {"resume", 0, "RUN", "continue with that run's outputs; with no job given, repeat its job"},
    {"no-verify", 0, NULL, "skip the GPU checks; the best verdict is then `unknown`"},
    {0},
};

const struct cli_command command_run = {
    .name = "run",
    .summary = "check a job, verify its GPUs, run it and record the result",
    .usage = "[JOB.yaml] [OPTION...] [-- MORE-ARGS...]\n"
             "[OPTION...] SCRIPT.py [ARG...]\n"
             "[OPTION...] -- COMMAND [ARG...]",
    .about = "Checks the job and the machine, makes each GPU compute known answers, runs the workload, and records "
             "the result. A script runs under torchrun, and a command as it is. With none of the three, ./job.yaml "
             "is run. Options after a script are the script's.\n\n"
             "Ctrl-C stops the run, and a second one hurries it. Closing the terminal does not stop it.\n\n"
             "Exits 0 for pass or rehearsed, 1 for fail, and 2 for unknown or bad input.",
    .options = options,
    .most_operands = ANY_NUMBER,
    .ends_options = is_script,
    .run = run_job,
};
