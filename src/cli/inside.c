#include "cli/inside.h"

#include "base/json.h"
#include "cli/job_options.h"
#include "report/verdict.h"

int visit_from_options(const struct cli *cli, struct visit *visit, struct error *err)
{
    visit->arena = cli->arena;
    visit->progress = fileno(cli->errors.stream);
    visit->launch = (struct launch){
        .catalog = cli_load_catalog(cli, err),
        .env = &cli->env,
        .python = cli_value(cli, "python"),
        .root = cli_value(cli, "root"),
        .cpu = cli_flag(cli, "cpu"),
        .dry_run = cli_flag(cli, "dry-run"),
    };
    return visit->launch.catalog ? cli_check_root(cli, err) : -1;
}

int show_failed_visit(const struct cli *cli, const struct visit *visit)
{
    json_auto_t *answer =
        json_pack("{ss so}", "verdict", verdict_name(VERDICT_FAIL), "findings", findings_to_json(&visit->findings));

    if (!cli_printed_json(cli, answer))
        report_verdict(&cli->errors, answer, NULL);
    return verdict_exit_status(answer);
}

int ask_inside(const struct cli *cli, bool with_gpus, const struct strings *words,
               int (*show)(const struct cli *cli, json_t *answer), struct error *err)
{
    cleanup_visit struct visit visit = {0};
    json_auto_t *answer = NULL;
    struct strings command = STRINGS(cli->arena, cli->command->name);
    struct job job;

    if (cli_flag(cli, "root"))
        return fail(err, "--image does not go with --root: a tree or a snapshot can only be read");
    if (visit_from_options(cli, &visit, err) < 0 || job_of_builtin(cli->arena, JOB_VERIFY, NULL, &job, err) < 0 ||
        job_apply_options(cli, &job, err) < 0)
        return -1;
    visit.launch.job = &job;
    visit.launch.cpu = !with_gpus;
    if (visit_survey(&visit, err) < 0)
        return -1;
    /* What is wrong with the GPUs or the image is for the command inside to say. */
    for (size_t i = 0; i < visit.facts.incident_count; i++)
        visit_add_incident(&visit, visit.facts.incidents[i]);

    if (cli_flag(cli, "python"))
        strings_add(cli->arena, &command, arena_printf(cli->arena, "--python=%s", cli_value(cli, "python")));
    strings_extend(cli->arena, &command, words);
    if (visit_begin(&visit, NULL, err) < 0 ||
        (!visit_failed(&visit) && visit_ask(&visit, &visit.image, &command, &answer, err) < 0))
        return -1;
    if (!answer)
        return show_failed_visit(cli, &visit);
    json_object_del(answer, "schema");
    json_put_text(answer, "image", job.image);
    json_put_text(answer, "image_digest", visit.image.digest);
    return show(cli, answer);
}
