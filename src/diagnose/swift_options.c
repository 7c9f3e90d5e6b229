/* An option that ms-swift does not know ends the run, but only once PyTorch and the rest have been imported. */
#include "diagnose/rules.h"

#include "job/recipe.h"

#include <string.h>

static bool has_word(const char *words, const char *word)
{
    size_t length = strlen(word);

    for (const char *at = words; length && at && (at = strstr(at, word)); at += length)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

/* The table names commands as `swift`, `megatron-rlhf` and so on. A task takes all that its trainer does. */
static bool is_for(struct arena *arena, const struct recipe *recipe, const char *commands)
{
    const char *command = text_replace(arena, recipe_command_name(recipe), " ", "-");

    return has_word(commands, command) || has_word(commands, arena_copy(arena, command, strcspn(command, "-")));
}

static struct strings options_of(struct arena *arena, const struct recipe *recipe, const struct table *table)
{
    struct strings names = {0};

    for (size_t row = 0; row < table->count; row++) {
        if (is_for(arena, recipe, table_cell(table, row, "commands"))) {
            struct strings more = text_split(arena, table_cell(table, row, "options"), ' ');
            strings_extend(arena, &names, &more);
        }
    }
    return names;
}

static const char *advice_on(struct arena *arena, const struct swift_tables *tables, const struct strings *known,
                             const char *name)
{
    const char *nearest = text_nearest(name, known);

    for (size_t row = 0; row < tables->renamed.count; row++) {
        const char *successor = table_cell(&tables->renamed, row, "successor");

        if (text_equal(table_cell(&tables->renamed, row, "option"), name) && strings_contain(known, successor))
            return arena_printf(arena, "it is %s's name for %s",
                                text_or(table_cell(&tables->renamed, row, "of"), "another program"), successor);
    }
    for (size_t row = 0; row < tables->options.count; row++) {
        const char *commands = table_cell(&tables->options, row, "commands");

        if (commands && has_word(table_cell(&tables->options, row, "options"), name))
            return arena_printf(arena, "it belongs to `%s`%s%s",
                                text_replace(arena, text_replace(arena, commands, " ", "` and `"), "-", " "),
                                nearest ? "; the nearest here is " : "", text_or(nearest, ""));
    }
    return nearest ? arena_printf(arena, "did you mean %s?", nearest) : NULL;
}

void check_swift_has_options(const struct facts *facts, const char *version, struct findings *out)
{
    const struct recipe *recipe = facts->job->recipe;
    const struct table *newer = &facts->swift_tables.newer;

    for (size_t row = 0; row < newer->count; row++) {
        if (!is_for(out->arena, recipe, table_cell(newer, row, "commands")) ||
            strverscmp(version, text_or(table_cell(newer, row, "lacking"), "")) > 0)
            continue;
        for (size_t i = 0; i < recipe->count; i++) {
            const struct recipe_option *option = &recipe->options[i];

            if (!has_word(table_cell(newer, row, "options"), option->name))
                continue;

            struct finding *finding = findings_add(
                out, "unknown-option", "the option %s is newer than the job's ms-swift, %s", option->name, version);
            finding_cite(finding, "at %s", recipe_place(out->arena, option));
            finding->fix = "Remove it, or use an environment or image with a later ms-swift.";
        }
    }
}

void check_swift_options(const struct facts *facts, struct findings *out)
{
    struct arena *arena = out->arena;
    const struct recipe *recipe = facts->job->recipe;
    struct strings known = options_of(arena, recipe, &facts->swift_tables.options);

    if (recipe_uses_ray(recipe))
        strings_add(arena, &known, "config");
    for (size_t i = 0; i < recipe->count; i++) {
        const struct recipe_option *option = &recipe->options[i];

        if (strings_contain(&known, option->name) || text_equal(option->name, "help") ||
            (!option->values.count && strings_contain(&known, text_or(text_after(option->name, "no_"), ""))))
            continue;

        const char *advice = advice_on(arena, &facts->swift_tables, &known, option->name);
        finding_cite(findings_add(out, "unknown-option", "`%s` has no option %s%s%s", recipe_command_name(recipe),
                                  option->name, advice ? ": " : "", text_or(advice, "")),
                     "at %s", recipe_place(arena, option));
    }
    if (recipe->stray.count)
        findings_add(out, "unknown-option", "'%s' follows no option", recipe->stray.items[0])->fix =
            "Write --name value. ms-swift's own YAML or JSON file goes first, straight after the task.";
}
