#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "init/init.h"
#include "init/mounts.h"
#include "init/network.h"
#include "sandbox/landlock.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"

static void check_lifeline(int signal)
{
    int saved = errno;
    if (poll(&(struct pollfd){ .fd = INIT_LIFELINE_FD }, 1, 0) > 0)
        _exit(EXIT_FAILURE);
    errno = saved;
}

/* By signal, not by the loop, so that a workload which stalls init still cannot outlive its
 * supervisor. The kernel kills a pid namespace with its init. */
static bool hold_lifeline(struct error *err)
{
    if (sigaction(SIGIO, &(struct sigaction){ .sa_handler = check_lifeline }, NULL) < 0 ||
        fcntl(INIT_LIFELINE_FD, F_SETOWN, getpid()) < 0 ||
        fcntl(INIT_LIFELINE_FD, F_SETFL, O_ASYNC) < 0)
        return fail_errno(err, "sandbox_failed", "cannot watch the supervisor");
    check_lifeline(0);
    return true;
}

static bool read_identity(char **words, struct identity *ret)
{
    uint32_t *fields[] = { &ret->user, &ret->group, &ret->host_user, &ret->host_group };
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        uint64_t id;
        if (!words[i] || !text_to_number(words[i], UINT32_MAX - 1, &id))
            return false;
        *fields[i] = (uint32_t)id;
    }
    return true;
}

/* Everything that no policy has a say in. */
static bool prepare(struct init *init, const struct identity *identity, struct error *err)
{
    umask(0);
    if (!create_namespaces(identity, err) || !hold_lifeline(err))
        return false;
    /* Not dumpable: the workload has the same user, and must not read or trace us. A session of
     * our own: its process groups then have a parent in theirs, and job control applies. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || setsid() < 0 || !privilege_drop_bounds())
        return fail_errno(err, "sandbox_failed", "cannot set init apart");
    return remedy_check_tracing(err) && network_begin(init, err) && mounts_begin(init, err);
}

int main(int argc, char **argv)
{
    struct identity identity;
    if (argc < 1 || !read_identity(argv + 1, &identity)) {
        fputs("cordon-init is started by Cordon's node. Use `cordon run`.\n", stderr);
        return EXIT_FAILURE;
    }

    static struct init init = {
        .driver = { .fd = INIT_DRIVER_FD },
        .supervisor = { .fd = INIT_SUPERVISOR_FD },
        .trust = -1,
        .proc = -1,
    };
    init.landlock_abi = landlock_abi();
    struct error err;
    if (prepare(&init, &identity, &err))
        loop_run(&init, &err);

    scoped_buf struct buf body = { 0 };
    buf_put_error(&body, &err);
    init_tell(&init, INIT_FAILED, buf_view(&body), -1);
    wire_drain(&init.supervisor);
    _exit(EXIT_FAILURE);
}
