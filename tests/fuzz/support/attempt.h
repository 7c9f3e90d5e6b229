/* One attempt as its keeper takes it, in this process. */
#pragma once

#include "fuzz.h"

#include "run/run.h"

/* The seeds' frames have it. */
#define NONCE "0123456789abcdef"

/*
 * Prepares ./job.yaml as the command line asks. False if that is refused, or the job is too large to fuzz. `run`
 * borrows from `runs`, and must be freed in any case.
 */
bool prepare(const struct cli *cli, struct runs *runs, struct run *run);

/* A new reference: the record, which has been shown. A job that goes on for minutes is stopped, and must then end. */
json_t *carry_out(struct run *run);
