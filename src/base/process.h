/* Other programs. No shell ever stands between rocready and a child. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"

#include <sys/types.h>

/* A child starts in a session of its own, with default signals and /dev/null for input. */
struct command {
    struct strings argv; /* the first is the program's path; PATH is not searched */
    const struct strings *env;
    const char *folder;
};

/* Looks along the PATH of `env`, unless the name has a slash. Relative names start at `folder`. */
char *process_find(struct arena *arena, const char *name, const struct strings *env, const char *folder);

/* Starts a child that writes both its outputs to `output`. The caller must reap it. */
int process_start(const struct command *command, int output, pid_t *pid, struct error *err);

/* Descriptors of this process, or -1 for /dev/null. */
struct child_streams {
    int input;
    int output;
    int errors;
    bool shares_terminal; /* it stays in this session, so that it can ask for a password */
};

int process_start_with(const struct command *command, const struct child_streams *streams, pid_t *pid,
                       struct error *err);

struct tie {
    int streams[3];
    int parting_signal;   /* what the child is sent when this process dies */
    bool shares_terminal; /* it stays in this session and process group */
};

/* Starts a child that must not outlive this process. The caller must reap it. */
int process_start_tied(const struct command *command, const struct tie *tie, pid_t *pid, struct error *err);
/* Collects standard output. It is an error to exit unsuccessfully, pass the limit or miss the deadline. */
int process_capture(const struct command *command, int timeout_ms, struct buffer *out, struct error *err);

/* A wait status as a shell reports it: the exit status, or 128 plus the signal. */
int process_exit_code(int wait_status);
/* "SIGKILL" */
char *signal_name(struct arena *arena, int number);

/* From now on, descendants that lose their parent become this process's children. */
void process_adopt_orphans(void);
/* Signals every child of this process, and returns how many there are. */
size_t process_signal_children(int number);

/* Writes stars over this text in the process's own arguments, which any user can read. NULL is passed over. */
void process_hide_argument(const char *secret);
/* For a forked child: overwrites its argv, so that `pkill -f` aimed at the command does not find it too. */
void process_set_title(const char *title);
/* For a forked child: points the standard streams at /dev/null, and closes all else but these two. */
void process_close_all_but(int one, int other);

/*
 * Forks a process that outlives this one and its terminal, with `keep` as its only descriptor beside
 * /dev/null. It is listed under `title`, which overwrites its argv. Returns 0 there, 1 here, or -1.
 */
int process_detach(const char *title, int keep, struct error *err);
