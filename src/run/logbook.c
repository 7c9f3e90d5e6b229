#include "run/logbook.h"

#include "base/path.h"
#include "record/home.h"
#include "record/portable.h"
#include "record/store.h"
#include "run/frames.h"
#include "run/line.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { RESERVE_SIZE = 256 * KIB };

static const char *reserve_path(struct arena *arena, const struct run *run)
{
    return path_join(arena, run->launch.folder, "reserve");
}

static int keep_job(struct arena *arena, const struct run *run, struct error *err)
{
    json_auto_t *job = job_to_json(run->launch.job);
    const char *text = json_to_text(arena, job, JSON_COMPACT);

    return file_create(home_job(arena, run->runs->home, run->launch.id), text, strlen(text), 0600, err);
}

static int create_files(const struct run *run, const json_t *record, struct logbook *book, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_store struct store store = {0};
    const char *home = run->runs->home;
    const char *log = home_log(&arena, home, run->launch.id);

    if (store_open(home, true, &store, err) < 0 || home_claim_run(home, run->launch.id, false, err) < 0)
        return -1;
    book->log = open(log, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (book->log < 0)
        return fail_errno(err, "cannot create %s", log);
    if ((record_is_masked(record) && keep_job(&arena, run, err) < 0) || store_insert(&store, record, err) < 0)
        return -1;

    cleanup_fd int reserve = open(reserve_path(&arena, run), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (reserve >= 0)
        posix_fallocate(reserve, 0, RESERVE_SIZE);
    return 0;
}

/* Another command may have adopted the run, and even seen it to its end, since this one read the record. */
static int reopen_files(const struct run *run, struct logbook *book, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_store struct store store = {0};
    const char *home = run->runs->home;
    const char *log = home_log(&arena, home, run->launch.id);

    if (home_claim_run(home, run->launch.id, true, err) < 0 || store_open(home, true, &store, err) < 0)
        return -1;

    json_auto_t *stored = store_find(&store, run->launch.id, err);
    if (!json_equal(stored, book->record))
        return fail(err, "another command has taken it up");
    book->log = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return book->log < 0 ? fail_errno(err, "cannot write %s", log) : 0;
}

int logbook_open(const struct run *run, int line, json_t *record, struct logbook *book)
{
    struct error err;
    struct error ignored;

    *book = (struct logbook){.run = run, .record = record, .line = line, .log = -1};
    if ((run->adopted ? reopen_files(run, book, &err) : create_files(run, record, book, &err)) == 0)
        return 0;
    if (!run->adopted) {
        folder_remove(run->launch.folder, &ignored);
        error_prefix(&err, "the run was not started, because it cannot be recorded (ROCREADY_HOME sets the place)");
    }
    line_send(line, LINE_REFUSED, err.message, strlen(err.message));
    return -1;
}

/* Not held open: there may be thousands of nodes. */
static size_t append_apart(const struct run *run, int node, const char *bytes, size_t size)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int log = open(home_node_log(&arena, run->runs->home, run->launch.id, node),
                              O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    return log < 0 ? 0 : fd_write_all(log, bytes, size);
}

void logbook_write(struct logbook *book, int node, const char *bytes, size_t size)
{
    if (book->muted)
        return;

    bool own = node == book->run->facts.own_node;
    size_t written = own ? fd_write_all(book->log, bytes, size) : append_apart(book->run, node, bytes, size);
    bool first_loss = book->lost_bytes == 0;

    if (written == size)
        return;
    book->lost_because = errno;
    book->lost_bytes += (int64_t)(size - written);
    if (own)
        line_send(book->line, LINE_OVERFLOW, bytes + written, size - written);
    if (first_loss)
        logbook_note(book, "the log cannot be written (%s); the run goes on", strerror(book->lost_because));
}

void logbook_note(struct logbook *book, const char *format, ...)
{
    cleanup_arena struct arena arena = {0};
    va_list arguments;

    va_start(arguments, format);
    const char *frame = frame_of_note(&arena, book->run->nonce, arena_vprintf(&arena, format, arguments));
    va_end(arguments);
    logbook_write(book, book->run->facts.own_node, frame, strlen(frame));
}

/* A warning is of most use before the hours that it is about. */
void logbook_announce(struct logbook *book, const char *text)
{
    const struct findings *findings = &book->run->findings;

    logbook_note(book, "%s", text);
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i]->severity == SEVERITY_WARNING)
            logbook_note(book, "warning: %s [%s]", findings->items[i]->summary, findings->items[i]->cause);
}

int logbook_save(const struct logbook *book, struct error *err)
{
    cleanup_store struct store store = {0};
    return store_open(book->run->runs->home, true, &store, err) < 0 ? -1 : store_update(&store, book->record, err);
}

void logbook_save_progress(struct logbook *book)
{
    struct error err;

    if (!book->muted && logbook_save(book, &err) < 0)
        logbook_note(book, "the record cannot be updated (%s); the run goes on", err.message);
}

void logbook_release(const struct logbook *book)
{
    cleanup_arena struct arena arena = {0};
    unlink(reserve_path(&arena, book->run));
}
