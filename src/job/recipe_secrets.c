#include "job/recipe_secrets.h"

#include "base/env.h"
#include "base/redact.h"
#include "job/secrets.h"

#include <ctype.h>
#include <string.h>

/* Replacing anything shorter could change the rest of a file. */
enum { SHORTEST_REPLACED = 8 };

struct taking {
    struct arena *arena;
    struct job *job;
    struct recipe *recipe;
    const struct strings *shell;
    struct error *err;
};

bool recipe_is_credential(const char *option, const char *value)
{
    static const char *const names[] = {"hub_token", "swanlab_token", "swanlab_secret", "swanlab_webhook_url"};

    if (!TEXT_AMONG(names, option))
        return !strpbrk(value, " \n") && secrets_holds_login(value);
    return *value && !text_equal(value, "None");
}

const char *recipe_token_variable(const struct job *job, const struct strings *shell, const char *option)
{
    if (text_equal(option, "hub_token"))
        return recipe_uses_hf(job, shell) ? "HF_TOKEN" : "MODELSCOPE_API_TOKEN";
    return text_equal(option, "swanlab_token") ? "SWANLAB_API_KEY" : NULL;
}

static bool names_a_secret(const struct job *job, const char *word)
{
    return job->recipe && *word == '$' && strings_contain(&job->secrets, word + 1);
}

static const char *new_variable(struct arena *arena, const char *prefix, const char *option, size_t position)
{
    char *name = position ? arena_printf(arena, "%s%s_%zu", prefix, option, position + 1)
                          : arena_printf(arena, "%s%s", prefix, option);

    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)toupper((unsigned char)*at) : '_';
    return name;
}

static void make_secret(const struct taking *taking, const struct recipe_option *option, const char *variable,
                        const char *value)
{
    struct recipe *recipe = taking->recipe;

    if (!recipe_credential(taking->job, variable))
        *ARENA_APPEND(taking->arena, recipe->credentials, recipe->credential_count) =
            (struct recipe_credential){option, variable};
    env_set(taking->arena, &taking->job->env, variable, value);
    strings_add(taking->arena, &taking->job->secrets, variable);
}

static int refuse(const struct taking *taking, const struct recipe_option *option, const char *value)
{
    struct arena *arena = taking->arena;
    const char *place = recipe_place(arena, option);
    const char *own = recipe_token_variable(taking->job, taking->shell, option->name);
    const char *name = new_variable(arena, "", option->name, 0);

    if (own)
        return fail(taking->err, "%s: %s %s; leave it out, and list %s under `secrets`", place,
                    *value == '$' ? "nothing expands the $ in" : "ms-swift would print the value of", option->name,
                    own);
    return fail(taking->err, "%s: %s is a credential; give it as `%s: $%s` in swift.args, and list %s under `secrets`",
                place, option->name, option->name, name, name);
}

static int take_from_file(const struct taking *taking)
{
    const struct recipe *recipe = taking->recipe;

    for (const struct recipe_option *option = recipe->in_file; option < recipe->in_file + recipe->in_file_count;
         option++) {
        if (taking->job->had_swift)
            return refuse(taking, option, "");
        make_secret(taking, option, new_variable(taking->arena, "ROCREADY_FILE_", option->name, 0),
                    option->values.items[0]);
    }
    return 0;
}

/* Sets `*word` to what stands in its place, which is NULL if the option can go. */
static int take_value(const struct taking *taking, const char *name, size_t position, const char **word)
{
    struct arena *arena = taking->arena;
    const struct recipe_option *option = recipe_option(taking->recipe, name);
    const char *own = recipe_token_variable(taking->job, taking->shell, name);

    /* An option in the file would outrank the variable. */
    if (recipe_credential(taking->job, new_variable(arena, "ROCREADY_FILE_", name, 0)))
        own = NULL;
    if (taking->job->had_swift && (!own || **word == '$'))
        return refuse(taking, option, *word);

    const char *variable = text_or(own, new_variable(arena, "ROCREADY_", name, position));
    make_secret(taking, option, variable, *word);
    *word = own ? NULL : arena_printf(arena, "$%s", variable);
    return 0;
}

/* An option at the end of `command` may have its value in `args`, so the two are read as one. */
static int take_from_words(const struct taking *taking)
{
    struct arena *arena = taking->arena;
    struct job *job = taking->job;
    struct strings kept[2] = {{0}, {0}};
    struct strings *with_option = NULL; /* the list that ends in the option's name, until it has a value */
    const char *name = NULL;
    size_t position = 0;

    for (size_t i = 0; i < job->command.count + job->args.count; i++) {
        bool in_args = i >= job->command.count;
        const char *word = in_args ? job->args.items[i - job->command.count] : job->command.items[i];
        struct strings *words = &kept[in_args];

        if (recipe_is_option(word)) {
            name = text_replace(arena, env_name(arena, word + 2), "-", "_");
            position = 0;
            with_option = words;

            const char *joined = strchr(word, '=') ? env_value(word) : "";
            bool splits = recipe_is_credential(name, joined) || names_a_secret(job, joined);
            strings_add(arena, words, splits ? env_name(arena, word) : word);
            if (!splits)
                continue;
            word = joined;
        }
        if (name && !names_a_secret(job, word) && recipe_is_credential(name, word) &&
            take_value(taking, name, position, &word) < 0)
            return -1;
        if (word)
            strings_add(arena, words, word);
        else if (with_option)
            with_option->items[--with_option->count] = NULL;
        with_option = NULL;
        position++;
    }
    job->command = kept[0];
    job->args = kept[1];
    return 0;
}

int recipe_take_credentials(struct arena *arena, struct job *job, struct recipe *recipe, const struct strings *shell,
                            struct error *err)
{
    const struct taking taking = {arena, job, recipe, shell, err};

    if (take_from_file(&taking) < 0 || take_from_words(&taking) < 0)
        return -1;
    for (struct recipe_option *option = recipe->options; option < recipe->options + recipe->count; option++) {
        option->values = strings_of(arena, option->values.items, option->values.count);
        for (const char **value = option->values.items; value && *value; value++)
            if (!names_a_secret(job, *value) && recipe_is_credential(option->name, *value))
                *value = REDACTED;
    }
    return 0;
}

const struct recipe_credential *recipe_credential(const struct job *job, const char *secret)
{
    for (size_t i = 0; job->recipe && i < job->recipe->credential_count; i++)
        if (text_equal(job->recipe->credentials[i].variable, secret))
            return &job->recipe->credentials[i];
    return NULL;
}

const char *recipe_secret(const struct job *job, const char *name)
{
    const char *value = job->recipe ? env_get(&job->inline_secrets, name) : NULL;

    if (value && (recipe_credential(job, name) || text_equal(value, env_get(&job->recipe->env, name)) ||
                  text_equal(value, env_get(&job->recipe->prefix, name))))
        return value;
    return NULL;
}

const char *recipe_without_secrets(struct arena *arena, const struct job *job, const char *text)
{
    for (size_t i = 0; i < job->secrets.count; i++) {
        const char *value = recipe_secret(job, job->secrets.items[i]);

        /* To YAML, a star starts an alias. */
        if (value && strlen(value) >= SHORTEST_REPLACED)
            text = text_replace(arena, text, value, "hidden");
    }
    return text;
}

const char *recipe_shell_words(struct arena *arena, const struct job *job, const struct strings *words)
{
    struct strings quoted = {0};

    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];

        strings_add(arena, &quoted,
                    names_a_secret(job, word) ? arena_printf(arena, "\"%s\"", word) : shell_quote(arena, word));
    }
    return strings_join(arena, &quoted, " ");
}
