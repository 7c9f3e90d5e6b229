/* The files that belong to a job, and the fingerprint of the job with them. The arena owns everything. */
#pragma once

#include "job/recipe_files.h"

#define JOB_MAX_FILES 100000
/* The first key of a records file. Such a file is about the job, so committing it must not change the job. */
#define RECORDS_FILE_KEY "rocready_records"
/* The one that `gate` looks for beside a job. */
#define RECORDS_FILE_NAME "rocready-records.json"

struct job_contents {
    struct strings files;    /* relative to the job's folder, sorted */
    struct strings problems; /* a sentence for each named file that is missing or unreadable */
    struct strings digests;  /* of each file's bytes; NULL where it could not be read */
    struct recipe_files of_recipe;
    const char *git_problem;   /* why they are not what git tracks, though the folder is in a repository; or NULL */
    const char *digest;        /* of the files' names and bytes */
    const char *fingerprint;   /* of that and the keys that say what was asked */
    const char *on_every_node; /* the same, but never with a recipe's NODE_RANK and the like */
};

/*
 * Finds what `files` names; by default what git tracks in the job's folder, or else its Python files.
 * The script, the requirements and the scripts that a command names always belong, as do a recipe's files.
 * The job file, the outputs and records files never do.
 */
int job_contents_read(struct arena *arena, const struct job *job, const struct strings *env,
                      struct job_contents *contents, struct error *err);

/*
 * A new reference: {count, digest, parts}. The parts tell later which file changed: a short digest for each file,
 * or where there are hundreds, for each folder.
 */
json_t *job_contents_to_json(const struct job_contents *contents);
/* Some of the Python files that git neither tracks nor ignores, which the job may import though they do not count. */
struct strings job_untracked_code(struct arena *arena, const struct job *job, const struct job_contents *contents,
                                  const struct strings *env);
