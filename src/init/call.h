/* One system call that the workload is waiting in (seccomp_unotify(2)).
 *
 * Its arguments in memory and its descriptors can change at any moment, so a handler copies and
 * pins them, judges the copies and acts on those. It may let the kernel continue only where
 * Landlock refuses everything that the call could be turned into. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "init/init.h"

/* A handler gives the call's return value, a negated errno, or one of these. */
enum {
    CALL_CONTINUE = -5000, /* let the kernel run it */
    CALL_RETRY,            /* it would block: run the handler again shortly */
    CALL_WAIT,             /* for the supervisor's verdict */
    CALL_ANSWERED,
};

struct call {
    struct init *init;
    int listener;
    uint64_t id;
    pid_t thread;
    uint64_t args[7]; /* as the call's most general form has them: open as openat, and so on */
    long (*handler)(struct call *call);

    /* While it waits */
    LIST_ENTRY(call) entry;
    int held; /* a descriptor that the handler keeps between tries, or -1 */
    unsigned tries;
    int64_t retry_at; /* 0 while the supervisor decides */
    uint32_t connect_id;
    struct sockaddr_in6 destination;
};

/* The result of a system call that init made, as a handler's. */
static inline long or_errno(long result)
{
    return result < 0 ? -errno : result;
}

/* These give 0, or the descriptor, or a negated errno. */
must_check int call_read(const struct call *call, uint64_t address, void *ret, size_t len);
must_check int call_read_path(const struct call *call, uint64_t address, char ret[PATH_MAX]);
must_check int call_write(const struct call *call, uint64_t address, const void *data, size_t len);
must_check int thread_write(pid_t thread, uint64_t address, const void *data, size_t len);
must_check int call_pin_fd(const struct call *call, int fd); /* AT_FDCWD too */

/* Makes the caller's umask init's, for a file that is about to be created. */
must_check int call_adopt_umask(const struct call *call);

/* The number on one line of a thread's /proc/PID/status, such as "Tgid", or -1. */
int64_t thread_status(const struct init *init, pid_t thread, const char *name, int base);

/* Puts a copy of `fd` into the caller, at `number` or, with -1, the lowest free one. */
must_check int call_give_fd(const struct call *call, int fd, int number, bool close_on_exec);

/* Ends the call with a copy of `fd`, in one step. */
must_check long call_return_fd(const struct call *call, int fd, bool close_on_exec);

/* False once the caller has been killed. */
bool call_is_alive(const struct call *call);

/* Whether a signal would have interrupted the call, had the kernel been the one waiting. */
bool call_is_interrupted(const struct call *call);

void call_answer(const struct call *call, long result);

/* Tells the supervisor of a refusal, and gives -error. */
long call_refuse(const struct call *call, int error, const char *operation, const char *path,
                 const char *rule, const char *detail);
