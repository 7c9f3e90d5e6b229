#include "platform/kubeflow/api.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/timer.h"
#include "base/url.h"
#include "platform/kubeflow/credentials.h"

#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* A node or a pod takes some 20 KB as text, and ten times that when parsed. */
#define PAGE_ITEMS "100"

struct kube_transfer {
    LIST_ENTRY(kube_transfer) link;
    struct kube *kube;
    struct arena arena;
    struct kube_request request; /* a copy, since it may be sent twice */
    json_t *body;
    void (*done)(void *context, const struct http_answer *answer);
    struct event *timer;
    struct http_transfer *sent;
    unsigned edition;
    bool repeated;
};

struct kube {
    struct kube_access *access;
    struct event_base *loop;
    struct http *http;
    LIST_HEAD(, kube_transfer) transfers;
};

struct kube_access *kube_access_new(struct arena *arena, const struct kube_config *config)
{
    struct kube_access *access = ARENA_NEW(arena, struct kube_access);

    access->arena = arena;
    access->config = config;
    return access;
}

struct kube *kube_open(struct kube_access *access, struct event_base *loop, struct error *err)
{
    struct http *http = http_new(loop, err);

    if (!http)
        return NULL;

    struct kube *kube = must_have(malloc(sizeof *kube));
    *kube = (struct kube){.access = access, .loop = loop, .http = http};
    return kube;
}

struct kube *kube_reopen(struct arena *arena, const struct strings *env, const json_t *deployment, struct error *err)
{
    struct kube_config *config = ARENA_NEW(arena, struct kube_config);

    if (kubeconfig_recall(arena, env, deployment, config, err) < 0)
        return NULL;
    return kube_open(kube_access_new(arena, config), NULL, err);
}

void kube_close(struct kube **kube)
{
    if (!*kube)
        return;
    for (struct kube_transfer *next, *transfer = LIST_FIRST(&(*kube)->transfers); transfer; transfer = next) {
        next = LIST_NEXT(transfer, link);
        kube_cancel(transfer);
    }
    credentials_abandon((*kube)->access);
    http_free(&(*kube)->http);
    free(*kube);
    *kube = NULL;
}

static struct http_request to_http(struct arena *arena, const struct kube_access *access,
                                   const struct kube_request *request)
{
    struct http_request made = {
        .method = request->method,
        .url = arena_printf(arena, "%s%s", access->config->server, request->path),
        .json = request->json,
        .repeatable = request->repeatable,
        .timeout_ms = request->timeout_ms,
        .stream = request->stream,
        .context = request->context,
    };

    strings_extend(arena, &made.headers, &request->headers);
    if (request->content_type)
        strings_add(arena, &made.headers, arena_printf(arena, "Content-Type: %s", request->content_type));
    if (request->accept)
        strings_add(arena, &made.headers, arena_printf(arena, "Accept: %s", request->accept));
    credentials_apply(access, arena, &made);
    return made;
}

static int call_once(struct kube *kube, struct arena *arena, const struct kube_request *request,
                     struct http_answer *answer, struct error *err)
{
    cleanup_arena struct arena scratch = {0};
    enum readiness readiness;

    while ((readiness = credentials_prepare(kube->access, err)) == CREDENTIALS_PENDING)
        clock_sleep(CREDENTIALS_POLL_MS);
    if (readiness == CREDENTIALS_FAILED) {
        *answer = (struct http_answer){.problem = arena_strdup(arena, err->message), .body = ""};
        return -1;
    }

    const struct http_request made = to_http(&scratch, kube->access, request);
    return http_call(kube->http, arena, &made, answer, err);
}

int kube_call(struct kube *kube, struct arena *arena, const struct kube_request *request, struct http_answer *answer,
              struct error *err)
{
    if (call_once(kube, arena, request, answer, err) < 0)
        return -1;
    if (answer->status == HTTP_UNAUTHORIZED && credentials_refused(kube->access, kube->access->edition))
        return call_once(kube, arena, request, answer, err);
    return 0;
}

static json_t *kube_json(struct kube *kube, const struct kube_request *request, int *status, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct http_answer answer;

    kube_call(kube, &arena, request, &answer, err);
    if (status)
        *status = answer.problem ? 0 : answer.status;
    return kube_object(&answer, err);
}

