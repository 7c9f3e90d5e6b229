#include "diagnose/recipe/search.h"

#include "diagnose/recipe/memory.h"

/* Stages of a length this far from the even one are tried. */
enum { STAGE_LEEWAY = 2 };
enum { MOST_VIRTUAL_STAGES = 8, MOST_GENERATIONS = 128 };
/* vLLM needs room for its cache beside its weights. */
#define VLLM_ROOM 1.2

struct list {
    struct candidates kept;
    int64_t now;
};

double distance(int64_t a, int64_t b)
{
    return a == b ? 0 : 1 - (a < b ? (double)a / (double)b : (double)b / (double)a);
}

static void add(struct list *list, int64_t value)
{
    struct candidates *kept = &list->kept;
    size_t at = 0;

    if (value == list->now || value < 0 || value > LARGEST_SETTING)
        return;
    for (; at < kept->count && distance(kept->values[at], list->now) <= distance(value, list->now); at++)
        if (kept->values[at] == value)
            return;
    if (kept->count < MOST_CANDIDATES)
        kept->count++;
    else if (at == kept->count || kept->values[kept->count - 1] <= 1)
        return;
    for (size_t i = kept->count - 1; i > at; i--)
        kept->values[i] = kept->values[i - 1];
    kept->values[at] = value;
}

static int64_t gcd(int64_t a, int64_t b)
{
    return b ? gcd(b, a % b) : a;
}

