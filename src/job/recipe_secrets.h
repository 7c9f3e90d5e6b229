/*
 * Credentials that are written in a recipe. ms-swift prints its whole command, so each becomes one of the job's
 * secrets. An option's value `$NAME`, where NAME is one of those, is filled in on the node.
 */
#pragma once

#include "job/recipe.h"

bool recipe_is_credential(const char *option, const char *value);
/* The variable that ms-swift reads in place of this option, or NULL. */
const char *recipe_token_variable(const struct job *job, const struct strings *shell, const char *option);

/* Leaves none in the job's command. Only a `swift` section is refused for one that ms-swift would print. */
int recipe_take_credentials(struct arena *arena, struct job *job, struct recipe *recipe, const struct strings *shell,
                            struct error *err);

/* The one that became this secret, or NULL. */
const struct recipe_credential *recipe_credential(const struct job *job, const char *secret);
/* The value of a secret that was written in the recipe, as an option or as a variable; or NULL. */
const char *recipe_secret(const struct job *job, const char *name);
/* The text of ms-swift's own file, with another word in place of each of those. */
const char *recipe_without_secrets(struct arena *arena, const struct job *job, const char *text);

/* Words for a shell, which then fills in each `$NAME` as the node would. */
const char *recipe_shell_words(struct arena *arena, const struct job *job, const struct strings *words);
