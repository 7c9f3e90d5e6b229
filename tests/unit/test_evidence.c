/* From a log's bytes to a verdict, when the log tears, repeats, reorders and drops lines. */
#include "unit.h"

#include "base/json.h"
#include "diagnose/diagnose.h"
#include "run/evidence.h"

#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#define NONCE "0123456789abcdef"
#define STEP(name) "{\"name\":\"" name "\",\"outcome\":\"ok\"}"

enum { NODES = 2, PART_SIZE = 40 };

static struct step steps[] = {{.name = "device"}, {.name = "all-reduce", .together = true}};

static const char *const passing[] = {
    "{\"type\":\"torch\",\"version\":\"2.9.1+rocm7.2\",\"hip\":\"7.2.1\"}",
    "{\"type\":\"gpu\",\"index\":0,\"steps\":[" STEP("device") "," STEP("all-reduce") "]}",
    "{\"type\":\"end\",\"reason\":\"exit\",\"status\":0}",
};

static void add_message(struct strings *lines, const char *nonce, int node, int attempt, int number, const char *text)
{
    int parts = ((int)strlen(text) + PART_SIZE - 1) / PART_SIZE;

    for (int part = 0; part < parts; part++) {
        const char *header = arena_printf(memory, "%d %d %d %d/%d ", node, attempt, number, part + 1, parts);
        const char *payload = arena_printf(memory, "%.*s;", PART_SIZE, text + (size_t)part * PART_SIZE);
        const char *covered = arena_printf(memory, "%s%s", header, payload);
        uLong crc = crc32(0, (const Bytef *)covered, (uInt)strlen(covered));

        strings_add(memory, lines, arena_printf(memory, "@rocready %s %s%08lx %s\n", nonce, header, crc, payload));
    }
}

static struct strings passing_log(const char *nonce, int attempt)
{
    struct strings lines = {0};

    for (int node = 0; node < NODES; node++)
        for (size_t i = 0; i < COUNT_OF(passing); i++)
            add_message(&lines, nonce, node, attempt, (int)i, passing[i]);
    return lines;
}

struct reader {
    struct evidence evidence;
    struct strings shown;
    struct strings everything;
    struct findings findings;
};

static void on_output(void *context, const char *bytes, size_t size)
{
    struct reader *reader = context;

    strings_add(memory, &reader->shown, arena_copy(memory, bytes, size));
    strings_add(memory, &reader->everything, arena_copy(memory, bytes, size));
}

static void on_frame(void *context, const struct frame *frame)
{
    struct reader *reader = context;

    strings_add(memory, &reader->everything, arena_copy(memory, frame->bytes, frame->size));
    evidence_add(&reader->evidence, frame);
}

/* Feeds the log in pieces of random size. */
static enum verdict judge(const struct strings *lines, uint64_t seed, struct reader *reader)
{
    static struct catalog catalog;
    const char *log = strings_join(memory, lines, "");
    const struct job job = {.nodes = number_of(NODES)};
    struct facts facts = {.job = &job, .verify = true, .gpus = 1, .steps = steps, .step_count = COUNT_OF(steps)};
    struct frame_scanner scanner = {.nonce = NONCE, .output = on_output, .frame = on_frame, .context = reader};

    if (!catalog.causes.count)
        catalog = load_catalog();
    *reader = (struct reader){evidence_begin(memory, &catalog, &facts, 1),
                              .findings = {.arena = memory, .catalog = &catalog}};
    for (size_t at = 0, size = strlen(log); at < size;) {
        size_t wanted = 1 + random_below(&seed, seed % 2 ? 30 : 20000);
        size_t piece = MIN(wanted, size - at);

        frames_feed(&scanner, arena_copy(memory, log + at, piece), piece);
        at += piece;
    }
    frames_flush(&scanner);
    evidence_end(&reader->evidence);
    assert_string_equal(strings_join(memory, &reader->everything, ""), log);
    return diagnose_attempt(&facts, &reader->findings).verdict;
}

TEST(order_repeats_and_output_between_change_nothing)
{
    static const char *const noise[] = {"50%\r", "a line\n", "@", "@rocready ", "@rocready 0123456789abcde", "\033[0m"};

    for (uint64_t round = 0; round < 200; round++) {
        struct strings frames = passing_log(NONCE, 1);
        struct strings lines = {0};
        struct strings output = {0};
        struct reader reader;
        uint64_t seed = round;

        for (size_t left = frames.count; left;) {
            size_t chosen = random_below(&seed, left);

            strings_add(memory, &lines, frames.items[chosen]);
            strings_add(memory, &lines, noise[random_below(&seed, COUNT_OF(noise))]);
            strings_add(memory, &output, lines.items[lines.count - 1]);
            if (random_below(&seed, 3))
                frames.items[chosen] = frames.items[--left];
        }
        assert_int_equal(judge(&lines, seed, &reader), VERDICT_PASS);
        assert_string_equal(strings_join(memory, &reader.shown, ""), strings_join(memory, &output, ""));
    }
}

