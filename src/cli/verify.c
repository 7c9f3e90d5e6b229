#include "cli/commands.h"

#include "cli/job_options.h"
#include "cli/launching.h"
#include "qualify/qualify.h"

static int choose_level(const struct cli *cli, struct job *job, struct error *err)
{
    const char *asked = cli_value(cli, "level");
    bool each_alone = cli_flag(cli, "all-nodes");

    if (each_alone && (cli_flag(cli, "nodes") || level_from_name(asked) == LEVEL_CLUSTER))
        return fail(err, "--all-nodes tests each node alone; --level cluster --nodes N tests them together");
    if (each_alone)
        job->nodes = number_of(1);

    enum level widest = job_nodes(job) > 1 ? LEVEL_CLUSTER : LEVEL_NODE;
    job->level = asked ? level_from_name(asked) : widest;
    if (job->level == LEVEL_NONE)
        return fail(err, "--level must be device, node or cluster, not '%s'", asked);
    if (job->level > widest)
        return fail(err, "--level cluster needs at least two nodes; --nodes says how many there are");
    /* The lower rungs of a job with many nodes are climbed on one of them. */
    if (job->level < widest && !cli_flag(cli, "nodes") && !cli_flag(cli, "master"))
        job->nodes = number_of(1);
    if (job->level == LEVEL_NODE && job_nodes(job) > 1)
        return fail(err, "--level node is for one node; --level cluster also tests each node alone");
    return 0;
}

static int verify(struct cli *cli, struct error *err)
{
    struct runs runs;
    struct job job;

    if (builtin_job_from_options(cli, JOB_VERIFY, &job, err) < 0 || choose_level(cli, &job, err) < 0 ||
        cli_open_runs(cli, &runs, err) < 0)
        return -1;
    if (cli_flag(cli, "all-nodes"))
        return launch_campaign(
            cli, &runs, &job,
            &(struct campaign){.kind = job_kind_name(JOB_VERIFY), .needs_list = true, .lead = lead_certification}, err);
    cli_ignore(cli, "wait", "without --all-nodes");
    return launch_job(cli, &runs, &job, NULL, err);
}

static const struct option options[] = {
    {"level", 0, "LEVEL", "device, node or cluster (default: node; with several nodes, cluster)"},
    STEP_TIMEOUT_OPTION("90s"),
    {"all-nodes", 0, NULL, "test each AMD node of a cluster alone, with all its GPUs, and give a row for each"},
    {"wait", 0, "TIME", "with --all-nodes, " WAIT_ABOUT},
    LAUNCH_OPTIONS,
    {0},
};

const struct cli_command command_verify = {
    .name = "verify",
    .summary = "prove that the GPUs work: each alone, in a node, and across nodes",
    .usage = "[JOB.yaml] [OPTION...]",
    .about =
        "device tries each precision, each attention backend, torch.compile and the memory of every GPU. node adds "
        "copies between the GPUs, and four collectives over a range of sizes. cluster does those across nodes, and "
        "tests the nodes in pairs to name one that is faulty or slow.\n\n"
        "A wrong answer always fails. A missing feature fails only if the job file's `features` names it. The "
        "file also gives the placement, image and variables; its workload is not run.\n\n"
        "Exits 0 for pass or rehearsed, 1 for fail, and 2 for unknown or bad input.",
    .options = options,
    .most_operands = 1,
    .run = verify,
};
