/* AMD's split packages, whose libraries hold only a reference to .kpack files. Both are in MessagePack. */
#include "codeobj/formats.h"

#include "base/bytes.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"

#include <fcntl.h>
#include <msgpack.h>
#include <string.h>

/* Unpacked, a table takes up to 24 times its size. */
#define LARGEST_TABLE (768 * KIB)
#define TARGET_PLACEHOLDER "@GFXARCH@"

struct table_of_contents {
    struct arena arena;
    msgpack_unpacked unpacked;
};

#define cleanup_table CLEANUP(table_free)

static void table_free(struct table_of_contents *table)
{
    msgpack_unpacked_destroy(&table->unpacked);
    arena_free(&table->arena);
}

/* Short maps, arrays and strings have their count in the tag. */
static uint64_t count_in_tag(unsigned tag)
{
    if (tag < 0x80 || tag >= 0xc0)
        return 0;
    return tag & (tag < 0xa0 ? 0xf : 0x1f);
}

/*
 * msgpack-c allocates for as many items as a header announces. Each takes a byte at least, so this passes over
 * the values to see that none announces more than are there.
 */
static bool counts_are_honest(const unsigned char *bytes, size_t size)
{
    /* For the tags from 0xc0: how many bytes hold a length or count, and how many more always follow. */
    static const unsigned char widths[32] = {[4] = 1, 2, 4, 1, 2, 4, [25] = 1, 2, 4, 2, 4, 2, 4};
    static const unsigned char fixed[32] = {[7] = 1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17};
    uint64_t at = 0;

    for (uint64_t awaited = 1; awaited; awaited--) {
        if (at + awaited > size)
            return false;

        unsigned tag = bytes[at++];
        bool is_long = tag >= 0xc0 && tag < 0xe0;
        uint64_t count = count_in_tag(tag);
        for (unsigned i = 0; is_long && i < widths[tag - 0xc0] && at < size; i++)
            count = count << 8 | bytes[at++];
        if (tag >> 4 == 0x8 || tag == 0xde || tag == 0xdf)
            awaited += 2 * count;
        else if (tag >> 4 == 0x9 || tag == 0xdc || tag == 0xdd)
            awaited += count;
        else
            at += count + (is_long ? fixed[tag - 0xc0] : 0);
    }
    return at <= size;
}

static int table_read(struct span span, struct table_of_contents *table, struct error *err)
{
    if (span.size > LARGEST_TABLE)
        return fail(err, "its table of contents is over %lld KiB", LARGEST_TABLE / KIB);

    char *bytes = arena_alloc(&table->arena, span.size, 1);
    if (span_read(span, 0, bytes, span.size, err) < 0)
        return -1;
    if (!counts_are_honest((const unsigned char *)bytes, span.size) ||
        msgpack_unpack_next(&table->unpacked, bytes, span.size, NULL) != MSGPACK_UNPACK_SUCCESS ||
        table->unpacked.data.type != MSGPACK_OBJECT_MAP)
        return fail(err, "its table of contents is damaged");
    return 0;
}

static const char *text_of(struct arena *arena, const msgpack_object *object)
{
    return object->type == MSGPACK_OBJECT_STR ? arena_copy(arena, object->via.str.ptr, object->via.str.size) : NULL;
}

static msgpack_object member(struct table_of_contents *table, const char *key, msgpack_object_type type)
{
    const msgpack_object_map *map = &table->unpacked.data.via.map;

    for (uint32_t i = 0; i < map->size; i++)
        if (map->ptr[i].val.type == type && text_equal(text_of(&table->arena, &map->ptr[i].key), key))
            return map->ptr[i].val;
    return (msgpack_object){.type = MSGPACK_OBJECT_NIL};
}

static struct strings texts_of(struct arena *arena, msgpack_object array)
{
    struct strings texts = {0};

    for (uint32_t i = 0; i < array.via.array.size && i <= CODE_MAX_TARGETS; i++)
        if (array.via.array.ptr[i].type == MSGPACK_OBJECT_STR)
            strings_add(arena, &texts, text_of(arena, &array.via.array.ptr[i]));
    return texts;
}

static int open_pack(struct span file, struct table_of_contents *table, struct error *err)
{
    unsigned char header[16];
    struct span contents;

    if (span_read(file, 0, header, sizeof header, err) < 0)
        return -1;
    if (!span_starts(file, PACK_MAGIC) || little_endian(header + 4, 4) != 1)
        return fail(err, "it is not a kpack file of version 1");

    uint64_t offset = little_endian(header + 8, 8);
    return span_part(file, offset, file.size - offset, &contents, err) < 0 ? -1 : table_read(contents, table, err);
}

