#include "platform/polyaxon/artifacts.h"

#include "base/digest.h"
#include "base/json.h"
#include "base/path.h"
#include "base/url.h"
#include "diagnose/polyaxon_status.h"
#include "platform/pod.h"
#include "platform/polyaxon/polyaxon.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEEPEST = 64, MOST_ENTRIES = 1000 * 1000, UPLOAD_TIMEOUT_MS = 30 * 60 * 1000, BOUNDARY_DIGITS = 32 };

static void add_advice(const struct polyaxon_client *client, struct error *err)
{
    if (client->untrusted_agent)
        error_set(err, "%s. %s", arena_strdup(client->arena, err->message), polyaxon_agent_advice(client));
}

int polyaxon_upload(struct polyaxon_client *client, const char *folder, const char *name, const char *bytes,
                    size_t size, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *options = json_pack("{ss sb sb}", "path", folder, "untar", false, "overwrite", true);
    struct http_request request = polyaxon_stream_request(&arena, client, "artifact", "");
    const char *boundary = random_hex(&arena, BOUNDARY_DIGITS);

    if (client->store)
        json_put_text(options, "connection", client->store);

    const char *head = arena_printf(&arena,
                                    "--%s\r\nContent-Disposition: form-data; name=\"json\"\r\n\r\n%s\r\n"
                                    "--%s\r\nContent-Disposition: form-data; name=\"upload_file\"; filename=\"%s\"\r\n"
                                    "Content-Type: application/octet-stream\r\n\r\n",
                                    boundary, json_to_text(&arena, options, JSON_COMPACT), boundary, name);
    const char *tail = arena_printf(&arena, "\r\n--%s--\r\n", boundary);
    request.body_size = strlen(head) + size + strlen(tail);

    char *body = arena_alloc(&arena, request.body_size + 1, 1);
    stpcpy(mempcpy(stpcpy(body, head), bytes, size), tail);
    request.method = "POST";
    request.repeatable = true;
    request.body = body;
    strings_add(&arena, &request.headers,
                arena_printf(&arena, "Content-Type: multipart/form-data; boundary=%s", boundary));
    if (polyaxon_call_within(client, request, UPLOAD_TIMEOUT_MS, err) == 0)
        return 0;
    add_advice(client, err);
    return fail_context(err, "cannot upload %s to Polyaxon's store", name);
}

const char *polyaxon_echo(struct arena *arena, const struct launch *launch)
{
    return arena_printf(arena, "rocready run %s sent this file there and back.\n", launch->id);
}

struct artifact {
    const char *path; /* from the top of the run's */
    struct number size;
};

struct listing {
    struct artifact *files;
    size_t count;
    size_t entries;
};

static bool is_plain_name(const char *name)
{
    return name && *name && !strchr(name, '/') && !text_equal(name, ".") && !text_equal(name, "..");
}

/* The server says in the same way that a folder is absent and that its store has failed, but for the words. */
static bool says_absent(const char *error)
{
    return strcasestr(error, "No such file") || strcasestr(error, "not exist") || strcasestr(error, "not found");
}

static int list_folder(struct polyaxon_client *client, const char *folder, int depth, struct listing *listing,
                       struct error *err)
{
    struct arena *arena = client->arena;
    const char *query = arena_printf(arena, "path=%s", url_escape(arena, folder));
    json_auto_t *tree = NULL;
    const char *name;
    json_t *size;

    if (polyaxon_call(client, polyaxon_stream_request(arena, client, "artifacts/tree", query), NULL, &tree, err) < 0)
        return -1;

    const char *error = json_text_at(tree, "error");
    json_t *files = json_object_get(tree, "files");
    struct strings folders = json_to_strings(arena, json_object_get(tree, "dirs"));
    if (error && (depth || !says_absent(error)))
        return fail(err, "%s", error);
    listing->entries += json_object_size(files) + folders.count;
    if (depth > DEEPEST)
        return fail(err, "they are more than %d folders deep", DEEPEST);
    if (listing->entries > MOST_ENTRIES)
        return fail(err, "there are more than %d files and folders", MOST_ENTRIES);

    /* A bucket can list a folder's own marker, which has no name. */
    json_object_foreach (files, name, size) {
        if (*name && !is_plain_name(name))
            return fail(err, "the server lists '%s', which is no name of a file", name);
        if (*name)
            *ARENA_APPEND(arena, listing->files, listing->count) = (struct artifact){
                arena_printf(arena, "%s%s%s", folder, *folder ? "/" : "", name), json_number_at(files, name)};
    }
    for (size_t i = 0; i < folders.count; i++) {
        name = folders.items[i];
        if (*name && !is_plain_name(name))
            return fail(err, "the server lists '%s', which is no name of a folder", name);
        if (*name && list_folder(client, arena_printf(arena, "%s%s%s", folder, *folder ? "/" : "", name), depth + 1,
                                 listing, err) < 0)
            return -1;
    }
    return 0;
}

static int list_artifacts(struct polyaxon_client *client, const char *folder, struct listing *listing,
                          struct error *err)
{
    if (list_folder(client, folder, 0, listing, err) == 0)
        return 0;
    add_advice(client, err);
    return fail_context(err, "cannot list the artifacts of %s", polyaxon_dashboard(client));
}

