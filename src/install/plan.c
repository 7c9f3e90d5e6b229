/* From a request and a machine to builds, and from builds to steps. */
#include "install/install.h"

#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "install/installer.h"
#include "install/leftovers.h"
#include "install/login.h"

#include <string.h>

/* Those with the fewest builds come first, since the first one chosen settles the ROCm release. */
static const char *const frameworks[] = {"tensorflow", "jax", "torch"};

static bool is_made_of(const char *text, const char *characters)
{
    return text && *text && !text[strspn(text, characters)];
}

static int check_request(const struct install_request *request, struct error *err)
{
    for (size_t i = 0; i < request->names.count; i++)
        if (!TEXT_AMONG(frameworks, request->names.items[i]) && !text_equal(request->names.items[i], "jupyter"))
            return fail(err, "cannot install '%s': choose from torch, jax, tensorflow and jupyter",
                        request->names.items[i]);
    for (size_t i = 0; i < request->gfx.count; i++)
        if (!is_made_of(text_after(request->gfx.items[i], "gfx"), "0123456789abcdef"))
            return fail(err, "%s must be a target such as gfx942, not '%s'", request->gfx_option,
                        request->gfx.items[i]);
    if (request->rocm && !is_made_of(request->rocm, "0123456789."))
        return fail(err, "--rocm must be a release such as 7.2, not '%s'", request->rocm);
    if (request->torch && !is_made_of(request->torch, "0123456789."))
        return fail(err, "--torch must be a version such as 2.13, not '%s'", request->torch);
    if (request->torch && !strings_contain(&request->names, "torch"))
        return fail(err, "--torch was given, but torch is not being installed");
    if (request->cpu && (request->gfx.count || request->rocm))
        return fail(err, "--cpu goes with neither %s nor --rocm", request->gfx_option);
    return request->index_url ? url_check(request->index_url, err) : 0;
}

static int find_installer(struct install *install, struct error *err)
{
    const char *asked = install->request.installer;

    if (text_equal(asked, "pip"))
        return 0;
    if (asked && !text_equal(asked, "uv"))
        return fail(err, "--installer must be pip or uv, not '%s'", asked);
    install->uv = process_find(install->arena, "uv", install->env, path_absolute(install->arena, "."));
    return asked && !install->uv ? fail(err, "uv is not on PATH") : 0;
}

static void find_targets(struct install *install, const struct machine *machine)
{
    struct arena *arena = install->arena;
    size_t count = 0;
    const struct gpu **usable = machine_usable_gpus(arena, machine, &count);
    struct strings here = {0};

    for (size_t i = 0; i < count; i++)
        if (usable[i]->gfx)
            strings_add(arena, &here, usable[i]->gfx);
    /* A GPU that is hidden, or has no driver yet, still says what to install. */
    for (size_t i = 0; count == 0 && i < machine->gpu_count; i++)
        if (machine->gpus[i].gfx && (!machine->gpus[i].integrated || machine->gpu_count == 1))
            strings_add(arena, &here, machine->gpus[i].gfx);

    strings_extend(arena, &install->gfx, install->request.gfx.count ? &install->request.gfx : &here);
    strings_sort_unique(&install->gfx);
    install->gpus = count;
    for (size_t i = 0; i < here.count; i++)
        if (!strings_contain(&install->gfx, here.items[i]))
            install->gpus = 0;
    /* WSL2 does not say which GPUs it has. */
    if (machine->dxg.present && machine->gpu_count == 0)
        install->gpus = 1;
}

/* The ROCm release that a framework which stays in the environment depends on, or NULL. */
static const char *rocm_in_use(const struct install *install)
{
    static const char *const packages[COUNT_OF(frameworks)] = {"tensorflow_rocm", "jax", "torch"};
    struct strings installed = venv_packages(install->arena, &install->venv);
    const char *rocm = env_get(&installed, "rocm_sdk_core");

    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (env_get(&installed, packages[i]) && !strings_contain(&install->request.names, frameworks[i]))
            return text_starts(rocm, "0.") ? NULL : rocm;
    return NULL;
}

/* Chooses a build of each named framework in turn, and stops at one that has none. */
static bool choose_each(struct install *install, const struct builds *builds, struct wish wish, struct findings *out)
{
    const struct install_request *request = &install->request;
    const char *in_use = request->cpu ? NULL : rocm_in_use(install);

    install->builds = NULL;
    install->build_count = 0;
    wish.rocm = text_or(request->rocm, in_use);
    for (size_t i = 0; i < COUNT_OF(frameworks); i++) {
        struct build build;

        if (!strings_contain(&request->names, frameworks[i]))
            continue;
        if (!request->cpu && install->gfx.count == 0) {
            findings_add(out, "no-amd-gpu", "there is no AMD GPU here to choose a build for")->fix =
                "Name the target with --gfx, as in --gfx gfx942, or add --cpu.";
            return false;
        }
        wish.framework = frameworks[i];
        wish.version = text_equal(frameworks[i], "torch") ? request->torch : NULL;
        if (!build_choose(builds, &wish, &build, out))
            return false;
        if (build.shares_rocm && in_use && !text_starts(in_use, build.rocm))
            findings_add(out, "no-matching-build", "another framework in %s needs ROCm %s, not %s",
                         install->venv.folder, in_use, build.rocm)
                ->fix = "Name both frameworks, or use another environment with --venv.";
        if (build.shares_rocm)
            wish.rocm = build.rocm;
        *ARENA_APPEND(install->arena, install->builds, install->build_count) = build;
    }
    return true;
}

