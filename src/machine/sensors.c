#include "machine/sensors.h"

#include "machine/metrics.h"
#include "machine/pci.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Past these, a figure is nonsense. */
#define HOTTEST 250000
#define MOST_MICROWATTS 10000000000LL
#define FASTEST_HERTZ 50000000000LL

enum { MOST_RPM = 100000, WIDEST_LINK = 32, FASTEST_LINK = 1024000 };

struct folder {
    struct arena *arena;
    const struct root *root;
    const char *path;
    struct sensors *sensors;
};

/* One hung file may be that file's fault. A second is the GPU's, and each further one would leave a process stuck. */
static bool is_given_up(const struct folder *folder)
{
    return folder->sensors->hung_reads >= 2;
}

static const char *text_in(const struct folder *folder, const char *name)
{
    if (is_given_up(folder))
        return NULL;

    const char *text = root_text(folder->arena, folder->root, folder->path, name);
    folder->sensors->hung_reads += !text && errno == ETIMEDOUT;
    folder->sensors->refused_reads += !text && (errno == EPERM || errno == EBUSY);
    return text;
}

static struct number number_in(const struct folder *folder, const char *name, int64_t most)
{
    return number_within(parse_number(text_in(folder, name), 10), 0, most);
}

static const char *word_in(struct arena *arena, const struct folder *folder, const char *name)
{
    const char *text = text_in(folder, name);
    return text_is_label(text) && !strchr(text, ' ') ? arena_strdup(arena, text) : NULL;
}

/* "16.0 GT/s PCIe" */
static struct number speed_in(const struct folder *folder, const char *name)
{
    const char *text = text_in(folder, name);
    char *end = NULL;
    double speed = text ? strtod(text, &end) * 1000 : 0;

    return text_starts(end, " GT/s") && speed > 0 && speed <= FASTEST_LINK ? number_of((int64_t)speed)
                                                                           : (struct number){0};
}

/* Of lines like "1: 900Mhz *", the one with the star. */
static struct number level_in(const struct folder *folder, const char *name)
{
    struct strings lines = text_split(folder->arena, text_in(folder, name), '\n');

    for (size_t i = 0; i < lines.count; i++) {
        const char *colon = strchr(lines.items[i], '*') ? strchr(lines.items[i], ':') : NULL;
        char *end = NULL;
        long megahertz = colon ? strtol(colon + 1, &end, 10) : 0;

        if (end && end != colon + 1 && strncasecmp(end, "mhz", 3) == 0 && megahertz >= 0 &&
            megahertz < FASTEST_HERTZ / 1000000)
            return number_of(megahertz * 1000000);
    }
    return (struct number){0};
}

static void read_power(const struct folder *hwmon, struct sensors *sensors)
{
    /* As rocm-smi chooses: the present figure only if it is labelled as the whole socket's. */
    bool whole_socket = text_equal(text_in(hwmon, "power1_label"), "PPT");

    sensors->power = number_in(hwmon, whole_socket ? "power1_input" : "power1_average", MOST_MICROWATTS);
    if (!sensors->power.known)
        sensors->power = number_in(hwmon, whole_socket ? "power1_average" : "power1_input", MOST_MICROWATTS);
    sensors->power_cap = number_within(number_in(hwmon, "power1_cap", MOST_MICROWATTS), 1, MOST_MICROWATTS);
}

/* Its number differs from boot to boot. NULL if the device has none. */
static const char *hwmon_folder(struct arena *arena, const struct root *root, const char *device)
{
    const char *parent = arena_printf(arena, "%s/hwmon", device);
    struct strings names = root_list(arena, root, parent);

    return names.count ? arena_printf(arena, "%s/%s", parent, names.items[0]) : NULL;
}

static void read_hwmon(const struct folder *device, struct sensors *sensors)
{
    struct folder hwmon = *device;

    hwmon.path = hwmon_folder(device->arena, device->root, device->path);
    if (!hwmon.path)
        return;

    /* The driver fixes what each number means. */
    sensors->edge = number_in(&hwmon, "temp1_input", HOTTEST);
    sensors->junction = number_in(&hwmon, "temp2_input", HOTTEST);
    sensors->memory_temperature = number_in(&hwmon, "temp3_input", HOTTEST);
    sensors->junction_limit = number_in(&hwmon, "temp2_crit", HOTTEST);
    sensors->shader_clock = number_in(&hwmon, "freq1_input", FASTEST_HERTZ);
    sensors->memory_clock = number_in(&hwmon, "freq2_input", FASTEST_HERTZ);
    sensors->fan_rpm = number_in(&hwmon, "fan1_input", MOST_RPM);
    read_power(&hwmon, sensors);

    struct number duty = number_in(&hwmon, "pwm1", 255);
    sensors->fan_percent = (struct number){duty.known, (duty.value * 100 + 127) / 255};
}

static void read_link_at(const struct folder *port, struct sensors *sensors)
{
    struct number speed = speed_in(port, "current_link_speed");
    struct number width = number_within(number_in(port, "current_link_width", WIDEST_LINK), 1, WIDEST_LINK);
    struct number best_speed = speed_in(port, "max_link_speed");
    struct number best_width = number_within(number_in(port, "max_link_width", WIDEST_LINK), 1, WIDEST_LINK);

    sensors->link_speed = number_or(speed, sensors->link_speed);
    sensors->link_width = number_or(width, sensors->link_width);
    sensors->best_link_speed = number_or(best_speed, sensors->best_link_speed);
    sensors->best_link_width = number_or(best_width, sensors->best_link_width);
}

