/* What the cluster has: its nodes as sinfo lists them, and an allocation as scontrol shows it. */
#include "platform/slurm/slurm.h"

#include "base/env.h"
#include "job/keys.h"
#include "platform/slurm/client.h"

#include <string.h>
#include <sys/param.h>

enum { PATIENCE_FOR_A_NODE_MS = 30 * 60 * 1000 };

/* Of days, or of a node's CPUs or GPUs. More than 16 bits' worth is nonsense, and could overflow a product. */
static struct number count_in(const char *text)
{
    return number_within(parse_number(text, 10), 0, UINT16_MAX);
}

/* One for each partition that a node is in. */
struct row {
    const char *name;
    const char *partition;
    bool by_default;
    const char *state;
    struct number cpus;
    struct number longest_ms;
    const char *gres;
    const char *features;
};

struct rows {
    struct row *items;
    size_t count;
};

/* [DAYS-][HOURS:]MINUTES:SECONDS */
static struct number time_limit(struct arena *arena, const char *text)
{
    const char *dash = strchr(text, '-');
    const char *clock = dash ? dash + 1 : text;
    struct number limit =
        parse_duration(strchr(clock, ':') == strrchr(clock, ':') ? arena_printf(arena, "0:%s", clock) : clock);
    struct number days = dash ? count_in(arena_copy(arena, text, (size_t)(dash - text))) : number_of(0);

    limit.value += days.value * 24 * 3600 * 1000;
    return days.known ? limit : days;
}

static struct reply list_nodes(struct arena *arena, const struct launch *launch, struct rows *rows)
{
    struct reply reply =
        slurm_ask(arena, launch->env,
                  STRINGS(arena, "sinfo", "--all", "--Node", "--noheader", "--format=%N|%P|%T|%c|%l|%G|%f"), "/");
    struct strings lines = text_split(arena, reply.text, '\n');

    *rows = (struct rows){0};
    for (size_t i = 0; i < lines.count; i++) {
        struct strings cells = text_split(arena, lines.items[i], '|');
        const char **cell = cells.items;

        if (cells.count == 7)
            *ARENA_APPEND(arena, rows->items, rows->count) = (struct row){
                .name = cell[0],
                .partition = text_replace(arena, cell[1], "*", ""),
                .by_default = text_ends(cell[1], "*"),
                .state = cell[2],
                .cpus = count_in(cell[3]),
                .longest_ms = time_limit(arena, cell[4]),
                .gres = cell[5],
                .features = cell[6],
            };
    }
    return reply;
}

/* In a list such as "gpu:mi300x:8(S:0,1),nvme:1". */
static int gpus_in(struct arena *arena, const char *list, const struct slurm_settings *settings)
{
    struct strings entries = text_split(arena, list, ',');
    int64_t count = 0;

    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = arena_copy(arena, entries.items[i], strcspn(entries.items[i], "( "));
        struct strings parts = text_split(arena, entry, ':');

        if (parts.count && text_equal(parts.items[0], settings->gres) &&
            (!settings->gpu_type || strings_contain(&parts, settings->gpu_type)))
            count += number_or(count_in(parts.items[parts.count - 1]), number_of(1)).value;
    }
    return (int)MIN(count, UINT16_MAX);
}

static const char *partition_asked(const struct launch *launch, const struct slurm_settings *settings)
{
    const char *option = text_after(slurm_option(settings, "--partition="), "--partition=");

    return text_or(option, text_or(settings->partition, env_get_filled(launch->env, "SBATCH_PARTITION")));
}

static bool is_listed(struct arena *arena, const char *list, const char *name)
{
    struct strings names = text_split(arena, list, ',');
    return strings_contain(&names, name);
}

static const char *describe(struct arena *arena, const struct rows *rows)
{
    struct strings kinds = {0};

    for (const struct row *row = rows->items; row < rows->items + rows->count; row++)
        strings_add(arena, &kinds,
                    arena_printf(arena, "%s (%s)", row->partition, text_replace(arena, row->gres, "(null)", "no GPU")));
    strings_sort_unique(&kinds);
    return kinds.count ? arena_printf(arena, "the partitions are %s", strings_join(arena, &kinds, ", ")) : NULL;
}

const char *slurm_describe_partitions(struct arena *arena, const struct launch *launch)
{
    struct rows rows;

    list_nodes(arena, launch, &rows);
    return describe(arena, &rows);
}

