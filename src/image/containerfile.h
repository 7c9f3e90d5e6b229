/* A job as a Containerfile, whose context is the job's files. It needs nothing of rocready to be built. */
#pragma once

#include "diagnose/swift_settings.h"
#include "platform/launch.h"

#define JOB_FOLDER "/job"

struct image_recipe {
    const char *base;
    const char *user; /* the base's, or NULL */
    struct strings gfx;
    struct additions added; /* to an ms-swift recipe */
    bool isolated;          /* pip builds each package in an environment of its own */
};

/* The variables of the job that pip needs and the image must not keep: the build mounts each under its name. */
struct strings containerfile_secrets(struct arena *arena, const struct job *job);
const char *containerfile_write(struct arena *arena, const struct launch *launch, const struct image_recipe *recipe);
/* Copies the job's files into a new folder, readable by any user that the image may be run as. */
int containerfile_stage(const struct launch *launch, const char *folder, struct error *err);
