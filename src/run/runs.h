/*
 * Runs that have been recorded: finding, following, stopping and removing them. A run whose keeper has died
 * is marked lost as soon as it is looked at. Records are returned as new references.
 */
#pragma once

#include "platform/platform.h"

struct runs {
    struct arena *arena;
    const struct catalog *catalog;
    const char *home;
    const struct strings *env; /* the caller's, with the platforms' credentials */
    bool hurried;              /* a store that is busy is an error, not something to wait for */
};

/* Where a run's events go. Nothing in this folder prints. */
struct run_sink {
    void (*output)(void *context, const char *bytes, size_t size); /* the workload's */
    void (*note)(void *context, const char *text);                 /* rocready's own */
    void *context;
};

/* By id, name or the start of an id. NULL finds the newest run. */
json_t *runs_find(const struct runs *runs, const char *run, struct error *err);
/* For its outputs: a name passes over runs whose workload never started, and an imported run is an error. */
json_t *runs_find_started(const struct runs *runs, const char *run, struct error *err);
/* A record's job, for job_from_json(), with any credential that the record hides. */
json_t *runs_job(const struct runs *runs, const json_t *record, struct error *err);
/* Summaries, newest first. */
json_t *runs_list(const struct runs *runs, bool only_active, int64_t limit, struct error *err);

/* Whether the run is lost only until a command of this machine adopts it. */
bool runs_can_adopt(const json_t *record);

/* A list of {state, verdict, cause, count}. */
json_t *runs_count(const struct runs *runs, struct error *err);

struct log_options {
    bool follow; /* until the run ends */
    struct number node;
    bool raw; /* with the evidence left in */
};

int runs_show_log(const struct runs *runs, const json_t *record, struct log_options options,
                  const struct run_sink *sink, struct error *err);

/* Whether it ran where what is left behind goes on costing. */
bool runs_may_cost(const json_t *record);
/* Waits until the run has ended, and returns its record. Of one that had already ended, only a bill is stopped. */
json_t *runs_stop(const struct runs *runs, const json_t *record, bool at_once, struct error *err);
/* Lent by the record. */
struct trace runs_trace(const struct runs *runs, const json_t *record);
/* Deletes an ended run's record, its log and, unless `forget`, what its platform made for it; never its outputs. */
int runs_remove(const struct runs *runs, const json_t *record, bool forget, struct error *err);
int runs_fetch(const struct runs *runs, const json_t *record, const char *folder, struct copy_totals *totals,
               struct error *err);
