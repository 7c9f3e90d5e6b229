/* The verdict on a machine with no job in mind, and what it could not rest on. */
#include "diagnose/subject.h"

#include <errno.h>
#include <string.h>

void add_gap(struct findings *out, const char *what, const char *why)
{
    finding_cite(findings_add(out, "not-checked", "some things were not checked"), "%s: %s", what, why);
}

static const char *why_no_kernel_log(int refusal)
{
    if (refusal == EPERM || refusal == EACCES)
        return "this user may not read /dev/kmsg; run this with sudo to include it";
    return refusal == ENOENT ? "there is no /dev/kmsg here" : strerror(refusal);
}

static void add_gpu_gaps(const struct node_facts *node, struct findings *out)
{
    const struct machine *machine = node->machine;
    bool instinct = false;

    for (size_t i = 0; node->health && i < machine->gpu_count && gpu_is_judged(machine, i); i++) {
        const struct gpu_health *health = &node->health->gpus[i];

        instinct |= machine->gpus[i].compute_only;
        if (health->sensors.asleep)
            add_gap(out, "links, clocks and error counts", "a GPU is asleep, and was not woken");
        else if (!health->sensors.link_width.known && !health->sensors.performance_level)
            add_gap(out, "PCIe links and clocks", "sysfs does not show them");
        if (!health->sensors.asleep && machine->gpus[i].compute_only && !health->ecc.total.uncorrectable.known)
            add_gap(out, "ECC errors", "the driver gives no counts");
    }
    if (instinct && !node->setup->saw_boot_line)
        add_gap(out, "the IOMMU's mode", "/proc/cmdline could not be read");
    if (instinct && !node->setup->numa_balancing.known)
        add_gap(out, "NUMA balancing", "the kernel does not show the setting");
    if (node->kernel_log.refusal)
        add_gap(out, "the kernel log", why_no_kernel_log(node->kernel_log.refusal));
}

/* Beside an error these would be noise: nobody takes that verdict to mean that all else is well. */
static void add_gaps(const struct node_facts *node, struct findings *out)
{
    const struct machine *machine = node->machine;
    const struct stack *stack = &node->stack;

    if (machine->places & PLACE_WSL2)
        add_gap(out, "the GPU's maker, model and state",
                "under WSL2 only a running program can ask; `rocready verify` does");
    else if (!machine_was_seen(machine))
        add_gap(out, "the GPUs", "the machine shows neither PCI nor KFD devices");
    else if (!machine->saw_kfd)
        add_gap(out, "the driver's compute side", "there is no /sys/class/kfd to read");
    if (machine_was_seen(machine) && !machine->saw_dev)
        add_gap(out, "the device nodes and their permissions", "there is no /dev to read");
    if (stack->torch.build == TORCH_UNKNOWN)
        add_gap(out, "PyTorch",
                stack->python ? "the files do not tell which one would be imported"
                              : "no environment came with this machine; name one with --python");
    else if (!node->scan)
        add_gap(out, "PyTorch's libraries and their targets", "a snapshot does not hold them");
    if (!node->setup || !machine_was_seen(machine))
        return;
    if (machine->places & PLACE_WSL2 && !node->setup->wsl.saw_libraries)
        add_gap(out, "WSL's libraries", "there is no /usr/lib to read");
    if (!node->setup->saw_mounts)
        add_gap(out, "/dev/shm", "/proc/mounts could not be read");
    if (node->setup->network.port_count && !node->setup->memlock_bytes.known)
        add_gap(out, "the limit on locked memory", "/proc/self/limits could not be read");
    add_gpu_gaps(node, out);
}

enum verdict diagnose_machine(const struct node_facts *node, struct findings *out)
{
    const struct facts facts = {.job = &(struct job){0}, .verify = true, .gpus = 1, .surveyed = node};

    out->places = node->machine->places;
    check_node(&facts, node, out);
    if (findings_first_error(out))
        return VERDICT_FAIL;
    add_gaps(node, out);
    return machine_was_seen(node->machine) ? VERDICT_PASS : VERDICT_UNKNOWN;
}
