#include "node/receipts.h"

#include "base/wire.h"
#include "node/box_files.h"
#include "node/receipts_head.h"
#include "node/web/journal.h"
#include "proxy/audit.h"
#include "record/receipt.h"

static bool is_kind(const json_t *receipt, const char *kind)
{
    return json_member_is(receipt, "kind", kind);
}

/* For a supervisor that did not live to say. */
static void observe_audit(const struct node *node, const json_t *record, json_t *receipt)
{
    struct error unreadable;
    scoped(segments_close) struct segment_writer files = { 0 };
    if (!box_files_open_audit(node, record, false, files.fds, &unreadable))
        return;
    struct chain_link last = segments_head(&files);
    json_t *audit = chain_link_to_json(&last);
    json_object_set_new(audit, "observed", json_true());
    json_object_set_new(receipt, "audit", audit);
}

static bool extend(struct node *node, const struct hash *key, json_t *record, const json_t *recipe,
                   json_t *receipt, struct head *head, enum store_change change, struct error *err)
{
    struct chain_link audit;
    struct hash_text previous = hash_to_text(&head->last);
    json_object_set_new(receipt, "version", json_integer(SIGNED_RECEIPT_VERSION));
    json_object_set(receipt, "sandbox_id", json_object_get(record, "id"));
    json_object_set_new(receipt, "sequence", json_integer(++head->count));
    json_object_set_new(receipt, "previous", json_string(previous.hex));
    scoped_free char *receipt_text = receipt_seal(key, receipt, &head->last);
    head->last_alone = head->last;
    if (chain_link_from_json(json_object_get(receipt, "audit"), &audit) &&
        audit.sequence > head->audit.sequence)
        head->audit = audit;

    scoped_buf struct buf recipe_text = { 0 };
    if (change != STORE_UPDATE) {
        json_write(&recipe_text, recipe ?: json_null());
        head->recipe = hash_of((struct cursor){ recipe_text.data, recipe_text.len + 1 });
    }
    scoped_buf struct buf row = { 0 };
    buf_add_text(&row, json_member_is(record, "state", "running") ? "1" : "0");
    json_write(&row, record);
    head->row = hash_of((struct cursor){ row.data, row.len + 1 });
    scoped_free char *head_text = head_seal(key, record, head);
    scoped_json json_t *entry = journal_of_receipt(node, record, receipt, &head->last);
    if (!store_commit(node->store, change, json_get_string(record, "name"), row.data,
                      recipe_text.data, head_text, receipt_text, entry, err))
        return false;
    journal_announce(entry);
    return true;
}

/* The last receipt; or JSON's null if it, the recipe or the head is not what the node stored. */
static json_t *load_last(struct node *node, const struct hash *key, const char *name,
                         const struct stored_head *stored, bool *ret_edited, struct error *err)
{
    struct head_match match;
    scoped_buf struct buf last = { 0 };
    if (!stored->sealed || stored->head.broken)
        return json_null();
    if (!store_find_texts(node->store, STORE_LAST_RECEIPT, name, &last, err) ||
        !head_compare(node->store, name, &stored->head, &match, err))
        return NULL;
    bool sealed;
    scoped_json json_t *receipt = receipt_unseal(key, last.data ?: "", &sealed);
    struct hash hash = receipt_hash(receipt);
    bool intact = hash_equal(&hash, &stored->head.last_alone) && match.recipe;
    *ret_edited = !match.row;
    return intact ? move_ptr(&receipt) : json_null();
}

static bool commit(struct node *node, json_t *record, const json_t *recipe, json_t *receipt,
                   struct error *err)
{
    struct stored_head stored = { 0 };
    const struct notary_keys *keys = notary_keys(node, err);
    if (!keys)
        return false;
    /* Most launches are a sandbox's first, and need not wait to be told so. */
    const struct hash *key = &keys->seal;
    if (recipe && is_kind(receipt, "launch")) {
        if (extend(node, key, record, recipe, receipt, &stored.head, STORE_ADD, err))
            return true;
        if (strcmp(err->code, "name_taken") != 0)
            return false;
    }
    if (!head_load(node->store, key, record, &stored, err))
        return false;
    bool edited = false;
    scoped_json json_t *last =
        load_last(node, key, json_get_string(record, "name"), &stored, &edited, err);
    if (!last)
        return false;
    /* `record` may have been read from an edited row, and a new seal must not make that good. */
    bool is_first = !stored.has_row && json_get_bool(recipe, RECIPE_FOUNDLING);
    stored.head.broken = (json_is_null(last) && !is_first) || edited;
    if (is_kind(receipt, "end") && !json_is_object(json_object_get(receipt, "audit")))
        observe_audit(node, record, receipt);
    return extend(node, key, record, recipe, receipt, &stored.head,
                  recipe || !stored.has_row ? STORE_REPLACE : STORE_UPDATE, err);
}

