#include "init/limits.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "init/process.h"
#include "sandbox/procfs.h"

enum {
    MAX_GROUPS = 3,
    MAX_EVENTS = 4096,
};

struct limits {
    int groups[MAX_GROUPS]; /* cgroup.procs */
    size_t group_count;
    int counters[COUNTER_COUNT];
};

bool limits_take(struct init *init, struct frame *frame)
{
    uint32_t counter;
    if (!init->limits) {
        init->limits = xnew(struct limits);
        memset(init->limits->counters, -1, sizeof init->limits->counters);
    }
    struct limits *limits = init->limits;
    if (frame->fds[0] < 0)
        return false;
    if (frame->type == INIT_CGROUP && limits->group_count < MAX_GROUPS)
        limits->groups[limits->group_count++] = move_fd(&frame->fds[0]);
    else if (cursor_u32(&frame->body, &counter) && counter < COUNTER_COUNT)
        limits->counters[counter] = move_fd(&frame->fds[0]);
    return frame->fds[0] < 0;
}

/* A pid is read in the writer's namespace, and 0 is the writer. */
static bool join(const struct limits *limits, pid_t pid)
{
    char text[16];
    int len = snprintf(text, sizeof text, "%d", pid);
    for (size_t i = 0; i < limits->group_count; i++)
        if (!file_write_fd(limits->groups[i], text, (size_t)len))
            return false;
    return true;
}

static bool refuse(struct error *err)
{
    error_set_errno(err, "limit_unavailable", "cannot put a process under the sandbox's limits");
    return fail_hint(err, "leave the cgroups named cordon-* to Cordon, and start it again");
}

bool limits_admit(const struct init *init, pid_t pid, struct error *err)
{
    return !init->limits || join(init->limits, pid) || refuse(err);
}

/* A namespace's root is where its maker is (cgroup_namespaces(7)), so a child makes it. */
bool limits_enter_namespace(struct init *init, struct error *err)
{
    int status;
    if (!init->limits)
        return true;
    process_drop_spare(init);
    pid_t maker = fork();
    if (maker == 0) {
        if (join(init->limits, 0) && unshare(CLONE_NEWCGROUP) == 0 &&
            prctl(PR_SET_DUMPABLE, 1) == 0)
            kill(getpid(), SIGSTOP);
        _exit(errno);
    }
    if (maker < 0 || waitpid(maker, &status, WUNTRACED) < 0)
        return refuse(err);
    if (!WIFSTOPPED(status)) {
        errno = WIFEXITED(status) ? WEXITSTATUS(status) : ENOMEM;
        return refuse(err);
    }
    scoped_fd int handle = (int)syscall(SYS_pidfd_open, maker, 0);
    bool entered = (handle >= 0 && setns(handle, CLONE_NEWCGROUP) == 0) || refuse(err);
    kill(maker, SIGKILL);
    waitpid(maker, NULL, 0);
    return entered;
}

void limits_count(const struct init *init, struct usage *usage)
{
    static const char *const keys[COUNTER_COUNT] = {
        [COUNTER_OOM_KILLS] = "oom_kill",
        [COUNTER_REFUSED_FORKS] = "max",
    };
    for (size_t i = 0; init->limits && i < COUNTER_COUNT; i++) {
        char text[MAX_EVENTS] = "";
        if (pread(init->limits->counters[i], text, sizeof text - 1, 0) > 0)
            usage->counters[i] = proc_keyed(text, keys[i]);
    }
}
