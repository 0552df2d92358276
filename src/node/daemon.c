#include "node/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"
#include "base/handover.h"
#include "base/strv.h"
#include "base/text.h"
#include "driver/hierarchy.h"
#include "sandbox/privilege.h"

enum {
    RACE_PAUSE_MS = 2,
    RACE_TRIES = 5000,
    MAX_LOG = 1 << 20,
    SCOPE_TRIES = 100,
};

/* Whoever starts the node may have keys in their environment, and init inherits ours. */
static const char *const kept_variables[] = { "CORDON_LANDLOCK_ABI=", "ASAN_OPTIONS=",
                                              "UBSAN_OPTIONS=", "LSAN_OPTIONS=" };

/* These are set aside, for `cordon doctor`. */
static const char *const place_variables[] = { "HOME=", "PATH=", "XDG_CONFIG_HOME=",
                                               "XDG_STATE_HOME=" };
static struct strv places;

static bool is_service;
static ino_t first_program;

bool daemon_is_service(void)
{
    return is_service;
}

/* A program that runs cannot be written to, so a new one is another inode. */
static ino_t installed_program(void)
{
    static char *path;
    struct stat st;
    path = path ?: file_sibling_program("cordond");
    return path && stat(path, &st) == 0 ? st.st_ino : 0;
}

bool daemon_was_upgraded(void)
{
    return installed_program() != first_program;
}

