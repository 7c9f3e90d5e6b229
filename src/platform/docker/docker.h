/*
 * Containers on this machine, under Docker or Podman. Folders are mounted where they are here, so every path means the
 * same inside. `shell`, `image` and --image settle their containers with the same survey.
 */
#pragma once

#include "job/docker.h"
#include "machine/view.h"
#include "platform/docker/session.h"
#include "platform/platform.h"

/* Where rocready's own files are in a container. */
#define OWN_FOLDER "/run/rocready"
#define OWN_PROBE "/run/rocready/probe"

extern const struct platform docker_platform;

struct folder {
    const char *source;
    const char *target;
};

/* A launch's `settled`. */
struct berth {
    struct docker_settings settings;
    struct engine engine;
    struct image_facts image;
    struct login login;
    struct strings devices; /* the options that pass the GPUs and the network */
    struct folder *folders;
    size_t folder_count;
    const char *cache; /* on this machine */
    bool hides_gpus;   /* by leaving their devices out, so the job's own lists of GPUs no longer apply */
};

/* docker.c: takes the job's `registry`. */
void berth_settle_login(struct arena *arena, const struct launch *launch, struct berth *berth, struct facts *facts);

/* devices.c: sets the launch's GPUs and the berth's devices, once it has its image. */
void berth_choose_devices(struct arena *arena, const struct root *root, const struct node_facts *host,
                          struct launch *launch, struct berth *berth);

/* folders.c: sets the launch's outputs, and the berth's folders and cache. */
int berth_choose_folders(struct arena *arena, struct launch *launch, struct berth *berth, struct facts *facts,
                         struct error *err);

/* options.c */
/* Whether one of the job's own options starts so. */
bool berth_has_option(const struct berth *berth, const char *name);
void add_mount(struct arena *arena, struct strings *options, const char *source, const char *target, bool read_only);
/* The folders that must exist before a container starts. */
struct strings container_folders(struct arena *arena, const struct launch *launch);
/* The options of `run` or `create`. `image` is NULL for a dry run. */
struct strings container_options(struct arena *arena, const struct launch *launch, const struct image *image,
                                 const struct strings *variables);
/* Makes those folders, and in `own` the probe and what else is to be mounted. Adds to the options and the variables. */
int container_prepare(struct arena *arena, const struct launch *launch, const char *own, struct call *call,
                      struct error *err);

/* dry_run.c */
/* As the engine is sure to understand it. */
const char *berth_image_name(struct arena *arena, const struct berth *berth);
/* A shell script that makes the folders, pulls a private image, and gives the engine these words. */
const char *docker_script(struct arena *arena, const struct launch *launch, const struct strings *words);
const char *docker_render(struct arena *arena, const struct launch *launch, const struct attempt *attempt);

/* submission.c */
struct submission *docker_submit(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                 const struct observer *observer, struct error *err);
void docker_follow(struct submission *submission, struct event_base *loop);
void docker_stop(struct submission *submission, bool at_once);
