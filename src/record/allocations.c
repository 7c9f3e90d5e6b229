#include "record/allocations.h"

json_t *record_allocations(const json_t *record)
{
    json_t *rows = json_object_get(record, "allocations");
    return json_is_array(rows) ? rows : NULL;
}

bool record_is_qualification(const json_t *record)
{
    return text_equal(record_kind(record), KIND_QUALIFY);
}

const char *record_failed_member(const json_t *record)
{
    const json_t *rows = record_allocations(record);

    for (size_t i = 0; i < json_array_size(rows); i++)
        if (text_equal(json_text_at(json_array_get(rows, i), "verdict"), "fail"))
            return json_text_at(json_array_get(rows, i), "run");
    return NULL;
}

json_t *record_machines(const json_t *record)
{
    return json_object_get(json_object_get(record, "deployment"), "machines");
}

bool cause_is_lack_of_machine(const char *cause)
{
    static const char *const causes[] = {"k8s-scheduling", "k8s-quota",     "k8s-evicted",
                                         "no-capacity",    "replica-quota", "instance-interrupted"};
    return TEXT_AMONG(causes, cause);
}

static void add_success(struct arena *arena, const json_t *row, struct coverage *coverage)
{
    struct strings machines = json_to_strings(arena, json_object_get(row, "machines"));

    if (text_equal(json_text_at(row, "stage"), STAGE_REALLOCATION))
        coverage->reallocated |= machines.count > 0;
    else
        strings_extend(arena, &coverage->machines, &machines);
    if (json_text_at(row, "image_digest"))
        strings_add(arena, &coverage->images, json_text_at(row, "image_digest"));
}

struct coverage allocations_coverage(struct arena *arena, const json_t *rows, const char *gpu_class)
{
    struct coverage coverage = {0};

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *verdict = json_text_at(row, "verdict");

        if (!text_equal(json_text_at(row, "gpu_class"), gpu_class))
            continue;
        coverage.failed |= text_equal(verdict, "fail");
        if (text_equal(verdict, "pass") || text_equal(verdict, "rehearsed"))
            add_success(arena, row, &coverage);
    }
    strings_sort_unique(&coverage.machines);
    strings_sort_unique(&coverage.images);
    return coverage;
}

bool allocations_qualify(const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        cleanup_arena struct arena arena = {0};
        const json_t *row = json_array_get(rows, i);
        const struct coverage coverage = allocations_coverage(&arena, rows, json_text_at(row, "gpu_class"));

        if (coverage.failed || !coverage.reallocated || coverage.machines.count < FEWEST_REPLICAS ||
            coverage.images.count > 1 || text_equal(json_text_at(row, "verdict"), "rehearsed"))
            return false;
    }
    return json_array_size(rows) > 0;
}
