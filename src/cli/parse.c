/* Words to options and operands. Unlike getopt_long, it takes no abbreviations: a new option must not break a script.
 */
#include "cli/cli.h"

#include "base/env.h"

#include <string.h>

struct parser {
    struct cli *cli;
    const struct strings *words;
    size_t next;
};

static const char *take_word(struct parser *parser)
{
    return parser->next < parser->words->count ? parser->words->items[parser->next++] : NULL;
}

static const char *suggestion(struct arena *arena, const char *word, const struct strings *known, const char *prefix)
{
    const char *nearest = text_nearest(word, known);
    return nearest ? arena_printf(arena, "did you mean %s%s?", prefix, nearest) : "--help lists them";
}

static int read_command(struct cli *cli, const char *name, struct error *err)
{
    struct strings names = {0};

    for (const struct cli_command *const *command = cli_commands; *command; command++) {
        if (text_equal((*command)->name, name))
            cli->command = *command;
        strings_add(cli->arena, &names, (*command)->name);
    }
    return cli->command ? 0 : fail(err, "unknown command '%s'; %s", name, suggestion(cli->arena, name, &names, ""));
}

/* `name` is "--long" or "-x". */
static const struct option *find_option(const struct cli *cli, const char *name, struct error *err)
{
    const struct option *tables[] = {cli->command ? cli->command->options : NULL, cli_common_options};
    struct strings names = {0};

    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct option *option = tables[i]; option && option->name; option++) {
            if (name[1] == '-' ? text_equal(name + 2, option->name) : name[1] == option->letter)
                return option;
            strings_add(cli->arena, &names, option->name);
        }
    }
    error_set(err, "unknown option %s%s; %s", name, cli->command ? "" : " before the command",
              suggestion(cli->arena, name + strspn(name, "-"), &names, "--"));
    return NULL;
}

static int read_option(struct parser *parser, const char *word, struct error *err)
{
    struct cli *cli = parser->cli;
    bool is_long = word[1] == '-';
    const char *name = is_long ? env_name(cli->arena, word) : arena_copy(cli->arena, word, 2);
    const char *attached = word[strlen(name)] ? word + strlen(name) + is_long : NULL;
    const struct option *option = find_option(cli, name, err);

    if (!option)
        return -1;
    if (attached && !option->value)
        return fail(err, "%s takes no value", name);

    const char *value = attached || !option->value ? attached : take_word(parser);
    if (option->value && !value)
        return fail(err, "%s needs a value: %s", name, option->value);
    *ARENA_APPEND(cli->arena, cli->given, cli->given_count) = (struct given_option){option, value};
    return 0;
}

static void take_rest(struct parser *parser)
{
    struct cli *cli = parser->cli;
    struct strings *into = cli->command && cli->command->ends_options ? &cli->rest : &cli->operands;

    for (const char *word; (word = take_word(parser));)
        strings_add(cli->arena, into, word);
}

static int read_word(struct parser *parser, const char *word, struct error *err)
{
    struct cli *cli = parser->cli;

    if (text_equal(word, "--")) {
        take_rest(parser);
        return 0;
    }
    if (word[0] == '-' && word[1])
        return read_option(parser, word, err);
    if (!cli->command)
        return text_equal(word, "help") ? read_option(parser, "--help", err) : read_command(cli, word, err);

    strings_add(cli->arena, &cli->operands, word);
    if (cli->command->ends_options && cli->command->ends_options(word))
        take_rest(parser);
    return 0;
}

static int check_operands(const struct cli *cli, struct error *err)
{
    const struct cli_command *command = cli->command;
    int count = (int)cli->operands.count;

    if (!command || cli_flag(cli, "help") || cli_flag(cli, "version"))
        return 0;
    if (count >= command->fewest_operands && (count <= command->most_operands || command->most_operands == ANY_NUMBER))
        return 0;
    return fail(
        err, "too %s arguments; usage: rocready %s %s", count < command->fewest_operands ? "few" : "many",
        command->name,
        text_replace(cli->arena, command->usage, "\n", arena_printf(cli->arena, ", or rocready %s ", command->name)));
}

int cli_parse(struct cli *cli, const struct strings *words, struct error *err)
{
    struct parser parser = {cli, words, 0};
    bool failed = false;

    for (const char *word; (word = take_word(&parser));) {
        struct error later;
        failed |= read_word(&parser, word, failed ? &later : err) < 0;
    }
    return failed ? -1 : check_operands(cli, err);
}
