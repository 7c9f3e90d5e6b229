#include "cli/commands.h"

#include "record/record.h"
#include "report/allocations.h"
#include "report/progress.h"
#include "report/records.h"
#include "report/verdict.h"

static int show_one(const struct cli *cli, struct error *err)
{
    struct runs runs;
    json_auto_t *record = cli_take_up(cli, &runs, cli_find_run(cli, &runs, err), err);
    json_auto_t *list = json_pack("[O*]", record);

    if (!record)
        return -1;
    if (!cli_printed_json(cli, record)) {
        report_runs(&cli->out, list);
        report_progress(&cli->out, list);
        report_waiting(&cli->out, record);
        report_allocations(&cli->out, record);
        report_findings(&cli->out, record);
    }
    return 0;
}

static json_t *list_last(const struct runs *runs, struct error *err)
{
    json_t *list = runs_list(runs, false, 1, err);
    const char *part_of = json_text_at(json_array_get(list, 0), "part_of");
    json_auto_t *whole = part_of ? runs_find(runs, part_of, err) : NULL;

    if (whole)
        json_array_set_new(list, 0, record_summary(whole));
    return list;
}

static int show_active(const struct cli *cli, struct error *err)
{
    struct runs runs;

    if (cli_open_runs(cli, &runs, err) < 0)
        return -1;

    json_t *list = runs_list(&runs, true, INT64_MAX, err);
    if (list && json_array_size(list) == 0) {
        json_decref(list);
        list = list_last(&runs, err);
    }
    if (!list)
        return -1;

    json_auto_t *answer = json_pack("{so}", "records", list);
    if (cli_printed_json(cli, answer))
        return 0;
    report_runs(&cli->out, list);
    report_progress(&cli->out, list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *listed = json_array_get(list, i);
        bool pending = text_equal(json_text_at(listed, "state"), run_state_name(RUN_PENDING));
        json_auto_t *record = pending ? runs_find(&runs, record_id(listed), &(struct error){0}) : NULL;

        report_waiting(&cli->out, record);
    }
    return 0;
}

static int status(struct cli *cli, struct error *err)
{
    return cli->operands.count ? show_one(cli, err) : show_active(cli, err);
}

const struct cli_command command_status = {
    .name = "status",
    .summary = "show how a run stands",
    .usage = "[RUN]",
    .about = "Shows a run's state, progress, verdict and findings. RUN is an id, the start of one, or a name, which "
             "means the newest run of that name. Without it, lists the runs that are going, or else the last one.",
    .most_operands = 1,
    .run = status,
};
