/* While the link is down the box has a wire all the same, whose far end the node keeps. What is
 * sent meanwhile waits there for the first envoy that reaches the station. */
#include "node/placement/tether.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/text.h"
#include "bridge/bridge.h"
#include "fleet/protocol.h"
#include "node/identity.h"
#include "node/peers.h"
#include "node/placement/consult.h"
#include "node/placement/envoy.h"
#include "node/placement/loopback.h"
#include "node/placement/notes.h"
#include "node/placement/remote.h"
#include "node/placement/roster.h"

enum {
    STREAM_SECONDS = 120,
    FIRST_PAUSE_MS = 100,
    LAST_PAUSE_MS = 30000,
    MAX_CALLING = 16, /* a new node with a thousand links starts no driver for each at once */
    STOP_PATIENCE_MS = 10000, /* after the grace; twice what a supervisor gives its init */
    TRUST_PACE_MS = 2000,
    MAX_REASON = 32,
};

struct tether {
    struct box *box;
    int far; /* of the box's wire, while the link is down */
    struct event *retry, *envoy_gone;
    TAILQ_ENTRY(tether) turn;
    bool is_queued;
    struct conversation *talk;
    struct wire envoy; /* one that has yet to reach the station gives up when this closes */
    long pause_ms;
    time_t linked_at;          /* 0 before the first */
    bool has_failed;           /* since the link went down */
    char bounded[DIGEST_SIZE]; /* the policy whose ports this wire's envoy has */

    struct event *overdue; /* NULL until it has been told to stop */
    int64_t overdue_at;
    struct buf stop; /* a link that breaks may take it along, and the next must bring it */
};

static unsigned calling;
static TAILQ_HEAD(, tether) queue = TAILQ_HEAD_INITIALIZER(queue); /* for a turn at that */

static struct tether *tether_of(const struct box *box)
{
    return box->remote ? box->remote->tether : NULL;
}

static const char *name_of(const struct box *box)
{
    return json_get_string(box->record, "name");
}

/* Seeking a new link */

static void show(const struct box *box, const char *state)
{
    json_object_set_new(json_object_get(box->record, "place"), "link", json_string(state));
}

static void stop_watching(struct tether *tether)
{
    loop_close(&tether->envoy_gone);
    wire_close(&tether->envoy);
}

static void try_later(struct tether *tether)
{
    long jitter = arc4random_uniform((uint32_t)tether->pause_ms / 2 + 1);
    loop_after(tether->retry, tether->pause_ms - jitter);
    tether->pause_ms = MIN(MAX(2 * tether->pause_ms, FIRST_PAUSE_MS), LAST_PAUSE_MS);
}

/* The place may have gone. */
static void on_failure(struct tether *tether, const char *why)
{
    struct box *box = tether->box;
    if (!tether->has_failed) {
        fprintf(stderr, "cordond: the link to %s is down: %s\n", name_of(box), why);
        reconcile_hasten(box->node, remote_driver(box->record));
    }
    tether->has_failed = true;
    try_later(tether);
    consult_stir(box->node);
}

static void on_envoy_gone(evutil_socket_t fd, short what, void *tether)
{
    stop_watching(tether);
    on_failure(tether, "no station answered on the driver's stream");
}

static int open_file(const struct box *box, const char *name, int flags)
{
    scoped_free char *path = box_files_path(box->node, json_get_string(box->record, "id"), name);
    return open(path, flags | O_CREAT | O_CLOEXEC, 0600);
}

