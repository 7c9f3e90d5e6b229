/* Time, programs and tables, as a fuzzer needs them: quick, the same each time, and harmless. */
#include "world.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/tar.h"
#include "diagnose/signs.h"
#include "machine/view.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* 2026-01-01, as in the seeds. */
#define CALENDAR_START_MS 1767225600000

enum { START_MS = 1000000, NO_SUCH_PID = 0x7ffffff0, PIPE_ROOM = 32 * KIB };

static int64_t passed_ms;
static int answers;
static int last_status;
static struct arena lasting;

void world_reset(void)
{
    passed_ms = 0;
    answers = 0;
}

/* libevent and the product keep their deadlines by the monotonic clocks, and libFuzzer its own by the calendar. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE)
        return (int)syscall(SYS_clock_gettime, clock, now);
    *now = (struct timespec){(START_MS + passed_ms) / 1000, (START_MS + passed_ms) % 1000 * 1000000};
    return 0;
}

/* Nothing comes from outside, so a loop without a timer would wait for ever. */
int epoll_wait(int fd, struct epoll_event *events, int most, int milliseconds)
{
    int ready = epoll_pwait(fd, events, most, 0, NULL);

    REQUIRE(ready || milliseconds >= 0);
    passed_ms += ready ? 1 : milliseconds;
    return ready;
}

WRAP(void, clock_sleep, int milliseconds)
{
    REQUIRE(milliseconds >= 0);
    passed_ms += milliseconds;
}

WRAP(int64_t, timestamp_now_ms, void)
{
    return CALENDAR_START_MS + passed_ms;
}

static const char *asked_of(const struct part *part)
{
    return strchr(part->name, ' ');
}

static bool fits(const struct part *part, const char *request)
{
    const char *asked = asked_of(part);
    size_t method = strcspn(request, " ") + 1;

    return asked && strncmp(asked + 1, request, method) == 0 && strstr(request, asked + 1 + method);
}

const struct part *answer_to(const char *request, int *status)
{
    const struct input *input = current_input();
    struct part *found = NULL;

    for (size_t i = 0; i < input->count && (!found || found->used); i++)
        if (found ? text_equal(asked_of(&input->parts[i]), asked_of(found)) : fits(&input->parts[i], request))
            found = &input->parts[i];
    *status = found ? (int)(strtoul(found->name, NULL, 10) % 1000) : 404;
    if (++answers > MOST_ANSWERS) {
        *status = 0;
        return NULL;
    }
    if (found)
        found->used = true;
    if (getenv("FUZZ_VERBOSE"))
        fprintf(stderr, "%d %.200s\n", *status, request);
    return found;
}

/* What a program that fails prints is its complaint. */
static const struct part *output_of(const struct command *command)
{
    struct arena *arena = current_input()->arena;
    const char *words = strings_join(arena, &command->argv, " ");
    const struct part *answer = answer_to(arena_printf(arena, "RUN %s$", words), &last_status);

    last_status = W_EXITCODE(answer ? last_status % 256 : 1, 0);
    return answer;
}

static int pretend(const struct command *command, int output, int errors, pid_t *pid)
{
    const struct part *answer = output_of(command);

    if (answer)
        fd_write_all(last_status ? errors : output, answer->bytes, MIN(answer->size, PIPE_ROOM));
    *pid = NO_SUCH_PID;
    return 0;
}

WRAP(int, process_start, const struct command *command, int output, pid_t *pid, UNUSED struct error *err)
{
    return pretend(command, output, output, pid);
}

WRAP(int, process_start_with, const struct command *command, const struct child_streams *streams, pid_t *pid,
     UNUSED struct error *err)
{
    return pretend(command, streams->output, streams->errors, pid);
}

WRAP(int, process_start_tied, const struct command *command, const struct tie *tie, pid_t *pid,
     UNUSED struct error *err)
{
    return pretend(command, tie->streams[STDOUT_FILENO], tie->streams[STDERR_FILENO], pid);
}

WRAP(int, process_capture, const struct command *command, UNUSED int timeout_ms, struct buffer *out, struct error *err)
{
    const struct part *answer = output_of(command);
    return !last_status && buffer_add(out, answer->bytes, answer->size) ? 0 : fail(err, "it failed");
}

WRAP(pid_t, waitpid, pid_t pid, int *status, int options)
{
    if (pid != NO_SUCH_PID)
        return __real_waitpid(pid, status, options);
    if (status)
        *status = last_status;
    return pid;
}

WRAP(pid_t, fork, void)
{
    errno = EAGAIN;
    return -1;
}

WRAP(int, kill, UNUSED pid_t pid, UNUSED int number)
{
    return 0;
}

/* Files in memory cannot hang, so they need no child to read them first. This system has none. */
WRAP(int, journal_gather, UNUSED struct arena *arena, UNUSED int folder, struct stuck_reads *stuck,
     UNUSED void (*read)(struct journal *journal, void *context), UNUSED void *context, struct gathered *gathered,
     UNUSED struct error *err)
{
    *gathered = ((const struct source *)((char *)stuck - offsetof(struct source, stuck)))->root.files;
    return 0;
}

/* Packing the probe would take most of the time, and so would loading the built-in tables. */
WRAP(int, tar_pack, UNUSED const struct tar *tar, UNUSED time_t modified, struct buffer *packed,
     UNUSED struct error *err)
{
    buffer_add_text(packed, "a parcel");
    return 0;
}

WRAP(int, catalog_load, struct arena *arena, const char *overrides, struct catalog *catalog, struct error *err)
{
    if (overrides)
        return __real_catalog_load(arena, overrides, catalog, err);
    *catalog = *lasting_catalog();
    return 0;
}

const struct catalog *lasting_catalog(void)
{
    static struct catalog catalog;
    struct error err;

    REQUIRE(catalog.causes.count || __real_catalog_load(&lasting, NULL, &catalog, &err) == 0);
    return &catalog;
}

WRAP(struct signs *, signs_load, struct arena *arena, const struct catalog *catalog, struct error *err)
{
    static struct signs *signs;

    if (catalog->overrides)
        return __real_signs_load(arena, catalog, err);
    if (!signs)
        signs = __real_signs_load(&lasting, lasting_catalog(), err);
    return signs;
}
