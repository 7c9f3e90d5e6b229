/* One of Slurm's commands, at work. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <stdint.h>
#include <sys/types.h>

/* Zeroed, it is idle. */
struct query {
    pid_t pid;
    int output;
    int errors;
    int64_t deadline;
};

struct reply {
    bool ok;
    const char *text; /* its standard output; never NULL */
    const char *said; /* its errors, on one line; never NULL */
    bool too_long;    /* so it is not `ok` and has no text, though it may have done its work */
};

/* The variables with which commands go to that cluster, or with NULL to this machine's own. */
struct strings slurm_aim_at(struct arena *arena, const struct strings *env, const char *cluster);

/* The first word is looked for on the PATH. `env` is the caller's, less what would change the command's answer. */
int query_start(struct query *query, const struct strings *env, const struct strings *words, const char *folder,
                struct error *err);
/* Never waits. Once the command has ended, or been killed at its deadline, gives its reply and leaves the query idle.
 */
bool query_poll(struct arena *arena, struct query *query, struct reply *reply);
void query_abandon(struct query *query);

/* Both, for whoever may wait. */
struct reply slurm_ask(struct arena *arena, const struct strings *env, struct strings words, const char *folder);
/* Whether a command failed for want of slurmctld, which then may or may not have heard it. */
bool reply_is_silence(const struct reply *reply);
