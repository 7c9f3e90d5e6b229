#include "cli/launching.h"

#include "base/json.h"
#include "cli/job_options.h"
#include "report/live.h"
#include "report/records.h"
#include "report/verdict.h"
#include "run/run.h"

#include <sys/ioctl.h>

static int show_dry_run(const struct cli *cli, const struct run *run)
{
    const char *submission;
    json_auto_t *preview = run_preview(run, &submission);

    return cli_show_dry_run(cli, preview, submission, "started");
}

static int show_detached(const struct cli *cli, const struct run *run, struct error *err)
{
    const char *id = run->launch.id;
    json_auto_t *record = runs_find(run->runs, id, err);

    if (!record)
        return -1;
    if (cli_printed_json(cli, record))
        return 0;
    report_findings(&cli->errors, record);
    print_text(&cli->errors, STYLE_DIM, "rocready: started; follow it with `rocready logs -f %s`\n", id);
    print_text(&cli->out, STYLE_PLAIN, "%s\n", id);
    return 0;
}

static void show_additions(const struct cli *cli, const struct run *run)
{
    for (size_t i = 0; run->verdict != VERDICT_FAIL && i < run->findings.count; i++)
        if (text_equal(run->findings.items[i]->cause, "setting-added"))
            print_text(&cli->errors, STYLE_DIM, "rocready: %s\n", run->findings.items[i]->summary);
}

static int attend(const struct cli *cli, const struct run *run, int line, struct error *err)
{
    struct live_view view = {.output = cli_workload_printer(cli), .notes = &cli->errors};
    const struct run_sink sink = live_view_sink(&view);
    int interruption = 0;

    show_additions(cli, run);
    json_auto_t *record = run_attend(run, line, &sink, &interruption, err);

    live_view_end_line(&view);
    if (!record)
        return -1;
    if (!cli_printed_json(cli, record))
        report_result(&cli->out, record);
    return interruption ? 128 + interruption : verdict_exit_status(record);
}

/* If its output is watched on a terminal, the workload gets one of that size, and draws its progress bars. */
static void offer_terminal(const struct cli *cli, struct launch *launch)
{
    struct winsize size;

    if (cli_flag(cli, "detach") || ioctl(fileno(cli_workload_printer(cli)->stream), TIOCGWINSZ, &size) < 0)
        return;
    launch->terminal_rows = number_of(size.ws_row ? size.ws_row : 24);
    launch->terminal_columns = number_of(size.ws_col ? size.ws_col : 80);
}

static int prepare(const struct cli *cli, const struct runs *runs, const struct job *job, const json_t *resumed,
                   struct run *run, struct error *err)
{
    struct launch launch = {
        .job = job,
        .env = &cli->env,
        .python = cli_value(cli, "python"),
        .root = cli_value(cli, "root"),
        .cpu = cli_flag(cli, "cpu"),
        .verify = !cli_flag(cli, "no-verify"),
        .force = cli_flag(cli, "force"),
        .keep = cli_flag(cli, "keep"),
        .dry_run = cli_flag(cli, "dry-run"),
    };

    if (cli_check_root(cli, err) < 0 || joining_from_options(cli, job, &launch.joining, err) < 0)
        return -1;
    if (repeats_job(cli) && !launch.python)
        launch.python = json_copy_text_at(cli->arena, json_object_get(resumed, "launch"), "python");
    offer_terminal(cli, &launch);
    return run_prepare(runs, text_or(job->platform, "local"), &launch, resumed, run, err);
}

/* `started` is the line to the run's keeper, or -1. */
static int see_through(const struct cli *cli, const struct run *run, int started, struct error *err)
{
    cleanup_fd int line = started;

    if (line < 0)
        return -1;
    if (cli_flag(cli, "detach") && run->verdict != VERDICT_FAIL && run_await_submission(run, line, err) == 0)
        return show_detached(cli, run, err);
    return attend(cli, run, line, err);
}

int launch_job(const struct cli *cli, const struct runs *runs, const struct job *job, const json_t *resumed,
               struct error *err)
{
    cleanup_run struct run run = {0};

    if (prepare(cli, runs, job, resumed, &run, err) < 0)
        return -1;
    return run.launch.dry_run ? show_dry_run(cli, &run) : see_through(cli, &run, run_start(&run, err), err);
}

int launch_campaign(const struct cli *cli, const struct runs *runs, const struct job *job, struct campaign *campaign,
                    struct error *err)
{
    const char *wait = cli_value(cli, "wait");
    cleanup_run struct run run = {0};

    campaign->arena = cli->arena;
    campaign->run = &run;
    campaign->patience_ms = wait ? parse_duration(wait) : (struct number){0};
    if (wait && campaign->patience_ms.value <= 0)
        return fail(err, "--wait must be a duration above zero, such as 90s or 20m, not '%s'", wait);
    if (campaign_check_platform(text_or(job->platform, "local"), err) < 0 ||
        prepare(cli, runs, job, NULL, &run, err) < 0)
        return -1;
    return run.launch.dry_run ? show_dry_run(cli, &run) : see_through(cli, &run, campaign_start(campaign, err), err);
}
