#include "base/process.h"

#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Linux allows a new process no more. */
#define ARGUMENTS_MAX_SIZE (6 * MIB)

char *process_find(struct arena *arena, const char *name, const struct strings *env, const char *folder)
{
    const char *search = strchr(name, '/') ? "." : text_or(env_get(env, "PATH"), "/usr/bin:/bin");
    struct strings places = text_split(arena, search, ':');

    for (size_t i = 0; i < places.count; i++) {
        char *path = path_join(arena, path_join(arena, folder, places.items[i]), name);
        if (file_is_program(path))
            return path;
    }
    return NULL;
}

static char **variables_of(const struct command *command)
{
    static char *none[] = {NULL};
    return command->env->count ? (char **)command->env->items : none;
}

int process_start_with(const struct command *command, const struct child_streams *streams, pid_t *pid,
                       struct error *err)
{
    const int given[] = {streams->input, streams->output, streams->errors};
    short session = streams->shares_terminal ? 0 : POSIX_SPAWN_SETSID;
    const char *program = command->argv.items[0];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;

    /* Without one of these, the child would start in the wrong folder, or with our streams. */
    int unprepared = posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (given[fd] < 0)
            unprepared |= posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
        else
            unprepared |= posix_spawn_file_actions_adddup2(&actions, given[fd], fd);
    unprepared |= posix_spawn_file_actions_addchdir_np(&actions, command->folder);

    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, (short)(session | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF));

    int code = unprepared ? ENOMEM
                          : posix_spawn(pid, program, &actions, &attributes, (char **)command->argv.items,
                                        variables_of(command));
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = code;
    return code ? fail_errno(err, "cannot start %s", program) : 0;
}

int process_start(const struct command *command, int output, pid_t *pid, struct error *err)
{
    return process_start_with(command, &(struct child_streams){.input = -1, .output = output, .errors = output}, pid,
                              err);
}

static void become(const struct command *command, const struct tie *tie, pid_t parent)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    /* The parent may have died before the kernel was asked to watch it. */
    if (prctl(PR_SET_PDEATHSIG, tie->parting_signal) < 0 || getppid() != parent ||
        (!tie->shares_terminal && setsid() < 0) || chdir(command->folder) < 0)
        return;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(tie->streams[fd], fd) < 0)
            return;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(command->argv.items[0], (char **)command->argv.items, variables_of(command));
}

/* posix_spawn() cannot arrange this. */
int process_start_tied(const struct command *command, const struct tie *tie, pid_t *pid, struct error *err)
{
    enum { NOT_STARTED = 127 };
    pid_t parent = getpid();

    if (access(command->argv.items[0], X_OK) < 0 || (*pid = fork()) < 0)
        return fail_errno(err, "cannot start %s", command->argv.items[0]);
    if (*pid == 0) {
        become(command, tie, parent);
        _exit(NOT_STARTED);
    }
    return 0;
}

static int read_until(int fd, int64_t deadline, struct buffer *out)
{
    for (int64_t left; (left = deadline - clock_ms()) > 0;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left) <= 0)
            continue;
        if (fd_read_all(fd, out) == 0)
            return 0;
        if (errno != EAGAIN)
            return -1;
    }
    errno = ETIMEDOUT;
    return -1;
}

static int wait_until(pid_t pid, int64_t deadline, int *status)
{
    while (waitpid(pid, status, WNOHANG) == 0) {
        if (clock_ms() > deadline) {
            errno = ETIMEDOUT;
            return -1;
        }
        clock_sleep(1);
    }
    return 0;
}

