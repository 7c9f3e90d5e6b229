#include "job/recipe.h"

#include "base/env.h"

#include <math.h>
#include <stdlib.h>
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

bool recipe_flag(const struct recipe *recipe, const char *name, bool fallback)
{
    static const char *const words[] = {"false", "true", "no", "yes", "f", "t", "n", "y", "0", "1"};
    cleanup_arena struct arena arena = {0};
    const struct recipe_option *option = recipe_option(recipe, name);

    if (!option)
        return fallback && !recipe_option(recipe, arena_printf(&arena, "no_%s", name));
    if (!option->values.count)
        return true;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(option->values.items[0], words[i]) == 0)
            return i % 2;
    return fallback;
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

int recipe_ranks(const struct job *job, int gpus)
{
    struct number asked = number_within(parse_number(env_get(&job->env, "NPROC_PER_NODE"), 10), 1, gpus);
    return asked.known ? (int)asked.value : gpus;
}