/* Most cards have a switch of their own, behind which the link always looks its best. The slot's is above it. */
static void read_link(const struct folder *device, const struct gpu *gpu, struct sensors *sensors)
{
    struct strings ancestry = pci_ancestry(device->arena, device->root, gpu->pci_address);
    struct folder port = *device;

    read_link_at(&port, sensors);
    for (size_t i = ancestry.count; i > 2; i--) {
        port.path = pci_folder(device->arena, ancestry.items[i - 2]);
        if (parse_number(text_in(&port, "vendor"), 16).value != VENDOR_AMD)
            break;
        read_link_at(&port, sensors);
    }
    sensors->link_replays = number_in(device, "pcie_replay_count", INT64_MAX);
}

static void read_metrics(const struct folder *device, struct sensors *sensors)
{
    size_t size = 0;

    if (is_given_up(device))
        return;

    const char *bytes =
        root_bytes(device->arena, device->root, arena_printf(device->arena, "%s/gpu_metrics", device->path), &size);
    sensors->hung_reads += !bytes && errno == ETIMEDOUT;

    /* The plain files come first, since the kernel has corrected their units. */
    struct sensors metrics = metrics_decode((const unsigned char *)bytes, size);
    sensors->edge = number_or(sensors->edge, number_within(metrics.edge, 1, HOTTEST));
    sensors->junction = number_or(sensors->junction, number_within(metrics.junction, 1, HOTTEST));
    sensors->memory_temperature =
        number_or(sensors->memory_temperature, number_within(metrics.memory_temperature, 1, HOTTEST));
    sensors->power = number_or(sensors->power, number_within(metrics.power, 1, MOST_MICROWATTS));
    sensors->busy_percent = number_or(sensors->busy_percent, number_within(metrics.busy_percent, 0, 100));
    sensors->shader_clock = number_or(sensors->shader_clock, number_within(metrics.shader_clock, 0, FASTEST_HERTZ));
    sensors->memory_clock = number_or(sensors->memory_clock, number_within(metrics.memory_clock, 0, FASTEST_HERTZ));
    sensors->energy_microjoules = metrics.energy_microjoules;
    sensors->activity_sum = metrics.activity_sum;
    sensors->throttling = metrics.throttling;
    sensors->throttled = metrics.throttled;
}

static bool means_asleep(const char *power_state)
{
    return text_equal(power_state, "suspended") || text_equal(power_state, "suspending");
}

bool gpu_is_asleep(const struct root *root, const struct gpu *gpu)
{
    cleanup_arena struct arena arena = {0};
    return means_asleep(root_text(&arena, root, pci_folder(&arena, gpu->pci_address), "power/runtime_status"));
}

struct number gpu_default_power_cap(const struct root *root, const struct gpu *gpu)
{
    cleanup_arena struct arena arena = {0};
    const char *hwmon = hwmon_folder(&arena, root, pci_folder(&arena, gpu->pci_address));
    const char *text = hwmon ? root_text(&arena, root, hwmon, "power1_cap_default") : NULL;

    return number_within(parse_number(text, 10), 1, MOST_MICROWATTS);
}

bool gpu_uses_gtt(const struct gpu *gpu, struct number gtt_total)
{
    return gpu->integrated && number_or(gpu->compute_memory_bytes, gtt_total).value > gpu->vram_bytes.value;
}

struct sensors sensors_read(struct arena *arena, const struct root *root, const struct gpu *gpu)
{
    cleanup_arena struct arena scratch = {0};
    struct sensors sensors = {0};
    const struct folder device = {&scratch, root, pci_folder(&scratch, gpu->pci_address), &sensors};

    sensors.power_state = word_in(arena, &device, "power/runtime_status");
    sensors.asleep = means_asleep(sensors.power_state);
    sensors.vram_used =
        number_in(&device, "mem_info_vram_used", gpu->vram_bytes.known ? gpu->vram_bytes.value : MOST_MEMORY);
    sensors.gtt_total = number_in(&device, "mem_info_gtt_total", MOST_MEMORY);
    sensors.gtt_used = number_in(&device, "mem_info_gtt_used", MOST_MEMORY);
    if (sensors.asleep)
        return sensors;

    read_hwmon(&device, &sensors);
    if (!sensors.shader_clock.known)
        sensors.shader_clock = level_in(&device, "pp_dpm_sclk");
    if (!sensors.memory_clock.known)
        sensors.memory_clock = level_in(&device, "pp_dpm_mclk");
    sensors.busy_percent = number_in(&device, "gpu_busy_percent", 100);
    sensors.memory_busy_percent = number_in(&device, "mem_busy_percent", 100);
    sensors.performance_level = word_in(arena, &device, "power_dpm_force_performance_level");
    sensors.compute_partition = word_in(arena, &device, "current_compute_partition");
    sensors.memory_partition = word_in(arena, &device, "current_memory_partition");
    read_link(&device, gpu, &sensors);
    read_metrics(&device, &sensors);
    sensors.resetting = sensors.refused_reads && !sensors.power.known && !sensors.edge.known && !sensors.junction.known;
    return sensors;
}

static bool grew(struct number now, struct number earlier)
{
    return now.known && earlier.known && now.value > earlier.value;
}

void sensors_compare(struct sensors *now, const struct sensors *earlier)
{
    const struct throttle_counts *a = &now->throttled;
    const struct throttle_counts *b = &earlier->throttled;
    bool heat = grew(a->processor_hot, b->processor_hot) || grew(a->socket_heat, b->socket_heat) ||
                grew(a->regulator_heat, b->regulator_heat) || grew(a->memory_heat, b->memory_heat);

    if (a->power.known && b->power.known)
        now->throttling = number_of((grew(a->power, b->power) ? THROTTLE_POWER : 0) | (heat ? THROTTLE_HEAT : 0));
}
