/* Why nodes cannot reach each other, or must not start together. */
#include "diagnose/rules.h"

#include "base/utf8.h"

#include <sys/param.h>

enum { WORD_COLUMNS = 80 };

#define PLATFORM_FIREWALL "Have the cluster's firewall or network policy allow all TCP between the nodes of a job."

static const struct problem {
    const char *name;
    const char *summary;
    const char *fix;
    const char *platform_fix; /* where a platform joins the nodes, if that makes a difference */
} problems[] = {
    {"name", "the master's name does not resolve",
     "Check how --master is spelt, or give node 0's IP address. A name that is yet to be made is awaited for "
     "`join_timeout`.",
     "Node 0 may still be starting. If it is running, the cluster's DNS is at fault."},
    {"route", "this machine has no route to the master's address",
     "Give --master an address of node 0 on a network that this machine is on; `ip route get ADDRESS` tells.",
     "Check that the cluster's machines can reach each other by the address that node 0's name has."},
    {"silent", "nothing answers at the master's address",
     "Check that --master is node 0's address, and that no firewall drops that port. A machine that is booting is "
     "awaited for `join_timeout`.",
     PLATFORM_FIREWALL},
    {"closed", "the master's port is closed",
     "Start node 0, with the same --master. If it is running, this is not its address or port, or a firewall rejects "
     "the connection. `join_timeout` gives it longer.",
     "Node 0 may still be starting. If it is running, a firewall rejects the connection."},
    {"itself", "the master's address is this machine's own, and node 0 is not here",
     "Give --master the address by which the others reach node 0, or start node 0 on this machine.",
     "Node 0 may still be starting. If it is running elsewhere, this machine's /etc/hosts or DNS has its name wrong."},
    {"stranger", "another program has the master's port",
     "Check node 0's address, or give every node another port with --master HOST:PORT.",
     "Another job may be using that port on node 0's machine; run this one again."},
    {"taken", "the master's port is taken on node 0", "Give every node another port with --master HOST:PORT.",
     "Another job may be using that port on node 0's machine; run this one again."},
    {"foreign", "the master's address does not lead to node 0",
     "Give every node one of node 0's own addresses as --master, and --node-rank 0 to that machine alone.", NULL},
    {"absent", "node 0 is still waiting",
     "Start the others with the same --master. If they are running, their own logs say what stops them.",
     "They may still be starting. `rocready logs --node N` says what stops one that is running."},
    {"ports", "the nodes have met, but cannot reach each other's other ports",
     "Allow all TCP between the nodes, in both directions: gloo and RCCL listen on ports that the kernel picks.",
     PLATFORM_FIREWALL},
    {"interface", "a node's ranks would listen where the others cannot reach them",
     "Name an interface whose first address the other nodes can reach. If the variable is unset, one is chosen; if it "
     "is empty, gloo or RCCL chooses.",
     NULL},
    {"version", "the nodes have different versions of rocready", "Install the same version on every node.", NULL},
};

static const struct problem *find_problem(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(problems); i++)
        if (text_equal(problems[i].name, name))
            return &problems[i];
    return NULL;
}

static struct finding *jobs_differ(struct findings *out)
{
    return findings_add(out, "nodes-differ", "the nodes were not all given the same job");
}

/* The word at which two lists part, after the one before it, which is often its option. */
static const char *words_at(struct arena *arena, const struct strings *words, size_t at)
{
    size_t from = at - (at > 0);
    const struct strings shown = {words->items + from, MIN(at + 1, words->count) - from};

    return utf8_shorten(arena, shell_join(arena, &shown), WORD_COLUMNS);
}

static void cite_difference(struct finding *finding, const struct difference *difference, int node)
{
    const struct strings *first = &difference->first;
    const struct strings *other = &difference->other;
    size_t at = 0;

    while (at < MIN(first->count, other->count) && text_equal(first->items[at], other->items[at]))
        at++;
    if (!first->count || !other->count)
        finding_cite(finding, "only node %d has %s", first->count ? 0 : node, difference->name);
    else if (difference->is_digest)
        finding_cite(finding, "%s differs between node 0 and node %d", difference->name, node);
    else
        finding_cite(finding, "%s: `%s` on node 0, but `%s` on node %d", difference->name,
                     words_at(finding->arena, first, at), words_at(finding->arena, other, at), node);
}

static void explain(struct finding *finding, const struct hindrance *hindrance, bool by_platform)
{
    const struct problem *problem = find_problem(hindrance->problem);
    const struct strings lines = text_split(finding->arena, hindrance->detail, '\n');

    finding_cite_all(finding, &lines);
    for (size_t i = 0; i < hindrance->difference_count; i++)
        cite_difference(finding, &hindrance->differences[i], hindrance->node);
    if (problem)
        finding->fix = text_or(by_platform ? problem->platform_fix : NULL, problem->fix);
}

struct finding *diagnose_hindrance(const struct hindrance *hindrance, bool by_platform, struct findings *out)
{
    const struct problem *problem = find_problem(hindrance->problem);

    if (!problem && !hindrance->difference_count)
        return NULL;

    struct finding *finding = problem ? findings_add(out, "rendezvous", "%s", problem->summary) : jobs_differ(out);
    /* check_hindrances() may have had the same as a warning. */
    finding->severity = SEVERITY_ERROR;
    explain(finding, hindrance, by_platform);
    return finding;
}

void check_meeting(const struct facts *facts, const struct ending *ending, const char *missing, struct findings *out)
{
    if (ending->reason == END_MISSING)
        explain(findings_add(out, "rendezvous", "%s did not join in time", missing), &ending->hindrance,
                facts->has_all_logs);
    else if (!diagnose_hindrance(&ending->hindrance, facts->has_all_logs, out))
        findings_add(out, "rendezvous", "%s", text_or(ending->detail, "the nodes could not meet"));
}

void check_hindrances(const struct facts *facts, struct findings *out)
{
    for (int node = 0; node < job_nodes(facts->job); node++) {
        const struct node_placement *placement = &facts->nodes[node].placement;
        const char *theirs = facts->nodes[node].job_fingerprint;

        for (size_t i = 0; i < placement->hindrance_count; i++) {
            struct finding *finding = diagnose_hindrance(&placement->hindrances[i], facts->has_all_logs, out);

            if (finding)
                finding->severity = SEVERITY_WARNING;
        }
        /* The nodes have started by now, and a node's own rank or folder is enough to change a fingerprint. */
        if (theirs && !text_equal(theirs, facts->contents->on_every_node))
            finding_cite(as_warning(jobs_differ(out), NULL), "%s has the job fingerprint %.12s, and this one %.12s",
                         node_label(out->arena, facts, node), theirs, facts->contents->on_every_node);
    }
}
