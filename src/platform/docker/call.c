/* One command of the engine, from its start to its last words. */
#include "platform/docker/engine.h"

#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/path.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TICK_MS = 100,
    /* A busy daemon can take this long to remove a container. */
    QUICK_MS = 180 * 1000,
    KILL_WAIT_MS = 2000,
    ANSWER_LIMIT = 64 * MIB,
    SAID_LIMIT = 4 * KIB,
    LAST_LINES = 3,
};

enum { ANSWER, SAID };

struct exchange {
    struct call *call;
    pid_t pid;
    struct pollfd pipes[2];
    struct buffer kept[2];
};

static void exchange_close(struct exchange *exchange)
{
    for (size_t i = 0; i < COUNT_OF(exchange->pipes); i++) {
        fd_close(&exchange->pipes[i].fd);
        buffer_free(&exchange->kept[i]);
    }
}

/* A file in memory, which cannot fill up as a pipe would. */
static int open_input(const char *text)
{
    int fd = memfd_create("input", MFD_CLOEXEC);

    if (fd >= 0 && (fd_write_all(fd, text, strlen(text)) < strlen(text) || lseek(fd, 0, SEEK_SET) < 0))
        fd_close(&fd);
    return fd;
}

/* Returns the end to write to. */
static int open_pipe(struct pollfd *reader)
{
    int ends[2] = {-1, -1};

    if (pipe2(ends, O_CLOEXEC) == 0)
        *reader = (struct pollfd){.fd = ends[0], .events = POLLIN};
    return ends[1];
}

static int start(struct arena *arena, const struct engine *engine, struct exchange *exchange, struct error *err)
{
    const struct call *call = exchange->call;
    cleanup_fd int input = open_input(text_or(call->input, ""));
    cleanup_fd int answer = open_pipe(&exchange->pipes[ANSWER]);
    cleanup_fd int said = open_pipe(&exchange->pipes[SAID]);
    int shown = call->terminal ? call->terminal : said;
    struct tie tie = {{input, call->answers ? answer : shown, shown}, .parting_signal = SIGTERM};
    struct strings env = {0};
    struct command command = {.env = &env, .folder = "."};

    if (input < 0 || answer < 0 || said < 0)
        return fail_errno(err, "cannot start %s", engine->program);
    if (call->foreground)
        tie = (struct tie){{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, SIGTERM, .shares_terminal = true};
    strings_extend(arena, &env, engine->env);
    env_merge(arena, &env, &call->variables);
    strings_add(arena, &command.argv, engine->program);
    strings_extend(arena, &command.argv, &call->words);
    return process_start_tied(&command, &tie, &exchange->pid, err);
}

/* Returns whether there was anything to read. */
static bool relay(struct exchange *exchange, int milliseconds)
{
    const struct attendant *attendant = exchange->call->attendant;
    char chunk[32 * KIB];

    if (poll(exchange->pipes, COUNT_OF(exchange->pipes), milliseconds) <= 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(exchange->pipes); i++) {
        if (!exchange->pipes[i].revents)
            continue;

        ssize_t size = read(exchange->pipes[i].fd, chunk, sizeof chunk);
        if (size > 0)
            buffer_add_tail(&exchange->kept[i], chunk, (size_t)size);
        else
            fd_close(&exchange->pipes[i].fd);
        if (size > 0 && i == SAID && attendant)
            attendant->output(attendant->context, chunk, (size_t)size);
    }
    return true;
}

static bool is_patient(const struct call *call, int64_t started)
{
    const struct attendant *attendant = call->attendant;

    if (attendant)
        return !attendant->patient || attendant->patient(attendant->context);
    return call->foreground || call->terminal || clock_ms() - started < QUICK_MS;
}

/* False if it had to be killed. Its pipes say nothing of its end: a daemon that it started may hold them. */
static bool await(struct exchange *exchange, int *status)
{
    const struct call *call = exchange->call;
    int64_t started = clock_ms();
    int64_t killed = 0;

    while (waitpid(exchange->pid, status, WNOHANG) == 0) {
        bool is_leaving = exchange->pipes[SAID].fd < 0 && !call->foreground && !call->terminal;

        relay(exchange, is_leaving ? 1 : TICK_MS);
        if (killed && clock_ms() - killed > KILL_WAIT_MS) {
            kill(exchange->pid, SIGKILL);
            /* On a mount or a driver that has hung, it outlives even that. */
            *status = SIGKILL;
            if (clock_ms() - killed > 2LL * KILL_WAIT_MS)
                break;
        } else if (!killed && !is_patient(call, started)) {
            kill(exchange->pid, SIGTERM);
            killed = clock_ms();
        }
    }
    while (relay(exchange, 0))
        continue;
    return !killed;
}

/* The engine's complaint starts with "Error", and comes after any progress. */
static const char *last_words(struct arena *arena, const char *said)
{
    struct strings lines = text_split(arena, text_trim(arena, said), '\n');
    size_t first = lines.count > LAST_LINES ? lines.count - LAST_LINES : 0;

    for (size_t i = lines.count; i > first; i--)
        if (text_starts(lines.items[i - 1], "Error"))
            first = i - 1;
    return strings_join(arena, &(struct strings){lines.items + first, lines.count - first}, " ");
}

int engine_call(struct arena *arena, const struct engine *engine, struct call *call, struct error *err)
{
    CLEANUP(exchange_close)
    struct exchange exchange = {
        .call = call,
        .pipes = {{.fd = -1}, {.fd = -1}},
        .kept = {[ANSWER] = {.limit = ANSWER_LIMIT}, [SAID] = {.limit = SAID_LIMIT}},
    };
    const char *name = arena_printf(arena, "`%s %s`", path_name(engine->program), call->words.items[0]);
    int status = 0;

    call->status = -1;
    call->answer = call->tail = call->said = "";
    if (start(arena, engine, &exchange, err) < 0)
        return -1;

    bool finished = await(&exchange, &status);
    call->status = process_exit_code(status);
    call->answer = buffer_text(&exchange.kept[ANSWER], arena);
    call->tail = buffer_text(&exchange.kept[SAID], arena);
    call->said = last_words(arena, call->tail);
    if (!finished)
        return fail(err, "%s did not finish", name);
    if (status && *call->said)
        return fail(err, "%s", call->said);
    return status ? fail(err, "%s exited with status %d", name, call->status) : 0;
}
