#include "cli/commands.h"

#include "base/env.h"
#include "record/home.h"
#include "record/record.h"
#include "report/verdict.h"
#include "run/adopt.h"

#include <string.h>

const struct cli_command *const cli_commands[] = {
    &command_run,        &command_verify,
    &command_bench,      &command_init,
    &command_status,     &command_logs,
    &command_stop,       &command_fetch,
    &command_rm,         &command_records,
    &command_diff,       &command_qualify,
    &command_gate,       &command_doctor,
    &command_explain,    &command_install,
    &command_image,      &command_shell,
    &command_inspect,    &command_gpus,
    &command_topo,       &command_top,
    &command_exporter,   &command_snapshot,
    &command_completion, NULL,
};

const struct option cli_common_options[] = {
    {"json", 0, NULL, "print one JSON object; all else goes to standard error"},
    {"help", 'h', NULL, "show this help"},
    {"version", 0, NULL, "show the version"},
    {0},
};

static const struct given_option *last_given(const struct cli *cli, const char *name)
{
    for (size_t i = cli->given_count; i > 0; i--)
        if (text_equal(cli->given[i - 1].option->name, name))
            return &cli->given[i - 1];
    return NULL;
}

bool cli_flag(const struct cli *cli, const char *name)
{
    return last_given(cli, name) != NULL;
}

const char *cli_value(const struct cli *cli, const char *name)
{
    const struct given_option *given = last_given(cli, name);
    return given ? given->value : NULL;
}

struct strings cli_values(const struct cli *cli, const char *name)
{
    struct strings values = {0};

    for (size_t i = 0; i < cli->given_count; i++)
        if (text_equal(cli->given[i].option->name, name))
            strings_add(cli->arena, &values, cli->given[i].value);
    return values;
}

const char *cli_operand(const struct cli *cli, size_t index)
{
    return index < cli->operands.count ? cli->operands.items[index] : NULL;
}

void cli_warn(const struct cli *cli, const char *text)
{
    print_text(&cli->errors, STYLE_YELLOW, "rocready: warning: %s\n", text);
}

void cli_ignore(const struct cli *cli, const char *name, const char *when)
{
    if (cli_flag(cli, name))
        cli_warn(cli, arena_printf(cli->arena, "--%s does nothing %s", name, when));
}

bool cli_printed_json(const struct cli *cli, json_t *object)
{
    if (cli_flag(cli, "json"))
        print_json(&cli->out, object);
    return cli_flag(cli, "json");
}

int cli_show_dry_run(const struct cli *cli, json_t *answer, const char *text, const char *undone)
{
    if (cli_printed_json(cli, answer))
        return verdict_exit_status(answer);
    /* A tool that it is piped to needs the exact bytes. */
    if (cli->out.width)
        print_text(&cli->out, STYLE_PLAIN, "%s", text);
    else
        fputs(text, cli->out.stream);
    fflush(cli->out.stream);
    report_verdict(&cli->errors, answer, arena_printf(cli->arena, "a dry run: nothing was %s", undone));
    return verdict_exit_status(answer);
}

const struct printer *cli_workload_printer(const struct cli *cli)
{
    return cli_flag(cli, "json") ? &cli->errors : &cli->out;
}

int cli_interval(const struct cli *cli, int64_t *milliseconds, struct error *err)
{
    const char *text = cli_value(cli, "interval");
    struct number interval =
        number_within(text ? parse_duration(text) : number_of(*milliseconds), 100, 24L * 3600 * 1000);

    if (text && !interval.known)
        return fail(err, "--interval must be a duration from 0.1s to 1d, not '%s'", text);
    *milliseconds = interval.value;
    return 0;
}

/* A processor, then perhaps :xnack+ or the like. One that is not in the catalogue may only be newer than it. */
static bool is_gpu_target(struct arena *arena, const char *target)
{
    static const char *const features[] = {"xnack+", "xnack-", "sramecc+", "sramecc-"};
    struct strings parts = text_split(arena, target, ':');
    const char *number = text_after(parts.items[0], "gfx");

    for (size_t i = 1; i < parts.count; i++)
        if (!TEXT_AMONG(features, parts.items[i]))
            return false;
    return number && strlen(number) >= 3 && !number[strspn(number, "0123456789abcdef")];
}

const char *cli_target_option(const struct cli *cli)
{
    return cli_flag(cli, "for") ? "--for" : "--gfx";
}

struct strings cli_target_words(const struct cli *cli)
{
    struct strings lists = cli_values(cli, "for");
    struct strings more = cli_values(cli, "gfx");

    strings_extend(cli->arena, &lists, &more);
    return text_split(cli->arena, lists.count ? strings_join(cli->arena, &lists, ",") : NULL, ',');
}

int cli_targets(const struct cli *cli, struct strings *gpus, struct error *err)
{
    *gpus = cli_target_words(cli);
    for (size_t i = 0; i < gpus->count; i++)
        if (!is_gpu_target(cli->arena, gpus->items[i]))
            return fail(err, "%s must be a target such as gfx942 or gfx90a:xnack-, not '%s'", cli_target_option(cli),
                        gpus->items[i]);
    return 0;
}

int cli_check_root(const struct cli *cli, struct error *err)
{
    if (cli_flag(cli, "root") && !cli_flag(cli, "dry-run"))
        return fail(err, "--root needs --dry-run: a tree or a snapshot can only be read");
    return 0;
}

const struct catalog *cli_load_catalog(const struct cli *cli, struct error *err)
{
    struct catalog *catalog = ARENA_NEW(cli->arena, struct catalog);
    return catalog_load(cli->arena, env_get_filled(&cli->env, "ROCREADY_DATA"), catalog, err) < 0 ? NULL : catalog;
}

int cli_open_source(const struct cli *cli, struct source *source, struct error *err)
{
    const struct catalog *catalog = cli_load_catalog(cli, err);
    return catalog ? source_open(cli->arena, cli_value(cli, "root"), catalog, &cli->env, source, err) : -1;
}

int cli_open_runs(const struct cli *cli, struct runs *runs, struct error *err)
{
    *runs = (struct runs){cli->arena, cli_load_catalog(cli, err), .home = home_find(cli->arena, &cli->env, err),
                          .env = &cli->env};
    return runs->catalog && runs->home ? 0 : -1;
}

json_t *cli_find_run(const struct cli *cli, struct runs *runs, struct error *err)
{
    return cli_open_runs(cli, runs, err) < 0 ? NULL : runs_find(runs, cli_operand(cli, 0), err);
}

json_t *cli_take_up(const struct cli *cli, const struct runs *runs, json_t *stolen, struct error *err)
{
    json_auto_t *record = stolen;
    struct error why;

    if (!runs_can_adopt(record))
        return json_incref(record);
    if (run_adopt(runs, record, &why) < 0)
        print_text(&cli->errors, STYLE_PLAIN, "rocready: run %s cannot be followed again: %s\n", record_id(record),
                   why.message);
    return runs_find(runs, record_id(record), err);
}

void cli_warn_of_orphans(const struct cli *cli, const struct runs *runs)
{
    const struct launch launch = {.env = runs->env, .home = runs->home, .dry_run = true};
    struct error ignored;
    json_auto_t *swept = platforms_sweep(cli->arena, &launch, &ignored);
    const json_t *left = json_object_get(swept, "left");

    for (size_t i = 0; i < json_array_size(left); i++)
        cli_warn(cli, arena_printf(cli->arena, "%s. %s", json_text_at(json_array_get(left, i), "summary"),
                                   json_text_at(json_array_get(left, i), "fix")));
}
