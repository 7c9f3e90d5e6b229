/*
 * Polyaxon, through its REST API. A run of rocready is one run there. Further attempts and --resume resume that run,
 * so all of them have the same artifacts.
 */
#pragma once

#include "job/polyaxon.h"
#include "platform/polyaxon/api.h"
#include "platform/polyaxon/preset.h"

/* Within a run's artifacts. */
#define POLYAXON_OUTPUTS "outputs"
#define POLYAXON_PODS "outputs/spec.json" /* Polyaxon's own copy of what Kubernetes said of them */
#define POLYAXON_PARCEL_FOLDER "rocready"
#define POLYAXON_PARCEL_NAME "parcel.tar.gz"
/* Within its outputs: `verify` uploads a file of this name, and each node copies it to NAME-NODE. */
#define POLYAXON_ECHO "rocready-echo"
#define POLYAXON_NO_ECHO "nothing came" /* what it writes there instead, if it lacks the file */

/* The same in the container, as templates that the server fills in. */
#define POLYAXON_OUTPUTS_PATH "{{ globals.run_outputs_path }}"
#define POLYAXON_PARCEL_PATH "{{ globals.run_artifacts_path }}/" POLYAXON_PARCEL_FOLDER "/" POLYAXON_PARCEL_NAME

/* What the survey settles. */
struct polyaxon_target {
    struct polyaxon_settings settings;
    struct polyaxon_login login;
    const char *project; /* OWNER/NAME */
    bool project_is_new; /* the default one, which is yet to be created */
    const char *tag;     /* by which the run is found when its uuid is not known */
    const char *resumes; /* the uuid of a run to go on with, or NULL */
    const char *image;   /* NULL leaves it, and the placement, to a preset */
    const char *claim;   /* where the outputs are, if they are not the run's artifacts */
    struct strings named_presets;
    bool ignores_presets; /* the named ones */
    struct preset_files preset_files;
    bool uploads; /* the parcel is too large to be in the operation */
};

int polyaxon_survey(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err);

/* "job" or "pytorchjob" */
const char *polyaxon_kind(const struct launch *launch);
/* What the run's description is, which tells whether the server has been given this attempt. */
const char *polyaxon_description(struct arena *arena, const struct launch *launch, int attempt);
/* Whether a run still has such a description. People can change it. */
bool polyaxon_is_ours(const json_t *run);
/* A new reference. With no attempt, it lacks the parcel. */
json_t *polyaxon_operation(const struct launch *launch, const struct attempt *attempt, struct error *err);

/* Creates, resumes or adopts the attempt's run, which becomes the client's. */
#define POLYAXON_ABSENT 1 /* there is nothing to adopt, which the observer has been told */
int polyaxon_start(struct polyaxon_client *client, const struct launch *launch, const struct attempt *attempt,
                   const struct observer *observer, struct error *err);

struct submission *polyaxon_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                   const struct observer *observer, struct error *err);
void polyaxon_follow(struct submission *submission, struct event_base *loop);
void polyaxon_stop(struct submission *submission, bool at_once);

/* A secret that was written in ms-swift's command is sent as part of it. Returns its value, or NULL for any other. */
const char *polyaxon_sent_secret(const struct job *job, const char *name);
