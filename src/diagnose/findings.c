#include "diagnose/findings.h"

#include "base/json.h"
#include "base/redact.h"
#include "base/utf8.h"

enum { MOST_EVIDENCE = 12, LONGEST_LINE = 600 };

static const char *const severity_names[] = {
    [SEVERITY_ERROR] = "error", [SEVERITY_WARNING] = "warning", [SEVERITY_NOTE] = "note"};

static const char *const verdict_names[] = {
    [VERDICT_UNKNOWN] = "unknown", [VERDICT_PASS] = "pass", [VERDICT_REHEARSED] = "rehearsed", [VERDICT_FAIL] = "fail"};

/* Findings quote logs and file names, and end up on terminals, in records and in bug reports. */
static const char *harmless(struct arena *arena, const char *text)
{
    return utf8_shorten(arena, redact_credentials(arena, utf8_printable(arena, text)), LONGEST_LINE);
}

/* Where the list says this; else a new, empty place at its end. */
static struct finding **place_of(struct findings *findings, const char *cause, const char *summary)
{
    for (size_t i = 0; i < findings->count; i++)
        if (text_equal(findings->items[i]->cause, cause) && text_equal(findings->items[i]->summary, summary))
            return &findings->items[i];

    struct finding **place = ARENA_APPEND(findings->arena, findings->items, findings->count);
    *place = NULL;
    return place;
}

struct finding *findings_add(struct findings *findings, const char *cause, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *summary = harmless(findings->arena, arena_vprintf(findings->arena, format, arguments));
    va_end(arguments);

    struct finding **place = place_of(findings, cause, summary);
    if (*place && !(*place)->overruled)
        return *place;

    struct finding *finding = ARENA_NEW(findings->arena, struct finding);
    *finding = (struct finding){
        .arena = findings->arena,
        .cause = cause,
        .severity = TEXT_LOOKUP(severity_names, catalog_cause(findings->catalog, cause, "severity"), SEVERITY_ERROR),
        .summary = summary,
        .fix = catalog_fix(findings->catalog, cause, findings->places),
    };
    *place = finding;
    return finding;
}

void finding_cite(struct finding *finding, const char *format, ...)
{
    va_list arguments;

    if (finding->evidence.count > MOST_EVIDENCE)
        return;
    va_start(arguments, format);
    const char *line = harmless(finding->arena, arena_vprintf(finding->arena, format, arguments));
    va_end(arguments);

    if (!strings_contain(&finding->evidence, line))
        strings_add(finding->arena, &finding->evidence, finding->evidence.count < MOST_EVIDENCE ? line : "and more");
}

void finding_cite_all(struct finding *finding, const struct strings *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        finding_cite(finding, "%s", lines->items[i]);
}

struct finding *as_warning(struct finding *finding, const char *fix)
{
    finding->severity = SEVERITY_WARNING;
    finding->fix = text_or(fix, finding->fix);
    return finding;
}

void findings_include(struct findings *findings, const struct finding *finding)
{
    struct finding **place = place_of(findings, finding->cause, finding->summary);

    /* A copy, so that what is cited later goes into this list's arena alone. */
    if (!*place || (*place)->overruled) {
        *place = ARENA_NEW(findings->arena, struct finding);
        **place = *finding;
        (*place)->arena = findings->arena;
        (*place)->evidence = (struct strings){0};
    }
    finding_cite_all(*place, &finding->evidence);
}

void findings_extend(struct findings *findings, const struct findings *more)
{
    for (size_t i = 0; i < more->count; i++)
        findings_include(findings, more->items[i]);
}

void findings_soften(struct findings *findings, size_t spared)
{
    size_t errors = 0;

    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i]->severity == SEVERITY_ERROR && ++errors > spared)
            findings->items[i]->severity = SEVERITY_WARNING;
}

bool findings_overrule(struct findings *findings)
{
    bool any = false;

    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = findings->items[i];

        if (finding->severity != SEVERITY_ERROR)
            continue;
        finding->severity = SEVERITY_WARNING;
        finding->overruled = any = true;
        finding_cite(finding, "this is an error, which --force overruled");
    }
    return any;
}

const struct finding *findings_first_error(const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i]->severity == SEVERITY_ERROR)
            return findings->items[i];
    return NULL;
}

static json_t *finding_to_json(const struct finding *finding)
{
    json_t *object = json_pack(
        "{so ss so so so so}", "cause", json_from_text(finding->cause), "severity", severity_names[finding->severity],
        "summary", json_from_text(finding->summary), "evidence", json_from_strings(&finding->evidence), "fix",
        json_from_text(text_or(finding->fix, "")), "doc", json_sprintf("docs/causes.md#%s", finding->cause));

    if (finding->check)
        json_put_text(object, "check", finding->check);
    return object;
}

json_t *findings_to_json(const struct findings *findings)
{
    json_t *list = must_have(json_array());

    for (enum severity severity = SEVERITY_ERROR; severity <= SEVERITY_NOTE; severity++)
        for (size_t i = 0; i < findings->count; i++)
            if (findings->items[i]->severity == severity)
                json_array_append_new(list, finding_to_json(findings->items[i]));
    return list;
}

void findings_from_json(struct findings *findings, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *saved = json_array_get(list, i);
        const char *cause = text_or(json_copy_text_at(findings->arena, saved, "cause"), "");
        struct finding *finding = findings_add(findings, cause, "%s", text_or(json_text_at(saved, "summary"), ""));

        finding->severity = TEXT_LOOKUP(severity_names, json_text_at(saved, "severity"), SEVERITY_NOTE);
        finding->evidence = json_to_strings(findings->arena, json_object_get(saved, "evidence"));
        finding->fix = json_copy_text_at(findings->arena, saved, "fix");
        finding->check = json_copy_text_at(findings->arena, saved, "check");
    }
}

const char *verdict_name(enum verdict verdict)
{
    return verdict_names[verdict];
}

enum verdict verdict_from_name(const char *name)
{
    return TEXT_LOOKUP(verdict_names, name, VERDICT_UNKNOWN);
}
