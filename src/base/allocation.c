/*
 * The libraries' own allocations, which the linker sends here (--wrap). Some of them take a failure badly: jansson
 * leaves a value out, libyaml a line, and libarchive may crash. So none is told of one, just as no arena's user is.
 */
#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(realloc) __real_realloc, __wrap_realloc;
__typeof__(strdup) __real_strdup, __wrap_strdup;

void *__wrap_malloc(size_t size)
{
    return must_have(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return must_have(__real_calloc(count, size));
}

void *__wrap_realloc(void *old, size_t size)
{
    void *resized = __real_realloc(old, size);
    return size ? must_have(resized) : resized;
}

char *__wrap_strdup(const char *text)
{
    return must_have(__real_strdup(text));
}
