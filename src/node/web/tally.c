#include "node/web/tally.h"

#include <ctype.h>
#include <search.h>
#include <sys/param.h>

#include "base/loop.h"
#include "node/box.h"
#include "node/roll.h"
#include "node/web/journal.h"
#include "node/web/trail.h"

#define PEER_SUFFIX ".cordon.internal"
#define OTHERS "*"

enum {
    EVENTS_PER_TURN = 256,
    COST_OF_A_LOG = 4, /* in events */
    MAX_PEERS = 256,   /* hosts of one sandbox, and callers likewise; the rest are OTHERS */
    MAX_PEER_NAME = 512,
};

struct waiter {
    void (*then)(struct client *client);
    struct buf ids;  /* of the logs that it waits for, for cursor_string */
    json_int_t goal; /* the last event that it waits for in the first of those; 0 until known */
    bool has_ids;
    struct event *turn;
};

static struct tally_class classes[] = {
    { 1001, "file" },    { 1007, "process" }, { 3002, "identity" }, { 4001, "connection" },
    { 4002, "request" }, { 6003, "call" },    { 0, "other" },
};

struct tallied {
    TAILQ_ENTRY(tallied) entry;
    LIST_ENTRY(tallied) stale;  /* while its log may have grown; those that run always may */
    char *name, *id, *identity; /* the last is NULL until it is known */
    json_int_t counted;
    json_t *hosts, *callers; /* {PEER: {allowed, denied, last}}, or NULL for none */
};

static TAILQ_HEAD(, tallied) sandboxes = TAILQ_HEAD_INITIALIZER(sandboxes);
static LIST_HEAD(, tallied) stale;
static void *by_id; /* for tsearch */
static size_t sandbox_count;

static enum {
    ROLL_UNASKED,
    ROLL_BEGUN,
    ROLL_READ
} roll;
static json_int_t roll_position;

const struct tally_class *tally_classes(void)
{
    return classes;
}

size_t tally_sandboxes(void)
{
    return sandbox_count;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const struct tallied *)a)->id, ((const struct tallied *)b)->id);
}

static struct tallied *find(const char *id)
{
    struct tallied **found = tfind(&(struct tallied){ .id = (char *)id }, &by_id, compare_ids);
    return found ? *found : NULL;
}

static struct tallied *add(const char *name, const char *id)
{
    struct tallied *sandbox = xnew(struct tallied);
    *sandbox = (struct tallied){ .name = xstrdup(name), .id = xstrdup(id) };
    if (!tsearch(sandbox, &by_id, compare_ids))
        abort(); /* out of memory, as in base/alloc.h */
    TAILQ_INSERT_TAIL(&sandboxes, sandbox, entry);
    sandbox_count++;
    return sandbox;
}

static void mark_fresh(struct tallied *sandbox)
{
    if (sandbox->stale.le_prev)
        LIST_REMOVE(sandbox, stale);
    sandbox->stale.le_prev = NULL;
}

static void drop(struct tallied *sandbox)
{
    if (!sandbox)
        return;
    mark_fresh(sandbox);
    tdelete(sandbox, &by_id, compare_ids);
    TAILQ_REMOVE(&sandboxes, sandbox, entry);
    sandbox_count--;
    free(sandbox->name);
    free(sandbox->id);
    free(sandbox->identity);
    json_decref(sandbox->hosts);
    json_decref(sandbox->callers);
    free(sandbox);
}

static void note_identity(struct tallied *sandbox, const char *identity)
{
    if (!identity || !identity[0])
        return;
    free(sandbox->identity);
    sandbox->identity = xstrdup(identity);
}

static void mark_stale(const char *name, const char *id, const char *identity)
{
    if (!name || !name[0] || !id || !id[0])
        return;
    struct tallied *sandbox = find(id) ?: add(name, id);
    note_identity(sandbox, identity);
    if (!sandbox->stale.le_prev)
        LIST_INSERT_HEAD(&stale, sandbox, stale);
}

static void mark_record_stale(const json_t *record)
{
    mark_stale(json_get_string(record, "name"), json_get_string(record, "id"),
               json_get_string(record, "identity"));
}

void tally_stir(const json_t *entry)
{
    if (roll == ROLL_UNASKED)
        return;
    size_t i;
    const json_t *log;
    const char *id = json_get_string(entry, "sandbox_id");
    json_array_foreach (json_object_get(entry, "logs"), i, log)
        mark_record_stale(log);
    if (id && strcmp(json_get_string(entry, "type"), SANDBOX_REMOVED) == 0)
        drop(find(id));
    else
        mark_stale(json_get_string(entry, "sandbox"), id, NULL);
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

static void count_peer(json_t **all, const char *peer, const struct trail_event *event)
{
    json_t *peers = *all = *all ?: json_object();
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
    struct tallied *sandbox;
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
        count_peer(&counting->sandbox->hosts, host, event);
    } else if (event->host.len == 0 && event->caller.len > 0) {
        scoped_free char *caller = xstrndup(event->caller.data, event->caller.len);
        count_peer(&counting->sandbox->callers, caller, event);
    }
    counting->sandbox->counted = event->sequence;
    return --counting->budget > 0;
}

static void count_in_long_log(const struct node *node, json_int_t *goal, struct counting *counting)
{
    scoped_json json_t *record = json_pack("{s:s}", "id", counting->sandbox->id);
    *goal = *goal ?: trail_last(node, record);
    if (counting->sandbox->counted < *goal)
        trail_read(node, record, counting->sandbox->counted, count, counting);
}

