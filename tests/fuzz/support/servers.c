/* In place of the HTTP client: every answer is a part of the input, whose first lines may be "> header: value". */
#include "world.h"

#include "base/http.h"

#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { ROUND_TRIP_MS = 20, SWITCHING = 101 };

struct http {
    struct event_base *loop;
    struct http_transfer **transfers;
    size_t count;
};

struct http_transfer {
    struct http_request request;
    void (*done)(void *context, const struct http_answer *answer);
    struct event *timer; /* NULL once it is over */
};

/* The pieces' size varies with the answer's. A callback may cancel the transfer. */
static void stream(const struct http_transfer *transfer, struct http_answer *answer)
{
    size_t piece = 1 + answer->size % 251;

    for (size_t at = 0; at < answer->size && !answer->problem && (transfer->timer || !transfer->done); at += piece) {
        cleanup_arena struct arena arena = {0};
        size_t size = MIN(piece, answer->size - at);
        const char *bytes = memcpy(arena_alloc(&arena, size, 1), answer->body + at, size);

        if (!transfer->request.stream(transfer->request.context, bytes, size))
            answer->problem = "the request was abandoned";
    }
    answer->body = "";
    answer->size = 0;
}

static struct http_answer exchange(struct arena *arena, const struct http_transfer *transfer)
{
    const struct http_request *request = &transfer->request;
    struct http_answer answer = {.sent = true};
    const struct part *part =
        answer_to(arena_printf(arena, "%s %s$", text_or(request->method, "GET"), request->url), &answer.status);
    const char *body = part ? part->bytes : "";

    for (const char *end; text_starts(body, "> ") && (end = strchr(body, '\n')); body = end + 1)
        strings_add(arena, &answer.headers, arena_copy(arena, body + 2, (size_t)(end - body) - 2));
    answer.size = part ? part->size - (size_t)(body - part->bytes) : 0;
    answer.body = arena_copy(arena, body, answer.size);
    answer.problem = answer.status ? NULL : "the server does not answer";
    if (request->stream && (answer.status / 100 == 2 || answer.status == SWITCHING))
        stream(transfer, &answer);
    return answer;
}

WRAP(struct http *, http_new, struct event_base *loop, UNUSED struct error *err)
{
    struct http *http = ARENA_NEW(current_input()->arena, struct http);

    http->loop = loop;
    return http;
}

WRAP(void, http_cancel, struct http_transfer *transfer)
{
    if (transfer->timer)
        event_free(transfer->timer);
    transfer->timer = NULL;
}

WRAP(void, http_free, struct http **http)
{
    for (size_t i = 0; *http && i < (*http)->count; i++)
        __wrap_http_cancel((*http)->transfers[i]);
    *http = NULL;
}

WRAP(int, http_call, UNUSED struct http *http, struct arena *arena, const struct http_request *request,
     struct http_answer *answer, struct error *err)
{
    *answer = exchange(arena, &(struct http_transfer){.request = *request});
    return answer->problem ? fail(err, "%s", answer->problem) : 0;
}

static void on_arrival(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    cleanup_arena struct arena arena = {0};
    struct http_transfer *transfer = context;
    const struct http_answer answer = exchange(&arena, transfer);
    bool wanted = transfer->timer;

    __wrap_http_cancel(transfer);
    if (wanted)
        transfer->done(transfer->request.context, &answer);
}

WRAP(struct http_transfer *, http_start, struct http *http, const struct http_request *request,
     void (*done)(void *context, const struct http_answer *answer))
{
    struct arena *arena = current_input()->arena;
    struct http_transfer *transfer = ARENA_NEW(arena, struct http_transfer);

    *transfer = (struct http_transfer){*request, done, must_have(evtimer_new(http->loop, on_arrival, transfer))};
    transfer->request.method = arena_strdup(arena, request->method);
    transfer->request.url = arena_strdup(arena, request->url);
    evtimer_add(transfer->timer, &(struct timeval){.tv_usec = ROUND_TRIP_MS * 1000L});
    return *ARENA_APPEND(arena, http->transfers, http->count) = transfer;
}
