/* What is kept out of a record: as it is stored, and as it leaves this machine in a file for git or a page. */
#pragma once

#include "record/record.h"

/*
 * A new reference: a copy without the keys that say where things lie on this machine, and with its text redacted.
 * It depends on nothing but the record, and the copy of a copy is the same.
 */
json_t *record_portable(const json_t *record);

/* Hides these values in a new record's job, which can then be repeated only from home_job()'s copy. */
void record_mask(json_t *record, const struct strings *credentials);
bool record_is_masked(const json_t *record);
