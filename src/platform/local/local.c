#include "platform/local/local.h"

#include "base/embedded.h"
#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "job/recipe_secrets.h"
#include "machine/visibility.h"
#include "platform/survey.h"

#include <string.h>

enum { FORESEE_MS = 10 * 1000, LONGEST_FORESIGHT = MIB };

int local_check_joining(struct arena *arena, const struct launch *launch, struct facts *facts, struct error *err)
{
    int nodes = job_nodes(launch->job);

    if (nodes == 1 || launch->joining.master)
        return 0;

    const char *advice = arena_printf(arena,
                                      "the job has %d nodes: start it on each machine with --node-rank N "
                                      "--master HOST, or here alone with --nodes 1",
                                      nodes);
    if (!launch->dry_run)
        return fail(err, "%s", advice);
    strings_add(arena, &facts->ignored, advice);
    return 0;
}

static void survey_settings(struct arena *arena, struct launch *launch, struct facts *facts)
{
    const struct job *job = launch->job;

    if (launch_needs_entry_point(launch))
        strings_add(arena, &facts->unsupported, "the job has only an image, which needs a container platform");
    else if (job->image || job->mounts.count)
        strings_add(arena, &facts->ignored,
                    "the job runs on this machine itself, so `image` and `mounts` are not used");

    launch_outputs_here(arena, launch, facts);
}

/* Slurm gives one list to both variables, but the second counts within the first: 1 and 1 leave no GPU. */
static void unstack_slurms_lists(struct arena *arena, struct launch *launch, struct strings *variables,
                                 struct facts *facts)
{
    const char *list = env_get_filled(variables, ROCR_VISIBLE);
    struct strings numbers = {0};

    if (launch->cpu || !list || !env_get(variables, "SLURM_JOB_ID") || env_get(variables, HIP_VISIBLE) ||
        !text_equal(list, env_get(variables, CUDA_VISIBLE)) || env_get(&launch->job->env, CUDA_VISIBLE))
        return;
    for (size_t i = 0, count = text_split(arena, list, ',').count; i < count; i++)
        strings_add(arena, &numbers, arena_printf(arena, "%zu", i));

    const char *within = strings_join(arena, &numbers, ",");
    if (text_equal(list, within))
        return;
    env_set(arena, variables, CUDA_VISIBLE, within);
    env_set(arena, &launch->variables, CUDA_VISIBLE, within);
    facts_add_incident(
        arena, facts,
        &(struct incident){
            "visible-devices-conflict",
            arena_printf(arena, "Slurm's " CUDA_VISIBLE " would hide GPUs, so this run has it as %s", within),
            arena_printf(arena, "it and " ROCR_VISIBLE " were both '%s'", list),
            .fix = "For other programs in this job, unset " CUDA_VISIBLE ".", .passing = true});
}

/* The workload sees exactly the GPUs that are checked, and a rehearsal sees none. */
static void choose_gpus(struct arena *arena, struct launch *launch, const struct node_facts *node)
{
    size_t usable = 0;
    const struct gpu **gpus = launch->cpu ? NULL : machine_usable_gpus(arena, node->machine, &usable);
    size_t count = launch->job->gpus.known ? (size_t)launch->job->gpus.value : usable + (usable == 0);

    /* Ray wants no variable to hide a GPU, and may then use any. */
    if (launch->job->recipe && recipe_uses_ray(launch->job->recipe) && count < usable)
        count = usable;
    launch->gpus = (int)count;
    if (launch->cpu)
        visibility_select(arena, NULL, 0, &node->variables, &launch->variables);
    else if (count <= usable && machine_gpu_by_hip_index(node->machine, (int64_t)count))
        visibility_select(arena, gpus, count, &node->variables, &launch->variables);

    launch_limit_threads(arena, launch, &node->variables);
}

/* A command's `python` and `torchrun` must be those of the environment that is checked. */
static void put_first_on_path(struct arena *arena, struct launch *launch, const char *python, struct strings *env)
{
    const char *first = process_find(arena, "python3", env, launch->job->workdir);
    const char *folder = python ? path_parent(arena, python) : NULL;

    if (!folder || (first && text_equal(path_parent(arena, first), folder)))
        return;
    env_set(arena, &launch->variables, "PATH",
            arena_printf(arena, "%s:%s", folder, text_or(env_get(env, "PATH"), "/usr/bin:/bin")));
    env_merge(arena, env, &launch->variables);
}

/* The interpreter that the workload names for itself, or NULL. */
static const char *own_interpreter(struct arena *arena, const struct job *job, const struct strings *env)
{
    const char *named =
        job->command.count ? job->command.items[0] : text_or(job->program, env_get_filled(env, "PYTHON_EXEC"));
    const char *program = named ? process_find(arena, named, env, job->workdir) : NULL;
    const char *version = program ? text_after(path_name(program), "python") : NULL;

    if (program && (text_equal(path_name(program), "torchrun") || (job->recipe && strchr(named, '/'))))
        return process_find(arena, "./python3", env, path_parent(arena, program));
    return version && !version[strspn(version, "0123456789.t")] ? program : NULL;
}

static bool same_interpreter(struct arena *arena, const char *a, const char *b)
{
    return b && text_equal(path_parent(arena, a), path_parent(arena, b)) &&
           text_equal(path_real(arena, a), path_real(arena, b));
}

