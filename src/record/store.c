#include "record/store.h"

#include "base/file.h"
#include "base/path.h"
#include "record/proof.h"
#include "record/sql.h"

#include <fcntl.h>

enum { BUSY_TIMEOUT_MS = 60000, HURRIED_TIMEOUT_MS = 250 };

/*
 * The columns before `record` are worked out from it, to be searched and listed by; it comes last, so that they are
 * read without it. The journal is SQLite's default: a write-ahead log works neither on NFS, where clusters keep home
 * folders, nor for reading a read-only store.
 */
static const char schema[] =
    "BEGIN IMMEDIATE;"
    "CREATE TABLE IF NOT EXISTS runs ("
    "  number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, state TEXT NOT NULL,"
    "  verdict TEXT NOT NULL, cause TEXT, job_fingerprint TEXT, own INTEGER NOT NULL, created TEXT NOT NULL,"
    "  ended TEXT NOT NULL, proof INTEGER NOT NULL, likeness TEXT NOT NULL, summary TEXT NOT NULL,"
    "  record TEXT NOT NULL);"
    "CREATE INDEX IF NOT EXISTS runs_by_time ON runs (created);"
    "CREATE INDEX IF NOT EXISTS runs_by_name ON runs (name, own);"
    "CREATE INDEX IF NOT EXISTS runs_by_result ON runs (name, verdict, created);"
    "CREATE INDEX IF NOT EXISTS runs_by_job ON runs (job_fingerprint, likeness, ended);"
    "CREATE INDEX IF NOT EXISTS runs_by_state ON runs (own, state, verdict, cause);"
    "CREATE INDEX IF NOT EXISTS own_runs ON runs (own);"
    "CREATE INDEX IF NOT EXISTS proofs_by_time ON runs (ended, job_fingerprint, proof) WHERE proof;"
    "CREATE INDEX IF NOT EXISTS proofs_by_name ON runs (name, ended, job_fingerprint, proof) WHERE proof;"
    "CREATE INDEX IF NOT EXISTS benches_by_time ON runs (created) WHERE " SQL_BENCH ";"
    "PRAGMA user_version = " TEXT_OF(RECORD_FORMAT) "; COMMIT;";

static int execute(struct store *store, const char *sql, const char *const *texts, size_t count, struct error *err)
{
    cleanup_statement sqlite3_stmt *statement = NULL;

    if (sql_prepare(store, sql, texts, count, &statement, err) < 0)
        return -1;
    return sqlite3_step(statement) == SQLITE_DONE ? 0 : sql_fail(store, err);
}

static int read_format(struct store *store, struct error *err)
{
    cleanup_statement sqlite3_stmt *statement = NULL;

    if (sql_prepare(store, "PRAGMA user_version", NULL, 0, &statement, err) < 0)
        return -1;
    if (sqlite3_step(statement) != SQLITE_ROW)
        return sql_fail(store, err);

    int format = sqlite3_column_int(statement, 0);
    store->newer = format < 0 || format > RECORD_FORMAT;
    if (store->newer)
        return fail(err, "%s has format %d, from a newer rocready; this one reads up to format %d",
                    sqlite3_db_filename(store->db, "main"), format, RECORD_FORMAT);
    return format;
}

/* SQLite would make the file readable to all. */
static int create_private(const char *home, const char *path, struct error *err)
{
    if (folder_create(home, 0700, err) < 0)
        return -1;

    cleanup_fd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? fail_errno(err, "cannot write %s", path) : 0;
}

