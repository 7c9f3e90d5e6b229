#include "job/contents.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "base/utf8.h"
#include "job/keys.h"
#include "job/secrets.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    GIT_TIMEOUT_MS = 60000,
    MOST_PARTS = 200,
    DEEPEST_PART = 4,
    PART_DIGITS = 12,
    MOST_NAMED = 20,
    LARGEST_LISTING = 32 * MIB
};

struct search {
    struct arena *arena;
    const struct job *job;
    const char *outputs; /* absolute, or NULL */
    struct job_contents *contents;
    struct strings named;     /* asked for by name, so it is a problem if one cannot be read */
    struct strings uncounted; /* travel with the job, but are no part of its digest */
};

static bool is_excluded(const struct search *search, const char *path)
{
    return text_equal(path, search->job->file) || (search->outputs && path_within(path, search->outputs));
}

static bool is_records_file(const char *path)
{
    cleanup_fd int fd = text_ends(path, ".json") ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char start[64] = {0};

    /* A formatter may have sorted its keys. */
    if (text_equal(path_name(path), RECORDS_FILE_NAME))
        return true;
    return fd >= 0 && read(fd, start, sizeof start - 1) > 0 &&
           text_starts(start + strspn(start, "{ \t\r\n\xEF\xBB\xBF"), "\"" RECORDS_FILE_KEY "\"");
}

static void add_file(struct search *search, const char *name)
{
    cleanup_arena struct arena scratch = {0};
    const char *path = path_join(&scratch, search->job->folder, name);

    if (!is_excluded(search, path) && file_is_regular(path) && !is_records_file(path))
        strings_add(search->arena, &search->contents->files, path_join(search->arena, "", name));
}

/* With `only_python`, just .py files, and just the folders that are packages. Links to folders are not followed. */
static void add_folder(struct search *search, const char *folder, bool only_python)
{
    cleanup_arena struct arena scratch = {0};
    struct strings names = folder_list(&scratch, path_join(&scratch, search->job->folder, folder));

    for (size_t i = 0; i < names.count && search->contents->files.count <= JOB_MAX_FILES; i++) {
        const char *name = path_join(&scratch, folder, names.items[i]);
        const char *path = path_join(&scratch, search->job->folder, name);

        if (text_equal(names.items[i], "__pycache__") || text_equal(names.items[i], ".git"))
            continue;
        if (!file_is_real_folder(path)) {
            if (!only_python || text_ends(name, ".py"))
                add_file(search, name);
        } else if (!only_python || file_exists(path_join(&scratch, path, "__init__.py"))) {
            add_folder(search, name, only_python);
        }
    }
}

static bool is_in_git(struct arena *arena, const char *folder)
{
    for (folder = path_real(arena, folder); folder;
         folder = text_equal(folder, "/") ? NULL : path_parent(arena, folder))
        if (file_exists(path_join(arena, folder, ".git")))
            return true;
    return false;
}

/* A folder that is in no repository has no names, and that is no failure. */
static int list_with_git(struct arena *arena, const char *folder, const struct strings *env, bool tracked,
                         struct strings *names, struct error *err)
{
    bool in_git = is_in_git(arena, folder);
    const char *git = in_git ? process_find(arena, "git", env, folder) : NULL;
    /* A repository's own settings can name a file monitor to run. */
    const char *start[] = {git, "-c", "core.fsmonitor=false", "ls-files", "-z"};
    const char *others[] = {"--others", "--exclude-standard", "*.py"};
    struct command command = {.env = env, .folder = folder};
    cleanup_buffer struct buffer listing = {.limit = LARGEST_LISTING};

    if (!git)
        return in_git ? fail(err, "git is not on PATH") : 0;
    strings_extend(arena, &command.argv, &(struct strings){start, COUNT_OF(start)});
    if (tracked)
        strings_add(arena, &command.argv, "--recurse-submodules");
    else
        strings_extend(arena, &command.argv, &(struct strings){others, COUNT_OF(others)});
    if (process_capture(&command, GIT_TIMEOUT_MS, &listing, err) < 0)
        return -1;
    for (size_t at = 0; at < listing.size; at += strlen(listing.data + at) + 1)
        strings_add(arena, names, arena_strdup(arena, listing.data + at));
    return 0;
}

