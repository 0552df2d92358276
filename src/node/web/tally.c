#include "node/web/tally.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/loop.h"
#include "node/box.h"
#include "node/store.h"
#include "node/web/journal.h"
#include "node/web/trail.h"

#define PEER_SUFFIX ".cordon.internal"
#define OTHERS "*"

enum {
    EVENTS_PER_TURN = 256,
    COST_OF_A_LOG = 16, /* in events */
    MAX_PEERS = 256,    /* hosts of one sandbox, and callers likewise; the rest are OTHERS */
    MAX_PEER_NAME = 512,
};

struct waiter {
    void (*then)(struct client *client);
    json_t *goals; /* {ID: the last event that it waits for} */
    struct event *turn;
};

static struct tally_class classes[] = {
    { 1001, "file" },    { 1007, "process" }, { 3002, "identity" }, { 4001, "connection" },
    { 4002, "request" }, { 6003, "call" },    { 0, "other" },
};

/* {ID: {name, id, identity, counted, hosts, callers}}, where the last two are
 * {PEER: {allowed, denied, last}}. NULL until someone asks. */
static json_t *sandboxes;
static json_t *stale; /* the ids of those whose logs may have grown, apart from all that run */

const struct tally_class *tally_classes(void)
{
    return classes;
}

size_t tally_sandboxes(void)
{
    return json_object_size(sandboxes);
}

static void mark_stale(const char *name, const char *id)
{
    if (!name || !id)
        return;
    if (!json_object_get(sandboxes, id))
        json_object_set_new(
            sandboxes, id,
            json_pack("{s:s, s:s, s:{}, s:{}}", "name", name, "id", id, "hosts", "callers"));
    json_object_set_new(stale, id, json_true());
}

static void mark_record_stale(const json_t *record)
{
    const char *id = json_get_string(record, "id");
    mark_stale(json_get_string(record, "name"), id);
    json_object_set(json_object_get(sandboxes, id ?: ""), "identity",
                    json_object_get(record, "identity"));
}

void tally_stir(const json_t *entry)
{
    if (!sandboxes)
        return;
    size_t i;
    const json_t *log;
    const char *id = json_get_string(entry, "sandbox_id");
    json_array_foreach (json_object_get(entry, "logs"), i, log)
        mark_record_stale(log);
    if (id && strcmp(json_get_string(entry, "type"), SANDBOX_REMOVED) == 0) {
        json_object_del(sandboxes, id);
        json_object_del(stale, id);
    } else {
        mark_stale(json_get_string(entry, "sandbox"), id);
    }
}

/* Counting */

static void add_to(json_t *object, const char *member, json_int_t more)
{
    json_object_set_new(object, member, json_integer(json_get_integer(object, member) + more));
}

/* `blank` is what a new one starts as; it is taken over. */
static void add_counts(json_t *all, const char *key, json_t *blank, json_int_t allowed,
                       json_int_t denied, json_int_t last)
{
    if (!json_object_get(all, key))
        json_object_set(all, key, blank);
    json_decref(blank);
    json_t *counts = json_object_get(all, key);
    add_to(counts, "allowed", allowed);
    add_to(counts, "denied", denied);
    add_to(counts, "last", MAX(last - json_get_integer(counts, "last"), 0));
}

static void count_peer(json_t *peers, const char *peer, const struct trail_event *event)
{
    bool fits = json_object_get(peers, peer) ||
                (json_object_size(peers) < MAX_PEERS && strlen(peer) <= MAX_PEER_NAME);
    add_counts(peers, fits ? peer : OTHERS, json_object(), event->denied ? 0 : event->count,
               event->denied ? event->count : 0, event->time);
}

/* A service's refusal is in its own log too. Its caller's has it as "NAME refuses: ...". */
static bool is_echo(const struct trail_event *event)
{
    struct cursor reason = event->reason, name;
    return event->denied && cursor_until(&reason, ' ', &name) && cursor_take(&reason, "refuses: ");
}

struct counting {
    json_t *sandbox;
    json_int_t counted;
    int budget;
};

static bool count(const struct trail_event *event, void *arg)
{
    struct counting *counting = arg;
    struct tally_class *class = classes;
    while (class->uid && class->uid != event->class)
        class ++;
    *(event->denied ? &class->denied : &class->allowed) += event->count;
    if (event->host.len > 0 && !is_echo(event)) {
        bool is_v6 = memchr(event->host.data, ':', event->host.len);
        scoped_free char *host = xasprintf(is_v6 ? "[%.*s]:%lld" : "%.*s:%lld",
                                           (int)event->host.len, event->host.data, event->port);
        count_peer(json_object_get(counting->sandbox, "hosts"), host, event);
    } else if (event->host.len == 0 && event->caller.len > 0) {
        scoped_free char *caller = xstrndup(event->caller.data, event->caller.len);
        count_peer(json_object_get(counting->sandbox, "callers"), caller, event);
    }
    counting->counted = event->sequence;
    return --counting->budget > 0;
}

