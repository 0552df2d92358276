#include "node/web/events.h"

#include <sys/param.h>

#include "base/loop.h"
#include "node/approvals_inbox.h"
#include "node/store.h"
#include "node/web/journal.h"
#include "node/web/query.h"
#include "node/web/trail.h"

enum {
    MAX_BACKLOG = 256 << 10, /* and one event */
    STEPS_PER_TURN = 64,     /* entries or logs read, before others get their turn */
    LAUNCH_QUIET_MS = 5,     /* a short command has the cores to itself for this long */
    AGENT_PAUSE_MS = 20,     /* between its turns, so that a model cannot keep the node busy */
    AUDIT_POLL_MS = 100,
    HEARTBEAT_MS = 15000,
    WHOLE = -1,
};

/* An event's id is these numbers. The time tells an entry from one with the same number in another
 * database, or in this one before a power cut. */
struct mark {
    json_int_t number, time;
    json_int_t audited; /* how many of the entry's audit events lie behind; or WHOLE */
};

struct follower {
    LIST_ENTRY(follower) entry;
    struct client *client;
    struct mark mark;
    char *sandboxes; /* NULL for all */
    json_t *own_id;  /* if it is a sandbox */
    bool audit;
    int steps; /* left in this turn */
    struct event *wake, *heartbeat;
};

static LIST_HEAD(, follower) followers;
static struct event *audit_poll;

/* Writing, by the HTML standard's 9.2.5. `members` is JSON without its opening brace. */

static void send_text(struct follower *follower, const char *type, const char *members)
{
    const struct mark *at = &follower->mark;
    scoped_free char *id = at->audited == WHOLE
                               ? xasprintf("%lld-%lld", at->number, at->time)
                               : xasprintf("%lld-%lld-%lld", at->number, at->time, at->audited);
    scoped_buf struct buf text = { 0 };
    buf_printf(&text, "id: %s\nevent: %s\ndata: {\"id\":\"%s\",%s\n\n", id, type, id, members);
    client_send(follower->client, buf_view(&text));
}

/* Takes over `event`. */
static void send_event(struct follower *follower, json_t *event)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, event);
    send_text(follower, json_get_string(event, "type"), text.data + 1);
    json_decref(event);
}

static void send_gap(struct follower *follower, const char *sandbox, const char *message)
{
    send_event(follower, json_pack("{s:s, s:s*, s:s}", "type", "gap", "sandbox", sandbox, "message",
                                   message));
}

static bool may_go_on(const struct follower *follower)
{
    return follower->steps > 0 && follower->client->wire.out.len < MAX_BACKLOG;
}

/* Audit events */

struct range {
    struct follower *follower;
    const char *name;
    char *members;    /* that its events share */
    json_int_t after; /* the last that is dealt with */
    json_int_t last;
};

static void advance(struct range *range, json_int_t to)
{
    range->follower->mark.audited += to - range->after;
    range->after = to;
}

static void skip_lost(struct range *range, json_int_t to)
{
    if (to <= range->after)
        return;
    advance(range, to);
    send_gap(range->follower, range->name, "some of its audit events are no longer in its log");
}

static bool send_audited(const struct trail_event *event, void *arg)
{
    struct range *range = arg;
    skip_lost(range, MIN(event->sequence - 1, range->last));
    if (event->sequence > range->last)
        return false;
    advance(range, event->sequence);
    scoped_free char *members = xasprintf("\"type\":\"audit\",\"time\":%lld,%s,\"event\":%s}",
                                          event->time, range->members, event->json);
    send_text(range->follower, "audit", members);
    return range->after < range->last && may_go_on(range->follower);
}

/* Whether it got to the end. */
static bool send_range(struct follower *follower, const json_t *log, json_int_t after)
{
    struct range range = { follower, json_get_string(log, "name") ?: "", NULL, after,
                           json_get_integer(log, "last") };
    if (!query_admits(follower->sandboxes, range.name)) {
        advance(&range, range.last);
        return true;
    }
    if (!may_go_on(follower))
        return false;
    scoped_free char *members = range.members = trail_members(log);
    trail_read(follower->client->node, log, after, send_audited, &range);
    if (may_go_on(follower))
        skip_lost(&range, range.last);
    follower->steps--;
    return range.after == range.last;
}

