#include "run/nodes.h"

#include "base/json.h"
#include "job/terms.h"
#include "run/recording.h"

enum {
    /* A shorter wait is not worth a word. A platform's nodes seldom start within seconds of each other. */
    QUIET_SECONDS = 3,
    PLATFORM_QUIET_SECONDS = 15,
    /* How long to bear with what a late node 0 does not explain, in case it is a passing fault of DNS or a switch. */
    HOPELESS_SECONDS = 10,
    /* A network policy takes a while to let a new pod in. */
    POLICY_SECONDS = 15,
};

void nodes_put_plan(json_t *plan, const struct run *run, int attempt)
{
    const struct launch *launch = &run->launch;
    const struct job *job = launch->job;
    json_t *timeouts = json_object_get(plan, "timeouts");
    bool by_hand = launch->joining.master;
    /* Before a retry, node 0's machine may be starting again. */
    bool patient = !by_hand || job->join_timeout.known || attempt > 1;
    bool has_collectives = run->facts.step_count || job->script || job->recipe;

    json_put(timeouts, "quiet", json_integer(by_hand ? QUIET_SECONDS : PLATFORM_QUIET_SECONDS));
    json_put(timeouts, "hopeless", patient ? json_null() : json_integer(HOPELESS_SECONDS));
    json_put(timeouts, "policy", json_integer(by_hand ? 0 : POLICY_SECONDS));
    json_put(plan, "terms", by_hand ? job_terms(job, &run->contents, launch->joining.node) : json_null());
    json_put(plan, "forced", json_boolean(launch->force));
    json_put(plan, "needs_address", json_boolean(has_collectives));
    /* `verify` goes on, since its tests in pairs find which node is at fault. */
    json_put(plan, "needs_ports", json_boolean(has_collectives && job->kind != JOB_VERIFY));
    json_put(plan, "binding", json_boolean(!launch->cpu && !text_equal(job->binding, "none")));
}

static struct strings words_of(struct arena *arena, const json_t *term)
{
    return json_is_string(term) ? STRINGS(arena, "digest") : json_to_strings(arena, term);
}

struct hindrance nodes_read_hindrance(struct arena *arena, const json_t *message)
{
    struct hindrance hindrance = {
        .problem = json_copy_text_at(arena, message, "problem"),
        .detail = json_copy_text_at(arena, message, "detail"),
        .node = (int)json_integer_value(json_array_get(json_object_get(message, "nodes"), 0)),
    };
    const char *name;
    json_t *pair;

    json_object_foreach (json_object_get(message, "differences"), name, pair)
        *ARENA_APPEND(arena, hindrance.differences, hindrance.difference_count) = (struct difference){
            .name = arena_strdup(arena, name),
            .first = words_of(arena, json_array_get(pair, 0)),
            .other = words_of(arena, json_array_get(pair, 1)),
            .is_digest = json_is_string(json_array_get(pair, 0)),
        };
    return hindrance;
}

/* A log tells of its own node. One that stands for all nodes tells of the first few. */
static void tell(struct evidence *evidence, int node, const char *text)
{
    const struct facts *facts = evidence->facts;

    if (node == facts->own_node || (facts->has_all_logs && node < DETAILED_NODES))
        strings_add(evidence->arena, &evidence->news,
                    job_nodes(facts->job) > 1 ? arena_printf(evidence->arena, "node %d: %s", node, text) : text);
}

static void read_hindrance(struct evidence *evidence, const json_t *message, int node)
{
    struct arena *arena = evidence->arena;
    struct node_placement *placement = &evidence->facts->nodes[node].placement;
    struct findings findings = {.arena = arena, .catalog = evidence->catalog};
    struct hindrance hindrance = nodes_read_hindrance(arena, message);
    const struct finding *finding = diagnose_hindrance(&hindrance, evidence->facts->has_all_logs, &findings);

    if (!finding)
        return;
    /* One that is not a passing one is of the whole job, whichever node saw it. */
    if (!json_is_true(json_object_get(message, "interim"))) {
        *ARENA_APPEND(arena, placement->hindrances, placement->hindrance_count) = hindrance;
        node = evidence->facts->own_node;
    }
    tell(evidence, node,
         arena_printf(arena, "%s (%s) [%s]", finding->summary, strings_join(arena, &finding->evidence, "; "),
                      finding->cause));
    tell(evidence, node, arena_printf(arena, "fix: %s", finding->fix));
}

static void read_network(struct evidence *evidence, const json_t *message, int node)
{
    struct arena *arena = evidence->arena;
    struct node_placement *placement = &evidence->facts->nodes[node].placement;

    if (placement->has_network)
        return;
    placement->has_network = true;
    placement->chosen = json_to_env(arena, json_object_get(message, "variables"));
    placement->notes = json_to_strings(arena, json_object_get(message, "notes"));
    if (placement->chosen.count)
        tell(evidence, node, arena_printf(arena, "chose %s", strings_join(arena, &placement->chosen, " ")));
    for (size_t i = 0; i < placement->notes.count; i++)
        tell(evidence, node, placement->notes.items[i]);
}

static void read_binding(struct evidence *evidence, const json_t *message, int node)
{
    struct arena *arena = evidence->arena;
    struct strings *ranks = &evidence->facts->nodes[node].placement.binding;
    struct strings spans = {0};
    size_t first = 0;

    if (ranks->count)
        return;
    *ranks = json_to_strings(arena, json_object_get(message, "ranks"));
    for (size_t i = 0; i < ranks->count; i++) {
        if (i + 1 < ranks->count && text_equal(ranks->items[i], ranks->items[i + 1]))
            continue;
        strings_add(arena, &spans,
                    first == i ? arena_printf(arena, "local rank %zu: %s", i, ranks->items[i])
                               : arena_printf(arena, "local ranks %zu-%zu: %s", first, i, ranks->items[i]));
        first = i + 1;
    }
    if (spans.count)
        tell(evidence, node, strings_join(arena, &spans, "; "));
}

bool nodes_read(struct evidence *evidence, const json_t *message, int node)
{
    const char *type = json_text_at(message, "type");

    if (text_equal(type, "hindrance"))
        read_hindrance(evidence, message, node);
    else if (text_equal(type, "network"))
        read_network(evidence, message, node);
    else if (text_equal(type, "binding"))
        read_binding(evidence, message, node);
    else
        return false;
    return true;
}

void nodes_record(json_t *node, const struct node_placement *placement)
{
    json_put(node, "network",
             placement->has_network ? json_pack("{so so}", "chosen", json_from_env(&placement->chosen), "notes",
                                                json_from_strings(&placement->notes))
                                    : json_null());
    json_put(node, "binding", placement->binding.count ? json_from_strings(&placement->binding) : json_null());
}
