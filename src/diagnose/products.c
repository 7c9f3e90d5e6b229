#include "diagnose/products.h"

#include <ctype.h>
#include <string.h>

/* Letters and digits in capitals. `breaks` marks where each word starts, and where the last one ends. */
static char *squeeze(struct arena *arena, const char *text, bool **breaks)
{
    char *squeezed = arena_alloc(arena, strlen(text) + 1, 1);
    size_t length = 0;

    *breaks = arena_alloc(arena, strlen(text) + 1, sizeof **breaks);
    for ((*breaks)[0] = true; *text; text++) {
        if (isalnum((unsigned char)*text))
            squeezed[length++] = (char)toupper((unsigned char)*text);
        else
            (*breaks)[length] = true;
    }
    (*breaks)[length] = true;
    return squeezed;
}

bool gpu_name_has_model(struct arena *arena, const char *name, const char *model)
{
    bool *breaks;
    const char *wanted = squeeze(arena, model, &breaks);
    const char *whole = squeeze(arena, name, &breaks);

    for (const char *at = whole; *wanted && (at = strstr(at, wanted)); at++)
        if (breaks[at - whole] && breaks[(size_t)(at - whole) + strlen(wanted)])
            return true;
    return false;
}

/* Without its brand. A name with no number, such as "Radeon Graphics", is no model. */
static struct product product_in_row(const struct catalog *catalog, size_t row)
{
    const char *name = strchr(text_or(table_cell(&catalog->gpus, row, "product"), ""), ' ');

    if (!name || !strpbrk(name, "0123456789"))
        return (struct product){0};
    return (struct product){name + 1, table_cell(&catalog->gpus, row, "gfx")};
}

struct product product_named_in(struct arena *arena, const struct catalog *catalog, const char *text)
{
    struct product best = {0};

    for (size_t row = 0; text && row < catalog->gpus.count; row++) {
        struct product product = product_in_row(catalog, row);

        if (product.model && strlen(product.model) > strlen(text_or(best.model, "")) &&
            gpu_name_has_model(arena, text, product.model))
            best = product;
    }
    return best;
}

struct strings product_siblings(struct arena *arena, const struct catalog *catalog, const struct product *product)
{
    struct strings models = {0};

    for (size_t row = 0; product->gfx && row < catalog->gpus.count; row++) {
        struct product other = product_in_row(catalog, row);

        if (text_equal(other.gfx, product->gfx) && !text_equal(other.model, product->model))
            strings_add(arena, &models, other.model);
    }
    return models;
}