static bool send_envoy(struct tether *tether, int stream, struct error *err)
{
    const struct box *box = tether->box;
    scoped(frame_close) struct frame files;
    memset(files.fds, -1, sizeof files.fds);
    files.fds[RESUME_STREAM] = stream;
    if (!box_files_open_audit(box->node, box->record, true, &files.fds[RESUME_AUDIT], err))
        return false;
    files.fds[RESUME_OUTPUT] = open_file(box, BOX_OUTPUT, O_RDWR);
    files.fds[RESUME_END] = open_file(box, BOX_END, O_WRONLY);
    if (files.fds[RESUME_OUTPUT] < 0 || files.fds[RESUME_END] < 0)
        return fail_errno(err, "state_unusable", "cannot open its files");

    int ended;
    scoped_fd int no_order = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int envoy =
        envoy_start(json_object_get(box->record, "objects"), tether->far, no_order, &ended, err);
    if (envoy < 0)
        return false;
    tether->envoy = (struct wire){ .fd = envoy };
    wire_queue(&tether->envoy, BRIDGE_STREAM, NO_BODY, files.fds, RESUME_FDS);
    memset(files.fds, -1, sizeof files.fds);
    wire_flush(&tether->envoy);
    tether->envoy_gone = loop_event(box->node->loop, ended, EV_READ, on_envoy_gone, tether);
    event_add(tether->envoy_gone, NULL);
    return true;
}

static void call_next(void);

static void on_stream(struct conversation *talk, void *owner, const json_t *result,
                      const struct error *failure)
{
    struct tether *tether = owner;
    struct error err;
    tether->talk = NULL;
    calling--;
    if (failure || !send_envoy(tether, conversation_take_stream(talk), &err))
        on_failure(tether, (failure ?: &err)->message);
    call_next();
}

static void call(struct tether *tether)
{
    struct box *box = tether->box;
    struct error err;
    if (!roster_check_trusted(box->node, remote_driver(box->record), &err))
        return on_failure(tether, err.message);
    calling++;
    tether->talk = conversation_ask(box->node, remote_driver(box->record), "stream",
                                    json_pack("{s:s}", "id", remote_id(box->record)),
                                    STREAM_SECONDS, on_stream, tether);
}

static void leave_queue(struct tether *tether)
{
    if (tether->is_queued)
        TAILQ_REMOVE(&queue, tether, turn);
    tether->is_queued = false;
}

static void call_next(void)
{
    for (struct tether *next; calling < MAX_CALLING && (next = TAILQ_FIRST(&queue));) {
        leave_queue(next);
        call(next);
    }
}

static void on_time_to_call(evutil_socket_t fd, short what, void *arg)
{
    struct tether *tether = arg;
    TAILQ_INSERT_TAIL(&queue, tether, turn);
    tether->is_queued = true;
    call_next();
}

static struct tether *tie(struct box *box)
{
    struct remote *remote = remote_of(box);
    if (!remote->tether) {
        remote->tether = xnew(struct tether);
        *remote->tether = (struct tether){ box, .far = -1, .envoy.fd = -1 };
        remote->tether->retry = loop_timer(box->node->loop, on_time_to_call, remote->tether);
    }
    return remote->tether;
}

void tether_bound(struct box *box)
{
    if (!tether_is(box->record) || strcmp(tie(box)->bounded, record_digest(box->record)) == 0)
        return;
    snprintf(tie(box)->bounded, DIGEST_SIZE, "%s", record_digest(box->record));
    loopback_bound(box);
}

/* Takes over `far`. */
static void seek(struct box *box, int far, const uint8_t *proof)
{
    struct tether *tether = tie(box);
    tether->far = far;
    tether->has_failed = false;
    show(box, "down");
    tether->bounded[0] = '\0';
    tether_bound(box);
    link_send_secret(box->link, SUPERVISOR_PROVE,
                     (struct cursor){ (const char *)proof, PROOF_SIZE });
    notes_resend(box);
    if (tether->stop.len > 0)
        link_send(box->link, SUPERVISOR_STOP, buf_view(&tether->stop), NULL, 0);
    try_later(tether);
}

static bool prepare(struct node *node, const json_t *record, uint8_t *ret_proof, int ret_wire[2],
                    struct error *err)
{
    return record_proof(node, json_get_string(record, "id"), ret_proof, err) &&
           envoy_make_wire(ret_wire, err);
}

