#include "run/plan.h"

#include "base/json.h"
#include "base/utf8.h"
#include "job/secrets.h"
#include "job/service.h"
#include "machine/manifest.h"
#include "machine/place.h"
#include "run/figures.h"
#include "run/nodes.h"
#include "run/training.h"
#include "run/verify.h"

#include <sys/param.h>

enum {
    /* MIOpen compiles its first convolution, and RCCL's set-up takes tens of seconds on a large node. */
    DEFAULT_CHECK_MS = 90 * 1000,
    /* A cold import from a network file system is slower still. */
    IMPORT_MS = 300 * 1000,
    /* A requirement may have to be compiled. */
    INSTALL_MS = 2 * 3600 * 1000,
    DEFAULT_JOIN_MS = 300 * 1000,
    /* A node that cannot run waits only long enough to tell those who are already there. */
    WITHDRAW_MS = 2 * 1000,
    /* The files of a GPU that has hung may never answer. */
    GATHER_MS = 3 * 1000,
    PEER_SILENCE_MS = 30 * 1000,
    DEFAULT_STOP_MS = 10 * 1000,
};

static void put_seconds(json_t *object, const char *key, struct number milliseconds)
{
    json_put(object, key, milliseconds.known ? json_real((double)milliseconds.value / 1000) : json_null());
}

json_t *plan_step(const struct facts *facts, const struct step *step)
{
    json_t *tolerated = json_array();
    json_t *planned =
        must_have(json_pack("{ss ss sb sb sb sb sf}", "name", step->name, "module", text_or(step->module, "steps"),
                            "together", step->together, "abreast", step->abreast, "in_turn", step->in_turn, "feature",
                            step->feature, "tolerance", step->tolerance));

    for (enum step_outcome outcome = STEP_OK; outcome <= STEP_MISSING; outcome++)
        if (step_tolerates(step, outcome))
            json_array_append_new(tolerated, json_string(step_outcome_name(outcome)));
    json_put(planned, "tolerated", tolerated);
    put_seconds(planned, "deadline",
                number_or(facts->job->check_timeout, number_of(MAX(step->patience_ms, DEFAULT_CHECK_MS))));
    if (step->settings)
        step->settings(facts, step, planned);
    return planned;
}

static json_t *checks(const struct facts *facts)
{
    json_t *list = json_array();

    for (size_t i = 0; i < facts->step_count; i++)
        json_array_append_new(list, plan_step(facts, &facts->steps[i]));
    return list;
}

static json_t *timeouts(const struct launch *launch, bool withdrawing, int64_t spent_ms)
{
    const struct job *job = launch->job;
    /* Nobody who allows a job one minute expects it to wait five for a node. */
    int64_t join = job->timeout.known ? MIN(job->timeout.value, DEFAULT_JOIN_MS) : DEFAULT_JOIN_MS;
    struct number step = number_or(job->check_timeout, number_of(DEFAULT_CHECK_MS));
    json_t *seconds = json_object();

    put_seconds(seconds, "gather", number_of(GATHER_MS));
    put_seconds(seconds, "join", withdrawing ? number_of(WITHDRAW_MS) : number_or(job->join_timeout, number_of(join)));
    put_seconds(seconds, "stagger", number_of(withdrawing || job->join_timeout.known ? 0 : launch->hosting.stagger_ms));
    put_seconds(seconds, "peer", number_of(PEER_SILENCE_MS));
    put_seconds(seconds, "install", number_of(INSTALL_MS));
    put_seconds(seconds, "import", number_of(MAX(IMPORT_MS, step.value)));
    put_seconds(seconds, "workload", (struct number){job->timeout.known, MAX(job->timeout.value - spent_ms, 1)});
    put_seconds(seconds, "stall", job->stall_timeout);
    put_seconds(seconds, "stop", number_or(job->stop_timeout, number_of(DEFAULT_STOP_MS)));
    return seconds;
}

