#include "catalog/models.h"

#include "base/json.h"
#include "base/path.h"

#include <string.h>
#include <strings.h>

#define MOST_PARAMETERS (1LL << 40)
enum { LARGEST_SIZE = 1 << 24, MOST_SPELLINGS = 4 };

#define FIELD(name, ...) \
    { \
#name, offsetof(struct model, name), \
        { \
            __VA_ARGS__ \
        } \
    }

/* Each is a column of the table, and has these names in a config.json. */
static const struct field {
    const char *column;
    size_t offset;
    const char *keys[MOST_SPELLINGS];
} fields[] = {
    FIELD(layers, "num_hidden_layers", "num_layers", "n_layer"),
    FIELD(hidden, "hidden_size", "n_embd"),
    FIELD(heads, "num_attention_heads", "n_head"),
    FIELD(kv_heads, "num_key_value_heads", "multi_query_group_num"),
    FIELD(head_size, "qk_nope_head_dim", "head_dim", "kv_channels"),
    FIELD(vocabulary, "vocab_size", "padded_vocab_size"),
    FIELD(tied, NULL),
    FIELD(mlp_width, "intermediate_size", "ffn_hidden_size"),
    FIELD(experts, "num_experts", "n_routed_experts", "moe_num_experts", "num_local_experts"),
    FIELD(active_experts, "num_experts_per_tok", "moe_topk", "moe_k", "top_k_experts"),
    FIELD(expert_width, "moe_intermediate_size", "intermediate_size"),
    FIELD(shared_width, "shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"),
    FIELD(dense_layers, "first_k_dense_replace", "moe_layer_start_index"),
    FIELD(linear_layers, NULL),
    FIELD(linear_key_heads, "linear_num_key_heads"),
    FIELD(linear_value_heads, "linear_num_value_heads"),
    FIELD(linear_head_size, "linear_value_head_dim"),
    FIELD(q_rank, "q_lora_rank"),
    FIELD(kv_rank, "kv_lora_rank"),
    FIELD(rope_size, "qk_rope_head_dim"),
    FIELD(value_size, "v_head_dim"),
    FIELD(vision_parameters, NULL),
};

/* Those whose parameters the tests count with transformers itself. */
static const char *const families[] = {
    "llama",     "mistral",     "mixtral",     "phi3",        "gemma2",    "gemma3",   "olmoe",        "qwen2",
    "qwen2_moe", "qwen2_vl",    "qwen2_5_vl",  "qwen3",       "qwen3_moe", "qwen3_vl", "qwen3_vl_moe", "qwen3_next",
    "qwen3_5",   "qwen3_5_moe", "deepseek_v2", "deepseek_v3", "glm4",      "glm4_moe", "gpt_oss",
};

/* What follows the name of a model that was only trained further. */
static const char *const variants[] = {"-2507", "-Instruct", "-Thinking", "-Chat", "-Base"};

static int64_t *value_of(struct model *model, const struct field *field)
{
    return (int64_t *)(void *)((char *)model + field->offset);
}

/* Fills in what goes without saying. */
static struct model *completed(struct model *model)
{
    if (!model->layers || !model->hidden || !model->heads)
        return NULL;
    if (!model->kv_heads)
        model->kv_heads = model->heads;
    if (!model->head_size)
        model->head_size = model->hidden / model->heads;
    if (!model->experts || model->dense_layers > model->layers)
        model->dense_layers = model->layers;
    if (!model->linear_key_heads || !model->linear_value_heads || model->linear_layers > model->layers)
        model->linear_layers = 0;
    return model;
}

double model_expert_parameters(const struct model *model)
{
    return 3.0 * (double)(model->hidden * model->expert_width) *
           (double)(model->experts * (model->layers - model->dense_layers));
}

static double attention_parameters(const struct model *model)
{
    double hidden = (double)model->hidden;
    double heads = (double)model->heads;
    double query = heads * (double)(model->head_size + model->rope_size);

    /* Beside GatedDeltaNet, attention has a gate as large as its query. */
    if (!model->kv_rank)
        return hidden * ((model->linear_layers ? 3 : 2) * query + 2 * (double)(model->kv_heads * model->head_size));
    return (model->q_rank ? (double)model->q_rank * (hidden + query) : hidden * query) +
           hidden * (double)(model->kv_rank + model->rope_size) +
           heads *
               (double)(model->kv_rank * (model->head_size + model->value_size) + model->value_size * model->hidden);
}

double model_other_parameters(const struct model *model)
{
    int64_t linear_width = (2 * model->linear_key_heads + 3 * model->linear_value_heads) * model->linear_head_size +
                           2 * model->linear_value_heads;
    int64_t widths = (model->tied ? 1 : 2) * model->vocabulary + 3 * model->dense_layers * model->mlp_width +
                     (model->layers - model->dense_layers) * (3 * model->shared_width + model->experts);

    return (double)model->hidden * ((double)widths + (double)model->linear_layers * (double)linear_width) +
           (double)(model->layers - model->linear_layers) * attention_parameters(model);
}

static int64_t size_at(const json_t *config, const char *key)
{
    return number_within(json_number_at(config, key), 0, LARGEST_SIZE).value;
}

static int64_t count_of(const json_t *list, const char *kind)
{
    int64_t count = 0;

    for (size_t i = 0; i < json_array_size(list); i++)
        count += text_equal(json_string_value(json_array_get(list, i)), kind);
    return count;
}

