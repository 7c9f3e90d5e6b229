#include "codeobj/scan.h"

#include "base/file.h"
#include "base/path.h"
#include "codeobj/formats.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { DEEPEST_FOLDER = 64 };

#define IMAGES_FOLDER "/aotriton.images/"

/* A site folder or a wheel on the way holds packages. Without one, the root is a package, or holds them. */
static const char *package_of(const struct scan *scan, const char *path, const char *below)
{
    const char *start = scan->root_is_package ? NULL : below;

    for (const char *at = path; (at = strchr(at, '/')); at++) {
        size_t length = (size_t)(at - path);

        if ((length >= strlen("-packages") && text_starts(at - strlen("-packages"), "-packages/")) ||
            (length >= strlen(".whl") && text_starts(at - strlen(".whl"), ".whl/")))
            start = at + 1;
    }
    return start ? arena_copy(scan->arena, path, (size_t)(start - path) + strcspn(start, "/")) : scan->root;
}

static void place(const struct scan *scan, struct code *code, const char *path)
{
    code->path = arena_strdup(scan->arena, path);
    code->below = path_within(code->path, scan->root);
    if (!code->below || !*code->below)
        code->below = path_name(code->path);
    code->package = package_of(scan, code->path, code->below);
}

static struct code *add_code(struct scan *scan, const char *path, enum code_form form)
{
    struct code *code = ARENA_APPEND(scan->arena, scan->files, scan->count);

    code->form = form;
    place(scan, code, path);
    return code;
}

void scan_add_problem(struct scan *scan, const char *path, const char *problem)
{
    add_code(scan, path, CODE_LIBRARY)->problem = arena_strdup(scan->arena, problem);
}

/* A folder of kernel files counts as one library, with one bundle. */
static struct code *folder_code(struct scan *scan, const char *folder, enum code_form form)
{
    for (size_t i = scan->count; i > 0; i--)
        if (scan->files[i - 1].form == form && text_equal(scan->files[i - 1].path, folder))
            return &scan->files[i - 1];

    struct code *code = add_code(scan, folder, form);
    ARENA_APPEND(scan->arena, code->sets, code->set_count)->bundles = 1;
    return code;
}

static void add_target(struct arena *arena, struct strings *targets, const char *target)
{
    if (text_is_label(target) && !strings_contain(targets, target) && targets->count < CODE_MAX_TARGETS) {
        strings_add(arena, targets, arena_strdup(arena, target));
        targets_sort(targets);
    }
}

static void add_to_folder(struct scan *scan, struct code *code, const char *target)
{
    add_target(scan->arena, &code->targets, target);
    code->sets[0].targets = code->targets;
}

/* "gfx90a:xnack-", of "gfx90a-xnack-.hsaco". */
static const char *target_in_name(struct arena *arena, const char *rest)
{
    if (!text_starts(rest, "gfx"))
        return NULL;
    return text_replace(arena, text_replace(arena, arena_copy(arena, rest, strcspn(rest, "._")), "-xnack", ":xnack"),
                        "-sramecc", ":sramecc");
}

static bool is_index_suffix(const char *suffix)
{
    return text_starts(suffix, ".dat") || text_equal(suffix, ".yaml");
}

/* Tensile's index, TensileLibrary_lazy_GFX.dat, decides whether a target is supported: kernels without one are not. */
static bool add_tensile_file(struct scan *scan, const char *path)
{
    cleanup_arena struct arena arena = {0};
    const char *name = path_name(path);

    if (!text_starts(name, "TensileLibrary") && !text_starts(name, "Kernels.so-") && !text_starts(name, "extop_"))
        return false;

    const char *rest = text_or(text_after(name, "TensileLibrary_lazy_"), text_after(name, "TensileLibrary_"));
    const char *indexed = rest && is_index_suffix(rest + strcspn(rest, "._")) ? target_in_name(&arena, rest) : NULL;
    bool one_index = is_index_suffix(text_after(name, "TensileLibrary"));
    bool kernels = text_ends(name, ".co") || text_ends(name, ".hsaco");
    const char *folder = path_parent(&arena, path);

    if (!indexed && !one_index && !kernels)
        return true;
    /* Newer releases give each target a folder of its own. */
    if (text_starts(path_name(folder), "gfx"))
        folder = path_parent(&arena, folder);

    struct code *code = folder_code(scan, folder, CODE_KERNELS);
    add_to_folder(scan, code, indexed);
    add_target(scan->arena, &code->kernel_targets, kernels ? target_in_name(&arena, strstr(name, "gfx")) : NULL);
    code->one_index |= one_index;
    for (size_t i = 0; code->one_index && i < code->kernel_targets.count; i++)
        add_to_folder(scan, code, code->kernel_targets.items[i]);
    return true;
}

