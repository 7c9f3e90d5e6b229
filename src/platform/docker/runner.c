#include "platform/docker/runner.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/path.h"
#include "base/utf8.h"
#include "diagnose/containers.h"
#include "platform/stopping.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    /* One layer of a ROCm image can take many minutes, in which the engine says nothing. */
    QUIET_PULL_MS = 30 * 1000,
    /* A container that has only just started is deaf to signals, so they are repeated. */
    SIGNAL_PAUSE_MS = 1000,
};

struct runner {
    struct arena *arena;
    const struct launch *launch;
    const struct attempt *attempt;
    struct session session;
    int line;

    struct buffer progress; /* a line of the pull's that is not yet whole */
    int64_t pull_started;
    int64_t last_note;

    const char *signal; /* set once the run is to stop */
    int64_t signalled_at;
    int64_t kill_at;
};

static void tell(const struct runner *runner, enum runner_message kind, const char *body, size_t size)
{
    char letter = (char)kind;
    struct iovec parts[] = {{&letter, 1}, {(char *)body, MIN(size, RUNNER_MAX_BODY)}};

    sendmsg(runner->line, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)}, MSG_NOSIGNAL);
}

static void note(struct runner *runner, const char *text)
{
    runner->last_note = clock_ms();
    tell(runner, RUNNER_NOTE, text, strlen(text));
}

static void report(const struct runner *runner, struct incident incident)
{
    json_auto_t *object =
        json_pack("{ss so so so}", "cause", incident.cause, "summary", json_from_text(incident.summary), "detail",
                  json_from_text(incident.detail), "fix", json_from_text(incident.fix));
    const char *text = json_to_text(runner->arena, object, JSON_COMPACT);

    if (!runner->signal)
        tell(runner, RUNNER_INCIDENT, text, strlen(text));
}

