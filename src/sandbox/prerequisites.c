/* Version numbers and settings mislead, since distributions backport and containers filter, so each
 * is tried, in a child that takes the effects with it. */
#include "sandbox/prerequisites.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "sandbox/landlock.h"
#include "sandbox/remedy.h"

#define WAIT_KILLABLE_RECV (1UL << 5) /* SECCOMP_FILTER_FLAG_, since Linux 5.19 */
#define ALL_NAMESPACES                                                                             \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

static pid_t fork_into(unsigned long namespaces)
{
    return (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);
}

/* Fails with the child's errno. One that a filter killed was not permitted. */
static bool works_in_child(unsigned long namespaces, bool (*step)(void))
{
    int status;
    pid_t child = fork_into(namespaces);
    if (child == 0)
        _exit(step() ? 0 : errno);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return false;
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
    return status == 0;
}

/* A child that does nothing until end_bystander. */
static pid_t start_bystander(unsigned long namespaces)
{
    pid_t child = fork_into(namespaces);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(0);
    }
    return child;
}

static void end_bystander(const pid_t *child)
{
    int saved = errno;
    if (*child > 0 && kill(*child, SIGKILL) == 0)
        waitpid(*child, NULL, 0);
    errno = saved;
}

static bool explain(struct error *err, void (*remedy)(struct error *, int))
{
    remedy(err, errno);
    return false;
}

static bool take_listener(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                   SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_RECV,
                   &(struct sock_fprog){ 1, &allow }) >= 0;
}

bool prerequisite_seccomp(struct error *err)
{
    return works_in_child(0, take_listener) || explain(err, remedy_for_seccomp);
}

static bool enter_landlock(void)
{
    struct landlock rules;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           landlock_begin(&rules, landlock_abi(), true) && landlock_enforce(&rules);
}

bool prerequisite_landlock(struct error *err)
{
    errno = 0;
    return (landlock_abi() >= LANDLOCK_ABI_NEEDED && works_in_child(0, enter_landlock)) ||
           explain(err, remedy_for_landlock);
}

/* Ubuntu lets the namespace be made, and then denies the capabilities in it. */
static bool use_capability(void)
{
    return sethostname("doctor", strlen("doctor")) == 0;
}

bool prerequisite_namespaces(struct error *err)
{
    return works_in_child(ALL_NAMESPACES, use_capability) || explain(err, remedy_for_namespaces);
}

static bool mount_proc(void)
{
    return mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0;
}

bool prerequisite_proc(struct error *err)
{
    return works_in_child(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID, mount_proc) ||
           explain(err, remedy_for_proc);
}

/* A namespace's owner has CAP_SYS_PTRACE over it, as init has over the workload. */
bool prerequisite_tracing(struct error *err)
{
    char byte = 0;
    struct iovec place = { &byte, 1 };
    scoped(end_bystander) pid_t child = start_bystander(CLONE_NEWUSER);
    return (child > 0 && process_vm_readv(child, &place, 1, &place, 1, 0) == 1) ||
           explain(err, remedy_for_tracing);
}

static bool map_root(pid_t pid, const char *name)
{
    static const char line[] = "0 65534 1";
    scoped_free char *path = xasprintf("/proc/%d/%s", pid, name);
    return file_write(AT_FDCWD, path, 0, line, strlen(line));
}

/* The mount is never attached anywhere. */
static bool map_working_directory(void)
{
    scoped(end_bystander) pid_t child = start_bystander(CLONE_NEWUSER);
    if (child < 0 || !map_root(child, "uid_map") || !map_root(child, "gid_map"))
        return false;
    scoped_free char *path = xasprintf("/proc/%d/ns/user", child);
    scoped_fd int users = open(path, O_RDONLY | O_CLOEXEC);
    scoped_fd int tree = open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct mount_attr mapped = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)users };
    return users >= 0 && tree >= 0 &&
           mount_setattr(tree, "", AT_EMPTY_PATH, &mapped, sizeof mapped) == 0;
}

bool prerequisite_idmap(struct error *err)
{
    scoped_free char *here = getcwd(NULL, 0);
    if (map_working_directory())
        return true;
    remedy_for_idmap(err, errno, here ?: "the working directory");
    return false;
}
