#include "run/evidence.h"

#include "base/json.h"
#include "base/pack.h"
#include "run/figures.h"
#include "run/nodes.h"
#include "run/verify.h"
#include "stack/packages.h"

#include <limits.h>
#include <string.h>

enum { MOST_PARTS = 512, MOST_UNFINISHED = 16, REMEMBERED = 256 };

#define GATHERED_MAX_SIZE (8 * MIB)

/* A message that came in several frames. */
struct unfinished {
    struct arena arena;
    int number;
    int missing; /* 0 marks a free place */
    struct strings parts;
};

struct inbox {
    struct unfinished unfinished[MOST_UNFINISHED];
    int64_t read[REMEMBERED]; /* one more than the numbers of recent messages, so that repeats need no parsing */
    bool has_torch;
    int ending_number;
    bool listed;      /* a lingering probe has said which messages are essential */
    int64_t *awaited; /* those of them that have not arrived */
    size_t awaited_count;
    const char *life; /* the first message of a lingering probe, which differs each time that one begins the job */
    bool repeated;    /* another has begun it, and their frames cannot be told apart */
};

struct evidence evidence_begin(struct arena *arena, const struct catalog *catalog, struct facts *facts, int attempt)
{
    size_t nodes = (size_t)job_nodes(facts->job);

    facts->nodes = arena_alloc(arena, nodes, sizeof *facts->nodes);
    for (size_t i = 0; i < nodes; i++)
        facts->nodes[i].checks = arena_alloc(arena, (size_t)facts->gpus, sizeof(struct gpu_check));
    return (struct evidence){arena, catalog, facts, attempt,
                             .inboxes = arena_alloc(arena, nodes, sizeof(struct inbox))};
}

void evidence_end(struct evidence *evidence)
{
    for (int node = 0; evidence->inboxes && node < job_nodes(evidence->facts->job); node++)
        for (size_t i = 0; i < MOST_UNFINISHED; i++)
            arena_free(&evidence->inboxes[node].unfinished[i].arena);
    evidence->inboxes = NULL;
}

bool evidence_unpack(struct arena *arena, const char *packed, struct root *root)
{
    cleanup_buffer struct buffer files = {.limit = GATHERED_MAX_SIZE};
    struct error ignored;

    *root = ROOT_IN_MEMORY;
    if (unpack_text(text_or(packed, ""), &files) &&
        gathered_unpack(arena, files.data, files.size, &root->files, &ignored) == 0)
        return true;
    *root = ROOT_IN_MEMORY;
    return false;
}

static void read_node(const struct evidence *evidence, const json_t *message, struct node_facts *node)
{
    struct arena *arena = evidence->arena;
    cleanup_arena struct arena scratch = {0};
    struct root root;

    node->host = json_copy_text_at(arena, message, "host");
    node->job_fingerprint = json_copy_text_at(arena, message, "job");
    node->variables = json_to_env(arena, json_object_get(message, "variables"));
    node->stack.python = json_copy_text_at(arena, message, "python");
    node->stack.python_version = json_copy_text_at(arena, message, "python_version");
    node->stack.glibc = json_copy_text_at(arena, message, "glibc");
    struct strings distributions = json_to_strings(&scratch, json_object_get(message, "distributions"));
    node->stack.packages = packages_of_folders(arena, &distributions);
    if (evidence_unpack(&scratch, json_text_at(message, "files"), &root))
        node->machine = machine_read(arena, &root, evidence->catalog, &node->variables);
    if (node->machine && !node_was_surveyed(evidence->facts, (int)(node - evidence->facts->nodes))) {
        node->setup = setup_read(arena, &root, node->machine);
        node->health = health_read(arena, &root, node->machine);
    }
    node->rdma_devices = topology_active_rdma(arena, &root);
    if (node->machine && figures_keep_links(evidence->facts, (int)(node - evidence->facts->nodes))) {
        struct topology *topology = ARENA_NEW(arena, struct topology);
        *topology = topology_read(arena, &root, node->machine);
        node->topology = topology;
    }
}

static void read_torch(const struct evidence *evidence, const json_t *message, struct node_facts *node)
{
    struct arena *arena = evidence->arena;
    struct torch *torch = &node->stack.torch;
    const char *outcome = json_text_at(message, "outcome");

    if (text_equal(outcome, "absent")) {
        torch->build = TORCH_ABSENT;
    } else if (outcome) {
        node->torch_error = text_or(json_copy_text_at(arena, message, "detail"), "no reason was given");
    } else {
        torch->folder = json_copy_text_at(arena, message, "folder");
        torch->version = json_copy_text_at(arena, message, "version");
        torch->hip = json_copy_text_at(arena, message, "hip");
        torch->rocm = json_copy_text_at(arena, message, "rocm");
        torch->cuda = json_copy_text_at(arena, message, "cuda");
        torch_identify(arena, evidence->catalog, torch);
    }
}