bool scan_by_name(struct scan *scan, const char *path)
{
    static const char *const texts[] = {".py",  ".pyc", ".pyi",  ".h",   ".hpp", ".cuh",
                                        ".cpp", ".txt", ".json", ".dat", ".md",  ".cmake"};
    cleanup_arena struct arena arena = {0};
    const char *images = strstr(path, IMAGES_FOLDER);

    if (images) {
        const char *pack = text_after(images, IMAGES_FOLDER "amd-");
        const char *folder = arena_copy(&arena, path, (size_t)(images - path) + strlen(IMAGES_FOLDER) - 1);

        add_to_folder(scan, folder_code(scan, folder, CODE_IMAGES),
                      pack ? arena_copy(&arena, pack, strcspn(pack, "/")) : NULL);
        return true;
    }
    return add_tensile_file(scan, path) || TEXT_AMONG(texts, strrchr(path_name(path), '.'));
}

bool scan_wants_text(const struct scan *scan, const char *path)
{
    return !scan->torch_folder && text_ends(path, "/torch/version.py");
}

void scan_file(struct scan *scan, const char *path, int fd, bool on_disk)
{
    struct code code = {.path = path};
    struct error err;
    const struct code_reader reader = {scan->arena, scan->elf_names, &code, &err};
    struct stat status = {0};

    fstat(fd, &status);
    if (read_any(&reader, (struct span){fd, 0, (uint64_t)status.st_size}) < 0 ||
        (code.form == CODE_SPLIT && on_disk && resolve_packs(&reader) < 0))
        code.problem = arena_strdup(scan->arena, err.message);
    if (code.targets.count || code.problem || code.form == CODE_SPLIT) {
        place(scan, &code, path);
        code.linked = on_disk && lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
        *ARENA_APPEND(scan->arena, scan->files, scan->count) = code;
    } else if (code.cuda) {
        place(scan, &code, path);
        *ARENA_APPEND(scan->arena, scan->cuda_files, scan->cuda_count) = code;
    }
}

static int scan_one(struct scan *scan, const char *path, struct error *err)
{
    cleanup_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0)
        return fail_errno(err, "it cannot be opened");
    if (span_starts((struct span){fd, 0, 4}, "PK\3\4") || text_ends(path, ".whl"))
        return scan_wheel(scan, path, err);
    scan_file(scan, path, fd, true);
    return 0;
}

struct walk {
    struct scan *scan;
    struct strings folders; /* the root and the folders that links led to, with their links followed */
    struct strings files;   /* the files that links led to */
    bool beyond_link;
};

/*
 * A link to something elsewhere is followed once, as conda's into its lib/ must be. What is inside is met anyway, and a
 * folder above would bring in all its other contents.
 */
static bool is_worth_following(struct walk *walk, struct arena *scratch, const char *path, struct strings *followed)
{
    const char *real = path_real(scratch, path);

    if (!real || strings_contain(followed, real))
        return false;
    for (size_t i = 0; i < walk->folders.count; i++)
        if (path_within(real, walk->folders.items[i]) || path_within(walk->folders.items[i], real))
            return false;
    strings_add(walk->scan->arena, followed, arena_strdup(walk->scan->arena, real));
    return true;
}

