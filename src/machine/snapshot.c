#include "machine/snapshot.h"

#include "base/clock.h"
#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/tar.h"
#include "base/version.h"
#include "machine/manifest.h"

#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ABOUT "rocready-snapshot.json"
/* Once parsed, JSON can take eighty times its size. */
#define ABOUT_MAX_MIB 4

/* Answers that tar has no place for, each kind under its key in the JSON. */
static const struct {
    enum gathered_kind kind;
    const char *key;
} answers[] = {
    {GATHERED_DEVICE, "devices"},
    {GATHERED_ERROR, "errors"},
    {GATHERED_NAMED, "links"},
    {GATHERED_PLACE, "places"},
};

static int read_about(struct arena *arena, const struct tar_member *member, struct gathered *files, json_t **about,
                      struct error *err)
{
    if (member->size > (size_t)ABOUT_MAX_MIB * MIB)
        return fail(err, ABOUT " is over %d MiB", ABOUT_MAX_MIB);

    json_error_t problem;
    json_auto_t *parsed = json_loadb(member->data, member->size, 0, &problem);
    struct number format = json_number_at(parsed, "format");

    json_decref(*about);
    *about = json_incref(parsed);
    if (!parsed)
        return fail(err, ABOUT ":%d: %s", problem.line, problem.text);
    if (format.value < 1)
        return fail(err, ABOUT " states no format");
    if (format.value > SNAPSHOT_FORMAT)
        return fail(err, "it has format %lld, from a newer rocready; this one reads up to format %d",
                    (long long)format.value, SNAPSHOT_FORMAT);

    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        const char *path;
        json_t *value;

        json_object_foreach (json_object_get(parsed, answers[i].key), path, value) {
            const char *text = arena_strdup(arena, text_or(json_string_value(value), ""));
            gathered_add(arena, files,
                         (struct gathered_file){arena_strdup(arena, path), answers[i].kind, text, strlen(text)});
        }
    }
    return 0;
}

/* As `tar czf machine.tar.gz machine` packs a tree. */
static void leave_out_top_folder(struct arena *arena, struct tar *tar)
{
    const char *top = tar->count ? arena_copy(arena, tar->members[0].path, strcspn(tar->members[0].path, "/")) : NULL;

    for (size_t i = 0; i < tar->count; i++)
        if (text_equal(top, "sys") || !path_within(tar->members[i].path, top) || tar->count == 1)
            return;
    for (size_t i = 0; i < tar->count; i++)
        tar->members[i].path = path_within(tar->members[i].path, top);
}

int snapshot_read(struct arena *arena, const char *path, struct gathered *files, json_t **about, struct error *err)
{
    static const enum gathered_kind kinds[] = {
        [TAR_FILE] = GATHERED_FILE, [TAR_LINK] = GATHERED_LINK, [TAR_OTHER] = GATHERED_PLACE};
    struct tar tar;

    if (tar_read(arena, path, &tar, err) < 0)
        return -1;
    leave_out_top_folder(arena, &tar);
    for (const struct tar_member *member = tar.members; member && member < tar.members + tar.count; member++) {
        if (member->kind != TAR_FILE || !text_equal(member->path, ABOUT))
            gathered_add(arena, files,
                         (struct gathered_file){member->path, kinds[member->kind], member->data, member->size});
        else if (read_about(arena, member, files, about, err) < 0)
            return fail_context(err, "cannot read %s", path);
    }
    gathered_sort(files);
    return 0;
}

/* null is unlimited. */
static json_t *limit_of(int resource)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};

    getrlimit((unsigned)resource, &limit);
    return json_from_number((struct number){limit.rlim_cur != RLIM_INFINITY, (int64_t)limit.rlim_cur});
}

/* What system calls say of the user and the limits that a job started here would have. */
static json_t *describe_system(struct arena *arena)
{
    int count = getgroups(0, NULL);
    gid_t *ids = arena_alloc(arena, (size_t)count + 1, sizeof *ids);
    json_t *groups = json_pack("[I]", (json_int_t)getegid());
    struct statvfs shm = {0};
    bool has_shm = statvfs("/dev/shm", &shm) == 0;

    count = getgroups(count, ids);
    for (int i = 0; i < count; i++)
        if (ids[i] != getegid())
            json_array_append_new(groups, json_integer(ids[i]));
    return json_pack("{sb so so so so so}", "is_root", geteuid() == 0, "groups", groups, "memlock_limit_bytes",
                     limit_of(RLIMIT_MEMLOCK), "open_files_limit", limit_of(RLIMIT_NOFILE), "shm_bytes",
                     json_from_number((struct number){has_shm, (int64_t)(shm.f_blocks * shm.f_frsize)}),
                     "shm_free_bytes",
                     json_from_number((struct number){has_shm, (int64_t)(shm.f_bavail * shm.f_frsize)}));
}

/* Whole words only, so that a user called "li" leaves /usr/lib alone. */
static bool has_name(const char *part, const struct strings *names)
{
    for (size_t i = 0; i < names->count; i++)
        for (const char *at = part; (at = strstr(at, names->items[i])); at++)
            if ((at == part || !isalpha((unsigned char)at[-1])) && !isalpha((unsigned char)at[strlen(names->items[i])]))
                return true;
    return false;
}

