#include "run/recording.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/env.h"
#include "base/version.h"
#include "job/secrets.h"
#include "record/home.h"
#include "record/portable.h"
#include "record/record.h"
#include "run/bench.h"
#include "run/figures.h"
#include "run/nodes.h"
#include "run/verify.h"

#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

static const char *operator_name(struct arena *arena)
{
    const struct passwd *account = getpwuid(getuid());
    return account ? arena_strdup(arena, account->pw_name) : arena_printf(arena, "uid %u", getuid());
}

static json_t *launch_to_json(struct arena *arena, const struct launch *launch)
{
    struct strings command = launch_command(arena, launch);
    json_t *object = json_pack("{si si}", "nodes", job_nodes(launch->job), "gpus", launch->gpus);

    json_put(object, "command", json_from_strings(&command));
    json_put(object, "variables", json_from_env(&launch->variables));
    json_put(object, "node_rank",
             json_from_number((struct number){launch->joining.master != NULL, launch->joining.node}));
    json_put_text(object, "python", launch->interpreter);
    json_put_text(object, "master", launch->joining.master);
    json_put(object, "master_port",
             json_from_number((struct number){launch->joining.master != NULL, launch->joining.port}));
    json_put_text(object, "machine", launch->machine);
    json_put(object, "keep", json_boolean(launch->keep));
    return object;
}

json_t *recording_begin(const struct run *run)
{
    cleanup_arena struct arena arena = {0};
    const struct launch *launch = &run->launch;
    json_t *record = must_have(json_object());
    json_t *job = job_to_json(launch->job);
    struct utsname system = {0};

    uname(&system);
    json_put_text(record, "id", launch->id);
    json_put_text(record, "name", launch->job->name);
    json_put_text(record, "kind", job_kind_name(launch->job->kind));
    json_put_text(record, "level", level_name(launch->job->level));
    json_put_text(record, "platform", run->platform->name);
    record_set_state(record, RUN_PENDING);
    json_put_text(record, "verdict", verdict_name(VERDICT_UNKNOWN));
    json_put(record, "findings", findings_to_json(&run->findings));
    json_put(record, "exit_code", json_null());
    json_put_text(record, "job_fingerprint", run->contents.fingerprint);
    json_put(record, "fingerprint", json_null());
    json_put_text(record, "created_at", timestamp_now(&arena));
    json_put(record, "finished_at", json_null());
    json_put_text(record, "operator", operator_name(&arena));
    json_put_text(record, "host", system.nodename);
    json_put(record, "rehearsal", json_boolean(launch->cpu));
    json_put(record, "checks_skipped", json_boolean(!launch->verify));
    json_put(record, "forced", json_boolean(run->forced));
    json_put_text(record, "resumed_from", launch->resumed_from);
    json_put_text(record, "part_of", launch->part_of);
    json_put_text(record, "outputs", launch->outputs);
    json_put_text(record, "log", home_log(&arena, run->runs->home, launch->id));
    json_put_text(record, "nonce", run->nonce);
    json_put(job, "files", job_contents_to_json(&run->contents));
    json_put(record, "job", job);
    json_put(record, "launch", launch_to_json(&arena, launch));
    json_put_text(json_object_get(record, "launch"), "node_fingerprint", run->contents.on_every_node);
    json_put(record, "deployment", json_incref(launch->deployment));
    json_put(record, "attempts", json_array());
    json_put(record, "nodes", json_array());
    json_put(record, "workload", json_null());
    json_put(record, "service", json_null());
    json_put(record, "progress", json_null());
    json_put(record, "checkpoint", json_null());
    json_put(record, "compatibility", json_null());
    json_put_text(record, "rocready", ROCREADY_VERSION);
    json_put(record, "format", json_integer(RECORD_FORMAT));

    const struct strings credentials = secrets_in_words(&arena, launch->job);
    record_mask(record, &credentials);
    return record;
}

