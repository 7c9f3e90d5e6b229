#include "cli/commands.h"

#include "base/json.h"
#include "base/path.h"
#include "catalog/targets.h"
#include "cli/inside.h"
#include "diagnose/code_rules.h"
#include "report/code.h"
#include "report/verdict.h"
#include "stack/code.h"

static int choose_gpus(const struct cli *cli, struct source *source, struct strings *gpus, struct error *err)
{
    struct view view = {0};
    size_t count = 0;

    if (cli_targets(cli, gpus, err) < 0)
        return -1;
    if (gpus->count && !cli_flag(cli, "image"))
        cli_ignore(cli, "root", arena_printf(cli->arena, "with %s", cli_target_option(cli)));
    if (gpus->count == 0 && view_take(cli->arena, source, 0, &view, err) < 0)
        return -1;

    const struct gpu **usable = view.machine ? machine_usable_gpus(cli->arena, view.machine, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        if (usable[i]->gfx)
            strings_add(cli->arena, gpus, usable[i]->gfx);
    strings_sort_unique(gpus);
    return 0;
}

static const struct stack *find_stack(const struct cli *cli, const struct source *source, struct error *err)
{
    json_t *captured = cli_flag(cli, "python") ? NULL : json_object_get(source->about, "stack");
    const struct stack *stack = json_is_object(captured) && cli_flag(cli, "packages")
                                    ? stack_from_json(cli->arena, captured)
                                    : stack_read(cli->arena, source->catalog, cli_value(cli, "python"), &cli->env,
                                                 path_absolute(cli->arena, "."));

    if (stack->python_problem)
        error_set(err, "%s", stack->python_problem);
    return stack->python_problem ? NULL : stack;
}

static int show(const struct cli *cli, json_t *answer)
{
    struct strings gpus = json_to_strings(cli->arena, json_object_get(answer, "for"));
    json_t *stack = json_object_get(answer, "environment");
    json_t *files = json_object_get(answer, "files");

    if (!cli_printed_json(cli, answer)) {
        if (stack)
            report_stack(&cli->out, stack);
        print_text(&cli->out, STYLE_PLAIN, "%s", stack && files ? "\n" : "");
        if (files)
            report_code(&cli->out, files);
        if (gpus.count)
            report_verdict(&cli->out, answer,
                           arena_printf(cli->arena, "for %s", strings_join(cli->arena, &gpus, " and ")));
    }
    return gpus.count ? verdict_exit_status(answer) : 0;
}

/* The GPUs to judge for are this machine's, which the container then need not be given. */
static int inspect_image(const struct cli *cli, struct source *source, struct error *err)
{
    struct strings gpus = {0};
    struct strings words = {0};

    if (cli_flag(cli, "packages"))
        strings_add(cli->arena, &words, "--packages");
    else if (choose_gpus(cli, source, &gpus, err) < 0)
        return -1;
    for (size_t i = 0; i < gpus.count; i++)
        strings_add(cli->arena, &words, arena_printf(cli->arena, "--for=%s", gpus.items[i]));
    strings_add(cli->arena, &words, "--");
    strings_extend(cli->arena, &words, &cli->operands);
    return ask_inside(cli, false, &words, show, err);
}

static int inspect(struct cli *cli, struct error *err)
{
    cleanup_source struct source source = SOURCE_CLOSED;
    json_auto_t *answer = json_object();
    struct strings paths = cli->operands;
    struct strings gpus = {0};
    const struct stack *stack = NULL;

    if (cli_flag(cli, "packages") && cli_target_words(cli).count)
        return fail(err, "--packages only lists versions; leave it out to judge the environment --for a GPU");
    if (paths.count && (cli_flag(cli, "packages") || cli_flag(cli, "python")))
        return fail(err, "--python and --packages are for an environment, and take no PATH");
    if (cli_open_source(cli, &source, err) < 0)
        return -1;
    if (cli_flag(cli, "image"))
        return inspect_image(cli, &source, err);
    if (paths.count == 0) {
        stack = find_stack(cli, &source, err);
        if (!stack)
            return -1;
        json_put(answer, "environment", stack_to_json(stack));
    }
    if (cli_flag(cli, "packages"))
        return show(cli, answer);
    if (choose_gpus(cli, &source, &gpus, err) < 0)
        return -1;

    struct scan scan = {.arena = cli->arena, .elf_names = catalog_elf_names(cli->arena, source.catalog)};
    struct findings findings = {.arena = cli->arena, .catalog = source.catalog};
    if (stack && stack_scan(stack, &scan, err) < 0)
        return -1;
    for (size_t i = 0; i < paths.count; i++)
        if (scan_path(&scan, paths.items[i], err) < 0)
            return -1;

    enum verdict verdict =
        stack ? diagnose_environment(stack, &scan, &gpus, &findings) : diagnose_code(&scan, &gpus, &findings);
    json_put(answer, "files", code_to_json(source.catalog, &scan));
    json_put(answer, "for", json_from_strings(&gpus));
    if (gpus.count)
        json_put_text(answer, "verdict", verdict_name(verdict));
    json_put(answer, "findings", findings_to_json(&findings));
    return show(cli, answer);
}

static const struct option options[] = {
    {"for", 0, "GFX,...",
     "judge the code for these targets, as in gfx942,gfx1100 (default: this machine's GPUs, if any)"},
    {"gfx", 0, "GFX,...", "the same as --for"},
    {"python", 0, "PATH", "if no file is named, the interpreter or virtual environment to inspect"},
    {"packages", 0, NULL, "only list that environment's Python, PyTorch, ROCm and related packages"},
    {"image", 0, "IMAGE", "look inside this container image, where PATH and --python then lie"},
    ROOT_OPTION,
    {0},
};

const struct cli_command command_inspect = {
    .name = "inspect",
    .summary = "list the gfx targets in a library, wheel or environment",
    .usage = "[PATH...] [--for GFX]",
    .about = "Lists the GPUs that code was compiled for, without loading it. PATH is a shared object, program, static "
             "archive, code object, wheel or folder; without one, it is the Python environment that `run` would use. "
             "Given GPUs, it says of each library whether it will run on them, and exits 1 if one will not.",
    .options = options,
    .most_operands = ANY_NUMBER,
    .run = inspect,
};
