/* Reading a group's log and its System Events, until they show that the job has ended. */
#include "platform/salad/life.h"

#include "base/clock.h"
#include "base/json.h"
#include "platform/salad/pace.h"

#include <string.h>
#include <sys/param.h>

enum {
    MOST_EVENTS = 200,
    PAGES_BETWEEN_LOOKS = 8,
    /* While lines come, the log is read this many times as often as it is otherwise. */
    LIVELY_SHARE = 5,
};

static const struct salad_step step_evidence;

static void record_event(struct submission *life, const json_t *item, const char *machine, const char *text)
{
    json_t *events = json_object_get(life->launch->deployment, "events");
    cleanup_arena struct arena arena = {0};
    struct number time = timestamp_parse(json_text_at(item, "time"));
    json_t *event =
        json_pack("{ss? ss?}", "time", time.known ? timestamp_of(&arena, time.value) : NULL, "machine", machine);

    json_put_text(event, "text", text);
    json_array_append_new(events, event);
    if (json_array_size(events) > MOST_EVENTS)
        json_array_remove(events, MOST_EVENTS / 2);
}

/* Without a label, an item is the judged machine's only if the group has been on no other. */
static const char *machine_of(const struct submission *life, const json_t *labels)
{
    return text_or(salad_id_at(labels, "machine_id"), life->instance ? NULL : life->machine);
}

/* Nothing says what form an event takes, so one that has none of these keys is kept whole. */
static const char *event_words(const json_t *item, const char *whole)
{
    const json_t *parsed = json_object_get(item, "json_log");

    return text_or(json_text_at(parsed, "event_name"), text_or(json_text_at(parsed, "message"), whole));
}

static enum taking take_event(struct submission *life, const json_t *item, const json_t *labels, const char *said)
{
    cleanup_arena struct arena arena = {0};
    const char *machine = machine_of(life, labels);
    const char *text = salad_quote(&arena, life->account, event_words(item, said));
    bool died =
        strcasestr(text, "Exited") || strcasestr(text, "StartFailure") || strcasestr(text, "Disk Space Exceeded");
    bool gone = died || strcasestr(text, "Interrupted") || strcasestr(text, "Reallocated");

    record_event(life, item, salad_id_at(labels, "machine_id"), text);
    /* It would die on one machine after another. */
    if (died && machine && !life->machine && !life->left_at && !strings_contain(&life->unwanted, machine))
        life_choose_machine(life, machine, salad_id_at(labels, "instance_id"));
    if (gone && life->machine && text_equal(machine, life->machine) && !life->last_event &&
        (life->interrupted || !life->left_at)) {
        life->last_event = arena_strdup(life->arena, text);
        life->absence_tells |= !died;
        observer_note(&life->observer, "SaladCloud says: %s", text);
    }
    return ITEM_TAKEN;
}

static enum taking take_item(void *context, const json_t *item, const char *text)
{
    struct submission *life = context;
    const json_t *resource = json_object_get(item, "resource");
    const json_t *labels = json_object_get(resource, "labels");
    const char *machine = machine_of(life, labels);

    if (!text_equal(json_text_at(resource, "type"), "container"))
        return take_event(life, item, labels, text);
    if (machine && strings_contain(&life->unwanted, machine))
        return ITEM_TAKEN;
    /* A late line does not show whether its machine came before a reallocation or after it. */
    if (!life->machine && (!machine || life->launch->reallocate || life->left_at))
        return ITEM_DEFERRED;
    if (!life->machine)
        life_choose_machine(life, machine, salad_id_at(labels, "instance_id"));
    if (!text_equal(machine, life->machine))
        return ITEM_TAKEN;

    life->heard_at = clock_ms();
    life->observer.log(life->observer.context, 0, text, strlen(text) - text_ends(text, "\n"));
    life->observer.log(life->observer.context, 0, "\n", 1);
    return ITEM_OUTPUT;
}

bool following_read(struct submission *life, const struct salad_reply *reply)
{
    life->read_at = clock_ms();
    return pages_read(&life->pages, json_object_get(reply->json, "items"), timestamp_now_ms(),
                      &(struct item_taker){take_item, life});
}

/* A container that was restarted says again how the job ended, and a lingering probe repeats what was lost. */
static bool has_ended(struct submission *life)
{
    enum testimony testimony = life_testimony(life);

    if (!life->ending_at && (testimony != TESTIMONY_OPEN || life->last_event))
        life->ending_at = clock_ms();
    if (testimony != TESTIMONY_WHOLE &&
        (!life->ending_at || clock_ms() - life->ending_at < life->account->settings.log_delay.value))
        return false;
    life->interrupted = testimony != TESTIMONY_WHOLE && life->last_event;
    leaving_begin(life, NULL);
    return true;
}

static struct salad_call call_logs(struct submission *life, UNUSED struct arena *arena)
{
    life_set_body(life, pages_request(&life->pages, timestamp_now_ms(), false));
    return (struct salad_call){"POST", "/log-entries", life->body, "items"};
}

static void on_logs(struct submission *life, UNUSED struct arena *arena, const struct salad_reply *reply)
{
    int64_t heard_at = life->heard_at;

    if (reply->status == 400 && pages_reword(&life->pages))
        life_next(life, &step_logs, 0);
    else if (reply->status == 400)
        leaving_begin(life,
                      &(struct incident){"salad-refused", "SaladCloud refused to give the log, which has the result",
                                         .detail = reply->problem});
    /* A page that cannot be had must hide neither the job's end nor the instance's. */
    else if (reply->outcome != SALAD_DONE && life->failures > 0 && reply->status != 429)
        life_poll(life, &step_evidence, false);
    if (reply->outcome != SALAD_DONE)
        return;

    bool more = following_read(life, reply);
    if (has_ended(life))
        return;
    if (more && life->pages.count % PAGES_BETWEEN_LOOKS == 0) {
        life_next(life, &step_evidence, 0);
    } else if (more) {
        life_next(life, &step_logs, life->account->companions > 1 ? pace_quickest(life->account) : 0);
    } else {
        if (life->heard_at != heard_at)
            life->idle_pause = MIN(life->idle_pause, life->account->settings.poll_interval.value / LIVELY_SHARE);
        life_poll(life, !life->machine || life_is_due(life, life->looked_at) ? &step_instances : &step_logs, false);
    }
}

static struct salad_call call_evidence(struct submission *life, UNUSED struct arena *arena)
{
    life_set_body(life, pages_request_evidence(&life->pages, timestamp_now_ms()));
    return (struct salad_call){"POST", "/log-entries", life->body, "items"};
}

static void on_evidence(struct submission *life, UNUSED struct arena *arena, const struct salad_reply *reply)
{
    pages_read_evidence(&life->pages, json_object_get(reply->json, "items"), &(struct item_taker){take_item, life});
    if (!has_ended(life))
        life_next(life, life_is_due(life, life->looked_at) ? &step_instances : &step_logs,
                  life->failures ? life->idle_pause : 0);
}

const struct salad_step step_logs = {call_logs, .answered = on_logs};
static const struct salad_step step_evidence = {call_evidence, .answered = on_evidence};
