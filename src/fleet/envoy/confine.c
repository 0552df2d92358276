/* An envoy reads what a place sends, so it gives up all but what it was handed, and TCP. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "fleet/envoy/envoy.h"
#include "sandbox/privilege.h"
#include "sandbox/seal.h"

/* clang-format off */
static const struct filter_rule allowed[] = {
    ALLOW(read), ALLOW(write), ALLOW(pread64), ALLOW(pwrite64), ALLOW(lseek), ALLOW(ftruncate),
    ALLOW(fallocate), ALLOW(close), ALLOW(pipe2), ALLOW(tee), ALLOW(splice),
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_GETFL) } },
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_DUPFD_CLOEXEC) } },
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_SETFL), ARG_MASKED(2, O_ASYNC, 0) } },
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_OFD_SETLK) } },

    ALLOW(bind), ALLOW(listen), ALLOW(connect), ALLOW(accept4), ALLOW(shutdown), ALLOW(sendmsg),
    ALLOW(recvmsg), ALLOW(getsockname), ALLOW(getsockopt), ALLOW(setsockopt),
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_INET), ARG_IS(2, 0) } },
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_INET6), ARG_IS(2, 0) } },

    ALLOW(epoll_ctl), ALLOW(epoll_pwait), ALLOW(epoll_pwait2), ALLOW(ppoll),
#ifdef SYS_poll
    ALLOW(epoll_wait), ALLOW(poll),
#endif

    ALLOW(brk), ALLOW(munmap), ALLOW(mremap), ALLOW(madvise),
    { SYS_mmap, FILTER_ALLOW, { ARG_MASKED(2, PROT_EXEC, 0) } },
    ALLOW(clock_gettime), ALLOW(gettimeofday), ALLOW(getrandom), ALLOW(getpid), ALLOW(rt_sigreturn),
    ALLOW(sigaltstack), ALLOW(restart_syscall), ALLOW(exit_group),
};
/* clang-format on */

bool confine_envoy(struct error *err)
{
    return seal_process("the envoy", HOST_ID_SUPERVISOR, allowed, ARRAY_LEN(allowed), err);
}
