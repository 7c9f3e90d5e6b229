#include "stack/linkage.h"

#include "base/env.h"
#include "base/file.h"
#include "base/path.h"
#include "codeobj/needs.h"

#include <errno.h>
#include <string.h>

enum { MOST_LIBRARIES = 256, LARGEST_CACHE = 4 * MIB };

#define SYSTEM_FOLDERS "/lib64:/usr/lib64:/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib:/usr/lib"

struct library {
    const char *name;
    const char *path; /* NULL if it was not found */
    struct needs needs;
    struct strings inherited; /* the rpaths of those that led to it */
};

struct loader {
    struct arena *arena;
    struct linkage *linkage;
    bool here;
    const char *own_folder;
    struct strings preloaded; /* ROCm from pip, which Python loads by its paths before PyTorch's libraries */
    struct strings library_path;
    struct buffer cache; /* ld.so.cache, whose strings include each library's whole path */
    bool cache_is_cut;
    struct library libraries[MOST_LIBRARIES];
    size_t count;
};

static struct strings matches_of(struct arena *arena, const char *folder, const char *pattern)
{
    return paths_matching(arena, arena_printf(arena, "%s/%s", path_as_pattern(arena, folder), pattern));
}

static struct strings folders_of(struct arena *arena, const char *list, const char *library)
{
    const char *origin = path_parent(arena, library);

    return text_split(
        arena, list ? text_replace(arena, text_replace(arena, list, "${ORIGIN}", origin), "$ORIGIN", origin) : NULL,
        ':');
}

static bool try_path(struct loader *loader, const char *path, struct library *library)
{
    if (!needs_read(loader->arena, path, &library->needs))
        return false;
    library->path = arena_strdup(loader->arena, path);
    return true;
}

static bool try_folders(struct loader *loader, const struct strings *folders, struct library *library)
{
    for (size_t i = 0; i < folders->count; i++)
        if (try_path(loader, path_join(loader->arena, folders->items[i], library->name), library))
            return true;
    return false;
}

static bool try_system(struct loader *loader, struct library *library)
{
    const char *ending = arena_printf(loader->arena, "/%s", library->name);
    const char *first = loader->cache.data;
    struct strings usual = text_split(loader->arena, SYSTEM_FOLDERS, ':');

    for (const char *at = first;
         at && (at = memmem(at, loader->cache.size - (size_t)(at - first), ending, strlen(ending) + 1)); at++) {
        const char *before = memrchr(first, '\0', (size_t)(at - first));

        if (before && try_path(loader, before + 1, library))
            return true;
    }
    return try_folders(loader, &usual, library);
}

static bool try_library_path(struct loader *loader, struct library *library)
{
    const char *own = path_real(loader->arena, path_join(loader->arena, loader->own_folder, library->name));
    bool of_rocm = text_starts(library->name, "libamdhip") || text_starts(library->name, "libhsa-runtime") ||
                   text_starts(library->name, "librccl");

    if (!try_folders(loader, &loader->library_path, library))
        return false;
    if (own && of_rocm && !text_equal(own, path_real(loader->arena, library->path)))
        strings_add(loader->arena, &loader->linkage->displaced,
                    arena_printf(loader->arena, "%s is loaded instead of %s", library->path, own));
    return true;
}

static const struct library *loaded(const struct loader *loader, const char *name)
{
    for (size_t i = 0; i < loader->count; i++)
        if (text_equal(loader->libraries[i].name, name))
            return &loader->libraries[i];
    return NULL;
}

/* In the order of ld.so(8). */
static void load(struct loader *loader, const struct library *user, const char *name)
{
    struct arena *arena = loader->arena;
    struct strings runpath = folders_of(arena, user->needs.runpath, user->path);
    struct strings rpath = folders_of(arena, user->needs.runpath ? NULL : user->needs.rpath, user->path);
    struct library *library = &loader->libraries[loader->count++];

    strings_extend(arena, &rpath, &user->inherited);
    *library = (struct library){.name = name, .inherited = rpath};
    if (try_folders(loader, &loader->preloaded, library) ||
        (!user->needs.runpath && try_folders(loader, &rpath, library)) || try_library_path(loader, library) ||
        try_folders(loader, &runpath, library) || !loader->here || try_system(loader, library))
        return;
    /* Which other folders pip's ROCm loads from differs by release. */
    if (!loader->preloaded.count && !loader->cache_is_cut && !text_starts(name, "libpython"))
        strings_add(arena, &loader->linkage->missing, arena_printf(arena, "%s needs %s", user->path, name));
}

