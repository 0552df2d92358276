#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/helper.h"
#include "init/init.h"
#include "init/mounts.h"
#include "init/network.h"
#include "sandbox/landlock.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"

static int lifeline;

static void check_lifeline(int signal)
{
    int saved = errno;
    if (poll(&(struct pollfd){ .fd = lifeline }, 1, 0) > 0)
        _exit(EXIT_FAILURE);
    errno = saved;
}

/* By signal, not by the loop, so that a workload which stalls init still cannot outlive its
 * supervisor. The kernel kills a pid namespace with its init. */
static bool hold_lifeline(struct error *err)
{
    if (sigaction(SIGIO, &(struct sigaction){ .sa_handler = check_lifeline }, NULL) < 0 ||
        fcntl(lifeline, F_SETOWN, getpid()) < 0 || fcntl(lifeline, F_SETFL, O_ASYNC) < 0)
        return fail_errno(err, "sandbox_failed", "cannot watch the supervisor");
    check_lifeline(0);
    return true;
}

/* Everything that no policy has a say in. */
static bool prepare(struct init *init, const struct identity *identity, struct error *err)
{
    signal(SIGCHLD, SIG_DFL);
    if (!create_settle_in(identity, err) || !hold_lifeline(err))
        return false;
    /* Not dumpable: the workload has the same user, and must not read or trace us. A session of
     * our own: its process groups then have a parent in theirs, and job control applies. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || setsid() < 0 || !privilege_drop_bounds())
        return fail_errno(err, "sandbox_failed", "cannot set init apart");
    return remedy_check_tracing(err) && network_begin(init, err) && mounts_begin(init, err);
}

static void report(struct wire *supervisor, const struct error *err)
{
    scoped_buf struct buf body = { 0 };
    buf_put_error(&body, err);
    wire_queue(supervisor, INIT_FAILED, buf_view(&body), NULL, 0);
    wire_drain(supervisor);
}

__attribute__((noreturn)) static void be_init(const int fds[INIT_FDS],
                                              const struct identity *identity)
{
    static struct init init = { .trust = -1, .proc = -1 };
    init.driver.fd = fds[INIT_DRIVER];
    init.supervisor.fd = fds[INIT_SUPERVISOR];
    init.landlock_abi = landlock_abi();
    lifeline = fds[INIT_LIFELINE];

    struct error err;
    if (prepare(&init, identity, &err))
        loop_run(&init, &err);
    report(&init.supervisor, &err);
    _exit(EXIT_FAILURE);
}

int main(void)
{
    umask(0);
    signal(SIGCHLD, SIG_IGN);
    struct wire node = { .fd = TEMPLATE_FD };
    for (struct frame frame; wire_wait(&node, &frame); frame_close(&frame)) {
        struct error err;
        struct identity id;
        if (!cursor_u32(&frame.body, &id.user) || !cursor_u32(&frame.body, &id.group) ||
            !cursor_u32(&frame.body, &id.host_user) || !cursor_u32(&frame.body, &id.host_group))
            break;
        id.privileged = id.host_user != geteuid();
        pid_t pid = create_namespaces(&id, &err);
        if (pid == 0) {
            wire_close(&node); /* with what it holds for the next sandbox */
            be_init(frame.fds, &id);
        }
        if (pid < 0) {
            struct wire supervisor = { .fd = move_fd(&frame.fds[INIT_SUPERVISOR]) };
            report(&supervisor, &err);
            wire_close(&supervisor);
        }
    }
    wire_close(&node);
    return EXIT_SUCCESS;
}
