/* What the job would add to each limit of the namespace's quotas. */
#include "platform/kubeflow/surveyor.h"

#include "base/json.h"
#include "platform/kubeflow/scheduling.h"

#include <string.h>
#include <sys/param.h>

/* "requests.cpu" and "limits.cpu" count cpu, as "cpu" does. */
static const char *counted_resource(const char *key)
{
    return text_or(text_after(key, "requests."), text_or(text_after(key, "limits."), key));
}

static int64_t wanted_of(const struct surveyor *surveyor, const char *key)
{
    static const char *const made_once[] = {
        "configmaps", "services", "jobs.batch", "jobsets.jobset.x-k8s.io", "trainjobs.trainer.kubeflow.org",
    };
    const char *resource = counted_resource(text_or(text_after(key, "count/"), key));
    int64_t pods = job_nodes(surveyor->launch->job);
    int64_t each =
        text_starts(key, "limits.")
            ? quantity_amount(json_object_get(json_object_get(surveyor_resources(surveyor), "limits"), resource))
            : pod_amount(surveyor->pod, resource);

    if (TEXT_AMONG(made_once, resource))
        return AMOUNT_UNIT;
    if (text_equal(resource, "secrets"))
        return surveyor_makes_secret(surveyor) ? AMOUNT_UNIT : 0;
    return MIN(each, INT64_MAX / pods) * pods;
}

/* Whether a LimitRange of the namespace has this field, such as "default", for a resource. */
static bool is_bounded(const struct surveyor *surveyor, const char *field, const char *resource)
{
    const json_t *bound;
    size_t i;

    json_array_foreach (surveyor->bounds, i, bound)
        if (json_object_get(json_object_get(bound, field), resource))
            return true;
    return false;
}

/* A request that is left out is taken from the limit, but not the other way round; or both come from a LimitRange. */
static bool is_unstated(const struct surveyor *surveyor, const char *key)
{
    const json_t *resources = surveyor_resources(surveyor);
    const char *resource = counted_resource(key);

    if (!surveyor->bounds || !(text_equal(resource, "cpu") || text_equal(resource, "memory")))
        return false;
    if (json_object_get(json_object_get(resources, "limits"), resource) || is_bounded(surveyor, "default", resource))
        return false;
    return text_starts(key, "limits.") || !(json_object_get(json_object_get(resources, "requests"), resource) ||
                                            is_bounded(surveyor, "defaultRequest", resource));
}

static void weigh_quota(struct surveyor *surveyor, const json_t *object)
{
    struct cluster_facts *cluster = surveyor->cluster;
    const char *name = arena_strdup(surveyor->arena, text_or(kube_text_at(object, "metadata.name"), ""));
    const char *key;
    const json_t *hard;

    json_object_foreach (kube_at(object, "spec.hard"), key, hard) {
        *ARENA_APPEND(surveyor->arena, cluster->quotas, cluster->quota_count) = (struct quota){
            .name = name,
            .resource = arena_strdup(surveyor->arena, key),
            .hard = quantity_amount(hard),
            .used = quantity_amount(json_object_get(kube_at(object, "status.used"), key)),
            .wanted = wanted_of(surveyor, key),
            .unstated = is_unstated(surveyor, key),
            .refuses = strstr(key, "trainjobs") || text_ends(key, "configmaps") || text_ends(key, "secrets"),
            .scoped = kube_at(object, "spec.scopes") || kube_at(object, "spec.scopeSelector"),
        };
    }
}

void weigh_quotas(struct surveyor *surveyor)
{
    for (size_t i = 0; i < json_array_size(surveyor->quotas); i++)
        weigh_quota(surveyor, json_array_get(surveyor->quotas, i));
}

static void keep_quota(void *context, const json_t *object, UNUSED void *subject)
{
    const struct surveyor *surveyor = context;

    json_array_append_new(surveyor->quotas, json_deep_copy(object));
    surveyor->settled->cpu_is_ruled |= json_object_get(kube_at(object, "spec.hard"), "limits.cpu") != NULL;
}

static void on_quotas(void *context, const struct reply *reply)
{
    if (!reply->object)
        surveyor_note_unread(context, "quota", reply);
}

static void keep_bounds(void *context, const json_t *object, UNUSED void *subject)
{
    const struct surveyor *surveyor = context;
    json_array_extend(surveyor->bounds, kube_at(object, "spec.limits"));
}

static void on_bounds(void *context, const struct reply *reply)
{
    static const char *const fields[] = {"default", "max", "min", "maxLimitRequestRatio"};
    struct surveyor *surveyor = context;

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        surveyor->settled->cpu_is_ruled |= is_bounded(surveyor, fields[i], "cpu");
    if (reply->object)
        return;
    surveyor_note_unread(surveyor, "limit ranges", reply);
    json_decref(surveyor->bounds);
    surveyor->bounds = NULL;
}

void ask_quotas(struct surveyor *surveyor)
{
    surveyor->quotas = must_have(json_array());
    surveyor->bounds = must_have(json_array());
    inquiry_ask(surveyor->inquiry, (struct question){surveyor_path(surveyor, "resourcequotas", NULL),
                                                     .each = keep_quota, .answered = on_quotas});
    inquiry_ask(surveyor->inquiry, (struct question){surveyor_path(surveyor, "limitranges", NULL), .each = keep_bounds,
                                                     .answered = on_bounds});
}
