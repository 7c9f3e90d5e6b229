/* Other values for a recipe, in words. All of them break no limit. The arena owns the text. */
#pragma once

#include "diagnose/findings.h"
#include "diagnose/recipe/training.h"

/* The nearest recipes that pass, as one sentence each; or NULL. With `roomy`, their estimates fit too, if any can. */
const char *advise_remedies(struct arena *arena, const struct training *t, bool roomy);

/* For when there are none. */
const char *advise_other_gpus(struct arena *arena, const struct training *t);

/* Adds a note for each knob that is worth turning. Only for a recipe whose memory can be judged. */
void advise_tuning(const struct training *t, struct findings *out);
