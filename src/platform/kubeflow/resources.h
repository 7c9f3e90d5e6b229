/* Making and deleting the objects of a namespace, by a client that may wait. */
#pragma once

#include "platform/kubeflow/api.h"

#define MERGE_PATCH "application/merge-patch+json"
/* So that a Secret's data stays in the cluster, and a parcel is not sent back. */
#define ONLY_METADATA "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
#define IN_BACKGROUND "?propagationPolicy=Background"

struct scope {
    struct kube *kube;
    const char *name_space;
};

/* `plural` is such as "pods" or "trainjobs". With no `name`, it is the path of them all. */
char *object_path(struct arena *arena, const char *name_space, const char *plural, const char *name);

/* Each of these tries again for a while if the server is busy or cannot be reached, and returns a new reference. */
json_t *object_get(const struct scope *scope, const char *plural, const char *name, int *status, struct error *err);
/* An unknown field is an error. So is an object of that name, unless a try whose answer was lost made it. */
json_t *object_create(const struct scope *scope, const char *plural, const json_t *object, struct error *err);
json_t *object_patch(const struct scope *scope, const char *plural, const char *name, const json_t *patch,
                     struct error *err);
/* What it owns follows it. One that is already gone is no error. */
int object_delete(const struct scope *scope, const char *plural, const char *name, struct error *err);

/* Makes the object go when its owner does. */
void object_set_owner(json_t *object, const json_t *owner);
/* As object_create(), with that owner. A NULL object is no error. */
int object_create_owned(const struct scope *scope, const char *plural, json_t *object, const json_t *owner,
                        struct error *err);
