#include "base/http_exchange.h"

#include "base/file.h"
#include "base/json.h"
#include "base/url.h"
#include "base/version.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

enum {
    SWITCHING_PROTOCOLS = 101,
    CONNECT_MS = 15000,
    MOST_HEADER_BYTES = 256 * KIB,
    /* So that a stream whose other end has vanished, as it has after a laptop's sleep, breaks within a minute or so. */
    KEEPALIVE_IDLE_SECONDS = 15,
    KEEPALIVE_PAUSE_SECONDS = 5,
};

#define SET(exchange, option, value) (exchange)->session->curl.easy_setopt((exchange)->handle, CURLOPT_##option, value)

/* Not every libcurl takes PEM from memory, and a key must not touch a disk. */
struct pem_file {
    const char *text;
    int fd;
};

/* The file stays open, because libcurl tells connections apart by the names of their certificates' files. */
static const char *pem_path(struct http_exchange *exchange, const char *text)
{
    struct http_session *session = exchange->session;
    size_t i = 0;

    if (!text)
        return NULL;
    while (i < session->file_count && !text_equal(session->files[i].text, text))
        i++;
    if (i == session->file_count) {
        int fd = memfd_create("pem", MFD_CLOEXEC);

        if (fd < 0 || fd_write_all(fd, text, strlen(text)) < strlen(text)) {
            fd_close(&fd);
            exchange->problem = "a certificate cannot be held in memory";
            return NULL;
        }
        *ARENA_APPEND(&session->arena, session->files, session->file_count) =
            (struct pem_file){arena_strdup(&session->arena, text), fd};
    }
    return arena_printf(&exchange->arena, "/proc/self/fd/%d", session->files[i].fd);
}

void http_session_close(struct http_session *session)
{
    for (size_t i = 0; i < session->file_count; i++)
        fd_close(&session->files[i].fd);
    arena_free(&session->arena);
}

static void add_header(struct http_exchange *exchange, const char *header)
{
    if (strpbrk(header, "\r\n"))
        exchange->problem = "a token or key has a line break in it";
    exchange->headers = must_have(exchange->session->curl.slist_append(exchange->headers, header));
}

