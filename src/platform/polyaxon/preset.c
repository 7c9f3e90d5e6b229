#include "platform/polyaxon/preset.h"

#include "base/json.h"
#include "base/path.h"
#include "base/yaml_write.h"
#include "job/polyaxon.h"
#include "platform/image_choice.h"
#include "platform/pod.h"

#include <string.h>

#define POOL_LABEL "workload.polyaxon.com/accelerator"
#define PYTORCHJOB_KEYS "cleanPodPolicy", "schedulingPolicy", "elasticPolicy", "nProcPerNode"

static const char preface[] =
    "# PyTorch on AMD GPUs, as a Polyaxon preset. Nothing gives the nodes its label, so an administrator does:\n"
    "#   kubectl label node NODE " POOL_LABEL "=amd\n"
    "# In Polyaxon Cloud or Enterprise, save it as the organization's preset `amd`:  polyaxon: {presets: [amd]}\n"
    "# The community edition has no named presets, so jobs name the file:  polyaxon: {presets: [" PRESET_TEMPLATE_FILE
    "]}\n"
    "# pre_merge lets a job's own image and number of GPUs win. Keep CUDA images in another preset.\n";

int preset_template_write(struct arena *arena, const struct catalog *catalog, const char *image, struct error *err)
{
    if (file_exists(PRESET_TEMPLATE_FILE))
        return fail(err, PRESET_TEMPLATE_FILE " is already here, and was left as it is");
    image = image_for_cluster(arena, catalog, image, err);
    if (!image)
        return -1;

    json_t *environment = json_pack("{s{ss} so}", "nodeSelector", POOL_LABEL, "amd", "tolerations",
                                    pod_tolerations(POLYAXON_DEFAULT_GPU_RESOURCE, NULL));
    json_t *container =
        json_pack("{ss s{s{si}}}", "image", image, "resources", "limits", POLYAXON_DEFAULT_GPU_RESOURCE, 1);
    json_auto_t *preset = json_pack("{ss s{so so}}", "patchStrategy", "pre_merge", "runPatch", "environment",
                                    environment, "container", container);
    const char *text = arena_printf(arena, "%s%s", preface, yaml_from_json(arena, preset));
    return file_create(PRESET_TEMPLATE_FILE, text, strlen(text), 0666, err);
}

int preset_files_add(struct arena *arena, struct preset_files *files, const char *folder, const char *name,
                     struct error *err)
{
    const struct node *preset = document_load(arena, path_join(arena, folder, name), err);

    if (!preset)
        return -1;

    bool is_map = preset->kind == NODE_MAP;
    const struct node_entry *patch = is_map ? node_find(preset, "runPatch") : NULL;
    if (patch ? patch->value->kind != NODE_MAP
              : !is_map || (!node_find(preset, "queue") && !node_find(preset, "termination")))
        return fail(err, "%s:%d: a preset needs a runPatch, which is a mapping, or a queue or termination", name,
                    patch ? patch->line : preset->line);
    *ARENA_APPEND(arena, files->items, files->count) = preset;
    return 0;
}

/* Each file, or its `key` and then the `role` in that, laid over those before it, less the keys in `omitted`. */
static json_t *merged(const struct preset_files *files, const char *key, const char *role, const char *const *omitted)
{
    json_t *all = json_object();

    for (size_t i = 0; i < files->count; i++) {
        json_auto_t *preset = pod_typed(files->items[i]);
        json_t *part = key ? json_object_get(preset, key) : preset;

        pod_merge(all, part);
        if (json_is_object(json_object_get(part, role)))
            pod_merge(all, json_object_get(part, role));
    }
    while (*omitted)
        json_object_del(all, *omitted++);
    return all;
}

json_t *presets_of_operation(const struct preset_files *files)
{
    return merged(
        files, NULL, NULL,
        (const char *[]){"runPatch", "patchStrategy", "isPreset", "version", "kind", "name", "description", NULL});
}

json_t *presets_of_pytorchjob(const struct preset_files *files)
{
    json_auto_t *patch = merged(files, "runPatch", NULL, (const char *[]){NULL});

    return json_pick(patch, (const char *[]){PYTORCHJOB_KEYS, NULL});
}

/* A key that is not known stays, so that the server names a mistyped one. */
json_t *presets_of_pod(const struct preset_files *files, const char *role)
{
    return merged(files, "runPatch", role,
                  (const char *[]){"kind", "replicas", "master", "worker", PYTORCHJOB_KEYS, NULL});
}
