/* An attempt as a batch script: its options, its settings as bash variables, and job.sh, which acts on them. */
#include "platform/slurm/slurm.h"

#include "base/embedded.h"
#include "base/env.h"
#include "base/json.h"
#include "base/pack.h"
#include "base/path.h"
#include "job/recipe.h"
#include "machine/visibility.h"
#include "platform/parcel.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define MINUTE_MS (60 * 1000LL)
#define HOUR_MS (60 * MINUTE_MS)
#define MARGIN_MS (10 * MINUTE_MS)

enum { LONGEST_NAME = 40, PARCEL_LINE = 4000, LAST_WORDS_SECONDS = 60 };

const char *slurm_job_name(struct arena *arena, const struct launch *launch)
{
    char *name = arena_printf(arena, "%.*s-%s", LONGEST_NAME, launch->job->name, launch->id);

    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) || strchr("._-", *at) ? *at : '_';
    return name;
}

const char *slurm_folder(struct arena *arena, const struct launch *launch, int attempt)
{
    return path_join(arena, launch->folder, arena_printf(arena, "slurm-%d", attempt));
}

static void add_option(struct arena *arena, struct strings *options, const char *name, const char *value)
{
    if (value)
        strings_add(arena, options, arena_printf(arena, "--%s=%s", name, value));
}

static const char *number_text(struct arena *arena, struct number number)
{
    return number.known ? arena_printf(arena, "%lld", (long long)number.value) : NULL;
}

/*
 * `timeout` is the workload's, so a short one gets a margin for the checks. A long one is often the very most that a
 * QOS allows, and gets none.
 */
static const char *time_limit(struct arena *arena, const struct booking *booking, const struct attempt *attempt)
{
    const json_t *left = json_object_get(json_object_get(attempt->plan, "timeouts"), "workload");
    int64_t workload = (int64_t)(1000 * json_number_value(left));
    int64_t ceiling = MIN(HOUR_MS, number_or(booking->longest_ms, number_of(HOUR_MS)).value);
    int64_t limit =
        number_or(booking->settings.time, number_of(MAX(workload, MIN(workload + MARGIN_MS, ceiling)))).value;
    long long minutes = (limit + MINUTE_MS - 1) / MINUTE_MS;

    if (!booking->settings.time.known && (!workload || json_array_size(json_object_get(attempt->plan, "command")) == 0))
        return NULL;
    return arena_printf(arena, "%02lld:%02lld:00", minutes / 60, minutes % 60);
}

static const char *gres_of(struct arena *arena, const struct launch *launch)
{
    const struct booking *booking = launch->settled;
    const char *type = booking->settings.gpu_type;

    return booking->counts_gpus ? arena_printf(arena, "%s:%s%s%d", booking->settings.gres, text_or(type, ""),
                                               type ? ":" : "", launch->gpus)
                                : NULL;
}

static const char *memory_of(struct arena *arena, const struct job *job)
{
    long long mib = (job->resources.memory.value + MIB - 1) / MIB;

    return job->resources.memory.known ? arena_printf(arena, "%lldM", mib) : NULL;
}

/* Of an option that is given twice sbatch takes the last, so these two lists are joined with the job's own. */
static const char *joined_with_own(struct arena *arena, const struct booking *booking, const char *start,
                                   const char *ours)
{
    const char *own = text_after(slurm_option(&booking->settings, start), start);

    return own && ours ? arena_printf(arena, "%s,%s", ours, own) : text_or(ours, own);
}

struct strings slurm_batch_options(struct arena *arena, const struct launch *launch, const struct attempt *attempt)
{
    const struct booking *booking = launch->settled;
    const struct slurm_settings *settings = &booking->settings;
    const char *own_gres = slurm_option(settings, "--gres=");
    bool own_gpus = slurm_option(settings, "--gpus") || (own_gres && strstr(own_gres, text_or(settings->gres, "gpu")));
    struct strings options = {0};

