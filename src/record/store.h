/* The records, in SQLite. Any number of processes may use one store; none may carry it across a fork. */
#pragma once

#include "base/error.h"
#include "record/record.h"

struct store {
    struct sqlite3 *db; /* NULL if there is no store yet, which reads as an empty one */
    bool hurried;       /* set before it is opened: wait only a moment for other writers */
    bool newer;         /* why it was refused */
};

#define cleanup_store CLEANUP(store_close)

/* A store from a later version of rocready is refused, and left untouched. */
int store_open(const char *home, bool create, struct store *store, struct error *err);
/* If it is, that is the error. A store that cannot be read at all is not. */
bool store_is_newer(const char *home, struct error *err);
void store_close(struct store *store);

int store_insert(struct store *store, const json_t *record, struct error *err);
/* Changes only a record that is still pending or running: the first word on how a run ended is the last. */
int store_update(struct store *store, const json_t *record, struct error *err);
int store_delete(struct store *store, const char *id, struct error *err);
/* The changes between these two are made together. Closing the store before the second undoes them. */
int store_begin(struct store *store, struct error *err);
int store_commit(struct store *store, struct error *err);

/*
 * A new reference: the run with this id, else the newest with this name, else the one whose id starts so.
 * An imported run's name is tried last, so it never stands in for a run of this machine.
 */
json_t *store_find(struct store *store, const char *run, struct error *err);
/* New references: a list of the summary, if any, of the run with this id; of the run that was started here last. */
json_t *store_find_id(struct store *store, const char *id, struct error *err);
json_t *store_find_newest(struct store *store, struct error *err);
/* A new reference: a list of the newest run, if any, that has this name and whose workload started or may yet. */
json_t *store_find_started(struct store *store, const char *name, struct error *err);
/* A new reference: a list of {state, verdict, cause, count}, of the runs that were started here. */
json_t *store_count(struct store *store, struct error *err);
/* A new reference: up to `limit` records' summaries, newest first. */
json_t *store_list(struct store *store, bool only_active, int64_t limit, struct error *err);
