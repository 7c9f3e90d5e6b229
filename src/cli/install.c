#include "cli/commands.h"

#include "base/env.h"
#include "base/process.h"
#include "install/installer.h"
#include "install/login.h"
#include "report/live.h"
#include "report/verdict.h"

static struct install_request read_request(const struct cli *cli)
{
    struct install_request request = {
        .names = cli->operands,
        .gfx = cli_target_words(cli),
        .gfx_option = cli_target_option(cli),
        .rocm = cli_value(cli, "rocm"),
        .torch = cli_value(cli, "torch"),
        .index_url = text_or(cli_value(cli, "index-url"), env_get_filled(&cli->env, "ROCREADY_INDEX_URL")),
        .installer = cli_value(cli, "installer"),
        .venv = cli_value(cli, "venv"),
        .python = cli_value(cli, "python"),
        .cpu = cli_flag(cli, "cpu"),
        .dry_run = cli_flag(cli, "dry-run"),
    };

    if (request.names.count == 0)
        strings_add(cli->arena, &request.names, "torch");
    process_hide_argument(url_credentials(cli->arena, cli_value(cli, "index-url")));
    return request;
}

static void print_note(const void *printer, const char *text)
{
    print_text(printer, STYLE_DIM, "rocready: %s\n", text);
}

static int plan(const struct cli *cli, struct install *install, struct error *err)
{
    cleanup_source struct source source = SOURCE_CLOSED;
    struct view view = {0};

    if (cli_check_root(cli, err) < 0 || cli_open_source(cli, &source, err) < 0 ||
        view_take(cli->arena, &source, 0, &view, err) < 0)
        return -1;

    int result = install_plan(install, source.catalog, view.machine, err);
    /* These may be about changes that are already made, or about to be, so they cannot wait for the verdict. */
    for (size_t i = 0; !install->request.dry_run && i < install->findings.count; i++)
        if (install->findings.items[i]->severity == SEVERITY_WARNING)
            print_note(&cli->errors, install->findings.items[i]->summary);
    if (result < 0)
        return -1;
    for (size_t i = 0; i < install->build_count; i++)
        print_note(&cli->errors, install->builds[i].why);
    return 0;
}

static int show_plan(const struct cli *cli, const struct install *install)
{
    json_auto_t *answer = install_to_json(install);

    if (cli_printed_json(cli, answer))
        return verdict_exit_status(answer);
    for (size_t i = 0; i < install->step_count; i++) {
        struct strings words = installer_shown(install, &install->steps[i]);
        print_text(&cli->out, STYLE_PLAIN, "%s\n", shell_join(cli->arena, &words));
    }
    fflush(cli->out.stream);
    report_verdict(&cli->errors, answer,
                   install->request.dry_run ? "a dry run: nothing was installed" : "nothing was installed");
    return verdict_exit_status(answer);
}

static const char *outcome(struct arena *arena, const struct install *install)
{
    if (!install->installed)
        return "nothing was changed";
    return arena_printf(
        arena, "installed and pinned%s; use it with `. %s/bin/activate`",
        install->verdict == VERDICT_PASS || install->verdict == VERDICT_FAIL ? "" : ", but no GPU was tested",
        shell_quote(arena, install->venv.folder));
}

static int install_builds(struct cli *cli, struct error *err)
{
    struct install install = {.arena = cli->arena, .env = &cli->env, .request = read_request(cli)};
    struct live_view view = {.output = &cli->errors, .notes = &cli->errors};
    const struct run_sink run_sink = live_view_sink(&view);
    const struct install_sink sink = {print_note, &cli->errors, fileno(cli->errors.stream), &run_sink};
    struct runs runs;

    if (plan(cli, &install, err) < 0)
        return -1;
    if (cli_flag(cli, "dry-run") || install.verdict == VERDICT_FAIL)
        return show_plan(cli, &install);
    if (cli_open_runs(cli, &runs, err) < 0 || install_apply(&install, &sink, err) < 0)
        return -1;
    if (install.installed && !install.interruption && install_verify(&install, &runs, &sink, err) < 0)
        return fail_context(err, "installed, but not verified");
    live_view_end_line(&view);

    json_auto_t *answer = install_to_json(&install);
    if (!cli_printed_json(cli, answer))
        report_verdict(&cli->out, answer, outcome(cli->arena, &install));
    if (install.interruption)
        return 128 + install.interruption;
    /* A machine that only builds images has done all that it was asked. */
    if (install.installed && (install.build_count == 0 || (install.gpus == 0 && !install.request.cpu)))
        return 0;
    return verdict_exit_status(answer);
}

static const struct option options[] = {
    {"gfx", 0, "GFX,...", "install for these targets, as in gfx942,gfx1100 (default: this machine's GPUs)"},
    {"for", 0, "GFX,...", "the same as --gfx"},
    {"rocm", 0, "RELEASE", "a ROCm release, such as 7.2 or 10.1.0"},
    {"torch", 0, "VERSION", "a version of torch, such as 2.13"},
    {"cpu", 0, NULL, "install builds for CPUs, to rehearse with"},
    {"venv", 0, "DIR", "the virtual environment, made if need be (default: that of --python, else ./.venv)"},
    PYTHON_OPTION,
    {"installer", 0, "pip|uv", "which to use (default: uv if it is on PATH)"},
    {"index-url", 0, "URL", "a mirror of the build's index (default: $ROCREADY_INDEX_URL)"},
    {"dry-run", 0, NULL, "print the commands, and change nothing"},
    DRY_ROOT_OPTION,
    {0},
};

const struct cli_command command_install = {
    .name = "install",
    .summary = "install the right PyTorch, JAX or TensorFlow for these GPUs",
    .usage = "[torch|jax|tensorflow|jupyter]... [OPTION...]",
    .about = "Chooses the build that fits these GPUs, this Python and this glibc, installs it into a virtual "
             "environment, pins it there, and makes each GPU compute known answers. The default is torch, with "
             "torchvision and torchaudio. An install that fails or is interrupted leaves the environment as it was.\n\n"
             "Exits 0 if it is installed and no check failed, 1 for fail, and 2 for bad input.",
    .options = options,
    .most_operands = ANY_NUMBER,
    .run = install_builds,
};
