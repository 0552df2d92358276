/* A supervisor reads hostile bytes, so it gives up all but the network and what it was handed. */
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "sandbox/landlock.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"
#include "sandbox/seal.h"
#include "supervisor/supervisor.h"
#include "tls/roots.h"

/* Where the resolver's settings and the host's roots are, or lead to on one distribution or
 * another. */
static const char *const directories[] = {
    "/etc",
    "/run/systemd/resolve",
    "/run/resolvconf",
    "/run/NetworkManager",
    "/run/netconfig",
    "/run/connman",
    "/mnt/wsl",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
    "/var/lib/ca-certificates",
    NULL,
};

/* clang-format off */
static const struct filter_rule allowed[] = {
    ALLOW(read), ALLOW(readv), ALLOW(pread64), ALLOW(write), ALLOW(writev), ALLOW(pwrite64),
    ALLOW(pwritev), ALLOW(splice), ALLOW(close), ALLOW(fcntl), ALLOW(pipe2), ALLOW(lseek),
    ALLOW(ftruncate), ALLOW(fallocate), ALLOW(openat), ALLOW(fstat), ALLOW(newfstatat),
    ALLOW(statx),

    ALLOW(connect), ALLOW(bind), ALLOW(listen), ALLOW(accept4), ALLOW(shutdown), ALLOW(sendto),
    ALLOW(sendmsg), ALLOW(recvfrom), ALLOW(recvmsg), ALLOW(getsockopt), ALLOW(setsockopt),
    ALLOW(getsockname), ALLOW(getpeername),
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_INET) } },
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_INET6) } },
    /* A datagram socket could be aimed at another; a stream's end stays with its peer. */
    { SYS_socketpair, FILTER_ALLOW, { ARG_IS(1, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC) } },

    ALLOW(epoll_ctl), ALLOW(epoll_pwait), ALLOW(epoll_pwait2), ALLOW(ppoll),
    ALLOW(timerfd_create), ALLOW(timerfd_settime),
#ifdef SYS_poll
    ALLOW(epoll_wait), ALLOW(poll),
#endif

    { SYS_ioctl, FILTER_ALLOW, { ARG_IS(1, FIONREAD) } },
    { SYS_ioctl, FILTER_ALLOW, { ARG_IS(1, TIOCOUTQ) } },
    { SYS_ioctl, FILTER_ALLOW, { ARG_IS(1, TCGETS) } },
    { SYS_ioctl, FILTER_ALLOW, { ARG_IS(1, TIOCSWINSZ) } },

    ALLOW(brk), ALLOW(munmap), ALLOW(mremap), ALLOW(madvise),
    { SYS_mmap, FILTER_ALLOW, { ARG_MASKED(2, PROT_EXEC, 0) } },
    { SYS_mprotect, FILTER_ALLOW, { ARG_MASKED(2, PROT_EXEC, 0) } },

    ALLOW(clock_gettime), ALLOW(gettimeofday), ALLOW(getrandom), ALLOW(futex), ALLOW(getpid),
    ALLOW(gettid), ALLOW(getuid), ALLOW(geteuid), ALLOW(getgid), ALLOW(getegid), ALLOW(uname),
    ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(sigaltstack), ALLOW(restart_syscall),
    ALLOW(exit_group),
};
/* clang-format on */

/* These may be links to anywhere. A rule for a file lasts only until that is replaced, so it does
 * not take the place of the directories above. */
static const char *const resolver_files[] = { "/etc/resolv.conf", "/etc/hosts", NULL };

static bool allow_those_present(const struct landlock *rules, const char *const *paths,
                                uint64_t access)
{
    for (; *paths; paths++)
        if (!landlock_allow(rules, *paths, access) && errno != ENOENT && errno != EACCES)
            return false;
    return true;
}

static bool enter_landlock(void)
{
    struct landlock rules;
    int abi = landlock_abi();
    return abi >= 0 && landlock_begin(&rules, abi, true) &&
           allow_those_present(&rules, directories, LANDLOCK_READ) &&
           allow_those_present(&rules, resolver_files, LANDLOCK_ACCESS_FS_READ_FILE) &&
           allow_those_present(&rules, roots_bundles, LANDLOCK_ACCESS_FS_READ_FILE) &&
           landlock_enforce(&rules);
}

bool confine_supervisor(struct error *err)
{
    if (geteuid() == 0 && !privilege_become(HOST_ID_SUPERVISOR, HOST_ID_SUPERVISOR, true)) {
        error_set_errno(err, "sandbox_failed", "root cannot become user %d", HOST_ID_SUPERVISOR);
        return fail_hint(err, "where root's user namespace lacks that id, run as an ordinary user");
    }
    if (!privilege_keep_only(0))
        return fail_errno(err, "sandbox_failed", "the supervisor cannot drop its capabilities");
    if (!enter_landlock()) {
        remedy_for_landlock(err, errno);
        return false;
    }
    scoped_buf struct buf program = { 0 };
    filter_add(&program, allowed, ARRAY_LEN(allowed));
    return seal_calls(&program, SECCOMP_FILTER_FLAG_SPEC_ALLOW, err);
}
