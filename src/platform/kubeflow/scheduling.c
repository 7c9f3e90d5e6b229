#include "platform/kubeflow/scheduling.h"

#include "base/json.h"
#include "platform/kubeflow/api.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Above any real amount, and low enough for sums of them. */
#define MOST_AMOUNT ((int64_t)1 << 60)

static double suffix_factor(const char *suffix)
{
    static const char *const decimal[] = {"n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
    static const char *const binary[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};
    unsigned power = TEXT_LOOKUP(decimal, suffix, COUNT_OF(decimal));

    if (power < COUNT_OF(decimal))
        return pow(1000, (double)power - 3);
    power = TEXT_LOOKUP(binary, suffix, 0);
    return power ? pow(1024, power) : 0;
}

int64_t quantity_amount(const json_t *quantity)
{
    char *suffix = "";
    double number =
        json_is_string(quantity) ? strtod(json_string_value(quantity), &suffix) : json_number_value(quantity);
    double amount = round(number * suffix_factor(suffix) * AMOUNT_UNIT);

    return amount > 0 ? (int64_t)MIN(amount, (double)MOST_AMOUNT) : 0;
}

/* What a container's `resources` request: its limit, where there is no request. */
static int64_t requested_amount(const json_t *resources, const char *resource)
{
    const json_t *request = json_object_get(json_object_get(resources, "requests"), resource);
    return quantity_amount(request ? request : json_object_get(json_object_get(resources, "limits"), resource));
}

int64_t pod_amount(const json_t *spec, const char *resource)
{
    int64_t lasting = 0;
    int64_t at_start = 0;
    const json_t *container;
    size_t i;

    if (text_equal(resource, "pods"))
        return AMOUNT_UNIT;
    /* Init containers run one after another, but one that restarts is a sidecar, and stays. */
    json_array_foreach (json_object_get(spec, "initContainers"), i, container) {
        int64_t amount =
            MIN(lasting + requested_amount(json_object_get(container, "resources"), resource), MOST_AMOUNT);

        at_start = MAX(at_start, amount);
        if (text_equal(json_text_at(container, "restartPolicy"), "Always"))
            lasting = amount;
    }
    json_array_foreach (json_object_get(spec, "containers"), i, container)
        lasting = MIN(lasting + requested_amount(json_object_get(container, "resources"), resource), MOST_AMOUNT);
    return MAX(lasting, at_start) + quantity_amount(json_object_get(json_object_get(spec, "overhead"), resource));
}

static bool meets(const json_t *requirement, const char *value)
{
    cleanup_arena struct arena arena = {0};
    const char *test = json_text_at(requirement, "operator");
    struct strings values = json_to_strings(&arena, json_object_get(requirement, "values"));
    struct number own = parse_number(value, 10);
    struct number bound = parse_number(values.count ? values.items[0] : NULL, 10);

    if (text_equal(test, "In") || text_equal(test, "NotIn"))
        return (value && strings_contain(&values, value)) == text_equal(test, "In");
    if (text_equal(test, "Exists") || text_equal(test, "DoesNotExist"))
        return (value != NULL) == text_equal(test, "Exists");
    return own.known && bound.known && (text_equal(test, "Gt") ? own.value > bound.value : own.value < bound.value);
}

static bool meets_term(const json_t *term, const json_t *object)
{
    const json_t *expressions = json_object_get(term, "matchExpressions");
    const json_t *fields = json_object_get(term, "matchFields");
    const json_t *requirement;
    size_t i;

    json_array_foreach (expressions, i, requirement)
        if (!meets(requirement, json_text_at(kube_at(object, "metadata.labels"), json_text_at(requirement, "key"))))
            return false;
    json_array_foreach (fields, i, requirement)
        if (!meets(requirement, kube_text_at(object, "metadata.name")))
            return false;
    return json_array_size(expressions) || json_array_size(fields);
}

/* The selector that the node does not match, or NULL. */
static const char *unmet_selector(struct arena *arena, const json_t *spec, const json_t *object)
{
    const json_t *terms =
        kube_at(spec, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms");
    const char *name;
    const json_t *value;
    size_t i;

    json_object_foreach (json_object_get(spec, "nodeSelector"), name, value)
        if (json_is_string(value) && !json_equal(value, json_object_get(kube_at(object, "metadata.labels"), name)))
            return arena_printf(arena, "the selector %s=%s", name, json_string_value(value));
    json_array_foreach (terms, i, value)
        if (meets_term(value, object))
            return NULL;
    return terms ? "the pods' node affinity" : NULL;
}

static const char *text_at(const json_t *object, const char *key)
{
    return text_or(json_text_at(object, key), "");
}

static bool is_tolerated(const json_t *spec, const char *key, const char *value, const char *effect)
{
    const json_t *toleration;
    size_t i;

    json_array_foreach (json_object_get(spec, "tolerations"), i, toleration) {
        const char *its_key = text_at(toleration, "key");
        const char *its_effect = text_at(toleration, "effect");

        if ((!*its_key || text_equal(its_key, key)) && (!*its_effect || text_equal(its_effect, effect)) &&
            (text_equal(text_at(toleration, "operator"), "Exists") || text_equal(text_at(toleration, "value"), value)))
            return true;
    }
    return false;
}

static const char *untolerated_taint(struct arena *arena, const json_t *spec, const json_t *object)
{
    const json_t *taint;
    size_t i;

    json_array_foreach (kube_at(object, "spec.taints"), i, taint) {
        const char *key = text_at(taint, "key");
        const char *value = text_at(taint, "value");
        const char *effect = text_at(taint, "effect");

        if (!text_equal(effect, "PreferNoSchedule") && !is_tolerated(spec, key, value, effect))
            return arena_printf(arena, "%s%s%s:%s", key, *value ? "=" : "", value, effect);
    }
    return NULL;
}

static bool is_unready(const json_t *object)
{
    const json_t *condition;
    size_t i;

    json_array_foreach (kube_at(object, "status.conditions"), i, condition)
        if (text_equal(text_at(condition, "type"), "Ready"))
            return !text_equal(text_at(condition, "status"), "True");
    return false;
}

void find_obstacle(struct arena *arena, const json_t *spec, const json_t *object, struct cluster_node *node)
{
    if ((node->obstacle_text = unmet_selector(arena, spec, object)))
        node->obstacle = OBSTACLE_SELECTOR;
    else if (json_is_true(kube_at(object, "spec.unschedulable")) &&
             !is_tolerated(spec, "node.kubernetes.io/unschedulable", "", "NoSchedule"))
        node->obstacle = OBSTACLE_CORDONED;
    else if (is_unready(object))
        node->obstacle = OBSTACLE_UNREADY;
    else if ((node->obstacle_text = untolerated_taint(arena, spec, object)))
        node->obstacle = OBSTACLE_TAINT;
}
