#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "init/init.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"

#define HOST_NAME "cordon"

static bool write_proc_file(pid_t pid, const char *name, const char *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    scoped_fd int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && file_write_fd(fd, text, strlen(text));
}

static bool write_map(pid_t pid, const char *name, uint32_t inside, uint32_t outside)
{
    char line[32];
    snprintf(line, sizeof line, "%u %u 1", inside, outside);
    return write_proc_file(pid, name, line);
}

/* Only a process outside can map to an id other than its own, which root needs. An ordinary user
 * may map a group only after giving up setgroups (user_namespaces(7)). */
static bool map_ids(pid_t pid, const struct identity *identity)
{
    return write_map(pid, "uid_map", identity->user, identity->host_user) &&
           (identity->privileged || write_proc_file(pid, "setgroups", "deny")) &&
           write_map(pid, "gid_map", identity->group, identity->host_group);
}

pid_t create_namespaces(const struct identity *identity, struct error *err)
{
    int mapped[2];
    if (pipe2(mapped, O_CLOEXEC) < 0) {
        error_set_errno(err, "sandbox_failed", "cannot make a pipe");
        return -1;
    }
    scoped_fd int wait_end = mapped[0];
    scoped_fd int signal_end = mapped[1];

    unsigned long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                          CLONE_NEWUTS | CLONE_NEWCGROUP | SIGCHLD;
    pid_t pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
    if (pid == 0) {
        char go;
        close_fd(&signal_end);
        if (read(wait_end, &go, 1) != 1)
            _exit(EXIT_FAILURE); /* the parent says why */
    } else if (pid < 0 || !map_ids(pid, identity) || !file_write_fd(signal_end, "", 1)) {
        remedy_for_namespaces(err, errno);
        return -1;
    }
    return pid;
}

bool create_settle_in(const struct identity *identity, struct error *err)
{
    if (privilege_become(identity->user, identity->group, identity->privileged) &&
        sethostname(HOST_NAME, strlen(HOST_NAME)) == 0)
        return true;
    remedy_for_namespaces(err, errno);
    return false;
}
