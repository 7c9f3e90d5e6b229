#include "diagnose/recipe/advice.h"

#include "diagnose/recipe/memory.h"
#include "diagnose/recipe/search.h"

#include <ctype.h>

enum { MOST_NODES = 4096 };
/* A knob is worth a note if it leaves at most this much of the need. */
#define WORTHWHILE 0.9

#define SPLITS SET_RANGE(EP, TP_OVERLAP)
#define OFFLOADING SET_RANGE(DEEPSPEED, PRECISION_AWARE)
#define RECOMPUTING SET_RANGE(RECOMPUTE, CHECKPOINTING)
#define BATCHES SET_RANGE(MICRO_GROUP, GENERATION_BATCH)

static const char *sentence(struct arena *arena, const char *words)
{
    return arena_printf(arena, "%c%s.", toupper((unsigned char)*words), words + 1);
}

static void offer(struct arena *arena, struct strings *offers, const struct training *from, const struct training *to)
{
    const char *changes = training_changes(arena, from, to);

    strings_add(arena, offers, offers->count ? arena_printf(arena, "Or %s.", changes) : sentence(arena, changes));
}

/* The same change in the other direction, and the nearest that does without it. */
static void offer_others(struct arena *arena, struct strings *offers, const struct training *t, struct wish wish,
                         const struct training *best)
{
    uint64_t changed = training_differences(t, best) & ~t->invalid;
    struct training other;

    if (!changed || __builtin_popcountll(changed) > 2)
        return;

    enum setting first = (enum setting)__builtin_ctzll(changed);
    struct wish opposite = {.frozen = ~changed, .most_need = wish.most_need};
    *(best->value[first] > t->value[first] ? &opposite.falling : &opposite.rising) = SET(first);
    if (training_search(t, &opposite, &other) && other.value[first] != t->value[first])
        offer(arena, offers, t, &other);

    wish.frozen |= SET(first);
    if (training_search(t, &wish, &other) && __builtin_popcountll(training_differences(t, &other)) <= 3)
        offer(arena, offers, t, &other);
}

/* Whether even weights and gradients that were spread evenly would be too much, which spares a search. */
static bool is_hopeless(const struct training *t)
{
    const struct storage *storage = &t->storage;
    double bytes = storage->weight + (storage->trains_text ? storage->gradient : 0);

    return t->megatron && t->card.bytes > 0 && !storage->unknown && !t->unknown &&
           bytes * (storage->text_parameters + storage->expert_parameters) > t->card.bytes * (double)training_world(t);
}

static bool search_with_more_nodes(const struct training *t, const struct wish *wish, struct training *found)
{
    enum { MOST_SEARCHES = 4 };
    struct training larger = *t;
    int searches = 0;

    for (larger.nodes *= 2; larger.nodes <= MOST_NODES && searches < MOST_SEARCHES; larger.nodes *= 2) {
        if (is_hopeless(&larger))
            continue;
        if (training_search(&larger, wish, found))
            return true;
        searches++;
    }
    return false;
}

static void offer_other_runs(struct arena *arena, struct strings *offers, const struct training *t, struct wish wish)
{
    struct training lora = *t;
    struct training found;

    if (t->may_add_nodes && search_with_more_nodes(t, &wish, &found))
        offer(arena, offers, t, &found);
    lora.storage.trains_text = lora.storage.trains_vision = lora.storage.has_reference = false;
    if (offers->count < 2 && t->storage.trains_text && !is_hopeless(&lora) && training_search(&lora, &wish, &found))
        offer(arena, offers, t, &found);
}

const char *advise_remedies(struct arena *arena, const struct training *t, bool roomy)
{
    struct wish wish = {.most_need = roomy ? t->card.bytes : 0};
    struct strings offers = {0};
    struct training best;

    if (!is_hopeless(t) && training_search(t, &wish, &best)) {
        /* Of the values for the same settings, rather those that leave room. */
        training_search(t, &(struct wish){~training_differences(t, &best), .most_need = t->card.bytes}, &best);
        offer(arena, &offers, t, &best);
        offer_others(arena, &offers, t, wish, &best);
        /* Another kind of run is worth naming only if it spares these changes, and offloading. */
        wish.frozen = (training_differences(t, &best) & NEED_SETTINGS & ~SPLITS) | OFFLOADING;
    }
    if (t->card.bytes > 0 && (roomy || !offers.count) && offers.count < 2)
        offer_other_runs(arena, &offers, t, wish);
    return offers.count ? strings_join(arena, &offers, " ") : NULL;
}

const char *advise_other_gpus(struct arena *arena, const struct training *t)
{
    struct training unbounded = *t;
    struct training found;

    unbounded.card.bytes = 0;
    if (!training_search(&unbounded, &(struct wish){0}, &found))
        return "No values near these were found to pass. Change the options that are named.";

    const char *changes = training_changes(arena, t, &found);
    return arena_printf(arena, "No values were found that fit these GPUs. Use GPUs with more memory%s%s.",
                        *changes ? ", and there " : ", or a smaller model", changes);
}