static void add_tracked_files(struct search *search, const struct strings *env)
{
    cleanup_arena struct arena scratch = {0};
    struct strings names = {0};
    struct error err;

    if (list_with_git(&scratch, search->job->folder, env, true, &names, &err) < 0)
        search->contents->git_problem = arena_strdup(search->arena, err.message);
    for (size_t i = 0; i < names.count; i++)
        add_file(search, names.items[i]);
}

struct strings job_untracked_code(struct arena *arena, const struct job *job, const struct job_contents *contents,
                                  const struct strings *env)
{
    struct strings names = {0};
    struct strings left_out = {0};
    struct error ignored;

    if (job->files.count == 0)
        list_with_git(arena, job->folder, env, false, &names, &ignored);
    for (size_t i = 0; i < names.count && left_out.count < MOST_NAMED; i++)
        if (!strings_contain(&contents->files, names.items[i]))
            strings_add(arena, &left_out, names.items[i]);
    return left_out;
}

static void add_problem(struct search *search, const char *problem)
{
    strings_add(search->arena, &search->contents->problems, problem);
}

static void add_required(struct search *search, const char *key, const char *name)
{
    const char *path = name ? path_join(search->arena, search->job->folder, name) : NULL;

    if (!path)
        return;
    if (!file_is_regular(path)) {
        add_problem(search, arena_printf(search->arena, "the %s %s %s", key, path,
                                         file_exists(path) ? "is not a file" : "does not exist"));
        return;
    }
    name = path_join(search->arena, "", name);
    strings_add(search->arena, &search->contents->files, name);
    strings_add(search->arena, &search->named, name);
}

static void add_existing(struct search *search, const char *name)
{
    if (file_is_folder(path_join(search->arena, search->job->folder, name))) {
        add_folder(search, name, false);
        return;
    }
    add_file(search, name);
    strings_add(search->arena, &search->named, path_join(search->arena, "", name));
}

static void add_listed(struct search *search, const char *name)
{
    struct arena *arena = search->arena;
    const char *folder = search->job->folder;
    bool exists = file_exists(path_join(arena, folder, name));
    struct strings matches =
        exists ? (struct strings){0} : paths_matching(arena, path_join(arena, path_as_pattern(arena, folder), name));

    if (exists)
        add_existing(search, name);
    else if (!matches.count)
        add_problem(search, arena_printf(arena, "%s, listed under files, is not in %s", name, folder));
    for (size_t i = 0; i < matches.count; i++)
        add_existing(search, text_or(path_within(matches.items[i], folder), matches.items[i]));
}

/* The program and the scripts that a command names, though not the data or logs that it may name too. */
static void add_programs(struct search *search, const struct strings *command, const struct strings *args)
{
    const struct job *job = search->job;

    for (size_t i = 0; i < command->count + (args ? args->count : 0); i++) {
        const char *word = i < command->count ? command->items[i] : args->items[i - command->count];
        const char *name = path_within(path_join(search->arena, job->workdir, word), job->folder);
        bool is_interpreter = text_starts(path_name(word), "python") || text_equal(path_name(word), "torchrun");

        if (name &&
            (text_ends(word, ".py") || text_ends(word, ".sh") || (i == 0 && strchr(word, '/') && !is_interpreter)))
            add_file(search, name);
    }
}

static void add_recipe_files(struct search *search)
{
    const struct job *job = search->job;
    const char *config = job->recipe ? job->recipe->config : NULL;
    struct recipe_files *files = &search->contents->of_recipe;
    const struct strings *all = &search->contents->files;
    const size_t own = all->count;

    /* One with an absolute path may be in the image. A command's is looked for where it runs, like any argument. */
    if (config && (*config != '/' || (job->had_swift && file_is_regular(config)))) {
        const char *path = path_join(search->arena, job->workdir, config);
        add_required(search, "ms-swift file", text_or(path_within(path, job->folder), path));
    }
    *files = recipe_files(search->arena, job);
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].name)
            add_existing(search, files->items[i].name);

    /* A command's data is never in its fingerprint, unless it belongs to the job anyway. */
    for (size_t i = own; job->as_typed && i < all->count; i++)
        if (!strings_contain(&(struct strings){all->items, own}, all->items[i]))
            strings_add(search->arena, &search->uncounted, all->items[i]);
}

