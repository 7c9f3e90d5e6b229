#include "platform/slurm/submission.h"

#include "base/clock.h"
#include "base/env.h"
#include "base/json.h"
#include "base/process.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SCRIPT "job.sh"

/* Whoever submits from within another job has its shape in their variables, and srun would take that for a request. */
static bool is_stale(const struct launch *launch, const char *variable)
{
    const struct booking *booking = launch->settled;

    return !booking->allocation && env_get(launch->env, "SLURM_JOBID") && text_starts(variable, "SLURM_") &&
           !text_starts(variable, "SLURM_CONF") && !text_starts(variable, "SLURM_CLUSTERS=");
}

/* Slurm hands the submitter's variables on, and that is how the secrets travel. */
static struct strings environment(struct arena *arena, const struct launch *launch)
{
    struct strings env = {0};

    for (size_t i = 0; i < launch->env->count; i++)
        if (!is_stale(launch, launch->env->items[i]))
            strings_add(arena, &env, launch->env->items[i]);
    launch_add_secrets(arena, launch, &env);
    return env;
}

static int write_files(const struct submission *submission, const struct attempt *attempt, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct launch *launch = submission->launch;
    const char *script = slurm_script(&arena, launch, attempt, err);
    struct strings empty = STRINGS(&arena, JOURNAL, STOP_FILE);

    for (int node = 0; node < job_nodes(launch->job); node++)
        strings_add(&arena, &empty, arena_printf(&arena, NODE_LOG, node));
    if (!script || folder_create(launch->outputs, launch->job->outputs ? ACCESSPERMS : S_IRWXU, err) < 0 ||
        folder_create(submission->folder, 0700, err) < 0)
        return -1;
    for (size_t i = 0; i < empty.count; i++)
        if (file_create(submission_path(&arena, submission, empty.items[i]), "", 0, 0600, err) < 0)
            return -1;
    return file_create(submission_path(&arena, submission, SCRIPT), script, strlen(script), 0600, err);
}

static struct reply cancel_by_name(struct arena *arena, const struct strings *env, const char *name)
{
    return slurm_ask(arena, env,
                     STRINGS(arena, "scancel", "--quiet", arena_printf(arena, "--user=%u", getuid()),
                             arena_printf(arena, "--name=%s", name)),
                     "/");
}

/* A site's wrapper may have had its say before. */
static const char *last_line(const char *answer)
{
    return text_or(text_after(strrchr(answer, '\n'), "\n"), answer);
}

/* "ID" or "ID;CLUSTER" */
static const char *id_in(struct arena *arena, const char *answer)
{
    const char *line = last_line(answer);
    const char *id = arena_copy(arena, line, strcspn(line, ";"));

    return parse_number(id, 10).known ? id : NULL;
}

/* A job id means something only on the cluster that gave it. */
static struct strings aimed(struct arena *arena, const struct strings *env, const json_t *deployment)
{
    bool placed = json_text_at(deployment, "job_id") && !json_text_at(deployment, "allocation");

    return placed ? slurm_aim_at(arena, env, json_text_at(deployment, "cluster")) : *env;
}

static void set_active(const struct submission *submission, bool active)
{
    json_put(submission->launch->deployment, "active", json_boolean(active));
    submission->observer.changed(submission->observer.context);
}

/* It may have been queued all the same. If it cannot be cancelled, it finds the stop file when it starts. */
static bool withdraw(struct submission *submission)
{
    struct arena *arena = submission->arena;

    submission_write_stop(submission, "kill");
    return cancel_by_name(arena, submission->launch->env, slurm_job_name(arena, submission->launch)).ok;
}

static void report_refusal(struct submission *submission, const struct reply *reply)
{
    struct arena *arena = submission->arena;
    const struct launch *launch = submission->launch;
    struct incident incident = {"slurm-refused", "Slurm refused the job",
                                .detail = reply->ok ? reply->text : reply->said};
    const char *partitions = NULL;
    bool gone = true;

    if (reply->ok || reply->too_long || reply_is_silence(reply)) {
        incident = (struct incident){"slurm-unreachable", "Slurm did not confirm the job", .detail = incident.detail};
        gone = withdraw(submission);
    } else if (strstr(reply->said, "artition") || strstr(reply->said, "node configuration") ||
               strstr(reply->said, "generic resource")) {
        partitions = slurm_describe_partitions(arena, launch);
    }
    if (partitions)
        incident.detail = arena_printf(arena, "%s; %s", incident.detail, partitions);
    observer_tell(&submission->observer, incident);
    if (!gone)
        observer_tell(&submission->observer,
                      (struct incident){"slurm-left-running", .summary = "the job may be in the queue all the same"});
    set_active(submission, !gone);
}

/* The options are given again, since SBATCH_ variables outrank those in a script. */
static int submit_batch(struct submission *submission, const struct attempt *attempt, struct error *err)
{
    struct arena *arena = submission->arena;
    const struct launch *launch = submission->launch;
    const struct strings env = environment(arena, launch);
    const struct strings options = slurm_batch_options(arena, launch, attempt);
    const char *journal = submission_path(arena, submission, JOURNAL);
    /* In such a pattern, one backslash turns all replacing off. */
    const char *pattern =
        strchr(journal, '\\') ? text_replace(arena, journal, "\\", "\\\\") : text_replace(arena, journal, "%", "%%");
    struct strings words =
        STRINGS(arena, "sbatch", "--parsable", "--open-mode=append", arena_printf(arena, "--output=%s", pattern));

    strings_extend(arena, &words, &options);
    strings_add(arena, &words, submission_path(arena, submission, SCRIPT));

    /* From here on there may be a job to cancel, whatever becomes of this process. */
    json_put_text(launch->deployment, "job_id", NULL);
    set_active(submission, true);

    struct reply reply = slurm_ask(arena, &env, words, launch->job->workdir);
    if (!reply.ok || !(submission->id = id_in(arena, reply.text))) {
        report_refusal(submission, &reply);
        return fail(err, "sbatch failed");
    }
    json_put_text(launch->deployment, "cluster", text_after(strchr(last_line(reply.text), ';'), ";"));
    observer_note(&submission->observer, "submitted as Slurm job %s", submission->id);
    return 0;
}

