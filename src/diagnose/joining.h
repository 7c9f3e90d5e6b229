/* What nodes report of joining each other, and of where their ranks were put. The facts' arena owns everything. */
#pragma once

#include "diagnose/findings.h"

/* One of a job's terms (job/terms.h), as node 0 and another node have it. One that lacks it has no words. */
struct difference {
    const char *name;
    struct strings first;
    struct strings other;
    bool is_digest; /* so its words mean nothing to a reader */
};

/* Something that stands between the nodes. */
struct hindrance {
    const char *problem; /* the probe's word for it; NULL if it has none */
    const char *detail;  /* a line for each thing that was seen */
    int node;            /* the one whose job differs from node 0's */
    struct difference *differences;
    size_t difference_count;
};

struct node_placement {
    bool has_network;
    struct strings chosen;        /* NAME=value, for each variable that the user had left unset */
    struct strings notes;         /* why a port was left out, or a choice left to RCCL */
    struct strings binding;       /* for each local rank, its CPUs or why it was not bound */
    struct hindrance *hindrances; /* that the job went on in spite of */
    size_t hindrance_count;
};

/* Adds an error, with its evidence and its fix. Returns NULL for a problem that is not known. */
struct finding *diagnose_hindrance(const struct hindrance *hindrance, bool by_platform, struct findings *out);
