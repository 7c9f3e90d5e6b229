/* The order of the groups of rules, before a launch and after an attempt, and the verdict that follows. */
#include "diagnose/rules.h"

#include "diagnose/traffic.h"
#include "diagnose/training.h"

static void check_shared_software(const struct facts *facts, struct findings *out)
{
    struct findings found = {.arena = out->arena, .catalog = out->catalog};

    check_stack(facts, facts->software, &found);
    if (facts->software_may_differ)
        findings_soften(&found, 0);
    findings_extend(out, &found);
}

enum verdict diagnose_preflight(const struct facts *facts, struct findings *out)
{
    const struct node_facts *node = facts->surveyed ? facts->surveyed : facts->host;

    check_job(facts, out);
    check_swift(facts, out);
    if (!swift_is_old(out->arena, facts, out->catalog))
        check_recipe(facts, out);
    check_rental(facts, out);
    check_incidents(facts, out);
    check_cluster(facts, out);
    if (node)
        (node == facts->host ? check_machine : check_node)(facts, node, out);
    if (facts->software)
        check_shared_software(facts, out);
    check_image(facts, out);
    check_image_for_wsl(facts, out);
    if (findings_first_error(out))
        return VERDICT_FAIL;
    if (!node || facts->cpu || machine_was_seen(node->machine))
        return VERDICT_PASS;
    findings_add(out, "not-checked", "the GPUs were not checked: the machine shows neither PCI nor KFD devices");
    return VERDICT_UNKNOWN;
}

void diagnose_evidence(const struct facts *facts, int node, struct findings *out)
{
    struct findings found = {.arena = out->arena, .catalog = out->catalog};

    if (!facts->nodes[node].machine || node_was_surveyed(facts, node))
        return;
    check_node(facts, &facts->nodes[node], &found);
    check_swift_software(facts, &facts->nodes[node], &found);
    findings_soften(&found, 0);
    for (size_t i = 0; job_nodes(facts->job) > 1 && i < found.count; i++)
        finding_cite(found.items[i], "on %s", node_label(out->arena, facts, node));
    findings_extend(out, &found);
}

/* Only when PyTorch could not open a GPU does the machine's state explain anything. */
static bool failed_to_open(const struct facts *facts, const struct node_facts *node)
{
    for (int i = 0; i < facts->gpus; i++)
        if (node->checks[i].step_count == 1 && node->checks[i].steps[0].outcome == STEP_ERROR)
            return true;
    return false;
}

static void check_nodes(const struct facts *facts, struct findings *out)
{
    for (int i = 0; i < job_nodes(facts->job); i++) {
        const struct node_facts *node = &facts->nodes[i];

        if (node->machine && failed_to_open(facts, node))
            check_machine(facts, node, out);
        check_stack(facts, node, out);
    }
    for (int i = 0; i < job_nodes(facts->job); i++)
        diagnose_evidence(facts, i, out);
    if (!check_rented_gpus(facts, out))
        check_steps(facts, out);
    check_hindrances(facts, out);
    check_traffic(facts, out);
    check_likeness(facts, out);
}

/* A pass rests on what every node reported, never on the absence of bad news. */
static const char *what_is_missing(const struct facts *facts, const struct node_facts *node)
{
    bool succeeded = node->ending.reason == END_EXIT && node->ending.status.known && node->ending.status.value == 0;

    if (facts->job->kind != JOB_RUN && node->ending.reason != END_DONE)
        return "how it ended";
    if (facts->job->kind == JOB_RUN && (job_is_service(facts->job) ? !service_passed(facts, node) : !succeeded))
        return "how the workload ended";
    if (facts->verify && !facts->cpu && node->stack.torch.build != TORCH_ROCM)
        return "which PyTorch ran";
    if (node == facts->nodes && pair_members(facts) && !facts->pair_count)
        return "the tests in pairs";
    return facts->verify && !steps_all_passed(facts, node) ? "the results of the checks" : NULL;
}

static enum verdict weigh_evidence(const struct facts *facts, struct findings *out)
{
    enum verdict verdict = facts->cpu ? VERDICT_REHEARSED : VERDICT_PASS;

    for (int i = 0; i < job_nodes(facts->job); i++) {
        const char *missing = what_is_missing(facts, &facts->nodes[i]);

        if (!missing)
            continue;
        finding_cite(findings_add(out, "evidence-missing", "some of the evidence never reached the log"),
                     "%s did not report %s", node_label(out->arena, facts, i), missing);
        verdict = VERDICT_UNKNOWN;
    }
    if (facts->verify || verdict == VERDICT_UNKNOWN)
        return verdict;
    findings_add(out, "not-verified", "the workload succeeded, but the checks were skipped");
    return VERDICT_UNKNOWN;
}

/* An eviction, say, which to the probe is a SIGTERM like the user's. */
static bool was_ended_by_platform(const struct facts *facts)
{
    for (size_t i = 0; i < facts->incident_count; i++)
        if (!facts->incidents[i].passing)
            return !facts->stop_requested;
    return false;
}

struct outcome diagnose_attempt(const struct facts *facts, struct findings *out)
{
    enum end_reason own = facts->nodes[facts->own_node].ending.reason;
    /* A platform stops all nodes, and word from another may come before this one's own signal. */
    bool cut_short = own == END_UNSEEN || (own == END_PEER && facts->has_all_logs);
    struct outcome outcome = {
        .stopped = (own == END_STOPPED && !was_ended_by_platform(facts)) || (cut_short && facts->stop_requested),
        .verdict = VERDICT_FAIL,
    };

    if (findings_first_error(out))
        return outcome;
    check_nodes(facts, out);

    bool gpus_were_fine = !findings_first_error(out);
    if (outcome.stopped) {
        struct finding *finding = findings_add(out, "stopped", "the run was stopped before it finished");
        if (facts->job->kind != JOB_RUN)
            finding->fix = "Start it again for a verdict.";
    }
    check_world_size(facts, out);
    outcome.exit_code = check_endings(facts, out);
    check_service(facts, out);
    check_training(facts, out);
    if (!outcome.stopped && !findings_first_error(out) && outcome.exit_code.known)
        judge_training(facts, out);
    check_metrics(facts, out);
    check_benchmarks(facts, out);
    /* How a server takes being stopped says nothing about the job. */
    if (own == END_SERVED)
        outcome.exit_code = number_of(0);

    const struct finding *error = findings_first_error(out);
    if (!error)
        outcome.verdict = outcome.stopped ? VERDICT_UNKNOWN : weigh_evidence(facts, out);
    /* Retrying a failed check could turn a GPU that is only sometimes wrong into a pass. */
    outcome.worth_retrying = error && gpus_were_fine && !facts->stop_requested &&
                             text_equal(catalog_cause(out->catalog, error->cause, "retry"), "yes");
    return outcome;
}
