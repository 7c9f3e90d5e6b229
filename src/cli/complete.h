/* What may be typed next, worked out from the table of commands. The arena owns the answer. */
#pragma once

#include "cli/cli.h"

struct candidate {
    const char *word;
    const char *about; /* or NULL */
};

struct completion {
    struct candidate *candidates;
    size_t count;
    bool files; /* the shell is to offer file names too */
};

/* `words` follow the program's name. The last is the one being typed, and may be empty. */
struct completion complete(const struct cli *cli, const struct strings *words);
