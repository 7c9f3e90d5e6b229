/*
 * All that the rules may know. A platform's survey fills in what can be seen before a launch; the probe's
 * evidence and the platform's status fill in the rest. What nobody saw stays NULL, unknown or empty.
 */
#pragma once

#include "catalog/images.h"
#include "catalog/models.h"
#include "catalog/speeds.h"
#include "codeobj/scan.h"
#include "diagnose/bench.h"
#include "diagnose/cluster.h"
#include "diagnose/figures.h"
#include "diagnose/joining.h"
#include "diagnose/offer.h"
#include "job/contents.h"
#include "job/job.h"
#include "machine/health.h"
#include "machine/setup.h"
#include "machine/topology.h"
#include "stack/linkage.h"
#include "stack/workbench.h"

/* After the first, in the order of what is likeliest to have caused the others. */
enum step_outcome { STEP_OK, STEP_CRASH, STEP_WRONG, STEP_ERROR, STEP_HANG, STEP_MISSING };

struct facts;

/* One of the GPU checks, as the plan asks for it. */
struct step {
    const char *name;
    const char *module; /* of the probe, whose STEPS has the function; NULL is `steps` */
    bool together;      /* all ranks take part, and start it at the same time */
    bool abreast;       /* the ranks of a node start it at the same time, though each takes it alone */
    bool in_turn;       /* the ranks of a node take it one after another */
    bool feature;       /* a row of the table of features, which goes on past a failure */
    bool may_lack;      /* it is no failure if it is missing; nor, of a feature, if it raises an error */
    double tolerance;
    int64_t patience_ms; /* its deadline, if that is longer than the usual one and the job sets none */
    /* If set, adds keys to what the step's function is given. */
    void (*settings)(const struct facts *facts, const struct step *step, json_t *planned);
};

struct step_result {
    const char *name;
    enum step_outcome outcome;
    const char *detail;
    struct number milliseconds;
    const char *values; /* what it measured, as the text of a JSON object; or NULL */
    double error;       /* the largest, as a share of the largest expected value; negative if it is not known */

    /* Of a step that hung. */
    struct number progress; /* how far into the collectives it got; ranks that are in step have the same */
    bool suspended;
};

/* What PyTorch said of one GPU, and the steps that it got through, in order. */
struct gpu_check {
    const char *name;
    const char *gfx;
    struct number memory_bytes;
    struct step_result *steps;
    size_t step_count;
};

/* Collectives between two nodes, or two GPUs of a lone node. A node that is tested alone is both `a` and `b`. */
struct pair_test {
    int a;
    int b;
    enum step_outcome outcome;
    int rank; /* the one that fared worst */
    const char *detail;
    int64_t bytes; /* of an all-reduce, if the test passed */
    double microseconds;
};

enum end_reason {
    END_UNSEEN,
    END_EXIT,    /* the workload ended by itself */
    END_CHECKS,  /* the GPU checks failed */
    END_LAUNCH,  /* the workload could not be started */
    END_INSTALL, /* the requirements could not be installed */
    END_TIMEOUT,
    END_STALL,
    END_STOPPED,
    END_WITHDRAWN, /* the node failed its preflight */
    END_MISSING,   /* `nodes` never came */
    END_LOST,      /* `nodes` went away */
    END_REFUSED,   /* the nodes could not meet, or disagree about the job */
    END_PEER,      /* `nodes` ended first, for `cause` */
    END_ERROR,     /* the supervisor itself failed */
    END_SERVED,    /* the server passed its test, and was stopped */
    END_SERVICE,   /* it failed its test, and was stopped */
    END_OCCUPIED,  /* something answered at its address before it was started */
    END_DONE,      /* a built-in job got through its steps */
    END_RESTARTED, /* the container was cut short, and the platform started it again */
    END_SIZE,      /* ms-swift logged another world size than was asked for, and was stopped */
};

struct ending {
    enum end_reason reason;
    struct number status; /* the workload's; a signal is negative */
    const char *detail;
    int *nodes;
    size_t node_count;
    const char *tail; /* the end of the output of a workload that failed */
    const struct ending *cause;
    struct hindrance hindrance; /* of END_MISSING and END_REFUSED */
    struct strings silent;      /* "rank 1: it is suspended" for each that gave no stack */
    struct number at;           /* by that node's clock, in milliseconds since 1970 */
    struct number milliseconds; /* how long the workload ran */
    struct number memory_kills; /* in its control group, meanwhile */
    struct number check_status; /* of the service's first failed check; unknown if that ran out of time */
};

struct image_facts {
    const char *given; /* as the job or the catalogue spells it; NULL where the job runs in no image */
    struct image_name name;
    bool by_default;
    bool must_be_versioned;
    enum dxg_source dxg;
    struct strings gfx; /* the targets that it needs, where they are known */
    struct listed_image listed;
};

