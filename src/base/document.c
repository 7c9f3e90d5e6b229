#include "base/document.h"

#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <yaml.h>

/* What a node would take if every alias in it were written out. */
struct weight {
    size_t values;
    size_t text;
};

struct anchor {
    const struct node *node;
    struct weight weight;
    int height;
};

struct reader {
    struct arena *arena;
    const char *name;
    const char *text;
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchor_numbers; /* by name */
    struct anchor *anchors;
    size_t anchor_count;
    struct weight total;
    int deepest; /* within the node being read */
    struct error *err;
};

#define refuse(reader, line, ...) \
    (error_set((reader)->err, __VA_ARGS__), fail_context((reader)->err, "%s:%d", (reader)->name, line))

static int read_node(struct reader *reader, int depth, const struct node **out);

static int line_at(const char *text, size_t offset)
{
    int line = 1;

    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n');
    return line;
}

static int event_line(const struct reader *reader)
{
    return (int)reader->event.start_mark.line + 1;
}

/* What a line that was pasted from a web page or another language is likely to have wrong, or NULL. */
static const char *usual_slip(const char *text, int line)
{
    for (; line > 1 && *text; text++)
        line -= *text == '\n';
    text += strspn(text, " ");

    if (*text == '\t')
        return "a tab indents this line; YAML needs spaces";
    if (text_starts(text, "```"))
        return "this line is a Markdown fence; remove it";
    if (text_starts(text, "//"))
        return "a comment starts with #, not //";
    if (memmem(text, strcspn(text, "\n"), "\xc2\xa0", 2))
        return "this line has a no-break space; type an ordinary one";
    return NULL;
}

static int refuse_syntax(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = text_or(parser->problem, "out of memory");
    int line = (int)parser->problem_mark.line + 1;
    int context_line = (int)parser->context_mark.line + 1;

    if (parser->error == YAML_READER_ERROR)
        return refuse(reader, line_at(reader->text, parser->problem_offset),
                      "this is not UTF-8 or UTF-16 text (%s); save the file as UTF-8", problem);
    /* The parser often notices only on the line after. */
    for (int suspect = line; suspect >= MAX(line - 1, 1); suspect--)
        if (usual_slip(reader->text, suspect))
            return refuse(reader, suspect, "%s", usual_slip(reader->text, suspect));
    if (parser->context && context_line != line)
        return refuse(reader, line, "%s, %s that starts on line %d", problem, parser->context, context_line);
    return refuse(reader, line, "%s", problem);
}

static int next_event(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? 0 : refuse_syntax(reader);
}

/* Counting as the nodes are read refuses an alias bomb before anything walks it. */
static int weigh(struct reader *reader, struct weight weight, int depth)
{
    reader->total.values += weight.values;
    reader->total.text += weight.text;
    reader->deepest = MAX(reader->deepest, depth);
    if (depth > DOCUMENT_MAX_DEPTH)
        return refuse(reader, event_line(reader), "nested more than %d levels deep", DOCUMENT_MAX_DEPTH);
    if (reader->total.values > DOCUMENT_MAX_VALUES || reader->total.text > DOCUMENT_MAX_TEXT)
        return refuse(reader, event_line(reader),
                      "too large: over %d values or %lld MiB of text, with each alias written out", DOCUMENT_MAX_VALUES,
                      DOCUMENT_MAX_TEXT / MIB);
    return 0;
}

static int read_alias(struct reader *reader, int depth, const struct node **out)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    struct number number = json_number_at(reader->anchor_numbers, name);

    if (!number.known || !reader->anchors)
        return refuse(reader, event_line(reader), "the alias *%s has no complete &%s before it", name, name);

    const struct anchor *anchor = &reader->anchors[number.value];
    *out = anchor->node;
    return weigh(reader, anchor->weight, depth + anchor->height);
}

static int read_scalar(struct reader *reader, int depth, struct node *node)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    size_t length = reader->event.data.scalar.length;

    if (strlen(text) != length)
        return refuse(reader, node->line, "a value cannot hold a NUL character");
    node->text = arena_copy(reader->arena, text, length);
    node->plain = reader->event.data.scalar.plain_implicit;
    return weigh(reader, (struct weight){.text = length}, depth);
}

