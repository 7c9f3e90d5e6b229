/*
 * An engine that runs jobs. The life of a run knows a platform only through this interface, and knows a
 * submitted job only through its log and its status. Nothing here may print, or block once a job is followed.
 */
#pragma once

#include "platform/allocations.h"
#include "platform/inventory.h"
#include "platform/launch.h"
#include "platform/observer.h"

struct event_base;

/* What a record says of a run, for a later command. */
struct trace {
    const struct catalog *catalog;
    const struct strings *env; /* that command's, which has the credentials */
    const char *id;
    const char *outputs;
    const json_t *deployment;
    const char *home;
};

/* A platform's own state for one attempt, owned by the arena given to submit(). */
struct submission;

struct platform {
    const char *name;
    /*
     * Whether a job goes on without its keeper. A later command then surveys again, with the deployment as it was
     * recorded, drops the findings and any change to the deployment, and gives submit() the attempt to adopt.
     */
    bool adopts;
    bool keeps; /* whether it heeds --keep */

    /*
     * Settles what the job leaves open, and fills in the facts that can be seen before a launch. It creates nothing,
     * and for a dry run contacts nothing. The keeper is forked after it, so it leaves no connection open.
     */
    int (*survey)(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err);
    /* What would be submitted, in the platform's own format. */
    const char *(*render)(struct arena *arena, const struct launch *launch, const struct attempt *attempt);

    /* Starts the probe, with the attempt's plan, on every node. Returns once the platform has accepted that. */
    struct submission *(*submit)(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                 const struct observer *observer, struct error *err);
    /* Returns at once; the loop then calls the observer. */
    void (*follow)(struct submission *submission, struct event_base *loop);
    /* Gently, unless `at_once`. The job has ended only when the observer is told so. */
    void (*stop)(struct submission *submission, bool at_once);

    /* If set, lists the GPUs that a job could be given. The launch has only a job, the catalogue, `env` and `home`. */
    int (*gpus)(struct arena *arena, const struct launch *launch, struct inventory *inventory, struct error *err);

    /* If set, says where a job whose launch has been surveyed could be put. */
    int (*allocations)(struct arena *arena, const struct launch *launch, struct allocations *out, struct error *err);

    /* If set, it is given the run's last record, to tell the platform the verdict. An error is only noted. */
    int (*conclude)(const struct trace *trace, const json_t *record, struct error *err);
    /* Copies what a run left in its outputs into a folder of this machine. */
    int (*fetch)(const struct trace *trace, const char *folder, struct copy_totals *totals, struct error *err);
    /* If set, deletes all that was created for a run but its outputs. What is already gone is no error. */
    int (*remove)(const struct trace *trace, struct error *err);
    /*
     * Set if what a dead keeper leaves goes on costing. It deletes that, and adds to the lists `removed`, `failed` and
     * `left` of `swept`. The launch has only `env`, `home`, `force` and `dry_run`, in which all is left.
     */
    int (*sweep)(struct arena *arena, const struct launch *launch, json_t *swept, struct error *err);
};

enum platform_need { NEED_NOTHING, NEED_GPU_LIST, NEED_ALLOCATIONS };

/* Of the platforms that meet the need. */
struct strings platform_names(struct arena *arena, enum platform_need need);
/* NULL, with an error, if this version has no such platform. */
const struct platform *platform_find(const char *name, struct error *err);
/* A new reference: {removed, failed, left}, from every platform that sweeps. */
json_t *platforms_sweep(struct arena *arena, const struct launch *launch, struct error *err);
