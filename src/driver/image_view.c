#include "driver/image_view.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"

/* 0, or why it cannot be reached. */
static int try_path(const char *root, const char *path, int flags)
{
    scoped_free char *whole = xasprintf("%s%s", root, path);
    scoped_fd int fd = file_open_resolved(AT_FDCWD, whole, O_PATH | flags, RESOLVE_NO_SYMLINKS);
    return fd >= 0 ? 0 : errno;
}

bool image_view_has(const char *root, const char *path)
{
    return try_path(root, path, O_NOFOLLOW) == 0;
}

/* To follow the link would let the image say where the project appears. */
bool image_view_check(const char *root, const struct layout *layout, struct error *err)
{
    const char *mounted = NULL;
    for (size_t i = 0; i < layout->count; i++) {
        const struct step *step = &layout->steps[i].step;
        bool mounts = step->kind <= STEP_PROC && step->kind != STEP_IMAGE;
        if (!mounts || (mounted && path_within(step->path, mounted)))
            continue;
        mounted = step->path;
        int cause = try_path(root, step->path, 0);
        if (cause == ELOOP || cause == ENOTDIR) {
            error_set(err, "image_conflict",
                      "the sandbox needs %s, but the image has a %s on the way", step->path,
                      cause == ELOOP ? "symbolic link" : "file");
            return fail_hint(err, "make that a directory in the image, or use another path");
        }
    }
    return true;
}
