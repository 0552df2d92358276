#include "node/recovery.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/path.h"
#include "node/box.h"
#include "node/daemon.h"
#include "node/delegate/delegate.h"
#include "node/delivery.h"
#include "node/hold.h"
#include "node/identity.h"
#include "node/kept.h"
#include "node/peers.h"
#include "node/placement/placement.h"
#include "node/placement/tether.h"
#include "node/removal.h"
#include "node/store.h"

enum {
    PATIENCE_MS = 1000,
    UNWINDING_MS = 200, /* for a launch that the last node had not stored, which ends by itself */
    DIRECTORIES_PER_TURN = 128,
};

/* Fails with errno. */
static int call_supervisor(const struct node *node, const char *id)
{
    scoped_free char *path = box_files_path(node, id, NULL);
    scoped_fd int dir = open(path, O_PATH | O_CLOEXEC);
    return dir < 0 ? -1 : daemon_connect(dir, BOX_CONTROL);
}

static bool check_nobody_there(const char *id, struct error *err)
{
    return errno == ECONNREFUSED || errno == ENOENT || errno == ENOTDIR ||
           fail_errno(err, "node_failed", "cannot reach the supervisor of the sandbox %s", id);
}

static void await_cleanup(struct node *node, json_t *record)
{
    scoped_fd int watch = contract_of(record)->destroy(node, record);
    if (watch >= 0 && !contract_of(record)->destroy_turns)
        poll(&(struct pollfd){ watch, POLLIN }, 1, PATIENCE_MS);
}

static void describe_orphan(struct error *ret, const char *how)
{
    error_set(ret, "orphaned", "the sandbox was still running, but %s", how);
    error_set_hint(ret, "leave Cordon's state directory to Cordon while sandboxes run");
}

/* Records that say "running" */

/* A supervisor has said its last before it goes. */
static bool has_ended(const struct node *node, const char *id)
{
    struct stat st;
    scoped_free char *path = box_files_path(node, id, BOX_END);
    return stat(path, &st) == 0 && st.st_size > 0;
}

/* A sandbox outlives its supervisor only for a moment, unless that has merely lost its socket. Then
 * it is still writing to the audit log, until it has noticed the end. */
static bool close_gone(struct node *node, json_t *record, bool unreachable, struct error *err)
{
    struct error why;
    const char *id = json_get_string(record, "id");
    bool is_orphan = unreachable && !has_ended(node, id);
    bool takes_turns = contract_of(record)->destroy_turns;
    is_orphan &= contract_of(record)->kill(node, record);
    if (!takes_turns)
        await_cleanup(node, record);
    for (int waited = 0; is_orphan && waited < PATIENCE_MS && !has_ended(node, id); waited++)
        poll(NULL, 0, 1);
    describe_orphan(&why, "its supervisor's socket was gone");
    scoped_json json_t *verdict = is_orphan ? record_verdict("orphan", &why) : NULL;
    scoped_json json_t *said = record_last_words(node, record);
    if (!takes_turns)
        return record_close(node, record, NULL, said, verdict, err);
    box_bury(node, record, said, verdict);
    return true;
}

static bool take_back(struct node *node, json_t *record, struct error *err)
{
    struct error fault;
    uint8_t proof[PROOF_SIZE];
    const char *id = json_get_string(record, "id");
    scoped(kept_free) struct kept kept = { 0 };
    if (!id || !json_get_string(record, "name")) /* if it lives, it is an orphan */
        return true;
    bool sound = kept_load(node, record, &kept, &fault);
    if (!sound && !kept_is_drift(&fault)) {
        *err = fault;
        return false;
    }
    if (tether_is(record) && !has_ended(node, id)) {
        struct box *box = tether_take_back(node, record, kept.recipe, err);
        if (box && !sound)
            box_condemn(box, "drift", &fault);
        return box != NULL;
    }
    if (!record_proof(node, id, proof, err))
        return false;
    int supervisor = call_supervisor(node, id);
    if (supervisor < 0)
        return check_nobody_there(id, err) && close_gone(node, record, errno != ECONNREFUSED, err);

    struct box *box = box_new(node, record, kept.recipe, supervisor);
    if (box_is_current(box))
        link_send(box->link, SUPERVISOR_PROVE, (struct cursor){ (char *)proof, sizeof proof }, NULL,
                  0);
    if (!sound)
        box_condemn(box, "drift", &fault);
    return true;
}

