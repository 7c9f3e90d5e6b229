/* What a container engine's own words and statuses mean. The arena owns the answers. */
#pragma once

#include "diagnose/diagnose.h"

struct container_end {
    const char *program; /* that it was to start with */
    bool never_started;
    bool lost; /* the engine's command ended before the container did, or the engine went away */
    bool out_of_memory;
    struct number memory_limit;
    int status;
    const char *said; /* the engine's last words */
};

/* It has no cause if the container ran, and ended by itself. */
struct incident explain_container(struct arena *arena, const struct container_end *end);
struct incident explain_pull(struct arena *arena, const char *image, const char *said);
struct incident explain_push(struct arena *arena, const char *image, const char *said);
/* `tail` is the end of the build's output. */
struct incident explain_build(struct arena *arena, const char *tail, const char *said);
