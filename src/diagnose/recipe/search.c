/*
 * Branch and bound. Any recipe that passes must differ from this one in a setting that bears on the first broken limit,
 * so only those are tried, each with a few values.
 */
#include "diagnose/recipe/search.h"

#include "diagnose/recipe/limits.h"
#include "diagnose/recipe/memory.h"

#include <math.h>

enum { MOST_TRIES = 20000 };

/*
 * What it costs to change a setting at all, beyond the 1 that any does; how far it moves adds up to 1 more. This is the
 * order of AMD's guide: experts and stages before tensors, then offloading, then recomputation.
 */
static const double reluctance[SETTING_COUNT] = {
    [SEQUENCE_PARALLEL] = -1,
    [RECOMPUTE_METHOD] = -1,
    [RECOMPUTE_LAYERS] = -1,
    [MICRO_BATCH] = 0.3,
    [GENERATION_STEPS] = 0.2,
    [GROUP_BY_LENGTH] = 0.2,
    [EP] = 0.6,
    [VLLM_TP] = 0.6,
    [PP] = 1.2,
    [CP] = 1.2,
    [ETP] = 1.2,
    [VIRTUAL_PP] = 1.2,
    [TP] = 1.8,
    [FIRST_LAYERS] = 0.5,
    [LAST_LAYERS] = 1.5,
    [GENERATIONS] = 2,
    [STAGE_LAYOUT] = 3,
    [DEEPSPEED] = 3,
    [OFFLOAD_SHARE] = 3,
    [OFFLOAD] = 7,
    [RECOMPUTE_MODULES] = 7.5,
    [RECOMPUTE] = 8,
    [CHECKPOINTING] = 2,
};

struct search {
    const struct wish *wish;
    struct training best;
    double best_cost;
    int tries;
};

/* The settings that bear on the first thing that is wrong; none if nothing is. */
static uint64_t first_trouble(const struct training *t, double most_need)
{
    for (const struct limit *limit = recipe_limits; limit->is_broken; limit++) {
        if (limit->subject == OF_MEMORY && most_need > 0 && memory_can_be_judged(t) && footprint_of(t).need > most_need)
            return NEED_SETTINGS;
        if (limit_is_broken(limit, t, NULL))
            return limit->settings;
    }
    return 0;
}

static bool is_allowed(const struct wish *wish, enum setting setting, int64_t from, int64_t to)
{
    return !((to < from ? wish->rising : wish->falling) & SET(setting));
}

/* Each level freezes a setting, which bounds the depth. */
static void explore(struct search *search, struct training *t, uint64_t frozen, double cost)
{
    uint64_t trouble = first_trouble(t, search->wish->most_need);

    if (!trouble) {
        search->best = *t;
        search->best_cost = cost;
    }
    for (enum setting setting = 0; trouble & ~frozen; setting++) {
        if (!(trouble & ~frozen & SET(setting)))
            continue;
        /* Also for the settings after it, since all recipes in which it differs are seen here. */
        frozen |= SET(setting);
        if (cost + 1 + reluctance[setting] >= search->best_cost)
            continue;

        int64_t was = t->value[setting];
        struct candidates candidates = candidates_for(t, setting);
        for (size_t i = 0; i < candidates.count && search->tries < MOST_TRIES; i++) {
            int64_t value = candidates.values[i];
            double total = cost + 1 + reluctance[setting] + distance(was, value);

            if (total >= search->best_cost || !is_allowed(search->wish, setting, was, value))
                continue;
            search->tries++;
            t->value[setting] = value;
            explore(search, t, frozen, total);
        }
        t->value[setting] = was;
    }
}

bool training_search(const struct training *from, const struct wish *wish, struct training *found)
{
    struct search search = {.wish = wish, .best_cost = INFINITY};
    struct training t = *from;

    t.invalid = 0;
    explore(&search, &t, wish->frozen | t.unknown, 0);
    if (isinf(search.best_cost))
        return false;
    /* Megatron's offloading is built on this optimizer. */
    if (search.best.value[OFFLOAD] && !from->value[OFFLOAD])
        search.best.value[PRECISION_AWARE] = true;
    *found = search.best;
    return true;
}
