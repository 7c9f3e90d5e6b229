#include "qualify/tally.h"

void tally_add(struct tally *tally, size_t member, const char *text)
{
    size_t at = 0;

    if (!text)
        return;
    while (at < tally->count && !text_equal(tally->groups[at].text, text))
        at++;
    if (at == tally->count)
        ARENA_APPEND(tally->arena, tally->groups, tally->count)->text = text;

    struct tally_group *group = &tally->groups[at];
    *ARENA_APPEND(tally->arena, group->members, group->count) = member;
}

const char *join_ranges(struct arena *arena, const size_t *numbers, size_t count, const char *separator)
{
    struct strings ranges = {0};

    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && numbers[last + 1] == numbers[last] + 1)
            last++;
        strings_add(arena, &ranges,
                    first == last ? arena_printf(arena, "%zu", numbers[first])
                                  : arena_printf(arena, "%zu-%zu", numbers[first], numbers[last]));
    }
    return strings_join(arena, &ranges, separator);
}

const char *tally_ranges(struct arena *arena, const struct tally_group *group)
{
    return join_ranges(arena, group->members, group->count, ", ");
}

const char *tally_members(struct arena *arena, const struct tally_group *group, const char *noun)
{
    const char *plural = group->count == 1 ? "" : text_ends(noun, "s") ? "es" : "s";
    return arena_printf(arena, "%s%s %s", noun, plural, tally_ranges(arena, group));
}

static const char *describe(const struct tally *tally, size_t total, const char *noun, bool inner)
{
    struct arena *arena = tally->arena;
    struct strings parts = {0};

    if (tally->count == 1 && tally->groups[0].count == total)
        return tally->groups[0].text;
    for (const struct tally_group *group = tally->groups; group && group < tally->groups + tally->count; group++)
        strings_add(
            arena, &parts,
            arena_printf(arena, inner ? "%s on %s" : "%s (%s)", group->text, tally_members(arena, group, noun)));
    return parts.count ? strings_join(arena, &parts, inner ? " and " : "; ") : NULL;
}

const char *tally_describe(const struct tally *tally, size_t total, const char *noun)
{
    return describe(tally, total, noun, false);
}

const char *tally_describe_inner(const struct tally *tally, size_t total, const char *noun)
{
    return describe(tally, total, noun, true);
}
