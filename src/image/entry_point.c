#include "image/entry_point.h"

#include "base/env.h"
#include "job/recipe_secrets.h"

static void add_default(struct arena *arena, const struct job *job, const char *name, const char *quoted,
                        struct strings *steps)
{
    if (!env_get(&job->recipe->env, name) && !env_get(&job->recipe->prefix, name))
        strings_add(arena, steps, arena_printf(arena, "%s=${%s:-%s}; export %s", name, name, quoted, name));
}

/* A run of the image alone tells torchrun its size and place. Outside one, there is a rank for each GPU. */
static void add_place(struct arena *arena, const struct job *job, struct strings *steps)
{
    add_default(arena, job, "NNODES", "${PET_NNODES:-1}", steps);
    add_default(arena, job, "NODE_RANK", "${PET_NODE_RANK:-0}", steps);
    add_default(arena, job, "NPROC_PER_NODE", "${PET_NPROC_PER_NODE:-auto}", steps);
}

struct strings recipe_entry_point(struct arena *arena, const struct job *job, const struct additions *added)
{
    const struct recipe *recipe = job->recipe;
    struct strings steps = {0};
    const struct strings words = job->command;
    /* ms-swift's file must come straight after the task, and may be in `args`. */
    bool takes_options = added->takes_options && (!recipe->config || job->command.count > 2);
    bool takes_outputs = takes_options && !recipe_option(recipe, "output_dir");

    for (size_t i = 0; i < added->variables.count; i++)
        add_default(arena, job, env_name(arena, added->variables.items[i]),
                    shell_quote(arena, env_value(added->variables.items[i])), &steps);
    if (!recipe_uses_ray(recipe) && !recipe_is_one_process(job))
        add_place(arena, job, &steps);
    for (size_t i = 0; i < recipe->prefix.count; i++)
        if (!strings_contain(&job->secrets, env_name(arena, recipe->prefix.items[i])))
            strings_add(arena, &steps, arena_printf(arena, "export %s", shell_quote(arena, recipe->prefix.items[i])));

    /* What follows may be the value of the command's last option, so these go before all others. */
    struct strings head = strings_of(arena, words.items, takes_options && recipe->config ? 3 : 2);
    const struct strings rest = {words.items + head.count, words.count - head.count};
    if (takes_options)
        strings_extend(arena, &head, &added->options);
    strings_add(arena, &steps,
                arena_printf(arena, "exec %s%s%s%s \"$@\"", shell_join(arena, &head),
                             takes_outputs ? " ${ROCREADY_OUTPUT:+--output_dir \"$ROCREADY_OUTPUT\"}" : "",
                             rest.count ? " " : "", recipe_shell_words(arena, job, &rest)));
    return STRINGS(arena, "sh", "-c", strings_join(arena, &steps, "; "), "sh");
}
