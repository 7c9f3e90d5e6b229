#include "job/slurm.h"

#include "base/env.h"

#include <ctype.h>
#include <string.h>

#define AT(member) offsetof(struct slurm_settings, member)

static const char *const engines[] = {"apptainer", "singularity", "podman", NULL};

const struct key slurm_keys[] = {
    {"partition", KEY_NAME, AT(partition), .about = "The partition, or several with commas between them."},
    {"account", KEY_NAME, AT(account), .about = "The account to charge."},
    {"qos", KEY_NAME, AT(qos), .about = "The quality of service."},
    {"constraint", KEY_NAME, AT(constraint), .about = "Features that a node must have."},
    {"reservation", KEY_NAME, AT(reservation), .about = "The reservation to run in."},
    {"gres", KEY_NAME, AT(gres), .about = "What the cluster calls a GPU; `none` if it counts none. Default: gpu."},
    {"gpu_type", KEY_NAME, AT(gpu_type), .about = "The type of GPU, as `sinfo -o %G` spells it."},
    {"exclusive", KEY_FLAG, AT(exclusive), .about = "Whether the job has its nodes to itself."},
    {"time", KEY_DURATION, AT(time), .about = "Slurm's time limit. Default: from `timeout`, else the partition's."},
    {"start_timeout", KEY_DURATION, AT(start_timeout), .about = "How long the job may wait in the queue."},
    {"options", KEY_TEXTS, AT(options), .about = "Further options of sbatch, each as --name or --name=value."},
    {"setup", KEY_SOME, AT(setup), .about = "Lines of bash that are run first, such as `module load rocm`."},
    {"engine", KEY_CHOICE, AT(engine), .choices = engines, .about = "What runs an image, where a node has several."},
    {"engine_options", KEY_TEXTS, AT(engine_options), .about = "Further options of that engine, a word each."},
    {0},
};

/* Options with which rocready would lose the job, or run another than it records. */
static const struct {
    const char *name;
    const char *instead;
} reserved[] = {
    {"--nodes", "use `nodes`"},
    {"--job-name", "use `name`"},
    {"--requeue", "use `retries`"},
    {"--export", "use `env` and `secrets`"},
    {"--export-file", "use `env` and `secrets`"},
    {"--output", "`rocready logs` has the output"},
    {"--error", "`rocready logs` has the output"},
    {"--ntasks", "each node has one task, which starts the ranks"},
    {"--ntasks-per-node", "each node has one task, which starts the ranks"},
    {"--ntasks-per-gpu", "each node has one task, which starts the ranks"},
    {"--signal", "it would end the probe too; `timeout` and `stop_timeout` give the workload notice"},
    {"--array", "a run is one job"},
    {"--wrap", "use `command`"},
    {"--wait", "`run` waits unless it is given --detach"},
    {"--test-only", "use --dry-run"},
    {"--quiet", "rocready needs the job's id"},
    {"--clusters", "set SLURM_CLUSTERS, which all of Slurm's commands read"},
};

static const char *objection_to(struct arena *arena, const char *option)
{
    const char *name = arena_copy(arena, option, strcspn(option, "="));

    if (!text_starts(name, "--") || !name[2] || strchr(name, ' '))
        return "write each as --name or --name=value";
    for (const char *at = option; *at; at++)
        if (iscntrl((unsigned char)*at))
            return "it must be one line";
    /* sbatch takes any start of a name for the whole. */
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (text_starts(reserved[i].name, name))
            return reserved[i].instead;
    return NULL;
}

int slurm_settings_read(struct arena *arena, const struct job *job, struct slurm_settings *settings, struct error *err)
{
    *settings = (struct slurm_settings){0};
    if (keys_read_section(arena, job, "slurm", settings, err) < 0)
        return -1;
    settings->gres = text_equal(settings->gres, "none") ? NULL : text_or(settings->gres, "gpu");

    for (size_t i = 0; i < settings->options.count; i++) {
        const char *objection = objection_to(arena, settings->options.items[i]);

        if (objection)
            return fail(err, "%s:%d: slurm.options cannot have '%s'; %s", job->source,
                        node_find(job->slurm, "options")->value->entries[i].value->line, settings->options.items[i],
                        objection);
    }
    return 0;
}

const char *slurm_option(const struct slurm_settings *settings, const char *start)
{
    for (size_t i = 0; i < settings->options.count; i++)
        if (text_starts(settings->options.items[i], start))
            return settings->options.items[i];
    return NULL;
}

const char *slurm_allocation(const struct strings *env)
{
    const char *id = env_get(env, "SLURM_JOB_ID");

    return parse_number(id, 10).known ? id : NULL;
}

void slurm_take_nodes(struct job *job, const struct strings *env)
{
    struct number nodes = parse_number(env_get(env, "SLURM_JOB_NUM_NODES"), 10);

    if (text_equal(job->platform, "slurm") && slurm_allocation(env))
        job->nodes = number_or(job->nodes, number_within(nodes, 2, key_find(job_keys, "nodes")->maximum));
}
