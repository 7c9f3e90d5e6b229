#include "base/file.h"

#include "base/compat.h"
#include "base/path.h"
#include "base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_SIZE = 64 * KIB, LARGEST_TEXT = MIB };

void fd_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int fd_read_all(int fd, struct buffer *into)
{
    char chunk[CHUNK_SIZE];
    ssize_t size;

    while ((size = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0) {
        if (!buffer_add(into, chunk, (size_t)size)) {
            errno = EFBIG;
            return -1;
        }
    }
    return (int)size;
}

size_t fd_write_all(int fd, const void *bytes, size_t size)
{
    size_t done = 0;

    while (done < size) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);

        if (written > 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}

/* Without readdir(), whose set-up costs more than reading a small folder does. */
struct strings fd_names(struct arena *arena, int fd)
{
    alignas(struct dirent64) char entries[16 * KIB];
    struct strings names = {0};
    ssize_t size;

    while (fd >= 0 && (size = getdents64(fd, entries, sizeof entries)) > 0) {
        for (const char *at = entries; at < entries + size;) {
            const struct dirent64 *entry = (const struct dirent64 *)at;

            if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
                strings_add(arena, &names, arena_strdup(arena, entry->d_name));
            at += entry->d_reclen;
        }
    }
    fd_close(&fd);
    return names;
}

struct strings fd_list(struct arena *arena, int fd)
{
    struct strings names = fd_names(arena, fd);

    strings_sort_unique(&names);
    return names;
}

static mode_t file_type(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

bool fd_has_input(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISREG(status.st_mode));
}

bool file_exists(const char *path)
{
    return file_type(path) != 0;
}

bool file_is_regular(const char *path)
{
    return file_type(path) == S_IFREG;
}

bool file_is_folder(const char *path)
{
    return file_type(path) == S_IFDIR;
}

bool file_is_real_folder(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_is_program(const char *path)
{
    return file_is_regular(path) && access(path, X_OK) == 0;
}

off_t file_size(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : -1;
}

int file_read(const char *path, struct buffer *into, struct error *err)
{
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    cleanup_arena struct arena arena = {0};

    if (fd >= 0 && fd_read_all(fd, into) == 0)
        return 0;
    if (errno != EFBIG)
        return fail_errno(err, "cannot read %s", path);
    error_set(err, "%s: too large: the limit is %s", path, format_size(&arena, (int64_t)into->limit));
    err->code = EFBIG;
    return -1;
}

char *file_text(struct arena *arena, const char *path)
{
    cleanup_buffer struct buffer content = {.limit = LARGEST_TEXT};
    struct error ignored;

    return file_read(path, &content, &ignored) < 0 ? NULL : buffer_text(&content, arena);
}

int file_create(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err)
{
    cleanup_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0)
        return fail_errno(err, "cannot create %s", path);
    if (fd_write_all(fd, bytes, size) == size)
        return 0;
    error_set_errno(err, "cannot write %s", path);
    unlink(path);
    return -1;
}

/* A name beside `path` that no other process will choose. */
static const char *partial_name(struct arena *arena, const char *path)
{
    return arena_printf(arena, "%s/.partial-%08x", path_parent(arena, path), arc4random());
}

int file_replace(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *partial = partial_name(&arena, path);

    if (file_exists(path) && !file_is_regular(path))
        return fail(err, "cannot write %s: it is not a plain file", path);
    if (file_create(partial, bytes, size, mode, err) < 0)
        errno = err->code;
    else if (rename(partial, path) == 0)
        return 0;
    error_set_errno(err, "cannot write %s", path);
    unlink(partial);
    return -1;
}

struct strings folder_list(struct arena *arena, const char *path)
{
    return fd_list(arena, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

struct strings paths_matching(struct arena *arena, const char *pattern)
{
    struct strings paths = {0};
    glob_t found = {0};

    errno = 0;
    if (glob(pattern, 0, NULL, &found) == GLOB_NOSPACE || errno == ENOMEM)
        must_have(NULL);
    for (size_t i = 0; i < found.gl_pathc; i++)
        strings_add(arena, &paths, arena_strdup(arena, found.gl_pathv[i]));
    globfree(&found);
    return paths;
}

int folder_create(const char *path, mode_t mode, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *parent = path_parent(&arena, path);

    if (file_is_folder(path))
        return 0;
    if (!text_equal(parent, path) && folder_create(parent, mode, err) < 0)
        return -1;
    if (mkdir(path, mode) < 0 && !(errno == EEXIST && file_is_folder(path)))
        return fail_errno(err, "cannot create %s", path);
    return 0;
}

int folder_remove(const char *path, struct error *err)
{
    cleanup_arena struct arena arena = {0};

    if (unlink(path) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return fail_errno(err, "cannot remove %s", path);

    struct strings names = folder_list(&arena, path);
    for (size_t i = 0; i < names.count; i++)
        if (folder_remove(path_join(&arena, path, names.items[i]), err) < 0)
            return -1;
    return rmdir(path) < 0 ? fail_errno(err, "cannot remove %s", path) : 0;
}

static int copy_bytes(const char *from, const char *to, mode_t mode)
{
    cleanup_fd int in = open(from, O_RDONLY | O_CLOEXEC);
    cleanup_fd int out = in < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & ACCESSPERMS);
    char chunk[CHUNK_SIZE];
    ssize_t size = -1;

    while (out >= 0 && (size = TEMP_FAILURE_RETRY(read(in, chunk, sizeof chunk))) > 0)
        if (fd_write_all(out, chunk, (size_t)size) != (size_t)size)
            return -1;
    return (int)size;
}

static int copy_link(const char *from, const char *to)
{
    char target[PATH_MAX] = {0};
    return readlink(from, target, sizeof target - 1) < 0 ? -1 : symlink(target, to);
}

static int copy_entry(const char *from, const char *to, struct copy_totals *totals, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *partial = partial_name(&arena, to);
    struct stat status;

    if (lstat(from, &status) < 0)
        return fail_errno(err, "cannot read %s", from);
    if (S_ISDIR(status.st_mode))
        return folder_copy(from, to, totals, err);
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return 0;

    int copied = S_ISLNK(status.st_mode) ? copy_link(from, partial) : copy_bytes(from, partial, status.st_mode);
    if (copied < 0 || rename(partial, to) < 0) {
        error_set_errno(err, "cannot copy %s to %s", from, to);
        unlink(partial);
        return -1;
    }
    totals->files++;
    totals->bytes += status.st_size;
    return 0;
}

int folder_copy(const char *from, const char *to, struct copy_totals *totals, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    int fd = open(from, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return fail_errno(err, "cannot read %s", from);

    struct strings names = fd_list(&arena, fd);
    if (folder_create(to, ACCESSPERMS, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (copy_entry(path_join(&arena, from, name), path_join(&arena, to, name), totals, err) < 0)
            return -1;
    }
    return 0;
}
