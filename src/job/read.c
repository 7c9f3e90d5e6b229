/* From a document's nodes to a job's fields, with an error that names the line for all that does not fit. */
#include "job/keys.h"

#include "base/env.h"
#include "base/utf8.h"

#include <string.h>
#include <strings.h>

enum { LONGEST_NAME = 128, LONGEST_QUOTE = 60 };

struct reading {
    struct arena *arena;
    const char *source;
    void *into; /* the job, or a section's settings */
    struct error *err;
    const char *label; /* the key being read, such as "resources.memory" */
};

static int read_group(const struct reading *reading, const struct key *keys, const struct node *map);

static int refuse(const struct reading *reading, int line, const char *problem)
{
    if (!reading->source)
        return fail(reading->err, "%s", problem);
    return fail(reading->err, "%s:%d: %s", reading->source, line, problem);
}

static const char *quoted(const struct reading *reading, const char *text)
{
    return arena_printf(reading->arena, "'%s'", utf8_shorten(reading->arena, text, LONGEST_QUOTE));
}

static int refuse_kind(const struct reading *reading, const struct node *node, const char *wanted)
{
    static const char *const kinds[] = {
        [NODE_SCALAR] = "a single value", [NODE_LIST] = "a list", [NODE_MAP] = "a mapping"};

    return refuse(reading, node->line,
                  arena_printf(reading->arena, "%s must be %s, not %s", reading->label, wanted, kinds[node->kind]));
}

/* Quotes the value, so it is not for keys where a secret may have been typed. */
static int refuse_value(const struct reading *reading, const struct node *node, const char *wanted)
{
    if (node->kind != NODE_SCALAR)
        return refuse_kind(reading, node, wanted);
    return refuse(
        reading, node->line,
        arena_printf(reading->arena, "%s must be %s, not %s", reading->label, wanted, quoted(reading, node->text)));
}

static int read_choice(const struct reading *reading, const struct key *key, const struct node *node)
{
    struct strings choices = {0};

    for (const char *const *choice = key->choices; *choice; choice++)
        strings_add(reading->arena, &choices, *choice);
    if (strings_contain(&choices, node->text))
        return 0;
    return refuse_value(reading, node,
                        arena_printf(reading->arena, "one of %s", strings_join(reading->arena, &choices, ", ")));
}

static bool is_name(struct arena *arena, const char *text)
{
    return utf8_length(text) <= LONGEST_NAME && !strpbrk(text, "\t\n") && text_equal(text, utf8_printable(arena, text));
}

static int read_text(const struct reading *reading, const struct key *key, const struct node *node, const char **out)
{
    if (node->kind != NODE_SCALAR || !*node->text)
        return refuse_value(reading, node, "text");
    if (key->type == KEY_NAME && !is_name(reading->arena, node->text))
        return refuse_value(reading, node,
                            arena_printf(reading->arena, "one line of at most %d characters", LONGEST_NAME));
    if (key->type == KEY_CHOICE && read_choice(reading, key, node) < 0)
        return -1;
    if ((key->type == KEY_VARIABLE || key->type == KEY_VARIABLES) && !env_name_is_valid(node->text))
        return refuse(reading, node->line,
                      arena_printf(reading->arena, "%s must be the name of an environment variable, without its value",
                                   reading->label));
    *out = node->text;
    return 0;
}

static int read_number(const struct reading *reading, const struct key *key, const struct node *node,
                       struct number *out)
{
    const char *text = node->kind == NODE_SCALAR ? text_trim(reading->arena, node->text) : "";
    const char *wanted;
    bool fits;

    if (key->type == KEY_COUNT) {
        /* Some programs write every JSON number with a point. */
        *out = parse_number(arena_copy(reading->arena, text, strlen(text) - (text_ends(text, ".0") ? 2 : 0)), 10);
        fits = out->value >= key->minimum && out->value <= key->maximum;
        wanted = arena_printf(reading->arena, "a whole number from %d to %d", key->minimum, key->maximum);
    } else if (key->type == KEY_SIZE) {
        /* Nobody means 128 bytes by `memory: 128`, and it is not for us to guess what they do mean. */
        *out = parse_size(text);
        fits = out->value >= MIB;
        wanted = "a size of at least 1Mi, with its unit, such as 16Gi";
    } else if (key->type == KEY_MONEY) {
        *out = parse_money(text);
        fits = out->value > 0;
        wanted = "a sum of US dollars above zero, such as 2.50";
    } else if (key->type == KEY_CORES) {
        *out = parse_cores(text);
        fits = out->value > 0;
        wanted = "a number of cores, such as 16, 0.5 or 500m";
    } else {
        *out = parse_duration(text);
        fits = out->value > 0;
        wanted = "a duration above zero, such as 90s, 20m or 1h30m";
    }
    return out->known && fits ? 0 : refuse_value(reading, node, wanted);
}

