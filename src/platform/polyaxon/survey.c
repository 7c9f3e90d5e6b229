/* What is settled before a launch: the project, presets, secrets and image, and what the server will make of them. */
#include "platform/polyaxon/polyaxon.h"

#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "job/recipe_secrets.h"
#include "platform/image_choice.h"
#include "platform/parcel.h"
#include "platform/pod.h"
#include "platform/registry.h"

/* How long a node holds its GPUs for one that is still pulling the image. */
enum { SLOWEST_PULL_MS = 3600 * 1000 };

#define DEFAULT_OWNER "default"
#define DEFAULT_PROJECT "rocready"
#define STORE_PREFIX "polyaxon:"

/* Kubernetes holds an object of 1.5 MiB, and a pytorchjob has the parcel twice, in base64. */
enum { LARGEST_INLINE_PARCEL = 256 * KIB };

struct survey {
    struct arena *arena;
    struct launch *launch;
    struct facts *facts;
    struct polyaxon_target *target;
};

static void report(const struct survey *survey, struct incident incident)
{
    facts_add_incident(survey->arena, survey->facts, &incident);
}

/* An error about a key of the section, at its line. */
static int refuse(const struct job *job, const char *key, struct error *err)
{
    const struct node_entry *entry = job->polyaxon ? node_find(job->polyaxon, key) : NULL;

    if (entry && job->file)
        return fail_context(err, "%s:%d: %s", path_name(job->file), entry->line, key);
    return fail_context(err, "Polyaxon's %s", key);
}

/* The CLI takes NAME, OWNER/NAME and OWNER/TEAM/NAME, with dots or slashes. The API has no use for the team. */
static int choose_project(const struct survey *survey, struct error *err)
{
    struct arena *arena = survey->arena;
    struct polyaxon_target *target = survey->target;
    const char *recorded = json_text_at(survey->launch->deployment, "project");
    const char *given =
        text_or(recorded, text_or(target->settings.project, text_or(target->login.project, DEFAULT_PROJECT)));
    struct strings parts = text_split(arena, text_replace(arena, given, ".", "/"), '/');
    struct strings own = text_split(arena, text_or(target->login.organization, DEFAULT_OWNER), '/');
    const char *owner = parts.count > 1 ? parts.items[0] : own.items[0];
    const char *name = parts.items[parts.count - 1];

    target->project = arena_printf(arena, "%s/%s", owner, name);
    if (parts.count <= 3 && polyaxon_is_name(owner) && polyaxon_is_name(name))
        return 0;
    error_set(err, "'%s' is not NAME or OWNER/NAME, in letters, digits, - and _", given);
    return refuse(survey->launch->job, "project", err);
}

static int check_names(const struct job *job, const char *key, const struct strings *names, struct error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        if (polyaxon_is_name(names->items[i]))
            continue;
        error_set(err, "'%s' is not a name of letters, digits, - and _", names->items[i]);
        return refuse(job, key, err);
    }
    return 0;
}

static int read_presets(const struct survey *survey, struct error *err)
{
    struct arena *arena = survey->arena;
    struct polyaxon_target *target = survey->target;
    const struct job *job = survey->launch->job;

    for (size_t i = 0; i < target->settings.presets.count; i++) {
        const char *name = target->settings.presets.items[i];

        if (!text_ends(name, ".yaml") && !text_ends(name, ".yml") && !text_ends(name, ".json"))
            strings_add(arena, &target->named_presets, name);
        else if (preset_files_add(arena, &target->preset_files, job->folder, name, err) < 0)
            return refuse(job, "presets", err);
    }

    json_auto_t *said = presets_of_operation(&target->preset_files);
    target->settings.queue = text_or(target->settings.queue, json_copy_text_at(arena, said, "queue"));
    return check_names(job, "presets", &target->named_presets, err);
}

/* The record's `outputs` name the store as polyaxon:OWNER/PROJECT/TAG, which is all that --resume is told. */
static int choose_outputs(const struct survey *survey, struct error *err)
{
    struct arena *arena = survey->arena;
    struct launch *launch = survey->launch;
    struct polyaxon_target *target = survey->target;
    const char *place = launch->resumed_from ? launch->outputs : launch->job->outputs;
    struct strings parts = text_split(arena, launch->resumed_from ? text_after(place, STORE_PREFIX) : NULL, '/');
    struct claim claim;

    target->tag = arena_printf(arena, "rocready-%s", launch->id);
    if (parts.count == 3) {
        target->project = arena_printf(arena, "%s/%s", parts.items[0], parts.items[1]);
        target->tag = parts.items[2];
    } else if (place && pod_is_claim(place)) {
        target->claim = launch->outputs = place;
        launch->output_path = POD_OUTPUTS;
        return pod_parse_claim(arena, place, &claim, err);
    } else if (place) {
        strings_add(arena, &survey->facts->ignored,
                    "`outputs` names a folder, but here they are the run's artifacts; `rocready fetch` brings them");
    }
    launch->outputs = arena_printf(arena, STORE_PREFIX "%s/%s", target->project, target->tag);
    launch->output_path = POLYAXON_OUTPUTS_PATH;
    return 0;
}

