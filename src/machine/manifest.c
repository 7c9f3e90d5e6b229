#include "machine/manifest.h"

#include "base/env.h"
#include "machine/kfd.h"
#include "machine/network.h"
#include "machine/pci.h"
#include "machine/place.h"
#include "machine/visibility.h"

#include <fnmatch.h>

#define NODE KFD_NODES "/*"
#define DEVICE PCI_DEVICES "/*"
#define PORT RDMA_DEVICES "/*/ports/*"

const struct manifest_entry machine_manifest[] = {
    {FOR_PROBE, GATHERED_PLACE, ".dockerenv"},
    {FOR_PROBE, GATHERED_PLACE, "run/.containerenv"},
    {FOR_PROBE, GATHERED_PLACE, "run/secrets/kubernetes.io"},
    {FOR_PROBE, GATHERED_PLACE, "var/run/secrets/kubernetes.io"},
    {FOR_PROBE, GATHERED_PLACE, "opt/rocm-host"},
    {FOR_PROBE, GATHERED_PLACE, "dev"},
    {FOR_PROBE, GATHERED_DEVICE, "dev/kfd"},
    {FOR_PROBE, GATHERED_DEVICE, "dev/dxg"},
    {FOR_PROBE, GATHERED_DEVICE, "dev/dri/renderD*"},
    {FOR_PROBE, GATHERED_FILE, "etc/os-release"},
    {FOR_PROBE, GATHERED_FILE, "usr/lib/os-release"},
    {FOR_PROBE, GATHERED_FILE, "opt/rocm/.info/version"},
    {FOR_PROBE, GATHERED_FILE, "proc/sys/kernel/osrelease"},
    {FOR_PROBE, GATHERED_FILE, "sys/module/amdgpu/version"},
    {FOR_PROBE, GATHERED_FILE, NODE "/properties"},
    {FOR_PROBE, GATHERED_FILE, NODE "/gpu_id"},
    {FOR_PROBE, GATHERED_FILE, NODE "/mem_banks/0/properties"},
    {FOR_PROBE, GATHERED_FILE, NODE "/*_links/*/properties"},
    {FOR_PROBE, GATHERED_FILE, DEVICE "/uevent"},
    {FOR_PROBE, GATHERED_FILE, DEVICE "/revision"},
    {FOR_PROBE, GATHERED_FILE, DEVICE "/numa_node"},
    {FOR_PROBE, GATHERED_FILE, DEVICE "/product_name"},
    {FOR_PROBE, GATHERED_FILE, DEVICE "/vbios_version"},
    {FOR_PROBE, GATHERED_FILE, DEVICE "/mem_info_vram_total"},

    {FOR_JUDGING, GATHERED_PLACE, "sys/module"},
    {FOR_JUDGING, GATHERED_PLACE, "sys/module/amdgpu"},
    {FOR_JUDGING, GATHERED_PLACE, "sys/class/iommu"},
    {FOR_JUDGING, GATHERED_PLACE, "sys/class/iommu/*"},
    {FOR_JUDGING, GATHERED_PLACE, "sys/class/net/*"},
    {FOR_JUDGING, GATHERED_PLACE, "dev/infiniband"},
    {FOR_JUDGING, GATHERED_PLACE, "usr/lib"},
    {FOR_JUDGING, GATHERED_PLACE, "opt/rocm/lib/libhsa-runtime64.so.1"},
    {FOR_JUDGING, GATHERED_PLACE, "usr/lib*/lib*dx*"},
    {FOR_JUDGING, GATHERED_PLACE, "usr/lib/x86_64-linux-gnu/lib*dx*"},
    {FOR_JUDGING, GATHERED_PLACE, "usr/local/lib/lib*dx*"},
    {FOR_JUDGING, GATHERED_PLACE, "usr/lib/wsl/lib/lib*dx*"},
    {FOR_JUDGING, GATHERED_PLACE, "opt/rocm*/lib/lib*dx*"},
    {FOR_JUDGING, GATHERED_FILE, "proc/cmdline"},
    {FOR_JUDGING, GATHERED_FILE, "proc/sys/kernel/numa_balancing"},
    {FOR_JUDGING, GATHERED_FILE, "proc/self/mounts"},
    {FOR_JUDGING, GATHERED_FILE, "proc/self/limits"},
    {FOR_JUDGING, GATHERED_FILE, "proc/self/status"},
    {FOR_JUDGING, GATHERED_FILE, "proc/self/uid_map"},
    {FOR_JUDGING, GATHERED_FILE, "proc/net/dev"},
    {FOR_JUDGING, GATHERED_FILE, "sys/fs/cgroup/memory.max"},
    {FOR_JUDGING, GATHERED_FILE, "sys/fs/cgroup/memory/memory.limit_in_bytes"},
    {FOR_JUDGING, GATHERED_FILE, PORT "/state"},
    {FOR_JUDGING, GATHERED_FILE, PORT "/link_layer"},
    {FOR_JUDGING, GATHERED_FILE, PORT "/gids/[0-9]"},
    {FOR_JUDGING, GATHERED_FILE, PORT "/gid_attrs/types/[0-9]"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/vendor"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/power/runtime_status"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/power_dpm_force_performance_level"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/mem_info_vram_used"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/*_link_speed"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/*_link_width"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/iommu_group/type"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/hwmon/*/power1_cap*"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/ras/*_err_count"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/ras/aca_*"},
    {FOR_JUDGING, GATHERED_FILE, DEVICE "/ras/gpu_vram_bad_pages"},
    {FOR_JUDGING, GATHERED_FILE, KFD_PROCESSES "/*/vram_*"},
    {FOR_JUDGING, GATHERED_NAMED, DEVICE},

    {FOR_SNAPSHOT, GATHERED_FILE, "dev/kmsg"},
    {FOR_SNAPSHOT, GATHERED_FILE, "proc/mounts"},
    {FOR_SNAPSHOT, GATHERED_FILE, "proc/self/mountinfo"},
    {FOR_SNAPSHOT, GATHERED_FILE, "etc/modprobe.d/*"},
    {FOR_SNAPSHOT, GATHERED_FILE, "usr/lib/modprobe.d/*"},
    {FOR_SNAPSHOT, GATHERED_FILE, SECURE_BOOT},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/resource"},
    {FOR_SNAPSHOT, GATHERED_FILE, PORT "/gids/*"},
    {FOR_SNAPSHOT, GATHERED_FILE, PORT "/gid_attrs/types/*"},
    {FOR_SNAPSHOT, GATHERED_PLACE, DKMS_FOLDER "/*"},
    {FOR_SNAPSHOT, GATHERED_PLACE, "lib/modules/*/updates/dkms/amdgpu.ko*"},
    {FOR_SNAPSHOT, GATHERED_PLACE, "lib/modules/*/extra/amdgpu.ko*"},
    {FOR_SNAPSHOT, GATHERED_PLACE, "lib/modules/*/kernel/drivers/gpu/drm/amd/amdgpu"},
    {FOR_SNAPSHOT, GATHERED_PLACE, "lib/firmware"},
    {FOR_SNAPSHOT, GATHERED_PLACE, "lib/firmware/amdgpu"},
    {FOR_SNAPSHOT, GATHERED_PLACE, "lib/firmware/updates/amdgpu"},
    {FOR_SNAPSHOT, GATHERED_PLACE, NODE},
    {FOR_SNAPSHOT, GATHERED_PLACE, DEVICE},
    {FOR_SNAPSHOT, GATHERED_PLACE, DEVICE "/drm/renderD*"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/device"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/class"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/unique_id"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/product_number"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/local_cpulist"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/mem_info_*"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/*_busy_percent"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/pp_dpm_?clk"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/current_*_partition"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/pcie_replay_count"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/gpu_metrics"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/hwmon/*/*"},
    {FOR_SNAPSHOT, GATHERED_FILE, DEVICE "/ras/*"},
    {FOR_SNAPSHOT, GATHERED_FILE, "sys/devices/system/node/node*/cpulist"},
    {FOR_SNAPSHOT, GATHERED_NAMED, "sys/class/infiniband/*/device"},
    {FOR_SNAPSHOT, GATHERED_FILE, "sys/class/infiniband/*/device/numa_node"},
    {FOR_SNAPSHOT, GATHERED_PLACE, KFD_PROCESSES},
    {FOR_SNAPSHOT, GATHERED_PLACE, KFD_PROCESSES "/*"},
    {FOR_SNAPSHOT, GATHERED_FILE, KFD_PROCESSES "/*/queues/*/gpuid"},
    /* Only of processes that use a GPU, and never their arguments. */
    {FOR_SNAPSHOT, GATHERED_NAMED, "proc/self/ns/pid"},
    {FOR_SNAPSHOT, GATHERED_NAMED, "proc/*/fd/*"},
    {FOR_SNAPSHOT, GATHERED_FILE, "proc/*/fdinfo/*"},
    {FOR_SNAPSHOT, GATHERED_FILE, "proc/*/comm"},

    {IDENTIFYING, GATHERED_FILE, "proc/sys/kernel/hostname"},
    {IDENTIFYING, GATHERED_FILE, DEVICE "/serial_number"},
    {0},
};

static const struct {
    const char *pattern;
    struct excerpt excerpt;
} excerpts[] = {
    {"proc/cmdline", {' ', "iommu|amdgpu|nomodeset"}},
    {"proc/*mount*", {'\n', " /dev/shm "}},
    {"proc/self/limits", {'\n', "locked memory"}},
    {"proc/self/status", {'\n', "CapEff"}},
    {"proc/self/uid_map", {'\n', " 4294967295"}},
    {"proc/net/dev", {'\n', ":"}},
    {"*/modprobe.d/*", {'\n', "amdgpu"}},
    {"dev/kmsg", {'\n', "amdgpu|kfd|AMD-Vi|DMAR|BAR"}},
    /* A GID holds an address, so only an empty one is kept. */
    {"*/gids/*", {'\n', ":0000:0000:0000:0000:0000:0000:0000"}},
};

/* By name, not by prefix: somebody's NCCL_ or ROCM_ variable may hold a token. */
const char *const machine_variables[] = {
    ROCR_VISIBLE,
    HIP_VISIBLE,
    CUDA_VISIBLE,
    "GPU_DEVICE_ORDINAL",
    "GPU_MAX_HW_QUEUES",
    "HSA_OVERRIDE_GFX_VERSION",
    "HSA_OVERRIDE_GFX_VERSION_[0-9]*",
    "HSA_ENABLE_SDMA",
    "HSA_ENABLE_INTERRUPT",
    "HSA_ENABLE_IPC_MODE_LEGACY",
    "HSA_DISABLE_CACHE",
    "HSA_DISABLE_FRAGMENT_ALLOCATOR",
    "AMD_SERIALIZE_KERNEL",
    "HIP_LAUNCH_BLOCKING",
    "TORCH_BLAS_PREFER_HIPBLASLT",
    "HSA_ENABLE_DXG_DETECTION",
    "HSA_FORCE_FINE_GRAIN_PCIE",
    "HSA_NO_SCRATCH_RECLAIM",
    "HSA_CU_MASK",
    "NCCL_DEBUG",
    "NCCL_SOCKET_IFNAME",
    "NCCL_IB_HCA",
    "NCCL_IB_GID_INDEX",
    "NCCL_IB_DISABLE",
    "NCCL_P2P_DISABLE",
    "NCCL_SHM_DISABLE",
    "GLOO_SOCKET_IFNAME",
    "PYTORCH_ROCM_ARCH",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_HIP_ALLOC_CONF",
    "ROCM_PATH",
    "LD_LIBRARY_PATH",
    "GLIBC_TUNABLES",
    NULL,
};

bool manifest_allows(const struct gathered_file *file, bool identifying)
{
    enum gathered_kind kind = file->kind == GATHERED_ERROR ? GATHERED_FILE : file->kind;

    for (const struct manifest_entry *entry = machine_manifest; entry->pattern; entry++)
        if (entry->kind == kind && fnmatch(entry->pattern, file->path, FNM_PATHNAME) == 0)
            return identifying || entry->use != IDENTIFYING;
    return false;
}

const struct excerpt *manifest_excerpt(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(excerpts); i++)
        if (fnmatch(excerpts[i].pattern, path, 0) == 0)
            return &excerpts[i].excerpt;
    return NULL;
}

const char *manifest_read_excerpt(struct arena *arena, const struct root *root, const char *path)
{
    return root_excerpt(arena, root, path, manifest_excerpt(path));
}

struct strings manifest_variables(struct arena *arena, const struct strings *env)
{
    struct strings kept = {0};

    for (const char *const *name = machine_variables; *name; name++)
        for (size_t i = 0; i < env->count; i++)
            if (*env->items[i] == **name && fnmatch(*name, env_name(arena, env->items[i]), 0) == 0)
                strings_add(arena, &kept, arena_strdup(arena, env->items[i]));
    for (const char *const *name = place_variables; *name; name++)
        if (env_get(env, *name))
            env_set(arena, &kept, *name, "set");
    return kept;
}
