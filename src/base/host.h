/* What the CLI, the node and the policy code need of the host's kernel that POSIX does not offer.
 * They include no header of Linux's own, so a port to another host begins with this file. All
 * descriptors are close-on-exec, and failures set errno. */
#pragma once

#include <linux/openat2.h> /* the RESOLVE_* flags of file_open_resolved */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "base/scope.h"

#define HOST_OWN_PROGRAM "/proc/self/exe"

/* Files */

/* Empty, and with no name in any directory. The second has `size` bytes, and cannot grow. */
must_check int host_scratch_file(const char *label);
must_check int host_fixed_scratch_file(const char *label, off_t size);

/* A path that leads to what `fd` has open, also in a child that inherits it. */
must_check char *host_path_of(int fd);

/* renameat that fails with EEXIST in place of replacing. */
must_check bool host_rename_anew(int from_dir, const char *from, int to_dir, const char *to);

/* Text that tells a file from an earlier one whose number it reuses. */
must_check char *host_file_identity(const char *path);

/* Whether a directory of an overlay's upper layer hides the one beneath it. */
bool host_is_opaque_layer(int dir);

bool host_is_null_device(const struct stat *st);
bool host_is_own_terminal_device(const struct stat *st); /* /dev/tty */

/* The reading end of a pipe that no path leads to. */
bool host_is_nameless_pipe(int fd);

/* Watching files. A watcher is readable while it has news, and never blocks. */

enum host_watch {
    HOST_WATCH_FILE,    /* its content, mode and name; a link is not followed */
    HOST_WATCH_MOVES,   /* of a directory, and into or out of it */
    HOST_WATCH_CONTENT, /* the same, and writes to and removals of what it holds */
    HOST_WATCH_ENTRIES, /* whatever gives one of a directory's names other, finished content */
};

struct host_news {
    int watch;
    bool is_write; /* to a file that is still open */
    bool is_loss;  /* there was too much news to keep */
};

must_check int host_watcher(void);
int host_watch(int watcher, const char *path, enum host_watch what); /* above 0, or -1 */
void host_unwatch(int watcher, int watch);
void host_take_news(int watcher, void (*take)(const struct host_news *news, void *arg), void *arg);

/* Processes */

/* Who is at the other end of a Unix socket. */
must_check bool host_peer(int socket, uid_t *ret_uid, pid_t *ret_pid);

must_check bool host_limit_of(pid_t pid, int resource, struct rlimit *ret);

/* Turns readable when that process has ended. */
must_check int host_watch_process(pid_t pid);

void host_die_with_parent(void);

/* Has free() keep this much memory at hand, and not put off its own work. */
void host_keep_heap(int bytes);

/* Bytes that differ from run to run, and cost no system call. */
unsigned host_seed(void);

/* Readable while one of these signals, which the caller has blocked, is pending. The second gives
 * its number, or 0. */
must_check int host_signals(const sigset_t *signals);
int host_take_signal(int signals, bool *ret_from_terminal);

/* Time. An alarm turns readable at a wall-clock time, also if the machine slept until then. */
must_check int host_alarm(void);
void host_set_alarm(int alarm, time_t due);
bool host_alarm_rang(int alarm);
