/* What a campaign's record says of each of its runs. */
#pragma once

#include "qualify/campaign.h"

/* A new reference, whose verdict is unknown. */
json_t *row_begin(const struct errand *errand);
/* Takes the result from the run's record, which may be NULL. Its nodes go to `campaign`, its findings to `out`. */
void row_finish(json_t *row, const json_t *run, json_t *campaign, struct findings *out);

bool row_is_unknown(const json_t *row);
const char *row_label(struct arena *arena, const json_t *row);
const char *row_describe(struct arena *arena, const json_t *row);
