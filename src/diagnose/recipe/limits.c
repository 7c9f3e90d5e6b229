#include "diagnose/recipe/limits.h"

#include "diagnose/recipe/memory.h"

#include <inttypes.h>
#include <string.h>

#define N "%" PRId64

#define GRID (SET(TP) | SET(PP) | SET(CP))
#define UNEVEN (SET(FIRST_LAYERS) | SET(LAST_LAYERS))
#define STAGES SET_RANGE(VIRTUAL_PP, LAST_LAYERS)
#define GENERATION (SET(GENERATION_STEPS) | SET(GLOBAL_BATCH) | SET(GENERATION_BATCH) | SET(ACCUMULATION))
#define VLLM (SET(USE_VLLM) | SET(VLLM_MODE) | SET(VLLM_TP))

static bool broken(struct breach *breach, const char *format, ...) PRINTF_LIKE(2, 3);
static bool broken(struct breach *breach, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (breach)
        breach->summary = arena_vprintf(breach->arena, format, arguments);
    va_end(arguments);
    return true;
}

static bool doubted(struct breach *breach, const char *doubt)
{
    if (breach)
        breach->doubt = doubt;
    return true;
}

static bool core_is_before(const struct training *t, const char *version)
{
    return t->core_version && strverscmp(t->core_version, version) < 0;
}

static bool swift_is_before(const struct training *t, const char *version)
{
    return t->swift_version && strverscmp(t->swift_version, version) < 0;
}

static bool ranks(const struct training *t, struct breach *breach)
{
    return !training_dp(t) && broken(breach,
                                     "tensor x pipeline x context parallel size (" N " x " N " x " N
                                     ") does not divide the world size, " N,
                                     t->value[TP], t->value[PP], t->value[CP], training_world(t));
}

static bool sequence_ranks(const struct training *t, struct breach *breach)
{
    return !t->megatron && training_world(t) % t->value[CP] &&
           broken(breach, "sequence_parallel_size " N " does not divide the world size, " N, t->value[CP],
                  training_world(t));
}

static bool expert_ranks(const struct training *t, struct breach *breach)
{
    bool said_already = t->value[ETP] == 1 && t->value[EP] == 1;

    return !training_expert_dp(t) && !said_already &&
           broken(breach,
                  "expert tensor x expert x pipeline parallel size (" N " x " N " x " N
                  ") does not divide the world size, " N,
                  t->value[ETP], t->value[EP], t->value[PP], training_world(t));
}

static bool heads(const struct training *t, struct breach *breach)
{
    return t->model->heads % t->value[TP] &&
           broken(breach, "tensor_model_parallel_size " N " does not divide the model's " N " attention heads",
                  t->value[TP], t->model->heads);
}

static bool kv_heads(const struct training *t, struct breach *breach)
{
    int64_t count = t->model->kv_heads;
    int64_t tp = t->value[TP];

    if (count % tp == 0 || heads(t, NULL))
        return false;
    if (tp % count)
        return broken(breach,
                      "tensor_model_parallel_size " N " is neither a divisor nor a multiple of the model's " N
                      " KV heads",
                      tp, count);
    return core_is_before(t, "0.16") && broken(breach,
                                               "tensor_model_parallel_size " N " is more than the model's " N
                                               " KV heads, which takes megatron-core 0.16, not %s",
                                               tp, count, t->core_version);
}

static bool has_linear_heads(const struct training *t)
{
    return t->megatron && t->model->linear_layers && t->splits_linear_heads;
}

static bool linear_heads(const struct training *t, struct breach *breach)
{
    const struct model *model = t->model;
    int64_t parts = t->value[TP] * t->value[CP];

    return has_linear_heads(t) && (model->linear_key_heads % parts || model->linear_value_heads % parts) &&
           broken(breach,
                  "tensor x context parallel size (" N " x " N ") does not divide GatedDeltaNet's " N
                  " key heads and " N " value heads",
                  t->value[TP], t->value[CP], model->linear_key_heads, model->linear_value_heads);
}

static bool linear_context(const struct training *t, struct breach *breach)
{
    return has_linear_heads(t) && t->value[CP] > 1 && (!t->core_version || core_is_before(t, "0.17")) &&
           broken(breach, "context_parallel_size must be 1 for GatedDeltaNet in megatron-core %s",
                  text_or(t->core_version, "0.16")) &&
           doubted(breach, t->core_version ? NULL : "the job may run on a later megatron-core");
}

