/* Why each node's attempt ended, root cause first. */
#include "diagnose/rules.h"

#include "base/process.h"

#include <signal.h>

const char *node_label(struct arena *arena, const struct facts *facts, int node)
{
    const char *host = node >= 0 && node < job_nodes(facts->job) ? facts->nodes[node].host : NULL;
    return host ? arena_printf(arena, "node %d (%s)", node, host) : arena_printf(arena, "node %d", node);
}

const char *on_node(struct arena *arena, const struct facts *facts, int node)
{
    return job_nodes(facts->job) == 1 ? "" : arena_printf(arena, " on %s", node_label(arena, facts, node));
}

static const char *named_nodes(struct arena *arena, const struct facts *facts, const struct ending *ending)
{
    struct strings labels = {0};

    for (size_t i = 0; i < ending->node_count; i++)
        strings_add(arena, &labels, node_label(arena, facts, ending->nodes[i]));
    return strings_join(arena, &labels, ", ");
}

/* A node that could not say how it ended may have told another. */
const struct ending *ending_of(const struct facts *facts, int node)
{
    const struct ending *own = &facts->nodes[facts->own_node].ending;
    const struct ending *ending = &facts->nodes[node].ending;

    if (ending->reason == END_UNSEEN && own->cause && own->node_count == 1 && own->nodes[0] == node)
        return own->cause;
    return ending;
}

static void cite_detail(struct finding *finding, const struct ending *ending)
{
    if (ending->detail)
        finding_cite(finding, "%s", ending->detail);
}

static void check_stall(const struct facts *facts, const struct ending *ending, struct findings *out)
{
    struct finding *finding = findings_add(out, "stalled", "the job printed nothing for %s",
                                           format_duration(out->arena, facts->job->stall_timeout.value));

    for (size_t i = 0; i < ending->silent.count; i++)
        finding_cite(finding, "no answer from %s", ending->silent.items[i]);
}

/* Endings that come from outside the workload, and that make other nodes' workloads fail. */
static void check_interruption(const struct facts *facts, int node, struct findings *out)
{
    const struct ending *ending = ending_of(facts, node);
    const char *label = node_label(out->arena, facts, node);
    const char *others = named_nodes(out->arena, facts, ending);
    const char *where = on_node(out->arena, facts, node);

    switch (ending->reason) {
    case END_MISSING:
    case END_REFUSED:
        check_meeting(facts, ending, others, out);
        break;
    case END_LOST:
        cite_detail(findings_add(out, "node-lost", "%s was lost", others), ending);
        break;
    case END_WITHDRAWN:
        cite_detail(findings_add(out, "node-failed", "%s failed its preflight", label), ending);
        break;
    case END_CHECKS:
        if (!findings_first_error(out))
            findings_add(out, "gpu-check-failed", "the checks failed%s", where);
        break;
    case END_STOPPED:
        if (node != facts->own_node && ending_of(facts, facts->own_node)->reason != END_STOPPED &&
            !(facts->has_all_logs && facts->stop_requested))
            findings_add(out, "node-failed", "%s was stopped", label);
        break;
    case END_LAUNCH:
        cite_detail(findings_add(out, "launch-failed", "the workload could not be started%s", where), ending);
        break;
    case END_INSTALL:
        cite_detail(findings_add(out, "requirements-failed", "the requirements could not be installed%s", where),
                    ending);
        break;
    case END_ERROR:
        cite_detail(findings_add(out, "supervisor-failed", "the supervisor failed%s", where), ending);
        break;
    case END_RESTARTED:
        findings_add(out, "container-restarted", "the container was cut short%s, and the platform restarted it", where);
        break;
    case END_TIMEOUT:
        findings_add(out, "timeout", "the workload ran past its timeout of %s",
                     format_duration(out->arena, facts->job->timeout.value));
        break;
    case END_STALL:
        check_stall(facts, ending, out);
        break;
    case END_UNSEEN:
    case END_EXIT:
    case END_PEER:
    case END_SERVED:
    case END_SERVICE:
    case END_OCCUPIED:
    case END_DONE:
    case END_SIZE:
        break;
    }
}

static void cite_failure(struct finding *finding, const struct workload_failure *failure)
{
    if (failure->exception)
        finding_cite(finding, "%s", failure->exception);
    if (failure->last_line)
        finding_cite(finding, "%s%s", failure->exception ? "and last: " : "", failure->last_line);
}

struct finding *diagnose_incident(const struct incident *incident, struct findings *out)
{
    struct finding *finding = findings_add(out, incident->cause, "%s", incident->summary);

