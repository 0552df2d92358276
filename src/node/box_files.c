#include "node/box_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wire.h"
#include "node/daemon.h"

char *box_files_path(const struct node *node, const char *id, const char *name)
{
    return xasprintf("%s/sandboxes/%s%s%s", node->dirs.state, id, name ? "/" : "", name ?: "");
}

static int create(int dir, const char *name, int flags)
{
    return openat(dir, name, O_CREAT | O_CLOEXEC | flags, 0600);
}

static bool make_unclaimed(const char *path)
{
    scoped_free char *parent = path_parent(path);
    return file_make_dirs(parent, 0700) && mkdir(path, S_ISVTX | 0700) == 0;
}

void box_files_claim(const char *path)
{
    chmod(path, 0700);
}

bool box_files_are_unclaimed(const char *path)
{
    struct stat st;
    return lstat(path, &st) == 0 && S_ISDIR(st.st_mode) && (st.st_mode & S_ISVTX);
}

static bool open_all(struct box_files *files, bool fresh)
{
    bool made = fresh ? make_unclaimed(files->path) : file_make_dirs(files->path, 0700);
    scoped_fd int dir = made ? open(files->path, O_PATH | O_CLOEXEC) : -1;
    if (dir < 0 || (fresh && (files->policy = create(dir, BOX_POLICY, O_WRONLY | O_EXCL)) < 0))
        return false;
    int *fds = files->fds;
    return (fds[LOAD_AUDIT] = create(dir, BOX_AUDIT, O_RDWR | O_APPEND)) >= 0 &&
           (fds[LOAD_AUDIT_SECOND] = create(dir, BOX_AUDIT_SECOND, O_RDWR | O_APPEND)) >= 0 &&
           (fds[LOAD_OUTPUT] = create(dir, BOX_OUTPUT, O_RDWR)) >= 0 &&
           (fds[LOAD_END] = create(dir, BOX_END, O_WRONLY | (fresh ? 0 : O_TRUNC))) >= 0 &&
           (fds[LOAD_CONTROL] = daemon_listen(dir, BOX_CONTROL)) >= 0;
}

static struct box_files *open_files(const struct node *node, const char *id, bool fresh,
                                    struct error *err)
{
    struct box_files *files = xnew(struct box_files);
    snprintf(files->id, sizeof files->id, "%s", id);
    files->path = box_files_path(node, id, NULL);
    files->policy = -1;
    memset(files->fds, -1, sizeof files->fds);
    if (open_all(files, fresh))
        return files;
    bool crowded = errno == EMFILE;
    error_set_errno(err, "state_unusable", "cannot make a sandbox's files in %s", files->path);
    error_set_hint(err, "%s",
                   crowded ? "stop a sandbox, or start the node under a higher `ulimit -Hn`"
                           : "check that its disk has room and is writable");
    (files->policy >= 0 ? box_files_discard : box_files_free)(files);
    return NULL;
}

struct box_files *box_files_create(const struct node *node, struct error *err)
{
    uint8_t random[6];
    char id[2 * sizeof random + 1];
    if (getentropy(random, sizeof random) < 0) {
        error_set_errno(err, "node_failed", "cannot make up a sandbox's id");
        return NULL;
    }
    text_hex(id, random, sizeof random);
    return open_files(node, id, true, err);
}

struct box_files *box_files_reopen(const struct node *node, const char *id, struct error *err)
{
    return open_files(node, id, false, err);
}

void box_files_free(struct box_files *files)
{
    if (!files)
        return;
    close_fd(&files->policy);
    for (size_t i = 0; i < LOAD_FDS; i++)
        close_fd(&files->fds[i]);
    free(files->path);
    free(files);
}

void box_files_discard(struct box_files *files)
{
    (void)!file_remove_tree(files->path);
    box_files_free(files);
}

bool box_files_open_audit(const struct node *node, const json_t *record, bool to_append,
                          int ret[SEGMENTS], struct error *err)
{
    static const char *const names[SEGMENTS] = { BOX_AUDIT, BOX_AUDIT_SECOND };
    int flags = O_CLOEXEC | O_NONBLOCK | (to_append ? O_RDWR | O_APPEND | O_CREAT : O_RDONLY);
    ret[0] = ret[1] = -1;
    for (size_t i = 0; i < SEGMENTS; i++) {
        scoped_free char *path =
            box_files_path(node, json_get_string(record, "id") ?: "", names[i]);
        ret[i] = open(path, flags, 0600);
        if (ret[i] < 0 && (to_append || errno != ENOENT)) {
            close_fd(&ret[0]);
            error_set_errno(err, "state_unusable", "cannot open %s", path);
            return fail_hint(err, "check that it is yours, and that its disk has room");
        }
    }
    return true;
}

bool box_files_read_audit(const struct node *node, const json_t *record,
                          void (*each)(struct cursor line, void *owner), void *owner,
                          struct error *err)
{
    scoped(segments_stop_reading) struct segment_reader reader = { 0 };
    scoped_buf struct buf lines = { 0 };
    if (!box_files_open_audit(node, record, false, reader.fds, err))
        return false;
    do {
        lines.len = 0;
        if (!segments_read(&reader, &lines))
            return fail_errno(err, "state_unusable", "cannot read the audit log of %s",
                              json_get_string(record, "name"));
        for (struct cursor in = buf_view(&lines), line; cursor_line(&in, &line);)
            each(line, owner);
    } while (lines.len > 0);
    return true;
}
