#include "node/approvals_inbox.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "node/delegate/delegate.h"
#include "node/store.h"
#include "node/web/journal.h"
#include "proxy/approval/asks.h"
#include "proxy/approval/weight.h"

#define KIND "approval"

enum {
    APPROVAL_VERSION = 1,
    MAX_SETTLED = 4096, /* of all sandboxes together */
    MAX_SETTLED_BYTES = 64 << 20,
    MAX_FOLLOWER_BACKLOG = 64 << 20,
};

struct watcher {
    LIST_ENTRY(watcher) entry;
    struct client *client;
    char *id;      /* of the one that it awaits; NULL if it follows */
    char *sandbox; /* or NULL */
    bool settled_too;
};

struct inbox {
    json_t *approvals;
    LIST_HEAD(, watcher) watchers;
};

static const char *const fixed_members[] = { "id",      "kind",   "subject", "rule",   "locked",
                                             "program", "reason", "created", "expires" };
static const char *const changing_members[] = { "state", "asks", "waiting", "settled", "decision" };

static bool is_of(const json_t *approval, const json_t *record)
{
    return json_equal(json_object_get(approval, "sandbox_id"), json_object_get(record, "id"));
}

static void complain(const struct error *err)
{
    fprintf(stderr, "cordond: cannot record an approval: %s\n", err->message);
}

/* No connection would ask for a host that no rule asks about, and no rule can name the rest. */
bool inbox_offers(const json_t *approval, const char *scope)
{
    enum ask_kind kind = ask_kind_of(approval);
    const json_t *subject = json_object_get(approval, "subject");
    if (strcmp(scope, "once") == 0)
        return kind != ASK_NETWORK || json_object_get(approval, "rule");
    bool lasting = kind == ASK_NETWORK || (kind == ASK_TOOL && !json_get_bool(subject, "prompt")) ||
                   (kind == ASK_COMMAND && json_object_get(subject, "program"));
    return lasting && (strcmp(scope, "sandbox") == 0 ||
                       (strcmp(scope, "project") == 0 && !json_get_bool(approval, "locked")));
}

const char *inbox_default_scope(const json_t *approval)
{
    return ask_kind_of(approval) == ASK_NETWORK ? "sandbox" : "once";
}

static json_t *scopes_of(const json_t *approval)
{
    static const char *const all[] = { "once", "sandbox", "project" };
    json_t *scopes = json_array();
    for (size_t i = 0; i < ARRAY_LEN(all); i++)
        if (inbox_offers(approval, all[i]))
            json_array_append_new(scopes, json_string(all[i]));
    return scopes;
}

json_t *inbox_view(const json_t *approval, const struct principal *who)
{
    json_t *view = json_copy((json_t *)approval);
    json_object_del(view, "version");
    json_object_del(view, "run");
    json_object_del(view, "bytes");
    if (who->role == ROLE_AGENT) { /* what a reviewer says of an agent is not for the agent */
        json_object_del(view, "flags");
        json_object_del(view, "escalated");
    }
    scoped_free char *summary = approval_summary(view);
    json_object_set_new(view, "summary", json_string(summary));
    json_object_set_new(view, "detail", approval_detail(view));
    json_object_set_new(view, "scopes", scopes_of(view));
    json_object_set_new(view, "default_scope", json_string(inbox_default_scope(view)));
    return view;
}

bool inbox_shows(const json_t *approval, const struct principal *who)
{
    if (delegate_owns(who, json_get_string(approval, "sandbox") ?: ""))
        return true;
    if (who->inside)
        return json_member_is(approval, "sandbox", who->name);
    const json_t *proposers = json_object_get(approval, "proposers");
    for (size_t i = 0; i < json_array_size(proposers); i++)
        if (strcmp(json_string_value(json_array_get(proposers, i)) ?: "", who->name) == 0)
            return true;
    return who->role != ROLE_AGENT;
}

static void forget_watcher(struct client *client)
{
    struct watcher *watcher = move_ptr(&client->state);
    LIST_REMOVE(watcher, entry);
    free(watcher->id);
    free(watcher->sandbox);
    free(watcher);
}

static struct watcher *watch(struct client *client)
{
    struct watcher *watcher = xnew(struct watcher);
    watcher->client = client;
    LIST_INSERT_HEAD(&client->node->inbox->watchers, watcher, entry);
    client->state = watcher;
    client->forget = forget_watcher;
    return watcher;
}

void inbox_await(struct client *client, const json_t *approval)
{
    watch(client)->id = xstrdup(json_get_string(approval, "id"));
}

void inbox_follow(struct client *client, const char *sandbox, bool settled_too)
{
    struct watcher *watcher = watch(client);
    watcher->sandbox = sandbox ? xstrdup(sandbox) : NULL;
    watcher->settled_too = settled_too;
}