static const char *fingerprint_of(struct arena *arena, const struct job *job, const char *files)
{
    const struct job fingerprinted = secrets_as_fingerprinted(arena, job);
    json_auto_t *asked = keys_write(&fingerprinted, true);

    json_put_text(asked, "files", files);
    if (job->recipe && job->had_swift)
        json_put(asked, "command", recipe_to_json(job));
    if (job->kind != JOB_RUN) {
        json_put_text(asked, "kind", job_kind_name(job->kind));
        json_put_text(asked, "level", level_name(job->level));
    }
    return digest_json(arena, asked);
}

static const char *digest_files(struct search *search)
{
    const struct strings *files = &search->contents->files;
    json_auto_t *digests = json_object();

    for (size_t i = 0; i < files->count; i++) {
        cleanup_arena struct arena scratch = {0};
        struct error err;
        const char *digest = digest_file(&scratch, path_join(&scratch, search->job->folder, files->items[i]), &err);

        if (!digest && strings_contain(&search->named, files->items[i]))
            add_problem(search, arena_strdup(search->arena, err.message));
        if (!strings_contain(&search->uncounted, files->items[i]))
            json_put_text(digests, files->items[i], digest);
        strings_add(search->arena, &search->contents->digests, arena_strdup(search->arena, digest));
    }
    return digest_json(search->arena, digests);
}

int job_contents_read(struct arena *arena, const struct job *job, const struct strings *env,
                      struct job_contents *contents, struct error *err)
{
    struct search search = {.arena = arena, .job = job, .contents = contents};
    const char *outputs = job->outputs ? path_join(arena, job->folder, job->outputs) : NULL;

    /* With `outputs: .` there is no telling the job's files from what it writes. */
    search.outputs = outputs && !path_within(job->folder, outputs) ? outputs : NULL;
    *contents = (struct job_contents){0};

    for (size_t i = 0; i < job->files.count; i++)
        add_listed(&search, job->files.items[i]);
    if (job->files.count == 0 && job->kind == JOB_RUN) {
        add_tracked_files(&search, env);
        if (contents->files.count == 0)
            add_folder(&search, ".", true);
    }
    add_programs(&search, &job->command, job->script ? NULL : &job->args);
    add_programs(&search, &job->service.check, NULL);
    add_required(&search, "script", job->script);
    add_required(&search, "requirements file", job->requirements);
    add_recipe_files(&search);

    strings_sort_unique(&contents->files);
    if (contents->files.count > JOB_MAX_FILES)
        return fail(err, "over %d files in %s belong to the job; list those that it needs under `files`", JOB_MAX_FILES,
                    job->folder);
    contents->digest = digest_files(&search);
    contents->on_every_node = fingerprint_of(arena, job, contents->digest);
    contents->fingerprint =
        job->as_typed ? fingerprint_of(arena, job->as_typed, contents->digest) : contents->on_every_node;
    return 0;
}

/* The files by part, where what lies more than `depth` folders down is one part. NULL if there are too many. */
static json_t *divide_files(const struct job_contents *contents, int depth)
{
    json_auto_t *parts = json_object();

    for (size_t i = 0; i < contents->files.count; i++) {
        cleanup_arena struct arena scratch = {0};
        const char *name = contents->files.items[i];
        const char *end = name;

        for (int level = 0; level <= depth && *end; level++)
            end = strchr(end, '/') ? strchr(end, '/') + 1 : end + strlen(end);

        const char *part = utf8_repair(&scratch, arena_copy(&scratch, name, (size_t)(end - name)));
        if (!json_object_get(parts, part))
            json_put(parts, part, json_object());
        if (json_object_size(parts) > MOST_PARTS)
            return NULL;
        json_put_text(json_object_get(parts, part), name, contents->digests.items[i]);
    }
    return json_incref(parts);
}

json_t *job_contents_to_json(const struct job_contents *contents)
{
    cleanup_arena struct arena arena = {0};
    json_t *parts = NULL;
    const char *name;
    json_t *files;

    for (int depth = DEEPEST_PART; depth >= 0 && !parts; depth--)
        parts = divide_files(contents, depth);
    json_object_foreach (parts, name, files)
        json_put_text(parts, name, arena_copy(&arena, digest_json(&arena, files), PART_DIGITS));
    return json_pack("{sI ss so?}", "count", (json_int_t)contents->files.count, "digest", contents->digest, "parts",
                     parts);
}