static void walk_file(struct walk *walk, struct arena *scratch, const char *path, mode_t mode)
{
    struct scan *scan = walk->scan;
    struct error err;

    if (scan_wants_text(scan, path) && file_is_regular(path)) {
        scan->torch_folder = path_parent(scan->arena, path);
        scan->torch_version_py = file_text(scan->arena, path);
    }
    if (scan_by_name(scan, path))
        return;
    if (!S_ISREG(mode) &&
        !(S_ISLNK(mode) && file_is_regular(path) && is_worth_following(walk, scratch, path, &walk->files)))
        return;

    /* Other zip files, such as checkpoints, are not installed code. */
    cleanup_fd int fd = text_ends(path, ".whl") ? -1 : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        scan_file(scan, path, fd, true);
    else if (scan_one(scan, path, &err) < 0)
        scan_add_problem(scan, path, err.message);
}

static bool is_named_as_kernel(const char *name)
{
    return text_ends(name, ".dat") || text_ends(name, ".co") || text_ends(name, ".hsaco") || text_ends(name, ".aks2");
}

/*
 * A ROCm PyTorch has tens of thousands of kernel files, whose names say all. Sorting them, or asking what each is,
 * would take most of the time. Returns the other names.
 */
static struct strings take_kernel_files(struct scan *scan, const char *folder, struct strings names)
{
    size_t kept = 0;

    for (size_t i = 0; i < names.count; i++) {
        cleanup_arena struct arena scratch = {0};
        const char *name = names.items[i];

        if (!is_named_as_kernel(name) || !scan_by_name(scan, arena_printf(&scratch, "%s/%s", folder, name)))
            names.items[kept++] = name;
    }
    names.count = kept;
    return names;
}

static void walk_folder(struct walk *walk, const char *folder, int depth)
{
    cleanup_arena struct arena names_arena = {0};
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct strings names = fd_names(&names_arena, fd);

    if (fd < 0 || depth > DEEPEST_FOLDER) {
        scan_add_problem(walk->scan, folder, fd < 0 ? "it cannot be opened" : "it is too deep in the tree");
        return;
    }
    if (depth)
        names = take_kernel_files(walk->scan, folder, names);
    strings_sort_unique(&names);
    for (size_t i = 0; i < names.count; i++) {
        cleanup_arena struct arena scratch = {0};
        const char *path = arena_printf(&scratch, "%s/%s", folder, names.items[i]);
        struct stat status;

        if (lstat(path, &status) < 0 || text_equal(names.items[i], "__pycache__") ||
            (depth == 0 && strings_contain(&walk->scan->skipped, path)))
            continue;
        if (S_ISDIR(status.st_mode)) {
            walk_folder(walk, path, depth + 1);
        } else if (!S_ISLNK(status.st_mode) || !file_is_folder(path)) {
            walk_file(walk, &scratch, path, status.st_mode);
        } else if (!walk->beyond_link && is_worth_following(walk, &scratch, path, &walk->folders)) {
            walk->beyond_link = true;
            walk_folder(walk, path, depth + 1);
            walk->beyond_link = false;
        }
    }
}

int scan_path(struct scan *scan, const char *path, struct error *err)
{
    const char *real = path_real(scan->arena, path);
    size_t before = scan->count;

    if (!real)
        return fail_errno(err, "cannot read %s", path);
    scan->root = file_is_folder(path) ? path_join(scan->arena, "", path) : path;
    scan->root_is_package = file_exists(path_join(scan->arena, path, "__init__.py"));
    if (file_is_folder(path)) {
        struct walk walk = {.scan = scan};

        strings_add(scan->arena, &walk.folders, real);
        walk_folder(&walk, scan->root, 0);
        return 0;
    }
    if (!file_is_regular(path))
        return fail(err, "%s is neither a file nor a folder", path);
    if (scan_one(scan, path, err) < 0)
        return fail_context(err, "%s", path);
    if (scan->count == before)
        add_code(scan, path, CODE_LIBRARY);
    else if (scan->files[before].problem && text_equal(scan->files[before].path, path))
        return fail(err, "%s: %s", path, scan->files[before].problem);
    return 0;
}
