/* The few macros that every folder uses. */
#pragma once

#define TEXT_OF(constant) QUOTED(constant)
#define QUOTED(words) #words
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define UNUSED __attribute__((unused))

#define KIB 1024LL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
