/* A PyTorch that is a ROCm build: whether it will load, has the GPUs' code, and has companions that suit it. */
#include "diagnose/subject.h"

#include "base/env.h"
#include "diagnose/code_packages.h"
#include "diagnose/code_rules.h"
#include "stack/packages.h"

#include <string.h>

#define GLIBC_WITHOUT_EXECSTACK "2.41"

static struct finding *report(struct findings *out, const char *cause, const char *summary, const struct strings *lines)
{
    struct finding *finding = lines->count ? findings_add(out, cause, "%s", summary) : NULL;

    if (finding)
        finding_cite_all(finding, lines);
    return finding;
}

void check_linkage(const struct subject *subject, struct findings *out)
{
    const struct linkage *linkage = subject->node->linkage;
    const char *glibc = subject->node->stack.glibc;
    const char *tunables = variable_of(subject, "GLIBC_TUNABLES");

    if (!linkage)
        return;
    report(out, "missing-library", "PyTorch needs a library that the loader will not find", &linkage->missing);
    report(out, "libc-abi", "glibc or libstdc++ is too old for this PyTorch", &linkage->old_system);
    report(out, "driver-runtime-mismatch", "PyTorch would load libraries of different releases",
           &linkage->other_release);
    if (glibc && strverscmp(glibc, GLIBC_WITHOUT_EXECSTACK) >= 0 && !(tunables && strstr(tunables, "execstack=2")))
        report(out, "execstack", "a library asks for an executable stack, which this glibc refuses",
               &linkage->executable_stacks);

    /* Under WSL2 that is one way to load the right runtime. */
    struct finding *finding =
        out->places & PLACE_WSL2
            ? NULL
            : report(out, "driver-runtime-mismatch", "LD_LIBRARY_PATH puts another ROCm in the place of PyTorch's own",
                     &linkage->displaced);
    if (finding)
        as_warning(finding, "Take that folder out of LD_LIBRARY_PATH: this PyTorch brings its own ROCm.");
}

/* What it means to a job that a library lacks the GPU's code. */
enum lack { LACK_HARMLESS, LACK_FATAL, LACK_IF_USED };

static enum lack weigh_lack(const struct subject *subject, const struct finding *finding)
{
    static const char *const essential[] = {"libtorch_hip", ".kpack/torch", "rocblas", ".kpack/blas"};

    if (finding->severity != SEVERITY_ERROR || !text_equal(finding->cause, "gfx-not-compiled"))
        return LACK_HARMLESS;
    if (strstr(finding->summary, "librccl") || strstr(finding->summary, ".kpack/rccl"))
        return subject->several_ranks ? LACK_FATAL : LACK_HARMLESS;
    for (size_t i = 0; i < COUNT_OF(essential); i++)
        if (strstr(finding->summary, essential[i]))
            return LACK_FATAL;
    return LACK_IF_USED;
}

/* A build for other GPUs lacks the target in a dozen libraries, which is one fault. */
static void add_lacking(const struct subject *subject, const struct findings *found, enum lack lack,
                        struct findings *out)
{
    for (size_t i = 0; i < found->count; i++) {
        if (weigh_lack(subject, found->items[i]) != lack)
            continue;
        if (out->count)
            finding_cite(out->items[0], "%s", found->items[i]->summary);
        else
            findings_include(out, found->items[i]);
    }
}

/* Sound builds leave some kernels out for most GPUs, so only the gaps that cost an ordinary job speed are named. */
static void add_lesser(const struct subject *subject, struct finding *finding, struct findings *out)
{
    static const char *const doubts[] = {"kpack-shadowed", "gfx-feature-needed", "unreadable-file"};
    bool absent =
        !subject->has_job && text_equal(finding->cause, "gfx-not-compiled") && strstr(finding->summary, " has no ");

    if (TEXT_AMONG(doubts, finding->cause))
        findings_include(out, finding);
    else if (absent && strstr(finding->summary, "hipblaslt"))
        finding_cite(
            as_warning(findings_add(out, "hipblaslt-unsupported", "hipBLASLt has no kernels for this GPU"), NULL), "%s",
            finding->summary);
    else if (absent && strstr(finding->summary, "aotriton"))
        finding_cite(
            as_warning(findings_add(out, "attention-backend", "PyTorch's fast attention has no kernels for this GPU"),
                       finding->fix),
            "%s", finding->summary);
}

