#include "platform/kubeflow/manifest.h"

#include "base/image_name.h"
#include "base/json.h"
#include "base/pack.h"
#include "base/utf8.h"
#include "base/yaml_write.h"
#include "platform/kubeflow/dialects.h"
#include "platform/kubeflow/resources.h"
#include "platform/kubeflow/template.h"
#include "platform/parcel.h"
#include "platform/pod.h"

#include <ctype.h>
#include <string.h>

enum {
    /* JobSet allows 63 characters in NAME-node-0-4095-xxxxx. */
    LONGEST_NAME = 45,
    LONGEST_SHOWN_COMMAND = 32 * KIB,
};

char *manifest_name(struct arena *arena, const struct launch *launch, int attempt)
{
    const char *end = attempt > 1 ? arena_printf(arena, "%s-%d", launch->id, attempt) : launch->id;
    const char *name = launch->job->name;

    /* A Service's name starts with a letter. */
    while (*name && !isalpha((unsigned char)*name))
        name++;

    const char *start = text_slug(arena, name, LONGEST_NAME - strlen(end) - 1);
    return arena_printf(arena, "%s-%s", *start ? start : "job", end);
}

static json_t *object(const struct launch *launch, const char *version, const char *kind, const char *name)
{
    const struct kube_job *job = launch->settled;

    return must_have(json_pack("{ss ss s{ss ss* so}}", "apiVersion", version, "kind", kind, "metadata", "name", name,
                               "namespace", job->cluster.name_space, "labels", template_labels(launch->id)));
}

static json_t *base_runtime(const struct kube_job *job)
{
    if (job->cluster.runtime)
        return json_loads(job->cluster.runtime, 0, NULL);
    return json_pack("{s{s{si s{}} s{s{s[{ss s{s{s{ss}} s{s{s{s[{ss}]}}}}}]}}}}", "spec", "mlPolicy", "numNodes", 1,
                     "torch", "template", "spec", "replicatedJobs", "name", "node", "template", "metadata", "labels",
                     "trainer.kubeflow.org/trainjob-ancestor-step", "trainer", "spec", "template", "spec", "containers",
                     "name", "node");
}

/* Kubernetes is to restart and replace nothing, so a failed pod stays, with its log, and only rocready retries. */
static json_t *own_runtime(const struct launch *launch, const char *name, json_t *base, json_t *metadata)
{
    json_t *runtime = object(launch, TRAINER_VERSION, "TrainingRuntime", name);
    json_t *jobset = kube_at(base, "spec.template");
    json_t *job;
    size_t i;

    json_put_text(kube_at(runtime, "metadata.labels"), "trainer.kubeflow.org/framework", "torch");
    json_put_text(kube_at(runtime_pod_template(base), "spec"), "restartPolicy", "Never");
    json_array_foreach (kube_at(jobset, "spec.replicatedJobs"), i, job)
        if (text_equal(json_text_at(job, "name"), "node"))
            json_put(kube_at(job, "template.spec"), "backoffLimit", json_integer(0));
    json_object_del(kube_at(jobset, "spec"), "failurePolicy");
    json_object_update_recursive(jobset, metadata);
    json_object_set(runtime, "spec", json_object_get(base, "spec"));
    return runtime;
}

/* Takes what a TrainJob's `trainer` sets out of the container. */
static json_t *take_trainer(const struct launch *launch, json_t *template)
{
    static const char *const keys[][2] = {{"image", "image"},
                                          {"command", "command"},
                                          {"args", "args"},
                                          {"env", "env"},
                                          {"resources", "resourcesPerNode"}};
    json_t *container = json_array_get(kube_at(template, "spec.containers"), 0);
    json_t *trainer =
        must_have(json_pack("{si si}", "numNodes", job_nodes(launch->job), "numProcPerNode", launch->gpus));

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *value = json_object_get(container, keys[i][0]);

        if (value && (!json_is_object(value) || json_object_size(value)))
            json_object_set(trainer, keys[i][1], value);
        json_object_del(container, keys[i][0]);
    }
    return trainer;
}

static json_t *trainjob(const struct launch *launch, const char *name, json_t *template, json_t *metadata)
{
    cleanup_arena struct arena arena = {0};
    const struct kube_job *job = launch->settled;
    const struct strings words = launch_command(&arena, launch);
    const char *command = words.count ? shell_join(&arena, &words) : job_kind_name(launch->job->kind);
    json_t *made = object(launch, TRAINER_VERSION, "TrainJob", name);
    json_t *spec = must_have(json_pack(
        "{s{ss ss} so}", "runtimeRef", "name", job->own_runtime ? name : job->cluster.runtime_name, "kind",
        job->own_runtime ? "TrainingRuntime" : job->cluster.runtime_kind, "trainer", take_trainer(launch, template)));

    json_put(json_object_get(made, "metadata"), "labels", json_from_env(&job->cluster.settings.labels));
    json_object_update_new(kube_at(made, "metadata.labels"), template_labels(launch->id));
    json_put(json_object_get(made, "metadata"), "annotations", json_from_env(&job->cluster.settings.annotations));
    /* For people: the probe has the command in its plan. */
    json_put_text(kube_at(made, "metadata.annotations"), "rocready/command",
                  utf8_shorten(&arena, utf8_repair(&arena, command), LONGEST_SHOWN_COMMAND));
    if (!job->own_runtime)
        dialect_put_changes(job->cluster.dialect, spec, template, metadata);
    json_put(made, "spec", spec);
    return made;
}

static json_t *encoded(const char *text)
{
    cleanup_arena struct arena arena = {0};
    return json_string(base64_encode(&arena, text, strlen(text)));
}

