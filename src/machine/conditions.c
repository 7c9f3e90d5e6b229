#include "machine/conditions.h"

#include "machine/pci.h"

#include <stdlib.h>
#include <string.h>

#define LINK_FILES "current_link_speed", "current_link_width", "max_link_speed", "max_link_width"

enum { MOST_MEGAHERTZ = 50000 };

const char *const conditions_host_files[] = {
    "proc/meminfo",
    "proc/sys/kernel/numa_balancing",
    "sys/devices/system/node/online",
    NULL,
};

const char *const conditions_gpu_files[] = {
    "hwmon/*/freq[12]_input",
    "hwmon/*/temp2_input",
    "hwmon/*/temp2_crit",
    "hwmon/*/power1_cap",
    "hwmon/*/power1_cap_default",
    "pp_dpm_[sm]clk",
    "power_dpm_force_performance_level",
    "gpu_metrics",
    "mem_info_vram_used",
    "pcie_replay_count",
    "local_cpulist",
    LINK_FILES,
    NULL,
};

const char *const conditions_bridge_files[] = {"vendor", LINK_FILES, NULL};

/* Of lines like "2: 2100Mhz", the greatest. */
static struct number top_level(struct arena *arena, const char *levels)
{
    struct strings lines = text_split(arena, levels, '\n');
    struct number top = {0};

    for (size_t i = 0; i < lines.count; i++) {
        const char *colon = strchr(lines.items[i], ':');
        long megahertz = colon ? strtol(colon + 1, NULL, 10) : 0;

        if (megahertz > 0 && megahertz < MOST_MEGAHERTZ && megahertz * 1000000LL > top.value)
            top = number_of(megahertz * 1000000LL);
    }
    return top;
}

static struct gpu_conditions read_gpu(struct arena *arena, const struct root *idle, const struct root *loaded,
                                      const struct gpu *gpu)
{
    cleanup_arena struct arena scratch = {0};
    const char *folder = pci_folder(&scratch, gpu->pci_address);
    struct strings ancestry = pci_ancestry(&scratch, loaded, gpu->pci_address);
    struct gpu_conditions conditions = {
        .idle = sensors_read(arena, idle, gpu),
        .loaded = sensors_read(arena, loaded, gpu),
        .top_shader_clock = top_level(&scratch, root_text(&scratch, loaded, folder, "pp_dpm_sclk")),
        .default_power_cap = gpu_default_power_cap(loaded, gpu),
        .root_port = ancestry.count > 2 ? arena_strdup(arena, ancestry.items[1]) : NULL,
        .cpus = root_label(arena, loaded, folder, "local_cpulist"),
    };

    sensors_compare(&conditions.loaded, &conditions.idle);
    return conditions;
}

static struct number meminfo_bytes(struct arena *arena, const char *meminfo, const char *key)
{
    return parse_size(text_or(text_field(arena, meminfo, key, ':'), ""));
}

const struct conditions *conditions_read(struct arena *arena, const struct root *idle, const struct root *loaded,
                                         const struct machine *machine)
{
    cleanup_arena struct arena scratch = {0};
    struct conditions *conditions = ARENA_NEW(arena, struct conditions);
    const char *meminfo = root_text(&scratch, idle, "proc", "meminfo");
    const char *numa_nodes = text_or(root_text(&scratch, idle, "sys/devices/system/node", "online"), "");

    conditions->memory_total = meminfo_bytes(&scratch, meminfo, "MemTotal");
    conditions->memory_available = meminfo_bytes(&scratch, meminfo, "MemAvailable");
    conditions->numa_balancing = strpbrk(numa_nodes, ",-") &&
                                 parse_number(root_text(&scratch, idle, "proc/sys/kernel", "numa_balancing"), 10).value;
    conditions->gpus = arena_alloc(arena, machine->gpu_count, sizeof *conditions->gpus);
    for (size_t i = 0; i < machine->gpu_count; i++) {
        const struct gpu *gpu = &machine->gpus[i];
        conditions->gpus[i] = gpu->device == i ? read_gpu(arena, idle, loaded, gpu) : conditions->gpus[gpu->device];
    }
    return conditions;
}

bool cpu_list_has(const char *list, int64_t cpu)
{
    for (char *end = NULL; list; list = *end == ',' ? end + 1 : NULL) {
        long first = strtol(list, &end, 10);
        long last = *end == '-' ? strtol(end + 1, &end, 10) : first;

        if (cpu >= first && cpu <= last)
            return true;
    }
    return false;
}
