#include "run/training.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/utf8.h"
#include "diagnose/training.h"
#include "job/recipe.h"
#include "machine/sensors.h"

#include <math.h>

/* The year 3000, and as long a wait. */
#define LATEST_MS 32503680000000

/* As the command's words do, an option's bytes travel as Latin-1. */
static json_t *option_bytes(struct arena *arena, const struct recipe *recipe, const char *name)
{
    return json_from_text(utf8_from_latin1(arena, recipe_text(recipe, name, "")));
}

static bool trains_all_weights(const struct recipe *recipe)
{
    return text_equal(recipe_text(recipe, "tuner_type", recipe->trainer == TRAINER_MEGATRON ? "full" : "lora"), "full");
}

/* `swift rlhf` refuses ref_model where it has no use for one. */
static bool has_reference_model(const struct recipe *recipe)
{
    static const char *const types[] = {"dpo", "kto", "ppo", "grpo"};

    return recipe->task == TASK_RLHF && trains_all_weights(recipe) &&
           TEXT_AMONG(types, recipe_text(recipe, "rlhf_type", "dpo"));
}

json_t *training_resume_plan(const struct launch *launch)
{
    const struct recipe *recipe = launch->job->recipe;
    cleanup_arena struct arena arena = {0};
    struct strings given = {0};
    struct strings in_config = {0};

    if (!recipe)
        return json_null();
    for (const struct recipe_option *option = recipe->options; option < recipe->options + recipe->count; option++) {
        strings_add(&arena, &given, option->name);
        if (recipe->config && text_equal(option->file, recipe->config))
            strings_add(&arena, &in_config, option->name);
    }

    bool megatron = recipe->trainer == TRAINER_MEGATRON;
    /* Megatron takes an adapter among the options to mean LoRA. */
    bool lora =
        !trains_all_weights(recipe) || strings_contain(&given, "adapters") || strings_contain(&given, "mcore_adapter");
    json_t *plan =
        json_pack("{ss ss? sb sb sb sb sb sb}", "run", launch->id, "resumes", launch->resumed_from, "megatron",
                  megatron, "lora", lora, "own", recipe_resumes_itself(recipe), "unseen", recipe->partial,
                  "no_optimizer", recipe_drops_optimizer(recipe), "no_rng", recipe_flag(recipe, "no_save_rng", false));

    const char *folder = text_or(launch->checkpoints, recipe_text(recipe, "output_dir", ""));
    json_put_text(plan, "folder", utf8_from_latin1(&arena, folder));
    json_put(plan, "by_model", json_boolean(launch->checkpoints));
    json_put(plan, "reference", has_reference_model(recipe) ? option_bytes(&arena, recipe, "model") : json_null());
    json_put(plan, "continues",
             megatron && !recipe_flag(recipe, "finetune", true) ? option_bytes(&arena, recipe, "model") : json_null());
    json_put(plan, "given", json_from_strings(&given));
    json_put(plan, "in_config", json_from_strings(&in_config));
    return plan;
}

static double real_at(const json_t *message, const char *key)
{
    return json_to_real(json_object_get(message, key));
}

void training_read_progress(const json_t *message, int node, struct progress *progress)
{
    const json_t *not_finite = json_object_get(message, "not_finite");
    int64_t rows = number_within(json_number_at(message, "count"), 1, INT32_MAX).value;
    struct number remaining = number_within(json_number_at(message, "remaining"), 0, LATEST_MS / 1000);

    if (!rows || (progress->rows && (node == progress->node ? rows <= progress->rows : node > progress->node)))
        return;
    *progress = (struct progress){
        .rows = rows,
        .node = node,
        .printed_at = number_within(json_number_at(message, "printed"), 0, LATEST_MS).value,
        .step = json_number_at(message, "step").value,
        .steps = json_number_at(message, "steps").value,
        .remaining_ms = {remaining.known, remaining.value * 1000},
        .epoch = real_at(message, "epoch"),
        .loss = real_at(message, "loss"),
        .eval_loss = real_at(message, "eval_loss"),
        .reward = real_at(message, "reward"),
        .seconds_per_step = real_at(message, "seconds_per_step"),
        .memory_gib = real_at(message, "memory_gib"),
        .not_finite_at = json_number_at(not_finite, "step"),
        .ruined_rows = json_number_at(message, "ruined").value,
        .infinite = json_is_true(json_object_get(not_finite, "infinite")),
        .masked = json_is_true(json_object_get(not_finite, "masked")),
    };
}

void training_read_resumption(struct arena *arena, const json_t *message, struct resumption *resumption)
{
    if (resumption->folder)
        return;
    *resumption = (struct resumption){
        .folder = json_copy_text_at(arena, message, "folder"),
        .path = json_copy_text_at(arena, message, "path"),
        .step = json_number_at(message, "step").value,
        .optimizer = json_is_true(json_object_get(message, "optimizer")),
        .foreign = json_is_true(json_object_get(message, "foreign")),
        .options = json_to_strings(arena, json_object_get(message, "options")),
        .own = json_is_true(json_object_get(message, "own")),
        .incomplete = json_copy_text_at(arena, message, "incomplete"),
        .lacking = json_number_at(message, "lacking"),
        .obstacle = json_copy_text_at(arena, message, "obstacle"),
    };
}

static json_t *progress_to_json(const struct facts *facts)
{
    cleanup_arena struct arena arena = {0};
    const struct progress *progress = &facts->figures.progress;
    double bytes = progress->memory_gib * (double)GIB;
    json_t *object = json_pack("{sI sI}", "step", (json_int_t)progress->step, "steps", (json_int_t)progress->steps);

    json_put(object, "epoch", json_from_real(progress->epoch));
    json_put(object, "loss", json_from_real(progress->loss));
    json_put(object, "eval_loss", json_from_real(progress->eval_loss));
    json_put(object, "reward", json_from_real(progress->reward));
    json_put(object, "seconds_per_step", json_from_real(progress->seconds_per_step));
    json_put(object, "memory_bytes",
             bytes > 0 && bytes < (double)MOST_MEMORY ? json_integer(llround(bytes)) : json_null());
    json_put(object, "remaining_ms", json_from_number(progress->remaining_ms));
    json_put(object, "not_finite_at", json_from_number(progress->not_finite_at));
    json_put(object, "world_size", json_from_number(facts->nodes[progress->node].figures.world_size));
    json_put(object, "node", json_integer(progress->node));
    json_put_text(object, "printed_at", timestamp_of(&arena, progress->printed_at));
    return object;
}

static json_t *checkpoint_to_json(const struct resumption *found)
{
    return json_pack("{so sI sb so}", "path", json_from_text(found->path), "step", (json_int_t)found->step, "optimizer",
                     found->optimizer, "options", json_from_strings(&found->options));
}

void training_record(json_t *record, const struct facts *facts)
{
    const struct job_figures *figures = &facts->figures;

    json_put(record, "progress", figures->progress.rows ? progress_to_json(facts) : json_null());
    json_put(record, "checkpoint", figures->resumption.path ? checkpoint_to_json(&figures->resumption) : json_null());
}
