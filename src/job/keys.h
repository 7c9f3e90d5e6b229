/* The keys of a job file. This one table drives reading, saving, the fingerprint and the JSON Schema. */
#pragma once

#include "job/job.h"

enum key_type {
    KEY_TEXT,
    KEY_NAME,     /* text on one line */
    KEY_VARIABLE, /* the name of an environment variable */
    KEY_CHOICE,
    KEY_COUNT,
    KEY_CORES,
    KEY_SIZE,
    KEY_DURATION,
    KEY_MONEY,
    KEY_WORDS, /* a list in which empty text is allowed */
    KEY_TEXTS,
    KEY_SOME, /* a text, or a list of them */
    KEY_VARIABLES,
    KEY_ENV,
    KEY_MOUNTS,
    KEY_LABELS,  /* a mapping of texts, kept as NAME=value */
    KEY_FLAG,    /* a bool */
    KEY_ITEMS,   /* a list that is kept as it is */
    KEY_GROUP,   /* a mapping of further keys */
    KEY_SECTION, /* a mapping that is kept as it is */
};

struct key {
    const char *name; /* NULL ends a table */
    enum key_type type;
    size_t offset; /* in struct job, or in a section's own struct */
    const char *about;
    bool fingerprinted; /* part of what was asked, so a change needs a new validation */
    int minimum;        /* of a count */
    int maximum;
    const char *const *choices;
    const struct key *group; /* of a section, the keys that keys_read_section() will take */
};

extern const struct key job_keys[];

const struct key *key_find(const struct key *keys, const char *name);

/* Reads a job file's mapping into the job. Errors start with "source:line: ". */
int keys_read(struct arena *arena, const char *source, const struct node *map, struct job *job, struct error *err);
/* The same for one key's value, from a flag, so errors name no place. */
int key_read(struct arena *arena, const struct key *key, const struct node *value, struct job *job, struct error *err);

/* Reads the section of this name, if the job has it, into the struct that its table's offsets are of. */
int keys_read_section(struct arena *arena, const struct job *job, const char *name, void *settings, struct error *err);

/* A new reference: the keys that are set, spelt so that keys_read() reads them back. */
json_t *keys_write(const struct job *job, bool only_fingerprinted);
/* A new reference: the JSON Schema of a job file. */
json_t *keys_schema(void);
