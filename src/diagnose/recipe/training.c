#include "diagnose/recipe/training.h"

#include "base/env.h"
#include "diagnose/rules.h"

#include <ctype.h>
#include <string.h>

enum kind { COUNT, FLAG, SHARE, CHOICE, CHOICES, PRESENCE };

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define BOTH(name) name, name

/* A CHOICE is the index of its word, where "" stands for leaving it out. CHOICES has a bit for each word. */
static const struct option {
    const char *in_megatron;
    const char *in_swift;
    enum kind kind;
    int64_t fallback;
    const char *const *words;
} options[SETTING_COUNT] = {
    [EP] = {"expert_model_parallel_size", .fallback = 1},
    [PP] = {"pipeline_model_parallel_size", .fallback = 1},
    [TP] = {"tensor_model_parallel_size", .fallback = 1},
    [CP] = {"context_parallel_size", "sequence_parallel_size", .fallback = 1},
    [ETP] = {"expert_tensor_parallel_size", .fallback = 1},
    [VIRTUAL_PP] = {"virtual_pipeline_model_parallel_size", .kind = COUNT},
    [STAGE_LAYOUT] = {"pipeline_model_parallel_layout", .kind = PRESENCE},
    [SPLIT_EMBEDDING] = {"account_for_embedding_in_pipeline_split", .kind = FLAG},
    [SPLIT_LOSS] = {"account_for_loss_in_pipeline_split", .kind = FLAG},
    [FIRST_LAYERS] = {"decoder_first_pipeline_num_layers", .kind = COUNT},
    [LAST_LAYERS] = {"decoder_last_pipeline_num_layers", .kind = COUNT},
    [SEQUENCE_PARALLEL] = {"sequence_parallel", .kind = FLAG},
    [TP_OVERLAP] = {"tp_comm_overlap", .kind = FLAG},

    [DEEPSPEED] = {NULL, "deepspeed", CHOICE,
                   .words = WORDS("", "zero0", "zero1", "zero2", "zero3", "zero2_offload", "zero3_offload")},
    [OFFLOAD] = {"optimizer_cpu_offload", .kind = FLAG},
    [OFFLOAD_SHARE] = {"optimizer_offload_fraction", .kind = SHARE, .fallback = WHOLE_SHARE},
    [PRECISION_AWARE] = {"use_precision_aware_optimizer", .kind = FLAG},
    [RECOMPUTE] = {"recompute_granularity", NULL, CHOICE, RECOMPUTE_SELECTIVE, WORDS("none", "selective", "full")},
    [RECOMPUTE_MODULES] = {"recompute_modules", NULL, CHOICES, MODULE_ATTENTION,
                           WORDS("core_attn", "mlp", "moe", "shared_experts", "moe_act", "layernorm", "mla_up_proj",
                                 "mhc")},
    [RECOMPUTE_METHOD] = {"recompute_method", NULL, CHOICE, .words = WORDS("", "uniform", "block")},
    [RECOMPUTE_LAYERS] = {"recompute_num_layers", .kind = COUNT},
    [CHECKPOINTING] = {NULL, "gradient_checkpointing", FLAG, .fallback = true},
    [SHARED_OVERLAP] = {"moe_shared_expert_overlap", .kind = FLAG},

    [USE_VLLM] = {BOTH("use_vllm"), .kind = FLAG},
    [VLLM_MODE] = {BOTH("vllm_mode"), CHOICE, .words = WORDS("", "colocate", "server")},
    [VLLM_TP] = {BOTH("vllm_tensor_parallel_size"), .fallback = 1},
    [VLLM_SHARE] = {BOTH("vllm_gpu_memory_utilization"), SHARE, .fallback = 900},
    [VLLM_SLEEP] = {BOTH("sleep_level"), CHOICE, .words = WORDS("0", "1", "2")},
    [PARK_MODEL] = {BOTH("offload_model"), .kind = FLAG},
    [PARK_OPTIMIZER] = {BOTH("offload_optimizer"), .kind = FLAG},

    [MICRO_BATCH] = {"micro_batch_size", "per_device_train_batch_size", .fallback = 1},
    [MICRO_GROUP] = {"microbatch_group_size_per_vp_stage", .kind = COUNT},
    [ACCUMULATION] = {NULL, "gradient_accumulation_steps", .kind = COUNT},
    [GENERATIONS] = {BOTH("num_generations"), .fallback = 8},
    [GENERATION_STEPS] = {BOTH("steps_per_generation"), .kind = COUNT},
    [GLOBAL_BATCH] = {"global_batch_size", .fallback = 16},
    [GENERATION_BATCH] = {BOTH("generation_batch_size"), .kind = COUNT},
    [EVAL_GENERATIONS] = {NULL, "num_generations_eval", .kind = COUNT},
    [EVAL_BATCH] = {NULL, "per_device_eval_batch_size", .fallback = 1},

    [FROZEN_SHARE] = {"freeze_parameters_ratio", .kind = SHARE},
    [LENGTH] = {BOTH("max_length"), .kind = COUNT},
    [COMPLETION_LENGTH] = {BOTH("max_completion_length"), .fallback = 512},
    [PACKING] = {"packing", .kind = FLAG},
    [PADDING_FREE] = {"padding_free", .kind = FLAG, .fallback = true},
    [GROUP_BY_LENGTH] = {"group_by_length", .kind = FLAG},
    [SAVE_LIMIT] = {"save_total_limit", .kind = COUNT},
    [ASYNC_SAVE] = {"async_save", .kind = FLAG},
};

