#include "install/lines.h"

#include "base/file.h"

#include <string.h>
#include <sys/stat.h>

enum { LARGEST_SETTINGS = MIB };

int lines_of_others(struct arena *arena, const char *path, struct strings *lines, struct error *err)
{
    cleanup_buffer struct buffer content = {.limit = LARGEST_SETTINGS};

    *lines = (struct strings){0};
    if (file_exists(path) && file_read(path, &content, err) < 0)
        return -1;

    struct strings all = text_split(arena, content.data, '\n');
    for (size_t i = 0; i < all.count; i++)
        if (!text_ends(all.items[i], MARK) && (*all.items[i] || i + 1 < all.count))
            strings_add(arena, lines, all.items[i]);
    return 0;
}

int lines_write(struct arena *arena, const char *path, const struct strings *lines, struct error *err)
{
    const char *text = arena_printf(arena, "%s\n", strings_join(arena, lines, "\n"));
    struct stat status;

    /* A pip.conf may hold a password, and be private. */
    return file_replace(path, text, strlen(text), stat(path, &status) == 0 ? status.st_mode & ACCESSPERMS : 0644, err);
}
