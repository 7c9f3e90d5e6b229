/* What an image of an ms-swift recipe starts, where there is no rocready to ready the launch. */
#pragma once

#include "diagnose/swift_settings.h"
#include "job/job.h"

/* A shell and its script, for the words before the job's `args`. The container's own variables and arguments win. */
struct strings recipe_entry_point(struct arena *arena, const struct job *job, const struct additions *added);