const char *setting_name(const struct training *t, enum setting setting)
{
    return t->megatron ? options[setting].in_megatron : options[setting].in_swift;
}

const struct recipe_option *setting_option(const struct training *t, enum setting setting)
{
    return setting_name(t, setting) ? recipe_option(t->recipe, setting_name(t, setting)) : NULL;
}

static struct number index_of(const char *const *words, const char *word)
{
    for (int64_t i = 0; words[i]; i++)
        if (text_equal(words[i], word))
            return number_of(i);
    return (struct number){0};
}

static struct number read_setting(const struct training *t, enum setting setting)
{
    const struct option *option = &options[setting];
    const char *name = setting_name(t, setting);
    int64_t bits = 0;

    if (name && option->kind == FLAG)
        return number_of(recipe_flag(t->recipe, name, setting == USE_VLLM ? t->megatron : option->fallback));
    if (!setting_option(t, setting))
        return number_of(option->fallback);

    switch (option->kind) {
    case COUNT:
        return number_within(recipe_number(t->recipe, name, 0), 1, LARGEST_SETTING);
    case SHARE: {
        double share = recipe_real(t->recipe, name, 0);
        return share >= 0 && share <= 1 ? number_of((int64_t)(share * WHOLE_SHARE + 0.5)) : (struct number){0};
    }
    case CHOICE:
        return number_or(index_of(option->words, recipe_text(t->recipe, name, NULL)),
                         (struct number){setting == DEEPSPEED, ZERO_CUSTOM});
    case CHOICES:
        for (int i = 0; option->words[i]; i++)
            bits |= (int64_t)recipe_lists(t->recipe, name, option->words[i]) << i;
        return number_of(bits);
    default:
        return number_of(1);
    }
}

/* Reads the *3 that may follow a part of a layout. */
static int64_t read_repeats(const char **at)
{
    int64_t count = 0;

    if (**at != '*')
        return 1;
    for (++*at; isdigit((unsigned char)**at); ++*at)
        count = count < LARGEST_SETTING / 10 ? count * 10 + (**at - '0') : count;
    return count;
}

/* How often a sign comes in a layout such as Et*3|(tt|)*29,L, without writing that out. */
static int64_t count_in_layout(const char *at, char sign)
{
    int64_t total = 0;
    int64_t before_group = 0;

    while (*at && total < LARGEST_SETTING) {
        char next = *at++;
        int64_t repeats = read_repeats(&at);

        if (next == '(')
            before_group = total;
        else if (next == ')')
            total = before_group + (total - before_group) * repeats;
        else if (next == sign)
            total += repeats;
    }
    return total;
}

static const char *doubt_about(const struct recipe *recipe, const struct model *model)
{
    static const char *const shapes[] = {"num_", "parallel", "pipeline", "hidden_size"};
    const char *extra = recipe_text(recipe, "megatron_extra_kwargs", "");

    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (strstr(extra, shapes[i]))
            return "megatron_extra_kwargs may change the model's shape";
    return model && model->guessed ? "the model was recognised by the last part of its name alone" : NULL;
}

