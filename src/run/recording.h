/* From a run and its facts to its record, and to the notes that tell its progress. */
#pragma once

#include "diagnose/diagnose.h"
#include "run/run.h"

/* A new reference: what is known before anything is created. */
json_t *recording_begin(const struct run *run);
/* What has been seen of the nodes so far. Beyond the first it gives only names, since the keeper holds it in memory. */
#define DETAILED_NODES 16
void recording_put_progress(json_t *record, const struct facts *facts);
void recording_put_outcome(json_t *object, const struct outcome *outcome, const struct findings *findings);
/* Of the job, and the nodes and the deployment that the record has. */
void recording_put_fingerprint(json_t *record, const struct run *run);
void recording_add_attempt(json_t *record, const char *started_at, const struct outcome *outcome,
                           const struct findings *findings);
/* The last attempt's result becomes the run's. */
void recording_finish(json_t *record, const struct run *run, const struct facts *facts, const struct outcome *outcome,
                      const struct findings *findings);

const char *recording_describe_launch(struct arena *arena, const struct run *run);
const char *recording_describe_checks(struct arena *arena, const struct facts *facts);
