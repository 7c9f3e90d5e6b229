#include "cli/commands.h"

#include "cli/job_options.h"
#include "job/contents.h"
#include "qualify/gate.h"
#include "report/changes.h"
#include "report/verdict.h"

static int gate(struct cli *cli, struct error *err)
{
    const struct strings files = cli_values(cli, "records");
    struct runs runs;
    struct job job;

    if (cli_open_runs(cli, &runs, err) < 0 || job_from_options(cli, NULL, &job, err) < 0 ||
        job_set_from_option(cli, "gpu-model", "gpu_model", &job, err) < 0)
        return -1;

    json_auto_t *answer = gate_ask(&runs, &job, &files, cli_flag(cli, "qualified"), err);
    if (!answer)
        return -1;
    if (!cli_printed_json(cli, answer))
        report_gate(&cli->out, answer);
    return verdict_exit_status(answer);
}

static const struct option options[] = {
    {"records", 0, "FILE", "read only this records file, and not the store; may be repeated"},
    {"qualified", 0, NULL, "demand a pass of `qualify`, and no failure since"},
    {"gpu-model", 0, "MODEL", "the GPU that it must have passed on (default: the job's gpu_model, else any)"},
    {"gpus", 0, "N", "GPUs on each node, as given to run"},
    {"nodes", 0, "N", "how many machines, as given to run"},
    {"image", 0, "IMAGE", "the container image, as given to run"},
    {"env", 'e', "NAME=VALUE", "a variable, as given to run; may be repeated"},
    {0},
};

const struct cli_command command_gate = {
    .name = "gate",
    .summary = "ask whether this exact job has passed on AMD GPUs",
    .usage = "[JOB.yaml] [OPTION...] [-- MORE-ARGS...]\n"
             "[OPTION...] SCRIPT.py [ARG...]\n"
             "[OPTION...] -- COMMAND [ARG...]",
    .about = "Says whether the job, exactly as it is now, has passed on AMD GPUs and not failed since. It runs "
             "nothing, and needs no GPU, Python or secret. It reads the store, and " RECORDS_FILE_NAME " in the job's "
             "folder if that is there.\n\n"
             "Exits 0 and prints the hardware and stack that passed; or exits 1 and says why not, such as which "
             "value differs from the nearest pass. Bad input exits 2.",
    .options = options,
    .most_operands = ANY_NUMBER,
    .ends_options = is_script,
    .run = gate,
};
