#include "report/gpus.h"

#include "base/env.h"
#include "base/json.h"
#include "qualify/tally.h"

#include <string.h>

#define DEFAULT_COLUMNS "gpu,hip,smi,model,gfx,pci,temp,power,use,memory"

static int add_columns(struct arena *arena, const char *list, struct column_choice *choice, struct error *err)
{
    struct strings names = text_split(arena, list, ',');
    struct strings keys = {0};

    for (size_t i = 0; i < names.count; i++) {
        const char *name = text_trim(arena, names.items[i]);
        const struct gpu_column *column = gpu_column_find(name);

        if (column) {
            *ARENA_APPEND(arena, choice->columns, choice->count) = column;
            continue;
        }
        for (column = gpu_columns; column->key; column++)
            strings_add(arena, &keys, column->key);

        const char *nearest = text_nearest(name, &keys);
        return fail(err, "there is no column '%s'; %s", name,
                    nearest ? arena_printf(arena, "did you mean %s?", nearest) : "--list-columns shows them");
    }
    return 0;
}

int column_choice_read(struct arena *arena, const char *list, struct column_choice *choice, struct error *err)
{
    *choice = (struct column_choice){0};
    if (!text_equal(list, "all"))
        return add_columns(arena, *list == '+' ? arena_printf(arena, DEFAULT_COLUMNS ",%s", list + 1) : list, choice,
                           err);
    for (const struct gpu_column *column = gpu_columns; column->key; column++)
        *ARENA_APPEND(arena, choice->columns, choice->count) = column;
    return 0;
}

static struct column_choice or_default(struct arena *arena, const struct column_choice *choice, const char *list)
{
    struct column_choice chosen = *choice;
    struct error cannot_happen;

    if (chosen.count == 0)
        column_choice_read(arena, list, &chosen, &cannot_happen);
    return chosen;
}

void report_column_list(const struct printer *printer)
{
    cleanup_arena struct arena arena = {0};
    struct grid grid = {.arena = &arena, .columns = 3};

    for (const struct gpu_column *column = gpu_columns; column->key; column++) {
        grid_add(&grid, STYLE_PLAIN, column->key);
        grid_add(&grid, STYLE_DIM, column->heading);
        grid_add(&grid, STYLE_PLAIN, column->about);
    }
    print_grid(printer, &grid);
}

const char *describe_no_gpus(struct arena *arena, const struct machine *machine)
{
    if (machine->dxg.present)
        return "This is WSL2. Its GPU is behind /dev/dxg, and the kernel shows nothing of it, not even its maker. "
               "`rocready run -- true` asks PyTorch.";
    if (machine->denied_nodes)
        return "This container may use none of the machine's GPUs.";
    if (!machine->saw_pci && !machine->saw_kfd)
        return "No AMD GPU can be seen: there are neither PCI nor KFD devices in sysfs.";
    if (machine->other_gpus.count)
        return arena_printf(arena, "This machine has no AMD GPU; it has GPUs from %s.",
                            strings_join(arena, &machine->other_gpus, " and "));
    return "This machine has no AMD GPU.";
}

const char *describe_ranges(struct arena *arena, const size_t *numbers, size_t count)
{
    return join_ranges(arena, numbers, count, ",");
}

