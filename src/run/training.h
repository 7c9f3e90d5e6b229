/* An ms-swift training among the figures: what the probe needs to resume it, what it reports, and what is recorded. */
#pragma once

#include "diagnose/facts.h"
#include "platform/launch.h"

/* A new reference, for the plan; null for a job that is no recipe. */
json_t *training_resume_plan(const struct launch *launch);

/* Each keeps what it has, if the message is a repeat or is older. */
void training_read_progress(const json_t *message, int node, struct progress *progress);
void training_read_resumption(struct arena *arena, const json_t *message, struct resumption *resumption);

/* Sets `progress` and `checkpoint`. docs/progress.md lists their keys. */
void training_record(json_t *record, const struct facts *facts);
