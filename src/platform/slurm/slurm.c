#include "platform/slurm/slurm.h"

#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "machine/visibility.h"
#include "platform/local/local.h"

enum {
    /* Slurm's default is one for the whole node, which starves the ranks and their data loaders. */
    CPUS_FOR_EACH_GPU = 4,
    PULL_MS = 30 * 60 * 1000,
};

static void warn(struct arena *arena, struct facts *facts, const char *cause, const char *summary, const char *fix)
{
    facts_add_incident(arena, facts, &(struct incident){cause, summary, .fix = fix, .passing = true});
}

/* Only the software can be judged here, and only if the nodes will find it as it is here. */
static void choose_python(struct arena *arena, struct launch *launch, bool on_cluster, struct facts *facts)
{
    const struct booking *booking = launch->settled;
    struct node_facts *node = ARENA_NEW(arena, struct node_facts);
    struct launch here = *launch;
    struct facts seen = {0};

    if (booking->settings.setup.count || (!on_cluster && !launch->python)) {
        const char *named = launch->python ? path_absolute(arena, launch->python) : NULL;

        launch->interpreter = !named                  ? launch_python_named(launch)
                              : file_is_folder(named) ? path_join(arena, named, "bin/python")
                              : file_exists(named)    ? named
                                                      : launch->python;
        return;
    }
    here.variables = (struct strings){0};
    node->stack = *local_choose_stack(arena, &here, &seen);
    /* A node has a system of its own, and a dry run's script may be meant for another cluster. */
    if (launch->python || (node->stack.python && !text_starts(node->stack.python, "/usr/")))
        facts->software = node;
    facts->software_may_differ = launch->dry_run;
    launch->interpreter = text_or(node->stack.python, "python3");
    launch->python_version = node->stack.python_version;
    if (seen.missing_program)
        warn(arena, facts, "missing-file",
             arena_printf(arena, "the program %s was not found here", seen.missing_program),
             "Unless the nodes have it, correct the command, or load it in `slurm.setup`.");
}

static void settle_folders(struct arena *arena, struct launch *launch, struct facts *facts)
{
    const struct job *job = launch->job;

    if (job->mounts.count)
        strings_add(arena, &facts->ignored, "without an `image` the job sees the node's own files, not its `mounts`");
    launch_outputs_here(arena, launch, facts);
    facts->nothing_to_resume = launch->resumed_from && folder_list(arena, launch->outputs).count == 0;
}

static void look_for_engine(struct arena *arena, const struct launch *launch, struct facts *facts)
{
    const struct booking *booking = launch->settled;

    for (const char *const *name = key_find(slurm_keys, "engine")->choices; *name; name++)
        if (process_find(arena, *name, launch->env, "/"))
            return;
    if (!booking->settings.setup.count)
        warn(arena, facts, "no-container-engine", "this machine has neither Apptainer nor Podman to run the image",
             "Unless the nodes have one, load it in `slurm.setup`, or leave `image` out.");
}

static void settle_size(struct arena *arena, struct launch *launch, struct booking *booking, struct facts *facts)
{
    const struct job *job = launch->job;
    const struct slurm_settings *settings = &booking->settings;
    struct number each = number_within(parse_number(env_get(launch->env, "SBATCH_CPUS_PER_GPU"), 10), 1, UINT16_MAX);

    booking->counts_gpus = !launch->cpu && settings->gres;
    if (job->resources.cpu.known)
        booking->cpus = number_of((job->resources.cpu.value + 999) / 1000);
    else if (!settings->exclusive && !slurm_option(settings, "--exclusive") &&
             !env_get(launch->env, "SBATCH_EXCLUSIVE"))
        booking->cpus =
            number_of(launch->gpus * (launch->cpu ? 1 : number_or(each, number_of(CPUS_FOR_EACH_GPU)).value));

    if (booking->allocation)
        slurm_fit_allocation(arena, launch, booking, facts);
    else if (!launch->dry_run)
        slurm_fit_partition(arena, launch, booking, facts);
    if (!booking->allocation && !job->gpus.known && slurm_option(settings, "--gpus"))
        strings_add(arena, &facts->ignored,
                    "whatever `slurm.options` ask for, the job uses one GPU on each node unless `gpus` says more");
    if (job->resources.shm.known || job->resources.storage.known)
        strings_add(arena, &facts->ignored, "the job has the node's own /dev/shm and disk, whatever `resources` says");
    if (booking->counts_gpus && env_get(&job->env, ROCR_VISIBLE))
        strings_add(arena, &facts->ignored, "Slurm chooses the GPUs, so the job's " ROCR_VISIBLE " is not used");
}

/* A command that takes a run up may be in another allocation, or have another Python, than the one that started it. */
static bool recall(struct arena *arena, struct launch *launch, struct booking *booking)
{
    const json_t *deployment = launch->deployment;

    if (!json_text_at(deployment, "python"))
        return false;
    launch->interpreter = json_copy_text_at(arena, deployment, "python");
    launch->gpus = (int)json_number_at(deployment, "gpus").value;
    booking->allocation = json_copy_text_at(arena, deployment, "allocation");
    booking->cpus = json_number_at(deployment, "cpus");
    booking->counts_gpus = !launch->cpu && booking->settings.gres;
    return true;
}

static int survey(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err)
{
    const struct job *job = launch->job;
    struct booking *booking = ARENA_NEW(arena, struct booking);

    if (slurm_settings_read(arena, job, &booking->settings, err) < 0)
        return -1;
    launch->settled = booking;
    launch->gpus = (int)number_or(job->gpus, number_of(1)).value;
    booking->allocation = slurm_allocation(launch->env);

    if (!recall(arena, launch, booking)) {
        const char *needed = booking->allocation ? "srun" : "sbatch";
        bool on_cluster = process_find(arena, needed, launch->env, "/");

        if (!on_cluster && !launch->dry_run)
            facts_add_incident(
                arena, facts,
                &(struct incident){"slurm-unreachable", .summary = arena_printf(arena, "%s is not on PATH", needed)});
        settle_size(arena, launch, booking, facts);
        if (job->image)
            launch->interpreter = launch_python_named(launch);
        else
            choose_python(arena, launch, on_cluster, facts);
    }
    launch_joined(arena, launch);
    launch->hosting.stagger_ms = job->image ? PULL_MS : 0;

    if (!job->image)
        settle_folders(arena, launch, facts);
    else if (slurm_settle_image(arena, launch, booking, facts, err) < 0)
        return -1;
    if (job->image && !launch->dry_run)
        look_for_engine(arena, launch, facts);

    json_put_text(launch->deployment, "job_name", slurm_job_name(arena, launch));
    json_put_text(launch->deployment, "allocation", booking->allocation);
    json_put_text(launch->deployment, "python", launch->interpreter);
    json_put(launch->deployment, "gpus", json_integer(launch->gpus));
    json_put(launch->deployment, "cpus", json_from_number(booking->cpus));
    return 0;
}

static const char *render(struct arena *arena, const struct launch *launch, const struct attempt *attempt)
{
    struct error err;
    const char *script = slurm_script(arena, launch, attempt, &err);

    return script ? script : arena_printf(arena, "# %s\n", err.message);
}

const struct platform slurm_platform = {
    .name = "slurm",
    .adopts = true,
    .survey = survey,
    .render = render,
    .submit = slurm_submit,
    .follow = slurm_follow,
    .stop = slurm_stop,
    .allocations = slurm_allocations,
    .fetch = local_fetch,
    .remove = slurm_remove,
};
