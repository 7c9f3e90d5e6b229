/* Kubeflow Trainer, through the Kubernetes API alone. */
#include "platform/kubeflow/capacity.h"
#include "platform/kubeflow/follow.h"
#include "platform/kubeflow/manifest.h"
#include "platform/kubeflow/reader.h"
#include "platform/kubeflow/submit.h"

const struct platform kubeflow_platform = {
    .name = "kubeflow",
    .keeps = true,
    .adopts = true,
    .survey = kube_settle,
    .render = manifest_render,
    .submit = kube_submit,
    .follow = kube_follow,
    .stop = kube_stop,
    .gpus = kubeflow_gpus,
    .allocations = kubeflow_allocations,
    .fetch = kube_fetch,
    .remove = kube_remove,
};
