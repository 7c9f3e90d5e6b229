/* The kernel's side: why amdgpu offers no GPU, whether its release suits ROCm, and what it has logged. */
#include "diagnose/subject.h"

#include "catalog/drivers.h"
#include "diagnose/explain.h"

#include <string.h>

/* Where the user is not the machine's owner, or sees only a container's files, the place's own fix stands. */
#define NOT_THE_OWNER (PLACE_CONTAINER | PLACE_SLURM)

static bool has_discrete_gpu(const struct machine *machine)
{
    for (size_t i = 0; i < machine->gpu_count; i++)
        if (!machine->gpus[i].integrated)
            return true;
    return false;
}

static struct strings install_commands(const struct subject *subject, const struct findings *out)
{
    const struct setup *setup = subject->setup;
    struct strings systems = {0};

    /* For a processor's own GPU, AMD asks for the kernel's driver. */
    if (setup->distribution && setup->release && has_discrete_gpu(subject->machine))
        strings_add(out->arena, &systems, arena_printf(out->arena, "%s:%s", setup->distribution, setup->release));
    if (setup->distribution)
        strings_add(out->arena, &systems, setup->distribution);
    strings_extend(out->arena, &systems, &setup->relatives);
    return driver_commands(out->arena, out->catalog, &systems);
}

/* A line that starts with spaces is a command, and is never wrapped. */
static const char *with_commands(struct arena *arena, const char *advice, struct strings commands)
{
    strings_add(arena, &commands, "sudo usermod -aG render,video $USER");
    strings_add(arena, &commands, "sudo reboot");
    return arena_printf(arena, "%s\n  %s", advice, strings_join(arena, &commands, "\n  "));
}

static const char *install_fix(const struct subject *subject, const struct findings *out)
{
    const struct setup *setup = subject->setup;
    struct strings commands = install_commands(subject, out);
    const char *first = "";

    if (setup->module_loaded)
        first = "The driver may be older than the GPU; `sudo dmesg | grep -iE 'amdgpu|kfd'` says. If so, update it. ";
    else if (setup->driver.in_kernel || setup->driver.dkms_built)
        first = "The module is on disk, so try `sudo modprobe amdgpu` first. ";
    if (setup->driver.secure_boot && strstr(strings_join(out->arena, &commands, " "), "dkms"))
        first = arena_printf(out->arena,
                             "%sSecure Boot is on, so enrol DKMS's key with `mokutil --import` before the reboot, and "
                             "confirm it at the console. ",
                             first);
    return with_commands(
        out->arena,
        commands.count
            ? arena_printf(out->arena, "%sOn %s, run:", first, text_or(subject->machine->os, setup->distribution))
            : arena_printf(out->arena,
                           "%sInstall this distribution's latest kernel and its firmware for amdgpu, then run:", first),
        commands);
}

static const char *blocking_boot_word(struct arena *arena, const struct setup *setup)
{
    for (size_t i = 0; i < setup->boot_words.count; i++) {
        const char *word = setup->boot_words.items[i];
        struct strings listed = text_split(arena, text_after(strstr(word, "blacklist="), "blacklist="), ',');

        /* AMD's own boot line has the blacklist, and loads the module later. */
        if (text_equal(word, "nomodeset") || text_equal(word, "amdgpu.modeset=0") ||
            (strings_contain(&listed, "amdgpu") && !setup->module_loaded))
            return word;
    }
    return NULL;
}

static const char *unblocking_fix(const struct subject *subject, struct finding *finding)
{
    struct arena *arena = finding->arena;
    const struct setup *setup = subject->setup;
    const char *word = blocking_boot_word(arena, setup);
    const char *advice = NULL;

    if (word) {
        finding_cite(finding, "the kernel's command line has %s", word);
        advice = arena_printf(
            arena,
            "Take `%s` off the kernel's command line, in /etc/default/grub or the boot "
            "loader's entry, and write the boot configuration again.%s Then run:",
            word, strstr(word, "modprobe.") ? " Or keep it, and run `sudo modprobe amdgpu` after each boot." : "");
    } else if (!setup->module_loaded && setup->driver.blacklists.count) {
        for (size_t i = 0; i < setup->driver.blacklists.count; i++)
            finding_cite(finding, "%s keeps amdgpu from loading", setup->driver.blacklists.items[i]);
        advice = "Remove amdgpu's line from that file, and rebuild the initramfs with `sudo update-initramfs -u` or "
                 "`sudo dracut -f`. Then run:";
    } else if (!setup->module_loaded && setup->driver.secure_boot && setup->driver.dkms_built) {
        finding_cite(finding, "Secure Boot is on, and refuses a module built here unless its key is enrolled");
        advice = "Enrol the key with `sudo mokutil --import /var/lib/dkms/mok.pub` (on Ubuntu, "
                 "/var/lib/shim-signed/mok/MOK.der), and confirm it at the next boot. Then run:";
    }
    return advice ? with_commands(arena, advice, (struct strings){0}) : NULL;
}

