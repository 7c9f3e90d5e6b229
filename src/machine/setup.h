/* The system around the GPUs: the kernel's settings, and the limits that a job started here would have. */
#pragma once

#include "machine/network.h"

/* What may be keeping the driver away. It is read only if some AMD GPU is not offered for compute. */
struct driver_setup {
    struct strings blacklists; /* the files under /etc/modprobe.d and the like that name amdgpu */
    bool secure_boot;
    const char *dkms_version; /* of AMD's driver package, if it is installed */
    bool dkms_built;          /* for the running kernel */
    bool in_kernel;           /* the kernel's own module is on disk */
    bool lacks_firmware;      /* there is firmware, but none for amdgpu */
    struct strings unmapped;  /* the addresses of GPUs whose first PCI window was given no place */
};

struct wsl_setup {
    bool saw_libraries; /* so what is not found is not there */
    bool has_dxcore;
    bool has_bridge;         /* librocdxg */
    bool has_system_runtime; /* in /opt/rocm, where AMD's older runtime for WSL goes */
};

struct setup {
    const char *distribution; /* ID, VERSION_ID and ID_LIKE of os-release */
    const char *release;
    struct strings relatives;

    bool saw_boot_line;
    struct strings boot_words; /* only those that bear on GPUs */
    bool saw_modules;
    bool module_loaded;
    struct number numa_balancing;
    bool lacks_iommu;

    bool saw_mounts;
    struct number shm_bytes;     /* unknown where the mount states no size, and so has half of the memory */
    struct number memlock_bytes; /* INT64_MAX is unlimited */
    struct number memory_limit_bytes;
    bool may_lock_memory; /* whatever the limit */
    bool privileged;      /* over the whole host */

    struct driver_setup driver;
    struct wsl_setup wsl;
    struct network network;
};

const struct setup *setup_read(struct arena *arena, const struct root *root, const struct machine *machine);

struct kernel_log {
    const char *text; /* the latest lines about GPUs; NULL if it was not read */
    int refusal;      /* the errno, if it could not be */
};

struct kernel_log kernel_log_read(struct arena *arena, const struct root *root);
