#include "platform/salad/life.h"

#include "base/clock.h"
#include "base/json.h"
#include "platform/salad/claims.h"
#include "platform/salad/pace.h"

#include <string.h>
#include <sys/param.h>

enum {
    /* How long deleting is tried by someone in a hurry, or after the service has been silent already. */
    HURRIED_POLLS = 6,
    MOST_LAST_PAGES = 300,
    MOST_LAST_FAILURES = 4,
    /* Of `log_delay`, how long the last words of an instance that went away are waited for. */
    LAST_WORDS_SHARE = 4,
};

static const struct salad_step step_delete;
static const struct salad_step step_confirm;
static const struct salad_step step_last_lines;

/* The log outlives the group, so it is read to its end when that costs nothing any more. */
static void read_last_lines(struct submission *life)
{
    int64_t settling = life->stop_requested ? 0 : life->account->settings.poll_interval.value;

    life->gone_at = clock_ms();
    life_next(life, life->started_at && !life->hurried ? &step_last_lines : NULL,
              MAX(life->left_at + settling - clock_ms(), 0));
}

void leaving_begin(struct submission *life, const struct incident *failure)
{
    struct arena *arena = life->arena;

    if (life->left_at)
        return;
    life->left_at = clock_ms();
    if (failure)
        life->failure = (struct incident){failure->cause, arena_strdup(arena, failure->summary),
                                          arena_strdup(arena, failure->detail), failure->fix, false};

    /* Only its deletion stops a job that has not ended. */
    life->kept = life->launch->keep && !failure && !life->interrupted && life_testimony(life) != TESTIMONY_OPEN;
    if (life->may_exist && !life->kept)
        life_next(life, &step_delete, 0);
    else
        read_last_lines(life);
}

void leaving_check_patience(struct submission *life)
{
    const struct salad_settings *settings = &life->account->settings;
    int64_t patience = settings->silence_timeout.value;

    if (life->hurried || text_equal(life->failure.cause, "salad-unreachable"))
        patience = MIN(patience, HURRIED_POLLS * settings->poll_interval.value);
    if (life->gone_at ? life->hurried : life->deletes > 1 && clock_ms() - life->left_at > patience)
        life_next(life, NULL, 0);
}

static struct salad_call call_delete(struct submission *life, struct arena *arena)
{
    life->deletes++;
    return life_call(life, arena, "DELETE", "", NULL);
}

static void on_delete(struct submission *life, UNUSED struct arena *arena, const struct salad_reply *reply)
{
    if (reply->outcome != SALAD_TROUBLE)
        life_next(life, &step_confirm, pace_after_trouble(life->account, life->deletes));
}

static struct salad_call call_confirm(struct submission *life, struct arena *arena)
{
    return life_call(life, arena, "GET", "", "current_state");
}

/* A delete may be accepted and yet not happen. */
static void on_confirm(struct submission *life, UNUSED struct arena *arena, const struct salad_reply *reply)
{
    if (reply->outcome != SALAD_ABSENT) {
        life_next(life, &step_delete, 0);
        return;
    }
    life_meter(life);
    life->billing = life->may_exist = false;
    life->unconfirmed = !life->was_seen;
    read_last_lines(life);
}

/* First what has not been read at all, and then a sweep for what came late. */
static struct salad_call call_last_lines(struct submission *life, UNUSED struct arena *arena)
{
    life_set_body(life, pages_request(&life->pages, timestamp_now_ms(), life->caught_up));
    return (struct salad_call){"POST", "/log-entries", life->body, "items"};
}

static bool awaits_last_words(const struct submission *life)
{
    enum testimony enough = life->last_event ? TESTIMONY_ENDED : TESTIMONY_WHOLE;

    return life->interrupted && life_testimony(life) < enough && !life->stop_requested &&
           clock_ms() - life->left_at < life->account->settings.log_delay.value / LAST_WORDS_SHARE;
}

