#include "qualify/pinning.h"

#include "base/path.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { DIGEST_DIGITS = 64, SHORTEST_BUILD = 7 };

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"

static struct strings words_of(struct arena *arena, const char *tag)
{
    char *spaced = arena_strdup(arena, tag);

    for (char *at = spaced; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)tolower((unsigned char)*at) : ' ';
    return text_split(arena, spaced, ' ');
}

/* A date or a commit, which makes one build of a moving line. */
static bool names_a_build(const struct strings *words, size_t at)
{
    const char *word = words->items[at];
    bool starts_date = strlen(word) == 4 && text_starts(word, "20") && at + 2 < words->count &&
                       isdigit((unsigned char)*words->items[at + 1]) && isdigit((unsigned char)*words->items[at + 2]);

    for (; *word; word++)
        if (strspn(word, HEX) >= SHORTEST_BUILD && strcspn(word, DIGITS) < strspn(word, HEX))
            return true;
    return starts_date;
}

static bool tag_is_version(struct arena *arena, const char *tag)
{
    static const char *const moving[] = {"nightly", "main", "master", "stable", "edge", "weekly", "preview", "head"};
    struct strings words = words_of(arena, tag);
    bool moves = false;
    bool is_latest = false;
    bool has_build = false;

    for (size_t i = 0; i < words.count; i++) {
        const char *letters = arena_copy(arena, words.items[i], strcspn(words.items[i], DIGITS));

        moves |= TEXT_AMONG(moving, letters);
        is_latest |= text_equal(letters, "latest");
        has_build |= names_a_build(&words, i);
    }
    return strpbrk(tag, DIGITS) && !is_latest && (!moves || has_build);
}

enum pinning image_pinning(struct arena *arena, const char *image)
{
    const char *digest = text_after(strchr(image, '@'), "@sha256:");
    /* A colon before the last slash is a registry's port. */
    const char *tag = strchr(path_name(image), ':');

    if (digest && strlen(digest) == DIGEST_DIGITS && strspn(digest, HEX) == DIGEST_DIGITS)
        return PINNED_BY_DIGEST;
    return tag && !strchr(image, '@') && tag_is_version(arena, tag + 1) ? PINNED_BY_TAG : PINNED_BY_NOTHING;
}
