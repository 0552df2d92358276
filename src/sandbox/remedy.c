#include "sandbox/remedy.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/file.h"

#define UPGRADE "use Linux 5.19 or later"

/* Whether /proc/sys/`name` exists and holds `value`. */
static bool sysctl_is(const char *name, const char *value)
{
    scoped_free char *path = xasprintf("/proc/sys/%s", name);
    scoped_free char *line = xasprintf("%s\n", value);
    scoped_buf struct buf text = { 0 };
    return file_read(AT_FDCWD, path, 64, &text) && text.len && strcmp(text.data, line) == 0;
}

static void hint_sysctl(struct error *err, const char *setting)
{
    error_set_hint(err, "run `sudo sysctl %s`; to keep it, add %s to /etc/sysctl.d/60-cordon.conf",
                   setting, setting);
}

static void explain_limit(struct error *err)
{
    static const char *const kinds[] = { "user", "mnt", "pid", "net", "ipc", "uts", "cgroup" };
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        scoped_free char *name = xasprintf("user/max_%s_namespaces", kinds[i]);
        if (!sysctl_is(name, "0"))
            continue;
        scoped_free char *setting = xasprintf("user.max_%s_namespaces=16384", kinds[i]);
        error_set(err, i == 0 ? "userns_disabled" : "namespace_limit",
                  "%s namespaces are switched off: user.max_%s_namespaces is 0", kinds[i],
                  kinds[i]);
        hint_sysctl(err, setting);
        return;
    }
    error_set(err, "namespace_limit", "the limit on the number or depth of namespaces is reached");
    error_set_hint(err, "stop other sandboxes and containers, or raise the user.max_*_namespaces "
                        "sysctls; inside a container, the host's limits count too");
}

/* A profile attaches by a pattern, so the characters that mean something in one are escaped. */
static char *apparmor_pattern(const char *path)
{
    struct buf pattern = { 0 };
    for (; *path; path++)
        buf_printf(&pattern, "%s%c", strchr("\\\"*?[]{}^", *path) ? "\\" : "", *path);
    return buf_take(&pattern);
}

static void explain_apparmor(struct error *err)
{
    scoped_free char *init = file_sibling_program("cordon-init");
    scoped_free char *pattern = apparmor_pattern(init ?: "/path/to/cordon-init");
    error_set(err, "userns_restricted",
              "AppArmor keeps user namespaces from programs that have no profile: "
              "kernel.apparmor_restrict_unprivileged_userns is 1");
    error_set_hint(err,
                   "save `abi <abi/4.0>, profile cordon \"%s\" flags=(unconfined) { userns, }` as "
                   "/etc/apparmor.d/cordon, then run `sudo apparmor_parser -r "
                   "/etc/apparmor.d/cordon` and `cordon node stop`",
                   pattern);
}

static void explain_refusal(struct error *err, int cause)
{
    /* Neither switch applies to root. The first is a patch that Debian and Arch carry. */
    bool ordinary = geteuid() != 0;
    if (ordinary && sysctl_is("kernel/unprivileged_userns_clone", "0")) {
        error_set(err, "userns_disabled",
                  "user namespaces are for root only: kernel.unprivileged_userns_clone is 0");
        hint_sysctl(err, "kernel.unprivileged_userns_clone=1");
    } else if (ordinary && sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1")) {
        explain_apparmor(err);
    } else {
        error_set(err, "userns_restricted", "this process may not use a new user namespace: %s",
                  strerror(cause));
        error_set_hint(err, "run Cordon outside the container, chroot or sandbox that it is in; "
                            "a Docker container needs --security-opt seccomp=unconfined "
                            "--security-opt apparmor=unconfined");
    }
}

/* The causes are those of clone(2). Container runtimes' filters answer clone3 with ENOSYS. */
void remedy_for_namespaces(struct error *err, int cause)
{
    if (cause == ENOSPC || cause == EUSERS) {
        explain_limit(err);
    } else if (cause == EPERM || cause == EACCES || cause == ENOSYS) {
        explain_refusal(err, cause);
    } else if (cause == EINVAL) {
        error_set(err, "userns_disabled", "this kernel lacks a kind of namespace");
        error_set_hint(err, "use a kernel built with CONFIG_USER_NS, CONFIG_PID_NS, CONFIG_NET_NS, "
                            "CONFIG_IPC_NS and CONFIG_UTS_NS");
    } else {
        error_set(err, "namespace_limit", "cannot create the namespaces: %s", strerror(cause));
        error_set_hint(err, "free memory or processes, or raise the limit that `ulimit -u` shows");
    }
}

