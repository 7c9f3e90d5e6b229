/*
 * A record as a flat list of named values, each on one line however many nodes and GPUs it speaks for. `diff`
 * compares two such lists, and `gate` and the report show parts of one. The arena and the record own the text.
 */
#pragma once

#include "record/record.h"

/* The first four are the compatibility set, of which the job and its files make the job's fingerprint. */
enum section {
    SECTION_HARDWARE,
    SECTION_STACK,
    SECTION_JOB,
    SECTION_FILES,
    SECTION_SETUP,
    SECTION_RESULT,
    SECTION_FIGURES,
    SECTION_COUNT,
};

struct trait {
    enum section section;
    const char *name;
    const char *text;
    double value; /* of a figure */
};

struct traits {
    struct arena *arena;
    struct trait *items; /* by section; what was not set or not read is left out */
    size_t count;
};

#define TRAIT_DEVICE "meant for" /* whether it was a rehearsal */
#define TRAIT_FILES "files"      /* stands for all the job's files */
#define TRAIT_PYTHON "Python"

struct traits traits_of_record(struct arena *arena, const json_t *record);
/* Just what the job's fingerprint covers. */
struct traits traits_of_job(struct arena *arena, const json_t *record);

/* NULL adds nothing. */
void traits_add(struct traits *traits, enum section section, const char *name, const char *text);
const char *section_name(enum section section);

/* "GPU", or for a rehearsal, "process". */
const char *device_noun(const json_t *record);
/* What one of the record's `nodes` is: a "node", or where a qualification has one from each of its runs, a "run". */
const char *node_noun(const json_t *record);
/* "node 3, ", to go before a device's name; empty if there is only one. */
const char *node_prefix(struct arena *arena, const json_t *record, size_t index);
/* A GPU's checks in a few words. */
const char *gpu_checks_text(struct arena *arena, const json_t *gpu);
