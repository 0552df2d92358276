#include "init/call.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/file.h"
#include "init/programs.h"

enum {
    PIDFD_OF_THREAD = O_EXCL, /* PIDFD_THREAD, Linux 6.9 */
    SMALLEST_PAGE = 4096,
    MAX_STATUS = 1 << 20, /* it lists every group */
};

static struct iovec remote(uint64_t address, size_t len)
{
    return (struct iovec){ (void *)(uintptr_t)address, len }; // NOLINT(performance-no-int-to-ptr)
}

int call_read(const struct call *call, uint64_t address, void *ret, size_t len)
{
    struct iovec here = { ret, len }, there = remote(address, len);
    ssize_t got = process_vm_readv(call->thread, &here, 1, &there, 1, 0);
    return got < 0 ? -errno : (size_t)got < len ? -EFAULT : 0;
}

int call_read_path(const struct call *call, uint64_t address, char ret[PATH_MAX])
{
    /* Never across a page's end before we must: the next may not be mapped. */
    for (size_t done = 0; done < PATH_MAX;) {
        size_t len = MIN(SMALLEST_PAGE - (address + done) % SMALLEST_PAGE, PATH_MAX - done);
        len = MIN(len, done + 256);
        int error = call_read(call, address + done, ret + done, len);
        if (error || memchr(ret + done, '\0', len))
            return error;
        done += len;
    }
    return -ENAMETOOLONG;
}

int thread_write(pid_t thread, uint64_t address, const void *data, size_t len)
{
    struct iovec here = { (void *)data, len }, there = remote(address, len);
    return process_vm_writev(thread, &here, 1, &there, 1, 0) == (ssize_t)len ? 0 : -EFAULT;
}

int call_write(const struct call *call, uint64_t address, const void *data, size_t len)
{
    if (!call_is_alive(call)) /* or its pid may be someone else's by now */
        return -ESRCH;
    return thread_write(call->thread, address, data, len);
}

/* Calls come in runs from one thread, so the last one's descriptors are kept. They name the thread
 * and not its number: once it has gone they fail with ESRCH, and are opened anew. */
struct recent {
    pid_t thread;
    int fd;
};

static void remember(struct recent *recent, pid_t thread, int fd)
{
    close_fd(&recent->fd);
    *recent = (struct recent){ fd < 0 ? 0 : thread, fd };
}

static bool read_status(const struct init *init, pid_t thread, struct buf *ret)
{
    static struct recent status = { .fd = -1 };
    if (status.thread == thread && lseek(status.fd, 0, SEEK_SET) == 0 &&
        file_read_fd(status.fd, MAX_STATUS, ret))
        return true;
    char path[32];
    snprintf(path, sizeof path, "%d/status", thread);
    remember(&status, thread, openat(init->proc, path, O_RDONLY | O_CLOEXEC));
    return status.fd >= 0 && file_read_fd(status.fd, MAX_STATUS, ret);
}

int64_t thread_status(const struct init *init, pid_t thread, const char *name, int base)
{
    char label[32];
    snprintf(label, sizeof label, "\n%s:", name);
    scoped_buf struct buf status = { 0 };
    if (!read_status(init, thread, &status))
        return -1;
    const char *line = strstr(status.data, label); /* the kernel escapes newlines in Name */
    return line ? (int64_t)(strtoull(line + strlen(label), NULL, base) & INT64_MAX) : -1;
}

static int copy_fd(int owner, int fd)
{
    return (int)or_errno(syscall(SYS_pidfd_getfd, owner, fd, 0));
}

int call_pin_fd(const struct call *call, int fd)
{
    if (fd == AT_FDCWD) {
        char path[32];
        snprintf(path, sizeof path, "%d/cwd", call->thread);
        return (int)or_errno(openat(call->init->proc, path, O_PATH | O_CLOEXEC));
    }
    static struct recent owner = { .fd = -1 };
    int copy = owner.thread == call->thread ? copy_fd(owner.fd, fd) : -ESRCH;
    if (copy != -ESRCH)
        return copy;
    int thread = (int)or_errno(syscall(SYS_pidfd_open, call->thread, PIDFD_OF_THREAD));
    if (thread >= 0) {
        remember(&owner, call->thread, thread);
        return copy_fd(thread, fd);
    }
    if (thread != -EINVAL)
        return thread;
    /* This one outlives the thread, and so cannot be kept. */
    scoped_fd int process =
        (int)syscall(SYS_pidfd_open, thread_status(call->init, call->thread, "Tgid", 10), 0);
    return process < 0 ? -errno : copy_fd(process, fd);
}

int call_adopt_umask(const struct call *call)
{
    int64_t mask = thread_status(call->init, call->thread, "Umask", 8);
    if (mask < 0)
        return -ESRCH;
    umask((mode_t)mask);
    return 0;
}

static int add_fd(const struct call *call, int fd, int number, bool close_on_exec, unsigned flags)
{
    struct seccomp_notif_addfd request = {
        .id = call->id,
        .flags = flags | (number >= 0 ? SECCOMP_ADDFD_FLAG_SETFD : 0),
        .srcfd = (unsigned)fd,
        .newfd = number >= 0 ? (unsigned)number : 0,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    return (int)or_errno(ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request));
}

int call_give_fd(const struct call *call, int fd, int number, bool close_on_exec)
{
    return add_fd(call, fd, number, close_on_exec, 0);
}

long call_return_fd(const struct call *call, int fd, bool close_on_exec)
{
    int number = add_fd(call, fd, -1, close_on_exec, SECCOMP_ADDFD_FLAG_SEND);
    return number < 0 ? number : CALL_ANSWERED;
}

bool call_is_alive(const struct call *call)
{
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

bool call_is_interrupted(const struct call *call)
{
    /* The kernel offers a signal for the whole process to the first thread before any other
     * (complete_signal), so only there do we know that it is this thread's. */
    const struct init *init = call->init;
    int64_t pending = thread_status(init, call->thread, "SigPnd", 16);
    if (thread_status(init, call->thread, "Tgid", 10) == call->thread)
        pending |= thread_status(init, call->thread, "ShdPnd", 16);
    return pending > 0 && (pending & ~thread_status(init, call->thread, "SigBlk", 16)) != 0;
}

void call_answer(const struct call *call, long result)
{
    struct seccomp_notif_resp answer = { .id = call->id };
    if (result == CALL_CONTINUE)
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        answer.error = (int)result;
    else
        answer.val = result;
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer); /* fails only if the caller died */
}

long call_refuse(const struct call *call, int error, const char *operation, const char *path,
                 const char *rule, const char *detail)
{
    scoped_buf struct buf body = { 0 };
    programs_put_actor(call, NULL, &body);
    buf_put_string(&body, operation);
    buf_put_string(&body, path);
    buf_put_string(&body, rule);
    buf_put_string(&body, detail);
    init_tell(call->init, INIT_REFUSED, buf_view(&body), -1);
    return -error;
}
