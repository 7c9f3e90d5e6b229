/* The way from the hardware to the GPUs that are asked for. */
#include "diagnose/subject.h"

#include "machine/visibility.h"

#include <errno.h>

bool machine_was_seen(const struct machine *machine)
{
    return machine->saw_pci || machine->saw_kfd || machine->dxg.present;
}

void check_hardware(const struct subject *subject, struct findings *out)
{
    const struct machine *machine = subject->machine;

    /* With /dev/kfd but no sysfs, as in some sandboxes, only PyTorch can tell. */
    if (machine->gpu_count || machine->denied_nodes || (machine->kfd.present && !machine_was_seen(machine)))
        return;
    if (!machine_was_seen(machine) && !machine->saw_dev)
        return;

    struct finding *finding = findings_add(out, "no-amd-gpu", "this machine has no AMD GPU");
    finding_cite(finding, "none is on PCI or in /sys/class/kfd, and there is no /dev/dxg");
    if (machine->other_gpus.count)
        finding_cite(finding, "its GPUs are made by %s", strings_join(out->arena, &machine->other_gpus, " and "));
}

void check_devices_present(const struct subject *subject, struct findings *out)
{
    const struct machine *machine = subject->machine;

    for (size_t i = 0; i < machine->gpu_count; i++)
        if (visibility_is_reachable(machine, &machine->gpus[i]) && machine->kfd.refusal != EPERM)
            return;
    /* Without KFD's files, as in a sandbox, only a missing /dev/kfd tells. */
    if (!machine->saw_kfd && (!machine->gpu_count || !machine->saw_dev || machine->kfd.present))
        return;

    struct finding *finding =
        findings_add(out, "device-not-passed", "the machine has AMD GPUs, but none was passed in here");
    if (!machine->kfd.present || machine->kfd.refusal)
        finding_cite(finding, "/dev/kfd %s",
                     machine->kfd.present ? "is not on the allowed device list" : "does not exist");
    else
        finding_cite(finding, "no GPU's /dev/dri/renderD* exists and is on the allowed device list");
    if (!out->places)
        finding->fix =
            arena_printf(out->arena,
                         "%s On a host, they are made when the driver loads: reboot, and if they are still missing, "
                         "read `sudo dmesg | grep -iE 'amdgpu|kfd'`.",
                         finding->fix);
}

static void check_access(const char *path, const struct device_node *device, struct strings *groups,
                         struct findings *out)
{
    if (device->refusal != EACCES)
        return;
    finding_cite(findings_add(out, "device-permission", "this user may not open the GPU devices"),
                 "%s belongs to group %lld", path, (long long)device->group.value);
    strings_add(out->arena, groups, arena_printf(out->arena, "%lld", (long long)device->group.value));
}

/* NULL where the place's own fix says it all. In a user namespace, a group that is not mapped shows as 65534. */
static const char *fix_for_groups(const struct findings *out, const struct strings *groups)
{
    if (groups->count == 0 || strings_contain(groups, "65534"))
        return NULL;
    if (strings_contain(groups, "0"))
        return out->places
                   ? NULL
                   : "No group may use them. Put `SUBSYSTEM==\"kfd\", GROUP=\"render\", MODE=\"0660\"` in a file in "
                     "/etc/udev/rules.d, run `sudo usermod -aG render,video $USER`, and reboot.";
    if (out->places & PLACE_KUBERNETES)
        return arena_printf(out->arena, "Add `supplementalGroups: [%s]` to the pod's securityContext.",
                            strings_join(out->arena, groups, ", "));
    if (out->places & PLACE_DOCKER)
        return arena_printf(out->arena,
                            "Start the container with `--group-add %s`. A group's name would be looked up in the "
                            "image, so use the number.",
                            strings_join(out->arena, groups, " --group-add "));
    return NULL;
}

/* One render node that will not open fails the whole runtime, even if the job would not use that GPU. */
void check_permissions(const struct subject *subject, struct findings *out)
{
    const struct machine *machine = subject->machine;
    struct strings groups = {0};

    check_access("/dev/kfd", &machine->kfd, &groups, out);
    if (machine->places & PLACE_WSL2)
        check_access("/dev/dxg", &machine->dxg, &groups, out);
    for (size_t i = 0; i < machine->gpu_count; i++)
        check_access(machine->gpus[i].render_node, &machine->gpus[i].render, &groups, out);
    strings_sort_unique(&groups);
    if (out->count)
        out->items[0]->fix = text_or(fix_for_groups(out, &groups), out->items[0]->fix);
}

/* By this variable, or with NULL by any. */
static size_t count_hidden(const struct machine *machine, const char *variable)
{
    size_t count = 0;

    for (const struct gpu *gpu = machine->gpus; gpu < machine->gpus + machine->gpu_count; gpu++)
        count += gpu->hidden_by && (!variable || text_equal(gpu->hidden_by, variable));
    return count;
}

void check_count(const struct subject *subject, struct findings *out)
{
    const struct machine *machine = subject->machine;
    size_t asked = (size_t)subject->facts->gpus;
    size_t usable;
    size_t hidden = count_hidden(machine, NULL);

    machine_usable_gpus(out->arena, machine, &usable);
    if (!machine->saw_kfd || usable >= asked)
        return;

    struct finding *finding =
        findings_add(out, usable + hidden >= asked ? "visible-devices-conflict" : "not-enough-gpus", "%s",
                     subject->has_job ? arena_printf(out->arena, "the job needs %zu GPU%s, but %zu %s visible", asked,
                                                     text_plural((long long)asked), usable, usable == 1 ? "is" : "are")
                                      : "the visibility variables leave no GPU");
    for (size_t i = 0; i < machine->gpu_count; i++) {
        const struct gpu *gpu = &machine->gpus[i];

        if (gpu->hidden_by)
            finding_cite(finding, "%s='%s' hides %zu of the %zu", gpu->hidden_by,
                         text_or(variable_of(subject, gpu->hidden_by), ""), count_hidden(machine, gpu->hidden_by),
                         machine->gpu_count);
        else if (!gpu->hip_index.known)
            finding_cite(finding, "%s cannot be reached from here", gpu_label(out->arena, gpu));
        else if (gpu->integrated && usable < machine->gpu_count)
            finding_cite(finding, "%s is integrated, and is not used beside a discrete GPU",
                         gpu_label(out->arena, gpu));
    }
}

void check_gpu_model(const struct facts *facts, const char *name, struct findings *out)
{
    const char *model = facts->job->gpu_model;

    if (model && name && !gpu_name_has_model(out->arena, name, model))
        findings_add(out, "wrong-gpu-model", "the job asks for %s, but the GPU is %s", model, name);
}

void check_models(const struct subject *subject, struct findings *out)
{
    for (size_t i = 0; i < subject->gpu_count; i++)
        check_gpu_model(subject->facts, subject->gpus[i]->name_is_vague ? NULL : subject->gpus[i]->name, out);
}
