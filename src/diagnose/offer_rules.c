/* Whether the machine that is to be rented suits the job, and whether it is the one that came. */
#include "diagnose/rules.h"

#include "base/env.h"
#include "catalog/poses.h"

static const char *amount(struct arena *arena, size_t resource, int64_t value)
{
    return resource == OFFER_CPU ? arena_printf(arena, "%lld", (long long)value) : format_size(arena, value);
}

static void check_bounds(const struct rental *rental, struct findings *out)
{
    static const char *const keys[] = {[OFFER_CPU] = "cpu", [OFFER_MEMORY] = "memory", [OFFER_STORAGE] = "storage"};

    for (size_t i = 0; i < OFFER_RESOURCES; i++) {
        const struct bounds *bounds = &rental->offer->bounds[i];
        bool over = bounds->most.known && rental->asked[i] > bounds->most.value;

        if (over || rental->asked[i] < bounds->least.value)
            findings_add(out, "class-limits", "resources.%s is %s, but %s allows at %s %s", keys[i],
                         amount(out->arena, i, rental->asked[i]), rental->offer->name, over ? "most" : "least",
                         amount(out->arena, i, over ? bounds->most.value : bounds->least.value));
    }
}

static void check_offered_gpus(const struct facts *facts, const struct offer *offer, struct findings *out)
{
    int64_t gpus = number_or(offer->gpus, number_of(1)).value;

    if (!offer->amd)
        findings_add(out, "no-amd-gpu", "%s is not a class of AMD GPUs", offer->name)->fix =
            "Choose one of those that `rocready gpus --on salad` lists.";
    else if (offer->product.model)
        check_gpu_model(facts, offer->name, out);
    if (facts->gpus > gpus)
        findings_add(out, "class-limits", "the job asks for %d GPUs, but %s has %lld", facts->gpus, offer->name,
                     (long long)gpus);
}

void check_rental(const struct facts *facts, struct findings *out)
{
    const struct rental *rental = &facts->rental;

    if (rental->quota.known && rental->quota_used.value >= rental->quota.value)
        findings_add(out, "replica-quota", "the organization's quota of %lld replicas is used up",
                     (long long)rental->quota.value);
    if (!rental->offer)
        return;
    if (!facts->cpu)
        check_offered_gpus(facts, rental->offer, out);
    check_bounds(rental, out);
    if (rental->offer->available.known && rental->offer->available.value == 0)
        findings_add(out, "no-capacity", "no machine of %s seems to be free, so the run may wait", rental->offer->name)
            ->severity = SEVERITY_WARNING;
}

struct product product_expected(const struct facts *facts)
{
    struct product product = facts->rental.offer && !facts->cpu ? facts->rental.offer->product : (struct product){0};

    /* A GPU that poses as another reports that one's target. */
    if (env_get_filled(&facts->job->env, GFX_OVERRIDE))
        product.gfx = NULL;
    return product;
}

bool check_rented_gpus(const struct facts *facts, struct findings *out)
{
    struct product expected = product_expected(facts);

    for (int i = 0; expected.model && i < facts->gpus; i++) {
        const struct gpu_check *check = &facts->nodes[0].checks[i];
        const char *model = product_named_in(out->arena, out->catalog, check->name).model;

        if ((model && !text_equal(model, expected.model)) ||
            (check->gfx && expected.gfx && !text_equal(check->gfx, expected.gfx))) {
            findings_add(out, "wrong-gpu-model", "the class is %s, but the GPU is %s (%s)", facts->rental.offer->name,
                         text_or(check->name, "unnamed"), text_or(check->gfx, "of unknown target"))
                ->fix = "Run the job again for another machine, and give the platform's support this run's record.";
            return true;
        }
    }
    return false;
}
