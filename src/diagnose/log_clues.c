#include "diagnose/log_clues.h"

#include "catalog/poses.h"

static struct strings values_of(const struct sightings *seen, const char *name)
{
    const struct sighting *sighting = sightings_find(seen, name);
    return sighting ? sighting->values : (struct strings){0};
}

static unsigned infer_places(unsigned places, struct sightings *seen)
{
    for (unsigned place = PLACE_WSL2; place <= PLACE_SALAD; place <<= 1)
        places |= sightings_find(seen, place_name(place)) ? place : 0;
    if (places & (PLACE_DOCKER | PLACE_PODMAN | PLACE_KUBERNETES | PLACE_SALAD))
        places |= PLACE_CONTAINER;
    if (places & PLACE_SALAD)
        places |= PLACE_WSL2;
    for (unsigned place = PLACE_WSL2; place <= PLACE_SALAD; place <<= 1)
        if (places & place)
            sightings_assume(seen, place_name(place), NULL);
    return places;
}

/* The targets of the products that the log names. An override changes the target that is shown, but not the name. */
static struct strings named_targets(const struct catalog *catalog, struct sightings *seen)
{
    struct strings names = values_of(seen, "gpu-name");
    struct strings targets = {0};

    for (size_t i = 0; i < names.count; i++) {
        const char *gfx = catalog_gfx_of_product(catalog, names.items[i]);

        if (gfx && !strings_contain(&targets, gfx))
            strings_add(seen->arena, &targets, gfx);
    }
    return targets;
}

/* Returns the target that the GPU is passed off as, or NULL. */
static const char *infer_posing(const struct catalog *catalog, const struct strings *named, struct sightings *seen)
{
    const struct sighting *override = sightings_find(seen, "override");
    struct strings shown = values_of(seen, "gfx");
    struct strings real = *named;

    if (!override || !override->values.count) {
        if (named->count != 1 || shown.count != 1 || sightings_find(seen, "generic-name") ||
            may_pose_as(catalog, named->items[0], shown.items[0]))
            return NULL;
        return shown.items[0];
    }

    const char *posed = override_target(seen->arena, override->values.items[override->values.count - 1]);
    if (!posed)
        sightings_infer(seen, "malformed-override", override);
    for (size_t i = 0; named->count == 0 && i < shown.count; i++)
        if (!text_equal(shown.items[i], posed))
            strings_add(seen->arena, &real, shown.items[i]);

    size_t fitting = 0;
    for (size_t i = 0; posed && i < real.count; i++)
        fitting += may_pose_as(catalog, real.items[i], posed);
    if (!posed || real.count)
        sightings_infer(seen, fitting ? "sound-override" : "posing", override);
    return posed;
}

static void infer_gpus(const struct catalog *catalog, struct sightings *seen)
{
    struct strings named = named_targets(catalog, seen);
    struct strings shown = values_of(seen, "gfx");
    const struct sighting *gfx = sightings_find(seen, "gfx");
    const char *posed = infer_posing(catalog, &named, seen);
    const struct sighting *integrated = NULL;
    bool discrete = false;

    /* Nobody passes a GPU off as an integrated one: a name and a target that differ so are two GPUs. */
    if (posed && !sightings_find(seen, "override") && !catalog_gfx_is_integrated(catalog, posed))
        sightings_infer(seen, "posing", gfx);
    for (size_t i = 0; i < named.count; i++) {
        if (catalog_gfx_is_integrated(catalog, named.items[i]))
            integrated = sightings_find(seen, "gpu-name");
        else
            discrete = true;
    }
    /* Alone, "AMD Radeon Graphics" may be any GPU whose name the driver lacks. */
    if (discrete && !integrated)
        integrated = sightings_find(seen, "generic-name");
    for (size_t i = 0; i < shown.count; i++) {
        if (catalog_gfx_is_integrated(catalog, shown.items[i]))
            integrated = gfx;
        else
            discrete |= !text_equal(shown.items[i], posed);
    }
    if (integrated && discrete)
        sightings_infer(seen, "igpu", integrated);
}

/* HIP's list counts within ROCR's, and ends at the first entry that is not there. */
static void infer_masks(struct sightings *seen)
{
    struct strings outer = values_of(seen, "rocr-mask");
    struct strings inner = values_of(seen, "hip-mask");
    size_t left = outer.count ? text_split(seen->arena, outer.items[0], ',').count : SIZE_MAX;
    const char *first = inner.count ? text_split(seen->arena, inner.items[0], ',').items[0] : "0";

    if (outer.count && (!*outer.items[0] || *outer.items[0] == '-'))
        sightings_infer(seen, "masks-clash", sightings_find(seen, "rocr-mask"));
    else if (*first == '-' || (size_t)parse_number(first, 10).value >= left)
        sightings_infer(seen, "masks-clash", sightings_find(seen, "hip-mask"));
}

unsigned infer_clues(const struct catalog *catalog, unsigned places, struct sightings *seen)
{
    if (sightings_find(seen, "igpu-selected"))
        sightings_infer(seen, "igpu", sightings_find(seen, "igpu-selected"));
    if (sightings_find(seen, "gfx-override-misuse"))
        sightings_infer(seen, "posing", sightings_find(seen, "gfx-override-misuse"));
    infer_gpus(catalog, seen);
    infer_masks(seen);
    return infer_places(places, seen);
}
