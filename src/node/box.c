#include "node/box.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/loop.h"
#include "fleet/protocol.h"
#include "node/approvals.h"
#include "node/delegate/delegate.h"
#include "node/delivery.h"
#include "node/drift.h"
#include "node/kept.h"
#include "node/opa.h"
#include "node/placement/consult.h"
#include "node/placement/notes.h"
#include "node/placement/placement.h"
#include "node/placement/tether.h"
#include "node/receipts.h"
#include "node/revision.h"
#include "node/version.h"
#include "sandbox/messages.h"

enum {
    PORTS_PATIENCE_SECONDS = 2,
    CONDEMNED_PATIENCE_MS = 700, /* drift must be stopped within a second */
    DEFAULT_MAX_RUNNING = 1000,  /* the most that `./dev bench scale` and `fleet` measure */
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
    loop_drop(&waiter->patience);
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
        waiter->patience = loop_timer(box->node->loop, on_patience_lost, waiter);
        event_add(waiter->patience, &(struct timeval){ PORTS_PATIENCE_SECONDS });
        link_send(box->link, SUPERVISOR_LIST_PORTS, NO_BODY, NULL, 0);
    }
}

/* The end */

static void set_deadline(struct box *box, int fd, event_callback_fn then, long ms)
{
    loop_drop(&box->deadline);
    box->deadline = loop_event(box->node->loop, fd, fd < 0 ? 0 : EV_READ, then, box);
    loop_after(box->deadline, ms);
}

static void let_go(struct box *box)
{
    LIST_REMOVE(box, entry);
    box->node->running_count--;
    approvals_forget(box);
    drift_forget(box);
    if (box->remote)
        contract_of(box->record)->forget(box);
    link_free(move_ptr(&box->link));
}

static void box_free(struct box *box)
{
    loop_drop(&box->deadline);
    node_stir(box->node);
    json_decref(box->audit_head);
    json_decref(box->last_words);
    json_decref(box->verdict);
    json_decref(box->recipe);
    json_decref(box->record);
    free(box);
}

void box_abandon(struct box *box)
{
    let_go(box);
    box_free(box);
}

/* A place that is killed as a whole leaves nobody to say why, but its driver may find out. */
static void heed_post_mortem(struct box *box)
{
    struct error why;
    const char *code = json_get_string(json_object_get(box->last_words, "error"), "code");
    if (box->verdict || strcmp(code ?: "", "driver_failed") != 0 ||
        !json_get_bool(json_object_get(box->record, "objects"), "out_of_memory"))
        return;
    error_set(&why, "place_ended", "the place of %s ran out of memory, and was killed as a whole",
              json_get_string(box->record, "name"));
    error_set_hint(&why, "what was changed in a copy of the project is lost");
    box->verdict = record_verdict("memory", &why);
}

static void on_cleaned_up(evutil_socket_t watch, short what, void *arg)
{
    struct box *box = arg;
    struct error err;
    event_free(move_ptr(&box->deadline));
    close_fd(&watch);
    LIST_REMOVE(box, entry);
    heed_post_mortem(box);
    /* After drift the stored recipe may be gone, or not the node's. If this fails, the next node
     * will try again. */
    if (!record_close(box->node, box->record, box->verdict ? box->recipe : NULL, box->last_words,
                      box->verdict, &err))
        fprintf(stderr, "cordond: cannot record a sandbox's end: %s\n", err.message);
    delegate_stir(box->record);
    wake_all(box, false);
    consult_stir(box->node);
    box_free(box);
}

/* For whoever cannot go on until the end is stored. The kernel takes a few milliseconds. */
static void settle(struct box *box)
{
    struct pollfd gone = { event_get_fd(box->deadline), POLLIN };
    const struct contract *contract = contract_of(box->record);
    if (gone.fd >= 0 && !contract->destroy_turns)
        poll(&gone, 1, (int)contract->destroy_ms);
    on_cleaned_up(gone.fd, 0, box);
}

static void clean_up(struct box *box)
{
    const struct contract *contract = contract_of(box->record);
    int watch = contract->destroy(box->node, box->record);
    LIST_INSERT_HEAD(&box->node->ending, box, entry);
    set_deadline(box, watch, on_cleaned_up, watch < 0 ? 0 : contract->destroy_ms);
}

static void end(struct box *box)
{
    struct node *node = box->node;
    let_go(box);
    if (!box->last_words) /* its supervisor may have done no more than hang up */
        contract_of(box->record)->kill(node, box->record);
    delegate_stir(box->record);
    clean_up(box);
    delivery_settle(node);
    revisions_stir(node);
}

void box_bury(struct node *node, json_t *record, json_t *said, json_t *verdict)
{
    struct box *box = xnew(struct box);
    box->node = node;
    box->record = json_incref(record);
    box->last_words = json_incref(said);
    box->verdict = json_incref(verdict);
    clean_up(box);
}

