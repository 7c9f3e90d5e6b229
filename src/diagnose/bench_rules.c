/* The findings of `bench`: one for each reason that its low figures have. */
#include "diagnose/rules.h"

#include <math.h>

enum { MOST_NAMED = 3, MOST_CITED = 6 };

static const struct {
    const char *cause;
    const char *words;
} reasons[] = {
    [SLOW_TOPOLOGY] = {"slow-topology", "probably because of the topology"},
    [SLOW_NUMA] = {"slow-numa", "probably because of NUMA placement"},
    [SLOW_CLOCKS] = {"slow-clocks", "probably because of the clocks"},
    [SLOW_MEMORY_PRESSURE] = {"slow-memory-pressure", "probably because memory is short"},
    [SLOW_TRANSFERS] = {"slow-transfers", "probably because of the path to the host"},
    [SLOW_BUILD] = {"slow-build", "probably because of the software"},
    [SLOW_CONTENTION] = {"slow-contention", "probably because the processors are busy"},
    [SLOWNESS_COUNT] = {"slow-unexplained", "and nothing that was read says why"},
};

static const char *subject_of(struct arena *arena, const struct facts *facts, const struct bench_figure *figure)
{
    if (bench_is_of_one_gpu(figure->benchmark))
        return rank_label(arena, facts, figure->node, figure->rank);
    if (figure->benchmark->scope == AMONG_RANKS)
        return "all ranks";
    return job_nodes(facts->job) == 1 ? "the CPU"
                                      : arena_printf(arena, "the CPU of %s", node_label(arena, facts, figure->node));
}

/* One more than are named, to know that there are others. */
static void name_once(struct arena *arena, struct strings *names, const char *name)
{
    if (names->count <= MOST_NAMED && !strings_contain(names, name))
        strings_add(arena, names, name);
}

static const char *list_names(struct arena *arena, const struct strings *names)
{
    if (names->count < 2)
        return strings_join(arena, names, "");

    const struct strings leading = {names->items, names->count - 1};
    return arena_printf(arena, "%s and %s", strings_join(arena, &leading, ", "),
                        names->count > MOST_NAMED ? "others" : names->items[leading.count]);
}

static void report_reason(const struct facts *facts, const struct bench_figures *figures, enum slowness reason,
                          struct findings *out)
{
    struct arena *arena = out->arena;
    struct strings benchmarks = {0};
    struct strings subjects = {0};
    struct strings clues = {0};
    struct strings lines = {0};

    for (size_t i = 0; i < figures->count; i++) {
        const struct bench_figure *figure = &figures->items[i];
        const struct benchmark *benchmark = figure->benchmark;

        if (!figure->shortfall || figure->reason != reason)
            continue;

        const char *subject = subject_of(arena, facts, figure);
        name_once(arena, &benchmarks, benchmark->name);
        name_once(arena, &subjects, subject);
        strings_add(arena, &lines,
                    arena_printf(arena, "%s, %s: %s %s is %s", subject, benchmark->name,
                                 bench_number(arena, figure->timing->median), benchmark->unit, figure->shortfall));
        for (size_t j = 0; j < figure->clues.count && clues.count < MOST_CITED; j++) {
            const char *clue = figure->clues.items[j];

            if (benchmark->scope != AMONG_RANKS)
                clue = arena_printf(arena, "%s: %s", subject, clue);
            if (!strings_contain(&clues, clue))
                strings_add(arena, &clues, clue);
        }
    }
    if (lines.count == 0)
        return;

    struct finding *finding =
        findings_add(out, reasons[reason].cause, "%s %s slow on %s, %s", list_names(arena, &benchmarks),
                     benchmarks.count == 1 ? "is" : "are", list_names(arena, &subjects), reasons[reason].words);
    strings_extend(arena, &clues, &lines);
    finding_cite_all(finding, &clues);
}

/* That the catalogue has a peak for it means that the GPU can do it, so the software is at fault. */
static void check_unavailable(const struct facts *facts, const struct bench_figure *figure, struct findings *out)
{
    if (!figure->timing->samples && !isnan(figure->peak))
        finding_cite(findings_add(out, "benchmark-unavailable", "%s could not be run, though the hardware can do it",
                                  figure->benchmark->name),
                     "%s: %s", subject_of(out->arena, facts, figure), figure->timing->unsupported);
}

void check_benchmarks(const struct facts *facts, struct findings *out)
{
    if (!facts->bench)
        return;

    const struct bench_figures figures = bench_compare(out->arena, out->catalog, facts);
    for (size_t i = 0; i < figures.count; i++)
        check_unavailable(facts, &figures.items[i], out);
    for (enum slowness reason = 0; reason <= SLOWNESS_COUNT; reason++)
        report_reason(facts, &figures, reason, out);
}
