#include "platform/polyaxon/progress.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/utf8.h"
#include "platform/polyaxon/polyaxon.h"

#include <string.h>

enum {
    /* Time for a registry to come back, or for someone to create a Secret. Kubernetes would try for ever. */
    STUCK_PATIENCE_MS = 10 * 60 * 1000,
    BUILT_IN_START_MS = 30 * 60 * 1000, /* `verify` is a question, and must come to an answer */
    LONGEST_MESSAGE = 1000,
};

void polyaxon_progress_begin(struct polyaxon_progress *progress, struct arena *arena, const struct launch *launch,
                             const struct observer *observer)
{
    *progress =
        (struct polyaxon_progress){.arena = arena, .launch = launch, .observer = observer, .followed_at = clock_ms()};
    if (json_text_at(launch->deployment, "url"))
        observer_note(progress->observer, "in Polyaxon at %s", json_text_at(launch->deployment, "url"));
}

/* Only the conditions since the last resumption are this attempt's. */
static void read_history(struct polyaxon_progress *progress, const json_t *conditions)
{
    struct polyaxon_status *status = &progress->status;
    bool ran = false;

    status->compiled = status->scheduled = false;
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const json_t *condition = json_array_get(conditions, i);
        const char *type = json_text_at(condition, "type");
        int64_t at = timestamp_microseconds(json_text_at(condition, "last_transition_time")).value;

        if (i == 0)
            progress->began_at = at;
        if (text_equal(type, "resuming")) {
            progress->began_at = progress->resumed_at = at;
            status->compiled = status->scheduled = ran = false;
        }
        status->compiled |= text_equal(type, "compiled") || text_equal(type, "queued") || text_equal(type, "scheduled");
        status->scheduled |=
            text_equal(type, "scheduled") || text_equal(type, "starting") || text_equal(type, "warning");
        ran |= text_equal(type, "running") || text_equal(type, "succeeded");
    }
    status->ran |= ran;
    status->compiled |= status->ran;
}

static const char *one_line(struct arena *arena, const char *text)
{
    if (!text || !*text)
        return NULL;
    return utf8_shorten(arena, utf8_printable(arena, text_replace(arena, text, "\n", " ")), LONGEST_MESSAGE);
}

bool polyaxon_progress_status(struct polyaxon_progress *progress, const json_t *statuses)
{
    cleanup_arena struct arena arena = {0};
    struct polyaxon_status *status = &progress->status;
    const json_t *conditions = json_object_get(statuses, "status_conditions");
    const json_t *last = json_array_get(conditions, json_array_size(conditions) - 1);
    const char *name = text_or(one_line(&arena, json_text_at(statuses, "status")), "unknown");
    bool explained = text_equal(json_text_at(last, "type"), name);
    const char *message = explained ? one_line(&arena, json_text_at(last, "message")) : NULL;
    bool changed = !text_equal(name, status->name);

    read_history(progress, conditions);
    if (!changed && text_equal(message, status->message))
        return false;
    status->name = arena_strdup(progress->arena, name);
    status->message = arena_strdup(progress->arena, message);
    status->reason = explained ? one_line(progress->arena, json_text_at(last, "reason")) : NULL;
    if (polyaxon_status_is_final(status))
        return changed;

    struct incident incident = polyaxon_status_incident(status);
    if (!polyaxon_status_is_stuck(status))
        progress->stuck_at = 0;
    else if (!progress->stuck_at)
        progress->stuck_at = clock_ms();
    if (!incident.cause)
        observer_note(progress->observer, "Polyaxon: %s%s%s", name, message ? ": " : "", text_or(message, ""));
    observer_tell(progress->observer, incident);
    return changed;
}

void polyaxon_progress_details(struct polyaxon_progress *progress, const json_t *run)
{
    json_t *deployment = progress->launch->deployment;
    const json_t *settings = json_object_get(run, "settings");
    json_auto_t *compiled = json_loads(text_or(json_text_at(run, "content"), ""), 0, NULL);
    const json_t *section = json_object_get(compiled, "run");
    const json_t *pod = json_object_get(section, "master") ? json_object_get(section, "master") : section;
    const char *image = json_text_at(json_object_get(pod, "container"), "image");

    if (text_equal(json_text_at(run, "pending"), "approval") && !polyaxon_status_is_final(&progress->status))
        observer_tell(progress->observer, (struct incident){
                                              .cause = "polyaxon-approval",
                                              .summary = "the run waits for approval",
                                              .detail = json_text_at(deployment, "url"),
                                              .passing = true,
                                          });
    /* A preset may have chosen it, or replaced the job's. */
    if (image && progress->status.compiled)
        json_put_text(deployment, "image", image);
    json_put_text(deployment, "status", progress->status.name);
    json_put_text(deployment, "namespace", json_text_at(settings, "namespace"));
    json_put_text(deployment, "queue", json_text_at(json_object_get(settings, "queue"), "name"));
    progress->observer->changed(progress->observer->context);
}