void box_stop(struct box *box, const char *reason, uint32_t grace_ms)
{
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, grace_ms);
    buf_put_string(&body, reason);
    tether_note_stop(box, buf_view(&body));
    link_send(box->link, SUPERVISOR_STOP, buf_view(&body), NULL, 0);
}

/* A supervisor that has greeted this node, and has not hung up, still has the pid that it gave. */
static void on_verdict_ignored(evutil_socket_t fd, short what, void *arg)
{
    struct box *box = arg;
    pid_t supervisor = (pid_t)json_get_integer(box->record, "supervisor_pid");
    if (box->greeted && !box->last_words && supervisor > 0)
        kill(supervisor, SIGKILL);
    end(box);
}

void box_condemn(struct box *box, const char *reason, const struct error *why)
{
    if (box->verdict)
        return;
    box->verdict = record_verdict(reason, why);
    box->asked_after = true;
    scoped_buf struct buf body = { 0 };
    buf_put_verdict(&body, reason, why);
    link_send(box->link, SUPERVISOR_STOP, buf_view(&body), NULL, 0);
    set_deadline(box, -1, on_verdict_ignored, CONDEMNED_PATIENCE_MS);
}

/* Keeping the supervisor up to date */

bool box_is_current(const struct box *box)
{
    return json_get_integer(box->record, "supervisor_protocol") >= SUPERVISOR_PROTOCOL;
}

bool box_check_current(const struct box *box, struct error *err)
{
    const char *name = json_get_string(box->record, "name");
    if (box_is_current(box))
        return tether_check_link(box, err);
    error_set(err, "supervisor_outdated",
              "%s was started by an earlier Cordon, which cannot do that", name);
    return fail_hint(err, "run `cordon stop %s` and `cordon start %s` first", name, name);
}

static bool has_loaded(const struct box *box, const char *member)
{
    return record_number(box->record, "enforced", member) ==
           record_number(box->record, "policy", member);
}

static bool is_held(const struct box *box)
{
    return json_object_get(box->record, "hold") && box_is_current(box);
}

bool box_is_in_sync(const struct box *box)
{
    return box->greeted && has_loaded(box, "revision") && has_loaded(box, "provider_revision") &&
           json_get_bool(json_object_get(box->record, "enforced"), "held") == is_held(box);
}

static void send_hold(struct box *box)
{
    box->sent.held = is_held(box);
    link_send(box->link, SUPERVISOR_HOLD, NUMBERS(box->sent.held), NULL, 0);
}

void box_sync(struct box *box)
{
    struct error err;
    scoped_buf struct buf bytes = { 0 };
    delegate_stir(box->record);
    if (!box->greeted || box->verdict || !box->recipe)
        return;
    tether_bound(box);
    if (box->sent.held != is_held(box))
        send_hold(box);
    if (box->sent.revision != record_number(box->record, "policy", "revision")) {
        if (kept_read(box->node, box->record, &bytes, &err))
            version_push(box, buf_view(&bytes));
        else
            box_condemn(box, "drift", &err);
    }
    /* A revision may yet be refused, and then its providers must not have changed. */
    if (has_loaded(box, "revision") &&
        box->sent.provider_revision != record_number(box->record, "policy", "provider_revision"))
        delivery_send(box);
    if (contract_of(box->record)->network_policy)
        contract_of(box->record)->network_policy(box);
}

static bool says(const json_t *said, const json_t *policy)
{
    return json_equal(json_object_get(said, "digest"), json_object_get(policy, "digest")) &&
           json_equal(json_object_get(said, "revision"), json_object_get(policy, "revision"));
}

/* It may have the revision before, but only until it has acknowledged this one. */
static bool enforces_what_it_may(const struct box *box, const json_t *said)
{
    return says(said, json_object_get(box->record, "policy")) ||
           (!has_loaded(box, "revision") && says(said, json_object_get(box->recipe, "previous")));
}

/* The last node may have died at any point of telling it anything. */
static void resume(struct box *box, const json_t *said)
{
    box->sent.revision = json_get_integer(said, "revision");
    box->sent.provider_revision = json_get_integer(said, "provider_revision");
    if (box_is_current(box) && box->recipe && !box->verdict)
        send_hold(box);
}

