#include "job/template.h"

#include "base/embedded.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"

#include <string.h>

#define TEMPLATES "examples"
#define STARTER_SCRIPT "train.py"

/* The script that a folder is evidently about, or NULL. */
static const char *find_own_script(struct arena *arena)
{
    struct strings names = folder_list(arena, ".");
    struct strings scripts = {0};

    for (size_t i = 0; i < names.count; i++)
        if (text_ends(names.items[i], ".py") && !text_equal(names.items[i], "setup.py"))
            strings_add(arena, &scripts, names.items[i]);
    if (strings_contain(&scripts, STARTER_SCRIPT))
        return STARTER_SCRIPT;
    if (strings_contain(&scripts, "main.py"))
        return "main.py";
    return scripts.count == 1 ? scripts.items[0] : NULL;
}

static const char *with_script(struct arena *arena, const char *text, const char *script)
{
    static const char line[] = "script: " STARTER_SCRIPT;
    const char *at = strstr(text, line);
    json_auto_t *name = json_from_text(script);

    if (!at || text_equal(script, STARTER_SCRIPT))
        return text;
    /* A JSON string is a YAML one, whatever the name holds. */
    return arena_printf(arena, "%.*sscript: %s%s", (int)(at - text), text, json_to_text(arena, name, 0),
                        at + strlen(line));
}

struct strings template_names(struct arena *arena)
{
    struct strings names = {0};

    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (path_within(file->path, TEMPLATES))
            strings_add(arena, &names, path_name(path_parent(arena, file->path)));
    strings_sort_unique(&names);
    return names;
}

int template_write(struct arena *arena, const char *name, struct strings *written, struct error *err)
{
    const char *folder = arena_printf(arena, TEMPLATES "/%s/", name);
    const char *own_script = text_equal(name, "basic") ? find_own_script(arena) : NULL;
    struct strings texts = {0};

    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        const char *target = text_after(file->path, folder);

        if (!target || (own_script && text_equal(target, STARTER_SCRIPT)))
            continue;
        if (file_exists(target))
            return fail(err, "%s is already here, and was left as it is", target);
        strings_add(arena, written, target);
        strings_add(arena, &texts, own_script ? with_script(arena, file->text, own_script) : file->text);
    }
    for (size_t i = 0; i < texts.count; i++)
        if (file_create(written->items[i], texts.items[i], strlen(texts.items[i]), 0666, err) < 0)
            return -1;
    return 0;
}
