#include "platform/slurm/client.h"

#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/process.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each command retries by itself, and sbatch does so for over two minutes if the queue is full. */
enum { PATIENCE_MS = 180 * 1000, POLL_MS = 5, LONGEST_ANSWER = 32 * MIB };

static struct strings without(struct arena *arena, const struct strings *env, struct strings starts)
{
    struct strings kept = {0};

    for (size_t i = 0; i < env->count; i++) {
        bool unwanted = false;

        for (size_t j = 0; j < starts.count; j++)
            unwanted |= text_starts(env->items[i], starts.items[j]);
        if (!unwanted)
            strings_add(arena, &kept, env->items[i]);
    }
    return kept;
}

/*
 * With a filter or a format of the user's, a job that runs could seem to be gone. Of sbatch's variables, these stand
 * for options that a job may not have, or are at odds with its --gres and --cpus-per-task.
 */
static struct strings without_preferences(struct arena *arena, const struct strings *env)
{
    const char *clusters = env_get_filled(env, "SBATCH_CLUSTERS");
    struct strings kept =
        without(arena, env,
                STRINGS(arena, "SQUEUE_", "SCANCEL_", "SINFO_", "SACCT_", "SLURM_TIME_FORMAT=", "SBATCH_WAIT=",
                        "SBATCH_ARRAY_INX=", "SBATCH_ERROR=", "SBATCH_SIGNAL=", "SBATCH_GPUS", "SBATCH_CPUS_PER_GPU="));

    /* The other commands must look where sbatch submits. */
    if (clusters && !env_get(env, "SLURM_CLUSTERS"))
        env_set(arena, &kept, "SLURM_CLUSTERS", clusters);
    return kept;
}

struct strings slurm_aim_at(struct arena *arena, const struct strings *env, const char *cluster)
{
    struct strings aimed = without(arena, env, STRINGS(arena, "SLURM_CLUSTERS=", "SBATCH_CLUSTERS="));

    if (cluster)
        env_set(arena, &aimed, "SLURM_CLUSTERS", cluster);
    return aimed;
}

static void query_close(struct query *query)
{
    fd_close(&query->output);
    fd_close(&query->errors);
    query->pid = 0;
}

int query_start(struct query *query, const struct strings *env, const struct strings *words, const char *folder,
                struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct strings kept = without_preferences(&arena, env);
    struct command command = {strings_of(&arena, words->items, words->count), &kept, folder};

    if (!(command.argv.items[0] = process_find(&arena, words->items[0], env, folder)))
        return fail(err, "%s is not on PATH", words->items[0]);

    /* Files, unlike pipes, need no reader meanwhile. */
    *query = (struct query){.output = memfd_create("output", MFD_CLOEXEC),
                            .errors = memfd_create("errors", MFD_CLOEXEC),
                            .deadline = clock_ms() + PATIENCE_MS};
    const struct child_streams streams = {.input = -1, .output = query->output, .errors = query->errors};
    if (query->output < 0 || query->errors < 0)
        error_set_errno(err, "cannot start %s", words->items[0]);
    else if (process_start_with(&command, &streams, &query->pid, err) == 0)
        return 0;
    query_close(query);
    return -1;
}

static const char *written_to(struct arena *arena, int fd)
{
    cleanup_buffer struct buffer bytes = {.limit = LONGEST_ANSWER};

    lseek(fd, 0, SEEK_SET);
    fd_read_all(fd, &bytes);
    return text_trim(arena, buffer_text(&bytes, arena));
}

static off_t size_of(int fd)
{
    struct stat about;

    return fstat(fd, &about) == 0 ? about.st_size : 0;
}

bool query_poll(struct arena *arena, struct query *query, struct reply *reply)
{
    int status = -1;
    bool ended = waitpid(query->pid, &status, WNOHANG) != 0;
    bool too_long = MAX(size_of(query->output), size_of(query->errors)) > LONGEST_ANSWER;

    if (!ended) {
        if (too_long || clock_ms() > query->deadline)
            kill(-query->pid, SIGKILL);
        return false;
    }
    /* Half a list of nodes would pass for the whole cluster. */
    if (too_long) {
        *reply = (struct reply){.text = "",
                                .said = arena_printf(arena, "it printed over %s", format_size(arena, LONGEST_ANSWER)),
                                .too_long = true};
        query_close(query);
        return true;
    }
    *reply = (struct reply){status == 0, written_to(arena, query->output),
                            .said = text_replace(arena, written_to(arena, query->errors), "\n", "; ")};
    if (!reply->ok && !*reply->said)
        reply->said = clock_ms() > query->deadline
                          ? "it timed out"
                          : arena_printf(arena, "it exited with status %d", process_exit_code(status));
    query_close(query);
    return true;
}

void query_abandon(struct query *query)
{
    if (!query->pid)
        return;
    kill(-query->pid, SIGKILL);
    waitpid(query->pid, NULL, 0);
    query_close(query);
}

struct reply slurm_ask(struct arena *arena, const struct strings *env, struct strings words, const char *folder)
{
    struct query query;
    struct reply reply;
    struct error err;

    if (query_start(&query, env, &words, folder, &err) < 0)
        return (struct reply){false, "", .said = arena_strdup(arena, err.message)};
    while (!query_poll(arena, &query, &reply))
        clock_sleep(POLL_MS);
    return reply;
}

bool reply_is_silence(const struct reply *reply)
{
    static const char *const signs[] = {
        "Unable to contact",    "timed out",          "Zero Bytes",   "Connection refused",
        "configuration source", "configuration file", "standby mode", "connection failure"};

    for (size_t i = 0; !reply->ok && i < COUNT_OF(signs); i++)
        if (strstr(reply->said, signs[i]))
            return true;
    return false;
}