    add_option(arena, &options, "job-name", slurm_job_name(arena, launch));
    add_option(arena, &options, "nodes", number_text(arena, number_of(job_nodes(launch->job))));
    add_option(arena, &options, "ntasks-per-node", "1");
    add_option(arena, &options, "gres",
               joined_with_own(arena, booking, "--gres=", own_gpus ? NULL : gres_of(arena, launch)));
    if (!slurm_option(settings, "--cpus-per-"))
        add_option(arena, &options, "cpus-per-task", number_text(arena, booking->cpus));
    if (!slurm_option(settings, "--mem=") && !slurm_option(settings, "--mem-per-"))
        add_option(arena, &options, "mem", memory_of(arena, launch->job));
    add_option(arena, &options, "time", time_limit(arena, booking, attempt));
    add_option(arena, &options, "partition", settings->partition);
    add_option(arena, &options, "account", settings->account);
    add_option(arena, &options, "qos", settings->qos);
    add_option(arena, &options, "constraint", settings->constraint);
    add_option(arena, &options, "reservation", settings->reservation);
    if (settings->exclusive)
        strings_add(arena, &options, "--exclusive");
    add_option(arena, &options, "exclude",
               joined_with_own(arena, booking,
                               "--exclude=", launch->avoid.count ? strings_join(arena, &launch->avoid, ",") : NULL));
    for (size_t i = 0; i < settings->options.count; i++)
        if (!text_starts(settings->options.items[i], "--gres=") &&
            !text_starts(settings->options.items[i], "--exclude="))
            strings_add(arena, &options, settings->options.items[i]);
    add_option(arena, &options, "nodelist", launch->machine);
    add_option(arena, &options, "export", "ALL");
    /* Only rocready starts a job again, so that every attempt is counted and recorded. */
    strings_add(arena, &options, "--no-requeue");
    return options;
}

/* A batch job's one step has all that the job has. A step in another's allocation names its share. */
static struct strings step_options(struct arena *arena, const struct launch *launch, const struct attempt *attempt)
{
    const struct booking *booking = launch->settled;
    const json_t *grace = json_object_get(json_object_get(attempt->plan, "timeouts"), "stop");
    struct strings options = {0};

    add_option(arena, &options, "job-name", slurm_job_name(arena, launch));
    /* Once one node has ended, the others have this long to save their work and have their say. */
    add_option(arena, &options, "wait",
               number_text(arena, number_of(MIN((int64_t)json_number_value(grace) + LAST_WORDS_SECONDS, UINT16_MAX))));
    if (booking->allocation || !slurm_option(&booking->settings, "--cpus-per-"))
        add_option(arena, &options, "cpus-per-task", number_text(arena, booking->cpus));
    if (!booking->allocation)
        return options;
    add_option(arena, &options, "gres", launch->cpu ? "none" : gres_of(arena, launch));
    add_option(arena, &options, "mem", memory_of(arena, launch->job));
    /* The step that rocready is in, such as `srun --pty bash`, would be waited for in vain. */
    if (env_get(launch->env, "SLURM_STEP_ID"))
        strings_add(arena, &options, "--overlap");
    return options;
}

/* On one line, since sbatch refuses a script with a DOS line end, and takes any line for a directive that may be one.
 */
static const char *quote(struct arena *arena, const char *word)
{
    return text_replace(arena, text_replace(arena, shell_quote(arena, word), "\n", "'$'\\n''"), "\r", "'$'\\r''");
}

static const char *directive(struct arena *arena, const char *option)
{
    if (!strpbrk(option, " \t\"'\\#"))
        return arena_printf(arena, "#SBATCH %s", option);

    const char *value = text_replace(arena, text_replace(arena, env_value(option), "\\", "\\\\"), "\"", "\\\"");
    return arena_printf(arena, "#SBATCH %s=\"%s\"", env_name(arena, option), value);
}

struct writing {
    struct arena *arena;
    struct strings lines;
};

static void put(struct writing *out, const char *line)
{
    strings_add(out->arena, &out->lines, line);
}

static void put_text(struct writing *out, const char *name, const char *value)
{
    put(out, arena_printf(out->arena, "job_%s=%s", name, value ? quote(out->arena, value) : ""));
}

static void put_list(struct writing *out, const char *name, struct strings words, const char *between)
{
    struct strings quoted = {0};

    for (size_t i = 0; i < words.count; i++)
        strings_add(out->arena, &quoted, quote(out->arena, words.items[i]));
    put(out, arena_printf(out->arena, "job_%s=(%s)", name, strings_join(out->arena, &quoted, between)));
}

static struct strings variables_of(struct arena *arena, const struct launch *launch, int attempt)
{
    const struct booking *booking = launch->settled;
    struct strings all = launch_variables(arena, launch, attempt);
    struct strings kept = {0};

    for (size_t i = 0; i < all.count; i++)
        if (!booking->counts_gpus || !text_starts(all.items[i], ROCR_VISIBLE "="))
            strings_add(arena, &kept, all.items[i]);
    return kept;
}

/* What every node must see as it is here. */
static struct strings shared_paths(struct arena *arena, const struct launch *launch)
{
    const struct booking *booking = launch->settled;
    const struct job *job = launch->job;
    struct strings paths = {0};

