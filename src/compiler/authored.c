#include "compiler/authored.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"

static bool check_link(const char *path, struct error *err)
{
    struct stat st;
    if (lstat(path, &st) < 0 || !S_ISLNK(st.st_mode) || stat(path, &st) == 0)
        return true;
    error_set(err, "policy_unreadable", "%s is a link that leads nowhere", path);
    return fail_hint(err, "mend the link, or remove it");
}

static bool check_near_miss(const char *other, const char *name, struct error *err)
{
    if (access(other, F_OK) < 0)
        return true;
    error_set(err, "policy_unreadable", "%s would be ignored: Cordon reads only %s", other, name);
    return fail_hint(err, "rename it; if it is not for Cordon, put an empty %s beside it", name);
}

static bool check_absent(const char *path, struct error *err)
{
    const char *name = path_name(path);
    scoped_free char *dir = path_parent(path);
    scoped_free char *shorter = xasprintf("%.*syml", (int)(strlen(path) - strlen("yaml")), path);
    scoped_free char *capital = xasprintf("%s/%c%s", dir, toupper((uint8_t)name[0]), name + 1);
    return check_link(path, err) && check_link(dir, err) && check_near_miss(shorter, name, err) &&
           check_near_miss(capital, name, err);
}

bool authored_read(const char *path, size_t limit, struct buf *text, struct error *err)
{
    if (file_read(AT_FDCWD, path, limit, text) || errno == EFBIG) {
        buf_add_text(text, "");
        return true;
    }
    if (errno == ENOENT)
        return check_absent(path, err);
    error_set_errno(err, "policy_unreadable", "cannot read %s", path);
    return fail_hint(err, "make it a regular file that you can read, or remove it");
}
