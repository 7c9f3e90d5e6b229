#include "run/runs.h"

#include "base/clock.h"
#include "diagnose/findings.h"
#include "record/allocations.h"
#include "record/home.h"
#include "record/portable.h"
#include "record/store.h"

#include <errno.h>
#include <signal.h>
#include <sys/utsname.h>

#define UNATTENDED "run-unattended"

enum { STOP_POLL_MS = 20 };

static bool is_abandoned(const struct runs *runs, const json_t *record)
{
    pid_t keeper;
    return record_is_active(record) && !home_run_is_kept(runs->home, record_id(record), &keeper);
}

static const struct platform *platform_of(const json_t *record, struct error *err)
{
    return platform_find(text_or(json_text_at(record, "platform"), "?"), err);
}

static bool goes_on_alone(const json_t *record)
{
    struct error ignored;
    const struct platform *platform = platform_of(record, &ignored);

    return platform && platform->adopts && !record_allocations(record);
}

bool runs_can_adopt(const json_t *record)
{
    const json_t *first = json_array_get(json_object_get(record, "findings"), 0);
    struct utsname system = {0};

    uname(&system);
    return !record_is_imported(record) && text_equal(json_text_at(first, "cause"), UNATTENDED) &&
           text_equal(json_text_at(record, "host"), system.nodename);
}

/* Reads the record again, since a keeper writes its last word just before it lets go of the lock. */
static json_t *settle_abandoned(const struct runs *runs, struct store *store, const char *id, struct error *err)
{
    json_t *record = store_find(store, id, err);
    struct findings findings = {.arena = runs->arena, .catalog = runs->catalog};
    struct error read_only;

    if (!record || !record_is_active(record))
        return record;

    bool adoptable = goes_on_alone(record);
    if (adoptable)
        findings_add(&findings, UNATTENDED, "nothing follows this run, which may still be going on %s",
                     json_text_at(record, "platform"));
    else
        findings_add(&findings, "run-lost", "the process that kept this run died, or its machine restarted");
    if (runs_may_cost(record) && !record_allocations(record))
        findings_add(&findings, "orphan", "nothing was left to delete what was made for it on %s, which costs money",
                     json_text_at(record, "platform"));

    json_auto_t *lost = findings_to_json(&findings);
    json_array_extend(lost, json_object_get(record, "findings"));
    json_put(record, "findings", json_incref(lost));
    record_set_state(record, RUN_LOST);
    if (!adoptable)
        store_update(store, record, &read_only); /* if it cannot be saved, it is worked out again next time */
    return record;
}

json_t *runs_find(const struct runs *runs, const char *run, struct error *err)
{
    cleanup_store struct store store = {.hurried = runs->hurried};

    if (store_open(runs->home, false, &store, err) < 0)
        return NULL;

    json_auto_t *newest = run ? NULL : store_find_newest(&store, err);
    if (newest && json_array_size(newest) == 0)
        error_set(err, "there are no runs yet");
    if (!run && json_array_size(newest) == 0)
        return NULL;

    json_auto_t *record = store_find(&store, run ? run : record_id(json_array_get(newest, 0)), err);
    if (record && is_abandoned(runs, record))
        return settle_abandoned(runs, &store, record_id(record), err);
    return json_incref(record);
}

json_t *runs_find_started(const struct runs *runs, const char *run, struct error *err)
{
    cleanup_store struct store store = {.hurried = runs->hurried};
    json_auto_t *found = store_open(runs->home, false, &store, err) < 0 ? NULL : store_find_started(&store, run, err);
    json_auto_t *record =
        found ? runs_find(runs, text_or(json_text_at(json_array_get(found, 0), "id"), run), err) : NULL;

    if (!record_is_imported(record))
        return json_incref(record);
    error_set(err, "run %s was imported, so its outputs are not here", record_id(record));
    return NULL;
}

json_t *runs_job(const struct runs *runs, const json_t *record, struct error *err)
{
    if (!record_is_masked(record))
        return must_have(json_pack("O?", json_object_get(record, "job")));

    const char *path = home_job(runs->arena, runs->home, record_id(record));
    json_t *job = json_load_file(path, 0, NULL);
    if (!job)
        error_set(err, "the record of run %s hides a credential, and %s, which has it, cannot be read",
                  record_id(record), path);
    return job;
}

json_t *runs_list(const struct runs *runs, bool only_active, int64_t limit, struct error *err)
{
    cleanup_store struct store store = {.hurried = runs->hurried};
    json_t *list = store_open(runs->home, false, &store, err) < 0 ? NULL : store_list(&store, only_active, limit, err);

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *listed = json_array_get(list, i);
        json_auto_t *settled =
            is_abandoned(runs, listed) ? settle_abandoned(runs, &store, record_id(listed), err) : NULL;

        if (settled)
            json_array_set_new(list, i, record_summary(settled));
    }
    return list;
}

json_t *runs_count(const struct runs *runs, struct error *err)
{
    cleanup_store struct store store = {.hurried = runs->hurried};
    json_auto_t *settled = runs_list(runs, true, INT64_MAX, err);

    return !settled || store_open(runs->home, false, &store, err) < 0 ? NULL : store_count(&store, err);
}

