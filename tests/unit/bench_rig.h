/* Made-up AMD machines, and the way from their timings and sensors to a judgement, for test_bench.c. */
#pragma once

#include "unit.h"

#include "base/env.h"
#include "base/json.h"
#include "diagnose/rules.h"
#include "run/bench.h"

#include <string.h>
#include <sys/param.h>

enum { MOST_NODES = 128, MI300X = 0x74a1, MI308X = 0x74a2, NAVI31 = 0x744c };

struct shape {
    int nodes, devices, partitions, pci_id, units; /* a zero is a healthy node of whole MI300Xs */
    const char *revision;
};

static struct rig {
    struct catalog catalog;
    struct job job;
    struct bench_facts bench;
    struct facts facts;
    struct strings files[MOST_NODES]; /* as PATH=text; what is read under load begins with "loaded/" */
    struct findings findings;
    json_t *record;
} rig;

static void put(int node, const char *path, const char *text)
{
    env_set(memory, &rig.files[node], path, text);
}

static void put_gpu(int device, const char *name, const char *text)
{
    put(0, arena_printf(memory, "sys/bus/pci/devices/0000:%02x:00.0/%s", 16 + device, name), text);
}

static void put_loaded(int device, const char *name, const char *text)
{
    put(0, arena_printf(memory, "loaded/sys/bus/pci/devices/0000:%02x:00.0/%s", 16 + device, name), text);
}

static void hang_from(int device, int port)
{
    put(0, arena_printf(memory, "sys/bus/pci/devices/0000:%02x:00.0", 16 + device),
        arena_printf(memory, "../../../devices/pci0000:00/0000:00:%02x.1/0000:%02x:00.0", port, 16 + device));
}

static void add_device(int node, int device, const struct shape *shape)
{
    static const char *const healthy[][2] = {
        {"mem_info_vram_total", "206158430208"},
        {"mem_info_vram_used", "900000000"},
        {"power_dpm_force_performance_level", "auto"},
        {"pp_dpm_sclk", "S: 95Mhz\n0: 500Mhz\n1: 1400Mhz *\n2: 2100Mhz"},
        {"hwmon/hwmon1/freq1_input", "1400000000"},
        {"hwmon/hwmon1/freq2_input", "1300000000"},
        {"hwmon/hwmon1/temp2_input", "75000"},
        {"hwmon/hwmon1/temp2_crit", "100000"},
        {"hwmon/hwmon1/power1_cap", "750000000"},
        {"hwmon/hwmon1/power1_cap_default", "750000000"},
        {"current_link_speed", "32.0 GT/s PCIe"},
        {"max_link_speed", "32.0 GT/s PCIe"},
        {"current_link_width", "16"},
        {"max_link_width", "16"},
        {"pcie_replay_count", "3"},
        {"local_cpulist", "0-47,96-143"},
    };
    const char *folder = arena_printf(memory, "sys/bus/pci/devices/0000:%02x:00.0", 16 + device);

    for (size_t i = 0; i < COUNT_OF(healthy); i++)
        put(node, arena_printf(memory, "%s/%s", folder, healthy[i][0]), healthy[i][1]);
    put(node, arena_printf(memory, "%s/revision", folder), text_or(shape->revision, "0x00"));
    for (int i = 0; i < shape->partitions; i++)
        put(node,
            arena_printf(memory, "sys/class/kfd/kfd/topology/nodes/%d/properties", device * shape->partitions + i),
            arena_printf(memory,
                         "simd_count %d\nsimd_per_cu 4\nvendor_id 4098\ndevice_id %d\nlocation_id %d\ndomain 0\n"
                         "unique_id %d\ngfx_target_version 90402",
                         4 * shape->units / shape->partitions, shape->pci_id, (16 + device) << 8 | i,
                         1 + node * 100 + device));
}

/* What earlier runs on the rig left is kept, until the test ends. */
static void build(struct shape shape)
{
    const struct bench_facts earlier = rig.bench;
    struct error err;

    shape = (struct shape){MAX(shape.nodes, 1),
                           MAX(shape.devices, 1),
                           MAX(shape.partitions, 1),
                           shape.pci_id ? shape.pci_id : MI300X,
                           shape.units ? shape.units : 304,
                           shape.revision};
    json_decref(rig.record);
    rig = (struct rig){.job.nodes = number_of(shape.nodes), .bench = earlier};
    rig.catalog = load_catalog();
    assert_int_equal(benchmarks_load(memory, &rig.catalog, &rig.bench.planned, &err), 0);
    rig.facts = (struct facts){.job = &rig.job, .bench = &rig.bench, .gpus = shape.devices * shape.partitions};
    rig.facts.nodes = arena_alloc(memory, (size_t)shape.nodes, sizeof(struct node_facts));
    for (int node = 0; node < shape.nodes; node++) {
        rig.facts.nodes[node] = (struct node_facts){
            .host = arena_printf(memory, "gpu-%d", node),
            .stack.torch.version = "2.10.0+rocm7.2",
            .checks = arena_alloc(memory, (size_t)rig.facts.gpus, sizeof(struct gpu_check)),
        };
        put(node, "proc/meminfo", "MemTotal:       1073741824 kB\nMemAvailable:    805306368 kB");
        put(node, "sys/devices/system/node/online", "0-1");
        for (int device = 0; device < shape.devices; device++)
            add_device(node, device, &shape);
    }
}