static bool evaluates(const struct recipe *recipe)
{
    return !text_equal(recipe_text(recipe, "eval_strategy", recipe_text(recipe, "save_strategy", "steps")), "no") &&
           (recipe_text(recipe, "val_dataset", NULL) || recipe_real(recipe, "split_dataset_ratio", 0) > 0);
}

struct training training_read(struct arena *arena, const struct facts *facts)
{
    const struct recipe *recipe = facts->job->recipe;
    const char *method = recipe->task == TASK_RLHF ? recipe_text(recipe, "rlhf_type", "") : "";
    const char *layout = recipe_text(recipe, options[STAGE_LAYOUT].in_megatron, "");
    int gpus = facts->gpus > 1 ? facts->gpus : 1;
    int ranks = recipe_ranks(facts->job, gpus);
    struct training t = {
        .recipe = recipe,
        .model = facts->model,
        .model_doubt = doubt_about(recipe, facts->model),
        .core_version = facts->surveyed && !facts->job->requirements
                            ? env_get(&facts->surveyed->stack.packages, "megatron-core")
                            : NULL,
        .swift_version = swift_version(arena, facts),
        .nodes = job_nodes(facts->job),
        .may_add_nodes = !facts->rental.offer,
        .ranks = ranks,
        .gpus_per_rank = recipe->trainer == TRAINER_SWIFT ? gpus / ranks : 1,
        .megatron = recipe->trainer == TRAINER_MEGATRON,
        .grpo = text_equal(method, "grpo"),
        .generates = text_equal(method, "grpo") || text_equal(method, "gkd"),
        .real_loss = text_equal(recipe_text(recipe, "loss_type", NULL), "real"),
        .evaluates = evaluates(recipe),
        .has_teacher = recipe_option(recipe, "teacher_model") || recipe_option(recipe, "teacher_model_server"),
        .names_vllm_server = recipe_option(recipe, "vllm_server_host") || recipe_option(recipe, "vllm_server_base_url"),
        .splits_linear_heads = !index_of(WORDS("0", "false", "False"), swift_variable(facts, "USE_MCORE_GDN")).known,
        .stages = count_in_layout(layout, '|') + 1,
        .staged_layers = count_in_layout(layout, 't'),
    };

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        struct number number = read_setting(&t, setting);

        t.value[setting] = number.known ? number.value : options[setting].fallback;
        if (!number.known)
            t.invalid |= SET(setting);
        if (recipe->partial && setting_name(&t, setting) && !setting_option(&t, setting))
            t.unknown |= SET(setting);
    }
    return t;
}

int64_t product(int64_t a, int64_t b)
{
    int64_t result;

    return __builtin_mul_overflow(a, b, &result) ? INT64_MAX : result;
}

int64_t training_world(const struct training *t)
{
    return t->nodes * t->ranks;
}

static int64_t copies(const struct training *t, enum setting a, enum setting b)
{
    int64_t size = t->megatron ? product(t->value[PP], product(t->value[a], t->value[b])) : 1;

    return training_world(t) % size ? 0 : training_world(t) / size;
}

int64_t training_dp(const struct training *t)
{
    return copies(t, TP, CP);
}

int64_t training_expert_dp(const struct training *t)
{
    return copies(t, ETP, EP);
}

int64_t training_virtual_stages(const struct training *t)
{
    int64_t stages = t->value[STAGE_LAYOUT] ? t->stages / t->value[PP] : t->value[VIRTUAL_PP];

    return stages ? stages : 1;
}

int64_t training_step_batch(const struct training *t)
{
    return t->megatron ? t->value[GLOBAL_BATCH] : t->value[MICRO_BATCH] * training_world(t);
}

int64_t training_generation_batch(const struct training *t)
{
    int64_t steps = t->value[GENERATION_STEPS] ? t->value[GENERATION_STEPS] : t->value[ACCUMULATION];

    return t->value[GENERATION_BATCH] ? t->value[GENERATION_BATCH] : product(training_step_batch(t), steps ? steps : 1);
}

int64_t training_eval_generations(const struct training *t)
{
    return t->value[EVAL_GENERATIONS] ? t->value[EVAL_GENERATIONS] : t->value[GENERATIONS];
}

