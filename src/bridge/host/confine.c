#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "bridge/host/host.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"
#include "sandbox/seal.h"

/* clang-format off */
static const struct filter_rule allowed[] = {
    ALLOW(read), ALLOW(write), ALLOW(close), ALLOW(pipe2), ALLOW(tee), ALLOW(splice),
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_GETFL) } },
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_DUPFD_CLOEXEC) } },
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_SETFL), ARG_MASKED(2, O_ASYNC, 0) } },

    ALLOW(bind), ALLOW(listen), ALLOW(connect), ALLOW(accept4), ALLOW(shutdown), ALLOW(sendmsg),
    ALLOW(recvmsg), ALLOW(getsockname), ALLOW(getsockopt), ALLOW(setsockopt),
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_INET), ARG_IS(2, 0) } },
    { SYS_socketpair, FILTER_ALLOW, { ARG_IS(1, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC) } },

    ALLOW(epoll_ctl), ALLOW(epoll_pwait), ALLOW(epoll_pwait2), ALLOW(ppoll),
#ifdef SYS_poll
    ALLOW(epoll_wait), ALLOW(poll),
#endif

    ALLOW(brk), ALLOW(munmap), ALLOW(mremap), ALLOW(madvise),
    { SYS_mmap, FILTER_ALLOW, { ARG_MASKED(2, PROT_EXEC, 0) } },
    ALLOW(clock_gettime), ALLOW(gettimeofday), ALLOW(getrandom), ALLOW(rt_sigreturn),
    ALLOW(sigaltstack), ALLOW(restart_syscall), ALLOW(exit_group),
};
/* clang-format on */

static bool enter_own_network(void)
{
    if (unshare(CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER)) < 0)
        return false;
    scoped_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }) == 0;
}

bool confine_bridge(struct error *err)
{
    if (!enter_own_network()) {
        remedy_for_namespaces(err, errno);
        return false;
    }
    return seal_process("the bridge", HOST_ID_BRIDGE, allowed, ARRAY_LEN(allowed), err);
}
