/*
 * Where records and logs live, private to their owner:
 *
 *   records.db        the store
 *   runs/ID/log       all that the run printed, evidence included
 *   runs/ID/log.N     the same for each further node, where a platform yields their logs
 *   runs/ID/job.json  the job as it was given, if the record hides a credential in it
 *   runs/ID/lock      held by the run's keeper for as long as it lives
 *   outputs/ID/       $ROCREADY_OUTPUT, for a job that names no other place
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <sys/types.h>

/* $ROCREADY_HOME, else rocready under $XDG_STATE_HOME or ~/.local/state. It may not exist yet. */
const char *home_find(struct arena *arena, const struct strings *env, struct error *err);

const char *home_run_folder(struct arena *arena, const char *home, const char *id);
const char *home_log(struct arena *arena, const char *home, const char *id);
const char *home_node_log(struct arena *arena, const char *home, const char *id, int node);
const char *home_job(struct arena *arena, const char *home, const char *id);
const char *home_outputs(struct arena *arena, const char *home, const char *id);

/* Makes the run's folder and takes its lock, which lasts until the returned descriptor is closed. Only `again` may it
 * exist. */
int home_claim_run(const char *home, const char *id, bool again, struct error *err);
/* Whether the run's keeper lives. Its *pid is 0 if it is on another machine or in another container. */
bool home_run_is_kept(const char *home, const char *id, pid_t *pid);