const char *polyaxon_sent_secret(const struct job *job, const char *name)
{
    return job->had_swift ? NULL : recipe_secret(job, name);
}

/* Whoever can see a run can read its operation, so no other secret's value is put there. */
static void check_secrets(const struct survey *survey)
{
    struct arena *arena = survey->arena;
    const struct job *job = survey->launch->job;
    const struct polyaxon_settings *settings = &survey->target->settings;
    struct strings unsent = {0};
    bool given = false;

    for (size_t i = 0; i < job->secrets.count; i++) {
        const char *name = job->secrets.items[i];

        if (polyaxon_sent_secret(job, name)) {
            strings_add(arena, &survey->facts->ignored,
                        arena_printf(
                            arena, "Polyaxon shows %s to all who can see the run, like the rest of the command", name));
            continue;
        }
        strings_add(arena, &unsent, name);
        given |= env_get(&job->inline_secrets, name) != NULL;
    }
    survey->facts->missing_secrets = (struct strings){0};
    if (unsent.count && !settings->secret && !settings->connections.count)
        strings_add(arena, &survey->facts->unsupported,
                    arena_printf(arena,
                                 "Polyaxon would show %s to all who can see the run; name the Kubernetes Secret that "
                                 "has it in `polyaxon.secret`, or a connection in `polyaxon.connections`",
                                 strings_join(arena, &unsent, ", ")));
    else if (given)
        strings_add(arena, &survey->facts->ignored,
                    "secrets come from the cluster, so the values that were given as variables are not sent");
    if (job->registry.password_env && !job->registry.pull_secret)
        strings_add(arena, &survey->facts->unsupported,
                    "Polyaxon cannot be given a registry's password; name a Secret in `registry.pull_secret`");
}

static void report_refusal(const struct survey *survey, const struct http_answer *answer, const struct error *why)
{
    const struct polyaxon_login *login = &survey->target->login;
    bool denied = answer->status == 401 || answer->status == 403;
    const char *whom = login->authorization ? "refuses the token" : "wants a token, and there is none";

    report(survey, (struct incident){
                       .cause = denied ? "polyaxon-refused" : "polyaxon-unreachable",
                       .summary = arena_printf(survey->arena, "Polyaxon at %s %s", login->host,
                                               denied ? whom : "cannot be reached"),
                       .detail = why->message,
                   });
}

/* The community edition accepts both without a word. */
static void report_what_is_ignored(const struct survey *survey)
{
    struct arena *arena = survey->arena;
    struct polyaxon_target *target = survey->target;

    if (target->settings.queue)
        report(survey, (struct incident){
                           .cause = "polyaxon-ignored",
                           .summary = arena_printf(arena, "the community edition will ignore the queue %s",
                                                   target->settings.queue),
                       });
    for (size_t i = 0; i < target->named_presets.count; i++)
        report(survey, (struct incident){
                           .cause = "polyaxon-ignored",
                           .summary = arena_printf(arena, "the community edition will ignore the preset %s",
                                                   target->named_presets.items[i]),
                           .detail = "so rocready settles the image and placement, as for a job without it",
                       });
    target->ignores_presets = true;
}

/* Returns false if the server cannot be used, which it has reported. */
static bool ask_about_project(const struct survey *survey, struct polyaxon_client *client)
{
    struct arena *arena = survey->arena;
    struct polyaxon_target *target = survey->target;
    json_auto_t *installation = NULL;
    struct http_answer answer;
    struct error why;

    if (polyaxon_call(client, polyaxon_request(arena, client, NULL, "installation"), &answer, &installation, &why) <
        0) {
        report_refusal(survey, &answer, &why);
        return false;
    }
    json_put_text(survey->launch->deployment, "edition", json_text_at(installation, "dist"));
    json_put_text(survey->launch->deployment, "version", json_text_at(installation, "version"));
    if (text_equal(json_text_at(installation, "dist"), "ce"))
        report_what_is_ignored(survey);

    if (polyaxon_call(client, polyaxon_request(arena, client, NULL, target->project), &answer, NULL, &why) == 0)
        return true;
    if (answer.status != 404)
        report_refusal(survey, &answer, &why);
    else if (!target->settings.project && !target->login.project)
        target->project_is_new = true;
    else
        report(survey, (struct incident){
                           .cause = "polyaxon-refused",
                           .summary = arena_printf(arena, "Polyaxon at %s has no project %s", target->login.host,
                                                   target->project),
                           .fix = arena_printf(arena, "Correct its name, or run `polyaxon project create --name %s`.",
                                               target->project),
                       });
    return false;
}

