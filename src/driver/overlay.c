#include "driver/overlay.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>

#include "base/alloc.h"
#include "base/entries.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "driver/overlay_base.h"
#include "policy/policy.h"

#define DELIVERY "delivery" /* in a store */

struct survey {
    const char *grant;
    struct buf notes;
    struct buf path; /* of the entry at hand, from the grant */
    struct error *err;
};

static void survey_free(struct survey *survey)
{
    buf_free(&survey->notes);
    buf_free(&survey->path);
}

bool overlay_refuse(const char *grant, const char *why, struct error *err)
{
    error_set(err, "review_unsupported", "writes to %s cannot be kept for review: %s", grant, why);
    return fail_hint(err, "grant a directory that is on one file system, or make it read_only");
}

static int64_t nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t overlay_dividing_moment(void)
{
    int64_t moment = nanoseconds(CLOCK_REALTIME);
    for (int tries = 0; tries < 100 && nanoseconds(CLOCK_REALTIME_COARSE) <= moment; tries++)
        poll(NULL, 0, 1);
    return moment;
}

/* Names alone: no file is opened or even looked at. What cannot be listed stays unknown, and so
 * counts as changed. */
static bool survey_dir(struct survey *survey, int parent, const char *name, unsigned depth)
{
    struct buf *path = &survey->path;
    struct statx st;
    scoped_fd int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool listable = fd >= 0 && statx(fd, "", AT_EMPTY_PATH, STATX_INO, &st) == 0;
    overlay_base_note(&survey->notes, path->data, listable ? st.stx_ino : 0);
    if (listable && depth > 0 && (st.stx_attributes & STATX_ATTR_MOUNT_ROOT)) {
        scoped_free char *why = xasprintf("another file system is mounted on %s", path->data);
        return overlay_refuse(survey->grant, why, survey->err);
    }
    scoped_entries DIR *dir =
        listable && depth < OVERLAY_MAX_DEPTH ? entries_of(move_fd(&fd)) : NULL;
    if (!dir)
        return true;
    bool sound = true;
    buf_add(path, "/", depth > 0);
    size_t len = path->len;
    for (const struct dirent *entry; sound && (entry = entries_next(dir));) {
        path->len = len;
        buf_add_text(path, entry->d_name);
        if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
            sound = survey_dir(survey, dirfd(dir), entry->d_name, depth + 1);
        else
            overlay_base_note(&survey->notes, path->data, 0);
    }
    return sound;
}

/* The overlay's root has the mode of the upper directory. Without attributes overlayfs would mount
 * all the same, and fail later. */
static bool make_dirs(const char *layer, const char *grant)
{
    struct stat st;
    scoped_free char *upper = path_join(layer, OVERLAY_UPPER);
    scoped_free char *work = path_join(layer, "work");
    return stat(grant, &st) == 0 && file_make_dirs(upper, 0700) && file_make_dirs(work, 0700) &&
           chmod(upper, st.st_mode & ACCESSPERMS) == 0 &&
           setxattr(layer, "user.cordon", "", 0, 0) == 0;
}

static bool make_layer(const char *layer, const char *base, const char *grant, struct error *err)
{
    scoped(survey_free) struct survey survey = { grant, .err = err };
    int64_t since = overlay_dividing_moment();
    buf_add_text(&survey.path, "");
    if (!survey_dir(&survey, AT_FDCWD, grant, 0))
        return false;
    scoped_buf struct buf text = { 0 };
    scoped_free char *draft = path_join(layer, "draft");
    overlay_base_write(&text, grant, since, buf_view(&survey.notes));
    if (make_dirs(layer, grant) && file_write(AT_FDCWD, draft, 0600, text.data, text.len) &&
        rename(draft, base) == 0)
        return true;
    error_set_errno(err, "state_unusable", "cannot make an overlay in %s", layer);
    return fail_hint(err, "keep Cordon's state on a local file system that has room and extended "
                          "attributes, such as ext4, XFS or Btrfs");
}

char *overlay_layer(const char *store, const char *grant, struct error *err)
{
    char digest[DIGEST_SIZE];
    policy_digest((struct cursor){ grant, strlen(grant) }, digest);
    scoped_free char *layer = path_join(store, strchr(digest, ':') + 1);
    scoped_free char *base = path_join(layer, OVERLAY_BASE);
    return access(base, F_OK) == 0 || make_layer(layer, base, grant, err) ? move_ptr(&layer) : NULL;
}

/* Reading a FIFO that nobody holds open gives its end at once. */
int overlay_watch_delivery(const char *store)
{
    scoped_free char *path = path_join(store, DELIVERY);
    scoped_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && read(fd, &(char){ 0 }, 1) < 0 ? move_fd(&fd) : -1;
}

void overlay_await_delivery(const char *store)
{
    scoped_fd int watch = overlay_watch_delivery(store);
    if (watch >= 0)
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){ watch, POLLIN }, 1, -1));
}

/* A new FIFO, or whoever watches the last one could miss its end. */
int overlay_begin_delivery(const char *store, struct error *err)
{
    scoped_free char *path = path_join(store, DELIVERY);
    overlay_await_delivery(store);
    unlink(path);
    int fd = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        error_set_errno(err, "state_unusable", "cannot make %s", path);
    return fd;
}