void inbox_send(struct client *client, const json_t *approval)
{
    scoped_json json_t *view = inbox_view(approval, &client->who);
    scoped_buf struct buf line = { 0 };
    json_write(&line, view);
    buf_add_text(&line, "\n");
    client_send(client, buf_view(&line));
}

static void tell(const struct watcher *watcher, const json_t *approval)
{
    struct client *client = watcher->client;
    bool pending = approval_is(approval, "pending");
    if (watcher->id) {
        if (pending || strcmp(watcher->id, json_get_string(approval, "id")) != 0)
            return;
        scoped_json json_t *view = inbox_view(approval, &client->who);
        client_reply(client, view);
    } else if (client->wire.out.len > MAX_FOLLOWER_BACKLOG) {
        client_free(client);
    } else if ((pending || watcher->settled_too) && inbox_shows(approval, &client->who) &&
               (!watcher->sandbox ||
                strcmp(watcher->sandbox, json_get_string(approval, "sandbox")) == 0)) {
        inbox_send(client, approval);
    }
}

static bool update(struct node *node, const json_t *approval, const char *event, struct error *err)
{
    scoped_json json_t *entry = journal_of_approval(approval, event);
    bool stored =
        store_put_noted(node->store, KIND, json_get_string(approval, "id"), approval, entry, err);
    if (stored)
        journal_announce(entry);
    for (struct watcher *watcher = LIST_FIRST(&node->inbox->watchers), *next; watcher;
         watcher = next) {
        next = LIST_NEXT(watcher, entry);
        tell(watcher, approval);
    }
    return stored;
}

bool inbox_update(struct node *node, const json_t *approval, struct error *err)
{
    return update(node, approval, APPROVAL_CHANGED, err);
}

/* One that cannot be stored is shown all the same: its supervisor would tell the next node. */
static void publish(struct node *node, const json_t *approval, bool was_settled)
{
    struct error err;
    const char *event = was_settled                        ? APPROVAL_CHANGED
                        : approval_is(approval, "pending") ? APPROVAL_RAISED
                                                           : APPROVAL_SETTLED;
    if (!update(node, approval, event, &err))
        complain(&err);
}

static void conclude(struct node *node, json_t *approval, const char *state)
{
    bool was_settled = !approval_is(approval, "pending");
    json_object_set_new(approval, "state", json_string(state));
    json_object_set_new(approval, "waiting", json_integer(0));
    json_object_set_new(approval, "settled", json_integer(clock_ms(CLOCK_REALTIME)));
    publish(node, approval, was_settled);
}

static void drop(struct node *node, const char *id)
{
    struct error err;
    if (!store_put(node->store, KIND, id, NULL, &err))
        complain(&err);
    json_object_del(node->inbox->approvals, id);
}

/* Keeps the newest settled ones: of one sandbox, or with NULL of all. */
static void prune(struct node *node, const json_t *record, json_int_t count, json_int_t bytes)
{
    const char *id;
    json_t *approval;
    void *next;
    json_object_foreach (node->inbox->approvals, id, approval) {
        if (approval_is(approval, "pending") || (record && !is_of(approval, record)))
            continue;
        count--;
        bytes -= json_get_integer(approval, "bytes");
    }
    json_object_foreach_safe(node->inbox->approvals, next, id, approval)
    {
        if (count >= 0 && bytes >= 0)
            break;
        if (approval_is(approval, "pending") || (record && !is_of(approval, record)))
            continue;
        count++;
        bytes += json_get_integer(approval, "bytes");
        drop(node, id);
    }
}

static bool is_live(const struct node *node, const json_t *approval)
{
    const struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (is_of(approval, box->record))
            return json_get_integer(approval, "run") == json_get_integer(box->record, "started");
    return false;
}

static int by_creation(const void *a, const void *b)
{
    json_int_t first = json_get_integer(*(json_t *const *)a, "created");
    json_int_t second = json_get_integer(*(json_t *const *)b, "created");
    return (first > second) - (first < second);
}

