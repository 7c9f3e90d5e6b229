/* From a job's `swift` section or command to its recipe, with words read as ms-swift's own parser reads them. */
#include "job/recipe.h"

#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "job/recipe_secrets.h"

#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

enum { TASK_COUNT = TASK_RLHF + 1 };

struct swift_section {
    const char *command;
    const char *config;
    const struct node *args;
};

/* In the order of the trainers, then of the tasks. */
static const char *const commands[] = {"swift sft",   "swift pt",      "swift rlhf", "megatron sft",
                                       "megatron pt", "megatron rlhf", NULL};

#define AT(member) offsetof(struct swift_section, member)

const struct key swift_keys[] = {
    {"command", KEY_CHOICE, AT(command), .choices = commands, .about = "The trainer and its task."},
    {"config", KEY_TEXT, AT(config), .about = "An ms-swift YAML or JSON file, whose options `args` may replace."},
    {"args", KEY_SECTION, AT(args), .about = "ms-swift's options, each with its value."},
    {0},
};

struct reader {
    struct arena *arena;
    struct job *job;
    struct recipe *recipe;
    struct error *err;
};

const char *recipe_command_name(const struct recipe *recipe)
{
    return commands[recipe->trainer * TASK_COUNT + recipe->task];
}

static bool is_config(const char *word)
{
    return text_ends(word, ".yaml") || text_ends(word, ".yml") || text_ends(word, ".json");
}

/* To argparse, a word with a space in its name is a value whatever it starts with. */
bool recipe_is_option(const char *word)
{
    return text_starts(word, "--") && word[2] && word[strcspn(word, "= ")] != ' ';
}

static struct recipe_option *set_option(const struct reader *reader, const char *typed, const char *file, int line)
{
    struct recipe *recipe = reader->recipe;
    const char *name = text_replace(reader->arena, typed, "-", "_");
    const struct recipe_option *known = recipe_option(recipe, name);
    struct recipe_option *option =
        known ? &recipe->options[known - recipe->options] : ARENA_APPEND(reader->arena, recipe->options, recipe->count);

    *option = (struct recipe_option){.name = name, .file = file, .line = line};
    return option;
}

/* A new reference, in which what has no quotes and reads as a number, a truth or null is one. */
static json_t *typed_json(const struct node *node)
{
    if (node_is_null(node))
        return json_null();
    if (node->kind == NODE_SCALAR) {
        if (node->plain && (!strcasecmp(node->text, "true") || !strcasecmp(node->text, "false")))
            return json_boolean(strlen(node->text) == strlen("true"));

        json_t *number = node->plain ? json_loads(node->text, JSON_DECODE_ANY, NULL) : NULL;
        return number ? number : json_from_text(node->text);
    }

    json_t *value = must_have(node->kind == NODE_MAP ? json_object() : json_array());
    for (size_t i = 0; i < node->count; i++) {
        if (node->entries[i].key)
            json_put(value, node->entries[i].key, typed_json(node->entries[i].value));
        else
            json_array_append_new(value, typed_json(node->entries[i].value));
    }
    return value;
}

static const char *word_of(struct arena *arena, const struct node *node)
{
    json_auto_t *value = node->kind == NODE_SCALAR ? NULL : typed_json(node);

    if (value)
        return json_to_text(arena, value, 0);
    return node_is_null(node) ? "None" : node->text;
}

static struct strings words_of(struct arena *arena, const struct node *node)
{
    struct strings words = {0};

    if (node->kind != NODE_LIST)
        return STRINGS(arena, word_of(arena, node));
    for (size_t i = 0; i < node->count; i++)
        strings_add(arena, &words, word_of(arena, node->entries[i].value));
    return words;
}

/* As Python spells what PyYAML has read. */
static const char *variable_of(struct arena *arena, const struct node *node)
{
    static const char *const truths[] = {"false", "true", "no", "yes", "off", "on"};

    for (size_t i = 0; node->kind == NODE_SCALAR && node->plain && i < COUNT_OF(truths); i++)
        if (strcasecmp(node->text, truths[i]) == 0)
            return i % 2 ? "True" : "False";
    return word_of(arena, node);
}

