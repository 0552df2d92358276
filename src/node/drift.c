/* An event only says that it is time to compare, and the comparison runs between the node's own
 * changes, never within one; so those need not be told apart. Events are left to gather for a
 * moment: a launch does not pay for them, and a command that ends at once is never watched at all.
 * Each watch begins with a comparison, so the delay hides nothing. */
#include "node/drift.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/loop.h"
#include "base/path.h"
#include "node/kept.h"
#include "node/store.h"

enum {
    GATHER_MS = 100,
    /* SQLite shows a commit by a write to shared memory, after the last event for its log. This is
     * also the pace of comparing where the user's limits leave no watch to be had. */
    AGAIN_MS = 400,
};

/* What to compare. Each sandbox's file has a flag of its own: that it has no watch. */
enum suspicion {
    ALL_FILES = 1 << 0,
    COMMITS = 1 << 1, /* someone wrote to the database, most likely the node */
    DATABASE = 1 << 2,
};

struct sentry {
    int watcher, state_watch, boxes_watch;
    struct event *readable, *timer;
    unsigned fresh, owed; /* enum suspicion */
    bool soon, complained;
};

static void look_in(struct sentry *sentry, long ms)
{
    if (!sentry->soon)
        loop_after(sentry->timer, ms);
    sentry->soon |= ms == GATHER_MS;
}

static void on_readable(evutil_socket_t fd, short what, void *sentry)
{
    look_in(sentry, GATHER_MS);
}

static int add_watch(struct sentry *sentry, const char *path, enum host_watch what)
{
    int watch = sentry->watcher < 0 ? -1 : host_watch(sentry->watcher, path, what);
    if (watch < 0 && errno != ENOENT && !sentry->complained) {
        sentry->complained = true;
        fprintf(stderr, "cordond: cannot watch %s (%m), so drift is looked for every %d ms\n", path,
                AGAIN_MS);
    }
    return watch < 0 ? 0 : watch;
}

static void watch_state(struct node *node)
{
    struct sentry *sentry = node->sentry;
    if (sentry->state_watch && sentry->boxes_watch)
        return;
    if (sentry->watcher < 0 && (sentry->watcher = host_watcher()) >= 0)
        sentry->readable = loop_event(node->loop, sentry->watcher, EV_READ, on_readable, sentry);
    scoped_free char *boxes = path_join(node->dirs.state, "sandboxes");
    sentry->state_watch = add_watch(sentry, node->dirs.state, HOST_WATCH_CONTENT);
    sentry->boxes_watch = add_watch(sentry, boxes, HOST_WATCH_MOVES);
    sentry->owed |= ALL_FILES | DATABASE;
}

void drift_forget(struct box *box)
{
    if (box->watch)
        host_unwatch(box->node->sentry->watcher, box->watch);
    box->watch = 0;
}

/* The node closes and moves none of the database's files, so any news but a write is another's. */
static void take_news(const struct host_news *news, void *arg)
{
    struct node *node = arg;
    struct sentry *sentry = node->sentry;
    struct box *box;
    if (news->watch == sentry->state_watch && news->is_write)
        sentry->fresh |= COMMITS;
    else if (news->watch == sentry->state_watch || news->watch == sentry->boxes_watch ||
             news->is_loss)
        sentry->fresh |= ALL_FILES | DATABASE;
    else
        LIST_FOREACH (box, &node->running, entry)
            if (box->watch == news->watch)
                drift_forget(box); /* another file may have its name by now */
}

void drift_hand_over(struct box *box)
{
    int file = box_is_current(box) && box->greeted ? kept_open(box->node, box->record) : -1;
    if (file < 0)
        return;
    scoped_buf struct buf body = { 0 };
    buf_put_string(&body, record_digest(box->record));
    link_send(box->link, SUPERVISOR_VIGIL, buf_view(&body), &file, 1);
    box->sent.file = true;
}

static bool compare_file(struct box *box, struct error *err)
{
    scoped_buf struct buf bytes = { 0 };
    scoped_free char *path =
        box_files_path(box->node, json_get_string(box->record, "id"), BOX_POLICY);
    drift_forget(box);
    box->watch = add_watch(box->node->sentry, path, HOST_WATCH_FILE);
    if (!kept_read(box->node, box->record, &bytes, err)) {
        drift_forget(box);
        return false;
    }
    drift_hand_over(box); /* it may be another file with the same bytes */
    return true;
}

static bool compare_database(const struct box *box, struct error *err)
{
    scoped_json json_t *record = NULL;
    scoped(kept_free) struct kept kept = { 0 };
    if (store_has_moved(box->node->store))
        return kept_drifted(err, box->record, "the database was removed or replaced");
    if (!record_load(box->node, json_get_string(box->record, "name"), &record, err))
        return false;
    if (!record)
        return kept_drifted(err, box->record, "its record was removed from the database");
    if (!kept_load(box->node, record, &kept, err))
        return false;
    return strcmp(record_digest(record), record_digest(box->record)) == 0 ||
           kept_drifted(err, box->record, "the database was put back to an earlier revision");
}

/* False if it could not be told, which is no reason to stop anything. */
static bool compare(struct box *box, unsigned suspicion)
{
    struct error err;
    bool file_is_suspect = !box->watch || (suspicion & ALL_FILES);
    if (box->verdict || box->last_words || !box->recipe)
        return true;
    if ((!file_is_suspect || compare_file(box, &err)) &&
        (!(suspicion & DATABASE) || compare_database(box, &err)))
        return box->watch != 0;
    if (kept_is_drift(&err))
        box_condemn(box, "drift", &err);
    return box->verdict != NULL;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;
    struct sentry *sentry = node->sentry;
    sentry->soon = false;
    if (LIST_EMPTY(&node->running)) /* whatever happens meanwhile stays queued */
        return;
    watch_state(node);
    sentry->fresh = 0;
    host_take_news(sentry->watcher, take_news, node);
    unsigned suspicion = sentry->fresh | sentry->owed;
    if ((suspicion & (COMMITS | DATABASE)) && store_edited(node->store))
        suspicion |= DATABASE;
    if (suspicion & DATABASE)
        store_forget(node->store);

    struct box *box;
    bool told = true;
    LIST_FOREACH (box, &node->running, entry)
        told &= compare(box, suspicion);
    sentry->owed = (sentry->fresh & COMMITS) | (told ? 0 : suspicion & DATABASE);
    if (sentry->owed || !told || !sentry->state_watch || !sentry->boxes_watch)
        look_in(sentry, AGAIN_MS);
    if (sentry->readable)
        event_add(sentry->readable, NULL);
    if ((suspicion & DATABASE) && store_has_moved(node->store))
        node_leave(node); /* whatever it stored now would be lost */
}

void drift_expect(struct node *node)
{
    if (!node->sentry) {
        node->sentry = xnew(struct sentry);
        node->sentry->watcher = -1;
        node->sentry->timer = loop_timer(node->loop, on_timer, node);
    }
    look_in(node->sentry, GATHER_MS);
}
