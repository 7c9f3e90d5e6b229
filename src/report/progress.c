#include "report/progress.h"

#include "base/clock.h"
#include "base/json.h"
#include "record/record.h"

#include <math.h>

/* The probe may hold a row back for a minute, and clocks differ. */
enum { STALE_MS = 3 * 60 * 1000 };

static const char *real_at(struct arena *arena, const json_t *progress, const char *key)
{
    double value = json_to_real(json_object_get(progress, key));
    return isnan(value) ? NULL : arena_printf(arena, "%.4g", value);
}

static const char *describe_step(struct arena *arena, const json_t *progress)
{
    struct number step = json_number_at(progress, "step");
    long long steps = json_number_at(progress, "steps").value;

    if (!step.known)
        return NULL;
    if (steps <= 0)
        return arena_printf(arena, "%lld", (long long)step.value);
    return arena_printf(arena, "%lld of %lld (%.0f%%)", (long long)step.value, steps,
                        floor(100 * (double)step.value / (double)steps));
}

struct progress_figures progress_figures(struct arena *arena, const json_t *record)
{
    const json_t *progress = json_object_get(record, "progress");
    const char *pace = real_at(arena, progress, "seconds_per_step");
    struct number memory = json_number_at(progress, "memory_bytes");
    struct number left = number_within(json_number_at(progress, "remaining_ms"), 1, INT64_MAX);

    return (struct progress_figures){
        .step = describe_step(arena, progress),
        .loss =
            text_or(real_at(arena, progress, "loss"), json_number_at(progress, "not_finite_at").known ? "NaN" : NULL),
        .eval_loss = real_at(arena, progress, "eval_loss"),
        .reward = real_at(arena, progress, "reward"),
        .speed = pace ? arena_printf(arena, "%s s/step", pace) : NULL,
        .memory = memory.known ? format_size(arena, memory.value) : NULL,
        .left = left.known && record_is_active(record) ? format_duration(arena, left.value) : NULL,
    };
}

static const char *describe_age(struct arena *arena, const json_t *record)
{
    struct number printed = timestamp_parse(json_text_at(json_object_get(record, "progress"), "printed_at"));
    int64_t age = timestamp_now_ms() - printed.value;

    return printed.known && record_is_active(record) && age > STALE_MS ? format_duration(arena, age) : NULL;
}

const char *progress_describe(struct arena *arena, const json_t *record)
{
    struct progress_figures figures = progress_figures(arena, record);
    const struct {
        const char *before, *figure, *after;
    } phrases[] = {
        {"step ", figures.step, ""},
        {"loss ", figures.loss, ""},
        {"eval loss ", figures.eval_loss, ""},
        {"reward ", figures.reward, ""},
        {"", figures.speed, ""},
        {"", figures.memory, ""},
        {"", figures.left, " left"},
        {"as of ", describe_age(arena, record), " ago"},
    };
    struct strings said = {0};

    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].figure)
            strings_add(arena, &said,
                        arena_printf(arena, "%s%s%s", phrases[i].before, phrases[i].figure, phrases[i].after));
    return said.count ? strings_join(arena, &said, ", ") : NULL;
}

void report_progress(const struct printer *printer, const json_t *records)
{
    cleanup_arena struct arena arena = {0};

    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        const char *label = json_array_size(records) > 1 ? record_id(record) : "progress";

        print_labelled(printer, STYLE_PLAIN, arena_printf(&arena, "%s: ", label), progress_describe(&arena, record));
    }
}
