#include "qualify/traits.h"

#include "job/keys.h"
#include "qualify/figures.h"
#include "qualify/tally.h"
#include "record/allocations.h"
#include "record/proof.h"

/* Says one thing of a node or a GPU, or NULL. */
typedef const char *reader(struct arena *arena, const json_t *object, const char *key);

void traits_add(struct traits *traits, enum section section, const char *name, const char *text)
{
    if (text)
        *ARENA_APPEND(traits->arena, traits->items, traits->count) = (struct trait){section, name, text, 0};
}

static const struct trait *traits_find(const struct traits *traits, enum section section, const char *name)
{
    for (size_t i = 0; i < traits->count; i++)
        if (traits->items[i].section == section && text_equal(traits->items[i].name, name))
            return &traits->items[i];
    return NULL;
}

const char *section_name(enum section section)
{
    static const char *const names[SECTION_COUNT] = {"hardware", "stack", "job", "files", "setup", "result", "figures"};
    return names[section];
}

const char *device_noun(const json_t *record)
{
    return record_is_rehearsal(record) ? "process" : "GPU";
}

static size_t nodes_of_each_run(const json_t *record)
{
    return (size_t)number_or(number_within(json_number_at(record_settings(record), "nodes"), 1, INT32_MAX),
                             number_of(1))
        .value;
}

const char *node_noun(const json_t *record)
{
    return record_is_qualification(record) && nodes_of_each_run(record) == 1 ? "run" : "node";
}

const char *node_prefix(struct arena *arena, const json_t *record, size_t index)
{
    return json_array_size(json_object_get(record, "nodes")) > 1
               ? arena_printf(arena, "%s %zu, ", node_noun(record), index)
               : "";
}

static const char *read_plain(struct arena *arena, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    struct strings words = json_to_strings(arena, value);

    if (!value || json_is_null(value))
        return NULL;
    if (json_is_boolean(value))
        return json_is_true(value) ? "yes" : "no";
    if (words.count && words.count == json_array_size(value))
        return shell_join(arena, &words);
    return json_is_string(value) ? json_string_value(value) : json_to_text(arena, value, JSON_COMPACT);
}

static const char *read_size(struct arena *arena, const json_t *object, const char *key)
{
    struct number bytes = json_number_at(object, key);
    return bytes.value > 0 ? format_size(arena, bytes.value) : NULL;
}

static const char *read_count(struct arena *arena, const json_t *object, const char *key)
{
    size_t count = json_array_size(json_object_get(object, key));
    return count ? arena_printf(arena, "%zu", count) : NULL;
}

static const char *read_if_true(struct arena *arena UNUSED, const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key)) ? "yes" : NULL;
}

/* On a node that was seen, null means that there is none. */
static const char *read_or_none(struct arena *arena, const json_t *node, const char *key)
{
    return text_or(read_plain(arena, node, key), json_text_at(node, "kernel") ? "none" : NULL);
}

const char *gpu_checks_text(struct arena *arena, const json_t *gpu)
{
    size_t passed = count_outcomes(json_object_get(gpu, "checks"), "ok");
    const json_t *bad = gpu_failed_step(gpu);

    if (bad)
        return arena_printf(arena, "%s: %s", text_or(json_text_at(bad, "name"), "?"),
                            text_or(json_text_at(bad, "outcome"), "?"));
    return passed ? arena_printf(arena, "%zu passed", passed) : "not run";
}

static const char *read_checks(struct arena *arena, const json_t *gpu, const char *key UNUSED)
{
    return gpu_checks_text(arena, gpu);
}

static const char *read_feature(struct arena *arena UNUSED, const json_t *gpu, const char *name)
{
    return gpu_feature_outcome(gpu, name);
}

struct field {
    enum section section;
    const char *name;
    const char *key;
    reader *read;
    const char *within; /* the node's list or object that holds the key, if it is not the node's own */
};

static const char *across_gpus(struct arena *arena, const json_t *gpus, const struct field *field, const char *noun)
{
    struct tally tally = {.arena = arena};

    for (size_t i = 0; i < json_array_size(gpus); i++)
        tally_add(&tally, i, field->read(arena, json_array_get(gpus, i), field->key));
    return tally_describe_inner(&tally, json_array_size(gpus), noun);
}

static void add_field(struct traits *traits, const json_t *record, const struct field *field)
{
    const json_t *nodes = json_object_get(record, "nodes");
    const char *noun = device_noun(record);
    struct tally tally = {.arena = traits->arena};

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const json_t *holder = field->within ? json_object_get(node, field->within) : node;

        tally_add(&tally, i,
                  json_is_array(holder) ? across_gpus(traits->arena, holder, field, noun)
                                        : field->read(traits->arena, holder, field->key));
    }
    traits_add(traits, field->section, field->name, tally_describe(&tally, json_array_size(nodes), node_noun(record)));
}

