#include "platform/salad/group.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/json.h"
#include "base/utf8.h"

#include <string.h>

/* Where a dry run has a class's name, and may not ask for its id. No class has this one. */
#define NO_CLASS "00000000-0000-0000-0000-000000000000"

enum { LONGEST_VALUE = 1000, LONGEST_LABEL = 24 };

const char *salad_group_name(struct arena *arena, const struct launch *launch, int attempt, int try)
{
    const char *label = text_slug(arena, launch->job->name, LONGEST_LABEL);

    return arena_printf(arena, GROUP_PREFIX "%s%s%s-%d%s%s", label, *label ? "-" : "", launch->id, attempt,
                        try ? "-" : "", try ? random_hex(arena, 4) : "");
}

/* The limit is in UTF-16 units, of which no character has more than it has bytes. */
bool salad_value_fits(const char *value)
{
    cleanup_arena struct arena arena = {0};

    return *value && strlen(value) <= LONGEST_VALUE && !strpbrk(value, "\r\n") && !strstr(value, "\u2028") &&
           !strstr(value, "\u2029") && text_equal(value, utf8_repair(&arena, value));
}

json_t *salad_resources(const int64_t *asked, const char *class_id)
{
    json_t *resources =
        asked ? json_pack("{sI sI sI}", "cpu", (json_int_t)asked[OFFER_CPU], "memory",
                          (json_int_t)(asked[OFFER_MEMORY] / MIB), "storage_amount", (json_int_t)asked[OFFER_STORAGE])
              : json_object();

    if (class_id)
        json_put(resources, "gpu_classes", json_pack("[s]", class_id));
    return must_have(resources);
}

static const char *secret(struct arena *arena, const struct launch *launch, const char *name, const char *value)
{
    return launch->dry_run ? arena_printf(arena, "$%s", name) : value;
}

static json_t *login(struct arena *arena, const struct launch *launch, const struct salad_plan *plan)
{
    const struct job_registry *registry = &launch->job->registry;
    const char *password = secret(arena, launch, registry->password_env, launch_registry_password(launch));
    bool hub = text_equal(plan->registry, DOCKER_HUB);
    json_t *fields = json_object();

    json_put_text(fields, "username", registry->username);
    json_put_text(fields, hub ? "personal_access_token" : "password", password);
    return json_pack("{so}", hub ? "docker_hub" : "basic", fields);
}

/* The service takes no value that is empty, long or of several lines. Latin-1 carries any byte. */
static json_t *plan_with_variables(struct arena *arena, const struct launch *launch, const struct attempt *attempt)
{
    struct strings variables = launch_variables(arena, launch, attempt->number);
    json_t *plan = must_have(json_copy((json_t *)attempt->plan));

    for (size_t i = 0; i < variables.count; i++)
        variables.items[i] = utf8_from_latin1(arena, variables.items[i]);
    json_put(plan, "environment", json_from_env(&variables));
    return plan;
}

/* The plan has every variable and argument as it was typed. Those that fit are here too, to be read by people. */
static json_t *variables(struct arena *arena, const struct launch *launch, int attempt, const struct parcel *parcel)
{
    const struct strings *secrets = &launch->job->secrets;
    struct strings wanted = launch_variables(arena, launch, attempt);
    struct strings command = launch_command(arena, launch);
    struct strings pieces = parcel_variables(arena, parcel, LONGEST_VALUE);
    struct strings fitting = {0};

    env_set(arena, &wanted, "ROCREADY_WORKLOAD", shell_join(arena, &command));
    for (size_t i = 0; i < wanted.count; i++)
        if (salad_value_fits(env_value(wanted.items[i])))
            strings_add(arena, &fitting, wanted.items[i]);
    for (size_t i = 0; i < secrets->count; i++)
        env_set(arena, &fitting, secrets->items[i],
                secret(arena, launch, secrets->items[i],
                       text_or(job_secret(launch->job, launch->env, secrets->items[i]), "unset")));
    strings_extend(arena, &fitting, &pieces);
    return json_from_env(&fitting);
}

json_t *salad_group_body(const struct launch *launch, const struct attempt *attempt, const char *name,
                         struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct salad_plan *plan = launch->settled;
    const struct offer *offer = plan->rental.offer;
    struct strings command = parcel_command(&arena, launch, NULL);
    json_auto_t *full_plan = plan_with_variables(&arena, launch, attempt);
    struct parcel parcel;

    if (parcel_pack(&arena, launch, &(struct attempt){.number = attempt->number, .plan = full_plan}, &parcel, err) < 0)
        return NULL;

    json_t *resources = salad_resources(plan->rental.asked, offer ? text_or(offer->id, NO_CLASS) : NULL);
    json_t *container = json_pack("{ss ss so}", "image", plan->image, "priority", plan->account.settings.priority,
                                  "resources", resources);
    json_put(resources, "shm_size", json_integer(plan->shm / MIB));
    if (launch->job->registry.password_env)
        json_put(container, "registry_authentication", login(&arena, launch, plan));
    json_put(container, "command", json_from_strings(&command));
    json_put(container, "environment_variables", variables(&arena, launch, attempt->number, &parcel));

    /* Started apart, a group whose creation nobody heard of costs nothing. */
    return must_have(json_pack("{ss si sb ss so}", "name", name, "replicas", 1, "autostart_policy", false,
                               "restart_policy", "never", "container", container));
}