static int read_flag(const struct reading *reading, const struct node *node, bool *out)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};

    for (size_t i = 0; node->kind == NODE_SCALAR && i < COUNT_OF(words); i++) {
        if (strcasecmp(node->text, words[i]) == 0) {
            *out = i % 2;
            return 0;
        }
    }
    return refuse_value(reading, node, "true or false");
}

/* An unquoted "key: value", "[x]" or "{x}" is not the text that its writer took it for. */
static int check_scalar(const struct reading *reading, const struct node *node)
{
    return node->kind == NODE_SCALAR ? 0 : refuse_kind(reading, node, "text (put it in quotes)");
}

static int read_list(const struct reading *reading, const struct key *key, const struct node *node, struct strings *out)
{
    if (node->kind != NODE_LIST)
        return refuse_kind(reading, node,
                           key->type == KEY_WORDS ? "a list with an item for each word, as in [a, b]"
                                                  : "a list, as in [a, b]");
    for (size_t i = 0; i < node->count; i++) {
        const struct node *item = node->entries[i].value;
        struct reading within = *reading;
        const char *text = item->text;

        within.label = arena_printf(reading->arena, "item %zu of %s", i + 1, reading->label);
        if (check_scalar(&within, item) < 0 || (key->type != KEY_WORDS && read_text(&within, key, item, &text) < 0))
            return -1;
        strings_add(reading->arena, out, text);
    }
    return 0;
}

static int read_some(const struct reading *reading, const struct key *key, const struct node *node, struct strings *out)
{
    const char *text = NULL;

    if (node->kind == NODE_LIST)
        return read_list(reading, key, node, out);
    if (read_text(reading, key, node, &text) < 0)
        return -1;
    strings_add(reading->arena, out, text);
    return 0;
}

static const char *pair_problem(const struct reading *reading, const struct key *key, const struct node_entry *pair)
{
    /* Cut at "=", since what follows one may be a secret. */
    const char *name = quoted(reading, env_name(reading->arena, pair->key));

    if (strchr(pair->key, '='))
        return arena_printf(reading->arena, "%s in %s is followed by '='; write a colon and a space", name,
                            reading->label);
    if (key->type == KEY_ENV && !env_name_is_valid(pair->key))
        return arena_printf(reading->arena, "%s in env is not a variable's name; a value with a comma needs quotes",
                            name);
    if (key->type == KEY_MOUNTS && pair->key[0] != '/')
        return arena_printf(reading->arena, "%s in mounts must be an absolute path in the container", name);
    if (key->type == KEY_MOUNTS && pair->value->text && !*pair->value->text)
        return arena_printf(reading->arena, "%s in mounts needs a host path or pvc:NAME", name);
    return NULL;
}

static int read_pairs(const struct reading *reading, const struct key *key, const struct node *node,
                      struct strings *out)
{
    if (node->kind != NODE_MAP)
        return refuse_kind(reading, node,
                           key->type == KEY_MOUNTS ? "a mapping, as in {/data: /srv/datasets}"
                                                   : "a mapping, as in {NAME: value}");
    for (size_t i = 0; i < node->count; i++) {
        const struct node_entry *pair = &node->entries[i];
        const char *problem = pair_problem(reading, key, pair);
        struct reading within = *reading;

        within.label = arena_printf(reading->arena, "%s.%s", reading->label, pair->key);
        if (problem)
            return refuse(reading, pair->line, problem);
        if (check_scalar(&within, pair->value) < 0)
            return -1;
        strings_add(reading->arena, out, arena_printf(reading->arena, "%s=%s", pair->key, pair->value->text));
    }
    return 0;
}

