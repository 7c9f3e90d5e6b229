#include "machine/gpus.h"

#include "machine/kfd.h"
#include "machine/pci.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct finder {
    struct arena *arena;
    struct arena *scratch;
    const struct root *root;
    const struct catalog *catalog;
    struct machine *machine;
};

struct pci_identity {
    struct number vendor;
    struct number device;
    struct number class;
    const char *driver;
    bool driverless;
};

static const char *read_in(const struct finder *finder, const char *folder, const char *name)
{
    return root_text(finder->scratch, finder->root, folder, name);
}

static const char *format_pci_id(struct arena *arena, struct number vendor, struct number device)
{
    if (!vendor.value || !device.known || vendor.value > UINT16_MAX || device.value > UINT16_MAX)
        return NULL;
    return arena_printf(arena, "%04x:%04x", (unsigned)vendor.value, (unsigned)device.value);
}

static struct pci_identity read_pci_identity(const struct finder *finder, const char *folder)
{
    const char *uevent = read_in(finder, folder, "uevent");
    struct strings id = text_split(finder->scratch, text_field(finder->scratch, uevent, "PCI_ID", '='), ':');
    const char *class = text_field(finder->scratch, uevent, "PCI_CLASS", '=');

    return (struct pci_identity){
        .vendor = parse_number(id.count == 2 ? id.items[0] : read_in(finder, folder, "vendor"), 16),
        .device = parse_number(id.count == 2 ? id.items[1] : read_in(finder, folder, "device"), 16),
        .class = parse_number(class ? class : read_in(finder, folder, "class"), 16),
        .driver = text_field(finder->scratch, uevent, "DRIVER", '='),
        .driverless = id.count == 2 && !strstr(uevent, "DRIVER="),
    };
}

/* -1 means that the firmware names none. Only without the file is KFD asked. */
static struct number read_numa_node(const struct finder *finder, const char *folder, const struct gpu *gpu)
{
    const char *text = read_in(finder, folder, "numa_node");

    if (text || !gpu->kfd_node.known)
        return number_within(parse_number(text, 10), 0, UINT16_MAX);
    return kfd_nearest_cpu(finder->root, gpu->kfd_node.value);
}

/* Fills in what PCI and the catalogue say. KFD's own word on the target stands. None of these reads wakes a GPU. */
static void describe(const struct finder *finder, struct gpu *gpu)
{
    const char *folder = pci_folder(finder->scratch, gpu->pci_address);
    struct pci_identity identity = read_pci_identity(finder, folder);

    if (!gpu->pci_id)
        gpu->pci_id = format_pci_id(finder->arena, identity.vendor, identity.device);
    gpu->revision = arena_strdup(finder->arena, text_after(read_in(finder, folder, "revision"), "0x"));

    struct gpu_model model = catalog_gpu(finder->catalog, gpu->pci_id, gpu->revision);
    gpu->name = model.product ? arena_printf(finder->arena, "AMD %s", model.product)
                              : root_label(finder->arena, finder->root, folder, "product_name");
    const char *series = gpu->name ? NULL : catalog_gpu_series(finder->scratch, finder->catalog, gpu->pci_id);
    gpu->name_is_vague = series != NULL;
    if (series)
        gpu->name = arena_printf(finder->arena, "AMD %s series", series);
    gpu->gfx = text_or(gpu->gfx, model.gfx);
    gpu->integrated = model.gfx ? model.integrated : catalog_gfx_is_integrated(finder->catalog, gpu->gfx);
    gpu->compute_only = model.instinct;
    gpu->driver = arena_strdup(finder->arena, identity.driver);
    gpu->driverless = identity.driverless && !gpu->kfd_node.known;
    gpu->vbios = root_label(finder->arena, finder->root, folder, "vbios_version");
    gpu->numa_node = read_numa_node(finder, folder, gpu);
    gpu->vram_bytes = number_within(parse_number(read_in(finder, folder, "mem_info_vram_total"), 10), 1, MOST_MEMORY);
    if (!gpu->vram_bytes.known)
        gpu->vram_bytes = gpu->compute_memory_bytes;
}

/* 90010 is gfx90a: the major in decimal, the minor and the stepping in hexadecimal. */
static const char *format_gfx(struct arena *arena, struct number version)
{
    unsigned value = (unsigned)number_within(version, 60000, 999999).value;
    return value ? arena_printf(arena, "gfx%u%x%x", value / 10000, value / 100 % 100, value % 100) : NULL;
}

