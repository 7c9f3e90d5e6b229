/* Jobs to start from: the folders of examples/, which are built into the program. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* The one template that is not a job. Its platform writes it. */
#define RUNTIME_TEMPLATE "kubeflow-runtime"

struct strings template_names(struct arena *arena);
/* Writes one such template's files into the current folder, or none if one of them is already there. */
int template_write(struct arena *arena, const char *name, struct strings *written, struct error *err);
