/* cordon-guest: pid 1 of a microVM. It readies the machine for cordon-outpost, runs that as an
 * ordinary user, and ends the machine when it has gone. */
#include "backend/microvm/guest.h"

#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/privilege.h"

#define FILES "/" SHARE_LIVE "/" SHARE_FILES
#define CGROUPS "/sys/fs/cgroup"
#define DELEGATED CGROUPS "/outpost"

enum {
    PLAN_MAX = 16 << 20,
    DESCRIPTORS_MAX = 1 << 20, /* the kernel's own ceiling, fs.nr_open */
    PORT_RETRY_US = 2000,
    FILES_PER_MS = 64, /* more than a guest can look up */
    CLOCK_LEAD_MS = 2000,
};

static void need(bool done, const char *action, const char *object)
{
    if (!done)
        err(EXIT_FAILURE, "cannot %s %s", action, object);
}

static void set(const char *path, const char *value)
{
    need(file_write(AT_FDCWD, path, 0, value, strlen(value)), "write", path);
}

static void mount_new(const char *type, const char *source, const char *path)
{
    need(file_make_dirs(path, 0755) && mount(source, path, type, MS_NOSUID, NULL) == 0, "mount",
         path);
}

/* The initial root cannot be pivoted away from, as cordon-init must: see pivot_root(2). */
static void mount_system(void)
{
    need(mkdir("/root.new", 0755) == 0 && mount("/", "/root.new", NULL, MS_BIND, NULL) == 0 &&
             chdir("/root.new") == 0 && mount(".", "/", NULL, MS_MOVE, NULL) == 0 &&
             chroot(".") == 0,
         "leave", "the initial root");
    mount_new("proc", "proc", "/proc");
    mount_new("sysfs", "sysfs", "/sys");
    mount_new("devtmpfs", "devtmpfs", "/dev");
    mount_new("tmpfs", "tmpfs", "/tmp");
    mount_new("cgroup2", "cgroup2", CGROUPS);
}

/* Which needs which differs between kernels, so one that lacks a symbol waits a round. */
static void load_modules(void)
{
    for (bool progress = true, waiting = true; waiting;) {
        scoped_strv struct strv names = { 0 };
        file_list_names(GUEST_MODULES, &names);
        bool last_round = !progress;
        progress = waiting = false;
        strv_foreach (name, &names) {
            scoped_free char *path = path_join(GUEST_MODULES, name);
            scoped_fd int module = open(path, O_RDONLY | O_CLOEXEC);
            bool loaded = syscall(SYS_finit_module, module, "", 0) == 0 && unlink(path) == 0;
            need(loaded || (errno == ENOENT && !last_round), "load", path);
            progress |= loaded;
            waiting |= !loaded;
        }
    }
}

/* Gives how many descriptors a file server may hold. */
static uint32_t mount_shares(void)
{
    mount_new("virtiofs", SHARE_LIVE, "/" SHARE_LIVE);
    mount_new("virtiofs", SHARE_CACHED, "/" SHARE_CACHED);

    scoped_buf struct buf plan = { 0 };
    scoped_strv struct strv cached = { 0 };
    uint32_t descriptors = 0;
    need(file_read(AT_FDCWD, "/" SHARE_LIVE "/" SHARE_PLAN, PLAN_MAX, &plan), "read", "the plan");
    struct cursor in = { plan.data, plan.len };
    need(cursor_u32(&in, &descriptors) && cursor_strv(&in, &cached), "understand", "the plan");
    strv_foreach (path, &cached) {
        scoped_free char *from = xasprintf("/" SHARE_CACHED "/" SHARE_FILES "%s", path);
        scoped_free char *to = xasprintf(FILES "%s", path);
        need(mount(from, to, NULL, MS_BIND, NULL) == 0, "cache", path);
    }
    return descriptors;
}

/* Documentation/admin-guide/cgroup-v2.rst, "Delegation" */
static void delegate_cgroup(void)
{
    static const char *const handed[] = { DELEGATED, DELEGATED "/cgroup.procs",
                                          DELEGATED "/cgroup.threads",
                                          DELEGATED "/cgroup.subtree_control" };
    set(CGROUPS "/cgroup.subtree_control", "+cpu +memory +pids");
    need(mkdir(DELEGATED, 0755) == 0, "make", DELEGATED);
    for (size_t i = 0; i < ARRAY_LEN(handed); i++)
        need(chown(handed[i], GUEST_ID, GUEST_ID) == 0, "hand over", handed[i]);
}