int read_pack(const struct code_reader *reader, struct span file)
{
    cleanup_table struct table_of_contents table = {0};

    reader->code->form = CODE_PACK;
    if (open_pack(file, &table, reader->err) < 0)
        return -1;

    struct strings targets = texts_of(&table.arena, member(&table, "gfx_arches", MSGPACK_OBJECT_ARRAY));
    return code_add_bundles(reader, &targets, 1);
}

int read_pack_reference(const struct code_reader *reader, struct span section)
{
    cleanup_table struct table_of_contents table = {0};

    if (table_read(section, &table, reader->err) < 0)
        return -1;

    msgpack_object name = member(&table, "kernel_name", MSGPACK_OBJECT_STR);
    reader->code->form = CODE_SPLIT;
    reader->code->pack_key = text_of(reader->arena, &name);
    reader->code->pack_patterns = texts_of(reader->arena, member(&table, "kpack_search_paths", MSGPACK_OBJECT_ARRAY));
    return reader->code->pack_key ? 0 : fail(reader->err, "it does not say what its kernels are called");
}

/* Adds the library's entries, which are called KEY#NUMBER, to `bundles`; and to `counts`, how many each target has. */
static int read_entries(const char *path, const char *key, json_t *bundles, json_t *counts, struct error *err)
{
    cleanup_table struct table_of_contents table = {0};
    cleanup_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return fail_errno(err, "cannot read it");
    if (open_pack((struct span){fd, 0, (uint64_t)file_size(path)}, &table, err) < 0)
        return -1;

    msgpack_object_map entries = member(&table, "toc", MSGPACK_OBJECT_MAP).via.map;
    for (const msgpack_object_kv *entry = entries.ptr; entry && entry < entries.ptr + entries.size; entry++) {
        const char *name = text_of(&table.arena, &entry->key);
        const char *rest = text_after(name, key);

        if (!rest || (*rest && *rest != '#') || entry->val.type != MSGPACK_OBJECT_MAP)
            continue;
        if (!json_object_get(bundles, name))
            json_put(bundles, name, json_array());
        for (uint32_t i = 0; i < entry->val.via.map.size && i < CODE_MAX_TARGETS; i++) {
            const char *target = text_or(text_of(&table.arena, &entry->val.via.map.ptr[i].key), "");

            json_array_append_new(json_object_get(bundles, name), json_from_text(target));
            json_put(counts, target, json_integer(json_number_at(counts, target).value + 1));
        }
    }
    return 0;
}

static int read_matching_packs(const struct code_reader *reader, const char *pattern, json_t *bundles, json_t *counts)
{
    cleanup_arena struct arena arena = {0};
    const char *real = text_or(path_real(&arena, reader->code->path), reader->code->path);
    const char *whole = path_as_pattern(&arena, path_join(&arena, path_parent(&arena, real), pattern));
    struct strings found = paths_matching(&arena, text_replace(&arena, whole, TARGET_PLACEHOLDER, "*"));

    for (size_t i = 0; i < found.count; i++)
        if (text_ends(found.items[i], ".kpack") &&
            read_entries(found.items[i], reader->code->pack_key, bundles, counts, reader->err) < 0)
            return fail_context(reader->err, "%s", found.items[i]);
    return 0;
}

int resolve_packs(const struct code_reader *reader)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *bundles = json_object();
    json_auto_t *counts = json_object();
    struct code *code = reader->code;
    const char *name;
    json_t *value;

    for (size_t i = 0; i < code->pack_patterns.count; i++)
        if (read_matching_packs(reader, code->pack_patterns.items[i], bundles, counts) < 0)
            return -1;
    json_object_foreach (bundles, name, value) {
        struct strings targets = json_to_strings(&arena, value);

        if (code_add_bundles(reader, &targets, 1) < 0)
            return -1;
    }
    /* Some loaders stop at the pack whose name fits the GPU most closely, however little it holds. */
    json_object_foreach (counts, name, value)
        if (json_integer_value(value) < json_number_at(counts, target_processor(&arena, name)).value)
            strings_add(reader->arena, &code->shadows, arena_strdup(reader->arena, name));
    return 0;
}