    if (job->kind == JOB_RUN)
        paths =
            STRINGS(arena, job->script ? path_join(arena, job->folder, job->script) : job->workdir, launch->outputs);
    if (booking->image_is_file)
        strings_add(arena, &paths, booking->image);
    if (!booking->image && *launch->interpreter == '/')
        strings_add(arena, &paths, launch->interpreter);
    return paths;
}

static void put_settings(struct writing *out, const struct launch *launch, const struct attempt *attempt)
{
    struct arena *arena = out->arena;
    const struct booking *booking = launch->settled;
    const struct job *job = launch->job;
    struct strings folders = strings_of(arena, booking->folders.items, booking->folders.count);

    if (launch->dry_run)
        strings_add(arena, &folders, launch->outputs);
    put_list(out, "command", job->kind == JOB_RUN ? launch_command(arena, launch) : (struct strings){0}, " ");
    put_list(out, "variables", variables_of(arena, launch, attempt->number), "\n    ");
    put_list(out, "secrets", job->secrets, " ");
    put_list(out, "setup", booking->settings.setup, "\n    ");
    put_text(out, "workdir", job->workdir);
    put_text(out, "python", launch->interpreter);
    put_text(out, "nodes", number_text(arena, number_of(job_nodes(job))));
    put_text(out, "gpus", number_text(arena, number_of(launch->cpu ? 0 : launch->gpus)));
    put_text(out, "ray", job->recipe && recipe_uses_ray(job->recipe) ? "yes" : NULL);
    put_list(out, "step", step_options(arena, launch, attempt), " ");
    put_text(out, "allocation", booking->allocation);
    put_text(out, "machine", launch->machine);
    put_list(out, "avoid", launch->avoid, " ");
    put_text(out, "folder", launch->dry_run ? NULL : slurm_folder(arena, launch, attempt->number));
    put_list(out, "make", folders, " ");
    put_list(out, "shared", shared_paths(arena, launch), " ");
    put_text(out, "image",
             !booking->image || booking->image_is_file ? booking->image
                                                       : arena_printf(arena, "docker://%s", booking->image));
    if (!booking->image)
        return;

    const char *engine = booking->settings.engine;
    put_list(out, "engines",
             engine                   ? STRINGS(arena, engine)
             : booking->image_is_file ? STRINGS(arena, "apptainer", "singularity")
                                      : STRINGS(arena, "apptainer", "singularity", "podman"),
             " ");
    put_list(out, "login",
             job->registry.username && job->registry.password_env
                 ? STRINGS(arena, job->registry.username, job->registry.password_env)
                 : (struct strings){0},
             " ");
    put_list(out, "apptainer", booking->apptainer, "\n    ");
    put_list(out, "podman", booking->podman, "\n    ");
    put_list(out, "engine_options", booking->settings.engine_options, " ");
}

static int put_probe(struct writing *out, const struct launch *launch, const struct attempt *attempt, struct error *err)
{
    const struct booking *booking = launch->settled;
    json_auto_t *plan = json_copy((json_t *)attempt->plan);
    struct parcel parcel;

    json_put_text(plan, "stop_file", "stop");
    json_put(plan, "shared_python", json_boolean(!booking->image));
    if (parcel_pack_probe(out->arena, plan, &parcel, err) < 0)
        return -1;

    const char *text = base64_encode(out->arena, parcel.bytes, parcel.size);
    put(out, "# The probe, which checks the GPUs and then runs the command, and its plan.\njob_main <<'END-OF-PROBE'");
    for (size_t at = 0, size = strlen(text); at < size; at += PARCEL_LINE)
        put(out, arena_copy(out->arena, text + at, MIN(PARCEL_LINE, size - at)));
    put(out, "END-OF-PROBE\n");
    return 0;
}

const char *slurm_script(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                         struct error *err)
{
    const struct booking *booking = launch->settled;
    const struct embedded_file *body = embedded_find("src/platform/slurm/job.sh");
    struct strings options = slurm_batch_options(arena, launch, attempt);
    struct writing out = {arena, STRINGS(arena, "#!/bin/bash")};

    if (booking->allocation)
        put(&out, arena_printf(arena, "# A step of job %s: give this to bash, not to sbatch.", booking->allocation));
    for (size_t i = 0; !booking->allocation && i < options.count; i++)
        put(&out, directive(arena, options.items[i]));
    put(&out, "");
    put_settings(&out, launch, attempt);
    put(&out, strstr(body->text, "\n\n") + 1); /* less what it says of itself */
    return put_probe(&out, launch, attempt, err) < 0 ? NULL : strings_join(arena, &out.lines, "\n");
}