int daemon_listen(int dir, const char *name)
{
    struct sockaddr_un address = dirs_socket_address(dir, name);
    scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlinkat(dir, name, 0);
    if (fd < 0 || bind(fd, (const void *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return move_fd(&fd);
}

int daemon_connect(int dir, const char *name)
{
    struct sockaddr_un address = dirs_socket_address(dir, name);
    scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (const void *)&address, sizeof address) == 0 ? move_fd(&fd) : -1;
}

/* Gives the directory, open. */
static int make_private(const char *path, struct error *err)
{
    struct stat st;
    scoped_fd int dir =
        file_make_dirs(path, 0700) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir < 0 || fstat(dir, &st) < 0)
        error_set_errno(err, "state_unusable", "cannot use the directory %s", path);
    else if (st.st_uid != geteuid())
        error_set(err, "state_unusable", "%s belongs to user %u, not to you", path, st.st_uid);
    else if ((st.st_mode & 077) && fchmod(dir, 0700) < 0)
        error_set_errno(err, "state_unusable", "cannot make %s private", path);
    else
        return move_fd(&dir);
    error_set_hint(err, "set CORDON_HOME to a directory of your own");
    return -1;
}

/* The holder may be starting or leaving, so it takes either the lock or its socket to settle it. */
static enum daemon_role compete(int run, const char *path, bool insists, struct error *err)
{
    scoped_fd int lock = openat(run, "node.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (int tries = 0; lock >= 0 && tries < RACE_TRIES; tries++) {
        if (flock(lock, LOCK_EX | LOCK_NB) == 0) {
            move_fd(&lock);
            return DAEMON_NODE;
        }
        if (errno != EWOULDBLOCK)
            break;
        scoped_fd int other = daemon_connect(run, NODE_SOCKET);
        if (other >= 0 && !insists)
            return DAEMON_NOT_NEEDED;
        if (other >= 0 && !handover_dismiss(other, err))
            return DAEMON_FAILED;
        poll(NULL, 0, RACE_PAUSE_MS);
        errno = EBUSY;
    }
    error_set_errno(err, "node_failed", "cannot lock %s/node.lock", path);
    error_set_hint(err, "if a cordond of yours is stuck, end it; its sandboxes will go on");
    return DAEMON_FAILED;
}

static char *own_cgroup(void)
{
    struct buf text = { 0 };
    (void)!file_read(AT_FDCWD, "/proc/self/cgroup", MAX_LOG, &text);
    return buf_take(&text);
}

/* systemd ends all that is in a terminal's scope when the terminal closes. A scope is made by a job
 * that runs after the call has returned (org.freedesktop.systemd1(5), StartTransientUnit). It is
 * delegated, for the cgroups of sandboxes with limits to go beneath it. */
static void leave_callers_scope(void)
{
    if (access("/run/systemd/system", F_OK) < 0)
        return;
    scoped_free char *before = own_cgroup();
    scoped_free char *unit = xasprintf(NODE_SCOPE_PREFIX "%d.scope", getpid());
    scoped_free char *pid = xasprintf("%d", getpid());
    /* clang-format off */
    char *argv[] = {
        "busctl", geteuid() == 0 ? "--system" : "--user", "--quiet", "--timeout=1", "call",
        "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail",
        "2", "PIDs", "au", "1", pid, "Delegate", "b", "true", "0", NULL,
    };
    /* clang-format on */
    if (child_run(&(struct child){ "/usr/bin/busctl", argv,
                                   CHILD_FDS(CHILD_NULL, CHILD_SAME, CHILD_SAME) }) != 0)
        return;
    for (int tries = 0; tries < SCOPE_TRIES; tries++) {
        scoped_free char *now = own_cgroup();
        if (strcmp(now, before) != 0)
            return;
        poll(NULL, 0, 1);
    }
}

static void copy_variables(const char *const *wanted, size_t count, struct strv *out)
{
    for (char **entry = environ; *entry; entry++)
        for (size_t i = 0; i < count; i++)
            if (text_after(*entry, wanted[i]))
                strv_add(out, *entry);
}

void daemon_recall_environment(void)
{
    strv_foreach (entry, &places)
        putenv(entry);
}

static void forget_environment(const struct dirs *dirs)
{
    static struct strv kept;
    copy_variables(kept_variables, ARRAY_LEN(kept_variables), &kept);
    copy_variables(place_variables, ARRAY_LEN(place_variables), &places);
    const char *own = getenv("CORDON_HOME"); /* it may be relative */
    if (own && own[0])
        strv_add_owned(&places, xasprintf("CORDON_HOME=%s/..", dirs->run));
    for (char **entry = environ; *entry; entry++)
        explicit_bzero(*entry, strlen(*entry));
    clearenv();
    strv_foreach (entry, &kept)
        putenv(entry);
}

static bool log_to_file(int state)
{
    struct stat st;
    scoped_fd int log = openat(state, NODE_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return log >= 0 && fstat(log, &st) == 0 && (st.st_size < MAX_LOG || ftruncate(log, 0) == 0) &&
           dup2(log, STDERR_FILENO) >= 0;
}

static bool go_to_background(int state)
{
    pid_t child = fork();
    if (child > 0)
        _exit(EXIT_SUCCESS);
    return child == 0 && setsid() >= 0 && log_to_file(state);
}

/* Until the node has ended, and then ends likewise. */
static _Noreturn void stand_in_for(pid_t node, const sigset_t *signals)
{
    int status;
    while (waitpid(node, &status, WNOHANG) == 0)
        if (sigwaitinfo(signals, NULL) != SIGCHLD)
            kill(node, SIGTERM);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

/* Supervisors share the node's process group, and must not get a terminal's Ctrl-C. A shell's job
 * cannot leave its session, so then a child is the node. */
static bool stay_in_foreground(void)
{
    scoped_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        return false;
    if (getsid(0) == getpid() || setsid() >= 0)
        return true;
    static const int awaited[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM };
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LEN(awaited); i++)
        sigaddset(&signals, awaited[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    pid_t child = fork();
    if (child > 0)
        stand_in_for(child, &signals);
    return child == 0 && sigprocmask(SIG_SETMASK, &before, NULL) == 0 && setsid() >= 0;
}

enum daemon_role daemon_enter(const struct dirs *dirs, bool foreground, struct error *err)
{
    is_service = foreground;
    first_program = installed_program();
    umask(077);
    privilege_raise_limits();
    scoped_fd int state = make_private(dirs->state, err);
    scoped_fd int run = state < 0 ? -1 : make_private(dirs->run, err);
    enum daemon_role role = run < 0 ? DAEMON_FAILED : compete(run, dirs->run, foreground, err);
    if (role != DAEMON_NODE)
        return role;

    if (!(foreground ? stay_in_foreground() : go_to_background(state)) || chdir("/") < 0) {
        error_set_errno(err, "node_failed", "the node cannot detach itself");
        return DAEMON_FAILED;
    }
    leave_callers_scope();
    forget_environment(dirs);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    return DAEMON_NODE;
}
