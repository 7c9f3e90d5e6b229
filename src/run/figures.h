/* The workload's figures on their way: what the probe is asked to sample, what it answers, and what is recorded. */
#pragma once

#include "diagnose/facts.h"

#include <jansson.h>

/* A new reference, for the plan. */
json_t *figures_plan(const struct facts *facts);
/* A new reference: the PCI addresses of the GPUs whose sensors may be read; none if there was no survey. */
json_t *figures_devices(const struct facts *facts);

/*
 * Takes a message if it is one of figures, and newer than what it would replace. It takes the place of the old,
 * so the arena does not grow with the length of a run.
 */
void figures_read(struct arena *arena, const json_t *message, int node, struct facts *facts);

/* Whether an interval is given its highest sample, and not their mean. */
bool column_holds_peaks(enum column column);
/* Whether a record has room for this node's links, of which there is one for each pair of GPUs. */
bool figures_keep_links(const struct facts *facts, int node);

/* figures_record.c. Sets the record's keys of figures, and adds `telemetry` and `links` to its nodes. */
void figures_record(json_t *record, const struct facts *facts);
