/*
 * An HTTP client. libcurl is loaded when the first client is made, so no other command pays for it or needs it.
 * Redirects are never followed: a header that holds a key would go with them. Compressed answers are unpacked.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"

#include <jansson.h>
#include <stdint.h>

struct event_base;

/* Of an answer that is collected whole. */
#define HTTP_MAX_BODY_MIB 64
#define HTTP_DEFAULT_TIMEOUT_MS 30000
#define HTTP_NO_TIMEOUT (-1)
/* For a download of any size: it fails only once nothing has come for HTTP_STALL_SECONDS. */
#define HTTP_UNTIL_STALL (-2)
#define HTTP_STALL_SECONDS 300

/* Zeroed, it verifies the server against the system's authorities. All but `authority_file` are PEM text. */
struct http_tls {
    const char *authority;
    const char *authority_file;
    const char *certificate;
    const char *key;
    const char *server_name; /* that the certificate must have, if it is not the address's */
    bool unverified;
};

/* Nothing that it points to need outlive the call that is given it, except `context`. */
struct http_request {
    const char *method; /* NULL is GET */
    const char *url;
    struct strings headers; /* "Name: value" */
    const char *body;
    size_t body_size;
    const json_t *json; /* the body instead; its Content-Type is application/json, unless `headers` has one */
    struct http_tls tls;
    const char *proxy; /* NULL leaves it to HTTPS_PROXY and its like */
    bool repeatable;   /* a POST that changes nothing, and so may share a connection */
    int timeout_ms;    /* for the whole exchange; 0 is the default */

    /*
     * If set, it is given a 2xx answer's body as it comes, or all that follows a 101, and nothing is collected. False
     * abandons the request.
     */
    bool (*stream)(void *context, const char *bytes, size_t size);
    void *context;
};

struct http_answer {
    int status;             /* 0 if none came */
    const char *problem;    /* why the exchange broke off, or NULL. It names the host, never the path or a header */
    bool sent;              /* the server may have acted on the request, whatever came back */
    struct strings headers; /* "name: value", the name in lower case */
    const char *body;       /* followed by a NUL */
    size_t size;
};

/* Requests that share connections. It must not be carried across a fork. */
struct http;
struct http_transfer;

#define cleanup_http CLEANUP(http_free)

/* `loop` may be NULL if only http_call() will be used. NULL, with an error, if libcurl cannot be loaded. */
struct http *http_new(struct event_base *loop, struct error *err);
/* Abandons what is under way, without a word to the callbacks. A callback may call it. */
void http_free(struct http **http);

/* Waits for the answer, which the arena owns. An error means that the exchange broke off; any status is an answer. */
int http_call(struct http *http, struct arena *arena, const struct http_request *request, struct http_answer *answer,
              struct error *err);

/* Returns at once. The loop calls `done` once, with the request's context, and lends it the answer. */
struct http_transfer *http_start(struct http *http, const struct http_request *request,
                                 void (*done)(void *context, const struct http_answer *answer));
/* `done` will not be called. A callback may cancel any transfer that has not reached its `done`. */
void http_cancel(struct http_transfer *transfer);

bool http_succeeded(const struct http_answer *answer);
/* The first value of a header, whose name is given in lower case; or NULL. */
const char *http_header(const struct http_answer *answer, const char *name);
/* A new reference, or NULL if the body is not JSON. */
json_t *http_json(const struct http_answer *answer);
