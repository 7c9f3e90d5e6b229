#include "install/login.h"

#include "base/env.h"
#include "base/file.h"
#include "base/units.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *authority(const char *url)
{
    return url ? text_after(strstr(url, "://"), "://") : NULL;
}

static bool port_is_a_number(const char *start, const char *end)
{
    const char *at = memrchr(start, '@', (size_t)(end - start));
    const char *host = at ? at + 1 : start;
    const char *colon = memrchr(host, ':', (size_t)(end - host));

    /* An IPv6 address has colons of its own, within brackets. */
    return !colon || (*host == '[' && end[-1] == ']') || colon + 1 + strspn(colon + 1, "0123456789") == end;
}

int url_check(const char *url, struct error *err)
{
    if (!text_starts(url, "https://") && !text_starts(url, "http://") && !text_starts(url, "file://"))
        return fail(err, "--index-url must be an http, https or file address");

    const char *start = authority(url);
    const char *path = start + strcspn(start, "/");

    if (strpbrk(url, "?# \t\n") || !port_is_a_number(start, path) ||
        (!text_starts(url, "file:///") && strchr(path, '@')))
        return fail(err, "--index-url must have no query or space, no @ after its host, and only digits in its port; "
                         "percent-encode such characters in a password or path, as in %%2F for / and %%40 for @");
    return 0;
}

const char *url_credentials(struct arena *arena, const char *url)
{
    const char *start = authority(url);
    const char *end = start ? memrchr(start, '@', strcspn(start, "/")) : NULL;

    return end ? arena_copy(arena, start, (size_t)(end - start)) : NULL;
}

const char *url_masked(struct arena *arena, const char *url, const char *mask)
{
    const char *credentials = url_credentials(arena, url);

    if (!credentials)
        return url;
    return arena_printf(arena, "%.*s%s%s", (int)(authority(url) - url), url, mask,
                        authority(url) + strlen(credentials) + 1);
}

/* Percent-decoded, and quoted only where it must be: Python reads quotes and escapes from 3.11. */
static const char *netrc_word(struct arena *arena, const char *text, size_t length)
{
    char *word = arena_alloc(arena, 2 * length + 1, 1);
    size_t used = 0;

    for (size_t i = 0; i < length; i++) {
        struct number code =
            parse_number(text[i] == '%' && i + 2 < length ? arena_copy(arena, text + i + 1, 2) : NULL, 16);
        char character = (char)(code.known ? code.value : text[i]);

        if (code.known)
            i += 2;
        if (character == '"' || character == '\\')
            word[used++] = '\\';
        word[used++] = character;
    }
    return !*word || strpbrk(word, " \t\n\\#") ? arena_printf(arena, "\"%s\"", word) : word;
}

/* pip and uv look a host up in lower case. An IPv6 address has its brackets for uv, and none for pip. */
static const char *netrc_entries(struct arena *arena, const char *start, const char *login)
{
    bool bracketed = *start == '[';
    const char *name = start + bracketed;
    const char *host = text_lower(arena, arena_copy(arena, name, strcspn(name, bracketed ? "]" : ":/")));
    const char *entry = arena_printf(arena, "machine %s %s\n", host, login);

    return bracketed ? arena_printf(arena, "%smachine [%s] %s\n", entry, host, login) : entry;
}

int login_open(struct arena *arena, const char *url, struct strings *env, struct error *err)
{
    const char *credentials = url_credentials(arena, url);
    size_t name_length = strcspn(credentials, ":");
    const char *password = credentials + name_length + (credentials[name_length] == ':');
    const char *login = arena_printf(arena, "login %s password %s", netrc_word(arena, credentials, name_length),
                                     netrc_word(arena, password, strlen(password)));
    const char *text = netrc_entries(arena, authority(url) + strlen(credentials) + 1, login);
    int fd = memfd_create("netrc", MFD_CLOEXEC);

    if (fd < 0 || fd_write_all(fd, text, strlen(text)) != strlen(text)) {
        fd_close(&fd);
        return fail_errno(err, "cannot pass on the index's credentials");
    }
    /* Only this user can open another process's descriptors. */
    env_set(arena, env, "NETRC", arena_printf(arena, "/proc/%d/fd/%d", getpid(), fd));
    return fd;
}
