/* What `run`, `verify` and `bench` share: their options, and the way from a job to its result. */
#pragma once

#include "cli/cli.h"
#include "qualify/campaign.h"

/* clang-format off */
#define LAUNCH_OPTIONS \
    {"on", 0, "PLATFORM", "where to run: {} (default: the job's `platform`, else local)"}, \
    {"cpu", 0, NULL, "rehearse on CPU processes; the best verdict is then `rehearsed`"}, \
    {"gpus", 0, "N", \
     "GPUs on each node, or with --cpu, processes (default: all visible discrete GPUs; on a cluster or with --cpu, 1)"}, \
    {"nodes", 0, "N", "how many machines (default: 1)"}, \
    {"node-rank", 0, "N", "which of them this is, from 0"}, \
    {"master", 0, "HOST[:PORT]", "where the others reach node 0 (default port: 29500)"}, \
    JOIN_TIMEOUT_OPTION, \
    BINDING_OPTION, \
    {"env", 'e', "NAME=VALUE", "set a variable for the job; may be repeated"}, \
    {"name", 0, "NAME", "what to call the run"}, \
    {"image", 0, "IMAGE", "the container image"}, \
    PYTHON_OPTION, \
    {"detach", 'd', NULL, "print the run's id, and leave it running"}, \
    {"keep", 0, NULL, "keep the stopped container or TrainJob until `rm`; a SaladCloud group stays up, and costs"}, \
    {"force", 0, NULL, "launch despite the preflight's errors; the GPU checks still decide the verdict"}, \
    {"dry-run", 0, NULL, "check the job, and print what would be started"}, \
    DRY_ROOT_OPTION
#define JOIN_TIMEOUT_OPTION \
    {"join-timeout", 0, "TIME", "how long the nodes wait for each other (default: 5m; on a cluster, longer)"}
#define BINDING_OPTION \
    {"binding", 0, "numa|none", "bind each rank to the CPUs of its GPU's NUMA node (the default), or do not"}
#define STEP_TIMEOUT_OPTION(usual) \
    {"timeout", 0, "TIME", "how long one step may take (default: " usual "); also the default of --join-timeout"}
#define WAIT_ABOUT \
    "how long each of the runs may wait for a machine (default: 10m; on Slurm, 30m; on SaladCloud, the job's limit)"
/* clang-format on */

/* Previews, detaches or attends it, as the options ask. `resumed` may be NULL. Returns the exit status. */
int launch_job(const struct cli *cli, const struct runs *runs, const struct job *job, const json_t *resumed,
               struct error *err);
/* The same for a campaign, whose kind and leader are set. */
int launch_campaign(const struct cli *cli, const struct runs *runs, const struct job *job, struct campaign *campaign,
                    struct error *err);
