#include "job/model.h"

#include "base/env.h"
#include "base/file.h"
#include "base/path.h"
#include "job/recipe.h"

struct finder {
    struct arena *arena;
    const struct job *job;
    const struct strings *env;
    struct strings folders; /* where the model may be, the likeliest first */
};

static const char *variable(const struct finder *finder, const char *name)
{
    return text_or(recipe_variable(finder->job, name), env_get_filled(finder->env, name));
}

/* Where this machine has what the workload sees at `path`. */
static const char *on_this_machine(const struct finder *finder, const char *path)
{
    struct arena *arena = finder->arena;
    const char *mounted = *path == '/' ? job_through_mounts(arena, finder->job, path) : NULL;

    if (text_starts(path, "~/"))
        return path_join(arena, text_or(env_get(finder->env, "HOME"), "/"), path + 2);
    return mounted ? path_join(arena, finder->job->folder, mounted) : path_join(arena, finder->job->workdir, path);
}

static const char *folder_in(const struct finder *finder, const char *name, const char *fallback)
{
    const char *value = variable(finder, name);

    return value ? on_this_machine(finder, value) : fallback;
}

/* Newer versions keep models under `models`, and some spell a dot in a name as ___. */
static void add_modelscope(struct finder *finder, const char *name)
{
    struct arena *arena = finder->arena;
    const char *cache = folder_in(finder, "MODELSCOPE_CACHE", on_this_machine(finder, "~/.cache/modelscope/hub"));
    const char *spellings[] = {name, text_replace(arena, name, ".", "___")};
    static const char *const shelves[] = {"models", "hub/models", "hub", "."};

    for (size_t i = 0; i < COUNT_OF(shelves); i++)
        for (size_t j = 0; j < COUNT_OF(spellings); j++)
            strings_add(arena, &finder->folders, path_join(arena, path_join(arena, cache, shelves[i]), spellings[j]));
}

static void add_hugging_face(struct finder *finder, const char *name)
{
    struct arena *arena = finder->arena;
    const char *caches = folder_in(finder, "XDG_CACHE_HOME", on_this_machine(finder, "~/.cache"));
    const char *home = folder_in(finder, "HF_HOME", path_join(arena, caches, "huggingface"));
    const char *cache = folder_in(finder, "HF_HUB_CACHE", path_join(arena, home, "hub"));
    const char *model = arena_printf(arena, "%s/models--%s", cache, text_replace(arena, name, "/", "--"));
    const char *revision = recipe_text(finder->job->recipe, "model_revision", "main");
    const char *commit = file_text(arena, arena_printf(arena, "%s/refs/%s", model, revision));

    strings_add(arena, &finder->folders,
                arena_printf(arena, "%s/snapshots/%s", model, text_trim(arena, text_or(commit, revision))));
}

static int read_config(struct arena *arena, const char *path, struct model **model, struct error *err)
{
    const char *text = file_text(arena, path);
    json_error_t problem;

    if (!text)
        return 0;

    /* Python writes these, and reads them back, though they are not JSON. */
    text = text_replace(arena, text_replace(arena, text, "Infinity", "0"), "NaN", "0");
    json_auto_t *config = json_loads(text, 0, &problem);
    if (!config && json_error_code(&problem) != json_error_numeric_overflow)
        return fail(err, "%s:%d: the model's configuration is not JSON: %s", path, problem.line, problem.text);
    *model = model_of_config(arena, config);
    if (*model)
        (*model)->source = path;
    return 0;
}

int job_model(struct arena *arena, const struct job *job, const struct catalog *catalog, const struct strings *env,
              const struct model **model, struct error *err)
{
    const char *name = job->recipe ? recipe_text(job->recipe, "model", NULL) : NULL;
    struct finder finder = {.arena = arena, .job = job, .env = env};
    struct model *found = NULL;

    *model = NULL;
    if (!name || !*name)
        return 0;
    strings_add(arena, &finder.folders, on_this_machine(&finder, name));
    if (*name != '/') {
        add_modelscope(&finder, name);
        add_hugging_face(&finder, name);
    }
    for (size_t i = 0; i < finder.folders.count && !found; i++) {
        const char *path = path_join(arena, finder.folders.items[i], "config.json");

        if (file_is_regular(path) && read_config(arena, path, &found, err) < 0)
            return -1;
    }
    if (found)
        found->name = name;
    else if (catalog_model(arena, catalog, path_join(arena, ".", name), &found, err) < 0)
        return -1;
    *model = found;
    return 0;
}
