/* The headlines of a record's `workload`, `service` and telemetry, as text. A record may lack any of them. */
#pragma once

#include "report/printer.h"

/* Adds rows to a grid of labels and values. */
void figures_add_rows(struct grid *grid, const json_t *record);
/* At most four lines, for the end of a run. */
void report_figures_briefly(const struct printer *printer, const json_t *record);