struct node_facts {
    const char *host;
    const char *job_fingerprint;
    struct strings variables;
    const struct machine *machine;
    const struct setup *setup;
    const struct health *health;
    struct kernel_log kernel_log;
    struct stack stack;
    const struct scan *scan; /* these three only of a ROCm PyTorch whose files are on this system */
    const struct linkage *linkage;
    struct workbench workbench;
    const char *torch_error;  /* why importing it failed */
    struct gpu_check *checks; /* one for each GPU asked for */
    struct ending ending;
    struct strings rccl_phrases; /* from its debug log, about the transport */
    struct strings rdma_devices; /* those with an active port */
    struct node_placement placement;
    struct node_figures figures;
    struct node_bench bench;
    const struct topology *topology; /* read only where the record has room for it */
};

/* What a platform itself says is wrong, before a launch or during a run. data/causes.tsv has the severity and fix. */
struct incident {
    const char *cause;
    const char *summary;
    const char *detail; /* the platform's own words, or NULL */
    const char *fix;    /* if it knows better than the table */
    bool passing;       /* the run may yet go on, so it is at most a warning */
};

/* data/swift-*.tsv */
struct swift_tables {
    struct table options;
    struct table newer;
    struct table renamed;
};

struct facts {
    const struct job *job;
    const struct job_contents *contents;
    bool cpu;
    bool verify;
    int gpus; /* on each node */
    struct strings missing_secrets;
    const struct bench_facts *bench; /* NULL for any other kind of job */
    const struct model *model;       /* that a recipe trains; NULL if it is not known. It is read before the survey */

    /* From the survey. */
    const struct node_facts *surveyed; /* the node, where it can be seen before the launch */
    const struct node_facts *host;     /* instead, the machine that its container will run on */
    const struct node_facts *software; /* instead, only the stack, which the nodes share with this machine */
    bool software_may_differ;          /* so a fault in it only warns */
    struct image_facts image;
    struct rental rental;
    const struct cluster_facts *cluster; /* on Kubernetes */
    bool has_all_logs;                   /* the platform yields every node's */
    const char *missing_program;
    bool nothing_to_resume;
    struct strings ignored;     /* sentences about keys that mean nothing on this platform */
    struct strings unsupported; /* the same, about keys without which the job is not what was asked */

    /* Only for a recipe. */
    struct swift_tables swift_tables;
    const struct strings *inherited; /* the variables that it starts with; NULL in a container */
    struct strings added_variables;  /* those that its rules have set */
    bool travels;                    /* it runs on a machine that has none of this one's files */
    bool from_picture;               /* the machine is read through --root, but programs are looked for here */

    /* From either. */
    struct incident *incidents;
    size_t incident_count;

    /* From an attempt. */
    struct step *steps; /* those planned */
    size_t step_count;
    struct node_facts *nodes;
    int own_node;         /* the one whose output is in the log */
    const char *log_tail; /* the end of that output, for when the supervisor could not report */
    struct job_figures figures;
    struct speeds speeds; /* read only for `verify` */
    struct pair_test *pairs;
    size_t pair_count;
    bool stop_requested;
    const char *launch_problem;   /* why the platform would not start the job */
    const char *platform_problem; /* how it says that the job failed */
};

enum { MOST_PASSING_INCIDENTS = 100 };

/* Keeps a copy. False if the facts already have one with that cause and summary, or too many of a passing cause. */
bool facts_add_incident(struct arena *arena, struct facts *facts, const struct incident *incident);

/* As the probe and the records spell them. A name that is not known is STEP_ERROR or END_UNSEEN, never success. */
const char *step_outcome_name(enum step_outcome outcome);
enum step_outcome step_outcome_from_name(const char *name);
const char *end_reason_name(enum end_reason reason);
enum end_reason end_reason_from_name(const char *name);

/* Whether a GPU may have this outcome and still pass. */
bool step_tolerates(const struct step *step, enum step_outcome outcome);
/* One GPU's result in the step of this name, or NULL if it never got that far. */
const struct step_result *step_result_of(const struct gpu_check *check, const char *name);
/* A new reference: what it measured. NULL if that is nothing, or `result` is NULL. */
json_t *step_values(const struct step_result *result);

/* Whether the preflight saw this node itself. Any other is judged from its evidence. */
bool node_was_surveyed(const struct facts *facts, int node);
/* What sysfs says of a checked GPU, or NULL. */
const struct gpu *node_gpu(const struct node_facts *node, int index);
/* The catalogue's name for it if there is one: PyTorch calls many cards just "AMD Radeon Graphics". */
const char *node_gpu_name(const struct node_facts *node, int index);