static bool send_logs(struct follower *follower, const json_t *logs)
{
    size_t i;
    const json_t *log;
    json_int_t before = 0;
    json_array_foreach (logs, i, log) {
        json_int_t after = json_get_integer(log, "after");
        json_int_t count = json_get_integer(log, "last") - after;
        json_int_t behind = follower->mark.audited - before;
        if (behind < count && !send_range(follower, log, after + behind))
            return false;
        before += count;
    }
    return true;
}

static void on_audit_poll(evutil_socket_t fd, short what, void *node)
{
    const struct follower *follower;
    LIST_FOREACH (follower, &followers, entry)
        if (follower->audit) {
            journal_note_logs(node);
            loop_after(audit_poll, AUDIT_POLL_MS);
            return;
        }
}

/* Entries */

static bool may_see(const struct follower *follower, const json_t *entry, const json_t *approval)
{
    const struct principal *who = &follower->client->who;
    if (who->role != ROLE_AGENT)
        return true;
    /* A change would give a reviewer's flag away, and a proposal has no proposer when raised. */
    const char *type = json_get_string(entry, "type");
    if (who->inside)
        return strcmp(type, APPROVAL_CHANGED) != 0 &&
               json_equal(json_object_get(entry, "sandbox_id"), follower->own_id);
    return strcmp(type, APPROVAL_SETTLED) == 0 && approval && inbox_shows(approval, who);
}

static void send_entry(struct follower *follower, json_t *entry)
{
    struct error gone;
    const char *id = json_get_string(entry, "approval_id");
    const json_t *approval = id ? inbox_find(follower->client->node, id, &gone) : NULL;
    if (!json_get_string(entry, "type") || !may_see(follower, entry, approval) ||
        !query_admits(follower->sandboxes, json_get_string(entry, "sandbox") ?: ""))
        return;
    json_object_del(entry, "logs");
    if (approval)
        json_object_set_new(entry, "approval", inbox_view(approval, &follower->client->who));
    send_event(follower, json_incref(entry));
}

/* The first entry from `number` on, or with WHOLE the last; JSON's null if there is none. */
static json_t *load(struct node *node, json_int_t number, struct mark *ret, struct error *err)
{
    scoped_free char *key = number == WHOLE ? NULL : xasprintf("%lld", number);
    scoped_json json_t *found = store_find(node->store, STORE_ENTRY, key, err);
    const json_t *row = json_array_get(found, 0);
    json_t *entry = json_array_get(row, 1);
    *ret = (struct mark){ json_integer_value(json_array_get(row, 0)),
                          json_get_integer(entry, "time"), WHOLE };
    return found ? json_incref(entry) ?: json_null() : NULL;
}

static void send_more(struct client *client)
{
    struct follower *follower = client->state;
    struct mark *at = &follower->mark, next;
    for (follower->steps = STEPS_PER_TURN; may_go_on(follower); follower->steps--) {
        struct error unheard; /* the client will come back, and be told */
        json_int_t wanted = at->number + (at->audited == WHOLE);
        scoped_json json_t *entry = load(client->node, wanted, &next, &unheard);
        if (!entry)
            client_free(client);
        if (!entry || json_is_null(entry))
            return;
        if (next.number != wanted) {
            *at = (struct mark){ next.number - 1, 0, WHOLE };
            send_gap(follower, NULL, "the node no longer has the events that came next");
            continue;
        }
        *at = (struct mark){ next.number, next.time, MAX(at->audited, 0) };
        if (follower->audit && !send_logs(follower, json_object_get(entry, "logs")))
            continue;
        at->audited = WHOLE;
        send_entry(follower, entry);
    }
    if (client->wire.out.len == 0)
        loop_after(follower->wake, client->who.role == ROLE_AGENT ? AGENT_PAUSE_MS : 0);
}

static void on_wake(evutil_socket_t fd, short what, void *client)
{
    send_more(client);
}