/* What is checked must be what runs, so an interpreter that the workload names outranks every other choice. */
const struct stack *local_choose_stack(struct arena *arena, struct launch *launch, struct facts *facts)
{
    const struct job *job = launch->job;
    struct strings env = {0};

    strings_extend(arena, &env, launch->env);
    env_merge(arena, &env, &job->env);

    const struct stack *stack =
        (launch->root ? stack_read_elsewhere : stack_read)(arena, launch->catalog, launch->python, &env, job->workdir);
    if (job->command.count || job->program)
        put_first_on_path(arena, launch, stack->python, &env);

    /* A choice that names no Python is the user's mistake, and is not to be papered over. */
    const char *own = stack->python || !launch->python ? own_interpreter(arena, job, &env) : NULL;
    if (own && !same_interpreter(arena, own, stack->python)) {
        stack = stack_read(arena, launch->catalog, own, &env, job->workdir);
        put_first_on_path(arena, launch, stack->python, &env);
    }
    if (job->command.count && !process_find(arena, job->command.items[0], &env, job->workdir))
        facts->missing_program = job->command.items[0];
    return stack;
}

static int survey(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err)
{
    struct node_facts *node = ARENA_NEW(arena, struct node_facts);
    cleanup_source struct source source = SOURCE_CLOSED;

    if (local_check_joining(arena, launch, facts, err) < 0 ||
        source_open(arena, launch->root, launch->catalog, launch->env, &source, err) < 0)
        return -1;
    env_merge(arena, &source.variables, &launch->job->env);
    unstack_slurms_lists(arena, launch, &source.variables, facts);
    if (survey_machine(arena, &source, launch->cpu ? 0 : VIEW_HEALTH, node, err) < 0)
        return -1;

    if (launch->python || !json_is_object(json_object_get(source.about, "stack"))) {
        node->stack = *local_choose_stack(arena, launch, facts);
        if (!launch->cpu)
            survey_software(arena, &source, node);
    }
    facts->surveyed = node;
    facts->nothing_to_resume = launch->resumed_from && folder_list(arena, launch->outputs).count == 0;

    launch->interpreter = text_or(node->stack.python, "python3");
    launch->python_version = node->stack.python_version;
    survey_settings(arena, launch, facts);
    choose_gpus(arena, launch, node);
    return 0;
}

static const char *render_builtin(struct arena *arena, const struct launch *launch)
{
    struct strings variables = launch_variables(arena, launch, 1);
    const char *text =
        arena_printf(arena, "%s has no workload. The probe would run under %s, with\n%s",
                     job_kind_name(launch->job->kind), launch->interpreter, strings_join(arena, &variables, "\n"));

    return arena_printf(arena, "# %s\n", text_replace(arena, text, "\n", "\n#   "));
}

/* What the probe would choose, as far as the machine's files tell. If it cannot be asked, RCCL is left to choose. */
static void foresee_network(struct arena *arena, const struct launch *launch, struct strings *variables)
{
    const char *python = process_find(arena, launch->interpreter, launch->env, launch->job->workdir);
    const char *program = embedded_find("probe/rocready_probe/fabric.py")->text;
    struct strings env = {0};
    const struct command command = {
        .argv = STRINGS(arena, python, "-ISc", program, launch->root ? path_absolute(arena, launch->root) : "",
                        arena_printf(arena, "%d", launch->joining.node), launch->joining.master),
        .env = &env,
        .folder = launch->job->workdir,
    };
    cleanup_buffer struct buffer answer = {.limit = LONGEST_FORESIGHT};
    struct error ignored;

    strings_extend(arena, &env, launch->env);
    env_merge(arena, &env, variables);
    if (!python || process_capture(&command, FORESEE_MS, &answer, &ignored) < 0)
        return;

    json_auto_t *choice = json_loadb(answer.data, answer.size, 0, NULL);
    const struct strings chosen = json_to_env(arena, json_object_get(choice, "variables"));
    env_merge(arena, variables, &chosen);
}

/* The workload alone, as a shell command. In a real run the probe starts it, and picks the port. */
static const char *render(struct arena *arena, const struct launch *launch, UNUSED const struct attempt *attempt)
{
    const struct job *job = launch->job;
    struct strings variables = launch_variables(arena, launch, 1);
    struct strings command = launch_command(arena, launch);
    struct strings lines = {0};

    if (job->kind != JOB_RUN)
        return render_builtin(arena, launch);
    launch_show_place(arena, launch, &variables);
    if (launch->joining.master && job_nodes(job) > 1)
        foresee_network(arena, launch, &variables);

    strings_add(arena, &lines, arena_printf(arena, "cd %s &&", shell_quote(arena, job->workdir)));
    for (size_t i = 0; i < job->secrets.count; i++)
        strings_add(arena, &lines, arena_printf(arena, "%s=\"$%s\"", job->secrets.items[i], job->secrets.items[i]));
    for (size_t i = 0; i < variables.count; i++)
        strings_add(arena, &lines,
                    arena_printf(arena, "%s=%s", env_name(arena, variables.items[i]),
                                 shell_quote(arena, env_value(variables.items[i]))));
    strings_add(arena, &lines, arena_printf(arena, "exec %s\n", recipe_shell_words(arena, job, &command)));
    return strings_join(arena, &lines, " \\\n  ");
}

int local_fetch(const struct trace *trace, const char *folder, struct copy_totals *totals, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *outputs = trace->outputs;
    const char *source = path_real(&arena, outputs);
    const char *existing = folder;

    if (!source)
        return fail_errno(err, "cannot read the outputs in %s", outputs);
    while (!file_exists(existing))
        existing = path_parent(&arena, existing);
    if (path_within(text_or(path_real(&arena, existing), existing), source))
        return fail(err, "%s is within the outputs themselves, which are in %s", folder, outputs);
    return folder_copy(source, folder, totals, err);
}

const struct platform local_platform = {
    .name = "local",
    .survey = survey,
    .render = render,
    .submit = local_submit,
    .follow = local_follow,
    .stop = local_stop,
    .fetch = local_fetch,
};
