/* From a command line to the job that it asks for. */
#pragma once

#include "cli/cli.h"
#include "platform/launch.h"

bool is_script(const char *operand);
/* Whether --resume comes with no job of its own, but at most more arguments for the recorded one. */
bool repeats_job(const struct cli *cli);

/* A job file, a script or a command, else `repeated`, a record's job, else ./job.yaml; then the flags. */
int job_from_options(const struct cli *cli, const json_t *repeated, struct job *job, struct error *err);
/* The same for `verify` and `bench`, whose one operand is an optional job file. */
int builtin_job_from_options(const struct cli *cli, enum job_kind kind, struct job *job, struct error *err);
/* Gives the job's key the option's value, if that was given. */
int job_set_from_option(const struct cli *cli, const char *option, const char *key, struct job *job, struct error *err);
/* Only the flags, for a job that came another way. It is then finished. */
int job_apply_options(const struct cli *cli, struct job *job, struct error *err);
int joining_from_options(const struct cli *cli, const struct job *job, struct joining *joining, struct error *err);
