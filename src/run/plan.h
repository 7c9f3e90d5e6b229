/* What the probe is told to do. Every tolerance and deadline is decided here, not there. */
#pragma once

#include "run/run.h"

/* A new reference: a list of these texts, which end with NULL. With `names` NULL, it is empty. */
json_t *plan_names(const char *const *names);
/* A new reference: one step, as the probe is given it. */
json_t *plan_step(const struct facts *facts, const struct step *step);

/* A new reference. `spent_ms` is how much of the job's timeout earlier attempts used. */
json_t *plan_attempt(const struct run *run, int attempt, int64_t spent_ms);
