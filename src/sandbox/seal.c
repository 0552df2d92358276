#include "sandbox/seal.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "sandbox/landlock.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"

/* clang-format off */
static const struct filter_rule relaying[] = {
    ALLOW(read), ALLOW(write), ALLOW(close), ALLOW(pipe2), ALLOW(tee), ALLOW(splice),
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_GETFL) } },
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_DUPFD_CLOEXEC) } },
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_SETFL), ARG_MASKED(2, O_ASYNC, 0) } },

    ALLOW(bind), ALLOW(listen), ALLOW(connect), ALLOW(accept4), ALLOW(shutdown), ALLOW(sendmsg),
    ALLOW(recvmsg), ALLOW(getsockname), ALLOW(getsockopt), ALLOW(setsockopt),
    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_INET), ARG_IS(2, 0) } },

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

bool seal_calls(struct buf *allowed, unsigned flags, struct error *err)
{
    if (filter_install(allowed, FILTER_FAIL(EPERM), flags) >= 0)
        return true;
    remedy_for_seccomp(err, errno);
    return false;
}

bool seal_relay(const char *who, uint32_t host_id, const struct filter_rule *further, size_t count,
                struct error *err)
{
    if ((geteuid() == 0 && !privilege_become(host_id, host_id, true)) || !privilege_keep_only(0))
        return fail_errno(err, "sandbox_failed", "%s cannot give up its privileges", who);

    struct landlock rules;
    int abi = landlock_abi();
    if (abi < 0 || !landlock_begin(&rules, abi, true) || !landlock_enforce(&rules)) {
        remedy_for_landlock(err, errno);
        return false;
    }
    scoped_buf struct buf program = { 0 };
    filter_add(&program, relaying, ARRAY_LEN(relaying));
    filter_add(&program, further, count);
    return seal_calls(&program, SECCOMP_FILTER_FLAG_SPEC_ALLOW, err);
}
