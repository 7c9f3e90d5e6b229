/* An attempt's files: each node's log, and the journal, which has the words of job.sh and of Slurm. */
#include "platform/slurm/submission.h"

#include "base/digest.h"
#include "base/json.h"
#include "base/path.h"
#include "diagnose/slurm_status.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK = 64 * KIB, MOST_CHUNKS = 64, MOST_NOTES = 40 };

/* What job.sh calls the faults that it finds. */
static const struct {
    const char *key;
    struct incident incident;
} faults[] = {
    {"not shared", {"slurm-not-shared", .summary = "a node does not see the files that are here"}},
    {"setup failed",
     {"launch-failed", "a line of `slurm.setup` failed", .fix = "`rocready logs` has what it printed."}},
    {"no python",
     {"no-python", "a node has no Python to run the job with",
      .fix = "Name one with --python, or load one in `slurm.setup`."}},
    {"no engine",
     {"no-container-engine", "a node has neither Apptainer nor Podman to run the image",
      .fix = "Load one in `slurm.setup`, as with `module load apptainer`, or leave `image` out."}},
    {"no image",
     {"image-pull", "a node could not get or start the image",
      .fix = "Check its name and the registry's credentials. If the nodes cannot reach a registry, make a file with "
             "`apptainer pull`, and name that as `image`."}},
    {"requeued", {"slurm-preempted", .summary = "Slurm put the job back in the queue"}},
};

const char *submission_path(struct arena *arena, const struct submission *submission, const char *name)
{
    return path_join(arena, submission->folder, name);
}

bool submission_write_stop(const struct submission *submission, const char *word)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int fd = open(submission_path(&arena, submission, STOP_FILE), O_WRONLY | O_CLOEXEC);

    return fd_write_all(fd, word, strlen(word)) > 0;
}

static bool was_edited(const struct submission *submission, size_t file)
{
    cleanup_arena struct arena arena = {0};
    const struct launch *launch = submission->launch;
    const char *path = path_join(&arena, launch->job->folder, launch->contents->files.items[file]);
    const char *digest = launch->contents->digests.items[file];
    struct stat about;

    /* A later keeper's digests are not those of the fingerprint, so it has only the time to go by. */
    if (submission->adopted)
        return stat(path, &about) == 0 &&
               about.st_ctim.tv_sec * 1000 + about.st_ctim.tv_nsec / 1000000 > submission->submitted;
    return digest && !text_equal(digest_file(&arena, path, &(struct error){0}), digest);
}

/* The job runs where its files are, so a wait in the queue is time for them to part from its fingerprint. */
static void notice_edits(struct submission *submission)
{
    const struct launch *launch = submission->launch;
    const struct job_contents *contents = launch->contents;

    for (size_t i = 0; !submission->seen_running && i < contents->files.count; i++) {
        cleanup_arena struct arena arena = {0};

        if (!was_edited(submission, i))
            continue;
        json_put(launch->deployment, "files_changed", json_true());
        observer_tell(&submission->observer,
                      (struct incident){
                          "job-changed",
                          arena_printf(&arena, "%s has changed since the run was started", contents->files.items[i]),
                          .fix = "The job may not be the one that is recorded, so `gate` does not count this run.",
                          .passing = true});
        return;
    }
}

/* "RANK NAME JOB.STEP" */
static void add_machine(struct submission *submission, const char *text)
{
    struct strings words = text_split(submission->arena, text, ' ');
    int nodes = job_nodes(submission->launch->job);
    struct number rank = number_within(parse_number(words.items[0], 10), 0, nodes - 1);

    if (words.count != 3 || !rank.known)
        return;
    submission->machines[rank.value] = words.items[1];
    submission->step = words.items[2];
    for (int node = 0; node < nodes; node++)
        if (!submission->machines[node])
            return;

    const struct strings machines = {submission->machines, (size_t)nodes};
    json_put(submission->launch->deployment, "machines", json_from_strings(&machines));
    json_put_text(submission->launch->deployment, "step", submission->step);
    submission_set_waiting(submission, NULL);
    observer_note(&submission->observer, "started on %s", strings_join(submission->arena, &machines, ", "));
}