/* The kernel lets a user namespace mount proc only if one is already visible in full. */
void remedy_for_proc(struct error *err, int cause)
{
    error_set(err, "proc_masked", "cannot mount a /proc for the sandbox: %s", strerror(cause));
    error_set_hint(err, "remove the mounts that cover parts of /proc (`findmnt -R /proc`); start a "
                        "container with --security-opt systempaths=unconfined (Docker), "
                        "--security-opt unmask=ALL (Podman) or procMount: Unmasked (Kubernetes)");
}

void remedy_for_seccomp(struct error *err, int cause)
{
    if (cause == EBUSY) {
        error_set(err, "seccomp_listener_taken",
                  "another program already answers this process's system calls, and the kernel "
                  "allows one seccomp listener");
        error_set_hint(err, "run `cordon node stop`, then run Cordon outside the sandbox or "
                            "container that holds the listener");
    } else if (cause == EINVAL) {
        error_set(err, "kernel_too_old",
                  "this kernel's seccomp lacks SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV");
        error_set_hint(err, UPGRADE);
    } else {
        error_set(err, "seccomp_unavailable", "cannot install a seccomp filter: %s",
                  strerror(cause));
        error_set_hint(err, "use a kernel built with CONFIG_SECCOMP_FILTER, outside any sandbox "
                            "that blocks seccomp(2)");
    }
}

/* The causes are those of landlock_create_ruleset(2). */
void remedy_for_landlock(struct error *err, int cause)
{
    if (cause == 0) {
        error_set(err, "landlock_unavailable", "this kernel's Landlock is older than ABI 2");
        error_set_hint(err, UPGRADE);
    } else if (cause == EOPNOTSUPP) {
        error_set(err, "landlock_unavailable", "Landlock was switched off at boot");
        error_set_hint(err, "boot with lsm=landlock,LIST on the kernel's command line, where LIST "
                            "is what /sys/kernel/security/lsm holds now");
    } else {
        error_set(err, "landlock_unavailable", "cannot use Landlock: %s", strerror(cause));
        error_set_hint(err, UPGRADE ", built with CONFIG_SECURITY_LANDLOCK; a container's seccomp "
                                    "profile must allow the landlock_* calls");
    }
}

bool remedy_check_tracing(struct error *err)
{
    char byte = 0;
    struct iovec own = { &byte, 1 };
    errno = EPERM;
    if (!sysctl_is("kernel/yama/ptrace_scope", "3") &&
        process_vm_readv(getpid(), &own, 1, &own, 1, 0) == 1)
        return true;
    remedy_for_tracing(err, errno);
    return false;
}

void remedy_for_tracing(struct error *err, int cause)
{
    if (sysctl_is("kernel/yama/ptrace_scope", "3")) {
        error_set(err, "ptrace_disabled",
                  "init cannot read the workload's system calls: kernel.yama.ptrace_scope is 3");
        error_set_hint(err,
                       "set kernel.yama.ptrace_scope to 2 or less in /etc/sysctl.d and reboot; "
                       "a running kernel does not leave 3");
    } else {
        error_set(err, "ptrace_disabled", "init cannot read the workload's system calls: %s",
                  strerror(cause));
        error_set_hint(err,
                       "allow process_vm_readv(2) and pidfd_getfd(2) in the seccomp profile or "
                       "security module that confines Cordon");
    }
}

/* The causes are those of mount_setattr(2). */
void remedy_for_idmap(struct error *err, int cause, const char *path)
{
    error_set(err, "idmap_unavailable",
              "root's sandboxes need an id-mapped mount of %s, and %s: %s", path,
              cause == EINVAL ? "its file system has none" : "the kernel refused one",
              strerror(cause));
    error_set_hint(err, cause == EINVAL
                            ? "run Cordon as an ordinary user, or move the directory to ext4, XFS, "
                              "Btrfs or (from Linux 6.3) tmpfs"
                            : "run Cordon as an ordinary user; root needs CAP_SYS_ADMIN over that "
                              "file system, which a container's root seldom has");
}
