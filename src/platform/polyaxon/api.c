#include "platform/polyaxon/api.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/url.h"
#include "base/utf8.h"

#include <string.h>
#include <sys/param.h>

enum { TRIES = 4, PAUSE_MS = 100, LONGEST_COMPLAINT = 600, DELETED = -1 };

int polyaxon_open(struct arena *arena, const struct polyaxon_login *login, const char *project,
                  struct polyaxon_client *client, struct error *err)
{
    *client = (struct polyaxon_client){.arena = arena, .http = http_new(NULL, err), .login = login, .project = project};
    return client->http ? 0 : -1;
}

static bool same_origin(struct arena *arena, const char *one, const char *other)
{
    struct url a;
    struct url b;
    struct error unused;

    return one && other && url_parse(arena, one, &a, &unused) == 0 && url_parse(arena, other, &b, &unused) == 0 &&
           url_same_origin(&a, &b);
}

int polyaxon_open_trace(struct arena *arena, const struct trace *trace, struct polyaxon_client *client,
                        struct error *err)
{
    struct polyaxon_login *login = ARENA_NEW(arena, struct polyaxon_login);
    const char *host = json_text_at(trace->deployment, "host");
    const char *project = json_text_at(trace->deployment, "project");

    if (!host || !project)
        return fail(err, "run %s never reached Polyaxon", trace->id);
    if (polyaxon_login_read(arena, trace->env, NULL, login, err) < 0)
        return -1;
    if (!same_origin(arena, host, login->host))
        return fail(err, "run %s is on %s, but Polyaxon's settings now name %s; set POLYAXON_HOST", trace->id, host,
                    login->host);
    if (polyaxon_open(arena, login, project, client, err) < 0)
        return -1;
    client->uuid = json_text_at(trace->deployment, "run");
    return 0;
}

void polyaxon_close(struct polyaxon_client *client)
{
    http_free(&client->http);
}

bool polyaxon_is_name(const char *text)
{
    return text && *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")];
}

int polyaxon_take_run(struct polyaxon_client *client, const json_t *run, struct error *err)
{
    struct arena *arena = client->arena;
    const struct polyaxon_login *login = client->login;
    const json_t *settings = json_object_get(run, "settings");
    const char *agent = json_copy_text_at(arena, json_object_get(settings, "agent"), "url");
    bool apart = agent && *agent && !same_origin(arena, agent, login->host);

    if (!polyaxon_is_name(json_text_at(run, "uuid")))
        return fail(err, "%s described a run without its uuid", login->host);
    client->uuid = json_copy_text_at(arena, run, "uuid");
    client->name_space = text_or(json_copy_text_at(arena, settings, "namespace"), "polyaxon");
    client->store = json_copy_text_at(arena, json_object_get(settings, "artifacts_store"), "name");
    client->streams_host = apart && same_origin(arena, agent, login->agent) ? login->agent : login->host;
    client->untrusted_agent = apart && client->streams_host == login->host ? agent : NULL;
    return 0;
}

const char *polyaxon_dashboard(const struct polyaxon_client *client)
{
    return arena_printf(client->arena, "%s/ui/%s/runs/%s/", client->login->host, client->project, client->uuid);
}

const char *polyaxon_agent_advice(const struct polyaxon_client *client)
{
    if (!client->untrusted_agent)
        return NULL;
    return arena_printf(client->arena,
                        "The server says that its agent at %s has the logs and artifacts. If that may be sent your "
                        "token, set " POLYAXON_AGENT_VARIABLE " to it.",
                        client->untrusted_agent);
}

static struct http_request request_for(struct arena *arena, const struct polyaxon_login *login, const char *method,
                                       const char *url)
{
    struct http_request request = {.method = method, .url = url, .tls = login->tls, .timeout_ms = login->timeout_ms};

    if (login->authorization)
        strings_add(arena, &request.headers, login->authorization);
    return request;
}

struct http_request polyaxon_request(struct arena *arena, const struct polyaxon_client *client, const char *method,
                                     const char *path)
{
    return request_for(arena, client->login, method, arena_printf(arena, "%s/api/v1/%s", client->login->host, path));
}

struct http_request polyaxon_run_request(struct arena *arena, const struct polyaxon_client *client, const char *method,
                                         const char *path)
{
    return polyaxon_request(arena, client, method,
                            arena_printf(arena, "%s/runs/%s%s", client->project, client->uuid, path));
}

struct http_request polyaxon_stream_request(struct arena *arena, const struct polyaxon_client *client, const char *path,
                                            const char *query)
{
    const char *store = client->store ? arena_printf(arena, "&connection=%s", url_escape(arena, client->store)) : "";

    return request_for(arena, client->login, NULL,
                       arena_printf(arena, "%s/streams/v1/%s/%s/runs/%s/%s?force=true%s%s%s", client->streams_host,
                                    url_escape(arena, client->name_space), client->project, client->uuid, path, store,
                                    *query ? "&" : "", query));
}

struct http_request polyaxon_artifact_request(struct arena *arena, const struct polyaxon_client *client,
                                              const char *path)
{
    return polyaxon_stream_request(arena, client, "artifact",
                                   arena_printf(arena, "stream=true&path=%s", url_escape(arena, path)));
}

