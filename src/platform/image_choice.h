/* Which image a job runs in: the same choice, and the same facts about it, on every platform. */
#pragma once

#include "diagnose/facts.h"
#include "platform/launch.h"

/*
 * Fills in `facts->image` with the job's image, or else the catalogue's for these GPUs. A wish without targets takes
 * that of the job's `gpu_model`. It is an error if the name is malformed.
 */
int image_choose(struct arena *arena, const struct launch *launch, struct image_wish wish, struct facts *facts,
                 struct error *err);
/* For a file that serves a whole cluster: `given`, or else the catalogue's. NULL, with an error, if it is malformed. */
const char *image_for_cluster(struct arena *arena, const struct catalog *catalog, const char *given, struct error *err);
