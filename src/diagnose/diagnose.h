/* Facts in, findings out. Nothing in this folder reads a file, runs a program or looks at a clock. */
#pragma once

#include "diagnose/facts.h"
#include "diagnose/findings.h"

/* Whether the job can be launched. Unknown where too little of the machine could be read. */
enum verdict diagnose_preflight(const struct facts *facts, struct findings *out);

/* All that `doctor` says of one node, with no job in mind. It sets `out->places`. A zeroed stack is unknown. */
enum verdict diagnose_machine(const struct node_facts *node, struct findings *out);

/*
 * What the preflight would have said of a node that only its evidence shows. Its checks are under way by then, and
 * know better, so these are warnings.
 */
void diagnose_evidence(const struct facts *facts, int node, struct findings *out);

/* The preflight of a build: the job and its base, but not this machine's GPUs. */
void diagnose_build(const struct facts *facts, struct findings *out);
/* What a build made of its base's software. */
void diagnose_built_stack(const struct stack *base, const struct stack *built, const struct facts *facts,
                          struct findings *out);

struct outcome {
    enum verdict verdict;
    struct number exit_code; /* the workload's, as a shell would give it */
    bool stopped;
    bool worth_retrying; /* the GPUs were fine, and another attempt might succeed */
};

/* How an attempt went. `out` may already hold the preflight's findings. */
struct outcome diagnose_attempt(const struct facts *facts, struct findings *out);

/* Adds the finding for what a platform has said. */
struct finding *diagnose_incident(const struct incident *incident, struct findings *out);
