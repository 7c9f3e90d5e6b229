/*
 * Puts the right builds into a virtual environment: choose, install, check, pin, verify.
 * What goes wrong with an install is a finding; only bad input and failures of the system are errors.
 */
#pragma once

#include "install/choose.h"
#include "install/venv.h"
#include "machine/machine.h"
#include "run/runs.h"

/* What was not given is NULL or empty. */
struct install_request {
    struct strings names; /* torch, jax, tensorflow, jupyter */
    struct strings gfx;
    const char *gfx_option; /* what the user called it */
    const char *rocm;
    const char *torch;
    const char *index_url; /* may hold credentials */
    const char *installer; /* "pip" or "uv" */
    const char *venv;
    const char *python;
    bool cpu;
    bool dry_run;
};

enum step_kind {
    STEP_PREPARE,  /* needs no index */
    STEP_BUILD,    /* takes exact versions from one place, and from no other */
    STEP_ORDINARY, /* takes packages from the usual index, under the pins */
    STEP_ATTEMPT,  /* the same, but tries `url` briefly first */
};

struct install_step {
    enum step_kind kind;
    struct strings command; /* of a STEP_PREPARE */
    struct strings requirements;
    const char *url;
    bool flat;
    bool alone; /* without dependencies */
};

struct install {
    struct arena *arena;
    const struct strings *env;
    struct install_request request;
    struct venv venv;
    const char *uv; /* NULL if pip is the installer */
    struct strings gfx;
    size_t gpus; /* how many here can verify the result */

    struct build *builds;
    size_t build_count;
    struct install_step *steps;
    size_t step_count;

    struct findings findings;
    enum verdict verdict;
    bool installed;
    int interruption; /* the signal that ended it, or 0 */
};

struct install_sink {
    void (*note)(const void *context, const char *text);
    const void *context;
    int output; /* for the installer's own */
    const struct run_sink *run;
};

/* Chooses the builds and the steps. Nothing is installed, and nothing is contacted. */
int install_plan(struct install *install, const struct catalog *catalog, const struct machine *machine,
                 struct error *err);
/* Takes the steps. Unless `installed` is then set, the environment is as it was. */
int install_apply(struct install *install, const struct install_sink *sink, struct error *err);
/* Makes each installed framework compute known answers, and settles the verdict. */
int install_verify(struct install *install, const struct runs *runs, const struct install_sink *sink,
                   struct error *err);

/* A new reference. It holds no credentials. */
json_t *install_to_json(const struct install *install);
