#include "node/version.h"

#include <string.h>

#include "base/clock.h"
#include "node/delivery.h"
#include "node/identity.h"
#include "node/kept.h"
#include "node/launch.h"
#include "node/peers.h"
#include "node/placement/placement.h"
#include "node/receipts.h"
#include "node/recipe.h"

static void describe(const struct node *node, const struct version *version, json_t *record)
{
    json_t *policy = json_object_get(record, "policy");
    json_t *enforced = json_object_get(record, "enforced");
    json_object_set_new(policy, "digest", json_string(version->policy->digest));
    json_object_set_new(policy, "revision", json_integer(version->number));
    json_object_del(enforced, "error");
    json_object_set(enforced, "error", (json_t *)version->refusal);
    launch_note_policy(record, version->policy);
    if (contract_of(record)->expect)
        contract_of(record)->expect(record);
    delivery_revise(node, json_object_get(version->recipe, "providers"), record);
    record_enforced(record, NULL);
}

bool version_commit(struct node *node, json_t *record, struct box *box,
                    const struct version *version, json_t *more, struct error *err)
{
    bool differs = strcmp(version->policy->digest, record_digest(record)) != 0;
    scoped_json json_t *next = json_deep_copy(record);
    describe(node, version, next);
    scoped_json json_t *receipt = record_receipt(next, "revision", clock_ms(CLOCK_REALTIME));
    json_object_set_new(receipt, "previous_digest", json_string(record_digest(record)));
    json_object_set(receipt, "providers", json_object_get(next, "providers"));
    json_object_update(receipt, more);
    if ((differs && !kept_stage(node, record, version->bytes, err)) ||
        !receipts_commit(node, next, version->recipe, receipt, err))
        return false;

    record_replace(record, next);
    if (box) {
        json_t *last = box->recipe;
        box->recipe = json_incref(version->recipe);
        json_decref(last);
    }
    if (box && differs && !version->refusal)
        version_push(box, version->bytes);
    if (differs)
        kept_install(node, record);
    return true;
}

void version_push(struct box *box, struct cursor bytes)
{
    const json_t *last = json_object_get(json_object_get(box->recipe, "previous"), "recipe");
    scoped_strv struct strv dropped = { 0 }, added = { 0 };
    recipe_diff_env(last, box->recipe, &dropped);
    recipe_diff_env(box->recipe, last, &added);
    box->sent.revision = record_number(box->record, "policy", "revision");

    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, (uint32_t)box->sent.revision);
    buf_add(&body, bytes.data, bytes.len);
    buf_put_string(&body, "");
    recipe_put_layers(&body, box->recipe);
    buf_put_strv(&body, &dropped);
    buf_put_strv(&body, &added);
    link_send(box->link, SUPERVISOR_RELOAD, buf_view(&body), NULL, 0);
    box->sent.file = false;
    peers_introduce(box);
    identity_deliver(box);
}

bool version_go_back(struct box *box, const json_t *refusal, struct error *err)
{
    const json_t *previous = json_object_get(box->recipe, "previous");
    scoped(compiled_free) struct compiled last = { 0 };
    if (!kept_read_previous(box->node, box->record, json_get_string(previous, "digest") ?: "",
                            &last.bytes, err) ||
        !(last.policy = policy_load(buf_view(&last.bytes), err)))
        return false;
    scoped_json json_t *more =
        json_pack("{s:{s:I, s:O}}", "failed", "revision", box->sent.revision, "error", refusal);
    struct version version = { last.policy, buf_view(&last.bytes),
                               json_object_get(previous, "recipe"),
                               json_get_integer(previous, "revision"), refusal };
    if (!version_commit(box->node, box->record, box, &version, more, err))
        return false;
    box->sent.revision = version.number;
    peers_introduce(box);
    identity_deliver(box);
    return true;
}