static int64_t count_linear_layers(const json_t *text, int64_t layers)
{
    const json_t *kinds = json_object_get(text, "layer_types");
    int64_t interval = size_at(text, "full_attention_interval");

    return json_is_array(kinds) ? count_of(kinds, "linear_attention") : layers - layers / (interval ? interval : 4);
}

/* The tower's blocks, and what merges their patches. */
static int64_t count_vision(const json_t *vision)
{
    double hidden = (double)size_at(vision, json_object_get(vision, "embed_dim") ? "embed_dim" : "hidden_size");
    double depth = (double)size_at(vision, json_object_get(vision, "depth") ? "depth" : "num_hidden_layers");
    double merged = hidden * (double)(size_at(vision, "spatial_merge_size") * size_at(vision, "spatial_merge_size"));
    double count = depth * hidden * (4 * hidden + 2 * (double)size_at(vision, "intermediate_size")) +
                   merged * (merged + (double)size_at(vision, "out_hidden_size"));

    return count < (double)MOST_PARAMETERS ? (int64_t)count : 0;
}

/* A model with more than one sense keeps its language model's shape in a section. */
static const json_t *text_section(const json_t *config)
{
    static const char *const sections[] = {"thinker_config", "text_config", "llm_config", "language_config"};

    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (json_is_object(json_object_get(config, sections[i])))
            config = json_object_get(config, sections[i]);
    return config;
}

static bool is_familiar(struct arena *arena, const json_t *config, const json_t *text)
{
    const char *family = text_or(json_text_at(text, "model_type"), text_or(json_text_at(config, "model_type"), ""));

    return TEXT_AMONG(families, text_replace(arena, family, "_text", "")) &&
           size_at(text, "decoder_sparse_step") <= 1 && size_at(text, "moe_layer_freq") <= 1;
}

struct model *model_of_config(struct arena *arena, const json_t *config)
{
    const json_t *text = text_section(config);
    struct model *model = ARENA_NEW(arena, struct model);

    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        for (size_t i = 0; i < MOST_SPELLINGS && field->keys[i] && !*value_of(model, field); i++)
            *value_of(model, field) = size_at(text, field->keys[i]);
    if (!model->shared_width)
        model->shared_width =
            number_within(number_of(size_at(text, "n_shared_experts") * model->expert_width), 0, LARGEST_SIZE).value;
    model->dense_layers += (int64_t)json_array_size(json_object_get(text, "mlp_only_layers"));
    model->linear_layers = count_linear_layers(text, model->layers);
    model->vision_parameters = count_vision(json_object_get(config, "vision_config"));
    /* Families differ in what silence means, and to count one table is never to count too many. */
    model->tied = !json_is_false(json_object_get(text, "tie_word_embeddings")) &&
                  !json_is_false(json_object_get(config, "tie_word_embeddings"));
    model->quantized = json_is_object(json_object_get(config, "quantization_config"));
    model->unfamiliar = !is_familiar(arena, config, text);
    return completed(model);
}

static int read_row(const struct table *table, size_t row, struct model *model, struct error *err)
{
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        const char *cell = text_or(table_cell(table, row, field->column), "0");
        bool is_count = value_of(model, field) == &model->vision_parameters;
        struct number number = number_within(parse_number(cell, 10), 0, is_count ? MOST_PARAMETERS : LARGEST_SIZE);

        if (!number.known)
            return fail(err, "%s must be a whole number of a sensible size, not %s", field->column, cell);
        *value_of(model, field) = number.value;
    }
    if (!table_cell(table, row, "model") || !completed(model))
        return fail(err, "a row needs at least a model, layers, hidden and heads");
    return 0;
}

static int check_row(const struct table *table, size_t row, struct error *err)
{
    return read_row(table, row, &(struct model){0}, err);
}

static const char *without_variant(struct arena *arena, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        if (text_ends(name, variants[i]))
            name = arena_copy(arena, name, strlen(name) - strlen(variants[i]));
    return name;
}

enum likeness { UNLIKE, SAME_LAST_PART, SAME_BUT_VARIANT, SAME };

static enum likeness likeness(const char *listed, const char *name, const char *base)
{
    if (strcasecmp(listed, name) == 0)
        return SAME;
    if (strcasecmp(listed, base) == 0)
        return SAME_BUT_VARIANT;
    return strcasecmp(path_name(listed), path_name(base)) == 0 ? SAME_LAST_PART : UNLIKE;
}

int catalog_model(struct arena *arena, const struct catalog *catalog, const char *name, struct model **model,
                  struct error *err)
{
    struct table table = {.key_columns = 1, .check_row = check_row};
    const char *base = without_variant(arena, name);
    enum likeness best = UNLIKE;

    *model = NULL;
    if (catalog_load_table(arena, catalog, "models.tsv", &table, err) < 0)
        return -1;
    for (size_t row = 0; row < table.count; row++) {
        enum likeness found = likeness(table_cell(&table, row, "model"), name, base);

        if (found <= best)
            continue;
        best = found;
        *model = ARENA_NEW(arena, struct model);
        **model = (struct model){
            .name = table_cell(&table, row, "model"), .source = "the catalogue", .guessed = found == SAME_LAST_PART};
        if (read_row(&table, row, *model, err) < 0)
            return -1;
    }
    return 0;
}