static int read_list(struct reader *reader, int depth, struct node *list)
{
    list->kind = NODE_LIST;
    while (next_event(reader) == 0) {
        struct node_entry item = {.line = event_line(reader)};

        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return 0;
        if (read_node(reader, depth + 1, &item.value) < 0)
            return -1;
        *ARENA_APPEND(reader->arena, list->entries, list->count) = item;
    }
    return -1;
}

/* `<<: *a` or `<<: [*a, *b]`. The map's own keys win, then earlier sources. */
static int merge(struct reader *reader, struct node *map, json_t *lines, const struct node_entry *source)
{
    const struct node *from = source->value;

    if (from->kind == NODE_SCALAR)
        return refuse(reader, source->line, "<< needs a mapping to merge, or a list of them");
    for (size_t i = 0; i < from->count; i++) {
        const struct node_entry *entry = &from->entries[i];

        if (from->kind == NODE_LIST) {
            if (merge(reader, map, lines, entry) < 0)
                return -1;
        } else if (!json_object_get(lines, entry->key)) {
            json_put(lines, entry->key, json_integer(entry->line));
            *ARENA_APPEND(reader->arena, map->entries, map->count) = *entry;
        }
    }
    return 0;
}

static int read_map(struct reader *reader, int depth, struct node *map)
{
    json_auto_t *lines = json_object(); /* where each key was seen */
    struct node_entry merged = {0};

    map->kind = NODE_MAP;
    while (next_event(reader) == 0) {
        struct node_entry entry = {.line = event_line(reader)};
        const struct node *key;

        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return merged.value ? merge(reader, map, lines, &merged) : 0;
        if (read_node(reader, depth + 1, &key) < 0)
            return -1;
        if (key->kind != NODE_SCALAR)
            return refuse(reader, entry.line, "a key must be text; quote a value that starts with { or [");

        struct number first = json_number_at(lines, key->text);
        if (first.known)
            return refuse(reader, entry.line, "duplicate key '%s' (first on line %d)", key->text, (int)first.value);
        json_put(lines, key->text, json_integer(entry.line));

        entry.key = key->text;
        if (next_event(reader) < 0 || read_node(reader, depth + 1, &entry.value) < 0)
            return -1;
        if (key->plain && text_equal(key->text, "<<"))
            merged = entry;
        else
            *ARENA_APPEND(reader->arena, map->entries, map->count) = entry;
    }
    return -1;
}

static int read_content(struct reader *reader, int depth, struct node *node, const char **anchor)
{
    const yaml_event_t *event = &reader->event;

    if (event->type == YAML_SCALAR_EVENT) {
        *anchor = arena_strdup(reader->arena, (const char *)event->data.scalar.anchor);
        return read_scalar(reader, depth, node);
    }
    if (event->type == YAML_SEQUENCE_START_EVENT) {
        *anchor = arena_strdup(reader->arena, (const char *)event->data.sequence_start.anchor);
        return read_list(reader, depth, node);
    }
    *anchor = arena_strdup(reader->arena, (const char *)event->data.mapping_start.anchor);
    return read_map(reader, depth, node);
}

/* Reads the node that the current event starts. */
static int read_node(struct reader *reader, int depth, const struct node **out)
{
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth, out);

    struct node *node = ARENA_NEW(reader->arena, struct node);
    struct weight before = reader->total;
    int deepest_before = reader->deepest;
    const char *anchor;

    node->line = event_line(reader);
    reader->deepest = depth;
    if (weigh(reader, (struct weight){.values = 1}, depth) < 0 || read_content(reader, depth, node, &anchor) < 0)
        return -1;
    if (anchor) {
        struct weight weight = {reader->total.values - before.values, reader->total.text - before.text};

        json_put(reader->anchor_numbers, anchor, json_integer((json_int_t)reader->anchor_count));
        *ARENA_APPEND(reader->arena, reader->anchors, reader->anchor_count) =
            (struct anchor){node, weight, reader->deepest - depth};
    }
    reader->deepest = MAX(reader->deepest, deepest_before);
    *out = node;
    return 0;
}

