#include "driver/idmap.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/buf.h"
#include "base/file.h"
#include "sandbox/privilege.h"

/* Every other id stays itself: a file whose owner had no mapping could not even be deleted. */
static bool write_map(int process, const char *name, uint32_t id)
{
    scoped_buf struct buf map = { 0 };
    uint32_t below = id < HOST_ID_WORKLOAD ? id : HOST_ID_WORKLOAD;
    buf_printf(&map, "%u %u 1\n", id, HOST_ID_WORKLOAD);
    if (below > 0)
        buf_printf(&map, "0 0 %u\n", below);
    if (id + 1 < HOST_ID_WORKLOAD)
        buf_printf(&map, "%u %u %u\n", id + 1, id + 1, HOST_ID_WORKLOAD - id - 1);
    return file_write(process, name, 0, map.data, map.len);
}

/* A namespace needs a process in it only until it has been opened. */
static int make_namespace(uint32_t owner, uint32_t group)
{
    int hold[2];
    if (pipe2(hold, O_CLOEXEC) < 0)
        return -1;
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0) {
        dup2(hold[0], STDIN_FILENO);
        close_range(STDIN_FILENO + 1, ~0U, 0);
        _exit((int)read(STDIN_FILENO, hold, 1));
    }
    close_fd(&hold[0]);
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    scoped_fd int process = pid < 0 ? -1 : open(path, O_PATH | O_CLOEXEC);
    int fd =
        process >= 0 && write_map(process, "uid_map", owner) && write_map(process, "gid_map", group)
            ? openat(process, "ns/user", O_RDONLY | O_CLOEXEC)
            : -1;
    close_fd(&hold[1]);
    return fd;
}

int idmap_for_owner(uint32_t owner, uint32_t group)
{
    static struct {
        uint32_t owner, group;
        int fd; /* 0 while unused */
    } made[8];
    static size_t next;
    for (size_t i = 0; i < ARRAY_LEN(made); i++)
        if (made[i].fd > 0 && made[i].owner == owner && made[i].group == group)
            return made[i].fd;

    int fd = make_namespace(owner, group);
    if (fd < 0)
        return -1;
    size_t slot = next++ % ARRAY_LEN(made);
    if (made[slot].fd > 0)
        close(made[slot].fd);
    made[slot].owner = owner;
    made[slot].group = group;
    return made[slot].fd = fd;
}