static bool experts(const struct training *t, struct breach *breach)
{
    if (!t->model->experts && !t->model->unfamiliar && t->value[EP] > 1)
        return broken(breach, "expert_model_parallel_size is " N ", but the model has no experts", t->value[EP]) &&
               doubted(breach, "ms-swift then trains without it");
    return t->model->experts % t->value[EP] &&
           broken(breach, "expert_model_parallel_size " N " does not divide the model's " N " experts", t->value[EP],
                  t->model->experts);
}

static bool expert_width(const struct training *t, struct breach *breach)
{
    return t->model->experts && !t->model->unfamiliar && t->model->expert_width % t->value[ETP] &&
           broken(breach, "expert_tensor_parallel_size " N " does not divide an expert's width of " N, t->value[ETP],
                  t->model->expert_width);
}

static bool is_uneven(const struct training *t)
{
    return t->value[FIRST_LAYERS] || t->value[LAST_LAYERS];
}

static bool lone_stage(const struct training *t, struct breach *breach)
{
    return t->value[PP] == 1 && (is_uneven(t) || training_virtual_stages(t) > 1) &&
           broken(breach, "%s need a pipeline_model_parallel_size above 1",
                  is_uneven(t) ? "a first or last stage's own layers" : "virtual pipeline stages");
}

static bool rival_splits(const struct training *t, struct breach *breach)
{
    return is_uneven(t) + t->value[STAGE_LAYOUT] + (t->value[SPLIT_EMBEDDING] || t->value[SPLIT_LOSS]) > 1 &&
           broken(breach, "the pipeline takes only one of a layout, decoder_*_pipeline_num_layers and account_for_*");
}

static bool frozen_stages(const struct training *t, struct breach *breach)
{
    return t->value[PP] > 1 && t->value[FROZEN_SHARE] % WHOLE_SHARE &&
           broken(breach, "freeze_parameters_ratio cannot go with a pipeline_model_parallel_size above 1");
}

static bool layout_stages(const struct training *t, struct breach *breach)
{
    return t->value[STAGE_LAYOUT] && t->stages % t->value[PP] &&
           broken(breach, "pipeline_model_parallel_size " N " does not divide the layout's " N " stages", t->value[PP],
                  t->stages);
}

static bool uneven_layers(const struct training *t, struct breach *breach)
{
    int64_t stages = t->value[PP] - (t->value[FIRST_LAYERS] > 0) - (t->value[LAST_LAYERS] > 0);
    int64_t left = t->model->layers - t->value[FIRST_LAYERS] - t->value[LAST_LAYERS];
    int64_t parts = training_virtual_stages(t);

    if (t->value[PP] == 1)
        return false;
    if (t->value[FIRST_LAYERS] % parts || t->value[LAST_LAYERS] % parts)
        return broken(breach,
                      "virtual_pipeline_model_parallel_size " N " does not divide the first or last stage's layers",
                      parts);
    if (stages ? left <= 0 || left % stages : left != 0)
        return broken(breach,
                      "the first and last stages leave " N " of the model's " N " layers, which " N
                      " other stages cannot share evenly",
                      left, t->model->layers, stages);
    return stages && left / stages % parts &&
           broken(breach, "virtual_pipeline_model_parallel_size " N " does not divide a stage's " N " layers", parts,
                  left / stages);
}

static bool layers(const struct training *t, struct breach *breach)
{
    int64_t added = t->value[SPLIT_EMBEDDING] + t->value[SPLIT_LOSS];
    int64_t count = t->model->layers + added;

    if (t->value[STAGE_LAYOUT])
        return t->staged_layers != t->model->layers &&
               broken(breach, "the pipeline's layout has " N " layers, and the model " N, t->staged_layers,
                      t->model->layers);
    if (is_uneven(t))
        return uneven_layers(t, breach);
    if (count % t->value[PP])
        return broken(breach, "pipeline_model_parallel_size " N " does not divide the model's " N " layers%s",
                      t->value[PP], count, added ? ", with those that account_for_* adds" : "");
    return count / t->value[PP] % training_virtual_stages(t) &&
           broken(breach, "virtual_pipeline_model_parallel_size " N " does not divide a stage's " N " layers",
                  t->value[VIRTUAL_PP], count / t->value[PP]);
}

static bool vllm_is_used(const struct training *t, struct breach *breach)
{
    return t->megatron && t->grpo && !t->value[USE_VLLM] && broken(breach, "Megatron's GRPO needs use_vllm");
}

