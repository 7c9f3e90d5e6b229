/* What the API server's answers say. The functions are declared in api.h. */
#include "platform/kubeflow/api.h"

#include "base/json.h"
#include "base/utf8.h"

#include <string.h>

enum { LONGEST_MESSAGE = 1500, LONGEST_QUOTE = 120 };

const char *kube_refusal(struct arena *arena, const struct http_answer *answer)
{
    if (answer->problem)
        return arena_strdup(arena, answer->problem);
    if (answer->status == HTTP_UNAUTHORIZED)
        return "the API server does not accept the kubeconfig's credentials (HTTP 401); they may have expired";

    json_auto_t *status = http_json(answer);
    const char *message = text_equal(json_text_at(status, "kind"), "Status") ? json_text_at(status, "message") : NULL;
    if (message && *message)
        return utf8_shorten(arena, utf8_printable(arena, message), LONGEST_MESSAGE);

    /* A login page, a proxy's complaint, or a path that the server does not have. */
    const char *line = text_trim(arena, arena_copy(arena, answer->body, strcspn(answer->body, "\n")));
    if (!*line || strchr("<{", *line))
        return arena_printf(arena, "the server answered HTTP %d, and not as Kubernetes does", answer->status);
    return arena_printf(arena, "the server answered HTTP %d: %s", answer->status,
                        utf8_shorten(arena, utf8_printable(arena, line), LONGEST_QUOTE));
}

bool kube_may_recover(const struct http_answer *answer)
{
    return answer->problem || answer->status == 429 || answer->status >= 500;
}

json_t *kube_object(const struct http_answer *answer, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *object = http_succeeded(answer) ? http_json(answer) : NULL;

    if (json_is_object(object))
        return json_incref(object);
    error_set(err, "%s", kube_refusal(&arena, answer));
    return NULL;
}

json_t *kube_at(const json_t *object, const char *path)
{
    size_t length = strcspn(path, ".");
    json_t *value = json_object_getn(object, path, length);

    return path[length] ? kube_at(value, path + length + 1) : value;
}

const char *kube_text_at(const json_t *object, const char *path)
{
    return json_string_value(kube_at(object, path));
}

json_t *kube_item_with(const json_t *list, const char *path, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(kube_text_at(json_array_get(list, i), path), text))
            return json_array_get(list, i);
    return NULL;
}
