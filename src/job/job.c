#include "job/job.h"

#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "base/utf8.h"
#include "job/features.h"
#include "job/keys.h"
#include "job/recipe.h"
#include "job/secrets.h"
#include "job/service.h"

#include <string.h>

static int check_workload(const char *source, const struct node *map, const struct job *job, struct error *err)
{
    const char *given[] = {job->script ? "script" : NULL, job->command.count ? "command" : NULL,
                           job->swift ? "swift" : NULL};
    const char *first = NULL;

    for (size_t i = 0; i < COUNT_OF(given); i++) {
        if (given[i] && first)
            return fail(err, "%s:%d: '%s' and '%s' both say what to run; keep one", source,
                        node_find(map, given[i])->line, first, given[i]);
        first = text_or(first, given[i]);
    }
    if (!first && !job->image && job->kind == JOB_RUN)
        return fail(err, "%s:%d: nothing to run: a job needs script, command, swift or image", source, map->line);
    if (job->command.count && !*job->command.items[0])
        return fail(err, "%s:%d: the command's first word is empty", source, node_find(map, "command")->line);
    return 0;
}

static int read_job(struct arena *arena, const char *source, const struct node *top, struct job *job, struct error *err)
{
    job->source = source;
    if (top && recipe_refuse_as_job(arena, source, top, err) < 0)
        return -1;
    if (!top || keys_read(arena, source, top, job, err) < 0 || service_validate(source, top, job, err) < 0 ||
        features_validate(source, top, job, err) < 0)
        return -1;
    job->had_swift = job->swift;
    return check_workload(source, top, job, err);
}

static int load(struct arena *arena, const char *path, struct job *job, struct error *err)
{
    if (read_job(arena, path, document_load(arena, path, err), job, err) < 0)
        return -1;

    /* A job that comes through a pipe has no folder of its own. */
    bool piped = text_starts(path, "/dev/stdin") || text_starts(path, "/dev/fd/");
    job->file = piped ? NULL : path_absolute(arena, path);
    job->folder = job->workdir = piped ? path_absolute(arena, ".") : path_parent(arena, job->file);
    return 0;
}

int job_load(struct arena *arena, const char *path, struct job *job, struct error *err)
{
    *job = (struct job){0};
    return load(arena, path, job, err);
}

int job_of_builtin(struct arena *arena, enum job_kind kind, const char *path, struct job *job, struct error *err)
{
    const char *here = path_absolute(arena, ".");

    *job = (struct job){.kind = kind, .folder = here, .workdir = here};
    if (path && load(arena, path, job, err) < 0)
        return -1;
    job->name = job_kind_name(kind);
    job->program = job->command.count ? job->command.items[0] : NULL;
    job->script = job->requirements = job->outputs = NULL;
    job->command = job->args = job->files = job->mounts = (struct strings){0};
    job->timeout = job->stall_timeout = job->retries = (struct number){0};
    job->application = job->swift = NULL;
    job->service = (struct job_service){0};
    return 0;
}

void job_of_script(struct arena *arena, const char *path, struct job *job)
{
    *job = (struct job){
        .folder = path_parent(arena, path_absolute(arena, path)),
        .workdir = path_absolute(arena, "."),
        .script = path_name(path),
    };
}

void job_of_command(struct arena *arena, const struct strings *command, struct job *job)
{
    const char *here = path_absolute(arena, ".");
    *job = (struct job){.folder = here, .workdir = here, .command = *command};
}

int job_from_json(struct arena *arena, const json_t *saved, enum job_kind kind, struct job *job, struct error *err)
{
    static const char source[] = "the recorded job";
    const json_t *keys = json_object_get(saved, "settings");
    const char *text = keys ? json_to_text(arena, keys, JSON_COMPACT) : "";

    *job = (struct job){.kind = kind};
    if (read_job(arena, source, document_parse(arena, source, text, strlen(text), err), job, err) < 0)
        return -1;
    job->had_swift |= json_is_true(json_object_get(saved, "swift"));
    job->file = json_copy_text_at(arena, saved, "file");
    job->folder = json_copy_text_at(arena, saved, "folder");
    job->workdir = json_copy_text_at(arena, saved, "workdir");
    return job->folder && job->workdir ? 0 : fail(err, "%s has no folder", source);
}

json_t *job_to_json(const struct job *job)
{
    return json_pack("{so so so so so*}", "file", json_from_text(job->file), "folder", json_from_text(job->folder),
                     "workdir", json_from_text(job->workdir), "settings", keys_write(job, false), "swift",
                     job->had_swift ? json_true() : NULL);
}

