/* The linker's --wrap gives a function's callers to its __wrap_ namesake. CMakeLists.txt finds each WRAP() here. */
#pragma once

#include "fuzz.h"

#define WRAP(type, name, ...) \
    __typeof__(name) __real_##name, __wrap_##name; \
    type __wrap_##name(__VA_ARGS__)

/* For one input. After so many, nothing answers any more. */
enum { MOST_ANSWERS = 200 };

/*
 * The answer to a request's "METHOD URL$", or to a program's "RUN WORDS$". A part is named "STATUS METHOD TEXT", and
 * fits if the request has that text. Those with the first TEXT that fits are given in turn, and the last again and
 * again. With none the result is NULL, and the status 404; or 0 once all answers are spent.
 */
const struct part *answer_to(const char *request, int *status);
