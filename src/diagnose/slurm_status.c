/* The names are those of squeue(1). */
#include "diagnose/slurm_status.h"

#include <fnmatch.h>
#include <string.h>

#define ASK_FOR_MORE_TIME \
    "Raise `timeout` or `slurm.time`, or continue from a checkpoint with `rocready run --resume RUN`."

/* The first that fits counts. */
static const struct slurm_reason reasons[] = {
    {"Resources", .meaning = "other jobs have the nodes or GPUs that it needs"},
    {"Priority", .meaning = "other jobs are ahead of it in the queue"},
    {"BeginTime", .meaning = "its start time has not come"},
    {"Dependency", .meaning = "a job that it depends on has not ended"},
    {"JobHeldUser", .meaning = "you have held it; `scontrol release` lets it go"},
    {"JobHeldAdmin", .meaning = "an administrator has held it"},
    {"Reservation", .meaning = "its reservation is not available yet"},
    {"Licenses", .meaning = "a licence that it needs is in use"},
    {"PartitionDown", .meaning = "its partition is down"},
    {"PartitionInactive", .meaning = "its partition is not starting jobs"},
    {"PartitionNodeLimit", .meaning = "its partition does not allow that many nodes, or too few of them are up"},
    {"*Maint*", .meaning = "it could not end before the nodes' maintenance; a shorter `timeout` may fit"},
    {"*maint*", .meaning = "it could not end before the nodes' maintenance; a shorter `timeout` may fit"},
    {"ReqNodeNotAvail*", .meaning = "nodes that it needs are down, drained or reserved"},
    {"Nodes required*", .meaning = "nodes that it needs are down, drained or reserved"},
    {"NodeDown", .meaning = "a node that it needs is down"},
    {"DependencyNeverSatisfied", "a job that it depends on has ended otherwise than it asks", true},
    {"PartitionTimeLimit", "it asks for more time than its partition allows", true},
    {"PartitionConfig", "it asks for more time or resources than its partition allows", true},
    {"BadConstraints", "no node meets its constraints", true},
    {"InvalidQOS", "its QOS is not valid", true},
    {"launch failed*", "Slurm could not launch it, and holds it", true},
    {"*MaxWallDurationPerJob*", "it asks for more time than its account or QOS allows", true},
    {"*Max*PerJob*", "it asks for more than its account or QOS allows one job", true},
    {"QOSMin*", "it asks for less than its QOS demands", true},
    {"QOS*", .meaning = "a limit of its QOS has been reached"},
    {"Assoc*", .meaning = "a limit of your account has been reached"},
    {"*", .meaning = "Slurm has not started it yet"},
};

static const struct {
    const char *state;
    const char *sign; /* in a line of slurmstepd's or srun's */
    struct incident incident;
} endings[] = {
    {"TIMEOUT", "DUE TO TIME LIMIT", {"timeout", "Slurm ended the job at its time limit", .fix = ASK_FOR_MORE_TIME}},
    {"DEADLINE", NULL, {"timeout", "Slurm ended the job at its deadline", .fix = "Give it a later --deadline."}},
    {"PREEMPTED", "DUE TO PREEMPTION", {"slurm-preempted", .summary = "Slurm preempted the job"}},
    {"REQUEUED", "DUE TO JOB REQUEUE", {"slurm-preempted", .summary = "Slurm put the job back in the queue"}},
    {"NODE_FAIL", "DUE TO NODE FAILURE", {"node-lost", .summary = "Slurm ended the job because a node failed"}},
    {"BOOT_FAIL", NULL, {"node-lost", .summary = "Slurm could not boot a node of the job"}},
    {"OUT_OF_MEMORY",
     "Detected * oom[-_]kill",
     {"host-out-of-memory", "the job went over the memory that Slurm had given it",
      .fix = "Ask for more with `resources.memory`, or use fewer data loader workers."}},
    {"CANCELLED", "CANCELLED AT", {"slurm-cancelled", .summary = "the job was cancelled in Slurm, not by rocready"}},
    {"COMPLETED", NULL, {0}},
    {"FAILED", NULL, {0}},
};

const struct slurm_reason *slurm_reason(const char *reason)
{
    const struct slurm_reason *row = reasons;

    while (fnmatch(row->pattern, reason, 0) != 0)
        row++;
    return row;
}

bool slurm_state_is_live(const char *state)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_equal(endings[i].state, state))
            return false;
    return true;
}

const char *slurm_state_in_line(const char *line)
{
    cleanup_arena struct arena arena = {0};

    for (size_t i = 0; strstr(line, "error:") && i < COUNT_OF(endings); i++)
        if (endings[i].sign && fnmatch(arena_printf(&arena, "*%s*", endings[i].sign), line, 0) == 0)
            return endings[i].state;
    return NULL;
}

struct incident slurm_ending_incident(const char *state)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_equal(endings[i].state, state))
            return endings[i].incident;
    return (struct incident){0};
}