struct box *tether_take_back(struct node *node, json_t *record, json_t *recipe, struct error *err)
{
    uint8_t proof[PROOF_SIZE];
    int wire[2];
    if (!prepare(node, record, proof, wire, err))
        return NULL;
    struct box *box = box_new(node, record, recipe, wire[0]);
    seek(box, wire[1], proof);
    return box;
}

/* One that keeps breaking is sought no faster than one that cannot be made. */
bool tether_on_closed(struct box *box)
{
    struct tether *tether = tether_of(box);
    struct error err;
    uint8_t proof[PROOF_SIZE];
    int wire[2];
    if (!tether || !tether->linked_at || box->last_words || box->verdict ||
        !prepare(box->node, box->record, proof, wire, &err))
        return false;
    if (time(NULL) - tether->linked_at > LAST_PAUSE_MS / 1000)
        tether->pause_ms = 0;
    box_relink(box, wire[0]);
    seek(box, wire[1], proof);
    return true;
}

/* Trust, which node.yaml can withdraw at any time */

static bool is_linked(const struct box *box)
{
    return tether_of(box) && tether_of(box)->linked_at && !tether_is_down(box);
}

/* Its envoy takes that for the node's end, and the next link will ask for whatever it lacks. A
 * launch can have no other link. */
static void hang_up(struct box *box, const struct error *why)
{
    if (!tether_on_closed(box) && !box->last_words)
        box_condemn(box, "failed", why);
}

bool tether_may_confide(struct box *box)
{
    struct error why;
    if (!tether_is(box->record))
        return true;
    if (tether_is_down(box))
        return false;
    bool trusted = roster_check_trusted(box->node, remote_driver(box->record), &why);
    if (!trusted)
        hang_up(box, &why);
    return trusted;
}

static void watch_trust(struct node *node);

/* A node.yaml that cannot be read withdraws nothing, though no secret is sent meanwhile. */
static void recheck_trust(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;
    struct error why;
    struct box *box;
    scoped_json json_t *drivers = roster_load(node, &why);
    LIST_FOREACH (box, &node->running, entry) {
        if (!is_linked(box))
            continue;
        watch_trust(node);
        if (drivers && !roster_check_trusted_among(drivers, remote_driver(box->record), &why))
            hang_up(box, &why);
    }
}

static void watch_trust(struct node *node)
{
    static struct event *timer;
    timer = timer ?: loop_timer(node->loop, recheck_trust, node);
    if (!event_pending(timer, EV_TIMEOUT, NULL))
        loop_after(timer, TRUST_PACE_MS);
}

bool tether_on_linked(struct box *box)
{
    if (!tether_is(box->record))
        return false;
    struct tether *tether = tie(box);
    tether->linked_at = time(NULL);
    show(box, "up");
    watch_trust(box->node);
    if (!tether->envoy_gone)
        return true;
    reconcile_defer(box->node, box->record, event_get_fd(tether->envoy_gone));
    loop_drop(&tether->envoy_gone);
    wire_close(&tether->envoy);
    close_fd(&tether->far);
    identity_deliver(box);
    peers_introduce_anew(box);
    return true;
}

void tether_forget(struct box *box)
{
    scoped_free struct tether *tether = move_ptr(&box->remote->tether);
    if (!tether)
        return;
    peers_forget(box);
    json_object_del(json_object_get(box->record, "place"), "link");
    calling -= tether->talk != NULL;
    conversation_abandon(tether->talk);
    leave_queue(tether);
    stop_watching(tether);
    loop_drop(&tether->retry);
    loop_drop(&tether->overdue);
    close_fd(&tether->far);
    buf_free(&tether->stop);
    call_next();
}

/* While it is down */

bool tether_is_down(const struct box *box)
{
    return tether_of(box) && tether_of(box)->far >= 0;
}

bool tether_is_calling(const struct box *box)
{
    const struct tether *tether = tether_of(box);
    return tether && !box->greeted && !box->verdict && !tether->has_failed &&
           (tether->far >= 0 || !box->sent.revision);
}

