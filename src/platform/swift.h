/* Readies a launch for ms-swift, in the same way on every platform. */
#pragma once

#include "diagnose/facts.h"
#include "diagnose/findings.h"
#include "platform/launch.h"

int swift_read_tables(struct arena *arena, const struct catalog *catalog, struct swift_tables *tables,
                      struct error *err);

/*
 * It follows the survey, and does nothing for a job without a recipe. It adds to the launch's variables and options,
 * and says so in `out`.
 */
int swift_prepare(struct arena *arena, struct launch *launch, struct facts *facts, struct findings *out,
                  struct error *err);