static const char *other_driver_fix(const struct gpu *gpu)
{
    if (text_equal(gpu->driver, "radeon"))
        return "The radeon driver has this GPU because it is of a generation that is too old for ROCm. Use a later "
               "GPU.";
    if (gpu->driver && !text_equal(gpu->driver, "amdgpu"))
        return "The GPU is set aside, as for a virtual machine. Run this in that machine, or take the GPU's id out of "
               "that driver's options and reboot.";
    return NULL;
}

/* Adds the first fault in the kernel's log that keeps a GPU from starting. */
static bool find_in_kernel_log(const struct subject *subject, struct findings *out)
{
    static const char *const causes[] = {"pci-bar-space", "gpu-firmware", "pcie-atomics", "hardware-ras"};
    struct findings logged = {.arena = out->arena, .catalog = out->catalog, .places = out->places};

    if (subject->node->kernel_log.text)
        diagnose_kernel_log(subject->node->kernel_log.text, &logged);
    for (size_t i = 0; i < logged.count; i++) {
        if (TEXT_AMONG(causes, logged.items[i]->cause)) {
            logged.items[i]->fix = on_the_host(out, logged.items[i]->fix);
            findings_include(out, logged.items[i]);
            return true;
        }
    }
    return false;
}

static struct finding *find_unmapped(const struct subject *subject, struct findings *out)
{
    struct finding *finding = findings_add(out, "pci-bar-space", "the firmware gave a GPU's memory no address");

    finding_cite(finding, "the first PCI window of %s is unassigned",
                 strings_join(out->arena, &subject->setup->driver.unmapped, ", "));
    finding->fix = on_the_host(out, catalog_fix(out->catalog, finding->cause, out->places));
    return finding;
}

static bool find_deeper_cause(const struct subject *subject, struct findings *out)
{
    const struct setup *setup = subject->setup;
    const struct driver_setup *driver = &setup->driver;
    bool own_files = !(out->places & PLACE_CONTAINER);

    if (driver->unmapped.count) {
        find_unmapped(subject, out);
    } else if (find_in_kernel_log(subject, out)) {
        return true;
    } else if (own_files && !setup->module_loaded && driver->dkms_version && !driver->dkms_built) {
        finding_cite(findings_add(out, "dkms-build-failed", "AMD's driver is installed, but not built for this kernel"),
                     "/var/lib/dkms has amdgpu %s, but no module for %s", driver->dkms_version,
                     subject->machine->kernel);
    } else if (own_files && setup->module_loaded && driver->lacks_firmware) {
        finding_cite(findings_add(out, "gpu-firmware", "the amdgpu driver has no firmware to start the GPU with"),
                     "there is no /lib/firmware/amdgpu");
    }
    return findings_first_error(out);
}

static void cite_driver(struct finding *finding, const struct gpu *gpu)
{
    finding_cite(finding, "%s has %s%s", gpu_label(finding->arena, gpu), gpu->driver ? "the driver " : "no driver",
                 text_or(gpu->driver, ""));
}