static int status_of(const struct http_exchange *exchange)
{
    long status = 0;

    exchange->session->curl.easy_getinfo(exchange->handle, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static size_t on_header(const char *bytes, UNUSED size_t one, size_t size, void *context)
{
    struct http_exchange *exchange = context;

    exchange->received_size += size;
    if (exchange->received_size > MOST_HEADER_BYTES) {
        exchange->problem = arena_printf(&exchange->arena, "its headers are over %lld KiB", MOST_HEADER_BYTES / KIB);
        return 0;
    }

    char *line = arena_copy(&exchange->arena, bytes, size);
    char *colon = strchr(line, ':');
    if (text_starts(line, "HTTP/")) {
        exchange->received = (struct strings){0}; /* those were a proxy's, or an interim answer's */
    } else if (colon) {
        *colon = '\0';
        for (char *letter = line; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        strings_add(&exchange->arena, &exchange->received,
                    arena_printf(&exchange->arena, "%s: %s", line, text_trim(&exchange->arena, colon + 1)));
    }
    return size;
}

static size_t on_body(const char *bytes, UNUSED size_t one, size_t size, void *context)
{
    struct http_exchange *exchange = context;

    if (exchange->abandoned)
        return 0;
    if (exchange->stream && (status_of(exchange) / 100 == 2 || status_of(exchange) == SWITCHING_PROTOCOLS)) {
        if (!exchange->stream(exchange->context, bytes, size))
            exchange->problem = "its answer was abandoned";
    } else if (!buffer_add(&exchange->body, bytes, size)) {
        exchange->problem = arena_printf(&exchange->arena, "its answer is over %d MiB", HTTP_MAX_BODY_MIB);
    }
    return exchange->problem ? 0 : size;
}

static void set_address(struct http_exchange *exchange, const struct http_request *request, const struct url *url)
{
    struct arena *arena = &exchange->arena;
    const char *name = url->secure ? request->tls.server_name : NULL;

    SET(exchange, URL, name ? arena_printf(arena, "https://%s:%d%s", name, url->port, url->path) : request->url);
    if (name) {
        exchange->route =
            must_have(exchange->session->curl.slist_append(NULL, arena_printf(arena, "::%s", exchange->host)));
        SET(exchange, CONNECT_TO, exchange->route);
        add_header(exchange, arena_printf(arena, "Host: %s", exchange->host));
    }
    /* Plain HTTP is trusted with a key only because loopback never leaves this machine. */
    if (request->proxy || url_is_loopback(url)) {
        SET(exchange, PROXY, text_or(request->proxy, ""));
        SET(exchange, NOPROXY, "");
    }
}

static void set_tls(struct http_exchange *exchange, const struct http_tls *tls)
{
    const char *authority = text_or(pem_path(exchange, tls->authority), tls->authority_file);

    if (authority) {
        SET(exchange, CAINFO, authority);
        SET(exchange, CAPATH, NULL);
    }
    SET(exchange, SSLCERT, pem_path(exchange, tls->certificate));
    SET(exchange, SSLKEY, pem_path(exchange, tls->key));
    SET(exchange, KEYPASSWD, ""); /* or a locked key would be asked about on the terminal */
    SET(exchange, SSL_VERIFYPEER, tls->unverified ? 0L : 1L);
    SET(exchange, SSL_VERIFYHOST, tls->unverified ? 0L : 2L);
}

static void set_content(struct http_exchange *exchange, const struct http_request *request)
{
    const char *method = text_or(request->method, "GET");
    const char *body = request->json ? json_to_text(&exchange->arena, request->json, JSON_COMPACT) : request->body;
    bool typed = false;

    for (size_t i = 0; i < request->headers.count; i++) {
        typed |= strncasecmp(request->headers.items[i], "Content-Type:", strlen("Content-Type:")) == 0;
        add_header(exchange, request->headers.items[i]);
    }
    if (!typed)
        add_header(exchange, request->json ? "Content-Type: application/json" : "Content-Type:");
    add_header(exchange, "Expect:");

    if (body || text_equal(method, "POST")) {
        SET(exchange, POSTFIELDSIZE_LARGE, (curl_off_t)(request->json && body ? strlen(body) : request->body_size));
        SET(exchange, COPYPOSTFIELDS, text_or(body, ""));
    }
    if (text_equal(method, "HEAD"))
        SET(exchange, NOBODY, 1L);
    else
        SET(exchange, CUSTOMREQUEST, method);
    /* libcurl sends a request again if a connection that it had used before closes without an answer. */
    SET(exchange, FRESH_CONNECT, (long)(text_equal(method, "POST") && !request->repeatable));
}

void http_exchange_open(struct http_exchange *exchange, struct http_session *session, CURL *handle,
                        const struct http_request *request)
{
    long timeout = request->timeout_ms ? request->timeout_ms : HTTP_DEFAULT_TIMEOUT_MS;
    struct error err;
    struct url url;

    *exchange = (struct http_exchange){
        .session = session,
        .handle = handle,
        .body = {.limit = HTTP_MAX_BODY_MIB * MIB},
        .stream = request->stream,
        .context = request->context,
    };
    if (url_parse(&exchange->arena, request->url, &url, &err) < 0) {
        exchange->problem = arena_strdup(&exchange->arena, err.message);
        return;
    }
    exchange->host = arena_printf(&exchange->arena, "%s:%d", url.host, url.port);
    set_address(exchange, request, &url);
    set_tls(exchange, &request->tls);
    set_content(exchange, request);
    SET(exchange, HTTPHEADER, exchange->headers);
    SET(exchange, USERAGENT, "rocready/" ROCREADY_VERSION);
    SET(exchange, ACCEPT_ENCODING, "");
    /* Under HTTP/2, one connection that stalls would hold up every stream. */
    SET(exchange, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(exchange, CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    SET(exchange, TIMEOUT_MS, timeout < 0 ? 0L : timeout);
    SET(exchange, LOW_SPEED_LIMIT, (long)(timeout == HTTP_UNTIL_STALL));
    SET(exchange, LOW_SPEED_TIME, timeout == HTTP_UNTIL_STALL ? (long)HTTP_STALL_SECONDS : 0L);
    /* Each transfer has such a buffer, even a GET, and there may be hundreds. */
    SET(exchange, UPLOAD_BUFFERSIZE, (long)(16 * KIB));
    SET(exchange, TCP_KEEPALIVE, 1L);
    SET(exchange, TCP_KEEPIDLE, (long)KEEPALIVE_IDLE_SECONDS);
    SET(exchange, TCP_KEEPINTVL, (long)KEEPALIVE_PAUSE_SECONDS);
    SET(exchange, ERRORBUFFER, exchange->message);
    SET(exchange, HEADERFUNCTION, on_header);
    SET(exchange, HEADERDATA, exchange);
    SET(exchange, WRITEFUNCTION, on_body);
    SET(exchange, WRITEDATA, exchange);
}

struct http_answer http_exchange_answer(struct http_exchange *exchange, CURLcode result)
{
    const struct libcurl *curl = &exchange->session->curl;
    const char *problem = exchange->problem;
    long sent = 0;

    if (!problem && result == CURLE_OPERATION_TIMEDOUT && text_starts(exchange->message, "Operation too slow"))
        problem = arena_printf(&exchange->arena, "nothing came for %d minutes", HTTP_STALL_SECONDS / 60);
    if (!problem && result != CURLE_OK)
        problem = *exchange->message ? exchange->message : curl->easy_strerror(result);
    if (problem && exchange->host && !text_starts(problem, "Failed to connect to"))
        problem = arena_printf(&exchange->arena, "%s: %s", exchange->host, problem);
    curl->easy_getinfo(exchange->handle, CURLINFO_REQUEST_SIZE, &sent);
    return (struct http_answer){
        .status = status_of(exchange),
        .problem = problem,
        .sent = sent > 0,
        .headers = exchange->received,
        .body = text_or(exchange->body.data, ""),
        .size = exchange->body.size,
    };
}

void http_exchange_close(struct http_exchange *exchange)
{
    const struct libcurl *curl = &exchange->session->curl;

    curl->easy_reset(exchange->handle);
    curl->slist_free_all(exchange->headers);
    curl->slist_free_all(exchange->route);
    buffer_free(&exchange->body);
    arena_free(&exchange->arena);
}
