#include "stack/packages.h"

#include "base/env.h"
#include "base/file.h"
#include "base/path.h"

#include <ctype.h>
#include <string.h>

static bool bears_on_gpus(const char *name)
{
    static const char *const starts[] = {"torch",       "pytorch",  "triton",   "rocm",      "amd",
                                         "flash",       "vllm",     "jax",      "numpy",     "tensorflow",
                                         "transformer", "ms_swift", "megatron", "deepspeed", "xformers"};

    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncasecmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

const char *package_name(struct arena *arena, const char *requirement)
{
    char *name = arena_copy(arena, requirement, strcspn(requirement, "[=<>"));

    for (char *at = name; *at; at++)
        *at = (char)(strchr("-.", *at) ? '_' : tolower((unsigned char)*at));
    return name;
}

/* NAME-VERSION.dist-info says it all. An .egg-info, which distributions and old editable installs have, may not. */
static const char *version_of(struct arena *arena, const char *folder, const char *entry, const struct strings *parts)
{
    if (text_ends(entry, ".dist-info"))
        return parts->count == 2 ? parts->items[1] : NULL;

    const char *path = path_join(arena, folder, entry);
    return text_field(arena, file_text(arena, file_is_folder(path) ? path_join(arena, path, "PKG-INFO") : path),
                      "Version", ':');
}

/* With no `folder`, only the names are read. */
static struct strings read_entries(struct arena *arena, const char *folder, const struct strings *entries)
{
    cleanup_arena struct arena scratch = {0};
    struct strings packages = {0};

    for (size_t i = 0; i < entries->count; i++) {
        const char *entry = entries->items[i];

        if (!text_ends(entry, ".dist-info") && !(folder && text_ends(entry, ".egg-info")))
            continue;

        struct strings parts =
            text_split(&scratch, arena_copy(&scratch, entry, (size_t)(strrchr(entry, '.') - entry)), '-');
        const char *version = version_of(&scratch, folder, entry, &parts);
        if (version)
            strings_add(arena, &packages,
                        arena_printf(arena, "%s=%s", package_name(&scratch, parts.items[0]), version));
    }
    return packages;
}

struct strings packages_in(struct arena *arena, const char *folder)
{
    cleanup_arena struct arena scratch = {0};
    struct strings entries = folder_list(&scratch, folder);

    return read_entries(arena, folder, &entries);
}

static void add_relevant(struct arena *arena, const struct strings *all, struct strings *packages)
{
    cleanup_arena struct arena scratch = {0};

    for (size_t i = 0; i < all->count; i++) {
        const char *name =
            bears_on_gpus(all->items[i]) ? text_replace(&scratch, env_name(&scratch, all->items[i]), "_", "-") : NULL;

        if (name && !env_get(packages, name))
            env_set(arena, packages, name, env_value(all->items[i]));
    }
}

struct strings packages_read(struct arena *arena, const struct python *python)
{
    cleanup_arena struct arena scratch = {0};
    struct strings packages = {0};

    for (size_t i = 0; i < python->path.count; i++) {
        struct strings all = packages_in(&scratch, python->path.items[i]);

        add_relevant(arena, &all, &packages);
    }
    return packages;
}

struct strings packages_of_folders(struct arena *arena, const struct strings *names)
{
    cleanup_arena struct arena scratch = {0};
    struct strings all = read_entries(&scratch, NULL, names);
    struct strings packages = {0};

    add_relevant(arena, &all, &packages);
    return packages;
}

/* "Requires-Dist: torch==2.9.1", or in the older way, "torch (==2.9.1)". One with a condition is passed over. */
static const char *torch_pin(struct arena *arena, const char *metadata)
{
    static const char key[] = "\nRequires-Dist: torch";

    for (const char *at = metadata; at && (at = text_after(strstr(at, key), key));) {
        const char *pin = text_after(at + strspn(at, " ("), "==");

        if (pin && pin[strcspn(pin, ";\n")] != ';')
            return text_trim(arena, arena_copy(arena, pin, strcspn(pin, ",)\n")));
    }
    return NULL;
}

struct strings packages_torch_pins(struct arena *arena, const struct python *python, const struct strings *packages)
{
    static const char *const names[] = {"torchvision", "torchaudio", "xformers"};
    cleanup_arena struct arena scratch = {0};
    struct strings pins = {0};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *version = env_get(packages, names[i]);
        const char *metadata = NULL;

        for (size_t j = 0; version && !metadata && j < python->path.count; j++)
            metadata = file_text(&scratch, arena_printf(&scratch, "%s/%s-%s.dist-info/METADATA", python->path.items[j],
                                                        names[i], version));

        const char *pin = torch_pin(&scratch, metadata);
        if (pin)
            env_set(arena, &pins, names[i], pin);
    }
    return pins;
}

struct strings packages_of_triton(struct arena *arena, const struct strings *packages)
{
    static const char *const names[] = {TRITON_NAMES};
    struct strings found = {0};

    for (size_t i = 0; i < packages->count; i++)
        if (TEXT_AMONG(names, package_name(arena, packages->items[i])))
            strings_add(arena, &found, packages->items[i]);
    return found;
}
