/* What a job becomes on SaladCloud, and what the service says against it beforehand. */
#include "platform/salad/salad.h"

#include "base/json.h"
#include "platform/image_choice.h"
#include "platform/registry.h"
#include "platform/salad/classes.h"
#include "platform/salad/group.h"
#include "platform/salad/orphans.h"

#include <sys/param.h>

static const int64_t usual[] = {[OFFER_CPU] = 4, [OFFER_MEMORY] = 8 * GIB, [OFFER_STORAGE] = 50 * GIB};
static const int64_t service_least[] = {[OFFER_CPU] = 1, [OFFER_MEMORY] = GIB, [OFFER_STORAGE] = GIB};
static const int64_t service_most[] = {[OFFER_CPU] = 1024, [OFFER_MEMORY] = MIB * GIB, [OFFER_STORAGE] = MIB * GIB};

/* What was begun on another machine does not count, whatever the two may share. */
#define MEMORY "/var/tmp/rocready.$SALAD_MACHINE_ID"
#define LEAST_SHM (64 * MIB)
#define LARGEST_IMAGE (35 * GIB)

static int64_t round_up(int64_t value, int64_t unit)
{
    return (value + unit - 1) / unit;
}

/* What the job leaves open is fitted to the class. What it asks for is only rounded up to what can be had. */
static void size_up(const struct job *job, const struct offer *offer, int64_t *asked)
{
    const struct job_resources *wanted = &job->resources;
    const struct number given[] = {
        [OFFER_CPU] = {wanted->cpu.known, round_up(wanted->cpu.value, 1000)},
        [OFFER_MEMORY] = {wanted->memory.known, round_up(wanted->memory.value, MIB) * MIB},
        [OFFER_STORAGE] = wanted->storage,
    };

    for (size_t i = 0; i < OFFER_RESOURCES; i++) {
        struct bounds bounds = offer ? offer->bounds[i] : (struct bounds){0};
        int64_t fitted = MAX(MIN(usual[i], number_or(bounds.most, number_of(INT64_MAX)).value), bounds.least.value);

        asked[i] = MAX(given[i].known ? given[i].value : fitted, service_least[i]);
    }
}

static struct strings classes_wanted(struct arena *arena, const struct launch *launch, const struct salad_plan *plan)
{
    struct strings wanted = {0};
    const char *only = launch->gpu_class;

    if (!only && !plan->account.settings.gpu_classes.count && !launch->cpu)
        only = launch->job->gpu_model;
    if (!only)
        return plan->account.settings.gpu_classes;
    strings_add(arena, &wanted, only);
    return wanted;
}

static int choose_unasked(struct arena *arena, const struct launch *launch, struct salad_plan *plan,
                          struct facts *facts, struct error *err)
{
    struct strings wanted = classes_wanted(arena, launch, plan);
    struct offer *offer = ARENA_NEW(arena, struct offer);

    if (!wanted.count)
        return launch->cpu
                   ? 0
                   : fail(err,
                          "the job needs salad.gpu_class, or SALAD_GPU_CLASS; `rocready gpus --on salad` lists them");
    *offer = salad_offer_named(arena, launch->catalog, wanted.items[0]);
    offer->gpus = number_of(launch->gpus);
    plan->rental.offer = offer;
    if (!offer->id)
        facts_add_incident(
            arena, facts,
            &(struct incident){
                "not-checked",
                arena_printf(arena, "a dry run does not ask for the id of %s, so zeros stand for it", offer->name),
                .fix = "Give the class by its id, which `rocready gpus --on salad` shows."});
    return 0;
}

/* The first that has a machine free; if none seems to, the first. */
static int choose_offer(struct salad_client *client, const struct launch *launch, struct salad_plan *plan,
                        struct error *err)
{
    struct strings wanted = classes_wanted(client->arena, launch, plan);
    struct offers offers = {0};

    if (!wanted.count && launch->cpu)
        return 0;
    if (salad_offers(client, launch->catalog, &offers, err) < 0)
        return -1;
    if (!wanted.count)
        return fail(err, "the job needs salad.gpu_class, or SALAD_GPU_CLASS; %s",
                    salad_offer_names(client->arena, &offers));
    for (size_t i = 0; i < wanted.count; i++) {
        struct offer *offer = salad_offer_find(client->arena, launch->catalog, &offers, wanted.items[i], err);

        if (!offer)
            return salad_setting_error(launch->job, "gpu_class", err);
        if (plan->rental.offer && plan->rental.offer->available.value > 0)
            continue;
        size_up(launch->job, offer, plan->rental.asked);
        salad_offer_count(client, offer, plan->rental.asked);
        if (!plan->rental.offer || offer->available.value > 0)
            plan->rental.offer = offer;
    }
    return 0;
}