static void on_heartbeat(evutil_socket_t fd, short what, void *arg)
{
    struct client *client = arg;
    if (client->wire.out.len == 0)
        client_send(client, (struct cursor)CURSOR_OF(": \n\n"));
}

size_t events_followers(void)
{
    size_t count = 0;
    const struct follower *follower;
    LIST_FOREACH (follower, &followers, entry)
        count++;
    return count;
}

void events_stir(const json_t *entry)
{
    struct follower *follower;
    LIST_FOREACH (follower, &followers, entry)
        if (!evtimer_pending(follower->wake, NULL))
            loop_after(follower->wake, json_object_get(entry, "receipt") ? LAUNCH_QUIET_MS : 0);
}

/* Beginning */

static void forget(struct client *client)
{
    struct follower *follower = move_ptr(&client->state);
    LIST_REMOVE(follower, entry);
    event_free(follower->wake);
    event_free(follower->heartbeat);
    json_decref(follower->own_id);
    free(follower->sandboxes);
    free(follower);
}

/* An earlier sandbox of the same name is another. */
static json_t *own_id(const struct client *client)
{
    const struct box *box;
    LIST_FOREACH (box, &client->node->running, entry)
        if (client->who.inside &&
            strcmp(json_get_string(box->record, "name"), client->who.name) == 0)
            return json_object_get(box->record, "id");
    return NULL;
}

/* *ret is the present, unless `id` is of this journal. One that is only too old shows later. */
static bool find_mark(struct node *node, const char *id, struct mark *ret, bool *ret_foreign,
                      struct error *err)
{
    json_int_t given[3] = { 0, 0, WHOLE };
    scoped_json json_t *last = load(node, WHOLE, ret, err);
    if (!last || !id)
        return last != NULL;
    if (!query_numbers(id, given, ARRAY_LEN(given)))
        return query_refuse(err, "after", "give an event's id, or 0 for all that the node has");
    struct mark found;
    scoped_json json_t *entry = load(node, given[0], &found, err);
    *ret_foreign = given[0] > ret->number || (found.number == given[0] && found.time != given[1]);
    if (!*ret_foreign)
        *ret = (struct mark){ given[0], given[1], given[2] };
    return entry != NULL;
}

bool events_follow(const struct call *call, struct error *err)
{
    struct client *client = call->client;
    struct node *node = call->node;
    scoped_free char *after = query_get(call, "after");
    bool audit = call_says(call, "audit");
    if (!query_check(call, "after,sandbox,audit", err))
        return false;
    if (audit && client->who.role == ROLE_AGENT) {
        error_set(err, "forbidden", "the role agent may not read audit logs");
        return fail_hint(err, "leave out `audit`");
    }
    if (!inbox_all(node, err))
        return false;
    if (audit)
        journal_note_logs(node);
    struct mark mark;
    bool foreign = false;
    if (!find_mark(node, client->last_event ?: after, &mark, &foreign, err))
        return false;

    struct follower *follower = xnew(struct follower);
    *follower = (struct follower){
        .client = client,
        .mark = mark,
        .sandboxes = query_get(call, "sandbox"),
        .own_id = json_incref(own_id(client)),
        .audit = audit,
        .wake = loop_timer(node->loop, on_wake, client),
        .heartbeat = loop_event(node->loop, -1, EV_PERSIST, on_heartbeat, client),
    };
    LIST_INSERT_HEAD(&followers, follower, entry);
    loop_after(follower->heartbeat, HEARTBEAT_MS);
    audit_poll = audit_poll ?: loop_timer(node->loop, on_audit_poll, node);
    if (audit && !evtimer_pending(audit_poll, NULL))
        loop_after(audit_poll, AUDIT_POLL_MS);
    client->state = follower;
    client->forget = forget;
    client->drained = send_more;
    client_begin(client, "text/event-stream");
    send_text(follower, "ready", "\"type\":\"ready\"}");
    if (foreign)
        send_gap(follower, NULL, "the node's records do not have that id; this goes on from now");
    return true;
}
