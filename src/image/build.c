#include "image/build.h"

#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "base/redact.h"
#include "diagnose/containers.h"
#include "diagnose/rules.h"
#include "image/containerfile.h"
#include "job/model.h"
#include "job/recipe.h"
#include "platform/image_choice.h"
#include "platform/swift.h"

#include <string.h>

struct building {
    struct arena *arena;
    struct visit *visit;
    const struct build_order *order;
    struct launch launch; /* of the job itself, for its Containerfile */
    struct image_name tag;
    const char *name;
    struct strings secrets; /* pip's, with their values */
    struct additions added; /* to a recipe, in its entry point */
    struct image built;
    bool judged; /* its GPU code was found, and held to the targets */
    json_t *answer;
};

static const char *default_tag(struct arena *arena, const struct launch *launch)
{
    const char *name = text_slug(arena, launch->job->name, 100);
    return arena_printf(arena, "localhost/%s:%.12s", *name ? name : "job", launch->contents->fingerprint);
}

/* The containers that look into the images need nothing of the job but its image and its engine. */
static const struct job *looking_job(struct arena *arena, const struct job *job)
{
    struct job *looking = ARENA_NEW(arena, struct job);

    *looking = (struct job){.kind = JOB_VERIFY,
                            .source = job->source,
                            .folder = job->folder,
                            .workdir = job->workdir,
                            .program = job->command.count ? job->command.items[0] : NULL,
                            .image = job->image,
                            .registry = job->registry,
                            .gpu_model = job->gpu_model,
                            .env = job->env,
                            .docker = job->docker,
                            .had_swift = recipe_wants_image(job)};
    return looking;
}

static void read_secrets(struct building *building)
{
    const struct job *job = building->order->job;
    struct strings names = containerfile_secrets(building->arena, job);

    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        const char *value = text_or(env_get(&job->env, name), job_secret(job, building->visit->launch.env, name));

        if (value)
            env_set(building->arena, &building->secrets, name, value);
        else
            strings_add(building->arena, &building->visit->facts.missing_secrets, name);
    }
}

/* For the GPUs that the image is for, whatever this machine's firmware. The job's own values of these are built in. */
static int settle_recipe(struct building *building, struct error *err)
{
    struct visit *visit = building->visit;
    struct facts facts = {.job = building->order->job, .image = visit->facts.image};

    if (!facts.job->recipe)
        return 0;
    if (swift_read_tables(building->arena, visit->launch.catalog, &facts.swift_tables, err) < 0 ||
        job_model(building->arena, facts.job, visit->launch.catalog, visit->launch.env, &facts.model, err) < 0)
        return -1;
    building->added = swift_settings(&facts, &visit->findings);
    env_merge(building->arena, &building->added.variables, &building->added.given);
    check_swift_credentials(&facts, &visit->findings);
    return 0;
}

static int survey(struct building *building, struct error *err)
{
    struct arena *arena = building->arena;
    struct visit *visit = building->visit;
    const struct build_order *order = building->order;
    struct job_contents *contents = ARENA_NEW(arena, struct job_contents);
    struct job *in_image = ARENA_NEW(arena, struct job);

    visit->launch.job = looking_job(arena, order->job);
    visit->launch.contents = contents;
    visit->launch.cpu = true;
    if (job_contents_read(arena, order->job, visit->launch.env, contents, err) < 0 || visit_survey(visit, err) < 0)
        return -1;
    /* An image is as often built for another machine as for this one. */
    if ((order->gfx.count || order->job->gpu_model) &&
        image_choose(arena, &visit->launch, (struct image_wish){.gfx = order->gfx}, &visit->facts, err) < 0)
        return -1;
    visit->facts.cpu = order->cpu;
    read_secrets(building);
    diagnose_build(&visit->facts, &visit->findings);
    if (settle_recipe(building, err) < 0)
        return -1;

    *in_image = *order->job;
    in_image->workdir = in_image->folder;
    building->launch = visit->launch;
    building->launch.job = in_image;
    building->name = text_or(order->tag, default_tag(arena, &building->launch));
    if (image_name_parse(arena, building->name, &building->tag, err) < 0)
        return fail_context(err, "--tag");
    return building->tag.digest ? fail(err, "--tag takes a name and a tag; the digest comes from the build") : 0;
}

