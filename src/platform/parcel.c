#include "platform/parcel.h"

#include "base/digest.h"
#include "base/embedded.h"
#include "base/json.h"
#include "base/pack.h"
#include "base/path.h"
#include "base/tar.h"
#include "base/utf8.h"
#include "job/recipe_secrets.h"

#include <string.h>
#include <sys/param.h>

/*
 * The parcel is trusted, being ours, and newer Pythons want to be told so. The probe runs in the same process, which
 * stays the one that the platform signals. -c has put the current folder on the path, where it could hide a module.
 */
static const char unpacker[] =
    "import sys; sys.path[:] = filter(None, sys.path); import base64, io, os, tarfile, tempfile; "
    "names = [name for name in os.environ if name.startswith('ROCREADY_PARCEL_')]; "
    "text = ''.join(os.environ.pop('ROCREADY_PARCEL_' + str(i)) for i in range(len(names))); "
    "data = open(sys.argv[1], 'rb').read() if sys.argv[1:] else base64.b64decode(text); "
    "folder = tempfile.mkdtemp(prefix='rocready-'); "
    "parcel = tarfile.open(fileobj=io.BytesIO(data)); parcel.extraction_filter = lambda member, path: member; "
    "parcel.chown = lambda *_, **__: None; parcel.extractall(folder); "
    "os.execv(sys.executable, [sys.executable, '-B', folder + '/probe', folder + '/plan.json'])";

/* One time for all files, so that a dry run prints the same each time. A zip file cannot hold one before 1980. */
enum { MODIFIED = 1000000000 };

struct packing {
    struct arena *arena;
    struct tar tar;
    size_t room;
};

static struct tar_member *add(struct packing *packing, const char *path, const char *bytes, size_t size)
{
    struct tar_member *member = ARENA_APPEND(packing->arena, packing->tar.members, packing->tar.count);

    *member = (struct tar_member){.path = path, .kind = TAR_FILE, .data = bytes, .size = size};
    return member;
}

static const char *full_path(struct arena *arena, const struct launch *launch, size_t file)
{
    return path_tidy(arena, path_join(arena, launch->job->folder, launch->contents->files.items[file]));
}

/* The deepest folder that holds the job's files and the place where it starts, so that ../ leads where it does here. */
static const char *common_folder(struct arena *arena, const struct launch *launch)
{
    const char *common = path_tidy(arena, launch->job->workdir);

    for (size_t i = 0; i < launch->contents->files.count; i++)
        while (!path_within(full_path(arena, launch, i), common))
            common = path_parent(arena, common);
    return common;
}

static int add_files(struct packing *packing, const struct launch *launch, const char *common, struct error *err)
{
    struct arena *arena = packing->arena;
    const struct recipe *recipe = launch->job->recipe;
    const char *config =
        recipe && recipe->config ? path_tidy(arena, path_join(arena, launch->job->workdir, recipe->config)) : NULL;

    for (size_t i = 0; i < launch->contents->files.count; i++) {
        const char *source = path_join(arena, launch->job->folder, launch->contents->files.items[i]);
        cleanup_buffer struct buffer bytes = {.limit = packing->room};

        if (!launch->contents->digests.items[i])
            continue;
        if (file_size(source) > (off_t)packing->room)
            return fail(err,
                        "the job's files come to over %d MiB; list those that it needs under `files`, or build "
                        "them into an image with `rocready image`",
                        PARCEL_MAX_MIB);
        if (file_read(source, &bytes, err) < 0)
            return -1;
        if (!text_equal(digest_bytes(arena, bytes.data, bytes.size), launch->contents->digests.items[i]))
            return fail(err, "%s changed while the run was being started", source);
        packing->room -= bytes.size;

        const char *text = buffer_text(&bytes, arena);
        const char *sent = text_equal(full_path(arena, launch, i), config) && strlen(text) == bytes.size
                               ? recipe_without_secrets(arena, launch->job, text)
                               : text;
        add(packing, path_join(arena, "job", path_within(full_path(arena, launch, i), common)), sent,
            sent == text ? bytes.size : strlen(sent))
            ->executable = file_is_program(source);
    }
    return 0;
}

/* Every attempt runs the files that the record's fingerprint is of, whatever has been edited since. */
static int add_kept_files(struct packing *packing, const char *kept, struct error *err)
{
    struct tar earlier;

    if (tar_read(packing->arena, kept, &earlier, err) < 0)
        return -1;
    for (size_t i = 0; i < earlier.count; i++)
        if (path_within(earlier.members[i].path, "job"))
            *ARENA_APPEND(packing->arena, packing->tar.members, packing->tar.count) = earlier.members[i];
    return 0;
}

static bool has_further_steps(const json_t *plan)
{
    const json_t *steps = json_object_get(plan, "checks");

    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!text_equal(json_text_at(json_array_get(steps, i), "module"), "steps"))
            return true;
    return json_is_object(json_object_get(plan, "pairs"));
}

