#include "unit.h"

#include "base/plain.h"
#include "diagnose/explain.h"
#include "diagnose/log_line.h"

#include <string.h>

struct tally {
    const struct strings *literals;
    const char *text;
    size_t count;
    size_t last_end;
};

static void check_hit(void *context, size_t literal, size_t end)
{
    struct tally *tally = context;
    size_t length = strlen(tally->literals->items[literal]);

    assert_true(end + 1 >= length && end >= tally->last_end);
    assert_int_equal(strncasecmp(tally->text + end + 1 - length, tally->literals->items[literal], length), 0);
    tally->last_end = end;
    tally->count++;
}

static char *random_text(uint64_t *seed, size_t length)
{
    char *text = arena_alloc(memory, length + 1, 1);

    for (size_t i = 0; i < length; i++)
        text[i] = "abAB \xe9"[random_below(seed, 6)];
    return text;
}

/* So small an alphabet makes literals overlap, repeat and cross the lanes' edges. */
TEST(the_search_finds_what_a_plain_one_does)
{
    uint64_t seed = 1;

    for (int round = 0; round < 12; round++) {
        struct strings literals = {0};
        size_t size = random_below(&seed, 80000);
        struct tally tally = {&literals, random_text(&seed, size), 0, 0};
        size_t expected = 0;

        for (size_t i = 0; i < 12; i++)
            strings_add(memory, &literals, random_text(&seed, 1 + random_below(&seed, 6)));
        for (size_t i = 0; i < literals.count; i++)
            for (size_t at = 0; at < size; at++)
                expected += strncasecmp(tally.text + at, literals.items[i], strlen(literals.items[i])) == 0;
        search_text(search_build(memory, &literals), tally.text, size, check_hit, &tally);
        assert_int_equal(tally.count, expected);
    }
}

TEST(a_pattern_that_would_never_end_is_no_match)
{
    struct error err;
    char *text = memset(arena_alloc(memory, LOG_WINDOW + 1, 1), 'a', LOG_WINDOW);

    text[LOG_WINDOW - 1] = '!';
    assert_false(pattern_match(pattern_compile(memory, "^(a|aa)+$", &err), (struct slice){text, LOG_WINDOW}, NULL));
    assert_null(pattern_compile(memory, "a(", &err));
    assert_text(err.message, "missing closing parenthesis, at character 2 of the pattern");
}

TEST(lines_are_made_plain)
{
    static const char *const cases[][2] = {
        {"\033[1;31mred\033[0m\033[K\n", "red\n"},
        {"\033]0;title\a\033]8;;link\033\\text\033(B\n", "text\n"},
        {"cut \033[3\nnext \033]0;never ended\nlast\033", "cut \nnext \nlast"},
        {"{\"log\":\"a \\\"b\\\"\\u003c\\\\\\n\",\"stream\":\"stderr\"}\r\nx\n", "a \"b\"<\\\nx\n"},
        {"pre {\"time\": \"2026-01-01 10:00:00\", \"event\": \"one\\n\\u001b[1mtwo too\"}", "pre one\rtwo too"},
        {"{\"log\":\"{\\\"msg\\\":\\\"inner\\\"}\\n\"}\n", "inner\n"},
        {"{\"loss\": 1, \"name\": \"x\"}\nD:\\new\\table\n", "{\"loss\": 1, \"name\": \"x\"}\nD:\\new\\table\n"},
        {"{\"log\":\"never closed}\n", "{\"log\":\"never closed}\n"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = arena_strdup(memory, cases[i][0]);

        text[plain_lines(text, strlen(text))] = '\0';
        assert_text(text, cases[i][1]);
    }
}

static struct signs *load_signs(void)
{
    struct catalog *catalog = ARENA_NEW(memory, struct catalog);
    struct error err;

    *catalog = load_catalog();
    return signs_load(memory, catalog, &err);
}

/* The reader works in blocks of 256 KiB, and a pattern in windows of 4 KiB. */
TEST(a_message_is_found_wherever_it_falls)
{
    static const char message[] = " RuntimeError: HIP error: out of memory ";
    static const size_t edges[] = {0, 2 * KIB, 4 * KIB, 32 * KIB, 256 * KIB, 508 * KIB};
    struct signs *signs = load_signs();

    for (const char *filler = "x\r\n"; *filler; filler++) {
        for (size_t i = 0; i < COUNT_OF(edges) * 4; i++) {
            cleanup_arena struct arena arena = {0};
            struct log_reader *reader = log_reader_new(&arena, signs, 10);
            size_t before = edges[i / 4] - (edges[i / 4] ? i % 4 * 11 : 0);
            char *text = memset(arena_alloc(&arena, before + 1, 1), *filler, before);

            log_reader_feed(reader, text, before);
            for (size_t at = 0; at < strlen(message); at++)
                log_reader_feed(reader, message + at, 1);
            log_reader_feed(reader, text, before / 8);

            const struct sighting *seen = sightings_find(log_reader_sightings(reader), "out-of-memory");
            assert_non_null(seen);
            assert_int_equal(seen->line, 11 + (*filler == '\n' ? before : 0));
            assert_non_null(strstr(seen->text, "HIP error: out of memory"));
        }
    }
}

TEST(the_kernel_log_gives_each_cause_once)
{
    struct catalog catalog = load_catalog();
    struct findings findings = {.arena = memory, .catalog = &catalog};

    diagnose_kernel_log("kfd kfd: amdgpu: skipped device 1002:67df, PCI rejects atomics 730<0\n"
                        "amdgpu 0000:03:00.0: amdgpu: SMU driver if version not matched\n"
                        "amdgpu 0000:03:00.0: amdgpu: ring gfx timeout, signaled seq=1, emitted seq=3\n"
                        "amdgpu 0000:03:00.0: amdgpu: GPU reset begin!\n",
                        &findings);
    assert_int_equal(findings.count, 2);
    assert_text(findings.items[0]->cause, "pcie-atomics");
    assert_text(findings.items[1]->cause, "gpu-hang");
}

RUN_TESTS(CASE(the_search_finds_what_a_plain_one_does), CASE(a_pattern_that_would_never_end_is_no_match),
          CASE(lines_are_made_plain), CASE(a_message_is_found_wherever_it_falls),
          CASE(the_kernel_log_gives_each_cause_once))
