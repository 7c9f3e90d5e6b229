#include "platform/salad/api.h"

#include "base/env.h"
#include "base/path.h"
#include "base/url.h"

#include <string.h>
#include <sys/param.h>

#define DEFAULT_URL "https://api.salad.com/api/public"

enum { LONGEST_NAME = 63, LONGEST_KEY = 200 };

/* They go into paths and log queries as they are. */
static int check_name(const char *what, const char *name, struct error *err)
{
    size_t size = name ? strlen(name) : 0;

    if (!name || (size >= 2 && size <= LONGEST_NAME && strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == size &&
                  name[0] >= 'a' && name[size - 1] != '-'))
        return 0;
    return fail(err,
                "'%.80s' cannot be a SaladCloud %s: that is 2 to %d small letters, digits and hyphens, as in "
                "the portal's address",
                name, what, LONGEST_NAME);
}

static void add_secret(struct arena *arena, struct salad_account *account, const char *value)
{
    if (value)
        strings_add(arena, &account->secrets, value);
}

int salad_account_read(struct arena *arena, const struct launch *launch, struct salad_account *account,
                       struct error *err)
{
    const struct job *job = launch->job;
    const char *key = env_get_filled(launch->env, "SALAD_API_KEY");
    const char *gpu_class = env_get_filled(launch->env, "SALAD_GPU_CLASS");
    char *url = text_trim(arena, text_or(env_get_filled(launch->env, "SALAD_API_URL"), DEFAULT_URL));

    for (size_t size = strlen(url); size && url[size - 1] == '/';)
        url[--size] = '\0';
    *account = (struct salad_account){
        .url = url,
        .key = key ? text_trim(arena, key) : NULL,
        .folder = path_join(arena, launch->home, "salad"),
        .companions = MAX(launch->companions, 1),
    };
    if (salad_settings_read(arena, job, &account->settings, err) < 0)
        return -1;
    account->organization = text_or(account->settings.organization, env_get_filled(launch->env, "SALAD_ORGANIZATION"));
    account->project =
        text_or(account->settings.project, text_or(env_get_filled(launch->env, "SALAD_PROJECT"), "default"));

    if (gpu_class && !account->settings.gpu_classes.count)
        strings_add(arena, &account->settings.gpu_classes, gpu_class);

    add_secret(arena, account, account->key);
    for (size_t i = 0; job && i < job->secrets.count; i++)
        add_secret(arena, account, job_secret(job, launch->env, job->secrets.items[i]));
    add_secret(arena, account, job ? launch_registry_password(launch) : NULL);
    if (check_name("organization", account->organization, err) < 0)
        return -1;
    return check_name("project", account->project, err);
}

static bool fits_header(const char *key)
{
    for (const char *at = key; *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return *key && strlen(key) <= LONGEST_KEY;
}

int salad_account_check(const struct salad_account *account, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct url url;

    if (url_parse(&arena, account->url, &url, err) < 0)
        return fail_context(err, "SALAD_API_URL");
    if (strpbrk(url.path, "?#"))
        return fail(err, "SALAD_API_URL must have neither a query nor a fragment");
    if (!url.secure && !url_is_loopback(&url))
        return fail(err,
                    "SALAD_API_URL must be https, unless it is on loopback: the key would cross the network to "
                    "%s in the clear",
                    url.host);
    if (!account->key)
        return fail(err, "set SALAD_API_KEY to your key, which is under API Access in SaladCloud's portal");
    if (!fits_header(account->key))
        return fail(err, "SALAD_API_KEY is not a key: that is one word of plain characters");
    if (!account->organization)
        return fail(err,
                    "name your SaladCloud organization in SALAD_ORGANIZATION, or as salad.organization in the job");
    return 0;
}