/* Empty documents, such as a closing "---" leaves, do not count. */
static int read_stream(struct reader *reader, const struct node **top)
{
    while (next_event(reader) == 0) {
        const struct node *node;

        if (reader->event.type == YAML_STREAM_END_EVENT)
            return 0;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (next_event(reader) < 0 || read_node(reader, 0, &node) < 0)
            return -1;
        if (node_is_null(node))
            continue;
        if (!node_is_null(*top))
            return refuse(reader, node->line, "a second document starts here; the file must hold only one");
        *top = node;
    }
    return -1;
}

static uint32_t escaped_unit(const char *text)
{
    char digits[5] = {0};

    if (!text_starts(text, "\\u"))
        return 0;
    return (uint32_t)strtoul(memcpy(digits, text + 2, 4), NULL, 16);
}

/*
 * JSON is YAML but for two things: it writes a character past U+FFFF as two escapes, and it allows tabs
 * anywhere between values. Rewrites both in place, keeping the lines, if the text is JSON.
 */
static void json_to_yaml(char *text, size_t *size)
{
    bool is_object = text[strspn(text, " \t\r\n")] == '{';
    json_auto_t *parsed = is_object ? json_loadb(text, *size, JSON_DECODE_INT_AS_REAL, NULL) : NULL;
    char *out = text;

    if (!parsed)
        return;
    for (const char *in = text; *in;) {
        uint32_t high = escaped_unit(in);
        uint32_t joined = high ? utf16_join(high, escaped_unit(in + 6)) : 0;

        if (joined) {
            out += utf8_put(joined, out);
            in += 12;
            continue;
        }
        if (*in == '\\')
            *out++ = *in++;
        *out++ = (char)(*in == '\t' ? ' ' : *in);
        in++;
    }
    *out = '\0';
    *size = (size_t)(out - text);
}

const struct node *document_parse(struct arena *arena, const char *name, const char *bytes, size_t size,
                                  struct error *err)
{
    static const struct node empty = {.kind = NODE_SCALAR, .line = 1, .text = "", .plain = true};
    json_auto_t *anchor_numbers = json_object();
    char *text = utf8_from_file(arena, bytes, &size);
    struct reader reader = {.arena = arena, .name = name, .text = text, .anchor_numbers = anchor_numbers, .err = err};
    const struct node *top = &empty;

    json_to_yaml(text, &size);
    if (!yaml_parser_initialize(&reader.parser))
        must_have(NULL);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, size);
    yaml_parser_set_encoding(&reader.parser, YAML_UTF8_ENCODING);

    int result = read_stream(&reader, &top);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return result < 0 ? NULL : top;
}

const struct node *document_load(struct arena *arena, const char *path, struct error *err)
{
    cleanup_buffer struct buffer content = {.limit = DOCUMENT_MAX_MIB * MIB};

    return file_read(path, &content, err) < 0 ? NULL : document_parse(arena, path, content.data, content.size, err);
}

bool node_is_null(const struct node *node)
{
    return node->kind == NODE_SCALAR && node->plain &&
           (!*node->text || text_equal(node->text, "~") || strcasecmp(node->text, "null") == 0);
}

const struct node_entry *node_find(const struct node *map, const char *key)
{
    for (size_t i = 0; i < map->count; i++)
        if (text_equal(map->entries[i].key, key))
            return &map->entries[i];
    return NULL;
}

json_t *node_to_json(const struct node *node)
{
    if (node->kind == NODE_SCALAR)
        return json_from_text(node->text);

    json_t *value = must_have(node->kind == NODE_MAP ? json_object() : json_array());
    for (size_t i = 0; i < node->count; i++) {
        const struct node_entry *entry = &node->entries[i];

        if (entry->key)
            json_put(value, entry->key, node_to_json(entry->value));
        else
            json_array_append_new(value, node_to_json(entry->value));
    }
    return value;
}
