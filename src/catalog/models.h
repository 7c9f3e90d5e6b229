/* The shape of a language model, from its config.json or from data/models.tsv. The arena owns everything. */
#pragma once

#include "catalog/catalog.h"

#include <jansson.h>

/* What a model lacks is zero. */
struct model {
    const char *name;
    const char *source; /* its config.json, or "the catalogue" */
    bool guessed;       /* only its name resembles a listed one, so nothing may be refused on its account */
    bool unfamiliar;    /* of a family whose layers may be built otherwise, so its parameters are a guess */

    int64_t layers;
    int64_t hidden;
    int64_t heads;
    int64_t kv_heads;
    int64_t head_size;
    int64_t vocabulary;
    int64_t tied; /* 1 if the output shares the embedding's weights */
    int64_t mlp_width;

    /* A mixture of experts. */
    int64_t experts;
    int64_t active_experts;
    int64_t expert_width;
    int64_t shared_width;
    int64_t dense_layers;

    /* GatedDeltaNet. */
    int64_t linear_layers;
    int64_t linear_key_heads;
    int64_t linear_value_heads;
    int64_t linear_head_size;

    /* Latent attention. */
    int64_t q_rank;
    int64_t kv_rank;
    int64_t rope_size;
    int64_t value_size;

    int64_t vision_parameters;
    bool quantized;
};

/* Of the language model alone. Norms and biases are left out, so these are never too high. */
double model_expert_parameters(const struct model *model);
double model_other_parameters(const struct model *model);

/* NULL if the configuration does not give the layers, their width and their heads. */
struct model *model_of_config(struct arena *arena, const json_t *config);

/* Sets `*model` to NULL if the table has nothing by this name, which is an id on a hub or a folder. */
int catalog_model(struct arena *arena, const struct catalog *catalog, const char *name, struct model **model,
                  struct error *err);
