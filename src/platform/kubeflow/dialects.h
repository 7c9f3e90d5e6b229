/* How each release of Trainer lets a TrainJob change its pods. */
#pragma once

#include "platform/kubeflow/survey.h"

/* The field of a TrainJob's spec that holds the changes. */
extern const char *const dialect_fields[DIALECT_PATCHES + 1];

/* A field of a pod's template that no TrainJob of this dialect can set, or NULL. The template lends it. */
const char *dialect_lacks(enum dialect dialect, const json_t *template);
/* Adds the changes to a TrainJob's spec. `metadata` is for the JobSet. What goes under `trainer` must be out of them.
 */
void dialect_put_changes(enum dialect dialect, json_t *spec, const json_t *template, const json_t *metadata);
