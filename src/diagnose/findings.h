/* What the rules conclude. The arena in `struct findings` owns every finding. */
#pragma once

#include "catalog/catalog.h"

#include <jansson.h>

enum verdict { VERDICT_UNKNOWN, VERDICT_PASS, VERDICT_REHEARSED, VERDICT_FAIL };
enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE };

struct finding {
    struct arena *arena;
    const char *cause;
    enum severity severity;
    const char *summary;
    struct strings evidence;
    const char *fix;   /* NULL where there is nothing to do */
    bool overruled;    /* an error that --force made a warning */
    const char *check; /* where the cause is a guess, how to tell it from the others that fit */
};

struct findings {
    struct arena *arena;
    const struct catalog *catalog;
    unsigned places;        /* where the fixes will be applied */
    struct finding **items; /* in the order found; rules run root cause first */
    size_t count;
};

/*
 * The severity and the fix come from data/causes.tsv and data/fixes.tsv; the rule may then change them.
 * Saying the same thing twice returns the first finding, so many nodes with one fault are one finding.
 */
struct finding *findings_add(struct findings *findings, const char *cause, const char *format, ...) PRINTF_LIKE(3, 4);
void finding_cite(struct finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_cite_all(struct finding *finding, const struct strings *lines);
/* Makes a finding a warning, with this fix unless that is NULL. */
struct finding *as_warning(struct finding *finding, const char *fix);

/* Adds a copy, or only its evidence where the list already says the same. */
void findings_include(struct findings *findings, const struct finding *finding);
void findings_extend(struct findings *findings, const struct findings *more);
/* Makes the errors warnings, all but the first `spared`. */
void findings_soften(struct findings *findings, size_t spared);
/* The same for all of them, for --force; returns whether there were any. One that is found again is an error. */
bool findings_overrule(struct findings *findings);

/* The likeliest root cause, or NULL if nothing failed. */
const struct finding *findings_first_error(const struct findings *findings);
/* A new reference: errors first, then warnings, then notes. */
json_t *findings_to_json(const struct findings *findings);
/* Adds those of a record. */
void findings_from_json(struct findings *findings, const json_t *list);

const char *verdict_name(enum verdict verdict);
enum verdict verdict_from_name(const char *name);
