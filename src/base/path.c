#include "base/path.h"

#include <string.h>

#include "base/alloc.h"

const char *path_below(const char *path, const char *dir)
{
    size_t len = strcmp(dir, "/") == 0 ? 0 : strlen(dir);
    if (strncmp(path, dir, len) != 0)
        return NULL;
    if (path[len] == '/')
        return path + len + 1;
    return path[len] == '\0' ? path + len : NULL;
}

char *path_join(const char *dir, const char *name)
{
    if (name[0] == '/')
        return xstrdup(name);
    char *joined = xcalloc(strlen(dir) + strlen(name) + 2, 1);
    char *end = stpcpy(joined, dir);
    if (end == joined || end[-1] != '/')
        *end++ = '/';
    stpcpy(end, name);
    return joined;
}

char *path_clean(const char *dir, const char *name)
{
    scoped_free char *joined = path_join(dir, name);
    char *clean = xcalloc(strlen(joined) + 2, 1);
    char *end = clean;
    for (char *rest = joined, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0) {
            end = end == clean ? clean : strrchr(clean, '/');
            *end = '\0';
        } else if (part[0] != '\0' && strcmp(part, ".") != 0) {
            end = stpcpy(stpcpy(end, "/"), part);
        }
    }
    if (end == clean)
        stpcpy(clean, "/");
    return clean;
}

char *path_parent(const char *path)
{
    size_t len = (size_t)(path_name(path) - path);
    return xstrndup(path, len > 1 ? len - 1 : len);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}
