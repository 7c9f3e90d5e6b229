#include "machine/health.h"

#include "machine/kfd.h"
#include "machine/pci.h"

static void read_links(struct arena *arena, const struct root *root, const struct machine *machine,
                       const struct gpu *gpu, struct gpu_health *health)
{
    cleanup_arena struct arena scratch = {0};
    const char *node = arena_printf(&scratch, KFD_NODES "/%lld", (long long)gpu->kfd_node.value);
    const char *hive = text_field(arena, root_text(&scratch, root, node, "properties"), "hive_id", ' ');
    size_t count;
    const struct kfd_link *links = kfd_links(&scratch, root, gpu->kfd_node.value, &count);

    /* The first link is the one to the processor. */
    health->lacks_atomics = count && links[0].type == KFD_LINK_PCIE && links[0].flags & KFD_LINK_NO_ATOMICS;
    health->in_no_hive = text_equal(hive, "0");
    health->hive = health->in_no_hive ? NULL : hive;
    if (!health->hive || count == 0)
        return;
    health->xgmi_weights = arena_alloc(arena, machine->gpu_count, sizeof *health->xgmi_weights);
    for (const struct kfd_link *link = links; link < links + count; link++)
        for (size_t i = 0; link->type == KFD_LINK_XGMI && i < machine->gpu_count; i++)
            if (machine->gpus[i].kfd_node.known && machine->gpus[i].kfd_node.value == link->to)
                health->xgmi_weights[i] = number_of(link->weight.value);
}

static struct gpu_health read_device(struct arena *arena, const struct root *root, const struct machine *machine,
                                     const struct gpu *gpu)
{
    cleanup_arena struct arena scratch = {0};
    const char *folder = pci_folder(&scratch, gpu->pci_address);
    struct gpu_health health = {.sensors = sensors_read(arena, root, gpu)};

    if (!health.sensors.hung_reads)
        health.ecc = ecc_read(arena, root, gpu);
    if (health.sensors.power_cap.known)
        health.default_power_cap = gpu_default_power_cap(root, gpu);
    health.iommu_domain = root_label(arena, root, folder, "iommu_group/type");
    if (gpu->kfd_node.known)
        read_links(arena, root, machine, gpu, &health);
    return health;
}

bool gpu_is_judged(const struct machine *machine, size_t index)
{
    return machine->gpus[index].kfd_node.known || machine_has_lone_gpu(machine);
}

const struct health *health_read(struct arena *arena, const struct root *root, const struct machine *machine)
{
    struct health *health = ARENA_NEW(arena, struct health);

    health->gpus = arena_alloc(arena, machine->gpu_count, sizeof *health->gpus);
    for (size_t i = 0; i < machine->gpu_count && gpu_is_judged(machine, i); i++) {
        const struct gpu *gpu = &machine->gpus[i];

        health->gpus[i] = gpu->device == i ? read_device(arena, root, machine, gpu) : health->gpus[gpu->device];
    }
    health->processes = processes_read_compute(arena, root, machine);
    return health;
}
