/* A library's table of sections is at its end, so each one in a wheel is unpacked into a nameless temporary file. */
#include "codeobj/formats.h"
#include "codeobj/scan.h"

#include "base/file.h"
#include "base/path.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Real wheels unpack to under ten times their size. */
enum { MOST_GROWTH = 100, ALWAYS_ALLOWED = 64 * MIB, MOST_MEMBERS = 100000, CHUNK = 64 * KIB };

struct wheel {
    struct scan *scan;
    struct archive *archive;
    int64_t allowance;
    int scratch;
};

static void close_wheel(struct wheel *wheel)
{
    archive_read_free(wheel->archive);
    fd_close(&wheel->scratch);
}

static int fail_wheel(const struct wheel *wheel, struct error *err)
{
    return fail(err, "%s", text_or(archive_error_string(wheel->archive), "it is damaged"));
}

static int open_scratch(struct wheel *wheel, struct error *err)
{
    const char *chosen = secure_getenv("TMPDIR");
    const char *folder = chosen && *chosen ? chosen : "/var/tmp";

    if (wheel->scratch < 0)
        wheel->scratch = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (wheel->scratch < 0 || ftruncate(wheel->scratch, 0) < 0 || lseek(wheel->scratch, 0, SEEK_SET) < 0)
        return fail_errno(err, "cannot make a temporary file in %s", folder);
    return 0;
}

static int read_member(struct wheel *wheel, const char *path, int64_t stated, struct error *err)
{
    struct scan *scan = wheel->scan;
    char chunk[CHUNK];
    bool wants_text = scan_wants_text(scan, path);
    la_ssize_t size =
        wants_text || !scan_by_name(scan, path) ? archive_read_data(wheel->archive, chunk, sizeof chunk) : 0;

    if (size > 0 && wants_text) {
        scan->torch_folder = path_parent(scan->arena, path);
        scan->torch_version_py = arena_copy(scan->arena, chunk, (size_t)size);
    }
    if (size >= 0 && !format_is_known(chunk, (size_t)size))
        return 0;
    if (open_scratch(wheel, err) < 0)
        return -1;
    for (; size > 0; size = archive_read_data(wheel->archive, chunk, sizeof chunk)) {
        if (stated > wheel->allowance || size > wheel->allowance)
            return fail(err, "the wheel unpacks to over %d times its size", MOST_GROWTH);
        stated -= size;
        wheel->allowance -= size;
        if (fd_write_all(wheel->scratch, chunk, (size_t)size) != (size_t)size)
            return fail_errno(err, "cannot write a temporary file");
    }
    if (size < 0)
        return fail_wheel(wheel, err);
    scan_file(scan, path, wheel->scratch, false);
    return 0;
}

int scan_wheel(struct scan *scan, const char *path, struct error *err)
{
    CLEANUP(close_wheel)
    struct wheel wheel = {scan, must_have(archive_read_new()), MOST_GROWTH * file_size(path) + ALWAYS_ALLOWED, -1};
    struct archive_entry *entry;
    int status;

    archive_read_support_format_zip_seekable(wheel.archive);
    if (archive_read_open_filename(wheel.archive, path, CHUNK) != ARCHIVE_OK)
        return fail(err, "it is not a whole wheel: %s", text_or(archive_error_string(wheel.archive), "it is damaged"));

    while ((status = archive_read_next_header(wheel.archive, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN) {
        cleanup_arena struct arena arena = {0};
        const char *member = arena_printf(&arena, "%s/%s", path, text_or(archive_entry_pathname(entry), "?"));
        struct error problem;

        if (archive_file_count(wheel.archive) > MOST_MEMBERS)
            return fail(err, "it has over %d members", MOST_MEMBERS);
        if (archive_entry_filetype(entry) == AE_IFREG &&
            read_member(&wheel, member, archive_entry_size(entry), &problem) < 0)
            scan_add_problem(scan, member, problem.message);
    }
    return status == ARCHIVE_EOF ? 0 : fail_wheel(&wheel, err);
}
