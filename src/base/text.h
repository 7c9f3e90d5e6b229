/* Strings and lists of strings. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

/* A list does not copy its strings. Once it has one, `items` ends in NULL, as exec wants. */
struct strings {
    const char **items;
    size_t count;
};

/* A list of these strings, to which more may be added. */
#define STRINGS(arena, ...) \
    strings_of(arena, (const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})))
struct strings strings_of(struct arena *arena, const char *const *items, size_t count);

void strings_add(struct arena *arena, struct strings *list, const char *text);
void strings_extend(struct arena *arena, struct strings *list, const struct strings *more);
bool strings_contain(const struct strings *list, const char *text);
/* Sorts with numbers in their order ("2" before "10"), and drops repeats. */
void strings_sort_unique(struct strings *list);
char *strings_join(struct arena *arena, const struct strings *list, const char *separator);

/* True if both are NULL, or neither is and they are the same. */
bool text_equal(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
/* What follows `prefix`, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
/* One short line of printable ASCII. NULL is not. */
bool text_is_label(const char *text);
const char *text_or(const char *text, const char *fallback);
/* The index of `text` in an array of names, or `fallback`. */
#define TEXT_LOOKUP(names, text, fallback) text_lookup(names, COUNT_OF(names), text, fallback)
unsigned text_lookup(const char *const *names, size_t count, const char *text, unsigned fallback);
#define TEXT_AMONG(names, text) (TEXT_LOOKUP(names, text, COUNT_OF(names)) < COUNT_OF(names))
/* "s", unless the count is one. */
const char *text_plural(long long count);

char *text_trim(struct arena *arena, const char *text);
char *text_lower(struct arena *arena, const char *text);
/* Its ASCII letters and digits in lower case, with one dash for all between them; of at most `longest` bytes. */
char *text_slug(struct arena *arena, const char *text, size_t longest);
/* Empty pieces are kept: "a,,b" has three. NULL has none. */
struct strings text_split(struct arena *arena, const char *text, char separator);
char *text_replace(struct arena *arena, const char *text, const char *old, const char *new);
/* In lines of "key<separator>value", the first value of `key`, without spaces or quotes around it. */
char *text_field(struct arena *arena, const char *lines, const char *key, char separator);

/* The candidate that `word` is most likely a misspelling of, or NULL if none is close. */
const char *text_nearest(const char *word, const struct strings *candidates);

/* Words as a POSIX shell would need them typed. */
char *shell_quote(struct arena *arena, const char *word);
char *shell_join(struct arena *arena, const struct strings *words);
