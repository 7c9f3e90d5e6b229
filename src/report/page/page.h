/* Records as pages to forward. docs/report.md says what they hold. */
#pragma once

#include "report/page/outline.h"

/*
 * `log_end` may be NULL. Paths and what look like credentials are taken out of both, as for a records file.
 * The outline lends its text from `*shown`, a new reference.
 */
struct outline page_of_record(struct arena *arena, const json_t *record, const char *log_end, json_t **shown);
struct outline page_of_runs(struct arena *arena, const json_t *records, bool more);

/* The parts of a record's page. */
void page_add_deployment(struct outline *outline, const json_t *record);
void page_add_topology(struct outline *outline, const json_t *record);
void page_add_bandwidth(struct outline *outline, const json_t *record);
void page_add_benchmarks(struct outline *outline, const json_t *record);
void page_add_workload(struct outline *outline, const json_t *record);
void page_add_features(struct outline *outline, const json_t *record);
void page_add_evidence(struct outline *outline, const json_t *record);

/* Green, red, or dim where nothing was checked. */
enum style page_gpu_style(const json_t *gpu);
