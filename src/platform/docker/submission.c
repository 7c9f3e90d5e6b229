/* The keeper's end of the line to the runner. */
#include "platform/docker/runner.h"

#include "base/json.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

struct submission {
    struct arena *arena;
    const struct launch *launch;
    struct observer observer;
    int line;
    struct event *readable;
    bool has_result;
    const char *problem;
};

/* The keeper's handlers would write to its event loop. */
static void forget_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
}

struct submission *docker_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                 const struct observer *observer, struct error *err)
{
    const struct berth *berth = launch->settled;
    const char *container = arena_printf(arena, "rocready-%s", launch->id);
    struct submission *submission = ARENA_NEW(arena, struct submission);
    int ends[2];

    if (berth->engine.problem) {
        error_set(err, "%s", berth->engine.problem);
        return NULL;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set_errno(err, "cannot make a socket");
        return NULL;
    }
    json_put_text(launch->deployment, "container", container);
    observer->changed(observer->context);

    int side = process_detach(arena_printf(arena, "runner %s", launch->id), ends[1], err);
    if (side == 0) {
        forget_signals();
        runner_main(launch, attempt, container, ends[1]);
        _exit(0);
    }
    close(ends[1]);
    if (side < 0) {
        close(ends[0]);
        return NULL;
    }
    *submission = (struct submission){.arena = arena, .launch = launch, .observer = *observer, .line = ends[0]};
    return submission;
}

static void pass_on_incident(const struct observer *observer, const char *text)
{
    json_auto_t *object = json_loads(text, 0, NULL);

    observer_tell(observer, (struct incident){json_text_at(object, "cause"), json_text_at(object, "summary"),
                                              json_text_at(object, "detail"), .fix = json_text_at(object, "fix")});
}

static void finish(struct submission *submission)
{
    const struct observer *observer = &submission->observer;

    event_free(submission->readable);
    fd_close(&submission->line);
    observer->ended(observer->context,
                    submission->has_result ? submission->problem : "the process that ran the container was killed");
}

static void on_readable(evutil_socket_t line, UNUSED short what, void *context)
{
    struct submission *submission = context;
    const struct observer *observer = &submission->observer;
    char message[1 + RUNNER_MAX_BODY + 1];
    const char *body = message + 1;
    ssize_t size = recv(line, message, sizeof message - 1, MSG_DONTWAIT);

    /* A reset means only that the runner left a request to stop unread. What it sent still follows. */
    if (size < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
        return;
    if (size <= 0) {
        finish(submission);
        return;
    }
    message[size] = '\0';
    if (*message == RUNNER_LOG) {
        observer->log(observer->context, submission->launch->joining.node, body, (size_t)size - 1);
    } else if (*message == RUNNER_NOTE) {
        observer->note(observer->context, body);
    } else if (*message == RUNNER_INCIDENT) {
        pass_on_incident(observer, body);
    } else if (*message == RUNNER_DIGEST) {
        json_put_text(submission->launch->deployment, "image_digest", body);
        observer->changed(observer->context);
    } else {
        submission->has_result = true;
        submission->problem = *body ? arena_strdup(submission->arena, body) : NULL;
    }
}

void docker_follow(struct submission *submission, struct event_base *loop)
{
    submission->readable = must_have(event_new(loop, submission->line, EV_READ | EV_PERSIST, on_readable, submission));
    event_add(submission->readable, NULL);
}

void docker_stop(struct submission *submission, bool at_once)
{
    send(submission->line, &(char){at_once ? RUNNER_KILL : RUNNER_STOP}, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}
