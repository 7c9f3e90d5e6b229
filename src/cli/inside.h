/* What `shell`, `image` and the --image of other commands share. */
#pragma once

#include "cli/cli.h"
#include "image/visit.h"

/* Fills in what every visit takes from the command line. */
int visit_from_options(const struct cli *cli, struct visit *visit, struct error *err);
/* Prints the findings as a failure, and returns the exit status. */
int show_failed_visit(const struct cli *cli, const struct visit *visit);
/*
 * Runs this command, with these words, in the image that --image names, and has `show` print its answer. Returns the
 * exit status.
 */
int ask_inside(const struct cli *cli, bool with_gpus, const struct strings *words,
               int (*show)(const struct cli *cli, json_t *answer), struct error *err);
