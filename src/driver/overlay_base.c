#include "driver/overlay_base.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"

#define FORMAT "cordon layer 2"
#define FORMAT_1 "cordon layer 1"

enum {
    MAX_FILE = 1 << 30,
};

struct entry {
    const char *path, *inode;
};

/* Notes are as the entries of format 1 were. */
void overlay_base_note(struct buf *notes, const char *relative, uint64_t inode)
{
    buf_put_string(notes, relative);
    if (inode)
        buf_printf(notes, "%" PRIu64, inode);
    buf_put_string(notes, inode ? "" : "0");
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

void overlay_base_write(struct buf *out, const char *grant, int64_t since, struct cursor notes)
{
    scoped_buf struct buf list = { 0 };
    for (struct entry each;
         cursor_string(&notes, &each.path) && cursor_string(&notes, &each.inode);)
        buf_add(&list, &each, sizeof each);
    struct entry *entries = (void *)list.data;
    size_t count = list.len / sizeof *entries;
    if (entries)
        qsort(entries, count, sizeof *entries, compare_paths);
    buf_printf(out, FORMAT "%c%s%c%" PRId64 "%c", 0, grant, 0, since, 0);
    for (size_t i = 0; entries && i < count; i++) {
        buf_add_text(out, entries[i].inode);
        buf_add_text(out, " ");
        buf_put_string(out, entries[i].path);
    }
}

static bool read_head(struct cursor in, const char *wanted, struct overlay_base *ret)
{
    const char *format, *since_text;
    uint64_t since;
    if (!cursor_string(&in, &format) || strcmp(format, wanted) != 0 ||
        !cursor_string(&in, &ret->grant) || !cursor_string(&in, &since_text) ||
        !text_to_number(since_text, INT64_MAX, &since))
        return false;
    ret->since = (int64_t)since;
    ret->entries = in;
    return true;
}

bool overlay_base_open(int dir, const char *path, struct overlay_base *ret)
{
    struct stat st;
    scoped_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &st) < 0)
        return false;
    errno = EFBIG;
    void *bytes = st.st_size > MAX_FILE
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return false;
    struct cursor text = ret->mapped = (struct cursor){ bytes, (size_t)st.st_size };
    if (read_head(text, FORMAT_1, ret)) {
        overlay_base_write(&ret->converted, ret->grant, ret->since, ret->entries);
        text = buf_view(&ret->converted);
    }
    bool sound = read_head(text, FORMAT, ret) && text.data[text.len - 1] == '\0';
    errno = EBADMSG;
    return sound;
}

void overlay_base_close(struct overlay_base *base)
{
    if (base->mapped.data)
        munmap((void *)base->mapped.data, base->mapped.len);
    buf_free(&base->converted);
    *base = (struct overlay_base){ 0 };
}

/* Both ends are always where an entry starts. */
bool overlay_base_find(const struct overlay_base *base, const char *relative, uint64_t *ret_inode)
{
    *ret_inode = 0;
    for (const char *low = base->entries.data, *high = low + base->entries.len; low < high;) {
        const char *before = memrchr(low, '\0', (size_t)(high - low) / 2);
        const char *entry = before ? before + 1 : low, *space = strchrnul(entry, ' ');
        int order = *space ? strcmp(relative, space + 1) : 1;
        if (order == 0) {
            scoped_free char *number = xstrndup(entry, (size_t)(space - entry));
            return text_to_number(number, UINT64_MAX, ret_inode);
        }
        if (order < 0)
            high = entry;
        else
            low = space + strlen(space) + 1;
    }
    return false;
}
