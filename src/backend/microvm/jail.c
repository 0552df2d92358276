#include "backend/microvm/jail.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backend/microvm/boot.h"
#include "backend/microvm/guest.h"
#include "backend/staging.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "sandbox/privilege.h"
#include "sandbox/view.h"

/* Paths inside are relative here: the working directory is the jail. */
#define SHARE "." JAIL_SHARE

static const char *const directories[] = { "dev", "proc", SHARE, SHARE "/" SHARE_FILES };
static const char *const system_paths[] = { "/usr", "/lib", "/lib64", "/etc/ld.so.cache" };

static bool bring(const char *source, const char *inside, enum step_kind kind)
{
    struct stat st;
    scoped_fd int tree = view_clone_tree(source, kind, -1);
    return tree >= 0 && fstat(tree, &st) == 0 &&
           (S_ISDIR(st.st_mode) ? mkdir(inside, 0755) : mknod(inside, S_IFREG, 0)) == 0 &&
           move_mount(tree, "", AT_FDCWD, inside, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

static bool bring_system(void)
{
    for (size_t i = 0; i < ARRAY_LEN(system_paths); i++) {
        scoped_free char *real = realpath(system_paths[i], NULL);
        if (real && !bring(real, system_paths[i] + 1, STEP_READ_ONLY))
            return false;
    }
    return true;
}

/* Root's QEMU is in no group that could open the host's own node. */
static bool bring_device(const char *path)
{
    struct stat st;
    if (geteuid() != 0)
        return bring(path, path + 1, STEP_DEVICE);
    return stat(path, &st) == 0 && mknod(path + 1, S_IFCHR | 0666, st.st_rdev) == 0;
}

static bool bring_boot(const char *boot, const char *name)
{
    scoped_free char *path = path_join(boot, name);
    return bring(path, name, STEP_READ_ONLY);
}

static bool has_access(const json_t *mount, const char *access)
{
    return json_member_is(mount, "access", access);
}

/* The system's files, unless the workload can change what is among them or around them. */
static bool may_be_cached(const json_t *mount, const json_t *mounts)
{
    if (!has_access(mount, "read_only") || json_get_bool(mount, "as_owner"))
        return false;
    const char *path = json_get_string(mount, "path");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *other = json_array_get(mounts, i);
        const char *other_path = json_get_string(other, "path");
        if (has_access(other, "read_write") &&
            (path_within(path, other_path) || path_within(other_path, path)))
            return false;
    }
    return true;
}

static bool write_plan(const json_t *mounts)
{
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) < 0)
        return false;
    scoped_strv struct strv cached = { 0 };
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (may_be_cached(json_array_get(mounts, i), mounts))
            strv_add(&cached, json_get_string(json_array_get(mounts, i), "path"));
    scoped_buf struct buf plan = { 0 };
    buf_put_u32(&plan, (uint32_t)MIN(descriptors.rlim_cur, UINT32_MAX));
    buf_put_strv(&plan, &cached);
    return file_write(AT_FDCWD, SHARE "/" SHARE_PLAN, 0444, plan.data, plan.len);
}

static bool begin(const char *root)
{
    if (mkdir(root, 0700) < 0 || mount("jail", root, "tmpfs", MS_NOSUID, "mode=755") < 0 ||
        chdir(root) < 0 || mkdir("etc", 0755) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(directories); i++)
        if (mkdir(directories[i], 0755) < 0)
            return false;
    return true;
}

bool jail_build(const char *root, const struct machine *machine, const char *boot,
                const json_t *mounts, struct error *err)
{
    umask(0);
    if (!staging_unshare(err))
        return false;
    if (!begin(root))
        return fail_errno(err, "driver_failed", "cannot mount on %s", root);
    if (!staging_mount(mounts, SHARE "/" SHARE_FILES, geteuid() == 0, err))
        return false;
    if (!write_plan(mounts) || !bring_system() || !bring_boot(boot, BOOT_KERNEL) ||
        !bring_boot(boot, BOOT_INITRAMFS) || !bring_device("/dev/null") ||
        (machine->kvm && !bring_device("/dev/kvm")) ||
        mount(NULL, ".", NULL, MS_REMOUNT | MS_BIND | MS_NOSUID | MS_RDONLY, NULL) < 0)
        return fail_errno(err, "driver_failed", "cannot build QEMU's view of the host");
    return true;
}

/* A change of user makes /proc/self root's, where a file server has its maps to write. */
bool jail_enter(const char *root)
{
    return chdir(root) == 0 &&
           mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0 &&
           syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 &&
           privilege_drop_bounds() &&
           privilege_become(staging_user(), staging_group(), geteuid() == 0) &&
           privilege_keep_only(0) && prctl(PR_SET_DUMPABLE, 1) == 0;
}
