/* A stand-in for a process that is stuck in a driver, loaded with LD_PRELOAD: SIGKILL is never delivered. */
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

int kill(pid_t pid, int number)
{
    return (int)syscall(SYS_kill, pid, number == SIGKILL ? 0 : number);
}
