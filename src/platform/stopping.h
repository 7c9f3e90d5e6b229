/* How long a platform that signals the probe itself waits for it to stop. */
#pragma once

enum {
    /* Beyond the workload's own grace, the time that a supervisor may take to stop; and to obey SIGQUIT. */
    STOP_MARGIN_MS = 20 * 1000,
    KILL_MARGIN_MS = 2 * 1000,
    /* A process inside a hung driver call outlives SIGKILL. The run must still end. */
    KILL_WAIT_MS = 10 * 1000,
};
