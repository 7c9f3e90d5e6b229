#include "job/recipe_files.h"

#include "base/file.h"
#include "base/path.h"

#include <string.h>
#include <sys/param.h>

static bool ends_in_one_of(const char *text, const char *const *endings)
{
    for (; *endings; endings++)
        if (text_ends(text, *endings))
            return true;
    return false;
}

/* Any other option's value is a folder's name only by chance, or names where to write. */
static bool may_name_folder(const struct recipe_option *option)
{
    return ends_in_one_of(option->name, (const char *[]){"dataset", "model", "adapter", "adapters", NULL});
}

/* No hub has a name like these. */
static bool must_be_file(const struct recipe_option *option, const char *value)
{
    return !strpbrk(value, " :") && !text_ends(option->name, "_dir") &&
           ends_in_one_of(value, (const char *[]){".jsonl", ".json", ".csv", ".parquet", ".py", ".yaml", NULL});
}

/* Takes the size of a file or folder from `room`, and stops as soon as there is none left. */
static bool fits(const char *path, int64_t *room)
{
    cleanup_arena struct arena scratch = {0};
    struct strings names = file_is_real_folder(path) ? folder_list(&scratch, path) : (struct strings){0};

    *room -= MAX(file_size(path), 4 * KIB);
    for (size_t i = 0; i < names.count && *room >= 0; i++)
        fits(path_join(&scratch, path, names.items[i]), room);
    return *room >= 0;
}

static void consider(struct arena *arena, const struct job *job, struct recipe_file file, int64_t *room,
                     struct recipe_files *files)
{
    const char *path = path_join(arena, job->workdir, file.typed);
    int64_t left = *room;

    if (!file_is_regular(path) && !(may_name_folder(file.option) && file_is_folder(path))) {
        if (strchr("/~", *file.typed) || !must_be_file(file.option, file.typed))
            return;
        file.state = FILE_MISSING;
    } else if (*file.typed == '/') {
        file.state = FILE_ABSOLUTE;
    } else if (!fits(text_or(path_real(arena, path), path), &left)) {
        file.state = FILE_TOO_LARGE;
    } else {
        file.name = text_or(path_within(path, job->folder), path);
        *room = left;
    }
    *ARENA_APPEND(arena, files->items, files->count) = file;
}

struct recipe_files recipe_files(struct arena *arena, const struct job *job)
{
    const struct recipe *recipe = job->recipe;
    struct recipe_files files = {0};
    int64_t room = RECIPE_FILES_MAX_MIB * MIB;

    for (size_t i = 0; recipe && i < recipe->count; i++) {
        const struct recipe_option *option = &recipe->options[i];

        for (size_t j = 0; j < option->values.count; j++) {
            const char *value = option->values.items[j];

            /* data.jsonl#500 asks for 500 of its rows. */
            if (text_ends(option->name, "dataset"))
                value = arena_copy(arena, value, strcspn(value, "#"));
            if (*value)
                consider(arena, job, (struct recipe_file){option, .typed = value}, &room, &files);
        }
    }
    return files;
}
