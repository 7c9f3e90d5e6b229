#include "platform/kubeflow/unpack.h"

#include "base/digest.h"
#include "base/json.h"
#include "base/pack.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_HEADING = 16 * KIB, FOLDER_FLAGS = O_PATH | O_DIRECTORY | O_CLOEXEC };

int unpacker_open(struct unpacker *unpacker, const char *folder, struct copy_totals *totals, struct error *err)
{
    *unpacker =
        (struct unpacker){.totals = totals, .top = -1, .heading.limit = LONGEST_HEADING, .parent = -1, .file = -1};
    if (folder_create(folder, ACCESSPERMS, err) < 0)
        return -1;
    unpacker->top = open(folder, FOLDER_FLAGS);
    return unpacker->top < 0 ? fail_errno(err, "cannot open %s", folder) : 0;
}

static void drop_entry(struct unpacker *unpacker)
{
    if (unpacker->partial)
        unlinkat(unpacker->parent, unpacker->partial, 0);
    unpacker->partial = NULL;
    fd_close(&unpacker->file);
    fd_close(&unpacker->parent);
    arena_free(&unpacker->arena);
}

void unpacker_close(struct unpacker *unpacker)
{
    drop_entry(unpacker);
    fd_close(&unpacker->top);
    buffer_free(&unpacker->heading);
}

static int open_parent(struct unpacker *unpacker, struct error *err)
{
    struct strings parts = text_split(&unpacker->arena, unpacker->path, '/');

    if (!parts.count || strings_contain(&parts, "") || strings_contain(&parts, ".") || strings_contain(&parts, ".."))
        return fail(err, "the name %s leads out of the outputs", unpacker->path);
    unpacker->parent = openat(unpacker->top, ".", FOLDER_FLAGS);
    for (size_t i = 0; unpacker->parent >= 0 && i + 1 < parts.count; i++) {
        cleanup_fd int outer = unpacker->parent;

        unpacker->parent = openat(outer, parts.items[i], FOLDER_FLAGS | O_NOFOLLOW);
    }
    return unpacker->parent < 0 ? fail_errno(err, "cannot write %s", unpacker->path) : 0;
}

static int finish_entry(struct unpacker *unpacker, struct error *err)
{
    int file = unpacker->file;

    unpacker->file = -1;
    if ((file >= 0 && close(file) < 0) ||
        renameat(unpacker->parent, unpacker->partial, unpacker->parent, path_name(unpacker->path)) < 0)
        return fail_errno(err, "cannot write %s", unpacker->path);
    unpacker->partial = NULL;
    unpacker->totals->files++;
    return 0;
}

static int begin_entry(struct unpacker *unpacker, const json_t *heading, struct error *err)
{
    struct arena *arena = &unpacker->arena;
    const char *kind = json_text_at(heading, "kind");
    const char *target = base64_decode(arena, text_or(json_text_at(heading, "target"), ""), NULL);
    struct number size = number_within(json_number_at(heading, "size"), 0, INT64_MAX);
    bool is_link = text_equal(kind, "link") && target;

    unpacker->path = base64_decode(arena, text_or(json_text_at(heading, "path"), ""), NULL);
    if (!unpacker->path || !(is_link || text_equal(kind, "folder") || (text_equal(kind, "file") && size.known)))
        return fail(err, "what the pod sent is damaged");
    if (open_parent(unpacker, err) < 0)
        return -1;
    if (text_equal(kind, "folder")) {
        bool made = mkdirat(unpacker->parent, path_name(unpacker->path), ACCESSPERMS) == 0 || errno == EEXIST;
        return made ? 0 : fail_errno(err, "cannot make %s", unpacker->path);
    }

    unpacker->partial = arena_printf(arena, ".rocready-%s.partial", random_hex(arena, 8));
    if (!is_link)
        unpacker->file = openat(unpacker->parent, unpacker->partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                ((mode_t)json_number_at(heading, "mode").value & ACCESSPERMS) | S_IRUSR | S_IWUSR);
    if (is_link ? symlinkat(target, unpacker->parent, unpacker->partial) < 0 : unpacker->file < 0)
        return fail_errno(err, "cannot write %s", unpacker->path);
    unpacker->left = is_link ? 0 : size.value;
    return unpacker->left ? 0 : finish_entry(unpacker, err);
}

/* Each returns how many bytes it took, or -1. */
static ssize_t take_heading(struct unpacker *unpacker, const char *bytes, size_t size, struct error *err)
{
    const char *end = memchr(bytes, '\n', size);
    size_t taken = end ? (size_t)(end - bytes) + 1 : size;

    if (!buffer_add(&unpacker->heading, bytes, taken))
        return fail(err, "what the pod sent is damaged: a file's heading is over %lld KiB", LONGEST_HEADING / KIB);
    if (!end)
        return (ssize_t)taken;

    json_auto_t *heading = json_loadb(unpacker->heading.data, unpacker->heading.size, 0, NULL);
    buffer_drop(&unpacker->heading, unpacker->heading.size);
    drop_entry(unpacker);
    unpacker->finished = text_equal(json_text_at(heading, "kind"), "end");
    return !unpacker->finished && begin_entry(unpacker, heading, err) < 0 ? -1 : (ssize_t)taken;
}

static ssize_t take_content(struct unpacker *unpacker, const char *bytes, size_t size, struct error *err)
{
    size_t taken = (size_t)MIN((int64_t)size, unpacker->left);

    if (fd_write_all(unpacker->file, bytes, taken) < taken)
        return fail_errno(err, "cannot write %s", unpacker->path);
    unpacker->left -= (int64_t)taken;
    unpacker->totals->bytes += (long long)taken;
    return !unpacker->left && finish_entry(unpacker, err) < 0 ? -1 : (ssize_t)taken;
}

int unpacker_feed(struct unpacker *unpacker, const char *bytes, size_t size, struct error *err)
{
    for (size_t at = 0; at < size && !unpacker->finished;) {
        ssize_t taken = (unpacker->left ? take_content : take_heading)(unpacker, bytes + at, size - at, err);

        if (taken < 0)
            return -1;
        at += (size_t)taken;
    }
    return 0;
}
