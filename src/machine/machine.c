#include "machine/machine.h"

#include "machine/gpus.h"
#include "machine/manifest.h"
#include "machine/place.h"
#include "machine/visibility.h"

const char *machine_os_release(struct arena *arena, const struct root *root)
{
    const char *release = root_text(arena, root, "etc", "os-release");
    return release ? release : root_text(arena, root, "usr/lib", "os-release");
}

const struct machine *machine_read(struct arena *arena, const struct root *root, const struct catalog *catalog,
                                   const struct strings *env)
{
    struct machine *machine = ARENA_NEW(arena, struct machine);

    machine->saw_dev = root_has(root, "dev");
    machine->kfd = root_device(root, "dev/kfd");
    machine->dxg = root_device(root, "dev/dxg");
    machine->driver_version = root_label(arena, root, "sys/module/amdgpu", "version");
    machine->system_rocm = root_label(arena, root, "opt/rocm/.info", "version");
    machine->kernel = root_label(arena, root, "proc/sys/kernel", "osrelease");
    machine->os = text_field(arena, machine_os_release(arena, root), "PRETTY_NAME", '=');
    machine->variables = manifest_variables(arena, env);
    gpus_find(arena, root, catalog, machine);
    place_find(root, env, machine);
    /* A tree with a container's mark and a driver was not cut down to sysfs, so the nodes that it lacks are absent. */
    machine->saw_dev |= machine->container && machine->driver_version;
    visibility_apply(machine, env);
    return machine;
}

bool machine_has_lone_gpu(const struct machine *machine)
{
    return !machine->saw_kfd && machine->gpu_count == 1 && text_equal(machine->gpus[0].driver, "amdgpu");
}

const struct gpu *machine_gpu_by_hip_index(const struct machine *machine, int64_t index)
{
    for (size_t i = 0; i < machine->gpu_count; i++)
        if (machine->gpus[i].hip_index.known && machine->gpus[i].hip_index.value == index)
            return &machine->gpus[i];
    return NULL;
}

const struct gpu **machine_usable_gpus(struct arena *arena, const struct machine *machine, size_t *count)
{
    const struct gpu **usable = NULL;
    const struct gpu *gpu;
    bool any_discrete = false;

    for (int64_t i = 0; (gpu = machine_gpu_by_hip_index(machine, i)); i++)
        any_discrete |= !gpu->integrated;

    *count = 0;
    for (int64_t i = 0; (gpu = machine_gpu_by_hip_index(machine, i)); i++)
        if (!gpu->integrated || !any_discrete)
            *ARENA_APPEND(arena, usable, *count) = gpu;
    return usable;
}