/* The script inherits a lock on its output, by which any keeper can tell that it still runs. */
static int start_step(struct submission *submission, struct error *err)
{
    struct arena *arena = submission->arena;
    const struct strings env = environment(arena, submission->launch);
    const char *journal = submission_path(arena, submission, JOURNAL);
    const struct command command = {STRINGS(arena, "/bin/bash", submission_path(arena, submission, SCRIPT)), &env, "/"};
    cleanup_fd int output = open(journal, O_WRONLY | O_APPEND | O_CLOEXEC);

    if (output < 0 || fcntl(output, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return fail_errno(err, "cannot lock %s", journal);
    observer_note(&submission->observer, "running as a step of Slurm job %s", submission->booking->allocation);
    return process_start(&command, output, &submission->script, err);
}

static const char *cluster_of(const struct strings *env)
{
    return text_or(env_get_filled(env, "SLURM_CLUSTERS"), env_get_filled(env, "SBATCH_CLUSTERS"));
}

/* A keeper may have died between sbatch and its next word to the record. */
static int find_again(struct submission *submission, const struct attempt *attempt, struct error *err)
{
    struct arena *arena = submission->arena;
    const struct launch *launch = submission->launch;

    if (!process_find(arena, "squeue", launch->env, "/"))
        return fail(err, "squeue is not on PATH");
    if (submission->booking->allocation)
        return 0;
    if (json_number_at(launch->deployment, "attempt").value == attempt->number) {
        submission->id = json_copy_text_at(arena, launch->deployment, "job_id");
        return 0;
    }

    struct reply reply =
        slurm_ask(arena, launch->env,
                  STRINGS(arena, "squeue", "--noheader", "--format=%A", arena_printf(arena, "--user=%u", getuid()),
                          arena_printf(arena, "--name=%s", slurm_job_name(arena, launch))),
                  "/");
    submission->id = id_in(arena, reply.text);
    json_put_text(launch->deployment, "cluster", submission->id ? cluster_of(launch->env) : NULL);
    return reply.ok ? 0 : fail(err, "Slurm does not answer: %s", reply.said);
}

struct submission *slurm_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                const struct observer *observer, struct error *err)
{
    const struct booking *booking = launch->settled;
    size_t nodes = (size_t)job_nodes(launch->job);
    json_t *deployment = launch->deployment;
    struct submission *submission = ARENA_NEW(arena, struct submission);

    *submission = (struct submission){
        .arena = arena,
        .launch = launch,
        .booking = booking,
        .observer = *observer,
        .folder = slurm_folder(arena, launch, attempt->number),
        .submitted = timestamp_now_ms(),
        .adopted = attempt->adopted,
        .recognised = !attempt->adopted,
        .seen_running = attempt->adopted && json_array_size(json_object_get(deployment, "machines")),
        .grace_ms = attempt_grace_ms(attempt),
        .offsets = arena_alloc(arena, nodes + 1, sizeof(off_t)),
        .machines = arena_alloc(arena, nodes, sizeof(char *)),
    };
    if (attempt->adopted) {
        submission->submitted =
            number_or(timestamp_parse(json_text_at(deployment, "submitted_at")), number_of(submission->submitted))
                .value;
        if (find_again(submission, attempt, err) < 0)
            return NULL;
    } else if (write_files(submission, attempt, err) < 0 ||
               (booking->allocation ? start_step(submission, err) : submit_batch(submission, attempt, err)) < 0) {
        return NULL;
    }

    json_put(deployment, "attempt", json_integer(attempt->number));
    json_put_text(deployment, "job_id", text_or(submission->id, booking->allocation));
    json_put_text(deployment, "submitted_at", timestamp_of(arena, submission->submitted));
    json_put(deployment, "machines", json_array());
    submission->env = aimed(arena, launch->env, deployment);
    set_active(submission, true);
    return submission;
}

/* The step of an allocation that has ended is gone with it. */
static struct reply cancel_step(struct arena *arena, const struct strings *env, const char *step, const char *name)
{
    struct reply reply =
        slurm_ask(arena, env,
                  STRINGS(arena, "squeue", "--noheader", "--format=%j", arena_printf(arena, "--steps=%s", step)), "/");

    if (reply.ok && text_equal(last_line(reply.text), name))
        return slurm_ask(arena, env, STRINGS(arena, "scancel", "--quiet", step), "/");
    reply.ok |= strstr(reply.said, "Invalid job id") != NULL;
    return reply;
}

/* By name, since a cluster's numbers come round again. */
int slurm_remove(const struct trace *trace, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct strings env = aimed(&arena, trace->env, trace->deployment);
    const char *name = json_text_at(trace->deployment, "job_name");
    const char *step = json_text_at(trace->deployment, "step");
    bool in_allocation = json_text_at(trace->deployment, "allocation");

    if (!json_is_true(json_object_get(trace->deployment, "active")) || (in_allocation && !step))
        return 0;

    struct reply reply = in_allocation ? cancel_step(&arena, &env, step, name) : cancel_by_name(&arena, &env, name);
    return reply.ok ? 0 : fail(err, "cannot cancel its Slurm job: %s", reply.said);
}
