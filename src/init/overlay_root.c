#include "init/overlay_root.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* overlayfs takes its layers by path. */
static const struct {
    const char *option, *path;
} layers[] = { { "lowerdir", "/image" }, { "upperdir", "/upper" }, { "workdir", "/work" } };

int overlay_root_make(int image)
{
    for (size_t i = 0; i < ARRAY_LEN(layers); i++)
        if (mkdir(layers[i].path, 0755) < 0)
            return -1;
    scoped_fd int context = fsopen("overlay", FSOPEN_CLOEXEC);
    if (context < 0 || move_mount(image, "", AT_FDCWD, layers[0].path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(layers); i++)
        if (fsconfig(context, FSCONFIG_SET_STRING, layers[i].option, layers[i].path, 0) < 0)
            return -1;
    /* The trusted.* attributes are not a user namespace's to set. */
    if (fsconfig(context, FSCONFIG_SET_FLAG, "userxattr", NULL, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}
