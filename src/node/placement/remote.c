#include "node/placement/remote.h"

#include "base/alloc.h"
#include "base/text.h"
#include "driver/overlay.h"
#include "node/kept.h"
#include "node/placement/consult.h"
#include "node/placement/tether.h"
#include "node/review/routes.h"

enum {
    TELL_SECONDS = 10,
    USAGE_SECONDS = 3,
    DESTROY_MS = 75000, /* a little more than the conversation has */
};

struct remote *remote_of(struct box *box)
{
    if (!box->remote) {
        box->remote = xnew(struct remote);
        reconcile_expect(box->node, remote_driver(box->record));
    }
    return box->remote;
}

static void forget(struct box *box)
{
    if (!box->remote)
        return;
    tether_forget(box);
    scoped_free struct remote *remote = move_ptr(&box->remote);
    opening_disown(remote->maker);
    conversation_abandon(remote->telling);
    link_free(remote->bridge);
    json_decref(remote->told);
    json_decref(remote->plausible);
    json_decref(remote->usage);
}

/* The policy. Its supervisor enforces each revision whatever the driver does, so none waits for the
 * driver, and one that fails is told again. */

json_t *remote_status(const json_t *record)
{
    json_t *status = json_copy(json_object_get(record, "policy"));
    json_object_del(status, "file");
    return status;
}

/* A node can die between storing a revision and telling it, so the next one must know both. */
static void expect(json_t *record)
{
    json_array_append_new(json_object_get(json_object_get(record, "objects"), "digests"),
                          json_string(record_digest(record)));
}

void remote_drifted(struct box *box, const json_t *digest)
{
    struct error err;
    scoped_free char *shown = text_escaped(json_string_value(digest) ?: "none");
    scoped_free char *how =
        xasprintf("the driver %s reports the policy %.100s", remote_driver(box->record), shown);
    kept_drifted(&err, box->record, how);
    box_condemn(box, "drift", &err);
}

bool remote_hear(struct box *box, const json_t *status, const json_t *digest)
{
    if (!json_equal(digest, json_object_get(status, "digest"))) {
        remote_drifted(box, digest);
        return false;
    }
    json_t *place = json_object_get(box->record, "place");
    json_object_update(place, (json_t *)status);
    json_object_del(place, "error");
    if (strcmp(json_string_value(digest), record_digest(box->record)) == 0)
        json_object_set_new(json_object_get(box->record, "objects"), "digests",
                            json_pack("[O]", digest));
    return true;
}

static void on_told(struct conversation *talk, void *owner, const json_t *result,
                    const struct error *failure)
{
    struct box *box = owner;
    struct remote *remote = box->remote;
    struct error nonsense;
    const json_t *digest = json_object_get(result, "digest");
    remote->telling = NULL;
    if (result && !json_is_string(digest)) {
        conversation_nonsense(&nonsense, remote_driver(box->record),
                              "answered `network_policy` with no digest");
        failure = &nonsense;
    }
    if (failure) {
        json_decref(move_ptr(&remote->told));
        json_object_set_new(json_object_get(box->record, "place"), "error",
                            json_from_error(failure));
    } else if (remote_hear(box, remote->told, digest)) {
        remote_tell(box);
    }
}

void remote_tell(struct box *box)
{
    struct error unheard; /* drift in the file is found by those who watch it */
    struct remote *remote = remote_of(box);
    scoped_buf struct buf text = { 0 };
    scoped_json json_t *status = remote_status(box->record);
    if (!remote->is_heard || remote->maker || remote->telling || box->verdict ||
        json_equal(status, remote->told) || !kept_read(box->node, box->record, &text, &unheard))
        return;
    json_t *params = json_pack("{s:s, s:s}", "id", remote_id(box->record), "policy", text.data);
    json_object_update(params, status);
    json_decref(remote->told);
    remote->told = move_ptr(&status);
    remote->telling = conversation_ask(box->node, remote_driver(box->record), "network_policy",
                                       params, TELL_SECONDS, on_told, box);
}

/* Usage */

static json_t *numbers_of(const json_t *said)
{
    static const char *const members[] = { "cpu_ms", "memory_bytes", "processes", "threads" };
    json_t *usage = json_is_object(said) ? json_object() : NULL;
    for (size_t i = 0; usage && i < ARRAY_LEN(members); i++) {
        json_t *value = json_object_get(said, members[i]);
        json_object_set(usage, members[i], json_is_integer(value) ? value : json_null());
    }
    return usage;
}

static bool is_wanted(const struct box *box, const char *name)
{
    return box->remote && (!name || strcasecmp(json_get_string(box->record, "name"), name) == 0);
}

/* A driver that cannot say leaves the usage unknown, and is no reason to withhold the rest. */
bool placement_measure(struct node *node, const char *name, struct error *err)
{
    struct box *box;
    scoped_json json_t *ids = json_object();
    LIST_FOREACH (box, &node->running, entry) {
        const char *driver = remote_driver(box->record);
        if (is_wanted(box, name) && !json_object_get(ids, driver))
            json_object_set_new(ids, driver, json_array());
        if (is_wanted(box, name))
            json_array_append_new(json_object_get(ids, driver),
                                  json_string(remote_id(box->record)));
    }
    bool pending = false;
    LIST_FOREACH (box, &node->running, entry) {
        if (!is_wanted(box, name))
            continue;
        struct error why;
        const char *driver = remote_driver(box->record);
        const json_t *all =
            consult(node, driver, "usage", json_pack("{s:O}", "ids", json_object_get(ids, driver)),
                    USAGE_SECONDS, &why);
        json_decref(box->remote->usage);
        box->remote->usage = numbers_of(json_object_get(all, remote_id(box->record)));
        if (!all && consult_is_pending(&why)) {
            *err = why;
            pending = true;
        }
    }
    return !pending;
}

static void usage(struct node *node, json_t *records)
{
    size_t i;
    json_t *record;
    const struct box *box;
    scoped_json json_t *measured = json_object();
    LIST_FOREACH (box, &node->running, entry)
        if (box->remote)
            json_object_set(measured, remote_id(box->record), box->remote->usage);
    json_array_foreach (records, i, record)
        json_object_set(record, "usage",
                        json_object_get(measured, remote_id(record)) ?: json_null());
}

/* The end */

/* A place ends with its stream, and so with its supervisor. `destroy` is what makes sure. */
static bool end(struct node *node, const json_t *record)
{
    return true;
}

/* A node that did not start the sandbox has only its porter to wait for. */
static int destroy(struct node *node, json_t *record)
{
    scoped_free char *store = box_files_path(node, json_get_string(record, "id"), BOX_REVIEW);
    reconcile_defer(node, record, overlay_watch_delivery(store));
    return reconcile_destroy(node, remote_driver(record), remote_id(record) ?: "",
                             json_object_get(record, "objects"));
}

static json_t *remains(const struct node *node, const json_t *record)
{
    json_t *cleanup = json_pack("{s:n, s:n, s:n, s:n}", "clean", "processes", "mounts", "cgroups");
    json_object_update(cleanup, json_object_get(json_object_get(record, "objects"), "cleanup"));
    return cleanup;
}

const struct contract remote_contract = {
    .admit = opening_admit,
    .create = opening_create,
    .describe = opening_describe,
    .watch = opening_watch,
    .conclude = opening_conclude,
    .expect = expect,
    .network_policy = remote_tell,
    .forget = forget,
    .usage = usage,
    .kill = end,
    .destroy = destroy,
    .destroy_ms = DESTROY_MS,
    .destroy_turns = true,
    .remains = remains,
};
