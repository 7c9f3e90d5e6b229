/*
 * A machine in one .tar.gz: its files at their own paths, and rocready-snapshot.json with what is not a file.
 * docs/snapshots.md has the format. An archive of any tree reads as a machine too. Nothing is unpacked onto disk.
 */
#pragma once

#include "machine/view.h"

#define SNAPSHOT_FORMAT 1

/* *about is a new reference, even after a failure; or NULL if the archive is only a tree. */
int snapshot_read(struct arena *arena, const char *path, struct gathered *files, json_t **about, struct error *err);

struct snapshot_request {
    const char *path;
    bool identifying; /* keep the names of the host and the user, and serial numbers */
    json_t *stack;    /* the installed software; NULL keeps what the source has */
};

/* Looks at the source, and returns the snapshot's list of contents. It replaces no file but an earlier snapshot. */
int snapshot_write(struct arena *arena, struct source *source, const struct snapshot_request *request,
                   struct strings *contents, struct error *err);
