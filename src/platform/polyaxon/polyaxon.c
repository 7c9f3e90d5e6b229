#include "platform/polyaxon/polyaxon.h"

#include "base/json.h"
#include "base/utf8.h"
#include "base/yaml_write.h"
#include "platform/polyaxon/artifacts.h"

enum { CONCLUDE_TIMEOUT_MS = 10 * 1000 };

/* The workload's command is packed with the probe's plan, so a comment shows it. */
static const char *render(struct arena *arena, const struct launch *launch, const struct attempt *attempt)
{
    const struct polyaxon_target *target = launch->settled;
    struct strings command = launch_command(arena, launch);
    struct error err;
    json_auto_t *operation = polyaxon_operation(launch, attempt, &err);
    const char *heading = arena_printf(arena, "polyaxon run -p %s -f THIS-FILE", target->project);

    if (!operation)
        heading = err.message;
    else if (command.count)
        heading =
            arena_printf(arena, "%s\nAfter its checks, the probe starts: %s", heading, shell_join(arena, &command));
    /* YAML ends a comment at more characters than a line feed. */
    heading = text_replace(arena, utf8_printable(arena, heading), "\n", "\n# ");
    heading = text_replace(arena, text_replace(arena, heading, "\u2028", "\\u2028"), "\u2029", "\\u2029");
    return arena_printf(arena, "# %s\n%s", heading, operation ? yaml_from_json(arena, operation) : "");
}

static const char *root_cause(const json_t *record)
{
    const json_t *first = json_array_get(json_object_get(record, "findings"), 0);

    return text_equal(json_text_at(first, "severity"), "error") ? json_text_at(first, "cause") : NULL;
}

static int conclude(const struct trace *trace, const json_t *record, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_polyaxon_client struct polyaxon_client client = {0};
    json_t *outputs = json_pick(record, (const char *[]){"verdict", "fingerprint", "job_fingerprint", NULL});
    json_auto_t *body = json_pack("{so sb}", "outputs", outputs, "merge", true);

    if (!json_text_at(trace->deployment, "run"))
        return 0;
    if (polyaxon_open_trace(&arena, trace, &client, err) < 0)
        return -1;
    json_put_text(outputs, "cause", root_cause(record));
    json_put_text(outputs, "rocready_run", trace->id);

    struct http_request request = polyaxon_run_request(&arena, &client, "PATCH", "");
    request.json = body;
    return polyaxon_call_within(&client, request, CONCLUDE_TIMEOUT_MS, err);
}

const struct platform polyaxon_platform = {
    .name = "polyaxon",
    .adopts = true,
    .survey = polyaxon_survey,
    .render = render,
    .submit = polyaxon_submit,
    .follow = polyaxon_follow,
    .stop = polyaxon_stop,
    .conclude = conclude,
    .fetch = polyaxon_fetch,
    .remove = polyaxon_remove,
};