static bool is_unsettled(const struct node *node)
{
    const struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (!box->greeted || box->verdict)
            return true;
    return false;
}

static void on_patience_lost(evutil_socket_t fd, short what, void *lost)
{
    *(bool *)lost = true;
}

/* So that the first client is told how things are, and not how they were stored. */
static void await_greetings(struct node *node)
{
    bool lost = false;
    struct event *patience = loop_timer(node->loop, on_patience_lost, &lost);
    loop_after(patience, PATIENCE_MS);
    while (!lost && is_unsettled(node))
        event_base_loop(node->loop, EVLOOP_ONCE);
    event_free(patience);
}

/* Orphans. They are rare, so the node waits for each. */

/* The next frame of that type, as JSON; NULL if the supervisor hangs up or takes too long. */
static json_t *hear(struct wire *wire, uint16_t type)
{
    struct error malformed;
    do {
        for (struct frame frame; wire_next(wire, &frame);) {
            frame_close(&frame);
            if (frame.type == type)
                return json_parse(frame.body, &malformed);
        }
    } while (poll(&(struct pollfd){ wire->fd, POLLIN }, 1, PATIENCE_MS) > 0 && wire_fill(wire));
    return NULL;
}

/* Gives its greeting, or NULL. One of protocol 1 greets first and then hangs up on the proof, and
 * one that finds the proof wrong ends itself. */
static json_t *dismiss(struct wire *wire, const uint8_t *proof, const struct error *why,
                       json_t **ret_said)
{
    scoped_buf struct buf verdict = { 0 };
    buf_put_verdict(&verdict, "orphan", why);
    wire_queue(wire, SUPERVISOR_PROVE, (struct cursor){ (const char *)proof, PROOF_SIZE }, NULL, 0);
    wire_queue(wire, SUPERVISOR_STOP, buf_view(&verdict), NULL, 0);
    wire_flush(wire);
    json_t *greeting = hear(wire, SUPERVISOR_LOADED);
    *ret_said = hear(wire, SUPERVISOR_ENDED);
    pid_t pid = (pid_t)json_get_integer(greeting, "pid");
    if (!*ret_said && pid > 0 && (!wire->broken || !json_object_get(greeting, "name")))
        kill(pid, SIGKILL);
    return greeting;
}

static bool find_by_id(struct node *node, const char *id, json_t **ret, struct error *err)
{
    scoped_json json_t *records = store_find(node->store, STORE_WITH_ID, id, err);
    *ret = json_incref(json_array_get(records, 0));
    return records != NULL;
}

/* Under the name that it had, if that is known and free. Its recipe is lost, so it cannot start. */
static json_t *make_up_record(struct node *node, const char *id, const json_t *greeting)
{
    struct error unheard;
    scoped_json json_t *namesake = NULL;
    const char *name = json_get_string(greeting, "name");
    bool is_free = name && record_load(node, name, &namesake, &unheard) && !namesake;
    scoped_free char *made_up = xasprintf("orphan-%s", id);
    scoped_free char *file = box_files_path(node, id, BOX_POLICY);
    json_int_t now = clock_ms(CLOCK_REALTIME);
    json_t *policy =
        json_pack("{s:O?, s:O?, s:O?, s:o}", "digest", json_object_get(greeting, "digest"),
                  "revision", json_object_get(greeting, "revision"), "provider_revision",
                  json_object_get(greeting, "provider_revision"), "file", json_from_bytes(file));
    return json_pack("{s:s, s:s, s:[], s:s, s:I, s:I, s:o, s:{}, s:{}}", "name",
                     is_free ? name : made_up, "id", id, "command", "driver", NATIVE_DRIVER,
                     "created", now, "started", now, "policy", policy, "enforced", "ports");
}