struct job *job_copy(struct arena *arena, const struct job *job)
{
    struct job *copy = ARENA_NEW(arena, struct job);
    struct strings *changed_in_place[] = {&copy->env, &copy->secrets, &copy->files, &copy->features};

    *copy = *job;
    for (size_t i = 0; i < COUNT_OF(changed_in_place); i++)
        *changed_in_place[i] = strings_of(arena, changed_in_place[i]->items, changed_in_place[i]->count);
    return copy;
}

int job_set(struct arena *arena, struct job *job, const char *key, const char *value, struct error *err)
{
    const struct node node = {.kind = NODE_SCALAR, .text = value};
    return key_read(arena, key_find(job_keys, key), &node, job, err);
}

int job_set_variable(struct arena *arena, struct job *job, const char *assignment, struct error *err)
{
    const char *name = env_name(arena, assignment);

    if (!strchr(assignment, '=') || !env_name_is_valid(name))
        return fail(err, "expected NAME=VALUE, where NAME has only letters, digits and underscores");
    env_set(arena, &job->env, name, env_value(assignment));
    return 0;
}

static const char *default_name(struct arena *arena, const struct job *job)
{
    const char *from = job->command.count ? job->command.items[0] : job->image;

    if (job->file)
        from = text_starts(path_name(job->file), "job.") ? job->folder : job->file;
    else if (job->script)
        from = job->script;

    const char *name = path_name(text_or(from, ""));
    const char *dot = from == job->folder ? NULL : strrchr(name, '.');
    if (dot && dot != name && !strpbrk(dot, "0123456789"))
        name = arena_copy(arena, name, (size_t)(dot - name));
    return *name ? utf8_shorten(arena, utf8_printable(arena, name), 64) : "job";
}

/* No shell has seen a job file's paths, and a folder named ~ is never what was meant. */
static void expand_home(struct arena *arena, const char **path, const char *home)
{
    if (home && (text_equal(*path, "~") || text_starts(*path, "~/")))
        *path = path_join(arena, home, arena_printf(arena, ".%s", *path + 1));
}

/* Where the checkout lies, and whose home it is in, must not reach the fingerprint. */
static void settle_own_path(struct arena *arena, const struct job *job, const char **path, const char *home)
{
    expand_home(arena, path, home);

    const char *inside = text_starts(*path, "/") ? path_within(*path, job->folder) : NULL;
    if (inside)
        *path = *inside ? inside : ".";
}

void job_finish(struct arena *arena, struct job *job, const char *home)
{
    settle_own_path(arena, job, &job->script, home);
    expand_home(arena, &job->outputs, home);
    settle_own_path(arena, job, &job->requirements, home);
    for (size_t i = 0; i < job->files.count; i++)
        settle_own_path(arena, job, &job->files.items[i], home);
    job->name = job->name ? job->name : default_name(arena, job);
    job->nodes = number_of(job_nodes(job));
    if (job->script)
        job->script = path_join(arena, "", job->script);
    secrets_separate(arena, job);
    strings_sort_unique(&job->features);
    if (job_is_service(job))
        service_fill_defaults(&job->service);
}

static const char *const kind_names[] = {[JOB_RUN] = "run", [JOB_VERIFY] = "verify", [JOB_BENCH] = "bench"};

const char *job_kind_name(enum job_kind kind)
{
    return kind_names[kind];
}

enum job_kind job_kind_from_name(const char *name)
{
    return TEXT_LOOKUP(kind_names, name, JOB_RUN);
}

static const char *const level_names[] = {
    [LEVEL_DEVICE] = "device", [LEVEL_NODE] = "node", [LEVEL_CLUSTER] = "cluster"};

const char *level_name(enum level level)
{
    return level_names[level];
}

enum level level_from_name(const char *name)
{
    return TEXT_LOOKUP(level_names, name, LEVEL_NONE);
}

int job_nodes(const struct job *job)
{
    return job->nodes.known ? (int)job->nodes.value : 1;
}

const char *job_through_mounts(struct arena *arena, const struct job *job, const char *path)
{
    const char *place = NULL;
    size_t longest = 0;

    for (size_t i = 0; i < job->mounts.count; i++) {
        const char *target = path_tidy(arena, env_name(arena, job->mounts.items[i]));
        const char *rest = path_within(path, target);

        if (rest && strlen(target) > longest) {
            longest = strlen(target);
            place = path_join(arena, env_value(job->mounts.items[i]), rest);
        }
    }
    return place;
}

bool job_is_service(const struct job *job)
{
    return job->service.ready || job->service.check.count;
}

const char *job_secret(const struct job *job, const struct strings *caller_env, const char *name)
{
    return text_or(env_get_filled(&job->inline_secrets, name), env_get_filled(caller_env, name));
}