static int find_resumed(const struct survey *survey, struct polyaxon_client *client, struct error *err)
{
    json_auto_t *run = polyaxon_find_run(client, survey->target->tag, err);
    const char *kind = json_text_at(run, "runtime");

    if (!run)
        return fail_context(err, "cannot look for run %s in Polyaxon", survey->launch->resumed_from);
    survey->facts->nothing_to_resume = json_is_null(run);
    if (json_is_null(run))
        return 0;
    if (kind && !text_equal(kind, polyaxon_kind(survey->launch)))
        return fail(err,
                    "Polyaxon cannot resume a %s as a %s; to change between one node and several, keep the outputs "
                    "on a pvc:",
                    kind, polyaxon_kind(survey->launch));
    survey->target->resumes = client->uuid;
    return 0;
}

static int ask_server(const struct survey *survey, struct error *err)
{
    cleanup_polyaxon_client struct polyaxon_client client = {0};
    const struct polyaxon_target *target = survey->target;

    if (polyaxon_open(survey->arena, &target->login, target->project, &client, err) < 0)
        return -1;
    if (!ask_about_project(survey, &client) || !survey->launch->resumed_from || target->claim)
        return 0;
    return find_resumed(survey, &client, err);
}

static bool file_has_image(const struct polyaxon_target *target, const char *role)
{
    json_auto_t *pod = presets_of_pod(&target->preset_files, role);

    return json_text_at(json_object_get(pod, "container"), "image");
}

static int choose_image(const struct survey *survey, struct error *err)
{
    struct polyaxon_target *target = survey->target;
    const struct job *job = survey->launch->job;
    bool in_files = file_has_image(target, "master") && (job_nodes(job) == 1 || file_has_image(target, "worker"));

    if (!job->image && (in_files || (target->named_presets.count && !target->ignores_presets)))
        return 0;
    if (image_choose(survey->arena, survey->launch, (struct image_wish){0}, survey->facts, err) < 0)
        return -1;
    target->image = survey->facts->image.given;
    return 0;
}

static int weigh_parcel(const struct survey *survey, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct parcel parcel;

    if (parcel_surely_fits(survey->launch, LARGEST_INLINE_PARCEL))
        return 0;
    if (parcel_pack(&arena, survey->launch, NULL, &parcel, err) < 0)
        return -1;
    survey->target->uploads = parcel.size + PARCEL_PLAN_ROOM > LARGEST_INLINE_PARCEL;
    if (survey->target->uploads && survey->launch->dry_run)
        strings_add(survey->arena, &survey->facts->ignored,
                    "the job's files are too large for a Polyaxonfile: `rocready run` uploads them beside it, and "
                    "`polyaxon run` would not");
    return 0;
}

int polyaxon_survey(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err)
{
    struct polyaxon_target *target = ARENA_NEW(arena, struct polyaxon_target);
    const struct survey survey = {arena, launch, facts, target};
    const struct job *job = launch->job;

    launch_elsewhere(arena, launch);
    launch->settled = target;
    if (polyaxon_settings_read(arena, job, &target->settings, err) < 0)
        return -1;

    struct strings queue = text_split(arena, target->settings.queue, '/');
    if (check_names(job, "queue", &queue, err) < 0 ||
        polyaxon_login_read(arena, launch->env, job->folder, &target->login, err) < 0 ||
        check_names(job, "connections", &target->settings.connections, err) < 0 || choose_project(&survey, err) < 0 ||
        read_presets(&survey, err) < 0 || choose_outputs(&survey, err) < 0 || weigh_parcel(&survey, err) < 0 ||
        (!launch->dry_run && ask_server(&survey, err) < 0) || choose_image(&survey, err) < 0)
        return -1;
    check_secrets(&survey);
    registry_settle_entry_point(arena, launch, launch->job->image, facts);
    launch->hosting.stagger_ms = SLOWEST_PULL_MS;
    json_put_text(launch->deployment, "image", target->image);

    /* Built once now, so that what is wrong with it is bad input rather than a failed run. */
    json_auto_t *operation = polyaxon_operation(launch, NULL, err);
    return operation ? 0 : -1;
}
