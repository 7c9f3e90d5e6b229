/* The tuning notes and known issues of ms-swift's guide to AMD GPUs, and what it needs to run on none. */
#include "diagnose/swift_settings.h"

#include "base/env.h"
#include "diagnose/subject.h"
#include "job/recipe.h"

#include <string.h>

#define GROUPED_GEMM "NVTE_USE_GROUPED_GEMM_TRITON"
#define FUSION "gradient_accumulation_fusion"

struct settling {
    const struct facts *facts;
    const struct recipe *recipe;
    struct findings *out;
    struct additions added;
};

static void set_variable(struct settling *settling, const char *name, const char *why)
{
    const char *own = swift_variable(settling->facts, name);

    if (own) {
        env_set(settling->out->arena, &settling->added.given, name, own);
        return;
    }
    env_set(settling->out->arena, &settling->added.variables, name, "1");
    findings_add(settling->out, "setting-added", "set %s=1: %s", name, why);
}

static void set_option(struct settling *settling, const char *name, const char *value, const char *why)
{
    struct arena *arena = settling->out->arena;
    const struct recipe *recipe = settling->recipe;

    if (!settling->added.takes_options || recipe_option(recipe, name) ||
        recipe_option(recipe, arena_printf(arena, "no_%s", name)))
        return;
    strings_extend(arena, &settling->added.options,
                   &(struct strings){(const char *[]){arena_printf(arena, "--%s", name), value}, 2});
    findings_add(settling->out, "setting-added", "added --%s %s: %s", name, value, why);
}

static void settle_rehearsal(struct settling *settling)
{
    if (settling->recipe->trainer == TRAINER_MEGATRON) {
        findings_add(settling->out, "needs-gpu", "Megatron trains only on GPUs, so with --cpu it will not get far");
        return;
    }
    set_option(settling, "use_cpu", "true", "this is a rehearsal");
    if (!recipe_is_one_process(settling->facts->job) || settling->facts->gpus == 1)
        set_option(settling, "ddp_backend", "gloo", "the ranks of a rehearsal have no RCCL");
    if (!recipe_flag(settling->recipe, "use_cpu", true))
        findings_add(settling->out, "needs-gpu", "use_cpu is false, but with --cpu the job sees no GPU");
}

static void settle_experts(struct settling *settling)
{
    const struct recipe *recipe = settling->recipe;
    const struct model *model = settling->facts->model;
    const char *kernel = swift_variable(settling->facts, GROUPED_GEMM);
    const struct recipe_option *fusion = recipe_option(recipe, FUSION);

    if (model ? !model->experts
              : recipe_number(recipe, "expert_model_parallel_size", 1).value < 2 &&
                    !recipe_option(recipe, "moe_grouped_gemm"))
        return;
    set_variable(settling, GROUPED_GEMM, "a mixture of experts hangs less often with Triton's grouped GEMM");
    set_option(settling, FUSION, "false", "a mixture of experts hangs less often without that fusion");
    if (kernel && !text_equal(kernel, "1"))
        findings_add(settling->out, "moe-hang", "a mixture of experts may hang, since " GROUPED_GEMM " is not 1");
    if (fusion && recipe_flag(recipe, FUSION, true))
        finding_cite(findings_add(settling->out, "moe-hang", "a mixture of experts may hang, since " FUSION " is on"),
                     "at %s", recipe_place(settling->out->arena, fusion));
}

/* Only from ROCm 7 does an image's release tell how new its HIP is. */
static const char *hip_of(struct arena *arena, const struct facts *facts)
{
    const char *rocm = swift_rocm(arena, facts, NULL);

    if (facts->surveyed)
        return facts->surveyed->stack.torch.hip;
    return rocm && strverscmp(rocm, "7") >= 0 ? rocm : NULL;
}

static void settle_scratch_of(struct settling *settling, const char *gfx, struct number firmware)
{
    struct findings *out = settling->out;
    const char *hip = hip_of(out->arena, settling->facts);
    const char *why = scratch_reason(out, gfx, firmware, hip);

    if (!why && scratch_firmware(out, gfx) && (!firmware.known || !hip))
        why = arena_printf(out->arena, "the %s's %s cannot be seen from here", gfx, hip ? "firmware" : "HIP version");
    if (why && !env_get(&settling->added.variables, "HSA_NO_SCRATCH_RECLAIM"))
        set_variable(settling, "HSA_NO_SCRATCH_RECLAIM",
                     arena_printf(out->arena, "RCCL needs it on older HIP or firmware, and %s", why));
}

static void settle_scratch(struct settling *settling)
{
    const struct facts *facts = settling->facts;
    const struct node_facts *node = facts->surveyed ? facts->surveyed : facts->host;
    const char *model = facts->job->gpu_model;
    size_t count = 0;
    const struct gpu **gpus = node ? machine_usable_gpus(settling->out->arena, node->machine, &count) : NULL;

    for (size_t i = 0; i < count && i < (size_t)facts->gpus; i++)
        settle_scratch_of(settling, gpus[i]->gfx, gpus[i]->compute_firmware);
    for (size_t i = 0; !count && i < facts->image.gfx.count; i++)
        settle_scratch_of(settling, facts->image.gfx.items[i], (struct number){0});
    if (!count && model)
        settle_scratch_of(settling, text_or(catalog_gfx_of_product(settling->out->catalog, model), model),
                          (struct number){0});
}

struct additions swift_settings(const struct facts *facts, struct findings *out)
{
    struct settling settling = {.facts = facts, .recipe = facts->job->recipe, .out = out};

    settling.added.takes_options = !settling.recipe->partial && !swift_is_old(out->arena, facts, out->catalog);
    if (facts->cpu) {
        settle_rehearsal(&settling);
        return settling.added;
    }
    settle_scratch(&settling);
    if (settling.recipe->trainer != TRAINER_MEGATRON)
        return settling.added;
    settle_experts(&settling);
    if (facts->model && facts->model->linear_layers)
        set_variable(&settling, "USE_MCORE_GDN", "the model has GatedDeltaNet layers, which Megatron-Core implements");
    return settling.added;
}