static void read_container(struct polyaxon_progress *progress, const json_t *container)
{
    const json_t *end = json_object_get(json_object_get(container, "state"), "terminated");
    const char *digest = strstr(text_or(json_text_at(container, "imageID"), ""), "@sha256:");

    if (digest)
        json_put_text(progress->launch->deployment, "image_digest", digest + 1);
    progress->status.out_of_memory |= text_equal(json_text_at(end, "reason"), "OOMKilled");
}

void polyaxon_progress_pods(struct polyaxon_progress *progress, json_t *pods)
{
    const char *name;
    json_t *pod;

    json_object_foreach (pods, name, pod) {
        const json_t *containers = json_object_get(json_object_get(pod, "status"), "containerStatuses");
        const char *created = json_text_at(json_object_get(pod, "metadata"), "creationTimestamp");

        /* The file may be an earlier attempt's. Kubernetes' times are whole seconds. */
        if (timestamp_parse(created).value / 1000 < progress->resumed_at / 1000 / 1000)
            continue;
        for (size_t i = 0; i < json_array_size(containers); i++)
            if (polyaxon_is_main_container(json_text_at(json_array_get(containers, i), "name")))
                read_container(progress, json_array_get(containers, i));
    }
}

void polyaxon_progress_lines(struct polyaxon_progress *progress, const struct polyaxon_lines *lines, size_t late)
{
    json_t *deployment = progress->launch->deployment;
    json_auto_t *machines = json_array();

    progress->status.ran |= lines->passed > 0;
    if (late)
        observer_note(progress->observer, "%zu line%s above came late: Polyaxon's live log had left them out", late,
                      text_plural((long long)late));
    for (int i = 0; i < lines->nodes; i++)
        if (lines->node[i].machine)
            json_array_append_new(machines, json_from_text(lines->node[i].machine));
    if (!json_array_size(machines) || json_equal(machines, json_object_get(deployment, "machines")))
        return;
    json_put(deployment, "machines", json_incref(machines));
    progress->observer->changed(progress->observer->context);
}

bool polyaxon_progress_is_overdue(struct polyaxon_progress *progress)
{
    const struct polyaxon_target *target = progress->launch->settled;
    const struct polyaxon_status *status = &progress->status;
    struct number limit = target->settings.start_timeout;

    if (!limit.known && !progress->stuck_at && progress->launch->job->kind != JOB_RUN)
        limit = number_of(BUILT_IN_START_MS);

    int64_t since = limit.known ? progress->followed_at : progress->stuck_at;
    int64_t patience = limit.known ? limit.value : STUCK_PATIENCE_MS;

    if (progress->gave_up || status->ran || polyaxon_status_is_final(status) || !since || clock_ms() - since < patience)
        return false;

    struct incident incident = polyaxon_status_incident(status);
    incident.summary =
        arena_printf(progress->arena, "the run did not start within %s: %s", format_duration(progress->arena, patience),
                     text_or(incident.summary, arena_printf(progress->arena, "its status is still %s", status->name)));
    if (!incident.cause) {
        incident.cause = "launch-failed";
        incident.fix = "See that the run is approved and that an agent serves its queue, or raise `start_timeout`.";
    }
    incident.passing = false;
    observer_tell(progress->observer, incident);
    progress->gave_up = true;
    return true;
}

bool polyaxon_progress_was_told(const struct polyaxon_progress *progress)
{
    return progress->observer->testimony(progress->observer->context) != TESTIMONY_OPEN;
}

void polyaxon_progress_end(const struct polyaxon_progress *progress, const struct polyaxon_lines *lines,
                           bool stop_requested)
{
    const struct polyaxon_status *status = &progress->status;
    const char *problem = NULL;

    if (!stop_requested && polyaxon_status_is_final(status) && !text_equal(status->name, "succeeded")) {
        const struct node_facts *nodes = progress->observer->nodes(progress->observer->context);
        struct incident incident = polyaxon_ending_incident(progress->arena, status, nodes, lines->nodes);

        if (lines->last_aside && !lines->passed)
            incident.detail = arena_printf(progress->arena, "%s (Polyaxon's own containers said last: %s)",
                                           text_or(incident.detail, status->name),
                                           text_or(one_line(progress->arena, lines->last_aside), ""));
        observer_tell(progress->observer, incident);
        problem =
            arena_printf(progress->arena, "the run failed in Polyaxon: %s", text_or(incident.detail, "no reason"));
    }
    progress->observer->ended(progress->observer->context, problem);
}
