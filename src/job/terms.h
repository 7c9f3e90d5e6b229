/* What nodes that are joined by hand must agree on: the job fingerprint's parts, so that a difference has a name. */
#pragma once

#include "job/contents.h"

/*
 * A new reference: an object from each term's name, such as "the file train.py", to a digest or to a list of words.
 * What rightly differs from machine to machine is left out, such as an interface's name or this `node`'s own rank.
 */
json_t *job_terms(const struct job *job, const struct job_contents *contents, int node);
