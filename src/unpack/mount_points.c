#include "unpack/mount_points.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/entries.h"
#include "base/path.h"
#include "image/root.h"
#include "image/store.h"

static const struct mount_point {
    const char *path;
    bool covered; /* by the sandbox's own, whatever it holds */
} mount_points[] = {
    { "/home" }, { "/media" }, { "/mnt" },       { "/opt" },           { "/root" },
    { "/srv" },  { "/var" },   { "/tmp", true }, { "/var/tmp", true },
};

static bool leads_to_nothing(int root, const char *path)
{
    scoped_entries DIR *dir = entries_of(image_open(root, path, O_RDONLY | O_DIRECTORY));
    return dir ? !entries_next(dir) : errno == ENOENT;
}

static bool clear(int root, const struct mount_point *point)
{
    struct stat st;
    const char *name = path_name(point->path);
    scoped_free char *above = path_parent(point->path);
    scoped_fd int parent = image_open(root, above, O_PATH | O_DIRECTORY);
    if (parent < 0 || fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISLNK(st.st_mode) ||
        !(point->covered || leads_to_nothing(root, point->path)))
        return true;
    return unlinkat(parent, name, 0) == 0 && mkdirat(parent, name, 0755) == 0;
}

bool mount_points_clear(int root, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(mount_points); i++)
        if (!clear(root, &mount_points[i]))
            return image_store_failed(err, "the image's files");
    return true;
}
