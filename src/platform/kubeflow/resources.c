#include "platform/kubeflow/resources.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/url.h"

#include <string.h>

enum { TRIES = 6, FIRST_PAUSE_MS = 100 };

char *object_path(struct arena *arena, const char *name_space, const char *plural, const char *name)
{
    return arena_printf(arena, "%s/namespaces/%s/%s%s%s", text_starts(plural, "train") ? TRAINER_API : "/api/v1",
                        url_escape(arena, name_space), plural, name ? "/" : "", name ? url_escape(arena, name) : "");
}

/* Trainer's webhook looks for a runtime in a cache, which takes a moment to get a new one. */
static bool is_worth_repeating(const struct http_answer *answer)
{
    return kube_may_recover(answer) || (!http_succeeded(answer) && strstr(answer->body, "must be created before"));
}

static json_t *insist(const struct scope *scope, const struct kube_request *request, int *status, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct http_answer answer;

    for (int try = 1;; try++) {
        kube_call(scope->kube, &arena, request, &answer, err);
        if (try == TRIES || !is_worth_repeating(&answer))
            break;
        clock_sleep(FIRST_PAUSE_MS << (try - 1));
    }
    *status = answer.status;
    return kube_object(&answer, err);
}

json_t *object_get(const struct scope *scope, const char *plural, const char *name, int *status, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct kube_request request = {.path = object_path(&arena, scope->name_space, plural, name)};

    return insist(scope, &request, status, err);
}

static json_t *create(const struct scope *scope, const char *plural, const json_t *object, const char *accept,
                      struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *name = kube_text_at(object, "metadata.name");
    struct kube_request request = {
        .method = "POST",
        .path = arena_printf(&arena, "%s?fieldValidation=Strict&fieldManager=rocready",
                             object_path(&arena, scope->name_space, plural, NULL)),
        .json = object,
        .accept = accept,
        .repeatable = true,
    };
    int status;
    json_t *made = insist(scope, &request, &status, err);

    /* The name has the run's id in it, so only an earlier try, whose answer was lost, can have taken it. */
    if (!made && status == HTTP_CONFLICT)
        made = object_get(scope, plural, name, &status, err);
    if (!made)
        error_prefix(err, "cannot make the %s %s", json_text_at(object, "kind"), name);
    return made;
}

json_t *object_create(const struct scope *scope, const char *plural, const json_t *object, struct error *err)
{
    return create(scope, plural, object, NULL, err);
}

json_t *object_patch(const struct scope *scope, const char *plural, const char *name, const json_t *patch,
                     struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct kube_request request = {
        .method = "PATCH",
        .path = arena_printf(&arena, "%s?fieldValidation=Strict&fieldManager=rocready",
                             object_path(&arena, scope->name_space, plural, name)),
        .json = patch,
        .content_type = MERGE_PATCH,
    };

    return insist(scope, &request, &(int){0}, err);
}

int object_delete(const struct scope *scope, const char *plural, const char *name, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct kube_request request = {
        .method = "DELETE",
        .path = arena_printf(&arena, "%s" IN_BACKGROUND, object_path(&arena, scope->name_space, plural, name)),
    };
    int status;
    json_auto_t *answer = insist(scope, &request, &status, err);

    return answer || status == HTTP_NOT_FOUND ? 0 : fail_context(err, "cannot delete %s/%s", plural, name);
}

void object_set_owner(json_t *object, const json_t *owner)
{
    json_put(json_object_get(object, "metadata"), "ownerReferences",
             json_pack("[{ss? ss? ss? ss?}]", "apiVersion", json_text_at(owner, "apiVersion"), "kind",
                       json_text_at(owner, "kind"), "name", kube_text_at(owner, "metadata.name"), "uid",
                       kube_text_at(owner, "metadata.uid")));
}

int object_create_owned(const struct scope *scope, const char *plural, json_t *object, const json_t *owner,
                        struct error *err)
{
    if (!object)
        return 0;
    object_set_owner(object, owner);

    json_auto_t *made = create(scope, plural, object, ONLY_METADATA, err);
    return made ? 0 : -1;
}