static void check_versions(const struct loader *loader, const struct library *user)
{
    struct arena *arena = loader->arena;

    for (size_t i = 0; i < user->needs.versions.count; i++) {
        const char *version = env_value(user->needs.versions.items[i]);
        const struct library *giver = loaded(loader, env_name(arena, user->needs.versions.items[i]));
        bool of_system = text_starts(version, "GLIBC") || text_starts(version, "CXXABI") || text_starts(version, "GCC");

        if (giver && giver->needs.offered_versions.count && !strings_contain(&giver->needs.offered_versions, version))
            strings_add(arena, of_system ? &loader->linkage->old_system : &loader->linkage->other_release,
                        arena_printf(arena, "%s needs %s, which %s lacks", user->path, version, giver->path));
    }
}

static void load_all(struct loader *loader, const struct stack *stack)
{
    static const char *const first[] = {"libtorch_global_deps.so", "libtorch_python.so", "libtorch_hip.so"};
    struct arena *arena = loader->arena;
    const char *python = text_or(path_real(arena, stack->python), stack->python);
    struct needs of_python;

    /* conda's Python has its environment's lib/ as an rpath. */
    needs_read(arena, python, &of_python);
    for (size_t i = 0; i < COUNT_OF(first); i++) {
        struct library *library = &loader->libraries[loader->count];

        *library = (struct library){.name = first[i], .inherited = folders_of(arena, of_python.rpath, python)};
        loader->count += try_path(loader, path_join(arena, loader->own_folder, first[i]), library);
    }
    for (const struct library *user = loader->libraries; user < loader->libraries + loader->count; user++) {
        for (size_t i = 0; i < user->needs.libraries.count && loader->count < MOST_LIBRARIES; i++)
            if (!loaded(loader, user->needs.libraries.items[i]))
                load(loader, user, user->needs.libraries.items[i]);
        check_versions(loader, user);
        if (user->needs.executable_stack)
            strings_add(arena, &loader->linkage->executable_stacks, user->path);
    }
}

static const char *find_in(struct arena *arena, const struct strings *folders, const char *name)
{
    for (size_t i = 0; i < folders->count; i++) {
        const char *path = path_join(arena, folders->items[i], name);
        const char *versioned = arena_printf(arena, "%s.1", path);

        if (file_exists(path) || file_exists(versioned))
            return file_exists(path) ? path : versioned;
    }
    return NULL;
}

/* Many copy AMD's runtime for WSL over PyTorch's. */
static void read_for_wsl(const struct loader *loader)
{
    struct arena *arena = loader->arena;
    struct linkage *linkage = loader->linkage;
    struct strings own = {0};
    struct needs needs;

    strings_add(arena, &own, loader->own_folder);
    strings_extend(arena, &own, &loader->preloaded);
    linkage->own_runtime = find_in(arena, &own, "libhsa-runtime64.so");
    linkage->runtime_is_for_wsl =
        linkage->own_runtime &&
        ((needs_read(arena, linkage->own_runtime, &needs) && strings_contain(&needs.libraries, "libdxcore.so")) ||
         (loader->here && file_size(linkage->own_runtime) == file_size("/opt/rocm/lib/libhsa-runtime64.so.1")));
    linkage->has_bridge = find_in(arena, &own, "librocdxg.so") || find_in(arena, &loader->library_path, "librocdxg.so");
}

const struct linkage *linkage_read(struct arena *arena, const struct stack *stack, const struct strings *env, bool here)
{
    struct loader *loader = ARENA_NEW(arena, struct loader);
    const char *site = path_parent(arena, stack->torch.folder);
    struct error err;

    loader->arena = arena;
    loader->linkage = ARENA_NEW(arena, struct linkage);
    loader->here = here;
    loader->own_folder = path_join(arena, stack->torch.folder, "lib");
    loader->preloaded = matches_of(arena, site, "_rocm_sdk_[cl]*/lib");
    loader->library_path = text_split(arena, env_get_filled(env, "LD_LIBRARY_PATH"), ':');
    loader->cache.limit = LARGEST_CACHE;
    loader->cache_is_cut = file_read("/etc/ld.so.cache", &loader->cache, &err) < 0 && err.code == EFBIG;
    load_all(loader, stack);
    read_for_wsl(loader);
    buffer_free(&loader->cache);
    return loader->linkage;
}
