/* An image's options for each engine. Only the node can tell which engine there is, and which GPUs are the job's. */
#include "platform/slurm/slurm.h"

#include "base/json.h"
#include "base/path.h"
#include "platform/docker/docker.h"
#include "platform/image_choice.h"
#include "platform/registry.h"

static int name_image(struct arena *arena, struct launch *launch, struct booking *booking, struct facts *facts,
                      struct error *err)
{
    const struct job *job = launch->job;

    booking->image_is_file = text_ends(job->image, ".sif") || *job->image == '/' || text_starts(job->image, "./");
    json_put_text(launch->deployment, "image", job->image);
    if (!booking->image_is_file) {
        if (image_choose(arena, launch, (struct image_wish){0}, facts, err) < 0)
            return -1;
        booking->image = image_name_in_full(arena, &facts->image.name);
        registry_settle_entry_point(arena, launch, job->image, facts);
        return 0;
    }

    booking->image = path_join(arena, job->folder, job->image);
    if (launch_needs_entry_point(launch))
        launch->entry_point = STRINGS(arena, "/.singularity.d/runscript");
    if (text_equal(booking->settings.engine, "podman"))
        strings_add(arena, &facts->unsupported, "an image that is a file needs Apptainer or Singularity, not Podman");
    if (!launch->dry_run && !file_exists(booking->image))
        facts_add_incident(
            arena, facts,
            &(struct incident){"missing-file",
                               .summary = arena_printf(arena, "the image %s does not exist", booking->image)});
    return 0;
}

/* Slurm sets the limits, and the node's network and shared memory are the job's, as they are under Apptainer. */
static struct strings podman_options(struct arena *arena, const struct launch *launch, struct berth *berth)
{
    struct job unlimited = *launch->job;
    struct launch there = *launch;

    unlimited.resources = (struct job_resources){0};
    unlimited.secrets = (struct strings){0};
    there.job = &unlimited;
    there.settled = berth;
    berth->settings.options = STRINGS(arena, "--network=host", "--ipc=host", "--uts=host");
    return container_options(arena, &there, NULL, &(struct strings){0});
}

int slurm_settle_image(struct arena *arena, struct launch *launch, struct booking *booking, struct facts *facts,
                       struct error *err)
{
    const struct job *job = launch->job;
    struct berth berth = {.engine = {.name = "podman", .rootless = true}, .image.given = job->image};

    if (name_image(arena, launch, booking, facts, err) < 0)
        return -1;

    /* What is to be mounted may be on the nodes' own disks. */
    size_t before = facts->incident_count;
    if (berth_choose_folders(arena, launch, &berth, facts, err) < 0)
        return -1;
    for (size_t i = before; i < facts->incident_count; i++)
        facts->incidents[i].passing = true;
    berth_settle_login(arena, launch, &berth, facts);

    for (size_t i = 0; i < berth.folder_count; i++)
        add_mount(arena, &booking->apptainer, berth.folders[i].source, berth.folders[i].target, false);
    if (job->kind == JOB_RUN)
        strings_add(arena, &booking->apptainer, arena_printf(arena, "--pwd=%s", path_tidy(arena, job->workdir)));
    booking->podman = podman_options(arena, launch, &berth);
    if (berth.cache)
        strings_add(arena, &booking->folders, berth.cache);
    return 0;
}
