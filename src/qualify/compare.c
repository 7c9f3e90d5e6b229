#include "qualify/compare.h"

#include "record/history.h"
#include "record/portable.h"

#include <math.h>

bool change_is_in(const json_t *change, enum section section)
{
    return text_equal(json_text_at(change, "section"), section_name(section));
}

/* A run that failed its preflight never asked Python, and knows only the first two numbers of its version. */
static bool say_the_same(const struct trait *a, const struct trait *b)
{
    bool is_python = a->section == SECTION_STACK && text_equal(a->name, TRAIT_PYTHON);

    return text_equal(a->text, b->text) || (is_python && (text_starts(text_after(a->text, b->text), ".") ||
                                                          text_starts(text_after(b->text, a->text), ".")));
}

static void add_change(json_t *changes, const struct trait *trait, const struct trait *a, const struct trait *b)
{
    bool has_share = a && b && trait->section == SECTION_FIGURES && a->value != 0;
    double percent = has_share ? (b->value - a->value) / fabs(a->value) * 100 : NAN;

    if ((a && b && say_the_same(a, b)) || fabs(percent) < COMPARE_NOISE_PERCENT)
        return;

    json_t *change = json_pack("{ss}", "section", section_name(trait->section));
    json_put_text(change, "name", trait->name);
    json_put_text(change, "a", a ? a->text : NULL);
    json_put_text(change, "b", b ? b->text : NULL);
    json_put(change, "percent", isfinite(percent * 10) ? json_real(round(percent * 10) / 10) : json_null());
    json_array_append_new(changes, change);
}

/* A new reference: where the first of each name is. A job may have thousands of variables. */
static json_t *places_of(const struct traits *traits, enum section section)
{
    json_t *places = must_have(json_object());

    for (size_t i = traits->count; i-- > 0;)
        if (traits->items[i].section == section)
            json_object_set_new_nocheck(places, traits->items[i].name, json_integer((json_int_t)i));
    return places;
}

static void compare_section(json_t *changes, enum section section, const struct traits *a, const struct traits *b)
{
    json_auto_t *in_a = places_of(a, section);
    json_auto_t *in_b = places_of(b, section);

    for (size_t i = 0; i < a->count; i++) {
        const json_t *place = json_object_get(in_b, a->items[i].name);

        if (a->items[i].section == section)
            add_change(changes, &a->items[i], &a->items[i], place ? &b->items[json_integer_value(place)] : NULL);
    }
    for (size_t i = 0; i < b->count; i++)
        if (b->items[i].section == section && !json_object_get(in_a, b->items[i].name))
            add_change(changes, &b->items[i], NULL, &b->items[i]);
}

/* Once the files are named, that their joint digest changed is no news. */
static void drop_joint_digest(json_t *changes)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);

        if (change_is_in(change, SECTION_JOB) && text_equal(json_text_at(change, "name"), TRAIT_FILES))
            json_array_remove(changes, i);
    }
}

json_t *compare_traits(const struct traits *a, const struct traits *b)
{
    json_t *changes = must_have(json_array());

    for (enum section section = 0; section < SECTION_COUNT; section++) {
        size_t before = json_array_size(changes);

        compare_section(changes, section, a, b);
        if (section == SECTION_FILES && json_array_size(changes) > before)
            drop_joint_digest(changes);
    }
    return changes;
}

/* Null while either is not known. */
static json_t *same_at(const json_t *a, const json_t *b, const char *key)
{
    const char *one = json_text_at(a, key);
    const char *other = json_text_at(b, key);

    return one && other ? json_boolean(text_equal(one, other)) : json_null();
}

json_t *compare_records(const json_t *a, const json_t *b)
{
    cleanup_arena struct arena arena = {0};
    /* What an export takes out of one side is taken out of both, or it would show as a change. */
    bool mixed = record_is_imported(a) != record_is_imported(b);
    json_auto_t *portable_a = mixed ? record_portable(a) : NULL;
    json_auto_t *portable_b = mixed ? record_portable(b) : NULL;
    const struct traits of_a = traits_of_record(&arena, mixed ? portable_a : a);
    const struct traits of_b = traits_of_record(&arena, mixed ? portable_b : b);

    return json_pack("{so so so so so}", "a", record_summary(a), "b", record_summary(b), "same_job",
                     same_at(a, b, "job_fingerprint"), "same_compatibility", same_at(a, b, "fingerprint"), "changes",
                     compare_traits(&of_a, &of_b));
}

json_t *compare_find_baseline(const struct runs *runs, const json_t *record, struct error *err)
{
    cleanup_store struct store store = {0};
    json_auto_t *found =
        store_open(runs->home, false, &store, err) < 0 ? NULL : history_last_success(&store, record, err);

    if (found && json_array_size(found) == 0)
        error_set(err, "no run named '%s' had %s before run %s; name the two runs to compare",
                  text_or(json_text_at(record, "name"), ""), record_is_rehearsal(record) ? "been rehearsed" : "passed",
                  record_id(record));
    return json_incref(json_array_get(found, 0));
}