/* Thousands of GPUs have the same few words, so each takes those of its node's first. */
static json_t *shared_word(const json_t *like, const char *key, const char *word)
{
    json_t *same = json_object_get(like, key);
    return text_equal(json_string_value(same), word) ? json_incref(same) : json_from_text(word);
}

static json_t *gpu_to_json(const struct facts *facts, const struct node_facts *node, int index, const json_t *first)
{
    static const struct gpu unseen = {0};
    const struct gpu_check *check = &node->checks[index];
    const struct gpu *gpu = !facts->cpu && node_gpu(node, index) ? node_gpu(node, index) : &unseen;
    json_t *object = json_pack("{si}", "index", index);
    json_t *steps = json_array();

    json_put_text(object, "name", text_or(gpu->name, check->name));
    json_put_text(object, "torch_name", check->name);
    json_put_text(object, "gfx", text_or(gpu->gfx, check->gfx));
    json_put(object, "memory_bytes", json_from_number(number_or(check->memory_bytes, gpu->compute_memory_bytes)));
    json_put(object, "compute_units", json_from_number(gpu->compute_units));
    json_put_text(object, "pci_id", gpu->pci_id);
    json_put_text(object, "pci_address", gpu->pci_address);
    json_put(object, "numa_node", json_from_number(gpu->numa_node));
    json_put_text(object, "vbios", gpu->vbios);
    json_put(object, "compute_firmware", json_from_number(gpu->compute_firmware));
    json_put(object, "sdma_firmware", json_from_number(gpu->sdma_firmware));
    for (size_t i = 0; i < check->step_count; i++) {
        const struct step_result *step = &check->steps[i];
        const json_t *like = json_array_get(json_object_get(first, "checks"), json_array_size(steps));

        if (i >= facts->step_count || !facts->steps[i].feature)
            json_array_append_new(
                steps, json_pack("{so so so so}", "name", shared_word(like, "name", step->name), "outcome",
                                 shared_word(like, "outcome", step_outcome_name(step->outcome)), "detail",
                                 json_from_text(step->detail), "milliseconds", json_from_number(step->milliseconds)));
    }
    json_put(object, "checks", steps);
    json_put(object, "features", verify_features_to_json(facts, check));
    return object;
}

/* Where the probe said nothing, what the survey saw stands in. It cannot say which GPUs would have been used. */
static struct node_facts with_survey(const struct facts *facts, int rank)
{
    struct node_facts node = facts->nodes[rank];

    if (!facts->surveyed || rank != facts->own_node)
        return node;
    if (node.stack.torch.build == TORCH_UNKNOWN)
        node.stack.torch = facts->surveyed->stack.torch;
    if (!node.stack.python)
        node.stack = facts->surveyed->stack;
    node.stack.packages = facts->surveyed->stack.packages;
    return node;
}

/* Without the machine's files, up to the last that reported: an earlier one's message may have been lost. */
static int gpus_heard_of(const struct facts *facts, const struct node_facts *node)
{
    int count = facts->gpus;

    while (!node->machine && count && !node->checks[count - 1].steps)
        count--;
    return count;
}

