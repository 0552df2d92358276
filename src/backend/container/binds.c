#include "backend/container/binds.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

void binds_free(struct binds *binds)
{
    strv_free(&binds->from);
    strv_free(&binds->onto);
}

/* Both engines read --mount as one record of RFC 4180. */
static void add_field(struct buf *record, const char *key, const char *path)
{
    buf_printf(record, ",\"%s=", key);
    for (; *path; path++)
        buf_printf(record, *path == '"' ? "\"%c" : "%c", *path);
    buf_add_text(record, "\"");
}

static bool make_empty(const char *path, bool is_directory, struct error *err)
{
    scoped_free char *parent = path_parent(path);
    mode_t mask = umask(022);
    bool made = is_directory
                    ? file_make_dirs(path, 0755)
                    : file_make_dirs(parent, 0755) && file_write(AT_FDCWD, path, 0644, "", 0);
    umask(mask);
    return made || fail_errno(err, "driver_failed", "cannot make %s", path);
}

static bool is_a_directory(const char *path)
{
    struct stat st;
    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* The engine cannot make a mount point in a cover, which is read-only by then. */
static bool make_room(const struct binds *binds, const char *source, const char *target,
                      struct error *err)
{
    size_t around = binds->onto.len;
    while (around > 0 && !path_within(target, binds->onto.items[around - 1]))
        around--;
    if (around-- == 0 || !binds->from.items[around][0])
        return true;
    scoped_free char *point =
        path_join(binds->from.items[around], path_below(target, binds->onto.items[around]));
    return make_empty(point, is_a_directory(source), err);
}

static bool add(struct binds *binds, const char *source, const char *target, bool writable,
                const char *cover, struct error *err)
{
    /* Go's reader drops the first of these two, even between quotes. */
    if (strstr(source, "\r\n") || strstr(target, "\r\n")) {
        scoped_free char *shown = text_escaped(source);
        error_set(err, "driver_cannot_enforce", "an engine cannot be told to mount %s", shown);
        return fail_hint(err, "take the carriage return out of that name");
    }
    if (!make_room(binds, source, target, err))
        return false;
    scoped_buf struct buf record = { 0 };
    buf_add_text(&record, "--mount=type=bind");
    add_field(&record, "source", source);
    add_field(&record, "target", target);
    buf_add_text(&record, writable ? "" : ",readonly");
    strv_add_owned(binds->args, buf_take(&record));
    strv_add(&binds->from, cover);
    strv_add(&binds->onto, target);
    return true;
}

bool binds_add(struct binds *binds, const char *source, const char *target, bool writable,
               struct error *err)
{
    return add(binds, source, target, writable, "", err);
}

bool binds_cover(struct binds *binds, const char *target, bool is_directory, struct error *err)
{
    scoped_free char *cover = xasprintf("%s/cover-%zu", binds->scratch, binds->onto.len);
    return make_empty(cover, is_directory, err) && add(binds, cover, target, false, cover, err);
}
