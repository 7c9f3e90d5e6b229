/* What rocready adds to an ms-swift recipe. Nothing that the user has set is changed. */
#pragma once

#include "diagnose/findings.h"

struct facts;

struct additions {
    struct strings variables; /* NAME=value */
    struct strings options;   /* words for the end of the command */
};

/* Adds a note for each, and a warning where the user's own value invites a known fault. */
struct additions swift_settings(const struct facts *facts, struct findings *out);