/* One that another driver holds was set aside on purpose, and in a container amdgpu's may be another's. */
static void check_idle_gpus(const struct subject *subject, struct findings *out)
{
    const struct machine *machine = subject->machine;

    for (const struct gpu *gpu = machine->gpus; gpu < machine->gpus + machine->gpu_count; gpu++) {
        bool refused = text_equal(gpu->driver, "amdgpu") && !(machine->places & NOT_THE_OWNER);

        if (strings_contain(&subject->setup->driver.unmapped, text_or(gpu->pci_address, "")))
            as_warning(find_unmapped(subject, out), NULL);
        else if (!gpu->kfd_node.known && !gpu->integrated && (gpu->driverless || refused))
            cite_driver(as_warning(findings_add(out, "driver-not-loaded", "the amdgpu driver did not start every GPU"),
                                   on_the_host(out, "`sudo dmesg | grep -iE 'amdgpu|kfd'` says why. A GPU that is "
                                                    "newer than the driver needs a later kernel and firmware.")),
                        gpu);
    }
}

void check_driver(const struct subject *subject, struct findings *out)
{
    const struct machine *machine = subject->machine;

    if (machine->gpu_count == 0 || machine->denied_nodes)
        return;
    bool unloaded = subject->setup->saw_modules && !subject->setup->module_loaded && !machine->kfd.present;
    if (machine->gpus[0].kfd_node.known && !unloaded) {
        check_idle_gpus(subject, out);
        return;
    }
    /* A capture or a sandbox without KFD's files does not show that the machine has none. */
    if (!machine->saw_kfd && !unloaded && text_equal(machine->gpus[0].driver, "amdgpu") &&
        (!machine->saw_dev || machine->kfd.present || machine->places & PLACE_CONTAINER ||
         subject->setup->module_loaded))
        return;

    const char *fix = other_driver_fix(&machine->gpus[0]);
    if (!fix && find_deeper_cause(subject, out))
        return;

    struct finding *finding = findings_add(out, "driver-not-loaded", "the amdgpu driver offers no GPU for compute");
    if (unloaded)
        finding_cite(finding, "the module is not loaded: there is no /sys/module/amdgpu");
    for (size_t i = 0; i < machine->gpu_count; i++)
        cite_driver(finding, &machine->gpus[i]);
    if (!fix && !(machine->places & NOT_THE_OWNER))
        fix = text_or(unblocking_fix(subject, finding), install_fix(subject, out));
    finding->fix = text_or(fix, finding->fix);
}

void check_driver_release(const struct subject *subject, struct findings *out)
{
    const struct machine *machine = subject->machine;
    const char *rocm = subject->node->stack.torch.rocm;

    if (subject->node->stack.torch.build == TORCH_UNKNOWN && machine->system_rocm)
        rocm = text_split(out->arena, machine->system_rocm, '-').items[0];

    enum driver_fit fit = driver_fit(out->catalog, machine->driver_version, rocm);
    const char *release = text_or(driver_release(out->catalog, machine->driver_version), machine->driver_version);
    if (fit == DRIVER_OLDER)
        as_warning(findings_add(out, "driver-runtime-mismatch", "amdgpu %s is older than AMD lists for ROCm %s",
                                release, rocm),
                   "It may work all the same, as `rocready verify` will show. If not, update the host's driver, or let "
                   "`rocready install` choose a ROCm for this one.");
    if (fit == DRIVER_NEWER && !subject->has_job) {
        struct finding *finding =
            findings_add(out, "driver-out-of-range", "amdgpu %s is newer than AMD lists for ROCm %s", release, rocm);

        finding->severity = SEVERITY_NOTE;
        finding->fix = "That often works. If `rocready verify` fails, get a later ROCm with `rocready install`.";
    }
}

/* What is logged may be long past, or another job's, so none of it is an error while the GPUs are there. */
void check_kernel_log(const struct subject *subject, struct findings *out)
{
    const struct machine *machine = subject->machine;
    const char *text = subject->node->kernel_log.text;
    bool all_started = machine->gpu_count && machine->gpus[machine->gpu_count - 1].kfd_node.known;
    struct findings logged = {.arena = out->arena, .catalog = out->catalog, .places = out->places};

    if (!text || !*text)
        return;
    diagnose_kernel_log(text, &logged);
    findings_soften(&logged, 0);
    for (size_t i = 0; i < logged.count; i++) {
        struct finding *finding = logged.items[i];

        /* The driver also asks for firmware and PCI windows that it can do without. */
        if (all_started && (text_equal(finding->cause, "gpu-firmware") || text_equal(finding->cause, "pci-bar-space")))
            continue;
        finding->summary = arena_printf(out->arena, "since the machine started: %s", finding->summary);
        findings_include(out, finding);
    }
}
