/* What a recipe says that is the job's to say: its secrets, and how many nodes and GPUs it has. */
#include "job/recipe.h"

#include "base/env.h"

#include <string.h>

enum { MOST_NODES = 4096, MOST_GPUS = 256 };

static const char *const place_names[] = {"NNODES", "NPROC_PER_NODE", "NODE_RANK", "MASTER_ADDR", "MASTER_PORT"};
static const char *const visibility[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"};

/* Takes the option out of the command, each time that it is there. */
static void drop_option(struct arena *arena, struct job *job, const char *name)
{
    struct strings kept = {0};
    bool dropping = false;

    for (size_t i = 0; i < job->command.count; i++) {
        const char *word = job->command.items[i];

        if (text_starts(word, "--"))
            dropping = text_equal(text_replace(arena, env_name(arena, word + 2), "-", "_"), name);
        if (!dropping)
            strings_add(arena, &kept, word);
    }
    job->command = kept;
}

bool recipe_is_secret(const char *option)
{
    return text_equal(option, "hub_token") || text_equal(option, "swanlab_token") ||
           text_equal(option, "swanlab_secret");
}

/* ms-swift prints its whole command, and writes it to args.json. `variable` is NULL if it reads none in its place. */
static int settle_secret(struct arena *arena, struct job *job, struct recipe *recipe, const char *name,
                         const char *variable, struct error *err)
{
    const struct recipe_option *option = recipe_option(recipe, name);
    const char *value = recipe_text(recipe, name, "");

    if (!*value || text_equal(value, "None"))
        return 0;
    if (!variable)
        return fail(err, "%s: ms-swift would print the value of %s, and rocready would record it; leave it out",
                    recipe_place(arena, option), name);
    if (*value == '$')
        return fail(err, "%s: nothing expands the $ in %s; leave it out, and list %s under `secrets`",
                    recipe_place(arena, option), name, variable);

    env_set(arena, &job->env, variable, value);
    strings_add(arena, &job->secrets, variable);
    drop_option(arena, job, name);
    recipe->options[option - recipe->options].values = (struct strings){0};
    return 0;
}

/* ms-swift sets its file's ENV only where nothing else has, and by then rocready would have. */
static void adopt_variables(struct arena *arena, struct job *job, const struct strings *shell)
{
    const struct strings *env = &job->recipe->env;
    bool inherits = !job->platform || text_equal(job->platform, "local") || text_equal(job->platform, "slurm");

    for (size_t i = 0; i < env->count; i++) {
        const char *name = env_name(arena, env->items[i]);
        bool places = TEXT_LOOKUP(place_names, name, COUNT_OF(place_names)) < COUNT_OF(place_names);

        if (!places && !env_get(&job->env, name) && !(inherits && env_get(shell, name)))
            env_set(arena, &job->env, name, env_value(env->items[i]));
    }
}

/* Moves one of ms-swift's five variables out of `env`, since it differs between nodes or the job's keys say it. */
static const char *take_variable(struct arena *arena, struct job *job, struct recipe *recipe,
                                 const struct strings *shell, const char *name)
{
    const char *value = text_or(env_get_filled(&job->env, name), env_get_filled(shell, name));
    struct strings others = {0};

    value = text_or(value, env_get_filled(&recipe->env, name));
    if (value)
        env_set(arena, &recipe->place, name, value);
    for (size_t i = 0; i < job->env.count; i++)
        if (!text_equal(env_name(arena, job->env.items[i]), name))
            strings_add(arena, &others, job->env.items[i]);
    job->env = others;
    return value;
}

static int64_t gpus_listed(struct arena *arena, const struct job *job)
{
    for (size_t i = 0; i < COUNT_OF(visibility); i++)
        if (env_get_filled(&job->env, visibility[i]))
            return (int64_t)text_split(arena, env_get(&job->env, visibility[i]), ',').count;
    return 0;
}

/* One that `env` gives stays there if it differs from the job's key, for the rules to judge. */
static void settle_size(struct arena *arena, struct job *job, struct recipe *recipe, const struct strings *shell)
{
    const char *own_nodes = env_get_filled(&job->env, "NNODES");
    const char *own_ranks = env_get_filled(&job->env, "NPROC_PER_NODE");
    struct number nodes = parse_number(take_variable(arena, job, recipe, shell, "NNODES"), 10);
    struct number ranks = parse_number(take_variable(arena, job, recipe, shell, "NPROC_PER_NODE"), 10);
    int64_t listed = gpus_listed(arena, job);

    /* With more GPUs than ranks, ms-swift spreads each rank's model over several. */
    if (!job->gpus.known && number_within(ranks, 1, MOST_GPUS).known) {
        job->gpus = number_or(number_within(number_of(listed), ranks.value, MOST_GPUS), ranks);
        own_ranks = env_get(&recipe->place, "NPROC_PER_NODE");
    }
    job->nodes = number_or(job->nodes, number_within(nodes, 1, MOST_NODES));
    if (own_nodes && nodes.value != job_nodes(job))
        env_set(arena, &job->env, "NNODES", own_nodes);
    if (own_ranks && !(job->gpus.known && ranks.value == job->gpus.value) && !recipe_asks_for_all(own_ranks))
        env_set(arena, &job->env, "NPROC_PER_NODE", own_ranks);
}

int recipe_settle(struct arena *arena, struct job *job, const struct strings *shell, struct error *err)
{
    if (!job->recipe)
        return 0;

    struct recipe *recipe = ARENA_NEW(arena, struct recipe);
    const char *hub_variable = recipe_uses_hf(job, shell) ? "HF_TOKEN" : "MODELSCOPE_API_TOKEN";

    *recipe = *job->recipe;
    job->recipe = recipe;
    adopt_variables(arena, job, shell);
    if (settle_secret(arena, job, recipe, "hub_token", hub_variable, err) < 0 ||
        settle_secret(arena, job, recipe, "swanlab_token", "SWANLAB_API_KEY", err) < 0 ||
        settle_secret(arena, job, recipe, "swanlab_secret", NULL, err) < 0)
        return -1;
    if (recipe_uses_ray(recipe))
        return 0;
    settle_size(arena, job, recipe, shell);
    take_variable(arena, job, recipe, shell, "NODE_RANK");
    take_variable(arena, job, recipe, shell, "MASTER_ADDR");
    take_variable(arena, job, recipe, shell, "MASTER_PORT");
    return 0;
}
