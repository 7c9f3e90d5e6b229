/* This machine as a platform: the probe is a child of the run's keeper, and its output is the log. */
#pragma once

#include "platform/platform.h"

extern const struct platform local_platform;

/* Nothing here starts the other nodes of a job, so it is an error unless they are joined by hand. */
int local_check_joining(struct arena *arena, const struct launch *launch, struct facts *facts, struct error *err);

/* The environment of this machine that the job would run in. It may add to the launch's variables. */
const struct stack *local_choose_stack(struct arena *arena, struct launch *launch, struct facts *facts);

/* The `fetch` of any platform whose outputs are a folder of this machine. */
int local_fetch(const struct trace *trace, const char *folder, struct copy_totals *totals, struct error *err);

/* supervisor.c */
struct submission *local_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                const struct observer *observer, struct error *err);
void local_follow(struct submission *submission, struct event_base *loop);
void local_stop(struct submission *submission, bool at_once);
