/* A survey under way, and its parts. Each ask_ function only puts its questions; inquiry_wait() fills in the facts. */
#pragma once

#include "platform/kubeflow/inquiry.h"
#include "platform/kubeflow/survey.h"

/* It is the context of every question. */
struct surveyor {
    struct arena *arena;
    const struct launch *launch;
    struct kube_settled *settled;
    const struct kube_config *config; /* this and the next two are NULL in a dry run */
    struct cluster_facts *cluster;
    struct inquiry *inquiry;

    json_t *runtime;   /* NULL if it was not read */
    json_t *template;  /* that the job's pods will be made from, */
    const json_t *pod; /* and its spec */
    json_t *quotas;
    json_t *bounds; /* the items of every LimitRange; NULL if they were not read */
    struct unread runtime_unread;
    bool meshed;     /* the namespace has Istio's sidecar added to its pods */
    unsigned denied; /* a bit for each row of the table of rights */
    bool use_unread;
};

#define cleanup_surveyor CLEANUP(surveyor_close)

/* surveyor.c */
/* Reads the job's section and, unless it is a dry run, the kubeconfig. */
int surveyor_open(struct surveyor *surveyor, struct arena *arena, const struct launch *launch, struct error *err);
void surveyor_close(struct surveyor *surveyor);
/* object_path(), in the job's namespace. */
const char *surveyor_path(const struct surveyor *surveyor, const char *plural, const char *name);
struct unread unread_of(struct arena *arena, const char *what, const struct reply *reply);
void surveyor_note_unread(struct surveyor *surveyor, const char *what, const struct reply *reply);
bool surveyor_makes_secret(const struct surveyor *surveyor);
/* Once the runtime is known, works out `template` and what each pod needs. */
void surveyor_shape_pod(struct surveyor *surveyor, json_t *additions);
/* Of the pod's container `node`. */
const json_t *surveyor_resources(const struct surveyor *surveyor);

/* trainer.c */
/* The container `node` of a pod's spec, or NULL. */
json_t *pod_container(const json_t *spec);
void ask_trainer(struct surveyor *surveyor);
void ask_dialect(struct surveyor *surveyor);
void ask_runtime(struct surveyor *surveyor);
/* Once the rights are known too. */
void choose_runtime(struct surveyor *surveyor);

/* rights.c */
void ask_rights(struct surveyor *surveyor);
void settle_rights(struct surveyor *surveyor);

/* namespace.c */
void ask_namespace(struct surveyor *surveyor);
/* The claims, secrets and account that the pod names. */
void ask_references(struct surveyor *surveyor);

/* quota.c */
void ask_quotas(struct surveyor *surveyor);
/* Once the pod is known too. */
void weigh_quotas(struct surveyor *surveyor);

/* nodes.c */
void ask_nodes(struct surveyor *surveyor);
void ask_use(struct surveyor *surveyor, struct cluster_node *node);
/* Why a cluster that has no room may get some, or never had the resource. */
void ask_prospects(struct surveyor *surveyor);
