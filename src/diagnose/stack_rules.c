/* Whether there is a Python, and in it a PyTorch that is built for AMD GPUs. */
#include "diagnose/rules.h"

#include <string.h>

#define OLDEST_PYTHON "3.9"

struct finding *find_wrong_build(const struct torch *torch, struct findings *out)
{
    struct finding *finding =
        findings_add(out, "wrong-torch-build", "PyTorch %s is a %s build, which cannot use AMD GPUs",
                     text_or(torch->version, "here"), torch_build_name(torch->build));
    finding_cite(finding, "torch.version.hip is None in %s", text_or(torch->folder, "it"));
    return finding;
}

static struct finding *find_no_torch(const struct stack *stack, struct findings *out)
{
    struct finding *finding =
        findings_add(out, "no-pytorch", "PyTorch is not installed for %s", text_or(stack->python, "the job's Python"));

    if (stack->stranded_torch) {
        finding_cite(finding, "that is now Python %s, which does not look in %s", stack->python_version,
                     stack->stranded_torch);
        finding->fix =
            "The environment's Python has changed since it was made. Make a new one with `rocready install`.";
    }
    return finding;
}

static struct finding *check_torch(const struct facts *facts, const struct node_facts *node, struct findings *out)
{
    const struct torch *torch = &node->stack.torch;

    if (node->torch_error) {
        struct finding *finding = findings_add(out, "broken-pytorch", "PyTorch cannot be imported");
        finding_cite(finding, "%s", node->torch_error);
        return finding;
    }
    /* An unchecked command need not be PyTorch's at all. */
    if (torch->build == TORCH_ABSENT && (facts->verify || facts->job->script))
        return find_no_torch(&node->stack, out);
    if (facts->cpu || (torch->build != TORCH_CPU && torch->build != TORCH_CUDA))
        return NULL;
    return find_wrong_build(torch, out);
}

void check_stack(const struct facts *facts, const struct node_facts *node, struct findings *out)
{
    if (node->stack.python_problem) {
        finding_cite(findings_add(out, "no-python", "there is no Python to run the job with"), "%s",
                     node->stack.python_problem);
        return;
    }

    if (node->stack.python_version && strverscmp(node->stack.python_version, OLDEST_PYTHON) < 0) {
        findings_add(out, "no-python", "%s is Python %s, which is too old",
                     text_or(node->stack.python, "the interpreter"), node->stack.python_version);
        return;
    }

    struct finding *finding = check_torch(facts, node, out);
    if (finding && node != facts->surveyed && node != facts->software && job_nodes(facts->job) > 1)
        finding_cite(finding, "on %s", node_label(out->arena, facts, (int)(node - facts->nodes)));
}