static const char *format_uuid(struct arena *arena, const char *unique_id, int base)
{
    char *end = NULL;
    unsigned long long value = unique_id && isxdigit((unsigned char)*unique_id) ? strtoull(unique_id, &end, base) : 0;

    return value && !*end ? arena_printf(arena, "GPU-%016llx", value) : NULL;
}

/* The low bits of a location are a PCI function on a virtual GPU, but a partition's number on a divided one. */
static void locate(const struct finder *finder, const char *properties, struct gpu *gpu)
{
    struct number location = number_within(kfd_property(properties, "location_id"), 0, UINT16_MAX);
    unsigned at = (unsigned)location.value;

    /* On the last line, it may have been cut short. */
    if (!location.known || !strchr(strstr(properties, "location_id"), '\n'))
        return;

    const char *slot = arena_printf(finder->scratch, "%04x:%02x:%02x",
                                    (unsigned)kfd_property(properties, "domain").value, at >> 8, at >> 3 & 31);
    const char *function = arena_printf(finder->scratch, "%s.%u", slot, at & 7);
    bool is_function =
        at & 7 && text_equal(read_pci_identity(finder, pci_folder(finder->scratch, function)).driver, "amdgpu");
    gpu->pci_address = arena_printf(finder->arena, "%s.%u", slot, is_function ? at & 7 : 0);
    gpu->partition = number_of(is_function ? 0 : at & 7);
}

static void read_kfd_node(const struct finder *finder, const char *name)
{
    struct machine *machine = finder->machine;
    const char *folder = arena_printf(finder->scratch, KFD_NODES "/%s", name);
    const char *properties = read_in(finder, folder, "properties");

    bool denied = !properties && errno == EPERM;
    struct number simds = kfd_property(properties, "simd_count");
    int64_t per_unit = kfd_property(properties, "simd_per_cu").value;
    struct number id = parse_number(read_in(finder, folder, "gpu_id"), 10);

    /* A GPU whose properties are unreadable still holds its place in ROCm's numbering. */
    machine->denied_nodes += denied;
    if (denied || number_or(simds, id).value == 0 || !parse_number(name, 10).known)
        return;

    struct gpu *gpu = ARENA_APPEND(finder->arena, machine->gpus, machine->gpu_count);
    const char *bank = read_in(finder, folder, "mem_banks/0/properties");
    struct number minor = number_within(kfd_property(properties, "drm_render_minor"), 1, INT32_MAX);
    gpu->kfd_node = parse_number(name, 10);
    gpu->kfd_id = id;
    gpu->gfx = format_gfx(finder->arena, kfd_property(properties, "gfx_target_version"));
    gpu->pci_id =
        format_pci_id(finder->arena, kfd_property(properties, "vendor_id"), kfd_property(properties, "device_id"));
    gpu->uuid = format_uuid(finder->arena, text_field(finder->scratch, properties, "unique_id", ' '), 10);
    gpu->compute_units = (struct number){per_unit > 0 && simds.known, per_unit ? simds.value / per_unit : 0};
    gpu->compute_memory_bytes = number_within(kfd_property(bank, "size_in_bytes"), 1, MOST_MEMORY);
    gpu->compute_firmware = kfd_property(properties, "fw_version");
    gpu->sdma_firmware = kfd_property(properties, "sdma_fw_version");
    if (minor.known) {
        gpu->render_node = arena_printf(finder->arena, "/dev/dri/renderD%d", (int)minor.value);
        gpu->render = root_device(finder->root, gpu->render_node + 1);
    }
    locate(finder, properties, gpu);
    describe(finder, gpu);
}

/* VGA and other display controllers, and processing accelerators; not a card's audio or its bridges. */
static bool is_gpu(const struct pci_identity *identity, const struct catalog *catalog, const char *pci_id)
{
    if (!identity->class.known)
        return catalog_gpu(catalog, pci_id, NULL).gfx != NULL;
    return identity->class.value >> 16 == 0x03 || identity->class.value >> 16 == 0x12;
}

static const char *find_render_node(const struct finder *finder, const char *folder)
{
    struct strings names = root_list(finder->scratch, finder->root, arena_printf(finder->scratch, "%s/drm", folder));

    for (size_t i = 0; i < names.count; i++)
        if (text_starts(names.items[i], "renderD"))
            return arena_printf(finder->arena, "/dev/dri/%s", names.items[i]);
    return NULL;
}

