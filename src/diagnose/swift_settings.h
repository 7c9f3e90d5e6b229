/* What rocready adds to an ms-swift recipe. Nothing that the user has set is changed. */
#pragma once

#include "diagnose/findings.h"

struct facts;

struct additions {
    struct strings variables; /* NAME=value */
    struct strings given;     /* those that would have been, with the values that the user gave them */
    struct strings options;   /* words for the end of the command */
    bool takes_options;       /* not if one would outrank a file that could not be read, or be unknown to ms-swift 3 */
};

/* Adds a note for each, and a warning where the user's own value invites a known fault. */
struct additions swift_settings(const struct facts *facts, struct findings *out);