static json_t *node_to_record(const struct facts *facts, int rank)
{
    static const struct machine unseen = {0};
    const struct node_facts node = with_survey(facts, rank);
    const struct machine *surveyed = facts->surveyed && rank == facts->own_node ? facts->surveyed->machine : &unseen;
    const struct machine *machine = node.machine ? node.machine : surveyed;
    const struct torch *torch = &node.stack.torch;
    json_t *object = json_pack("{si}", "rank", rank);
    json_t *gpus = json_array();

    json_put_text(object, "host", node.host);
    json_put_text(object, "os", machine->os);
    json_put_text(object, "kernel", machine->kernel);
    json_put_text(object, "driver", machine->driver_version);
    json_put_text(object, "container", machine->container);
    json_put(object, "dxg", machine->saw_dev ? json_boolean(machine->dxg.present) : json_null());
    json_put_text(object, "glibc", node.stack.glibc);
    json_put_text(object, "python", node.stack.python_version);
    json_put_text(object, "python_path", node.stack.python);
    json_put_text(object, "torch", torch->version);
    json_put_text(object, "torch_build", torch_build_name(torch->build));
    json_put_text(object, "torch_path", torch->folder);
    json_put_text(object, "hip", torch->hip);
    json_put_text(object, "rocm", torch->rocm);
    json_put(object, "packages", node.stack.packages.count ? json_from_env(&node.stack.packages) : json_null());
    json_put_text(object, "gfx_override", env_get(&node.variables, "HSA_OVERRIDE_GFX_VERSION"));
    json_put(object, "variables", json_from_env(&node.variables));
    nodes_record(object, &node.placement);
    for (int i = 0; i < gpus_heard_of(facts, &node); i++)
        json_array_append_new(gpus, gpu_to_json(facts, &node, i, json_array_get(gpus, 0)));
    json_put(object, "gpus", gpus);
    json_put_text(object, "ended", end_reason_name(node.ending.reason));
    return object;
}

static void put_nodes(json_t *record, const struct facts *facts)
{
    json_t *nodes = json_array();

    for (int rank = 0; rank < job_nodes(facts->job); rank++)
        json_array_append_new(nodes, node_to_record(facts, rank));
    json_put(record, "nodes", nodes);
    figures_record(record, facts);
    verify_record(record, facts);
}

void recording_put_progress(json_t *record, const struct facts *facts)
{
    cleanup_arena struct arena arena = {0};
    struct gpu_check *no_checks = arena_alloc(&arena, (size_t)facts->gpus, sizeof *no_checks);
    struct facts brief = *facts;

    brief.nodes = arena_alloc(&arena, (size_t)job_nodes(facts->job), sizeof *brief.nodes);
    for (int rank = 0; rank < job_nodes(facts->job); rank++) {
        const struct node_facts *node = &facts->nodes[rank];

        if (rank < DETAILED_NODES || rank == facts->own_node)
            brief.nodes[rank] = *node;
        else
            brief.nodes[rank] = (struct node_facts){.host = node->host, .checks = no_checks};
    }
    put_nodes(record, &brief);
}

void recording_put_outcome(json_t *object, const struct outcome *outcome, const struct findings *findings)
{
    cleanup_arena struct arena arena = {0};

    json_put_text(object, "finished_at", timestamp_now(&arena));
    json_put_text(object, "verdict", verdict_name(outcome->verdict));
    json_put(object, "exit_code", json_from_number(outcome->exit_code));
    json_put(object, "findings", findings_to_json(findings));
}

void recording_add_attempt(json_t *record, const char *started_at, const struct outcome *outcome,
                           const struct findings *findings)
{
    json_t *attempts = json_object_get(record, "attempts");
    json_t *attempt = json_pack("{si ss}", "number", (int)json_array_size(attempts) + 1, "started_at", started_at);

    recording_put_outcome(attempt, outcome, findings);
    json_array_append_new(attempts, attempt);
}

/* Size tells a partition from a whole GPU. The memory that is reported can vary a little between starts. */
static json_t *pick_gpu_kind(const json_t *gpu)
{
    static const char *const keys[] = {"name",          "gfx", "pci_id", "compute_units", "vbios", "compute_firmware",
                                       "sdma_firmware", NULL};
    struct number memory = json_number_at(gpu, "memory_bytes");
    json_t *kind = json_pick(gpu, keys);

    json_put(kind, "memory_gib", json_from_number((struct number){memory.known, (memory.value / MIB + 512) / 1024}));
    return kind;
}

