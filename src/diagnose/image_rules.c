/* What an image's name says, before the image is there to be looked into, and what building on it has changed. */
#include "diagnose/rules.h"

#include <string.h>

static bool names_cuda(const char *tag)
{
    for (const char *at = tag; (at = strstr(at, "cu")); at++) {
        const char *version = text_or(text_after(at, "cuda"), at + 2);

        if ((at == tag || strchr("-_.", at[-1])) && strspn(version, "0123456789") >= 2)
            return true;
    }
    return false;
}

static bool is_plainly_cuda(const struct image_name *name)
{
    const char *tag = text_or(name->tag, "");

    if (strstr(name->repository, "rocm") || strstr(tag, "rocm"))
        return false;
    if (text_equal(name->registry, DOCKER_HUB) && text_equal(name->repository, "pytorch/pytorch"))
        return true;
    return names_cuda(tag) || (text_starts(name->repository, "nvidia/") &&
                               (text_equal(name->registry, "nvcr.io") || text_equal(name->registry, DOCKER_HUB)));
}

static void check_targets(const struct image_facts *image, struct findings *out)
{
    const struct listed_image *listed = &image->listed;

    for (size_t i = 0; listed->gfx.count && i < image->gfx.count; i++) {
        const char *gfx = image->gfx.items[i];
        struct finding *finding;

        if (strings_contain(&listed->gfx, gfx))
            continue;
        if (image->by_default) {
            finding = findings_add(out, "no-matching-build", "the catalogue has no image for %s", gfx);
            finding->fix = "Name an image that has code for it, with `image` or --image.";
            continue;
        }
        if (listed->gfx_is_all) {
            finding = findings_add(out, "gfx-not-compiled", "the image %s has no code for %s", image->given, gfx);
        } else {
            finding = findings_add(out, "gfx-not-compiled", "the image %s may have no code for %s", image->given, gfx);
            finding->severity = SEVERITY_WARNING;
        }
        finding_cite(finding, "its ROCm %s is listed for %s", listed->rocm,
                     strings_join(out->arena, &listed->gfx, ", "));
        finding->fix = "Leave `image` out, and the catalogue picks one for these GPUs.";
    }
}

void check_image(const struct facts *facts, struct findings *out)
{
    const struct image_facts *image = &facts->image;

    if (!image->given)
        return;
    if (!facts->cpu && is_plainly_cuda(&image->name))
        findings_add(out, "wrong-torch-build", "the image %s is built for NVIDIA's CUDA", image->given)->fix =
            "Use a ROCm image such as rocm/pytorch; with no `image`, the catalogue picks one.";
    if (!facts->cpu)
        check_targets(image, out);
    if (!image_name_is_latest(&image->name))
        return;

    struct finding *finding =
        findings_add(out, "image-latest", "the image %s is whatever its publisher last called `latest`", image->given);
    if (image->must_be_versioned)
        finding->severity = SEVERITY_ERROR;
}

void diagnose_build(const struct facts *facts, struct findings *out)
{
    check_job(facts, out);
    check_incidents(facts, out);
    check_image(facts, out);
}

static const char *describe_torch(struct arena *arena, const struct torch *torch)
{
    const char *build = torch_build_name(torch->build);

    return build ? arena_printf(arena, "%s for %s%s%s", text_or(torch->version, "a version"), build,
                                torch->hip ? ", HIP " : "", text_or(torch->hip, ""))
                 : "none";
}

void diagnose_built_stack(const struct stack *base, const struct stack *built, const struct facts *facts,
                          struct findings *out)
{
    const char *before = describe_torch(out->arena, &base->torch);
    const char *after = describe_torch(out->arena, &built->torch);
    struct findings found = {.arena = out->arena, .catalog = out->catalog};

    if (base->torch.build == TORCH_ROCM && !text_equal(before, after))
        finding_cite(findings_add(&found, "torch-replaced", "a requirement has replaced the base's PyTorch"),
                     "the base has %s, and the new image %s", before, after);
    else if (!facts->cpu && (built->torch.build == TORCH_CPU || built->torch.build == TORCH_CUDA))
        find_wrong_build(&built->torch, &found)->fix =
            "Build on a ROCm image; with no `image`, the catalogue picks one.";
    else if (!facts->cpu && facts->image.gfx.count == 0)
        findings_add(&found, "not-checked", "no GPU is known to check the image's code for")->fix =
            "Name the targets with --for, or give the job a `gpu_model`.";
    findings_extend(out, &found);
}
