/* What ms-swift, Megatron and vLLM demand of a recipe, as one table that both the findings and the search go by. */
#pragma once

#include "diagnose/recipe/training.h"

struct breach {
    struct arena *arena;
    const char *summary;
    const char *doubt; /* why it may work all the same, or NULL */
};

struct limit {
    /* `breach` is NULL when only the answer is wanted. */
    bool (*is_broken)(const struct training *t, struct breach *breach);
    uint64_t settings; /* all that bear on it */
    enum { OF_RECIPE, OF_MODEL, OF_MEMORY } subject;
};

/* The layout, then memory, then what follows from those. It ends in a row of zeros. */
extern const struct limit recipe_limits[];

/* False too where what it depends on is not known. */
bool limit_is_broken(const struct limit *limit, const struct training *t, struct breach *breach);
