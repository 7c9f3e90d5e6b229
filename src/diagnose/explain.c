#include "diagnose/explain.h"

#include "diagnose/log_clues.h"
#include "diagnose/readings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define NOT_THE_GPUS "workload-failed"

/* What is likeliest to be the root cause comes first. Of two that stand alike, it is the earlier. */
enum standing {
    CERTAIN,
    GUESSED,
    PLAIN,    /* the workload's own exception, or what follows from any failure: whichever came first */
    OUTLIVED, /* the workload went on afterwards, but did not finish */
    BARE,     /* it says only that something failed */
    SURVIVED,
    NO_FAILURE,
};

struct ranked {
    const struct reading *reading;
    enum standing standing;
};

static bool was_survived(const struct catalog *catalog, const struct sightings *seen, const struct reading *reading)
{
    const struct sighting *sighting = reading->sighting;
    const struct sighting *finished = sightings_find(seen, FINISHED);

    if (!sighting->outlived)
        return false;
    return sighting->kind == SIGN_SEQUEL || (finished && finished->last_order > sighting->order) ||
           (!sighting->raised && catalog_cause(catalog, reading->cause, "survivable"));
}

static enum standing standing_of(const struct catalog *catalog, const struct sightings *seen,
                                 const struct reading *reading)
{
    const struct sighting *sighting = reading->sighting;
    bool own = text_equal(reading->cause, NOT_THE_GPUS);

    if (!sign_is_failure(sighting->kind))
        return NO_FAILURE;
    if (was_survived(catalog, seen, reading))
        return SURVIVED;
    if (own && (sighting->outlived || sighting->kind == SIGN_SEQUEL))
        return BARE;
    if (sighting->outlived)
        return OUTLIVED;
    if (own || sighting->kind == SIGN_SEQUEL)
        return PLAIN;
    return sighting->kind == SIGN_SYMPTOM && reading->check ? GUESSED : CERTAIN;
}

static int compare_ranked(const void *one, const void *other)
{
    const struct ranked *a = one;
    const struct ranked *b = other;

    if (a->standing != b->standing)
        return a->standing < b->standing ? -1 : 1;
    return (a->reading->sighting->order > b->reading->sighting->order) -
           (a->reading->sighting->order < b->reading->sighting->order);
}

/* Ends with an entry that has no reading. */
static struct ranked *rank_readings(const struct catalog *catalog, const struct sightings *seen,
                                    const struct readings *readings)
{
    struct ranked *ranked = arena_alloc(seen->arena, readings->count + 1, sizeof *ranked);
    size_t count = 0;

    for (size_t i = 0; i < readings->count; i++) {
        const struct reading *reading = &readings->items[i];

        if (reading->cause && (reading->summary || catalog_cause(catalog, reading->cause, "meaning")))
            ranked[count++] = (struct ranked){reading, standing_of(catalog, seen, reading)};
    }
    qsort(ranked, count, sizeof *ranked, compare_ranked);
    return ranked;
}

static void cite_sighting(struct finding *finding, const struct sighting *sighting)
{
    const char *place = text_or(sighting->origin, arena_printf(finding->arena, "line %lld", (long long)sighting->line));

    if (sighting->rank.known)
        place = arena_printf(finding->arena, "%s, rank %lld", place, (long long)sighting->rank.value);
    if (sighting->rank_count > 1)
        place = arena_printf(finding->arena, "%s (first of %lld ranks)", place, (long long)sighting->rank_count);
    else if (sighting->count > 2 && sighting->kind != SIGN_EXCEPTION)
        place = arena_printf(finding->arena, "%s (one of %lld)", place, (long long)sighting->count);
    if (*sighting->text)
        finding_cite(finding, "%s: %s", place, sighting->text);
}

static void cite_reading(struct finding *finding, const struct reading *reading)
{
    cite_sighting(finding, reading->sighting);
    for (size_t i = 0; i < reading->ground_count; i++)
        if (!text_equal(reading->grounds[i]->text, reading->sighting->text))
            cite_sighting(finding, reading->grounds[i]);
    if (reading->proof)
        finding_cite_all(finding, &reading->proof->evidence);
}

/* A cause's meaning is a sentence, and a summary is a clause. Names such as PyTorch and RCCL keep their capital. */
static const char *as_clause(struct arena *arena, const char *sentence)
{
    char *clause = arena_copy(arena, sentence, strlen(sentence) - text_ends(sentence, "."));
    size_t rest = strspn(clause + 1, "abcdefghijklmnopqrstuvwxyz");

    if (clause[1 + rest] == ' ')
        *clause = (char)tolower((unsigned char)*clause);
    return clause;
}

