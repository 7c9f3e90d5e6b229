/* Polyaxon's REST API. Every address is made here, from the configured ones, so the token can go nowhere else. */
#pragma once

#include "platform/platform.h"
#include "platform/polyaxon/login.h"

/* The key of a run's meta_info that repeats its tag. */
#define POLYAXON_MARK "rocready"

/* One project on one server, and once it is known, one run of it. */
struct polyaxon_client {
    struct arena *arena;
    struct http *http;
    const struct polyaxon_login *login;
    const char *project; /* OWNER/NAME */
    const char *uuid;

    /* Where the run's logs and artifacts are served. */
    const char *name_space;
    const char *store;
    const char *streams_host;
    const char *untrusted_agent; /* the address that the server names for that, if the user has not */
};

#define cleanup_polyaxon_client CLEANUP(polyaxon_close)

int polyaxon_open(struct arena *arena, const struct polyaxon_login *login, const char *project,
                  struct polyaxon_client *client, struct error *err);
/* For a later command. It is an error if the run is on another server than the one that is now configured. */
int polyaxon_open_trace(struct arena *arena, const struct trace *trace, struct polyaxon_client *client,
                        struct error *err);
void polyaxon_close(struct polyaxon_client *client);

/* Letters, digits, - and _, which is all that Polyaxon allows in a name. */
bool polyaxon_is_name(const char *text);
/* Makes a run, as the server describes it, the client's. */
int polyaxon_take_run(struct polyaxon_client *client, const json_t *run, struct error *err);
const char *polyaxon_dashboard(const struct polyaxon_client *client);
/* What to do about an untrusted agent, or NULL if there is none. */
const char *polyaxon_agent_advice(const struct polyaxon_client *client);

/* Requests, whose texts the arena owns: for a path under /api/v1/, under the run, and under the run's streams. */
struct http_request polyaxon_request(struct arena *arena, const struct polyaxon_client *client, const char *method,
                                     const char *path);
struct http_request polyaxon_run_request(struct arena *arena, const struct polyaxon_client *client, const char *method,
                                         const char *path);
struct http_request polyaxon_stream_request(struct arena *arena, const struct polyaxon_client *client, const char *path,
                                            const char *query);
/* For one of the run's artifacts. */
struct http_request polyaxon_artifact_request(struct arena *arena, const struct polyaxon_client *client,
                                              const char *path);

/* Why an exchange failed, in the server's words if it gave any. */
const char *polyaxon_complaint(struct arena *arena, const struct polyaxon_client *client,
                               const struct http_answer *answer);
/* Whether the server itself, not a gateway, failed at a request, and so has done all that it will about it. */
bool polyaxon_stumbled(const struct http_answer *answer);
/* Asks for the run to be stopped. */
int polyaxon_request_stop(struct polyaxon_client *client, struct error *err);

/*
 * Waits for a 2xx answer. `answer` and `value` may be NULL; the value is a new reference to a JSON object. A request
 * that is safe to repeat is tried four times.
 */
int polyaxon_call(struct polyaxon_client *client, struct http_request request, struct http_answer *answer,
                  json_t **value, struct error *err);
/* The same, with so long for all its tries together. */
int polyaxon_call_within(struct polyaxon_client *client, struct http_request request, int milliseconds,
                         struct error *err);
/* A new reference to the client's run, which is taken. It is JSON's null if that has been deleted. */
json_t *polyaxon_get_run(struct polyaxon_client *client, struct error *err);
/* The same, but a client that has no run yet looks for the one with this tag. */
json_t *polyaxon_find_run(struct polyaxon_client *client, const char *tag, struct error *err);