struct download {
    int fd;
    int failure; /* errno */
    long long bytes;
};

static bool on_bytes(void *context, const char *bytes, size_t size)
{
    struct download *download = context;

    download->bytes += (long long)size;
    if (fd_write_all(download->fd, bytes, size) != size)
        download->failure = errno;
    return !download->failure;
}

static int receive(struct polyaxon_client *client, const struct artifact *artifact, struct download *download,
                   struct error *err)
{
    struct http_request request = polyaxon_artifact_request(client->arena, client, artifact->path);

    request.stream = on_bytes;
    request.context = download;
    request.timeout_ms = HTTP_UNTIL_STALL;
    if (polyaxon_call(client, request, NULL, NULL, err) < 0)
        return download->failure ? fail(err, "%s", strerror(download->failure)) : -1;
    /* A run that is still going may have added to it. */
    if (download->bytes < artifact->size.value)
        return fail(err, "only %lld of its %lld bytes came", download->bytes, (long long)artifact->size.value);
    return 0;
}

/* A file is replaced only by a complete copy. */
static int download_to(struct polyaxon_client *client, const struct artifact *artifact, const char *path,
                       struct copy_totals *totals, struct error *err)
{
    struct arena *arena = client->arena;
    const char *folder = path_parent(arena, path);
    const char *partial = arena_printf(arena, "%s/.rocready-%s", folder, random_hex(arena, 8));

    if (folder_create(folder, ACCESSPERMS, err) < 0)
        return -1;

    cleanup_fd int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    struct download download = {.fd = fd};
    if (fd < 0)
        return fail_errno(err, "cannot write in %s", folder);
    if (receive(client, artifact, &download, err) < 0 ||
        (rename(partial, path) < 0 && fail_errno(err, "cannot write %s", path) < 0)) {
        unlink(partial);
        return fail_context(err, "cannot fetch %s", artifact->path);
    }
    totals->files++;
    totals->bytes += download.bytes;
    return 0;
}

static bool is_users(const char *path)
{
    static const char *const others[] = {"plxlogs/", ".tmpplxlogs/", POLYAXON_PARCEL_FOLDER "/",
                                         POLYAXON_OUTPUTS "/" POLYAXON_ECHO};

    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (text_starts(path, others[i]))
            return false;
    return !text_equal(path, POLYAXON_PODS);
}

int polyaxon_fetch(const struct trace *trace, const char *folder, struct copy_totals *totals, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_polyaxon_client struct polyaxon_client client = {0};
    struct listing listing = {0};

    if (pod_is_claim(trace->outputs))
        return fail(err, "the outputs are on %s, which Polyaxon does not serve; copy them from a pod that mounts it",
                    trace->outputs);
    if (polyaxon_open_trace(&arena, trace, &client, err) < 0)
        return -1;

    json_auto_t *run = polyaxon_find_run(&client, text_or(json_text_at(trace->deployment, "tag"), ""), err);
    if (!run)
        return fail_context(err, "cannot ask Polyaxon about run %s", trace->id);
    if (json_is_null(run))
        return fail(err, "Polyaxon no longer has run %s, or its artifacts", trace->id);
    if (list_artifacts(&client, POLYAXON_OUTPUTS, &listing, err) < 0 || folder_create(folder, ACCESSPERMS, err) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        cleanup_arena struct arena scratch = {0};
        const char *path = path_join(&scratch, folder, text_after(listing.files[i].path, POLYAXON_OUTPUTS "/"));
        struct polyaxon_client borrowed = client;

        borrowed.arena = &scratch; /* or memory would grow with each file */
        if (download_to(&borrowed, &listing.files[i], path, totals, err) < 0)
            return -1;
    }
    return 0;
}

static int remove_run(struct polyaxon_client *client, const struct trace *trace, struct error *err)
{
    struct arena *arena = client->arena;
    json_auto_t *run = polyaxon_find_run(client, text_or(json_text_at(trace->deployment, "tag"), ""), err);
    const struct polyaxon_status status = {.name = json_text_at(run, "status")};
    struct listing listing = {0};

    if (!run || json_is_null(run))
        return run ? 0 : -1;
    /* It is a later run's now. */
    if (polyaxon_is_ours(run) && !strstr(json_text_at(run, "description"), trace->id))
        return 0;
    if (!polyaxon_status_is_final(&status)) {
        if (polyaxon_request_stop(client, err) < 0)
            return -1;
        /* What its pods have written may not have reached the store yet. */
        if (json_text_at(run, "started_at"))
            return 0;
    }
    if (list_artifacts(client, "", &listing, err) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++)
        if (is_users(listing.files[i].path))
            return 0;
    /* A server that is not the one with the store would list nothing. */
    if (!listing.count && json_text_at(run, "started_at") && client->untrusted_agent)
        return 0;
    return polyaxon_call(client, polyaxon_run_request(arena, client, "DELETE", ""), NULL, NULL, err);
}

int polyaxon_remove(const struct trace *trace, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_polyaxon_client struct polyaxon_client client = {0};

    if (!json_text_at(trace->deployment, "tag"))
        return 0;
    if (polyaxon_open_trace(&arena, trace, &client, err) < 0)
        return -1;
    if (remove_run(&client, trace, err) < 0)
        return fail_context(err, "cannot remove run %s from Polyaxon", trace->id);
    return 0;
}
