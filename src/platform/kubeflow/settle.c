#include "platform/kubeflow/settle.h"

#include "base/env.h"
#include "base/json.h"
#include "platform/image_choice.h"
#include "platform/kubeflow/dialects.h"
#include "platform/kubeflow/resources.h"
#include "platform/kubeflow/template.h"
#include "platform/parcel.h"
#include "platform/pod.h"
#include "platform/registry.h"

#include <sys/param.h>

#define CONFIG_MAP_MAX_SIZE (1 * MIB)

/* Tens of gigabytes, over a slow line. The follower ends a job sooner if one of its pods can never start. */
enum { SLOWEST_PULL_MS = 2 * 3600 * 1000 };

static int settle_image(struct arena *arena, struct launch *launch, struct kube_job *job, struct facts *facts,
                        struct error *err)
{
    const char *runtime = job->cluster.settings.runtime;
    struct job asked = *launch->job;
    struct launch choosing = *launch;

    /* The stock runtime's image is built for CUDA, and any other's was chosen by someone. */
    if (!asked.image && runtime && !text_equal(runtime, KUBEFLOW_DEFAULT_RUNTIME)) {
        asked.image = job->cluster.runtime_image;
        if (!asked.image)
            return 0;
    }
    choosing.job = &asked;
    if (image_choose(arena, &choosing, (struct image_wish){0}, facts, err) < 0)
        return -1;
    job->image = facts->image.by_default ? image_name_in_full(arena, &facts->image.name) : launch->job->image;
    json_put_text(launch->deployment, "image", facts->image.given);
    return 0;
}

static void warn_of_outputs(struct arena *arena, struct facts *facts, const char *summary)
{
    facts_add_incident(arena, facts, &(struct incident){.cause = "k8s-outputs-lost", .summary = summary});
}

static int settle_outputs(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err)
{
    const struct job *job = launch->job;
    const char *place = launch->resumed_from ? launch->outputs : job->outputs;
    struct claim claim;

    if (text_starts(place, "/") && !launch->resumed_from)
        place = text_or(job_through_mounts(arena, job, place), place);
    launch->outputs = pod_is_claim(place) || text_starts(place, "/") ? place : NULL;
    if (launch->outputs)
        launch->output_path = POD_OUTPUTS;

    if (launch->outputs && !((const struct kube_job *)launch->settled)->cluster.may.pods)
        strings_add(arena, &facts->ignored,
                    "`fetch` will not work for you: it needs to create, exec into and delete a pod");
    if (pod_is_claim(place))
        return pod_parse_claim(arena, place, &claim, err) < 0 ? fail_context(err, "outputs") : 0;
    if (launch->outputs)
        warn_of_outputs(arena, facts,
                        arena_printf(arena,
                                     "the outputs stay in %s on whichever node wrote them, where a later attempt "
                                     "may not find them",
                                     place));
    else if (place)
        warn_of_outputs(arena, facts,
                        arena_printf(arena,
                                     "`outputs: %s` is a folder of this machine, so what the job writes to "
                                     "$ROCREADY_OUTPUT is lost with its pods",
                                     place));
    else if (job->kind == JOB_RUN)
        warn_of_outputs(arena, facts,
                        job->mounts.count
                            ? "the job has no `outputs`, so only what it writes to its mounts will survive"
                            : "the job has no `outputs`, so nothing that it writes will survive its pods");
    return 0;
}

static void check_variables(struct arena *arena, const struct job *job, struct facts *facts)
{
    static const char *const reserved[] = {"PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR",
                                           "PET_MASTER_PORT"};

    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (env_get(&job->env, reserved[i]))
            strings_add(arena, &facts->unsupported,
                        arena_printf(arena, "Trainer sets %s itself; take it out of `env`", reserved[i]));
}

