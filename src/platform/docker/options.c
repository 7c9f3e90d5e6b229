/* A container as the options of `run` or `create`, which Docker and Podman spell alike. */
#include "platform/docker/docker.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/path.h"
#include "machine/visibility.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOME "/home/rocready"
#define CACHE "/var/cache/rocready"
/* It is only a ceiling: what is not used costs nothing. */
#define SHM_FOR_EACH_GPU (8 * GIB)

/* Both engines read --mount as a line of CSV, so unlike --volume it takes any path. */
static const char *csv_field(struct arena *arena, const char *key, const char *value)
{
    return strpbrk(value, ",\"\r\n") ? arena_printf(arena, "\"%s=%s\"", key, text_replace(arena, value, "\"", "\"\""))
                                     : arena_printf(arena, "%s=%s", key, value);
}

void add_mount(struct arena *arena, struct strings *options, const char *source, const char *target, bool read_only)
{
    strings_add(arena, options,
                arena_printf(arena, "--mount=type=bind,%s,%s%s", csv_field(arena, "source", source),
                             csv_field(arena, "target", target), read_only ? ",readonly" : ""));
}

/* A rootless engine's root is the user, so files are the user's there too. */
static bool runs_as_root(const struct berth *berth)
{
    return berth->settings.root || berth->engine.rootless || geteuid() == 0;
}

bool berth_has_option(const struct berth *berth, const char *name)
{
    for (size_t i = 0; i < berth->settings.options.count; i++)
        if (text_starts(berth->settings.options.items[i], name))
            return true;
    return false;
}

static const char *user_name(const struct launch *launch)
{
    const char *name = env_get(launch->env, "USER");

    return env_name_is_valid(text_or(name, "")) && !text_equal(name, "root") ? name : "user";
}

static void add_identity(struct arena *arena, const struct launch *launch, struct strings *options,
                         struct strings *variables)
{
    const struct berth *berth = launch->settled;

    if (berth->engine.remaps_users)
        strings_add(arena, options, "--userns=host");
    /* The other way, relabelling, would change the user's folders for good. */
    if (berth->engine.selinux)
        strings_add(arena, options, "--security-opt=label=disable");
    if (berth->settings.privileged)
        strings_add(arena, options, "--privileged");
    strings_add(arena, options,
                runs_as_root(berth) ? "--user=0:0" : arena_printf(arena, "--user=%u:%u", geteuid(), getegid()));
    if (runs_as_root(berth))
        return;

    /* The image has no home for this user, and no name, without which PyTorch's compiler fails. */
    strings_add(arena, options, "--tmpfs=" HOME ":exec,mode=1777");
    env_set(arena, variables, "HOME", HOME);
    env_set(arena, variables, "USER", user_name(launch));
}

static void add_limits(struct arena *arena, const struct launch *launch, struct strings *options)
{
    const struct berth *berth = launch->settled;
    const struct job_resources *resources = &launch->job->resources;
    long long shm = number_or(resources->shm, number_of(SHM_FOR_EACH_GPU * launch->gpus)).value;

    /* Podman refuses a size for shared memory that is the host's. */
    if (!berth_has_option(berth, "--ipc"))
        strings_add(arena, options, arena_printf(arena, "--shm-size=%lldm", (long long)((shm + MIB - 1) / MIB)));
    if (resources->cpu.known)
        strings_add(arena, options, arena_printf(arena, "--cpus=%g", (double)resources->cpu.value / 1000));
    if (resources->memory.known) {
        strings_add(arena, options, arena_printf(arena, "--memory=%lld", (long long)resources->memory.value));
        strings_add(arena, options, arena_printf(arena, "--memory-swap=%lld", (long long)resources->memory.value));
    }
    /* Podman allows 2,048 threads, which the data loaders of eight ranks can pass. */
    if (engine_is_podman(&berth->engine))
        strings_add(arena, options, "--pids-limit=-1");
}

/* Models serve any image, but compiled kernels only the one that made them. What the image sets itself stays. */
static void add_caches(struct arena *arena, const struct berth *berth, const struct image *image,
                       struct strings *variables)
{
    static const struct {
        const char *variable;
        const char *folder;
        bool compiled;
    } caches[] = {
        {"XDG_CACHE_HOME", ".", false},
        {"MODELSCOPE_CACHE", "modelscope", false},
        {"MIOPEN_CUSTOM_CACHE_DIR", "miopen", true},
        {"MIOPEN_USER_DB_PATH", "miopen-db", true},
        {"TRITON_CACHE_DIR", "triton", true},
        {"TORCHINDUCTOR_CACHE_DIR", "inductor", true},
        {"TORCH_EXTENSIONS_DIR", "extensions", true},
    };
    const char *name = berth->image.given;
    const char *key = image ? text_after(image->id, "sha256:") : digest_bytes(arena, name, strlen(name));
    const char *kernels = arena_printf(arena, CACHE "/kernels/%.12s", key);