static json_t *secret(const struct launch *launch, const char *name)
{
    json_t *made = object(launch, "v1", "Secret", name);
    json_t *data = must_have(json_object());

    for (size_t i = 0; i < launch->job->secrets.count; i++) {
        const char *variable = launch->job->secrets.items[i];
        json_put(data, variable, encoded(text_or(job_secret(launch->job, launch->env, variable), "")));
    }
    json_put(made, "immutable", json_true());
    json_put(made, "data", data);
    return made;
}

json_t *manifest_pull_secret(const char *name, const char *image, const char *username, const char *password,
                             struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct image_name parts;

    if (image_name_parse(&arena, text_or(image, ""), &parts, err) < 0)
        return NULL;

    const char *registry = text_equal(parts.registry, DOCKER_HUB) ? "https://index.docker.io/v1/" : parts.registry;
    json_auto_t *login = json_pack("{s{s{so}}}", "auths", registry, "auth",
                                   encoded(arena_printf(&arena, "%s:%s", text_or(username, ""), password)));
    return must_have(json_pack("{ss ss s{ss} ss s{so}}", "apiVersion", "v1", "kind", "Secret", "metadata", "name", name,
                               "type", "kubernetes.io/dockerconfigjson", "data", ".dockerconfigjson",
                               encoded(json_to_text(&arena, login, JSON_COMPACT))));
}

static int make_secrets(const struct launch *launch, const char *name, struct manifest *manifest, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct job_registry *registry = &launch->job->registry;
    const char *password = launch_registry_password(launch);

    if (launch->job->secrets.count)
        manifest->secret = secret(launch, name);
    if (!registry->password_env)
        return 0;
    if (!password)
        return fail(err, "$%s, the registry's password, is not set", registry->password_env);
    manifest->pull_secret =
        manifest_pull_secret(template_pull_secret(&arena, name), json_text_at(launch->deployment, "image"),
                             registry->username, password, err);
    if (!manifest->pull_secret)
        return -1;
    json_put(json_object_get(manifest->pull_secret, "metadata"), "labels", template_labels(launch->id));
    return 0;
}

/* For the JobSet: the pods' own, without what is meant for Istio. */
static json_t *jobset_metadata(const json_t *template)
{
    json_t *metadata = json_deep_copy(json_object_get(template, "metadata"));

    json_object_del(json_object_get(metadata, "labels"), ISTIO_INJECTION);
    json_object_del(json_object_get(metadata, "annotations"), ISTIO_INJECTION);
    if (!json_object_size(json_object_get(metadata, "annotations")))
        json_object_del(metadata, "annotations");
    return metadata;
}

int manifest_make(const struct launch *launch, const struct attempt *attempt, struct manifest *manifest,
                  struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct kube_job *job = launch->settled;
    const char *name = manifest_name(&arena, launch, attempt->number);
    json_auto_t *template = template_of_job(launch, name, attempt->number, err);
    json_auto_t *base = base_runtime(job);
    struct parcel parcel;

    if (!template || parcel_pack(&arena, launch, attempt, &parcel, err) < 0)
        return -1;

    json_auto_t *metadata = jobset_metadata(template);
    manifest->trainjob = trainjob(launch, name, template, metadata);
    manifest->template = json_incref(runtime_pod_template(base));
    if (!runtime_container(base))
        return fail(err, "the runtime %s has no job `node` with a container `node`", job->cluster.runtime_name);
    pod_merge(manifest->template, template);
    if (job->image)
        json_put_text(runtime_container(base), "image", job->image);
    if (job->own_runtime) {
        json_auto_t *for_jobset = json_pack("{sO}", "metadata", metadata);

        /* The TrainJob has them, and Kubeflow's SDK reads no runtime whose only limit is amd.com/gpu. */
        json_object_del(runtime_container(base), "resources");
        manifest->runtime = own_runtime(launch, name, base, for_jobset);
    }
    manifest->parcel = object(launch, "v1", "ConfigMap", name);
    json_put(manifest->parcel, "immutable", json_true());
    json_put(manifest->parcel, "binaryData",
             json_pack("{ss}", PARCEL_KEY, base64_encode(&arena, parcel.bytes, parcel.size)));
    return launch->dry_run ? 0 : make_secrets(launch, name, manifest, err);
}

void manifest_free(struct manifest *manifest)
{
    json_t *const all[] = {manifest->runtime, manifest->trainjob,    manifest->parcel,
                           manifest->secret,  manifest->pull_secret, manifest->template};

    for (size_t i = 0; i < COUNT_OF(all); i++)
        json_decref(all[i]);
}

static const char *secrets_comment(struct arena *arena, const struct launch *launch, const char *name)
{
    const struct job *job = launch->job;
    const char *text = "";

    if (job->secrets.count)
        text = arena_printf(arena, "# Not shown: the Secret %s, with the keys %s.\n", name,
                            strings_join(arena, &job->secrets, ", "));
    if (job->registry.password_env)
        text = arena_printf(arena, "%s# Not shown: the docker-registry Secret %s, with the password in $%s.\n", text,
                            template_pull_secret(arena, name), job->registry.password_env);
    return text;
}

const char *manifest_render(struct arena *arena, const struct launch *launch, const struct attempt *attempt)
{
    cleanup_manifest struct manifest manifest = {0};
    struct strings documents = {0};
    struct error err;

    /* The survey has made a finding of whatever goes wrong here. */
    if (manifest_make(launch, attempt, &manifest, &err) < 0)
        return "";

    const json_t *const objects[] = {manifest.runtime, manifest.trainjob, manifest.parcel};
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        if (objects[i])
            strings_add(arena, &documents, yaml_from_json(arena, objects[i]));
    return arena_printf(arena, "%s%s", secrets_comment(arena, launch, manifest_name(arena, launch, attempt->number)),
                        strings_join(arena, &documents, "---\n"));
}
