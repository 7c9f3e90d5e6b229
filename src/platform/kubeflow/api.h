/*
 * A client of the Kubernetes API. Credentials are renewed when they expire, and once after a 401, unseen by the caller
 * and without blocking the loop.
 */
#pragma once

#include "platform/kubeflow/kubeconfig.h"

#define TRAINER_GROUP "trainer.kubeflow.org"
#define TRAINER_VERSION TRAINER_GROUP "/v1alpha1"
#define TRAINER_API "/apis/" TRAINER_VERSION
#define KUBE_MAX_PAGES 500

enum {
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_CONFLICT = 409
};

/* A configuration and the credentials last got with it. It holds no connection, so it can be carried across a fork. */
struct kube_access;
/* Requests that share connections. It must not be carried across a fork. */
struct kube;
struct kube_transfer;

#define cleanup_kube CLEANUP(kube_close)

/* Nothing that it points to need outlive the call that is given it, except `context`. */
struct kube_request {
    const char *method; /* NULL is GET */
    const char *path;   /* with its query, escaped already: "/api/v1/namespaces/ml/pods?watch=1" */
    const json_t *json;
    const char *content_type; /* of `json`, if it is a patch */
    const char *accept;       /* NULL takes anything, as a pod's log needs */
    struct strings headers;   /* any others; only kube_call() sends them */
    bool repeatable;          /* a POST that does no harm if sent twice, so it may share a connection */
    int timeout_ms;           /* as in struct http_request: a watch or a followed log wants HTTP_NO_TIMEOUT */
    /* If set, it is given a 2xx answer's body as it comes. False abandons the request. */
    bool (*stream)(void *context, const char *bytes, size_t size);
    void *context;
};

/* The arena owns it, and must outlive its clients, as must `config`. */
struct kube_access *kube_access_new(struct arena *arena, const struct kube_config *config);

/* Contacts nothing yet. `loop` may be NULL if kube_start() will not be used. */
struct kube *kube_open(struct kube_access *access, struct event_base *loop, struct error *err);
/* For a later command: kubeconfig_recall(), then kube_open() with no loop. */
struct kube *kube_reopen(struct arena *arena, const struct strings *env, const json_t *deployment, struct error *err);
/* Abandons what is under way, without a word to the callbacks. A callback may call it. */
void kube_close(struct kube **kube);

/* Waits for the answer, which the arena owns. An error means that none came; any status is an answer. */
int kube_call(struct kube *kube, struct arena *arena, const struct kube_request *request, struct http_answer *answer,
              struct error *err);
/*
 * Lends each item of a list to `each`, a page at a time. `path` may have a query. Fails as kube_object() does.
 * `status`, which may be NULL, is given the HTTP status, or 0 if no answer came.
 */
int kube_list(struct kube *kube, const char *path, void (*each)(void *context, const json_t *item), void *context,
              int *status, struct error *err);

/* Returns at once. The loop calls `done` once, with the request's context, and lends it the answer. */
struct kube_transfer *kube_start(struct kube *kube, const struct kube_request *request,
                                 void (*done)(void *context, const struct http_answer *answer));
/* `done` will not be called. A callback may cancel any transfer that has not reached its `done`. */
void kube_cancel(struct kube_transfer *transfer);

/* The path of a list's first page, or of the one after `last_page`. NULL if there is none. */
const char *kube_page_path(struct arena *arena, const char *path, const json_t *last_page);

/* A new reference: the object in a 2xx answer. Anything else is NULL, with kube_refusal() as the error. */
json_t *kube_object(const struct http_answer *answer, struct error *err);
/* Why an answer is not a success, as a sentence: the message of its Status object, or else what there is to say. */
const char *kube_refusal(struct arena *arena, const struct http_answer *answer);
/* Whether the same request may well succeed later: no answer, 429, or 500 and above. */
bool kube_may_recover(const struct http_answer *answer);

/* What lies at "spec.template.metadata" in an object, or NULL. Both lend it. A key with a dot cannot be named. */
json_t *kube_at(const json_t *object, const char *path);
const char *kube_text_at(const json_t *object, const char *path);
/* The first item of a list that has this text at `path`, or NULL. The list lends it. */
json_t *kube_item_with(const json_t *list, const char *path, const char *text);
