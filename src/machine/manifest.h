/*
 * What may leave a machine. The probe gathers the part that machine_read() needs; a snapshot holds what a look at
 * the machine read, if it is named here.
 */
#pragma once

#include "machine/root.h"

#define DKMS_FOLDER "var/lib/dkms/amdgpu"
#define SECURE_BOOT "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"

enum manifest_use {
    FOR_PROBE,   /* and for snapshots */
    FOR_JUDGING, /* the same, but the probe gathers it only of a node that had no preflight here; a read may hang */
    FOR_SNAPSHOT,
    IDENTIFYING, /* for a snapshot only if the user asks */
};

struct manifest_entry {
    enum manifest_use use;
    enum gathered_kind kind;
    const char *pattern; /* a path whose parts may have wildcards */
};

/* Both end with a NULL. A variable's name may have wildcards. */
extern const struct manifest_entry machine_manifest[];
extern const char *const machine_variables[];

bool manifest_allows(const struct gathered_file *file, bool identifying);
/* The part of this file that may be kept, or NULL for all of it. `path` may be a pattern of the manifest. */
const struct excerpt *manifest_excerpt(const char *path);
/* Reads that part, as root_excerpt() does, of a file that has one. */
const char *manifest_read_excerpt(struct arena *arena, const struct root *root, const char *path);
/* Those of these variables that bear on GPUs; and those that tell the place, as "set". None holds a secret. */
struct strings manifest_variables(struct arena *arena, const struct strings *env);
