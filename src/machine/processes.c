#include "machine/processes.h"

#include "base/env.h"
#include "machine/kfd.h"

#include <stdlib.h>

/* The kernel gives the first pid namespace this number, always. */
#define HOST_PID_NAMESPACE "pid:[4026531836]"

static bool sees_host_pids(struct arena *arena, const struct root *root, const struct machine *machine)
{
    const char *namespace = root_link(arena, root, "proc/self/ns/pid");
    return namespace ? text_equal(namespace, HOST_PID_NAMESPACE) : !machine->container;
}

static const char *read_name(struct arena *arena, const struct root *root, const char *pid)
{
    return root_text(arena, root, arena_printf(arena, "proc/%s", pid), "comm");
}

/* No name is better than another process's. One whose descriptors we can see must have /dev/kfd among them. */
static const char *read_compute_name(struct arena *arena, const struct root *root, const char *pid)
{
    bool listed;
    struct strings kfd = root_links_to(arena, root, arena_printf(arena, "proc/%s/fd", pid), "/dev/kfd", &listed);

    return listed && kfd.count == 0 ? NULL : read_name(arena, root, pid);
}

static struct strings gpus_with_queues(struct arena *arena, const struct root *root, const char *folder)
{
    const char *queues = arena_printf(arena, "%s/queues", folder);
    struct strings names = root_list(arena, root, queues);
    struct strings ids = {0};

    for (size_t i = 0; i < names.count; i++)
        strings_add(arena, &ids, root_text(arena, root, queues, arena_printf(arena, "%s/gpuid", names.items[i])));
    return ids;
}

/* A process has a file for every GPU that it may open. It uses those where it has memory or a queue. */
static void read_compute_process(struct arena *arena, const struct root *root, const struct machine *machine,
                                 const char *pid, bool named, struct gpu_processes *found)
{
    cleanup_arena struct arena scratch = {0};
    const char *folder = arena_printf(&scratch, KFD_PROCESSES "/%s", pid);
    struct strings queued = gpus_with_queues(&scratch, root, folder);
    const char *name = named ? arena_strdup(arena, read_compute_name(&scratch, root, pid)) : NULL;

    for (size_t i = 0; i < machine->gpu_count; i++) {
        if (!machine->gpus[i].kfd_id.known)
            continue;

        const char *id = arena_printf(&scratch, "%lld", (long long)machine->gpus[i].kfd_id.value);
        const char *text = root_text(&scratch, root, folder, arena_printf(&scratch, "vram_%s", id));
        struct number vram = number_within(parse_number(text, 10), 0, MOST_MEMORY);
        if (vram.value > 0 || strings_contain(&queued, id))
            *ARENA_APPEND(arena, found->items, found->count) =
                (struct gpu_process){i, parse_number(pid, 10).value, name, vram, .graphics = false};
    }
}

struct gpu_processes processes_read_compute(struct arena *arena, const struct root *root, const struct machine *machine)
{
    cleanup_arena struct arena scratch = {0};
    struct gpu_processes found = {.known = root_has(root, KFD_PROCESSES)};
    struct strings pids = root_list(&scratch, root, KFD_PROCESSES);
    bool named = pids.count && sees_host_pids(&scratch, root, machine);

    for (size_t i = 0; i < pids.count; i++)
        if (parse_number(pids.items[i], 10).known)
            read_compute_process(arena, root, machine, pids.items[i], named, &found);
    return found;
}

static size_t gpu_of_client(struct arena *arena, const struct machine *machine, const char *info)
{
    const char *address = text_field(arena, info, "drm-pdev", ':');
    size_t gpu = 0;

    while (gpu < machine->gpu_count && !(address && text_equal(machine->gpus[gpu].pci_address, address)))
        gpu++;
    return gpu;
}

