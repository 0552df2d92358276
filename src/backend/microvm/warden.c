#include "backend/microvm/warden.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "backend/microvm/file_server.h"
#include "backend/microvm/jail.h"
#include "backend/microvm/qemu.h"
#include "base/host.h"
#include "driver/objects.h"
#include "sandbox/messages.h"
#include "sandbox/procfs.h"
#include "sandbox/remedy.h"

#define NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

static void need(bool done, const char *action)
{
    if (!done)
        err(EXIT_FAILURE, "cannot %s", action);
}

static void inherit(int fd)
{
    need(fcntl(fd, F_SETFD, 0) == 0, "pass a socket on");
}

/* Gives a pidfd, and 0 in the child. */
static int fork_watched(void)
{
    pid_t pid = fork();
    int child = pid > 0 ? host_watch_process(pid) : pid;
    need(child >= 0, "start a process");
    return child;
}

static _Noreturn void run(char *const *argv)
{
    execve(argv[0], argv, (char *[]){ NULL });
    err(EXIT_FAILURE, "cannot run %s", argv[0]);
}

static _Noreturn void serve_files(const struct machine *machine, bool cached, int listener)
{
    struct strv argv = { 0 };
    need(file_server_prepare(machine->file_server, cached, listener, &argv),
         "make a file server's user namespace");
    inherit(listener);
    run(argv.items);
}

/* The address is one that the kernel picks, in a network namespace that is ours alone. */
static int start_server(const struct machine *machine, bool cached, int *ret_client)
{
    struct sockaddr_un address = { AF_UNIX };
    socklen_t len = sizeof address;
    scoped_fd int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *ret_client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    need(listener >= 0 && *ret_client >= 0 &&
             bind(listener, (struct sockaddr *)&address, sizeof address.sun_family) == 0 &&
             listen(listener, 1) == 0 &&
             getsockname(listener, (struct sockaddr *)&address, &len) == 0 &&
             connect(*ret_client, (struct sockaddr *)&address, len) == 0,
         "make a file server's socket");
    int server = fork_watched();
    if (server == 0)
        serve_files(machine, cached, listener);
    return server;
}

static int start_qemu(const struct machine *machine, const struct qemu_sockets *sockets)
{
    int qemu = fork_watched();
    if (qemu > 0)
        return qemu;
    struct strv argv = { 0 };
    qemu_arguments(machine, sockets, &argv);
    inherit(sockets->console);
    inherit(sockets->stream);
    inherit(sockets->live_share);
    inherit(sockets->cached_share);
    run(argv.items);
}

/* Nothing of the node's stays open: QEMU could reach it by way of /proc. */
static struct qemu_sockets take_descriptors(int console)
{
    need(dup2(console, STDOUT_FILENO) >= 0 && dup2(console, STDERR_FILENO) >= 0 &&
             close_range(STDERR_FILENO + 1, ~0U, 0) == 0,
         "close the driver's descriptors");
    struct qemu_sockets sockets = { .console = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0),
                                    .stream = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) };
    need(sockets.console >= 0 && sockets.stream >= 0 && dup2(STDOUT_FILENO, STDIN_FILENO) >= 0,
         "take the stream");
    return sockets;
}

static _Noreturn void ward(const struct machine *machine, const char *root, int console)
{
    struct qemu_sockets sockets = take_descriptors(console);
    need(jail_enter(root), "enter QEMU's view of the host");
    struct pollfd ends[4] = { { sockets.console, POLLRDHUP } };
    ends[1] = (struct pollfd){ start_server(machine, false, &sockets.live_share), POLLIN };
    ends[2] = (struct pollfd){ start_server(machine, true, &sockets.cached_share), POLLIN };
    ends[3] = (struct pollfd){ start_qemu(machine, &sockets), POLLIN };

    /* This is a copy of the driver, and its program is a path out of the jail. */
    need(prctl(PR_SET_DUMPABLE, 0) == 0, "hide from QEMU");
    poll(ends, ARRAY_LEN(ends), -1);
    _exit(EXIT_SUCCESS);
}

json_t *warden_start(const struct machine *machine, const char *root, int console,
                     struct error *err)
{
    pid_t pid = (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0)
        ward(machine, root, console);
    if (pid < 0) {
        remedy_for_namespaces(err, errno);
        return NULL;
    }
    struct proc_stat warden;
    scoped_fd int proc = open("/proc", O_PATH | O_CLOEXEC);
    if (!proc_stat_of(proc, pid, &warden)) {
        error_set_errno(err, "driver_failed", "cannot find process %d", pid);
        return NULL;
    }
    struct birth birth = { (uint64_t)pid, warden.started };
    return objects_name((struct cursor){ (const char *)&birth, sizeof birth });
}
