#include "unit.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/env.h"
#include "base/file.h"
#include "base/pack.h"
#include "base/path.h"
#include "base/process.h"
#include "base/utf8.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REFUSED (-1)

struct amount {
    const char *text;
    int64_t value;
};

static void check_amounts(struct number (*parse)(const char *), const struct amount *amounts)
{
    for (; amounts->text; amounts++) {
        struct number parsed = parse(amounts->text);

        assert_string_equal(arena_printf(memory, "%s: %" PRId64, amounts->text, parsed.known ? parsed.value : REFUSED),
                            arena_printf(memory, "%s: %" PRId64, amounts->text, amounts->value));
    }
}

TEST(sizes)
{
    static const struct amount amounts[] = {
        {"8G", 8 * GIB},  {"8 GiB", 8 * GIB}, {"1.5gi", 1536 * MIB}, {"512m", 512 * MIB},    {"2 TB", 2048 * GIB},
        {"7", 7},         {"", REFUSED},      {"G", REFUSED},        {"-1G", REFUSED},       {"8 G B", REFUSED},
        {"1e9", REFUSED}, {"8,5G", REFUSED},  {"8Gb/s", REFUSED},    {"99999999T", REFUSED}, {0},
    };
    check_amounts(parse_size, amounts);
    assert_text(format_size(memory, 206141652992), "192 GiB");
    assert_text(format_size(memory, 1536), "1.5 KiB");
    assert_text(format_size(memory, 0), "0 B");
}

TEST(durations)
{
    static const struct amount amounts[] = {
        {"90", 90000},     {"0.5", 500},         {"20m", 1200000},     {"1h30m", 5400000}, {"1 hour 30 min", 5400000},
        {"2d", 172800000}, {"250ms", 250},       {"1:02:03", 3723000}, {"1h30", REFUSED},  {"12:30", REFUSED},
        {"1 2", REFUSED},  {"0:61:00", REFUSED}, {"3 weeks", REFUSED}, {"", REFUSED},      {0},
    };
    check_amounts(parse_duration, amounts);
    assert_text(format_duration(memory, 5400000), "1h 30m");
    assert_text(format_duration(memory, 1200000), "20m");
    assert_text(format_duration(memory, 15000), "15s");
    assert_text(format_duration(memory, 1500), "1.5s");
}

TEST(numbers)
{
    assert_int_equal(parse_number("010", 10).value, 10);
    assert_int_equal(parse_number("0x74A2", 16).value, 0x74a2);
    assert_false(parse_number("-1", 10).known || parse_number(" 1", 10).known || parse_number("a", 10).known);
    assert_false(parse_number("9223372036854775808", 10).known || parse_number(NULL, 10).known);
    assert_int_equal(timestamp_parse("1970-01-02T00:00:01.250Z").value, 86401250);
    assert_int_equal(timestamp_parse("1970-01-02T00:00:01Z").value, 86401000);
    assert_int_equal(timestamp_parse("1970-01-02T02:00:01.250999999+02:00").value, 86401250);
    assert_true(timestamp_parse(timestamp_now(memory)).known);
}

TEST(lists_stay_terminated_as_they_grow)
{
    struct strings list = {0};

    for (int i = 99; i >= 0; i--) {
        strings_add(memory, &list, arena_printf(memory, "%d", i / 2));
        assert_null(list.items[list.count]);
    }
    strings_sort_unique(&list);
    strings_add(memory, &list, "last");
    assert_int_equal(list.count, 51);
    assert_text(list.items[10], "10");
    assert_null(list.items[51]);
}

TEST(fields)
{
    static const char lines[] = "simd_count_x 1\nsimd_count 64\nNAME = \"Debian 12\"\r\nEMPTY=\n";

    assert_text(text_field(memory, lines, "simd_count", ' '), "64");
    assert_text(text_field(memory, lines, "NAME", '='), "Debian 12");
    assert_text(text_field(memory, lines, "EMPTY", '='), "");
    assert_null(text_field(memory, lines, "simd", ' '));
}

TEST(outside_text_is_made_harmless)
{
    assert_text(utf8_printable(memory, "é\033[2J\xc2\x9b\xff\t\n"), "é\\x1b[2J\\xc2\\x9b\\xff\t\n");
    assert_text(utf8_repair(memory, "\033\xc0\xaf\xed\xa0\x80\xe2\x82"), "\033\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x82");
    assert_text(utf8_shorten(memory, "日本語です", 3), "日本…");
    assert_text(utf8_shorten(memory, "日本語", 3), "日本語");
    assert_text(shell_quote(memory, "it's"), "'it'\\''s'");
    assert_text(shell_quote(memory, ""), "''");
}

