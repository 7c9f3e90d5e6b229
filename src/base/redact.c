#include "base/redact.h"

#include "base/buffer.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The lengths leave `--eos-token </s>` and `sk-learn` alone. */
enum { SHORTEST_SECRET = 8, SHORTEST_TOKEN = 20 };

#define ENDS_A_VALUE " \t\n\"'&,;)"

/* So many bytes of the text are kept, and so many after them are replaced. */
struct edit {
    size_t kept;
    size_t dropped;
    const char *shown;
};

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-';
}

static size_t word_length(const char *text)
{
    size_t length = 0;

    while (is_in_word(text[length]))
        length++;
    return length;
}

static bool names_a_secret(const char *name, size_t length)
{
    static const char *const endings[] = {"token",      "secret",     "password",   "passwd",     "apikey",
                                          "api-key",    "api_key",    "access-key", "access_key", "secret-key",
                                          "secret_key", "credential", "signature",  "bearer"};

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t size = strlen(endings[i]);

        if (length >= size && strncasecmp(name + length - size, endings[i], size) == 0)
            return true;
    }
    return false;
}

bool redact_by_name(const char *name, const char *value)
{
    return strlen(value) >= SHORTEST_SECRET && !strchr("<-", *value) && names_a_secret(name, strlen(name));
}

static struct edit edit_path(const char *text, const struct alias *aliases, size_t count)
{
    for (const struct alias *alias = aliases; alias < aliases + count; alias++) {
        const char *rest = alias->path && strlen(alias->path) > 1 ? text_after(text, alias->path) : NULL;

        if (rest && !is_in_word(*rest) && !(*rest == '.' && is_in_word(rest[1])))
            return (struct edit){0, (size_t)(rest - text), alias->shown};
    }

    const char *user = text_after(text, "/home/");
    if (user && is_in_word(*user))
        return (struct edit){0, (size_t)(user - text) + strcspn(user, "/:" ENDS_A_VALUE), "~"};
    if (text_starts(text, "/root/"))
        return (struct edit){0, strlen("/root"), "~"};
    return (struct edit){.kept = 1};
}

/* The login of an address, which runs to the last @ before its path. */
static struct edit edit_address(const char *text, size_t host_at)
{
    const char *host = text + host_at;
    const char *end = memrchr(host, '@', strcspn(host, "/ \t\n\""));

    return end ? (struct edit){host_at, (size_t)(end - host), REDACTED} : (struct edit){.kept = host_at};
}

static struct edit edit_word(const char *text)
{
    static const char *const token_starts[] = {"hf_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "sk-", "AKIA"};
    size_t length = word_length(text);
    const char *after = text + length;

    for (size_t i = 0; length >= SHORTEST_TOKEN && i < COUNT_OF(token_starts); i++) {
        const char *rest = text_after(text, token_starts[i]);

        /* A name such as hf_hub_download_timeout has neither capitals nor digits. */
        if (rest && rest + strspn(rest, "abcdefghijklmnopqrstuvwxyz_-") < after)
            return (struct edit){0, length, REDACTED};
    }
    if (text_starts(after, "://"))
        return edit_address(text, length + strlen("://"));

    bool takes_value = *after == '=' || (*after == ' ' && (*text == '-' || text_starts(text, "Bearer ")));
    if (takes_value && names_a_secret(text, length)) {
        size_t value_at = length + 1 + strspn(after + 1, "\"'");
        size_t size = strchr("<-", text[value_at]) ? 0 : strcspn(text + value_at, ENDS_A_VALUE);

        if (size >= SHORTEST_SECRET)
            return (struct edit){value_at, size, REDACTED};
    }
    return (struct edit){.kept = length};
}

static const char *redact(struct arena *arena, const char *text, bool paths, const struct alias *aliases, size_t count)
{
    /* The text is in memory already, and whatever a limit left out would be missing from an exported record. */
    cleanup_buffer struct buffer out = {.limit = SIZE_MAX};
    const char *copied = text;

    for (const char *at = text; *at;) {
        bool starts_path = *at == '/' && (at == text || !(is_in_word(at[-1]) || strchr(".~", at[-1])));
        struct edit edit = {.kept = 1};

        if (paths && starts_path)
            edit = edit_path(at, aliases, count);
        else if (is_in_word(*at))
            edit = edit_word(at);
        at += edit.kept;
        if (!edit.shown)
            continue;
        buffer_add(&out, copied, (size_t)(at - copied));
        buffer_add_text(&out, edit.shown);
        copied = at += edit.dropped;
    }
    if (copied == text)
        return text;
    buffer_add_text(&out, copied);
    return buffer_text(&out, arena);
}

const char *redact_text(struct arena *arena, const char *text, const struct alias *aliases, size_t count)
{
    return redact(arena, text, true, aliases, count);
}

const char *redact_credentials(struct arena *arena, const char *text)
{
    return redact(arena, text, false, NULL, 0);
}

static void add_found(struct arena *arena, struct strings *found, const char *value, size_t size)
{
    if (size >= SHORTEST_SECRET && !strchr("$/.~[{", *value))
        strings_add(arena, found, arena_copy(arena, value, size));
}

/* Of a login, the password; a name alone counts only if it is as long as a token. */
static void find_within(struct arena *arena, const char *text, struct strings *found)
{
    for (const char *at = text; *at;) {
        struct edit edit = is_in_word(*at) ? edit_word(at) : (struct edit){.kept = 1};
        const char *value = at + edit.kept;
        bool is_login = edit.dropped && text_starts(at + word_length(at), "://");
        const char *colon = is_login ? memchr(value, ':', edit.dropped) : NULL;

        at = value + edit.dropped;
        if (colon)
            add_found(arena, found, colon + 1, (size_t)(at - colon - 1));
        else if (!is_login || edit.dropped >= SHORTEST_TOKEN)
            add_found(arena, found, value, edit.dropped);
    }
}

static int longer_first(const void *a, const void *b)
{
    size_t first = strlen(*(const char *const *)a);
    size_t second = strlen(*(const char *const *)b);

    return (first < second) - (first > second);
}

struct strings redact_find(struct arena *arena, const struct strings *words)
{
    struct strings found = {0};

    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        const char *option = i && *words->items[i - 1] == '-' ? words->items[i - 1] : "";
        size_t name = word_length(word);

        /* A word of its own may hold what would end a value in a script. */
        if (redact_by_name(option, word))
            add_found(arena, &found, word, strlen(word));
        else if (word[name] == '=' && !strchr(word, ' ') &&
                 redact_by_name(arena_copy(arena, word, name), word + name + 1))
            add_found(arena, &found, word + name + 1, strlen(word + name + 1));
        else
            find_within(arena, word, &found);
    }
    strings_sort_unique(&found);
    if (found.count)
        qsort(found.items, found.count, sizeof *found.items, longer_first);
    return found;
}

const char *redact_values(struct arena *arena, const char *text, const struct strings *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (strstr(text, values->items[i]))
            text = text_replace(arena, text, values->items[i], REDACTED);
    return text;
}