static int read_value(const struct reading *reading, const struct key *key, const struct node *node)
{
    void *field = (char *)reading->into + key->offset;

    /* As `env:` is, when all under it has been commented out. */
    if (node_is_null(node))
        return 0;

    switch (key->type) {
    case KEY_TEXT:
    case KEY_NAME:
    case KEY_VARIABLE:
    case KEY_CHOICE:
        return read_text(reading, key, node, field);
    case KEY_COUNT:
    case KEY_CORES:
    case KEY_SIZE:
    case KEY_DURATION:
    case KEY_MONEY:
        return read_number(reading, key, node, field);
    case KEY_SOME:
        return read_some(reading, key, node, field);
    case KEY_WORDS:
    case KEY_TEXTS:
    case KEY_VARIABLES:
        return read_list(reading, key, node, field);
    case KEY_ENV:
    case KEY_MOUNTS:
    case KEY_LABELS:
        return read_pairs(reading, key, node, field);
    case KEY_FLAG:
        return read_flag(reading, node, field);
    case KEY_ITEMS:
        *(const struct node **)field = node;
        return node->kind == NODE_LIST ? 0 : refuse_kind(reading, node, "a list");
    case KEY_GROUP:
    case KEY_SECTION:
        break;
    }
    if (node->kind != NODE_MAP)
        return refuse_kind(reading, node, "a mapping");
    if (key->type == KEY_GROUP)
        return read_group(reading, key->group, node);
    *(const struct node **)field = node;
    return 0;
}

/* Where a key that is valid somewhere else belongs, or NULL. */
static const char *proper_place(struct arena *arena, const char *name)
{
    for (const struct key *key = job_keys; key->name; key++) {
        if (text_equal(key->name, name))
            return "at the top level, without indentation";
        if (key->group && key_find(key->group, name))
            return arena_printf(arena, "under '%s'", key->name);
    }
    return NULL;
}

static int refuse_key(const struct reading *reading, const struct key *keys, const struct node_entry *entry)
{
    struct arena *arena = reading->arena;
    struct strings names = {0};
    const char *advice;

    for (; keys->name; keys++)
        strings_add(arena, &names, keys->name);

    const char *place = proper_place(arena, entry->key);
    const char *nearest = text_nearest(entry->key, &names);
    if (place)
        advice = arena_printf(arena, "it belongs %s", place);
    else if (nearest)
        advice = arena_printf(arena, "did you mean '%s'?", nearest);
    else
        advice = arena_printf(arena, "the keys are %s", strings_join(arena, &names, ", "));
    return refuse(reading, entry->line,
                  arena_printf(arena, "unknown key %s%s%s; %s", quoted(reading, entry->key),
                               reading->label ? " in " : "", text_or(reading->label, ""), advice));
}

static int read_group(const struct reading *reading, const struct key *keys, const struct node *map)
{
    for (size_t i = 0; i < map->count; i++) {
        const struct node_entry *entry = &map->entries[i];
        const struct key *key = key_find(keys, entry->key);
        struct reading within = *reading;

        /* Editors name the schema with one, and the others give anchors a place. */
        if (!reading->label && (text_equal(entry->key, "$schema") || text_starts(entry->key, "x-")))
            continue;
        if (!key)
            return refuse_key(reading, keys, entry);
        within.label = reading->label ? arena_printf(reading->arena, "%s.%s", reading->label, key->name) : key->name;
        if (read_value(&within, key, entry->value) < 0)
            return -1;
    }
    return 0;
}

int keys_read(struct arena *arena, const char *source, const struct node *map, struct job *job, struct error *err)
{
    const struct reading reading = {arena, source, job, err, NULL};

    if (node_is_null(map))
        return refuse(&reading, 1, "the file is empty; `rocready init` writes a job to start from");
    if (map->kind != NODE_MAP)
        return refuse(&reading, map->line, "a job file is a mapping of keys, such as `script: train.py`");
    return read_group(&reading, job_keys, map);
}

int key_read(struct arena *arena, const struct key *key, const struct node *value, struct job *job, struct error *err)
{
    const struct reading reading = {arena, NULL, job, err, key->name};
    return read_value(&reading, key, value);
}

int keys_read_section(struct arena *arena, const struct job *job, const char *name, void *settings, struct error *err)
{
    const struct key *key = key_find(job_keys, name);
    const struct node *section = *(const struct node *const *)((const char *)job + key->offset);
    const struct reading reading = {arena, job->source, settings, err, name};

    return section ? read_group(&reading, key->group, section) : 0;
}
