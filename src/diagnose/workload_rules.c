/* What a server's test, and the metrics that a workload printed, say about the run. */
#include "diagnose/rules.h"

static const char *describe_phase(struct arena *arena, const struct service_result *result)
{
    switch (result->phase) {
    case SERVICE_STARTING:
        return "before it was ready";
    case SERVICE_WARMING:
        return "while it was being warmed up";
    case SERVICE_LOADED:
        return arena_printf(arena, "under load, after %lld good check%s",
                            (long long)(result->requests - result->errors),
                            text_plural(result->requests - result->errors));
    case SERVICE_UNSEEN:
    case SERVICE_DONE:
        break;
    }
    return "before its test had ended";
}

/* The gist of some output: its exception if it has one, else its last line. */
static void cite_output(struct finding *finding, const char *whose, const char *output)
{
    struct workload_failure failure = read_failure(finding->arena, output);
    const char *gist = text_or(failure.exception, failure.last_line);

    if (gist)
        finding_cite(finding, "%s: %s", whose, gist);
}

static void cite_check(struct finding *finding, const struct facts *facts, const char *which, bool by_address)
{
    const struct ending *ending = ending_of(facts, 0);

    if (!ending->check_status.known)
        finding_cite(finding, "%s was still waiting when its time ran out", which);
    else if (!by_address)
        finding_cite(finding, "%s %s", which, describe_status(finding->arena, ending->check_status.value));
    cite_output(finding, by_address ? which : "it printed", ending->detail);
    cite_output(finding, "the server printed", ending->tail);
}

static void check_failed_test(const struct facts *facts, struct findings *out)
{
    const struct job_service *asked = &facts->job->service;
    const struct service_result *result = &facts->figures.service;
    struct finding *finding;

    if (result->phase == SERVICE_STARTING) {
        finding = findings_add(out, "service-not-ready", "the server was not ready after %s",
                               format_duration(out->arena, asked->ready_timeout.value));
        cite_check(finding, facts, asked->ready ? "the last request" : "the last check", asked->ready != NULL);
        return;
    }
    if (result->errors)
        finding = findings_add(out, "service-check-failed", "%lld of %lld checks failed under load, %d at a time",
                               (long long)result->errors, (long long)result->requests, (int)asked->concurrency.value);
    else if (result->phase == SERVICE_WARMING)
        finding = findings_add(out, "service-check-failed", "a check failed while the server was being warmed up");
    else
        finding = findings_add(out, "service-check-failed", "the server failed its test");
    /* A test that was cut short has its count, but no account of a check. */
    if (ending_of(facts, 0)->reason != END_SERVICE)
        return;
    cite_check(finding, facts, "the first", asked->check.count == 0);
    if (!ending_of(facts, 0)->check_status.known)
        finding->fix = arena_printf(out->arena,
                                    "If the server is only slow, raise `service.request_timeout` from %s, or lower "
                                    "`service.concurrency`. The log has the server's own account.",
                                    format_duration(out->arena, asked->request_timeout.value));
}

/* Any exit is too early for a server. If it was a failure too, that has its finding, which lacks only the moment. */
static void check_early_exit(const struct facts *facts, int node, struct findings *out)
{
    const struct ending *ending = ending_of(facts, node);
    const char *when = describe_phase(out->arena, &facts->figures.service);

    for (size_t i = 0; i < out->count; i++) {
        struct finding *finding = out->items[i];
        bool is_vague = text_equal(finding->cause, "workload-failed");

        if (!is_vague && !text_equal(finding->cause, "workload-killed"))
            continue;
        finding->summary = arena_printf(out->arena, "%s %s",
                                        text_replace(out->arena, finding->summary, "the workload", "the server"), when);
        if (is_vague)
            finding->cause = "service-exited";
        return;
    }
    cite_output(findings_add(out, "service-exited", "the server %s%s %s",
                             describe_status(out->arena, ending->status.value), on_node(out->arena, facts, node), when),
                "it printed", ending->tail);
}

void check_service(const struct facts *facts, struct findings *out)
{
    const struct job_service *asked = &facts->job->service;
    enum end_reason reason = ending_of(facts, 0)->reason;

    if (!job_is_service(facts->job))
        return;
    for (int node = 0; node < job_nodes(facts->job); node++) {
        if (ending_of(facts, node)->reason == END_EXIT) {
            check_early_exit(facts, node, out);
            return;
        }
    }
    if (reason == END_OCCUPIED)
        findings_add(out, "service-address-taken", "%s %s, though the server has not been started",
                     text_or(asked->ready, "the check"), asked->ready ? "answers" : "succeeds");
    else if (reason == END_SERVICE || (facts->figures.service.errors && !findings_first_error(out)))
        check_failed_test(facts, out);
    else if (reason == END_SERVED && asked->check.count == 0)
        findings_add(out, "service-not-exercised", "the service has no `check`, so the figures are those of %s",
                     asked->ready);
}

bool service_passed(const struct facts *facts, const struct node_facts *node)
{
    const struct service_result *result = &facts->figures.service;
    bool tests_it = node == facts->nodes;

    return node->ending.reason == END_SERVED &&
           (!tests_it || (result->phase == SERVICE_DONE && result->requests > 0 && result->errors == 0));
}

void check_metrics(const struct facts *facts, struct findings *out)
{
    for (size_t i = 0; i < facts->figures.metric_count; i++) {
        const struct metric *metric = &facts->figures.metrics[i];
        /* A training's loss has a finding of its own, which covers all that goes wrong with it. */
        bool is_explained = metric->stepped && facts->figures.progress.not_finite_at.known;

        if (metric->not_finite && !is_explained)
            findings_add(out, "metric-not-finite", "the metric %s was NaN or infinite in %lld of %lld values",
                         metric->name, (long long)metric->not_finite, (long long)metric->count);
    }
    for (int node = 0; node < job_nodes(facts->job); node++) {
        if (facts->nodes[node].figures.ignored_metric) {
            findings_add(out, "metric-ignored", "a metric was not recorded: %s",
                         facts->nodes[node].figures.ignored_metric);
            return;
        }
    }
}
