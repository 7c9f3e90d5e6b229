#include "base/json.h"

#include "base/env.h"
#include "base/utf8.h"

#include <math.h>

json_t *json_from_text(const char *text)
{
    cleanup_arena struct arena arena = {0};
    return text ? must_have(json_string(utf8_repair(&arena, text))) : json_null();
}

json_t *json_from_number(struct number number)
{
    return number.known ? must_have(json_integer(number.value)) : json_null();
}

json_t *json_from_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_from_money(struct number money)
{
    return money.known ? must_have(json_real((double)money.value / DOLLAR)) : json_null();
}

json_t *json_from_strings(const struct strings *list)
{
    json_t *array = must_have(json_array());

    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_from_text(list->items[i]));
    return array;
}

json_t *json_from_env(const struct strings *env)
{
    cleanup_arena struct arena arena = {0};
    json_t *object = must_have(json_object());

    for (size_t i = 0; i < env->count; i++)
        json_put_text(object, env_name(&arena, env->items[i]), env_value(env->items[i]));
    return object;
}

json_t *json_pick(const json_t *object, const char *const *keys)
{
    json_t *picked = must_have(json_object());

    for (; *keys; keys++) {
        json_t *value = json_object_get(object, *keys);
        json_put(picked, *keys, value ? json_incref(value) : json_null());
    }
    return picked;
}

void json_put(json_t *object, const char *key, json_t *stolen)
{
    cleanup_arena struct arena arena = {0};

    if (json_object_set_new(object, utf8_repair(&arena, key), stolen) < 0)
        must_have(NULL);
}

void json_put_text(json_t *object, const char *key, const char *text)
{
    json_put(object, key, json_from_text(text));
}

const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

struct number json_number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return (struct number){json_is_integer(value), json_integer_value(value)};
}

struct number json_money_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    double millionths = json_number_value(value) * DOLLAR + 0.5;

    return json_is_number(value) && millionths > 0 && millionths < 1e18 ? number_of((int64_t)millionths)
                                                                        : (struct number){0};
}

char *json_copy_text_at(struct arena *arena, const json_t *object, const char *key)
{
    return arena_strdup(arena, json_text_at(object, key));
}

double json_to_real(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) : (double)NAN;
}

struct strings json_to_strings(struct arena *arena, const json_t *array)
{
    struct strings list = {0};

    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *text = json_string_value(json_array_get(array, i));
        if (text)
            strings_add(arena, &list, arena_strdup(arena, text));
    }
    return list;
}

struct strings json_to_env(struct arena *arena, json_t *object)
{
    struct strings env = {0};
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value)
        if (json_is_string(value))
            strings_add(arena, &env, arena_printf(arena, "%s=%s", name, json_string_value(value)));
    return env;
}

char *json_to_text(struct arena *arena, const json_t *value, size_t flags)
{
    char usual[4 * KIB];

    /* Fifteen digits print 0.1 as 0.1; jansson's seventeen do not. */
    flags |= JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);

    size_t size = json_dumpb(value, usual, sizeof usual, flags);
    if (size <= sizeof usual)
        return arena_copy(arena, must_have(size ? usual : NULL), size);

    /* A second pass, since a buffer that grows would hold a record of megabytes three times over. */
    char *text = arena_alloc(arena, size + 1, 1);
    json_dumpb(value, text, size, flags);
    return text;
}