static int forget(UNUSED void **state)
{
    json_decref(rig.record);
    rig = (struct rig){0};
    return 0;
}

static void report(int rank, const char *name, const char *values)
{
    struct gpu_check *check = &rig.facts.nodes[rank / rig.facts.gpus].checks[rank % rig.facts.gpus];
    const char *step = arena_printf(memory, "%s speed", name);
    struct step_result *result = (struct step_result *)step_result_of(check, step);

    if (!result)
        result = ARENA_APPEND(memory, check->steps, check->step_count);
    *result = (struct step_result){.name = step, .values = values};
}

/* Samples of which `rate` is the median, between half and twice that. `more` is further keys. */
static void timed_with(int rank, const char *name, double rate, const char *more)
{
    report(rank, name,
           arena_printf(memory, "{\"size\":8192,\"work\":%.0f,\"seconds\":[2,1,0.5,1.25,0.8],\"processor\":5%s}",
                        rate * (text_starts(name, "matmul") ? 1e12 : 1e9), more));
}

static void timed(int rank, const char *name, double rate)
{
    timed_with(rank, name, rate, "");
}

static void all_timed(const char *name, double rate)
{
    for (int rank = 0; rank < job_nodes(&rig.job) * rig.facts.gpus; rank++)
        timed(rank, name, rate);
}

static struct root root_of(int node, bool loaded)
{
    struct root root = ROOT_IN_MEMORY;
    struct strings files = {0};

    env_merge(memory, &files, &rig.files[node]);
    for (size_t i = 0; loaded && i < rig.files[node].count; i++) {
        const char *entry = text_after(rig.files[node].items[i], "loaded/");

        if (entry)
            env_set(memory, &files, env_name(memory, entry), env_value(entry));
    }
    for (size_t i = 0; i < files.count; i++) {
        const char *text = env_value(files.items[i]);

        gathered_add(memory, &root.files,
                     (struct gathered_file){env_name(memory, files.items[i]),
                                            text_starts(text, "../") ? GATHERED_NAMED : GATHERED_FILE, text,
                                            strlen(text)});
    }
    gathered_sort(&root.files);
    return root;
}

/* Returns the causes, and adds the run to the rig's past. */
static const char *judge(void)
{
    struct strings causes = {0};

    bench_read_results(memory, &rig.facts);
    for (int i = 0; i < job_nodes(&rig.job); i++) {
        struct node_facts *node = &rig.facts.nodes[i];
        struct topology *topology = ARENA_NEW(memory, struct topology);
        const struct root idle = root_of(i, false);
        const struct root loaded = root_of(i, true);

        node->machine = machine_read(memory, &idle, &rig.catalog, &node->variables);
        *topology = topology_read(memory, &idle, node->machine);
        node->topology = topology;
        node->bench.conditions = conditions_read(memory, &idle, &loaded, node->machine);
    }
    rig.findings = (struct findings){.arena = memory, .catalog = &rig.catalog};
    check_benchmarks(&rig.facts, &rig.findings);
    for (size_t i = 0; i < rig.findings.count; i++) {
        assert_int_equal(rig.findings.items[i]->severity, SEVERITY_WARNING);
        assert_non_null(rig.findings.items[i]->fix);
        strings_add(memory, &causes, rig.findings.items[i]->cause);
    }
    json_decref(rig.record);
    rig.record = json_pack("{so s[{ss}]}", "benchmarks", bench_to_json(&rig.catalog, &rig.facts), "nodes", "torch",
                           rig.facts.nodes[0].stack.torch.version);
    return strings_join(memory, &causes, " ");
}

static void remember(void)
{
    bench_recall(memory, rig.record, &rig.bench);
}

static const char *figure(size_t index, const char *key)
{
    const json_t *value = json_object_get(json_array_get(json_object_get(rig.record, "benchmarks"), index), key);

    assert_non_null(value);
    return json_is_number(value) ? arena_printf(memory, "%g", json_number_value(value))
                                 : text_or(json_string_value(value), "null");
}

static void assert_reason(const char *cause, const char *clue)
{
    assert_string_equal(judge(), cause);
    assert_string_equal(rig.findings.items[0]->evidence.items[0], clue);
}
