#include "cli/commands.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/json.h"
#include "cli/inside.h"
#include "cli/job_options.h"
#include "diagnose/diagnose.h"
#include "image/shell.h"
#include "report/verdict.h"

#include <unistd.h>

enum { JUPYTER_PORT = 8888, TOKEN_DIGITS = 48 };

/* Of a job file, only its surroundings count. */
static int read_job(const struct cli *cli, struct job *job, struct error *err)
{
    struct strings command = cli->rest.count ? cli->rest : STRINGS(cli->arena, "sh");

    job_of_command(cli->arena, &command, job);
    if (cli->operands.count && job_load(cli->arena, cli_operand(cli, 0), job, err) < 0)
        return -1;
    /* The rest is kept back, since it is to be run as typed and never read as a recipe. */
    struct strings args = job->args;
    job->command = strings_of(cli->arena, command.items, 1);
    job->args = (struct strings){0};
    job->script = job->requirements = NULL;
    job->swift = NULL;
    job->nodes = number_of(1);
    if (!*command.items[0])
        return fail(err, "the command's first word is empty");
    if (job_apply_options(cli, job, err) < 0)
        return -1;
    job->command = command;
    job->args = args;
    return 0;
}

static int read_shell(const struct cli *cli, struct shell *shell, struct error *err)
{
    const char *text = cli_value(cli, "port");
    struct number port = number_within(text ? parse_number(text, 10) : number_of(JUPYTER_PORT), 1, UINT16_MAX);

    *shell = (struct shell){.command = cli->rest, .has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)};
    if (!cli_flag(cli, "jupyter"))
        return text ? fail(err, "--port goes with --jupyter") : 0;
    if (cli->rest.count)
        return fail(err, "--jupyter takes no command");
    if (!port.known)
        return fail(err, "--port must be from 1 to %d, not '%s'", UINT16_MAX, text);
    shell->jupyter_port = (int)port.value;
    shell->token = text_or(env_get_filled(&cli->env, "JUPYTER_TOKEN"), random_hex(cli->arena, TOKEN_DIGITS));
    return 0;
}

static int show_dry_run(const struct cli *cli, json_t *judged, const char *submission)
{
    json_put_text(judged, "submission", submission);
    return cli_show_dry_run(cli, judged, submission, "started");
}

static int enter(struct cli *cli, struct error *err)
{
    cleanup_visit struct visit visit = {0};
    struct shell shell;
    struct job job;

    if (cli_flag(cli, "json") && !cli_flag(cli, "dry-run"))
        return fail(err, "a shell has no answer in JSON, except with --dry-run");
    if (visit_from_options(cli, &visit, err) < 0 || read_job(cli, &job, err) < 0 || read_shell(cli, &shell, err) < 0)
        return -1;
    visit.launch.job = &job;
    if (visit_survey(&visit, err) < 0)
        return -1;

    enum verdict verdict = diagnose_preflight(&visit.facts, &visit.findings);
    json_auto_t *judged =
        json_pack("{ss so}", "verdict", verdict_name(verdict), "findings", findings_to_json(&visit.findings));
    if (visit.launch.dry_run)
        return show_dry_run(cli, judged, shell_render(&visit, &shell));
    if (cli_flag(cli, "force") && !((const struct berth *)visit.launch.settled)->engine.problem)
        findings_overrule(&visit.findings);
    if (visit_begin(&visit, NULL, err) < 0)
        return -1;
    if (visit_failed(&visit))
        return show_failed_visit(cli, &visit);

    report_findings(&cli->errors, judged);
    if (shell.jupyter_port)
        print_text(&cli->errors, STYLE_BOLD, "rocready: JupyterLab will be at http://127.0.0.1:%d/lab?token=%s\n",
                   shell.jupyter_port, shell.token);
    return shell_enter(&visit, &shell, err);
}

static bool never(UNUSED const char *operand)
{
    return false;
}

static const struct option options[] = {
    {"image", 0, "IMAGE", "the container image (default: the catalogue's for these GPUs)"},
    {"gpus", 0, "N", "how many GPUs (default: all visible discrete ones)"},
    {"cpu", 0, NULL, "pass in no GPU"},
    {"env", 'e', "NAME=VALUE", "set a variable in the container; may be repeated"},
    {"jupyter", 0, NULL, "serve JupyterLab on this machine's loopback address, with a token"},
    {"port", 0, "PORT", "with --jupyter, its port (default: 8888)"},
    {"force", 0, NULL, "start despite the preflight's errors"},
    {"dry-run", 0, NULL, "print the engine's command"},
    DRY_ROOT_OPTION,
    {0},
};

const struct cli_command command_shell = {
    .name = "shell",
    .summary = "open a shell or Jupyter in a container with the GPUs",
    .usage = "[JOB.yaml] [OPTION...] [-- COMMAND...]",
    .about = "Starts a throw-away Docker or Podman container with this machine's GPUs and the current folder, as you. "
             "With a job file, it has that job's image, folder, mounts and variables. It exits as the shell or the "
             "command does.",
    .options = options,
    .most_operands = 1,
    .ends_options = never,
    .run = enter,
};
