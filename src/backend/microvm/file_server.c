#include "backend/microvm/file_server.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "backend/microvm/guest.h"
#include "backend/microvm/jail.h"
#include "backend/staging.h"
#include "base/alloc.h"

/* What QEMU's insists on: it keeps the first few, and confines itself with the last two. */
static const int server_capabilities[] = {
    CAP_CHOWN,  CAP_DAC_OVERRIDE, CAP_FOWNER,  CAP_FSETID,
    CAP_SETGID, CAP_SETUID,       CAP_SETPCAP, CAP_SYS_CHROOT
};

static bool keep_across_exec(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(server_capabilities); i++)
        sets[0].permitted = sets[0].inheritable |= 1U << server_capabilities[i];
    bool kept = syscall(SYS_capset, &header, sets) == 0;
    for (size_t i = 0; kept && i < ARRAY_LEN(server_capabilities); i++)
        kept = prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, server_capabilities[i], 0, 0) == 0;
    return kept;
}

/* It expects to be root, and exits unless it can shed its groups. An ordinary user cannot,
 * and keeps them in a native sandbox too. So the call succeeds, and does nothing. */
static bool keep_groups(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setgroups, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = { ARRAY_LEN(rules), rules };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* `auto` drops a file's pages each time that it is opened. */
static bool prepare_qemus(bool cached, struct strv *argv)
{
    strv_add(argv, "-osource=" JAIL_SHARE ",sandbox=chroot,modcaps=-mknod:-setfcap,log_level=err,"
                   "no_readdirplus");
    strv_add(argv, cached ? "-ocache=always,timeout=1" : "-ocache=auto,timeout=0,xattr");
    return keep_across_exec() && keep_groups();
}

/* Here the kind of cache sets the timeout: none for `never`, and a second for `auto`. */
static void prepare_successor(bool cached, struct strv *argv)
{
    static const char *const fixed[] = {
        "--shared-dir",
        JAIL_SHARE,
        "--log-level=error",
        "--no-readdirplus",
        "--inode-file-handles=never",
        "--allow-mmap",
        "--xattr",
        "--no-announce-submounts",
    };
    for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
        strv_add(argv, fixed[i]);
    strv_add(argv, cached ? "--cache=auto" : "--cache=never");
}

/* Its user namespace knows one user, who is the guest's, so capabilities reach no one else's files.
 * Extended attributes are for overlayfs. A share is one device to the guest, so that a file is the
 * same file by way of any mount, as it is on the host. */
bool file_server_prepare(const char *program, bool cached, int listener, struct strv *ret_argv)
{
    if (!staging_enter_user_namespace(GUEST_ID, GUEST_ID))
        return false;
    strv_add(ret_argv, program);
    strv_add_owned(ret_argv, xasprintf("--fd=%d", listener));
    strv_add(ret_argv, "--rlimit-nofile=0");
    if (strcmp(program, FILE_SERVER_OF_QEMU) == 0)
        return prepare_qemus(cached, ret_argv);
    prepare_successor(cached, ret_argv);
    return true;
}
