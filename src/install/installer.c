#include "install/installer.h"

#include "base/env.h"
#include "base/file.h"
#include "base/path.h"
#include "install/login.h"
#include "install/pin.h"

#include <string.h>

#define ADD(install, list, ...) add_words(install, list, (const char *const[]){__VA_ARGS__, NULL})

static void add_words(const struct install *install, struct strings *list, const char *const *words)
{
    while (*words)
        strings_add(install->arena, list, *words++);
}

const char *installer_folder(const struct install *install)
{
    return path_join(install->arena, install->venv.folder, ".rocready-step");
}

const char *installer_pins(const struct install *install)
{
    return path_join(install->arena, installer_folder(install), "constraints.txt");
}

static struct strings pip(const struct install *install, const char *verb)
{
    struct strings words = {0};

    if (install->uv)
        ADD(install, &words, install->uv, "pip", verb, "--python", install->venv.python);
    else
        ADD(install, &words, install->venv.python, "-m", "pip", verb);
    return words;
}

struct strings installer_preparation(const struct install *install)
{
    const struct venv *venv = &install->venv;
    struct strings words = {0};

    if (venv->base && install->uv)
        ADD(install, &words, install->uv, "venv", "--allow-existing", "--no-project", "--python", venv->base,
            venv->folder);
    else if (venv->base)
        ADD(install, &words, venv->base, "-m", "venv", venv->folder);
    else if (!install->uv && !file_is_folder(path_join(install->arena, venv->site, "pip")))
        ADD(install, &words, venv->python, "-m", "ensurepip", "--default-pip");
    return words;
}

struct strings installer_removal(const struct install *install, const struct strings *names)
{
    struct strings words = pip(install, "uninstall");

    if (!install->uv)
        ADD(install, &words, "--yes");
    strings_extend(install->arena, &words, names);
    return words;
}

static const char *pip_index(const struct install *install)
{
    struct arena *arena = install->arena;
    const char *home = text_or(env_get_filled(install->env, "HOME"), "/");
    const char *settings = text_or(env_get_filled(install->env, "XDG_CONFIG_HOME"), path_join(arena, home, ".config"));
    const char *named = env_get_filled(install->env, "PIP_CONFIG_FILE");
    const char *files[] = {named,
                           path_join(arena, install->venv.folder, "pip.conf"),
                           path_join(arena, settings, "pip/pip.conf"),
                           path_join(arena, home, ".pip/pip.conf"),
                           "/etc/pip.conf",
                           "/etc/xdg/pip/pip.conf"};
    const char *index = env_get_filled(install->env, "PIP_INDEX_URL");

    for (size_t i = 0; !index && !text_equal(named, "/dev/null") && i < COUNT_OF(files); i++) {
        struct strings lines = text_split(arena, files[i] ? file_text(arena, files[i]) : NULL, '\n');

        for (size_t j = 0; j < lines.count; j++)
            if ((text_starts(lines.items[j], "index-url") || text_starts(lines.items[j], "index_url")) &&
                strpbrk(lines.items[j], "=:"))
                index = text_trim(arena, strpbrk(lines.items[j], "=:") + 1);
    }
    return index;
}

const char *installer_own_index(const struct install *install)
{
    const char *for_uv =
        text_or(env_get_filled(install->env, "UV_DEFAULT_INDEX"), env_get_filled(install->env, "UV_INDEX_URL"));

    return install->uv && for_uv ? for_uv : pip_index(install);
}

/* `mask` takes the place of any credentials. */
static struct strings arguments(const struct install *install, const struct install_step *step, const char *mask)
{
    if (step->kind == STEP_PREPARE)
        return step->command;

    struct strings words = pip(install, "install");
    /* An index in uv's settings would be searched first. */
    if (step->kind == STEP_BUILD && install->uv)
        ADD(install, &words, "--no-config");
    if (step->alone)
        ADD(install, &words, "--no-deps");
    if (step->flat)
        ADD(install, &words, "--no-index");
    if (step->url)
        ADD(install, &words, step->flat ? "--find-links" : "--index-url", url_masked(install->arena, step->url, mask));
    strings_extend(install->arena, &words, &step->requirements);
    return words;
}

struct strings installer_shown(const struct install *install, const struct install_step *step)
{
    return arguments(install, step, "****@");
}

struct strings installer_arguments(const struct install *install, const struct install_step *step, bool use_cache)
{
    struct strings given = arguments(install, step, "");
    struct strings words = {0};

    strings_extend(install->arena, &words, &given);
    /* By its name alone, since it runs in that file's folder, and uv splits a path at spaces. */
    if (step->kind != STEP_PREPARE)
        ADD(install, &words, "--constraint", path_name(installer_pins(install)));
    if (!use_cache)
        ADD(install, &words, install->uv ? "--no-cache" : "--no-cache-dir");
    return words;
}

/* The caller's variables, less those that would send the step to another index than its own. */
static struct strings inherited(const struct install *install, const struct install_step *step)
{
    static const char *const indexes[] = {"UV_INDEX",           "UV_INDEX_URL",     "UV_DEFAULT_INDEX",
                                          "UV_EXTRA_INDEX_URL", "UV_TORCH_BACKEND", "PIP_NO_INDEX"};
    struct strings env = {0};

    for (size_t i = 0; i < install->env->count; i++) {
        const char *name = env_name(install->arena, install->env->items[i]);

        if (!step->url || !TEXT_AMONG(indexes, name))
            strings_add(install->arena, &env, install->env->items[i]);
    }
    return env;
}

static void set_patience(struct arena *arena, struct strings *env, bool brief)
{
    static const char *const settings[][3] = {
        {"PIP_DEFAULT_TIMEOUT", "60", "15"},
        {"UV_HTTP_TIMEOUT", "60", "15"},
        {"PIP_RETRIES", "3", "1"},
        {"UV_HTTP_RETRIES", "3", "1"},
    };

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (brief || !env_get_filled(env, settings[i][0]))
            env_set(arena, env, settings[i][0], settings[i][brief ? 2 : 1]);
}

struct strings installer_environment(const struct install *install, const struct install_step *step)
{
    struct arena *arena = install->arena;
    struct strings env = inherited(install, step);
    const char *own_index = install->uv && !step->url ? installer_own_index(install) : NULL;
    const char *constraints = pin_replaced_for_pip(arena, &install->venv, &env, installer_pins(install));

    /* pip adds --constraint to its settings, which only the variable outranks. */
    if (constraints)
        env_set(arena, &env, "PIP_CONSTRAINT", constraints);
    set_patience(arena, &env, step->kind == STEP_ATTEMPT);
    env_set(arena, &env, "PIP_DISABLE_PIP_VERSION_CHECK", "1");
    /* uv does not read pip's settings, but someone who set an index there means it. */
    if (own_index)
        env_set(arena, &env, "UV_DEFAULT_INDEX", own_index);
    /* An empty value would not outrank an extra index in pip's settings. */
    if (step->kind == STEP_BUILD)
        env_set(arena, &env, "PIP_EXTRA_INDEX_URL", url_masked(arena, step->url, ""));
    /* The `rocm` package is built from source, and would otherwise probe the GPU. */
    if (install->gfx.count)
        env_set(arena, &env, "ROCM_SDK_TARGET_FAMILY", install->gfx.items[0]);
    return env;
}
