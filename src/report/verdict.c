#include "report/verdict.h"

#include "base/json.h"
#include "diagnose/findings.h"

static const struct {
    enum style style;
    int exit_status;
} verdicts[] = {
    [VERDICT_PASS] = {STYLE_GREEN, 0},
    [VERDICT_REHEARSED] = {STYLE_BOLD, 0},
    [VERDICT_FAIL] = {STYLE_RED, 1},
    [VERDICT_UNKNOWN] = {STYLE_YELLOW, 2},
};

enum style verdict_style(const json_t *judged)
{
    return verdicts[verdict_from_name(json_text_at(judged, "verdict"))].style;
}

int verdict_exit_status(const json_t *judged)
{
    return verdicts[verdict_from_name(json_text_at(judged, "verdict"))].exit_status;
}

static void report_finding(const struct printer *printer, const json_t *finding)
{
    cleanup_arena struct arena arena = {0};
    const char *severity = text_or(json_text_at(finding, "severity"), "note");
    struct strings evidence = json_to_strings(&arena, json_object_get(finding, "evidence"));
    const char *fix = json_text_at(finding, "fix");
    enum style style = text_equal(severity, "warning") ? STYLE_YELLOW : STYLE_BOLD;

    print_labelled(printer, text_equal(severity, "error") ? STYLE_RED : style, arena_printf(&arena, "%s: ", severity),
                   arena_printf(&arena, "%s [%s]", text_or(json_text_at(finding, "summary"), ""),
                                text_or(json_text_at(finding, "cause"), "")));
    for (size_t i = 0; i < evidence.count; i++)
        print_labelled(printer, STYLE_DIM, "  - ", evidence.items[i]);
    if (fix && *fix)
        print_labelled(printer, STYLE_BOLD, "  fix: ", fix);
    print_labelled(printer, STYLE_BOLD, "  to be sure: ", json_text_at(finding, "check"));
}

void report_findings(const struct printer *printer, const json_t *judged)
{
    const json_t *findings = json_object_get(judged, "findings");

    for (size_t i = 0; i < json_array_size(findings); i++)
        report_finding(printer, json_array_get(findings, i));
}

void report_verdict(const struct printer *printer, const json_t *judged, const char *meaning)
{
    report_findings(printer, judged);
    print_text(printer, STYLE_PLAIN, "verdict: ");
    print_text(printer, verdict_style(judged), "%s", text_or(json_text_at(judged, "verdict"), "unknown"));
    if (meaning)
        print_text(printer, STYLE_PLAIN, " (%s)", meaning);
    print_text(printer, STYLE_PLAIN, "\n");
}

void report_explanation(const struct printer *printer, const json_t *explained)
{
    const json_t *first = json_array_get(json_object_get(explained, "findings"), 0);

    report_findings(printer, explained);
    if (text_equal(json_text_at(first, "severity"), "error"))
        print_text(printer, STYLE_DIM, "more: rocready explain --cause %s\n",
                   text_or(json_text_at(first, "cause"), ""));
    else if (!text_equal(json_text_at(first, "cause"), "workload-failed"))
        print_text(printer, STYLE_PLAIN,
                   "The log shows no failure of the GPUs or their software that rocready knows.\n");
}