/* In paths and lists of paths, replaces each part that holds one of `names`, or that follows /home or /users. */
static const char *without_names(struct arena *arena, const char *text, const struct strings *names)
{
    struct strings paths = text_split(arena, text, ':');

    for (size_t i = 0; i < paths.count; i++) {
        struct strings parts = text_split(arena, paths.items[i], '/');

        for (size_t j = text_starts(paths.items[i], "/opt/rocm") ? 3 : 1; j < parts.count; j++) {
            bool in_homes = text_equal(parts.items[j - 1], "home") || strcasecmp(parts.items[j - 1], "users") == 0;

            if (has_name(parts.items[j], names) || (in_homes && *parts.items[j]))
                parts.items[j] = "USER";
        }
        paths.items[i] = strings_join(arena, &parts, "/");
    }
    return strings_join(arena, &paths, ":");
}

static void hide_names(struct arena *arena, json_t *object, const struct strings *names)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (json_is_string(value))
            json_string_set(value, without_names(arena, json_string_value(value), names));
        else
            hide_names(arena, value, names);
    }
}

/* Want of memory must not pass for want of an account, whose name would then stay in the snapshot. */
static const struct passwd *own_account(void)
{
    errno = 0;
    struct passwd *account = getpwuid(getuid());
    return errno == ENOMEM ? must_have(account) : account;
}

static struct strings own_names(struct arena *arena, const struct strings *env, const char *host)
{
    const struct passwd *account = own_account();
    const char *home = env_get_filled(env, "HOME");
    const char *all[] = {host,
                         account ? account->pw_name : NULL,
                         env_get(env, "USER"),
                         env_get(env, "LOGNAME"),
                         env_get(env, "SUDO_USER"),
                         home ? path_name(path_join(arena, "/", home)) : NULL};
    struct strings names = {0};

    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i] && *all[i])
            strings_add(arena, &names, arena_strdup(arena, all[i]));
    return names;
}

static json_t *describe(struct arena *arena, const struct source *source, const struct view *view,
                        const struct snapshot_request *request)
{
    struct strings names = own_names(arena, &source->variables, view->host);
    json_t *stack = request->stack ? request->stack : json_object_get(source->about, "stack");
    json_t *system =
        source->root.live ? describe_system(arena) : json_deep_copy(json_object_get(source->about, "system"));
    json_t *about = json_pack("{si ss ss so so? so?}", "format", SNAPSHOT_FORMAT, "rocready", ROCREADY_VERSION,
                              "taken_at", timestamp_now(arena), "variables", json_from_env(&view->machine->variables),
                              "system", system, "stack", json_deep_copy(stack));

    if (!request->identifying)
        hide_names(arena, about, &names);
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        json_put(about, answers[i].key, json_object());
    return about;
}

static void add_file(struct arena *arena, const struct gathered_file *file, struct tar *tar, json_t *about)
{
    if (file->kind == GATHERED_FILE)
        *ARENA_APPEND(arena, tar->members, tar->count) =
            (struct tar_member){file->path, TAR_FILE, file->data, file->size, false};
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        if (answers[i].kind == file->kind)
            json_put_text(json_object_get(about, answers[i].key), file->path, file->data);
}

static int check_replaceable(const char *path, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *about = NULL;
    struct gathered files = {0};
    struct error ignored;

    if (!file_exists(path) || (file_is_regular(path) && file_size(path) == 0))
        return 0;
    if (file_is_regular(path) && snapshot_read(&arena, path, &files, &about, &ignored) == 0 && about)
        return 0;
    if (json_number_at(about, "format").value > SNAPSHOT_FORMAT)
        return fail(err, "%s is a snapshot from a newer rocready; it was left as it is", path);
    return fail(err, "%s is already there, and is not a snapshot; it was left as it is", path);
}

int snapshot_write(struct arena *arena, struct source *source, const struct snapshot_request *request,
                   struct strings *contents, struct error *err)
{
    const unsigned everything = VIEW_SENSORS | VIEW_ECC | VIEW_COMPUTE | VIEW_GRAPHICS | VIEW_TOPOLOGY | VIEW_NAMES |
                                VIEW_SETUP | VIEW_HEALTH | VIEW_KERNEL_LOG;
    struct view view = {0};
    struct tar tar = {0};

    if (check_replaceable(request->path, err) < 0 || view_take(arena, source, everything, &view, err) < 0)
        return -1;

    json_auto_t *about = describe(arena, source, &view, request);
    for (size_t i = 0; i < view.files.count; i++)
        if (manifest_allows(&view.files.files[i], request->identifying))
            add_file(arena, &view.files.files[i], &tar, about);

    const char *text = arena_printf(arena, "%s\n", json_to_text(arena, about, JSON_INDENT(1)));
    *ARENA_APPEND(arena, tar.members, tar.count) = (struct tar_member){ABOUT, TAR_FILE, text, strlen(text), false};
    for (size_t i = 0; i < tar.count; i++)
        strings_add(arena, contents, tar.members[i].path);
    return tar_write(request->path, &tar, err);
}