bool training_colocates_vllm(const struct training *t)
{
    return t->generates && t->value[USE_VLLM] &&
           (t->value[VLLM_MODE] == VLLM_COLOCATE || (t->grpo && !t->value[VLLM_MODE] && !t->names_vllm_server));
}

static const char *join_words(struct arena *arena, const char *const *words, int64_t bits, const char *separator)
{
    struct strings chosen = {0};

    for (int i = 0; words[i]; i++)
        if (*words[i] && bits >> i & 1)
            strings_add(arena, &chosen, words[i]);
    return strings_join(arena, &chosen, separator);
}

/* Whether to change it takes a flag: it is one now, which would outrank a file, or the recipe has no file. */
static bool is_flag(const struct training *t, const char *name)
{
    const struct recipe_option *option = name ? recipe_option(t->recipe, name) : NULL;

    return option ? !option->file : t->recipe->count && !t->recipe->options[0].file;
}

const char *setting_text(struct arena *arena, const struct training *t, enum setting setting)
{
    const struct option *option = &options[setting];
    int64_t value = t->value[setting];

    switch (option->kind) {
    case COUNT:
        return value ? arena_printf(arena, "%lld", (long long)value) : NULL;
    case FLAG:
        return value ? "true" : "false";
    case SHARE:
        return arena_printf(arena, "%g", (double)value / WHOLE_SHARE);
    case CHOICES:
        return is_flag(t, setting_name(t, setting))
                   ? join_words(arena, option->words, value, " ")
                   : arena_printf(arena, "[%s]", join_words(arena, option->words, value, ", "));
    case CHOICE:
        if (setting != DEEPSPEED || value != ZERO_CUSTOM)
            return *option->words[value] ? option->words[value] : NULL;
        break;
    case PRESENCE:
        break;
    }
    return value ? recipe_text(t->recipe, setting_name(t, setting), "") : NULL;
}

const char *setting_expects(struct arena *arena, enum setting setting)
{
    const struct option *option = &options[setting];

    if (option->kind == CHOICE)
        return arena_printf(arena, "one of %s", join_words(arena, option->words, INT64_MAX, ", "));
    return option->kind == SHARE ? "a number from 0 to 1"
                                 : arena_printf(arena, "a whole number from 1 to %d", LARGEST_SETTING);
}

uint64_t training_differences(const struct training *from, const struct training *to)
{
    uint64_t set = from->invalid & ~to->invalid;

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (from->value[setting] != to->value[setting])
            set |= SET(setting);
    return set;
}

/* "set a, b and c" */
static void add_clause(struct arena *arena, struct strings *clauses, const char *verb, struct strings items)
{
    if (!items.count)
        return;

    const char *last = items.items[--items.count];
    strings_add(
        arena, clauses,
        arena_printf(arena, "%s %s%s%s", verb, strings_join(arena, &items, ", "), items.count ? " and " : "", last));
}

/* A NULL `value` gives the name alone. */
static const char *as_typed(struct arena *arena, const struct training *t, const char *name, const char *value)
{
    bool flag = is_flag(t, name);

    return arena_printf(arena, "`%s%s%s%s`", flag ? "--" : "", name, value ? (flag ? " " : ": ") : "",
                        text_or(value, ""));
}

const char *training_changes(struct arena *arena, const struct training *from, const struct training *to)
{
    uint64_t differences = training_differences(from, to);
    struct strings set = {0};
    struct strings removed = {0};
    struct strings clauses = {0};

    if (from->nodes != to->nodes)
        strings_add(arena, &clauses, arena_printf(arena, "give the job `nodes: %lld`", (long long)to->nodes));
    if (from->storage.trains_text && !to->storage.trains_text)
        strings_add(arena, &set, as_typed(arena, to, "tuner_type", "lora"));
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (!(differences & SET(setting)))
            continue;

        const char *text = setting_text(arena, to, setting);
        strings_add(arena, text ? &set : &removed, as_typed(arena, to, setting_name(to, setting), text));
    }
    add_clause(arena, &clauses, "set", set);
    add_clause(arena, &clauses, "remove", removed);
    return strings_join(arena, &clauses, ", and ");
}
