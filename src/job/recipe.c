#include "job/recipe.h"

#include "base/env.h"
#include "base/json.h"
#include "base/path.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const struct recipe_option *recipe_option(const struct recipe *recipe, const char *name)
{
    for (size_t i = 0; i < recipe->count; i++)
        if (text_equal(recipe->options[i].name, name))
            return &recipe->options[i];
    return NULL;
}

const char *recipe_place(struct arena *arena, const struct recipe_option *option)
{
    if (!option->file)
        return "the command line";
    return option->line ? arena_printf(arena, "%s:%d", option->file, option->line) : option->file;
}

const char *recipe_text(const struct recipe *recipe, const char *name, const char *fallback)
{
    const struct recipe_option *option = recipe_option(recipe, name);
    return option && option->values.count ? option->values.items[0] : fallback;
}

/* Python allows spaces around a number, and underscores between its digits. */
static const char *bare_number(struct arena *arena, const struct recipe_option *option)
{
    return option->values.count == 1 ? text_replace(arena, text_trim(arena, option->values.items[0]), "_", "") : "";
}

struct number recipe_number(const struct recipe *recipe, const char *name, int64_t fallback)
{
    cleanup_arena struct arena arena = {0};
    const struct recipe_option *option = recipe_option(recipe, name);

    if (!option)
        return number_of(fallback);

    const char *text = bare_number(&arena, option);
    struct number number = parse_number(text + (*text == '-' || *text == '+'), 10);
    return (struct number){number.known, *text == '-' ? -number.value : number.value};
}

double recipe_real(const struct recipe *recipe, const char *name, double fallback)
{
    cleanup_arena struct arena arena = {0};
    const struct recipe_option *option = recipe_option(recipe, name);
    char *end;

    if (!option)
        return fallback;

    const char *text = bare_number(&arena, option);
    double value = strtod(text, &end);
    return *text && !*end ? value : NAN;
}

static bool truth_of(const char *text, bool fallback)
{
    static const char *const words[] = {"false", "true", "no", "yes", "f", "t", "n", "y", "0", "1"};

    for (size_t i = 0; text && i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return i % 2;
    return fallback;
}

bool recipe_flag(const struct recipe *recipe, const char *name, bool fallback)
{
    cleanup_arena struct arena arena = {0};
    const struct recipe_option *option = recipe_option(recipe, name);

    if (!option)
        return fallback && !recipe_option(recipe, arena_printf(&arena, "no_%s", name));
    return !option->values.count || truth_of(option->values.items[0], fallback);
}

bool recipe_lists(const struct recipe *recipe, const char *name, const char *value)
{
    const struct recipe_option *option = recipe_option(recipe, name);
    return option && strings_contain(&option->values, value);
}

const char *recipe_variable(const struct job *job, const char *name)
{
    return text_or(env_get(&job->env, name), job->recipe ? env_get(&job->recipe->env, name) : NULL);
}

bool recipe_is_one_process(const struct job *job)
{
    const struct recipe *recipe = job->recipe;

    return !job->had_swift && recipe->trainer == TRAINER_SWIFT && job_nodes(job) == 1 && !recipe_uses_ray(recipe) &&
           !recipe_variable(job, "NPROC_PER_NODE") && (!job->gpus.known || recipe_option(recipe, "device_map"));
}

const char *recipe_default_folder(struct arena *arena, const struct job *job)
{
    const struct recipe *recipe = job->recipe;
    const char *model = path_tidy(arena, path_join(arena, "/", recipe_text(recipe, "model", "")));
    const char *snapshot = strstr(model, "/snapshots/");
    const char *name = path_name(snapshot ? arena_copy(arena, model, (size_t)(snapshot - model)) : model);

    if (job->had_swift || job->outputs || recipe_option(recipe, "output_dir"))
        return NULL;
    /* A hub's cache has it in models--OWNER--NAME. */
    for (int i = 0; snapshot && i < 2 && strstr(name, "--"); i++)
        name = strstr(name, "--") + strlen("--");
    return arena_printf(arena, "%soutput/%s", recipe->trainer == TRAINER_MEGATRON ? "megatron_" : "",
                        snapshot ? name : text_replace(arena, name, "___", "."));
}

bool recipe_wants_image(const struct job *job)
{
    return job->had_swift || (job->recipe && !job->requirements);
}

int recipe_ranks(const struct job *job, int gpus)
{
    if (job->recipe && recipe_is_one_process(job))
        return 1;

    struct number asked = number_within(parse_number(env_get(&job->env, "NPROC_PER_NODE"), 10), 1, gpus);
    return asked.known ? (int)asked.value : gpus;
}

bool recipe_asks_for_all(const char *ranks)
{
    return text_equal(ranks, "auto") || text_equal(ranks, "gpu");
}

bool recipe_uses_ray(const struct recipe *recipe)
{
    return recipe_flag(recipe, "use_ray", false);
}

bool recipe_uses_hf(const struct job *job, const struct strings *shell)
{
    return recipe_flag(job->recipe, "use_hf", false) ||
           truth_of(text_or(recipe_variable(job, "USE_HF"), env_get(shell, "USE_HF")), false);
}

json_t *recipe_to_json(const struct job *job)
{
    const struct recipe *recipe = job->recipe;
    json_t *options = must_have(json_object());

    for (size_t i = 0; i < recipe->count; i++)
        json_put(options, recipe->options[i].name, json_from_strings(&recipe->options[i].values));
    return json_pack("[oooo]", json_from_text(job->command.items[0]), json_from_text(job->command.items[1]),
                     json_from_text(recipe->config), options);
}