/* Whether it has got to the goal, which is set when it is first looked at. */
static bool count_some(const struct node *node, const char *id, json_t *goal, int *budget)
{
    json_t *sandbox = json_object_get(sandboxes, id);
    if (!sandbox)
        return true;
    if (!json_integer_value(goal))
        json_integer_set(goal, trail_last(node, sandbox));
    struct counting counting = { sandbox, json_get_integer(sandbox, "counted"), *budget };
    if (counting.counted < json_integer_value(goal))
        trail_read(node, sandbox, counting.counted, count, &counting);
    json_object_set_new(sandbox, "counted", json_integer(counting.counted));
    *budget = counting.budget - COST_OF_A_LOG;
    if (counting.budget > 0) /* it is at the log's end */
        json_object_del(stale, id);
    return counting.budget > 0 || counting.counted >= json_integer_value(goal);
}

static void forget(struct client *client)
{
    struct waiter *waiter = move_ptr(&client->state);
    json_decref(waiter->goals);
    event_free(waiter->turn);
    free(waiter);
}

static void on_turn(evutil_socket_t fd, short what, void *arg)
{
    struct client *client = arg;
    struct waiter *waiter = client->state;
    int budget = EVENTS_PER_TURN;
    for (void *next; budget > 0 && (next = json_object_iter(waiter->goals));)
        if (count_some(client->node, json_object_iter_key(next), json_object_iter_value(next),
                       &budget))
            json_object_del(waiter->goals, json_object_iter_key(next));
    if (json_object_size(waiter->goals) > 0)
        loop_after(waiter->turn, 0);
    else
        waiter->then(client);
}

static bool begin(struct node *node, struct error *err)
{
    size_t i;
    const json_t *record;
    scoped_json json_t *records = store_find(node->store, STORE_NAMES, NULL, err);
    if (!records)
        return false;
    sandboxes = json_object();
    stale = json_object();
    json_array_foreach (records, i, record)
        mark_record_stale(record);
    return true;
}

bool tally_await(struct client *client, void (*then)(struct client *client), struct error *err)
{
    const char *id;
    const json_t *value;
    const struct box *box;
    if (!sandboxes && !begin(client->node, err))
        return false;
    LIST_FOREACH (box, &client->node->running, entry)
        mark_record_stale(box->record);
    struct waiter *waiter = xnew(struct waiter);
    *waiter =
        (struct waiter){ then, json_object(), loop_timer(client->node->loop, on_turn, client) };
    json_object_foreach (stale, id, value)
        json_object_set_new(waiter->goals, id, json_integer(0));
    loop_after(waiter->turn, 0);
    client->state = waiter;
    client->forget = forget;
    return true;
}

/* Who calls whom */

static void add_call(json_t *calls, const char *from, const char *to, const char *kind,
                     const json_t *counts, bool allowed_too)
{
    json_int_t allowed = allowed_too ? json_get_integer(counts, "allowed") : 0;
    json_int_t denied = json_get_integer(counts, "denied");
    scoped_free char *key = xasprintf("%s %s %s", kind, from, to);
    if (allowed || denied)
        add_counts(calls, key, json_pack("{s:s, s:s, s:s}", "from", from, "to", to, "kind", kind),
                   allowed, denied, json_get_integer(counts, "last"));
}

/* What a caller's own policy lets through is counted where it is decided last: at the service. */
static void add_calls_of(json_t *calls, const json_t *sandbox, const json_t *names)
{
    const char *name = json_get_string(sandbox, "name"), *peer;
    const json_t *counts;
    json_object_foreach (json_object_get(sandbox, "hosts"), peer, counts) {
        scoped_free char *host = xstrndup(peer, strcspn(peer, ":"));
        const char *callee = json_get_string(names, host);
        add_call(calls, name, callee ?: peer, callee ? "sandbox" : "host", counts, !callee);
    }
    json_object_foreach (json_object_get(sandbox, "callers"), peer, counts)
        add_call(calls, json_get_string(names, peer) ?: peer, name, "sandbox", counts, true);
}

/* By identity and by host name. A sandbox that began and ended between two tallies has to be
 * looked up. */
static json_t *index_names(struct node *node)
{
    const char *id;
    json_t *sandbox, *names = json_object();
    json_object_foreach (sandboxes, id, sandbox) {
        struct error unheard; /* then it goes by its identity */
        const char *name = json_get_string(sandbox, "name");
        scoped_json json_t *record = NULL;
        if (!json_object_get(sandbox, "identity") && record_load(node, name, &record, &unheard))
            json_object_set(sandbox, "identity", json_object_get(record, "identity"));
        scoped_free char *host = xasprintf("%s" PEER_SUFFIX, name);
        for (char *letter = host; *letter; letter++)
            *letter = (char)tolower(*letter);
        json_object_set_new(names, host, json_string(name));
        json_object_set_new(names, json_get_string(sandbox, "identity") ?: "", json_string(name));
    }
    return names;
}

static void reply_with_calls(struct client *client)
{
    const char *key;
    json_t *value;
    scoped_json json_t *names = index_names(client->node), *calls = json_object();
    scoped_json json_t *list = json_array();
    json_object_foreach (sandboxes, key, value)
        add_calls_of(calls, value, names);
    json_object_foreach (calls, key, value)
        json_array_append(list, value);
    client_reply(client, list);
}

bool tally_calls(const struct call *call, struct error *err)
{
    return tally_await(call->client, reply_with_calls, err);
}
