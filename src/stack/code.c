#include "stack/code.h"

#include "base/file.h"
#include "base/path.h"

#include <string.h>

/* The libraries in NAME.libs belong to the package NAME, and are hidden with it. */
static bool supplies(const char *folder, const char *entry)
{
    cleanup_arena struct arena arena = {0};
    int length = (int)strcspn(entry, ".");

    if (text_ends(entry, ".so") && file_is_regular(path_join(&arena, folder, entry)))
        return true;
    return length && file_exists(arena_printf(&arena, "%s/%.*s/__init__.py", folder, length, entry));
}

static void skip_hidden(const struct stack *stack, const char *folder, struct scan *scan)
{
    cleanup_arena struct arena arena = {0};
    struct strings entries = folder_list(&arena, folder);

    for (size_t i = 0; i < stack->path.count && !text_equal(stack->path.items[i], folder); i++)
        for (size_t j = 0; j < entries.count; j++)
            if (supplies(stack->path.items[i], entries.items[j]))
                strings_add(scan->arena, &scan->skipped, path_join(scan->arena, folder, entries.items[j]));
}

int stack_scan(const struct stack *stack, struct scan *scan, struct error *err)
{
    for (size_t i = 0; i < stack->folders.count; i++) {
        if (strings_contain(&stack->path, stack->folders.items[i]))
            skip_hidden(stack, stack->folders.items[i], scan);
        if (scan_path(scan, stack->folders.items[i], err) < 0)
            return -1;
    }
    return 0;
}

/* Most of a package is Python and headers, in thousands of files. Its libraries are at its top, or in these. */
static void scan_package(const char *folder, struct scan *scan)
{
    struct strings entries = folder_list(scan->arena, folder);
    struct error ignored;

    scan->skipped = (struct strings){0};
    for (size_t i = 0; i < entries.count; i++)
        if (!text_equal(entries.items[i], "lib") && !text_equal(entries.items[i], ".kpack") &&
            !text_ends(entries.items[i], ".so"))
            strings_add(scan->arena, &scan->skipped, path_join(scan->arena, folder, entries.items[i]));
    if (entries.count)
        scan_path(scan, folder, &ignored);
}

void stack_scan_essentials(const struct stack *stack, struct scan *scan)
{
    static const char *const companions[] = {"torchvision", "torchaudio", "vllm", "xformers"};
    const char *site = path_parent(scan->arena, stack->torch.folder);
    struct strings entries = folder_list(scan->arena, site);

    scan_package(stack->torch.folder, scan);
    for (size_t i = 0; i < entries.count; i++) {
        const char *name = entries.items[i];
        const char *path = path_join(scan->arena, site, name);
        struct error ignored;

        if (text_starts(name, "_rocm_sdk_libraries") || TEXT_AMONG(companions, name))
            scan_package(path, scan);
        else if (text_starts(name, "flash_attn") && text_ends(name, ".so"))
            scan_path(scan, path, &ignored);
    }
}
