#include "report/changes.h"

#include "base/utf8.h"
#include "qualify/compare.h"
#include "report/verdict.h"

#include <sys/param.h>

enum { LONGEST_NAME = 32, LONGEST_ON_ONE_LINE = 64 };

static const char *minute_of(struct arena *arena, const char *timestamp)
{
    return arena_printf(arena, "%s UTC", text_replace(arena, arena_printf(arena, "%.16s", timestamp), "T", " "));
}

static void print_sides(const struct printer *printer, struct arena *arena, const json_t *comparison)
{
    struct grid grid = {.arena = arena, .columns = 5};

    for (const char *const *side = (const char *[]){"a", "b", NULL}; *side; side++) {
        const json_t *run = json_object_get(comparison, *side);

        grid_add(&grid, STYLE_BOLD, **side == 'a' ? "A" : "B");
        grid_add(&grid, STYLE_PLAIN, record_id(run));
        grid_add(&grid, STYLE_PLAIN, utf8_shorten(arena, text_or(json_text_at(run, "name"), ""), LONGEST_NAME));
        grid_add(&grid, STYLE_PLAIN, minute_of(arena, text_or(json_text_at(run, "created_at"), "")));
        grid_add(&grid, verdict_style(run), json_text_at(run, record_is_active(run) ? "state" : "verdict"));
    }
    print_grid(printer, &grid);
}

/* A value that one run did not read or measure is no change, so all such are named together, on one line. */
static bool is_one_sided(const json_t *change)
{
    bool was_observed = change_is_in(change, SECTION_HARDWARE) || change_is_in(change, SECTION_STACK) ||
                        change_is_in(change, SECTION_FIGURES);

    return was_observed && !(json_text_at(change, "a") && json_text_at(change, "b"));
}

static const char *one_line(struct arena *arena, const json_t *change, const char *key)
{
    return text_replace(arena, utf8_printable(arena, text_or(json_text_at(change, key), "(none)")), "\n", "\\n");
}

static void print_change(const struct printer *printer, struct arena *arena, const json_t *change, size_t width)
{
    const char *name = one_line(arena, change, "name");
    const char *a = one_line(arena, change, "a");
    const char *b = one_line(arena, change, "b");
    const json_t *percent = json_object_get(change, "percent");

    print_text(printer, STYLE_PLAIN, "  %s%*s  ", name, (int)(width - MIN(width, utf8_length(name))), "");
    if (change_is_in(change, SECTION_FILES)) {
        print_text(printer, STYLE_YELLOW, "%s",
                   !json_text_at(change, "a")  ? "file added"
                   : json_text_at(change, "b") ? "file changed"
                                               : "file removed");
    } else {
        print_text(printer, STYLE_PLAIN, "%s", a);
        if (utf8_length(a) + utf8_length(b) > LONGEST_ON_ONE_LINE)
            print_text(printer, STYLE_PLAIN, "\n%*s", (int)width, "");
        print_text(printer, STYLE_DIM, " -> ");
        print_text(printer, STYLE_YELLOW, "%s", b);
    }
    if (json_is_number(percent))
        print_text(printer, STYLE_PLAIN, " (%+.0f%%)", json_number_value(percent));
    print_text(printer, STYLE_PLAIN, "\n");
}

struct part {
    const char *title;
    enum section first, last;
    const char *if_same;
};

static bool is_in_part(const json_t *change, const struct part *part)
{
    for (enum section section = part->first; section <= part->last; section++)
        if (change_is_in(change, section))
            return true;
    return false;
}

static void print_part(const struct printer *printer, struct arena *arena, const json_t *changes,
                       const struct part *part)
{
    struct strings only_in[2] = {{0}};
    size_t width = 0;

    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);

        if (is_in_part(change, part) && is_one_sided(change))
            strings_add(arena, &only_in[!json_text_at(change, "a")], json_text_at(change, "name"));
        else if (is_in_part(change, part))
            width = MAX(width, MIN(utf8_length(json_text_at(change, "name")), LONGEST_NAME));
    }
    if (!width && !only_in[0].count && !only_in[1].count) {
        if (part->if_same)
            print_text(printer, STYLE_PLAIN, "\n%s: %s\n", part->title, part->if_same);
        return;
    }
    print_text(printer, STYLE_BOLD, "\n%s", part->title);
    print_text(printer, STYLE_PLAIN, "\n");
    for (size_t i = 0; i < json_array_size(changes); i++)
        if (is_in_part(json_array_get(changes, i), part) && !is_one_sided(json_array_get(changes, i)))
            print_change(printer, arena, json_array_get(changes, i), width);
    for (size_t side = 0; side < COUNT_OF(only_in); side++) {
        const char *label = arena_printf(arena, "  known only for %c: ", "AB"[side]);

        if (only_in[side].count)
            print_labelled(printer, STYLE_DIM, label, strings_join(arena, &only_in[side], ", "));
    }
}

void report_comparison(const struct printer *printer, const json_t *comparison)
{
    cleanup_arena struct arena arena = {0};
    bool differs = json_is_false(json_object_get(comparison, "same_job")) ||
                   json_is_false(json_object_get(comparison, "same_compatibility"));
    const struct part parts[] = {
        {"Compatibility set", SECTION_HARDWARE, SECTION_FILES,
         differs ? "not the same, in something that these records do not show" : "the same"},
        {"Other differences", SECTION_SETUP, SECTION_SETUP, NULL},
        {"Result", SECTION_RESULT, SECTION_RESULT, "the same"},
        {"Figures", SECTION_FIGURES, SECTION_FIGURES, NULL},
    };

    print_sides(printer, &arena, comparison);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        print_part(printer, &arena, json_object_get(comparison, "changes"), &parts[i]);
}

static void print_pass(const struct printer *printer, struct arena *arena, const json_t *pass)
{
    const struct traits traits = traits_of_record(arena, pass);
    const char *image = json_text_at(record_settings(pass), "image");
    struct grid grid = {.arena = arena, .columns = 2};

    print_text(printer, STYLE_PLAIN, "run %s (%s) passed at %s, on %s:\n", record_id(pass),
               text_or(json_text_at(pass, "name"), "?"), minute_of(arena, record_time(pass)),
               text_or(json_text_at(pass, "platform"), "?"));
    for (size_t i = 0; i < traits.count && traits.items[i].section <= SECTION_STACK; i++) {
        if (text_equal(traits.items[i].name, TRAIT_DEVICE))
            continue;
        grid_add(&grid, STYLE_DIM, arena_printf(arena, "  %s", traits.items[i].name));
        grid_add(&grid, STYLE_PLAIN, traits.items[i].text);
    }
    grid_add_field(&grid, STYLE_DIM, "  image", image);
    print_grid(printer, &grid);
}

void report_gate(const struct printer *printer, const json_t *answer)
{
    cleanup_arena struct arena arena = {0};
    bool open = verdict_exit_status(answer) == 0;

    if (open)
        print_pass(printer, &arena, json_object_get(answer, "passed"));
    report_verdict(printer, answer,
                   arena_printf(&arena, "the gate is %s for job %.12s", open ? "open" : "shut",
                                text_or(json_text_at(answer, "job_fingerprint"), "")));
}
