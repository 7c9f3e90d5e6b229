#include "machine/setup.h"

#include "base/path.h"
#include "machine/manifest.h"
#include "machine/pci.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>

static void read_distribution(struct arena *arena, const struct root *root, struct setup *setup)
{
    const char *text = machine_os_release(arena, root);

    setup->distribution = text_field(arena, text, "ID", '=');
    setup->release = text_field(arena, text, "VERSION_ID", '=');
    setup->relatives = text_split(arena, text_field(arena, text, "ID_LIKE", '='), ' ');
}

/* The last mount on a folder hides those before it. */
static void read_shm(struct arena *arena, const struct root *root, struct setup *setup)
{
    static const char *const tables[] = {"proc/self/mounts", "proc/mounts", "proc/self/mountinfo"};
    const char *mounts = NULL;

    for (size_t i = 0; i < COUNT_OF(tables) && !mounts; i++)
        mounts = manifest_read_excerpt(arena, root, tables[i]);
    setup->saw_mounts = mounts != NULL;

    struct strings lines = text_split(arena, mounts ? text_trim(arena, mounts) : NULL, '\n');
    const char *size = lines.count ? text_after(strstr(lines.items[lines.count - 1], "size="), "size=") : NULL;
    if (size)
        setup->shm_bytes = number_within(parse_size(arena_copy(arena, size, strcspn(size, ", "))), 1, MOST_MEMORY);
}

/* The first word after a line's label. */
static const char *word_after(struct arena *arena, const char *text, const char *label)
{
    const char *rest = text ? text_after(strstr(text, label), label) : NULL;

    if (!rest)
        return NULL;
    rest += strspn(rest, " \t");
    return arena_copy(arena, rest, strcspn(rest, " \t\n"));
}

static void read_limits(struct arena *arena, const struct root *root, struct setup *setup)
{
    const char *memlock =
        word_after(arena, manifest_read_excerpt(arena, root, "proc/self/limits"), "Max locked memory");
    struct number powers =
        parse_number(word_after(arena, manifest_read_excerpt(arena, root, "proc/self/status"), "CapEff:"), 16);
    const char *users = manifest_read_excerpt(arena, root, "proc/self/uid_map");

    setup->memlock_bytes = text_equal(memlock, "unlimited") ? number_of(INT64_MAX) : parse_number(memlock, 10);
    setup->memory_limit_bytes =
        number_or(parse_number(root_text(arena, root, "sys/fs/cgroup", "memory.max"), 10),
                  parse_number(root_text(arena, root, "sys/fs/cgroup/memory", "memory.limit_in_bytes"), 10));

    /* Within a user namespace, which maps only some of the ids, capabilities give no power over the host. */
    if (users && !*users)
        return;
    setup->may_lock_memory = powers.value >> CAP_IPC_LOCK & 1;
    setup->privileged = powers.value >> CAP_SYS_MODULE & powers.value >> CAP_SYS_RAWIO & 1;
}

static bool has_name_starting(struct arena *arena, const struct root *root, const char *folder, const char *start)
{
    struct strings names = root_list(arena, root, folder);

    for (size_t i = 0; i < names.count; i++)
        if (text_starts(names.items[i], start))
            return true;
    return false;
}

static bool blocks_amdgpu(struct arena *arena, const char *lines)
{
    struct strings each = text_split(arena, lines, '\n');

    for (size_t i = 0; i < each.count; i++) {
        const char *line = text_trim(arena, each.items[i]);
        bool replaced = text_starts(line, "install") && (text_ends(line, "/false") || text_ends(line, "/true"));

        if ((text_starts(line, "blacklist") && text_equal(word_after(arena, line, "blacklist"), "amdgpu")) ||
            (replaced && text_equal(word_after(arena, line, "install"), "amdgpu")))
            return true;
    }
    return false;
}

static struct strings find_blacklists(struct arena *arena, const struct root *root)
{
    static const char *const folders[] = {"etc/modprobe.d", "usr/lib/modprobe.d"};
    struct strings found = {0};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct strings names = root_list(arena, root, folders[i]);

        for (size_t j = 0; j < names.count; j++) {
            const char *path = path_join(arena, folders[i], names.items[j]);

            if (text_ends(path, ".conf") && blocks_amdgpu(arena, manifest_read_excerpt(arena, root, path)))
                strings_add(arena, &found, path_join(arena, "/", path));
        }
    }
    return found;
}

