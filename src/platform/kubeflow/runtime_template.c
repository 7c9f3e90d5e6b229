#include "platform/kubeflow/runtime_template.h"

#include "base/yaml_write.h"
#include "job/kubeflow.h"
#include "platform/image_choice.h"
#include "platform/kubeflow/api.h"
#include "platform/kubeflow/template.h"
#include "platform/pod.h"

#include <string.h>

static const char preface[] =
    "# PyTorch on AMD GPUs, for Kubeflow Trainer v2.0 to v2.3. An administrator applies it once:\n"
    "#   kubectl apply -f " RUNTIME_TEMPLATE_FILE "\n"
    "# A job then needs no image and no tolerations:\n"
    "#   kubeflow: {runtime: " RUNTIME_TEMPLATE_NAME "}\n";

/* A pod that is restarted in place is deleted when its job fails, and its log with it. */
static json_t *pod_template(const char *image)
{
    cleanup_pod_storage struct pod_storage storage = pod_storage_new();

    pod_mount(&storage, "shm", json_pack("{s{ss}}", "emptyDir", "medium", "Memory"), "/dev/shm");
    return json_pack("{s{s{ss}} s{ss so s[{ss ss s{s{si}} sO}] sO}}", "metadata", "labels", ISTIO_INJECTION, "false",
                     "spec", "restartPolicy", "Never", "tolerations",
                     pod_tolerations(KUBEFLOW_DEFAULT_GPU_RESOURCE, NULL), "containers", "name", "node", "image", image,
                     "resources", "limits", KUBEFLOW_DEFAULT_GPU_RESOURCE, 1, "volumeMounts", storage.mounts, "volumes",
                     storage.volumes);
}

/* `torch` is left empty: up to v2.1 its numProcPerNode is `auto` by default, and since v2.2 it is refused. */
static json_t *runtime_object(const char *image)
{
    json_t *job = json_pack("{ss s{s{s{ss}} s{si so}}}", "name", "node", "template", "metadata", "labels",
                            "trainer.kubeflow.org/trainjob-ancestor-step", "trainer", "spec", "backoffLimit", 0,
                            "template", pod_template(image));

    return must_have(json_pack("{ss ss s{ss s{ss}} s{s{si s{}} s{s{s[o]}}}}", "apiVersion", TRAINER_VERSION, "kind",
                               "ClusterTrainingRuntime", "metadata", "name", RUNTIME_TEMPLATE_NAME, "labels",
                               "trainer.kubeflow.org/framework", "torch", "spec", "mlPolicy", "numNodes", 1, "torch",
                               "template", "spec", "replicatedJobs", job));
}

int runtime_template_write(struct arena *arena, const struct catalog *catalog, const char *image, struct error *err)
{
    if (file_exists(RUNTIME_TEMPLATE_FILE))
        return fail(err, RUNTIME_TEMPLATE_FILE " is already here, and was left as it is");
    image = image_for_cluster(arena, catalog, image, err);
    if (!image)
        return -1;

    json_auto_t *runtime = runtime_object(image);
    const char *text = arena_printf(arena, "%s%s", preface, yaml_from_json(arena, runtime));
    return file_create(RUNTIME_TEMPLATE_FILE, text, strlen(text), 0666, err);
}
