#include "driver/gitindex.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"

enum {
    MAX_INDEX = 64 << 20,
    SHORTENED_NAMES =
        4, /* the version from which an entry leaves out what it shares with the last */
};

static bool mentions(struct cursor index, const char *name)
{
    uint32_t version;
    if (!cursor_skip(&index, strlen("DIRC")) || !cursor_u32(&index, &version))
        return false;
    size_t len = strlen(name);
    for (const char *at; (at = memmem(index.data, index.len, name, len));)
        if (!cursor_skip(&index, (size_t)(at - index.data) + len) || cursor_empty(&index) ||
            index.data[0] == '/' || index.data[0] == '\0')
            return true;
    return version >= SHORTENED_NAMES;
}

bool gitindex_may_track(const struct strv *git_dirs, const char *relative)
{
    bool found = false;
    strv_foreach (dir, git_dirs) {
        scoped_free char *path = path_join(dir, "index");
        scoped_buf struct buf index = { 0 };
        if (file_read(AT_FDCWD, path, MAX_INDEX, &index))
            found |= mentions((struct cursor){ index.data, index.len }, relative);
        else
            found |= errno == EFBIG;
    }
    return found;
}
