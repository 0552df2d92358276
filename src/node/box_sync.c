/* Keeps a supervisor up to date with its sandbox's record, and checks what it says it enforces. */
#include "node/box_parts.h"
#include "node/delegate/delegate.h"
#include "node/delivery.h"
#include "node/drift.h"
#include "node/kept.h"
#include "node/placement/consult.h"
#include "node/placement/placement.h"
#include "node/placement/tether.h"
#include "node/revision.h"
#include "node/version.h"
#include "sandbox/messages.h"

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

void box_hear_loaded(struct box *box, const json_t *said)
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
}
