/*
 * A record is one JSON object, stored whole, so that keys this version does not know survive it.
 * docs/json.md lists the keys. Text is lent from the record.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Of the store and the records in it. A change needs a migration in store.c. */
#define RECORD_FORMAT 1
#define RECORD_ID_DIGITS 12

enum run_state { RUN_PENDING, RUN_RUNNING, RUN_FINISHED, RUN_STOPPED, RUN_LOST };

const char *run_state_name(enum run_state state);

const char *record_id(const json_t *record);
bool record_id_is_valid(const char *id);
/* "run", "verify", "bench" or "qualify". */
const char *record_kind(const json_t *record);
/* The job's keys. */
json_t *record_settings(const json_t *record);
bool record_is_rehearsal(const json_t *record);
bool record_was_forced(const json_t *record);
/* It came from a records file: nothing on this machine belongs to it, whatever it says. */
bool record_is_imported(const json_t *record);
/* When it finished; for a run that never did, when it began. Such texts sort as their times do. */
const char *record_time(const json_t *record);

void record_set_state(json_t *record, enum run_state state);
/* Pending or running. */
bool record_is_active(const json_t *record);
/* The id of its root cause, or NULL if nothing failed. */
const char *record_cause(const json_t *record);
/* A new reference: the keys that a list of runs shows. */
json_t *record_summary(const json_t *record);

/* Takes records one at a time, so that they need not all be in memory. An error ends the visit. */
struct record_visitor {
    int (*visit)(void *context, json_t *record, struct error *err);
    void *context;
};
