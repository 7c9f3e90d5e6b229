/* Numbered things, grouped by what is said of them: "gfx942 (nodes 0-2); gfx90a (node 3)". The arena owns all. */
#pragma once

#include "base/text.h"

struct tally_group {
    const char *text;
    size_t *members;
    size_t count;
};

struct tally {
    struct arena *arena;
    struct tally_group *groups; /* in the order first seen */
    size_t count;
};

/* Members come in rising order. NULL says nothing, and joins no group. */
void tally_add(struct tally *tally, size_t member, const char *text);
/* Rising numbers, with each unbroken stretch as "0-2". */
const char *join_ranges(struct arena *arena, const size_t *numbers, size_t count, const char *separator);
/* "0-2, 5" */
const char *tally_ranges(struct arena *arena, const struct tally_group *group);
/* "nodes 0-2, 5" */
const char *tally_members(struct arena *arena, const struct tally_group *group, const char *noun);
/* Just the text, if all `total` members share it. NULL if nothing was said. */
const char *tally_describe(const struct tally *tally, size_t total, const char *noun);
/* The same without brackets, so that it can be an entry of another tally: "ok on GPUs 0-6 and wrong on GPU 7". */
const char *tally_describe_inner(const struct tally *tally, size_t total, const char *noun);
