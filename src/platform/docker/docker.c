#include "platform/docker/docker.h"

#include "base/env.h"
#include "base/json.h"
#include "machine/visibility.h"
#include "platform/image_choice.h"
#include "platform/local/local.h"
#include "platform/survey.h"

#include <errno.h>

/* A daemon that runs as root opens the devices itself, and the container is given their groups. */
static const struct machine *as_root_sees(struct arena *arena, const struct machine *machine)
{
    struct machine *copy = ARENA_NEW(arena, struct machine);

    *copy = *machine;
    copy->gpus = arena_alloc(arena, machine->gpu_count + 1, sizeof *copy->gpus);
    for (size_t i = 0; i < machine->gpu_count; i++) {
        copy->gpus[i] = machine->gpus[i];
        if (copy->gpus[i].render.refusal == EACCES)
            copy->gpus[i].render.refusal = 0;
    }
    if (copy->kfd.refusal == EACCES)
        copy->kfd.refusal = 0;
    if (copy->dxg.refusal == EACCES)
        copy->dxg.refusal = 0;
    return copy;
}

/* Of the caller's variables, only those that choose GPUs bear on a container. */
static struct strings variables_that_count(struct arena *arena, const struct strings *callers, const struct job *job)
{
    struct strings variables = {0};

    for (size_t i = 0; i < callers->count; i++)
        if (visibility_is_variable(env_name(arena, callers->items[i])))
            strings_add(arena, &variables, callers->items[i]);
    env_merge(arena, &variables, &job->env);
    return variables;
}

static struct image_wish wish_of(struct arena *arena, const struct launch *launch, const struct machine *machine)
{
    struct image_wish wish = {.driver = machine->driver_version,
                              .dxg = machine->places & PLACE_WSL2 ? DXG_FROM_IMAGE : DXG_NONE};
    size_t count = 0;
    const struct gpu **gpus = machine_usable_gpus(arena, machine, &count);

    if (machine_has_lone_gpu(machine))
        *ARENA_APPEND(arena, gpus, count) = machine->gpus;
    for (size_t i = 0; i < count && (!launch->job->gpus.known || (int64_t)i < launch->job->gpus.value); i++)
        if (gpus[i]->gfx)
            strings_add(arena, &wish.gfx, gpus[i]->gfx);
    return wish;
}

static int survey_host(struct arena *arena, struct launch *launch, struct berth *berth, struct facts *facts,
                       struct error *err)
{
    struct node_facts *host = ARENA_NEW(arena, struct node_facts);
    cleanup_source struct source source = SOURCE_CLOSED;

    if (source_open(arena, launch->root, launch->catalog, launch->env, &source, err) < 0)
        return -1;
    source.variables = variables_that_count(arena, &source.variables, launch->job);
    if (survey_machine(arena, &source, 0, host, err) < 0)
        return -1;
    if (!berth->engine.rootless)
        host->machine = as_root_sees(arena, host->machine);
    facts->host = host;
    if (image_choose(arena, launch, wish_of(arena, launch, host->machine), facts, err) < 0)
        return -1;
    berth->image = facts->image;
    berth_choose_devices(arena, &source.root, host, launch, berth);
    return 0;
}

void berth_settle_login(struct arena *arena, const struct launch *launch, struct berth *berth, struct facts *facts)
{
    const struct job_registry *registry = &launch->job->registry;

    if (registry->username && registry->password_env) {
        berth->login = (struct login){registry->username, launch_registry_password(launch)};
        if (!berth->login.password)
            strings_add(arena, &facts->missing_secrets, registry->password_env);
    } else if (registry->username || registry->password_env) {
        strings_add(arena, &facts->unsupported, "`registry` needs both `username` and `password_env`");
    } else if (registry->pull_secret) {
        strings_add(arena, &facts->ignored, "a `pull_secret` is Kubernetes's; here the engine's own logins are used");
    }
}

static int survey(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err)
{
    const struct job *job = launch->job;
    struct berth *berth = ARENA_NEW(arena, struct berth);
    struct engine *engine = &berth->engine;

    launch->settled = berth;
    launch->interpreter = launch_python_named(launch);
    if (keys_read_section(arena, job, "docker", &berth->settings, err) < 0 ||
        local_check_joining(arena, launch, facts, err) < 0 ||
        (launch->dry_run ? engine_guess : engine_find)(arena, berth->settings.engine, launch->env, engine, err) < 0 ||
        survey_host(arena, launch, berth, facts, err) < 0 || berth_choose_folders(arena, launch, berth, facts, err) < 0)
        return -1;
    if (engine->problem)
        facts_add_incident(
            arena, facts,
            &(struct incident){"no-container-engine", "no container engine can be used", .detail = engine->problem});
    berth_settle_login(arena, launch, berth, facts);
    if (job->resources.storage.known)
        strings_add(arena, &facts->ignored, "a container here has the engine's whole disk, whatever `storage` says");
    launch_limit_threads(arena, launch, &job->env);

    json_put_text(launch->deployment, "image", berth->image.given);
    if (engine->version) {
        json_put_text(launch->deployment, "engine", engine->command);
        json_put_text(
            launch->deployment, "runtime",
            arena_printf(arena, "%s %s%s", engine->name, engine->version, engine->rootless ? " rootless" : ""));
    }
    return 0;
}

static int remove_container(const struct trace *trace, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *name = json_text_at(trace->deployment, "container");
    struct engine engine;

    if (!name)
        return 0;
    if (engine_find(&arena, json_text_at(trace->deployment, "engine"), trace->env, &engine, err) < 0)
        return -1;
    if (engine.problem)
        return fail(err, "cannot remove the container %s: %s", name, engine.problem);
    return container_remove(&engine, name, err);
}

const struct platform docker_platform = {
    .name = "docker",
    .keeps = true,
    .survey = survey,
    .render = docker_render,
    .submit = docker_submit,
    .follow = docker_follow,
    .stop = docker_stop,
    .fetch = local_fetch,
    .remove = remove_container,
};