static void read_dkms(struct arena *arena, const struct root *root, const char *kernel, struct driver_setup *driver)
{
    struct strings names = root_list(arena, root, DKMS_FOLDER);
    const char *modules = path_join(arena, "lib/modules", kernel);

    for (size_t i = 0; i < names.count; i++) {
        if (strspn(names.items[i], "0123456789"))
            driver->dkms_version = names.items[i];
        driver->dkms_built |= text_starts(text_after(names.items[i], "kernel-"), kernel);
    }
    driver->dkms_built |= has_name_starting(arena, root, path_join(arena, modules, "updates/dkms"), "amdgpu.ko") ||
                          has_name_starting(arena, root, path_join(arena, modules, "extra"), "amdgpu.ko");
    driver->in_kernel = root_has(root, path_join(arena, modules, "kernel/drivers/gpu/drm/amd/amdgpu"));
}

static void read_driver(struct arena *arena, const struct root *root, const struct machine *machine,
                        struct driver_setup *driver)
{
    size_t size = 0;
    /* Four bytes of attributes, then the value. */
    const char *secure_boot = root_bytes(arena, root, SECURE_BOOT, &size);

    driver->secure_boot = secure_boot && size == 5 && secure_boot[4] == 1;
    driver->blacklists = find_blacklists(arena, root);
    driver->lacks_firmware = root_has(root, "lib/firmware") && !root_has(root, "lib/firmware/amdgpu") &&
                             !root_has(root, "lib/firmware/updates/amdgpu");
    if (machine->kernel)
        read_dkms(arena, root, machine->kernel, driver);
    for (const struct gpu *gpu = machine->gpus; gpu < machine->gpus + machine->gpu_count; gpu++)
        if (!gpu->kfd_node.known &&
            text_starts(root_text(arena, root, pci_folder(arena, gpu->pci_address), "resource"), "0x0000000000000000 "))
            strings_add(arena, &driver->unmapped, gpu->pci_address);
}

static bool has_library(struct arena *arena, const struct root *root, const struct strings *folders, const char *name)
{
    for (size_t i = 0; i < folders->count; i++)
        if (root_has(root, arena_printf(arena, "%s/%s", folders->items[i], name)) ||
            root_has(root, arena_printf(arena, "%s/%s.1", folders->items[i], name)))
            return true;
    return false;
}

static struct wsl_setup read_wsl(struct arena *arena, const struct root *root)
{
    struct strings folders = text_split(
        arena,
        "usr/lib/wsl/lib usr/lib usr/lib64 usr/lib/x86_64-linux-gnu usr/local/lib opt/rocm/lib opt/rocm-host/lib", ' ');

    return (struct wsl_setup){
        .saw_libraries = root_has(root, "usr/lib"),
        .has_dxcore = has_library(arena, root, &folders, "libdxcore.so"),
        .has_bridge = has_library(arena, root, &folders, "librocdxg.so"),
        .has_system_runtime = root_has(root, "opt/rocm/lib/libhsa-runtime64.so.1"),
    };
}

const struct setup *setup_read(struct arena *arena, const struct root *root, const struct machine *machine)
{
    struct setup *setup = ARENA_NEW(arena, struct setup);
    const char *boot_line = manifest_read_excerpt(arena, root, "proc/cmdline");

    read_distribution(arena, root, setup);
    setup->saw_boot_line = boot_line != NULL;
    setup->boot_words = text_split(arena, boot_line && *boot_line ? text_trim(arena, boot_line) : NULL, ' ');
    setup->saw_modules = root_has(root, "sys/module");
    setup->module_loaded = root_has(root, "sys/module/amdgpu");
    setup->numa_balancing = parse_number(root_text(arena, root, "proc/sys/kernel", "numa_balancing"), 10);
    setup->lacks_iommu = root_has(root, "sys/class/iommu") && root_list(arena, root, "sys/class/iommu").count == 0;
    read_shm(arena, root, setup);
    read_limits(arena, root, setup);
    setup->network = network_read(arena, root, &machine->variables);

    /* Those that only PCI lists come last. */
    if (machine->gpu_count && !machine->gpus[machine->gpu_count - 1].kfd_node.known)
        read_driver(arena, root, machine, &setup->driver);
    if (machine->places & PLACE_WSL2)
        setup->wsl = read_wsl(arena, root);
    return setup;
}

/* A record is "PRIORITY,NUMBER,TIME,FLAGS;TEXT". Lines that start with a space are its attributes. */
struct kernel_log kernel_log_read(struct arena *arena, const struct root *root)
{
    const char *text = manifest_read_excerpt(arena, root, "dev/kmsg");

    if (!text)
        return (struct kernel_log){.refusal = errno};

    struct strings records = text_split(arena, text, '\n');
    struct strings lines = {0};
    for (size_t i = 0; i < records.count; i++) {
        const char *record = records.items[i];
        const char *message = record[strspn(record, "0123456789")] == ',' ? strchr(record, ';') : NULL;

        if (*record && *record != ' ')
            strings_add(arena, &lines, message ? message + 1 : record);
    }
    return (struct kernel_log){.text = strings_join(arena, &lines, "\n")};
}
