/* The pod that runs one node of a job, before it is split between a TrainJob and a runtime. */
#pragma once

#include "platform/launch.h"

#define POD_DEFAULT_GRACE_S 30
#define PARCEL_KEY "parcel.tar.gz"
/* In the root of the outputs' claim, where a pod that replaces another learns that the job has already run. */
#define CLAIM_MEMORY ".rocready"
#define RUN_LABEL "rocready/run"
/* An annotation of a TrainJob, until all that it needs has been made. */
#define INCOMPLETE "rocready/incomplete"
#define ISTIO_INJECTION "sidecar.istio.io/inject"
#define QUEUE_PREFIX "kueue.x-k8s.io/"
#define QUEUE_LABEL QUEUE_PREFIX "queue-name"

/*
 * A new reference: {metadata, spec}, with the container `node` first. `name` is the TrainJob's, which its ConfigMap
 * and Secret share. The launch must have been given to kube_settle().
 */
json_t *template_of_job(const struct launch *launch, const char *name, int attempt, struct error *err);

/* A new reference: the labels of all that is made for a run. */
json_t *template_labels(const char *run);
/* A new reference: a node selector term for the node of this name. */
json_t *template_on_machine(const char *machine);
const char *template_pull_secret(struct arena *arena, const char *name);
/* Whether the pods leave files in CLAIM_MEMORY/RUN. */
bool template_marks_claim(const struct launch *launch);
/* The launch's `hosting.memory`. */
const char *template_memory(const struct launch *launch);
/* How long a pod needs between SIGTERM and SIGKILL. */
int template_grace_s(const struct job *job);
