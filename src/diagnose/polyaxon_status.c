#include "diagnose/polyaxon_status.h"

#include <string.h>

bool polyaxon_status_is_final(const struct polyaxon_status *status)
{
    static const char *const names[] = {"succeeded", "failed", "stopped", "skipped", "upstream_failed", "done"};

    return TEXT_AMONG(names, status->name);
}

/* Kubernetes' word is in the reason or in the message, by the operator's version. */
static bool mentions(const struct polyaxon_status *status, const char *word)
{
    return strcasestr(text_or(status->reason, ""), word) || strcasestr(text_or(status->message, ""), word);
}

static bool cannot_be_placed(const struct polyaxon_status *status)
{
    return text_equal(status->name, "unschedulable") || mentions(status, "Unschedulable") ||
           mentions(status, "nodes are available");
}

static bool cannot_pull(const struct polyaxon_status *status)
{
    return mentions(status, "ImagePull") || mentions(status, "InvalidImageName") || mentions(status, "pulling image");
}

static bool cannot_configure(const struct polyaxon_status *status)
{
    return mentions(status, "CreateContainerConfigError");
}

bool polyaxon_status_is_stuck(const struct polyaxon_status *status)
{
    return text_equal(status->name, "warning") && (cannot_pull(status) || cannot_configure(status));
}

struct incident polyaxon_status_incident(const struct polyaxon_status *status)
{
    bool failed = text_equal(status->name, "failed");
    bool waiting = text_equal(status->name, "warning") || text_equal(status->name, "unschedulable");
    struct incident incident = {.detail = text_or(status->message, status->reason), .passing = waiting};

    if (failed && !status->compiled) {
        incident.cause = "polyaxon-compile";
        incident.summary = "Polyaxon accepted the run, and then failed to compile it";
    } else if (!failed && !waiting) {
        return incident;
    } else if (failed && status->out_of_memory) {
        incident.cause = "host-out-of-memory";
        incident.summary = "the container was killed for lack of memory";
        incident.fix = "Raise `resources.memory`, or use fewer data loader workers. /dev/shm counts as memory.";
    } else if (cannot_be_placed(status)) {
        incident.cause = "k8s-scheduling";
        incident.summary = failed ? "no node could take the run" : "no node can take the run yet";
    } else if (cannot_pull(status)) {
        incident.cause = "image-pull";
        incident.summary = failed ? "the image could not be pulled" : "the image cannot be pulled";
    } else if (cannot_configure(status) && mentions(status, "secret")) {
        incident.cause = "missing-secret";
        incident.summary = failed ? "the cluster lacked a secret of the run" : "the cluster lacks a secret of the run";
        incident.fix = "Create the Secret in the agent's namespace, with a key for each of the job's `secrets`.";
    } else if (failed && !status->ran) {
        incident.cause = "launch-failed";
        incident.summary = "the run failed in Polyaxon before its container started";
        incident.fix = "Mend what it names, and run the job again.";
    }
    return incident;
}

struct incident polyaxon_ending_incident(struct arena *arena, const struct polyaxon_status *status,
                                         const struct node_facts *nodes, int count)
{
    struct incident incident = {.detail = text_or(status->message, status->reason)};
    int unseen = 0;
    int terminated = 0;
    int succeeded = 0;
    int bystanders = 0;

    for (const struct node_facts *node = nodes; node < nodes + count; node++) {
        enum end_reason reason = node->ending.reason;

        unseen += reason == END_UNSEEN;
        terminated += reason == END_STOPPED;
        succeeded += reason == END_EXIT && node->ending.status.value == 0;
        bystanders += reason == END_PEER || reason == END_LOST;
    }

    bool blameless = unseen + terminated + succeeded + bystanders == count;
    if (!text_equal(status->name, "failed")) {
        incident.cause = unseen || (blameless && succeeded < count) ? "polyaxon-ended" : NULL;
        incident.summary = arena_printf(arena, "the run was %s in Polyaxon", status->name);
    } else if (blameless && terminated && !status->out_of_memory) {
        incident.cause = "k8s-evicted";
        incident.summary = "the cluster terminated a pod of the run";
    } else if (succeeded == count) {
        incident.cause = "polyaxon-artifacts";
        incident.summary = "the workload succeeded, but the run then failed in Polyaxon, so outputs may be missing";
    } else if (unseen) {
        return polyaxon_status_incident(status);
    }
    return incident;
}
