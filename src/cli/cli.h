/* The command line: one table of commands gives the parsing and the help. Each command is a small file. */
#pragma once

#include "machine/view.h"
#include "platform/platform.h"
#include "report/printer.h"
#include "run/runs.h"

enum { EXIT_BAD_INPUT = 2, ANY_NUMBER = -1 };

struct option {
    const char *name; /* NULL ends a table */
    char letter;
    const char *value; /* what help calls its value; NULL if it takes none */
    const char *about; /* {} stands for the platforms that the command takes */
};

/* Options that mean the same in every command that has them. */
/* clang-format off */
#define ROOT_OPTION {"root", 0, "DIR|SNAPSHOT", "read the machine from this tree or snapshot instead of /"}
#define DRY_ROOT_OPTION {"root", 0, "DIR|SNAPSHOT", "with --dry-run, read the machine from this tree or snapshot instead of /"}
#define PYTHON_OPTION \
    {"python", 0, "PATH", \
     "the interpreter or virtual environment (default: $ROCREADY_PYTHON, the active one, ./.venv, then python3)"}
/* clang-format on */

struct given_option {
    const struct option *option;
    const char *value;
};

struct cli {
    struct arena *arena;
    struct strings env;
    struct printer out;
    struct printer errors;

    const struct cli_command *command;
    struct given_option *given;
    size_t given_count;
    struct strings operands;
    struct strings rest; /* what follows "--", or the last operand */
};

struct cli_command {
    const char *name;
    const char *summary;
    const char *usage; /* its forms, one a line, without the command's name */
    const char *about;
    const struct option *options;
    int fewest_operands;
    int most_operands;
    enum platform_need needs; /* of the platform that --on names */
    /* If set, the command reads `rest`, and an operand for which this is true ends the options as "--" does. */
    bool (*ends_options)(const char *operand);
    /* Returns the exit status, or -1 with an error. */
    int (*run)(struct cli *cli, struct error *err);
};

/* Ends with NULL. */
extern const struct cli_command *const cli_commands[];
extern const struct option cli_common_options[];

/* Reads all the words even after a mistake, so that the mistake is reported as JSON if that was asked for. */
int cli_parse(struct cli *cli, const struct strings *words, struct error *err);
void cli_print_help(const struct cli *cli);
/* `command` may be NULL. */
const char *cli_option_about(struct arena *arena, const struct cli_command *command, const struct option *option);

bool cli_flag(const struct cli *cli, const char *name);
/* The last one given, or NULL. */
const char *cli_value(const struct cli *cli, const char *name);
struct strings cli_values(const struct cli *cli, const char *name);
/* NULL if there are not that many. */
const char *cli_operand(const struct cli *cli, size_t index);

/* Warns if the option was given: an error would break the scripts that give it. `when` is such as "with --json". */
void cli_ignore(const struct cli *cli, const char *name, const char *when);
void cli_warn(const struct cli *cli, const char *text);

/* Prints the object if --json was given, and says whether it was. */
bool cli_printed_json(const struct cli *cli, json_t *object);
/* Prints a dry run's answer, or else its text and verdict, and returns the exit status. `undone` is such as "built". */
int cli_show_dry_run(const struct cli *cli, json_t *answer, const char *text, const char *undone);
/* Standard output, unless that is kept for JSON. */
const struct printer *cli_workload_printer(const struct cli *cli);

/* --interval, if it was given. */
int cli_interval(const struct cli *cli, int64_t *milliseconds, struct error *err);
/* "--for" or "--gfx", as it was typed. */
const char *cli_target_option(const struct cli *cli);
/* What --for and --gfx list, unchecked; none if neither was given. */
struct strings cli_target_words(const struct cli *cli);
/* The same, if each is a gfx target. */
int cli_targets(const struct cli *cli, struct strings *gpus, struct error *err);
/* For a command with DRY_ROOT_OPTION. */
int cli_check_root(const struct cli *cli, struct error *err);

const struct catalog *cli_load_catalog(const struct cli *cli, struct error *err);
/* This machine, or the one that --root names. */
int cli_open_source(const struct cli *cli, struct source *source, struct error *err);
int cli_open_runs(const struct cli *cli, struct runs *runs, struct error *err);
/* Opens them, and returns the record that the first operand names; with none, the newest. */
json_t *cli_find_run(const struct cli *cli, struct runs *runs, struct error *err);
/* For a command that has dealt with a platform that bills: says what else goes on costing there. */
void cli_warn_of_orphans(const struct cli *cli, const struct runs *runs);
/* Gives a run that has lost its keeper a new one, if it can have one, and returns its record. NULL stays NULL. */
json_t *cli_take_up(const struct cli *cli, const struct runs *runs, json_t *stolen, struct error *err);
