/* The order of the rules about one node, and what they share. */
#include "diagnose/subject.h"

#include "base/env.h"

enum {
    ON_LINUX = 1,
    ON_WSL2 = 2,
    ON_ANY_GPU = ON_LINUX | ON_WSL2,
    IN_REHEARSAL = 4,
    /* A job may never load what the rule faults, and its checks will soon know better; so there it only warns. */
    LENIENT = 8,
};

struct rule {
    int where;
    void (*check)(const struct subject *subject, struct findings *out);
};

const char *gpu_label(struct arena *arena, const struct gpu *gpu)
{
    return arena_printf(arena, "%s at %s", text_or(gpu->name, text_or(gpu->pci_id, "an AMD GPU")),
                        text_or(gpu->pci_address, "an unknown address"));
}

const char *variable_of(const struct subject *subject, const char *name)
{
    return text_or(env_get(&subject->node->variables, name), env_get(&subject->facts->added_variables, name));
}

int64_t threshold(const struct findings *out, const char *name)
{
    const char *value = catalog_threshold(out->catalog, name);
    return value ? number_or(parse_number(value, 10), parse_size(value)).value : 0;
}

const char *on_the_host(const struct findings *out, const char *fix)
{
    if (out->places & (PLACE_KUBERNETES | PLACE_SLURM))
        return arena_printf(out->arena, "For the cluster's administrator, on this node: %s", fix);
    return out->places & PLACE_CONTAINER ? arena_printf(out->arena, "On the host, not in the container: %s", fix) : fix;
}

static void check_torch(const struct subject *subject, struct findings *out)
{
    check_stack(subject->facts, subject->node, out);
}

static const struct rule way_to_the_gpus[] = {
    {ON_LINUX, check_hardware},
    {ON_LINUX, check_driver},
    {ON_LINUX, check_devices_present},
    {ON_WSL2, check_dxg},
    {ON_ANY_GPU, check_permissions},
    {ON_LINUX, check_count},
    {ON_LINUX, check_masks},
    {ON_ANY_GPU, check_uncounted_masks},
    {ON_ANY_GPU, check_override},
    {ON_LINUX, check_models},
    {0},
};

static const struct rule software[] = {
    {ON_ANY_GPU | IN_REHEARSAL, check_torch},
    {ON_WSL2 | LENIENT, check_wsl_runtime},
    {ON_LINUX, check_driver_release},
    {ON_ANY_GPU | LENIENT, check_linkage},
    {ON_LINUX, check_targets},
    {ON_ANY_GPU | LENIENT, check_packages},
    {0},
};

/* What will be slow, or hang, or fail later. None of these follows from another. */
static const struct rule later[] = {
    {ON_LINUX, check_health},
    {ON_LINUX, check_kernel_log},
    {ON_ANY_GPU | IN_REHEARSAL, check_interfaces},
    {ON_LINUX, check_integrated},
    {ON_ANY_GPU, check_memory},
    {ON_LINUX, check_iommu},
    {ON_LINUX, check_numa_balancing},
    {ON_LINUX, check_rccl},
    {ON_LINUX, check_rdma},
    {ON_ANY_GPU, check_workbench},
    {ON_ANY_GPU, check_harmful_settings},
    {ON_LINUX, check_excess_rights},
    {0},
};

static struct subject subject_of(struct arena *arena, const struct facts *facts, const struct node_facts *node)
{
    static const struct setup unread = {0};
    struct subject subject = {facts, node, node->machine, node->setup ? node->setup : &unread,
                              .has_job = facts->contents != NULL};

    subject.gpus = machine_usable_gpus(arena, node->machine, &subject.gpu_count);
    if (machine_has_lone_gpu(node->machine))
        *ARENA_APPEND(arena, subject.gpus, subject.gpu_count) = node->machine->gpus;
    if (subject.has_job && subject.gpu_count > (size_t)facts->gpus)
        subject.gpu_count = (size_t)facts->gpus;
    subject.several_nodes = !subject.has_job || job_nodes(facts->job) > 1;
    subject.several_ranks = subject.has_job ? facts->gpus > 1 || subject.several_nodes : subject.gpu_count > 1;
    return subject;
}

/* Adds what the rules find. In a chain, none runs after one has found an error. Returns whether one did. */
static bool apply(const struct subject *subject, const struct rule *rules, bool chain, struct findings *out)
{
    int where = subject->machine->places & PLACE_WSL2 ? ON_WSL2 : ON_LINUX;
    bool broken = false;

    for (const struct rule *rule = rules; rule->check && !(chain && broken); rule++) {
        struct findings found = {.arena = out->arena, .catalog = out->catalog, .places = subject->machine->places};

        if (rule->where & (subject->facts->cpu ? IN_REHEARSAL : where))
            rule->check(subject, &found);
        /* `doctor` names one error, the first. */
        if (subject->has_job ? rule->where & LENIENT : findings_first_error(out) != NULL)
            findings_soften(&found, 0);
        else if (!subject->has_job)
            findings_soften(&found, 1);
        broken |= findings_first_error(&found) != NULL;
        findings_extend(out, &found);
    }
    return broken;
}

void check_machine(const struct facts *facts, const struct node_facts *node, struct findings *out)
{
    const struct subject subject = subject_of(out->arena, facts, node);

    apply(&subject, way_to_the_gpus, true, out);
}

void check_node(const struct facts *facts, const struct node_facts *node, struct findings *out)
{
    const struct subject subject = subject_of(out->arena, facts, node);
    const struct machine *machine = node->machine;
    bool has_gpus =
        machine->dxg.present || subject.gpu_count || (machine->gpu_count && machine->gpus[0].kfd_node.known);

    /* Whatever keeps the GPUs away, the wrong PyTorch is a fault of its own. */
    if (apply(&subject, way_to_the_gpus, true, out))
        apply(&subject, (const struct rule[]){software[0], {0}}, true, out);
    else
        apply(&subject, software, true, out);
    if (has_gpus || facts->cpu)
        apply(&subject, later, false, out);
}
