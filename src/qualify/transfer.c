#include "qualify/transfer.h"

#include "record/history.h"
#include "record/ledger.h"
#include "record/portable.h"

static int add_to_ledger(void *ledger, json_t *record, struct error *err)
{
    return ledger_add(ledger, record, err);
}

/* A pass never travels alone: without the failures that followed it, it would open the gate. */
static int export_job(const struct runs *runs, struct store *store, const char *run,
                      const struct record_visitor *visitor, struct error *err)
{
    json_auto_t *record = runs_find(runs, run, err);

    if (!record)
        return -1;
    if (record_is_active(record))
        return fail(err, "run %s is still going; only a run that has ended is exported", record_id(record));
    return history_visit(store, text_or(json_text_at(record, "job_fingerprint"), ""), visitor, err);
}

int transfer_export(const struct runs *runs, const struct strings *named, const char *path, struct transfer *done,
                    struct error *err)
{
    cleanup_ledger struct ledger ledger = {.arena = runs->arena};
    cleanup_store struct store store = {0};
    const struct record_visitor visitor = {add_to_ledger, &ledger};
    /* Listing them marks as lost those whose keeper has died, which then count as ended. */
    json_auto_t *settled = runs_list(runs, true, INT64_MAX, err);

    if (!settled || store_open(runs->home, false, &store, err) < 0)
        return -1;
    if (file_is_regular(path) && file_size(path) > 0 && ledger_read(path, &visitor, err) < 0)
        return fail_context(err, "nothing was written");
    done->present = ledger.count;

    if (named->count == 0 && history_visit(&store, NULL, &visitor, err) < 0)
        return -1;
    for (size_t i = 0; i < named->count; i++)
        if (export_job(runs, &store, named->items[i], &visitor, err) < 0)
            return -1;
    done->added = ledger.count - done->present;
    return ledger_write(&ledger, path, err);
}

struct import {
    struct store *store;
    struct transfer *done;
};

static int import_record(void *context, json_t *record, struct error *err)
{
    const struct import *import = context;
    json_auto_t *stored = store_find_id(import->store, record_id(record), err);

    if (!stored)
        return -1;
    if (json_array_size(stored)) {
        import->done->present++;
        return ledger_check_same(record, json_array_get(stored, 0), "in the store", err);
    }

    /* The file may not have been written by an export, so its paths are taken out again. */
    json_auto_t *portable = record_portable(record);
    json_put(portable, "imported", json_true());
    import->done->added++;
    return store_insert(import->store, portable, err);
}

int transfer_import(const struct runs *runs, const char *path, struct transfer *done, struct error *err)
{
    cleanup_store struct store store = {0};
    struct import import = {&store, done};
    const struct record_visitor visitor = {import_record, &import};

    *done = (struct transfer){0};
    if (store_open(runs->home, true, &store, err) < 0 || store_begin(&store, err) < 0 ||
        ledger_read(path, &visitor, err) < 0)
        return -1;
    return store_commit(&store, err);
}
