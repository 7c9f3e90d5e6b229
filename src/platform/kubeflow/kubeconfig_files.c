#include "platform/kubeflow/kubeconfig_files.h"

#include "base/file.h"
#include "base/pack.h"
#include "base/path.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

enum { MOST_PEM_BYTES = MIB };

static const char *const kind_names[] = {[NODE_SCALAR] = "text", [NODE_LIST] = "a list", [NODE_MAP] = "a mapping"};

void config_refuse(struct config_files *files, struct spot spot, const char *format, ...)
{
    va_list arguments;

    if (files->failed)
        return;
    files->failed = true;
    va_start(arguments, format);
    error_set(files->err, "%s", arena_vprintf(files->arena, format, arguments));
    va_end(arguments);
    if (spot.node)
        error_prefix(files->err, "%s:%d", spot.file, spot.node->line);
}

/* A password that starts with a star reads as an alias, and YAML's error would name it. */
static void hide_alias(struct arena *arena, struct error *err)
{
    const char *alias = strstr(err->message, "the alias *");

    if (alias)
        error_set(err, "%sa value that starts with * must be quoted",
                  arena_copy(arena, err->message, (size_t)(alias - err->message)));
}

static void read_file(struct config_files *files, const char *path)
{
    struct spot top = {path, document_load(files->arena, path, files->err)};

    if (!top.node) {
        files->failed = files->err->code != ENOENT;
        hide_alias(files->arena, files->err);
        return;
    }
    strings_add(files->arena, &files->paths, path);
    if (node_is_null(top.node))
        return;
    if (top.node->kind != NODE_MAP || !text_equal(text_or(config_text(files, top, "kind"), "Config"), "Config"))
        config_refuse(files, top, "this is not a kubeconfig, which is a mapping of clusters, users and contexts");
    *ARENA_APPEND(files->arena, files->tops, files->count) = top;
}

struct config_files config_files_read(struct arena *arena, const struct strings *paths, struct error *err)
{
    struct config_files files = {.arena = arena, .err = err};

    for (size_t i = 0; i < paths->count && !files.failed; i++)
        if (*paths->items[i])
            read_file(&files, path_absolute(arena, paths->items[i]));
    return files;
}

struct spot config_field(struct config_files *files, struct spot map, const char *key, enum node_kind kind)
{
    const struct node_entry *entry = map.node && !files->failed ? node_find(map.node, key) : NULL;
    struct spot field = {map.file, entry ? entry->value : NULL};

    if (!field.node || node_is_null(field.node) || text_equal(field.node->text, ""))
        return (struct spot){0};
    if (field.node->kind == kind)
        return field;
    config_refuse(files, field, "%s must be %s", key, kind_names[kind]);
    return (struct spot){0};
}

struct spot config_item(struct config_files *files, struct spot list, size_t index, enum node_kind kind)
{
    struct spot item = {list.file, list.node->entries[index].value};

    if (item.node->kind == kind)
        return item;
    config_refuse(files, item, "each item of this list must be %s", kind_names[kind]);
    return (struct spot){0};
}

size_t config_count(struct spot spot)
{
    return spot.node ? spot.node->count : 0;
}

const char *config_text(struct config_files *files, struct spot map, const char *key)
{
    struct spot field = config_field(files, map, key, NODE_SCALAR);
    return field.node ? field.node->text : NULL;
}

struct strings config_texts(struct config_files *files, struct spot map, const char *key)
{
    struct spot list = config_field(files, map, key, NODE_LIST);
    struct strings texts = {0};

    for (size_t i = 0; i < config_count(list); i++) {
        struct spot item = config_item(files, list, i, NODE_SCALAR);

        if (item.node)
            strings_add(files->arena, &texts, item.node->text);
    }
    return texts;
}

bool config_flag(struct config_files *files, struct spot map, const char *key)
{
    /* Kubernetes reads YAML 1.1. */
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "n", "y"};
    struct spot field = config_field(files, map, key, NODE_SCALAR);

    if (!field.node)
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(field.node->text, words[i]) == 0)
            return i % 2;
    config_refuse(files, field, "%s must be true or false", key);
    return false;
}

const char *config_path(struct config_files *files, struct spot map, const char *key)
{
    const char *path = config_text(files, map, key);
    return path ? path_join(files->arena, path_parent(files->arena, map.file), path) : NULL;
}

/* The error leaves the path out: what was pasted there by mistake may be the key itself. */
static const char *read_pem(struct config_files *files, struct spot map, const char *key)
{
    cleanup_buffer struct buffer content = {.limit = MOST_PEM_BYTES};
    struct error problem;

    if (file_read(config_path(files, map, key), &content, &problem) == 0)
        return buffer_text(&content, files->arena);
    config_refuse(files, config_field(files, map, key, NODE_SCALAR), "the file that %s names cannot be read: %s", key,
                  problem.code == EFBIG ? arena_printf(files->arena, "it is over %lld MiB", MOST_PEM_BYTES / MIB)
                                        : strerror(problem.code));
    return NULL;
}

const char *config_pem(struct config_files *files, struct spot map, const char *key)
{
    const char *data_key = arena_printf(files->arena, "%s-data", key);
    struct spot file = config_field(files, map, key, NODE_SCALAR);
    struct spot data = config_field(files, map, data_key, NODE_SCALAR);

    if (file.node && data.node)
        config_refuse(files, data, "%s and %s are both given; keep one", key, data_key);
    if (files->failed || (!file.node && !data.node))
        return NULL;

    const char *pem = data.node ? base64_decode(files->arena, data.node->text, NULL) : read_pem(files, map, key);
    if (pem && strstr(pem, "-----BEGIN ") && strstr(pem, "-----END "))
        return pem;
    if (data.node)
        config_refuse(files, data, "%s must be whole PEM text in base64, as `kubectl config view --raw` shows it",
                      data_key);
    else
        config_refuse(files, file, "the file that %s names is not PEM text", key);
    return NULL;
}

/* The entry of this name in one file. The names that are passed on the way go into `others`. */
static struct spot find_entry(struct config_files *files, struct spot list, const char *name, struct strings *others)
{
    struct spot found = {0};

    for (size_t i = 0; i < config_count(list); i++) {
        struct spot entry = config_item(files, list, i, NODE_MAP);
        const char *its_name = text_or(config_text(files, entry, "name"), "");

        if (!text_equal(its_name, name))
            strings_add(files->arena, others, its_name);
        else if (found.node)
            config_refuse(files, entry, "the name '%s' is also on line %d", name, found.node->line);
        else
            found = entry;
    }
    return found;
}

struct spot config_named(struct config_files *files, const char *kind, const char *name, struct spot reference)
{
    const char *plural = arena_printf(files->arena, "%ss", kind);
    struct strings others = {0};

    for (size_t i = 0; i < files->count; i++) {
        struct spot entry = find_entry(files, config_field(files, files->tops[i], plural, NODE_LIST), name, &others);
        struct spot content = config_field(files, entry, kind, NODE_MAP);

        /* An entry with nothing in it stands for itself, so that errors about it have a line. */
        if (entry.node)
            return content.node ? content : entry;
    }
    strings_sort_unique(&others);
    config_refuse(files, reference, "there is no %s '%s' in %s; there %s %s", kind, name,
                  strings_join(files->arena, &files->paths, " or "), others.count == 1 ? "is" : "are",
                  others.count ? strings_join(files->arena, &others, ", ") : "none");
    return (struct spot){0};
}
