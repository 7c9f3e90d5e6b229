/* What a GPU is doing now. The figures are the whole device's: its partitions share them. */
#pragma once

#include "machine/machine.h"

enum { THROTTLE_POWER = 1, THROTTLE_CURRENT = 2, THROTTLE_HEAT = 4, THROTTLE_OTHER = 8 };

/* Ticks of the firmware's clock since the driver loaded: all, and those in which each limit held the GPU back. */
struct throttle_counts {
    struct number all;
    struct number processor_hot;
    struct number power;
    struct number socket_heat;
    struct number regulator_heat;
    struct number memory_heat;
};

/* Temperatures are in thousandths of a degree, power in microwatts, clocks in hertz and links in MT/s. */
struct sensors {
    const char *power_state; /* "active" or "suspended" */
    bool asleep;             /* so nothing was read that would wake it */
    bool resetting;          /* awake, but the driver refuses every sensor */
    int hung_reads;          /* that never returned */
    int refused_reads;

    struct number edge;
    struct number junction;
    struct number memory_temperature;
    struct number junction_limit;
    struct number power;
    struct number power_cap;
    struct number energy_microjoules;
    struct number shader_clock;
    struct number memory_clock;
    struct number fan_rpm;
    struct number fan_percent;
    const char *performance_level;

    struct number busy_percent;
    struct number memory_busy_percent; /* traffic, not fullness */
    struct number activity_sum;
    struct number vram_used;
    struct number gtt_total;
    struct number gtt_used;

    struct number link_speed;
    struct number link_width;
    struct number best_link_speed;
    struct number best_link_width;
    struct number link_replays;

    const char *compute_partition;
    const char *memory_partition;
    struct number throttling; /* THROTTLE_ bits */
    struct throttle_counts throttled;
};

struct sensors sensors_read(struct arena *arena, const struct root *root, const struct gpu *gpu);
/* Whether reading most of its files would wake it. */
bool gpu_is_asleep(const struct root *root, const struct gpu *gpu);
/* The cap that its maker set. Reading it may wake the GPU. */
struct number gpu_default_power_cap(const struct root *root, const struct gpu *gpu);
/* Whether its work is held in system memory, as an integrated GPU's is when the firmware has set little aside. */
bool gpu_uses_gtt(const struct gpu *gpu, struct number gtt_total);
/* Where the firmware only counts, works out what is throttling the GPU now. */
void sensors_compare(struct sensors *now, const struct sensors *earlier);
