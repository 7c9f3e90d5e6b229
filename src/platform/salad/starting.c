#include "platform/salad/life.h"

#include "base/clock.h"
#include "base/json.h"
#include "platform/salad/claims.h"

#include <string.h>

/* Just after a change, the service may still answer as it did before. */
enum { MOST_NAMES = 3, MOST_ABSENCES = 3, STALE_POLLS = 6 };

static const struct salad_step step_find;
static const struct salad_step step_start;

int starting_claim(struct submission *life, struct error *err)
{
    const struct offer *offer = life->plan->rental.offer;
    const char *name = salad_group_name(life->arena, life->launch, life->attempt.number, life->names_tried++);
    struct claim claim = {.group = name, .run = life->launch->id, .price = offer ? offer->price : (struct number){0}};

    life_set_body(life, salad_group_body(life->launch, &life->attempt, name, err));
    if (!life->body || (life->claim = claim_make(life->arena, life->account, &claim, err)) < 0)
        return -1;
    life->name = name;
    pages_end(&life->pages);
    life->pages =
        pages_begin(life->account->project, name, timestamp_now_ms(), life->account->settings.log_delay.value);
    json_put_text(life->launch->deployment, "group", name);
    json_put_text(life->launch->deployment, "group_state", "requested");
    json_put(life->launch->deployment, "machines", json_array());
    life_save(life);
    return 0;
}

static struct incident overdue(const struct submission *life, struct arena *arena, const char *limit)
{
    const struct offer *offer = life->plan->rental.offer;

    if (life->stage == STAGE_CREATING)
        return (struct incident){"salad-unreachable",
                                 arena_printf(arena, "the group could not be created in %s", limit),
                                 .detail = life->trouble};
    if (life->stage == STAGE_ALLOCATING)
        return (struct incident){"no-capacity", .summary = arena_printf(arena, "no %smachine of %s came free in %s",
                                                                        life->unwanted.count ? "other " : "",
                                                                        offer ? offer->name : "this size", limit)};
    return (struct incident){"image-pull",
                             arena_printf(arena, "%s was still fetching the image after %s",
                                          life->stage == STAGE_PENDING ? "SaladCloud" : "the machine", limit),
                             .fix = "The wait is free, and a large image can take hours: raise salad.image_timeout."};
}

bool starting_wait(struct submission *life, enum stage stage)
{
    cleanup_arena struct arena arena = {0};
    const struct salad_settings *settings = &life->account->settings;
    const int64_t limits[] = {
        [STAGE_CREATING] = settings->silence_timeout.value,
        [STAGE_PENDING] = settings->image_timeout.value,
        [STAGE_ALLOCATING] = settings->allocation_timeout.value,
        [STAGE_DOWNLOADING] = settings->image_timeout.value,
    };
    int64_t now = clock_ms();

    life->waited[life->stage] += now - life->staged_at;
    life->staged_at = now;
    life->stage = stage;
    if (life->waited[stage] <= limits[stage])
        return true;

    struct incident failure = overdue(life, &arena, format_duration(&arena, limits[stage]));
    leaving_begin(life, &failure);
    return false;
}

static void give_up_refused(struct submission *life, const struct salad_reply *reply, const char *summary)
{
    struct incident failure = {"salad-refused", summary, .detail = reply->problem};

    if (reply->type && strstr(reply->type, "quota_exceeded"))
        failure.cause = "replica-quota";
    else if (text_equal(reply->type, "no_credits_available"))
        failure.cause = "no-credits";
    else if (reply->outcome == SALAD_ABSENT && !life->was_seen)
        failure.fix = "Check the name of the project, in salad.project or SALAD_PROJECT.";
    leaving_begin(life, &failure);
}

static void note_creation(struct submission *life, struct arena *arena, const json_t *group)
{
    const struct offer *offer = life->plan->rental.offer;
    const char *price = offer && offer->price.known ? format_money(arena, offer->price.value) : "an unknown price";

    life->was_seen = true;
    life->absences = 0;
    life->stage = STAGE_PENDING;
    life->staged_at = clock_ms();
    claim_mark(life->claim, "seen");
    json_put_text(life->launch->deployment, "group_id", json_text_at(group, "id"));
    json_put_text(life->launch->deployment, "group_state", "created");
    life_save(life);
    observer_note(&life->observer, "created the container group %s: %s at %s an hour, %s priority", life->name,
                  offer ? offer->name : "no GPU", price, life->account->settings.priority);
    observer_note(&life->observer,
                  "if this machine sleeps or goes offline, that cost goes on until the group is deleted");
    life_poll(life, &step_group, true);
}

/* The group of that name is somebody else's, or was. */
static void take_another_name(struct submission *life)
{
    struct error err;

    claim_drop(life->account, life->name);
    fd_close(&life->claim);
    if (starting_claim(life, &err) < 0)
        leaving_begin(life, &(struct incident){"launch-failed", "the job could not be started", .detail = err.message});
    else
        life_next(life, &step_create, 0);
}

static struct salad_call call_create(struct submission *life, struct arena *arena)
{
    life->may_exist = true;
    return (struct salad_call){"POST", salad_group_path(arena, life->account, NULL, ""), life->body, "name"};
}

