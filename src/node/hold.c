#include "node/hold.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "node/delegate/delegate.h"
#include "node/delivery.h"
#include "node/kept.h"
#include "node/receipts.h"
#include "node/store.h"

static bool has_own_hold(const json_t *record)
{
    return json_member_is(json_object_get(record, "hold"), "scope", "sandbox");
}

bool hold_check(const struct node *node, const json_t *record, struct error *err)
{
    const json_t *hold = json_object_get(record, "hold") ?: node->hold;
    if (!hold)
        return true;
    const char *name = has_own_hold(record) ? json_get_string(record, "name") : NULL;
    const char *reason = json_get_string(hold, "reason");
    error_set(err, "held", "%s is held%s%s", name ?: "the workspace", reason ? ": " : "",
              reason ?: "");
    return fail_hint(err, "`cordon release %s` ends that", name ?: "--workspace");
}

static json_t *new_hold(const char *scope, const json_t *why)
{
    return json_pack("{s:s, s:I, s:O*}", "scope", scope, "time",
                     (json_int_t)clock_ms(CLOCK_REALTIME), "reason",
                     json_object_get(why, "reason"));
}

static void note(struct node *node, json_t *record, const json_t *hold, const json_t *why)
{
    const char *reason = json_get_string(hold, "reason");
    scoped_free char *title =
        hold ? xasprintf("a hold on the %s%s%s", json_get_string(hold, "scope"), reason ? ": " : "",
                         reason ?: "")
             : xstrdup("the hold is released");
    scoped_json json_t *event =
        json_pack("{s:s, s:s, s:b, s:s, s:O*}", "kind", "change", "title", title, "allowed", true,
                  "rule", hold ? "hold" : "release", "actor", json_object_get(why, "actor"));
    box_note(node, record, event);
}

/* `hold` is NULL for none. Nothing changes unless the receipt is stored. */
static bool put(struct node *node, json_t *record, struct box *box, json_t *hold, const json_t *why,
                struct error *err)
{
    scoped_json json_t *next = json_deep_copy(record);
    json_object_del(next, "hold");
    json_object_set(next, "hold", hold);
    if (box && delivery_revise(node, json_object_get(box->recipe, "providers"), next))
        record_enforced(next, NULL);
    scoped_json json_t *receipt =
        record_receipt(next, hold ? "hold" : "release", clock_ms(CLOCK_REALTIME));
    json_object_set(receipt, "providers", json_object_get(next, "providers"));
    json_object_set(receipt, "actor", json_object_get(why, "actor"));
    if (!receipts_commit(node, next, NULL, receipt, err))
        return false;
    record_replace(record, next);
    if (box)
        box_sync(box);
    if (box && hold)
        clients_dismiss(json_get_string(record, "name"), true);
    note(node, record, hold, why);
    return true;
}

bool hold_sandbox(struct node *node, json_t *record, struct box *box, bool held, const json_t *why,
                  struct error *err)
{
    scoped(kept_free) struct kept kept = { 0 };
    if (box ? held && !box_check_current(box, err) : !kept_load(node, record, &kept, err))
        return false;
    if (held == has_own_hold(record) && !delegate_is_held_for_owner(record))
        return held || !json_object_get(record, "hold") || hold_check(node, record, err);
    scoped_json json_t *hold = held  ? new_hold("sandbox", why)
                               : box ? json_incref(node->hold)
                                     : NULL;
    return put(node, record, box, hold, why, err);
}

/* One that fails does not hold up the rest. */
static bool spread(struct node *node, const json_t *why, struct error *err)
{
    bool all = true;
    struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (box->recipe && !box->verdict && !has_own_hold(box->record) &&
            !node->hold != !json_object_get(box->record, "hold"))
            all &= put(node, box->record, box, node->hold, why, err);
    return all;
}

/* The stored hold goes last. So no crash leaves a sandbox under one that is not stored. */
static bool release_workspace(struct node *node, const json_t *why, struct error *err)
{
    struct error secondary;
    scoped_json json_t *hold = move_ptr(&node->hold);
    boxes_poll(node);
    if (spread(node, why, err) && store_put(node->store, "hold", "workspace", NULL, err))
        return true;
    node->hold = move_ptr(&hold);
    spread(node, NULL, &secondary);
    return false;
}

bool hold_workspace(struct node *node, bool held, const json_t *why, struct error *err)
{
    if (!held)
        return release_workspace(node, why, err);
    scoped_json json_t *hold = json_incref(node->hold) ?: new_hold("workspace", why);
    if (!store_put(node->store, "hold", "workspace", hold, err))
        return false;
    json_decref(node->hold);
    node->hold = move_ptr(&hold);
    boxes_poll(node);
    if (!spread(node, why, err))
        return false;

    struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (!box_check_current(box, err))
            return fail_hint(err, box_is_current(box)
                                      ? "the workspace is held, but that sandbox will be only once "
                                        "its link is back; `cordon rm -f` ends it"
                                      : "the workspace is held, and that sandbox has lost its "
                                        "providers but is not frozen; `cordon stop` ends it");
    return true;
}

/* The workspace's, if a running sandbox's last receipt has it. Then nobody has released it. */
static json_t *receipted_hold(const struct node *node)
{
    const struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (box->recipe && json_object_get(box->record, "hold") && !has_own_hold(box->record))
            return json_object_get(box->record, "hold");
    return NULL;
}

bool hold_recover(struct node *node, struct error *err)
{
    scoped_json json_t *stored = store_get(node->store, "hold", "workspace", err);
    if (!stored)
        return false;
    node->hold = json_incref(json_is_object(stored) ? stored : receipted_hold(node));
    if (node->hold && node->hold != stored &&
        !store_put(node->store, "hold", "workspace", node->hold, err))
        return false;
    return spread(node, NULL, err);
}
