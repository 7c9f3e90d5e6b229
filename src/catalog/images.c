#include "catalog/images.h"

#include "catalog/drivers.h"

#include <string.h>

struct search {
    struct arena *arena;
    const struct catalog *catalog;
    const struct builds *builds;
};

/* An image with ROCm from pip has the targets of AMD's wheels. Of any other, only what AMD supports is known. */
static struct listed_image describe(const struct search *search, size_t row)
{
    const struct table *wheels = &search->builds->wheels;
    const struct table *releases = &search->catalog->releases;
    const char *torch = text_after(table_cell(&search->builds->images, row, "framework"), "torch ");
    bool stock = text_equal(table_cell(&search->builds->images, row, "repository"), "rocm/pytorch");
    struct listed_image image = {.rocm = table_cell(&search->builds->images, row, "rocm")};

    for (size_t i = 0; stock && i < wheels->count; i++) {
        if (text_equal(table_cell(wheels, i, "channel"), "amd-multi-arch") &&
            text_equal(table_cell(wheels, i, "framework"), "torch") &&
            text_equal(table_cell(wheels, i, "rocm"), image.rocm) &&
            text_equal(table_cell(wheels, i, "version"), torch)) {
            image.gfx = text_split(search->arena, table_cell(wheels, i, "gfx"), ',');
            image.gfx_is_all = image.gfx.count && !table_cell_is_inferred(wheels, i, "gfx");
            image.instinct_only = text_equal(table_cell(wheels, i, "only"), "instinct");
            return image;
        }
    }
    for (size_t i = 0; i < releases->count; i++)
        if (text_equal(table_cell(releases, i, "rocm"), image.rocm))
            image.gfx = text_split(search->arena, table_cell(releases, i, "gfx"), ',');
    return image;
}

struct listed_image catalog_image(struct arena *arena, const struct catalog *catalog, const struct builds *builds,
                                  const struct image_name *name)
{
    const struct search search = {arena, catalog, builds};
    const char *repository = text_equal(name->registry, DOCKER_HUB)
                                 ? name->repository
                                 : arena_printf(arena, "%s/%s", name->registry, name->repository);

    for (size_t row = 0; name->tag && row < builds->images.count; row++)
        if (text_equal(table_cell(&builds->images, row, "repository"), repository) &&
            text_equal(table_cell(&builds->images, row, "tag"), name->tag))
            return describe(&search, row);
    return (struct listed_image){0};
}

static bool all_instinct(const struct table *gpus, const struct strings *gfx)
{
    size_t found = 0;

    for (size_t i = 0; i < gfx->count; i++) {
        bool instinct = false;

        for (size_t row = 0; !instinct && row < gpus->count; row++)
            instinct = text_equal(table_cell(gpus, row, "gfx"), gfx->items[i]) &&
                       text_equal(table_cell(gpus, row, "kind"), "instinct");
        found += instinct;
    }
    return found && found == gfx->count;
}

/* Negative if it lacks a target. Each merit outweighs all those after it. */
static int merit(const struct search *search, size_t row, const struct image_wish *wish)
{
    const struct table *images = &search->builds->images;
    struct listed_image image = describe(search, row);
    const char *dxg_series =
        catalog_about(search->arena, wish->dxg == DXG_FROM_HOST ? "rocm_for_host_dxg" : "rocm_with_dxg");
    const bool merits[] = {
        wish->dxg && in_series(image.rocm, dxg_series),
        !image.instinct_only || all_instinct(&search->catalog->gpus, &wish->gfx),
        driver_fit(search->catalog, wish->driver, image.rocm) == DRIVER_LISTED,
        text_equal(table_cell(images, row, "python"), catalog_about(search->arena, "image_python")),
    };
    int sum = 0;

    for (size_t i = 0; i < wish->gfx.count; i++)
        if (!strings_contain(&image.gfx, wish->gfx.items[i]))
            return -1;
    for (size_t i = 0; i < COUNT_OF(merits); i++)
        sum = 2 * sum + merits[i];
    return sum;
}

static bool is_newer(const struct table *images, size_t row, size_t other)
{
    int order = strverscmp(table_cell(images, row, "rocm"), table_cell(images, other, "rocm"));

    return order ? order > 0
                 : strverscmp(table_cell(images, row, "framework"), table_cell(images, other, "framework")) > 0;
}

static const char *best_image(const struct search *search, const struct image_wish *wish)
{
    const struct table *images = &search->builds->images;
    size_t best = 0;
    int most = -1;

    for (size_t row = 0; row < images->count; row++) {
        if (!text_equal(table_cell(images, row, "repository"), "rocm/pytorch") || !table_cell(images, row, "tag") ||
            !table_cell(images, row, "rocm") || !table_cell(images, row, "framework"))
            continue;

        int its = merit(search, row, wish);
        if (its > most || (its == most && its >= 0 && is_newer(images, row, best))) {
            best = row;
            most = its;
        }
    }
    return most < 0 ? NULL : arena_printf(search->arena, "rocm/pytorch:%s", table_cell(images, best, "tag"));
}

const char *catalog_default_image(struct arena *arena, const struct catalog *catalog, const struct builds *builds,
                                  const struct image_wish *wish)
{
    const struct search search = {arena, catalog, builds};
    const char *image = best_image(&search, wish);

    return image ? image : best_image(&search, &(struct image_wish){.driver = wish->driver, .dxg = wish->dxg});
}