/* An error is ["text"], {"field": ["text"]} or {"detail": "text"}. */
static void gather_texts(struct arena *arena, json_t *value, const char *field, struct strings *texts)
{
    const char *key;
    json_t *item;

    if (json_is_string(value))
        strings_add(arena, texts,
                    arena_printf(arena, "%s%s%s", text_or(field, ""), field ? ": " : "", json_string_value(value)));
    for (size_t i = 0; i < json_array_size(value); i++)
        gather_texts(arena, json_array_get(value, i), field, texts);
    json_object_foreach (value, key, item)
        gather_texts(arena, item, text_equal(key, "detail") ? NULL : key, texts);
}

const char *polyaxon_complaint(struct arena *arena, const struct polyaxon_client *client,
                               const struct http_answer *answer)
{
    if (answer->problem)
        return arena_strdup(arena, answer->problem);
    if (answer->status / 100 == 3)
        return arena_printf(arena, "HTTP %d, a redirect, which the token does not follow", answer->status);
    if (answer->status == 405 && polyaxon_stumbled(answer))
        return "HTTP 405, which is how it answers when it has failed";

    json_auto_t *body = http_json(answer);
    struct strings texts = {0};
    if (!body && http_succeeded(answer))
        return "the answer is not JSON";
    gather_texts(arena, body, NULL, &texts);

    const char *words = body || strchr(answer->body, '<') ? strings_join(arena, &texts, "; ") : answer->body;
    if (client->login->authorization)
        words = text_replace(arena, words, strrchr(client->login->authorization, ' ') + 1, "***");
    words = utf8_shorten(arena, text_trim(arena, utf8_printable(arena, words)), LONGEST_COMPLAINT);
    return arena_printf(arena, "HTTP %d%s%s", answer->status, *words ? ": " : "", words);
}

/* Its page for errors takes only GET, so to any other method a 500 comes as an empty 405. */
bool polyaxon_stumbled(const struct http_answer *answer)
{
    return !answer->problem && (answer->status == 500 || (answer->status == 405 && !answer->size));
}

static bool may_pass(const struct http_answer *answer)
{
    return answer->problem || polyaxon_stumbled(answer) || answer->status == 408 || answer->status == 429 ||
           answer->status >= 500;
}

/* Only a POST does more when it is done twice, and only if the server may have acted on the first. */
static bool may_repeat(const struct http_request *request, const struct http_answer *answer)
{
    if (request->stream && answer->status / 100 == 2)
        return false;
    return may_pass(answer) &&
           (request->repeatable || !text_equal(request->method, "POST") || !answer->sent || answer->status == 429);
}

/* `deadline` is by clock_ms(). With 0, each try has the request's own time-out. */
static int insist(struct polyaxon_client *client, struct http_request request, int64_t deadline,
                  struct http_answer *answer, struct error *err)
{
    for (int try = 1;; try++) {
        if (deadline)
            request.timeout_ms = (int)MAX(deadline - clock_ms(), 1);
        if (http_call(client->http, client->arena, &request, answer, err) == 0 && http_succeeded(answer))
            return 0;

        int pause_ms = PAUSE_MS * try * try;
        if (try == TRIES || !may_repeat(&request, answer) || (deadline && clock_ms() + pause_ms >= deadline))
            return fail(err, "%s", polyaxon_complaint(client->arena, client, answer));
        clock_sleep(pause_ms);
    }
}

int polyaxon_call_within(struct polyaxon_client *client, struct http_request request, int milliseconds,
                         struct error *err)
{
    return insist(client, request, clock_ms() + milliseconds, &(struct http_answer){0}, err);
}

int polyaxon_call(struct polyaxon_client *client, struct http_request request, struct http_answer *answer,
                  json_t **value, struct error *err)
{
    struct http_answer unwanted;

    answer = answer ? answer : &unwanted;
    if (insist(client, request, 0, answer, err) < 0)
        return -1;
    if (value)
        *value = http_json(answer);
    if (value && !json_is_object(*value))
        return fail(err, "the answer is not a JSON object, so %s may not be Polyaxon", client->login->host);
    return 0;
}

int polyaxon_request_stop(struct polyaxon_client *client, struct error *err)
{
    struct http_request request = polyaxon_run_request(client->arena, client, "POST", "/stop");

    request.repeatable = true;
    return polyaxon_call(client, request, NULL, NULL, err);
}

json_t *polyaxon_get_run(struct polyaxon_client *client, struct error *err)
{
    struct http_answer answer;
    json_auto_t *run = NULL;

    if (polyaxon_call(client, polyaxon_run_request(client->arena, client, NULL, ""), &answer, &run, err) < 0)
        return answer.status == 404 ? json_null() : NULL;
    if (json_integer_value(json_object_get(run, "live_state")) == DELETED)
        return json_null();
    return polyaxon_take_run(client, run, err) < 0 ? NULL : json_incref(run);
}

json_t *polyaxon_find_run(struct polyaxon_client *client, const char *tag, struct error *err)
{
    struct arena *arena = client->arena;
    json_auto_t *list = NULL;

    if (client->uuid)
        return polyaxon_get_run(client, err);

    /* On SQLite, a query for `tags` finds nothing. A run that is copied by hand may inherit the mark. */
    const char *path = arena_printf(arena, "%s/runs?query=meta_info." POLYAXON_MARK ":%s&sort=created_at&limit=1",
                                    client->project, url_escape(arena, tag));
    if (polyaxon_call(client, polyaxon_request(arena, client, NULL, path), NULL, &list, err) < 0)
        return NULL;

    const json_t *found = json_array_get(json_object_get(list, "results"), 0);
    if (!text_equal(json_text_at(json_object_get(found, "meta_info"), POLYAXON_MARK), tag))
        return json_null();
    return polyaxon_take_run(client, found, err) < 0 ? NULL : polyaxon_get_run(client, err);
}
