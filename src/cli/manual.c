/* A program of the build, not a part of rocready: `write_manual FOLDER` writes the table of commands as man pages. */
#include "cli/cli.h"

#include "base/version.h"

#include <ctype.h>

static const char *const overview =
    "rocready checks a job and the machine before the launch, makes every GPU compute known answers, runs the "
    "workload, names the cause if anything fails, and keeps a record. To try it:\n\n"
    "  rocready init mnist\n"
    "  rocready run          # with no AMD GPU, add --cpu";

struct entry {
    const char *term; /* NULL ends a table */
    const char *about;
};

static const struct entry statuses[] = {
    {"0", "The verdict is `pass` or `rehearsed`; or the command only lists, and did."},
    {"1", "The verdict is `fail`."},
    {"2", "The verdict is `unknown`; or the usage or the input was bad."},
    {"128+N", "Signal N ended it."},
    {0},
};

static const struct entry variables[] = {
    {"ROCREADY_HOME", "The folder of records and logs (default: $XDG_STATE_HOME/rocready)."},
    {"ROCREADY_PYTHON", "The interpreter or virtual environment, unless --python names one."},
    {"ROCREADY_DATA", "A folder of tables that add to the built-in catalogue, or replace its rows."},
    {"ROCREADY_INDEX_URL", "A mirror of the index that `install` takes a ROCm build from."},
    {"NO_COLOR", "If set, nothing is coloured."},
    {0},
};

/* Text as roff shows it literally, but that what is between backticks is bold. */
static void write_text(FILE *page, const char *text)
{
    bool in_code = false;

    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", page);
        if (*at == '`')
            fputs((in_code = !in_code) ? "\\fB" : "\\fR", page);
        else if (*at == '\\')
            fputs("\\e", page);
        else if (*at == '-')
            fputs("\\-", page);
        else if (*at == '\'')
            fputs("\\(aq", page);
        else
            fputc(*at, page);
    }
    fputc('\n', page);
}

/* As in the help, a line that starts with a space is kept as it is. */
static void write_description(struct arena *arena, FILE *page, const char *text)
{
    struct strings lines = text_split(arena, text, '\n');
    bool literal = false;

    fputs(".SH DESCRIPTION\n", page);
    for (size_t i = 0; i < lines.count; i++) {
        if (literal != (*lines.items[i] == ' '))
            fputs((literal = !literal) ? ".nf\n" : ".fi\n", page);
        if (*lines.items[i])
            write_text(page, lines.items[i]);
        else
            fputs(".PP\n", page);
    }
    if (literal)
        fputs(".fi\n", page);
}

static void write_entry(FILE *page, const char *term, const char *about)
{
    fputs(".TP\n", page);
    write_text(page, term);
    write_text(page, about);
}

static void write_section(struct arena *arena, FILE *page, const char *title, const struct entry *entries)
{
    fprintf(page, ".SH %s\n", title);
    for (const struct entry *entry = entries; entry->term; entry++)
        write_entry(page, arena_printf(arena, "`%s`", entry->term), entry->about);
}

static void write_options(struct arena *arena, FILE *page, const struct cli_command *command,
                          const struct option *options)
{
    for (const struct option *option = options; option && option->name; option++) {
        const char *letter = option->letter ? arena_printf(arena, "`-%c`, ", option->letter) : "";
        const char *value = option->value ? arena_printf(arena, " %s", option->value) : "";

        write_entry(page, arena_printf(arena, "%s`--%s`%s", letter, option->name, value),
                    cli_option_about(arena, command, option));
    }
}

static void write_head(struct arena *arena, FILE *page, const char *name, const char *summary)
{
    char *title = arena_strdup(arena, name);

    for (char *at = title; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    /* The catalogue's date, so that the same source always gives the same pages. */
    fprintf(page, ".TH %s 1 %s \"rocready %s\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\n", title,
            catalog_about(arena, "as_of"), ROCREADY_VERSION);
    write_text(page, arena_printf(arena, "%s - %s", name, summary));
    fputs(".SH SYNOPSIS\n", page);
}

static void write_overview(struct arena *arena, FILE *page)
{
    write_head(arena, page, "rocready", "get PyTorch workloads onto AMD GPUs, and prove that they work");
    write_text(page, "`rocready` COMMAND [OPTION...]");
    write_description(arena, page, overview);
    fputs(".SH COMMANDS\n", page);
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        write_entry(page, arena_printf(arena, "`rocready-%s`(1)", (*command)->name), (*command)->summary);
    fputs(".SH OPTIONS\n", page);
    write_options(arena, page, NULL, cli_common_options);
    write_section(arena, page, "EXIT STATUS", statuses);
    write_section(arena, page, "ENVIRONMENT", variables);
    fputs(".SH SEE ALSO\n", page);
    write_text(page, "The whole manual is in share/doc/rocready, beside the bin folder that holds the program.");
}

static void write_command(struct arena *arena, FILE *page, const char *name, const struct cli_command *command)
{
    struct strings forms = text_split(arena, command->usage, '\n');

    write_head(arena, page, name, command->summary);
    for (size_t i = 0; i < forms.count; i++) {
        fputs(i ? ".br\n" : "", page);
        write_text(page, arena_printf(arena, "`rocready %s` %s", command->name, forms.items[i]));
    }
    write_description(arena, page, command->about);
    fputs(".SH OPTIONS\n", page);
    write_options(arena, page, command, command->options);
    write_options(arena, page, NULL, cli_common_options);
    fputs(".SH SEE ALSO\n", page);
    write_text(page, "`rocready`(1)");
}

/* With no command, it is the program's own page. */
static int write_page(struct arena *arena, const char *folder, const struct cli_command *command, struct error *err)
{
    const char *name = command ? arena_printf(arena, "rocready-%s", command->name) : "rocready";
    const char *path = arena_printf(arena, "%s/%s.1", folder, name);
    FILE *page = fopen(path, "we");

    if (!page)
        return fail_errno(err, "cannot write %s", path);
    if (command)
        write_command(arena, page, name, command);
    else
        write_overview(arena, page);

    bool failed = ferror(page);
    return fclose(page) != 0 || failed ? fail_errno(err, "cannot write %s", path) : 0;
}

static int write_pages(struct arena *arena, const char *folder, struct error *err)
{
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        if (write_page(arena, folder, *command, err) < 0)
            return -1;
    /* Last, since the build takes it as the sign that all are there. */
    return write_page(arena, folder, NULL, err);
}

int main(int argc, char **argv)
{
    cleanup_arena struct arena arena = {0};
    struct error err;

    if ((argc == 2 ? write_pages(&arena, argv[1], &err) : fail(&err, "usage: write_manual FOLDER")) == 0)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
