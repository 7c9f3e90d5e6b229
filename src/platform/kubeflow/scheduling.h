/* The scheduler's own arithmetic and matching, as far as a preflight needs them. */
#pragma once

#include "diagnose/cluster.h"

#include <jansson.h>

/* In thousandths, from "500m", "16Gi", "1k", "1e3" or a number. What is none of those is 0. */
int64_t quantity_amount(const json_t *quantity);
/* What a pod's spec takes from its node. */
int64_t pod_amount(const json_t *spec, const char *resource);

/* Sets what keeps a pod with this spec off a Node object. */
void find_obstacle(struct arena *arena, const json_t *spec, const json_t *object, struct cluster_node *node);
