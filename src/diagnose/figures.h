/* What the real workload used, printed and served: the part of the facts that goes on changing while it runs. */
#pragma once

#include "base/text.h"
#include "base/units.h"

enum { MOST_METRICS = 32, MOST_POINTS = 128 };

enum column { COLUMN_BUSY, COLUMN_TEMPERATURE, COLUMN_POWER, COLUMN_VRAM, COLUMN_GTT, COLUMN_HOST, COLUMN_COUNT };

/* One device's or host's samples since the workload started, in percent, degrees, watts and bytes. */
struct series {
    const char *device; /* its PCI address, or NULL for the host */
    int64_t at;         /* how long the workload had run, in milliseconds */
    int64_t step;       /* seconds from one point to the next: a power of two */
    size_t count;
    int64_t *columns[COLUMN_COUNT]; /* NULL for one that is not sampled there; a point that is unknown is -1 */
};

struct node_figures {
    struct number at; /* as a series'; unknown until the node reports */
    bool interim;     /* the workload was still running then */
    struct number first_output_ms;
    struct number largest_process; /* the peak size of any one, by the kernel's own count */
    const char *ignored_metric;    /* the first that was not taken, and why */
    struct number world_size;      /* as ms-swift logged it */
    struct series *series;
    size_t series_count;
};

/* A value that was not a finite number is NaN. */
struct metric {
    const char *name;
    int node; /* the lowest that prints it */
    int64_t count;
    int64_t not_finite;
    double last;
    double least;
    double greatest;
    size_t points;
    double seconds[MOST_POINTS];
    double values[MOST_POINTS];
    bool stepped; /* it comes from ms-swift's rows, which give each value's step */
    int64_t steps[MOST_POINTS];
};

/* How far ms-swift has got, by the last rows that it printed. A figure that they lack is NaN. */
struct progress {
    int64_t rows; /* 0 until it prints one */
    int node;
    int64_t printed_at; /* by that node's clock, in milliseconds since 1970 */
    int64_t step;
    int64_t steps;
    struct number remaining_ms;
    double epoch, loss, eval_loss, reward, seconds_per_step, memory_gib;
    struct number not_finite_at; /* the first step whose loss was not a finite number */
    bool infinite;               /* and was not NaN either */
    bool masked;                 /* it was printed as 0, beside a grad_norm of NaN */
    int64_t ruined_rows;         /* how many of the last rows in a row had no finite loss */
};

/* What node 0 found for a recipe that was resumed or retried. */
struct resumption {
    const char *folder; /* where it looked; NULL if it had no reason to */
    const char *path;   /* of the checkpoint that the recipe continues from, or NULL */
    int64_t step;
    bool optimizer;         /* that has the optimizer's state */
    bool foreign;           /* neither this run nor one that it continues wrote it */
    struct strings options; /* that were added to the command */
    bool own;               /* the recipe names a checkpoint itself */
    const char *incomplete; /* the name of a newer one that was not written to its end */
    struct number lacking;  /* a node that does not have the newest */
    const char *obstacle;   /* an option in ms-swift's own file, which would undo the checkpoint */
};

enum service_phase { SERVICE_UNSEEN, SERVICE_STARTING, SERVICE_WARMING, SERVICE_LOADED, SERVICE_DONE };
enum percentile { LATENCY_P50, LATENCY_P90, LATENCY_P99, LATENCY_MAX, LATENCY_COUNT };

/* All but the start-up time are of the load alone, without the warm-up. */
struct service_result {
    enum service_phase phase;
    struct number startup_ms;
    int64_t requests;
    int64_t errors;
    int64_t self_timed; /* checks that gave their own latency */
    int64_t load_ms;
    double latency_ms[LATENCY_COUNT]; /* of those that succeeded; NaN if none did */
};

struct job_figures {
    struct metric *metrics;
    size_t metric_count;
    struct service_result service;
    struct progress progress;
    struct resumption resumption;
};
