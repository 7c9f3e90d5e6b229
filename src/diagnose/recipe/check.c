/* Turns the limits that a recipe breaks, and its memory, into findings. */
#include "diagnose/rules.h"

#include "diagnose/recipe/advice.h"
#include "diagnose/recipe/limits.h"
#include "diagnose/recipe/memory.h"

static void cite_settings(struct finding *finding, const struct training *t, uint64_t settings)
{
    struct arena *arena = finding->arena;

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct recipe_option *option = setting_option(t, setting);
        int64_t value = t->value[setting];
        bool unsplit = setting <= ETP && value == 1 && settings & SET(GLOBAL_BATCH);

        if (!(settings & SET(setting)) || !setting_name(t, setting) || unsplit)
            continue;
        if (option)
            finding_cite(finding, "%s: %s is %s", recipe_place(arena, option), option->name,
                         option->values.count ? strings_join(arena, &option->values, " ") : "given");
        else if ((value > 1 && setting != OFFLOAD_SHARE) ||
                 (value && (setting == PADDING_FREE || setting == RECOMPUTE || setting == USE_VLLM)))
            finding_cite(finding, "%s is %s by default", setting_name(t, setting), setting_text(arena, t, setting));
    }
}

static void cite_model(struct finding *finding, const struct training *t)
{
    finding_cite(finding, "the shape is that of %s, from %s", t->model->name, t->model->source);
}

static void cite_sum(struct finding *finding, const struct training *t)
{
    struct arena *arena = finding->arena;
    struct footprint sum = footprint_of(t);

    finding_cite(finding, "floor %.1f GiB = weights %.1f + gradients %.1f + optimizer %.1f", in_gib(sum.floor),
                 in_gib(sum.weights), in_gib(sum.gradients), in_gib(sum.optimizer));
    finding_cite(finding, "estimate %.1f GiB = floor %.1f + activations %.1f + logits %.1f%s, for %.0f tokens on a GPU",
                 in_gib(sum.estimate), in_gib(sum.floor), in_gib(sum.activations), in_gib(sum.logits),
                 sum.reference > 0 ? arena_printf(arena, " + reference model %.1f", in_gib(sum.reference)) : "",
                 sum.tokens);
    finding_cite(finding, "training may take %.1f GiB = %.2f x estimate%s", in_gib(sum.training), MEMORY_MARGIN,
                 sum.vllm > 0 && !t->value[VLLM_SLEEP]
                     ? arena_printf(arena, " + vLLM %.1f, which does not sleep", in_gib(sum.vllm))
                     : "");
    if (sum.vllm > 0)
        finding_cite(finding, "generating takes %.1f GiB = vLLM %.1f + %.1f that is not offloaded",
                     in_gib(sum.generating), in_gib(sum.vllm), in_gib(sum.generating - sum.vllm));
    if (!t->value[LENGTH])
        finding_cite(finding, "without max_length, samples are taken to have %d tokens", ASSUMED_LENGTH);
    if (t->storage.caveat)
        finding_cite(finding, "%s", t->storage.caveat);
    cite_model(finding, t);
}

static void check_values(const struct training *t, struct findings *out)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (t->invalid & SET(setting))
            cite_settings(findings_add(out, "invalid-recipe", "%s must be %s", setting_name(t, setting),
                                       setting_expects(out->arena, setting)),
                          t, SET(setting));
}

/* Returns how many of the findings are about memory. */
static size_t check_limits(const struct training *t, struct findings *out)
{
    size_t about_memory = 0;

    for (const struct limit *limit = recipe_limits; limit->is_broken; limit++) {
        struct breach breach = {.arena = out->arena};

        if (!limit_is_broken(limit, t, &breach))
            continue;

        struct finding *finding = findings_add(out, "invalid-recipe", "%s", breach.summary);
        if (limit->subject == OF_MEMORY) {
            cite_sum(finding, t);
            about_memory++;
        }
        cite_settings(finding, t, limit->settings);
        if (limit->settings & SET(PP) && limit->settings & (SET(TP) | SET(EP)))
            finding_cite(finding, "the job has %lld node%s of %lld GPU%s", (long long)t->nodes, text_plural(t->nodes),
                         (long long)t->ranks, text_plural(t->ranks));
        if (limit->subject == OF_MODEL)
            cite_model(finding, t);
        if (breach.doubt) {
            finding->severity = SEVERITY_WARNING;
            finding_cite(finding, "this is only a warning: %s", breach.doubt);
        }
    }
    return about_memory;
}

/* Every finding offers the same: values that mend all of them at once. */
static void offer_remedies(const struct training *t, bool about_memory, struct findings *found)
{
    if (!found->count)
        return;

    const char *fix = advise_remedies(found->arena, t, about_memory);
    if (!fix && about_memory)
        fix = advise_remedies(found->arena, t, false);
    if (!fix)
        fix = advise_other_gpus(found->arena, t);
    for (size_t i = 0; i < found->count; i++)
        found->items[i]->fix = fix;
}

