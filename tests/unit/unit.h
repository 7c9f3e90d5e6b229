/* What every C test includes. Each program has one arena, which RUN_TESTS frees. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "catalog/catalog.h"

#include <setjmp.h>
#include <stdint.h>

#include <cmocka.h>

/* Both cmocka and base/error.h have a fail(); tests want neither. */
#undef fail

static struct arena test_memory;
static struct arena *const memory = &test_memory;

#define TEST(name) static void name(UNUSED void **state)
#define CASE(name) cmocka_unit_test(name)
#define RUN_TESTS(...) \
    int main(void) \
    { \
        const struct CMUnitTest tests[] = {__VA_ARGS__}; \
        int failures = cmocka_run_group_tests(tests, NULL, NULL); \
        arena_free(memory); \
        return failures; \
    }

#define assert_text(actual, expected) assert_string_equal(text_or(actual, "(null)"), expected)

static inline struct catalog load_catalog(void)
{
    struct catalog catalog;
    struct error err;

    assert_int_equal(catalog_load(memory, NULL, &catalog, &err), 0);
    return catalog;
}

/* The same numbers on every machine. */
static inline size_t random_below(uint64_t *seed, size_t limit)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (size_t)(*seed >> 33) % limit;
}