static void note_gpu(struct tally *notes, const struct machine *machine, const struct gpu_row *row)
{
    struct arena *arena = notes->arena;
    const struct sensors *sensors = &row->sensors;
    const struct ecc_counts *errors = &row->ecc.total;
    size_t gpu = (size_t)row->index.value;

    if (row->gpu.hidden_by)
        tally_add(notes, gpu,
                  arena_printf(arena, "hidden by %s='%s'", row->gpu.hidden_by,
                               text_or(env_get(&machine->variables, row->gpu.hidden_by), "")));
    if (row->unavailable)
        tally_add(notes, gpu, row->unavailable);
    if (sensors->asleep)
        tally_add(notes, gpu, "asleep, as an idle GPU may be; it was not woken to read its sensors");
    if (sensors->resetting)
        tally_add(notes, gpu, "the driver refuses to read its sensors, as it does during a reset");
    if (row->hung)
        tally_add(notes, gpu, "a read of its sensors never returned; it may have hung");
    if (errors->correctable.value || errors->uncorrectable.value || row->ecc.retired_pages.value)
        tally_add(notes, gpu,
                  arena_printf(arena, "ECC errors: %s correctable, %s uncorrectable; retired pages: %s",
                               text_or(gpu_column_text(arena, gpu_column_find("ecc_correctable"), row), "-"),
                               text_or(gpu_column_text(arena, gpu_column_find("ecc_uncorrectable"), row), "-"),
                               text_or(gpu_column_text(arena, gpu_column_find("retired_pages"), row), "-")));
    if (sensors->link_width.known && sensors->link_width.value < sensors->best_link_width.value)
        tally_add(notes, gpu, arena_printf(arena, "its PCIe link is %s", text_or(row->link, "narrowed")));
    if (row->gpu.partitions > 1)
        tally_add(notes, gpu,
                  arena_printf(arena, "partitions, %d to a device, with %s each; a \" repeats the device's figure",
                               (int)row->gpu.partitions,
                               text_or(gpu_column_text(arena, gpu_column_find("compute_memory_bytes"), row), "-")));
    else if (row->gpu.partition.value || (text_ends(text_or(sensors->compute_partition, ""), "PX") &&
                                          !text_equal(sensors->compute_partition, "SPX")))
        tally_add(notes, gpu,
                  arena_printf(arena, "one partition, with %s; the figures are its whole device's",
                               text_or(gpu_column_text(arena, gpu_column_find("compute_memory_bytes"), row), "-")));
    if (row->memory_total.value > row->gpu.vram_bytes.value && row->gpu.vram_bytes.known)
        tally_add(notes, gpu,
                  arena_printf(arena, "integrated, so MEMORY is system memory (GTT); its VRAM is %s",
                               format_size(arena, row->gpu.vram_bytes.value)));
}

/* What is true of several GPUs is said once. */
static void report_notes(struct arena *arena, const struct printer *printer, const struct machine *machine,
                         const struct gpu_rows *rows)
{
    struct printer wrapping = *printer;
    struct tally notes = {.arena = arena};

    wrapping.width = printer->width ? printer->width : GRID_WIDTH;
    for (size_t i = 0; i < rows->count; i++)
        note_gpu(&notes, machine, &rows->items[i]);
    if (notes.count || machine->denied_nodes)
        print_text(printer, STYLE_PLAIN, "\n");
    for (const struct tally_group *note = notes.groups; note && note < notes.groups + notes.count; note++) {
        const char *label = arena_printf(arena, "GPU %s: ", describe_ranges(arena, note->members, note->count));

        print_labelled(&wrapping, STYLE_BOLD, label, note->text);
    }
    if (machine->denied_nodes)
        print_text(printer, STYLE_PLAIN, "This container's device list hides %zu of KFD's nodes.\n",
                   machine->denied_nodes);
}

static const char *process_kind(const struct gpu_process *process)
{
    return process->graphics ? "graphics" : "compute";
}

static void report_processes(struct arena *arena, const struct printer *printer, const struct gpu_processes *processes)
{
    static const char *const headings[] = {"GPU", "PID", "VRAM", "KIND", "PROCESS"};
    struct grid grid = {.arena = arena, .columns = COUNT_OF(headings)};

    if (processes->count == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, STYLE_BOLD, headings[i]);
    for (const struct gpu_process *process = processes->items; process < processes->items + processes->count;
         process++) {
        grid_add(&grid, STYLE_PLAIN, arena_printf(arena, "%zu", process->gpu));
        grid_add(&grid, STYLE_PLAIN, arena_printf(arena, "%lld", (long long)process->pid));
        grid_add(&grid, STYLE_PLAIN, process->vram_bytes.known ? format_size(arena, process->vram_bytes.value) : NULL);
        grid_add(&grid, STYLE_PLAIN, process_kind(process));
        grid_add(&grid, STYLE_PLAIN, process->name);
    }
    print_text(printer, STYLE_PLAIN, "\n");
    print_grid(printer, &grid);
}

