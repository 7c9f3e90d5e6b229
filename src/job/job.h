/* What to run, as a job file or the command line asked for it. The arena owns everything. */
#pragma once

#include "base/document.h"
#include "base/text.h"
#include "base/units.h"
#include "job/platforms.h"

/* All but the first are built in: they have no workload, and consist of the probe's steps. */
enum job_kind { JOB_RUN, JOB_VERIFY, JOB_BENCH };
/* How far `verify` goes. Each level includes those before it. */
enum level { LEVEL_NONE, LEVEL_DEVICE, LEVEL_NODE, LEVEL_CLUSTER };

struct job_resources {
    struct number cpu; /* thousandths of a core */
    struct number memory;
    struct number shm;
    struct number storage;
};

struct job_registry {
    const char *username;
    const char *password_env;
    const char *pull_secret;
};

/* How a workload that is a server is tested. It has `ready`, `check` or both; job_finish() fills in the rest. */
struct job_service {
    const char *ready;
    struct strings check;
    struct number ready_timeout;
    struct number warmup;
    struct number concurrency;
    struct number duration;
    struct number request_timeout;
};

#define PLATFORM_SECTION(name, title) const struct node *name;

/* What was not given is NULL, empty or unknown. Durations are in milliseconds, and sizes in bytes. */
struct job {
    enum job_kind kind;
    enum level level;

    const char *source;  /* what errors call the place that its keys came from */
    const char *file;    /* the job file, if there is one */
    const char *folder;  /* what the job's paths are relative to */
    const char *workdir; /* where the workload starts; this and the two before it are absolute */

    const char *name;
    const char *script;
    struct strings command;
    const char *program; /* in a built-in job, how its file's command starts: that may name the Python to check */
    struct strings args;
    struct strings files;
    const char *requirements;
    const char *outputs;
    struct strings mounts; /* TARGET=SOURCE */
    const char *image;
    struct job_registry registry;

    struct number nodes;
    struct number gpus;
    const char *gpu_model;
    struct number gpu_memory;
    struct strings features;
    struct job_resources resources;

    struct strings env;     /* NAME=value */
    struct strings secrets; /* names */
    /* NAME=value for each secret that was given as an ordinary variable. Never stored or shown. */
    struct strings inline_secrets;
    struct strings logins; /* those of them that are secrets only for the login in an address */

    struct number timeout;
    struct number stall_timeout;
    struct number check_timeout;
    struct number join_timeout;
    struct number stop_timeout;
    struct number retries;
    const char *binding;
    struct job_service service;

    const char *platform;
    /* Sections that are read by whoever needs them. */
    const struct node *application;
    EACH_PLATFORM(PLATFORM_SECTION)
    const struct node *swift; /* until recipe_read() has made a command of it */

    const struct recipe *recipe; /* NULL unless the job is ms-swift training */
    bool had_swift;              /* it came from a `swift` section */
    /* A command is fingerprinted as any other, whatever its recipe then changes. This is the job before that. */
    const struct job *as_typed;
};

/* A job comes from one of these, */
int job_load(struct arena *arena, const char *path, struct job *job, struct error *err);
void job_of_script(struct arena *arena, const char *path, struct job *job);
void job_of_command(struct arena *arena, const struct strings *command, struct job *job);
/* (this one takes from a job file, if `path` names one, only where it runs and what it needs there) */
int job_of_builtin(struct arena *arena, enum job_kind kind, const char *path, struct job *job, struct error *err);
/* (this one reads what job_to_json() wrote) */
int job_from_json(struct arena *arena, const json_t *saved, enum job_kind kind, struct job *job, struct error *err);

/* is changed by flags, whose values are read as the file's keys are, */
int job_set(struct arena *arena, struct job *job, const char *key, const char *value, struct error *err);
int job_set_variable(struct arena *arena, struct job *job, const char *assignment, struct error *err);

/* and is then given a name, has `home` put for ~ in its paths, and has its secrets taken out of `env`. */
void job_finish(struct arena *arena, struct job *job, const char *home);

/* A new reference: the job's keys in one fixed spelling, and where it lives. It holds no secret's value. */
json_t *job_to_json(const struct job *job);

const char *job_kind_name(enum job_kind kind);
enum job_kind job_kind_from_name(const char *name);
/* LEVEL_NONE is NULL, and is what an unknown name gives. */
const char *level_name(enum level level);
enum level level_from_name(const char *name);

/* One that is not affected by what is then done to the original. */
struct job *job_copy(struct arena *arena, const struct job *job);

int job_nodes(const struct job *job);
/* What a path in the container is on the host, or as pvc:NAME/PATH. NULL if it is under none of the job's mounts. */
const char *job_through_mounts(struct arena *arena, const struct job *job, const char *path);
bool job_is_service(const struct job *job);
/* The value of a secret that the job lists, or NULL. */
const char *job_secret(const struct job *job, const struct strings *caller_env, const char *name);
