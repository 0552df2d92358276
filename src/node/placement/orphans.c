/* A place that has a supervisor outlives its stream, so one that no record names may have run on
 * with its secrets. That earns it a receipt, as it would a supervisor on this host. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "node/placement/remote.h"
#include "node/placement/roster.h"
#include "node/placement/tether.h"
#include "node/receipts.h"
#include "node/store.h"

struct orphan {
    struct node *node;
    json_t *record;
};

static bool store_end(struct node *node, json_t *record, struct error *err)
{
    struct error why;
    struct box_files *files = box_files_create(node, err);
    if (!files)
        return false;
    json_object_set_new(record, "id", json_string(files->id));
    json_object_set_new(record, "name", json_sprintf("orphan-%s", files->id));
    scoped_free char *path = xstrdup(files->path);
    box_files_free(files);
    scoped_free char *place = text_escaped(remote_id(record));
    error_set(&why, "orphaned", "the driver %s had the place %s, but no record said that it ran",
              remote_driver(record), place);
    error_set_hint(&why, "leave Cordon's state directory to Cordon while sandboxes run");
    scoped_json json_t *verdict = record_verdict("orphan", &why);
    scoped_json json_t *recipe = json_pack("{s:b}", RECIPE_FOUNDLING, true);
    if (!record_close(node, record, recipe, NULL, verdict, err))
        return false;
    box_files_claim(path);
    return true;
}

/* As when a node left between a sandbox's end and its `destroy`. */
static bool has_record(struct node *node, const char *place)
{
    struct error unheard;
    json_int_t position = 0;
    do {
        size_t i;
        const json_t *record;
        scoped_json json_t *page = store_page(node->store, &position, &unheard);
        json_array_foreach (page, i, record)
            if (strcmp(remote_id(record) ?: "", place) == 0)
                return true;
    } while (position);
    return false;
}

/* One that is still there will be listed again. */
static void on_destroyed(evutil_socket_t fd, short what, void *arg)
{
    scoped_free struct orphan *orphan = arg;
    scoped_json json_t *record = orphan->record;
    struct error err;
    close(fd);
    if (json_get_bool(json_object_get(json_object_get(record, "objects"), "cleanup"), "clean") &&
        !store_end(orphan->node, record, &err))
        fprintf(stderr, "cordond: cannot record an orphan's end: %s\n", err.message);
}

static json_t *make_up_record(const char *driver, const char *id, const json_t *row)
{
    const char *digest = json_get_string(row, "digest");
    json_t *details = json_object_get(row, "details");
    json_int_t now = clock_ms(CLOCK_REALTIME);
    return json_pack("{s:[], s:s, s:I, s:I, s:{s:s?}, s:{}, s:{}, s:{s:s}, s:{s:O*}}", "command",
                     "driver", driver, "created", now, "started", now, "policy", "digest",
                     digest && strlen(digest) < DIGEST_SIZE ? digest : NULL, "enforced", "ports",
                     "objects", "place", id, "place", "details",
                     remote_is_modest(details) ? details : NULL);
}

void orphans_destroy(struct node *node, const char *driver, const char *id, const json_t *row)
{
    struct error unheard;
    scoped_json json_t *entry = roster_find(node, driver, &unheard);
    scoped_json json_t *record = make_up_record(driver, id, row);
    scoped_fd int done = reconcile_destroy(node, driver, id, json_object_get(record, "objects"));
    if (done < 0 || !json_get_bool(entry, "trusted_with_secrets") || has_record(node, id))
        return;
    struct orphan *orphan = xnew(struct orphan);
    *orphan = (struct orphan){ node, move_ptr(&record) };
    event_base_once(node->loop, move_fd(&done), EV_READ, on_destroyed, orphan, NULL);
}
