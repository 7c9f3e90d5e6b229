#include "platform/swift.h"

#include "base/env.h"
#include "base/path.h"
#include "diagnose/rules.h"
#include "diagnose/swift_settings.h"
#include "job/recipe.h"

#include <linux/magic.h>
#include <sys/vfs.h>

/* Of a file system that is not listed, nothing is said. The folder need not exist yet. */
static bool is_on_own_disk(struct arena *arena, const char *path)
{
    static const unsigned own[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                   OVERLAYFS_SUPER_MAGIC};
    struct statfs system = {0};

    while (statfs(path, &system) < 0 && !text_equal(path, "/"))
        path = path_parent(arena, path);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if ((unsigned)system.f_type == own[i])
            return true;
    return false;
}

/* Why the nodes do not all see this folder, or NULL if they may. */
static const char *why_not_shared(struct arena *arena, const struct launch *launch, const struct facts *facts,
                                  const char *folder)
{
    const char *mounted = facts->surveyed ? NULL : job_through_mounts(arena, launch->job, folder);
    const char *path = path_join(arena, launch->job->folder, text_or(mounted, folder));

    if (!mounted && (facts->travels || (facts->host && !path_within(path, launch->job->folder))))
        return "under none of the job's mounts";
    if (facts->travels || launch->root || text_starts(mounted, "pvc:") || text_starts(mounted, "~"))
        return NULL;
    return is_on_own_disk(arena, path) ? "on this machine's own disk" : NULL;
}

static void check_cache(struct arena *arena, const struct launch *launch, const struct facts *facts,
                        struct findings *out)
{
    bool inherits = !facts->travels && !facts->host;
    const struct strings *shell = inherits ? launch->env : &(struct strings){0};
    const char *name = "MODELSCOPE_CACHE";
    const char *folder = text_or(recipe_variable(launch->job, name), env_get_filled(shell, name));
    /* A container's caches are kept in rocready's home. */
    const char *home = launch->root ? NULL : facts->host ? launch->home : env_get_filled(shell, "HOME");

    if (!folder && recipe_uses_hf(launch->job, shell)) {
        name = "HF_HOME";
        folder = text_or(recipe_variable(launch->job, name), env_get_filled(shell, name));
    }

    const char *why = folder ? why_not_shared(arena, launch, facts, folder) : NULL;
    if (why)
        findings_add(out, "cache-not-shared", "%s is %s, which is %s", name, folder, why);
    else if (!folder && (!home || is_on_own_disk(arena, path_join(arena, home, ".cache"))))
        findings_add(out, "cache-not-shared", "%s is not set, so each node has a cache of its own", name);
}

/* A lone node keeps the user's port. The rest of a node's place is taken from the user only when joining by hand. */
static void settle_place(struct arena *arena, struct launch *launch, struct findings *out)
{
    static const char *const names[] = {"NODE_RANK", "MASTER_ADDR", "MASTER_PORT"};
    const struct strings *asked = &launch->job->recipe->place;
    struct number port = number_within(parse_number(env_get(asked, "MASTER_PORT"), 10), 1, UINT16_MAX);
    bool alone = job_nodes(launch->job) == 1;
    struct strings used = {0};

    if (alone && port.known && !launch->joining.master)
        launch->joining.port = (int)port.value;
    if (alone || launch->joining.master)
        launch_show_place(arena, launch, &used);
    for (size_t i = 0; (used.count || launch->hosting.joins) && i < COUNT_OF(names); i++) {
        const char *value = env_get(asked, names[i]);
        const char *instead = env_get(&used, names[i]);

        if (value && !text_equal(value, instead))
            findings_add(out, "setting-ignored", "%s=%s gives way to %s", names[i], value,
                         text_or(instead, "what the platform tells each node"));
    }
}

int swift_prepare(struct arena *arena, struct launch *launch, struct facts *facts, struct findings *out,
                  struct error *err)
{
    const struct job *job = launch->job;
    const char *outputs = text_or(launch->output_path, launch->outputs);
    struct swift_tables *tables = &facts->swift_tables;

    if (!job->recipe)
        return 0;
    tables->options.key_columns = tables->newer.key_columns = tables->renamed.key_columns = 2;
    if (catalog_load_table(arena, launch->catalog, "swift-options.tsv", &tables->options, err) < 0 ||
        catalog_load_table(arena, launch->catalog, "swift-newer.tsv", &tables->newer, err) < 0 ||
        catalog_load_table(arena, launch->catalog, "swift-renamed.tsv", &tables->renamed, err) < 0)
        return -1;
    facts->gpus = launch->gpus;
    facts->travels = launch->hosting.travels;
    facts->from_picture = launch->root;

    struct additions added = swift_settings(facts, out);
    facts->added_variables = added.variables;
    env_merge(arena, &launch->variables, &added.variables);
    launch->options = added.options;
    if (outputs && !job->recipe->partial && !recipe_option(job->recipe, "output_dir")) {
        strings_add(arena, &launch->options, "--output_dir");
        strings_add(arena, &launch->options, outputs);
    }
    /* With either variable, ms-swift would start one of Ray's drivers for each GPU. */
    if (recipe_uses_ray(job->recipe))
        return 0;
    env_set(arena, &launch->variables, "NNODES", arena_printf(arena, "%d", job_nodes(job)));
    env_set(arena, &launch->variables, "NPROC_PER_NODE", arena_printf(arena, "%d", recipe_ranks(job, launch->gpus)));
    settle_place(arena, launch, out);
    if (job_nodes(job) == 1)
        return 0;
    findings_add(out, "setting-added",
                 "set NNODES=%d and NPROC_PER_NODE=%d, and on each node NODE_RANK, MASTER_ADDR and MASTER_PORT: "
                 "ms-swift starts torchrun itself",
                 job_nodes(job), recipe_ranks(job, launch->gpus));
    check_cache(arena, launch, facts, out);
    return 0;
}
