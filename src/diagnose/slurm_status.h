/* What the state of a Slurm job means. */
#pragma once

#include "diagnose/facts.h"

struct slurm_reason {
    const char *pattern; /* of Slurm's own word, for fnmatch() */
    const char *meaning; /* completes "the job waits, since …" */
    bool hopeless;       /* waiting will not help */
};

/* Never NULL. */
const struct slurm_reason *slurm_reason(const char *reason);

/* Whether a job in this state still holds, or waits for, its nodes. One that is not known does. */
bool slurm_state_is_live(const char *state);
/* The state that one of Slurm's own lines in a job's output tells of, or NULL. */
const char *slurm_state_in_line(const char *line);
/* Why Slurm ended a job in this state. The cause is NULL if it did not: the job ended by itself. */
struct incident slurm_ending_incident(const char *state);
