/*
 * One attempt's container group, from its creation until the service says that it has gone. It is a chain of steps,
 * each one request: life.c takes them, at the pace that is allowed, and watches the limits on time and money.
 *
 *   starting.c    create, wait while the image is pulled, start
 *   instances.c   find the instance's machine, move it if that is asked for, and see it go
 *   following.c   read its log until the probe has said how the job ended
 *   leaving.c     delete, make sure of it, read what is left of the log, and say what went wrong
 */
#pragma once

#include "platform/platform.h"
#include "platform/salad/group.h"
#include "platform/salad/pages.h"

struct salad_step {
    /* The call's body is `life->body`, which it may replace. */
    struct salad_call (*call)(struct submission *life, struct arena *arena);
    /* Chooses the next step. If it does not, this one is taken again after a pause. */
    void (*answered)(struct submission *life, struct arena *arena, const struct salad_reply *reply);
    bool urgent;
};

enum stage { STAGE_CREATING, STAGE_PENDING, STAGE_ALLOCATING, STAGE_DOWNLOADING, STAGE_COUNT };

/* Times are clock_ms(), and 0 for what has not happened. */
struct submission {
    struct arena *arena;
    const struct launch *launch;
    const struct salad_plan *plan;
    const struct salad_account *account;
    struct attempt attempt;
    struct observer observer;

    const struct salad_step *step; /* NULL once there is nothing more to ask */
    json_t *body;
    const char *expected; /* the key of a good answer */
    bool chosen;          /* the latest answer led to a next step */
    int64_t pause;        /* before that */
    int64_t idle_pause;   /* the latest while nothing changed */
    int failures;         /* in a row */
    char trouble[1024];   /* the latest of them */
    int64_t answered_at;
    struct http *http;
    struct http_transfer *transfer;
    struct event *turn;
    struct event *watchdog;

    const char *name;
    int names_tried;
    int claim;
    bool may_exist;
    bool in_doubt; /* a create may have worked, though nobody said so */
    bool was_seen;
    int absences; /* of the group or its instance, in a row */
    int empty_looks;
    int64_t started_at;
    enum stage stage;
    int64_t staged_at;
    int64_t waited[STAGE_COUNT];

    const char *machine;  /* whose run is judged */
    bool absence_tells;   /* it has gone if the instances lack it: they have named one, or an event has said so */
    const char *instance; /* the one that is being reallocated */
    const char *instance_machine;
    struct strings unwanted; /* machines */
    bool must_reallocate;
    int64_t reallocated_at;
    int64_t running_at;
    int64_t looked_at;      /* the instances */
    int64_t read_at;        /* the log */
    int64_t heard_at;       /* a line of it */
    int64_t ending_at;      /* the job's end, or the container's, was first heard of */
    const char *last_event; /* that ended or interrupted the container */
    struct pages pages;

    bool billing;
    int64_t metered_at; /* by the calendar, since the bill runs while this machine sleeps */
    int64_t billed_ms;
    int64_t earlier_cost;
    int64_t saved_at;

    struct incident failure; /* why the group is given up, if its cause is set */
    bool interrupted;        /* the instance went away */
    bool stop_requested;
    bool hurried;
    int64_t left_at;
    int deletes;
    int64_t gone_at;
    bool kept;
    bool unconfirmed; /* it is absent, but was never seen */
    int last_pages;
    bool caught_up;
};

/* life.c */
struct submission *salad_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                const struct observer *observer, struct error *err);
void salad_follow(struct submission *life, struct event_base *loop);
void salad_stop(struct submission *life, bool at_once);

void life_next(struct submission *life, const struct salad_step *step, int64_t pause);
/* After the shortest pause if something has `changed`, else after a longer one than the last. */
void life_poll(struct submission *life, const struct salad_step *step, bool changed);
void life_set_body(struct submission *life, json_t *stolen);
struct salad_call life_call(const struct submission *life, struct arena *arena, const char *method, const char *rest,
                            const char *key);
void life_warn(const struct submission *life, const char *cause, const char *summary, const char *detail);
enum testimony life_testimony(const struct submission *life);
/* Brings the cost up to date, and returns it; in life_save(), the record's too. */
struct number life_meter(struct submission *life);
void life_save(struct submission *life);

/* starting.c */
extern const struct salad_step step_create;
extern const struct salad_step step_group;
/* Names the group, claims it and records it. */
int starting_claim(struct submission *life, struct error *err);
/* An answer shows what is being waited for. Returns false, having given up, if that has taken too long in all. */
bool starting_wait(struct submission *life, enum stage stage);

/* instances.c */
extern const struct salad_step step_instances;
const char *salad_id_at(const json_t *object, const char *key);
void life_choose_machine(struct submission *life, const char *machine, const char *instance);
/* Whether what was last asked at that time should be asked again. */
bool life_is_due(const struct submission *life, int64_t last);

/* following.c */
extern const struct salad_step step_logs;
/* Passes a page of the log on. Returns whether its pass has more. */
bool following_read(struct submission *life, const struct salad_reply *reply);

/* leaving.c. The first call counts. `failure` may be NULL; it is copied. */
void leaving_begin(struct submission *life, const struct incident *failure);
void leaving_check_patience(struct submission *life);
/* Tells the observer what went wrong, and lets go of the claim. Returns a problem for ended(), or NULL. */
const char *leaving_finish(struct submission *life);