/* A dry run does not show the Secret, so it can do without the password. */
static void check_login(struct arena *arena, const struct launch *launch, struct facts *facts)
{
    const struct job_registry *registry = &launch->job->registry;

    if (registry->username && !registry->password_env)
        strings_add(arena, &facts->ignored, "`registry.username` is not used without `registry.password_env`");
    if (!registry->password_env || launch_registry_password(launch))
        return;
    if (!launch->dry_run)
        strings_add(arena, &facts->missing_secrets, registry->password_env);
    else
        facts_add_incident(arena, facts,
                           &(struct incident){"missing-secret",
                                              arena_printf(arena, "the secret %s is not set, and a real run needs it",
                                                           registry->password_env),
                                              .passing = true});
}

static void check_size(struct arena *arena, const struct launch *launch, struct facts *facts)
{
    const struct incident incident = {.summary = "the job's files do not fit in a ConfigMap"};

    parcel_check_fit(arena, launch, CONFIG_MAP_MAX_SIZE, incident, facts);
}

static int settle_runtime(struct arena *arena, const struct launch *launch, struct kube_job *job, struct facts *facts,
                          struct error *err)
{
    const struct kubeflow_settings *settings = &job->cluster.settings;
    json_auto_t *template = template_of_job(launch, "", 1, err);
    const char *field = template ? dialect_lacks(job->cluster.dialect, template) : NULL;

    if (!template)
        return -1;
    if (field && !launch->dry_run && !job->cluster.may.own_runtime)
        strings_add(arena, &facts->unsupported,
                    arena_printf(arena,
                                 "this Trainer's TrainJobs cannot set the pod's %s, and you may not make a "
                                 "TrainingRuntime that does; have it put in the runtime that `kubeflow.runtime` names",
                                 field));
    else if (field)
        job->own_runtime = true;

    if (job->own_runtime && settings->runtime && !job->cluster.runtime)
        strings_add(arena, launch->dry_run ? &facts->ignored : &facts->unsupported,
                    arena_printf(arena, "the pod's %s needs a copy of the runtime %s, which was not read", field,
                                 settings->runtime));
    if (job->own_runtime)
        return 0;
    if (job->cluster.dialect == DIALECT_POD_SPEC && (settings->labels.count || settings->annotations.count))
        strings_add(
            arena, &facts->ignored,
            "Trainer v2.0 cannot label pods, so `kubeflow.labels` and `kubeflow.annotations` stop at the JobSet");
    if (template_grace_s(launch->job) > POD_DEFAULT_GRACE_S && !kube_at(template, "spec.terminationGracePeriodSeconds"))
        strings_add(arena, &facts->ignored,
                    "`stop_timeout` is cut short by the runtime's grace period, which is 30 seconds unless it says "
                    "otherwise; `kubeflow.pod.terminationGracePeriodSeconds` sets it");
    return 0;
}

static json_t *settle_job(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err)
{
    const struct job *asked = launch->job;
    struct kube_job *job = ARENA_NEW(arena, struct kube_job);

    job->cluster = *(const struct kube_settled *)launch->settled;
    job->own_runtime = !job->cluster.runtime_name;
    job->cpu_is_free = !asked->resources.cpu.known && !job->cluster.cpu_is_ruled;
    launch->settled = job;
    if (settle_image(arena, launch, job, facts, err) < 0 || settle_outputs(arena, launch, facts, err) < 0 ||
        settle_runtime(arena, launch, job, facts, err) < 0)
        return NULL;
    launch->hosting.memory = template_memory(launch);
    launch->hosting.stagger_ms = MAX(SLOWEST_PULL_MS, job->cluster.settings.start_timeout.value);
    registry_settle_entry_point(arena, launch, facts->image.given, facts);
    check_variables(arena, asked, facts);
    check_login(arena, launch, facts);
    check_size(arena, launch, facts);

    json_t *template = template_of_job(launch, "", 1, err);
    if (job->cluster.dialect == DIALECT_POD_SPEC && !job->own_runtime)
        json_object_del(template, "metadata");
    return template;
}

int kube_settle(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err)
{
    return kube_survey(arena, launch, facts, settle_job, err);
}
