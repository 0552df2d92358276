#include "node/kept.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/reserve.h"
#include "base/wire.h"
#include "node/box_files.h"
#include "node/receipts.h"
#include "node/store.h"

#define NEXT_POLICY "policy.next"
#define PREVIOUS_POLICY "policy.previous"

void kept_free(struct kept *kept)
{
    json_decref(move_ptr(&kept->recipe));
    buf_free(&kept->bytes);
}

bool kept_drifted(struct error *err, const json_t *record, const char *how)
{
    error_set(err, DRIFT_CODE, "drift in the policy of %s: %s", json_get_string(record, "name"),
              how);
    return fail_hint(err, "Cordon never adopts such a change: undo it, or make a new sandbox. "
                          "`cordon policy set` is the way to change a policy");
}

bool kept_is_drift(const struct error *err)
{
    return strcmp(err->code, DRIFT_CODE) == 0;
}

static char *path_of(const struct node *node, const json_t *record, const char *name)
{
    return box_files_path(node, json_get_string(record, "id") ?: "", name);
}

/* A symbolic link is refused: where it leads could change with no event for the file. */
static int open_as(const struct node *node, const json_t *record, const char *name,
                   const char *digest, struct buf *ret, struct error *err)
{
    char found[DIGEST_SIZE];
    scoped_free char *path = path_of(node, record, name);
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW);
    buf_free(ret);
    bool read = fd >= 0 && file_read_fd(fd, WIRE_MAX_BODY, ret);
    if (!read && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EIO)) {
        error_set_errno(err, "state_unusable", "cannot read %s", path);
        return -1;
    }
    if (read)
        policy_digest(buf_view(ret), found);
    if (read && strcmp(found, digest) == 0)
        return move_fd(&fd);
    scoped_free char *how = read ? xasprintf("%s is no longer what was hashed as %s", path, digest)
                                 : xasprintf("%s cannot be read: %m", path);
    kept_drifted(err, record, how);
    return -1;
}

static bool read_as(const struct node *node, const json_t *record, const char *name,
                    const char *digest, struct buf *ret, struct error *err)
{
    scoped_fd int fd = open_as(node, record, name, digest, ret, err);
    return fd >= 0;
}

int kept_open(const struct node *node, const json_t *record)
{
    struct error unheard;
    scoped_buf struct buf bytes = { 0 };
    return open_as(node, record, BOX_POLICY, record_digest(record), &bytes, &unheard);
}

bool kept_read(const struct node *node, const json_t *record, struct buf *ret, struct error *err)
{
    struct error of_staged;
    if (read_as(node, record, BOX_POLICY, record_digest(record), ret, err))
        return true;
    /* A staged file has the receipt's digest only between the commit and its installation. */
    if (!read_as(node, record, NEXT_POLICY, record_digest(record), ret, &of_staged)) {
        if (!kept_is_drift(&of_staged))
            *err = of_staged;
        return false;
    }
    kept_install(node, record);
    return true;
}

bool kept_read_previous(const struct node *node, const json_t *record, const char *digest,
                        struct buf *ret, struct error *err)
{
    return read_as(node, record, PREVIOUS_POLICY, digest, ret, err);
}

bool kept_stage(const struct node *node, const json_t *record, struct cursor bytes,
                struct error *err)
{
    scoped_free char *path = path_of(node, record, NEXT_POLICY);
    reserve_make_room();
    if (file_write(AT_FDCWD, path, 0600, bytes.data, bytes.len))
        return true;
    error_set_errno(err, "state_unusable", "cannot write %s", path);
    unlink(path);
    return fail_hint(err, "check that its disk has room and is writable");
}

/* If this fails the staged file stands in, and the next reading tries again. */
void kept_install(const struct node *node, const json_t *record)
{
    scoped_free char *next = path_of(node, record, NEXT_POLICY);
    scoped_free char *current = path_of(node, record, BOX_POLICY);
    scoped_free char *previous = path_of(node, record, PREVIOUS_POLICY);
    unlink(previous);
    (void)!link(current, previous);
    if (rename(next, current) < 0)
        fprintf(stderr, "cordond: cannot install %s: %m\n", next);
}

static bool sync_file(const struct node *node, const char *id, const char *name)
{
    scoped_free char *path = box_files_path(node, id, name);
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? errno == ENOENT : fsync(fd) == 0 || errno == EINVAL;
}

bool kept_sync(struct node *node, const char *id, struct error *err)
{
    if ((!id || (sync_file(node, id, BOX_POLICY) && sync_file(node, id, ".") &&
                 sync_file(node, id, ".."))) &&
        store_sync(node->store))
        return true;
    error_set_errno(err, "state_unusable",
                    "the change is made, but may not outlast a power cut: "
                    "cannot sync %s",
                    node->dirs.state);
    return fail_hint(err, "check that its disk is sound and has room");
}

/* Whether it had to be changed. */
static bool put_right(json_t *object, const char *member, json_t *value)
{
    const json_t *found = json_object_get(object, member);
    if (found == value || json_equal(found, value))
        return false;
    if (value)
        json_object_set(object, member, value);
    else
        json_object_del(object, member);
    return true;
}

bool kept_load(struct node *node, json_t *record, struct kept *ret, struct error *err)
{
    const char *name = json_get_string(record, "name") ?: "";
    bool edited = false;
    scoped_json json_t *receipt = receipts_last(node, name, &edited, err);
    if (!receipt && strcmp(err->code, RECEIPTS_BROKEN) == 0) {
        scoped_free char *how = xstrdup(err->message);
        json_object_del(json_object_get(record, "policy"), "digest");
        return kept_drifted(err, record, how);
    }
    scoped_json json_t *recipes = receipt ? store_find(node->store, STORE_RECIPE, name, err) : NULL;
    if (!recipes)
        return false;
    ret->recipe = json_incref(json_array_get(recipes, 0));

    if (!json_is_object(json_object_get(record, "policy")))
        json_object_set_new(record, "policy", json_object());
    json_t *policy = json_object_get(record, "policy");
    edited |= put_right(policy, "digest", json_object_get(receipt, "policy_digest"));
    edited |= put_right(policy, "revision", json_object_get(receipt, "revision"));
    edited |= put_right(record, "hold", json_object_get(receipt, "hold"));
    json_t *identity = json_object_get(ret->recipe, "identity"); /* not in the previous release */
    edited |= identity && put_right(record, "identity", identity);
    if (edited)
        return kept_drifted(err, record, "its record in the database is not as the node stored it");
    return kept_read(node, record, &ret->bytes, err);
}
