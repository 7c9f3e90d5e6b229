/* How a platform tells the keeper what becomes of a submitted job. */
#pragma once

#include "diagnose/facts.h"

/* How much the logs have told so far, for a platform that cannot see a job end. */
enum testimony {
    TESTIMONY_OPEN,
    TESTIMONY_ENDED, /* each node has said how it ended */
    TESTIMONY_WHOLE, /* and all that a lingering probe repeats has arrived */
};

/* What a submitted job yields. Each callback borrows what it is given. */
struct observer {
    /* One node's log bytes, in pieces of any size. Lines may be torn, repeated, reordered or lost. */
    void (*log)(void *context, int node, const char *bytes, size_t size);
    /* Progress, for whoever follows the run. */
    void (*note)(void *context, const char *text);
    /* Said at once, and kept as a finding. One with the cause and summary of an earlier one is not said again. */
    void (*incident)(void *context, const struct incident *incident);
    /* The launch's deployment has changed, and is to be saved now. */
    void (*changed)(void *context);
    enum testimony (*testimony)(void *context);
    /* What the logs have told of each node. */
    const struct node_facts *(*nodes)(void *context);
    /* Called once, after the last bytes and when nothing of the job still runs. NULL means success. */
    void (*ended)(void *context, const char *problem);
    void *context;
};

void observer_note(const struct observer *observer, const char *format, ...) PRINTF_LIKE(2, 3);
/* An incident without a cause is passed over. */
void observer_tell(const struct observer *observer, struct incident incident);
