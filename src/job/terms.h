/* What nodes that are joined by hand must agree on: the job fingerprint's parts, so that a difference has a name. */
#pragma once

#include "job/contents.h"

/*
 * A new reference, {"literal": TERMS, "portable": TERMS}. TERMS leads from each name, such as "the file train.py", to a
 * digest or to a list of words. In the portable ones, this `node`'s own rank and folder have given way to what any node
 * would have there, and `true` matches anything. A word or a digest agrees if it does in either, since `--lora_rank 8`
 * looks like a rank only to node 8. Variables that name one machine's devices are in neither.
 */
json_t *job_terms(const struct job *job, const struct job_contents *contents, int node);