/* A qualification's record has the nodes of all its runs, which is not the size of the job. */
static void add_size(struct traits *traits, const json_t *record)
{
    size_t all = json_array_size(json_object_get(record, "nodes"));
    bool of_runs = record_is_qualification(record);
    size_t each = of_runs ? nodes_of_each_run(record) : all;

    if (all == 0)
        return;
    traits_add(traits, SECTION_HARDWARE, "nodes", arena_printf(traits->arena, "%zu", each));
    if (of_runs)
        traits_add(traits, SECTION_HARDWARE, "runs", arena_printf(traits->arena, "%zu", all / each));
}

static void add_machines(struct traits *traits, const json_t *record)
{
    static const struct field gpu_fields[] = {
        {SECTION_HARDWARE, "GPUs per node", "gpus", read_count, NULL},
        {SECTION_HARDWARE, "GPU", "name", read_plain, "gpus"},
        {SECTION_HARDWARE, "gfx target", "gfx", read_plain, "gpus"},
        {SECTION_HARDWARE, "GPU memory", "memory_bytes", read_size, "gpus"},
        {SECTION_HARDWARE, "compute units", "compute_units", read_plain, "gpus"},
        {SECTION_HARDWARE, "PCI id", "pci_id", read_plain, "gpus"},
        {SECTION_HARDWARE, "VBIOS", "vbios", read_plain, "gpus"},
        {SECTION_HARDWARE, "compute firmware", "compute_firmware", read_plain, "gpus"},
        {SECTION_HARDWARE, "SDMA firmware", "sdma_firmware", read_plain, "gpus"},
    };
    static const struct field processes = {SECTION_HARDWARE, "processes per node", "gpus", read_count, NULL};
    static const struct field stack_fields[] = {
        {SECTION_STACK, "amdgpu driver", "driver", read_plain, NULL},
        {SECTION_STACK, "ROCm", "rocm", read_plain, NULL},
        {SECTION_STACK, "HIP", "hip", read_plain, NULL},
        {SECTION_STACK, "PyTorch", "torch", read_plain, NULL},
        {SECTION_STACK, TRAIT_PYTHON, "python", read_plain, NULL},
        {SECTION_STACK, "system", "os", read_plain, NULL},
        {SECTION_STACK, "kernel", "kernel", read_plain, NULL},
        {SECTION_STACK, "glibc", "glibc", read_plain, NULL},
        {SECTION_STACK, "container", "container", read_or_none, NULL},
        {SECTION_STACK, "WSL2", "dxg", read_if_true, NULL},
        {SECTION_STACK, "gfx override", "gfx_override", read_or_none, NULL},
    };
    const json_t *deployment = json_object_get(record, "deployment");
    bool rehearsal = record_is_rehearsal(record);

    traits_add(traits, SECTION_HARDWARE, TRAIT_DEVICE, rehearsal ? "CPUs, as a rehearsal" : "AMD GPUs");
    add_size(traits, record);
    if (rehearsal)
        add_field(traits, record, &processes);
    for (size_t i = 0; !rehearsal && i < COUNT_OF(gpu_fields); i++)
        add_field(traits, record, &gpu_fields[i]);
    for (size_t i = 0; i < COUNT_OF(stack_fields); i++)
        add_field(traits, record, &stack_fields[i]);
    traits_add(traits, SECTION_HARDWARE, "GPU class", json_text_at(deployment, "gpu_class"));
    traits_add(traits, SECTION_STACK, "container engine", json_text_at(deployment, "runtime"));
    traits_add(traits, SECTION_STACK, "image digest", json_text_at(deployment, "image_digest"));
}

/* `known` describes the keys of `object`, where the job file's own table does. */
static void add_setting(struct traits *traits, enum section section, const char *name, const json_t *object,
                        const char *key, const struct key *known)
{
    struct arena *arena = traits->arena;
    const struct key *about = known ? key_find(known, key) : NULL;
    json_t *value = json_object_get(object, key);
    const char *inner;
    json_t *member;

    if (about && about->type == KEY_SIZE)
        traits_add(traits, section, name, read_size(arena, object, key));
    else if (about && about->type == KEY_DURATION)
        traits_add(traits, section, name, figure_text(arena, figure_of(value) * 1000, UNIT_MILLISECONDS));
    else if (!json_is_object(value))
        traits_add(traits, section, name, read_plain(arena, object, key));
    json_object_foreach (value, inner, member)
        add_setting(traits, section, arena_printf(arena, "%s.%s", name, inner), value, inner,
                    about ? about->group : NULL);
}

