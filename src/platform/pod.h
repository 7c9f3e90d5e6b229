/* The parts of a Kubernetes pod that are the same whoever makes it. Each json_t that is returned is a new reference. */
#pragma once

#include "platform/launch.h"

/* Where the claim or host folder of `outputs` is mounted. */
#define POD_OUTPUTS "/rocready/outputs"

/* pvc:NAME/PATH, taken apart. */
struct claim {
    const char *name;
    const char *path; /* inside the volume, with no slash at either end; it may be empty */
};

bool pod_is_claim(const char *place);
/* An error unless the name is one that Kubernetes allows, and the path stays inside the volume. */
int pod_parse_claim(struct arena *arena, const char *place, struct claim *claim, struct error *err);

/* A command or arguments, escaped so that Kubernetes expands nothing in them. */
json_t *pod_words(const struct strings *words);
/* A container's `env` from NAME=value, each value escaped likewise. */
json_t *pod_env(const struct strings *variables);
/* One more item of it, whose value is the key of the same name in a Secret. */
json_t *pod_secret_variable(const char *name, const char *secret);

/* A container's `resources`. With `gpu_resource` NULL, or under --cpu, it asks for no GPU. */
json_t *pod_resources(const struct launch *launch, const char *gpu_resource);
/* A list: the toleration of a GPU resource's taint, unless that is NULL, and then those of `more`, if any. */
json_t *pod_tolerations(const char *gpu_resource, const struct node *more);

/* Two lists that grow together: a pod's `volumes`, and its container's `volumeMounts`. */
struct pod_storage {
    json_t *volumes;
    json_t *mounts;
};

#define cleanup_pod_storage CLEANUP(pod_storage_free)

struct pod_storage pod_storage_new(void);
void pod_storage_free(struct pod_storage *storage);
/* Steals `source`, such as {"emptyDir": {}}. */
void pod_mount(struct pod_storage *storage, const char *name, json_t *source, const char *target);
/* A place is pvc:NAME, pvc:NAME/PATH or a path of the node. A claim that is used twice is one volume. */
int pod_mount_place(struct pod_storage *storage, const char *place, const char *target, struct error *err);
/* All of the job's `mounts`. */
int pod_mount_job(struct pod_storage *storage, const struct job *job, struct error *err);
/* A /dev/shm in memory, of `resources.shm` if the job has that. */
void pod_mount_shm(struct pod_storage *storage, const struct job *job);

/* As kubectl would read it: unquoted integers, true, false and null are those, and all else is text. */
json_t *pod_typed(const struct node *node);
/* Adds `more` to `into`: mappings key by key, and lists by appending, but items of the same `name` are merged. */
void pod_merge(json_t *into, json_t *more);
