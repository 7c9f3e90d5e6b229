#include "platform/swift.h"

#include "base/env.h"
#include "base/path.h"
#include "diagnose/rules.h"
#include "diagnose/swift_settings.h"
#include "job/recipe_secrets.h"

#include <linux/magic.h>
#include <string.h>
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
    const char *mounted = facts->inherited ? NULL : job_through_mounts(arena, launch->job, folder);
    const char *path = path_join(arena, launch->job->folder, text_or(mounted, folder));

    if (!mounted && (facts->travels || (!facts->inherited && !path_within(path, launch->job->folder))))
        return "under none of the job's mounts";
    if (facts->travels || launch->root || text_starts(mounted, "pvc:") || text_starts(mounted, "~"))
        return NULL;
    return is_on_own_disk(arena, path) ? "on this machine's own disk" : NULL;
}

/* It holds the prepared data, and the locks on it, even where the models come from Hugging Face. */
static void check_cache(struct arena *arena, const struct launch *launch, const struct facts *facts,
                        struct findings *out)
{
    const char *folder = swift_variable(facts, "MODELSCOPE_CACHE");
    const char *why = folder && *folder ? why_not_shared(arena, launch, facts, folder) : NULL;
    const char *home = facts->inherited ? env_get_filled(launch->env, "HOME") : NULL;

    /* Docker's caches are kept in rocready's home. */
    home = launch->root ? NULL : facts->host ? launch->home : home;
    if (why)
        findings_add(out, "cache-not-shared", "MODELSCOPE_CACHE is %s, which is %s", folder, why);
    else if ((!folder || !*folder) && (!home || is_on_own_disk(arena, path_join(arena, home, ".cache"))))
        findings_add(out, "cache-not-shared", "MODELSCOPE_CACHE is not set, so each node has a cache of its own");
}

/* A container that has this machine's folders has only some of them. */
static void check_output_dir(struct arena *arena, const struct launch *launch, const struct facts *facts,
                             struct findings *out)
{
    const struct job *job = launch->job;
    const char *output = recipe_text(job->recipe, "output_dir", NULL);
    const char *path = output ? path_tidy(arena, path_join(arena, job->workdir, output)) : NULL;
    const char *outputs = text_or(launch->output_path, launch->outputs);

    if (output && strchr(output, '$'))
        findings_add(out, "swift-output", "output_dir is passed as typed, so nothing expands the $ in %s", output);
    else if (output && !facts->inherited && !job_through_mounts(arena, job, facts->travels ? output : path) &&
             !(outputs && path_within(path, outputs)) &&
             (facts->travels || !(path_within(path, job->workdir) || path_within(path, job->folder))))
        findings_add(out, "swift-output", "output_dir is %s, which is lost with the container", output);
}

static void add_option(struct arena *arena, struct launch *launch, const char *name, const char *value)
{
    strings_add(arena, &launch->options, arena_printf(arena, "--%s", name));
    strings_add(arena, &launch->options, value);
}

static void settle_output(struct arena *arena, struct launch *launch, const struct facts *facts, bool may_add,
                          struct findings *out)
{
    const struct recipe *recipe = launch->job->recipe;
    const char *outputs = text_or(launch->output_path, launch->outputs);

    /* A resumed run that has something in its outputs had its checkpoints there. */
    if (!facts->travels && (!launch->resumed_from || facts->nothing_to_resume))
        launch->checkpoints = recipe_default_folder(arena, launch->job);
    if (!may_add || !outputs || recipe_option(recipe, "output_dir") || launch->checkpoints)
        return;
    add_option(arena, launch, "output_dir", outputs);
    if (!launch->job->had_swift)
        findings_add(out, "setting-added", "added --output_dir: the checkpoints go to the job's outputs");
}

/* ms-swift's own file travels without its credentials, so the command gives them back. */
static void restore_credentials(struct arena *arena, struct launch *launch)
{
    const struct recipe *recipe = launch->job->recipe;

    for (size_t i = 0; launch->hosting.travels && i < recipe->credential_count; i++) {
        const struct recipe_credential *credential = &recipe->credentials[i];
        const struct recipe_option *last = recipe_option(recipe, credential->option->name);

        if (recipe->config && text_equal(last->file, recipe->config))
            add_option(arena, launch, last->name, arena_printf(arena, "$%s", credential->variable));
    }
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

int swift_read_tables(struct arena *arena, const struct catalog *catalog, struct swift_tables *tables,
                      struct error *err)
{
    tables->options.key_columns = tables->newer.key_columns = tables->renamed.key_columns = 2;
    if (catalog_load_table(arena, catalog, "swift-options.tsv", &tables->options, err) < 0 ||
        catalog_load_table(arena, catalog, "swift-newer.tsv", &tables->newer, err) < 0)
        return -1;
    return catalog_load_table(arena, catalog, "swift-renamed.tsv", &tables->renamed, err);
}

int swift_prepare(struct arena *arena, struct launch *launch, struct facts *facts, struct findings *out,
                  struct error *err)
{
    const struct job *job = launch->job;

    if (!job->recipe)
        return 0;
    if (swift_read_tables(arena, launch->catalog, &facts->swift_tables, err) < 0)
        return -1;
    if (facts->surveyed)
        facts->inherited = &facts->surveyed->variables;
    else if (!launch->hosting.travels && !facts->host && !job->image)
        facts->inherited = launch->env;
    facts->gpus = launch->gpus;
    facts->travels = launch->hosting.travels;
    facts->from_picture = launch->root;

    struct additions added = swift_settings(facts, out);
    facts->added_variables = added.variables;
    env_merge(arena, &launch->variables, &added.variables);
    launch->options = added.options;
    check_output_dir(arena, launch, facts, out);
    settle_output(arena, launch, facts, added.takes_options, out);
    restore_credentials(arena, launch);
    if (recipe_is_one_process(job) && launch->gpus > 1) {
        findings_add(out, "one-process",
                     "without NPROC_PER_NODE, ms-swift spreads one process's model over the %d GPUs", launch->gpus);
        return 0;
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
