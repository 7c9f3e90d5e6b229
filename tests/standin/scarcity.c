/*
 * A stand-in for a machine that runs short, loaded with LD_PRELOAD. It touches rocready and its forks, and no program
 * that they start. The file $STANDIN_SCARCITY, which they all share with the test, holds a struct orders.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum fault {
    NONE,
    ONE_ALLOCATION, /* the first that is made from the chosen place in the code */
    NO_MEMORY,      /* that one, and all after it */
    ONE_WRITE,      /* to a file, or its sync */
    FULL_DISK,      /* half of that one, and nothing after it */
    SHORT_WRITES,   /* each is interrupted, and then takes only half */
};

enum { PLACES = 1 << 14, DEPTH = 6 };

struct orders {
    int32_t fault;
    int32_t chosen;         /* from 1 */
    _Atomic int32_t passed; /* how many chances to fail there have been */
    uint32_t places[PLACES];
};

static struct orders *orders;

__attribute__((constructor)) static void take_orders(void)
{
    const char *path = getenv("STANDIN_SCARCITY");
    int fd = path && strcmp(program_invocation_short_name, "rocready") == 0 ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *frame;

    if (fd < 0)
        return;
    backtrace(&frame, 1); /* its first call allocates */
    orders = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

/* Thousands of allocations come from a few hundred places, and a place is its last few callers. */
static bool is_new_place(void)
{
    void *frames[DEPTH];
    uintptr_t hash = 0;

    for (int i = backtrace(frames, DEPTH); i-- > 0;)
        hash = hash * 31 + (uintptr_t)frames[i] % 4096; /* the rest differs from one start to the next */
    for (uintptr_t at = hash;; at++) {
        uint32_t *place = &orders->places[at % PLACES];

        if (*place == (uint32_t)hash)
            return false;
        if (!*place) {
            *place = (uint32_t)hash;
            return true;
        }
    }
}

static bool allocation_fails(void)
{
    if (!orders || (orders->fault != ONE_ALLOCATION && orders->fault != NO_MEMORY))
        return false;

    bool fails = orders->chosen && orders->passed >= orders->chosen
                     ? orders->fault == NO_MEMORY
                     : is_new_place() && ++orders->passed == orders->chosen;
    if (fails)
        errno = ENOMEM;
    return fails;
}

#define NEXT(name) \
    static __typeof__(name) *next; \
    next = next ? next : (__typeof__(name) *)dlsym(RTLD_NEXT, #name)

void *malloc(size_t size)
{
    NEXT(malloc);
    return allocation_fails() ? NULL : next(size);
}

void *calloc(size_t count, size_t size)
{
    NEXT(calloc);
    return allocation_fails() ? NULL : next(count, size);
}

void *realloc(void *old, size_t size)
{
    NEXT(realloc);
    return allocation_fails() ? NULL : next(old, size);
}

/* It fails as a whole: glibc's name service crashes if certain of its own allocations do. */
struct passwd *getpwuid(uid_t user)
{
    struct orders *standing = orders;

    NEXT(getpwuid);
    if (allocation_fails())
        return NULL;
    orders = NULL;
    struct passwd *account = next(user);
    orders = standing;
    return account;
}

/* How much of a write goes through, or -1. */
static ssize_t allowance(int fd, size_t size)
{
    ssize_t half = (ssize_t)(size + 1) / 2;
    struct stat status;

    if (!orders || orders->fault < ONE_WRITE)
        return (ssize_t)size;
    if (orders->fault == SHORT_WRITES) {
        errno = EINTR;
        return ++orders->passed % 2 ? -1 : half;
    }
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return (ssize_t)size;

    int32_t number = ++orders->passed;
    if (!orders->chosen || number < orders->chosen || (number > orders->chosen && orders->fault == ONE_WRITE))
        return (ssize_t)size;
    errno = orders->fault == ONE_WRITE ? EIO : ENOSPC;
    return orders->fault == FULL_DISK && number == orders->chosen && size > 1 ? half : -1;
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    ssize_t allowed = allowance(fd, size);
    return allowed < 0 ? -1 : syscall(SYS_write, fd, bytes, allowed);
}

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset)
{
    ssize_t allowed = allowance(fd, size);
    return allowed < 0 ? -1 : syscall(SYS_pwrite64, fd, bytes, allowed, offset);
}

/* Nothing is synced: no test cuts the power, and it would take most of their time. */
int fdatasync(int fd)
{
    return orders && orders->fault != SHORT_WRITES && allowance(fd, 0) < 0 ? -1 : 0;
}

int fsync(int fd)
{
    return fdatasync(fd);
}