static void read_graphics_process(struct arena *arena, const struct root *root, const struct machine *machine,
                                  const char *pid, struct gpu_processes *found)
{
    cleanup_arena struct arena scratch = {0};
    bool listed;
    struct strings links =
        root_links_to(&scratch, root, arena_printf(&scratch, "proc/%s/fd", pid), "/dev/dri/", &listed);
    int64_t *held = arena_alloc(&scratch, links.count ? machine->gpu_count : 0, sizeof *held);
    struct strings clients = {0};

    for (size_t i = 0; i < links.count; i++) {
        const char *info = root_text(&scratch, root, arena_printf(&scratch, "proc/%s/fdinfo", pid),
                                     env_name(&scratch, links.items[i]));
        const char *size = text_or(text_field(&scratch, info, "drm-memory-vram", ':'),
                                   text_field(&scratch, info, "drm-resident-vram", ':'));
        size_t gpu = gpu_of_client(&scratch, machine, info);
        const char *client =
            arena_printf(&scratch, "%zu %s", gpu, text_or(text_field(&scratch, info, "drm-client-id", ':'), ""));

        /* Several descriptors can share one client, and each repeats its figures. */
        if (gpu == machine->gpu_count || !size || strings_contain(&clients, client))
            continue;
        strings_add(&scratch, &clients, client);
        held[gpu] += number_within(parse_size(size), 0, MOST_MEMORY).value;
    }
    for (size_t gpu = 0; clients.count && gpu < machine->gpu_count; gpu++)
        if (held[gpu] > 0)
            *ARENA_APPEND(arena, found->items, found->count) = (struct gpu_process){
                gpu, parse_number(pid, 10).value, read_name(arena, root, pid), number_of(held[gpu]), .graphics = true};
}

static bool can_draw(const struct machine *machine)
{
    for (size_t i = 0; i < machine->gpu_count; i++)
        if (!machine->gpus[i].compute_only)
            return true;
    return false;
}

struct gpu_processes processes_read_graphics(struct arena *arena, const struct root *root,
                                             const struct machine *machine)
{
    cleanup_arena struct arena scratch = {0};
    struct gpu_processes found = {0};

    /* In a container a process would be listed twice: here by its own id, and in KFD by the host's. */
    if (!can_draw(machine) || !sees_host_pids(&scratch, root, machine))
        return found;

    struct strings pids = root_list(&scratch, root, "proc");
    for (size_t i = 0; i < pids.count; i++)
        if (parse_number(pids.items[i], 10).known)
            read_graphics_process(arena, root, machine, pids.items[i], &found);
    found.known = found.count > 0;
    return found;
}

static int compare_processes(const void *first, const void *second)
{
    const struct gpu_process *a = first;
    const struct gpu_process *b = second;

    if (a->vram_bytes.value != b->vram_bytes.value)
        return a->vram_bytes.value < b->vram_bytes.value ? 1 : -1;
    if (a->pid != b->pid)
        return a->pid < b->pid ? -1 : 1;
    return (a->gpu > b->gpu) - (a->gpu < b->gpu);
}

/* DRM and KFD may count the same memory, so a process that computes on a device is not listed there again. */
static bool computes_there(const struct machine *machine, const struct gpu_processes *compute,
                           const struct gpu_process *process)
{
    for (size_t i = 0; i < compute->count; i++)
        if (compute->items[i].pid == process->pid && machine->gpus[compute->items[i].gpu].device == process->gpu)
            return true;
    return false;
}

struct gpu_processes processes_merge(struct arena *arena, const struct machine *machine,
                                     const struct gpu_processes *compute, const struct gpu_processes *graphics)
{
    struct gpu_processes all = {.known = compute->known || graphics->known};

    for (size_t i = 0; i < compute->count; i++)
        *ARENA_APPEND(arena, all.items, all.count) = compute->items[i];
    for (size_t i = 0; i < graphics->count; i++)
        if (!computes_there(machine, compute, &graphics->items[i]))
            *ARENA_APPEND(arena, all.items, all.count) = graphics->items[i];
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, compare_processes);
    return all;
}