const char *kube_page_path(struct arena *arena, const char *path, const json_t *last_page)
{
    const char *token = text_or(kube_text_at(last_page, "metadata.continue"), "");

    if (last_page && !*token)
        return NULL;
    return arena_printf(arena, "%s%climit=" PAGE_ITEMS "%s%s", path, strchr(path, '?') ? '&' : '?',
                        *token ? "&continue=" : "", url_escape(arena, token));
}

int kube_list(struct kube *kube, const char *path, void (*each)(void *context, const json_t *item), void *context,
              int *status, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *next = kube_page_path(&arena, path, NULL);

    for (int pages = 0; next && pages < KUBE_MAX_PAGES; pages++) {
        json_auto_t *page = kube_json(kube, &(struct kube_request){.path = next}, status, err);
        const json_t *items = json_object_get(page, "items");

        if (!page)
            return -1;
        for (size_t i = 0; i < json_array_size(items); i++)
            each(context, json_array_get(items, i));
        next = kube_page_path(&arena, path, page);
    }
    return next ? fail(err, "the list has over %d pages", KUBE_MAX_PAGES) : 0;
}

void kube_cancel(struct kube_transfer *transfer)
{
    if (transfer->sent)
        http_cancel(transfer->sent);
    LIST_REMOVE(transfer, link);
    event_free(transfer->timer);
    json_decref(transfer->body);
    arena_free(&transfer->arena);
    free(transfer);
}

/* The transfer goes first, since the callback may close the client. */
static void finish(struct kube_transfer *transfer, const struct http_answer *answer)
{
    void (*done)(void *context, const struct http_answer *answer) = transfer->done;
    void *context = transfer->request.context;

    kube_cancel(transfer);
    done(context, answer);
}

static bool on_bytes(void *context, const char *bytes, size_t size)
{
    const struct kube_transfer *transfer = context;
    return transfer->request.stream(transfer->request.context, bytes, size);
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct kube_transfer *transfer = context;

    transfer->sent = NULL;
    if (answer->status != HTTP_UNAUTHORIZED || transfer->repeated ||
        !credentials_refused(transfer->kube->access, transfer->edition)) {
        finish(transfer, answer);
        return;
    }
    transfer->repeated = true;
    event_active(transfer->timer, EV_TIMEOUT, 0);
}

static void send_when_ready(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    cleanup_arena struct arena arena = {0};
    struct kube_transfer *transfer = context;
    struct kube_access *access = transfer->kube->access;
    struct error err;
    enum readiness readiness = credentials_prepare(access, &err);

    if (readiness == CREDENTIALS_PENDING) {
        timer_arm(transfer->timer, CREDENTIALS_POLL_MS);
    } else if (readiness == CREDENTIALS_FAILED) {
        finish(transfer, &(struct http_answer){.problem = err.message, .body = ""});
    } else {
        struct http_request made = to_http(&arena, access, &transfer->request);

        made.stream = made.stream ? on_bytes : NULL;
        made.context = transfer;
        transfer->edition = access->edition;
        transfer->sent = http_start(transfer->kube->http, &made, on_answer);
    }
}

struct kube_transfer *kube_start(struct kube *kube, const struct kube_request *request,
                                 void (*done)(void *context, const struct http_answer *answer))
{
    struct kube_transfer *transfer = must_have(malloc(sizeof *transfer));
    struct kube_request *copy = &transfer->request;

    *transfer = (struct kube_transfer){.kube = kube, .request = *request, .done = done};
    copy->method = arena_strdup(&transfer->arena, request->method);
    copy->path = arena_strdup(&transfer->arena, request->path);
    copy->content_type = arena_strdup(&transfer->arena, request->content_type);
    copy->accept = arena_strdup(&transfer->arena, request->accept);
    copy->headers = (struct strings){0};
    copy->json = transfer->body = json_deep_copy(request->json);
    transfer->timer = must_have(evtimer_new(kube->loop, send_when_ready, transfer));
    LIST_INSERT_HEAD(&kube->transfers, transfer, link);
    event_active(transfer->timer, EV_TIMEOUT, 0);
    return transfer;
}
