#include "init/broker.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "init/execs.h"
#include "init/files.h"
#include "init/inspect.h"
#include "init/network.h"
#include "init/sockets.h"
#include "sandbox/filter.h"

/* Linux 6.6: wake the other side on this CPU, as in a direct call. */
#define NOTIF_SET_FLAGS _IOW('!', 4, uint64_t)
#define NOTIF_SYNC_WAKE_UP 1

#define OPEN_CHANGES (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)

enum {
    RESTART_CALL = 512, /* ERESTARTSYS, which the kernel turns into EINTR or a restart */
    SOCKET_TYPE_MASK = 0xf,
    EAGER_TRIES = 20,
    EAGER_RETRY_MS = 1,
    PATIENT_RETRY_MS = 20,
};

/* Where a handler's argument comes from. */
enum source {
    ZERO,
    A0,
    A1,
    A2,
    A3,
    A4,
    CWD,
    FOLLOW,
};

static const struct brokered {
    long call;
    long (*handler)(struct call *call);
    enum source args[7];
    struct filter_condition when;
} brokered[] = {
    /* The filter tries these in order, so the busiest come first. */
    { SYS_openat, files_open, { A0, A1, A2, A3 }, ARG_HAS(2, OPEN_CHANGES) },
    { SYS_close, inspect_close, { A0 }, ARG_IS(0, INSPECT_FD) },
    { SYS_connect, sockets_connect, { A0, A1, A2 } },
    { SYS_bind, sockets_bind, { A0, A1, A2 } },
    { SYS_getpeername, network_peer_name, { A0, A1, A2 } },
    { SYS_execve, execs_begin, { CWD, A0 } },
    { SYS_execveat, execs_begin, { A0, A1 } },
    { SYS_truncate, files_truncate, { CWD, A0, A1 } },
    { SYS_mkdirat, files_mkdir, { A0, A1, A2 } },
    { SYS_mknodat, files_mknod, { A0, A1, A2 } },
    { SYS_symlinkat, files_symlink, { A0, A1, A2 } },
    { SYS_linkat, files_link, { A0, A1, A2, A3, A4 } },
    { SYS_unlinkat, files_unlink, { A0, A1, A2 } },
    { SYS_renameat, files_rename, { A0, A1, A2, A3 } },
    { SYS_renameat2, files_rename, { A0, A1, A2, A3, A4 } },
    { SYS_fchmod, files_fchmod, { A0, A1 } },
    { SYS_fchmodat, files_chmod, { A0, A1, A2 } },
    { SYS_fchmodat2, files_chmod, { A0, A1, A2, A3 } },
    { SYS_setxattr, files_setxattr, { CWD, A0, A1, A2, A3, A4, FOLLOW } },
    { SYS_lsetxattr, files_setxattr, { CWD, A0, A1, A2, A3, A4 } },
    { SYS_fsetxattr, files_setxattr, { A0, ZERO, A1, A2, A3, A4 } },
    { SYS_removexattr, files_removexattr, { CWD, A0, A1, [6] = FOLLOW } },
    { SYS_lremovexattr, files_removexattr, { CWD, A0, A1 } },
    { SYS_fremovexattr, files_removexattr, { A0, ZERO, A1 } },
#ifdef SYS_open /* newer architectures have only the general forms */
    { SYS_open, files_open, { CWD, A0, A1, A2 }, ARG_HAS(1, OPEN_CHANGES) },
    { SYS_creat, files_creat, { CWD, A0, ZERO, A1 } },
    { SYS_mkdir, files_mkdir, { CWD, A0, A1 } },
    { SYS_mknod, files_mknod, { CWD, A0, A1 } },
    { SYS_symlink, files_symlink, { A0, CWD, A1 } },
    { SYS_link, files_link, { CWD, A0, CWD, A1 } },
    { SYS_unlink, files_unlink, { CWD, A0 } },
    { SYS_rmdir, files_rmdir, { CWD, A0 } },
    { SYS_rename, files_rename, { CWD, A0, CWD, A1 } },
    { SYS_chmod, files_chmod, { CWD, A0, A1 } },
#endif
    { SYS_socketpair,
      sockets_datagram_pair,
      { A0, A1, A2, A3 },
      ARG_MASKED(1, SOCKET_TYPE_MASK, SOCK_DGRAM) },
};

