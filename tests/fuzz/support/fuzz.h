/*
 * What the fuzzers share. Each defines fuzz(), and runs in a scratch folder, in a world where time passes at once and
 * no program or connection is ever started (world.c, servers.c).
 *
 * An input may have parts, each after a line "=== NAME": the files of a folder, or the answers of a server.
 */
#pragma once

#include "cli/cli.h"

/* Where records and logs are kept, within the scratch folder. */
#define HOME_FOLDER ".local/state/rocready"

struct part {
    const char *name;
    const char *bytes; /* followed by a NUL */
    size_t size;
    bool used;
};

struct input {
    struct arena *arena;
    struct part whole;
    struct part *parts;
    size_t count;
};

void fuzz(struct input *input);

/* Notes that the input was refused early on. A kept one must not be, unless its name starts with "bad-". */
void turn_away(const char *why);
const char *why_turned_away(void);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))
void broken(const char *file, int line, const char *condition) __attribute__((noreturn));

/* The one that is being tried. */
struct input *current_input(void);
/*
 * Whether this is the input's turn for one of several slow things. A fuzzer gets further by doing one of them with each
 * input. A replay does them all.
 */
bool has_turn(size_t turn, size_t turns);
/* The first whose name starts so, or NULL. */
struct part *part_named(const char *start);

/* Into the scratch folder, which each input finds empty. A name that leads out of it is passed over. */
void write_file(const char *name, const char *bytes, size_t size);
void write_text(const char *name, const char *text);
/* Each part as the file of its name. */
void write_parts(void);

/* The built-in tables, loaded once. */
const struct catalog *lasting_catalog(void);

/* What is printed on it must have no escape sequence. */
struct printer checked_printer(void);

/*
 * Parses words that are joined by spaces. The environment names nothing outside the scratch folder. It has Slurm's
 * variables from the part "VARIABLES".
 */
struct cli command_line(const char *words);
/* Runs them too, and returns the exit status, or -1 for bad input. */
int command(const char *words);
/* The same, with one more variable. */
int command_with(const char *name, const char *value, const char *words);

/* In every form that a command can show it. */
void show_record(json_t *record);

/* world.c */
void world_reset(void);
