/*
 * Turns an attempt's frames into facts, node by node. Frames may come in any order, more than once, or not at
 * all. Gathered files are read and dropped as they arrive, so memory grows with the nodes and not with the log.
 */
#pragma once

#include "platform/platform.h"
#include "run/frames.h"

struct evidence {
    struct arena *arena; /* owns the facts */
    const struct catalog *catalog;
    struct facts *facts;
    int attempt;
    bool started;        /* the checks have passed everywhere, and the workload runs */
    struct strings news; /* lines for the log, which whoever shows them takes away */
    struct inbox *inboxes;
};

#define cleanup_evidence CLEANUP(evidence_end)

/* Gives the facts a blank entry for each node and GPU. */
struct evidence evidence_begin(struct arena *arena, const struct catalog *catalog, struct facts *facts, int attempt);
void evidence_add(struct evidence *evidence, const struct frame *frame);
enum testimony evidence_testimony(const struct evidence *evidence);
/* Drops the messages that never became whole. The facts stay. */
void evidence_end(struct evidence *evidence);
/* Makes a root of the files that the probe gathered. If the text is NULL or damaged, it is empty. */
bool evidence_unpack(struct arena *arena, const char *packed, struct root *root);