int store_open(const char *home, bool create, struct store *store, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *path = path_join(&arena, home, "records.db");

    store->db = NULL;
    if (create && create_private(home, path, err) < 0)
        return -1;
    if (!file_exists(path))
        return 0;
    if (sqlite3_open_v2(path, &store->db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return fail(err, "%s: %s", path, sqlite3_errmsg(store->db));
    sqlite3_busy_timeout(store->db, store->hurried ? HURRIED_TIMEOUT_MS : BUSY_TIMEOUT_MS);

    int format = read_format(store, err);
    if (format != 0)
        return format < 0 ? -1 : 0;
    if (!create)
        store_close(store);
    else if (sqlite3_exec(store->db, schema, NULL, NULL, NULL) != SQLITE_OK)
        return sql_fail(store, err);
    return 0;
}

bool store_is_newer(const char *home, struct error *err)
{
    cleanup_store struct store store = {.hurried = true};

    return store_open(home, false, &store, err) < 0 && store.newer;
}

void store_close(struct store *store)
{
    sqlite3_close(store->db);
    store->db = NULL;
}

static int write_record(struct store *store, const char *sql, const json_t *record, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *summary = record_summary(record);
    const char *columns[] = {
        record_id(record),
        json_text_at(record, "name"),
        json_text_at(record, "state"),
        json_text_at(record, "verdict"),
        record_cause(record),
        json_text_at(record, "job_fingerprint"),
        record_is_imported(record) ? "0" : "1",
        json_text_at(record, "created_at"),
        record_time(record),
        record_flaw(record) ? "0" : "1",
        record_likeness(&arena, record),
        json_to_text(&arena, summary, JSON_COMPACT),
        json_to_text(&arena, record, JSON_COMPACT),
    };

    return execute(store, sql, columns, COUNT_OF(columns), err);
}

int store_insert(struct store *store, const json_t *record, struct error *err)
{
    return write_record(store, "INSERT INTO runs VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)",
                        record, err);
}

int store_update(struct store *store, const json_t *record, struct error *err)
{
    return write_record(store,
                        "UPDATE runs SET name = ?2, state = ?3, verdict = ?4, cause = ?5, job_fingerprint = ?6,"
                        " ended = ?9, proof = ?10, likeness = ?11, summary = ?12, record = ?13"
                        " WHERE id = ?1 AND " SQL_ACTIVE,
                        record, err);
}

int store_begin(struct store *store, struct error *err)
{
    return execute(store, "BEGIN IMMEDIATE", NULL, 0, err);
}

int store_commit(struct store *store, struct error *err)
{
    return execute(store, "COMMIT", NULL, 0, err);
}

int store_delete(struct store *store, const char *id, struct error *err)
{
    return execute(store, "DELETE FROM runs WHERE id = ?1", &id, 1, err);
}

static json_t *select_records(struct store *store, const char *sql, const char *parameter, struct error *err)
{
    return sql_select(store, sql, &parameter, 1, err);
}

json_t *store_find_id(struct store *store, const char *id, struct error *err)
{
    return select_records(store, "SELECT id, summary FROM runs WHERE id = ?1", id, err);
}

/* Whoever names no id means the command that they gave, not the last of the runs that it started. */
#define SQL_WHOLE "(own = 0 OR json_extract(summary, '$.part_of') IS NULL)"

json_t *store_find(struct store *store, const char *run, struct error *err)
{
    static const char *const queries[] = {
        "SELECT id, record FROM runs WHERE id = ?1",
        "SELECT id, record FROM runs WHERE name = ?1 AND own = 1 AND " SQL_WHOLE " ORDER BY number DESC LIMIT 1",
        "SELECT id, record FROM runs WHERE ?1 <> '' AND id > ?1 AND id < ?1 || 'g' AND instr(id, ?1) = 1 LIMIT 2",
        "SELECT id, record FROM runs WHERE name = ?1 ORDER BY created DESC LIMIT 1",
    };

    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        json_auto_t *found = select_records(store, queries[i], run, err);

        if (!found)
            return NULL;
        if (json_array_size(found) == 1)
            return json_incref(json_array_get(found, 0));
        if (json_array_size(found) > 1) {
            error_set(err, "'%s' starts the ids of several runs, such as %s and %s", run,
                      record_id(json_array_get(found, 0)), record_id(json_array_get(found, 1)));
            return NULL;
        }
    }
    error_set(err, "no run has the id or name '%s'; `rocready records` lists them", run);
    return NULL;
}

json_t *store_find_started(struct store *store, const char *name, struct error *err)
{
    return select_records(store,
                          "SELECT id, summary FROM runs WHERE name = ?1 AND own = 1 AND (state <> 'finished' OR"
                          " json_extract(summary, '$.exit_code') IS NOT NULL OR cause = 'supervisor-failed')"
                          " ORDER BY number DESC LIMIT 1",
                          name, err);
}

json_t *store_list(struct store *store, bool only_active, int64_t limit, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *sql = only_active
                          ? "SELECT id, summary FROM runs INDEXED BY runs_by_state WHERE own = 1 AND " SQL_ACTIVE
                            " ORDER BY number DESC LIMIT ?1"
                          : "SELECT id, summary FROM runs ORDER BY created DESC, number DESC LIMIT ?1";

    return select_records(store, sql, arena_printf(&arena, "%lld", (long long)limit), err);
}

json_t *store_find_newest(struct store *store, struct error *err)
{
    return sql_select(store, "SELECT id, summary FROM runs WHERE " SQL_WHOLE " ORDER BY own DESC, number DESC LIMIT 1",
                      NULL, 0, err);
}

json_t *store_count(struct store *store, struct error *err)
{
    static const char sql[] =
        "SELECT state, verdict, cause, count(*) FROM runs WHERE own = 1 GROUP BY state, verdict, cause";
    cleanup_statement sqlite3_stmt *statement = NULL;
    json_auto_t *counts = json_array();
    int status = SQLITE_DONE;

    if (store->db && sql_prepare(store, sql, NULL, 0, &statement, err) < 0)
        return NULL;
    while (store->db && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        json_t *count = json_pack("{sI}", "count", sqlite3_column_int64(statement, 3));

        for (int i = 0; i < 3; i++)
            json_put_text(count, sqlite3_column_name(statement, i), (const char *)sqlite3_column_text(statement, i));
        json_array_append_new(counts, count);
    }
    if (status == SQLITE_DONE)
        return json_incref(counts);
    sql_fail(store, err);
    return NULL;
}