static int64_t lcm(int64_t a, int64_t b)
{
    return product(a / gcd(a, b), b);
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* 1 goes in first, and so is never crowded out. */
static void add_divisors(struct list *list, int64_t number, int64_t most)
{
    enum { LARGEST_TRIED = 1024 };

    for (int64_t i = 1; i * i <= number && i <= most && i <= LARGEST_TRIED; i++) {
        if (number % i)
            continue;
        add(list, i);
        if (number / i <= most)
            add(list, number / i);
    }
}

/* Those on either side of the present value, or the first that reaches `least`. */
static void add_multiples(struct list *list, int64_t unit, int64_t least)
{
    int64_t count = larger(list->now, least) / unit;

    for (int64_t i = count; i <= count + 1; i++)
        if (product(i, unit) >= larger(least, 1))
            add(list, product(i, unit));
}

/* Nothing is split further unless the model is known, and training's tensors no further than a node reaches. */
static void add_splits(struct list *list, const struct training *t, enum setting setting)
{
    const struct model *model = t->model;
    int64_t world = training_world(t);

    if (!model || setting == CP || setting == ETP)
        add_divisors(list, world, list->now);
    else if (setting == EP)
        add_divisors(list, gcd(world, larger(model->experts, 1)), world);
    else if (setting == PP)
        add_divisors(list, world, model->layers);
    else
        add_divisors(list, gcd(world, model->heads), setting == TP ? larger(list->now, t->ranks) : world);
}

/* What this end of the pipeline is left with, when the stages in the middle are about even. */
static void add_end_stages(struct list *list, const struct training *t, int64_t other_end)
{
    int64_t middle = t->value[PP] - 1 - (other_end > 0);

    add(list, 0);
    for (int64_t more = STAGE_LEEWAY; t->model && middle >= 0 && more >= 0; more--) {
        int64_t left = t->model->layers - other_end - middle * (t->model->layers / t->value[PP] + more);

        if (left > 0 && (more || list->kept.count <= !!list->now))
            add(list, left);
    }
}

static void add_virtual_stages(struct list *list, const struct training *t)
{
    add(list, 0);
    for (int64_t parts = 2; t->model && list->now > 1 && parts <= MOST_VIRTUAL_STAGES; parts++)
        add(list, parts);
}

/* Fewer than half as many, or more than twice, would be another experiment. */
static void add_generations(struct list *list, const struct training *t)
{
    for (int64_t count = larger((list->now + 1) / 2, 2); t->grpo && count <= 2 * list->now && count <= MOST_GENERATIONS;
         count++)
        if (list->now == 1 || training_generation_batch(t) % count == 0)
            add(list, count);
}

static void add_batches(struct list *list, const struct training *t, enum setting setting)
{
    int64_t round = t->value[MICRO_BATCH] * larger(training_dp(t), 1);
    int64_t generations = t->grpo ? t->value[GENERATIONS] : 1;
    /* A generation batch must be a multiple of this, and no less than that. */
    int64_t unit = t->megatron ? product(round, generations) : generations;
    int64_t least = t->generates ? training_world(t) : 1;
    int64_t steps = larger(t->value[GENERATION_STEPS], 1);
    int64_t step = training_step_batch(t);

    if (setting == GENERATION_STEPS) {
        add_multiples(list, unit / gcd(unit, step), (least - 1) / step + 1);
        if (t->value[GENERATION_BATCH])
            add(list, 0);
    } else if (setting == GENERATION_BATCH && list->now) {
        add_multiples(list, lcm(unit, step), least);
        add(list, 0);
    } else if (setting == GLOBAL_BATCH) {
        if (training_virtual_stages(t) > 1)
            round = product(round, larger(t->value[PP], t->value[MICRO_GROUP]));
        add_multiples(list, round, 1);
        add_multiples(list, lcm(round, unit / gcd(unit, steps)), (least - 1) / steps + 1);
    }
}

static void add_vllm_shares(struct list *list, const struct training *t)
{
    double least = memory_can_be_judged(t) ? VLLM_ROOM * footprint_of(t).vllm_weights / t->card.bytes : 1;

    for (int64_t share = 200; share < WHOLE_SHARE; share += 100)
        if ((double)share >= least * WHOLE_SHARE)
            add(list, share);
}

static void add_memory_savers(struct list *list, const struct training *t, enum setting setting)
{
    bool may_offload = t->storage.may_offload && (t->storage.trains_text || !t->megatron);

    if (setting == DEEPSPEED) {
        for (int64_t zero = larger(list->now, ZERO_2); may_offload && zero < ZERO_CUSTOM; zero++)
            add(list, zero);
    } else if (setting == OFFLOAD && may_offload) {
        add(list, true);
    } else if (setting == OFFLOAD_SHARE && t->value[OFFLOAD]) {
        add(list, WHOLE_SHARE);
    } else if (setting == RECOMPUTE) {
        add(list, larger(list->now, RECOMPUTE_SELECTIVE));
        add(list, RECOMPUTE_FULL);
    } else if (setting == RECOMPUTE_MODULES && t->value[RECOMPUTE] == RECOMPUTE_SELECTIVE) {
        add(list, larger(list->now & ~MODULE_SHARED, MODULE_ATTENTION));
        add(list, list->now | (t->model && t->model->experts ? MODULE_MOE : MODULE_MLP));
    } else if (setting == RECOMPUTE_METHOD || setting == RECOMPUTE_LAYERS) {
        /* Uniform, and one layer at a time. */
        add(list, t->value[RECOMPUTE] == RECOMPUTE_FULL);
    }
}

struct candidates candidates_for(const struct training *t, enum setting setting)
{
    struct list list = {.now = t->value[setting]};

    if (!setting_name(t, setting) || (setting >= USE_VLLM && setting <= PARK_OPTIMIZER && !t->generates))
        return list.kept;
    switch (setting) {
    case EP:
    case PP:
    case TP:
    case CP:
    case ETP:
    case VLLM_TP:
        add_splits(&list, t, setting);
        break;
    case VIRTUAL_PP:
        add_virtual_stages(&list, t);
        break;
    case FIRST_LAYERS:
        if (list.now)
            add_end_stages(&list, t, t->value[LAST_LAYERS]);
        break;
    case LAST_LAYERS:
        add_end_stages(&list, t, t->value[FIRST_LAYERS]);
        break;
    case MICRO_BATCH:
        add_divisors(&list, list.now, list.now);
        add_divisors(&list, t->value[GLOBAL_BATCH], list.now);
        if (t->real_loss)
            add_multiples(&list, t->value[GENERATIONS], 1);
        break;
    case GENERATIONS:
        add_generations(&list, t);
        break;
    case GENERATION_STEPS:
    case GLOBAL_BATCH:
    case GENERATION_BATCH:
        add_batches(&list, t, setting);
        break;
    case EVAL_BATCH:
        add_multiples(&list, training_eval_generations(t) / gcd(training_eval_generations(t), training_world(t)), 1);
        break;
    case VLLM_SHARE:
        add_vllm_shares(&list, t);
        break;
    case VLLM_MODE:
        if (!t->value[USE_VLLM])
            add(&list, 0);
        else if (!list.now)
            add(&list, t->names_vllm_server ? VLLM_SERVER : VLLM_COLOCATE);
        break;
    case SAVE_LIMIT:
        add(&list, 2);
        break;
    case SEQUENCE_PARALLEL:
    case CHECKPOINTING:
    case USE_VLLM:
    case VLLM_SLEEP:
    case PARK_MODEL:
    case PARK_OPTIMIZER:
        add(&list, larger(list.now, 1));
        break;
    case STAGE_LAYOUT:
    case SPLIT_EMBEDDING:
    case SPLIT_LOSS:
    case TP_OVERLAP:
    case SHARED_OVERLAP:
    case MICRO_GROUP:
    case PADDING_FREE:
    case GROUP_BY_LENGTH:
    case ASYNC_SAVE:
        add(&list, 0);
        break;
    default:
        add_memory_savers(&list, t, setting);
    }
    return list.kept;
}