/* The different things that `pick` makes of a list's items, in an order that does not depend on the list's. */
static json_t *kinds_of(const json_t *list, json_t *(*pick)(const json_t *item))
{
    cleanup_arena struct arena arena = {0};
    struct strings texts = {0};
    json_t *kinds = json_array();

    for (size_t i = 0; i < json_array_size(list); i++) {
        json_auto_t *kind = pick(json_array_get(list, i));
        strings_add(&arena, &texts, json_to_text(&arena, kind, JSON_COMPACT));
    }
    strings_sort_unique(&texts);
    for (size_t i = 0; i < texts.count; i++)
        json_array_append_new(kinds, json_loads(texts.items[i], 0, NULL));
    return kinds;
}

/* No host name, path or address: another machine of the same kind has the same fingerprint. */
static json_t *pick_node_kind(const json_t *node)
{
    static const char *const keys[] = {"os",     "kernel", "driver", "container", "dxg",          "glibc",
                                       "python", "torch",  "hip",    "rocm",      "gfx_override", NULL};
    const json_t *gpus = json_object_get(node, "gpus");
    json_t *kind = json_pick(node, keys);

    json_put(kind, "gpu_count", json_integer((json_int_t)json_array_size(gpus)));
    json_put(kind, "gpus", kinds_of(gpus, pick_gpu_kind));
    return kind;
}

void recording_put_fingerprint(json_t *record, const struct run *run)
{
    static const char *const of_deployment[] = {"image_digest", "runtime", "gpu_class"};
    cleanup_arena struct arena arena = {0};
    json_t *compatibility =
        json_pack("{ss sb so}", "job_fingerprint", run->contents.fingerprint, "rehearsal", run->launch.cpu, "nodes",
                  kinds_of(json_object_get(record, "nodes"), pick_node_kind));

    for (size_t i = 0; i < COUNT_OF(of_deployment); i++) {
        const char *value = json_text_at(json_object_get(record, "deployment"), of_deployment[i]);

        if (value)
            json_put_text(compatibility, of_deployment[i], value);
    }
    json_put_text(record, "fingerprint", digest_json(&arena, compatibility));
    json_put(record, "compatibility", compatibility);
}

void recording_finish(json_t *record, const struct run *run, const struct facts *facts, const struct outcome *outcome,
                      const struct findings *findings)
{
    record_set_state(record, outcome->stopped ? RUN_STOPPED : RUN_FINISHED);
    recording_put_outcome(record, outcome, findings);
    put_nodes(record, facts);
    if (facts->bench)
        json_put(record, "benchmarks", bench_to_json(run->runs->catalog, facts));
    recording_put_fingerprint(record, run);
}

static const char *count_ranks(struct arena *arena, bool cpu, int count)
{
    if (cpu)
        return arena_printf(arena, "%d CPU process%s", count, count == 1 ? "" : "es");
    return arena_printf(arena, "%d GPU%s", count, text_plural(count));
}

const char *recording_describe_launch(struct arena *arena, const struct run *run)
{
    const struct launch *launch = &run->launch;
    const char *text =
        arena_printf(arena, "run %s (%s): %s on %s", launch->id, launch->job->name,
                     launch->cpu ? "rehearsing" : "starting", count_ranks(arena, launch->cpu, launch->gpus));

    if (!launch->joining.master)
        return text;
    return arena_printf(arena, "%s as node %d of %d; waiting for the others at %s, port %d", text, launch->joining.node,
                        job_nodes(launch->job), launch->joining.master, launch->joining.port);
}

const char *recording_describe_checks(struct arena *arena, const struct facts *facts)
{
    const struct node_facts *node = &facts->nodes[facts->own_node];
    const struct torch *torch = &node->stack.torch;
    const char *ranks = count_ranks(arena, facts->cpu, facts->gpus * job_nodes(facts->job));
    const char *version = text_or(torch->version, "of unknown version");

    if (facts->cpu)
        return arena_printf(arena, "checks passed on %s with PyTorch %s", ranks, version);
    return arena_printf(arena, "checks passed on %s (%s) with PyTorch %s for ROCm %s", ranks,
                        text_or(node_gpu_name(node, 0), "unnamed"), version,
                        text_or(torch->rocm, "not in the catalogue"));
}
