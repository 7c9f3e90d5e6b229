#include "catalog/drivers.h"

#include "base/units.h"

#include <fnmatch.h>
#include <string.h>

enum { MOST_STEPS = 20 };

const char *driver_release(const struct catalog *catalog, const char *module)
{
    return table_lookup(&catalog->releases, "module", module, "driver");
}

/* A module that the table lacks is of no later release than the next one that it has. */
static const char *next_release(const struct catalog *catalog, const char *module)
{
    for (size_t row = 0; module && row < catalog->releases.count; row++)
        if (strverscmp(text_or(table_cell(&catalog->releases, row, "module"), ""), module) >= 0)
            return table_cell(&catalog->releases, row, "driver");
    return NULL;
}

enum driver_fit driver_fit(const struct catalog *catalog, const char *module, const char *rocm)
{
    const struct table *releases = &catalog->releases;
    const char *exact = driver_release(catalog, module);
    const char *driver = text_or(exact, next_release(catalog, module));

    for (size_t row = 0; driver && rocm && row < releases->count; row++) {
        const char *least = table_cell(releases, row, "driver_min");
        const char *most = table_cell(releases, row, "driver_max");

        if (!in_series(table_cell(releases, row, "rocm"), rocm))
            continue;
        if (least && strverscmp(driver, least) < 0)
            return DRIVER_OLDER;
        if (!exact)
            return DRIVER_UNKNOWN;
        if (most && strverscmp(driver, most) > 0 && !in_series(driver, most))
            return DRIVER_NEWER;
        return least && most ? DRIVER_LISTED : DRIVER_UNKNOWN;
    }
    return DRIVER_UNKNOWN;
}

static const char *command_of(struct arena *arena, const struct table *table, const char *system, int step)
{
    for (size_t row = 0; row < table->count; row++) {
        if (parse_number(table_cell(table, row, "step"), 10).value != step)
            continue;

        struct strings patterns = text_split(arena, table_cell(table, row, "system"), ' ');
        for (size_t i = 0; i < patterns.count; i++)
            if (fnmatch(patterns.items[i], system, 0) == 0)
                return table_cell(table, row, "command");
    }
    return NULL;
}

struct strings driver_commands(struct arena *arena, const struct catalog *catalog, const struct strings *systems)
{
    struct strings commands = {0};

    for (size_t i = 0; i < systems->count && commands.count == 0; i++) {
        const char *version = text_or(text_after(strchr(systems->items[i], ':'), ":"), "");
        const char *major = arena_copy(arena, version, strcspn(version, "."));

        /* The version comes from the machine's files, and goes into a command. */
        for (int step = 1; step <= MOST_STEPS && !version[strspn(version, "0123456789.")]; step++) {
            const char *command = command_of(arena, &catalog->drivers, systems->items[i], step);

            if (command)
                strings_add(arena, &commands,
                            text_replace(arena, text_replace(arena, command, "{version}", version), "{major}", major));
        }
    }
    return commands;
}
