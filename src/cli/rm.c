#include "cli/commands.h"

#include "record/store.h"

/* All are found before any is removed, so a mistyped name removes nothing. */
static json_t *find_all(const struct cli *cli, const struct runs *runs, struct error *err)
{
    json_auto_t *records = json_array();

    for (size_t i = 0; i < cli->operands.count; i++) {
        json_t *record = runs_find(runs, cli->operands.items[i], err);

        if (!cli_flag(cli, "forget"))
            record = cli_take_up(cli, runs, record, err);
        if (!record)
            return NULL;
        json_array_append_new(records, record);
    }
    return json_incref(records);
}

static int remove_one(const struct cli *cli, const struct runs *runs, json_t *found, struct error *err)
{
    json_auto_t *record = cli_flag(cli, "force") ? runs_stop(runs, found, false, err) : json_incref(found);
    const char *outputs = text_or(json_text_at(found, "outputs"), "");
    const char *url = json_text_at(json_object_get(found, "deployment"), "url");

    if (!record || runs_remove(runs, record, cli_flag(cli, "forget"), err) < 0)
        return -1;
    if (cli_flag(cli, "json"))
        return 0;
    if (*outputs == '/' ? folder_list(cli->arena, outputs).count > 0 : text_starts(outputs, "pvc:"))
        print_text(&cli->out, STYLE_PLAIN, "removed %s; its outputs are still in %s\n", record_id(record), outputs);
    else if (text_starts(outputs, "polyaxon:") && url)
        print_text(&cli->out, STYLE_PLAIN, "removed %s; if it had outputs, they are still at %s\n", record_id(record),
                   url);
    else
        print_text(&cli->out, STYLE_PLAIN, "removed %s\n", record_id(record));
    return 0;
}

static void print_unswept(const struct cli *cli, enum style style, const char *word, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        print_text(&cli->out, style, "%s: %s. %s\n", word, json_text_at(json_array_get(list, i), "summary"),
                   json_text_at(json_array_get(list, i), "fix"));
}

static int remove_orphans(const struct cli *cli, struct error *err)
{
    struct runs runs = {0};
    /* In the home of a newer rocready, a group that is followed might pass for an orphan. */
    bool readable = cli_open_runs(cli, &runs, err) == 0 && !store_is_newer(runs.home, err);
    struct launch launch = {.env = &cli->env, .home = runs.home, .force = cli_flag(cli, "force")};
    json_auto_t *swept = readable ? platforms_sweep(cli->arena, &launch, err) : NULL;
    const json_t *removed = json_object_get(swept, "removed");
    const json_t *failed = json_object_get(swept, "failed");

    if (!swept)
        return -1;
    if (cli_printed_json(cli, swept))
        return json_array_size(failed) > 0;
    for (size_t i = 0; i < json_array_size(removed); i++)
        print_text(&cli->out, STYLE_PLAIN, "deleted the container group %s of run %s\n",
                   json_text_at(json_array_get(removed, i), "group"), json_text_at(json_array_get(removed, i), "run"));
    if (!json_array_size(removed) && !json_array_size(failed))
        print_text(&cli->out, STYLE_PLAIN, "there are no orphans to delete\n");
    print_unswept(cli, STYLE_PLAIN, "left alone", json_object_get(swept, "left"));
    print_unswept(cli, STYLE_RED, "not deleted", failed);
    return json_array_size(failed) > 0;
}

static int remove_runs(const struct cli *cli, struct error *err)
{
    struct runs runs;
    json_auto_t *records = cli_open_runs(cli, &runs, err) < 0 ? NULL : find_all(cli, &runs, err);
    json_auto_t *answer = json_pack("{s[]}", "removed");
    bool billed = false;

    if (!records)
        return -1;
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);

        if (remove_one(cli, &runs, record, err) < 0)
            return -1;
        json_array_append_new(json_object_get(answer, "removed"),
                              json_pick(record, (const char *[]){"id", "outputs", NULL}));
        billed |= runs_may_cost(record);
    }
    if (billed)
        cli_warn_of_orphans(cli, &runs);
    cli_printed_json(cli, answer);
    return 0;
}

static int rm(struct cli *cli, struct error *err)
{
    if (!cli_flag(cli, "orphans") && !cli->operands.count)
        return fail(err, "too few arguments; usage: rocready rm RUN..., or rocready rm --orphans");
    if (cli_flag(cli, "orphans") && (cli->operands.count || cli_flag(cli, "forget")))
        return fail(err, "--orphans goes with neither a run nor --forget");
    return cli_flag(cli, "orphans") ? remove_orphans(cli, err) : remove_runs(cli, err);
}

static const struct option options[] = {
    {"force", 'f', NULL, "first stop a run that is still going; take orphans made under another host name too"},
    {"forget", 0, NULL, "leave alone what the run made on its platform, as when the cluster is gone"},
    {"orphans", 0, NULL, "instead, delete the SaladCloud groups that this machine made and no longer follows"},
    {0},
};

const struct cli_command command_rm = {
    .name = "rm",
    .summary = "delete a run's record and log",
    .usage = "RUN...\n--orphans",
    .about =
        "Deletes each run's record and log, and what was made for it on its platform. Its outputs are never deleted.",
    .options = options,
    .most_operands = ANY_NUMBER,
    .run = rm,
};
