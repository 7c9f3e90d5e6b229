#include "report/benchmarks.h"

#include "base/json.h"
#include "base/statistics.h"
#include "diagnose/bench.h"
#include "qualify/figures.h"
#include "qualify/tally.h"

#include <math.h>
#include <string.h>

/* One benchmark on one kind of device: the medians of its figures, however many GPUs or nodes gave one. */
struct summary {
    size_t count; /* with those that were not measured */
    size_t slow_count;
    double median;
    double least;
    double most;
    double of_peak; /* in percent, as is the next */
    double of_earlier;
};

static void add_finite(struct arena *arena, struct sample *sample, double value)
{
    if (isfinite(value))
        sample_add(arena, sample, value);
}

static struct summary summarise(struct arena *arena, const json_t *list, const struct tally_group *group,
                                const char *device)
{
    struct summary summary = {.least = NAN, .most = NAN};
    struct sample medians = {0};
    struct sample of_peak = {0};
    struct sample of_earlier = {0};

    for (size_t i = 0; i < group->count; i++) {
        const json_t *figure = json_array_get(list, group->members[i]);
        double median = figure_at(figure, "median");

        if (!text_equal(json_text_at(figure, "device"), device))
            continue;
        summary.count++;
        summary.slow_count += text_equal(json_text_at(figure, "outcome"), "slow");
        summary.least = fmin(summary.least, figure_at(figure, "low"));
        summary.most = fmax(summary.most, figure_at(figure, "high"));
        add_finite(arena, &medians, median);
        add_finite(arena, &of_peak, 100 * median / figure_at(figure, "peak"));
        add_finite(arena, &of_earlier, 100 * median / figure_at(figure, "earlier"));
    }
    summary.median = median_of(medians.values, medians.count);
    summary.of_peak = median_of(of_peak.values, of_peak.count);
    summary.of_earlier = median_of(of_earlier.values, of_earlier.count);
    return summary;
}

static void add_median(struct grid *grid, const struct summary *summary)
{
    const char *text = isnan(summary->median) ? NULL : bench_number(grid->arena, summary->median);

    if (summary->slow_count && text)
        grid_add(grid, STYLE_YELLOW, arena_printf(grid->arena, "%s!", text));
    else
        grid_add(grid, STYLE_PLAIN, text || !summary->count ? text : "n/a");
}

static void add_percent(struct grid *grid, double percent)
{
    grid_add(grid, STYLE_PLAIN, isnan(percent) ? NULL : arena_printf(grid->arena, "%.0f%%", percent));
}

static void add_row(struct grid *grid, const json_t *list, const struct tally_group *group, bool rehearsal)
{
    struct arena *arena = grid->arena;
    const struct summary cpu = summarise(arena, list, group, "cpu");
    const struct summary own = rehearsal ? cpu : summarise(arena, list, group, "gpu");
    double gain = own.median / cpu.median;

    grid_add(grid, STYLE_PLAIN, group->text);
    grid_add(grid, STYLE_DIM, json_text_at(json_array_get(list, group->members[0]), "unit"));
    add_median(grid, &own);
    grid_add(grid, STYLE_PLAIN,
             isnan(own.least + own.most)
                 ? NULL
                 : arena_printf(arena, "%s-%s", bench_number(arena, own.least), bench_number(arena, own.most)));
    add_percent(grid, own.of_earlier);
    if (rehearsal)
        return;
    add_percent(grid, own.of_peak);
    add_median(grid, &cpu);
    grid_add(grid, STYLE_PLAIN, isfinite(gain) ? arena_printf(arena, gain < 10 ? "%.1fx" : "%.0fx", gain) : NULL);
}

static void print_notes(const struct printer *printer, struct arena *arena, const json_t *list)
{
    struct strings told = {0};

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *figure = json_array_get(list, i);
        const char *name = benchmark_name(arena, figure);
        const char *why = text_or(json_text_at(figure, "detail"), "");

        if (!text_equal(json_text_at(figure, "outcome"), "unsupported") || strings_contain(&told, name))
            continue;
        strings_add(arena, &told, name);
        print_wrapped(printer, 0, arena_printf(arena, "%s is not available: %.*s", name, (int)strcspn(why, "\n"), why));
    }
}

void report_benchmarks(const struct printer *printer, const json_t *record)
{
    static const char *const headings[] = {"BENCHMARK", "UNIT", "GPU", "RANGE", "EARLIER", "PEAK", "CPU", "GAIN"};
    cleanup_arena struct arena arena = {0};
    const json_t *list = json_object_get(record, "benchmarks");
    bool rehearsal = record_is_rehearsal(record);
    struct grid grid = {.arena = &arena, .columns = COUNT_OF(headings) - (rehearsal ? 3 : 0)};
    struct tally names = {.arena = &arena};

    for (size_t i = 0; i < json_array_size(list); i++)
        tally_add(&names, i, json_text_at(json_array_get(list, i), "name"));
    if (names.count == 0)
        return;
    for (size_t i = 0; i < grid.columns; i++)
        grid_add(&grid, STYLE_BOLD, rehearsal && text_equal(headings[i], "GPU") ? "CPU" : headings[i]);
    for (size_t i = 0; i < names.count; i++)
        add_row(&grid, list, &names.groups[i], rehearsal);
    print_grid(printer, &grid);
    print_notes(printer, &arena, list);
    print_text(printer, STYLE_PLAIN, "\n");
}
