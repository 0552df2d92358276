/* cordon-init: pid 1 of a sandbox. It makes the namespaces, builds the file system, starts and
 * reaps processes, and performs the system calls that the workload may not make by itself. It is
 * single-threaded, which is what keeps a path from changing between its check and its use. */
#pragma once

#include <sys/queue.h>
#include <sys/stat.h>

#include "base/wire.h"
#include "sandbox/guard.h"
#include "sandbox/messages.h"

struct init {
    struct wire driver, supervisor;
    int landlock_abi;
    int host_mounts; /* a mount namespace with the host's view, until the seal */
    int own_mounts;
    int trust; /* a writable view of TRUST_DIR, or -1 */
    bool trust_awaited;
    char *digest; /* of the policy; NULL until the seal */
    struct guard guard;

    int proc; /* the sandbox's /proc */
    dev_t proc_device;
    struct buf covers; /* the dev_t of each empty file system that hides a directory */
    int relay;         /* the listener that outgoing connections are joined to */

    struct process *spare; /* confined, and waiting to be told what to run */
    LIST_HEAD(, process) processes;
    LIST_HEAD(, listener) listeners;
    LIST_HEAD(, call) waiting;
    bool ending; /* the main process has exited, with main_status */
    uint32_t main_status;
    bool home_watched;     /* from the start of a setup until the home is first changed */
    struct freeze *freeze; /* NULL unless the sandbox is held; see freeze.c */
    struct limits *limits; /* NULL without cgroups; see limits.c */

    bool watch_execs;
    struct known *known;     /* NULL without command rules */
    LIST_HEAD(, exec) execs; /* see execs.c */
    uint32_t last_exec_id;
    int64_t execs_checked;

    struct strv watched; /* the patterns of the policy's `binaries` */
    uint32_t last_connect_id;
    struct dialled *dialled;     /* see network.c */
    struct buf own_sockets;      /* see sockets.c */
    struct staged_files *staged; /* see inspect.c */
};

struct identity {
    uint32_t user, group;           /* inside */
    uint32_t host_user, host_group; /* outside */
    bool privileged;                /* those are not the caller's own */
};

/* Like fork(2). The child is pid 1 of new namespaces, with every capability in them. */
must_check pid_t create_namespaces(const struct identity *identity, struct error *err);

/* The child's first step. */
must_check bool create_settle_in(const struct identity *identity, struct error *err);

/* Serves the driver, the supervisor and the workload. Returns only on failure. */
void loop_run(struct init *init, struct error *err);

/* Queues a frame for the supervisor. Takes over the descriptor, if there is one. */
static inline void init_tell(struct init *init, enum init_frame type, struct cursor body, int fd)
{
    wire_queue(&init->supervisor, type, body, &fd, fd >= 0);
}
