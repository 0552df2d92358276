/* A ward is stored before its sandbox is, and dropped after, as
 *
 *     {version, name, owner, run, root, depth, courier}
 *
 * `owner` is a principal's name, until that has gone. `run` is when a parent was started, which
 * tells it from a namesake. `root` is the first delegate in the line, against which all count.
 *
 * Nothing here acts on an event. Each ward is compared with its owner as both are now, so a new
 * node does what the last one missed. */
#include "node/delegate/wards.h"

#include <stdio.h>

#include "base/loop.h"
#include "base/text.h"
#include "node/delegate/delegate.h"
#include "node/delegate/derive.h"
#include "node/delegate/sessions.h"
#include "node/hold.h"
#include "node/identity.h"
#include "node/removal.h"
#include "node/review/routes.h"
#include "node/store.h"

#define KIND "ward"
#define OWNER_IS_HELD "its owner is held"

enum {
    WARD_VERSION = 1,
    MAX_OF_SESSION = 32,
    MAX_OF_SANDBOX = 8,
    MAX_DEPTH = 3,
};

static struct {
    struct node *node;
    json_t *by_name;
    struct event *turn;
} wards;

static bool is_session(const char *owner)
{
    return text_after(owner, SESSION_PREFIX);
}

bool delegate_owns(const struct principal *who, const char *sandbox)
{
    return delegate_is(who) &&
           json_member_is(json_object_get(wards.by_name, sandbox), "owner", who->name);
}

bool delegate_is_child(const json_t *record)
{
    const char *owner = json_get_string(record, "owner");
    return owner && !is_session(owner);
}

bool ward_is_courier(const char *name)
{
    return json_get_bool(json_object_get(wards.by_name, name), "courier");
}

void wards_list(const struct principal *who, struct strv *ret)
{
    const char *name;
    const json_t *ward;
    json_object_foreach (wards.by_name, name, ward)
        if (json_member_is(ward, "owner", who->name) && !ward_is_courier(name))
            strv_add(ret, name);
}

static bool keep(json_t *ward, struct error *err)
{
    const char *name = json_get_string(ward, "name");
    return store_put(wards.node->store, KIND, name, ward, err) &&
           json_object_set(wards.by_name, name, ward) == 0;
}

static bool drop(const char *name, struct error *err)
{
    return store_put(wards.node->store, KIND, name, NULL, err) &&
           json_object_del(wards.by_name, name) == 0;
}

/* *ret is NULL if it was removed, whether or not a person's sandbox has the name now. */
static bool load_record(const char *name, json_t **ret, struct error *err)
{
    if (!record_load(wards.node, name, ret, err))
        return false;
    if (!json_object_get(*ret, "owner"))
        json_decref(move_ptr(ret));
    return true;
}

/* Making one */

static const char *root_of(const struct principal *who)
{
    return json_get_string(json_object_get(wards.by_name, who->name), "root") ?: who->name;
}

static json_int_t depth_below(const struct principal *who)
{
    return json_get_integer(json_object_get(wards.by_name, who->name), "depth") + 1;
}

bool wards_check_room(const struct principal *who, struct error *err)
{
    if (depth_below(who) > MAX_DEPTH) {
        error_set(err, "delegation_limit", "sandboxes may be nested %d deep", MAX_DEPTH);
        return fail_hint(err, "run the command in this sandbox");
    }
    const char *name, *root = root_of(who);
    const json_t *ward;
    int count = 0, most = is_session(root) ? MAX_OF_SESSION : MAX_OF_SANDBOX;
    scoped_json json_t *all = json_copy(wards.by_name);
    json_object_foreach (all, name, ward) {
        scoped_json json_t *record = NULL;
        if (json_member_is(ward, "root", root) &&
            (!load_record(name, &record, err) || (!record && !drop(name, err))))
            return false;
        count += record != NULL;
    }
    if (count < most)
        return true;
    error_set(err, "delegation_limit", "%s may have %d sandboxes, with those that they make", root,
              most);
    return fail_hint(err, "remove one; a stopped one counts too");
}

/* A `*` in a caller's pattern stays within one segment, and so stops short of this identity. */
bool delegate_adopt(const struct client *client, const json_t *request, const json_t *settings,
                    json_t *record, struct error *err)
{
    const struct principal *who = &client->who;
    const char *name = json_get_string(record, "name");
    scoped_free char *path = xasprintf("mcp/%s", name), *identity = identity_of(settings, path);
    json_object_set_new(record, "identity", json_string(identity));
    json_object_set_new(record, "owner", json_string(who->name));
    const struct box *parent = who->inside ? box_find(client->node, who->name) : NULL;
    scoped_json json_t *ward = json_pack(
        "{s:i, s:s, s:s, s:I, s:s, s:I, s:b}", "version", WARD_VERSION, "name", name, "owner",
        who->name, "run", parent ? json_get_integer(parent->record, "started") : 0, "root",
        root_of(who), "depth", depth_below(who), "courier", json_get_bool(request, "courier"));
    return keep(ward, err);
}

