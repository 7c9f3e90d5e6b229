#include "report/doctor.h"

#include "base/json.h"
#include "report/verdict.h"

static json_t *machine_to_json(const struct machine *machine)
{
    json_t *object = json_object();
    json_t *places = json_array();
    json_t *gpus = json_array();

    for (unsigned place = PLACE_WSL2; place <= PLACE_SALAD; place <<= 1)
        if (machine->places & place)
            json_array_append_new(places, json_string(place_name(place)));
    for (size_t i = 0; i < machine->gpu_count; i++) {
        const struct gpu *gpu = &machine->gpus[i];

        json_array_append_new(gpus, json_pack("{so so so so}", "name", json_from_text(gpu->name), "gfx",
                                              json_from_text(gpu->gfx), "pci_address", json_from_text(gpu->pci_address),
                                              "hip_index", json_from_number(gpu->hip_index)));
    }
    json_put_text(object, "os", machine->os);
    json_put_text(object, "kernel", machine->kernel);
    json_put_text(object, "driver", machine->driver_version);
    json_put(object, "places", places);
    json_put(object, "gpus", gpus);
    return object;
}

json_t *doctor_to_json(const struct node_facts *node, enum verdict verdict, const struct findings *findings)
{
    json_t *answer = must_have(json_object());

    json_put_text(answer, "verdict", verdict_name(verdict));
    json_put(answer, "findings", findings_to_json(findings));
    json_put(answer, "machine", machine_to_json(node->machine));
    json_put(answer, "environment", node->stack.python ? stack_to_json(&node->stack) : json_null());
    return answer;
}

/* Adds "BEFORE VALUE" if the object has that key. */
static void add_part(struct arena *arena, struct strings *parts, const char *before, const json_t *object,
                     const char *key)
{
    if (json_text_at(object, key))
        strings_add(arena, parts, arena_printf(arena, "%s%s", before, json_text_at(object, key)));
}

static struct strings describe_machine(struct arena *arena, const json_t *machine)
{
    static const char *const phrases[][2] = {
        {"docker", "in Docker"},    {"podman", "in Podman"},     {"kubernetes", "in a Kubernetes pod"},
        {"salad", "on SaladCloud"}, {"slurm", "in a Slurm job"}, {"wsl2", "under WSL2"},
    };
    struct strings places = json_to_strings(arena, json_object_get(machine, "places"));
    struct strings parts = {0};

    add_part(arena, &parts, "", machine, "os");
    add_part(arena, &parts, "Linux ", machine, "kernel");
    add_part(arena, &parts, "amdgpu ", machine, "driver");
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strings_contain(&places, phrases[i][0]))
            strings_add(arena, &parts, phrases[i][1]);
    return parts;
}

static struct strings describe_gpus(struct arena *arena, const json_t *gpus)
{
    struct strings each = {0};
    struct strings parts = {0};
    size_t visible = 0;

    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);

        strings_add(arena, &each,
                    arena_printf(arena, "%s (%s)", text_or(json_text_at(gpu, "name"), "AMD GPU"),
                                 text_or(json_text_at(gpu, "gfx"), "unknown target")));
        visible += json_number_at(gpu, "hip_index").known;
    }
    for (size_t i = 0, alike = 1; i < each.count; i++, alike++) {
        if (text_equal(each.items[i], each.items[i + 1]))
            continue;
        strings_add(arena, &parts, alike > 1 ? arena_printf(arena, "%zu x %s", alike, each.items[i]) : each.items[i]);
        alike = 0;
    }
    if (visible && visible < each.count)
        strings_add(arena, &parts, arena_printf(arena, "%zu visible", visible));
    return parts;
}

static struct strings describe_software(struct arena *arena, const json_t *environment)
{
    struct strings parts = {0};

    add_part(arena, &parts, "PyTorch ", environment, "torch");
    add_part(arena, &parts, "ROCm ", environment, "rocm");
    add_part(arena, &parts, "", environment, "python");
    return parts;
}

static void print_line(struct arena *arena, const struct printer *printer, const char *label, struct strings parts)
{
    if (parts.count)
        print_labelled(printer, STYLE_DIM, arena_printf(arena, "%-10s", label), strings_join(arena, &parts, ", "));
}

void report_doctor(const struct printer *printer, const json_t *answer)
{
    static const char *const meanings[] = {
        [VERDICT_PASS] = "the files show no fault; `rocready verify` tests the GPUs themselves",
        [VERDICT_UNKNOWN] = "too little could be read",
        [VERDICT_FAIL] = NULL,
    };
    cleanup_arena struct arena arena = {0};
    const json_t *machine = json_object_get(answer, "machine");

    print_line(&arena, printer, "machine:", describe_machine(&arena, machine));
    print_line(&arena, printer, "GPUs:", describe_gpus(&arena, json_object_get(machine, "gpus")));
    print_line(&arena, printer, "software:", describe_software(&arena, json_object_get(answer, "environment")));
    report_verdict(printer, answer, meanings[verdict_from_name(json_text_at(answer, "verdict"))]);
}
