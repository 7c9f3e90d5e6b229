#include "record/history.h"

#include "record/sql.h"

#define MOST_PASSES 200
#define MOST_JOBS 8
#define MOST_BENCHES 100

/* Each step leaps, in the index, from one likeness to the next, over however many runs share it. */
json_t *history_of_job(struct store *store, const char *job_fingerprint, struct error *err)
{
    static const char sql[] =
        "WITH RECURSIVE ways (way) AS ("
        "  SELECT '' UNION ALL"
        "  SELECT (SELECT min(likeness) FROM runs WHERE job_fingerprint = ?1 AND likeness > way)"
        "  FROM ways WHERE way IS NOT NULL)"
        "SELECT id, record FROM ways CROSS JOIN runs ON number ="
        "  (SELECT number FROM runs WHERE job_fingerprint = ?1 AND likeness = way ORDER BY ended DESC LIMIT 1)"
        "WHERE NOT " SQL_ACTIVE;

    return sql_select(store, sql, &job_fingerprint, 1, err);
}

/* clang-format off */
#define LATEST_JOBS(condition) \
    "SELECT id, record FROM (SELECT number AS latest, max(ended) AS at FROM" \
    "  (SELECT number, ended, job_fingerprint FROM runs WHERE proof" condition \
    "   ORDER BY ended DESC LIMIT " TEXT_OF(MOST_PASSES) ")" \
    "  GROUP BY job_fingerprint ORDER BY at DESC LIMIT " TEXT_OF(MOST_JOBS) ")" \
    "CROSS JOIN runs ON number = latest ORDER BY at DESC"
/* clang-format on */

json_t *history_of_passes(struct store *store, const char *name, struct error *err)
{
    json_auto_t *named = sql_select(store, LATEST_JOBS(" AND name = ?1"), &name, 1, err);
    json_auto_t *others = named ? sql_select(store, LATEST_JOBS(""), NULL, 0, err) : NULL;

    if (!others)
        return NULL;
    json_array_extend(named, others);
    return json_incref(named);
}

json_t *history_last_success(struct store *store, const json_t *record, struct error *err)
{
    /* A run on GPUs is held against a pass, and a rehearsal against a rehearsal. */
    const char *wanted[] = {json_text_at(record, "name"), json_text_at(record, "created_at"),
                            record_is_rehearsal(record) ? "rehearsed" : "pass", record_kind(record)};

    return sql_select(store,
                      "SELECT id, record FROM runs WHERE name = ?1 AND created < ?2 AND verdict = ?3"
                      " AND ifnull(json_extract(record, '$.kind'), 'run') = ?4"
                      " ORDER BY created DESC LIMIT 1",
                      wanted, COUNT_OF(wanted), err);
}

int history_visit(struct store *store, const char *job_fingerprint, const struct record_visitor *visitor,
                  struct error *err)
{
    if (!job_fingerprint)
        return sql_visit(store, "SELECT id, record FROM runs WHERE NOT " SQL_ACTIVE, NULL, 0, visitor, err);
    return sql_visit(store, "SELECT id, record FROM runs WHERE job_fingerprint = ?1 AND NOT " SQL_ACTIVE,
                     &job_fingerprint, 1, visitor, err);
}

int history_visit_benches(struct store *store, const struct record_visitor *visitor, struct error *err)
{
    return sql_visit(
        store, "SELECT id, record FROM runs WHERE " SQL_BENCH " ORDER BY created DESC LIMIT " TEXT_OF(MOST_BENCHES),
        NULL, 0, visitor, err);
}