static void read_gpu(const struct evidence *evidence, const json_t *message, struct node_facts *node)
{
    struct arena *arena = evidence->arena;
    struct number index = json_number_at(message, "index");
    const json_t *device = json_object_get(message, "device");
    const json_t *steps = json_object_get(message, "steps");

    if (!index.known || index.value < 0 || index.value >= evidence->facts->gpus || node->checks[index.value].steps)
        return;

    struct gpu_check *check = &node->checks[index.value];
    check->name = json_copy_text_at(arena, device, "name");
    check->gfx = json_copy_text_at(arena, device, "gfx");
    check->memory_bytes = json_number_at(device, "memory");
    check->step_count = json_array_size(steps);
    check->steps = arena_alloc(arena, check->step_count, sizeof *check->steps);
    for (size_t i = 0; i < check->step_count; i++) {
        const json_t *step = json_array_get(steps, i);
        const json_t *values = json_object_get(step, "values");
        const json_t *error = json_object_get(step, "error");

        check->steps[i] = (struct step_result){
            .name = text_or(json_copy_text_at(arena, step, "name"), "unnamed"),
            .outcome = step_outcome_from_name(json_text_at(step, "outcome")),
            .detail = json_copy_text_at(arena, step, "detail"),
            .milliseconds = json_number_at(step, "milliseconds"),
            .values = json_is_object(values) ? json_to_text(arena, values, JSON_COMPACT) : NULL,
            .error = json_is_number(error) ? json_number_value(error) : -1,
            .progress = json_number_at(step, "progress"),
            .suspended = json_is_true(json_object_get(step, "suspended")),
        };
    }
}

/* These are negated and added up. A status that no process can have is unknown, which is never a success. */
static struct number status_at(const json_t *message, const char *key)
{
    return number_within(json_number_at(message, key), -INT32_MAX, INT32_MAX);
}

static struct number time_at(const json_t *message, const char *key)
{
    return number_within(json_number_at(message, key), 0, INT64_MAX >> 16);
}

static struct ending read_ending(struct arena *arena, const json_t *message)
{
    const json_t *nodes = json_object_get(message, "nodes");
    const json_t *silent = json_object_get(message, "silent");
    struct ending ending = {
        .reason = end_reason_from_name(json_text_at(message, "reason")),
        .status = status_at(message, "status"),
        .detail = json_copy_text_at(arena, message, "detail"),
        .hindrance = nodes_read_hindrance(arena, message),
        .tail = json_copy_text_at(arena, message, "tail"),
        .at = time_at(message, "at"),
        .memory_kills = json_number_at(message, "memory_kills"),
        .milliseconds = time_at(message, "milliseconds"),
        .check_status = status_at(message, "check_status"),
    };

    for (size_t i = 0; i < json_array_size(nodes); i++)
        *ARENA_APPEND(arena, ending.nodes, ending.node_count) = (int)json_integer_value(json_array_get(nodes, i));
    for (size_t i = 0; i < json_array_size(silent); i++) {
        const json_t *one = json_array_get(silent, i);
        strings_add(arena, &ending.silent,
                    arena_printf(arena, "%s: %s", text_or(json_text_at(one, "who"), "a rank"),
                                 text_or(json_text_at(one, "detail"), "no reason is known")));
    }
    if (json_object_get(message, "cause")) {
        struct ending *cause = ARENA_NEW(arena, struct ending);
        *cause = read_ending(arena, json_object_get(message, "cause"));
        ending.cause = cause;
    }
    return ending;
}

static bool was_read(const struct inbox *inbox, int64_t number)
{
    return inbox->read[number % REMEMBERED] == number + 1;
}

static void read_list(struct arena *arena, const json_t *numbers, struct inbox *inbox)
{
    inbox->listed = true;
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        int64_t number = json_integer_value(json_array_get(numbers, i));

        if (number >= 0 && number <= INT_MAX && !was_read(inbox, number))
            *ARENA_APPEND(arena, inbox->awaited, inbox->awaited_count) = number;
    }
}

enum testimony evidence_testimony(const struct evidence *evidence)
{
    enum testimony testimony = TESTIMONY_WHOLE;

