#include "install/child.h"

#include "base/clock.h"
#include "base/env.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TICK_MS = 20,
    /* A process inside a hung driver call outlives SIGKILL. */
    KILL_WAIT_MS = 10 * 1000,
    /* A cold import from a network file system is slow. */
    PYTHON_MS = 300 * 1000,
};

static sigset_t ending_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;

        /* Under nohup, losing the terminal is no reason to stop. */
        if (numbers[i] != SIGHUP || (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN))
            sigaddset(&set, numbers[i]);
    }
    return set;
}

void signals_hold(sigset_t *before)
{
    sigset_t set = ending_signals();
    sigprocmask(SIG_BLOCK, &set, before);
}

void signals_release(const sigset_t *before)
{
    sigprocmask(SIG_SETMASK, before, NULL);
}

bool signals_take(struct install *install)
{
    sigset_t set = ending_signals();

    for (int number; (number = sigtimedwait(&set, NULL, &(struct timespec){0})) > 0;)
        install->interruption = number;
    return install->interruption != 0;
}

/* An installer that outlived this process would write into the environment with no lock held. */
static int start_tied(const struct command *command, int output, pid_t *pid, struct error *err)
{
    cleanup_fd int input = open("/dev/null", O_RDONLY | O_CLOEXEC);

    return process_start_tied(command, &(struct tie){{input, output, output}, .parting_signal = SIGKILL}, pid, err);
}

static void end_group(pid_t pid)
{
    /* It may not have made its group yet. */
    kill(pid, SIGKILL);
    kill(-pid, SIGKILL);
    for (int64_t deadline = clock_ms() + KILL_WAIT_MS; waitpid(pid, NULL, WNOHANG) == 0 && clock_ms() < deadline;)
        clock_sleep(TICK_MS);
}

int child_run(struct install *install, const struct command *command, int output, int timeout_ms, struct error *err)
{
    const char *name = path_name(command->argv.items[0]);
    int64_t deadline = timeout_ms ? clock_ms() + timeout_ms : INT64_MAX;
    int status = 0;
    pid_t pid;

    if (start_tied(command, output, &pid, err) < 0)
        return -1;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (signals_take(install) || clock_ms() > deadline) {
            end_group(pid);
            return fail(err, "%s %s", name, install->interruption ? "was stopped" : "did not finish in time");
        }
        clock_sleep(TICK_MS);
    }
    return status ? fail(err, "%s exited with status %d", name, process_exit_code(status)) : 0;
}

int child_run_python(struct install *install, const char *program, const struct strings *arguments, int output,
                     struct error *err)
{
    struct arena *arena = install->arena;
    const char *libraries = venv_library_path(arena, &install->venv);
    const char *more = env_get_filled(install->env, "LD_LIBRARY_PATH");
    struct strings env = {0};
    struct command command = {STRINGS(arena, install->venv.python, "-c", program), &env, install->venv.folder};

    strings_extend(arena, &env, install->env);
    if (libraries)
        env_set(arena, &env, "LD_LIBRARY_PATH", more ? arena_printf(arena, "%s:%s", libraries, more) : libraries);
    if (arguments)
        strings_extend(arena, &command.argv, arguments);
    return child_run(install, &command, output, PYTHON_MS, err);
}
