/* One attempt, as the keeper follows it: by the files that the job writes, and now and then by asking Slurm. */
#pragma once

#include "platform/slurm/client.h"
#include "platform/slurm/slurm.h"

/* In the attempt's folder. The keeper makes them first, since NFS remembers that a file was not there. */
#define JOURNAL "batch.log"
#define STOP_FILE "stop"
#define NODE_LOG "node-%d.log"

enum question { ASK_SQUEUE, ASK_SACCT, ASK_SCANCEL };

#define JOURNAL_MAX_LINE 1000

struct submission {
    struct arena *arena;
    const struct launch *launch;
    const struct booking *booking;
    struct observer observer;
    const char *folder;
    struct strings env; /* for the commands that ask after the job */
    const char *id;     /* of a batch job; NULL for a step, and for a job that may never have been submitted */
    pid_t script;       /* of a step, if this process started it */
    int64_t submitted;  /* milliseconds since 1970 */
    int64_t grace_ms;
    bool adopted;
    bool seen_running; /* by an earlier keeper */
    struct event *tick;

    /* From the files. */
    off_t *offsets; /* of each node's log, and then of the journal */
    const char **machines;
    const char *step;
    bool began;
    struct number status;   /* the script's */
    const char *told_state; /* by Slurm's own lines there */
    const char *told_line;
    char last_line[JOURNAL_MAX_LINE + 1];
    bool gave_up; /* srun itself ended the step, when a node had failed */
    int notes;

    /* From Slurm. Times are of clock_ms(), and 0 is never. */
    struct query query;
    enum question question;
    int64_t ask_at;
    int64_t pause_ms;
    const char *state;
    const char *detail;
    const char *reason;
    bool recognised; /* the id is known to be this job's still */
    bool over;       /* Slurm has ended the job, or forgotten it */
    bool preempted;
    bool silent;

    bool ending; /* on rocready's own word */
    bool cancelled;
    int64_t cancel_at;
    int64_t journal_due; /* when a job that Slurm calls complete is no longer expected to say so */
    int64_t leave_at;    /* when it is left, whatever Slurm says */
};

/* journal.c */
const char *submission_path(struct arena *arena, const struct submission *submission, const char *name);
/* "stop" or "kill", for the script and the probes to find. */
bool submission_write_stop(const struct submission *submission, const char *word);
/* Passes on what is new in the logs. Returns true if there is more than one call should take. */
bool journal_read(struct submission *submission);

/* follow.c */
/* Says why the job cannot go on, and cancels it. */
void submission_abort(struct submission *submission, const struct incident *incident);
/* Something has happened, so Slurm is asked soon. */
void submission_hurry(struct submission *submission);
/* Saves what the run waits for, or that it no longer does. */
void submission_set_waiting(struct submission *submission, const char *what);
