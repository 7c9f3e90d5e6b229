/* What the user may do in the namespace. */
#include "platform/kubeflow/surveyor.h"

#include "base/json.h"

#include <string.h>

#define REVIEWS "/apis/authorization.k8s.io/v1/"

enum purpose { FOR_ANY_RUN, FOR_SECRETS, FOR_OWN_RUNTIME, FOR_PODS, FOR_EVENTS };

static const struct right {
    enum purpose purpose;
    const char *verb;
    const char *group;
    const char *resource;
} rights[] = {
    {FOR_ANY_RUN, "create", TRAINER_GROUP, "trainjobs"},
    {FOR_ANY_RUN, "get", TRAINER_GROUP, "trainjobs"},
    {FOR_ANY_RUN, "list", TRAINER_GROUP, "trainjobs"},
    {FOR_ANY_RUN, "watch", TRAINER_GROUP, "trainjobs"},
    {FOR_ANY_RUN, "patch", TRAINER_GROUP, "trainjobs"},
    {FOR_ANY_RUN, "delete", TRAINER_GROUP, "trainjobs"},
    {FOR_ANY_RUN, "create", "", "configmaps"},
    {FOR_ANY_RUN, "list", "", "pods"},
    {FOR_ANY_RUN, "watch", "", "pods"},
    {FOR_ANY_RUN, "get", "", "pods/log"},
    {FOR_SECRETS, "create", "", "secrets"},
    {FOR_OWN_RUNTIME, "create", TRAINER_GROUP, "trainingruntimes"},
    {FOR_OWN_RUNTIME, "patch", TRAINER_GROUP, "trainingruntimes"},
    {FOR_OWN_RUNTIME, "delete", TRAINER_GROUP, "trainingruntimes"},
    {FOR_PODS, "create", "", "pods"},
    {FOR_PODS, "get", "", "pods"},
    {FOR_PODS, "delete", "", "pods"},
    {FOR_PODS, "get", "", "pods/exec"},
    {FOR_EVENTS, "list", "", "events"},
    {FOR_EVENTS, "watch", "", "events"},
};

static unsigned bit_of(const struct right *right)
{
    return 1U << (right - rights);
}

static bool covers(const json_t *rule, const char *key, const char *word)
{
    cleanup_arena struct arena arena = {0};
    struct strings words = json_to_strings(&arena, json_object_get(rule, key));

    return strings_contain(&words, "*") || strings_contain(&words, word) ||
           (strchr(word, '/') && strings_contain(&words, arena_printf(&arena, "*%s", strchr(word, '/'))));
}

static bool is_granted(const json_t *rules, const struct right *right)
{
    const json_t *rule;
    size_t i;

    json_array_foreach (rules, i, rule)
        if (covers(rule, "verbs", right->verb) && covers(rule, "apiGroups", right->group) &&
            covers(rule, "resources", right->resource) && !json_array_size(json_object_get(rule, "resourceNames")))
            return true;
    return false;
}

/* A right that cannot be asked about is tried, unless a run can do without it. */
static void on_right(void *context, const struct reply *reply)
{
    struct surveyor *surveyor = context;
    const struct right *right = reply->subject;

    if (!reply->object)
        surveyor_note_unread(surveyor, "permissions", reply);
    if (reply->object ? !json_is_true(kube_at(reply->object, "status.allowed")) : right->purpose == FOR_OWN_RUNTIME)
        surveyor->denied |= bit_of(right);
}

static void ask_right(struct surveyor *surveyor, const struct right *right)
{
    const char *slash = strchr(right->resource, '/');
    json_t *body = json_pack("{s{s{ss ss ss ss% ss*}}}", "spec", "resourceAttributes", "namespace",
                             surveyor->settled->name_space, "verb", right->verb, "group", right->group, "resource",
                             right->resource, strcspn(right->resource, "/"), "subresource", slash ? slash + 1 : NULL);

    inquiry_ask(surveyor->inquiry, (struct question){REVIEWS "selfsubjectaccessreviews", body, .answered = on_right,
                                                     .subject = (void *)right});
}

/* One answer lists all that RBAC grants. Where a cloud's own authorizer has a say too, the rest is asked one by one. */
static void on_rules(void *context, const struct reply *reply)
{
    struct surveyor *surveyor = context;
    bool complete = json_is_false(kube_at(reply->object, "status.incomplete"));

    for (const struct right *right = rights; right < rights + COUNT_OF(rights); right++) {
        if (is_granted(kube_at(reply->object, "status.resourceRules"), right))
            continue;
        if (complete)
            surveyor->denied |= bit_of(right);
        else
            ask_right(surveyor, right);
    }
}

void ask_rights(struct surveyor *surveyor)
{
    json_t *body = json_pack("{s{ss}}", "spec", "namespace", surveyor->settled->name_space);
    inquiry_ask(surveyor->inquiry, (struct question){REVIEWS "selfsubjectrulesreviews", body, .answered = on_rules});
}

static bool may(const struct surveyor *surveyor, enum purpose purpose)
{
    for (const struct right *right = rights; right < rights + COUNT_OF(rights); right++)
        if (right->purpose == purpose && surveyor->denied & bit_of(right))
            return false;
    return true;
}

void settle_rights(struct surveyor *surveyor)
{
    surveyor->settled->may = (struct kube_rights){
        .own_runtime = may(surveyor, FOR_OWN_RUNTIME),
        .secrets = may(surveyor, FOR_SECRETS),
        .pods = may(surveyor, FOR_PODS),
        .events = may(surveyor, FOR_EVENTS),
    };
    for (const struct right *right = rights; right < rights + COUNT_OF(rights); right++) {
        bool needed =
            right->purpose == FOR_ANY_RUN || (right->purpose == FOR_SECRETS && surveyor_makes_secret(surveyor));

        if (needed && surveyor->denied & bit_of(right))
            strings_add(surveyor->arena, &surveyor->cluster->forbidden,
                        arena_printf(surveyor->arena, "%s %s", right->verb, right->resource));
    }
}
