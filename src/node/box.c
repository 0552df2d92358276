#include "node/box.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "node/approvals.h"
#include "node/daemon.h"
#include "node/delivery.h"
#include "node/identity.h"
#include "node/peers.h"
#include "node/store.h"
#include "sandbox/messages.h"

enum {
    RECEIPT_VERSION = 1,
    PORTS_PATIENCE_SECONDS = 2,
    MAX_END_FILE = 64 << 10,
};

struct waiter {
    LIST_ENTRY(waiter) entry;
    struct box *box;
    struct client *client;
    void (*then)(struct client *client, const json_t *record);
    struct event *patience; /* only if it waits for the ports */
};

static void forget_waiter(struct client *client)
{
    struct waiter *waiter = move_ptr(&client->state);
    LIST_REMOVE(waiter, entry);
    if (waiter->patience)
        event_free(waiter->patience);
    free(waiter);
}

static void wake(struct waiter *waiter)
{
    struct waiter was = *waiter;
    was.client->forget = NULL;
    forget_waiter(was.client);
    was.then(was.client, was.box->record);
}

static void on_patience_lost(evutil_socket_t fd, short what, void *waiter)
{
    wake(waiter);
}

static void wake_all(struct box *box, bool only_for_ports)
{
    for (struct waiter *waiter = LIST_FIRST(&box->waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, entry);
        if (waiter->patience || !only_for_ports)
            wake(waiter);
    }
}

void box_await(struct box *box, struct client *client, bool for_ports,
               void (*then)(struct client *client, const json_t *record))
{
    struct waiter *waiter = xnew(struct waiter);
    *waiter = (struct waiter){ .box = box, .client = client, .then = then };
    LIST_INSERT_HEAD(&box->waiters, waiter, entry);
    client->state = waiter;
    client->forget = forget_waiter;
    if (for_ports) {
        waiter->patience = evtimer_new(box->node->loop, on_patience_lost, waiter);
        event_add(waiter->patience, &(struct timeval){ PORTS_PATIENCE_SECONDS });
        link_send(box->link, SUPERVISOR_LIST_PORTS, NO_BODY, NULL, 0);
    }
}

json_t *box_receipt(const json_t *record, const char *kind, json_int_t time)
{
    const json_t *policy = json_object_get(record, "policy");
    return json_pack("{s:s, s:i, s:O, s:I, s:O, s:O, s:O}", "kind", kind, "version",
                     RECEIPT_VERSION, "sandbox", json_object_get(record, "name"), "time", time,
                     "policy_digest", json_object_get(policy, "digest"), "revision",
                     json_object_get(policy, "revision"), "provider_revision",
                     json_object_get(policy, "provider_revision"));
}

/* `digest` is what the supervisor made of the bytes that it was given, or NULL. */
static bool note_enforced(json_t *record, const char *digest)
{
    const char *wanted = json_get_string(json_object_get(record, "policy"), "digest");
    bool loaded = digest && wanted && strcmp(digest, wanted) == 0;
    json_object_set_new(json_object_get(record, "enforced"), "status",
                        json_string(!loaded                      ? "failed"
                                    : delivery_is_behind(record) ? "pending"
                                                                 : "loaded"));
    return loaded;
}

/* What a supervisor left in its file, or NULL. */
static json_t *read_end_file(const struct node *node, const json_t *record)
{
    struct error unreadable;
    scoped_buf struct buf text = { 0 };
    scoped_free char *path = box_files_path(node, json_get_string(record, "id"), BOX_END);
    return file_read(AT_FDCWD, path, MAX_END_FILE, &text) ? json_parse(buf_view(&text), &unreadable)
                                                          : NULL;
}

/* `said` is as in SUPERVISOR_ENDED, or NULL for a supervisor that has vanished. */
static bool close_record(struct node *node, json_t *record, const json_t *said, struct error *err)
{
    const char *reason = json_get_string(said, "reason") ?: "lost";
    json_int_t code = said ? json_get_integer(said, "code") : EXIT_CORDON;
    json_int_t time = json_get_integer(said, "time") ?: clock_ms(CLOCK_REALTIME);
    if (said)
        note_enforced(record, json_get_string(said, "digest"));
    json_object_set_new(record, "state", json_string("stopped"));
    json_object_set_new(record, "supervisor_pid", json_null());
    json_object_set_new(json_object_get(record, "ports"), "listening", json_array());
    json_object_set_new(record, "end",
                        json_pack("{s:s, s:I, s:I, s:O*}", "reason", reason, "code", code, "time",
                                  time, "error", json_object_get(said, "error")));

    scoped_json json_t *receipt = box_receipt(record, "end", time);
    json_object_set_new(receipt, "reason", json_string(reason));
    json_object_set_new(receipt, "code", json_integer(code));
    return store_save(node->store, record, NULL, receipt, err);
}

static void box_free(struct box *box)
{
    approvals_forget(box);
    link_free(box->link);
    node_stir(box->node);
    json_decref(box->last_words);
    json_decref(box->record);
    free(box);
}

void box_abandon(struct box *box)
{
    LIST_REMOVE(box, entry);
    box_free(box);
}

