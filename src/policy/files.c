/* Questions about a file policy. Apart from policy.c, so that asking them links no library. */
#include <string.h>

#include "base/path.h"
#include "policy/policy.h"

const struct baseline linux_baseline = {
    .read_only = (const char *const[]){ "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
                                        "/libx32", "/etc", "/proc", "/dev", NULL },
    .read_write = (const char *const[]){ "/tmp", "/var/tmp", NULL },
};

const struct baseline image_baseline = {
    .read_only = (const char *const[]){ "/proc", "/dev", NULL },
    .read_write = (const char *const[]){ "/tmp", "/var/tmp", NULL },
};

/* Asked a thousand times in a launch, and mostly settled by the first letter. */
static bool holds(const char *dir, const char *path)
{
    return (dir[1] == path[1] || !dir[1]) && path_within(path, dir);
}

bool file_policy_is_private(const struct file_policy *files, const char *path)
{
    return strcmp(path, files->home) == 0 || strcmp(path, "/tmp") == 0 ||
           strcmp(path, "/var/tmp") == 0 || holds("/proc", path) || holds("/dev", path);
}

/* The length of the longest of `dirs` that holds `path`, or 0. */
static size_t longest_holder(char *const *dirs, const char *path)
{
    size_t longest = 0;
    for (; dirs && *dirs; dirs++)
        if (holds(*dirs, path) && strlen(*dirs) > longest)
            longest = strlen(*dirs);
    return longest;
}

enum file_access file_policy_access(const struct file_policy *files, const char *path)
{
    if (file_policy_is_private(files, path) || longest_holder(files->deny.items, path))
        return FILE_HIDDEN;
    size_t own = longest_holder((char *const[]){ files->home, "/tmp", "/var/tmp", NULL }, path);
    size_t read = longest_holder(files->read_only.items, path);
    size_t write = longest_holder(files->read_write.items, path);
    if (own >= read && own >= write)
        return FILE_HIDDEN;
    return write > read ? FILE_WRITABLE : FILE_READABLE;
}

void file_policy_free(struct file_policy *files)
{
    free(files->workdir);
    free(files->home);
    strv_free(&files->read_only);
    strv_free(&files->read_write);
    strv_free(&files->deny);
    strv_free(&files->protect);
    strv_free(&files->git_dirs);
    strv_free(&files->link_names);
    strv_free(&files->link_targets);
    *files = (struct file_policy){ 0 };
}
