/* Which model of GPU a name means, be it a driver's, a platform's or a user's. The catalogue owns the texts. */
#pragma once

#include "catalog/catalog.h"

/* A GPU as the catalogue knows it, such as "RX 7900 XT". */
struct product {
    const char *model;
    const char *gfx;
};

/* Whole words, however they are spaced: "7900xt" is an "RX 7900 XT", but not an "RX 7900 XTX". */
bool gpu_name_has_model(struct arena *arena, const char *name, const char *model);

/* The product that this text names most fully; all is NULL if it names none. */
struct product product_named_in(struct arena *arena, const struct catalog *catalog, const char *text);
/* The other models that have its target. */
struct strings product_siblings(struct arena *arena, const struct catalog *catalog, const struct product *product);
