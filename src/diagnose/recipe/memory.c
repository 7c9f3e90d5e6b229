#include "diagnose/recipe/memory.h"

/* Bytes for each token: Megatron's own count for a layer, and bf16 logits with their copy in fp32. */
enum { PER_HIDDEN = 18, PER_MLP_WIDTH = 4, PER_CHECKPOINT = 2, PER_LOGIT = 6 };
/* DeepSpeed keeps a master copy and Adam's two moments, all in fp32. */
enum { DEEPSPEED_OPTIMIZER = 12 };

bool memory_can_be_reckoned(const struct training *t)
{
    return t->model && !t->storage.unknown && !t->unknown && !(t->invalid & (NEED_SETTINGS | SET(LENGTH))) &&
           training_dp(t) && training_expert_dp(t);
}

bool memory_can_be_judged(const struct training *t)
{
    return t->card.bytes > 0 && memory_can_be_reckoned(t);
}

const char *memory_doubt(const struct training *t)
{
    return text_or(text_or(t->model_doubt, t->storage.doubt),
                   t->card.shared ? "an integrated GPU may be given more of the host's memory" : NULL);
}

/* The storage, with what the settings make of it. */
static struct storage storage_of(const struct training *t)
{
    struct storage storage = t->storage;
    int64_t zero = t->value[DEEPSPEED];

    if (t->value[OFFLOAD])
        storage.optimizer *= 1 - (double)t->value[OFFLOAD_SHARE] / WHOLE_SHARE;
    else if (t->value[PRECISION_AWARE])
        storage.optimizer -= storage.redundant;
    if (!zero)
        return storage;
    storage.shards_optimizer = storage.shards_gradients = zero >= ZERO_1;
    storage.shards_weights = zero == ZERO_3;
    if (storage.optimizer > 0)
        storage.optimizer = DEEPSPEED_OPTIMIZER;
    if (zero >= ZERO_2_OFFLOAD)
        storage.gradient = storage.optimizer = 0;
    if (zero == ZERO_3_OFFLOAD)
        storage.weight = 0;
    return storage;
}

static void add_part(struct footprint *sum, const struct storage *storage, double parameters, int64_t copies,
                     bool trained)
{
    double shard = parameters / (double)copies;

    sum->weights += storage->weight * (storage->shards_weights ? shard : parameters);
    if (!trained)
        return;
    sum->gradients += storage->gradient * (storage->shards_gradients ? shard : parameters);
    sum->optimizer += storage->optimizer * (storage->shards_optimizer ? shard : parameters);
}

static void add_floor(struct footprint *sum, const struct training *t)
{
    struct storage storage = storage_of(t);
    double gpus = (double)(training_world(t) * t->gpus_per_rank);
    int64_t copies = training_dp(t) * (t->megatron ? t->value[CP] : 1);
    int64_t expert_copies = training_expert_dp(t);
    /* The vision tower is whole on the first stage, but one that was given fewer layers may not be the fullest. */
    bool lighter = t->value[FIRST_LAYERS] || t->value[STAGE_LAYOUT] || t->value[SPLIT_EMBEDDING];

    add_part(sum, &storage, storage.text_parameters * (double)copies / gpus, copies, storage.trains_text);
    add_part(sum, &storage, storage.expert_parameters * (double)expert_copies / gpus, expert_copies,
             storage.trains_text);
    add_part(sum, &storage, storage.vision_parameters / (double)(lighter ? t->value[PP] : t->gpus_per_rank), copies,
             storage.trains_vision);
    sum->floor = sum->weights + sum->gradients + sum->optimizer;
}

/* What all the layers keep of one token. A pipeline's first stage has fewer, but as many more micro batches. */
static double kept_per_token(const struct training *t)
{
    const struct model *model = t->model;
    int64_t recompute = t->megatron ? t->value[RECOMPUTE] : t->value[CHECKPOINTING] * RECOMPUTE_FULL;
    int64_t width =
        model->experts ? model->active_experts * model->expert_width + model->shared_width : model->mlp_width;
    bool drops_mlp =
        recompute == RECOMPUTE_SELECTIVE && t->value[RECOMPUTE_MODULES] & (model->experts ? MODULE_MOE : MODULE_MLP);
    double layer = (double)(PER_HIDDEN * model->hidden + (drops_mlp ? 0 : PER_MLP_WIDTH * width));
    double checkpoint = (double)(PER_CHECKPOINT * model->hidden);
    double layers = (double)model->layers;
    double count = t->value[RECOMPUTE_LAYERS] ? (double)t->value[RECOMPUTE_LAYERS] : 1;

    if (recompute != RECOMPUTE_FULL)
        return layers * layer;
    if (t->value[RECOMPUTE_METHOD] == METHOD_BLOCK)
        count *= (double)t->value[PP];
    count = count < layers ? count : layers;
    if (t->value[RECOMPUTE_METHOD] == METHOD_BLOCK)
        return count * checkpoint + (layers - count + 1) * layer;
    return layers / count * checkpoint + count * layer;
}

static void add_vllm(struct footprint *sum, const struct training *t)
{
    const struct storage *storage = &t->storage;
    double parameters = storage->text_parameters + storage->expert_parameters;

    sum->vllm = t->card.bytes * (double)t->value[VLLM_SHARE] / WHOLE_SHARE;
    sum->vllm_weights = storage->vllm_weight * parameters / (double)t->value[VLLM_TP];
    sum->generating = sum->vllm + (t->value[PARK_MODEL] ? 0 : sum->weights + sum->gradients + sum->reference) +
                      (t->value[PARK_OPTIMIZER] ? 0 : sum->optimizer);
    if (!t->value[VLLM_SLEEP])
        sum->training += sum->vllm;
}

struct footprint footprint_of(const struct training *t)
{
    int64_t length =
        (t->value[LENGTH] ? t->value[LENGTH] : ASSUMED_LENGTH) + (t->grpo ? t->value[COMPLETION_LENGTH] : 0);
    struct footprint sum = {
        .tokens = (double)(t->value[MICRO_BATCH] * t->storage.sequences) * (double)length /
                  (double)(t->value[TP] * t->value[CP]),
    };

    add_floor(&sum, t);
    sum.activations = sum.tokens * kept_per_token(t) / (double)t->gpus_per_rank;
    sum.logits = t->storage.has_logits ? PER_LOGIT * sum.tokens * (double)t->model->vocabulary : 0;
    sum.reference = t->storage.has_reference ? sum.weights : 0;
    sum.estimate = sum.floor + sum.activations + sum.logits + sum.reference;
    sum.training = MEMORY_MARGIN * sum.estimate;
    if (training_colocates_vllm(t))
        add_vllm(&sum, t);
    sum.need = sum.training > sum.generating ? sum.training : sum.generating;
    return sum;
}
