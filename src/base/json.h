/*
 * jansson, for rocready's own types. Functions that return a json_t give a new reference; those that return
 * text lend it from the value.
 */
#pragma once

#include "base/text.h"
#include "base/units.h"

#include <jansson.h>

/* NULL gives null. Bytes that are not UTF-8, which JSON cannot hold, are written as \xNN. */
json_t *json_from_text(const char *text);
json_t *json_from_number(struct number number);
/* Null unless it is finite. */
json_t *json_from_real(double value);
/* In dollars. */
json_t *json_from_money(struct number money);
json_t *json_from_strings(const struct strings *list);
/* An object, from a list of NAME=value. */
json_t *json_from_env(const struct strings *env);

/* An object with just these keys of another, null where it lacks one. The keys end with NULL. */
json_t *json_pick(const json_t *object, const char *const *keys);

void json_put(json_t *object, const char *key, json_t *stolen);
void json_put_text(json_t *object, const char *key, const char *text);

/* Each tolerates a missing object, a missing key and a value of another type. */
const char *json_text_at(const json_t *object, const char *key);
struct number json_number_at(const json_t *object, const char *key);
struct number json_money_at(const json_t *object, const char *key);
char *json_copy_text_at(struct arena *arena, const json_t *object, const char *key);
/* NaN for what is not a number. */
double json_to_real(const json_t *value);
struct strings json_to_strings(struct arena *arena, const json_t *array);
struct strings json_to_env(struct arena *arena, json_t *object);

char *json_to_text(struct arena *arena, const json_t *value, size_t flags);
