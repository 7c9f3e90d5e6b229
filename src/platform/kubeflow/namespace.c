/* The namespace, and the things in it that the job's pods name. */
#include "platform/kubeflow/surveyor.h"

#include "base/json.h"
#include "platform/kubeflow/resources.h"

static void on_namespace(void *context, const struct reply *reply)
{
    struct surveyor *surveyor = context;
    const json_t *labels = kube_at(reply->object, "metadata.labels");
    const char *injection = json_text_at(labels, "istio-injection");

    surveyor->cluster->no_namespace = reply->status == HTTP_NOT_FOUND;
    if (!reply->object && reply->status != HTTP_NOT_FOUND)
        surveyor_note_unread(surveyor, "the namespace", reply);
    surveyor->meshed = injection ? text_equal(injection, "enabled") : json_text_at(labels, "istio.io/rev") != NULL;
    surveyor->cluster->pod_security = json_copy_text_at(surveyor->arena, labels, "pod-security.kubernetes.io/enforce");
}

void ask_namespace(struct surveyor *surveyor)
{
    const char *path = arena_printf(surveyor->arena, "/api/v1/namespaces/%s", surveyor->settled->name_space);
    inquiry_ask(surveyor->inquiry, (struct question){path, .answered = on_namespace});
}

/* The subject is what to call it: "claim data". */
static void on_reference(void *context, const struct reply *reply)
{
    struct surveyor *surveyor = context;

    if (reply->status == HTTP_NOT_FOUND)
        strings_add(surveyor->arena, &surveyor->cluster->missing, reply->subject);
    else if (!reply->object)
        surveyor_note_unread(surveyor, arena_printf(surveyor->arena, "the %s", (const char *)reply->subject), reply);
}

static void on_claim(void *context, const struct reply *reply)
{
    struct surveyor *surveyor = context;
    struct strings modes = json_to_strings(surveyor->arena, kube_at(reply->object, "spec.accessModes"));

    on_reference(context, reply);
    if (!reply->object)
        return;

    struct cluster_claim *claim =
        ARENA_APPEND(surveyor->arena, surveyor->cluster->claims, surveyor->cluster->claim_count);
    claim->name = text_after(reply->subject, "claim ");
    claim->one_pod = strings_contain(&modes, "ReadWriteOncePod");
    claim->one_node = modes.count == 1 && strings_contain(&modes, "ReadWriteOnce");
    if (kube_at(reply->object, "metadata.deletionTimestamp"))
        claim->unusable = "is being deleted";
    else if (text_equal(kube_text_at(reply->object, "status.phase"), "Lost"))
        claim->unusable = "has lost its volume";
}

static void ask_reference(struct surveyor *surveyor, const char *plural, const char *kind, const char *name)
{
    bool is_claim = text_equal(kind, "claim");

    if (name && *name)
        inquiry_ask(surveyor->inquiry, (struct question){
                                           surveyor_path(surveyor, plural, name),
                                           .accept = is_claim ? NULL : ONLY_METADATA,
                                           .answered = is_claim ? on_claim : on_reference,
                                           .subject = arena_printf(surveyor->arena, "%s %s", kind, name),
                                       });
}

void ask_references(struct surveyor *surveyor)
{
    const json_t *item;
    size_t i;

    json_array_foreach (json_object_get(surveyor->pod, "volumes"), i, item) {
        const char *folder = kube_text_at(item, "hostPath.path");

        if (folder)
            strings_add(surveyor->arena, &surveyor->cluster->host_mounts, arena_strdup(surveyor->arena, folder));
        ask_reference(surveyor, "persistentvolumeclaims", "claim",
                      kube_text_at(item, "persistentVolumeClaim.claimName"));
    }
    ask_reference(surveyor, "secrets", "pull secret", surveyor->launch->job->registry.pull_secret);
    ask_reference(surveyor, "serviceaccounts", "service account", json_text_at(surveyor->pod, "serviceAccountName"));
}
