/*
 * A recipe as plain numbers, with ms-swift's defaults filled in, so that other values are tried by changing a copy.
 * It owns nothing.
 */
#pragma once

#include "diagnose/facts.h"
#include "job/recipe.h"

/* The options that the rules weigh. The values that suit one depend only on those before it. */
enum setting {
    EP,
    PP,
    TP,
    CP,
    ETP,
    VIRTUAL_PP,
    STAGE_LAYOUT,
    SPLIT_EMBEDDING,
    SPLIT_LOSS,
    FIRST_LAYERS,
    LAST_LAYERS,
    SEQUENCE_PARALLEL,
    TP_OVERLAP,

    DEEPSPEED,
    OFFLOAD,
    OFFLOAD_SHARE,
    PRECISION_AWARE,
    RECOMPUTE,
    RECOMPUTE_MODULES,
    RECOMPUTE_METHOD,
    RECOMPUTE_LAYERS,
    CHECKPOINTING,
    SHARED_OVERLAP,

    USE_VLLM,
    VLLM_MODE,
    VLLM_TP,
    VLLM_SHARE,
    VLLM_SLEEP,
    PARK_MODEL,
    PARK_OPTIMIZER,

    MICRO_BATCH,
    MICRO_GROUP,
    ACCUMULATION,
    GENERATIONS,
    GENERATION_STEPS,
    GLOBAL_BATCH,
    GENERATION_BATCH,
    EVAL_GENERATIONS,
    EVAL_BATCH,

    FROZEN_SHARE,
    LENGTH,
    COMPLETION_LENGTH,
    PACKING,
    PADDING_FREE,
    GROUP_BY_LENGTH,
    SAVE_LIMIT,
    ASYNC_SAVE,
    SETTING_COUNT
};

/* A set of settings. */
#define SET(setting) (UINT64_C(1) << (setting))
#define SET_RANGE(first, last) (SET((last) + 1) - SET(first))

enum { RECOMPUTE_NONE, RECOMPUTE_SELECTIVE, RECOMPUTE_FULL };
enum { METHOD_UNIFORM = 1, METHOD_BLOCK };
enum { MODULE_ATTENTION = 1, MODULE_MLP = 2, MODULE_MOE = 4, MODULE_SHARED = 8 };
enum { VLLM_COLOCATE = 1, VLLM_SERVER };
enum { ZERO_0 = 1, ZERO_1, ZERO_2, ZERO_3, ZERO_2_OFFLOAD, ZERO_3_OFFLOAD, ZERO_CUSTOM };
/* Shares are counted in thousandths. */
enum { WHOLE_SHARE = 1000 };
enum { LARGEST_SETTING = INT32_MAX };

/* What is kept for each parameter, and how; storage.c fills it in. */
struct storage {
    const char *unknown; /* why memory cannot be reckoned, or NULL */
    const char *doubt;   /* why even the floor is a guess, or NULL */
    const char *caveat;  /* what the sum leaves out, or NULL */
    double weight;       /* bytes */
    double gradient;
    double optimizer;
    double redundant;   /* of that, what the weights hold too, and a precision-aware optimizer drops */
    double vllm_weight; /* 0 if it is not known */
    bool trains_text;   /* whether all of that part has gradients and an optimizer's state */
    bool trains_vision;
    bool shards_optimizer; /* over the ranks that hold the same parameters */
    bool shards_gradients;
    bool shards_weights;
    bool may_offload;
    bool has_reference;
    bool has_logits;
    int sequences;          /* for each sample */
    double text_parameters; /* other than the routed experts' */
    double expert_parameters;
    double vision_parameters;
};

struct card {
    const char *name; /* "MI308X" */
    double bytes;     /* 0 if it is not known */
    bool shared;      /* with the host, so that it may have more */
};

struct training {
    /* A flag is 0 or 1, and what is optional is 0 where it is left out. */
    int64_t value[SETTING_COUNT];
    uint64_t unknown; /* may be set in a file that is not here */
    uint64_t invalid; /* ms-swift cannot take what was given; `value` has the default */

    const struct recipe *recipe;
    const struct model *model; /* or NULL */
    const char *model_doubt;   /* why nothing may be refused on its account, or NULL */
    const char *core_version;  /* megatron-core's, or NULL */
    const char *swift_version; /* or NULL */
    int64_t nodes;
    bool may_add_nodes;
    int64_t ranks;         /* on each node */
    int64_t gpus_per_rank; /* over which plain swift spreads its layers */

    bool megatron;
    bool grpo;
    bool generates; /* GRPO, or distillation */
    bool evaluates;
    bool has_teacher;
    bool names_vllm_server;
    bool real_loss;
    bool splits_linear_heads;
    int64_t stages;        /* of pipeline_model_parallel_layout, */
    int64_t staged_layers; /* and the layers in them */

    struct storage storage;
    struct card card;
};

/* All but `storage` and `card`. */
struct training training_read(struct arena *arena, const struct facts *facts);

/* Of numbers that are not negative. A product that is too large stays at INT64_MAX. */
int64_t product(int64_t a, int64_t b);

int64_t training_world(const struct training *t);
/* How many copies there are of the model, or of its experts; 0 if the ranks do not divide so. */
int64_t training_dp(const struct training *t);
int64_t training_expert_dp(const struct training *t);
int64_t training_virtual_stages(const struct training *t);
/* The samples in one of the steps that a generation lasts, and in the whole generation. */
int64_t training_step_batch(const struct training *t);
int64_t training_generation_batch(const struct training *t);
int64_t training_eval_generations(const struct training *t);
bool training_colocates_vllm(const struct training *t);

/* NULL if this trainer has no such option. */
const char *setting_name(const struct training *t, enum setting setting);
/* NULL if the recipe does not give it. */
const struct recipe_option *setting_option(const struct training *t, enum setting setting);
/* As it would be typed; NULL if it is left out. */
const char *setting_text(struct arena *arena, const struct training *t, enum setting setting);
/* "a whole number from 1 to …" */
const char *setting_expects(struct arena *arena, enum setting setting);

uint64_t training_differences(const struct training *from, const struct training *to);
/* "give the job `nodes: 2`, and set `a: 1` and `b: 2`, and remove `c`" */
const char *training_changes(struct arena *arena, const struct training *from, const struct training *to);
