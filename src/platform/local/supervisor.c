/* The probe's supervisor as a child process: started, read, and cleaned up after if it dies. */
#include "platform/local/local.h"

#include "base/clock.h"
#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "base/timer.h"
#include "platform/stopping.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TICK_MS = 200 };

struct submission {
    struct arena *arena;
    int node;
    pid_t pid; /* 0 once it is reaped */
    int status;
    int output;
    int64_t grace_ms;
    int64_t kill_at; /* when all that still runs is killed; 0 is never */
    struct observer observer;
    struct event *readable;
    struct event *child;
    struct event *tick;
};

static struct strings environment(struct arena *arena, const struct launch *launch, int attempt)
{
    struct strings variables = launch_variables(arena, launch, attempt);
    struct strings env = {0};

    strings_extend(arena, &env, launch->env);
    env_merge(arena, &env, &variables);
    env_set(arena, &env, "PWD", launch->job->workdir);
    launch_add_secrets(arena, launch, &env);
    return env;
}

struct submission *local_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                const struct observer *observer, struct error *err)
{
    const char *probe = path_join(arena, launch->folder, "probe");
    const char *plan = path_join(arena, launch->folder, arena_printf(arena, "plan-%d.json", attempt->number));
    const char *plan_text = json_to_text(arena, attempt->plan, JSON_INDENT(1));
    const char *argv[] = {launch->interpreter, "-B", probe, plan, NULL};
    const struct strings env = environment(arena, launch, attempt->number);
    const struct command command = {{argv, COUNT_OF(argv) - 1}, &env, launch->job->workdir};
    struct submission *submission = ARENA_NEW(arena, struct submission);
    int ends[2];

    if (folder_create(launch->outputs, launch->job->outputs ? ACCESSPERMS : S_IRWXU, err) < 0 ||
        launch_write_probe(probe, err) < 0 || file_create(plan, plan_text, strlen(plan_text), 0600, err) < 0)
        return NULL;
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_set_errno(err, "cannot make a pipe");
        return NULL;
    }

    process_adopt_orphans();
    int started = process_start(&command, ends[1], &submission->pid, err);
    close(ends[1]);
    if (started < 0) {
        close(ends[0]);
        return NULL;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    submission->arena = arena;
    submission->node = launch->joining.node;
    submission->observer = *observer;
    submission->output = ends[0];
    submission->grace_ms = attempt_grace_ms(attempt);
    return submission;
}

static bool relay(struct submission *submission)
{
    char chunk[64 * KIB];
    ssize_t size = read(submission->output, chunk, sizeof chunk);

    if (size > 0)
        submission->observer.log(submission->observer.context, submission->node, chunk, (size_t)size);
    else if (size == 0)
        event_del(submission->readable);
    return size > 0;
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *submission)
{
    relay(submission);
}

static void finish(struct submission *submission)
{
    struct arena *arena = submission->arena;
    int status = submission->status;
    const char *problem = NULL;

    while (relay(submission))
        continue;
    event_free(submission->readable);
    event_free(submission->child);
    event_free(submission->tick);
    fd_close(&submission->output);

    if (WIFSIGNALED(status))
        problem = arena_printf(arena, "the supervisor was killed by %s", signal_name(arena, WTERMSIG(status)));
    else if (status || submission->pid)
        problem = arena_printf(arena, "the supervisor exited with status %d", WEXITSTATUS(status));
    submission->observer.ended(submission->observer.context, problem);
}

/* A supervisor that exits has ended its descendants. One that was killed has left them to this process. */
static void on_child(UNUSED evutil_socket_t number, UNUSED short what, void *context)
{
    struct submission *submission = context;
    int64_t now = clock_ms();
    pid_t reaped;
    int status;

    while ((reaped = waitpid(-1, &status, WNOHANG)) > 0) {
        if (reaped != submission->pid)
            continue;
        submission->pid = 0;
        submission->status = status;
        if (!submission->kill_at || submission->kill_at > now + submission->grace_ms)
            submission->kill_at = now + submission->grace_ms;
        process_signal_children(SIGTERM);
    }
    if (reaped < 0 || (submission->kill_at && now > submission->kill_at + KILL_WAIT_MS))
        finish(submission);
    else if (submission->kill_at && now >= submission->kill_at)
        process_signal_children(SIGKILL);
}

void local_follow(struct submission *submission, struct event_base *loop)
{
    submission->readable =
        must_have(event_new(loop, submission->output, EV_READ | EV_PERSIST, on_readable, submission));
    submission->child = must_have(event_new(loop, SIGCHLD, EV_SIGNAL | EV_PERSIST, on_child, submission));
    submission->tick = must_have(event_new(loop, -1, EV_PERSIST, on_child, submission));
    event_add(submission->readable, NULL);
    event_add(submission->child, NULL);
    timer_arm(submission->tick, TICK_MS);
}

void local_stop(struct submission *submission, bool at_once)
{
    int64_t kill_at = clock_ms() + (at_once ? KILL_MARGIN_MS : submission->grace_ms + STOP_MARGIN_MS);

    if (submission->pid) {
        kill(submission->pid, at_once ? SIGQUIT : SIGTERM);
        kill(submission->pid, SIGCONT);
    }
    if (!submission->kill_at || kill_at < submission->kill_at)
        submission->kill_at = kill_at;
}