/* The port appears some time after its driver, and reads as ended until it has heard that the host
 * is there. Only then is it writable. */
static int open_stream(void)
{
    scoped(globfree) glob_t ports = { 0 };
    int port;
    while (glob("/dev/vport*", 0, NULL, &ports) != 0 ||
           (port = open(ports.gl_pathv[0], O_RDWR | O_CLOEXEC)) < 0) {
        globfree(&ports);
        usleep(PORT_RETRY_US);
    }
    struct pollfd state = { port, POLLOUT };
    while (poll(&state, 1, 0) < 0 || state.revents != POLLOUT)
        usleep(PORT_RETRY_US);
    return port;
}

static void announce(void)
{
    struct termios mode;
    need(tcgetattr(STDIN_FILENO, &mode) == 0, "read the mode of", "the console");
    mode.c_lflag &= ~(tcflag_t)ECHO;
    mode.c_oflag &= ~(tcflag_t)OPOST;
    need(tcsetattr(STDIN_FILENO, TCSANOW, &mode) == 0 &&
             dprintf(STDOUT_FILENO, "\n" GUEST_READY "\n") > 0,
         "write to", "the console");
}

/* A line is late by the time that it is read, so a clock that is a little ahead of it is right. */
static void follow_clock(void)
{
    char line[32] = "";
    uint64_t told;
    need(read(STDIN_FILENO, line, sizeof line - 1) > 0, "read", "the console");
    line[strcspn(line, "\n")] = '\0';
    if (!text_to_number(line, INT64_MAX, &told))
        return;
    int64_t lead = clock_ms(CLOCK_REALTIME) - (int64_t)told;
    struct timespec now = { (time_t)(told / 1000), (long)(told % 1000) * 1000000 };
    if (lead < 0 || lead > CLOCK_LEAD_MS)
        need(clock_settime(CLOCK_REALTIME, &now) == 0, "set", "the clock");
}

/* With the group that stands for all the others, it is the host that says what a group may do. */
static int start_outpost(int stream)
{
    pid_t pid = fork();
    if (pid == 0) {
        set(DELEGATED "/cgroup.procs", "0");
        need(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTORS_MAX, DESCRIPTORS_MAX }) == 0 &&
                 dup2(stream, STDIN_FILENO) >= 0 && dup2(stream, STDOUT_FILENO) >= 0 &&
                 setgroups(1, &(gid_t){ GUEST_OTHER }) == 0 &&
                 privilege_become(GUEST_ID, GUEST_ID, false),
             "prepare", "the outpost");
        execle(GUEST_PROGRAMS "/cordon-outpost", "cordon-outpost", "--files", FILES, NULL,
               (char *[]){ NULL });
        need(false, "run", "the outpost");
    }
    int outpost = pid < 0 ? -1 : host_watch_process(pid);
    need(outpost >= 0, "start", "the outpost");
    return outpost;
}

/* The file server holds a descriptor for each file that this kernel remembers. */
static void forget_files(uint32_t descriptors)
{
    scoped_buf struct buf state = { 0 };
    need(file_read(AT_FDCWD, "/proc/sys/fs/dentry-state", 256, &state), "count", "cached files");
    char *at = state.data;
    long fields[5]; /* all, unused, two of no interest, and the unused that name no file */
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        fields[i] = strtol(at, &at, 10);
    if (fields[1] - fields[4] > (long)descriptors / 4)
        set("/proc/sys/vm/drop_caches", "2");
}

/* QEMU is told to exit in place of a reboot. That also follows the panic if pid 1 exits. */
int main(void)
{
    if (getpid() != 1)
        errx(EXIT_FAILURE, "this is the first process of a microVM, and of no use elsewhere");
    mount_system();
    load_modules();
    uint32_t descriptors = mount_shares();
    delegate_cgroup();
    int stream = open_stream();
    announce();
    follow_clock();

    struct pollfd events[] = { { start_outpost(stream), POLLIN }, { STDIN_FILENO, POLLIN } };
    int tick_ms = (int)(descriptors / FILES_PER_MS) + 1;
    while (poll(events, ARRAY_LEN(events), tick_ms) >= 0 && !events[0].revents) {
        if (events[1].revents)
            follow_clock();
        forget_files(descriptors);
    }
    tcdrain(STDOUT_FILENO);
    return reboot(RB_AUTOBOOT);
}
