#include "cli/commands.h"

#include "cli/job_options.h"
#include "cli/launching.h"
#include "qualify/qualify.h"
#include "record/allocations.h"

enum { MOST_REPLICAS = 100 };

static int qualify(struct cli *cli, struct error *err)
{
    const char *asked = cli_value(cli, "replicas");
    struct number replicas = asked ? parse_number(asked, 10) : number_of(FEWEST_REPLICAS);
    struct campaign campaign = {.kind = KIND_QUALIFY, .lead = lead_qualification, .replicas = (int)replicas.value};
    struct runs runs;
    struct job job;

    if (!number_within(replicas, FEWEST_REPLICAS, MOST_REPLICAS).known)
        return fail(err, "--replicas must be from %d to %d, not '%s'", FEWEST_REPLICAS, MOST_REPLICAS, asked);
    if (cli_open_runs(cli, &runs, err) < 0 || job_from_options(cli, NULL, &job, err) < 0)
        return -1;
    return launch_campaign(cli, &runs, &job, &campaign, err);
}

static const struct option options[] = {
    {"on", 0, "PLATFORM", "where to run: {} (default: the job's `platform`)"},
    {"replicas", 0, "N", "on how many different machines it must succeed, in each class of GPU (default: 3)"},
    {"wait", 0, "TIME", WAIT_ABOUT},
    {"cpu", 0, NULL, "rehearse on CPU processes; the best verdict is then `rehearsed`"},
    {"gpus", 0, "N", "GPUs on each node, or with --cpu, processes"},
    {"nodes", 0, "N", "how many machines each run has"},
    JOIN_TIMEOUT_OPTION,
    BINDING_OPTION,
    {"env", 'e', "NAME=VALUE", "set a variable for the job; may be repeated"},
    {"name", 0, "NAME", "what to call the runs"},
    {"image", 0, "IMAGE", "the container image"},
    {"timeout", 0, "TIME", "how long the workload may run each time"},
    {"detach", 'd', NULL, "print the qualification's id, and leave it running"},
    {"dry-run", 0, NULL, "check the job, and print what each run would submit"},
    {0},
};

const struct cli_command command_qualify = {
    .name = "qualify",
    .summary = "validate a job on separate machines, and after a reallocation",
    .usage = "[JOB.yaml] [OPTION...] [-- MORE-ARGS...]",
    .about = "Runs the checks and the real workload on one machine first, then until they have succeeded on --replicas "
             "different ones, and again after a reallocation. Each class of GPU that the job lists is qualified "
             "apart. `gate --qualified` demands the result.\n\n"
             "Exits 0 for pass or rehearsed, 1 if any run failed, and 2 for bad input or too little capacity.",
    .options = options,
    .most_operands = 1,
    .needs = NEED_ALLOCATIONS,
    .run = qualify,
};
