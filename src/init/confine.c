#include "init/confine.h"

#include <linux/btrfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "init/broker.h"
#include "sandbox/filter.h"
#include "sandbox/landlock.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"

#define FORBID FILTER_FAIL(EPERM)
#define ABSENT FILTER_FAIL(ENOSYS) /* programs fall back, as on an older kernel */

#define IOCTL_TYPE_MASK 0xff00
#define IOCTL_TYPE_BCACHEFS 0xbc00

/* What needs a capability is refused anyway. These need none, or are a wide way into the kernel. */
static const struct filter_rule refused[] = {
    /* Typing into a terminal */
    { SYS_ioctl, FORBID, { ARG_IS(1, TIOCSTI) } },
    { SYS_ioctl, FORBID, { ARG_IS(1, TIOCLINUX) } },
    /* Making or removing a directory behind the broker's and Landlock's back */
    { SYS_ioctl, FORBID, { ARG_IS(1, BTRFS_IOC_SNAP_CREATE) } },
    { SYS_ioctl, FORBID, { ARG_IS(1, BTRFS_IOC_SNAP_CREATE_V2) } },
    { SYS_ioctl, FORBID, { ARG_IS(1, BTRFS_IOC_SUBVOL_CREATE) } },
    { SYS_ioctl, FORBID, { ARG_IS(1, BTRFS_IOC_SUBVOL_CREATE_V2) } },
    { SYS_ioctl, FORBID, { ARG_IS(1, BTRFS_IOC_SNAP_DESTROY) } },
    { SYS_ioctl, FORBID, { ARG_IS(1, BTRFS_IOC_SNAP_DESTROY_V2) } },
    { SYS_ioctl, FORBID, { ARG_MASKED(1, IOCTL_TYPE_MASK, IOCTL_TYPE_BCACHEFS) } },
    { SYS_ioctl, FILTER_ALLOW },

    /* Arguments that a filter cannot see, or calls that it never sees */
    { SYS_openat2, ABSENT },
    { SYS_clone3, ABSENT },
    { SYS_io_uring_setup, ABSENT },

    /* A new user namespace would bring capabilities back. */
    { SYS_clone, FORBID, { ARG_HAS(0, CLONE_NEWUSER) } },
    { SYS_unshare, FORBID, { ARG_HAS(0, CLONE_NEWUSER) } },
    { SYS_setns, FORBID },

    /* Init */
    { SYS_kill, FORBID, { ARG_IS(0, 1) } },
    { SYS_tkill, FORBID, { ARG_IS(0, 1) } },
    { SYS_tgkill, FORBID, { ARG_IS(0, 1) } },
    { SYS_rt_sigqueueinfo, FORBID, { ARG_IS(0, 1) } },
    { SYS_rt_tgsigqueueinfo, FORBID, { ARG_IS(0, 1) } },
    { SYS_pidfd_open, FORBID, { ARG_IS(0, 1) } },
    { SYS_prlimit64, FORBID, { ARG_IS(0, 1) } },

    /* No namespace fences the keyrings, the kernel's log or other families, such as vsock. */
    { SYS_keyctl, ABSENT },
    { SYS_add_key, ABSENT },
    { SYS_request_key, ABSENT },
    { SYS_syslog, FORBID },
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_UNIX) } },
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_INET) } },
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_INET6) } },
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_NETLINK) } },
    { SYS_socket, FILTER_FAIL(EAFNOSUPPORT) },
    { SYS_socketpair, FILTER_ALLOW, { ARG_IS(0, AF_UNIX) } },
    { SYS_socketpair, FILTER_FAIL(EAFNOSUPPORT) },

    { SYS_bpf, FORBID },
    { SYS_perf_event_open, FORBID },
    { SYS_userfaultfd, FORBID },
    { SYS_fanotify_init, FORBID },
    { SYS_open_by_handle_at, FORBID },
    { SYS_open_tree, FORBID },
#ifdef SYS_uselib
    { SYS_uselib, ABSENT },
#endif
};

/* A Unix datagram names its recipient in memory, on any sendmsg(2). Where Landlock cannot judge
 * that, there are no such sockets: the broker makes pairs as SOCK_SEQPACKET, which behaves alike
 * but cannot be aimed. To the kernel, SOCK_RAW is another name for them. */
static const struct filter_rule no_datagrams[] = {
    { SYS_socket, FILTER_FAIL(EACCES), { ARG_IS(0, AF_UNIX), ARG_HAS(1, SOCK_DGRAM) } },
    { SYS_socketpair, FILTER_FAIL(EACCES), { ARG_HAS(1, SOCK_DGRAM) } },
};
_Static_assert((SOCK_RAW & SOCK_DGRAM) && !((SOCK_STREAM | SOCK_SEQPACKET) & SOCK_DGRAM),
               "one bit tells the datagram types");

/* The mounts say what can be seen. Landlock leaves the workload no way to change any of it, apart
 * from devices and /proc, except through the broker. */
static bool enter_landlock(const struct init *init)
{
    const uint64_t write = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_TRUNCATE;
    struct landlock rules;
    if (!landlock_begin(&rules, init->landlock_abi, false) ||
        !landlock_allow(&rules, "/", LANDLOCK_READ | LANDLOCK_ACCESS_FS_EXECUTE) ||
        !landlock_allow(&rules, "/dev", write | LANDLOCK_IOCTL_DEV) ||
        !landlock_allow(&rules, "/proc", write))
        return false;
    strv_foreach (socket, &init->guard.sockets)
        if (!landlock_allow(&rules, socket, LANDLOCK_RESOLVE_UNIX) && errno != ENOENT)
            return false;
    return landlock_enforce(&rules);
}

static int enter_seccomp(const struct init *init)
{
    bool fence_datagrams = init->landlock_abi < LANDLOCK_ABI_UNIX;
    scoped_buf struct buf program = { 0 };
    broker_add_rules(init, &program, fence_datagrams);
    if (fence_datagrams)
        filter_add(&program, no_datagrams, ARRAY_LEN(no_datagrams));
    filter_add(&program, refused, ARRAY_LEN(refused));

    /* Once init has begun on a call, a signal must not make the kernel report it a second time.
     * SPEC_ALLOW: the filter is no reason to slow the workload down with mitigations. */
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
                     SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    /* Nor should one that comes before init has begun make mkdir(2) fail with EINTR. */
    unsigned restarting = flags | SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV;
    return filter_install(&program, FILTER_ALLOW, filter_supports(restarting) ? restarting : flags);
}

int confine_workload(const struct init *init, struct error *err)
{
    /* no_new_privs first: the other two need it. */
    if (!privilege_keep_only(0)) {
        error_set_errno(err, "sandbox_failed", "cannot drop capabilities");
        return -1;
    }
    if (!enter_landlock(init)) {
        remedy_for_landlock(err, errno);
        return -1;
    }
    int listener = enter_seccomp(init);
    if (listener < 0)
        remedy_for_seccomp(err, errno);
    return listener;
}
