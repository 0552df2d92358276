/* Keeping what a driver has the same as what the node runs: a place with no sandbox is destroyed,
 * and a sandbox whose place has another policy is stopped. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/text.h"
#include "node/placement/admission.h"
#include "node/placement/remote.h"
#include "node/placement/tether.h"
#include "node/token.h"

enum {
    PACE_SECONDS = 10,
    LIST_SECONDS = 30,
    DESTROY_SECONDS = 60,
    MAX_AT_ONCE = 8, /* of strays being destroyed; the next round takes more */
    MAX_ID = 128,
};

struct watch {
    LIST_ENTRY(watch) entry;
    struct node *node;
    char *driver;
    struct event *timer;
    bool asking;
    bool owes;       /* no `list` has answered since the last `destroy` */
    json_t *ends;    /* {ID: the descriptor of reconcile_defer} */
    json_t *leaving; /* {ID: whether it is still being destroyed}, since the last `list` began */
};

static LIST_HEAD(, watch) watches;

static void on_timer(evutil_socket_t fd, short what, void *arg);

static struct watch *watch_of(struct node *node, const char *driver)
{
    struct watch *watch;
    LIST_FOREACH (watch, &watches, entry)
        if (strcmp(watch->driver, driver) == 0)
            return watch;
    watch = xnew(struct watch);
    *watch = (struct watch){
        .node = node, .driver = xstrdup(driver), .ends = json_object(), .leaving = json_object()
    };
    watch->timer = loop_timer(node->loop, on_timer, watch);
    LIST_INSERT_HEAD(&watches, watch, entry);
    return watch;
}

static void look_later(struct watch *watch)
{
    if (!watch->asking && !event_pending(watch->timer, EV_TIMEOUT, NULL))
        event_add(watch->timer, &(struct timeval){ PACE_SECONDS });
}

void reconcile_expect(struct node *node, const char *driver)
{
    look_later(watch_of(node, driver));
}

void reconcile_hasten(struct node *node, const char *driver)
{
    struct watch *watch = watch_of(node, driver);
    if (!watch->asking)
        event_active(watch->timer, EV_TIMEOUT, 0);
}

/* Destroying */

struct razing {
    struct watch *watch;
    char *id;
    json_t *objects;
    int done; /* to close */
};

static void on_destroyed(struct conversation *talk, void *owner, const json_t *result,
                         const struct error *failure)
{
    scoped_free struct razing *razing = owner;
    json_object_set_new(razing->objects, "cleanup",
                        json_pack("{s:b, s:o*}", "clean", !failure, "error",
                                  failure ? json_from_error(failure) : NULL));
    json_object_set(razing->objects, "out_of_memory", json_object_get(result, "out_of_memory"));
    json_object_set_new(razing->watch->leaving, razing->id, json_false());
    razing->watch->owes = true;
    if (failure) {
        fprintf(stderr, "cordond: cannot destroy a place: %s\n", failure->message);
        json_object_del(razing->watch->leaving, razing->id);
        look_later(razing->watch);
    }
    close_fd(&razing->done);
    json_decref(razing->objects);
    free(razing->id);
}

static void raze(evutil_socket_t ended, short what, void *arg)
{
    struct razing *razing = arg;
    close_fd(&ended);
    conversation_ask(razing->watch->node, razing->watch->driver, "destroy",
                     json_pack("{s:s}", "id", razing->id), DESTROY_SECONDS, on_destroyed, razing);
}

void reconcile_defer(struct node *node, const json_t *record, int ended)
{
    json_t *ends = watch_of(node, remote_driver(record))->ends;
    const json_t *had = json_object_get(ends, remote_id(record));
    int earlier = had ? (int)json_integer_value(had) : -1;
    bool stands = earlier >= 0 && poll(&(struct pollfd){ earlier, POLLIN }, 1, 0) == 0;
    close_fd(stands ? &ended : &earlier);
    if (!stands)
        json_object_set_new(ends, remote_id(record), json_integer(ended));
}

