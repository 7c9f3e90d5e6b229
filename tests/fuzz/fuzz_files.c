/*
 * A user's folder, whose files are the parts: a job file with its recipe, model and presets; a kubeconfig; Polyaxon's
 * settings; tables for $ROCREADY_DATA; an environment's metadata and its installers' settings. The commands that read
 * them are run.
 */
#include "support/fuzz.h"

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "install/pin.h"
#include "install/uv_settings.h"
#include "job/job.h"
#include "job/recipe.h"
#include "platform/kubeflow/api.h"
#include "platform/kubeflow/credentials.h"
#include "stack/linkage.h"

/* --resume must find the job that was recorded. False if there is no job. */
static bool job_survives_its_record(struct arena *arena)
{
    struct job job;
    struct job again;
    struct error err;

    if (job_load(arena, "job.yaml", &job, &err) < 0 || recipe_read(arena, &job, &err) < 0) {
        if (file_exists("job.yaml"))
            turn_away(err.message);
        return false;
    }
    job_finish(arena, &job, NULL);

    json_auto_t *saved = job_to_json(&job);
    REQUIRE(job_from_json(arena, saved, JOB_RUN, &again, &err) == 0);
    json_auto_t *saved_again = job_to_json(&again);
    REQUIRE(json_equal(saved, saved_again));
    return true;
}

static void read_kubeconfig(struct arena *arena)
{
    const struct cli cli = command_line("status");
    struct kube_config config;
    struct error err;

    if (kubeconfig_load(arena, &cli.env, NULL, &config, &err) < 0) {
        turn_away(err.message);
        return;
    }

    struct kube_access *access = kube_access_new(arena, &config);
    enum readiness readiness = credentials_prepare(access, &err);
    if (readiness == CREDENTIALS_PENDING)
        readiness = credentials_prepare(access, &err);
    if (readiness == CREDENTIALS_READY)
        credentials_apply(access, arena, &(struct http_request){0});
    credentials_abandon(access);
}

static void read_tables(struct arena *arena)
{
    static const char *const commands[] = {
        "explain log --json",
        "install --dry-run --gfx gfx942 --venv venv --json",
        "bench --dry-run --on kubeflow --json",
        "verify --dry-run --on kubeflow --json",
    };

    write_text("log", "RuntimeError: No HIP GPUs are available\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (has_turn(i, COUNT_OF(commands)))
            command_with("ROCREADY_DATA", path_absolute(arena, "data"), commands[i]);
}

/* An install edits the user's pip.conf and activate script, and reads uv's settings. */
static void pin(struct arena *arena, const struct strings *env)
{
    struct venv venv;
    struct error err;

    if (venv_find(arena, lasting_catalog(), "venv", NULL, env, NULL, &venv, &err) < 0)
        return;
    pin_enforce(&venv, &err);
    pin_replaced_for_pip(arena, &venv, env, "/pins");
    uv_settings_unpin(venv.folder, &err);
}

static void read_environment(struct arena *arena)
{
    const struct cli cli = command_line("status");
    const struct stack *stack = stack_read_elsewhere(arena, lasting_catalog(), "venv", &cli.env, ".");

    if (stack->torch.build == TORCH_ROCM)
        linkage_read(arena, stack, &cli.env, false);
    if (has_turn(0, 3))
        command("inspect --python venv --for gfx942");
    if (has_turn(1, 3))
        command("install --dry-run --gfx gfx942 --venv venv");
    if (has_turn(2, 3))
        pin(arena, &cli.env);
}

void fuzz(struct input *input)
{
    static const char *const dry_runs[] = {
        "run --dry-run --json --cpu --on local", "run --dry-run --json --cpu --on docker",
        "run --dry-run --json --on kubeflow",    "run --dry-run --json --on polyaxon",
        "run --dry-run --json --on salad",       "run --dry-run --json --on slurm",
        "image --dry-run --json --for gfx942",
    };

    write_parts();
    if (job_survives_its_record(input->arena))
        for (size_t i = 0; i < COUNT_OF(dry_runs); i++)
            if (has_turn(i, COUNT_OF(dry_runs)))
                command(dry_runs[i]);
    if (file_exists(".kube/config"))
        read_kubeconfig(input->arena);
    if (file_exists("data"))
        read_tables(input->arena);
    if (file_exists("venv"))
        read_environment(input->arena);
}
