/*
 * Slurm, driven through its commands. An attempt is one bash script, which sbatch is given or, inside an allocation,
 * the keeper starts itself. The job runs where its files are, and reports through a folder that the nodes share.
 */
#pragma once

#include "job/slurm.h"
#include "platform/platform.h"

/* A launch's `settled`. All counts are for each node. */
struct booking {
    struct slurm_settings settings;
    const char *allocation; /* the job of which the run is to be a step, or NULL */
    struct number cpus;
    struct number longest_ms; /* that the partition allows */
    bool counts_gpus;         /* whether Slurm is asked for any */

    /* Of a job that has an image. */
    const char *image; /* a file, or a name in full */
    bool image_is_file;
    struct strings apptainer; /* each engine's options */
    struct strings podman;
    struct strings folders; /* to be made first */
};

/* container.c: fills in the booking's last part. */
int slurm_settle_image(struct arena *arena, struct launch *launch, struct booking *booking, struct facts *facts,
                       struct error *err);

/* cluster.c */
/* Holds the job to what its partition, or its allocation, has; and takes from there what the job leaves open. */
void slurm_fit_partition(struct arena *arena, const struct launch *launch, struct booking *booking,
                         struct facts *facts);
void slurm_fit_allocation(struct arena *arena, struct launch *launch, struct booking *booking, struct facts *facts);
/* A sentence on the partitions and their GPUs, or NULL. */
const char *slurm_describe_partitions(struct arena *arena, const struct launch *launch);
int slurm_allocations(struct arena *arena, const struct launch *launch, struct allocations *out, struct error *err);

/* script.c */
const char *slurm_job_name(struct arena *arena, const struct launch *launch);
/* Where an attempt's script, probe and logs are. */
const char *slurm_folder(struct arena *arena, const struct launch *launch, int attempt);
struct strings slurm_batch_options(struct arena *arena, const struct launch *launch, const struct attempt *attempt);
const char *slurm_script(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                         struct error *err);

/* submit.c */
struct submission *slurm_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                const struct observer *observer, struct error *err);
int slurm_remove(const struct trace *trace, struct error *err);

/* follow.c */
void slurm_follow(struct submission *submission, struct event_base *loop);
void slurm_stop(struct submission *submission, bool at_once);
