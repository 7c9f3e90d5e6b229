#include "platform/launch.h"

#include "base/embedded.h"
#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "base/utf8.h"
#include "job/recipe.h"
#include "machine/visibility.h"

#include <string.h>

/* torchrun treats its script's arguments as templates, in which $$ stands for $ and $local_rank for a number. */
static const char *escape_for_torchrun(struct arena *arena, const char *word)
{
    return text_replace(arena, word, "$", "$$");
}

int64_t attempt_grace_ms(const struct attempt *attempt)
{
    return (int64_t)(1000 * json_number_value(json_object_get(json_object_get(attempt->plan, "timeouts"), "stop")));
}

void launch_limit_threads(struct arena *arena, struct launch *launch, const struct strings *env)
{
    if (launch->job->script && launch->gpus > 1 && !env_get(env, "OMP_NUM_THREADS"))
        env_set(arena, &launch->variables, "OMP_NUM_THREADS", "1");
}

bool launch_outputs_here(struct arena *arena, struct launch *launch, struct facts *facts)
{
    const struct job *job = launch->job;
    bool in_cluster = text_starts(job->outputs, "pvc:");

    if (in_cluster)
        strings_add(arena, &facts->ignored,
                    "there is no pvc: on this machine, so the outputs go to rocready's own store");
    if (!job->outputs || in_cluster || launch->resumed_from)
        return false;
    launch->outputs = path_join(arena, job->folder, job->outputs);
    return true;
}

void launch_joined(struct arena *arena, struct launch *launch)
{
    const struct job *job = launch->job;

    launch->hosting.joins = true;
    launch->terminal_rows = launch->terminal_columns = (struct number){0};
    if (launch->cpu)
        visibility_select(arena, NULL, 0, &job->env, &launch->variables);
    launch_limit_threads(arena, launch, &job->env);
}

void launch_elsewhere(struct arena *arena, struct launch *launch)
{
    launch->gpus = (int)number_or(launch->job->gpus, number_of(1)).value;
    launch->interpreter = "python3";
    launch->output_path = "/tmp/rocready-output";
    launch->hosting.travels = true;
    launch_joined(arena, launch);
}

const char *launch_python_named(const struct launch *launch)
{
    const struct job *job = launch->job;
    const char *program = job->command.count ? job->command.items[0] : job->program;
    const char *version = program ? text_after(path_name(program), "python") : NULL;

    return version && !version[strspn(version, "0123456789.t")] ? program : text_or(launch->python, "python3");
}

const char *launch_path(struct arena *arena, const struct launch *launch, const char *name)
{
    const char *path = path_join(arena, launch->job->folder, name);
    const char *from = launch->job->workdir;
    const char *up = "";

    if (launch->hosting.travels)
        for (path = path_tidy(arena, path), from = path_tidy(arena, from); !path_within(path, from);) {
            from = path_parent(arena, from);
            up = arena_printf(arena, "%s../", up);
        }

    const char *relative = path_within(path, from);
    return relative ? arena_printf(arena, "%s%s", !*up && *relative == '-' ? "./" : up, relative) : path;
}

bool launch_needs_entry_point(const struct launch *launch)
{
    const struct job *job = launch->job;
    return job->kind == JOB_RUN && !job->script && !job->command.count;
}

struct strings launch_command(struct arena *arena, const struct launch *launch)
{
    const struct job *job = launch->job;
    struct strings command = {0};

    if (!job->script) {
        strings_extend(arena, &command, job->command.count ? &job->command : &launch->entry_point);
        strings_extend(arena, &command, &job->args);
        strings_extend(arena, &command, &launch->options);
        return command;
    }

    /* -P keeps a queue.py in the current folder from standing in for Python's own, as the torchrun program does. */
    strings_add(arena, &command, launch->interpreter);
    if (launch->python_version && strverscmp(launch->python_version, "3.11") >= 0)
        strings_add(arena, &command, "-P");

    /* Without "--", torchrun takes a script's --n or --log for an ambiguous option of its own. */
    const char *words[] = {
        "-m",
        "torch.distributed.run",
        arena_printf(arena, "--nnodes=%d", job_nodes(job)),
        arena_printf(arena, "--nproc_per_node=%d", launch->gpus),
        "--",
        escape_for_torchrun(arena, launch_path(arena, launch, job->script)),
    };
    strings_extend(arena, &command, &(struct strings){words, COUNT_OF(words)});
    for (size_t i = 0; i < job->args.count; i++)
        strings_add(arena, &command, escape_for_torchrun(arena, job->args.items[i]));
    return command;
}

json_t *launch_words_to_json(const struct strings *words)
{
    cleanup_arena struct arena arena = {0};
    json_t *list = must_have(json_array());

    for (size_t i = 0; i < words->count; i++)
        json_array_append_new(list, json_from_text(utf8_from_latin1(&arena, words->items[i])));
    return list;
}

struct strings launch_variables(struct arena *arena, const struct launch *launch, int attempt)
{
    struct strings variables = {0};

    env_set(arena, &variables, "PYTHONUNBUFFERED", "1");
    env_merge(arena, &variables, &launch->job->env);
    env_merge(arena, &variables, &launch->variables);
    env_set(arena, &variables, "ROCREADY_DEVICE", launch->cpu ? "cpu" : "cuda");
    env_set(arena, &variables, "ROCREADY_RUN", launch->id);
    env_set(arena, &variables, "ROCREADY_ATTEMPT", arena_printf(arena, "%d", attempt));
    env_set(arena, &variables, "ROCREADY_OUTPUT", text_or(launch->output_path, launch->outputs));
    if (launch->resumed_from)
        env_set(arena, &variables, "ROCREADY_RESUME", launch->resumed_from);
    return variables;
}

void launch_add_secrets(struct arena *arena, const struct launch *launch, struct strings *variables)
{
    const struct strings *names = &launch->job->secrets;

    for (size_t i = 0; i < names->count; i++)
        env_set(arena, variables, names->items[i], text_or(job_secret(launch->job, launch->env, names->items[i]), ""));
}

const char *launch_registry_password(const struct launch *launch)
{
    const char *variable = launch->job->registry.password_env;
    return variable ? env_get_filled(launch->env, variable) : NULL;
}

void launch_show_place(struct arena *arena, const struct launch *launch, struct strings *variables)
{
    const struct joining *joining = &launch->joining;
    const struct recipe *recipe = launch->job->recipe;
    const char *prefix = recipe ? "" : "PET_";

    if (recipe ? recipe_uses_ray(recipe) : !joining->master)
        return;
    env_set(arena, variables, arena_printf(arena, "%sNODE_RANK", prefix), arena_printf(arena, "%d", joining->node));
    env_set(arena, variables, arena_printf(arena, "%sMASTER_ADDR", prefix), text_or(joining->master, "127.0.0.1"));
    env_set(arena, variables, arena_printf(arena, "%sMASTER_PORT", prefix),
            arena_printf(arena, "%d", joining->port ? joining->port : DEFAULT_MASTER_PORT));
}

int launch_write_probe(const char *folder, struct error *err)
{
    cleanup_arena struct arena arena = {0};

    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        const char *name = path_within(file->path, "probe");
        const char *path = name ? path_join(&arena, folder, name) : NULL;

        if (!path || file_exists(path))
            continue;
        if (folder_create(path_parent(&arena, path), 0700, err) < 0 ||
            file_create(path, file->text, file->size, 0600, err) < 0)
            return -1;
    }
    return 0;
}
