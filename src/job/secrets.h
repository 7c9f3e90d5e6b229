/* Which of a job's variables are secrets, and what is kept out of its log. */
#pragma once

#include "job/job.h"

#include <jansson.h>

/* An address with a password, or with a token for a user's name; not git@host, nor a $VARIABLE in the login's place. */
bool secrets_holds_login(const char *value);
/* Moves the variables that are secrets, or look like them, out of `env`. */
void secrets_separate(struct arena *arena, struct job *job);
/* A copy of the job for its fingerprint, in which an address with a login is an ordinary variable. */
struct job secrets_as_fingerprinted(struct arena *arena, const struct job *job);
/* What looks like a credential in the job's words and ordinary variables, with which it has to travel. */
struct strings secrets_in_words(struct arena *arena, const struct job *job);
/* The first word that has one, masked, and with its option; or NULL. */
const char *secrets_first_in_words(struct arena *arena, const struct job *job);
/* A new reference to what the probe masks: variables by their `names` or by the `endings` of those, and `values`. */
json_t *secrets_plan(const struct job *job);
