/* Everything hangs on init. The kernel lets it finish dying only once every other process of its
 * pid namespace is gone (pid_namespaces(7)), so one process stands for them all. */
#include "driver/objects.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "driver/cgroups.h"
#include "sandbox/messages.h"
#include "sandbox/procfs.h"

#ifndef SYS_listmount
#define SYS_listmount 458
#endif

/* struct mnt_id_req, as Linux 6.11 has it */
struct mount_request {
    uint32_t size, spare;
    uint64_t mount, last, namespace;
};

#define ROOT_MOUNT UINT64_MAX /* LSMT_ROOT */

enum {
    MAX_MOUNTS = 1024,
};

static const char *this_boot(void)
{
    static char id[sizeof "01234567-89ab-cdef-0123-456789abcdef"];
    scoped_buf struct buf text = { 0 };
    if (!id[0] && file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", sizeof id, &text))
        memcpy(id, text.data, text.len < sizeof id ? text.len : sizeof id - 1);
    return id;
}

/* The one in which a pid means what it does to us. */
static json_int_t own_pid_namespace(void)
{
    static struct stat st;
    if (!st.st_ino && stat("/proc/self/ns/pid", &st) < 0)
        return 0;
    return (json_int_t)st.st_ino;
}

json_t *objects_name(struct cursor born)
{
    struct birth birth;
    if (!cursor_copy(&born, &birth, sizeof birth))
        return NULL;
    return json_pack("{s:s, s:I, s:I, s:I, s:I}", "boot", this_boot(), "node_pid_namespace",
                     own_pid_namespace(), "init_pid", (json_int_t)birth.pid, "init_started",
                     (json_int_t)birth.started, "mount_namespace",
                     (json_int_t)birth.mount_namespace);
}

static bool is_of_this_boot(const json_t *objects)
{
    return json_member_is(objects, "boot", this_boot());
}

static bool is_in_sight(const json_t *objects)
{
    return json_get_integer(objects, "node_pid_namespace") == own_pid_namespace();
}

/* Fails with ESRCH if it is gone. The descriptor comes first and the check second: a process that
 * still has the pid and the start time then had them when the descriptor was made. */
int objects_watch(const json_t *objects)
{
    pid_t pid = (pid_t)json_get_integer(objects, "init_pid");
    if (pid <= 1 || !is_of_this_boot(objects) || !is_in_sight(objects)) {
        errno = json_object_get(objects, "boot") && !is_of_this_boot(objects) ? ESRCH : EINVAL;
        return -1;
    }
    struct proc_stat now;
    scoped_fd int proc = open("/proc", O_PATH | O_CLOEXEC);
    scoped_fd int init = proc < 0 ? -1 : (int)syscall(SYS_pidfd_open, pid, 0);
    if (init < 0 || !proc_stat_of(proc, pid, &now)) {
        errno = errno == ENOENT || errno == EINVAL ? ESRCH : errno; /* a thread has the number */
        return -1;
    }
    bool same = (json_int_t)now.started == json_get_integer(objects, "init_started");
    if (same && poll(&(struct pollfd){ init, POLLIN }, 1, 0) <= 0)
        return move_fd(&init);
    errno = ESRCH;
    return -1;
}

bool objects_end(const json_t *objects)
{
    scoped_fd int init = objects_watch(objects);
    return init >= 0 && syscall(SYS_pidfd_send_signal, init, SIGKILL, NULL, 0) == 0;
}

/* Something outside can keep the namespace, as nsenter(1) does. Its id is never used again. Gives
 * -1 where the kernel cannot say. */
static long count_mounts(const json_t *objects)
{
    uint64_t found[MAX_MOUNTS];
    struct mount_request request = { sizeof request, .mount = ROOT_MOUNT,
                                     .namespace = json_get_integer(objects, "mount_namespace") };
    if (!request.namespace)
        return -1;
    long count =
        is_of_this_boot(objects) ? syscall(SYS_listmount, &request, found, MAX_MOUNTS, 0) : 0;
    return count < 0 && errno == ENOENT ? 0 : count;
}

static json_t *known_or_null(long count)
{
    return count < 0 ? json_null() : json_integer(count);
}

json_t *objects_remains(const json_t *objects)
{
    scoped_fd int init = objects_watch(objects);
    long processes = init >= 0 ? 1 : errno == ESRCH ? 0 : -1;
    long mounts = count_mounts(objects);
    long cgroups = is_of_this_boot(objects) ? cgroups_remove(objects) : 0;
    return json_pack("{s:b, s:o, s:o, s:i}", "clean", processes == 0 && mounts <= 0 && cgroups == 0,
                     "processes", known_or_null(processes), "mounts", known_or_null(mounts),
                     "cgroups", (int)cgroups);
}
