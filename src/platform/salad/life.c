#include "platform/salad/life.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/timer.h"
#include "platform/salad/orphans.h"
#include "platform/salad/pace.h"

#include <event2/event.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    WATCHDOG_MS = 200,
    SAVE_MS = 60 * 1000,
    HOUR_MS = 3600 * 1000,
    /* What the probe allows the job's requirements, which `timeout` does not count. */
    INSTALL_MS = 2 * HOUR_MS,
    FAILURES_TO_WARN = 5,
};

void life_next(struct submission *life, const struct salad_step *step, int64_t pause)
{
    life->step = step;
    life->pause = pause;
    life->chosen = true;
}

void life_poll(struct submission *life, const struct salad_step *step, bool changed)
{
    life->idle_pause = changed ? pace_quickest(life->account) : pace_slower(life->account, life->idle_pause);
    life_next(life, step, life->idle_pause);
}

void life_set_body(struct submission *life, json_t *stolen)
{
    json_decref(life->body);
    life->body = stolen;
}

struct salad_call life_call(const struct submission *life, struct arena *arena, const char *method, const char *rest,
                            const char *key)
{
    return (struct salad_call){method, salad_group_path(arena, life->account, life->name, rest), .key = key};
}

void life_warn(const struct submission *life, const char *cause, const char *summary, const char *detail)
{
    observer_tell(&life->observer, (struct incident){cause, summary, detail, .passing = true});
}

enum testimony life_testimony(const struct submission *life)
{
    return life->observer.testimony(life->observer.context);
}

struct number life_meter(struct submission *life)
{
    const struct offer *offer = life->plan->rental.offer;
    int64_t now = timestamp_now_ms();

    if (life->billing)
        life->billed_ms += MAX(now - life->metered_at, 0);
    life->metered_at = now;
    if (!offer || !offer->price.known)
        return (struct number){0};
    return number_of(life->earlier_cost + (int64_t)((double)offer->price.value * (double)life->billed_ms / HOUR_MS));
}

void life_save(struct submission *life)
{
    json_put(life->launch->deployment, "cost", json_from_money(life_meter(life)));
    life->saved_at = clock_ms();
    life->observer.changed(life->observer.context);
}

static void take_answer(struct submission *life, const struct http_answer *answer)
{
    cleanup_arena struct arena arena = {0};
    cleanup_reply struct salad_reply reply = salad_reply_read(&arena, life->account, life->expected, answer);

    life->chosen = false;
    life->step->answered(life, &arena, &reply);
    if (life->chosen && reply.outcome != SALAD_TROUBLE && (reply.outcome != SALAD_REFUSED || reply.status == 400)) {
        life->failures = 0;
        life->answered_at = clock_ms();
        return;
    }

    life->failures++;
    snprintf(life->trouble, sizeof life->trouble, "%s", text_or(reply.problem, "its answer made no sense"));
    if (!life->gone_at || !life->chosen)
        life->pause = MAX(reply.retry_after_ms, pace_after_trouble(life->account, life->failures));
    if (life->failures == FAILURES_TO_WARN && !life->gone_at)
        observer_note(&life->observer, "warning: %s; still trying, and a running instance goes on costing meanwhile",
                      life->trouble);
}

static struct http_request next_request(struct submission *life, struct arena *arena)
{
    struct salad_call call = life->step->call(life, arena);
    struct http_request request = salad_request(arena, life->account, &call);

    life->expected = call.key;
    request.context = life;
    return request;
}

static const char *release(struct submission *life)
{
    const char *problem = leaving_finish(life);

    life_set_body(life, NULL);
    pages_end(&life->pages);
    http_free(&life->http);
    return problem;
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct submission *life = context;

    life->transfer = NULL;
    take_answer(life, answer);
    timer_arm(life->turn, life->step ? life->pause : 0);
}

static void on_turn(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    cleanup_arena struct arena arena = {0};
    struct submission *life = context;
    int64_t wait = life->step ? pace_take_turn(life->account, life->step->urgent) : 0;

    if (!life->step) {
        event_free(life->turn);
        event_free(life->watchdog);
        life->observer.ended(life->observer.context, release(life));
    } else if (wait) {
        timer_arm(life->turn, wait);
    } else {
        struct http_request request = next_request(life, &arena);
        life->transfer = http_start(life->http, &request, on_answer);
    }
}

/* For a step that was chosen between answers. */
static void change_course(struct submission *life)
{
    if (life->transfer)
        http_cancel(life->transfer);
    life->transfer = NULL;
    timer_arm(life->turn, 0);
}

