#include "cli/complete.h"

#include "base/json.h"
#include "cli/commands.h"
#include "record/record.h"

#include <ctype.h>
#include <string.h>

enum { MOST_RUNS = 50 };

struct completer {
    const struct cli *cli;
    const char *head;  /* what stays in front of a candidate, such as "--on=" */
    const char *typed; /* what a candidate must start with */
    struct completion result;
};

static void offer(struct completer *completer, const char *word, const char *about)
{
    struct arena *arena = completer->cli->arena;
    struct completion *result = &completer->result;

    /* A run's name may come from an imported record, and some shells insert a candidate as it is. */
    if (!word || !text_starts(word, completer->typed) || *word == ':' || !text_equal(shell_quote(arena, word), word))
        return;
    word = arena_printf(arena, "%s%s", completer->head, word);
    for (size_t i = 0; i < result->count; i++)
        if (text_equal(result->candidates[i].word, word))
            return;
    *ARENA_APPEND(arena, result->candidates, result->count) =
        (struct candidate){word, text_is_label(about) ? about : NULL};
}

static void offer_each(struct completer *completer, struct strings words)
{
    for (size_t i = 0; i < words.count; i++)
        offer(completer, words.items[i], NULL);
}

static void offer_options(struct completer *completer, const struct cli_command *command, const struct option *options)
{
    struct arena *arena = completer->cli->arena;

    for (const struct option *option = options; option && option->name; option++) {
        const char *about = cli_option_about(arena, command, option);

        offer(completer, arena_printf(arena, "--%s", option->name),
              text_trim(arena, arena_copy(arena, about, strcspn(about, "(;"))));
    }
}

static void offer_files(struct completer *completer)
{
    completer->result.files = true;
}

static void offer_runs(struct completer *completer)
{
    struct runs runs;
    struct error ignored;

    if (cli_open_runs(completer->cli, &runs, &ignored) < 0)
        return;
    runs.hurried = true;

    json_auto_t *records = runs_list(&runs, false, MOST_RUNS, &ignored);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        const char *name = json_text_at(record, "name");
        const char *standing = json_text_at(record, record_is_active(record) ? "state" : "verdict");

        offer(completer, record_id(record),
              arena_printf(runs.arena, "%s: %s", text_or(name, ""), text_or(standing, "")));
        offer(completer, name, "the newest run of this name");
    }
}

static void offer_templates(struct completer *completer)
{
    offer_each(completer, init_templates(completer->cli->arena));
}

static void offer_keys(struct completer *completer, const struct table *table, const char *column)
{
    for (size_t row = 0; row < table->count; row++)
        offer(completer, table_cell(table, row, column), NULL);
}

static void offer_causes(struct completer *completer)
{
    struct error ignored;
    const struct catalog *catalog = cli_load_catalog(completer->cli, &ignored);

    if (catalog)
        offer_keys(completer, &catalog->causes, "cause");
}

static void offer_targets(struct completer *completer)
{
    struct error ignored;
    const struct catalog *catalog = cli_load_catalog(completer->cli, &ignored);
    const char *comma = strrchr(completer->typed, ',');

    if (comma) {
        completer->head = arena_printf(completer->cli->arena, "%s%.*s", completer->head,
                                       (int)(comma + 1 - completer->typed), completer->typed);
        completer->typed = comma + 1;
    }
    if (catalog)
        offer_keys(completer, &catalog->targets, "gfx");
}

/* By what the help calls a value or an operand. */
static const struct {
    const char *name;
    void (*offer)(struct completer *completer);
} kinds[] = {
    {"RUN", offer_runs},           {"A", offer_runs},      {"B", offer_runs},     {"ID", offer_causes},
    {"TEMPLATE", offer_templates}, {"GFX", offer_targets}, {"FILE", offer_files}, {"DIR", offer_files},
    {"PATH", offer_files},         {"LOG", offer_files},   {"JOB", offer_files},
};

/* `placeholder` is such as "RUN", "JOB.yaml", "DIR|SNAPSHOT" or, for choices, "pip|uv". */
static void offer_placeholder(struct completer *completer, const char *placeholder)
{
    struct arena *arena = completer->cli->arena;
    struct strings alternatives = text_split(arena, placeholder, '|');

    for (size_t i = 0; i < alternatives.count; i++) {
        const char *name = arena_copy(arena, alternatives.items[i], strcspn(alternatives.items[i], ".,"));

        if (islower((unsigned char)*name))
            offer(completer, name, NULL);
        for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
            if (text_equal(kinds[kind].name, name))
                kinds[kind].offer(completer);
    }
}

static void offer_value(struct completer *completer, const struct cli_command *command, const struct option *option)
{
    if (text_equal(option->value, "PLATFORM"))
        offer_each(completer, platform_names(completer->cli->arena, command->needs));
    else if (text_equal(option->value, "LEVEL"))
        offer_placeholder(completer, "device|node|cluster");
    else if (text_equal(option->value, "FORMAT"))
        offer_placeholder(completer, "text|json|md|html");
    else
        offer_placeholder(completer, option->value);
}

/* What the command's first form calls the operand at this place, or NULL. */
static const char *operand_placeholder(struct arena *arena, const struct cli_command *command, size_t place)
{
    const char *form = arena_copy(arena, command->usage, strcspn(command->usage, "\n"));
    struct strings words = text_split(arena, text_replace(arena, form, " | ", "|"), ' ');

    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        const char *name = text_replace(arena, text_replace(arena, word, "[", ""), "]", "");

        if (*name == '-')
            i += !text_ends(word, "]"); /* its value */
        else if (!text_equal(name, "OPTION...") && (place-- == 0 || text_ends(name, "...")))
            return name;
    }
    return NULL;
}

struct completion complete(const struct cli *cli, const struct strings *words)
{
    struct completer completer = {cli, .head = "", .typed = words->items[words->count - 1]};
    struct strings line = strings_of(cli->arena, words->items, words->count - 1);
    const char *equals = text_starts(completer.typed, "--") ? strchr(completer.typed, '=') : NULL;

    if (equals) {
        strings_add(cli->arena, &line, arena_copy(cli->arena, completer.typed, (size_t)(equals - completer.typed)));
        completer.head = arena_printf(cli->arena, "%s=", line.items[line.count - 1]);
        completer.typed = equals + 1;
    }

    /* The parser itself says what the next word would be, by where it puts this one. */
    const char *marker = arena_strdup(cli->arena, "");
    struct cli parsed = {.arena = cli->arena};
    struct error ignored;
    strings_add(cli->arena, &line, marker);
    cli_parse(&parsed, &line, &ignored);

    if (parsed.given_count && parsed.given[parsed.given_count - 1].value == marker) {
        offer_value(&completer, parsed.command, parsed.given[parsed.given_count - 1].option);
    } else if (parsed.rest.count) {
        offer_files(&completer);
    } else if (equals) {
        return completer.result;
    } else if (*completer.typed == '-') {
        offer_options(&completer, parsed.command, parsed.command ? parsed.command->options : NULL);
        offer_options(&completer, parsed.command, cli_common_options);
    } else if (parsed.command) {
        offer_placeholder(&completer, operand_placeholder(cli->arena, parsed.command, parsed.operands.count - 1));
    } else {
        for (const struct cli_command *const *command = cli_commands; *command; command++)
            offer(&completer, (*command)->name, (*command)->summary);
    }
    return completer.result;
}
