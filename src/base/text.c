#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void strings_add(struct arena *arena, struct strings *list, const char *text)
{
    *ARENA_APPEND(arena, list->items, list->count) = text;
}

struct strings strings_of(struct arena *arena, const char *const *items, size_t count)
{
    struct strings list = {0};

    for (size_t i = 0; i < count; i++)
        strings_add(arena, &list, items[i]);
    return list;
}

void strings_extend(struct arena *arena, struct strings *list, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(arena, list, more->items[i]);
}

bool strings_contain(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (text_equal(list->items[i], text))
            return true;
    return false;
}

static int compare_naturally(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort_unique(struct strings *list)
{
    size_t kept = 1;

    if (list->count == 0)
        return;
    qsort(list->items, list->count, sizeof *list->items, compare_naturally);
    for (size_t i = 1; i < list->count; i++)
        if (!text_equal(list->items[i], list->items[kept - 1]))
            list->items[kept++] = list->items[i];
    list->items[kept] = NULL;
    list->count = kept;
}

char *strings_join(struct arena *arena, const struct strings *list, const char *separator)
{
    size_t size = 1;

    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + strlen(separator);

    char *joined = arena_alloc(arena, size, 1);
    char *end = joined;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->items[i]);
    return joined;
}

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts(const char *text, const char *prefix)
{
    return text_after(text, prefix) != NULL;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    return length >= strlen(suffix) && text_equal(text + length - strlen(suffix), suffix);
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_is_label(const char *text)
{
    size_t length = 0;

    while (text && text[length] >= ' ' && text[length] <= '~')
        length++;
    return length > 0 && length <= 80 && !text[length];
}

const char *text_or(const char *text, const char *fallback)
{
    return text ? text : fallback;
}

unsigned text_lookup(const char *const *names, size_t count, const char *text, unsigned fallback)
{
    for (unsigned i = 0; text && i < count; i++)
        if (text_equal(names[i], text))
            return i;
    return fallback;
}

const char *text_plural(long long count)
{
    return count == 1 ? "" : "s";
}

static char *copy_trimmed(struct arena *arena, const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    return arena_copy(arena, start, (size_t)(end - start));
}

char *text_lower(struct arena *arena, const char *text)
{
    char *lower = arena_strdup(arena, text);

    for (char *at = lower; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower;
}

char *text_slug(struct arena *arena, const char *text, size_t longest)
{
    char *slug = arena_strdup(arena, text);
    size_t size = 0;

    for (const unsigned char *at = (const unsigned char *)text; *at && size < longest; at++)
        if (isascii(*at) && isalnum(*at))
            slug[size++] = (char)tolower(*at);
        else if (size && slug[size - 1] != '-')
            slug[size++] = '-';
    slug[size - (size && slug[size - 1] == '-')] = '\0';
    return slug;
}

char *text_trim(struct arena *arena, const char *text)
{
    return copy_trimmed(arena, text, strchr(text, '\0'));
}

struct strings text_split(struct arena *arena, const char *text, char separator)
{
    const char separators[] = {separator, '\0'};
    struct strings pieces = {0};

    for (char *rest = arena_strdup(arena, text); rest;)
        strings_add(arena, &pieces, strsep(&rest, separators));
    return pieces;
}

char *text_replace(struct arena *arena, const char *text, const char *old, const char *new)
{
    struct strings pieces = {0};

    for (const char *at; (at = strstr(text, old)); text = at + strlen(old))
        strings_add(arena, &pieces, arena_copy(arena, text, (size_t)(at - text)));
    strings_add(arena, &pieces, text);
    return strings_join(arena, &pieces, new);
}

char *text_field(struct arena *arena, const char *lines, const char *key, char separator)
{
    for (const char *line = lines; line && *line;) {
        const char *end = strchrnul(line, '\n');
        const char *rest = text_after(line, key);

        line = *end ? end + 1 : end;
        while (rest && *rest == ' ' && separator != ' ')
            rest++;
        if (!rest || *rest != separator)
            continue;

        char *value = copy_trimmed(arena, rest + 1, end);
        size_t length = strlen(value);
        if (length < 2 || !strchr("\"'", value[0]) || value[length - 1] != value[0])
            return value;
        value[length - 1] = '\0';
        return value + 1;
    }
    return NULL;
}

enum { LONGEST_WORD = 64 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours each cost one; case costs nothing. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, LONGEST_WORD);
    size_t columns = strnlen(b, LONGEST_WORD);
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

const char *text_nearest(const char *word, const struct strings *candidates)
{
    const char *nearest = NULL;
    size_t length = strnlen(word, LONGEST_WORD);
    size_t farthest = strlen(word) / 3 + 1;
    size_t shortest = farthest + 1;

    for (size_t i = 0; i < candidates->count; i++) {
        const char *candidate = candidates->items[i];
        size_t other = strnlen(candidate, LONGEST_WORD);
        /* It takes at least an edit for each letter that one has more. */
        size_t distance =
            MAX(length, other) - MIN(length, other) < shortest ? edit_distance(word, candidate) : shortest;

        /* "num_gpus" and "environment" are many edits from "gpus" and "env", yet mean them. */
        if (strlen(word) >= 3 && (strcasestr(word, candidate) || strcasestr(candidate, word)))
            distance = MIN(distance, farthest);
        if (distance < shortest) {
            shortest = distance;
            nearest = candidate;
        }
    }
    return nearest;
}

char *shell_quote(struct arena *arena, const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_@%+=:,./-";

    if (*word && word[strspn(word, plain)] == '\0')
        return arena_strdup(arena, word);

    return arena_printf(arena, "'%s'", text_replace(arena, word, "'", "'\\''"));
}

char *shell_join(struct arena *arena, const struct strings *words)
{
    struct strings quoted = {0};

    for (size_t i = 0; i < words->count; i++)
        strings_add(arena, &quoted, shell_quote(arena, words->items[i]));
    return strings_join(arena, &quoted, " ");
}
