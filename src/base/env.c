#include "base/env.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>
#include <unistd.h>

static const char **find_entry(const struct strings *env, const char *name)
{
    for (size_t i = 0; i < env->count; i++) {
        const char *rest = text_after(env->items[i], name);
        if (rest && *rest == '=')
            return &env->items[i];
    }
    return NULL;
}

struct strings env_of_process(struct arena *arena)
{
    struct strings env = {0};

    for (char **entry = environ; *entry; entry++)
        strings_add(arena, &env, *entry);
    return env;
}

const char *env_get(const struct strings *env, const char *name)
{
    const char **entry = find_entry(env, name);
    return entry ? env_value(*entry) : NULL;
}

const char *env_get_filled(const struct strings *env, const char *name)
{
    const char *value = env_get(env, name);
    return value && *value ? value : NULL;
}

void env_set(struct arena *arena, struct strings *env, const char *name, const char *value)
{
    const char **existing = find_entry(env, name);
    const char *entry = arena_printf(arena, "%s=%s", name, value);

    if (existing)
        *existing = entry;
    else
        strings_add(arena, env, entry);
}

/* With an index of the names, since a job may have thousands of variables. */
void env_merge(struct arena *arena, struct strings *env, const struct strings *more)
{
    cleanup_arena struct arena scratch = {0};
    json_auto_t *places = must_have(json_object());

    for (size_t i = more->count ? env->count : 0; i-- > 0;)
        if (strchr(env->items[i], '='))
            json_object_set_new_nocheck(places, env_name(&scratch, env->items[i]), json_integer((json_int_t)i));
    for (size_t i = 0; i < more->count; i++) {
        const char *name = env_name(&scratch, more->items[i]);
        const char *entry = arena_printf(arena, "%s=%s", name, env_value(more->items[i]));
        const json_t *place = json_object_get(places, name);

        if (place) {
            env->items[json_integer_value(place)] = entry;
            continue;
        }
        json_object_set_new_nocheck(places, name, json_integer((json_int_t)env->count));
        strings_add(arena, env, entry);
    }
}

char *env_name(struct arena *arena, const char *entry)
{
    return arena_copy(arena, entry, strcspn(entry, "="));
}

const char *env_value(const char *entry)
{
    const char *equals = strchr(entry, '=');
    return equals ? equals + 1 : "";
}

bool env_name_is_valid(const char *name)
{
    if (!*name || isdigit((unsigned char)*name))
        return false;
    while (isalnum((unsigned char)*name) || *name == '_')
        name++;
    return *name == '\0';
}