    for (size_t i = 0; i < COUNT_OF(caches); i++)
        if (!image || !env_get(&image->variables, caches[i].variable))
            env_set(arena, variables, caches[i].variable,
                    path_join(arena, caches[i].compiled ? kernels : CACHE, caches[i].folder));
}

static void add_variables(struct arena *arena, const struct launch *launch, const struct strings *variables,
                          struct strings *options)
{
    const struct berth *berth = launch->settled;

    for (size_t i = 0; i < variables->count; i++) {
        const char *name = env_name(arena, variables->items[i]);

        /* The container numbers its GPUs anew. */
        if (!berth->hides_gpus || !visibility_is_variable(name) || env_get(&launch->variables, name))
            strings_add(arena, options, arena_printf(arena, "--env=%s", variables->items[i]));
    }
    /* By name: the engine takes the value from its own environment. */
    for (size_t i = 0; i < launch->job->secrets.count; i++)
        strings_add(arena, options, arena_printf(arena, "--env=%s", launch->job->secrets.items[i]));
}

struct strings container_folders(struct arena *arena, const struct launch *launch)
{
    const struct berth *berth = launch->settled;
    struct strings folders = {0};

    if (launch->outputs && launch->job->kind == JOB_RUN)
        strings_add(arena, &folders, launch->outputs);
    if (berth->cache)
        strings_add(arena, &folders, berth->cache);
    return folders;
}

struct strings container_options(struct arena *arena, const struct launch *launch, const struct image *image,
                                 const struct strings *variables)
{
    const struct berth *berth = launch->settled;
    const struct job *job = launch->job;
    struct strings options = {0};
    struct strings all = {0};

    strings_extend(arena, &options, &berth->devices);
    add_identity(arena, launch, &options, &all);
    add_limits(arena, launch, &options);
    for (size_t i = 0; i < berth->folder_count; i++)
        add_mount(arena, &options, berth->folders[i].source, berth->folders[i].target, false);
    if (berth->cache) {
        add_mount(arena, &options, berth->cache, CACHE, false);
        add_caches(arena, berth, image, &all);
    }
    /* An image's own entry point starts where the image says. */
    if (job->kind == JOB_RUN && (job->script || job->command.count))
        strings_add(arena, &options, arena_printf(arena, "--workdir=%s", path_tidy(arena, job->workdir)));
    env_merge(arena, &all, variables);
    add_variables(arena, launch, &all, &options);
    strings_extend(arena, &options, &berth->settings.options);
    return options;
}

/* Podman adds the user to the image's list by itself. */
static int write_users(struct arena *arena, const struct launch *launch, const char *own, struct strings *options,
                       struct error *err)
{
    const struct berth *berth = launch->settled;
    const char *path = path_join(arena, own, "passwd");
    const char *text = arena_printf(arena, "root:x:0:0::/root:/bin/sh\n%s:x:%u:%u::" HOME ":/bin/sh\n",
                                    user_name(launch), geteuid(), getegid());

    if (runs_as_root(berth) || engine_is_podman(&berth->engine))
        return 0;
    add_mount(arena, options, path, "/etc/passwd", true);
    return file_replace(path, text, strlen(text), 0644, err);
}

int container_prepare(struct arena *arena, const struct launch *launch, const char *own, struct call *call,
                      struct error *err)
{
    const struct job *job = launch->job;
    struct strings folders = container_folders(arena, launch);
    char host[HOST_NAME_MAX + 1] = "";

    for (size_t i = 0; i < folders.count; i++)
        if (folder_create(folders.items[i], ACCESSPERMS, err) < 0)
            return -1;
    launch_add_secrets(arena, launch, &call->variables);
    /* So that the evidence names this machine, not a container that is gone. */
    if (job_nodes(job) == 1 && !berth_has_option(launch->settled, "--net") && gethostname(host, sizeof host) == 0)
        strings_add(arena, &call->words, arena_printf(arena, "--hostname=%s", host));
    add_mount(arena, &call->words, own, OWN_FOLDER, true);
    return launch_write_probe(path_join(arena, own, "probe"), err) < 0
               ? -1
               : write_users(arena, launch, own, &call->words, err);
}
