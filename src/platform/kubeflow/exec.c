/* The server speaks WebSocket. Nothing is sent to it after the request, so its frames are just an answer's body. */
#include "platform/kubeflow/exec.h"

#include "base/digest.h"
#include "base/pack.h"
#include "base/url.h"

#include <sys/param.h>

enum {
    /* In the first two bytes of a frame (RFC 6455). */
    OPCODE_BITS = 0x0f,
    CONTINUATION = 0,
    FIRST_CONTROL_OPCODE = 8,
    LENGTH_BITS = 0x7f,
    LENGTH_IN_2_BYTES = 126,
    LENGTH_IN_8_BYTES = 127,
    KEY_SIZE = 16,
    /* The first byte of a message. */
    CHANNEL_UNREAD = -1,
    CHANNEL_OUTPUT = 1,
    CHANNEL_ERRORS = 2,
    CHANNEL_STATUS = 3,
    HTTP_SWITCHING = 101,
    LONGEST_QUOTE = KIB,
    LONGEST_STATUS = 4 * KIB,
};

struct session {
    bool (*take)(void *context, const char *bytes, size_t size);
    void *context;
    bool satisfied;
    struct buffer errors;
    struct buffer status;

    unsigned char header[10];
    size_t header_size;
    uint64_t left; /* of the frame's payload */
    bool control;
    int channel;
};

static void take_header_byte(struct session *session, unsigned char byte)
{
    const unsigned char *header = session->header;

    session->header[session->header_size++] = byte;

    unsigned length = header[1] & LENGTH_BITS;
    size_t more = length == LENGTH_IN_8_BYTES ? 8 : length == LENGTH_IN_2_BYTES ? 2 : 0;
    if (session->header_size < 2 + more)
        return;
    session->left = more ? 0 : length;
    for (size_t i = 0; i < more; i++)
        session->left = session->left << 8 | header[2 + i];
    session->control = (header[0] & OPCODE_BITS) >= FIRST_CONTROL_OPCODE;
    if (!session->control && (header[0] & OPCODE_BITS) != CONTINUATION)
        session->channel = CHANNEL_UNREAD;
    session->header_size = 0;
}

static void take_payload(struct session *session, const char *bytes, size_t size)
{
    if (session->channel == CHANNEL_UNREAD) {
        session->channel = (unsigned char)*bytes++;
        size--;
    }
    if (session->channel == CHANNEL_OUTPUT)
        session->satisfied = !session->take(session->context, bytes, size);
    else if (size && (session->channel == CHANNEL_ERRORS || session->channel == CHANNEL_STATUS))
        buffer_add_tail(session->channel == CHANNEL_ERRORS ? &session->errors : &session->status, bytes, size);
}

static bool on_bytes(void *context, const char *bytes, size_t size)
{
    struct session *session = context;

    for (size_t at = 0; at < size && !session->satisfied;) {
        size_t taken = (size_t)MIN(size - at, session->left);

        if (!taken) {
            take_header_byte(session, (unsigned char)bytes[at++]);
            continue;
        }
        if (!session->control)
            take_payload(session, bytes + at, taken);
        session->left -= taken;
        at += taken;
    }
    return !session->satisfied;
}

static const char *explain(struct arena *arena, const struct session *session, const struct http_answer *answer)
{
    json_auto_t *status = json_loadb(session->status.data, session->status.size, 0, NULL);

    if (answer->status != HTTP_SWITCHING)
        return kube_refusal(arena, answer);
    if (session->errors.size)
        return text_trim(arena, session->errors.data);
    if (kube_text_at(status, "message"))
        return arena_strdup(arena, kube_text_at(status, "message"));
    return arena_printf(arena, "the connection to the pod broke off%s%s", answer->problem ? ": " : "",
                        text_or(answer->problem, ""));
}

int pod_exec(const struct scope *scope, const char *pod, const char *container, const struct strings *command,
             bool (*take)(void *context, const char *bytes, size_t size), void *context, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct session session = {
        .take = take, .context = context, .errors.limit = LONGEST_QUOTE, .status.limit = LONGEST_STATUS};
    const char *headers[] = {
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Protocol: v4.channel.k8s.io",
        arena_printf(&arena, "Sec-WebSocket-Key: %s", base64_encode(&arena, random_hex(&arena, KEY_SIZE), KEY_SIZE)),
    };
    struct kube_request request = {
        .path = arena_printf(&arena, "%s/exec?container=%s&stdout=true&stderr=true",
                             object_path(&arena, scope->name_space, "pods", pod), container),
        .headers = {headers, COUNT_OF(headers)},
        .timeout_ms = HTTP_UNTIL_STALL,
        .stream = on_bytes,
        .context = &session,
    };
    struct http_answer answer;

    for (size_t i = 0; i < command->count; i++)
        request.path = arena_printf(&arena, "%s&command=%s", request.path, url_escape(&arena, command->items[i]));
    kube_call(scope->kube, &arena, &request, &answer, err);
    if (!session.satisfied)
        error_set(err, "%s", explain(&arena, &session, &answer));
    buffer_free(&session.errors);
    buffer_free(&session.status);
    return session.satisfied ? 0 : -1;
}