int reconcile_destroy(struct node *node, const char *driver, const char *id, json_t *objects)
{
    int ends[2] = { -1, -1 };
    (void)!pipe2(ends, O_CLOEXEC); /* without it, the end is recorded before this is known */
    struct razing *razing = xnew(struct razing);
    *razing = (struct razing){ watch_of(node, driver), xstrdup(id), json_incref(objects), ends[1] };
    json_object_set_new(razing->watch->leaving, id, json_true());
    const json_t *deferred = json_object_get(razing->watch->ends, id);
    int ended = deferred ? (int)json_integer_value(deferred) : -1;
    json_object_del(razing->watch->ends, id);
    if (ended < 0 || event_base_once(node->loop, ended, EV_READ, raze, razing, NULL) < 0)
        raze(ended, 0, razing);
    return ends[0];
}

static void destroy_stray(struct watch *watch, const char *id, const json_t *row)
{
    scoped_free char *title =
        xasprintf("the driver %s had the place %s, with no running sandbox", watch->driver, id);
    scoped_json json_t *note = json_pack("{s:s, s:o, s:b, s:s}", "kind", "finding", "title",
                                         json_escaped(title), "allowed", false, "rule", "orphan");
    token_audit(watch->node, note);
    orphans_destroy(watch->node, watch->driver, id, row);
}

/* Listing */

static bool is_on(const struct box *box, const struct watch *watch)
{
    return remote_id(box->record) && strcmp(remote_driver(box->record), watch->driver) == 0;
}

static const json_t *digests_of(const struct box *box)
{
    return json_object_get(json_object_get(box->record, "objects"), "digests");
}

/* Gives whether any sandbox runs there. Takes theirs out of `places`. */
static bool compare_running(struct watch *watch, json_t *places, bool listed)
{
    bool any = false;
    struct box *box;
    LIST_FOREACH (box, &watch->node->running, entry) {
        if (!is_on(box, watch))
            continue;
        any = true;
        const json_t *row = json_object_get(places, remote_id(box->record));
        const json_t *digest = json_object_get(row, "digest");
        const json_t *plausible = remote_of(box)->plausible;
        if (plausible && json_is_string(digest) && !json_array_holds(plausible, digest) &&
            !json_array_holds(digests_of(box), digest))
            remote_drifted(box, digest);
        if (plausible && listed)
            tether_on_listed(box, row);
        json_object_del(places, remote_id(box->record));
        box->remote->is_heard = true;
        remote_tell(box);
    }
    return any;
}

static void on_listed(struct conversation *talk, void *owner, const json_t *result,
                      const struct error *failure)
{
    struct watch *watch = owner;
    size_t i, strays = 0;
    const char *id;
    json_t *item;
    scoped_json json_t *places = json_object();
    if (!json_is_array(result))
        fprintf(stderr, "cordond: cannot list the places of the driver %s: %s\n", watch->driver,
                failure ? failure->message : "its answer is no array");
    json_array_foreach (result, i, item)
        if (strlen(json_get_string(item, "id") ?: "") - 1 < MAX_ID)
            json_object_set(places, json_get_string(item, "id"), item);
    bool any = compare_running(watch, places, json_is_array(result));
    /* A supervisor ends with its place, and recovery would then find no orphan to record. */
    size_t most = watch->node->orphans_sought ? MAX_AT_ONCE : 0;
    json_object_foreach (places, id, item)
        if (!json_object_get(watch->leaving, id) && strays++ < most)
            destroy_stray(watch, id, item);
    watch->asking = false;
    watch->owes &= !json_is_array(result);
    if (any || watch->owes || strays > most)
        look_later(watch);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct watch *watch = arg;
    struct box *box;
    const char *id;
    void *next;
    json_t *under_way;
    watch->asking = true;
    json_object_foreach_safe(watch->leaving, next, id, under_way) if (json_is_false(under_way))
        json_object_del(watch->leaving, id);
    LIST_FOREACH (box, &watch->node->running, entry) {
        if (!is_on(box, watch) || remote_of(box)->maker)
            continue;
        json_decref(box->remote->plausible);
        box->remote->plausible = json_copy((json_t *)digests_of(box));
    }
    conversation_ask(watch->node, watch->driver, "list", json_object(), LIST_SECONDS, on_listed,
                     watch);
}

void placement_recover(struct node *node)
{
    scoped_strv struct strv names = { 0 };
    scoped_free char *path = path_join(node->dirs.state, STATE_DRIVERS);
    file_list_names(path, &names);
    strv_foreach (name, &names) {
        scoped_json json_t *admission = admission_load(node, name);
        if (admission)
            on_timer(-1, 0, watch_of(node, name));
    }
}
