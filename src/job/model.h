/* Finds the shape of the model that a recipe trains, on this machine alone. The arena owns it. */
#pragma once

#include "catalog/models.h"
#include "job/job.h"

/*
 * Looks in the model's own folder, in the caches of ModelScope and Hugging Face, and then in the catalogue. `env` is
 * the caller's. Sets `*model` to NULL if the job has no recipe or the model is not known; a config.json that is not
 * JSON is an error.
 */
int job_model(struct arena *arena, const struct job *job, const struct catalog *catalog, const struct strings *env,
              const struct model **model, struct error *err);
