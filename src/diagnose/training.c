#include "diagnose/training.h"

#include "diagnose/rules.h"
#include "job/recipe.h"

#include <math.h>

/* One batch with no token to learn from has a NaN loss, and does no harm. */
enum { RUINED_ROWS = 3 };

struct number training_world_size(const struct facts *facts)
{
    const struct job *job = facts->job;

    if (!job->recipe || recipe_uses_ray(job->recipe))
        return (struct number){0};
    return number_of((int64_t)job_nodes(job) * recipe_ranks(job, facts->gpus));
}

/* A script of the user's may mean what it does, so there it is a warning, and only where nodes may train apart. */
void check_world_size(const struct facts *facts, struct findings *out)
{
    const int nodes = job_nodes(facts->job);
    struct number exact = training_world_size(facts);
    int64_t asked = exact.known ? exact.value : (int64_t)nodes * facts->gpus;

    for (int node = 0; (exact.known || (nodes > 1 && !facts->job->recipe)) && node < nodes; node++) {
        struct number logged = facts->nodes[node].figures.world_size;

        if (!logged.known || logged.value == asked)
            continue;

        struct finding *finding =
            findings_add(out, "wrong-world-size", "ms-swift logged a world size of %lld%s, but the job asks for %lld",
                         (long long)logged.value, on_node(out->arena, facts, node), (long long)asked);
        finding_cite(finding, "%d node%s of %d rank%s", nodes, text_plural(nodes), (int)(asked / nodes),
                     text_plural(asked / nodes));
        if (!exact.known) {
            finding->severity = SEVERITY_WARNING;
            finding->fix = "ms-swift ignores torchrun's PET_ variables unless NPROC_PER_NODE is set. Give its command "
                           "as the job's own, or as a `swift` section, and rocready sets all five that it reads.";
        }
        return;
    }
}

static void check_loss(const struct progress *progress, struct findings *out)
{
    if (!progress->not_finite_at.known)
        return;

    struct finding *finding =
        findings_add(out, "loss-not-finite", "the loss turned %s at step %lld", progress->infinite ? "infinite" : "NaN",
                     (long long)progress->not_finite_at.value);
    if (progress->masked)
        finding_cite(finding, "it was printed as 0 with a grad_norm of NaN, which is how transformers shows it");
    if (isfinite(progress->loss))
        finding_cite(finding, "it came back: by step %lld it was %.6g", (long long)progress->step, progress->loss);
    else if (progress->step > progress->not_finite_at.value)
        finding_cite(finding, "it was still not finite at step %lld", (long long)progress->step);
}

static const char *dropping_option(const struct recipe *recipe)
{
    return recipe->trainer == TRAINER_MEGATRON ? "no_save_optim" : "save_only_model";
}

bool recipe_drops_optimizer(const struct recipe *recipe)
{
    return recipe_flag(recipe, dropping_option(recipe), false);
}

bool recipe_resumes_itself(const struct recipe *recipe)
{
    if (recipe->trainer == TRAINER_SWIFT)
        return recipe_option(recipe, "resume_from_checkpoint");
    return !recipe_flag(recipe, "finetune", true) &&
           (recipe_option(recipe, "mcore_adapter") || recipe_option(recipe, "adapters") ||
            (recipe_option(recipe, "mcore_model") && text_equal(recipe_text(recipe, "tuner_type", "full"), "full")));
}

/* Says why, if no checkpoint is looked for. */
static bool is_left_alone(const struct recipe *recipe, bool own, struct findings *out)
{
    if (own)
        findings_add(out, "checkpoint-resumed", "the recipe names its own checkpoint, so no newer one is looked for");
    else if (recipe->partial)
        findings_add(out, "nothing-to-resume", "rocready cannot read all of the recipe, so it looks for no checkpoint")
            ->fix = "Name the checkpoint in the recipe.";
    return own || recipe->partial;
}

static void check_fresh_start(const struct facts *facts, struct findings *out)
{
    const struct resumption *found = &facts->figures.resumption;
    struct finding *finding = findings_add(
        out, "nothing-to-resume", "the training starts from the beginning: %s has no checkpoint %s", found->folder,
        found->obstacle        ? "that the recipe can load"
        : found->lacking.known ? "that every node can read"
                               : "to continue from");

    finding->fix = "Lower save_steps, so that a checkpoint is written sooner, and keep the outputs where they last.";
    if (found->incomplete)
        finding_cite(finding, "%s was not written to its end", found->incomplete);
    if (found->lacking.known) {
        finding_cite(finding, "%s lacks the newest", node_label(out->arena, facts, (int)found->lacking.value));
        finding->fix = "Put `outputs` on storage that all nodes share, or copy node 0's to the others. Nodes that are "
                       "joined by hand each need --resume.";
    }
    if (found->obstacle)
        finding->fix = arena_printf(out->arena, "Take %s out of %s: ms-swift would load it over the checkpoint.",
                                    found->obstacle, text_or(facts->job->recipe->config, "the recipe"));
}

static void check_checkpoint(const struct facts *facts, struct findings *out)
{
    const struct resumption *found = &facts->figures.resumption;
    const long long step = found->step;

    finding_cite(findings_add(out, "checkpoint-resumed", "continuing from step %lld, in %s", step, found->path),
                 "added %s", shell_join(out->arena, &found->options));
    if (!found->optimizer)
        findings_add(out, "optimizer-not-saved", "%s left the optimizer's state out of the checkpoint of step %lld",
                     dropping_option(facts->job->recipe), step);
    if (found->foreign)
        findings_add(out, "checkpoint-passed-over",
                     "the resumed run wrote no checkpoint; that of step %lld is another run's", step);
    if (found->incomplete)
        findings_add(out, "checkpoint-passed-over", "%s was not written to its end", found->incomplete);
    if (found->lacking.known)
        findings_add(out, "checkpoint-passed-over", "%s lacks the newest checkpoint",
                     node_label(out->arena, facts, (int)found->lacking.value));
}

void check_training(const struct facts *facts, struct findings *out)
{
    const struct resumption *found = &facts->figures.resumption;

    if (facts->job->recipe && found->folder && !is_left_alone(facts->job->recipe, found->own, out))
        (found->path ? check_checkpoint : check_fresh_start)(facts, out);
    check_loss(&facts->figures.progress, out);
}

void judge_training(const struct facts *facts, struct findings *out)
{
    struct number asked = training_world_size(facts);
    bool logged = false;

    for (size_t i = 0; facts->job->recipe && facts->figures.progress.ruined_rows >= RUINED_ROWS && i < out->count; i++)
        if (text_equal(out->items[i]->cause, "loss-not-finite"))
            out->items[i]->severity = SEVERITY_ERROR;
    for (int node = 0; node < job_nodes(facts->job); node++)
        logged |= facts->nodes[node].figures.world_size.known;
    if (asked.value > 1 && !logged)
        as_warning(findings_add(out, "not-checked",
                                "ms-swift logged no world size, so nothing shows that %lld ranks trained together",
                                (long long)asked.value),
                   "It logs one unless LOG_LEVEL is above INFO.");
}

void foresee_resuming(const struct facts *facts, struct findings *out)
{
    const struct recipe *recipe = facts->job->recipe;

    if (!recipe || is_left_alone(recipe, recipe_resumes_itself(recipe), out))
        return;
    findings_add(out, "checkpoint-resumed",
                 "the options that continue from the newest complete checkpoint are added when the job starts");
    if (recipe_drops_optimizer(recipe))
        findings_add(out, "optimizer-not-saved", "%s leaves the optimizer's state out of the recipe's checkpoints",
                     dropping_option(recipe));
}