static void report_orphans(struct salad_client *client, struct facts *facts)
{
    json_auto_t *orphans = salad_orphans_find(client);

    for (size_t i = 0; i < json_array_size(orphans); i++) {
        const json_t *orphan = json_array_get(orphans, i);
        const char *cause = json_is_true(json_object_get(orphan, "kept")) ? "group-kept" : "orphan";

        facts_add_incident(
            client->arena, facts,
            &(struct incident){cause, json_text_at(orphan, "summary"), .fix = json_text_at(orphan, "fix")});
    }
}

static int ask_service(struct arena *arena, const struct launch *launch, struct salad_plan *plan, struct facts *facts,
                       struct error *err)
{
    cleanup_client struct salad_client client = {.arena = arena, .account = &plan->account};
    json_auto_t *answer =
        salad_look_up(&client, &(struct salad_call){"GET", "/quotas", .key = "container_groups_quotas"}, err);
    const json_t *quotas = json_object_get(answer, "container_groups_quotas");

    if (!answer)
        return -1;
    plan->rental.quota = json_number_at(quotas, "container_replicas_quota");
    plan->rental.quota_used = json_number_at(quotas, "container_replicas_used");
    report_orphans(&client, facts);
    if (choose_offer(&client, launch, plan, err) == 0)
        return 0;
    /* There will be no findings, and a bill must not go untold for a slip in a name. */
    for (size_t i = 0; i < facts->incident_count; i++) {
        const char *so_far = arena_strdup(arena, err->message);
        error_set(err, "%s. Also, %s", so_far, facts->incidents[i].summary);
    }
    return -1;
}

static void refuse(struct arena *arena, struct facts *facts, const char *sentence)
{
    strings_add(arena, &facts->unsupported, sentence);
}

static void survey_keys(struct arena *arena, const struct launch *launch, const struct salad_plan *plan,
                        struct facts *facts)
{
    const struct job *job = launch->job;
    const struct offer *offer = plan->rental.offer;

    if (job_nodes(job) > 1 || launch->joining.master)
        refuse(arena, facts, "SaladCloud's instances cannot reach each other, so a job there has one node");
    if (job->mounts.count)
        refuse(arena, facts, "SaladCloud has no volumes for `mounts`; let the workload fetch its data");
    if (launch->resumed_from)
        refuse(arena, facts, "SaladCloud keeps no outputs, so there is nothing there to resume from");
    if (launch->machine)
        refuse(arena, facts, "SaladCloud does not let a job choose its machine");
    if (job->registry.pull_secret && !job->registry.password_env)
        refuse(arena, facts, "SaladCloud has no pull secrets; give registry.username and registry.password_env");
    if (!job->registry.username != !job->registry.password_env)
        refuse(arena, facts, "a login needs both registry.username and registry.password_env");
    if (plan->account.settings.max_cost.known && !launch->dry_run && !(offer && offer->price.known))
        refuse(arena, facts,
               "salad.max_cost cannot be kept to: SaladCloud states no price for this class and priority");
    for (size_t i = 0; i < OFFER_RESOURCES; i++)
        if (plan->rental.asked[i] > service_most[i] || plan->shm > service_most[OFFER_MEMORY])
            refuse(arena, facts, "`resources` asks for more than any machine of SaladCloud's can have");

    if (launch->keep && plan->account.settings.max_cost.known)
        strings_add(arena, &facts->ignored,
                    "salad.max_cost holds only until the job ends; --keep then lets the cost go on");
    if (job->kind == JOB_RUN)
        facts_add_incident(arena, facts,
                           &(struct incident){job->outputs ? "outputs-not-kept" : "setting-ignored",
                                              "SaladCloud has no store for outputs, so what the workload writes is "
                                              "deleted with its instance",
                                              .fix = "Let the workload upload what it makes."});
}

static void survey_secrets(struct arena *arena, const struct launch *launch, struct facts *facts)
{
    const struct job *job = launch->job;
    const char *password = job->registry.password_env;

    for (size_t i = 0; i < job->secrets.count; i++) {
        const char *value = job_secret(job, launch->env, job->secrets.items[i]);

        if (value && !salad_value_fits(value))
            refuse(arena, facts,
                   arena_printf(arena, "the secret %s must be one line of at most 1000 bytes", job->secrets.items[i]));
    }
    if (password && !launch_registry_password(launch))
        strings_add(arena, &facts->missing_secrets, password);
    if (job->secrets.count)
        facts_add_incident(arena, facts,
                           &(struct incident){"secrets-visible",
                                              .summary = arena_printf(arena,
                                                                      "until the group is deleted, SaladCloud shows "
                                                                      "%s to all who can read the project",
                                                                      strings_join(arena, &job->secrets, ", "))});
}