/* Only ever under the same name, so however many of the requests arrive, there is one group. */
static void on_create(struct submission *life, struct arena *arena, const struct salad_reply *reply)
{
    bool conflict = text_equal(reply->type, "name_conflict");

    life->in_doubt |= reply->uncertain;
    life->may_exist = life->in_doubt || reply->outcome == SALAD_DONE;
    if (reply->outcome == SALAD_DONE)
        note_creation(life, arena, reply->json);
    else if (reply->uncertain || (conflict && life->in_doubt && life->absences++ < MOST_ABSENCES))
        life_poll(life, &step_find, false);
    else if (conflict && !life->in_doubt && life->names_tried < MOST_NAMES)
        take_another_name(life);
    else if (reply->outcome != SALAD_TROUBLE)
        give_up_refused(life, reply, "SaladCloud refused to create the container group");
}

static struct salad_call call_group(struct submission *life, struct arena *arena)
{
    return life_call(life, arena, "GET", "", "current_state");
}

static void on_find(struct submission *life, struct arena *arena, const struct salad_reply *reply)
{
    if (reply->outcome == SALAD_DONE)
        note_creation(life, arena, reply->json);
    else if (reply->outcome == SALAD_ABSENT && starting_wait(life, STAGE_CREATING))
        life_poll(life, &step_create, false);
}

/* The instance whose run is judged has gone. Its log may yet show that the job had ended. */
static void lose_instance(struct submission *life, const char *how, const char *description)
{
    life->interrupted = true;
    leaving_begin(life, how ? &(struct incident){"group-stopped", how, .detail = description} : NULL);
}

static bool is_under_way(const char *status)
{
    return text_equal(status, "deploying") || text_equal(status, "running");
}

static void await_instance(struct submission *life, struct arena *arena, const char *status, const char *description)
{
    bool over = text_equal(status, "failed") || text_equal(status, "succeeded");
    int64_t stale_for = STALE_POLLS * life->account->settings.poll_interval.value;

    if (!over && !life->started_at && !starting_wait(life, STAGE_PENDING))
        return;
    if (over && life->started_at && ++life->absences < MOST_ABSENCES) {
        life_poll(life, &step_logs, false); /* a container may have come and gone between two looks */
    } else if (over) {
        const char *summary = arena_printf(arena, "SaladCloud could not run the image %s", life->plan->image);
        leaving_begin(life, &(struct incident){"image-pull", summary, .detail = description});
    } else if (text_equal(status, "pending") && !life->started_at) {
        life_poll(life, &step_group, false);
    } else if (life->started_at ? text_equal(status, "stopped") && clock_ms() - life->started_at > stale_for
                                : !is_under_way(status)) {
        life_next(life, &step_start, 0);
    } else {
        life->started_at = life->started_at ? life->started_at : clock_ms();
        life_poll(life, &step_instances, false);
    }
}

static void on_group(struct submission *life, struct arena *arena, const struct salad_reply *reply)
{
    const json_t *state = json_object_get(reply->json, "current_state");
    const char *status = json_text_at(state, "status");
    const char *description = salad_quote(arena, life->account, json_text_at(state, "description"));
    const char *hash = json_text_at(json_object_get(reply->json, "container"), "hash");

    if (reply->outcome == SALAD_ABSENT && ++life->absences >= MOST_ABSENCES)
        lose_instance(life, "the container group was deleted, not by rocready", NULL);
    else if (reply->outcome == SALAD_TROUBLE && life->machine && !life->absence_tells)
        life_poll(life, &step_logs, false);
    if (reply->outcome != SALAD_DONE)
        return;
    if (hash)
        json_put_text(life->launch->deployment, "image_hash", salad_quote(arena, life->account, hash));
    if (!life->machine)
        await_instance(life, arena, status, description);
    else if (!life->absence_tells && is_under_way(status))
        life_poll(life, &step_logs, false);
    else
        lose_instance(life, text_equal(status, "stopped") ? "the container group was stopped, not by rocready" : NULL,
                      description);
}

static struct salad_call call_start(struct submission *life, struct arena *arena)
{
    life->looked_at = clock_ms();
    return life_call(life, arena, "POST", "/start", NULL);
}

static void on_start(struct submission *life, UNUSED struct arena *arena, const struct salad_reply *reply)
{
    if (reply->outcome == SALAD_DONE) {
        if (!life->started_at)
            observer_note(&life->observer, "started; waiting for a machine");
        life->started_at = life->read_at = clock_ms();
        life_poll(life, &step_instances, true);
    } else if (reply->outcome != SALAD_REFUSED || text_starts(reply->type, "cannot_start") ||
               text_equal(reply->type, "pending_update_in_progress")) {
        /* The group's status tells whether to ask again. */
        if (starting_wait(life, STAGE_PENDING))
            life_poll(life, &step_group, false);
    } else {
        give_up_refused(life, reply, "SaladCloud refused to start the container group");
    }
}

const struct salad_step step_create = {call_create, .answered = on_create};
static const struct salad_step step_find = {call_group, .answered = on_find};
const struct salad_step step_group = {call_group, .answered = on_group};
static const struct salad_step step_start = {call_start, .answered = on_start};
