/*
 * Tab-separated tables. The first line that is not a # comment names the columns. A cell of "-" is empty,
 * and a leading "~" marks one that was inferred.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct table {
    struct strings columns;
    struct strings *rows;
    size_t count;
    size_t key_columns; /* how many of the leading columns identify a row */
    /* If set, it is asked about each row that a later text adds, so that its error can name the line. */
    int (*check_row)(const struct table *table, size_t row, struct error *err);
};

/*
 * Adds the rows in `text`. The first text defines the columns. A later one may give them in any order and
 * leave out all but the keys; its rows come first, and replace those with the same key.
 */
int table_add(struct arena *arena, struct table *table, const char *name, const char *text, struct error *err);

/* NULL if the cell is empty. The mark of inference is left out. */
const char *table_cell(const struct table *table, size_t row, const char *column);
bool table_cell_is_inferred(const struct table *table, size_t row, const char *column);
/* A cell of the first row that has `key` in `key_column`. NULL if no row has, or `key` is NULL. */
const char *table_lookup(const struct table *table, const char *key_column, const char *key, const char *column);