static bool is_stopping(struct runner *runner)
{
    char kind = RUNNER_STOP; /* which is also what it means if the keeper has gone */

    if (recv(runner->line, &kind, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
        return runner->signal != NULL;

    int64_t kill_at =
        clock_ms() + (kind == RUNNER_KILL ? KILL_MARGIN_MS : runner->session.grace_seconds * 1000L + STOP_MARGIN_MS);
    if (!runner->signal || kill_at < runner->kill_at) {
        runner->signal = kind == RUNNER_KILL ? "QUIT" : "TERM";
        runner->signalled_at = 0;
        runner->kill_at = kill_at;
    }
    return true;
}

static void on_progress(void *context, const char *bytes, size_t size)
{
    struct runner *runner = context;

    buffer_add_tail(&runner->progress, bytes, size);
    for (char *end; (end = memchr(runner->progress.data, '\n', runner->progress.size));) {
        *end = '\0';
        /* A failure is reported afterwards, with its cause. */
        if (*runner->progress.data && !text_starts(runner->progress.data, "Error"))
            note(runner, runner->progress.data);
        buffer_drop(&runner->progress, (size_t)(end - runner->progress.data) + 1);
    }
}

static bool while_pulling(void *context)
{
    cleanup_arena struct arena arena = {0};
    struct runner *runner = context;

    if (clock_ms() - runner->last_note > QUIET_PULL_MS)
        note(runner, arena_printf(&arena, "still pulling, after %s",
                                  format_duration(&arena, clock_ms() - runner->pull_started)));
    return !is_stopping(runner);
}

static int obtain_image(struct runner *runner, struct image *image, struct error *err)
{
    const struct berth *berth = runner->launch->settled;
    const struct attendant attendant = {on_progress, while_pulling, runner};
    struct session session = runner->session;

    if (session_has_image(&session, &berth->image, image))
        return 0;
    note(runner, arena_printf(runner->arena, "pulling %s", berth->image.given));
    runner->pull_started = clock_ms();
    session.attendant = &attendant;
    if (session_pull(&session, &berth->image, &berth->login, image, err) == 0)
        return 0;
    report(runner, explain_pull(runner->arena, berth->image.given, err->message));
    return -1;
}

/* Only now is the image there to say what a job without a workload of its own runs. */
static int write_plan(const struct runner *runner, const struct image *image, const char *path, struct error *err)
{
    struct arena *arena = runner->arena;
    const struct job *job = runner->launch->job;
    json_auto_t *plan = json_copy((json_t *)runner->attempt->plan);

    if (launch_needs_entry_point(runner->launch)) {
        struct strings command = {0};

        strings_extend(arena, &command, &image->entry_point);
        strings_extend(arena, &command, job->args.count ? &job->args : &image->command);
        if (command.count == 0)
            return fail(err, "the image has no entry point, so the job needs a `script` or a `command`");
        json_put(plan, "command", launch_words_to_json(&command));
    }
    if (job->requirements)
        json_put_text(json_object_get(plan, "requirements"), "file",
                      utf8_from_latin1(arena, path_tidy(arena, path_join(arena, job->folder, job->requirements))));

    const char *text = json_to_text(arena, plan, JSON_INDENT(1));
    return file_replace(path, text, strlen(text), 0600, err);
}

static int create(struct runner *runner, const struct image *image, struct error *err)
{
    struct arena *arena = runner->arena;
    const struct launch *launch = runner->launch;
    const char *own = path_join(arena, launch->folder, "container");
    struct strings variables = launch_variables(arena, launch, runner->attempt->number);
    struct strings options = container_options(arena, launch, image, &variables);
    struct strings command = STRINGS(arena, arena_printf(arena, "--entrypoint=%s", launch->interpreter), image->id,
                                     "-B", OWN_PROBE, path_join(arena, OWN_FOLDER, "plan.json"));
    struct call call = {.words = STRINGS(arena, "create", arena_printf(arena, "--name=%s", runner->session.container),
                                         arena_printf(arena, "--label=rocready.run=%s", launch->id))};

    /* The keeper has the log, which may be too large to keep twice. */
    if (!launch->keep)
        strings_add(arena, &call.words, "--log-driver=none");
    if (launch->keep && runner->attempt->number > 1)
        container_remove(runner->session.engine, runner->session.container, err);
    if (container_prepare(arena, launch, own, &call, err) < 0 ||
        write_plan(runner, image, path_join(arena, own, "plan.json"), err) < 0)
        return -1;
    strings_extend(arena, &call.words, &options);
    strings_extend(arena, &call.words, &command);
    return engine_call(arena, runner->session.engine, &call, err);
}

static void on_output(void *runner, const char *bytes, size_t size)
{
    tell(runner, RUNNER_LOG, bytes, size);
}

static bool while_running(void *context)
{
    cleanup_arena struct arena arena = {0};
    struct runner *runner = context;
    struct error ignored;

    if (!is_stopping(runner) || (runner->signalled_at && clock_ms() - runner->signalled_at < SIGNAL_PAUSE_MS))
        return true;

    struct call call = {.words =
                            STRINGS(&arena, "kill", "--signal", clock_ms() < runner->kill_at ? runner->signal : "KILL",
                                    runner->session.container)};
    engine_call(&arena, runner->session.engine, &call, &ignored);
    runner->signalled_at = clock_ms();
    return runner->signalled_at < runner->kill_at + KILL_WAIT_MS;
}

/* The command's status does not tell the container's failure from the engine's. */
static struct container_end ask_how_it_ended(const struct runner *runner, const struct call *start)
{
    struct call call = {
        .words =
            STRINGS(runner->arena, "container", "inspect", "--format", "{{json .State}}", runner->session.container),
        .answers = true,
    };
    struct error ignored;

    engine_call(runner->arena, runner->session.engine, &call, &ignored);

    json_auto_t *state = json_loads(call.answer, 0, NULL);
    return (struct container_end){
        .program = runner->launch->interpreter,
        .never_started = text_equal(json_text_at(state, "Status"), "created"),
        .lost = !state || json_is_true(json_object_get(state, "Running")),
        .out_of_memory = json_is_true(json_object_get(state, "OOMKilled")),
        .memory_limit = runner->launch->job->resources.memory,
        .status = start->status,
        .said = state ? start->said : call.said,
    };
}

static int run(struct runner *runner, struct error *err)
{
    const struct attendant attendant = {on_output, while_running, runner};
    struct call start = {.words = STRINGS(runner->arena, "start", "--attach", runner->session.container),
                         .attendant = &attendant};
    struct container_end end = {.program = runner->launch->interpreter, .never_started = true, .said = err->message};
    struct image image;

    if (obtain_image(runner, &image, err) < 0)
        return -1;
    tell(runner, RUNNER_DIGEST, image.digest, strlen(image.digest));
    if (create(runner, &image, err) < 0) {
        report(runner, explain_container(runner->arena, &end));
        return -1;
    }
    if (is_stopping(runner))
        return fail(err, "the container was not started");
    if (engine_call(runner->arena, runner->session.engine, &start, err) == 0)
        return 0;

    end = ask_how_it_ended(runner, &start);

    struct incident incident = explain_container(runner->arena, &end);
    if (incident.cause)
        report(runner, incident);
    /* Whatever `keep` says, a container that nobody follows must not hold the GPUs. */
    runner->session.abandoned = end.lost;
    return fail(err, "the container exited with status %d", start.status);
}

void runner_main(const struct launch *launch, const struct attempt *attempt, const char *container, int line)
{
    cleanup_arena struct arena arena = {0};
    const struct berth *berth = launch->settled;
    struct runner runner = {
        .arena = &arena,
        .launch = launch,
        .attempt = attempt,
        .session = {&arena, &berth->engine, container, (int)(attempt_grace_ms(attempt) / 1000) + 1, launch->keep,
                    .witness = line},
        .line = line,
        .progress = {.limit = 2 * RUNNER_MAX_BODY},
    };
    struct error err;
    const char *problem = session_open(&runner.session, &err) < 0 || run(&runner, &err) < 0 ? err.message : "";

    tell(&runner, RUNNER_RESULT, problem, strlen(problem));
    session_close(&runner.session);
    buffer_free(&runner.progress);
}