const json_t *inbox_all(struct node *node, struct error *err)
{
    if (node->inbox)
        return node->inbox->approvals;
    scoped_json json_t *stored = store_list(node->store, KIND, err);
    if (!stored)
        return NULL;
    size_t count = json_array_size(stored);
    scoped_free json_t **sorted = xcalloc(count + 1, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(stored, i);
    qsort(sorted, count, sizeof(json_t *), by_creation);

    node->inbox = xnew(struct inbox);
    node->inbox->approvals = json_object();
    for (size_t i = 0; i < count; i++) {
        if (!json_get_string(sorted[i], "id") || !json_get_string(sorted[i], "sandbox"))
            continue;
        json_object_set(node->inbox->approvals, json_get_string(sorted[i], "id"), sorted[i]);
        if (approval_is(sorted[i], "pending") && !is_live(node, sorted[i]))
            conclude(node, sorted[i], "cancelled");
    }
    return node->inbox->approvals;
}

void inbox_fail_unknown(const char *id, struct error *err)
{
    error_set(err, "not_found", "there is no approval '%.64s'", id);
    error_set_hint(err, "`cordon approvals` lists them; give the whole id");
}

json_t *inbox_find(struct node *node, const char *id, struct error *err)
{
    const json_t *all = inbox_all(node, err);
    json_t *approval = json_object_get(all, id);
    if (all && !approval)
        inbox_fail_unknown(id, err);
    return approval;
}

static void copy_members(json_t *to, const json_t *from, const char *const *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (json_object_get(from, members[i]))
            json_object_set(to, members[i], json_object_get(from, members[i]));
}

static size_t count_pending(const struct inbox *inbox, const json_t *record)
{
    size_t count = 0;
    const char *id;
    json_t *approval;
    json_object_foreach (inbox->approvals, id, approval)
        count += approval_is(approval, "pending") && is_of(approval, record);
    return count;
}

/* A supervisor reads hostile bytes, so its limits are checked again. */
static json_t *admit(const struct box *box, const char *id, const json_t *said)
{
    const json_t *subject = json_object_get(said, "subject");
    size_t bytes = weigh_json(said);
    if (strlen(id) != APPROVAL_ID_LEN || id[strspn(id, "0123456789abcdef")] ||
        ask_kind_of(said) == ASK_KINDS || !json_is_object(subject) ||
        bytes > 2 * (size_t)ASKS_MAX_SUBJECT ||
        (approval_is(said, "pending") &&
         count_pending(box->node->inbox, box->record) >= ASKS_MAX_PENDING))
        return NULL;
    json_t *approval = json_object();
    copy_members(approval, said, fixed_members, ARRAY_LEN(fixed_members));
    json_object_update_new(approval, json_pack("{s:O, s:O, s:I, s:I, s:i}", "sandbox",
                                               json_object_get(box->record, "name"), "sandbox_id",
                                               json_object_get(box->record, "id"), "run",
                                               json_get_integer(box->record, "started"), "bytes",
                                               (json_int_t)bytes, "version", APPROVAL_VERSION));
    json_object_set_new(box->node->inbox->approvals, id, approval);
    return approval;
}

void inbox_hear(struct box *box, const json_t *said)
{
    struct error err;
    struct node *node = box->node;
    const char *id = json_get_string(said, "id");
    if (!inbox_all(node, &err)) {
        complain(&err);
        return;
    }
    if (!id || !json_get_string(said, "state"))
        return;
    json_t *known = json_object_get(node->inbox->approvals, id);
    json_t *approval = known ?: admit(box, id, said);
    bool pending = approval_is(said, "pending");
    if (!approval || !is_of(approval, box->record) ||
        (known && pending && !approval_is(known, "pending")) ||
        (approval_is(known, "approved") && !approval_is(said, "approved")))
        return;
    bool news =
        !approval_is(approval, json_get_string(said, "state")) ||
        (json_object_get(said, "decision") &&
         !json_equal(json_object_get(said, "decision"), json_object_get(known, "decision")));
    bool was_settled = known && !approval_is(known, "pending");
    copy_members(approval, said, changing_members, ARRAY_LEN(changing_members));
    if (!news)
        return;
    publish(node, approval, was_settled);
    if (pending) {
        notify_user(node, approval);
    } else {
        prune(node, box->record, ASKS_MAX_SETTLED, 2 * (json_int_t)ASKS_MAX_BYTES);
        prune(node, NULL, MAX_SETTLED, MAX_SETTLED_BYTES);
    }
}

void inbox_grant(struct node *node, json_t *approval, json_t *decision)
{
    if (json_object_get(node->inbox->approvals, json_get_string(approval, "id")) != approval ||
        json_equal(json_object_get(approval, "decision"), decision))
        return;
    json_object_set(approval, "decision", decision);
    conclude(node, approval, "approved");
}

void inbox_close(struct node *node, const json_t *record)
{
    const char *id;
    json_t *approval;
    if (node->inbox)
        json_object_foreach (node->inbox->approvals, id, approval)
            if (approval_is(approval, "pending") && is_of(approval, record))
                conclude(node, approval, "cancelled");
}

void inbox_remove(struct node *node, const json_t *record)
{
    struct error err;
    if (inbox_all(node, &err))
        prune(node, record, 0, 0);
    else
        complain(&err);
}
