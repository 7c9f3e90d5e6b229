/* Whether the cluster has Trainer, which dialect that speaks, and the job's runtime. */
#include "platform/kubeflow/surveyor.h"

#include "base/json.h"
#include "base/url.h"
#include "platform/kubeflow/dialects.h"

#include <string.h>

/* Every user who has logged in may ask this, so it also shows whether the cluster can be reached at all. */
static void on_trainer(void *context, const struct reply *reply)
{
    const struct surveyor *surveyor = context;

    surveyor->cluster->no_trainer = reply->status == HTTP_NOT_FOUND;
    if (!reply->object && reply->status != HTTP_NOT_FOUND)
        surveyor->cluster->unreachable = arena_strdup(surveyor->arena, reply->refusal);
}

void ask_trainer(struct surveyor *surveyor)
{
    inquiry_ask(surveyor->inquiry, (struct question){TRAINER_API, .answered = on_trainer});
}

/* Takes the newest dialect whose field the text names, or does not name. */
static void choose_dialect(struct surveyor *surveyor, const char *text, const char *before, bool if_named)
{
    surveyor->cluster->strange_trainer = true;
    for (enum dialect dialect = 0; dialect < COUNT_OF(dialect_fields); dialect++) {
        const char *words = arena_printf(surveyor->arena, "%s%s\"", before, dialect_fields[dialect]);

        if ((strstr(text, words) != NULL) == if_named) {
            surveyor->settled->dialect = dialect;
            surveyor->cluster->strange_trainer = false;
        }
    }
}

static void on_schema(void *context, const struct reply *reply)
{
    if (reply->object)
        choose_dialect(context, reply->answer->body, "\"", true);
    else
        surveyor_note_unread(context, "Trainer's release", reply);
}

static void on_dialect(void *context, const struct reply *reply)
{
    struct surveyor *surveyor = context;

    if (reply->status == HTTP_BAD_REQUEST && strstr(reply->refusal, "unknown field"))
        choose_dialect(surveyor, reply->refusal, "unknown field \"spec.", false);
    else
        inquiry_ask(surveyor->inquiry, (struct question){"/openapi/v3" TRAINER_API, .answered = on_schema});
}

/*
 * Every release has the same API version, and the schema is a megabyte. But a strict dry run of a TrainJob with all
 * three fields is refused as it is decoded, before any webhook sees it, and the refusal names the two that are unknown.
 */
void ask_dialect(struct surveyor *surveyor)
{
    json_t *body = json_pack("{ss ss s{ss} s{}}", "apiVersion", TRAINER_VERSION, "kind", "TrainJob", "metadata", "name",
                             "rocready", "spec");
    const char *path = arena_printf(surveyor->arena, "%s?dryRun=All&fieldValidation=Strict",
                                    surveyor_path(surveyor, "trainjobs", NULL));

    for (size_t i = 0; i < COUNT_OF(dialect_fields); i++)
        json_put(json_object_get(body, "spec"), dialect_fields[i], json_array());
    inquiry_ask(surveyor->inquiry, (struct question){path, body, .answered = on_dialect});
}

json_t *runtime_pod_template(const json_t *runtime)
{
    return kube_at(kube_item_with(kube_at(runtime, "spec.template.spec.replicatedJobs"), "name", "node"),
                   "template.spec.template");
}

json_t *pod_container(const json_t *spec)
{
    return kube_item_with(json_object_get(spec, "containers"), "name", "node");
}

json_t *runtime_container(const json_t *runtime)
{
    return pod_container(json_object_get(runtime_pod_template(runtime), "spec"));
}

static void on_cluster_runtime(void *context, const struct reply *reply)
{
    struct surveyor *surveyor = context;

    surveyor->runtime = json_deep_copy(reply->object);
    if (reply->status == HTTP_NOT_FOUND && surveyor->runtime_unread.why)
        surveyor->settled->runtime_kind = "TrainingRuntime"; /* if it is anywhere */
    else if (!reply->object && reply->status != HTTP_NOT_FOUND)
        surveyor->runtime_unread = unread_of(surveyor->arena, "the runtime", reply);
}

static void on_own_runtime(void *context, const struct reply *reply)
{
    struct surveyor *surveyor = context;
    const char *path = arena_printf(surveyor->arena, TRAINER_API "/clustertrainingruntimes/%s",
                                    url_escape(surveyor->arena, surveyor->settled->runtime_name));

    if (reply->object) {
        surveyor->runtime = json_deep_copy(reply->object);
        surveyor->settled->runtime_kind = "TrainingRuntime";
        return;
    }
    if (reply->status != HTTP_NOT_FOUND)
        surveyor->runtime_unread = unread_of(surveyor->arena, "the runtime", reply);
    inquiry_ask(surveyor->inquiry, (struct question){path, .answered = on_cluster_runtime});
}

void ask_runtime(struct surveyor *surveyor)
{
    const char *path = surveyor_path(surveyor, "trainingruntimes", surveyor->settled->runtime_name);
    inquiry_ask(surveyor->inquiry, (struct question){path, .answered = on_own_runtime});
}

static void add_runtime_name(void *context, const json_t *object, UNUSED void *subject)
{
    const struct surveyor *surveyor = context;
    const char *name = kube_text_at(object, "metadata.name");

    if (name && kube_at(object, "spec.mlPolicy.torch"))
        strings_add(surveyor->arena, &surveyor->cluster->runtimes, arena_strdup(surveyor->arena, name));
}

static void adopt_runtime(struct surveyor *surveyor)
{
    const json_t *container = runtime_container(surveyor->runtime);

    surveyor->settled->runtime = json_to_text(surveyor->arena, surveyor->runtime, JSON_COMPACT);
    surveyor->settled->runtime_image = json_copy_text_at(surveyor->arena, container, "image");
    if (!container)
        surveyor->cluster->runtime_lacks = "job `node` with a container `node`";
    else if (!kube_at(surveyor->runtime, "spec.mlPolicy.torch"))
        surveyor->cluster->runtime_lacks = "`torch` policy, which tells the pods where to meet";
}

void choose_runtime(struct surveyor *surveyor)
{
    struct kube_settled *settled = surveyor->settled;
    struct cluster_facts *cluster = surveyor->cluster;

    cluster->runtime = settled->runtime_name;
    if (!settled->settings.runtime && settled->may.own_runtime) {
        settled->runtime_name = NULL;
        settled->runtime_kind = "TrainingRuntime";
        json_decref(surveyor->runtime);
        surveyor->runtime = NULL;
    } else if (surveyor->runtime) {
        adopt_runtime(surveyor);
    } else if (surveyor->runtime_unread.why) {
        *ARENA_APPEND(surveyor->arena, cluster->unread, cluster->unread_count) = surveyor->runtime_unread;
    } else {
        cluster->no_runtime = true;
        inquiry_ask(surveyor->inquiry,
                    (struct question){TRAINER_API "/clustertrainingruntimes", .each = add_runtime_name});
        inquiry_ask(surveyor->inquiry,
                    (struct question){surveyor_path(surveyor, "trainingruntimes", NULL), .each = add_runtime_name});
    }
}