static int read_config_env(const struct reader *reader, const struct node *map)
{
    const char *file = reader->recipe->config;

    if (map->kind != NODE_MAP && !node_is_null(map))
        return fail(reader->err, "%s:%d: ENV must be a mapping, as in {NAME: value}", file, map->line);
    for (size_t i = 0; i < map->count; i++) {
        if (!env_name_is_valid(map->entries[i].key))
            return fail(reader->err, "%s:%d: '%s' in ENV is not a variable's name", file, map->entries[i].line,
                        env_name(reader->arena, map->entries[i].key));
        env_set(reader->arena, &reader->recipe->env, map->entries[i].key,
                variable_of(reader->arena, map->entries[i].value));
    }
    return 0;
}

static int read_config(const struct reader *reader, const char *name)
{
    const char *path = path_join(reader->arena, reader->job->workdir, name);

    reader->recipe->config = name;
    reader->recipe->partial = !file_is_regular(path);
    if (reader->recipe->partial)
        return 0;

    const struct node *top = document_load(reader->arena, path, reader->err);
    if (!top)
        return -1;
    if (top->kind != NODE_MAP)
        return fail(reader->err, "%s:%d: ms-swift's file is a mapping of options, such as `model: NAME`", name,
                    top->line);
    for (const struct node_entry *entry = top->entries; entry < top->entries + top->count; entry++) {
        if (text_equal(entry->key, "ENV"))
            continue;

        struct recipe_option *option = set_option(reader, entry->key, name, entry->line);
        option->values = words_of(reader->arena, entry->value);
        if (option->values.count == 1 && recipe_is_credential(option->name, option->values.items[0]))
            *ARENA_APPEND(reader->arena, reader->recipe->in_file, reader->recipe->in_file_count) = *option;
    }
    return node_find(top, "ENV") ? read_config_env(reader, node_find(top, "ENV")->value) : 0;
}

/* Adds the section's options to the command too. One with no value is left out, so that ms-swift's default holds. */
static int read_section_args(const struct reader *reader, const struct node *map, struct strings *command)
{
    struct arena *arena = reader->arena;
    const char *source = reader->job->source;
    struct strings seen = {0};

    for (size_t i = 0; map && i < map->count; i++) {
        const struct node_entry *entry = &map->entries[i];
        const char *typed = text_or(text_after(entry->key, "--"), entry->key);
        const char *name = text_replace(arena, typed, "-", "_");
        struct strings values = words_of(arena, entry->value);

        if (*typed == '-' || !env_name_is_valid(name))
            return fail(reader->err, "%s:%d: '%s' in swift.args is not an option's name; write `name: value`", source,
                        entry->line, arena_copy(arena, entry->key, strcspn(entry->key, "= :")));
        if (strings_contain(&seen, name))
            return fail(reader->err, "%s:%d: swift.args has '%s' twice", source, entry->line, name);
        strings_add(arena, &seen, name);
        if (node_is_null(entry->value) || !values.count)
            continue;

        set_option(reader, name, source, entry->line)->values = values;
        if (values.count == 1 && *values.items[0] == '-' && values.items[0][strspn(values.items[0], "-.0123456789")]) {
            strings_add(arena, command, arena_printf(arena, "--%s=%s", name, values.items[0]));
            continue;
        }
        strings_add(arena, command, arena_printf(arena, "--%s", name));
        strings_extend(arena, command, &values);
    }
    return 0;
}

static void read_words(const struct reader *reader, const struct strings *words, size_t first)
{
    struct strings *values = &reader->recipe->stray;

    for (size_t i = first; i < words->count; i++) {
        const char *word = words->items[i];

        if (!recipe_is_option(word)) {
            strings_add(reader->arena, values, word);
            continue;
        }
        values = &set_option(reader, env_name(reader->arena, word + 2), NULL, 0)->values;
        if (strchr(word, '=')) {
            strings_add(reader->arena, values, env_value(word));
            values = &reader->recipe->stray;
        }
    }
}

static bool choose_command(const struct reader *reader, const char *name)
{
    unsigned index = TEXT_LOOKUP(commands, name, UINT_MAX);

    if (index == UINT_MAX)
        return false;
    reader->recipe->trainer = index / TASK_COUNT;
    reader->recipe->task = index % TASK_COUNT;
    reader->job->recipe = reader->recipe;
    return true;
}