TEST(any_line_lost_torn_or_altered_is_unknown_until_it_is_repeated)
{
    struct reader reader;

    for (size_t victim = 0; victim < passing_log(NONCE, 1).count; victim++) {
        const char *whole = passing_log(NONCE, 1).items[victim];
        char *altered = arena_strdup(memory, whole);
        const char *damaged[] = {"", arena_copy(memory, whole, strlen(whole) - 3), altered};

        altered[strlen(altered) - 3] ^= 1;
        for (size_t i = 0; i < COUNT_OF(damaged); i++) {
            struct strings lines = passing_log(NONCE, 1);

            lines.items[victim] = damaged[i];
            assert_int_equal(judge(&lines, victim, &reader), VERDICT_UNKNOWN);
            assert_text(reader.findings.items[0]->cause, "evidence-missing");
            strings_add(memory, &lines, whole);
            assert_int_equal(judge(&lines, victim, &reader), VERDICT_PASS);
        }
    }
}

TEST(another_runs_or_attempts_evidence_is_none)
{
    struct strings foreign = passing_log("fedcba9876543210", 1);
    struct strings earlier = passing_log(NONCE, 2);
    struct reader reader;

    assert_int_equal(judge(&foreign, 0, &reader), VERDICT_UNKNOWN);
    assert_string_equal(strings_join(memory, &reader.shown, ""), strings_join(memory, &foreign, ""));
    assert_int_equal(judge(&earlier, 0, &reader), VERDICT_UNKNOWN);
}

TEST(a_tag_on_an_endless_line_is_not_held)
{
    struct strings lines = passing_log(NONCE, 1);
    struct reader reader;

    strings_add(memory, &lines, arena_printf(memory, "@rocready " NONCE " %0100000d", 0));
    assert_int_equal(judge(&lines, 1, &reader), VERDICT_PASS);
    assert_int_equal(strlen(strings_join(memory, &reader.shown, "")), 100000);
}

/* Node 1 says this first, and then all that a passing node says. */
static enum verdict judge_with(int number, const char *message, struct reader *reader)
{
    struct strings lines = {0};
    struct strings rest = passing_log(NONCE, 1);

    add_message(&lines, NONCE, 1, 1, number, message);
    strings_extend(memory, &lines, &rest);
    return judge(&lines, 0, reader);
}

TEST(only_a_rocm_build_and_every_planned_step_pass)
{
    struct reader reader;

    assert_int_equal(judge_with(0, "{\"type\":\"torch\",\"version\":\"2.9\",\"cuda\":\"12.8\"}", &reader),
                     VERDICT_FAIL);
    assert_text(reader.findings.items[0]->cause, "wrong-torch-build");
    assert_text(reader.findings.items[0]->evidence.items[1], "on node 1");
    assert_int_equal(judge_with(1, "{\"type\":\"gpu\",\"index\":0,\"steps\":[" STEP("device") "]}", &reader),
                     VERDICT_UNKNOWN);
    assert_int_equal(judge_with(1, "{\"type\":\"gpu\",\"index\":0,\"steps\":[{\"outcome\":\"new\"}]}", &reader),
                     VERDICT_FAIL);
    assert_int_equal(judge_with(9, "{\"type\":\"gpu\",\"index\":7}", &reader), VERDICT_PASS);
    assert_int_equal(judge_with(9, "{\"type\":\"node\",\"files\":\"!\"}", &reader), VERDICT_PASS);
}

TEST(a_nodes_later_ending_stands_whenever_it_arrives)
{
    struct reader reader;

    assert_int_equal(judge_with(9, "{\"type\":\"end\",\"reason\":\"lost\",\"nodes\":[0],\"status\":0}", &reader),
                     VERDICT_FAIL);
    assert_text(reader.findings.items[0]->summary, "node 0 was lost");
}

RUN_TESTS(CASE(order_repeats_and_output_between_change_nothing),
          CASE(any_line_lost_torn_or_altered_is_unknown_until_it_is_repeated),
          CASE(another_runs_or_attempts_evidence_is_none), CASE(a_tag_on_an_endless_line_is_not_held),
          CASE(only_a_rocm_build_and_every_planned_step_pass), CASE(a_nodes_later_ending_stands_whenever_it_arrives))
