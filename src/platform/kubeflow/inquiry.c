#include "platform/kubeflow/inquiry.h"

#include "base/timer.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

enum {
    /* A lane is a connection, whose handshake costs more than several answers of a server that is near. */
    MOST_LANES = 4,
    LONG_QUEUE_MS = 20,
};

struct asking {
    STAILQ_ENTRY(asking) link;
    struct inquiry *inquiry;
    struct question question;
    int pages;
};

struct inquiry {
    struct arena arena;
    struct event_base *loop;
    struct kube *kube;
    void *context;
    STAILQ_HEAD(, asking) waiting;
    int under_way;
    int lanes;
    struct event *patience;
};

static void add_lane(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct inquiry *inquiry = context;
    inquiry->lanes = MIN(inquiry->lanes * 2, MOST_LANES);
}

struct inquiry *inquiry_open(struct kube_access *access, void *context, struct error *err)
{
    struct inquiry *inquiry = must_have(malloc(sizeof *inquiry));

    *inquiry = (struct inquiry){.loop = must_have(event_base_new()), .context = context, .lanes = 1};
    inquiry->patience = must_have(evtimer_new(inquiry->loop, add_lane, inquiry));
    STAILQ_INIT(&inquiry->waiting);
    inquiry->kube = kube_open(access, inquiry->loop, err);
    if (!inquiry->kube)
        inquiry_close(&inquiry);
    return inquiry;
}

void inquiry_close(struct inquiry **inquiry)
{
    if (!*inquiry)
        return;
    kube_close(&(*inquiry)->kube);
    event_free((*inquiry)->patience);
    event_base_free((*inquiry)->loop);
    arena_free(&(*inquiry)->arena);
    free(*inquiry);
    *inquiry = NULL;
}

void inquiry_ask(struct inquiry *inquiry, struct question question)
{
    struct asking *asking = ARENA_NEW(&inquiry->arena, struct asking);

    *asking = (struct asking){.inquiry = inquiry, .question = question};
    asking->question.path = arena_strdup(&inquiry->arena, question.path);
    STAILQ_INSERT_TAIL(&inquiry->waiting, asking, link);
}

static void on_answer(void *context, const struct http_answer *answer);

/* Returns false if the list has no page after `last_page`. */
static bool send_question(struct asking *asking, const json_t *last_page)
{
    cleanup_arena struct arena arena = {0};
    const struct question *question = &asking->question;
    json_auto_t *body = question->body;
    const struct kube_request request = {
        .method = body ? "POST" : NULL,
        .path = question->each ? kube_page_path(&arena, question->path, last_page) : question->path,
        .json = body,
        .accept = question->accept,
        .repeatable = true,
        .context = asking,
    };

    return request.path && kube_start(asking->inquiry->kube, &request, on_answer);
}

static json_t *read_answer(struct asking *asking, const struct http_answer *answer, struct error *err)
{
    if (++asking->pages <= KUBE_MAX_PAGES)
        return kube_object(answer, err);
    error_set(err, "the list has over %d pages", KUBE_MAX_PAGES);
    return NULL;
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct asking *asking = context;
    struct inquiry *inquiry = asking->inquiry;
    const struct question *question = &asking->question;
    struct error err;
    json_auto_t *object = read_answer(asking, answer, &err);
    const json_t *items = json_object_get(object, "items");

    for (size_t i = 0; question->each && i < json_array_size(items); i++)
        question->each(inquiry->context, json_array_get(items, i), question->subject);
    if (question->each && object && send_question(asking, object))
        return;
    inquiry->under_way--;
    if (question->answered)
        question->answered(inquiry->context, &(struct reply){answer->problem ? 0 : answer->status, object,
                                                             object ? NULL : err.message, answer, question->subject});
}

void inquiry_wait(struct inquiry *inquiry)
{
    for (;;) {
        for (struct asking *next; inquiry->under_way < inquiry->lanes && (next = STAILQ_FIRST(&inquiry->waiting));) {
            STAILQ_REMOVE_HEAD(&inquiry->waiting, link);
            send_question(next, NULL);
            inquiry->under_way++;
        }
        if (STAILQ_EMPTY(&inquiry->waiting))
            evtimer_del(inquiry->patience);
        else if (!evtimer_pending(inquiry->patience, NULL))
            timer_arm(inquiry->patience, LONG_QUEUE_MS);
        if (!inquiry->under_way)
            return;
        event_base_loop(inquiry->loop, EVLOOP_ONCE);
    }
}