    for (int node = 0; node < job_nodes(evidence->facts->job); node++) {
        if (evidence->inboxes[node].repeated)
            continue;
        if (evidence->facts->nodes[node].ending.reason == END_UNSEEN)
            return TESTIMONY_OPEN;
        if (!evidence->inboxes[node].listed || evidence->inboxes[node].awaited_count)
            testimony = TESTIMONY_ENDED;
    }
    return testimony;
}

/* A repeat changes nothing and takes no memory. */
static void read_message(struct evidence *evidence, const struct frame *frame, const char *text)
{
    json_auto_t *message = json_loads(text, 0, NULL);
    const char *type = json_text_at(message, "type");
    struct node_facts *node = &evidence->facts->nodes[frame->node];
    struct inbox *inbox = &evidence->inboxes[frame->node];

    inbox->read[frame->number % REMEMBERED] = frame->number + 1LL;
    for (size_t i = 0; i < inbox->awaited_count; i++)
        if (inbox->awaited[i] == frame->number)
            inbox->awaited[i] = inbox->awaited[--inbox->awaited_count];

    if (text_equal(type, "essentials") && !inbox->listed) {
        read_list(evidence->arena, json_object_get(message, "numbers"), inbox);
    } else if (text_equal(type, "node") && !node->host) {
        read_node(evidence, message, node);
    } else if (text_equal(type, "torch") && !inbox->has_torch) {
        inbox->has_torch = true;
        read_torch(evidence, message, node);
    } else if (text_equal(type, "gpu")) {
        read_gpu(evidence, message, node);
    } else if (text_equal(type, "started")) {
        evidence->started = true;
    } else if (text_equal(type, "end") && (node->ending.reason == END_UNSEEN || frame->number > inbox->ending_number)) {
        /* A node whose workload succeeded ends a second time if the job then fails elsewhere. */
        inbox->ending_number = frame->number;
        node->ending = read_ending(evidence->arena, message);
    } else if (!nodes_read(evidence, message, frame->node) &&
               !verify_read(evidence->arena, message, frame->node, evidence->facts)) {
        figures_read(evidence->arena, message, frame->node, evidence->facts);
    }
}

static struct unfinished *find_unfinished(struct inbox *inbox, const struct frame *frame)
{
    struct unfinished *free_place = NULL;

    for (struct unfinished *message = inbox->unfinished; message < inbox->unfinished + MOST_UNFINISHED; message++) {
        if (message->missing && message->number == frame->number)
            return message->parts.count == (size_t)frame->parts ? message : NULL;
        if (!message->missing)
            free_place = message;
    }
    if (free_place) {
        *free_place = (struct unfinished){.number = frame->number, .missing = frame->parts};
        free_place->parts.count = (size_t)frame->parts;
        free_place->parts.items = arena_alloc(&free_place->arena, free_place->parts.count, sizeof(const char *));
    }
    return free_place;
}

/* A container that is restarted on a fresh disk knows nothing of the run before it. */
static void check_life(struct evidence *evidence, const struct frame *frame)
{
    struct inbox *inbox = &evidence->inboxes[frame->node];

    if (inbox->repeated || !text_starts(frame->payload, "{\"type\":\"life\","))
        return;
    if (!inbox->life)
        inbox->life = arena_strdup(evidence->arena, frame->payload);
    inbox->repeated = !text_equal(inbox->life, frame->payload);
    if (!inbox->repeated)
        return;

    /* The messages differ only in their times, and the earlier may come late. */
    bool judged =
        evidence->facts->nodes[frame->node].ending.reason != END_UNSEEN && strcmp(inbox->life, frame->payload) < 0;
    const char *summary = judged ? "the job began again after it had ended; the first run is judged"
                                 : "the job began again before its first end was known, so neither run is judged";
    facts_add_incident(evidence->arena, evidence->facts,
                       &(struct incident){"job-repeated", summary, .passing = judged});
}

void evidence_add(struct evidence *evidence, const struct frame *frame)
{
    if (!frame->payload || frame->attempt != evidence->attempt || frame->node >= job_nodes(evidence->facts->job) ||
        frame->parts > MOST_PARTS)
        return;
    check_life(evidence, frame);
    if (evidence->inboxes[frame->node].repeated || was_read(&evidence->inboxes[frame->node], frame->number))
        return;
    if (frame->parts == 1) {
        read_message(evidence, frame, frame->payload);
        return;
    }

    struct unfinished *message = find_unfinished(&evidence->inboxes[frame->node], frame);
    if (!message || message->parts.items[frame->part - 1])
        return;
    message->parts.items[frame->part - 1] = arena_strdup(&message->arena, frame->payload);
    if (--message->missing == 0) {
        read_message(evidence, frame, strings_join(&message->arena, &message->parts, ""));
        arena_free(&message->arena);
    }
}
