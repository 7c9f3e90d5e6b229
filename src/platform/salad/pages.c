#include "platform/salad/pages.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/json.h"

#include <sys/param.h>

enum {
    PAGE_SIZE = 100,
    /* So many lines fit a page, with room for those that are new. */
    MOST_OF_A_PAGE = 75,
    MOST_SEEN = 100000,
    DIGEST_DIGITS = 16,
    /* How far another machine's clock may be behind, and ahead. */
    BEHIND_MS = 24 * 3600 * 1000,
    AHEAD_MS = 60 * 1000,
};

#define OUTPUT "resource.type = \"container\""

/* What comes before the group's labels. The last gives no System Events, but is the service's own example. */
static const char *const wordings[] = {
    "",
    "(" OUTPUT " or resource.type = \"instance_controller\" or resource.type = \"deployment_controller\") and ",
    OUTPUT " and ",
};

struct pages pages_begin(const char *project, const char *group, int64_t now, int64_t delay)
{
    return (struct pages){
        .project = project,
        .group = group,
        .delay = delay,
        .seen = must_have(json_object()),
        .settled = now - BEHIND_MS,
    };
}

void pages_end(struct pages *pages)
{
    json_decref(pages->seen);
    pages->seen = NULL;
}

static json_t *request(const struct pages *pages, const char *terms, int64_t from, int64_t to, const char *order)
{
    cleanup_arena struct arena arena = {0};
    const char *query = arena_printf(
        &arena, "%sresource.labels.project_name = \"%s\" and resource.labels.container_group_name = \"%s\"", terms,
        pages->project, pages->group);

    return must_have(json_pack("{ss ss ss si ss}", "query", query, "start_time", timestamp_of(&arena, from), "end_time",
                               timestamp_of(&arena, to), "page_size", PAGE_SIZE, "sort_order", order));
}

json_t *pages_request(struct pages *pages, int64_t now, bool sweep)
{
    if (pages->count == 0) {
        pages->sweeping =
            sweep || json_object_size(pages->seen) < MOST_OF_A_PAGE || now - pages->swept_at > pages->delay / 2;
        pages->from = pages->sweeping ? pages->settled : MAX(pages->settled, pages->newest);
        pages->to = 0;
        pages->read_before = pages->newest;
        pages->settling = pages->newest ? pages->newest + now - pages->newest_read_at - pages->delay : 0;
    }
    return request(pages, wordings[pages->wording], pages->from,
                   pages->to ? pages->to : MAX(now, pages->from) + AHEAD_MS, "asc");
}

bool pages_reword(struct pages *pages)
{
    if (pages->wording + 1 == COUNT_OF(wordings))
        return false;
    pages->wording++;
    return true;
}

json_t *pages_request_evidence(const struct pages *pages, int64_t now)
{
    return request(pages, OUTPUT " and log contains \"@rocready \" and ", pages->settled,
                   MAX(now, pages->settled) + AHEAD_MS, "desc");
}

static int64_t time_of(const json_t *items, size_t index)
{
    return timestamp_parse(json_text_at(json_array_get(items, index), "time")).value;
}

/* Whatever the service makes of the query, another group's line must not be taken for this one's. */
static bool is_foreign(const struct pages *pages, const json_t *item)
{
    const json_t *labels = json_object_get(json_object_get(item, "resource"), "labels");

    return !text_equal(text_or(json_text_at(labels, "container_group_name"), pages->group), pages->group) ||
           !text_equal(text_or(json_text_at(labels, "project_name"), pages->project), pages->project);
}

/* Returns whether it was new output. */
static bool offer(struct pages *pages, const json_t *items, size_t index, const struct item_taker *taker)
{
    cleanup_arena struct arena arena = {0};
    const json_t *item = json_array_get(items, index);
    const json_t *parsed = json_object_get(item, "json_log");
    const json_t *plain = json_object_get(item, "text_log");
    /* A line that is JSON comes back parsed. */
    const char *text = json_is_object(parsed) && !json_string_length(plain) ? json_to_text(&arena, parsed, 0)
                                                                            : text_or(json_string_value(plain), "");
    json_auto_t *identity = json_pick(item, (const char *[]){"time", "receive_time", "resource", NULL});

    json_put_text(identity, "text", text);

    const char *digest = arena_copy(&arena, digest_json(&arena, identity), DIGEST_DIGITS);
    bool skipped = json_object_get(pages->seen, digest) || is_foreign(pages, item);
    enum taking taking = skipped ? ITEM_DEFERRED : taker->take(taker->context, item, text);
    if (taking != ITEM_DEFERRED)
        json_put(pages->seen, digest, json_integer(time_of(items, index)));
    return taking == ITEM_OUTPUT;
}

static void settle(struct pages *pages, int64_t until)
{
    const char *digest;
    json_t *time;
    void *next;

    pages->settled = MAX(pages->settled, until);
    json_object_foreach_safe(pages->seen, next, digest, time) if (json_integer_value(time) < pages->settled)
        json_object_del(pages->seen, digest);
}

/*
 * The next page starts with the last one's millisecond. A full page is not always the first hundred lines, so a sweep
 * narrows its window until a page has room to spare.
 */
static void turn_full_page(struct pages *pages, const json_t *items)
{
    bool careful = pages->sweeping && pages->from <= pages->read_before;
    int64_t next = time_of(items, careful ? MOST_OF_A_PAGE : PAGE_SIZE - 1);

    if (careful && pages->to != pages->from + 1) {
        pages->to = MAX(pages->to ? MIN(next, pages->to - 1) : next, pages->from + 1);
        return;
    }
    pages->overflowed |= next <= pages->from;
    pages->from = MAX(next, pages->from + 1);
    pages->to = 0;
}

bool pages_read(struct pages *pages, const json_t *items, int64_t now, const struct item_taker *taker)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (offer(pages, items, i, taker) && time_of(items, i) > pages->newest) {
            pages->newest = time_of(items, i);
            pages->newest_read_at = now;
        }
    }
    pages->count++;
    if (json_object_size(pages->seen) > MOST_SEEN)
        settle(pages, pages->from);

    if (json_array_size(items) >= PAGE_SIZE) {
        turn_full_page(pages, items);
    } else if (pages->to) {
        pages->from = pages->to;
        pages->to = 0;
    } else {
        pages->count = 0;
    }
    if (pages->count == 0 && pages->sweeping) {
        pages->swept_at = now;
        settle(pages, pages->settling);
    }
    return pages->count > 0;
}

void pages_read_evidence(struct pages *pages, const json_t *items, const struct item_taker *taker)
{
    for (size_t i = json_array_size(items); i-- > 0;)
        offer(pages, items, i, taker);
}
