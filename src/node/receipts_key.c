#include "node/receipts_key.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "node/receipts_head.h"

#define KEY_FORMAT "cordon-node-key-1:"

enum {
    MAX_KEY_FILE = 4096,
    SYNC_DELAY_US = 50000, /* after the launch that made it */
};

struct notary {
    struct hash key;
    struct notary_keys keys;
};

static void derive(struct notary *notary)
{
    notary->keys.seal = hash_keyed(&notary->key, "receipt seal", (struct cursor){ "" });
    notary->keys.signing = hash_keyed(&notary->key, "receipt signing", (struct cursor){ "" });
}

/* An empty file is what a power cut leaves of one that had just been made. */
static bool read_key(const char *path, struct notary *notary, bool *ret_found, struct error *err)
{
    scoped_buf struct buf text = { .secret = true };
    if (!file_read(AT_FDCWD, path, MAX_KEY_FILE, &text) && errno != ENOENT) {
        error_set_errno(err, "key_unusable", "cannot read the node's key, %s", path);
        return fail_hint(err, "make it a regular file that only you can read");
    }
    struct cursor in = { text.data, text.len };
    *ret_found = text.len > 0;
    cursor_take(&in, UTF8_BOM);
    in = cursor_trimmed(in);
    if (*ret_found && !(cursor_take(&in, KEY_FORMAT) &&
                        cursor_hex(&in, notary->key.bytes, sizeof notary->key) && in.len == 0)) {
        error_set(err, "key_unusable", "the node's key, %s, is damaged", path);
        return fail_hint(err, "restore it; or move it away to get a new key, under which the "
                              "present receipts will not verify");
    }
    derive(notary);
    return true;
}

static void on_time_to_sync(evutil_socket_t unused, short what, void *node)
{
    scoped_fd int dir = open(((struct node *)node)->dirs.state, O_RDONLY | O_CLOEXEC);
    scoped_fd int key = openat(dir, NODE_KEY, O_RDONLY | O_CLOEXEC);
    if (fsync(key) < 0 || fsync(dir) < 0)
        perror("cordond: cannot sync the node's key");
}

/* What an earlier release left unsigned is taken on trust here and never again, or removing a
 * record's seals would make it pass as such. That comes before the key is stored, so that a node
 * which dies in between leaves it to be done again. */
static bool make_key(struct node *node, const char *path, struct notary *notary, struct error *err)
{
    if (getentropy(&notary->key, sizeof notary->key) < 0)
        return fail_errno(err, "node_failed", "cannot make up the node's key");
    derive(notary);
    if (!heads_adopt_unsigned(node->store, &notary->keys.seal, err))
        return false;
    scoped_buf struct buf text = { .secret = true };
    struct hash_text hex = hash_to_text(&notary->key);
    buf_printf(&text, KEY_FORMAT "%s\n", hex.hex);
    explicit_bzero(&hex, sizeof hex);
    if (!file_write(AT_FDCWD, path, 0600, text.data, text.len)) {
        error_set_errno(err, "state_unusable", "cannot store the node's key in %s", path);
        unlink(path);
        return fail_hint(err, "check that its disk has room and is writable");
    }
    event_base_once(node->loop, -1, EV_TIMEOUT, on_time_to_sync, node,
                    &(struct timeval){ 0, SYNC_DELAY_US });
    return true;
}

const struct notary_keys *notary_keys(struct node *node, struct error *err)
{
    if (node->notary)
        return &node->notary->keys;
    bool found;
    scoped_free char *path = path_join(node->dirs.state, NODE_KEY);
    scoped_free struct notary *notary = xnew(struct notary);
    if (!read_key(path, notary, &found, err) || (!found && !make_key(node, path, notary, err)))
        return NULL;
    node->notary = move_ptr(&notary);
    return &node->notary->keys;
}

bool notary_secret(struct node *node, const char *purpose, uint8_t ret[static 32],
                   struct error *err)
{
    if (!notary_keys(node, err))
        return false;
    struct hash secret = hash_keyed(&node->notary->key, "secret", cursor_of(purpose));
    memcpy(ret, &secret, sizeof secret);
    return true;
}

bool notary_read_keys(const struct dirs *dirs, struct notary_keys *ret, bool *ret_found,
                      struct error *err)
{
    struct notary notary = { 0 };
    scoped_free char *path = path_join(dirs->state, NODE_KEY);
    bool read = read_key(path, &notary, ret_found, err);
    *ret = notary.keys;
    return read;
}
