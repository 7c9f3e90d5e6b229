#include "report/prometheus.h"

#include "base/json.h"
#include "base/utf8.h"
#include "report/gpu_columns.h"

#include <string.h>

#define AT(member) offsetof(struct gpu_row, member)

enum { MILLI = 1000, MEGA = 1000000 };

struct metric {
    const char *name;
    const char *type;
    size_t offset; /* of a number in a row */
    int64_t divisor;
    const char *labels; /* its own, each followed by a comma */
    const char *help;   /* NULL continues the metric above */
};

/*
 * Names and units are those of AMD's device-metrics-exporter, for the sake of its dashboards, unless they start with
 * rocready_. Where such a name breaks Prometheus's naming rules for its type, it is untyped.
 */
/* clang-format off */
static const struct metric metrics[] = {
    {"gpu_gfx_activity",           "gauge",   AT(sensors.busy_percent),        1,     "", "Use of the GPU, in percent."},
    {"gpu_gfx_busy_instantaneous", "gauge",   AT(sensors.busy_percent),        1,     "", "Use of the GPU over all its dies, in percent."},
    {"gpu_umc_activity",           "gauge",   AT(sensors.memory_busy_percent), 1,     "", "Use of the memory controller, in percent."},
    {"gpu_total_vram",             "gauge",   AT(device_vram),                 MIB,   "", "VRAM, in MiB."},
    {"gpu_used_vram",              "gauge",   AT(sensors.vram_used),           MIB,   "", "VRAM in use, in MiB."},
    {"gpu_free_vram",              "gauge",   AT(vram_free),                   MIB,   "", "VRAM not in use, in MiB."},
    {"gpu_total_gtt",              "gauge",   AT(sensors.gtt_total),           MIB,   "", "System memory that the GPU may map, in MiB."},
    {"gpu_used_gtt",               "gauge",   AT(sensors.gtt_used),            MIB,   "", "GTT in use, in MiB."},
    {"gpu_free_gtt",               "gauge",   AT(gtt_free),                    MIB,   "", "GTT not in use, in MiB."},
    {"gpu_edge_temperature",       "gauge",   AT(sensors.edge),                MILLI, "", "Temperature at the chip's edge, in Celsius."},
    {"gpu_junction_temperature",   "gauge",   AT(sensors.junction),            MILLI, "", "Temperature at the hottest spot, in Celsius."},
    {"gpu_memory_temperature",     "gauge",   AT(sensors.memory_temperature),  MILLI, "", "Temperature of the memory, in Celsius."},
    {"gpu_power_usage",            "gauge",   AT(sensors.power),               MEGA,  "", "Power, in watts."},
    {"gpu_package_power",          "gauge",   AT(sensors.power),               MEGA,  "", "The same as gpu_power_usage."},
    {"gpu_average_package_power",  "gauge",   AT(sensors.power),               MEGA,  "", "The same as gpu_power_usage."},
    {"gpu_energy_consumed",        "untyped", AT(sensors.energy_microjoules),  1,     "", "Energy since the driver loaded, in microjoules."},
    {"gpu_clock",                  "gauge",   AT(sensors.shader_clock),        MEGA,  "clock_index=\"0\",clock_type=\"system\",", "Clocks, in MHz."},
    {"gpu_clock",                  "gauge",   AT(sensors.memory_clock),        MEGA,  "clock_index=\"8\",clock_type=\"memory\",", NULL},
    {"pcie_speed",                 "gauge",   AT(sensors.link_speed),          MILLI, "", "The link's speed, in GT/s."},
    {"pcie_max_speed",             "gauge",   AT(sensors.best_link_speed),     MILLI, "", "The card's best speed, in GT/s."},
    {"pcie_replay_count",          "untyped", AT(sensors.link_replays),        1,     "", "PCIe packets that were sent again."},
    {"gpu_ecc_correct_total",      "counter", AT(ecc.total.correctable),       1,     "", "Corrected errors."},
    {"gpu_ecc_uncorrect_total",    "counter", AT(ecc.total.uncorrectable),     1,     "", "Errors that could not be corrected."},
    {"gpu_ecc_deferred_total",     "counter", AT(ecc.total.deferred),          1,     "", "Deferred errors."},
    {"gpu_violation_processor_hot_residency_accumulated",  "untyped", AT(sensors.throttled.processor_hot),  1, "", "Ticks throttled by PROCHOT."},
    {"gpu_violation_ppt_residency_accumulated",            "untyped", AT(sensors.throttled.power),          1, "", "Ticks throttled by power."},
    {"gpu_violation_socket_thermal_residency_accumulated", "untyped", AT(sensors.throttled.socket_heat),    1, "", "Ticks throttled by the socket's heat."},
    {"gpu_violation_vr_thermal_residency_accumulated",     "untyped", AT(sensors.throttled.regulator_heat), 1, "", "Ticks throttled by the regulator's heat."},
    {"gpu_violation_hbm_thermal_residency_accumulated",    "untyped", AT(sensors.throttled.memory_heat),    1, "", "Ticks throttled by the memory's heat."},
    {"rocready_gpu_firmware_ticks_total",   "counter", AT(sensors.throttled.all), 1,     "", "All the ticks of the clock that counts violations."},
    {"rocready_gpu_junction_limit_celsius", "gauge", AT(sensors.junction_limit),  MILLI, "", "The junction's critical temperature."},
    {"rocready_gpu_power_cap_watts",        "gauge", AT(sensors.power_cap),       MEGA,  "", "The limit on power."},
    {"rocready_gpu_fan_rpm",                "gauge", AT(sensors.fan_rpm),         1,     "", "The fan's speed."},
    {"rocready_gpu_pcie_lanes",             "gauge", AT(sensors.link_width),      1,     "", "The link's lanes."},
    {"rocready_gpu_pcie_max_lanes",         "gauge", AT(sensors.best_link_width), 1,     "", "The card's most lanes."},
    {"rocready_gpu_retired_pages",          "gauge", AT(ecc.retired_pages),       1,     "", "Pages of VRAM taken out of use."},
};
/* clang-format on */