void broker_add_rules(const struct init *init, struct buf *program, bool fence_datagrams)
{
    bool watch_reads = guard_watches_reads(&init->guard);
    for (const struct brokered *row = brokered; row < brokered + ARRAY_LEN(brokered); row++) {
        struct filter_rule rule = { (uint32_t)row->call, FILTER_NOTIFY, { row->when } };
        if (row->handler == files_open && watch_reads)
            rule.all_of[0] = (struct filter_condition)ARG_MASKED(row->when.arg, O_PATH, 0);
        if ((row->handler != sockets_datagram_pair || fence_datagrams) &&
            (row->handler != execs_begin || init->watch_execs))
            filter_add(program, &rule, 1);
        if (row->call == SYS_openat || row->call == SYS_close)
            filter_add(program, &(struct filter_rule){ (uint32_t)row->call, FILTER_ALLOW }, 1);
    }
}

void broker_listen(struct init *init, int fd)
{
    struct listener *listener = xnew(struct listener);
    listener->fd = fd;
    ioctl(fd, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP); /* only a matter of speed */
    LIST_INSERT_HEAD(&init->listeners, listener, entry);
}

static void finish(struct call *call, long result)
{
    close_fd(&call->held);
    if (result != CALL_ANSWERED)
        call_answer(call, result);
}

static void finish_waiting(struct call *call, long result)
{
    finish(call, result);
    LIST_REMOVE(call, entry);
    free(call);
}

static void schedule(struct call *call, long result)
{
    int delay = call->tries++ < EAGER_TRIES ? EAGER_RETRY_MS : PATIENT_RETRY_MS;
    call->retry_at = result == CALL_RETRY ? clock_ms(CLOCK_MONOTONIC) + delay : 0;
}

static uint64_t argument(const struct seccomp_data *data, enum source source)
{
    switch (source) {
    case ZERO:
        return 0;
    case CWD:
        return (uint64_t)AT_FDCWD;
    case FOLLOW:
        return AT_SYMLINK_FOLLOW;
    default:
        return data->args[source - A0];
    }
}

void broker_serve(struct init *init, const struct listener *listener)
{
    struct seccomp_notif notice = { 0 };
    if (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
        return; /* the caller was interrupted */

    struct call call = { init, listener->fd, notice.id, (pid_t)notice.pid, .held = -1 };
    for (const struct brokered *row = brokered; row < brokered + ARRAY_LEN(brokered); row++) {
        if (row->call != notice.data.nr)
            continue;
        call.handler = row->handler;
        for (size_t i = 0; i < ARRAY_LEN(call.args); i++)
            call.args[i] = argument(&notice.data, row->args[i]);
    }

    long result = call.handler ? call.handler(&call) : -ENOSYS;
    if (result != CALL_RETRY && result != CALL_WAIT) {
        finish(&call, result);
        return;
    }
    struct call *kept = xnew(struct call);
    *kept = call;
    schedule(kept, result);
    LIST_INSERT_HEAD(&init->waiting, kept, entry);
}

void broker_forget(struct init *init, struct listener *listener)
{
    for (struct call *call = LIST_FIRST(&init->waiting), *next; call; call = next) {
        next = LIST_NEXT(call, entry);
        if (call->listener == listener->fd)
            finish_waiting(call, CALL_ANSWERED);
    }
    LIST_REMOVE(listener, entry);
    close(listener->fd);
    free(listener);
}

void broker_verdict(struct init *init, uint32_t id, int error)
{
    struct call *call;
    LIST_FOREACH (call, &init->waiting, entry)
        if (call->retry_at == 0 && call->connect_id == id)
            break;
    int far = -1;
    if (call)
        finish_waiting(call, error ? -error : network_join(call, &far));
    if (!error)
        init_tell(init, INIT_JOINED, NUMBERS(id), far);
}

static long try_again(struct call *call)
{
    if (!call_is_alive(call))
        return CALL_ANSWERED;
    long result = call->handler(call);
    return result == CALL_RETRY && call_is_interrupted(call) ? -RESTART_CALL : result;
}

int broker_retry(struct init *init)
{
    int64_t now = LIST_EMPTY(&init->waiting) ? 0 : clock_ms(CLOCK_MONOTONIC), soonest = INT64_MAX;
    for (struct call *call = LIST_FIRST(&init->waiting), *next; call; call = next) {
        next = LIST_NEXT(call, entry);
        if (call->retry_at != 0 && call->retry_at <= now) {
            long result = try_again(call);
            if (result != CALL_RETRY && result != CALL_WAIT) {
                finish_waiting(call, result);
                continue;
            }
            schedule(call, result);
        }
        if (call->retry_at != 0 && call->retry_at < soonest)
            soonest = call->retry_at;
    }
    return soonest == INT64_MAX ? -1 : (int)(soonest - now);
}