static bool on_loaded(struct box *box, const json_t *said)
{
    struct error err;
    const json_t *refused = json_object_get(said, "refused");
    if (!box->sent.revision)
        resume(box, said);
    if (!box->greeted && box->remote)
        consult_stir(box->node);
    box->greeted = true;
    json_object_set_new(box->record, "supervisor_pid", json_integer(json_get_integer(said, "pid")));
    json_decref(box->audit_head);
    box->audit_head = json_incref(json_object_get(said, "audit"));
    if (box->recipe && !enforces_what_it_may(box, said)) {
        kept_drifted(&err, box->record, "its supervisor enforces another than the last receipt's");
        box_condemn(box, "drift", &err);
    }
    record_enforced(box->record, said);
    if (refused && !box->verdict && !has_loaded(box, "revision"))
        revision_refused(box, json_object_get(refused, "error"));
    box_sync(box);
    /* One with no name is likely to end before its watch begins, and is spared this until then. */
    if (!box->sent.file && (box->watch || json_get_bool(box->recipe, "keep")))
        drift_hand_over(box);
    delivery_settle(box->node);
    revisions_stir(box->node);
    return true;
}

/* Hearing it */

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
    if (frame->type == ENVOY_LINKED)
        return tether_on_linked(owner);
    if (frame->type == SUPERVISOR_OPA)
        return opa_connect(owner);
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
    box->last_words = box->last_words ?: record_last_words(box->node, box->record);
    if (!tether_on_closed(box))
        end(box);
}

void box_relink(struct box *box, int supervisor)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    link_free(box->link);
    box->link = link_new(box->node->loop, supervisor, &handlers, box);
    box->greeted = false;
    memset(&box->sent, 0, sizeof box->sent);
}

struct box *box_new(struct node *node, json_t *record, json_t *recipe, int supervisor)
{
    struct box *box = xnew(struct box);
    box->node = node;
    box->record = json_incref(record);
    box->recipe = json_incref(recipe);
    box_relink(box, supervisor);
    LIST_INSERT_HEAD(&node->running, box, entry);
    node->running_count++;
    drift_expect(node);
    return box;
}

/* This can end the box. */
static void hear(struct box *box)
{
    box->asked_after = true;
    if (box->last_words)
        end(box);
    else
        link_poll(box->link);
}

static struct box *by_name(struct box *box, const char *name)
{
    while (box && strcasecmp(json_get_string(box->record, "name"), name) != 0)
        box = LIST_NEXT(box, entry);
    return box;
}

static struct box *find_running(struct node *node, const char *name)
{
    struct box *ending = by_name(LIST_FIRST(&node->ending), name);
    if (ending)
        settle(ending);
    return by_name(LIST_FIRST(&node->running), name);
}

struct box *box_find(struct node *node, const char *name)
{
    struct box *box = find_running(node, name);
    if (!box)
        return NULL;
    hear(box);
    return find_running(node, name);
}

void boxes_poll(struct node *node)
{
    for (struct box *box = LIST_FIRST(&node->running), *next; box; box = next) {
        next = LIST_NEXT(box, entry);
        hear(box);
    }
    for (struct box *box = LIST_FIRST(&node->ending); box;) {
        bool can_wait = !contract_of(box->record)->destroy_turns;
        if (can_wait)
            settle(box);
        box = can_wait ? LIST_FIRST(&node->ending) : LIST_NEXT(box, entry);
    }
}

bool boxes_check_room(struct node *node, const json_t *settings, struct error *err)
{
    json_int_t most = json_get_integer(settings, "max_sandboxes") ?: DEFAULT_MAX_RUNNING;
    if (node->running_count >= most) /* a client can hear of an end before the node does */
        boxes_poll(node);
    if (node->running_count < most)
        return true;
    error_set(err, "sandbox_limit", "no more sandboxes may run: the limit is %lld", most);
    return fail_hint(err, "stop one, or raise max_sandboxes in %s/node.yaml", node->dirs.config);
}

void boxes_settle(struct node *node)
{
    boxes_poll(node);
    while (!LIST_EMPTY(&node->ending))
        settle(LIST_FIRST(&node->ending));
}

bool boxes_await_drivers(struct node *node, const char *name)
{
    struct box *box = name ? by_name(LIST_FIRST(&node->running), name) : NULL;
    if (box && box->remote)
        hear(box);
    box = name ? by_name(LIST_FIRST(&node->running), name) : NULL;
    if (box && tether_is_calling(box))
        return true;
    if (!name)
        boxes_poll(node);
    box = name ? by_name(LIST_FIRST(&node->ending), name) : LIST_FIRST(&node->ending);
    return box && contract_of(box->record)->destroy_turns;
}

void box_note(struct node *node, json_t *record, const json_t *note)
{
    struct error err;
    const char *name = json_get_string(record, "name");
    struct box *box = find_running(node, name);
    if (box && tether_is(box->record))
        notes_add(box, note);
    else if (box && box_is_current(box))
        link_send_json(box->link, SUPERVISOR_AUDIT, note, NULL, 0);
    else if (box ? !box_check_current(box, &err) : !receipts_note(node, record, note, &err))
        fprintf(stderr, "cordond: an event is missing from the audit log of %s: %s\n", name,
                err.message);
}
