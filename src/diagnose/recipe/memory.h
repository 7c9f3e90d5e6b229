/* What a recipe needs of each GPU's memory. docs/recipes.md has the formulas. All figures are bytes. */
#pragma once

#include "diagnose/recipe/training.h"

/* Published runs took up to this many times the estimate. */
#define MEMORY_MARGIN 1.35
/* The length of a sample, where the recipe sets none. */
enum { ASSUMED_LENGTH = 2048 };

#define FLOOR_SETTINGS (SET_RANGE(EP, ETP) | SET(DEEPSPEED) | SET(OFFLOAD) | SET(OFFLOAD_SHARE))
#define NEED_SETTINGS \
    (FLOOR_SETTINGS | SET_RANGE(RECOMPUTE, CHECKPOINTING) | SET_RANGE(VLLM_TP, PARK_OPTIMIZER) | SET(MICRO_BATCH))

struct footprint {
    double weights;
    double gradients;
    double optimizer;
    double floor; /* those three: no run takes less */

    double tokens;
    double activations;
    double logits;
    double reference;
    double estimate; /* the floor and those three */

    double vllm; /* the share that it takes, if it runs on the same GPUs */
    double vllm_weights;
    double training;   /* the estimate with its margin, and vLLM unless that sleeps */
    double generating; /* vLLM, and what stays of the floor meanwhile */
    double need;       /* the larger of those two */
};

struct storage storage_read(const struct facts *facts, const struct training *t);
/* The GPU that the job will get: by the machine, the platform's offer, or the job's own word. */
struct card card_expected(struct arena *arena, const struct facts *facts, const struct catalog *catalog);

bool memory_can_be_reckoned(const struct training *t);
/* The GPU is known too. */
bool memory_can_be_judged(const struct training *t);
/* Why the recipe may not be refused for its floor, or NULL. */
const char *memory_doubt(const struct training *t);

/* Only where memory can be reckoned. */
struct footprint footprint_of(const struct training *t);

static inline double in_gib(double bytes)
{
    return bytes / (double)GIB;
}