    if (incident->detail)
        finding_cite(finding, "%s", incident->detail);
    finding->fix = text_or(incident->fix, finding->fix);
    if (incident->passing && finding->severity == SEVERITY_ERROR)
        finding->severity = SEVERITY_WARNING;
    return finding;
}

struct finding *check_incidents(const struct facts *facts, struct findings *out)
{
    struct finding *first_error = NULL;

    for (size_t i = 0; i < facts->incident_count; i++) {
        struct finding *finding = diagnose_incident(&facts->incidents[i], out);

        if (!first_error && finding->severity == SEVERITY_ERROR)
            first_error = finding;
    }
    return first_error;
}

static void check_platform(const struct facts *facts, struct findings *out)
{
    if (check_incidents(facts, out))
        return;
    if (facts->launch_problem) {
        struct finding *finding = findings_add(out, "launch-failed", "the job could not be started");
        finding_cite(finding, "%s", facts->launch_problem);
        finding->fix = "Mend what it names, and run the job again.";
    }
    if (!facts->platform_problem || facts->stop_requested || facts->nodes[facts->own_node].ending.reason != END_UNSEEN)
        return;

    struct workload_failure failure = read_failure(out->arena, facts->log_tail);
    cite_failure(findings_add(out, "supervisor-failed", "%s", facts->platform_problem), &failure);
}

static bool workload_failed(const struct ending *ending)
{
    return ending->reason == END_EXIT && ending->status.value != 0;
}

/* The earliest, unless all that it suffered was the loss of another node. -1 if there is none. */
static int first_failed_workload(const struct facts *facts)
{
    bool first_lost_peer = false;
    int first = -1;

    for (int node = 0; node < job_nodes(facts->job); node++) {
        cleanup_arena struct arena arena = {0};
        const struct ending *ending = ending_of(facts, node);

        if (!workload_failed(ending))
            continue;

        bool lost_peer = read_failure(&arena, ending->tail).lost_peer;
        if (first < 0 ||
            (lost_peer == first_lost_peer ? ending->at.value < ending_of(facts, first)->at.value : first_lost_peer)) {
            first = node;
            first_lost_peer = lost_peer;
        }
    }
    return first;
}

const char *describe_status(struct arena *arena, int64_t status)
{
    if (status < 0)
        return arena_printf(arena, "was killed by %s", signal_name(arena, (int)-status));
    return arena_printf(arena, "exited with status %lld", (long long)status);
}

/* Returns the status that counts: torchrun exits 1 whatever its ranks did, so theirs is preferred. */
static struct number check_workload(const struct facts *facts, int node, struct findings *out)
{
    struct workload_failure failure = read_failure(out->arena, ending_of(facts, node)->tail);
    bool by_rank = facts->job->script && failure.rank.known && failure.status.value != 0;
    struct number status = by_rank ? failure.status : ending_of(facts, node)->status;
    const char *who = by_rank ? arena_printf(out->arena, "rank %d", (int)failure.rank.value) : "the workload";

    int64_t kills = ending_of(facts, node)->memory_kills.value;
    const char *killer = kills > 0 ? "host-out-of-memory" : "workload-killed";

    struct finding *finding = findings_add(out, status.value == -SIGKILL ? killer : "workload-failed", "%s %s%s", who,
                                           describe_status(out->arena, status.value), on_node(out->arena, facts, node));
    if (kills > 0)
        finding_cite(finding, "the kernel killed %lld process%s here for lack of memory", (long long)kills,
                     kills == 1 ? "" : "es");
    cite_failure(finding, &failure);
    for (int other = 0; other < job_nodes(facts->job); other++)
        if (other != node && workload_failed(ending_of(facts, other)))
            finding_cite(finding, "it also failed%s", on_node(out->arena, facts, other));
    if (node != facts->own_node)
        finding->fix = facts->has_all_logs
                           ? arena_printf(out->arena, "`rocready logs --node %d` has the workload's own account.", node)
                           : "That node's log has the workload's own account.";
    return status;
}

struct number check_endings(const struct facts *facts, struct findings *out)
{
    const struct ending *own = &facts->nodes[facts->own_node].ending;
    /* torchrun answers SIGTERM by passing it on, and exiting 1. */
    bool terminated = facts->job->script && own->reason != END_EXIT && own->status.value == 1;
    struct number status = terminated ? number_of(-SIGTERM) : own->status;
    int failed = first_failed_workload(facts);

    check_platform(facts, out);
    for (int node = 0; node < job_nodes(facts->job); node++)
        check_interruption(facts, node, out);
    if (failed >= 0)
        status = check_workload(facts, failed, out);
    return status.value < 0 ? number_of(128 - status.value) : status;
}
