#include "backend/container/options.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "backend/staging.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"

/* Defaults are spelt out too, because an engine's configuration can change them. */
static const char *const for_both[] = {
    "--pull=never", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--read-only",
    "--network=none", "--ipc=none", "--init=false", "--stop-timeout=0", "--workdir=/",

    /* Looser than the default. Both engines' profiles forbid the mounts of which the wall is made,
     * and the host's files do not have a container's label. */
    "--security-opt=apparmor=unconfined", "--security-opt=label=disable",
    "--pids-limit=-1", /* only the policy limits a workload */
    NULL
};

/* The kernel lets the wall have a /proc of its own only where no part of another is covered. */
static const char *const for_podman[] = {
    "--security-opt=unmask=/proc/*",
    "--log-driver=passthrough", /* no log: the container has our own descriptors */
    "--pid=private",
    "--uts=private",
    "--read-only-tmpfs=false",
    "--image-volume=ignore",
    "--unsetenv-all",
    "--env-host=false",
    "--http-proxy=false",
    "--no-hosts",
    "--passwd=false",
    "--systemd=false",
    "--sdnotify=ignore",
    NULL
};

static const char *const for_docker[] = {
    "--security-opt=systempaths=unconfined", "--log-driver=none",
    "--userns=host", /* a daemon that remaps users would not let the workload own its files */
    NULL
};

/* What both engines' own profiles refuse a container without capabilities, less the calls that
 * build the wall: namespaces, mounts and the host name. A profile can only be replaced whole. */
static const char *const refused_calls[] = {
    "acct",
    "add_key",
    "bpf",
    "chroot",
    "clock_settime",
    "delete_module",
    "fanotify_init",
    "finit_module",
    "init_module",
    "io_uring_enter",
    "io_uring_register",
    "io_uring_setup",
    "ioperm",
    "iopl",
    "kcmp",
    "kexec_file_load",
    "kexec_load",
    "keyctl",
    "lookup_dcookie",
    "migrate_pages",
    "move_pages",
    "nfsservctl",
    "open_by_handle_at",
    "perf_event_open",
    "process_madvise",
    "quotactl",
    "quotactl_fd",
    "reboot",
    "request_key",
    "setdomainname",
    "settimeofday",
    "swapoff",
    "swapon",
    "sysfs",
    "syslog",
    "uselib",
    "userfaultfd",
    "ustat",
    "vhangup",
};

/* A call of an architecture that is not listed would kill, where the wall has it fail. */
static json_t *architectures(void)
{
#ifdef __x86_64__
    return json_pack("[sss]", "SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32");
#else
    return json_pack("[ss]", "SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM");
#endif
}

static json_t *seccomp_profile(void)
{
    json_t *names = json_array();
    for (size_t i = 0; i < ARRAY_LEN(refused_calls); i++)
        json_array_append_new(names, json_string(refused_calls[i]));
    json_t *no_vsock =
        json_pack("{s:[s], s:s, s:[{s:i, s:i, s:s}]}", "names", "socket", "action",
                  "SCMP_ACT_ERRNO", "args", "index", 0, "value", AF_VSOCK, "op", "SCMP_CMP_EQ");
    return json_pack("{s:s, s:o, s:[{s:o, s:s}, o]}", "defaultAction", "SCMP_ACT_ALLOW",
                     "architectures", architectures(), "syscalls", "names", names, "action",
                     "SCMP_ACT_ERRNO", no_vsock);
}

static void add_ceiling(struct strv *args, const char *name, int resource, long long most)
{
    struct rlimit own = { 0 };
    getrlimit(resource, &own);
    long long ceiling = (long long)MIN(own.rlim_max, (rlim_t)most);
    strv_add_owned(args, xasprintf("--ulimit=%s=%lld:%lld", name, ceiling, ceiling));
}

/* A workload has its caller's resource limits, and these two an engine would set otherwise. Podman
 * lowers its own number of processes to pid_max, and cannot always raise it again. */
static void add_ceilings(struct strv *args)
{
    scoped_buf struct buf text = { 0 };
    bool known = file_read(AT_FDCWD, "/proc/sys/kernel/pid_max", NAME_MAX, &text) && text.data;
    add_ceiling(args, "nproc", RLIMIT_NPROC, known ? strtoll(text.data, NULL, 10) : INT_MAX);
    add_ceiling(args, "nofile", RLIMIT_NOFILE, INT_MAX);
}

/* A project may be open to the user only through a group. Under Podman, runc ignores this. */
static void add_groups(const struct engine *engine, struct strv *args)
{
    if (engine->kind == ENGINE_PODMAN)
        return strv_add(args, "--group-add=keep-groups");
    scoped_free gid_t *groups = xcalloc(NGROUPS_MAX, sizeof *groups);
    for (int i = 0, count = getgroups(NGROUPS_MAX, groups); i < count; i++)
        strv_add_owned(args, xasprintf("--group-add=%u", groups[i]));
}

bool options_add(const struct engine *engine, const char *scratch, struct strv *args,
                 struct error *err)
{
    scoped_json json_t *profile = seccomp_profile();
    scoped_free char *path = path_join(scratch, "seccomp.json");
    if (json_dump_file(profile, path, 0) < 0)
        return fail_errno(err, "driver_failed", "cannot write %s", path);
    strv_add_words(args, for_both);
    strv_add_words(args, engine->kind == ENGINE_PODMAN ? for_podman : for_docker);
    strv_add_owned(args, xasprintf("--security-opt=seccomp=%s", path));
    strv_add_owned(args, xasprintf("--user=%u:%u", staging_user(), staging_group()));
    if (engine->kind == ENGINE_PODMAN)
        strv_add(args, geteuid() == 0 ? "--userns=host" : "--userns=keep-id");
    if (geteuid() != 0)
        add_groups(engine, args);
    add_ceilings(args);
    return true;
}

json_t *options_protections(const struct engine *engine)
{
    return json_pack("{s:s, s:b, s:I, s:[], s:b, s:b, s:b, s:s}", "engine", engine_name(engine),
                     "rootless", engine->kind == ENGINE_PODMAN && geteuid() != 0, "host_user",
                     (json_int_t)staging_user(), "capabilities", "no_new_privs", true, "seccomp",
                     true, "read_only_root", true, "network", "none");
}
