/* A record's `progress`, as text. A summary will do for the record, and either may lack it. */
#pragma once

#include "report/printer.h"

/* Each is NULL if it is not known. */
struct progress_figures {
    const char *step; /* "120 of 500 (24%)" */
    const char *loss;
    const char *eval_loss;
    const char *reward;
    const char *speed;
    const char *memory;
    const char *left; /* only of a run that is going */
};

struct progress_figures progress_figures(struct arena *arena, const json_t *record);
/* All of them in a sentence, or NULL. */
const char *progress_describe(struct arena *arena, const json_t *record);
/* A line for each of these runs that has any, to follow their table. */
void report_progress(const struct printer *printer, const json_t *records);
