/* What a platform is given to run, and the parts of a submission that are the same on all of them. */
#pragma once

#include "base/file.h"
#include "catalog/catalog.h"
#include "diagnose/facts.h"
#include "job/contents.h"

#define DEFAULT_MASTER_PORT 29500

/* One of several machines that are joined by hand, each with a run of its own. */
struct joining {
    int node;
    const char *master; /* NULL unless the job is joined by hand */
    int port;           /* without a master, 0 leaves the choice to the probe */
};

/* How the probe is to behave where a platform starts it. */
struct hosting {
    bool travels; /* the job's files come in a parcel, not from this machine's folders */
    /* The platform gives each node PET_NODE_RANK, PET_MASTER_ADDR and PET_MASTER_PORT, and yields its log apart. */
    bool joins;
    int64_t stagger_ms; /* how long after one node another may start, as when it has to pull the image */
    /*
     * A folder that outlives a restart of the container. A probe that finds it used does not run the job again: it
     * repeats how that ended, or says that it was cut short. Several, joined by colons, are all written. $NAME stands
     * for one of the container's variables.
     */
    const char *memory;
    bool lingers; /* instead of exiting, the probe repeats its evidence until it is stopped */
};

struct launch {
    /* What was asked. */
    const struct job *job;
    const struct job_contents *contents;
    const struct catalog *catalog;
    const struct strings *env; /* the caller's */
    const char *home;          /* where a platform may keep a folder of its own name */
    const char *python;        /* --python */
    const char *root;          /* --root */
    bool cpu;
    bool verify;
    bool dry_run;
    bool force;            /* launch despite the preflight's errors */
    bool keep;             /* leave what was created for the run, for work by hand */
    const char *machine;   /* the one that it must run on, by the platform's name for it; or NULL */
    struct strings avoid;  /* machines that it must not run on */
    const char *gpu_class; /* where the job names several, the one to use; or NULL */
    bool reallocate;       /* move it to another machine once it runs, and judge only what it does there */
    int companions;        /* how many runs start together and share the platform's limit on requests, or 0 */
    const char *part_of;   /* the id of the campaign that starts it, or NULL */
    struct joining joining;
    struct number terminal_rows; /* known if the workload is to have a terminal */
    struct number terminal_columns;

    /* The run's own. The survey replaces `outputs` if the job names a place that the platform can use. */
    const char *id;
    const char *folder; /* private to this run, on this machine */
    const char *outputs;
    const char *resumed_from; /* if set, `outputs` are that run's, and stay so */

    /* Settled by the survey. */
    int gpus;
    const char *output_path; /* $ROCREADY_OUTPUT, where that is not `outputs` itself */
    const char *interpreter;
    const char *python_version; /* NULL if it cannot be known before the launch */
    struct strings variables;   /* that rocready sets for this platform */
    struct strings options;     /* that it adds to a recipe's */
    const char *checkpoints;    /* where ms-swift puts them, if that is left to it; or NULL */
    struct strings entry_point; /* the image's, for a job that names no workload of its own */
    struct hosting hosting;
    const void *settled; /* the platform's own, in the survey's arena */
    /*
     * The record's `deployment`: what is made for the run, and where. A name is put here before the thing is made.
     * It holds no secret. All platforms spell these alike: image, image_digest, runtime, url, and machines (a list).
     */
    json_t *deployment;
};

struct attempt {
    int number; /* from 1 */
    const json_t *plan;
    bool adopted; /* a keeper that has died submitted it: nothing is created, and its logs are given from the start */
};

/* The workload's own grace: the time that the probe leaves between SIGTERM and SIGKILL. */
int64_t attempt_grace_ms(const struct attempt *attempt);

/*
 * Settles what is the same for every image on another machine: one GPU unless more are asked for, the image's python3,
 * files that travel, nodes that the platform joins, and outputs in a scratch folder. The survey then changes what
 * it knows better.
 */
void launch_elsewhere(struct arena *arena, struct launch *launch);
/* The part of that which also holds where the nodes see this machine's files. The launch must have its GPUs. */
void launch_joined(struct arena *arena, struct launch *launch);
/* Gives each of several ranks one thread unless `env` chooses: as torchrun would, but without its warning. */
void launch_limit_threads(struct arena *arena, struct launch *launch, const struct strings *env);
/* For a job on this machine, takes its `outputs` if they name a folder, and says whether it did. */
bool launch_outputs_here(struct arena *arena, struct launch *launch, struct facts *facts);
/* For an environment that cannot be read here. What is checked must be what runs, so the workload's own comes first. */
const char *launch_python_named(const struct launch *launch);

/* The job names no workload of its own, and so runs its image's. */
bool launch_needs_entry_point(const struct launch *launch);

/* The workload's argument list. torchrun learns where the nodes meet from PET_ variables. */
struct strings launch_command(struct arena *arena, const struct launch *launch);
/* A new reference, for a plan. JSON holds only UTF-8, so each byte of a word goes as its Latin-1 character. */
json_t *launch_words_to_json(const struct strings *words);
/* How the workload names one of the job's files. */
const char *launch_path(struct arena *arena, const struct launch *launch, const char *name);
/* The variables that the workload gets beyond its surroundings' own, secrets aside. */
struct strings launch_variables(struct arena *arena, const struct launch *launch, int attempt);
/* Adds the job's secrets, with their values. One that is missing is empty. */
void launch_add_secrets(struct arena *arena, const struct launch *launch, struct strings *variables);
/* NULL if the job has no `registry.password_env`, or that is not set. */
const char *launch_registry_password(const struct launch *launch);
/* For a dry run, adds those by which the probe would tell this machine its place among the nodes. */
void launch_show_place(struct arena *arena, const struct launch *launch, struct strings *variables);

/* Writes the probe into a folder, after which `python FOLDER PLAN.json` runs it. */
int launch_write_probe(const char *folder, struct error *err);
