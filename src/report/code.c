#include "report/code.h"

#include "base/json.h"
#include "diagnose/code_rules.h"

json_t *code_to_json(const struct catalog *catalog, const struct scan *scan)
{
    static const char *const forms[] = {
        [CODE_LIBRARY] = "library",    [CODE_SPLIT] = "split-library", [CODE_PACK] = "kpack",
        [CODE_OBJECT] = "code-object", [CODE_KERNELS] = "tensile",     [CODE_IMAGES] = "aotriton",
    };
    cleanup_arena struct arena arena = {0};
    json_t *files = must_have(json_array());

    for (size_t i = 0; i < scan->count; i++) {
        const struct code *code = &scan->files[i];
        struct strings targets = code_targets(&arena, catalog, code);

        json_array_append_new(files,
                              json_pack("{so so ss sI so}", "path", json_from_text(code->path), "targets",
                                        json_from_strings(&targets), "form", forms[code->form], "bundles",
                                        (json_int_t)code_bundle_count(code), "problem", json_from_text(code->problem)));
    }
    return files;
}

static const char *why_no_targets(const json_t *file)
{
    const char *form = json_text_at(file, "form");

    if (json_text_at(file, "problem"))
        return json_text_at(file, "problem");
    if (text_equal(form, "split-library"))
        return "none: its .kpack files are not here";
    return text_equal(form, "tensile") ? "none: it has no TensileLibrary index" : "no AMD GPU code";
}

void report_code(const struct printer *printer, const json_t *files)
{
    if (json_array_size(files) == 0)
        print_text(printer, STYLE_PLAIN, "No AMD GPU code was found.\n");
    for (size_t i = 0; i < json_array_size(files); i++) {
        cleanup_arena struct arena arena = {0};
        const json_t *file = json_array_get(files, i);
        const json_t *next = json_array_get(files, i + 1);
        struct strings targets = json_to_strings(&arena, json_object_get(file, "targets"));

        print_text(printer, STYLE_BOLD, "%s\n", json_text_at(file, "path"));
        if (targets.count && json_equal(json_object_get(file, "targets"), json_object_get(next, "targets")))
            continue;
        print_text(printer, STYLE_PLAIN, "    ");
        print_wrapped(printer, 4, targets.count ? strings_join(&arena, &targets, " ") : why_no_targets(file));
    }
}

void report_stack(const struct printer *printer, json_t *stack)
{
    static const char *const fields[][2] = {
        {"python", "python"},
        {"version", "python_version"},
        {"glibc", "glibc"},
        {"torch build", "torch_build"},
        {"torch's ROCm", "rocm"},
        {"torch's HIP", "hip"},
        {"torch's CUDA", "cuda"},
        {"installed ROCm", "installed_rocm"},
        {"  in", "installed_rocm_path"},
    };
    cleanup_arena struct arena arena = {0};
    struct grid grid = {.arena = &arena, .columns = 2};
    const char *name;
    json_t *version;

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        grid_add_field(&grid, STYLE_DIM, fields[i][0], json_text_at(stack, fields[i][1]));
    json_object_foreach (json_object_get(stack, "packages"), name, version) {
        grid_add(&grid, STYLE_PLAIN, name);
        grid_add(&grid, STYLE_PLAIN, json_string_value(version));
    }
    print_grid(printer, &grid);
}
