#include "qualify/qualify.h"

#include "qualify/rows.h"
#include "record/allocations.h"

#include <sys/param.h>

/* Rounds that add no machine, as when a replica is pre-empted, before the coverage is taken for all there is. */
enum { MOST_IDLE_ROUNDS = 2 };

struct trial {
    struct campaign *campaign;
    const char *gpu_class;
    struct strings tried; /* the named machines that have had their turn */
};

static struct coverage coverage_of(const struct trial *trial)
{
    return allocations_coverage(trial->campaign->arena, trial->campaign->rows, trial->gpu_class);
}

static bool may_go_on(const struct trial *trial)
{
    return !trial->campaign->stopped && !coverage_of(trial).failed;
}

/* A job of many nodes needs the platform to place it. */
static bool can_pin(const struct campaign *campaign)
{
    return !campaign->allocations.unlisted && job_nodes(campaign->run->launch.job) == 1;
}

static struct strings unused_machines(const struct trial *trial)
{
    const struct allocations *allocations = &trial->campaign->allocations;
    const struct coverage coverage = coverage_of(trial);
    struct strings names = {0};

    for (const struct place_to_run *at = allocations->machines; at < allocations->machines + allocations->count; at++)
        if (!at->obstacle && !strings_contain(&coverage.machines, at->name) &&
            !strings_contain(&trial->tried, at->name))
            strings_add(trial->campaign->arena, &names, at->name);
    return names;
}

/* Returns false if there was no machine left to try. */
static bool spread_once(struct trial *trial, size_t wanted)
{
    struct campaign *campaign = trial->campaign;
    struct strings unused = unused_machines(trial);
    bool pinned = can_pin(campaign);
    size_t count = pinned ? MIN(wanted, unused.count) : campaign->allocations.exclusive ? wanted : 1;
    struct errand *errands = arena_alloc(campaign->arena, count, sizeof *errands);

    if (!campaign->allocations.unlisted && unused.count < (size_t)job_nodes(campaign->run->launch.job))
        return false;
    for (size_t i = 0; i < count; i++) {
        errands[i] = (struct errand){.stage = STAGE_REPLICA, .gpu_class = trial->gpu_class};
        if (pinned)
            strings_add(campaign->arena, &trial->tried, errands[i].machine = unused.items[i]);
        else
            errands[i].avoid = coverage_of(trial).machines;
    }
    campaign_run(campaign, errands, count);
    return true;
}

static bool capacity_ran_out(const struct campaign *campaign, size_t since)
{
    for (size_t i = since; i < json_array_size(campaign->rows); i++)
        if (json_array_size(json_object_get(json_array_get(campaign->rows, i), "machines")) == 0)
            return true;
    return false;
}

static void spread(struct trial *trial)
{
    struct campaign *campaign = trial->campaign;
    size_t wanted = (size_t)campaign->replicas;

    for (int idle = 0; idle < MOST_IDLE_ROUNDS && may_go_on(trial);) {
        size_t before = coverage_of(trial).machines.count;
        size_t rows = json_array_size(campaign->rows);

        if (before >= wanted || !spread_once(trial, wanted - before))
            return;
        /* A quota may allow one after another what it does not allow together. */
        if (coverage_of(trial).machines.count == before)
            idle += capacity_ran_out(campaign, rows) ? MOST_IDLE_ROUNDS : 1;
    }
}

/* One run. It is replaced if it reached no verdict on a machine that the platform chose, as when it is pre-empted. */
static void run_alone(const struct trial *trial, const struct errand *errand)
{
    struct campaign *campaign = trial->campaign;

    for (int i = 0; i < MOST_IDLE_ROUNDS && may_go_on(trial); i++) {
        size_t row = json_array_size(campaign->rows);

        campaign_run(campaign, errand, 1);

        const json_t *ended = json_array_get(campaign->rows, row);
        if (errand->machine || !row_is_unknown(ended) || capacity_ran_out(campaign, row) ||
            text_equal(json_text_at(ended, "cause"), "no-capacity"))
            return;
    }
}

/* Where the platform cannot move a replica, a new one takes its place, on a machine not yet used if there is one. */
static void reallocate(const struct trial *trial)
{
    const struct campaign *campaign = trial->campaign;
    struct strings unused = unused_machines(trial);

    run_alone(trial, &(struct errand){.stage = STAGE_REALLOCATION,
                                      .gpu_class = trial->gpu_class,
                                      .machine = can_pin(campaign) && unused.count ? unused.items[0] : NULL,
                                      .reallocate = campaign->allocations.reallocates});
}