struct page {
    struct arena *arena;
    struct strings lines;
    struct gpu_rows rows;
    const char **labels;   /* of each row */
    const char *described; /* the last metric to be given its HELP and TYPE */
    const char *help;
    const char *type;
};

static void add_label(struct arena *arena, struct strings *labels, const char *name, const char *value)
{
    const char *text = utf8_repair(arena, text_or(value, ""));
    char *escaped = arena_alloc(arena, strlen(text) + 1, 2);

    for (char *end = escaped; *text; text++) {
        if (strchr("\\\"\n", *text))
            *end++ = '\\';
        *end++ = (char)(*text == '\n' ? 'n' : *text);
    }
    if (*escaped)
        strings_add(arena, labels, arena_printf(arena, "%s=\"%s\"", name, escaped));
}

static const char *gpu_labels(struct arena *arena, const struct view *view, const struct gpu_row *row)
{
    const struct gpu *gpu = &row->gpu;
    const struct board *board = &view->boards[row->index.value];
    struct strings labels = {0};

    /* AMD's exporter counts as amd-smi does. A GPU that amd-smi does not see still needs an id of its own. */
    add_label(arena, &labels, "gpu_id",
              gpu->smi_index.known ? arena_printf(arena, "%d", (int)gpu->smi_index.value)
                                   : arena_printf(arena, "unlisted-%d", (int)row->index.value));
    add_label(arena, &labels, "gpu_partition_id", arena_printf(arena, "%d", (int)gpu->partition.value));
    add_label(arena, &labels, "gpu_compute_partition_type", text_lower(arena, row->sensors.compute_partition));
    add_label(arena, &labels, "gpu_memory_partition_type", text_lower(arena, row->sensors.memory_partition));
    add_label(arena, &labels, "gpu_uuid", text_or(gpu->uuid, gpu->pci_address));
    add_label(arena, &labels, "card_model", text_or(board->part_number, gpu->pci_id));
    add_label(arena, &labels, "card_series", gpu->name);
    add_label(arena, &labels, "serial_number", board->serial_number);
    add_label(arena, &labels, "hostname", view->host);
    return strings_join(arena, &labels, ",");
}

static void describe(struct page *page, const char *type, const char *help)
{
    page->type = type;
    page->help = help;
}

static void add_sample(struct page *page, const char *name, const char *labels, struct number number, int64_t divisor)
{
    struct arena *arena = page->arena;

    if (!number.known)
        return;
    if (!text_equal(page->described, name))
        strings_add(arena, &page->lines,
                    arena_printf(arena, "# HELP %s %s\n# TYPE %s %s\n", name, page->help, name, page->type));
    page->described = name;

    /* Memory is in whole MiB, as AMD's exporter has it. */
    const char *value = divisor == 1 || divisor == MIB
                            ? arena_printf(arena, "%lld", (long long)(number.value / divisor))
                            : arena_printf(arena, "%.10g", (double)number.value / (double)divisor);
    strings_add(arena, &page->lines, arena_printf(arena, *labels ? "%s{%s} %s\n" : "%s%s %s\n", name, labels, value));
}

/* A device's figures go under its first partition only, so that sums are right. */
static bool speaks_for_device(const struct gpu_row *row)
{
    return row->gpu.device == (size_t)row->index.value;
}

static void add_metric(struct page *page, const struct metric *metric)
{
    if (metric->help)
        describe(page, metric->type, metric->help);
    for (size_t i = 0; i < page->rows.count; i++)
        if (speaks_for_device(&page->rows.items[i]))
            add_sample(page, metric->name, arena_printf(page->arena, "%s%s", metric->labels, page->labels[i]),
                       *(const struct number *)((const char *)&page->rows.items[i] + metric->offset), metric->divisor);
}

