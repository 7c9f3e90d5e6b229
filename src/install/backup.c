#include "install/backup.h"

#include "base/env.h"
#include "base/file.h"
#include "base/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Only a whole copy ever has the first name. */
#define SAVED ".rocready-saved"
#define PARTIAL ".rocready-saved.partial"
#define ASIDE "rocready-set-aside-"

/* What is in `folder` of the environment's own. `before` is the environment as the install found it. */
static struct strings own_entries(struct arena *arena, const char *folder, const char *before)
{
    static const char *const own[] = {"bin",   "etc",        "include",  "lib",   "lib64",        "man",
                                      "share", "pyvenv.cfg", "pip.conf", ".lock", "CACHEDIR.TAG", VENV_PINS};
    bool is_new = !file_exists(path_join(arena, before, "pyvenv.cfg"));
    struct strings names = folder_list(arena, folder);
    struct strings found = {0};

    for (size_t i = 0; i < names.count; i++)
        if (TEXT_AMONG(own, names.items[i]) || (is_new && text_equal(names.items[i], ".gitignore")))
            strings_add(arena, &found, names.items[i]);
    return found;
}

static int link_entries(const char *from, const char *to, struct strings names, struct error *err)
{
    for (size_t i = 0; i < names.count; i++) {
        cleanup_arena struct arena arena = {0};
        const char *source = path_join(&arena, from, names.items[i]);
        const char *copy = path_join(&arena, to, names.items[i]);
        struct stat status;

        if (lstat(source, &status) < 0 ||
            (S_ISDIR(status.st_mode) ? mkdir(copy, status.st_mode | S_IRWXU) : link(source, copy)) < 0)
            return fail_errno(err, "cannot keep a copy of %s", source);
        if (S_ISDIR(status.st_mode) && link_entries(source, copy, folder_list(&arena, source), err) < 0)
            return -1;
    }
    return 0;
}

int backup_make(const struct venv *venv, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *partial = path_join(&arena, venv->folder, PARTIAL);
    struct error ignored;

    if (folder_remove(partial, err) < 0 || folder_create(partial, S_IRWXU, err) < 0 ||
        link_entries(venv->folder, partial, own_entries(&arena, venv->folder, venv->folder), err) < 0) {
        folder_remove(partial, &ignored);
        return -1;
    }
    if (rename(partial, path_join(&arena, venv->folder, SAVED)) < 0)
        return fail_errno(err, "cannot keep a copy of %s", venv->folder);
    return 0;
}

int backup_drop(const struct venv *venv, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *partial = path_join(&arena, venv->folder, PARTIAL);

    if (rename(path_join(&arena, venv->folder, SAVED), partial) < 0)
        return fail_errno(err, "cannot remove the copy in %s", venv->folder);
    return folder_remove(partial, err);
}

bool backup_exists(const struct venv *venv)
{
    cleanup_arena struct arena arena = {0};
    return file_is_real_folder(path_join(&arena, venv->folder, SAVED));
}

/* What is in the way is moved into `aside`, or deleted if that is NULL. */
static int put_back(const struct venv *venv, const char *aside, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *saved = path_join(&arena, venv->folder, SAVED);
    struct strings names = own_entries(&arena, venv->folder, saved);

    for (size_t i = 0; i < names.count; i++) {
        const char *path = path_join(&arena, venv->folder, names.items[i]);

        if (aside && rename(path, path_join(&arena, aside, names.items[i])) < 0)
            return fail_errno(err, "cannot set %s aside", path);
        if (!aside && folder_remove(path, err) < 0)
            return -1;
    }
    if (link_entries(saved, venv->folder, own_entries(&arena, saved, saved), err) < 0)
        return -1;
    return backup_drop(venv, err);
}

int backup_restore(const struct venv *venv, struct error *err)
{
    return put_back(venv, NULL, err);
}

int backup_recover(const struct venv *venv, struct findings *out, struct error *err)
{
    struct arena *arena = out->arena;
    struct strings found = venv_packages(arena, venv);
    char *aside = path_join(arena, venv->folder, ASIDE "XXXXXX");

    if (!mkdtemp(aside))
        return fail_errno(err, "cannot make a folder in %s", venv->folder);
    if (put_back(venv, aside, err) < 0)
        return -1;

    struct strings kept = venv_packages(arena, venv);
    struct finding *finding = findings_add(
        out, "install-failed", "an earlier install was cut short, and is now undone; what it left is in %s", aside);

    finding->severity = SEVERITY_WARNING;
    finding->fix = "Install again what you added since then, and delete that folder.";
    for (size_t i = 0; i < found.count; i++)
        if (!strings_contain(&kept, found.items[i]))
            finding_cite(finding, "set aside: %s %s", env_name(arena, found.items[i]), env_value(found.items[i]));
    return 0;
}

bool backup_set_aside(const struct venv *venv)
{
    cleanup_arena struct arena arena = {0};
    struct strings names = folder_list(&arena, venv->folder);

    for (size_t i = 0; i < names.count; i++)
        if (text_starts(names.items[i], ASIDE))
            return true;
    return false;
}