/* A sandbox ends even if its end cannot be stored, as on a full disk. That end is then owed: see
 * store_owed. */

static bool commit_owed(struct node *node, const char *name, struct error *err)
{
    const json_t *end = json_object_get(store_owed(node->store), name);
    return !end || (commit(node, json_object_get(end, "record"), json_object_get(end, "recipe"),
                           json_object_get(end, "receipt"), err) &&
                    json_object_del(store_owed(node->store), name) == 0);
}

static void retry_owed_later(struct node *node);

static void retry_owed(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;
    struct error unheard;
    const char *name;
    const json_t *end;
    void *next;
    json_object_foreach_safe(store_owed(node->store), next, name, end)
        commit_owed(node, name, &unheard);
    if (json_object_size(store_owed(node->store)) > 0)
        retry_owed_later(node);
}

static void retry_owed_later(struct node *node)
{
    node_stir(node); /* it must not leave for being idle */
    event_base_once(node->loop, -1, EV_TIMEOUT, retry_owed, node, &(struct timeval){ 1 });
}

bool receipts_commit(struct node *node, json_t *record, const json_t *recipe, json_t *receipt,
                     struct error *err)
{
    const char *name = json_get_string(record, "name");
    if (!commit_owed(node, name, err))
        return false;
    if (commit(node, record, recipe, receipt, err))
        return true;
    if (is_kind(receipt, "end") && strcmp(err->code, "store_failed") == 0) {
        if (json_object_size(store_owed(node->store)) == 0)
            retry_owed_later(node);
        json_object_set_new(
            store_owed(node->store), name,
            json_pack("{s:O, s:O*, s:O}", "record", record, "recipe", recipe, "receipt", receipt));
    }
    return false;
}

json_t *receipts_last(struct node *node, const char *name, bool *ret_edited, struct error *err)
{
    struct stored_head stored = { 0 };
    scoped_buf struct buf row = { 0 };
    const struct notary_keys *keys = notary_keys(node, err);
    if (!keys || !store_find_texts(node->store, STORE_SANDBOX, name, &row, err))
        return NULL;
    scoped_json json_t *record = json_loads(row.data ?: "", 0, NULL);
    if (strcasecmp(json_get_string(record, "name") ?: "", name) == 0 &&
        !head_load(node->store, &keys->seal, record, &stored, err))
        return NULL;
    json_t *last = load_last(node, &keys->seal, name, &stored, ret_edited, err);
    if (!json_is_null(last))
        return last;
    error_set(err, RECEIPTS_BROKEN, "the stored record of %s is not what the node wrote", name);
    error_set_hint(err, "see `cordon receipts %s --verify`, and make a new sandbox", name);
    return NULL;
}

static bool pin_audit(struct node *node, const json_t *record, const json_t *last,
                      struct error *err)
{
    struct stored_head stored;
    struct chain_link link;
    const struct notary_keys *keys = notary_keys(node, err);
    if (!keys || !head_load(node->store, &keys->seal, record, &stored, err))
        return false;
    if (!stored.sealed || !chain_link_from_json(last, &link) ||
        link.sequence <= stored.head.audit.sequence)
        return true;
    stored.head.audit = link;
    scoped_free char *head = head_seal(&keys->seal, record, &stored.head);
    scoped_json json_t *heads = json_pack("{s:s}", json_get_string(record, "name"), head);
    return store_set_heads(node->store, heads, err);
}

bool receipts_note(struct node *node, const json_t *record, const json_t *note, struct error *err)
{
    int fds[SEGMENTS];
    if (!box_files_open_audit(node, record, true, fds, err))
        return false;
    const json_t *policy = json_object_get(record, "policy");
    struct audit_source source = { json_get_string(record, "name") ?: "",
                                   json_get_string(record, "identity") ?: "",
                                   json_get_string(policy, "digest") ?: "",
                                   (unsigned)json_get_integer(policy, "revision") };
    struct audit *audit = audit_new(fds[0], &source);
    audit_rotate_with(audit, fds[1], SEGMENTS_NO_BUDGET);
    bool stored = audit_note(audit, note);
    audit_flush(audit);
    scoped_json json_t *last = audit_head(audit);
    audit_free(audit);
    if (stored) {
        journal_note_log(node, record);
        return pin_audit(node, record, last, err);
    }
    error_set(err, "audit_failed", "cannot write to the audit log of %s", source.sandbox);
    return fail_hint(err, "make room on the disk that holds Cordon's state");
}