static void end(struct box *box)
{
    struct error err;
    LIST_REMOVE(box, entry);
    /* If this fails, the next node will try again. */
    if (!close_record(box->node, box->record, box->last_words, &err))
        fprintf(stderr, "cordond: cannot record a sandbox's end: %s\n", err.message);
    wake_all(box, false);
    delivery_settle(box->node);
    box_free(box);
}

static bool on_loaded(struct box *box, const json_t *said)
{
    box->greeted = true;
    json_object_set_new(box->record, "supervisor_pid", json_integer(json_get_integer(said, "pid")));
    json_object_set_new(json_object_get(box->record, "enforced"), "provider_revision",
                        json_integer(json_get_integer(said, "provider_revision")));
    if (!note_enforced(box->record, json_get_string(said, "digest")))
        link_send(box->link, SUPERVISOR_STOP, NUMBERS(0), NULL, 0);
    delivery_settle(box->node);
    return true;
}

static bool on_ports(struct box *box, struct cursor body)
{
    scoped_free bool *listed = xcalloc(UINT16_MAX + 1, sizeof *listed);
    for (uint32_t port; cursor_u32(&body, &port);)
        listed[(uint16_t)port] = true;
    json_t *ports = json_array();
    for (int port = 0; port <= UINT16_MAX; port++)
        if (listed[port])
            json_array_append_new(ports, json_integer(port));
    json_object_set_new(json_object_get(box->record, "ports"), "listening", ports);
    wake_all(box, true);
    return true;
}

static bool on_frame(void *owner, struct frame *frame)
{
    if (frame->type == SUPERVISOR_PORTS)
        return on_ports(owner, frame->body);
    if (frame->type == SUPERVISOR_APPROVAL)
        return approvals_hear(owner, frame);
    struct error malformed;
    scoped_json json_t *said = json_parse(frame->body, &malformed);
    if (said && frame->type == SUPERVISOR_ENDED) {
        struct box *box = owner;
        json_decref(box->last_words);
        box->last_words = move_ptr(&said);
        /* Storing that would take the CPU from the client that is exiting. It can wait until the
         * supervisor has gone, unless someone wants to know. */
        if (box->asked_after)
            end(box);
        return true;
    }
    return said && frame->type == SUPERVISOR_LOADED && on_loaded(owner, said);
}

static void on_closed(void *owner)
{
    struct box *box = owner;
    box->last_words = box->last_words ?: read_end_file(box->node, box->record);
    end(box);
}

struct box *box_new(struct node *node, json_t *record, int supervisor)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    struct box *box = xnew(struct box);
    box->node = node;
    box->record = json_incref(record);
    box->link = link_new(node->loop, supervisor, &handlers, box);
    LIST_INSERT_HEAD(&node->running, box, entry);
    return box;
}

/* This can free the box. */
static void hear(struct box *box)
{
    box->asked_after = true;
    if (box->last_words)
        end(box);
    else
        link_poll(box->link);
}

static struct box *by_name(const struct node *node, const char *name)
{
    struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (strcasecmp(json_get_string(box->record, "name"), name) == 0)
            break;
    return box;
}

bool box_is_current(const struct box *box)
{
    return json_get_integer(box->record, "supervisor_protocol") >= SUPERVISOR_PROTOCOL;
}

void box_note(struct node *node, json_t *record, const json_t *note)
{
    const struct box *box = by_name(node, json_get_string(record, "name"));
    if (box && box_is_current(box))
        link_send_json(box->link, SUPERVISOR_AUDIT, note, NULL, 0);
}

struct box *box_find(struct node *node, const char *name)
{
    struct box *box = by_name(node, name);
    if (!box)
        return NULL;
    hear(box);
    return by_name(node, name);
}

void boxes_poll(struct node *node)
{
    for (struct box *box = LIST_FIRST(&node->running), *next; box; box = next) {
        next = LIST_NEXT(box, entry);
        hear(box);
    }
}

bool boxes_reconcile(struct node *node, struct error *err)
{
    size_t i;
    json_t *record;
    scoped_json json_t *records = store_find(node->store, STORE_RUNNING, NULL, err);
    json_array_foreach (records, i, record) {
        scoped_free char *path = box_files_path(node, json_get_string(record, "id") ?: "", NULL);
        scoped_fd int dir = open(path, O_PATH | O_CLOEXEC);
        int supervisor = dir < 0 ? -1 : daemon_connect(dir, BOX_CONTROL);
        if (supervisor >= 0) {
            struct box *box = box_new(node, record, supervisor);
            if (box_is_current(box))
                link_send(box->link, SUPERVISOR_PROVE,
                          (struct cursor){ (char[PROOF_SIZE]){ 0 }, PROOF_SIZE }, NULL, 0);
            continue;
        }
        if (errno != ECONNREFUSED && errno != ENOENT)
            return fail_errno(err, "node_failed", "cannot reach the supervisor in %s", path);
        scoped_json json_t *said = read_end_file(node, record);
        if (!close_record(node, record, said, err))
            return false;
    }
    struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (box_is_current(box)) {
            peers_introduce(box);
            identity_deliver(box);
        }
    return records != NULL;
}