static bool vllm_mode(const struct training *t, struct breach *breach)
{
    bool lacks_one = (t->megatron ? t->grpo : t->generates) && t->value[USE_VLLM] && !t->value[VLLM_MODE];
    bool has_one_in_vain = !t->megatron && t->generates && !t->value[USE_VLLM] && t->value[VLLM_MODE];

    return (lacks_one || has_one_in_vain) &&
           broken(breach, lacks_one ? "use_vllm needs a vllm_mode" : "vllm_mode needs use_vllm") &&
           doubted(breach, swift_is_before(t, "4.7") ? NULL : "the job may run on an ms-swift later than 4.6");
}

static bool vllm_ranks(const struct training *t, struct breach *breach)
{
    return training_colocates_vllm(t) && training_world(t) % t->value[VLLM_TP] &&
           broken(breach, "vllm_tensor_parallel_size " N " does not divide the world size, " N, t->value[VLLM_TP],
                  training_world(t));
}

static bool vllm_heads(const struct training *t, struct breach *breach)
{
    const struct model *model = t->model;
    int64_t tp = t->value[VLLM_TP];

    if (!training_colocates_vllm(t))
        return false;
    if (model->heads % tp)
        return broken(breach, "vllm_tensor_parallel_size " N " does not divide the model's " N " attention heads", tp,
                      model->heads);
    return model->kv_heads % tp && tp % model->kv_heads &&
           broken(breach,
                  "vllm_tensor_parallel_size " N " is neither a divisor nor a multiple of the model's " N " KV heads",
                  tp, model->kv_heads);
}

static bool memory_floor(const struct training *t, struct breach *breach)
{
    double floor = footprint_of(t).floor;

    return floor > t->card.bytes && broken(breach, "each GPU needs at least %.1f GiB of memory, and %s has %.1f GiB",
                                           in_gib(floor), t->card.name, in_gib(t->card.bytes));
}

static bool vllm_weights(const struct training *t, struct breach *breach)
{
    struct footprint footprint = footprint_of(t);

    return footprint.vllm_weights > footprint.vllm &&
           broken(breach, "vLLM's weights need %.1f GiB of each GPU's memory, and its share of %s is %.1f GiB",
                  in_gib(footprint.vllm_weights), t->card.name, in_gib(footprint.vllm));
}

static bool real_loss(const struct training *t, struct breach *breach)
{
    return t->grpo && t->real_loss && t->value[MICRO_BATCH] % t->value[GENERATIONS] &&
           broken(breach, "the REAL loss needs a %s that is a multiple of num_generations " N,
                  setting_name(t, MICRO_BATCH), t->value[GENERATIONS]);
}

static bool global_batch(const struct training *t, struct breach *breach)
{
    int64_t dp = training_dp(t);

    return t->megatron && dp && t->value[GLOBAL_BATCH] % (t->value[MICRO_BATCH] * dp) &&
           broken(breach,
                  "global_batch_size " N " is not a multiple of " N ", which is micro_batch_size " N
                  " x data parallel size " N,
                  t->value[GLOBAL_BATCH], t->value[MICRO_BATCH] * dp, t->value[MICRO_BATCH], dp);
}

/* Megatron finds this out only at the first step. */
static bool interleaving(const struct training *t, struct breach *breach)
{
    int64_t pp = t->value[PP];
    int64_t group = t->value[MICRO_GROUP] ? t->value[MICRO_GROUP] : pp;

    if (pp == 1 || training_virtual_stages(t) == 1 || !training_dp(t) || global_batch(t, NULL))
        return false;

    int64_t count = t->value[GLOBAL_BATCH] / (t->value[MICRO_BATCH] * training_dp(t));
    return (group < pp || group > count || (count % group && count % group < pp)) &&
           broken(breach,
                  "virtual stages take micro batches in groups of " N ", none smaller than the pipeline's " N
                  " stages, and a step has " N,
                  group, pp, count);
}

/* Distillation got GRPO's rules on batches in ms-swift 4.2. */
static bool sizes_generations(const struct training *t)
{
    return t->grpo || (t->generates && !swift_is_before(t, "4.2"));
}