/* The probe imports these only if its plan asks for them. Without them a server has a third less to read and keep. */
static bool is_spared(const json_t *plan, const char *name)
{
    const struct {
        const char *names[4];
        bool needed;
    } parts[] = {
        {{"known_answer.py", "send_folder.py"}, false},
        {{"benchmarks.py", "collectives.py", "conditions.py", "features.py"}, has_further_steps(plan)},
        {{"fabric.py", "paths.py"}, json_number_at(plan, "nodes").value > 1},
        {{"requirements.py"}, json_is_object(json_object_get(plan, "requirements"))},
        {{"checkpoints.py", "resuming.py"}, json_is_object(json_object_get(plan, "resume"))},
        {{"requests.py", "service.py"}, json_is_object(json_object_get(plan, "service"))},
    };

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (TEXT_AMONG(parts[i].names, name))
            return !parts[i].needed;
    return false;
}

static void add_probe(struct packing *packing, const json_t *plan)
{
    const char *text = plan ? json_to_text(packing->arena, plan, JSON_COMPACT) : NULL;

    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (path_within(file->path, "probe") && !(plan && is_spared(plan, path_name(file->path))))
            add(packing, file->path, file->text, file->size);
    if (text)
        add(packing, "plan.json", text, strlen(text));
}

int parcel_pack_probe(struct arena *arena, const json_t *plan, struct parcel *parcel, struct error *err)
{
    cleanup_buffer struct buffer packed = {.limit = TAR_MAX_MIB * MIB};
    struct packing packing = {.arena = arena};

    add_probe(&packing, plan);
    if (tar_pack(&packing.tar, MODIFIED, &packed, err) < 0)
        return -1;
    *parcel = (struct parcel){buffer_text(&packed, arena), packed.size};
    return 0;
}

int parcel_pack(struct arena *arena, const struct launch *launch, const struct attempt *attempt, struct parcel *parcel,
                struct error *err)
{
    cleanup_arena struct arena scratch = {0};
    cleanup_buffer struct buffer packed = {.limit = TAR_MAX_MIB * MIB};
    struct packing packing = {.arena = &scratch, .room = PARCEL_MAX_MIB * MIB};
    const char *common = common_folder(&scratch, launch);
    const char *kept = path_join(&scratch, launch->folder, "parcel.tar.gz");
    bool was_kept = file_exists(kept);
    json_auto_t *plan = attempt ? json_copy((json_t *)attempt->plan) : NULL;

    if (plan) {
        const char *start = path_within(path_tidy(&scratch, launch->job->workdir), common);

        json_put_text(plan, "start_in", utf8_from_latin1(&scratch, path_join(&scratch, "job", start)));
        json_put(plan, "of_image", json_boolean(launch->entry_point.count > 0));
    }
    add_probe(&packing, plan);
    if ((was_kept ? add_kept_files(&packing, kept, err) : add_files(&packing, launch, common, err)) < 0 ||
        tar_pack(&packing.tar, MODIFIED, &packed, err) < 0)
        return -1;
    if (attempt && !launch->dry_run && !was_kept && launch->job->retries.value > 0 &&
        file_create(kept, packed.data, packed.size, 0600, err) < 0)
        return -1;
    *parcel = (struct parcel){buffer_text(&packed, arena), packed.size};
    return 0;
}

bool parcel_surely_fits(const struct launch *launch, int64_t room)
{
    cleanup_arena struct arena arena = {0};
    const struct strings *files = &launch->contents->files;
    int64_t size = PARCEL_PLAN_ROOM;

    /* The probe packs to about a third of its size, but a job's file may not shrink at all. */
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        size += path_within(file->path, "probe") ? (int64_t)file->size / 2 : 0;
    for (size_t i = 0; i < files->count && size <= room; i++)
        size += KIB + file_size(path_join(&arena, launch->job->folder, files->items[i]));
    return size <= room;
}

void parcel_check_fit(struct arena *arena, const struct launch *launch, int64_t room, struct incident incident,
                      struct facts *facts)
{
    cleanup_arena struct arena scratch = {0};
    struct parcel parcel;
    struct error err;

    if (parcel_surely_fits(launch, room))
        return;
    incident.cause = "code-too-large";
    if (parcel_pack(&scratch, launch, NULL, &parcel, &err) < 0)
        incident.detail = err.message;
    else if ((int64_t)parcel.size + PARCEL_PLAN_ROOM > room)
        incident.detail =
            arena_printf(&scratch, "packed with the probe they come to %s, and there is room for %s",
                         format_size(&scratch, (int64_t)parcel.size + PARCEL_PLAN_ROOM), format_size(&scratch, room));
    if (incident.detail)
        facts_add_incident(arena, facts, &incident);
}

struct strings parcel_variables(struct arena *arena, const struct parcel *parcel, size_t piece)
{
    const char *text = base64_encode(arena, parcel->bytes, parcel->size);
    struct strings variables = {0};

    for (size_t at = 0, size = strlen(text); at < size; at += piece)
        strings_add(
            arena, &variables,
            arena_printf(arena, "ROCREADY_PARCEL_%zu=%.*s", variables.count, (int)MIN(piece, size - at), text + at));
    return variables;
}

struct strings parcel_command(struct arena *arena, const struct launch *launch, const char *path)
{
    struct strings command = STRINGS(arena, launch->interpreter, "-c", unpacker);

    if (path)
        strings_add(arena, &command, path);
    return command;
}