/* A GPU that counts no errors is not known to be healthy. */
static struct number health_of(const struct gpu_row *row)
{
    if (row->hung || row->gpu.driverless || row->ecc.total.uncorrectable.value > 0)
        return number_of(0);
    return (struct number){row->ecc.total.uncorrectable.known && !row->sensors.resetting, 1};
}

static void add_block(struct page *page, const char *block, bool correctable)
{
    const char *name = arena_printf(page->arena, "gpu_ecc_%s_%s", correctable ? "correct" : "uncorrect",
                                    text_equal(block, "pcie_bif") ? "bif" : block);

    describe(page, "untyped",
             correctable ? "Corrected errors in one block." : "Errors in one block that could not be corrected.");
    for (size_t i = 0; i < page->rows.count; i++) {
        const struct ecc *ecc = &page->rows.items[i].ecc;

        for (size_t j = 0; speaks_for_device(&page->rows.items[i]) && j < ecc->block_count; j++)
            if (text_equal(ecc->blocks[j].name, block))
                add_sample(page, name, page->labels[i],
                           correctable ? ecc->blocks[j].counts.correctable : ecc->blocks[j].counts.uncorrectable, 1);
    }
}

static void add_blocks(struct page *page)
{
    struct strings blocks = {0};

    for (size_t i = 0; i < page->rows.count; i++)
        for (size_t j = 0; j < page->rows.items[i].ecc.block_count; j++)
            strings_add(page->arena, &blocks, page->rows.items[i].ecc.blocks[j].name);
    strings_sort_unique(&blocks);
    for (size_t i = 0; i < blocks.count; i++) {
        add_block(page, blocks.items[i], true);
        add_block(page, blocks.items[i], false);
    }
}

static void add_info(struct page *page, const struct machine *machine)
{
    describe(page, "gauge", "What each GPU is, in labels.");
    for (size_t i = 0; i < page->rows.count; i++) {
        const struct gpu *gpu = &page->rows.items[i].gpu;
        struct strings labels = {0};

        strings_add(page->arena, &labels, page->labels[i]);
        add_label(page->arena, &labels, "gfx", gpu->gfx);
        add_label(page->arena, &labels, "pci_address", gpu->pci_address);
        add_label(page->arena, &labels, "card_vendor", "AMD");
        add_label(page->arena, &labels, "driver_version", machine->driver_version);
        add_label(page->arena, &labels, "vbios_version", gpu->vbios);
        add_sample(page, "rocready_gpu_info", strings_join(page->arena, &labels, ","), number_of(1), 1);
    }
}

static void add_runs(struct page *page, const json_t *counts)
{
    describe(page, "gauge", "Whether the records could be read.");
    add_sample(page, "rocready_records_readable", "", number_of(counts != NULL), 1);
    describe(page, "gauge", "Recorded runs, by state, verdict and root cause.");
    for (size_t i = 0; i < json_array_size(counts); i++) {
        static const char *const keys[] = {"state", "verdict", "cause"};
        const json_t *count = json_array_get(counts, i);
        struct strings labels = {0};

        for (size_t j = 0; j < COUNT_OF(keys); j++)
            add_label(page->arena, &labels, keys[j], text_or(json_text_at(count, keys[j]), "none"));
        add_sample(page, "rocready_runs", strings_join(page->arena, &labels, ","), json_number_at(count, "count"), 1);
    }
}

char *prometheus_text(struct arena *arena, const struct view *view, const json_t *run_counts)
{
    cleanup_arena struct arena scratch = {0};
    struct page page = {.arena = &scratch, .rows = gpu_rows_of(&scratch, view)};
    struct strings host = {0};

    page.labels = arena_alloc(&scratch, page.rows.count, sizeof *page.labels);
    for (size_t i = 0; i < page.rows.count; i++)
        page.labels[i] = gpu_labels(&scratch, view, &page.rows.items[i]);

    add_label(&scratch, &host, "hostname", view->host);
    describe(&page, "untyped", "GPUs on this machine; each partition counts.");
    add_sample(&page, "gpu_nodes_total", strings_join(&scratch, &host, ","),
               (struct number){view->machine->saw_pci || view->machine->saw_kfd, (int64_t)page.rows.count}, 1);

    describe(&page, "gauge", "1 with no uncorrectable error; 0 with one, with no driver, or if a sensor hangs.");
    for (size_t i = 0; i < page.rows.count; i++)
        add_sample(&page, "gpu_health", page.labels[i], health_of(&page.rows.items[i]), 1);

    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        add_metric(&page, &metrics[i]);
    add_blocks(&page);
    add_info(&page, view->machine);
    add_runs(&page, run_counts);
    return strings_join(arena, &page.lines, "");
}
