#include "platform/salad/salad.h"

#include "base/json.h"
#include "platform/salad/classes.h"
#include "platform/salad/life.h"
#include "platform/salad/orphans.h"

static const char *render(struct arena *arena, const struct launch *launch, const struct attempt *attempt)
{
    struct error err;
    json_auto_t *body = salad_group_body(launch, attempt, salad_group_name(arena, launch, attempt->number, 0), &err);

    return body ? arena_printf(arena, "%s\n", json_to_text(arena, body, JSON_INDENT(2))) : "";
}

static int allocations(UNUSED struct arena *arena, const struct launch *launch, struct allocations *out,
                       UNUSED struct error *err)
{
    *out = (struct allocations){
        .unlisted = "SaladCloud does not list its machines; `rocready qualify` tries some of them",
        .classes = ((const struct salad_plan *)launch->settled)->account.settings.gpu_classes,
        .exclusive = true,
        .reallocates = true,
    };
    return 0;
}

static int fetch(const struct trace *trace, UNUSED const char *folder, UNUSED struct copy_totals *totals,
                 struct error *err)
{
    return fail(err, "run %s was on SaladCloud, which has no store for outputs; only its log is kept", trace->id);
}

const struct platform salad_platform = {
    .name = "salad",
    .keeps = true,
    .survey = salad_survey,
    .render = render,
    .submit = salad_submit,
    .follow = salad_follow,
    .stop = salad_stop,
    .gpus = salad_gpus,
    .allocations = allocations,
    .fetch = fetch,
    .remove = salad_remove,
    .sweep = salad_sweep,
};
