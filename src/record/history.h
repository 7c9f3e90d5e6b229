/* What the store knows of a job's past. No answer takes longer as the store grows, unless it is itself longer. */
#pragma once

#include "record/store.h"

/* A new reference: of this job's ended runs, the last to end in each way that record_likeness() tells apart. */
json_t *history_of_job(struct store *store, const char *job_fingerprint, struct error *err);
/* A new reference: the last proof of each of a few jobs that passed lately, those of this name first. */
json_t *history_of_passes(struct store *store, const char *name, struct error *err);
/* A new reference: a list of the last run, if any, that has this one's name and kind, began before it, and succeeded.
 */
json_t *history_last_success(struct store *store, const json_t *record, struct error *err);

/* Every ended run; or, given a job's fingerprint, every ended run of that job. */
int history_visit(struct store *store, const char *job_fingerprint, const struct record_visitor *visitor,
                  struct error *err);
/* The latest runs of `bench`, newest first. */
int history_visit_benches(struct store *store, const struct record_visitor *visitor, struct error *err);
