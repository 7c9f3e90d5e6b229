#include "cli/commands.h"

#include "cli/job_options.h"
#include "platform/platform.h"
#include "record/home.h"
#include "report/gpus.h"
#include "report/inventory.h"

int show_gpus(const struct cli *cli, struct error *err)
{
    cleanup_source struct source source = SOURCE_CLOSED;
    const char *columns = cli_value(cli, "columns");
    struct column_choice choice = {0};
    struct view view = {0};

    if (columns && column_choice_read(cli->arena, columns, &choice, err) < 0)
        return -1;
    if (cli_open_source(cli, &source, err) < 0 ||
        view_take(cli->arena, &source, VIEW_SENSORS | VIEW_ECC | VIEW_COMPUTE | VIEW_GRAPHICS, &view, err) < 0)
        return -1;

    json_auto_t *answer = cli_flag(cli, "json") ? gpus_to_json(&view, &choice) : NULL;
    if (!cli_printed_json(cli, answer))
        (cli_flag(cli, "csv") ? report_gpus_csv : report_gpus)(&cli->out, &view, &choice);
    return 0;
}

static int show_inventory(const struct cli *cli, const struct job *job, struct error *err)
{
    static const char *const local_only[] = {"columns", "list-columns", "csv", "root"};
    const struct platform *platform = platform_find(job->platform, err);
    struct launch launch = {.job = job, .env = &cli->env, .catalog = platform ? cli_load_catalog(cli, err) : NULL};
    json_auto_t *answer = json_pack("{ss}", "platform", job->platform);
    struct inventory inventory = {.answer = answer};

    if (!launch.catalog || !(launch.home = home_find(cli->arena, &cli->env, err)))
        return -1;
    if (!platform->gpus)
        return fail(err, "%s has no list of GPUs; without --on, this machine's are shown", platform->name);
    for (size_t i = 0; i < COUNT_OF(local_only); i++)
        if (cli_flag(cli, local_only[i]))
            return fail(err, "--%s is for this machine's GPUs, not for those of %s", local_only[i], platform->name);
    if (platform->gpus(cli->arena, &launch, &inventory, err) < 0)
        return -1;
    if (!cli_printed_json(cli, answer))
        report_inventory(&cli->out, &inventory);
    return 0;
}

static int gpus(struct cli *cli, struct error *err)
{
    struct job job = {0};

    if ((cli_flag(cli, "on") || cli->operands.count) && builtin_job_from_options(cli, JOB_VERIFY, &job, err) < 0)
        return -1;
    if (job.platform && !text_equal(job.platform, "local"))
        return show_inventory(cli, &job, err);
    if (cli_flag(cli, "json") && (cli_flag(cli, "csv") || cli_flag(cli, "list-columns")))
        return fail(err, "--json goes with neither --csv nor --list-columns");
    if (cli->operands.count && !job.platform)
        cli_warn(cli, "the job names no platform, so this machine's GPUs are shown; --on names one");
    if (!cli_flag(cli, "list-columns"))
        return show_gpus(cli, err);
    cli_ignore(cli, "columns", "with --list-columns");
    cli_ignore(cli, "csv", "with --list-columns");
    cli_ignore(cli, "root", "with --list-columns");
    report_column_list(&cli->out);
    return 0;
}

static const struct option options[] = {
    {"columns", 'o', "LIST", "just these, as in gpu,name,ecc_correctable; +LIST adds to the usual ones; or all"},
    {"list-columns", 0, NULL, "show what each column means"},
    {"csv", 0, NULL, "print CSV, by default with every column"},
    {"on", 0, "PLATFORM", "instead, list what this platform has to offer: {}"},
    ROOT_OPTION,
    {0},
};

const struct cli_command command_gpus = {
    .name = "gpus",
    .summary = "list the AMD GPUs, their sensors and their processes",
    .usage = "[OPTION...]\n--on PLATFORM [JOB.yaml]",
    .about =
        "Lists the AMD GPUs, from sysfs alone: it needs no ROCm, opens no device and wakes no GPU. HIP is the "
        "number that PyTorch gives a GPU under the present visibility variables. SMI is rocm-smi's, which "
        "follows the PCI addresses. What cannot be read is shown as -.\n\n"
        "With --on, it asks that platform. A job file says which cluster or account, and what the job may use there.",
    .options = options,
    .most_operands = 1,
    .needs = NEED_GPU_LIST,
    .run = gpus,
};