/* Goes through the first framework's releases, best first, until one suits the others too. */
static void choose_builds(struct install *install, const struct builds *builds, const struct machine *machine)
{
    const struct wish best = {
        .gfx = install->gfx,
        .python = install->venv.python_version,
        .glibc = install->venv.glibc,
        .cpu = install->request.cpu,
        .driver = machine->driver_version,
        .system_rocm = machine->system_rocm,
    };

    for (struct wish wish = best;; strings_add(install->arena, &wish.not_rocm, install->builds[0].rocm)) {
        struct findings found = {.arena = install->arena, .catalog = install->findings.catalog};

        if (choose_each(install, builds, wish, &found)) {
            findings_extend(&install->findings, &found);
            return;
        }
        if (install->build_count == 0 || best.cpu)
            break;
    }
    /* None does, so the best one's obstacles are what is reported. */
    choose_each(install, builds, best, &install->findings);
}

static void add_step(struct install *install, struct install_step step)
{
    *ARENA_APPEND(install->arena, install->steps, install->step_count) = step;
}

static void add_rocm_steps(struct install *install, const struct build *build)
{
    const char *mirror = install->request.index_url;
    bool alone = build->flat || build->rocm_url;
    struct strings rest = {0};

    if (build->rocm_url)
        add_step(install,
                 (struct install_step){STEP_BUILD, .url = text_or(mirror, build->rocm_url),
                                       .requirements = text_split(install->arena, build->rocm_requirement, ' ')});
    add_step(install,
             (struct install_step){STEP_BUILD, .requirements = build->requirements, .url = text_or(mirror, build->url),
                                   .flat = build->flat && !mirror, .alone = alone});

    /* Asking again for what is now installed brings in only its dependencies. */
    if (alone)
        strings_extend(install->arena, &rest, &build->requirements);
    strings_extend(install->arena, &rest, &build->from_pypi);
    if (rest.count)
        add_step(install, (struct install_step){STEP_ORDINARY, .requirements = rest});
}

static void add_steps(struct install *install)
{
    const struct install_request *request = &install->request;
    struct strings preparation = installer_preparation(install);
    struct strings leftovers = leftovers_find(install);
    /* Where no ROCm build is asked for, there is nothing else that --index-url could be for. */
    const char *index = request->cpu || install->build_count == 0 ? request->index_url : NULL;

    if (preparation.count)
        add_step(install, (struct install_step){.command = preparation});
    if (leftovers.count)
        add_step(install, (struct install_step){.command = installer_removal(install, &leftovers)});
    for (const struct build *build = install->builds; build < install->builds + install->build_count; build++) {
        if (!request->cpu)
            add_rocm_steps(install, build);
        else if (build->url && !index && !installer_own_index(install))
            add_step(install,
                     (struct install_step){STEP_ATTEMPT, .requirements = build->requirements, .url = build->url});
        else
            add_step(install, (struct install_step){STEP_ORDINARY, .requirements = build->requirements, .url = index});
    }
    if (strings_contain(&request->names, "jupyter"))
        add_step(install, (struct install_step){STEP_ORDINARY, .url = index,
                                                .requirements = STRINGS(install->arena, "jupyterlab")});
}

int install_plan(struct install *install, const struct catalog *catalog, const struct machine *machine,
                 struct error *err)
{
    const struct install_request *request = &install->request;
    struct builds builds;

    install->findings = (struct findings){.arena = install->arena, .catalog = catalog};
    if (check_request(request, err) < 0 || find_installer(install, err) < 0 ||
        catalog_load_builds(install->arena, catalog, &builds, err) < 0 ||
        venv_find(install->arena, catalog, request->venv, request->python, install->env,
                  request->dry_run ? NULL : &install->findings, &install->venv, err) < 0)
        return -1;
    if (!request->cpu)
        find_targets(install, machine);
    choose_builds(install, &builds, machine);
    install->verdict = findings_first_error(&install->findings) ? VERDICT_FAIL : VERDICT_PASS;
    if (install->verdict == VERDICT_PASS)
        add_steps(install);
    return 0;
}

json_t *install_to_json(const struct install *install)
{
    json_t *object = must_have(json_object());
    json_t *builds = json_array();
    json_t *commands = json_array();

    for (const struct build *build = install->builds; build < install->builds + install->build_count; build++)
        json_array_append_new(builds, json_pack("{ss so so so}", "framework", build->framework, "version",
                                                json_from_text(build->version), "rocm", json_from_text(build->rocm),
                                                "why", json_from_text(build->why)));
    for (size_t i = 0; i < install->step_count; i++) {
        struct strings shown = installer_shown(install, &install->steps[i]);
        json_array_append_new(commands, json_from_strings(&shown));
    }
    json_put_text(object, "verdict", verdict_name(install->verdict));
    json_put(object, "findings", findings_to_json(&install->findings));
    json_put(object, "installed", json_boolean(install->installed));
    json_put_text(object, "environment", install->venv.folder);
    json_put(object, "gfx", json_from_strings(&install->gfx));
    json_put(object, "builds", builds);
    json_put(object, "commands", commands);
    return object;
}
