/* Which of this machine's folders a container sees. */
#include "platform/docker/docker.h"

#include "base/env.h"
#include "base/path.h"

#include <string.h>

static bool would_hide_system(const char *folder)
{
    static const char *const system[] = {"/",    "/bin",  "/dev", "/etc", "/lib",     "/opt",
                                         "/run", "/proc", "/sys", "/usr", "/usr/bin", "/usr/local"};

    return TEXT_AMONG(system, folder);
}

/* The first to claim a place keeps it. */
static void add_folder(struct arena *arena, struct berth *berth, const char *target, const char *source)
{
    for (size_t i = 0; i < berth->folder_count; i++)
        if (text_equal(berth->folders[i].target, target))
            return;
    *ARENA_APPEND(arena, berth->folders, berth->folder_count) =
        (struct folder){text_or(path_real(arena, source), source), target};
}

static int share(struct arena *arena, struct berth *berth, const char *path, struct error *err)
{
    const char *target = path_tidy(arena, path);

    if (would_hide_system(target))
        return fail(err, "mounting %s would hide the image's own; work in a folder that is the job's", target);
    add_folder(arena, berth, target, path);
    return 0;
}

static void add_job_mounts(struct arena *arena, const struct launch *launch, struct berth *berth, struct facts *facts)
{
    const struct job *job = launch->job;
    const char *home = env_get_filled(launch->env, "HOME");

    for (size_t i = 0; i < job->mounts.count; i++) {
        const char *target = path_tidy(arena, env_name(arena, job->mounts.items[i]));
        const char *named = env_value(job->mounts.items[i]);
        bool at_home = home && (text_equal(named, "~") || text_starts(named, "~/"));
        const char *source =
            path_join(arena, job->folder, at_home ? arena_printf(arena, "%s%s", home, named + 1) : named);

        if (text_starts(named, "pvc:")) {
            strings_add(arena, &facts->ignored,
                        arena_printf(arena, "there is no %s on this machine, so %s is not mounted", named, target));
            continue;
        }
        if (!launch->root && !file_exists(source))
            facts_add_incident(arena, facts,
                               &(struct incident){"missing-file", .summary = arena_printf(
                                                                      arena, "%s, to be mounted at %s, does not exist",
                                                                      source, target)});
        add_folder(arena, berth, target, source);
    }
}

/* `files` may name some that lie beside the job's folder. */
static int share_outlying(struct arena *arena, const struct launch *launch, struct berth *berth, struct error *err)
{
    const char *shared = path_tidy(arena, launch->job->folder);
    const char *latest = shared;

    for (size_t i = 0; launch->contents && i < launch->contents->files.count; i++) {
        const char *name = launch->contents->files.items[i];

        if (*name != '/' && !strstr(name, "../"))
            continue;

        const char *path = path_tidy(arena, path_join(arena, launch->job->folder, name));
        if (path_within(path, shared) || path_within(path, latest) || !file_exists(path))
            continue;
        /* A file in a folder above is mounted alone, since that folder may be a whole home. */
        latest = path_within(shared, path_parent(arena, path)) ? path : path_parent(arena, path);
        if (share(arena, berth, latest, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_mounted(struct arena *arena, const struct berth *berth, const char *link, const char *real)
{
    for (size_t i = 0; i < berth->folder_count; i++)
        if (text_equal(path_tidy(arena, link), berth->folders[i].target) || path_within(real, berth->folders[i].source))
            return true;
    return false;
}

/* What a link leads to is not mounted unasked: it may be anything of the user's. */
static void note_broken_link(struct arena *arena, const char *folder, const struct berth *berth, struct facts *facts)
{
    struct strings names = folder_list(arena, folder);

    for (size_t i = 0; i < names.count; i++) {
        const char *link = path_join(arena, folder, names.items[i]);
        const char *real = *names.items[i] == '.' ? NULL : path_real(arena, link);

        if (real && !is_mounted(arena, berth, link, real)) {
            strings_add(arena, &facts->ignored,
                        arena_printf(arena, "the link %s leads nowhere in the container, unless `mounts` has %s: %s",
                                     names.items[i], real, real));
            return;
        }
    }
}

static const char *find_cache(struct arena *arena, const struct strings *env)
{
    static const char *const places[][2] = {
        {"ROCREADY_CACHE", "."},
        {"ROCREADY_HOME", "cache"},
        {"XDG_CACHE_HOME", "rocready"},
        {"HOME", ".cache/rocready"},
    };

    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (env_get_filled(env, places[i][0]))
            return path_join(arena, path_absolute(arena, env_get(env, places[i][0])), places[i][1]);
    return NULL;
}

int berth_choose_folders(struct arena *arena, struct launch *launch, struct berth *berth, struct facts *facts,
                         struct error *err)
{
    const struct job *job = launch->job;

    if (launch->outputs && launch_outputs_here(arena, launch, facts))
        launch->outputs = path_tidy(arena, launch->outputs);
    facts->nothing_to_resume = launch->resumed_from && folder_list(arena, launch->outputs).count == 0;

    berth->cache = find_cache(arena, launch->env);
    /* What root leaves there, the user could not replace. */
    if (berth->cache && berth->settings.root && !berth->engine.rootless)
        berth->cache = path_join(arena, berth->cache, "as-root");
    if (job->kind != JOB_RUN)
        return 0;

    add_job_mounts(arena, launch, berth, facts);
    if (share(arena, berth, job->workdir, err) < 0 || share(arena, berth, job->folder, err) < 0 ||
        share_outlying(arena, launch, berth, err) < 0 ||
        (launch->outputs && share(arena, berth, launch->outputs, err) < 0))
        return -1;
    note_broken_link(arena, job->folder, berth, facts);
    return 0;
}
