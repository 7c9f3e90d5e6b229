/* Who is using the GPUs. */
#pragma once

#include "machine/machine.h"

/* One process on one GPU. */
struct gpu_process {
    size_t gpu; /* an index into the machine's */
    int64_t pid;
    const char *name; /* NULL where the id is the host's, and so is not this container's to look up */
    struct number vram_bytes;
    bool graphics;
};

struct gpu_processes {
    bool known;
    struct gpu_process *items;
    size_t count;
};

/* Those that compute, as PyTorch does. Everyone's are listed. */
struct gpu_processes processes_read_compute(struct arena *arena, const struct root *root,
                                            const struct machine *machine);
/*
 * Those that hold memory, as a desktop does; only root sees everyone's. It searches all of /proc, so it is not done
 * where all the GPUs are Instinct ones, which cannot draw.
 */
struct gpu_processes processes_read_graphics(struct arena *arena, const struct root *root,
                                             const struct machine *machine);

/* Both, the largest first. */
struct gpu_processes processes_merge(struct arena *arena, const struct machine *machine,
                                     const struct gpu_processes *compute, const struct gpu_processes *graphics);
