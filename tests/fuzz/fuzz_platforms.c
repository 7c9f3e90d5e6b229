/*
 * A platform's answers, which are the parts (see world.h), through the whole life of a run: the survey, submitting,
 * following its watches and logs, fetching and removing. The first part is named for the platform. The registry's
 * answers are among them, since the job has only an image. "VARIABLES" are those of a Slurm allocation, and "CLAIM" is
 * the file of a container group whose keeper has died.
 */
#include "support/attempt.h"
#include "support/world.h"

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "platform/docker/docker.h"
#include "platform/docker/session.h"

#include <string.h>

static const char job[] = "image: rocm/pytorch:7.2\n"
                          "resources: {cpu: 4, memory: 16Gi}\n"
                          "kubeflow: {runtime: torch-distributed}\n"
                          "salad: {gpu_class: RX 7900 XTX, max_cost: 2}\n";

static const char kubeconfig[] = "current-context: c\n"
                                 "contexts: [{name: c, context: {cluster: c, namespace: ml}}]\n"
                                 "clusters: [{name: c, cluster: {server: 'http://127.0.0.1:1'}}]\n";

/* Slurm's job writes into files that are made empty for it. A part "FILE NAME" is what it wrote. */
WRAP(int, file_create, const char *path, const void *bytes, size_t size, mode_t mode, struct error *err)
{
    const struct part *part = part_named(arena_printf(current_input()->arena, "FILE %s", path_name(path)));

    if (part && strstr(path, "/slurm-"))
        return __real_file_create(path, part->bytes, part->size, mode, err);
    return __real_file_create(path, bytes, size, mode, err);
}

/* A runner is a process of its own, so only what it would ask is tried. */
static void ask_engine(const struct cli *cli)
{
    struct engine engine;
    struct error err;

    if (engine_find(cli->arena, NULL, &cli->env, &engine, &err) == 0 && !engine.problem)
        session_inspect(&(struct session){.arena = cli->arena, .engine = &engine}, "rocm/pytorch:7.2",
                        &(struct image){0}, &err);
}

static void live(const struct cli *cli)
{
    cleanup_run struct run run = {0};
    struct runs runs;
    struct error err;

    if (!prepare(cli, &runs, &run))
        return;
    if (run.platform->allocations)
        run.platform->allocations(cli->arena, &run.launch, &(struct allocations){0}, &err);

    json_auto_t *record = carry_out(&run);
    const struct trace trace = runs_trace(&runs, record);
    if (run.platform->conclude)
        run.platform->conclude(&trace, record, &err);
    run.platform->fetch(&trace, "fetched", &(struct copy_totals){0}, &err);
    if (run.platform->remove)
        run.platform->remove(&trace, &err);
}

/* The programs and settings by which a platform is found. */
static void furnish(const char *platform)
{
    struct arena *arena = current_input()->arena;
    const char *programs = text_equal(platform, "docker")  ? "docker podman"
                           : text_equal(platform, "slurm") ? "podman sacct sbatch scancel scontrol sinfo squeue srun"
                                                           : NULL;
    struct strings names = text_split(arena, programs, ' ');

    for (size_t i = 0; i < names.count; i++)
        write_text(path_join(arena, "bin", names.items[i]), "");
    if (text_equal(platform, "kubeflow"))
        write_text(".kube/config", kubeconfig);
    if (text_equal(platform, "polyaxon"))
        write_text(".polyaxon/.client", "{\"POLYAXON_HOST\": \"http://127.0.0.1:1\"}");
}

void fuzz(struct input *input)
{
    static const char *const platforms[] = {"kubeflow", "polyaxon", "salad", "slurm", "docker"};
    const char *name = input->count ? input->parts[0].name : NULL;

    if (TEXT_LOOKUP(platforms, name, COUNT_OF(platforms)) == COUNT_OF(platforms))
        return;
    furnish(name);
    write_text("job.yaml", arena_printf(input->arena, "%s%s", job,
                                        text_equal(name, "kubeflow") ? "nodes: 2\noutputs: pvc:data/out\n" : ""));

    const struct cli cli = command_line(arena_printf(input->arena, "run --on %s", name));
    if (text_equal(name, "docker")) {
        ask_engine(&cli);
        return;
    }
    if (text_equal(name, "salad") && part_named("CLAIM")) {
        write_text(HOME_FOLDER "/salad/groups/rocready-orphan", part_named("CLAIM")->bytes);
        command("rm --orphans --force");
        return;
    }
    if (has_turn(0, 4))
        command(arena_printf(input->arena, "gpus --on %s", name));
    if (part_named("VARIABLES") && has_turn(1, 4))
        command("run --on slurm --dry-run --json");
    live(&cli);
}
