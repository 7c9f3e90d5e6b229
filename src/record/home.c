#include "record/home.h"

#include "base/env.h"
#include "base/file.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

const char *home_find(struct arena *arena, const struct strings *env, struct error *err)
{
    const char *named = env_get_filled(env, "ROCREADY_HOME");
    const char *state = env_get_filled(env, "XDG_STATE_HOME");
    const char *user = env_get_filled(env, "HOME");

    if (named)
        return path_absolute(arena, named);
    if (text_starts(state, "/"))
        return path_join(arena, state, "rocready");

    const struct passwd *account = user ? NULL : getpwuid(getuid());
    if (user || account)
        return path_absolute(arena, path_join(arena, user ? user : account->pw_dir, ".local/state/rocready"));
    error_set(err, "there is no home folder to keep records in; set ROCREADY_HOME");
    return NULL;
}

const char *home_run_folder(struct arena *arena, const char *home, const char *id)
{
    return arena_printf(arena, "%s/runs/%s", home, id);
}

const char *home_log(struct arena *arena, const char *home, const char *id)
{
    return path_join(arena, home_run_folder(arena, home, id), "log");
}

const char *home_node_log(struct arena *arena, const char *home, const char *id, int node)
{
    return arena_printf(arena, "%s.%d", home_log(arena, home, id), node);
}

const char *home_job(struct arena *arena, const char *home, const char *id)
{
    return path_join(arena, home_run_folder(arena, home, id), "job.json");
}

const char *home_outputs(struct arena *arena, const char *home, const char *id)
{
    return arena_printf(arena, "%s/outputs/%s", home, id);
}

static const char *lock_path(struct arena *arena, const char *home, const char *id)
{
    return path_join(arena, home_run_folder(arena, home, id), "lock");
}

/* The kernel drops a POSIX lock however its holder dies, and names the holder, so no stale pid is ever signalled. */
int home_claim_run(const char *home, const char *id, bool again, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *path = lock_path(&arena, home, id);

    if (folder_create(path_parent(&arena, path), 0700, err) < 0 ||
        folder_create(path_parent(&arena, home_outputs(&arena, home, id)), 0700, err) < 0)
        return -1;

    int fd = open(path, O_WRONLY | O_CREAT | (again ? 0 : O_EXCL) | O_CLOEXEC, 0600);
    if (fd >= 0 && fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return fd;
    fd_close(&fd);
    return fail_errno(err, "cannot lock %s", path);
}

bool home_run_is_kept(const char *home, const char *id, pid_t *pid)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int fd = open(lock_path(&arena, home, id), O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_RDLCK};

    *pid = 0;
    /* When in doubt, do not call a run lost. */
    if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0)
        return errno != ENOENT;
    if (lock.l_type != F_UNLCK && lock.l_pid > 0)
        *pid = lock.l_pid;
    return lock.l_type != F_UNLCK;
}
