#include "catalog/targets.h"

#include "base/units.h"

#include <fnmatch.h>
#include <string.h>

const char *const *catalog_elf_names(struct arena *arena, const struct catalog *catalog)
{
    const char **names = arena_alloc(arena, UINT8_MAX + 1, sizeof *names);

    for (size_t row = catalog->targets.count; row > 0; row--) {
        struct number byte =
            number_within(parse_number(table_cell(&catalog->targets, row - 1, "elf"), 16), 0, UINT8_MAX);

        if (byte.known)
            names[byte.value] = table_cell(&catalog->targets, row - 1, "gfx");
    }
    return names;
}

const char *catalog_target(const struct catalog *catalog, const char *gfx, const char *column)
{
    return table_lookup(&catalog->targets, "gfx", gfx, column);
}

struct strings catalog_pack_members(struct arena *arena, const struct catalog *catalog, const char *pack)
{
    struct strings members = {0};

    for (size_t row = 0; row < catalog->targets.count; row++) {
        struct strings packs = text_split(arena, table_cell(&catalog->targets, row, "packs"), ',');

        if (strings_contain(&packs, pack))
            strings_add(arena, &members, table_cell(&catalog->targets, row, "gfx"));
    }
    if (members.count == 0)
        strings_add(arena, &members, pack);
    return members;
}

/* Only whole parts at the end count, so that the name of some folder above changes nothing. */
static bool ends_like(const char *path, const char *pattern)
{
    for (const char *tail = path; tail; tail = text_after(strchr(tail, '/'), "/"))
        if (fnmatch(pattern, tail, FNM_PATHNAME | FNM_CASEFOLD) == 0)
            return true;
    return false;
}

const char *catalog_library(const struct catalog *catalog, const char *path, const char *column)
{
    cleanup_arena struct arena arena = {0};

    for (size_t row = 0; row < catalog->libraries.count; row++) {
        struct strings patterns = text_split(&arena, table_cell(&catalog->libraries, row, "path"), ' ');
        const char *cell = table_cell(&catalog->libraries, row, column);

        for (size_t i = 0; cell && i < patterns.count; i++)
            if (ends_like(path, patterns.items[i]))
                return cell;
    }
    return NULL;
}