/* A password goes only to the registry that it is for: that of the job's image, or with none, the tag's. */
static const struct login *login_for(const struct building *building, const struct image_name *name)
{
    static const struct login none = {0};
    const struct image_facts *base = &building->visit->facts.image;
    const struct berth *berth = building->visit->launch.settled;
    const char *owner = base->by_default ? building->tag.registry : base->name.registry;

    return text_equal(name->registry, owner) ? &berth->login : &none;
}

static const char *write_containerfile(const struct building *building)
{
    const struct visit *visit = building->visit;
    const struct image *image = &visit->image;
    struct image_name base = visit->facts.image.name;

    /* `latest` is no version, but its digest is. An image that was built here has only its name. */
    if (image_name_is_latest(&base) && !text_equal(image->digest, image->id)) {
        base.tag = NULL;
        base.digest = image->digest;
    }

    bool is_local = image->id && text_equal(image->digest, image->id);
    const struct image_recipe recipe = {
        .base = is_local ? visit->facts.image.given : image_name_in_full(building->arena, &base),
        .user = image->user,
        .gfx = visit->facts.image.gfx,
        .added = building->added,
        .isolated = building->order->isolated,
    };
    const char *text = containerfile_write(building->arena, &building->launch, &recipe);

    json_put_text(building->answer, "base", recipe.base);
    json_put_text(building->answer, "containerfile", text);
    return text;
}

/* The engine takes each value from its own environment. Docker's older builder has no secrets. */
static void lend_secrets(const struct building *building, struct call *call)
{
    struct arena *arena = building->arena;

    env_merge(arena, &call->variables, &building->secrets);
    for (size_t i = 0; i < building->secrets.count; i++) {
        const char *name = env_name(arena, building->secrets.items[i]);

        strings_add(arena, &call->words, arena_printf(arena, "--secret=id=%s,env=%s", name, name));
        env_set(arena, &call->variables, "DOCKER_BUILDKIT", "1");
    }
}

static const char *without_secrets(const struct building *building, const char *text)
{
    for (size_t i = 0; i < building->secrets.count; i++)
        text = text_replace(building->arena, text, env_value(building->secrets.items[i]), REDACTED);
    return text;
}

static int build(struct building *building, struct error *err)
{
    struct arena *arena = building->arena;
    const struct session *session = &building->visit->session;
    const char *text = write_containerfile(building);
    const char *folder = path_join(arena, building->order->folder, building->launch.contents->fingerprint);
    const char *file = path_join(arena, folder, "Containerfile");
    const char *context = path_join(arena, session->scratch, "context");
    const char *id_file = path_join(arena, session->scratch, "id");
    /* Never straight to a terminal: its last words say why it failed. */
    struct call call = {.words = STRINGS(arena, "build", "--force-rm", "--file", file, "--iidfile", id_file),
                        .attendant = session->attendant};
    struct error why;

    if (folder_create(folder, 0700, err) < 0 || file_replace(file, text, strlen(text), 0600, err) < 0 ||
        containerfile_stage(&building->launch, context, err) < 0)
        return -1;
    json_put_text(building->answer, "containerfile_path", file);
    lend_secrets(building, &call);
    strings_add(arena, &call.words, context);
    if (engine_call(arena, session->engine, &call, &why) < 0) {
        visit_add_incident(building->visit, explain_build(arena, without_secrets(building, call.tail),
                                                          without_secrets(building, why.message)));
        return 0;
    }
    return session_inspect(session, text_trim(arena, text_or(file_text(arena, id_file), "")), &building->built, err);
}

/* The job's own files need have no GPU code. */
static int check_files(struct building *building, const char *targets, struct error *err)
{
    struct strings words = STRINGS(building->arena, "inspect", targets, JOB_FOLDER);
    json_auto_t *answer = NULL;

    if (visit_ask(building->visit, &building->built, &words, &answer, err) < 0)
        return -1;
    if (json_array_size(json_object_get(answer, "files"))) {
        findings_from_json(&building->visit->findings, json_object_get(answer, "findings"));
        building->judged = building->judged && text_equal(json_text_at(answer, "verdict"), "pass");
    }
    return 0;
}