static void on_last_lines(struct submission *life, UNUSED struct arena *arena, const struct salad_reply *reply)
{
    if (reply->outcome != SALAD_DONE) {
        if (life->failures >= MOST_LAST_FAILURES)
            life_next(life, NULL, 0);
        return;
    }

    bool whole_sweep = life->pages.sweeping && (life->caught_up || life->pages.count == 0);
    bool more = following_read(life, reply);
    life->caught_up |= !more;
    if (++life->last_pages >= MOST_LAST_PAGES || (!more && whole_sweep && !awaits_last_words(life)))
        life_next(life, NULL, 0);
    else if (more || !whole_sweep)
        life_next(life, &step_last_lines, 0);
    else
        life_poll(life, &step_last_lines, false);
}

static const struct salad_step step_delete = {call_delete, on_delete, .urgent = true};
static const struct salad_step step_confirm = {call_confirm, on_confirm, .urgent = true};
static const struct salad_step step_last_lines = {call_last_lines, .answered = on_last_lines};

/* What an event's words mean. A row without a cause is left to the log's own account. */
static const struct {
    const char *words;
    struct incident incident;
} interruptions[] = {
    {"Out of System Memory",
     {"host-out-of-memory", "the container ran out of memory", .fix = "Raise `resources.memory`."}},
    {"Disk Space Exceeded", {"instance-disk-full", .summary = "the container used more disk than it asked for"}},
    {"StartFailure",
     {"launch-failed", "the container could not start",
      .fix = "The image must be for amd64, with python3 on its PATH."}},
    {"Exited", {.summary = "the container exited before the job had ended"}},
    {"", {"instance-interrupted", .summary = "the instance was taken away before the job had ended"}},
};

static const char *report_interruption(const struct submission *life)
{
    size_t row = 0;

    while (!strcasestr(text_or(life->last_event, ""), interruptions[row].words))
        row++;

    struct incident incident = interruptions[row].incident;
    incident.detail = life->last_event;
    if (!incident.cause)
        return arena_printf(life->arena, "%s (%s)", incident.summary, incident.detail);
    observer_tell(&life->observer, incident);
    return NULL;
}

static void report_bill(struct submission *life)
{
    struct arena *arena = life->arena;
    const struct offer *offer = life->plan->rental.offer;
    struct number cost = life_meter(life);
    const char *price = offer && offer->price.known ? format_money(arena, offer->price.value) : "money";

    if (life->kept)
        life_warn(life, "group-kept",
                  arena_printf(arena, "the container group %s is kept, and costs %s an hour until `rocready rm %s`",
                               life->name, price, life->launch->id),
                  NULL);
    else if (life->may_exist)
        life_warn(life, "orphan",
                  arena_printf(arena, "the container group %s could not be deleted, and may go on costing %s an hour",
                               life->name, price),
                  life->failures ? life->trouble : "SaladCloud accepted each delete, and still has the group");
    else if (life->was_seen)
        observer_note(&life->observer, "deleted the container group %s%s%s", life->name,
                      cost.known ? "; the run has cost about " : "", cost.known ? format_money(arena, cost.value) : "");
}

static void settle_claim(struct submission *life)
{
    const char *state = life->was_seen ? "deleted" : "not-created";

    if (life->kept)
        claim_mark(life->claim, "kept");
    /* A create that nobody answered may yet take effect, so its claim is left for a later command. */
    if (life->claim >= 0 && !life->may_exist && !life->unconfirmed)
        claim_drop(life->account, life->name);
    fd_close(&life->claim);
    json_put_text(life->launch->deployment, "group_state", life->kept ? "kept" : life->may_exist ? "orphaned" : state);
    life_save(life);
}

const char *leaving_finish(struct submission *life)
{
    const char *problem = NULL;
    bool had_ended = life->interrupted && life_testimony(life) == TESTIMONY_WHOLE;

    if (life->interrupted && !had_ended && (life->last_event || !life->failure.cause))
        problem = report_interruption(life);
    else if (life->failure.cause && !had_ended)
        observer_tell(&life->observer, life->failure);
    if (life->pages.overflowed)
        life_warn(life, "log-gaps", "lines may be missing where over 100 were printed in one millisecond", NULL);
    if (life->machine && life->gone_at && !life->caught_up && !life->hurried)
        life_warn(life, "log-gaps", "the end of the log was not read",
                  life->failures ? life->trouble : "it is too long");
    report_bill(life);
    settle_claim(life);
    return problem;
}
