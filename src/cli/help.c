#include "cli/cli.h"

enum { HELP_WIDTH = 80, COMMAND_COLUMN = 12, OPTION_COLUMN = 26 };

const char *cli_option_about(struct arena *arena, const struct cli_command *command, const struct option *option)
{
    struct strings platforms = platform_names(arena, command ? command->needs : NEED_NOTHING);
    return text_replace(arena, option->about, "{}", strings_join(arena, &platforms, ", "));
}

static void print_entry(const struct printer *printer, int column, const char *term, const char *about)
{
    print_text(printer, STYLE_PLAIN, "  %-*s ", column - 3, term);
    print_wrapped(printer, (size_t)column, about);
}

static void print_options(const struct cli *cli, const struct printer *printer, const struct option *options)
{
    struct arena *arena = cli->arena;

    for (const struct option *option = options; option && option->name; option++) {
        const char *letter = option->letter ? arena_printf(arena, "-%c, ", option->letter) : "";

        print_entry(printer, OPTION_COLUMN,
                    arena_printf(arena, "%s--%s %s", letter, option->name, text_or(option->value, "")),
                    cli_option_about(arena, cli->command, option));
    }
}

static void print_overview(const struct printer *printer)
{
    print_text(printer, STYLE_PLAIN, "rocready gets PyTorch workloads onto AMD GPUs, and proves that they work.\n\n");
    print_text(printer, STYLE_BOLD, "Usage:\n");
    print_text(printer, STYLE_PLAIN, "  rocready COMMAND [OPTION...]\n  rocready COMMAND --help\n\n");
    print_text(printer, STYLE_BOLD, "Commands:\n");
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        print_entry(printer, COMMAND_COLUMN, (*command)->name, (*command)->summary);
}

static void print_command(struct arena *arena, const struct printer *printer, const struct cli_command *command)
{
    struct strings forms = text_split(arena, command->usage, '\n');

    print_text(printer, STYLE_BOLD, "Usage:\n");
    for (size_t i = 0; i < forms.count; i++)
        print_text(printer, STYLE_PLAIN, "  rocready %s %s\n", command->name, forms.items[i]);
    print_text(printer, STYLE_PLAIN, "\n");
    print_wrapped(printer, 0, command->about);
}

void cli_print_help(const struct cli *cli)
{
    struct printer printer = *cli_workload_printer(cli);

    if (printer.width == 0 || printer.width > HELP_WIDTH)
        printer.width = HELP_WIDTH;
    if (cli->command)
        print_command(cli->arena, &printer, cli->command);
    else
        print_overview(&printer);
    print_text(&printer, STYLE_BOLD, "\nOptions:\n");
    print_options(cli, &printer, cli->command ? cli->command->options : NULL);
    print_options(cli, &printer, cli_common_options);
}
