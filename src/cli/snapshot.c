#include "cli/commands.h"

#include "base/json.h"
#include "base/path.h"
#include "machine/snapshot.h"
#include "stack/stack.h"

static int snapshot(struct cli *cli, struct error *err)
{
    cleanup_source struct source source = SOURCE_CLOSED;
    const char *path = cli_operand(cli, 0);
    const char *python = cli_value(cli, "python");
    struct strings contents = {0};

    if (text_equal(path, "-"))
        return fail(err, "a snapshot is written to a file; name one, such as machine.tar.gz");
    if (cli_open_source(cli, &source, err) < 0)
        return -1;

    /* This machine's Python says nothing about another's. */
    json_auto_t *stack =
        source.root.live || python
            ? stack_to_json(stack_read(cli->arena, source.catalog, python, &cli->env, path_absolute(cli->arena, ".")))
            : NULL;
    const struct snapshot_request request = {path, cli_flag(cli, "identify"), stack};
    /* A broken environment is worth reporting, but a mistyped one would go unnoticed. */
    if (python && json_text_at(stack, "python_problem"))
        cli_warn(cli, json_text_at(stack, "python_problem"));
    if (snapshot_write(cli->arena, &source, &request, &contents, err) < 0)
        return -1;

    json_auto_t *answer = json_pack("{so sI so}", "file", json_from_text(path), "bytes", (json_int_t)file_size(path),
                                    "contents", json_from_strings(&contents));
    if (!cli_printed_json(cli, answer))
        print_text(&cli->out, STYLE_PLAIN, "wrote %s (%s, %zu files); read it with `rocready gpus --root %s`\n", path,
                   format_size(cli->arena, file_size(path)), contents.count, shell_quote(cli->arena, path));
    return 0;
}

static const struct option options[] = {
    {"identify", 0, NULL, "keep the host's name, user names in paths, and the boards' serial numbers"},
    {"python", 0, "PATH", "the interpreter or virtual environment whose packages are listed (default: that of `run`)"},
    ROOT_OPTION,
    {0},
};

const struct cli_command command_snapshot = {
    .name = "snapshot",
    .summary = "capture this machine in one file, for a bug report",
    .usage = "FILE.tar.gz [OPTION...]",
    .about = "Writes what rocready can see of this machine: the GPUs' files in sysfs, access to the devices, limits, "
             "package versions and the GPU variables. Any command given --root FILE then answers as it does here. It "
             "holds no secrets and no process's arguments.",
    .options = options,
    .fewest_operands = 1,
    .most_operands = 1,
    .run = snapshot,
};