TEST(paths)
{
    assert_text(path_join(memory, "/a//b/", "./c/../d/"), "/a/b/c/../d");
    assert_text(path_join(memory, "/a", "/b"), "/b");
    assert_text(path_join(memory, ".", "."), ".");
    assert_text(path_parent(memory, "/a"), "/");
    assert_text(path_within("/a/b", "/a"), "b");
    assert_text(path_within("/a", "/"), "a");
    assert_null(path_within("/ab", "/a"));
}

TEST(buffers_keep_their_limit)
{
    cleanup_buffer struct buffer buffer = {.limit = 5};

    assert_true(buffer_add_text(&buffer, "abc"));
    assert_false(buffer_add_text(&buffer, "def"));
    buffer_add_tail(&buffer, "defg", 4);
    assert_text(buffer.data, "cdefg");
    buffer_add_tail(&buffer, "0123456789", 10);
    assert_text(buffer.data, "56789");
}

TEST(packed_text_is_bounded)
{
    static const char thousand_a[] = "eJxLTBwFo2AUDHcAAPnYevg=";
    cleanup_buffer struct buffer enough = {.limit = 1000};
    cleanup_buffer struct buffer too_small = {.limit = 999};

    assert_true(unpack_text(thousand_a, &enough));
    assert_int_equal(strspn(enough.data, "a"), 1000);
    assert_false(unpack_text(thousand_a, &too_small));
    assert_false(unpack_text("eJxLTBwFo2AU", &too_small) || unpack_text("", &too_small) ||
                 unpack_text("?", &too_small));
}

TEST(a_child_is_held_to_its_deadline_and_its_limit)
{
    const struct strings env = env_of_process(memory);
    const char *argv[] = {process_find(memory, "sleep", &env, "/"), "600", NULL};
    const struct command command = {{argv, 2}, &env, "/"};
    cleanup_buffer struct buffer output = {.limit = 100};
    struct error err;

    assert_int_equal(process_capture(&command, 50, &output, &err), -1);
    assert_int_equal(err.code, ETIMEDOUT);
    argv[0] = process_find(memory, "yes", &env, "/");
    assert_int_equal(process_capture(&command, 60000, &output, &err), -1);
    assert_int_equal(err.code, EFBIG);
}

TEST(folders_are_copied_and_removed_without_following_links)
{
    char *top = mkdtemp(arena_strdup(memory, "/tmp/rocready-test-XXXXXX"));
    const char *file = path_join(memory, top, "from/deep/file");
    struct copy_totals totals = {0};
    struct error err;

    assert_int_equal(folder_create(path_parent(memory, file), 0700, &err), 0);
    assert_int_equal(file_create(file, "abc", 3, 0600, &err), 0);
    assert_int_equal(file_create(file, "xyz", 3, 0600, &err), -1);
    assert_int_equal(symlink(path_parent(memory, file), path_join(memory, top, "from/link")), 0);
    assert_int_equal(folder_copy(path_join(memory, top, "from"), path_join(memory, top, "to"), &totals, &err), 0);
    assert_int_equal(totals.files, 2);
    assert_text(digest_file(memory, path_join(memory, top, "to/deep/file"), &err),
                "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");

    assert_int_equal(folder_remove(path_join(memory, top, "to"), &err), 0);
    assert_true(file_exists(file));
    assert_int_equal(folder_remove(top, &err), 0);
    assert_false(file_exists(top));
}

TEST(names_become_slugs)
{
    assert_string_equal(text_slug(memory, " My_Job: caf\u00e9 #2!", 100), "my-job-caf-2");
    assert_string_equal(text_slug(memory, "ab cd", 4), "ab-c");
    assert_string_equal(text_slug(memory, "ab cd", 3), "ab");
    assert_string_equal(text_slug(memory, "\u6a21\u578b", 100), "");
}

RUN_TESTS(CASE(names_become_slugs), CASE(sizes), CASE(durations), CASE(numbers),
          CASE(lists_stay_terminated_as_they_grow), CASE(fields), CASE(outside_text_is_made_harmless), CASE(paths),
          CASE(buffers_keep_their_limit), CASE(packed_text_is_bounded),
          CASE(a_child_is_held_to_its_deadline_and_its_limit),
          CASE(folders_are_copied_and_removed_without_following_links))
