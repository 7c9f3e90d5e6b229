/* Records as text. */
#pragma once

#include "report/printer.h"

/* How a run ended or stands: its findings, its verdict and its id. */
void report_result(const struct printer *printer, const json_t *record);
/* Why the platform has not started it, if it says. */
void report_waiting(const struct printer *printer, const json_t *record);
/* All that a record holds, for reading. */
void report_record(const struct printer *printer, const json_t *record);
/* A row for each run. */
void report_runs(const struct printer *printer, const json_t *records);
/* The same rows, under their headings. */
struct grid runs_to_grid(struct arena *arena, const json_t *records, bool utc);
/* What its verdict says of a run, or NULL where the findings say it. */
const char *record_verdict_meaning(const json_t *record);