static int read_section(const struct reader *reader)
{
    struct job *job = reader->job;
    struct swift_section section = {0};

    if (keys_read_section(reader->arena, job, "swift", &section, reader->err) < 0)
        return -1;
    if (!section.command || !choose_command(reader, section.command))
        return fail(reader->err, "%s:%d: swift needs a command, such as `command: megatron sft`", job->source,
                    job->swift->line);
    if (section.config && !is_config(section.config))
        return fail(reader->err, "%s:%d: swift.config must end in .yaml, .yml or .json", job->source,
                    node_find(job->swift, "config")->line);

    job->command = text_split(reader->arena, section.command, ' ');
    if (section.config)
        strings_add(reader->arena, &job->command, section.config);
    if ((section.config && read_config(reader, section.config) < 0) ||
        read_section_args(reader, section.args, &job->command) < 0)
        return -1;
    read_words(reader, &job->args, 0);
    strings_extend(reader->arena, &job->command, &job->args);
    job->args = (struct strings){0};
    job->swift = NULL;
    return 0;
}

/* Variables before the program, as in `NPROC_PER_NODE=8 megatron sft`, become the job's. */
static void read_command(const struct reader *reader)
{
    struct arena *arena = reader->arena;
    struct job *job = reader->job;
    struct strings words = strings_of(arena, job->command.items, job->command.count);
    struct strings variables = {0};
    size_t start = text_equal(path_name(words.items[0]), "env");

    strings_extend(arena, &words, &job->args);
    for (; start < words.count && strchr(words.items[start], '=') &&
           env_name_is_valid(env_name(arena, words.items[start]));
         start++)
        strings_add(arena, &variables, words.items[start]);
    if (start + 2 > words.count ||
        !choose_command(reader, arena_printf(arena, "%s %s", path_name(words.items[start]), words.items[start + 1])))
        return;

    env_merge(arena, &job->env, &variables);
    reader->recipe->prefix = variables;

    size_t own = MAX(job->command.count, start + 2);
    job->command = strings_of(arena, words.items + start, own - start);
    job->args = strings_of(arena, words.items + own, words.count - own);

    const char *first = words.items[start + 2];
    bool configured = first && is_config(first) && !recipe_is_option(first);
    /* PyYAML takes more than we do, such as a key that is given twice. */
    if (configured && read_config(reader, first) < 0) {
        reader->recipe->unread = arena_strdup(arena, reader->err->message);
        reader->recipe->partial = true;
    }
    read_words(reader, &words, start + 2 + configured);
}

int recipe_refuse_as_job(struct arena *arena, const char *source, const struct node *top, struct error *err)
{
    static const char *const megatron[] = {"micro_batch_size", "global_batch_size", "tensor_model_parallel_size", "lr"};
    const struct node_entry *sign = node_find(top, "model") ? node_find(top, "model") : node_find(top, "ENV");
    enum recipe_trainer trainer = TRAINER_SWIFT;

    if (!sign || !(node_find(top, "dataset") || node_find(top, "tuner_type") || node_find(top, "cached_dataset")) ||
        node_find(top, "swift") || node_find(top, "script") || node_find(top, "command"))
        return 0;
    for (size_t i = 0; i < COUNT_OF(megatron); i++)
        trainer = node_find(top, megatron[i]) ? TRAINER_MEGATRON : trainer;

    const struct recipe likely = {trainer, .task = node_find(top, "rlhf_type") ? TASK_RLHF : TASK_SFT};
    return fail(err, "%s:%d: this is ms-swift's own file, which does not say its command; try `rocready run -- %s %s`",
                source, sign->line, recipe_command_name(&likely), shell_quote(arena, source));
}

int recipe_read(struct arena *arena, struct job *job, struct error *err)
{
    const struct reader reader = {arena, job, ARENA_NEW(arena, struct recipe), err};

    job->recipe = NULL;
    if (job->command.count)
        read_command(&reader);
    else if (job->swift && read_section(&reader) < 0)
        return -1;
    reader.recipe->partial |= recipe_uses_ray(reader.recipe) && recipe_option(reader.recipe, "config");
    return 0;
}
