#include "codeobj/code.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool same_targets(const struct strings *a, const struct strings *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!text_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

/* The code's own copy of a target's name, or NULL if it has too many. */
static const char *intern(const struct code_reader *reader, const char *target)
{
    struct strings *known = &reader->code->targets;

    for (size_t i = 0; i < known->count; i++)
        if (text_equal(known->items[i], target))
            return known->items[i];
    if (known->count == CODE_MAX_TARGETS)
        return NULL;

    const char *copy = arena_strdup(reader->arena, target);
    strings_add(reader->arena, known, copy);
    targets_sort(known);
    return copy;
}

int code_add_bundles(const struct code_reader *reader, struct strings *targets, size_t count)
{
    struct code *code = reader->code;
    struct target_set set = {.bundles = count};

    strings_sort_unique(targets);
    for (size_t i = 0; i < code->set_count; i++) {
        if (same_targets(&code->sets[i].targets, targets)) {
            code->sets[i].bundles += count;
            return 0;
        }
    }
    for (size_t i = 0; i < targets->count; i++) {
        const char *target = text_is_label(targets->items[i]) ? intern(reader, targets->items[i]) : NULL;

        if (!target || code->set_count == CODE_MAX_SETS)
            return fail(reader->err, "its targets are too many, or are not text");
        strings_add(reader->arena, &set.targets, target);
    }
    if (targets->count)
        *ARENA_APPEND(reader->arena, code->sets, code->set_count) = set;
    return 0;
}

size_t code_bundle_count(const struct code *code)
{
    size_t count = 0;

    for (size_t i = 0; i < code->set_count; i++)
        count += code->sets[i].bundles;
    return count;
}

/* Newer triples hold the processor: "9.42" is gfx942, "11.00" gfx1100, and the short "9.4" and "11" are families. */
static const char *processor_of_version(struct arena *arena, const char *version)
{
    struct strings parts = text_split(arena, version, '.');

    if (parts.count == 2 && strlen(parts.items[1]) == 2)
        return arena_printf(arena, "gfx%s%s", parts.items[0], parts.items[1]);
    return arena_printf(arena, "gfx%s-generic", strings_join(arena, &parts, "-"));
}

/* KIND-ARCH-VENDOR-OS-ENVIRONMENT-TARGET. Targets have hyphens of their own, and old ids have no environment. */
const char *target_of_entry(struct arena *arena, const char *id)
{
    static const char *const kinds[] = {"hip", "hipv4", "hcc"};
    struct strings parts = text_split(arena, id, '-');

    if (parts.count < 4 || !TEXT_AMONG(kinds, parts.items[0]))
        return NULL;

    size_t first = parts.count == 4 || text_starts(parts.items[4], "gfx") ? 4 : 5;
    const char *target = strings_join(arena, &(struct strings){parts.items + first, parts.count - first}, "-");
    const char *version = text_after(parts.items[1], "amdgpu");

    if (*target && *target != ':')
        return target;
    if (version && isdigit((unsigned char)*version))
        return arena_printf(arena, "%s%s", processor_of_version(arena, version), target);
    return text_starts(parts.items[1], "spirv") ? SPIRV_TARGET : NULL;
}

char *target_processor(struct arena *arena, const char *target)
{
    return arena_copy(arena, target, strcspn(target, ":"));
}

static int compare_targets(const void *first, const void *second)
{
    const char *a = *(const char *const *)first;
    const char *b = *(const char *const *)second;
    size_t a_length = strcspn(a, ":");
    size_t b_length = strcspn(b, ":");

    return a_length == b_length ? strcmp(a, b) : (a_length > b_length) - (a_length < b_length);
}

void targets_sort(struct strings *targets)
{
    strings_sort_unique(targets);
    if (targets->count)
        qsort(targets->items, targets->count, sizeof *targets->items, compare_targets);
}