static struct incident limit_passed(struct submission *life, struct arena *arena)
{
    const struct salad_settings *settings = &life->account->settings;
    const struct job *job = life->launch->job;
    int64_t silence = settings->silence_timeout.value;
    int64_t now = clock_ms();
    int64_t running = life->machine ? now - life->running_at : 0;
    struct number cost = life_meter(life);

    if (settings->max_cost.known && cost.value >= settings->max_cost.value && life_testimony(life) == TESTIMONY_OPEN)
        return (struct incident){"max-cost", .summary = arena_printf(arena, "the job was stopped at its max_cost of %s",
                                                                     format_money(arena, settings->max_cost.value))};
    if (life->failures && now - life->answered_at > silence)
        return (struct incident){
            "salad-unreachable",
            arena_printf(arena, "SaladCloud gave no answer for %s", format_duration(arena, silence)),
            .detail = life->trouble};
    /* The probe reports at gaps that grow with the run, whatever the workload prints. */
    if (life->machine && life->answered_at - life->heard_at > MAX(silence, running / 2))
        return (struct incident){"instance-silent",
                                 .summary = arena_printf(arena, "the instance's log had nothing new for %s",
                                                         format_duration(arena, life->answered_at - life->heard_at))};
    if (job->timeout.known && running > job->timeout.value + silence + (job->requirements ? INSTALL_MS : 0))
        return (struct incident){"timeout",
                                 .summary = arena_printf(arena, "the instance ran far past the timeout of %s",
                                                         format_duration(arena, job->timeout.value))};
    return (struct incident){0};
}

static void on_watchdog(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    cleanup_arena struct arena arena = {0};
    struct submission *life = context;
    struct incident failure = life->left_at ? (struct incident){0} : limit_passed(life, &arena);

    life->chosen = false;
    if (failure.cause)
        leaving_begin(life, &failure);
    else if (life->left_at && life->step)
        leaving_check_patience(life);
    if (life->chosen)
        change_course(life);
    if (life->billing && clock_ms() - life->saved_at > SAVE_MS)
        life_save(life);
}

/* One try, so that `--detach` can tell of a refusal. The loop does all that follows, and so can be interrupted. */
static int create_now(struct submission *life, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_http struct http *http = http_new(NULL, err);
    struct http_answer answer = {0};

    if (!http)
        return -1;
    if (pace_take_turn(life->account, false))
        return 0;

    struct http_request request = next_request(life, &arena);
    if (http_call(http, &arena, &request, &answer, err) < 0)
        answer.problem = err->message;
    take_answer(life, &answer);
    return life->step ? 0 : fail(err, "SaladCloud refused the container group");
}

struct submission *salad_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                const struct observer *observer, struct error *err)
{
    const struct salad_plan *plan = launch->settled;
    cleanup_client struct salad_client client = {.arena = arena, .account = &plan->account};
    struct submission *life = ARENA_NEW(arena, struct submission);

    *life = (struct submission){
        .arena = arena,
        .launch = launch,
        .plan = plan,
        .account = &plan->account,
        .attempt = *attempt,
        .observer = *observer,
        .step = &step_create,
        .answered_at = clock_ms(),
        .claim = -1,
        .staged_at = clock_ms(),
        .must_reallocate = launch->reallocate,
        .earlier_cost = json_money_at(launch->deployment, "cost").value,
    };
    strings_extend(arena, &life->unwanted, &launch->avoid);

    /* A run never has two groups, even if an earlier attempt's was kept or would not go. */
    if (salad_remove_groups(&client, launch->id, err) == 0 && starting_claim(life, err) == 0 &&
        create_now(life, err) == 0)
        return life;
    release(life);
    return NULL;
}

void salad_follow(struct submission *life, struct event_base *loop)
{
    struct error err;

    life->http = must_have(http_new(loop, &err)); /* libcurl has been loaded by now */
    life->turn = must_have(evtimer_new(loop, on_turn, life));
    life->watchdog = must_have(event_new(loop, -1, EV_PERSIST, on_watchdog, life));
    timer_arm(life->turn, life->pause);
    timer_arm(life->watchdog, WATCHDOG_MS);
}

/* Nothing can be signalled in an instance, so a stop is a delete. */
void salad_stop(struct submission *life, bool at_once)
{
    life->stop_requested = true;
    life->hurried |= at_once;
    life->chosen = false;
    leaving_begin(life, NULL);
    if (life->chosen)
        change_course(life);
}