/* SaladCloud pulls the image itself, so a registry that cannot be reached from here is no obstacle. */
static void ask_registry(struct arena *arena, struct launch *launch, struct facts *facts)
{
    struct published_image image = {0};
    struct error err;

    if (registry_look_up(arena, launch, facts->image.given, &image, &err) < 0) {
        bool unusable = image.absent || image.refused;

        facts_add_incident(arena, facts,
                           &(struct incident){unusable ? "image-pull" : "not-checked",
                                              unusable ? "the registry does not give out the image"
                                                       : "the image's digest could not be looked up",
                                              .detail = err.message});
        if (unusable)
            return;
    } else {
        json_put_text(launch->deployment, "image_digest", image.digest);
        registry_use_entry_point(arena, &image, launch);
    }
    if (image.size > LARGEST_IMAGE)
        refuse(arena, facts,
               arena_printf(arena, "the image is %s compressed, and SaladCloud takes at most 35 GB",
                            format_size(arena, image.size)));
    if (launch_needs_entry_point(launch) && !launch->entry_point.count)
        refuse(arena, facts, "the image's entry point is not known; give the job a `command`");
}

static int survey_image(struct arena *arena, struct launch *launch, struct salad_plan *plan, struct facts *facts,
                        struct error *err)
{
    struct image_wish wish = {.dxg = DXG_FROM_HOST};

    if (plan->rental.offer && plan->rental.offer->product.gfx)
        strings_add(arena, &wish.gfx, plan->rental.offer->product.gfx);
    if (image_choose(arena, launch, wish, facts, err) < 0)
        return -1;
    plan->image = facts->image.given;
    plan->registry = facts->image.name.registry;
    facts->image.must_be_versioned = true;
    facts->image.dxg = wish.dxg;
    json_put_text(launch->deployment, "image", plan->image);
    json_put_text(launch->deployment, "image_digest", facts->image.name.digest);
    if (launch->dry_run && launch_needs_entry_point(launch))
        facts_add_incident(
            arena, facts,
            &(struct incident){"not-checked",
                               .summary = "a dry run does not ask the registry for the image's entry point"});
    else if (!launch->dry_run)
        ask_registry(arena, launch, facts);
    return 0;
}

static void survey_parcel(struct arena *arena, const struct launch *launch, struct facts *facts)
{
    const struct incident incident = {
        .summary = "the job's files do not fit in a container group's variables",
        .fix = "List those that it needs under `files`, or build them into an image with `rocready image`.",
    };

    parcel_check_fit(arena, launch, GROUP_PARCEL_MAX_SIZE, incident, facts);
}

static void describe(json_t *deployment, const struct salad_plan *plan)
{
    const struct salad_account *account = &plan->account;
    const struct offer *offer = plan->rental.offer;
    const int64_t *asked = plan->rental.asked;

    json_put_text(deployment, "organization", account->organization);
    json_put_text(deployment, "project", account->project);
    json_put_text(deployment, "group", NULL);
    json_put_text(deployment, "gpu_class", offer ? offer->name : NULL);
    json_put_text(deployment, "gpu_class_id", offer ? offer->id : NULL);
    json_put_text(deployment, "priority", account->settings.priority);
    json_put(deployment, "replicas", json_integer(1));
    json_put(deployment, "resources",
             json_pack("{sI sI sI sI}", "cpu", (json_int_t)asked[OFFER_CPU], "memory_bytes",
                       (json_int_t)asked[OFFER_MEMORY], "storage_bytes", (json_int_t)asked[OFFER_STORAGE], "shm_bytes",
                       (json_int_t)plan->shm));
    json_put(deployment, "price", json_from_money(offer ? offer->price : (struct number){0}));
    json_put(deployment, "cost", json_from_money((struct number){offer && offer->price.known, 0}));
    json_put(deployment, "machines", json_array());
    json_put(deployment, "allocations", json_array());
    json_put(deployment, "reallocation", json_null());
    json_put(deployment, "events", json_array());
}

int salad_survey(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err)
{
    struct salad_plan *plan = ARENA_NEW(arena, struct salad_plan);
    struct number shm = launch->job->resources.shm;

    launch_elsewhere(arena, launch);
    launch->hosting = (struct hosting){.travels = true, .memory = MEMORY, .lingers = true};
    launch->outputs = NULL;
    launch->settled = plan;
    if (salad_account_read(arena, launch, &plan->account, err) < 0 ||
        (launch->dry_run ? choose_unasked : ask_service)(arena, launch, plan, facts, err) < 0)
        return -1;

    size_up(launch->job, plan->rental.offer, plan->rental.asked);
    plan->shm = MAX(round_up(shm.known ? shm.value : plan->rental.asked[OFFER_MEMORY] / 2, MIB) * MIB, LEAST_SHM);
    facts->rental = plan->rental;
    describe(launch->deployment, plan);
    survey_keys(arena, launch, plan, facts);
    survey_secrets(arena, launch, facts);
    survey_parcel(arena, launch, facts);
    return survey_image(arena, launch, plan, facts, err);
}