static void report_shortage(struct arena *arena, const struct launch *launch, const char *place, size_t fitting,
                            const char *detail, struct facts *facts)
{
    const struct booking *booking = launch->settled;
    const char *type = booking->settings.gpu_type;
    int nodes = job_nodes(launch->job);
    const char *each = booking->counts_gpus ? arena_printf(arena, " with %d %s%sGPU%s", launch->gpus, text_or(type, ""),
                                                           type ? " " : "", text_plural(launch->gpus))
                                            : "";
    const char *fix = booking->allocation
                          ? "Ask for fewer with --nodes or --gpus, or allocate more, as with `salloc --gres=gpu:N`."
                          : "Ask for fewer with --nodes or --gpus, or name another `slurm.partition`. Where Slurm "
                            "counts no GPUs, or has another name for them, set `slurm.gres`.";

    facts_add_incident(arena, facts,
                       &(struct incident){"not-enough-gpus",
                                          arena_printf(arena, "the job needs %d node%s%s, and %s has %zu", nodes,
                                                       text_plural(nodes), each, place, fitting),
                                          detail, .fix = fix});
}

static int gpus_of(struct arena *arena, const struct launch *launch, const struct row *row)
{
    const struct booking *booking = launch->settled;

    return booking->counts_gpus ? gpus_in(arena, row->gres, &booking->settings) : launch->gpus;
}

/* What rocready chooses by itself must not keep the job from a node that has its GPUs. */
static void fit_node(const struct launch *launch, const struct row *row, int gpus, struct booking *booking)
{
    if (booking->cpus.known && !launch->job->resources.cpu.known && row->cpus.known)
        booking->cpus.value = MIN(booking->cpus.value, MAX(row->cpus.value * launch->gpus / gpus, 1));
    if (row->longest_ms.known && (!booking->longest_ms.known || row->longest_ms.value < booking->longest_ms.value))
        booking->longest_ms = row->longest_ms;
}

static void report_silence(struct arena *arena, const struct reply *reply, struct facts *facts)
{
    facts_add_incident(arena, facts,
                       &(struct incident){"slurm-unreachable", "Slurm does not answer", .detail = reply->said});
}

/* A site may route a job that names no partition, or one that is not listed; then sbatch has the last word. */
void slurm_fit_partition(struct arena *arena, const struct launch *launch, struct booking *booking, struct facts *facts)
{
    const char *asked = partition_asked(launch, &booking->settings);
    struct strings fitting = {0};
    bool listed = false;
    struct rows rows;
    struct reply reply = list_nodes(arena, launch, &rows);

    if (reply_is_silence(&reply))
        report_silence(arena, &reply, facts);
    for (const struct row *row = rows.items; row < rows.items + rows.count; row++) {
        int gpus = gpus_of(arena, launch, row);

        if (asked && !is_listed(arena, asked, row->partition))
            continue;
        listed = true;
        if (gpus < launch->gpus)
            continue;
        strings_add(arena, &fitting, row->name);
        if (asked || row->by_default)
            fit_node(launch, row, gpus, booking);
    }
    strings_sort_unique(&fitting);
    if (listed && fitting.count < (size_t)job_nodes(launch->job))
        report_shortage(arena, launch, asked ? arena_printf(arena, "the partition %s", asked) : "the cluster",
                        fitting.count, describe(arena, &rows), facts);
}

/* The fewest on any node, in a list such as "8(x2),4". */
static struct number fewest_cpus(struct arena *arena, const char *list)
{
    struct strings entries = text_split(arena, list, ',');
    struct number fewest = {0};

    for (size_t i = 0; i < entries.count; i++) {
        struct number cpus = count_in(arena_copy(arena, entries.items[i], strcspn(entries.items[i], "(")));

        if (cpus.value > 0 && (!fewest.known || cpus.value < fewest.value))
            fewest = cpus;
    }
    return fewest;
}

/* On the login node, no variable tells. A line for each kind of node says "Nodes=n[1-2] … GRES=gpu:2(IDX:0-1)". */
static struct number fewest_gpus(struct arena *arena, const struct launch *launch, const struct booking *booking,
                                 struct facts *facts)
{
    struct reply reply =
        slurm_ask(arena, launch->env, STRINGS(arena, "scontrol", "--details", "show", "job", booking->allocation), "/");
    struct strings lines = text_split(arena, reply.text, '\n');
    struct number fewest = {0};

    if (reply_is_silence(&reply))
        report_silence(arena, &reply, facts);
    else if (reply.ok ? !strstr(reply.text, "JobState=RUNNING") : strstr(reply.said, "Invalid job id") != NULL)
        facts_add_incident(arena, facts,
                           &(struct incident){"slurm-refused",
                                              arena_printf(arena, "SLURM_JOB_ID names job %s, which is not running",
                                                           booking->allocation),
                                              .fix = "Leave the shell that salloc started, or unset SLURM_JOB_ID."});
    for (size_t i = 0; i < lines.count; i++) {
        const char *gres = text_after(strstr(lines.items[i], " GRES="), " GRES=");
        int gpus = gpus_in(arena, gres, &booking->settings);

        if (gres && strstr(lines.items[i], " CPU_IDs=") && (!fewest.known || gpus < fewest.value))
            fewest = number_of(gpus);
    }