static void cite_untested(const struct campaign *campaign, const char *gpu_class, struct finding *finding)
{
    for (size_t i = 0; i < json_array_size(campaign->rows); i++) {
        const json_t *row = json_array_get(campaign->rows, i);

        if (text_equal(json_text_at(row, "gpu_class"), gpu_class) && row_is_unknown(row))
            finding_cite(finding, "%s", row_describe(campaign->arena, row));
    }
}

static bool judge_coverage(const struct trial *trial)
{
    struct campaign *campaign = trial->campaign;
    const struct allocations *allocations = &campaign->allocations;
    const struct coverage coverage = coverage_of(trial);
    bool spread_out = coverage.machines.count >= (size_t)campaign->replicas;
    const char *of_class = trial->gpu_class ? arena_printf(campaign->arena, " of %s", trial->gpu_class) : "";

    if (coverage.images.count > 1)
        finding_cite(
            findings_add(&campaign->findings, "image-moved", "the runs%s did not all get the same image", of_class),
            "%s", strings_join(campaign->arena, &coverage.images, ", "));
    if (coverage.failed || (spread_out && coverage.reallocated))
        return coverage.images.count <= 1;

    struct finding *finding = findings_add(&campaign->findings, "too-little-coverage",
                                           "the job succeeded on %zu of %d machines%s, %s after a reallocation",
                                           coverage.machines.count, campaign->replicas, of_class,
                                           coverage.reallocated ? "and"
                                           : spread_out         ? "but not"
                                                                : "and not");
    cite_untested(campaign, trial->gpu_class, finding);
    for (size_t i = 0; !spread_out && i < allocations->count; i++)
        if (allocations->machines[i].obstacle)
            finding_cite(finding, "%s %s", allocations->machines[i].name, allocations->machines[i].obstacle);
    return false;
}

static bool qualify_class(struct campaign *campaign, const char *gpu_class)
{
    struct trial trial = {.campaign = campaign, .gpu_class = gpu_class};

    /* A job that cannot work costs one machine, not many. */
    run_alone(&trial, &(struct errand){.stage = STAGE_FIRST, .gpu_class = gpu_class});
    if (coverage_of(&trial).machines.count) {
        spread(&trial);
        reallocate(&trial);
    }
    return judge_coverage(&trial);
}

enum verdict lead_qualification(struct campaign *campaign)
{
    const struct strings *classes = &campaign->allocations.classes;
    bool covered = true;

    for (size_t i = 0; i < MAX(classes->count, 1); i++)
        covered &= qualify_class(campaign, classes->count ? classes->items[i] : NULL);
    return covered ? campaign_success(campaign) : VERDICT_UNKNOWN;
}

enum verdict lead_certification(struct campaign *campaign)
{
    const struct launch *launch = &campaign->run->launch;
    const struct allocations *pool = &campaign->allocations;
    struct errand *errands = NULL;
    size_t count = 0;
    size_t untested = 0;

    for (const struct place_to_run *at = pool->machines; at < pool->machines + pool->count; at++) {
        const struct errand errand = {
            .stage = STAGE_NODE, .machine = at->name, .gpus = launch->job->gpus.known || launch->cpu ? 0 : at->gpus};

        if (at->obstacle)
            campaign_pass_over(campaign, &errand, arena_printf(campaign->arena, "it %s", at->obstacle));
        else if (at->free.known && at->free.value < errand.gpus)
            campaign_pass_over(campaign, &errand,
                               arena_printf(campaign->arena, "only %d of its %d GPUs are free and in good health",
                                            (int)at->free.value, at->gpus));
        else
            *ARENA_APPEND(campaign->arena, errands, count) = errand;
    }
    campaign_run(campaign, errands, count);

    for (size_t i = 0; i < json_array_size(campaign->rows); i++)
        untested += row_is_unknown(json_array_get(campaign->rows, i));
    if (pool->count == 0)
        findings_add(&campaign->findings, "too-little-coverage", "the cluster has no AMD node to test");
    else if (untested)
        findings_add(&campaign->findings, "too-little-coverage", "%zu of %zu nodes could not be tested", untested,
                     pool->count);
    return pool->count && !untested ? campaign_success(campaign) : VERDICT_UNKNOWN;
}
