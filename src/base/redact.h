/*
 * Takes what looks like a credential or a person's home folder out of text that others may come to read.
 * It is a second line of defence: a job's `secrets` never reach a record at all. Doing it twice changes nothing.
 */
#pragma once

#include "base/text.h"

#define REDACTED "***"

/* A path of this machine, and what is written in its place. */
struct alias {
    const char *path; /* NULL is passed over */
    const char *shown;
};

/* The first alias that fits is used, so a folder comes after those inside it. */
const char *redact_text(struct arena *arena, const char *text, const struct alias *aliases, size_t count);
/* Leaves paths as they are, for text that stays here. */
const char *redact_credentials(struct arena *arena, const char *text);
/* Whether a value should be hidden for the name that it goes by, such as "--api-key" or "password". */
bool redact_by_name(const char *name, const char *value);

/* The credentials among a command's words, longest first; not a path or a $VARIABLE that stands in for one. */
struct strings redact_find(struct arena *arena, const struct strings *words);
const char *redact_values(struct arena *arena, const char *text, const struct strings *values);
