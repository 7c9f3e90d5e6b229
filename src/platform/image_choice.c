#include "platform/image_choice.h"

#include "base/env.h"
#include "catalog/poses.h"
#include "job/recipe.h"

/* The code that will be loaded is that of the GPU which the real one poses as. */
static struct strings targets_wanted(struct arena *arena, const struct launch *launch, const struct strings *seen)
{
    const char *override = env_get_filled(&launch->job->env, GFX_OVERRIDE);
    const char *posed = override ? override_target(arena, override) : NULL;
    const char *model = launch->job->gpu_model;
    const char *named = model && !text_starts(model, "gfx") ? catalog_gfx_of_product(launch->catalog, model) : model;
    struct strings gfx = {0};

    if (!posed && seen->count)
        strings_extend(arena, &gfx, seen);
    else if (posed || named)
        strings_add(arena, &gfx, text_or(posed, named));
    strings_sort_unique(&gfx);
    return gfx;
}

int image_choose(struct arena *arena, const struct launch *launch, struct image_wish wish, struct facts *facts,
                 struct error *err)
{
    struct image_facts *image = &facts->image;
    struct builds builds;

    if (catalog_load_builds(arena, launch->catalog, &builds, err) < 0)
        return -1;
    wish.gfx = targets_wanted(arena, launch, &wish.gfx);
    *image = (struct image_facts){.given = launch->job->image, .by_default = !launch->job->image, .gfx = wish.gfx};
    if (image->by_default && recipe_wants_image(launch->job))
        image->given = catalog_about(arena, "swift_image");
    else if (image->by_default)
        image->given = catalog_default_image(arena, launch->catalog, &builds, &wish);
    if (image_name_parse(arena, image->given, &image->name, err) < 0)
        return -1;
    image->listed = catalog_image(arena, launch->catalog, &builds, &image->name);
    return 0;
}

const char *image_for_cluster(struct arena *arena, const struct catalog *catalog, const char *given, struct error *err)
{
    struct builds builds;
    struct image_name name;

    if (catalog_load_builds(arena, catalog, &builds, err) < 0)
        return NULL;

    const char *image = given ? given : catalog_default_image(arena, catalog, &builds, &(struct image_wish){0});
    return image_name_parse(arena, image, &name, err) < 0 ? NULL : image;
}