void report_gpus(const struct printer *printer, const struct view *view, const struct column_choice *choice)
{
    cleanup_arena struct arena arena = {0};
    struct column_choice chosen = or_default(&arena, choice, DEFAULT_COLUMNS);
    struct gpu_rows rows = gpu_rows_of(&arena, view);
    struct grid grid = {.arena = &arena, .columns = chosen.count};

    if (rows.count == 0) {
        print_wrapped(printer, 0, describe_no_gpus(&arena, view->machine));
        return;
    }
    for (size_t i = 0; i < chosen.count; i++) {
        grid_add(&grid, STYLE_BOLD, chosen.columns[i]->heading);
        if (choice->count == 0 && text_equal(chosen.columns[i]->key, "model"))
            grid.elastic = number_of((int64_t)i);
    }
    for (size_t i = 0; i < rows.count * chosen.count; i++) {
        const struct gpu_row *row = &rows.items[i / chosen.count];
        const struct gpu_column *column = chosen.columns[i % chosen.count];
        const char *text = gpu_column_text(&arena, column, row);
        bool repeated = column->of_device && text && *text != '-' && row->gpu.device != (size_t)row->index.value;

        grid_add(&grid, row->gpu.hip_index.known ? STYLE_PLAIN : STYLE_DIM, repeated ? "\"" : text);
    }
    print_grid(printer, &grid);
    if (choice->count == 0) {
        report_notes(&arena, printer, view->machine, &rows);
        report_processes(&arena, printer, &rows.processes);
    }
}

/* As RFC 4180 has it. What is not known is an empty field. */
static const char *csv_field(struct arena *arena, const struct gpu_column *column, const struct gpu_row *row)
{
    json_auto_t *value = gpu_column_json(column, row);

    if (!json_is_string(value))
        return json_is_null(value) ? "" : json_to_text(arena, value, 0);

    const char *text = text_replace(arena, json_string_value(value), "\"", "\"\"");
    return strpbrk(text, "\",\n") ? arena_printf(arena, "\"%s\"", text) : text;
}

void report_gpus_csv(const struct printer *printer, const struct view *view, const struct column_choice *choice)
{
    cleanup_arena struct arena arena = {0};
    struct column_choice chosen = or_default(&arena, choice, "all");
    struct gpu_rows rows = gpu_rows_of(&arena, view);

    for (size_t line = 0; line <= rows.count; line++)
        for (size_t i = 0; i < chosen.count; i++)
            print_text(printer, STYLE_PLAIN, "%s%s",
                       line ? csv_field(&arena, chosen.columns[i], &rows.items[line - 1]) : chosen.columns[i]->key,
                       i + 1 < chosen.count ? "," : "\n");
}

static json_t *processes_to_json(const struct gpu_processes *processes, size_t gpu)
{
    json_t *list = processes->known ? json_array() : json_null();

    for (size_t i = 0; i < processes->count; i++) {
        const struct gpu_process *process = &processes->items[i];

        if (process->gpu == gpu)
            json_array_append_new(
                list, json_pack("{sI so so ss}", "pid", (json_int_t)process->pid, "name", json_from_text(process->name),
                                "vram_bytes", json_from_number(process->vram_bytes), "kind", process_kind(process)));
    }
    return list;
}

static json_t *machine_to_json(const struct machine *machine)
{
    json_t *object = must_have(json_object());

    json_put_text(object, "os", machine->os);
    json_put_text(object, "kernel", machine->kernel);
    json_put_text(object, "driver", machine->driver_version);
    json_put_text(object, "system_rocm", machine->system_rocm);
    json_put_text(object, "container", machine->container);
    json_put(object, "dxg", machine->saw_dev ? json_boolean(machine->dxg.present) : json_null());
    json_put(object, "denied_kfd_nodes", json_integer((json_int_t)machine->denied_nodes));
    return object;
}

json_t *gpus_to_json(const struct view *view, const struct column_choice *choice)
{
    cleanup_arena struct arena arena = {0};
    struct column_choice chosen = or_default(&arena, choice, "all");
    struct gpu_rows rows = gpu_rows_of(&arena, view);
    json_t *gpus = json_array();

    for (size_t i = 0; i < rows.count; i++) {
        json_t *gpu = json_object();

        for (size_t j = 0; j < chosen.count; j++)
            json_put(gpu, chosen.columns[j]->key, gpu_column_json(chosen.columns[j], &rows.items[i]));
        if (choice->count == 0)
            json_put(gpu, "processes", processes_to_json(&rows.processes, i));
        json_array_append_new(gpus, gpu);
    }
    return json_pack("{so so}", "gpus", gpus, "machine", machine_to_json(view->machine));
}