int process_capture(const struct command *command, int timeout_ms, struct buffer *out, struct error *err)
{
    const char *program = command->argv.items[0];
    int64_t deadline = clock_ms() + timeout_ms;
    int ends[2];
    int status = 0;
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot start %s", program);

    cleanup_fd int reader = ends[0];
    int started =
        process_start_with(command, &(struct child_streams){.input = -1, .output = ends[1], .errors = -1}, &pid, err);
    close(ends[1]);
    if (started < 0)
        return -1;

    fcntl(reader, F_SETFL, O_NONBLOCK);
    if (read_until(reader, deadline, out) < 0 || wait_until(pid, deadline, &status) < 0) {
        error_set_errno(err, "%s gave no answer", program);
        kill(-pid, SIGKILL);
        wait_until(pid, clock_ms() + 1000, &status);
        return -1;
    }
    return status ? fail(err, "%s exited with status %d", program, process_exit_code(status)) : 0;
}

int process_exit_code(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

char *signal_name(struct arena *arena, int number)
{
    const char *name = sigabbrev_np(number);
    return name ? arena_printf(arena, "SIG%s", name) : arena_printf(arena, "signal %d", number);
}

void process_adopt_orphans(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

size_t process_signal_children(int number)
{
    cleanup_arena struct arena arena = {0};
    struct strings names = folder_list(&arena, "/proc");
    size_t count = 0;

    for (size_t i = 0; i < names.count; i++) {
        struct number pid = parse_number(names.items[i], 10);
        siginfo_t info;

        /* Only a child can be waited for, and its id cannot pass to another process until it is reaped. */
        if (pid.known && waitid(P_PID, (id_t)pid.value, &info, WEXITED | WNOHANG | WNOWAIT) == 0) {
            kill((pid_t)pid.value, number);
            count++;
        }
    }
    return count;
}

/* How many bytes argv takes from program_invocation_name on; 0 if it may not be written. */
static size_t arguments_size(void)
{
    cleanup_buffer struct buffer arguments = {.limit = ARGUMENTS_MAX_SIZE};
    struct error ignored;

    if (file_read("/proc/self/cmdline", &arguments, &ignored) < 0)
        return 0;
    /* Started through the loader or an emulator, argv is not where the kernel says. */
    return text_equal(arguments.data, program_invocation_name) ? arguments.size : 0;
}

void process_hide_argument(const char *secret)
{
    if (!secret || !*secret)
        return;

    size_t length = strlen(secret);
    char *end = program_invocation_name + arguments_size();

    /* Not in argv[0], by which arguments_size() knows the place. */
    for (char *at = strchr(program_invocation_name, 0); at < end; at += length) {
        if (!(at = memmem(at, (size_t)(end - at), secret, length)))
            return;
        memset(at, '*', length);
    }
}

void process_set_title(const char *title)
{
    size_t size = arguments_size();

    prctl(PR_SET_NAME, title);
    memset(program_invocation_name, 0, size);
    snprintf(program_invocation_name, size, "%s", title);
}

static void close_between(int first, int last)
{
    first = MAX(first, STDERR_FILENO + 1);
    if (first > last || close_range((unsigned)first, (unsigned)last, 0) == 0)
        return;

    /* Before Linux 5.9. */
    cleanup_arena struct arena arena = {0};
    struct strings names = folder_list(&arena, "/proc/self/fd");
    for (size_t i = 0; i < names.count; i++) {
        struct number fd = number_within(parse_number(names.items[i], 10), first, last);
        if (fd.known)
            close((int)fd.value);
    }
}

void process_close_all_but(int one, int other)
{
    close_between(0, MIN(one, other) - 1);
    close_between(MIN(one, other) + 1, MAX(one, other) - 1);
    close_between(MAX(one, other) + 1, INT_MAX);

    cleanup_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null, fd) < 0)
            close(fd);
}

int process_detach(const char *title, int keep, struct error *err)
{
    pid_t middle = fork();
    int status = 0;

    if (middle < 0)
        return fail_errno(err, "cannot start a process");
    if (middle > 0) {
        TEMP_FAILURE_RETRY(waitpid(middle, &status, 0));
        return status ? fail(err, "cannot start a process") : 1;
    }

    setsid();
    pid_t detached = fork();
    if (detached != 0)
        _exit(detached < 0);
    process_close_all_but(keep, keep);
    process_set_title(title);
    return 0;
}
