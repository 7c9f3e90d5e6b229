/* What a recipe keeps for each parameter. Where an option leaves that open, the least is taken, so a floor is one. */
#include "diagnose/recipe/memory.h"

#include "diagnose/rules.h"

#include <string.h>

enum { FP32 = 4, BF16 = 2, BITS = 8 };

#define GIVES_ANY(recipe, ...) gives_any(recipe, (const char *const[]){__VA_ARGS__, NULL})
static bool gives_any(const struct recipe *recipe, const char *const *names)
{
    while (*names && !recipe_option(recipe, *names))
        names++;
    return *names;
}

static bool says(const struct recipe *recipe, const char *name, const char *value)
{
    return text_equal(recipe_text(recipe, name, NULL), value);
}

static double width_of(const struct recipe *recipe, const char *name)
{
    const char *type = recipe_text(recipe, name, "fp32");

    return text_equal(type, "fp8") ? 1 : text_ends(type, "16") ? BF16 : FP32;
}

static void read_megatron(const struct training *t, struct storage *storage)
{
    const struct recipe *recipe = t->recipe;
    const char *sharding = recipe_text(recipe, "data_parallel_sharding_strategy", "optim_grads_params");
    bool fsdp = recipe_flag(recipe, "use_megatron_fsdp", false);
    bool adam = text_equal(recipe_text(recipe, "optimizer", "adam"), "adam");
    bool fp16 = recipe_flag(recipe, "fp16", says(recipe, "torch_dtype", "float16"));
    double master = storage->weight == FP32 ? 0 : width_of(recipe, "main_params_dtype");

    storage->gradient = fp16 ? BF16 : width_of(recipe, "main_grads_dtype");
    storage->optimizer = master + width_of(recipe, "exp_avg_dtype") + (adam ? width_of(recipe, "exp_avg_sq_dtype") : 0);
    storage->redundant = master == FP32 ? BF16 : 0;
    if (recipe_flag(recipe, "fp8_param_gather", false))
        storage->weight = 1;
    if (recipe_flag(recipe, "fp4_param_gather", false))
        storage->weight = 0.5;
    storage->shards_optimizer = fsdp || recipe_flag(recipe, "use_distributed_optimizer", true);
    storage->shards_gradients = fsdp && strstr(sharding, "grads");
    storage->shards_weights = fsdp && strstr(sharding, "params");
    storage->may_offload = adam && storage->shards_optimizer && !fsdp;
    if (recipe_flag(recipe, "language_model_only", false))
        storage->vision_parameters = 0;
}

/* Without DeepSpeed, PyTorch's AdamW keeps its two moments in the weights' own type. */
static void read_swift(const struct facts *facts, const struct training *t, struct storage *storage)
{
    const struct recipe *recipe = t->recipe;
    const char *optimizer = recipe_text(recipe, "optim", "adamw_torch");
    bool adam = (text_equal(optimizer, "adamw_torch") || text_equal(optimizer, "adamw_torch_fused")) &&
                !GIVES_ANY(recipe, "optimizer", "use_galore");
    bool quantizes = GIVES_ANY(recipe, "quant_method", "quant_bits");
    bool fsdp = recipe_option(recipe, "fsdp");

    if (quantizes || t->model->quantized || says(recipe, "tuner_backend", "unsloth")) {
        storage->weight =
            (double)number_or(number_within(recipe_number(recipe, "quant_bits", 0), 1, BITS), number_of(4)).value /
            BITS;
        storage->vllm_weight = 0;
        storage->doubt = "a quantized model's size depends on its method";
    }
    storage->gradient = adam ? storage->weight : 0;
    storage->optimizer = adam ? 2 * storage->weight : 0;
    storage->shards_optimizer = storage->shards_gradients = storage->shards_weights = fsdp;
    storage->may_offload = !fsdp && !storage->doubt && t->gpus_per_rank == 1;
    storage->has_logits &= !recipe_flag(recipe, "use_liger_kernel", false);

    if (t->value[DEEPSPEED] == ZERO_CUSTOM || recipe_option(recipe, "deepspeed_autotp_size") ||
        swift_variable(facts, "ACCELERATE_USE_DEEPSPEED"))
        storage->unknown = "DeepSpeed's own configuration decides what each GPU holds";
    if ((fsdp && !says(recipe, "fsdp", "fsdp2")) || recipe_option(recipe, "fsdp_config") ||
        swift_variable(facts, "ACCELERATE_USE_FSDP"))
        storage->unknown = "FSDP's own configuration decides what each GPU holds";
    if (GIVES_ANY(recipe, "device_map", "max_memory", "model_kwargs") || recipe_flag(recipe, "use_cpu", false))
        storage->unknown = "the recipe places the model itself";
}

static void read_what_is_trained(const struct training *t, struct storage *storage)
{
    const struct recipe *recipe = t->recipe;
    const char *method = recipe->task == TASK_RLHF ? recipe_text(recipe, "rlhf_type", "dpo") : "";
    bool full = text_equal(recipe_text(recipe, "tuner_type", t->megatron ? "full" : "lora"), "full") &&
                !GIVES_ANY(recipe, "adapters", "ref_adapters", "mcore_adapter", "mcore_ref_adapter");
    bool freezes_some = GIVES_ANY(recipe, "freeze_parameters", "freeze_parameters_regex") ||
                        recipe_real(recipe, "freeze_parameters_ratio", 0) > 0 ||
                        recipe_number(recipe, "lisa_activated_layers", 0).value > 0;
    bool compares = text_equal(method, "dpo") || text_equal(method, "kto") || text_equal(method, "ppo") ||
                    (t->grpo && recipe_real(recipe, "beta", 1) > 0);
    bool in_pairs = *method && !t->generates && !text_equal(method, "kto") && !text_equal(method, "ppo");

    storage->trains_text = full && !freezes_some && !recipe_flag(recipe, "freeze_llm", false);
    storage->trains_vision = storage->trains_text && !recipe_flag(recipe, "freeze_vit", true);
    storage->has_reference = full && compares;
    storage->has_logits =
        text_equal(recipe_text(recipe, "task_type", "causal_lm"), "causal_lm") && !text_equal(method, "rm");
    storage->sequences = in_pairs ? 2 : 1;
    if (!storage->has_logits && !t->model->tied)
        storage->text_parameters -= (double)(t->model->vocabulary * t->model->hidden);
    if (full && freezes_some)
        storage->caveat = "part of the model is frozen, so the gradients and optimizer of the rest are not counted";
}

struct storage storage_read(const struct facts *facts, const struct training *t)
{
    if (!t->model)
        return (struct storage){0};

    struct storage storage = {
        .doubt = t->model->unfamiliar ? "the model's family is not known, so its parameters are a guess" : NULL,
        .weight =
            says(t->recipe, "torch_dtype", "float32") && !GIVES_ANY(t->recipe, "bf16", "fp16") && !t->value[DEEPSPEED]
                ? FP32
                : BF16,
        .vllm_weight = t->model->quantized || GIVES_ANY(t->recipe, "vllm_engine_kwargs", "vllm_quantization",
                                                        "vllm_pipeline_parallel_size")
                           ? 0
                           : BF16,
        .text_parameters = model_other_parameters(t->model),
        .expert_parameters = model_expert_parameters(t->model),
        .vision_parameters = (double)t->model->vision_parameters,
    };

    read_what_is_trained(t, &storage);
    if (t->megatron)
        read_megatron(t, &storage);
    else
        read_swift(facts, t, &storage);
    return storage;
}
