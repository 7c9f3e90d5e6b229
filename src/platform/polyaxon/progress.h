/* What the server's answers say of an attempt, passed to the observer as notes, incidents and the deployment. */
#pragma once

#include "diagnose/polyaxon_status.h"
#include "platform/polyaxon/lines.h"

struct polyaxon_progress {
    struct arena *arena;
    const struct launch *launch;
    const struct observer *observer;
    struct polyaxon_status status;

    /* By the server's clock, in microseconds. The run was resumed for this attempt unless `resumed_at` is 0. */
    int64_t began_at;
    int64_t resumed_at;
    /* By clock_ms(). */
    int64_t followed_at;
    int64_t stuck_at;
    bool gave_up;
};

void polyaxon_progress_begin(struct polyaxon_progress *progress, struct arena *arena, const struct launch *launch,
                             const struct observer *observer);

/* Takes the run's statuses. True if the status has changed. */
bool polyaxon_progress_status(struct polyaxon_progress *progress, const json_t *statuses);
void polyaxon_progress_details(struct polyaxon_progress *progress, const json_t *run);
/* Takes the pods as Kubernetes last described them, by name. */
void polyaxon_progress_pods(struct polyaxon_progress *progress, json_t *pods);
/* After lines were taken, of which `late` came out of their order. */
void polyaxon_progress_lines(struct polyaxon_progress *progress, const struct polyaxon_lines *lines, size_t late);
/* True once, with an incident, when the run has had its time to start. */
bool polyaxon_progress_is_overdue(struct polyaxon_progress *progress);

/* Whether each node's probe has said how it ended. */
bool polyaxon_progress_was_told(const struct polyaxon_progress *progress);
/* Tells the observer that the attempt has ended, and why. */
void polyaxon_progress_end(const struct polyaxon_progress *progress, const struct polyaxon_lines *lines,
                           bool stop_requested);