    /* A job that began just after the controller did has no such detail. "gres:gpu:2" later became "gres/gpu:2". */
    const char *asked = text_after(strstr(reply.text, " TresPerNode="), " TresPerNode=");
    if (asked && fewest.known && fewest.value == 0) {
        asked = arena_copy(arena, asked, strcspn(asked, " \n"));
        fewest.value = gpus_in(arena, text_replace(arena, text_replace(arena, asked, "gres:", ""), "gres/", ""),
                               &booking->settings);
    }
    return fewest;
}

void slurm_fit_allocation(struct arena *arena, struct launch *launch, struct booking *booking, struct facts *facts)
{
    const struct strings *env = launch->env;
    const char *per_node = text_or(env_get(env, "SLURM_GPUS_PER_NODE"), env_get(env, "SLURM_GPUS_ON_NODE"));
    const char *last_colon = per_node ? strrchr(per_node, ':') : NULL;
    struct number gpus =
        launch->dry_run ? count_in(last_colon ? last_colon + 1 : per_node) : fewest_gpus(arena, launch, booking, facts);
    struct number nodes = parse_number(env_get(env, "SLURM_JOB_NUM_NODES"), 10);
    struct number cpus = fewest_cpus(arena, env_get(env, "SLURM_JOB_CPUS_PER_NODE"));
    bool counted = booking->counts_gpus && gpus.known;

    if (counted && gpus.value > 0 && !launch->job->gpus.known)
        launch->gpus = (int)MIN(gpus.value, key_find(job_keys, "gpus")->maximum);
    /*
     * Its GPUs' share, so that runs can go side by side. A step that names no number has them all, whereas the count
     * may be of more threads than --hint=nomultithread lets it ask for.
     */
    cpus = counted && cpus.known && gpus.value > MAX(launch->gpus, 1)
               ? number_of(MAX(cpus.value * launch->gpus / gpus.value, 1))
               : (struct number){0};
    if (!launch->job->resources.cpu.known)
        booking->cpus = cpus;

    int64_t fitting = counted && gpus.value < launch->gpus ? 0 : number_or(nodes, number_of(INT32_MAX)).value;
    if (fitting < job_nodes(launch->job))
        report_shortage(
            arena, launch, arena_printf(arena, "the allocation (job %s)", booking->allocation), (size_t)fitting,
            counted ? arena_printf(arena, "it has %d GPU%s on each node", (int)gpus.value, text_plural(gpus.value))
                    : NULL,
            facts);
}

/* A node that is busy, or is asleep to save power, takes a job in its turn. */
static const char *obstacle_of(struct arena *arena, const struct row *row, const struct slurm_settings *settings)
{
    static const char *const bad[] = {"down", "drain", "fail", "maint", "inval", "future", "unknown"};

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (text_starts(row->state, bad[i]))
            return arena_printf(arena, "is in the state %s", row->state);
    if (text_starts(row->state, "reserved") && !settings->reservation)
        return "is reserved";
    return strchr(row->state, '*') ? "does not answer Slurm" : NULL;
}

/* An expression is left to Slurm. */
static bool has_feature(struct arena *arena, const struct row *row, const char *constraint)
{
    return !constraint || strpbrk(constraint, "&|,[*(") || is_listed(arena, row->features, constraint);
}

int slurm_allocations(struct arena *arena, const struct launch *launch, struct allocations *out, struct error *err)
{
    const struct booking *booking = launch->settled;
    const char *asked = partition_asked(launch, &booking->settings);
    struct strings ours = {0};
    struct strings seen = {0};
    struct rows rows;
    struct reply reply = list_nodes(arena, launch, &rows);

    if (reply.ok && booking->allocation) {
        reply = slurm_ask(arena, launch->env, STRINGS(arena, "scontrol", "show", "hostnames"), "/");
        ours = text_split(arena, reply.text, '\n');
    }
    if (!reply.ok)
        return fail(err, "Slurm does not list its nodes: %s", reply.said);

    *out = (struct allocations){.patience_ms = booking->settings.start_timeout.known ? 0 : PATIENCE_FOR_A_NODE_MS};
    for (const struct row *row = rows.items; row < rows.items + rows.count; row++) {
        int gpus = gpus_of(arena, launch, row);
        bool within = booking->allocation ? strings_contain(&ours, row->name)
                      : asked             ? is_listed(arena, asked, row->partition)
                                          : row->by_default;

        if (!within || !gpus || strings_contain(&seen, row->name) ||
            !has_feature(arena, row, booking->settings.constraint))
            continue;
        strings_add(arena, &seen, row->name);
        *ARENA_APPEND(arena, out->machines, out->count) = (struct place_to_run){
            .name = row->name,
            .gpus = booking->allocation ? launch->gpus : gpus,
            .obstacle = gpus < launch->gpus   ? arena_printf(arena, "has only %d GPU%s", gpus, text_plural(gpus))
                        : booking->allocation ? NULL
                                              : obstacle_of(arena, row, &booking->settings),
        };
    }
    return 0;
}
