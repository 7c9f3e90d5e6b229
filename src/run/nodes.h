/* Joining, each node's network and its ranks' CPUs: their part of the plan, of the evidence and of the record. */
#pragma once

#include "run/evidence.h"
#include "run/run.h"

/* The plan must have its time-outs already. */
void nodes_put_plan(json_t *plan, const struct run *run, int attempt);

/* Returns false if the message is of another kind. What is worth showing at once goes into the evidence's news. */
bool nodes_read(struct evidence *evidence, const json_t *message, int node);
/* From a message of its own, or from an ending. */
struct hindrance nodes_read_hindrance(struct arena *arena, const json_t *message);

/* Adds `network` and `binding` to one of a record's nodes. */
void nodes_record(json_t *node, const struct node_placement *placement);