static void take_word(struct submission *submission, const char *key, const char *value)
{
    json_t *deployment = submission->launch->deployment;

    if (text_equal(key, "began")) {
        submission->began = true;
        submission_set_waiting(submission, NULL);
        notice_edits(submission);
    } else if (text_equal(key, "node")) {
        add_machine(submission, value);
    } else if (text_equal(key, "ended")) {
        submission->status = parse_number(value, 10);
        submission_hurry(submission);
    } else if (text_equal(key, "runtime")) {
        json_put_text(deployment, "runtime", text_replace(submission->arena, value, " version ", " "));
    } else if (text_equal(key, "digest") && text_starts(value, "sha256:")) {
        json_put_text(deployment, "image_digest", value);
    }
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct incident incident = faults[i].incident;

        incident.detail = value;
        if (text_equal(key, faults[i].key))
            submission_abort(submission, &incident);
    }
}

/* The probe has its own account of a failure, and rocready asks srun for no binding. */
static bool is_noise(const char *line)
{
    return !*line || strstr(line, ": Exited with exit code") || strstr(line, "lacks support for cpu binding");
}

static void take_line(struct submission *submission, const char *raw)
{
    cleanup_arena struct arena arena = {0};
    const char *line = arena_printf(&arena, "%.*s", JOURNAL_MAX_LINE, raw);
    const char *ours = text_after(line, "rocready: ");
    const char *colon = ours ? strstr(ours, ": ") : NULL;
    const char *state = slurm_state_in_line(line);

    if (colon) {
        take_word(submission, arena_copy(&arena, ours, (size_t)(colon - ours)), colon + 2);
        return;
    }
    /* When srun gives up on a step, slurmstepd calls that a cancellation too. */
    submission->gave_up |= strstr(line, "First task exited") != NULL;
    if (text_equal(state, "CANCELLED") && (submission->told_state || submission->gave_up))
        state = NULL;
    if (state) {
        submission->told_state = state;
        submission->told_line = arena_strdup(submission->arena, line);
        submission_hurry(submission);
    }
    if (strstr(line, "step creation") && !submission->step)
        submission_set_waiting(submission, "other steps have what it needs of the allocation");
    if (is_noise(line) || submission->ending)
        return;
    snprintf(submission->last_line, sizeof submission->last_line, "%s", line);
    if (submission->notes < MOST_NOTES)
        submission->observer.note(submission->observer.context, line);
    else if (submission->notes == MOST_NOTES)
        observer_note(&submission->observer, "the rest of the batch script's output is in %s",
                      submission_path(&arena, submission, JOURNAL));
    submission->notes += submission->notes <= MOST_NOTES;
}

/* Returns how much it has taken: whole lines, unless one fills the chunk. */
static size_t take_lines(struct submission *submission, const char *bytes, size_t size)
{
    cleanup_arena struct arena arena = {0};
    const char *last = memrchr(bytes, '\n', size);
    size_t whole = last ? (size_t)(last - bytes) + 1 : size == CHUNK ? size : 0;

    for (size_t at = 0; at < whole;) {
        const char *end = memchr(bytes + at, '\n', whole - at);
        size_t length = end ? (size_t)(end - bytes) - at : whole - at;

        take_line(submission, arena_copy(&arena, bytes + at, length));
        at += length + 1;
    }
    return whole;
}

/* Opened anew each time, which is when NFS looks for what others have written. */
static bool read_more(struct submission *submission, int index, bool is_journal)
{
    cleanup_arena struct arena arena = {0};
    const char *name = is_journal ? JOURNAL : arena_printf(&arena, NODE_LOG, index);
    cleanup_fd int fd = open(submission_path(&arena, submission, name), O_RDONLY | O_CLOEXEC);
    char chunk[CHUNK];

    for (int i = 0; i < MOST_CHUNKS; i++) {
        ssize_t size = pread(fd, chunk, sizeof chunk, submission->offsets[index]);

        if (size <= 0)
            return false;
        if (!is_journal)
            submission->observer.log(submission->observer.context, index, chunk, (size_t)size);
        submission->offsets[index] += is_journal ? (off_t)take_lines(submission, chunk, (size_t)size) : size;
        if (size < CHUNK)
            return false;
    }
    return true;
}

/* The journal first: once it says that the job has ended, the logs are whole. */
bool journal_read(struct submission *submission)
{
    int nodes = job_nodes(submission->launch->job);
    bool more = read_more(submission, nodes, true);

    for (int node = 0; (submission->began || submission->over) && node < nodes; node++)
        more |= read_more(submission, node, false);
    return more;
}
