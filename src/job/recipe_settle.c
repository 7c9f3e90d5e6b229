/* What a recipe says that is the job's to say: its secrets, and how many nodes and GPUs it has. */
#include "job/recipe.h"

#include "base/env.h"
#include "job/recipe_secrets.h"

static const char *const place_names[] = {"NNODES", "NPROC_PER_NODE", "NODE_RANK", "MASTER_ADDR", "MASTER_PORT"};
static const char *const visibility[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"};

/* ms-swift sets its file's ENV only where nothing else has, and by then rocready would have. */
static void adopt_variables(struct arena *arena, struct job *job, const struct strings *shell)
{
    const struct strings *env = &job->recipe->env;
    bool inherits =
        !job->platform || text_equal(job->platform, "local") || (text_equal(job->platform, "slurm") && !job->image);

    for (size_t i = 0; i < env->count; i++) {
        const char *name = env_name(arena, env->items[i]);
        bool places = TEXT_AMONG(place_names, name);
        bool from_shell = (inherits || strings_contain(&job->secrets, name)) && env_get(shell, name);

        if (!places && !from_shell && !env_get(&job->env, name))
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
    int most_gpus = key_find(job_keys, "gpus")->maximum;

    /* With more GPUs than ranks, ms-swift spreads each rank's model over several. */
    if (!job->gpus.known && number_within(ranks, 1, most_gpus).known) {
        job->gpus = number_or(number_within(number_of(listed), ranks.value, most_gpus), ranks);
        own_ranks = env_get(&recipe->place, "NPROC_PER_NODE");
    }
    job->nodes = number_or(job->nodes, number_within(nodes, 1, key_find(job_keys, "nodes")->maximum));
    if (own_nodes && nodes.value != job_nodes(job))
        env_set(arena, &job->env, "NNODES", own_nodes);
    if (own_ranks && !(job->gpus.known && ranks.value == job->gpus.value) && !recipe_asks_for_all(own_ranks))
        env_set(arena, &job->env, "NPROC_PER_NODE", own_ranks);
    /* Either variable asks for torchrun, which the job's record must not forget. */
    if (recipe->place.count && recipe_is_one_process(job))
        env_set(arena, &job->env, "NPROC_PER_NODE", "auto");
}

int recipe_settle(struct arena *arena, struct job *job, const struct strings *shell, struct error *err)
{
    if (!job->recipe)
        return 0;

    struct recipe *recipe = ARENA_NEW(arena, struct recipe);

    *recipe = *job->recipe;
    job->recipe = recipe;
    adopt_variables(arena, job, shell);
    if (recipe_take_credentials(arena, job, recipe, shell, err) < 0)
        return -1;
    if (recipe_uses_ray(recipe))
        return 0;
    settle_size(arena, job, recipe, shell);
    take_variable(arena, job, recipe, shell, "NODE_RANK");
    take_variable(arena, job, recipe, shell, "MASTER_ADDR");
    take_variable(arena, job, recipe, shell, "MASTER_PORT");
    return 0;
}