static struct strings endings_of(struct arena *arena, const struct strings *names, const char *start)
{
    struct strings endings = {0};

    for (size_t i = 0; i < names->count; i++) {
        const char *rest = text_after(names->items[i], start);

        if (text_starts(rest, "gfx"))
            strings_add(arena, &endings, arena_copy(arena, rest, strcspn(rest, "=.:")));
    }
    return endings;
}

/* AMD's wheels have a package and a file for each target. Where no code can be read, their names still tell. */
static void check_target_names(const struct subject *subject, const char *gfx, struct findings *out)
{
    const struct stack *stack = &subject->node->stack;
    struct strings packs = endings_of(out->arena, &stack->torch_packs, "torch_");
    struct strings of_torch = endings_of(out->arena, &stack->packages, "amd-torch-device-");
    struct strings of_rocm = endings_of(out->arena, &stack->packages, "rocm-sdk-device-");
    const char *lack = NULL;

    if (subject->node->scan && (packs.count || of_torch.count) && !strings_contain(&packs, gfx))
        lack = arena_printf(out->arena, "there is no %s/.kpack/torch_%s.kpack", stack->torch.folder, gfx);
    else if (!subject->node->scan && of_torch.count && !strings_contain(&of_torch, gfx))
        lack = arena_printf(out->arena, "there is no package amd-torch-device-%s", gfx);
    else if (of_rocm.count && !strings_contain(&of_rocm, gfx))
        lack = arena_printf(out->arena, "there is no package rocm-sdk-device-%s", gfx);
    if (!lack)
        return;

    struct finding *finding = findings_add(out, "gfx-not-compiled", "this PyTorch has no code for %s", gfx);
    finding_cite(finding, "%s", lack);
    finding->fix = arena_printf(out->arena, "Install a PyTorch that has it: `rocready install --gfx %s`.", gfx);
}

static bool has_readable_code(const struct scan *scan)
{
    for (size_t i = 0; scan && i < scan->count; i++)
        if (!scan->files[i].problem)
            return true;
    return false;
}

void check_targets(const struct subject *subject, struct findings *out)
{
    struct strings targets = targets_in_use(out->arena, subject);
    struct findings found = {.arena = out->arena, .catalog = out->catalog, .places = out->places};

    if (subject->node->stack.torch.build != TORCH_ROCM)
        return;
    for (size_t i = 0; i < targets.count && !has_readable_code(subject->node->scan); i++)
        check_target_names(subject, targets.items[i], out);
    if (!subject->node->scan || targets.count == 0 || out->count)
        return;
    diagnose_environment(&subject->node->stack, subject->node->scan, &targets, &found);
    add_lacking(subject, &found, LACK_FATAL, out);

    bool fatal = out->count > 0;
    add_lacking(subject, &found, LACK_IF_USED, out);
    if (fatal)
        return;
    if (subject->has_job)
        findings_soften(out, 0);
    for (size_t i = 0; i < found.count; i++)
        add_lesser(subject, found.items[i], out);
    if (subject->node->scan->count == 0 && !subject->has_job)
        add_gap(out, "the compiled targets", "no GPU code was found among PyTorch's files");
}

/* "2.9.1" of "2.9.1a0+git1234". */
static const char *release_of(struct arena *arena, const char *version)
{
    size_t length = strspn(version, "0123456789.");
    return arena_copy(arena, version, length - (length && version[length - 1] == '.'));
}