bool recovery_end_orphan(struct node *node, const char *id, json_t *record, struct error *err)
{
    struct error why, fault;
    uint8_t proof[PROOF_SIZE];
    if (has_ended(node, id))
        return true;
    scoped(wire_close) struct wire wire = { .fd = call_supervisor(node, id) };
    if (wire.fd < 0)
        return check_nobody_there(id, err);
    struct pollfd leaves = { wire.fd };
    if (poll(&leaves, 1, UNWINDING_MS) > 0)
        return true;
    scoped_json json_t *found = json_incref(record), *said = NULL;
    if (!record_proof(node, id, proof, err) || (!found && !find_by_id(node, id, &found, err)))
        return false;
    describe_orphan(&why, "no record said so");
    scoped_json json_t *greeting = dismiss(&wire, proof, &why, &said);
    scoped_json json_t *recipe = found ? NULL : json_object();
    scoped(kept_free) struct kept kept = { 0 };
    if (found) /* for the receipt to have the last one's digest, whatever the record says */
        (void)!kept_load(node, found, &kept, &fault);
    else
        found = make_up_record(node, id, greeting);
    if (!said)
        contract_of(found)->kill(node, found);
    await_cleanup(node, found);
    said = said ?: record_last_words(node, found);

    scoped_json json_t *verdict = record_verdict("orphan", &why);
    return record_close(node, found, recipe, said, verdict, err);
}

/* A user can have any number of stopped sandboxes, so clients are served between batches. */
struct search {
    struct node *node;
    DIR *dir;
};

static bool is_in_use(const struct node *node, const char *id)
{
    const struct box *lists[] = { LIST_FIRST(&node->running), LIST_FIRST(&node->ending) };
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        for (const struct box *box = lists[i]; box; box = LIST_NEXT(box, entry))
            if (strcmp(json_get_string(box->record, "id"), id) == 0)
                return true;
    return false;
}

/* A node makes the next sandbox's files ahead of time, and one that is killed leaves them; or those
 * of a launch that it had not stored, or had stored and not yet claimed. */
static bool claim_or_sweep(struct node *node, const char *id, const char *path, struct error *err)
{
    scoped_json json_t *record = NULL;
    if (!find_by_id(node, id, &record, err))
        return false;
    if (record)
        box_files_claim(path);
    else
        (void)!file_remove_tree(path);
    return true;
}

static void look_at(struct node *node, const char *entry)
{
    struct error err;
    if (entry[0] == '.' || removal_resume(node, entry))
        return;
    scoped_free char *path = box_files_path(node, entry, NULL);
    bool unclaimed = box_files_are_unclaimed(path);
    if (!unclaimed && has_ended(node, entry))
        return;
    if (node->next_files && strcmp(node->next_files->id, entry) == 0)
        return;
    if ((!is_in_use(node, entry) && !recovery_end_orphan(node, entry, NULL, &err)) ||
        (unclaimed && !claim_or_sweep(node, entry, path, &err)))
        fprintf(stderr, "cordond: cannot deal with a possible orphan: %s\n", err.message);
}

static void search_on(evutil_socket_t fd, short what, void *arg)
{
    struct search *search = arg;
    for (int i = 0; i < DIRECTORIES_PER_TURN; i++) {
        const struct dirent *entry = readdir(search->dir);
        if (!entry) {
            search->node->orphans_sought = true;
            closedir(search->dir);
            free(search);
            return;
        }
        look_at(search->node, entry->d_name);
    }
    event_base_once(search->node->loop, -1, EV_TIMEOUT, search_on, search,
                    &(struct timeval){ 0, 1000 });
}

static void search_for_orphans(struct node *node)
{
    scoped_free char *path = path_join(node->dirs.state, "sandboxes");
    DIR *dir = opendir(path);
    node->orphans_sought = !dir;
    if (!dir)
        return;
    struct search *search = xnew(struct search);
    *search = (struct search){ node, dir };
    search_on(-1, 0, search);
}

bool recovery_run(struct node *node, struct error *err)
{
    scoped_json json_t *records = store_find(node->store, STORE_RUNNING, NULL, err);
    for (size_t i = 0; i < json_array_size(records); i++)
        if (!take_back(node, json_array_get(records, i), err))
            return false;
    if (!records || !hold_recover(node, err))
        return false;
    delivery_refresh(node);

    struct box *box;
    LIST_FOREACH (box, &node->running, entry) {
        if (box_is_current(box) && !box->verdict) {
            peers_introduce(box);
            identity_deliver(box);
        }
    }
    placement_recover(node);
    await_greetings(node);
    search_for_orphans(node);
    return delegate_recover(node, err);
}
