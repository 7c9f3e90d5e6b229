/* The groups of rules, for diagnose.c to put in order. */
#pragma once

#include "diagnose/diagnose.h"

/* job_rules.c */
void check_job(const struct facts *facts, struct findings *out);

/* joining_rules.c */
/* Why the nodes did not meet: for END_MISSING, given the names of those that are missing, or for END_REFUSED. */
void check_meeting(const struct facts *facts, const struct ending *ending, const char *missing, struct findings *out);
/* What they went on in spite of. */
void check_hindrances(const struct facts *facts, struct findings *out);

/* swift_rules.c, and within it swift_options.c */
void check_swift(const struct facts *facts, struct findings *out);
void check_swift_options(const struct facts *facts, struct findings *out);
void check_swift_has_options(const struct facts *facts, const char *version, struct findings *out);
/* Here and below, a `node` of NULL stands for what the image's name says. */
void check_swift_software(const struct facts *facts, const struct node_facts *node, struct findings *out);
/* Of the ms-swift that will run, or NULL if that cannot be told before the launch. */
const char *swift_version(struct arena *arena, const struct facts *facts);
/* A command for ms-swift 3, to judge by the version or else by its options. It gets no options, and no layout check. */
bool swift_is_old(struct arena *arena, const struct facts *facts, const struct catalog *catalog);
void check_swift_credentials(const struct facts *facts, struct findings *out);
const char *swift_rocm(struct arena *arena, const struct facts *facts, const struct node_facts *node);
/* The value that the user has given ms-swift in any way, or NULL. */
const char *swift_variable(const struct facts *facts, const char *name);

/* recipe/check.c */
void check_recipe(const struct facts *facts, struct findings *out);

/* image_rules.c */
void check_image(const struct facts *facts, struct findings *out);

/* cluster_rules.c, and within it room_rules.c */
void check_cluster(const struct facts *facts, struct findings *out);
void check_room(const struct facts *facts, struct findings *out);

/* node_rules.c: the chain from the hardware to the GPUs asked for. Only its first broken link is reported. */
void check_machine(const struct facts *facts, const struct node_facts *node, struct findings *out);
/* That chain, then the software's, then what will be slow or hang later. */
void check_node(const struct facts *facts, const struct node_facts *node, struct findings *out);

/* machine_rules.c. Whether enough of the machine was read for those to mean anything. */
bool machine_was_seen(const struct machine *machine);
void check_gpu_model(const struct facts *facts, const char *name, struct findings *out);

/* stack_rules.c */
void check_stack(const struct facts *facts, const struct node_facts *node, struct findings *out);

struct finding *find_wrong_build(const struct torch *torch, struct findings *out);

/* wsl_rules.c */
void check_image_for_wsl(const struct facts *facts, struct findings *out);

/* offer_rules.c */
void check_rental(const struct facts *facts, struct findings *out);
/* Returns whether the GPU is not the one that was rented. */
bool check_rented_gpus(const struct facts *facts, struct findings *out);

/* pair_rules.c */
void check_pairs(const struct facts *facts, struct findings *out);
struct pairs_blame {
    const bool *members; /* for each, whether it was found faulty; NULL if none was */
    bool link;           /* two sound members failed together */
};
struct pairs_blame pairs_blame(struct arena *arena, const struct facts *facts);

/* traffic_rules.c */
void check_traffic(const struct facts *facts, struct findings *out);

/* likeness_rules.c */
void check_likeness(const struct facts *facts, struct findings *out);

/* step_rules.c */
/* "a, b, c, d and 3 more" */
const char *name_some(struct arena *arena, const struct strings *labels);
const char *step_outcome_verb(enum step_outcome outcome);
void check_steps(const struct facts *facts, struct findings *out);
bool steps_all_passed(const struct facts *facts, const struct node_facts *node);
/* "GPU 3 of node 1 (gpu-07)" */
const char *rank_label(struct arena *arena, const struct facts *facts, int node, int index);

/* bench_rules.c */
void check_benchmarks(const struct facts *facts, struct findings *out);

/* ending_rules.c. Returns the workload's exit code. */
struct number check_endings(const struct facts *facts, struct findings *out);
/* Returns the first that is an error, or NULL. */
struct finding *check_incidents(const struct facts *facts, struct findings *out);
/* "node 1 (gpu-07)" */
const char *node_label(struct arena *arena, const struct facts *facts, int node);
/* " on node 1 (gpu-07)", or nothing where there is only one. */
const char *on_node(struct arena *arena, const struct facts *facts, int node);
/* "exited with status 3" */
const char *describe_status(struct arena *arena, int64_t status);
const struct ending *ending_of(const struct facts *facts, int node);

/* workload_rules.c. It follows check_endings(), and says what those endings mean for a server. */
void check_service(const struct facts *facts, struct findings *out);
bool service_passed(const struct facts *facts, const struct node_facts *node);
void check_metrics(const struct facts *facts, struct findings *out);

/* log_rules.c: what the end of a failed workload's output says. */
struct workload_failure {
    struct number rank;    /* the first to fail, by torchrun's account */
    struct number status;  /* that rank's; a signal is negative */
    const char *exception; /* the last of the workload's own */
    const char *last_line; /* if something came after that */
    bool lost_peer;        /* it failed because a connection to another rank broke */
};
struct workload_failure read_failure(struct arena *arena, const char *log_tail);