static void read_pci_device(const struct finder *finder, const char *address, size_t kfd_gpus)
{
    struct machine *machine = finder->machine;
    const char *folder = pci_folder(finder->scratch, address);

    for (size_t i = 0; i < kfd_gpus; i++)
        if (text_equal(machine->gpus[i].pci_address, address))
            return;

    struct pci_identity identity = read_pci_identity(finder, folder);
    if (!is_gpu(&identity, finder->catalog, format_pci_id(finder->scratch, identity.vendor, identity.device)))
        return;
    if (identity.vendor.value == VENDOR_NVIDIA || identity.vendor.value == VENDOR_INTEL)
        strings_add(finder->arena, &machine->other_gpus, identity.vendor.value == VENDOR_INTEL ? "Intel" : "NVIDIA");
    if (identity.vendor.value != VENDOR_AMD)
        return;

    struct gpu *gpu = ARENA_APPEND(finder->arena, machine->gpus, machine->gpu_count);
    gpu->pci_address = arena_strdup(finder->arena, address);
    gpu->uuid = format_uuid(finder->arena, read_in(finder, folder, "unique_id"), 16);
    gpu->render_node = find_render_node(finder, folder);
    describe(finder, gpu);
}

/* A lone GPU that KFD lists without an address is the lone one that amdgpu drives and KFD seems not to list. */
static void pair_strays(const struct finder *finder, size_t kfd_gpus)
{
    struct machine *machine = finder->machine;
    struct gpu *unplaced = NULL;
    struct gpu *unlisted = NULL;
    size_t strays = 0;

    for (size_t i = 0; i < machine->gpu_count; i++) {
        struct gpu *gpu = &machine->gpus[i];

        if (i < kfd_gpus ? !gpu->pci_address : text_equal(gpu->driver, "amdgpu")) {
            *(i < kfd_gpus ? &unplaced : &unlisted) = gpu;
            strays++;
        }
    }
    if (strays != 2 || !unplaced || !unlisted || machine->denied_nodes)
        return;
    unplaced->pci_address = unlisted->pci_address;
    describe(finder, unplaced);
    memmove(unlisted, unlisted + 1, (size_t)(machine->gpus + --machine->gpu_count - unlisted) * sizeof *unlisted);
}

static int compare_addresses(const void *first, const void *second)
{
    const struct gpu *a = *(const struct gpu *const *)first;
    const struct gpu *b = *(const struct gpu *const *)second;
    int order = strcmp(text_or(a->pci_address, "~"), text_or(b->pci_address, "~"));

    return order ? order : (a > b) - (a < b);
}

/* rocm-smi and amd-smi count by PCI address, and each partition apart, but only the GPUs that amdgpu drives. */
static void number_gpus(struct arena *arena, struct machine *machine)
{
    struct gpu **sorted = arena_alloc(arena, machine->gpu_count, sizeof *sorted);
    int64_t devices = 0;
    int64_t driven = 0;

    for (size_t i = 0; i < machine->gpu_count; i++)
        sorted[i] = &machine->gpus[i];
    qsort(sorted, machine->gpu_count, sizeof *sorted, compare_addresses);

    for (size_t i = 0; i < machine->gpu_count; i++) {
        struct gpu *gpu = sorted[i];
        bool same_device = i > 0 && gpu->pci_address && text_equal(gpu->pci_address, sorted[i - 1]->pci_address);

        gpu->device = same_device ? sorted[i - 1]->device : (size_t)(gpu - machine->gpus);
        machine->gpus[gpu->device].partitions++;
        devices += !same_device;
        if (gpu->pci_address)
            gpu->pci_index = number_of(devices - 1);
        if (gpu->pci_address && (gpu->kfd_node.known || text_equal(gpu->driver, "amdgpu")))
            gpu->smi_index = number_of(driven++);
    }
    for (size_t i = 0; i < machine->gpu_count; i++)
        machine->gpus[i].partitions = machine->gpus[machine->gpus[i].device].partitions;
}

void gpus_find(struct arena *arena, const struct root *root, const struct catalog *catalog, struct machine *machine)
{
    cleanup_arena struct arena scratch = {0};
    const struct finder finder = {arena, &scratch, root, catalog, machine};
    struct strings nodes = root_list(&scratch, root, KFD_NODES);
    struct strings devices = root_list(&scratch, root, PCI_DEVICES);

    machine->saw_kfd = nodes.count > 0;
    machine->saw_pci = devices.count > 0;
    for (size_t i = 0; i < nodes.count; i++)
        read_kfd_node(&finder, nodes.items[i]);

    size_t kfd_gpus = machine->gpu_count;
    for (size_t i = 0; i < devices.count; i++)
        read_pci_device(&finder, devices.items[i], kfd_gpus);
    pair_strays(&finder, kfd_gpus);
    strings_sort_unique(&machine->other_gpus);
    number_gpus(&scratch, machine);
}