static int signal_keeper(const json_t *record, pid_t keeper, int number, struct error *err)
{
    if (keeper == 0)
        return fail(err, "run %s is kept on %s, or in another container; stop it there", record_id(record),
                    text_or(json_text_at(record, "host"), "another machine"));
    if (kill(keeper, number) < 0 && errno != ESRCH)
        return fail_errno(err, "cannot stop run %s", record_id(record));
    kill(keeper, SIGCONT);
    return 0;
}

struct trace runs_trace(const struct runs *runs, const json_t *record)
{
    return (struct trace){runs->catalog,
                          runs->env,
                          record_id(record),
                          text_or(json_text_at(record, "outputs"), ""),
                          json_object_get(record, "deployment"),
                          runs->home};
}

bool runs_may_cost(const json_t *record)
{
    struct error unknown;
    const struct platform *platform = platform_of(record, &unknown);

    return platform && platform->sweep && !record_is_imported(record);
}

static int remove_deployment(const struct runs *runs, const json_t *record, struct error *err)
{
    const struct trace trace = runs_trace(runs, record);

    /* A run that failed its preflight made nothing, and one that was lost may have. */
    if (record_is_imported(record) || json_object_size(trace.deployment) == 0 ||
        (json_array_size(json_object_get(record, "attempts")) == 0 &&
         text_equal(json_text_at(record, "state"), run_state_name(RUN_FINISHED))))
        return 0;

    const struct platform *platform = platform_of(record, err);
    return !platform || (platform->remove && platform->remove(&trace, err) < 0) ? -1 : 0;
}

/* A new reference: a campaign's runs, but for any that have been removed by themselves. */
static json_t *members_of(const struct runs *runs, const json_t *record)
{
    const json_t *rows = record_is_imported(record) ? NULL : record_allocations(record);
    json_t *members = must_have(json_array());
    struct error gone;

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *id = json_text_at(json_array_get(rows, i), "run");
        json_t *member = id ? runs_find(runs, id, &gone) : NULL;

        if (member)
            json_array_append_new(members, member);
    }
    return members;
}

/* They outlive a leader that has died. */
static int stop_members(const struct runs *runs, const json_t *record, bool at_once, struct error *err)
{
    json_auto_t *members = members_of(runs, record);
    int result = 0;

    for (size_t i = 0; i < json_array_size(members); i++) {
        json_t *member = json_array_get(members, i);
        bool loose = record_is_active(member) || text_equal(json_text_at(member, "state"), run_state_name(RUN_LOST));
        json_auto_t *ended = loose ? runs_stop(runs, member, at_once, err) : json_incref(member);

        result = ended ? result : -1;
    }
    return result;
}

json_t *runs_stop(const struct runs *runs, const json_t *record, bool at_once, struct error *err)
{
    const char *id = record_id(record);
    pid_t keeper;

    if (record_is_imported(record))
        return runs_find(runs, id, err);
    if (home_run_is_kept(runs->home, id, &keeper) &&
        signal_keeper(record, keeper, at_once ? SIGQUIT : SIGTERM, err) < 0)
        return NULL;
    while (home_run_is_kept(runs->home, id, &keeper))
        clock_sleep(STOP_POLL_MS);

    /* Whoever stops a run means its bill too. */
    json_auto_t *ended = runs_find(runs, id, err);
    if (ended && runs_may_cost(ended) && !record_is_active(record) && remove_deployment(runs, ended, err) < 0)
        return NULL;
    return stop_members(runs, ended, at_once, err) < 0 ? NULL : json_incref(ended);
}

static int remove_members(const struct runs *runs, const json_t *record, bool forget, struct error *err)
{
    json_auto_t *members = members_of(runs, record);

    for (size_t i = 0; i < json_array_size(members); i++)
        if (runs_remove(runs, json_array_get(members, i), forget, err) < 0)
            return -1;
    return 0;
}

int runs_remove(const struct runs *runs, const json_t *record, bool forget, struct error *err)
{
    cleanup_store struct store store = {.hurried = runs->hurried};
    const char *id = record_id(record);

    if (record_is_active(record))
        return fail(err, "run %s is still going; stop it first, or use --force", id);
    if (remove_members(runs, record, forget, err) < 0)
        return -1;
    if (!forget && remove_deployment(runs, record, err) < 0)
        return fail_context(err, "run %s is kept, since what was made for it is still there (--forget drops it anyway)",
                            id);
    /* The log goes first: on a full disk, that makes room for the store's journal. */
    if ((!record_is_imported(record) && folder_remove(home_run_folder(runs->arena, runs->home, id), err) < 0) ||
        store_open(runs->home, true, &store, err) < 0)
        return -1;
    return store_delete(&store, id, err);
}

int runs_fetch(const struct runs *runs, const json_t *record, const char *folder, struct copy_totals *totals,
               struct error *err)
{
    const struct platform *platform = platform_of(record, err);
    const struct trace trace = runs_trace(runs, record);

    if (record_allocations(record))
        return fail(err, "%s is made of several runs; fetch one of those that `rocready status` lists for it",
                    trace.id);
    return platform ? platform->fetch(&trace, folder, totals, err) : -1;
}
