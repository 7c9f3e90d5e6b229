#include "job/secrets.h"

#include "base/env.h"
#include "base/json.h"
#include "base/redact.h"

#include <string.h>

enum { SHORTEST_PASSWORD = 8, SHORTEST_KEY = 20 };

/* The lengths keep EOS_TOKEN=</s> and SORT_KEY=created_at ordinary variables. */
static const struct {
    const char *ending;
    size_t shortest;
} signs[] = {
    {"TOKEN", SHORTEST_PASSWORD},      {"SECRET", SHORTEST_PASSWORD},  {"PASSWORD", SHORTEST_PASSWORD},
    {"PASSWD", SHORTEST_PASSWORD},     {"API_KEY", SHORTEST_PASSWORD}, {"ACCESS_KEY", SHORTEST_PASSWORD},
    {"SECRET_KEY", SHORTEST_PASSWORD}, {"_KEY", SHORTEST_KEY},
};

static bool looks_secret(const char *name, const char *value)
{
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        size_t length = strlen(signs[i].ending);

        if (strlen(name) >= length && strcasecmp(name + strlen(name) - length, signs[i].ending) == 0)
            return strlen(value) >= signs[i].shortest && *value != '<';
    }
    return false;
}

bool secrets_holds_login(const char *value)
{
    for (const char *at = value; (at = strstr(at, "://"));) {
        at += strlen("://");

        const char *end = memrchr(at, '@', strcspn(at, "/ "));
        const char *colon = end ? memchr(at, ':', (size_t)(end - at)) : NULL;
        const char *secret = colon ? colon + 1 : at;

        if (end && end - secret >= (colon ? SHORTEST_PASSWORD : SHORTEST_KEY) && *secret != '$')
            return true;
    }
    return false;
}

void secrets_separate(struct arena *arena, struct job *job)
{
    /* Polyaxon is sent no secret's value, so there the job would be left without its address. */
    bool sends_values = !text_equal(job->platform, "polyaxon");
    struct strings ordinary = {0};
    struct strings secrets = {0};

    for (size_t i = 0; i < job->env.count; i++) {
        const char *entry = job->env.items[i];
        const char *name = env_name(arena, entry);
        bool by_name = strings_contain(&job->secrets, name) || looks_secret(name, env_value(entry));
        bool by_value = !by_name && sends_values && secrets_holds_login(env_value(entry));

        strings_add(arena, by_name || by_value ? &job->inline_secrets : &ordinary, entry);
        if (by_name || by_value)
            strings_add(arena, &secrets, name);
        if (by_value)
            strings_add(arena, &job->logins, entry);
    }
    /* The others are the workload's, and a built-in job has none. */
    if (job->kind == JOB_RUN)
        strings_extend(arena, &secrets, &job->secrets);
    job->secrets = secrets;
    job->env = ordinary;
    strings_sort_unique(&job->env);
    strings_sort_unique(&job->secrets);
}

struct job secrets_as_fingerprinted(struct arena *arena, const struct job *job)
{
    struct job copy = *job;

    copy.env = copy.secrets = (struct strings){0};
    strings_extend(arena, &copy.env, &job->env);
    strings_extend(arena, &copy.env, &job->logins);
    strings_sort_unique(&copy.env);
    for (size_t i = 0; i < job->secrets.count; i++)
        if (!env_get(&job->logins, job->secrets.items[i]))
            strings_add(arena, &copy.secrets, job->secrets.items[i]);
    return copy;
}

static struct strings words_of(struct arena *arena, const struct job *job)
{
    struct strings words = STRINGS(arena, text_or(job->service.ready, ""));

    strings_extend(arena, &words, &job->env);
    strings_extend(arena, &words, &job->command);
    strings_extend(arena, &words, &job->args);
    strings_extend(arena, &words, &job->service.check);
    return words;
}

struct strings secrets_in_words(struct arena *arena, const struct job *job)
{
    const struct strings words = words_of(arena, job);
    return redact_find(arena, &words);
}

const char *secrets_first_in_words(struct arena *arena, const struct job *job)
{
    const struct strings words = words_of(arena, job);
    const struct strings values = redact_find(arena, &words);

    for (size_t i = 0; i < words.count; i++) {
        const char *shown = redact_values(arena, words.items[i], &values);

        if (text_equal(shown, REDACTED) && i && *words.items[i - 1] == '-')
            return arena_printf(arena, "%s %s", words.items[i - 1], shown);
        if (!text_equal(shown, words.items[i]))
            return shown;
    }
    return NULL;
}

json_t *secrets_plan(const struct job *job)
{
    cleanup_arena struct arena arena = {0};
    const struct strings values = secrets_in_words(&arena, job);
    json_t *names = json_from_strings(&job->secrets);
    json_t *endings = json_object();

    if (job->registry.password_env)
        json_array_append_new(names, json_from_text(job->registry.password_env));
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        json_put(endings, signs[i].ending, json_integer((json_int_t)signs[i].shortest));
    return json_pack("{so so so}", "names", names, "endings", endings, "values", json_from_strings(&values));
}