/* Keeping in step */

static const json_t *own_hold(const json_t *record)
{
    const json_t *hold = json_object_get(record, "hold");
    return json_member_is(hold, "scope", "sandbox") ? hold : NULL;
}

bool delegate_is_held_for_owner(const json_t *record)
{
    return json_member_is(own_hold(record), "reason", OWNER_IS_HELD);
}

static bool follow_hold(struct box *child, const struct box *parent, struct error *err)
{
    bool held = own_hold(parent->record);
    if (held ? own_hold(child->record) != NULL : !delegate_is_held_for_owner(child->record))
        return true;
    scoped_json json_t *why =
        json_pack("{s:s+, s:s}", "actor", "sandbox:", json_get_string(parent->record, "name"),
                  "reason", OWNER_IS_HELD);
    return hold_sandbox(wards.node, child->record, child, held, why, err);
}

/* "follows" is not stored: a new node compares the two policies once. */
static bool follow_policy(json_t *ward, struct box *child, const struct box *parent,
                          struct error *err)
{
    const json_t *refusal = json_object_get(json_object_get(child->record, "enforced"), "error");
    if (refusal) {
        json_to_error(refusal, err);
        return false;
    }
    if (json_member_is(ward, "follows", record_digest(parent->record)) || !box_is_in_sync(parent) ||
        !box_is_in_sync(child))
        return true;
    json_object_set_new(ward, "follows", json_string(record_digest(parent->record)));
    return derive_follow(child, parent, err);
}

/* A child that cannot follow its parent must not go on with more than that has. */
static void follow(json_t *ward, const struct box *parent)
{
    struct error why;
    struct box *child = box_find(wards.node, json_get_string(ward, "name"));
    if (child && child->recipe && !child->verdict && delegate_is_child(child->record) &&
        (!follow_hold(child, parent, &why) || !follow_policy(ward, child, parent, &why)))
        box_condemn(child, "stopped", &why);
}

static bool is_there(const char *delegate)
{
    return is_session(delegate) ? session_exists(delegate) : box_find(wards.node, delegate) != NULL;
}

/* What a person has held, or has yet to review, is left for that person. It counts against its root
 * for as long as that lasts. */
static bool abandon(json_t *ward, struct error *err)
{
    struct error waiting;
    const char *name = json_get_string(ward, "name");
    struct box *box = box_find(wards.node, name);
    bool is_news = json_object_del(ward, "owner") == 0;
    scoped_json json_t *record = NULL;
    if (!load_record(name, &record, err))
        return false;
    if (!record)
        return drop(name, err);
    bool held = own_hold(record) && !delegate_is_held_for_owner(record);
    if (box && !held)
        box_stop(box, "stopped", 0);
    bool ended = !box && json_is_object(json_object_get(record, "end"));
    if (ended && !held && review_check_empty(wards.node, record, &waiting))
        return removal_run(wards.node, record, err) && drop(name, err);
    if (ended && !is_there(json_get_string(ward, "root") ?: ""))
        return drop(name, err);
    return !is_news || keep(ward, err);
}

static bool tend(json_t *ward, struct error *err)
{
    const char *owner = json_get_string(ward, "owner");
    if (!owner || is_session(owner))
        return (owner && session_exists(owner)) || abandon(ward, err);
    const struct box *parent = box_find(wards.node, owner);
    if (!parent || !parent->recipe || parent->verdict ||
        json_get_integer(parent->record, "started") != json_get_integer(ward, "run"))
        return abandon(ward, err);
    follow(ward, parent);
    return true;
}

static void on_turn(evutil_socket_t fd, short what, void *arg)
{
    struct error err;
    const char *name;
    json_t *ward;
    scoped_json json_t *all = json_copy(wards.by_name);
    json_object_foreach (all, name, ward)
        if (!tend(ward, &err))
            fprintf(stderr, "cordond: cannot clean up %s: %s\n", name, err.message);
}

void wards_stir(void)
{
    event_active(wards.turn, EV_TIMEOUT, 0);
}

void delegate_stir(const json_t *record)
{
    const char *key, *name = json_get_string(record, "name");
    const json_t *ward;
    json_object_foreach (wards.by_name, key, ward)
        if (strcmp(key, name) == 0 || json_member_is(ward, "owner", name) ||
            json_member_is(ward, "root", name))
            wards_stir();
}

bool delegate_recover(struct node *node, struct error *err)
{
    size_t i;
    json_t *ward;
    scoped_json json_t *all = store_list(node->store, KIND, err);
    if (!all || !sessions_recover(node, err))
        return false;
    wards.node = node;
    wards.by_name = json_object();
    wards.turn = loop_timer(node->loop, on_turn, NULL);
    json_array_foreach (all, i, ward) {
        if (json_get_integer(ward, "version") != WARD_VERSION)
            json_object_del(ward, "owner");
        json_object_set(wards.by_name, json_get_string(ward, "name"), ward);
    }
    wards_stir();
    return true;
}