static void add_note(struct findings *out, const char *summary, const struct training *from, const struct training *to)
{
    struct finding *note = findings_add(out, "recipe-tuning", "%s", summary);
    double need = footprint_of(to).need;

    finding_cite(note, "what each GPU may take goes from %.1f to %.1f GiB, which %s", in_gib(footprint_of(from).need),
                 in_gib(need), need <= to->card.bytes ? "fits" : "is still more than it has");
    note->fix = sentence(out->arena, training_changes(out->arena, from, to));
}

static void advise_saving(const struct training *t, struct findings *out)
{
    static const struct {
        uint64_t settings;
        const char *summary;
    } knobs[] = {
        {SPLITS, "memory is short: split the model further, by experts and stages before tensors"},
        {OFFLOADING, "memory is short: shard or offload more of what each GPU holds"},
        {RECOMPUTING, "memory is short: recompute more of the activations"},
        {SET(MICRO_BATCH), "memory is short: take fewer samples at a time"},
        {SET_RANGE(VLLM_TP, PARK_OPTIMIZER), "memory is short: give vLLM less, or let it and the training take turns"},
    };
    double less = WORTHWHILE * footprint_of(t).need;
    struct training found;

    for (size_t i = 0; i < COUNT_OF(knobs); i++) {
        struct wish wish = {.frozen = ~(knobs[i].settings | BATCHES), .most_need = t->card.bytes};

        if (training_search(t, &wish, &found) ||
            training_search(t, &(struct wish){wish.frozen, .most_need = less}, &found))
            add_note(out, knobs[i].summary, t, &found);
    }
}

/* Takes `tried` for `t` if it fits, with changes to the `free` settings alone. */
static bool take(struct training *t, const struct training *tried, uint64_t free)
{
    return training_search(tried, &(struct wish){.frozen = ~free, .most_need = t->card.bytes}, t);
}

static bool take_value(struct training *t, enum setting setting, int64_t value, uint64_t free)
{
    struct training tried = *t;

    tried.value[setting] = value;
    return value != t->value[setting] && take(t, &tried, free & ~SET(setting));
}

static bool lessen_split(struct training *t, enum setting setting, uint64_t free)
{
    for (int64_t size = 1; size < t->value[setting]; size++)
        if (training_world(t) % size == 0 && take_value(t, setting, size, free))
            return true;
    return false;
}

static bool lessen_splits(struct training *t)
{
    uint64_t free = (SPLITS | BATCHES) & ~(SET(TP) | SET(GENERATIONS));
    bool tensors = lessen_split(t, TP, free);

    return lessen_split(t, PP, free) || tensors;
}

static bool stop_offloading(struct training *t)
{
    if (t->megatron)
        return take_value(t, OFFLOAD, false, 0);
    for (int64_t zero = ZERO_2; zero < t->value[DEEPSPEED]; zero++)
        if (take_value(t, DEEPSPEED, zero, 0))
            return true;
    return false;
}

/* What the recipe leaves to a default is cheap, and gets no note. */
static bool lessen_recomputation(struct training *t)
{
    uint64_t free = RECOMPUTING & ~SET(CHECKPOINTING);
    struct training none = *t;

    if (!t->megatron)
        return setting_option(t, CHECKPOINTING) && take_value(t, CHECKPOINTING, false, 0);
    if (t->value[RECOMPUTE] == RECOMPUTE_NONE ||
        !(setting_option(t, RECOMPUTE) || setting_option(t, RECOMPUTE_MODULES)))
        return false;
    none.value[RECOMPUTE] = RECOMPUTE_NONE;
    none.value[RECOMPUTE_METHOD] = none.value[RECOMPUTE_LAYERS] = 0;
    return take(t, &none, 0) || take_value(t, RECOMPUTE, RECOMPUTE_SELECTIVE, free);
}

/* Each note counts on those before it, so that all of them fit together. */
static void advise_spending(struct training t, struct findings *out)
{
    static const struct {
        bool (*turn)(struct training *t);
        const char *summary;
    } knobs[] = {
        {lessen_splits, "memory is to spare: split the model less, so that the GPUs exchange less"},
        {stop_offloading, "memory is to spare: shard or offload less of what each GPU holds"},
        {lessen_recomputation, "memory is to spare: recompute less of the activations"},
    };

    for (size_t i = 0; i < COUNT_OF(knobs); i++) {
        struct training before = t;

        if (knobs[i].turn(&t))
            add_note(out, knobs[i].summary, &before, &t);
    }
}

void advise_tuning(const struct training *t, struct findings *out)
{
    if (footprint_of(t).need > t->card.bytes)
        advise_saving(t, out);
    else if (t->value[LENGTH] && !t->storage.caveat && !memory_doubt(t))
        advise_spending(*t, out);
}
