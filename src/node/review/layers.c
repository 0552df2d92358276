/* A review's files: the layers and the ledger. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "driver/overlay.h"
#include "node/review/review.h"

#define LEDGER "ledger.json"
#define DRAFT "draft"

enum {
    LEDGER_VERSION = 1,
    MAX_FILE = 1 << 30,
};

static bool damaged(const struct review *review, const char *name, struct error *err)
{
    error_set(err, "state_unusable", "%s/%s is damaged, or from a later Cordon", review->store,
              name);
    return fail_hint(err, "the changed files are in the `upper` directories beside it");
}

/* So that it is sorted only once. Nothing can make it again, so it is on the disk before the old
 * one goes; and if that fails, the old one serves. */
static void store_converted(const struct review *review, const char *path, const struct buf *text)
{
    scoped_fd int fd = openat(review->lock, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !file_write_fd(fd, text->data, text->len) || fdatasync(fd) < 0 ||
        renameat(review->lock, DRAFT, review->lock, path) < 0)
        unlinkat(review->lock, DRAFT, 0);
}

static bool open_layer(struct review *review, const char *name, bool locked, struct error *err)
{
    scoped(overlay_base_close) struct overlay_base base = { 0 };
    scoped_free char *base_path = path_join(name, OVERLAY_BASE);
    if (!overlay_base_open(review->lock, base_path, &base))
        return errno == ENOENT || errno == ENOTDIR || damaged(review, base_path, err);
    if (locked && base.converted.data)
        store_converted(review, base_path, &base.converted);

    const char *grant = base.grant;
    struct review_layer *layer = xnew(struct review_layer);
    *layer =
        (struct review_layer){ .grant = xstrdup(grant), .upper = -1, .base = base, .stage_fd = -1 };
    base = (struct overlay_base){ 0 };
    SLIST_INSERT_HEAD(&review->layers, layer, entry);
    strv_add(&review->guard.zones[ZONE_WRITABLE], grant);
    layer->host = file_open_resolved(AT_FDCWD, grant, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (layer->host < 0 && errno != ENOENT)
        return review_unreadable(grant, err);
    scoped_free char *upper = path_join(name, OVERLAY_UPPER);
    layer->upper = openat(review->lock, upper, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return layer->upper >= 0 || review_unreadable(grant, err);
}

/* Jansson's keys are UTF-8 and paths are not, so stray bytes are spelt out; and so is `%`. */
static char *key_of(const char *path)
{
    struct buf key = { 0 };
    for (; *path; path++) {
        if ((uint8_t)*path >= 0x80 || *path == '%')
            buf_printf(&key, "%%%02x", (uint8_t)*path);
        else
            buf_add(&key, path, 1);
    }
    return buf_take(&key);
}

const char *review_recorded(const struct review *review, const char *section, const char *path)
{
    scoped_free char *key = key_of(path);
    return json_get_string(json_object_get(review->ledger, section), key);
}

void review_record(struct review *review, const char *section, const char *path, const char *state)
{
    scoped_free char *key = key_of(path);
    if (!json_is_object(json_object_get(review->ledger, section)))
        json_object_set_new(review->ledger, section, json_object());
    json_object_set_new(json_object_get(review->ledger, section), key, json_string(state));
}

static bool load_ledger(struct review *review, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    if (file_read(review->lock, LEDGER, MAX_FILE, &text))
        review->ledger = json_parse(buf_view(&text), err);
    else if (errno == ENOENT)
        review->ledger = json_pack("{s:i}", "version", LEDGER_VERSION);
    return json_get_integer(review->ledger, "version") == LEDGER_VERSION ||
           damaged(review, LEDGER, err);
}

bool review_list(int dir, struct strv *names)
{
    struct dirent **entries;
    int count = scandirat(dir, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        if (!path_is_dots(entries[i]->d_name))
            strv_add(names, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return count >= 0;
}

/* Until its changes are back, a copy's layer would pass for one that has none. */
static bool check_delivered(const struct review *review, bool wait, struct error *err)
{
    if (wait && review->stamp)
        overlay_await_delivery(review->store);
    scoped_fd int delivery = overlay_watch_delivery(review->store);
    if (delivery < 0)
        return true;
    error_set(err, "still_running", "the changes to a copy come back when its sandbox has ended");
    return fail_hint(err, "stop it first, or take files out with `cordon cp`");
}

bool review_open(struct review *review, bool wait, struct error *err)
{
    if (!check_delivered(review, wait, err))
        return false;
    review->lock = open(review->store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (review->lock < 0 || (wait && flock(review->lock, LOCK_EX) < 0))
        return fail_errno(err, "state_unusable", "cannot open %s", review->store);
    scoped_strv struct strv names = { 0 };
    if (!review_list(review->lock, &names))
        return fail_errno(err, "state_unusable", "cannot list %s", review->store);
    strv_sort_unique(&names);
    strv_foreach (name, &names)
        if (!open_layer(review, name, wait, err))
            return false;
    return load_ledger(review, err);
}

bool review_save(const struct review *review, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, review->ledger);
    if (file_write(review->lock, DRAFT, 0600, text.data, text.len) &&
        renameat(review->lock, DRAFT, review->lock, LEDGER) == 0)
        return true;
    error_set_errno(err, "state_unusable", "cannot write %s/" LEDGER, review->store);
    return fail_hint(err, "check that its disk has room");
}

void review_free(struct review *review)
{
    changes_foreach (change, review) {
        free(change->path);
        free(change->old.state);
        free(change->new.state);
    }
    free(review->changes);
    for (struct review_layer *layer = SLIST_FIRST(&review->layers), *next; layer; layer = next) {
        next = SLIST_NEXT(layer, entry);
        free(layer->grant);
        free(layer->stage);
        close_fd(&layer->upper);
        close_fd(&layer->host);
        close_fd(&layer->stage_fd);
        overlay_base_close(&layer->base);
        free(layer);
    }
    free(review->name);
    free(review->store);
    free(review->project);
    guard_free(&review->guard);
    strv_free(&review->paths);
    close_fd(&review->lock);
    json_decref(review->ledger);
}