static bool same_release(struct arena *arena, const char *a, const char *b)
{
    a = release_of(arena, a);
    b = release_of(arena, b);
    return in_series(a, b) || in_series(b, a);
}

/* By their local parts, such as +cu128 and +rocm7.2. One without, or with a commit's, says nothing. */
static bool is_of_another_build(struct arena *arena, const char *version, const char *torch_version)
{
    const char *local = strchr(version, '+');
    const char *rocm = text_after(local, "+rocm");
    const char *torch_rocm = text_after(strchr(torch_version, '+'), "+rocm");
    struct strings numbers = text_split(arena, rocm, '.');

    if (!rocm || !torch_rocm || numbers.count < 2)
        return text_starts(local, "+cu") || text_equal(local, "+cpu");
    return !same_release(arena, arena_printf(arena, "%s.%s", numbers.items[0], numbers.items[1]), torch_rocm);
}

static void check_versions(const struct stack *stack, struct findings *out)
{
    const char *torch = stack->torch.version;
    struct strings misfits = {0};
    struct strings placeholders = {0};

    for (size_t i = 0; torch && i < stack->packages.count; i++) {
        const char *name = env_name(out->arena, stack->packages.items[i]);
        const char *version = env_value(stack->packages.items[i]);
        const char *wanted = env_get(&stack->torch_pins, name);

        if (wanted && !same_release(out->arena, wanted, torch))
            strings_add(out->arena, &misfits, arena_printf(out->arena, "%s %s needs torch %s", name, version, wanted));
        else if ((text_equal(name, "torchvision") || text_equal(name, "torchaudio")) &&
                 is_of_another_build(out->arena, version, torch))
            strings_add(out->arena, &misfits, arena_printf(out->arena, "%s is %s", name, version));
        if ((text_starts(name, "rocm-sdk") || text_starts(name, "amd-torch")) &&
            (text_equal(version, "0.1.0") || text_starts(version, "0.0.")))
            strings_add(out->arena, &placeholders, arena_printf(out->arena, "%s is %s", name, version));
    }
    report(out, "package-mismatch", "some of AMD's packages are the empty ones of the same name from PyPI",
           &placeholders);
    report(out, "package-mismatch",
           arena_printf(out->arena, "a package was built for another PyTorch than %s", text_or(torch, "this")),
           &misfits);
}

void check_packages(const struct subject *subject, struct findings *out)
{
    const struct node_facts *node = subject->node;

    if (node->stack.torch.build != TORCH_ROCM)
        return;
    check_versions(&node->stack, out);
    if (findings_first_error(out))
        return;
    check_companions(&node->stack, out);
    if (node->scan)
        check_cuda_code(node->scan, out);
    if (out->places & PLACE_WSL2 && env_get(&node->stack.packages, "vllm") && !subject->has_job)
        findings_add(out, "wsl-smi-unsupported",
                     "vLLM finds GPUs through AMD SMI, whose usual build does not work under WSL2")
            ->severity = SEVERITY_NOTE;
}

void check_workbench(const struct subject *subject, struct findings *out)
{
    const struct workbench *workbench = &subject->node->workbench;

    if (workbench->unwritable_cache)
        as_warning(findings_add(out, "miopen-cache", "MIOpen cannot write %s, so convolutions may fail",
                                workbench->unwritable_cache),
                   NULL);
    if (subject->has_job || packages_of_triton(out->arena, &subject->node->stack.packages).count == 0 ||
        !(workbench->lacks_compiler || workbench->lacks_headers))
        return;

    struct finding *finding =
        findings_add(out, "jit-toolchain", "Triton, and so torch.compile, will fail for want of %s",
                     workbench->lacks_compiler ? "a C compiler" : "Python.h");
    finding->severity = SEVERITY_NOTE;
    finding->fix = "If a job needs them, install gcc and this Python's development package, such as python3-dev.";
}
