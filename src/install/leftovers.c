#include "install/leftovers.h"

#include "base/env.h"
#include "base/file.h"
#include "base/path.h"

#include <string.h>

enum { LARGEST_FILE_LIST = 16 * MIB };

struct survey {
    const struct install *install;
    struct strings installed;
    struct strings tritons;
    /* The chosen builds; NULL for a framework that is left alone. */
    const struct build *torch;
    const struct build *jax;
    const struct build *tensorflow;
    bool other_torch; /* the installed one is of another build */
    const char *rocm; /* the release of ROCm's packages that the builds use, or NULL */
};

static const struct build *build_of(const struct install *install, const char *framework)
{
    for (size_t i = 0; i < install->build_count; i++)
        if (text_equal(install->builds[i].framework, framework))
            return &install->builds[i];
    return NULL;
}

static bool asks_for(struct arena *arena, const struct build *build, const char *name)
{
    for (size_t i = 0; i < build->requirements.count; i++)
        if (text_equal(package_name(arena, build->requirements.items[i]), name))
            return true;
    return false;
}

/* Tools that skip dot-folders lose the .kpack files of a device package. */
static bool has_lost_files(const struct venv *venv, const char *name, const char *version)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer record = {.limit = LARGEST_FILE_LIST};
    struct error ignored;

    if (!strstr(name, "_device_") ||
        file_read(arena_printf(&arena, "%s/%s-%s.dist-info/RECORD", venv->site, name, version), &record, &ignored) < 0)
        return false;

    struct strings lines = text_split(&arena, record.data, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        const char *file = arena_copy(&arena, lines.items[i], strcspn(lines.items[i], ",\r"));

        if (*file != '"' && !text_ends(file, ".pyc") && !file_exists(path_join(&arena, venv->site, file)))
            return true;
    }
    return false;
}

static bool rocm_is_still_used(const struct survey *survey)
{
    for (size_t i = 0; i < survey->installed.count; i++) {
        const char *entry = survey->installed.items[i];

        if ((!survey->torch && text_starts(entry, "torch=")) || (!survey->jax && text_starts(entry, "jax_rocm")) ||
            (!survey->tensorflow && text_starts(entry, "tensorflow_rocm=")))
            return true;
    }
    return false;
}

static bool is_leftover_of_rocm(const struct survey *survey, const char *name, const char *version)
{
    if (survey->rocm)
        return !in_series(version, survey->rocm) || has_lost_files(&survey->install->venv, name, version);
    return (survey->other_torch || survey->jax || survey->tensorflow) && !rocm_is_still_used(survey);
}

static bool is_leftover(const struct survey *survey, const char *name, const char *version)
{
    const struct install *install = survey->install;
    bool rocm_torch = survey->torch && !install->request.cpu;

    /* Of two Tritons, neither is whole. One with no local version is PyPI's, which would become the second. */
    if (env_get(&survey->tritons, name))
        return survey->other_torch ||
               (rocm_torch && (survey->tritons.count > 1 || (text_equal(name, "triton") && !strchr(version, '+'))));
    if (text_starts(name, "amd_torch"))
        return survey->other_torch || (rocm_torch && has_lost_files(&install->venv, name, version));
    if (text_equal(name, "torch") || text_equal(name, "torchvision") || text_equal(name, "torchaudio"))
        return survey->other_torch;
    if (text_starts(name, "jax_rocm"))
        return survey->jax && !asks_for(install->arena, survey->jax, name);
    /* These too have the same files under different names. */
    if (text_equal(name, "tensorflow") || text_equal(name, "tensorflow_cpu") || text_equal(name, "tensorflow_rocm"))
        return survey->tensorflow && !asks_for(install->arena, survey->tensorflow, name);
    return (text_equal(name, "rocm") || text_starts(name, "rocm_sdk")) && is_leftover_of_rocm(survey, name, version);
}

static bool replaces_torch(struct install *install, const struct build *build, const char *version)
{
    if (!build || !version)
        return false;
    if (!install->request.cpu)
        return !text_ends(build->requirements.items[0], arena_printf(install->arena, "==%s", version));

    const char *about = file_text(install->arena, path_join(install->arena, install->venv.site, "torch/version.py"));
    if (torch_from_version_py(install->arena, install->findings.catalog, about).build != TORCH_ROCM)
        return false;

    struct finding *finding = findings_add(&install->findings, "wrong-torch-build",
                                           "--cpu replaces torch %s with a build that cannot use AMD GPUs", version);
    finding->severity = SEVERITY_WARNING;
    finding->fix = "`rocready install` brings a ROCm build back, and `run --cpu` rehearses with that too.";
    return true;
}

struct strings leftovers_find(struct install *install)
{
    struct survey survey = {
        .install = install,
        .installed = venv_packages(install->arena, &install->venv),
        .torch = build_of(install, "torch"),
        .jax = build_of(install, "jax"),
        .tensorflow = build_of(install, "tensorflow"),
    };
    struct strings names = {0};

    survey.tritons = packages_of_triton(install->arena, &survey.installed);
    survey.other_torch = replaces_torch(install, survey.torch, env_get(&survey.installed, "torch"));
    for (size_t i = 0; i < install->build_count; i++)
        if (install->builds[i].shares_rocm)
            survey.rocm = install->builds[i].rocm;
    for (size_t i = 0; i < survey.installed.count; i++) {
        const char *name = env_name(install->arena, survey.installed.items[i]);

        if (is_leftover(&survey, name, env_value(survey.installed.items[i])))
            strings_add(install->arena, &names, name);
    }
    return names;
}
