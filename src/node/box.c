#include "node/box.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/loop.h"
#include "fleet/protocol.h"
#include "node/approvals.h"
#include "node/box_calls.h"
#include "node/box_parts.h"
#include "node/delegate/delegate.h"
#include "node/delivery.h"
#include "node/drift.h"
#include "node/opa.h"
#include "node/placement/consult.h"
#include "node/placement/notes.h"
#include "node/placement/placement.h"
#include "node/placement/tether.h"
#include "node/pool.h"
#include "node/receipts.h"
#include "node/revision.h"
#include "sandbox/messages.h"

enum {
    CONDEMNED_PATIENCE_MS = 700, /* drift must be stopped within a second */
    DEFAULT_MAX_RUNNING = 1000,  /* the most that `./dev bench scale` and `fleet` measure */
};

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
    box_calls_forget(box);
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
    const json_t *fault = json_object_get(box->last_words, "error");
    if (box->verdict || !json_member_is(fault, "code", "driver_failed") ||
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
    box_wake_waiters(box);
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

/* Hearing it */

static bool on_frame(void *owner, struct frame *frame)
{
    if (frame->type == SUPERVISOR_PORTS) {
        box_hear_ports(owner, frame->body);
        return true;
    }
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
    if (!said || frame->type != SUPERVISOR_LOADED)
        return false;
    pool_inherit_reserve(((struct box *)owner)->node->pool, move_fd(&frame->fds[0]));
    box_hear_loaded(owner, said);
    return true;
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