/* Whether it has got to the goal, which is set when a long log is first looked at. */
static bool count_some(const struct node *node, const char *id, json_int_t *goal, int *budget)
{
    struct tallied *sandbox = find(id);
    if (!sandbox)
        return true;
    struct counting counting = { sandbox, *budget };
    if (!trail_read_short(node, id, sandbox->counted, count, &counting))
        count_in_long_log(node, goal, &counting);
    *budget = counting.budget - COST_OF_A_LOG;
    if (counting.budget > 0) /* it is at the log's end */
        mark_fresh(sandbox);
    return counting.budget > 0 || (*goal && sandbox->counted >= *goal);
}

static void forget(struct client *client)
{
    struct waiter *waiter = move_ptr(&client->state);
    buf_free(&waiter->ids);
    event_free(waiter->turn);
    free(waiter);
}

/* Whoever waits reads the next page, for all of them. */
static bool read_roll(struct node *node, struct error *err)
{
    scoped_buf struct buf names = { 0 };
    json_int_t position = roll_position;
    if (!roll_read_names(node->store, &position, &names, err))
        return false;
    struct cursor in = buf_view(&names);
    for (struct roll_name each; roll_take_name(&in, &each);)
        mark_stale(each.name, each.id, each.identity);
    roll_position = position;
    roll = position ? ROLL_BEGUN : ROLL_READ;
    return true;
}

static void list_stale(const struct node *node, struct buf *ids)
{
    const struct box *box;
    const struct tallied *sandbox;
    LIST_FOREACH (box, &node->running, entry)
        mark_record_stale(box->record);
    LIST_FOREACH (sandbox, &stale, stale)
        buf_put_string(ids, sandbox->id);
}

/* Whether it has no more to wait for. */
static bool count_for(const struct node *node, struct waiter *waiter)
{
    if (!waiter->has_ids)
        list_stale(node, &waiter->ids);
    waiter->has_ids = true;
    for (int budget = EVENTS_PER_TURN; budget > 0 && waiter->ids.len > 0;) {
        if (count_some(node, waiter->ids.data, &waiter->goal, &budget)) {
            buf_consume(&waiter->ids, strlen(waiter->ids.data) + 1);
            waiter->goal = 0;
        }
    }
    return waiter->ids.len == 0;
}

static void on_turn(evutil_socket_t fd, short what, void *arg)
{
    struct error err;
    struct client *client = arg;
    struct waiter *waiter = client->state;
    if (roll != ROLL_READ && !read_roll(client->node, &err))
        client_refuse(client, &err);
    else if (roll == ROLL_READ && count_for(client->node, waiter))
        waiter->then(client);
    else
        loop_after(waiter->turn, 0);
}

void tally_await(struct client *client, void (*then)(struct client *client))
{
    struct waiter *waiter = xnew(struct waiter);
    *waiter = (struct waiter){ then, .turn = loop_timer(client->node->loop, on_turn, client) };
    loop_after(waiter->turn, 0);
    client->state = waiter;
    client->forget = forget;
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
static void add_calls_of(json_t *calls, const struct tallied *sandbox, const json_t *names)
{
    const char *name = sandbox->name, *peer;
    const json_t *counts;
    json_object_foreach (sandbox->hosts, peer, counts) {
        scoped_free char *host = xstrndup(peer, strcspn(peer, ":"));
        const char *callee = json_get_string(names, host);
        add_call(calls, name, callee ?: peer, callee ? "sandbox" : "host", counts, !callee);
    }
    json_object_foreach (sandbox->callers, peer, counts)
        add_call(calls, json_get_string(names, peer) ?: peer, name, "sandbox", counts, true);
}

/* {HOST or IDENTITY: null} of all that were called or have called. */
static json_t *index_peers(void)
{
    const char *peer;
    const json_t *counts;
    const struct tallied *sandbox;
    json_t *peers = json_object();
    TAILQ_FOREACH (sandbox, &sandboxes, entry) {
        json_object_foreach (sandbox->hosts, peer, counts) {
            scoped_free char *host = xstrndup(peer, strcspn(peer, ":"));
            json_object_set_new(peers, host, json_null());
        }
        json_object_foreach (sandbox->callers, peer, counts)
            json_object_set_new(peers, peer, json_null());
    }
    return peers;
}

static void name_peer(json_t *peers, const char *peer, const char *name)
{
    if (peer && json_object_get(peers, peer))
        json_object_set_new(peers, peer, json_string(name));
}

/* Those that are sandboxes get their names. One that began and ended between two tallies has to be
 * looked up. */
static json_t *index_names(struct node *node)
{
    struct tallied *sandbox;
    json_t *names = index_peers();
    scoped_buf struct buf host = { 0 };
    TAILQ_FOREACH (sandbox, &sandboxes, entry) {
        struct error unheard; /* then it goes by its identity */
        scoped_json json_t *record = NULL;
        if (!sandbox->identity && record_load(node, sandbox->name, &record, &unheard))
            note_identity(sandbox, json_get_string(record, "identity"));
        host.len = 0;
        buf_add_text(&host, sandbox->name);
        buf_add_text(&host, PEER_SUFFIX);
        for (char *letter = host.data; *letter; letter++)
            *letter = (char)tolower(*letter);
        name_peer(names, host.data, sandbox->name);
        name_peer(names, sandbox->identity, sandbox->name);
    }
    return names;
}

static void reply_with_calls(struct client *client)
{
    const char *key;
    json_t *value;
    const struct tallied *sandbox;
    scoped_json json_t *names = index_names(client->node), *calls = json_object();
    scoped_json json_t *list = json_array();
    TAILQ_FOREACH (sandbox, &sandboxes, entry)
        add_calls_of(calls, sandbox, names);
    json_object_foreach (calls, key, value)
        json_array_append(list, value);
    client_reply(client, list);
}

bool tally_calls(const struct call *call, struct error *err)
{
    tally_await(call->client, reply_with_calls);
    return true;
}