/* With more GPUs than ranks, plain swift spreads each rank's layers over several. No option mends what that breaks. */
static void check_spreading(const struct facts *facts, const struct training *t, struct findings *out)
{
    static const char *const choosers[] = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                           "SWIFT_SINGLE_DEVICE_MODE"};
    bool shards = t->value[DEEPSPEED] || recipe_option(t->recipe, "fsdp");
    const char *why = facts->gpus % t->ranks               ? "ms-swift needs the same number of GPUs for each rank"
                      : shards                             ? "DeepSpeed and FSDP need one GPU for each rank"
                      : t->generates && t->value[USE_VLLM] ? "generating with vLLM needs one GPU for each rank"
                                                           : NULL;

    if (!why || t->megatron || facts->cpu || facts->gpus <= t->ranks)
        return;
    for (size_t i = 0; i < COUNT_OF(choosers); i++)
        if (swift_variable(facts, choosers[i]))
            return;
    findings_add(out, "invalid-recipe", "%s, and a node has %d GPUs for %lld rank%s", why, facts->gpus,
                 (long long)t->ranks, text_plural(t->ranks))
        ->fix =
        arena_printf(out->arena, "Give the job `gpus: %lld`, or leave NPROC_PER_NODE out.", (long long)t->ranks);
}

static void check_estimate(const struct training *t, struct findings *out)
{
    struct footprint sum = footprint_of(t);
    struct finding *finding;

    if (t->card.bytes <= 0) {
        finding =
            findings_add(out, "recipe-memory", "each GPU needs at least %.1f GiB of memory, and may take %.1f GiB",
                         in_gib(sum.floor), in_gib(sum.need));
    } else if (sum.need <= t->card.bytes) {
        finding = findings_add(out, "recipe-memory", "each GPU may take %.1f GiB of memory, and %s has %.1f GiB",
                               in_gib(sum.need), t->card.name, in_gib(t->card.bytes));
    } else {
        finding =
            findings_add(out, "invalid-recipe", "memory may run out: each GPU may take %.1f GiB, and %s has %.1f GiB",
                         in_gib(sum.need), t->card.name, in_gib(t->card.bytes));
        finding->severity = SEVERITY_WARNING;
        finding->fix = text_or(advise_remedies(out->arena, t, true), "Lower max_length, or use GPUs with more memory.");
    }
    cite_sum(finding, t);
    if (finding->severity == SEVERITY_WARNING)
        cite_settings(finding, t, SET(MICRO_BATCH) | SET(LENGTH) | SET(RECOMPUTE));
}

static void say_what_was_skipped(const struct facts *facts, const struct training *t, struct findings *out)
{
    const char *name = recipe_text(t->recipe, "model", NULL);

    if (t->recipe->partial)
        findings_add(out, "not-checked",
                     "the layout was checked only as far as the command gives it, since %s was not read",
                     text_or(t->recipe->config, "its file"))
            ->fix = "Keep the file beside the job, or move its options under `swift`.";
    else if (!t->model)
        findings_add(out, "not-checked", "heads, layers, experts and memory were not checked, since %s",
                     name ? arena_printf(out->arena, "the shape of %s is not known", name)
                          : "the recipe names no model")
            ->fix =
            "Put a config.json with its layers, hidden size and heads in the model's folder or the hub's cache, or add "
            "a row to models.tsv in $ROCREADY_DATA.";
    else if (t->storage.unknown && !facts->cpu)
        findings_add(out, "not-checked", "memory was not checked, since %s", t->storage.unknown)->fix = NULL;
    else if (t->card.bytes <= 0 && !facts->cpu)
        findings_add(out, "not-checked", "whether the recipe fits was not checked, since the memory of %s is not known",
                     text_or(t->card.name, "its GPUs"))
            ->fix = t->card.name ? "Give the job a `gpu_memory`, such as 80Gi."
                                 : "Give the job a `gpu_model`, such as MI300X, or a `gpu_memory`.";
}

void check_recipe(const struct facts *facts, struct findings *out)
{
    struct findings found = {.arena = out->arena, .catalog = out->catalog, .places = out->places};

    if (!facts->job->recipe)
        return;
    if (recipe_uses_ray(facts->job->recipe)) {
        findings_add(out, "not-checked", "the layout and memory were not checked, since Ray places the ranks")->fix =
            NULL;
        return;
    }

    struct training t = training_read(out->arena, facts);
    t.storage = storage_read(facts, &t);
    t.card = card_expected(out->arena, facts, out->catalog);

    check_spreading(facts, &t, out);
    check_values(&t, &found);
    size_t about_memory = check_limits(&t, &found);
    offer_remedies(&t, about_memory > 0, &found);
    findings_extend(out, &found);

    /* The estimate and tuning wait until the rest is right. */
    if (!about_memory && !findings_first_error(&found) && memory_can_be_reckoned(&t) &&
        (t.card.bytes > 0 || !facts->cpu))
        check_estimate(&t, out);
    if (found.count == about_memory && memory_can_be_judged(&t))
        advise_tuning(&t, out);
    say_what_was_skipped(facts, &t, out);
}
