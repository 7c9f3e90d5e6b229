#include "base/clock.h"
#include "base/json.h"
#include "diagnose/offer.h"
#include "platform/salad/pace.h"
#include "platform/salad/pages.h"

#include "unit.h"

#include <stdlib.h>

enum { LINES = 3000, START = 1000000000, DELAY = 120000 };

/* A log whose lines are in the order of their times. */
struct service {
    int64_t time[LINES];
    int64_t arrival[LINES];
    int taken[LINES];
    int requests;
};

static enum taking count_line(void *context, UNUSED const json_t *item, const char *text)
{
    ((struct service *)context)->taken[parse_number(text, 10).value]++;
    return ITEM_OUTPUT;
}

static void read_pass(struct service *service, struct pages *pages, int64_t now, bool sweep)
{
    for (bool more = true; more; service->requests++) {
        cleanup_arena struct arena arena = {0};
        json_auto_t *request = pages_request(pages, now, sweep);
        json_auto_t *items = json_array();
        int64_t from = timestamp_parse(json_text_at(request, "start_time")).value;
        int64_t to = timestamp_parse(json_text_at(request, "end_time")).value;

        assert_true(from < to);
        for (int i = 0; i < LINES && json_array_size(items) < 100; i++)
            if (service->arrival[i] <= now && service->time[i] >= from && service->time[i] < to)
                json_array_append_new(items, json_pack("{ss ss}", "time", timestamp_of(&arena, service->time[i]),
                                                       "text_log", arena_printf(&arena, "%d", i)));
        more = pages_read(pages, items, now, &(struct item_taker){count_line, service});
    }
}

TEST(each_line_is_read_once_however_late)
{
    struct service *service = ARENA_NEW(memory, struct service);
    struct pages pages = pages_begin("p", "g", START, DELAY);
    uint64_t seed = 1;
    int64_t now = START;

    for (int i = 0; i < LINES; i++) {
        service->time[i] = START + i * 200;
        service->arrival[i] = service->time[i] + (int64_t)random_below(&seed, i % 10 ? 1000 : DELAY);
    }
    for (; now < service->time[LINES - 1] + 3LL * DELAY; now += 5000)
        read_pass(service, &pages, now, false);
    for (int i = 0; i < LINES; i++)
        assert_int_equal(service->taken[i], 1);
    assert_false(pages.overflowed);

    /* A quiet job costs one request a pass, and no memory. */
    service->requests = 0;
    read_pass(service, &pages, now, true);
    assert_int_equal(service->requests, 1);
    assert_int_equal(json_object_size(pages.seen), 0);
    pages_end(&pages);
}

TEST(a_crowded_millisecond_is_reported_and_passed)
{
    struct service *service = ARENA_NEW(memory, struct service);
    struct pages pages = pages_begin("p", "g", START, DELAY);

    for (int i = 0; i < LINES; i++)
        service->time[i] = START + (i >= 500 && i < 650 ? 500 : i);
    read_pass(service, &pages, START + LINES, false);
    read_pass(service, &pages, START + LINES, true);
    for (int i = 0; i < LINES; i++)
        assert_int_equal(service->taken[i], i < 600 || i >= 650);
    assert_true(pages.overflowed);
    pages_end(&pages);
}

TEST(companions_share_under_a_quarter_of_the_limit)
{
    char folder[] = "/tmp/rocready-pace-XXXXXX";
    struct salad_account account = {.folder = mkdtemp(folder), .companions = 10};
    struct error err;
    int turns = 0;

    assert_int_equal(salad_settings_read(memory, NULL, &account.settings, &err), 0);
    while (!pace_take_turn(&account, false))
        turns++;
    assert_int_equal(turns, 49);
    while (!pace_take_turn(&account, true))
        turns++;
    assert_int_equal(turns, 59);
    assert_true(pace_quickest(&account) > 10000);

    account.companions = 1;
    assert_int_equal(pace_take_turn(&account, false), 0);
    assert_int_equal(folder_remove(folder, &err), 0);
}

TEST(a_class_s_name_gives_its_product)
{
    struct catalog catalog = load_catalog();

    assert_text(product_named_in(memory, &catalog, "AMD RX 7900 XT (20 GB)").model, "RX 7900 XT");
    assert_text(product_named_in(memory, &catalog, "AMD Radeon RX 9070 XT").model, "RX 9070 XT");
    assert_text(product_named_in(memory, &catalog, "RX 9060 XT").gfx, "gfx1200");
    assert_null(product_named_in(memory, &catalog, "AMD Radeon Graphics").model);
    assert_null(product_named_in(memory, &catalog, "RTX 4090 (24 GB)").model);
}

TEST(money_is_read_and_written)
{
    assert_int_equal(parse_money("$2.50").value, 2500000);
    assert_false(parse_money("-1").known || parse_money("").known || parse_money("1,50").known);
    assert_text(format_money(memory, 2500000), "$2.50");
    assert_text(format_money(memory, 300000), "$0.30");
    assert_text(format_money(memory, 84000), "$0.084");
    assert_text(format_money(memory, 12), "$0.000012");
}

RUN_TESTS(CASE(each_line_is_read_once_however_late), CASE(a_crowded_millisecond_is_reported_and_passed),
          CASE(companions_share_under_a_quarter_of_the_limit), CASE(a_class_s_name_gives_its_product),
          CASE(money_is_read_and_written))
