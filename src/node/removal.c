#include "node/removal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/entries.h"
#include "base/file.h"
#include "base/host.h"
#include "base/loop.h"
#include "base/text.h"
#include "node/approvals_inbox.h"
#include "node/box_files.h"
#include "node/errand.h"
#include "node/receipts.h"
#include "node/record.h"
#include "node/recovery.h"
#include "node/store.h"
#include "node/web/journal.h"

#define MARK ".removing" /* after the id: a symbolic link, whose text is the name */

/* What the kernel frees in a few milliseconds */
enum {
    FEW_FILES = 256,
    FEW_BLOCKS = (8 << 20) / S_BLKSIZE,
};

struct clearing {
    LIST_ENTRY(clearing) entry;
    struct node *node;
    json_t *record, *answer;
    struct client *client; /* NULL if nobody waits */
    struct event *done;
};

static LIST_HEAD(, clearing) clearings;

/* An edited record's id may lead to another sandbox's files, or to any directory. */
static bool find_if_id_is_own(struct node *node, const json_t *record, bool *ret, struct error *err)
{
    bool edited;
    const char *id = json_get_string(record, "id");
    scoped_json json_t *vouched =
        receipts_last(node, json_get_string(record, "name") ?: "", &edited, err);
    *ret = id[0] && !id[strspn(id, "0123456789abcdef")];
    if (vouched || !*ret)
        return true;
    scoped_json json_t *claimants = store_find(node->store, STORE_WITH_ID, id, err);
    *ret = json_array_size(claimants) <= 1;
    return claimants != NULL;
}

static char *put_mark(const char *path, const json_t *record)
{
    char *mark = xasprintf("%s" MARK, path);
    /* A disk too full for it is no reason to keep it full. */
    (void)!symlink(json_get_string(record, "name"), mark);
    return mark;
}

/* The files go first: that makes room for the commit, and a record can be removed again. */
static bool remove_all(struct node *node, const json_t *record, struct error *err)
{
    scoped_free char *path = box_files_path(node, json_get_string(record, "id"), NULL);
    scoped_free char *mark = put_mark(path, record);
    bool removed = file_remove_tree(path)
                       ? journal_remove(node, record, err)
                       : fail_errno(err, "state_unusable", "cannot remove all of %s", path);
    if (removed)
        inbox_remove(node, record);
    unlink(mark);
    return removed;
}

/* Clearing out, ahead of remove_all, which then finds nothing or says what cannot be removed */

struct bulk {
    size_t files;
    blkcnt_t blocks;
};

static bool is_much(const struct bulk *bulk)
{
    return bulk->files > FEW_FILES || bulk->blocks > FEW_BLOCKS;
}

/* It stops once there is much, which fts would not do within a directory. */
static void weigh(int parent, const char *name, struct bulk *bulk)
{
    struct stat st;
    if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    bulk->files++;
    bulk->blocks += st.st_blocks;
    if (!S_ISDIR(st.st_mode))
        return;
    scoped_entries DIR *dir =
        entries_of(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    for (const struct dirent *entry; !is_much(bulk) && (entry = entries_next(dir));)
        weigh(dirfd(dir), entry->d_name, bulk);
}

/* A new node would not know of it. That one finds the mark. */
static bool clear_out(void *path, struct buf *answer, struct error *err)
{
    host_die_with_parent();
    (void)!file_remove_tree(path);
    return true;
}

static void log_failure(const char *name, const struct error *err)
{
    fprintf(stderr, "cordond: cannot finish removing %s: %s\n", name, err->message);
}

static void forget(struct client *client)
{
    struct clearing *clearing = move_ptr(&client->state);
    clearing->client = NULL;
}

static void on_cleared(evutil_socket_t fd, short what, void *arg)
{
    struct error err;
    scoped_free struct clearing *clearing = arg;
    scoped_json json_t *record = clearing->record, *answer = clearing->answer;
    loop_close(&clearing->done);
    bool removed = remove_all(clearing->node, record, &err);
    LIST_REMOVE(clearing, entry);
    if (clearing->client && removed)
        client_reply(clearing->client, answer);
    else if (clearing->client)
        client_refuse(clearing->client, &err);
    else if (!removed)
        log_failure(json_get_string(record, "name"), &err);
}

/* NULL if the node had better do it itself, or has to. */
static struct clearing *begin_clearing(struct node *node, const json_t *record)
{
    struct error unheard;
    scoped_free char *path = box_files_path(node, json_get_string(record, "id"), NULL);
    struct bulk bulk = { 0 };
    weigh(AT_FDCWD, path, &bulk);
    if (!is_much(&bulk))
        return NULL;
    free(put_mark(path, record));
    int done = errand_start(clear_out, path, &unheard);
    if (done < 0)
        return NULL;
    struct clearing *clearing = xnew(struct clearing);
    *clearing =
        (struct clearing){ .node = node,
                           .record = json_deep_copy(record),
                           .done = loop_event(node->loop, done, EV_READ, on_cleared, clearing) };
    event_add(clearing->done, NULL);
    LIST_INSERT_HEAD(&clearings, clearing, entry);
    return clearing;
}

bool removal_is_under_way(const json_t *record)
{
    const struct clearing *clearing;
    LIST_FOREACH (clearing, &clearings, entry)
        if (json_equal(json_object_get(clearing->record, "name"), json_object_get(record, "name")))
            return true;
    return false;
}

/* *ret is set if it is not over yet. */
static bool begin(struct node *node, const json_t *record, struct clearing **ret, struct error *err)
{
    bool is_own;
    if (removal_is_under_way(record))
        return true;
    if (!find_if_id_is_own(node, record, &is_own, err))
        return false;
    if (!is_own)
        return journal_remove(node, record, err);
    scoped_json json_t *copy = json_deep_copy(record);
    if (!recovery_end_orphan(node, json_get_string(record, "id"), copy, err))
        return false;
    *ret = begin_clearing(node, record);
    return *ret || remove_all(node, record, err);
}

bool removal_run(struct node *node, const json_t *record, struct error *err)
{
    return begin(node, record, &(struct clearing *){ NULL }, err);
}

void removal_serve(struct client *client, const json_t *record, json_t *answer)
{
    struct error err;
    struct clearing *clearing = NULL;
    if (!begin(client->node, record, &clearing, &err))
        return client_refuse(client, &err);
    if (!clearing)
        return client_reply(client, answer);
    clearing->client = client;
    clearing->answer = json_incref(answer);
    client->state = clearing;
    client->forget = forget;
}

bool removal_resume(struct node *node, const char *entry)
{
    if (!text_ends_with(entry, MARK))
        return false;
    struct error err;
    char name[128] = "";
    scoped_json json_t *record = NULL;
    scoped_free char *mark = box_files_path(node, entry, NULL);
    (void)!readlink(mark, name, sizeof name - 1);
    bool done = record_load(node, name, &record, &err);
    const char *id = json_get_string(record, "id");
    bool is_marked = id && text_after(entry, id) && json_is_object(json_object_get(record, "end"));
    if (is_marked && (removal_is_under_way(record) || begin_clearing(node, record)))
        return true;
    if (is_marked)
        done = remove_all(node, record, &err);
    if (done)
        unlink(mark);
    else
        log_failure(name, &err);
    return true;
}
