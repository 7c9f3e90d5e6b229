#include "platform/kubeflow/dialects.h"

#include "base/json.h"

const char *const dialect_fields[] = {
    [DIALECT_POD_SPEC] = "podSpecOverrides",
    [DIALECT_POD_TEMPLATE] = "podTemplateOverrides",
    [DIALECT_PATCHES] = "runtimePatches",
};

struct field {
    const char *name;
    enum dialect since;
};

static const struct field pod_fields[] = {
    {"containers", DIALECT_POD_SPEC},
    {"nodeSelector", DIALECT_POD_SPEC},
    {"schedulingGates", DIALECT_POD_SPEC},
    {"serviceAccountName", DIALECT_POD_SPEC},
    {"tolerations", DIALECT_POD_SPEC},
    {"volumes", DIALECT_POD_SPEC},
    {"affinity", DIALECT_POD_TEMPLATE},
    {"imagePullSecrets", DIALECT_POD_TEMPLATE},
    {"securityContext", DIALECT_PATCHES},
    {"terminationGracePeriodSeconds", DIALECT_PATCHES}, /* v2.2 refuses it, by name */
    {0},
};

/* With those that go under `trainer`. */
static const struct field container_fields[] = {
    {"name", DIALECT_POD_SPEC},
    {"image", DIALECT_POD_SPEC},
    {"command", DIALECT_POD_SPEC},
    {"args", DIALECT_POD_SPEC},
    {"env", DIALECT_POD_SPEC},
    {"resources", DIALECT_POD_SPEC},
    {"volumeMounts", DIALECT_POD_SPEC},
    {"securityContext", DIALECT_PATCHES},
    {0},
};

static const char *first_beyond(json_t *object, const struct field *fields, enum dialect dialect)
{
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value) {
        const struct field *field = fields;

        while (field->name && !text_equal(field->name, name))
            field++;
        if (!field->name || field->since > dialect)
            return name;
    }
    return NULL;
}

const char *dialect_lacks(enum dialect dialect, const json_t *template)
{
    const json_t *containers = kube_at(template, "spec.containers");

    if (json_array_size(containers) > 1)
        return "containers";
    return text_or(first_beyond(kube_at(template, "spec"), pod_fields, dialect),
                   first_beyond(json_array_get(containers, 0), container_fields, dialect));
}

/* Takes one mount of each volume out of a list. */
static json_t *take_distinct(json_t *mounts)
{
    json_auto_t *seen = must_have(json_object());
    json_t *taken = must_have(json_array());

    for (size_t i = 0; i < json_array_size(mounts);) {
        const char *name = text_or(json_text_at(json_array_get(mounts, i), "name"), "");

        if (json_object_get(seen, name)) {
            i++;
            continue;
        }
        json_put(seen, name, json_true());
        json_array_append(taken, json_array_get(mounts, i));
        json_array_remove(mounts, i);
    }
    return taken;
}

static json_t *change(enum dialect dialect, json_t *template, const json_t *metadata, size_t number)
{
    json_t *entry = json_pack("{s[{ss}]}", "targetJobs", "name", "node");

    if (dialect != DIALECT_PATCHES) {
        json_object_update(entry, dialect == DIALECT_POD_SPEC ? json_object_get(template, "spec") : template);
        return entry;
    }
    json_decref(entry);
    return json_pack("{so s{s{sO* s{s[{ss s{s{sO}}}]}}}}", "manager", json_sprintf("rocready/pod-%zu", number + 1),
                     "trainingRuntimeSpec", "template", "metadata", number ? NULL : metadata, "spec", "replicatedJobs",
                     "name", "node", "template", "spec", "template", template);
}

/* One change can mount a volume only once, so a claim that is used in several places takes several. */
void dialect_put_changes(enum dialect dialect, json_t *spec, const json_t *template, const json_t *metadata)
{
    json_auto_t *mounts =
        json_deep_copy(json_object_get(json_array_get(kube_at(template, "spec.containers"), 0), "volumeMounts"));
    json_t *changes = must_have(json_array());

    for (size_t i = 0; i == 0 || json_array_size(mounts); i++) {
        json_auto_t *part =
            i ? json_pack("{s{s[{ss}]}}", "spec", "containers", "name", "node") : json_deep_copy(template);

        json_put(json_array_get(kube_at(part, "spec.containers"), 0), "volumeMounts", take_distinct(mounts));
        json_array_append_new(changes, change(dialect, part, metadata, i));
    }
    if (dialect != DIALECT_PATCHES)
        json_object_update_new(spec, json_deep_copy(metadata));
    json_put(spec, dialect_fields[dialect], changes);
}