/* One finding, on the word of every reading that has this one's cause. */
static struct finding *report_cause(const struct ranked *first, enum severity severity, struct findings *out)
{
    const struct reading *reading = first->reading;
    const char *meaning = catalog_cause(out->catalog, reading->cause, "meaning");
    struct finding *finding =
        findings_add(out, reading->cause, "%s", reading->summary ? reading->summary : as_clause(out->arena, meaning));

    finding->severity = severity;
    finding->fix = text_or(reading->fix, finding->fix);
    finding->check = reading->check;
    cite_reading(finding, reading);
    for (const struct ranked *other = first + 1; severity == SEVERITY_ERROR && other->reading; other++)
        if (other->standing <= GUESSED && text_equal(other->reading->cause, reading->cause))
            cite_reading(finding, other->reading);
    return finding;
}

static void cite_machine(struct finding *cause, const struct findings *known)
{
    for (size_t i = 0; known && i < known->count; i++)
        if (known->items[i]->severity == SEVERITY_WARNING && text_equal(known->items[i]->cause, cause->cause))
            finding_cite(cause, "the machine: %s", known->items[i]->summary);
}

static bool came_before(const struct ranked *first, const struct ranked *one)
{
    for (; first < one; first++)
        if (text_equal(first->reading->cause, one->reading->cause))
            return true;
    return false;
}

static const struct ranked *weigh(const struct signs *signs, struct sightings *seen, const struct log_context *context,
                                  struct findings *out)
{
    for (size_t i = 0; context->findings && i < context->findings->count; i++)
        if (context->findings->items[i]->severity != SEVERITY_NOTE)
            sightings_assume(seen, context->findings->items[i]->cause, context->findings->items[i]->summary);
    if (context->machine_was_read && !findings_first_error(context->findings))
        sightings_assume(seen, "machine", NULL);
    if (context->checks_passed)
        sightings_assume(seen, "checks-passed", NULL);
    if (context->rehearsal)
        sightings_assume(seen, "rehearsal", NULL);
    out->places = infer_clues(out->catalog, context->places, seen);

    struct readings readings = read_sightings(&signs->readings, seen, context->findings);
    return rank_readings(out->catalog, seen, &readings);
}

void diagnose_log(const struct signs *signs, struct sightings *seen, const struct log_context *context,
                  struct findings *out)
{
    const struct ranked *root = weigh(signs, seen, context, out);
    bool failed = root->reading && root->standing < SURVIVED;

    if (failed && text_equal(root->reading->cause, NOT_THE_GPUS)) {
        report_cause(root, SEVERITY_NOTE, out);
        return;
    }
    for (const struct ranked *one = root; one->reading; one++) {
        const char *cause = one->reading->cause;

        if (one == root && failed)
            cite_machine(report_cause(one, SEVERITY_ERROR, out), context->findings);
        else if (!failed && one->reading->sighting->kind == SIGN_HARMLESS)
            report_cause(one, SEVERITY_NOTE, out);
        else if ((!failed || one->standing == CERTAIN) && !came_before(root, one) && !text_equal(cause, NOT_THE_GPUS))
            report_cause(one, SEVERITY_WARNING, out);
    }
}

void diagnose_kernel_log(const char *text, struct findings *out)
{
    struct error err;
    struct signs *signs = signs_load(out->arena, out->catalog, &err);

    if (!signs) {
        findings_add(out, "not-checked", "the kernel log was not checked: %s", err.message);
        return;
    }

    struct log_reader *reader = log_reader_new(out->arena, signs, 0);
    log_reader_add(reader, "kernel log", text);

    const struct ranked *root =
        weigh(signs, log_reader_sightings(reader), &(struct log_context){.places = out->places}, out);
    for (const struct ranked *one = root; one->reading && one->standing <= GUESSED; one++)
        if (!came_before(root, one))
            report_cause(one, SEVERITY_ERROR, out);
}

void diagnose_recorded(const struct signs *signs, struct sightings *seen, const struct log_context *context,
                       const struct findings *recorded, struct findings *out)
{
    const struct finding *root = findings_first_error(recorded);
    const char *own_topic = catalog_cause(out->catalog, NOT_THE_GPUS, "topic");

    if (!root || text_equal(root->cause, NOT_THE_GPUS)) {
        diagnose_log(signs, seen, context, out);
        if (!root || findings_first_error(out) || (out->count && text_equal(out->items[0]->cause, NOT_THE_GPUS)))
            return;
        out->count = 0;
        out->items = NULL;
    }
    for (size_t i = 0; i < recorded->count; i++)
        if (text_equal(catalog_cause(out->catalog, recorded->items[i]->cause, "topic"), own_topic))
            recorded->items[i]->severity = SEVERITY_NOTE;
    findings_extend(out, recorded);
}
