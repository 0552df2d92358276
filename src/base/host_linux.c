#include <fcntl.h>
#include <linux/magic.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/timerfd.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/host.h"

/* Files */

int host_scratch_file(const char *label)
{
    return memfd_create(label, MFD_CLOEXEC);
}

int host_fixed_scratch_file(const char *label, off_t size)
{
    scoped_fd int fd = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return fd >= 0 && ftruncate(fd, size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) == 0
               ? move_fd(&fd)
               : -1;
}

char *host_path_of(int fd)
{
    return xasprintf("/proc/self/fd/%d", fd);
}

bool host_rename_anew(int from_dir, const char *from, int to_dir, const char *to)
{
    /* NFS, for one, has no RENAME_NOREPLACE. */
    return renameat2(from_dir, from, to_dir, to, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && linkat(from_dir, from, to_dir, to, 0) == 0 &&
            unlinkat(from_dir, from, 0) == 0);
}

char *host_file_identity(const char *path)
{
    struct statx st = { 0 };
    (void)!statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &st);
    return xasprintf("%llu %lld.%u", st.stx_ino, st.stx_btime.tv_sec, st.stx_btime.tv_nsec);
}

bool host_is_opaque_layer(int dir)
{
    char value;
    return fgetxattr(dir, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

bool host_is_null_device(const struct stat *st)
{
    return S_ISCHR(st->st_mode) && st->st_rdev == makedev(1, 3);
}

bool host_is_own_terminal_device(const struct stat *st)
{
    return S_ISCHR(st->st_mode) && st->st_rdev == makedev(5, 0);
}

bool host_is_nameless_pipe(int fd)
{
    struct statfs about;
    return fstatfs(fd, &about) == 0 && about.f_type == PIPEFS_MAGIC &&
           (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
}

/* Watching files */

int host_watcher(void)
{
    return inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

int host_watch(int watcher, const char *path, enum host_watch what)
{
    static const uint32_t events[] = {
        [HOST_WATCH_FILE] = IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE_SELF | IN_DONT_FOLLOW,
        [HOST_WATCH_MOVES] = IN_MOVE | IN_MOVE_SELF,
        [HOST_WATCH_CONTENT] = IN_MODIFY | IN_CLOSE_WRITE | IN_DELETE | IN_MOVE | IN_MOVE_SELF,
        [HOST_WATCH_ENTRIES] = IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB |
                               IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR,
    };
    return inotify_add_watch(watcher, path, events[what]);
}

void host_unwatch(int watcher, int watch)
{
    inotify_rm_watch(watcher, watch);
}

void host_take_news(int watcher, void (*take)(const struct host_news *news, void *arg), void *arg)
{
    char events[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
    for (ssize_t len; (len = read(watcher, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + len;) {
            const struct inotify_event *event = (const void *)at;
            take(&(struct host_news){ event->wd, event->mask == IN_MODIFY,
                                      event->mask & IN_Q_OVERFLOW },
                 arg);
            at += sizeof *event + event->len;
        }
    }
}

/* Processes */

bool host_peer(int socket, uid_t *ret_uid, pid_t *ret_pid)
{
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) < 0)
        return false;
    *ret_uid = peer.uid;
    *ret_pid = peer.pid;
    return true;
}

bool host_limit_of(pid_t pid, int resource, struct rlimit *ret)
{
    return prlimit(pid, resource, NULL, ret) == 0;
}

int host_watch_process(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

void host_die_with_parent(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void host_keep_heap(int bytes)
{
    mallopt(M_TRIM_THRESHOLD, bytes);
    mallopt(M_MXFAST, 0);
}

unsigned host_seed(void)
{
    const uint8_t *random = (const uint8_t *)getauxval(AT_RANDOM);
    return (unsigned)(random[0] << 16 | random[8] << 8 | random[15]);
}

int host_signals(const sigset_t *signals)
{
    return signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

int host_take_signal(int signals, bool *ret_from_terminal)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info)
        return 0;
    *ret_from_terminal = info.ssi_code == SI_KERNEL;
    return (int)info.ssi_signo;
}

/* Time */

int host_alarm(void)
{
    return timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
}

void host_set_alarm(int alarm, time_t due)
{
    timerfd_settime(alarm, TFD_TIMER_ABSTIME, &(struct itimerspec){ .it_value = { due } }, NULL);
}

bool host_alarm_rang(int alarm)
{
    uint64_t rings;
    return read(alarm, &rings, sizeof rings) > 0;
}