static void add_settings(struct traits *traits, const json_t *record, bool fingerprinted)
{
    for (const struct key *key = job_keys; key->name; key++)
        if (key->fingerprinted == fingerprinted && !text_equal(key->name, "name"))
            add_setting(traits, fingerprinted ? SECTION_JOB : SECTION_SETUP, key->name, record_settings(record),
                        key->name, job_keys);
}

static void add_job(struct traits *traits, const json_t *record)
{
    const json_t *files = json_object_get(json_object_get(record, "job"), "files");
    struct number count = json_number_at(files, "count");
    const char *name;
    json_t *digest;

    add_settings(traits, record, true);
    if (count.value > 0)
        traits_add(traits, SECTION_JOB, TRAIT_FILES,
                   arena_printf(traits->arena, "%lld (digest %.12s)", (long long)count.value,
                                text_or(json_text_at(files, "digest"), "?")));
    json_object_foreach (json_object_get(files, "parts"), name, digest)
        traits_add(traits, SECTION_FILES, name, json_string_value(digest));
}

/* A trait for each key that any node has in its object `within`. */
static void add_members(struct traits *traits, const json_t *record, const char *within, const char *prefix)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct strings names = {0};
    const char *name;
    json_t *value;

    for (size_t i = 0; i < json_array_size(nodes); i++)
        json_object_foreach (json_object_get(json_array_get(nodes, i), within), name, value)
            strings_add(traits->arena, &names, name);
    strings_sort_unique(&names);
    for (size_t i = 0; i < names.count; i++)
        add_field(traits, record,
                  &(struct field){SECTION_SETUP, arena_printf(traits->arena, "%s%s", prefix, names.items[i]),
                                  names.items[i], read_plain, within});
}

static void add_setup(struct traits *traits, const json_t *record)
{
    static const struct {
        const char *name;
        const char *key;
        reader *read;
    } fields[] = {
        {"level", "level", read_plain},          {"ran on", "platform", read_plain},
        {"transport", "transport", read_plain},  {"checks skipped", "checks_skipped", read_if_true},
        {"resumes", "resumed_from", read_plain}, {"rocready", "rocready", read_plain},
    };

    traits_add(traits, SECTION_SETUP, "kind", record_kind(record));
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        traits_add(traits, SECTION_SETUP, fields[i].name, fields[i].read(traits->arena, record, fields[i].key));
    traits_add(traits, SECTION_SETUP, "forced", record_was_forced(record) ? "yes" : NULL);
    add_field(traits, record, &(struct field){SECTION_SETUP, "host", "host", read_plain, NULL});
    add_field(traits, record, &(struct field){SECTION_SETUP, "Python's path", "python_path", read_plain, NULL});
    add_members(traits, record, "packages", "package ");
    add_members(traits, record, "variables", "$");
    add_settings(traits, record, false);
}

/* Those of any GPU: the first may have crashed before it tried them all. */
static void add_features(struct traits *traits, const json_t *record)
{
    const json_t *nodes = json_object_get(record, "nodes");
    struct tally names = {.arena = traits->arena};

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *gpus = json_object_get(json_array_get(nodes, i), "gpus");

        for (size_t j = 0; j < json_array_size(gpus); j++) {
            const json_t *features = json_object_get(json_array_get(gpus, j), "features");

            for (size_t k = 0; k < json_array_size(features); k++)
                tally_add(&names, i, json_text_at(json_array_get(features, k), "name"));
        }
    }
    for (size_t i = 0; i < names.count; i++)
        add_field(traits, record,
                  &(struct field){SECTION_RESULT, arena_printf(traits->arena, "feature %s", names.groups[i].text),
                                  names.groups[i].text, read_feature, "gpus"});
}

static void add_result(struct traits *traits, const json_t *record)
{
    const json_t *findings = json_object_get(record, "findings");

    traits_add(traits, SECTION_RESULT, "verdict", json_text_at(record, "verdict"));
    traits_add(traits, SECTION_RESULT, "state", json_text_at(record, "state"));
    traits_add(traits, SECTION_RESULT, "exit code", read_plain(traits->arena, record, "exit_code"));
    add_field(traits, record, &(struct field){SECTION_RESULT, "checks", NULL, read_checks, "gpus"});
    add_features(traits, record);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        const char *name = text_or(json_text_at(finding, "cause"), "?");

        if (!traits_find(traits, SECTION_RESULT, name))
            traits_add(traits, SECTION_RESULT, name, json_text_at(finding, "summary"));
    }
}

struct traits traits_of_job(struct arena *arena, const json_t *record)
{
    struct traits traits = {.arena = arena};

    add_job(&traits, record);
    return traits;
}

struct traits traits_of_record(struct arena *arena, const json_t *record)
{
    struct traits traits = {.arena = arena};

    add_machines(&traits, record);
    add_job(&traits, record);
    add_setup(&traits, record);
    add_result(&traits, record);
    figures_add(&traits, record);
    return traits;
}