bool tether_check_link(const struct box *box, struct error *err)
{
    struct error unheard;
    scoped_json json_t *drivers = tether_is(box->record) ? roster_load(box->node, &unheard) : NULL;
    if (drivers && !roster_check_trusted_among(drivers, remote_driver(box->record), err))
        return false;
    if (!tether_is_down(box))
        return true;
    error_set(err, "link_down", "the link to %s is down; it runs on under the policy that it has",
              name_of(box));
    return fail_hint(err, "try again once the driver %s can reach it; `cordon rm -f` needs no link",
                     remote_driver(box->record));
}

/* Stopping */

static void on_overdue(evutil_socket_t fd, short what, void *arg)
{
    struct box *box = arg;
    struct error why;
    error_set(&why, "stop_unanswered",
              "the place of %s was destroyed, as its station did not report an end in time",
              name_of(box));
    error_set_hint(&why, "what it had logged or changed, and not yet sent, is lost");
    if (!box->last_words)
        box_condemn(box, "abandoned", &why);
}

/* False if an earlier deadline stands. */
static bool set_deadline(struct tether *tether, int64_t ms)
{
    int64_t at = clock_ms(CLOCK_MONOTONIC) + ms;
    if (tether->overdue && tether->overdue_at <= at)
        return false;
    tether->overdue =
        tether->overdue ?: loop_timer(tether->box->node->loop, on_overdue, tether->box);
    tether->overdue_at = at;
    loop_after(tether->overdue, ms);
    return true;
}

/* A station holds the end back until the project's changes are stored. */
void tether_note_stop(struct box *box, struct cursor body)
{
    uint32_t grace_ms;
    if (!tether_is(box->record) || !cursor_u32(&(struct cursor){ body.data, body.len }, &grace_ms))
        return;
    struct tether *tether = tie(box);
    bool is_brief = json_get_bool(json_object_get(box->record, "objects"), "keeps_no_changes");
    int64_t patience = is_brief ? STOP_PATIENCE_MS : LINK_FAREWELL_MS;
    if (!set_deadline(tether, grace_ms + patience))
        return;
    tether->stop.len = 0;
    buf_add(&tether->stop, body.data, body.len);
}

void tether_discard(struct box *box)
{
    struct error why;
    if (!tether_is_down(box)) {
        if (tether_is(box->record))
            set_deadline(tie(box), STOP_PATIENCE_MS);
        return;
    }
    error_set(&why, "link_down", "the place of %s was destroyed while its link was down",
              name_of(box));
    error_set_hint(&why, "what it logged or changed since the link broke is lost");
    box_condemn(box, "abandoned", &why);
}

/* The driver's list */

static void on_place_ended(struct box *box, const char *reason, const char *message)
{
    struct error why;
    size_t len = strspn(reason, "abcdefghijklmnopqrstuvwxyz_");
    scoped_free char *shown = text_escaped(message);
    error_set(&why, "place_ended", "the place of %s has ended: %s", name_of(box), shown);
    error_set_hint(&why,
                   "what was changed in its copy of the project is lost; `cordon start %s` "
                   "makes a new place",
                   name_of(box));
    box_condemn(box, len > 0 && len <= MAX_REASON && !reason[len] ? reason : "lost", &why);
}

void tether_on_listed(struct box *box, const json_t *row)
{
    json_t *place = json_object_get(box->record, "place");
    json_t *details = json_object_get(row, "details");
    const json_t *ended = json_object_get(row, "ended");
    if (!tether_is(box->record) || box->last_words)
        return;
    if (!row) {
        on_place_ended(box, "deleted", "its driver no longer lists it");
    } else if (json_is_object(ended)) {
        on_place_ended(box, json_get_string(ended, "reason") ?: "",
                       json_get_string(ended, "message") ?: "its driver says so");
    } else if (remote_is_modest(details) &&
               !json_equal(details, json_object_get(place, "details"))) {
        json_object_set(place, "details", details);
        peers_introduce_anew(box);
    }
}
