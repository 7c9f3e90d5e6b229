/* Finds the nearest recipe that breaks no limit. */
#pragma once

#include "diagnose/recipe/training.h"

struct wish {
    uint64_t frozen;  /* the settings that must stay as they are, */
    uint64_t rising;  /* that may not fall, */
    uint64_t falling; /* and that may not rise */
    double most_need; /* bytes on each GPU, margin included; 0 if it is enough that the floor fits */
};

/* False, with `found` untouched, if there is none or a fixed number of tries found none. */
bool training_search(const struct training *from, const struct wish *wish, struct training *found);

/* candidates.c */
enum { MOST_CANDIDATES = 16 };

struct candidates {
    int64_t values[MOST_CANDIDATES]; /* the nearest first */
    size_t count;
};

/* Other values that are worth a try, given the settings before this one. */
struct candidates candidates_for(const struct training *t, enum setting setting);
/* From 0 for the same, to 1. */
double distance(int64_t a, int64_t b);
