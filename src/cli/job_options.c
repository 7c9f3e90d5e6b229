#include "cli/job_options.h"

#include "base/address.h"
#include "base/env.h"
#include "base/process.h"
#include "job/recipe.h"
#include "job/slurm.h"

bool is_script(const char *operand)
{
    return text_ends(operand, ".py");
}

bool repeats_job(const struct cli *cli)
{
    return cli_flag(cli, "resume") && !cli->operands.count && (!cli->rest.count || *cli->rest.items[0] == '-');
}

static int find_job(const struct cli *cli, const json_t *repeated, struct job *job, struct error *err)
{
    const char *operand = cli_operand(cli, 0);

    if (cli->operands.count > 1)
        return fail(err,
                    "'%s' is not a script, so '%s' cannot follow it; put -- before a command, or before a job's "
                    "further arguments",
                    operand, cli_operand(cli, 1));
    /* No program's name starts with a dash, so such words are more arguments for ./job.yaml. */
    if (!operand && cli->rest.count && !repeated && !(*cli->rest.items[0] == '-' && file_exists("job.yaml"))) {
        job_of_command(cli->arena, &cli->rest, job);
        return *job->command.items[0] ? 0 : fail(err, "the command's first word is empty");
    }
    if (!operand && !repeated && !file_exists("job.yaml"))
        return fail(err, "nothing to run: name a job file or a script, or write ./job.yaml with `rocready init`");

    if (operand && is_script(operand))
        job_of_script(cli->arena, operand, job);
    else if (repeated ? job_from_json(cli->arena, repeated, JOB_RUN, job, err) < 0
                      : job_load(cli->arena, text_or(operand, "job.yaml"), job, err) < 0)
        return -1;
    strings_extend(cli->arena, &job->args, &cli->rest);
    return 0;
}

int job_set_from_option(const struct cli *cli, const char *option, const char *key, struct job *job, struct error *err)
{
    const char *value = cli_value(cli, option);

    if (!value || job_set(cli->arena, job, key, value, err) == 0)
        return 0;
    /* The mistake goes by the name that was typed, not by the job file's. */
    const char *demand = arena_strdup(cli->arena, text_after(text_after(err->message, key), " must "));
    return demand ? fail(err, "--%s must %s", option, demand) : fail_context(err, "--%s", option);
}

int job_apply_options(const struct cli *cli, struct job *job, struct error *err)
{
    static const struct {
        const char *option;
        const char *key;
    } overrides[] = {
        {"on", "platform"}, {"gpus", "gpus"},       {"nodes", "nodes"},     {"name", "name"},
        {"image", "image"}, {"timeout", "timeout"}, {"binding", "binding"}, {"join-timeout", "join_timeout"},
    };
    struct strings variables = cli_values(cli, "env");

    for (size_t i = 0; i < COUNT_OF(overrides); i++)
        if (job_set_from_option(cli, overrides[i].option, overrides[i].key, job, err) < 0)
            return -1;
    for (size_t i = 0; i < variables.count; i++)
        if (job_set_variable(cli->arena, job, variables.items[i], err) < 0)
            return fail_context(err, "--env");
    slurm_take_nodes(job, &cli->env);

    struct job *typed = job_copy(cli->arena, job);
    if (recipe_read(cli->arena, job, err) < 0 || recipe_settle(cli->arena, job, &cli->env, err) < 0)
        return -1;
    if (job->recipe && !job->had_swift) {
        job_finish(cli->arena, typed, env_get_filled(&cli->env, "HOME"));
        job->as_typed = typed;
    }
    job_finish(cli->arena, job, env_get_filled(&cli->env, "HOME"));
    for (size_t i = 0; i < job->inline_secrets.count; i++)
        process_hide_argument(env_value(job->inline_secrets.items[i]));
    return 0;
}

int job_from_options(const struct cli *cli, const json_t *repeated, struct job *job, struct error *err)
{
    return find_job(cli, repeated, job, err) < 0 ? -1 : job_apply_options(cli, job, err);
}

int builtin_job_from_options(const struct cli *cli, enum job_kind kind, struct job *job, struct error *err)
{
    const char *file = cli_operand(cli, 0);

    if (file && is_script(file))
        return fail(err, "%s runs no script; it takes a job file, or nothing", cli->command->name);
    if (job_of_builtin(cli->arena, kind, file, job, err) < 0 || job_apply_options(cli, job, err) < 0)
        return -1;

    /* With no workload, --timeout is for each step. A platform would take `timeout` for the length of them all. */
    job->check_timeout = number_or(job->timeout, job->check_timeout);
    if (!cli_flag(cli, "join-timeout"))
        job->join_timeout = number_or(job->timeout, job->join_timeout);
    job->timeout = (struct number){0};
    return 0;
}

int joining_from_options(const struct cli *cli, const struct job *job, struct joining *joining, struct error *err)
{
    const char *master = cli_value(cli, "master");
    const char *rank = cli_value(cli, "node-rank");
    const struct strings *place = job->recipe ? &job->recipe->place : &(struct strings){0};
    struct number port = number_of(DEFAULT_MASTER_PORT);
    struct address address;

    /* ms-swift's own variables say the same, where no platform joins the nodes. */
    if (job_nodes(job) > 1 &&
        (text_equal(text_or(job->platform, "local"), "local") || text_equal(job->platform, "docker"))) {
        master = text_or(master, rank || env_get(place, "NODE_RANK") ? env_get(place, "MASTER_ADDR") : NULL);
        rank = text_or(rank, master ? env_get(place, "NODE_RANK") : NULL);
        port = number_or(number_within(parse_number(env_get(place, "MASTER_PORT"), 10), 1, UINT16_MAX), port);
    }

    struct number node = parse_number(rank, 10);
    if (!master && !rank)
        return 0;
    if (!master || !rank)
        return fail(err, "--node-rank and --master go together, on every node");
    if (!node.known || node.value >= job_nodes(job))
        return fail(err, "--node-rank must be from 0 to %d, not '%s'; --nodes says how many there are",
                    job_nodes(job) - 1, rank);
    if (!address_parse(cli->arena, master, (int)port.value, &address) || !*address.host || address.port == 0)
        return fail(err, "--master must be HOST or HOST:PORT, with a port from 1 to %d, not '%s'", UINT16_MAX, master);
    *joining = (struct joining){(int)node.value, address.host, address.port};
    return 0;
}