static bool generation_steps(const struct training *t, struct breach *breach)
{
    int64_t batch = t->value[GENERATION_BATCH];
    int64_t steps = t->value[GENERATION_STEPS];

    if (!sizes_generations(t) || !batch)
        return false;
    if (steps && swift_is_before(t, "4.2"))
        return broken(breach, "ms-swift %s takes only one of generation_batch_size and steps_per_generation",
                      t->swift_version);
    if (steps)
        return batch != product(steps, training_step_batch(t)) &&
               broken(breach, "generation_batch_size " N " is not steps_per_generation " N " x a step's batch of " N,
                      batch, steps, training_step_batch(t));
    return batch % training_step_batch(t) &&
           broken(breach, "generation_batch_size " N " is not a multiple of a step's batch of " N, batch,
                  training_step_batch(t));
}

static bool lone_generation(const struct training *t, struct breach *breach)
{
    return !t->megatron && t->grpo && !t->has_teacher && t->value[GENERATIONS] == 1 &&
           broken(breach, "GRPO needs num_generations above 1");
}

static bool generations(const struct training *t, struct breach *breach)
{
    return t->grpo && training_generation_batch(t) % t->value[GENERATIONS] &&
           broken(breach, "num_generations " N " does not divide the generation batch of " N, t->value[GENERATIONS],
                  training_generation_batch(t));
}

static bool prompts(const struct training *t, struct breach *breach)
{
    int64_t each = t->grpo ? t->value[GENERATIONS] : 1;
    int64_t batch = training_generation_batch(t);
    int64_t dp = training_dp(t);

    return t->megatron && sizes_generations(t) && dp && batch % each == 0 &&
           batch / each % (dp * t->value[MICRO_BATCH]) &&
           broken(breach,
                  "a generation batch of " N " with num_generations " N " has " N
                  " prompts, not a multiple of micro_batch_size " N " x data parallel size " N,
                  batch, each, batch / each, t->value[MICRO_BATCH], dp);
}

static bool idle_ranks(const struct training *t, struct breach *breach)
{
    return t->megatron && sizes_generations(t) && training_generation_batch(t) < training_world(t) &&
           broken(breach, "the generation batch of " N " is smaller than the world size, " N,
                  training_generation_batch(t), training_world(t));
}

static bool eval_generations(const struct training *t, struct breach *breach)
{
    int64_t each = training_eval_generations(t);
    int64_t batch = t->value[EVAL_BATCH] * training_world(t);

    return !t->megatron && t->grpo && t->evaluates && t->value[GENERATIONS] > 1 && batch % each &&
           broken(breach, "the " N " generations for each prompt do not divide the evaluation's batch of " N, each,
                  batch);
}

static bool sequence_parallel(const struct training *t, struct breach *breach)
{
    return t->model->experts && t->value[TP] > 1 && !t->value[SEQUENCE_PARALLEL] &&
           broken(breach, "a mixture of experts with tensor_model_parallel_size " N " needs sequence_parallel",
                  t->value[TP]);
}

static bool tp_overlap(const struct training *t, struct breach *breach)
{
    return t->value[TP_OVERLAP] && (!t->value[SEQUENCE_PARALLEL] || t->value[TP] == 1) &&
           broken(breach, "tp_comm_overlap needs sequence_parallel, and a tensor_model_parallel_size above 1");
}

static bool recomputation(const struct training *t, struct breach *breach)
{
    int given = (t->value[RECOMPUTE_METHOD] > 0) + (t->value[RECOMPUTE_LAYERS] > 0);

    if (t->value[RECOMPUTE] == RECOMPUTE_FULL)
        return given < 2 && broken(breach, "full recomputation needs recompute_method and recompute_num_layers");
    return t->value[RECOMPUTE] == RECOMPUTE_SELECTIVE && given &&
           broken(breach, "selective recomputation takes neither recompute_method nor recompute_num_layers");
}

static bool shared_experts(const struct training *t, struct breach *breach)
{
    return t->model->shared_width && t->value[SHARED_OVERLAP] && t->value[RECOMPUTE] == RECOMPUTE_SELECTIVE &&
           t->value[RECOMPUTE_MODULES] & MODULE_SHARED &&
           broken(breach, "shared_experts cannot be recomputed with moe_shared_expert_overlap");
}

static bool grouping(const struct training *t, struct breach *breach)
{
    return t->value[GROUP_BY_LENGTH] && (t->value[PADDING_FREE] || t->value[PACKING]) &&
           broken(breach, "group_by_length cannot go with padding_free%s",
                  t->value[PACKING] ? ", which packing turns on" : "");
}

static bool save_limit(const struct training *t, struct breach *breach)
{
    return t->value[SAVE_LIMIT] == 1 && broken(breach, "save_total_limit must be at least 2");
}

