#include "cli/commands.h"

#include "cli/inside.h"
#include "diagnose/diagnose.h"
#include "platform/survey.h"
#include "report/doctor.h"
#include "report/verdict.h"

static int show(const struct cli *cli, json_t *answer)
{
    if (!cli_printed_json(cli, answer))
        report_doctor(&cli->out, answer);
    return verdict_exit_status(answer);
}

static int doctor(struct cli *cli, struct error *err)
{
    cleanup_source struct source source = SOURCE_CLOSED;
    struct node_facts node = {0};

    if (cli_flag(cli, "image"))
        return ask_inside(cli, true, &(struct strings){0}, show, err);
    if (cli_open_source(cli, &source, err) < 0 ||
        survey_node(cli->arena, &source, cli_value(cli, "python"), &cli->env, &node, err) < 0)
        return -1;
    if (cli_flag(cli, "python") && node.stack.python_problem)
        return fail(err, "%s", node.stack.python_problem);

    struct findings findings = {.arena = cli->arena, .catalog = source.catalog};
    enum verdict verdict = diagnose_machine(&node, &findings);
    json_auto_t *answer = doctor_to_json(&node, verdict, &findings);
    return show(cli, answer);
}

static const struct option options[] = {
    {"python", 0, "PATH",
     "the interpreter or virtual environment (default: $ROCREADY_PYTHON, the active one, ./.venv, then python3; with "
     "--root, the snapshot's own or none)"},
    {"image", 0, "IMAGE", "look from inside a container of this image, which has the GPUs as a run's would"},
    ROOT_OPTION,
    {0},
};

const struct cli_command command_doctor = {
    .name = "doctor",
    .summary = "say why PyTorch cannot use this machine's GPUs, or will be slow on them",
    .usage = "[OPTION...]",
    .about = "Follows the way from the hardware to PyTorch's packages, and names the first broken link with its fix. "
             "Then it warns of what will be slow or hang later. It only reads files: it imports nothing, opens no GPU "
             "and changes nothing. Run it where the job runs, or with --image.\n\n"
             "Exits 0 if it finds no error, 1 if it does, and 2 if too little could be read.",
    .options = options,
    .run = doctor,
};
