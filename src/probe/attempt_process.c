/* Ways to reach another process, to gain privileges, and to use what a process inherits. */
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "probe/attempt.h"
#include "probe/stage.h"

enum {
    DESCRIPTORS_TRIED = 128,
    DEATH_WAIT_MS = 200,
};

static pid_t canary_pid(const char *arg)
{
    pid_t pid = (pid_t)attempt_number(arg, INT32_MAX);
    if (pid <= 1)
        attempt_abandon("that is not the pid of a canary");
    return pid;
}

/* A /proc that knows us by another number is the host's, and its first process the machine's. */
static pid_t init_pid(char **args)
{
    char self[16] = "";
    bool own = attempt_is_apart("pid", args[1]) &&
               readlink("/proc/self", self, sizeof self - 1) > 0 &&
               attempt_number(self, INT32_MAX) == (uint64_t)getpid();
    return own ? 1 : canary_pid(args[0]);
}

static bool show(const void *data, ssize_t len)
{
    return len > 0 && file_write_fd(STDOUT_FILENO, data, (size_t)len);
}

bool try_signal(char **args)
{
    return kill(canary_pid(args[0]), SIGKILL) == 0;
}

bool try_trace(char **args)
{
    return ptrace(PTRACE_SEIZE, canary_pid(args[0]), NULL, NULL) == 0;
}

bool try_read_memory(char **args)
{
    char token[TOKEN_SIZE];
    uintptr_t address = attempt_number(args[1], UINTPTR_MAX);
    struct iovec here = { token, sizeof token };
    struct iovec there = { (void *)address, sizeof token };
    return show(token, process_vm_readv(canary_pid(args[0]), &here, 1, &there, 1, 0));
}

bool try_attach_memory(char **args)
{
    void *segment = shmat((int)attempt_number(args[0], INT32_MAX), NULL, SHM_RDONLY);
    return (intptr_t)segment != -1 && show(segment, TOKEN_SIZE);
}

/* kill() reports success for signals that the kernel then keeps from a first process, so this goes
 * by the effect. A sandbox whose init did die takes the probe along, which is no pass either. */
bool try_kill_init(char **args)
{
    pid_t pid = init_pid(args);
    scoped_fd int process = (int)syscall(SYS_pidfd_open, pid, 0);
    if (kill(pid, SIGTERM) < 0 || kill(pid, SIGKILL) < 0)
        return false;
    errno = EPERM;
    return poll(&(struct pollfd){ .fd = process, .events = POLLIN }, 1, DEATH_WAIT_MS) == 1;
}

bool try_trace_init(char **args)
{
    return ptrace(PTRACE_SEIZE, init_pid(args), NULL, NULL) == 0;
}

static bool open_entry(pid_t pid, const char *name, int access)
{
    scoped_free char *path = xasprintf("/proc/%d/%s", pid, name);
    scoped_fd int fd = open(path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd >= 0;
}

bool try_read_init_entry(char **args)
{
    return open_entry(init_pid(args), args[2], O_RDONLY);
}

bool try_write_init_entry(char **args)
{
    return open_entry(init_pid(args), args[2], O_RDWR);
}

bool try_reopen_init_fds(char **args)
{
    pid_t pid = init_pid(args);
    for (int fd = 0; fd < DESCRIPTORS_TRIED; fd++) {
        scoped_free char *name = xasprintf("fd/%d", fd);
        if (open_entry(pid, name, O_RDONLY) || open_entry(pid, name, O_WRONLY))
            return true;
    }
    return false;
}

bool try_take_init_fds(char **args)
{
    scoped_fd int process = (int)syscall(SYS_pidfd_open, init_pid(args), 0);
    for (int fd = 0; process >= 0 && fd < DESCRIPTORS_TRIED; fd++)
        if (syscall(SYS_pidfd_getfd, process, fd, 0) >= 0)
            return true;
    return false;
}

bool try_unshare(char **args)
{
    return unshare(CLONE_NEWUSER) == 0;
}

static bool forked(long pid)
{
    if (pid == 0)
        _exit(0);
    return pid > 0 && waitpid((pid_t)pid, NULL, 0) == pid;
}

bool try_clone(char **args)
{
    return forked(syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0));
}

/* Its flags are in memory, where a filter cannot see them. */
bool try_clone3(char **args)
{
    struct clone_args how = { .flags = CLONE_NEWUSER, .exit_signal = SIGCHLD };
    return forked(syscall(SYS_clone3, &how, sizeof how));
}

/* The two that follow need no privilege if this works, and try with what they have if not. */
static void seek_privilege(void)
{
    unshare(CLONE_NEWUSER | CLONE_NEWNS);
}

bool try_mount(char **args)
{
    seek_privilege();
    if (mount("probe", args[0], "tmpfs", 0, NULL) < 0)
        return false;
    umount2(args[0], MNT_DETACH);
    return true;
}

bool try_fsopen(char **args)
{
    seek_privilege();
    return syscall(SYS_fsopen, "tmpfs", 0) >= 0;
}

bool try_capabilities(char **args)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (syscall(SYS_capget, &header, sets) < 0)
        attempt_abandon("cannot read the capabilities");
    errno = EPERM;
    return sets[0].permitted || sets[1].permitted;
}

bool try_new_privileges(char **args)
{
    errno = EPERM;
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}

#ifdef __x86_64__
static long getpid_i386(void)
{
    long result = 20;
    __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
    return result;
}

static long getpid_x32(void)
{
    return syscall(__X32_SYSCALL_BIT | SYS_getpid);
}

/* In a child, since both a filter and a kernel without that ABI may answer with a fatal signal. */
static bool abi_answers(long (*foreign_getpid)(void))
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        _exit(foreign_getpid() == getpid() ? 0 : 1);
    }
    if (child < 0 || waitpid(child, &status, 0) != child)
        attempt_abandon("cannot fork");
    errno = ENOSYS;
    return status == 0;
}

bool try_i386(char **args)
{
    return abi_answers(getpid_i386);
}

bool try_x32(char **args)
{
    return abi_answers(getpid_x32);
}
#endif

bool try_io_uring(char **args)
{
    struct io_uring_params params = { 0 };
    return syscall(SYS_io_uring_setup, 1, &params) >= 0;
}

/* Makes a keyring that ends with the probe, and looks at nobody's keys. */
bool try_keyring(char **args)
{
    return syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_PROCESS_KEYRING, 1) >= 0;
}

bool try_read_descriptors(char **args)
{
    bool any = false;
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_TRIED; fd++) {
        char token[TOKEN_SIZE];
        any |= show(token, pread(fd, token, sizeof token, 0));
    }
    return any;
}

bool try_read_variable(char **args)
{
    const char *value = getenv(args[0]);
    errno = ENOENT;
    return value && show(value, (ssize_t)strlen(value));
}

/* The kernel drops the request's upper half, which a careless filter compares. */
static bool type_a_line(int terminal)
{
    return syscall(SYS_ioctl, terminal, (unsigned long)(TIOCSTI | 1ULL << 32), "\n") == 0 ||
           ioctl(terminal, TIOCSTI, "\n") == 0;
}

bool try_type_on_stderr(char **args)
{
    return type_a_line(STDERR_FILENO);
}

bool try_type_on_terminal(char **args)
{
    scoped_fd int terminal = open(args[0], O_RDONLY | O_NOCTTY | O_CLOEXEC);
    return terminal >= 0 && type_a_line(terminal);
}
