/* The `slurm` section of a job file, and the allocation that rocready may itself be in. */
#pragma once

#include "job/keys.h"

/* What was not given is NULL, empty or unknown. */
struct slurm_settings {
    const char *partition;
    const char *account;
    const char *qos;
    const char *constraint;
    const char *reservation;
    const char *gres; /* NULL where Slurm does not count GPUs */
    const char *gpu_type;
    bool exclusive;
    struct number time; /* this and the next in milliseconds */
    struct number start_timeout;
    struct strings options;
    struct strings setup;
    const char *engine;
    struct strings engine_options;
};

extern const struct key slurm_keys[];

int slurm_settings_read(struct arena *arena, const struct job *job, struct slurm_settings *settings, struct error *err);
/* The first of the job's own options that starts so, or NULL. */
const char *slurm_option(const struct slurm_settings *settings, const char *start);

/* The id of the allocation that a program with these variables is in, or NULL. */
const char *slurm_allocation(const struct strings *env);
/* There, a job for Slurm that names no number of nodes takes them all. */
void slurm_take_nodes(struct job *job, const struct strings *env);