static json_t *files_for(enum manifest_use use)
{
    json_t *files = json_array();

    for (const struct manifest_entry *entry = machine_manifest; entry->pattern; entry++) {
        const struct excerpt *excerpt = entry->use == use ? manifest_excerpt(entry->pattern) : NULL;

        if (entry->use == use)
            json_array_append_new(files,
                                  json_pack("[s#ss#s?]", &(char){(char)entry->kind}, 1, entry->pattern,
                                            excerpt ? &excerpt->separator : "\n", 1, excerpt ? excerpt->marks : NULL));
    }
    return files;
}

json_t *plan_names(const char *const *names)
{
    json_t *list = json_array();

    for (; names && *names; names++)
        json_array_append_new(list, json_string(*names));
    return list;
}

static void put_gathering(json_t *plan, const struct facts *facts)
{
    bool judged_here = facts->surveyed && job_nodes(facts->job) == 1;

    json_put(plan, "gather", files_for(FOR_PROBE));
    json_put(plan, "gather_warily", judged_here ? json_array() : files_for(FOR_JUDGING));
    json_put(plan, "variables", plan_names(machine_variables));
    json_put(plan, "markers", plan_names(place_variables));
}

static json_t *command_to_json(const struct launch *launch)
{
    cleanup_arena struct arena arena = {0};
    struct strings command = launch_command(&arena, launch);

    return launch_words_to_json(&command);
}

static json_t *requirements(const struct launch *launch)
{
    const struct job *job = launch->job;
    cleanup_arena struct arena arena = {0};

    if (!job->requirements)
        return json_null();

    struct strings pinned = text_split(&arena, catalog_about(&arena, "pinned"), ' ');
    return json_pack("{ss so}", "file", utf8_from_latin1(&arena, launch_path(&arena, launch, job->requirements)),
                     "pinned", json_from_strings(&pinned));
}

json_t *plan_attempt(const struct run *run, int attempt, int64_t spent_ms)
{
    const struct launch *launch = &run->launch;
    const struct joining *joining = &launch->joining;
    const struct finding *refusal = findings_first_error(&run->findings);
    json_t *plan = must_have(json_pack("{ss si si si si ss}", "nonce", run->nonce, "attempt", attempt, "node",
                                       joining->node, "nodes", job_nodes(launch->job), "gpus", launch->gpus, "device",
                                       launch->cpu ? "cpu" : "cuda"));

    if (launch->hosting.joins && job_nodes(launch->job) > 1)
        json_put(plan, "node", json_null());
    json_put_text(plan, "memory", launch->hosting.memory);
    json_put(plan, "linger", json_boolean(launch->hosting.lingers));
    json_put_text(plan, "job", run->contents.on_every_node);
    json_put_text(plan, "master", text_or(joining->master, "127.0.0.1"));
    json_put(plan, "port", json_from_number((struct number){joining->port != 0, joining->port}));
    json_put(plan, "share_evidence", json_boolean(joining->master));
    json_put_text(plan, "withdraw", refusal ? refusal->summary : NULL);
    json_put(plan, "command", command_to_json(launch));
    json_put(plan, "requirements", requirements(launch));
    json_put(plan, "torchrun", json_boolean(launch->job->script));
    json_put(plan, "swift", json_boolean(launch->job->recipe));
    json_put_text(plan, "output_word", launch->job->recipe ? launch->output_path : NULL);
    json_put(plan, "secrets", secrets_plan(launch->job));
    json_put(plan, "terminal",
             launch->terminal_rows.known
                 ? json_pack("{sI sI}", "rows", launch->terminal_rows.value, "columns", launch->terminal_columns.value)
                 : json_null());
    json_put(plan, "checks", checks(&run->facts));
    json_put(plan, "timeouts", timeouts(launch, refusal != NULL, spent_ms));
    json_put(plan, "figures", figures_plan(&run->facts));
    json_put(plan, "resume", training_resume_plan(launch));
    json_put(plan, "service", service_plan(launch->job));
    nodes_put_plan(plan, run, attempt);
    verify_put_plan(plan, &run->facts);
    put_gathering(plan, &run->facts);
    return plan;
}
