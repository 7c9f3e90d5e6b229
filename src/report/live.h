/* A run as it happens: the workload's bytes exactly as it wrote them, and rocready's notes on lines of their own. */
#pragma once

#include "report/printer.h"
#include "run/runs.h"

struct live_view {
    const struct printer *output;
    const struct printer *notes;
    bool mid_line;
    int lost_because; /* the errno, once some output could not be written */
};

/* The sink borrows the view. */
struct run_sink live_view_sink(struct live_view *view);
/* Ends the workload's last line if it did not, so that a report can follow. */
void live_view_end_line(struct live_view *view);