static bool async_save(const struct training *t, struct breach *breach)
{
    return t->value[SAVE_LIMIT] && t->value[ASYNC_SAVE] && broken(breach, "async_save cannot go with save_total_limit");
}

const struct limit recipe_limits[] = {
    {ranks, GRID, OF_RECIPE},
    {sequence_ranks, SET(CP), OF_RECIPE},
    {expert_ranks, SET(ETP) | SET(EP) | SET(PP), OF_RECIPE},
    {heads, SET(TP), OF_MODEL},
    {kv_heads, SET(TP), OF_MODEL},
    {linear_heads, SET(TP) | SET(CP), OF_MODEL},
    {linear_context, SET(CP), OF_MODEL},
    {experts, SET(EP), OF_MODEL},
    {expert_width, SET(ETP), OF_MODEL},
    {lone_stage, SET(PP) | SET(VIRTUAL_PP) | SET(STAGE_LAYOUT) | UNEVEN, OF_RECIPE},
    {rival_splits, STAGES & ~SET(VIRTUAL_PP), OF_RECIPE},
    {frozen_stages, SET(PP) | SET(FROZEN_SHARE), OF_RECIPE},
    {layout_stages, SET(PP) | SET(STAGE_LAYOUT), OF_RECIPE},
    {layers, SET(PP) | STAGES, OF_MODEL},
    {vllm_is_used, SET(USE_VLLM), OF_RECIPE},
    {vllm_mode, SET(USE_VLLM) | SET(VLLM_MODE), OF_RECIPE},
    {vllm_ranks, VLLM, OF_RECIPE},
    {vllm_heads, VLLM, OF_MODEL},

    {vllm_weights, VLLM | SET(VLLM_SHARE), OF_MEMORY},
    {memory_floor, FLOOR_SETTINGS, OF_MEMORY},

    {real_loss, SET(MICRO_BATCH) | SET(GENERATIONS), OF_RECIPE},
    {global_batch, GRID | SET(MICRO_BATCH) | SET(GLOBAL_BATCH), OF_RECIPE},
    {interleaving, GRID | SET(VIRTUAL_PP) | SET(STAGE_LAYOUT) | SET(MICRO_BATCH) | SET(MICRO_GROUP) | SET(GLOBAL_BATCH),
     OF_RECIPE},
    {lone_generation, SET(GENERATIONS), OF_RECIPE},
    {generation_steps, GENERATION | SET(MICRO_BATCH), OF_RECIPE},
    {generations, GENERATION | SET(MICRO_BATCH) | SET(GENERATIONS), OF_RECIPE},
    {prompts, GENERATION | GRID | SET(MICRO_BATCH) | SET(GENERATIONS), OF_RECIPE},
    {idle_ranks, GENERATION, OF_RECIPE},
    {eval_generations, SET(GENERATIONS) | SET(EVAL_GENERATIONS) | SET(EVAL_BATCH), OF_RECIPE},
    {sequence_parallel, SET(TP) | SET(SEQUENCE_PARALLEL), OF_MODEL},
    {tp_overlap, SET(TP) | SET(SEQUENCE_PARALLEL) | SET(TP_OVERLAP), OF_RECIPE},
    {recomputation, SET(RECOMPUTE) | SET(RECOMPUTE_METHOD) | SET(RECOMPUTE_LAYERS), OF_RECIPE},
    {shared_experts, SET(RECOMPUTE) | SET(RECOMPUTE_MODULES) | SET(SHARED_OVERLAP), OF_MODEL},
    {grouping, SET(GROUP_BY_LENGTH) | SET(PADDING_FREE) | SET(PACKING), OF_RECIPE},
    {save_limit, SET(SAVE_LIMIT), OF_RECIPE},
    {async_save, SET(SAVE_LIMIT) | SET(ASYNC_SAVE), OF_RECIPE},
    {0},
};

bool limit_is_broken(const struct limit *limit, const struct training *t, struct breach *breach)
{
    if (limit->settings & (t->unknown | t->invalid) || (limit->subject == OF_MODEL && !t->model) ||
        (limit->subject == OF_MEMORY && !memory_can_be_judged(t)) || !limit->is_broken(t, breach))
        return false;
    if (breach && limit->subject != OF_RECIPE)
        breach->doubt = text_or(breach->doubt, limit->subject == OF_MODEL ? t->model_doubt : memory_doubt(t));
    return true;
}