static int check(struct building *building, struct error *err)
{
    struct arena *arena = building->arena;
    struct visit *visit = building->visit;
    const struct strings *gfx = &visit->facts.image.gfx;
    bool for_gpus = gfx->count && !building->order->cpu;
    const char *python = arena_printf(arena, "--python=%s", visit->launch.interpreter);
    const char *targets = arena_printf(arena, "--for=%s", strings_join(arena, gfx, ","));
    struct strings list = STRINGS(arena, "inspect", python, "--packages");
    struct strings judge = STRINGS(arena, "inspect", python, targets);
    json_auto_t *before = NULL;
    json_auto_t *after = NULL;

    if (visit_ask(visit, &visit->image, &list, &before, err) < 0 ||
        (before && visit_ask(visit, &building->built, for_gpus ? &judge : &list, &after, err) < 0))
        return -1;
    if (!after)
        return 0;
    diagnose_built_stack(stack_from_json(arena, json_object_get(before, "environment")),
                         stack_from_json(arena, json_object_get(after, "environment")), &visit->facts,
                         &visit->findings);
    /* With the wrong PyTorch, all else follows from that. */
    if (visit_failed(visit) || !for_gpus)
        return 0;
    findings_from_json(&visit->findings, json_object_get(after, "findings"));
    building->judged = text_equal(json_text_at(after, "verdict"), "pass");
    return visit_failed(visit) ? 0 : check_files(building, targets, err);
}

static int publish(struct building *building, struct error *err)
{
    struct arena *arena = building->arena;
    const struct session *session = &building->visit->session;
    const char *name = image_name_in_full(arena, &building->tag);
    struct call call = {.words = STRINGS(arena, "tag", building->built.id, name)};
    struct error why;

    if (engine_call(arena, session->engine, &call, err) < 0)
        return -1;
    json_put_text(building->answer, "image", building->name);
    if (!building->order->push)
        return 0;

    const char *digest = session_push(session, &building->tag, login_for(building, &building->tag), &why);
    if (!digest)
        visit_add_incident(building->visit, explain_push(arena, building->name, arena_strdup(arena, why.message)));
    json_put_text(building->answer, "image_digest", digest);
    json_put(building->answer, "pushed", json_boolean(digest));
    return 0;
}

static int carry_out(struct building *building, struct error *err)
{
    struct visit *visit = building->visit;

    if (building->order->force && !((const struct berth *)visit->launch.settled)->engine.problem)
        findings_overrule(&visit->findings);
    if (visit_begin(visit, login_for(building, &visit->facts.image.name), err) < 0 ||
        (!visit_failed(visit) && build(building, err) < 0))
        return -1;
    if (visit_failed(visit))
        return 0;
    json_put_text(building->answer, "image_id", building->built.id);
    if (check(building, err) < 0)
        return -1;
    return visit_failed(visit) && !building->order->force ? 0 : publish(building, err);
}

json_t *image_build(struct visit *visit, const struct build_order *order, struct error *err)
{
    json_auto_t *answer = json_pack("{sn sn sn sb sn sn sn}", "image", "image_id", "image_digest", "pushed", false,
                                    "base", "containerfile", "containerfile_path");
    struct building building = {.arena = visit->arena, .visit = visit, .order = order, .answer = answer};
    bool dry_run = visit->launch.dry_run;

    if (survey(&building, err) < 0 || (!dry_run && carry_out(&building, err) < 0))
        return NULL;
    if (dry_run)
        write_containerfile(&building);

    enum verdict verdict = dry_run || building.judged ? VERDICT_PASS : order->cpu ? VERDICT_REHEARSED : VERDICT_UNKNOWN;
    json_put(answer, "for", json_from_strings(&visit->facts.image.gfx));
    json_put_text(answer, "verdict", verdict_name(visit_failed(visit) ? VERDICT_FAIL : verdict));
    json_put(answer, "findings", findings_to_json(&visit->findings));
    return json_incref(answer);
}
