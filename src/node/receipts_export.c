/* Receipts as they leave the node: signed, and with the audit log as an export. */
#include "base/alloc.h"
#include "base/clock.h"
#include "node/api.h"
#include "node/box.h"
#include "node/receipts.h"
#include "node/receipts_head.h"
#include "record/export.h"

struct export
{
    struct hasher *hasher;
    struct segment_reader audit;
};

/* One whose seal does not hold is shown as it is, and gets no signature. */
static json_t *signed_receipts(struct node *node, const json_t *record, struct error *err)
{
    scoped_buf struct buf texts = { 0 };
    const struct notary_keys *keys = notary_keys(node, err);
    if (!keys || !store_find_texts(node->store, STORE_RECEIPTS, json_get_string(record, "name"),
                                   &texts, err))
        return NULL;
    json_t *receipts = json_array();
    struct cursor in = buf_view(&texts);
    for (const char *text; cursor_string(&in, &text);) {
        bool sealed;
        json_t *receipt = receipt_unseal(&keys->seal, text, &sealed);
        struct hash hash = receipt_hash(receipt);
        if (sealed)
            json_object_set_new(receipt, "signature",
                                signature_make(&keys->signing, SIGNED_RECEIPT, &hash));
        json_array_append_new(receipts, receipt);
    }
    return receipts;
}

static bool get_receipts(const struct call *call, struct error *err)
{
    json_t *receipts = signed_receipts(call->node, call->record, err);
    return receipts && call_reply(call, receipts);
}

static void forget(struct client *client)
{
    struct export *export = move_ptr(&client->state);
    segments_stop_reading(&export->audit);
    free(export->hasher);
    free(export);
}

static bool read_events(struct export *export, struct buf *out, struct error *err)
{
    if (!segments_read(&export->audit, out))
        return fail_errno(err, "state_unusable", "cannot read the audit log");
    if (!export->audit.overtaken)
        return true;
    error_set(err, "export_overtaken", "the audit log rotated faster than it could be read");
    return fail_hint(err, "try again, or give node.yaml a larger audit_budget");
}

static void send_more(struct client *client)
{
    struct error err;
    struct export *export = client->state;
    scoped_buf struct buf lines = { 0 };
    const struct notary_keys *keys = notary_keys(client->node, &err);
    if (!keys || !read_events(export, &lines, &err)) {
        lines.len = 0;
        export_put_failure(&lines, &err);
        client->drained = client_free;
    } else if (lines.len == 0) {
        export_put_trailer(&lines, export->hasher, &keys->signing);
        client->drained = client_free;
    } else {
        export_hash_lines(export->hasher, buf_view(&lines));
    }
    client_send(client, buf_view(&lines));
}

/* Its supervisor remembers the last event, whatever has become of the files. */
static json_t *live_audit_head(const struct node *node, const json_t *record)
{
    const struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (box->record == record)
            return box->audit_head;
    return NULL;
}

static json_t *describe(struct node *node, const json_t *record, size_t receipts, struct error *err)
{
    struct hash key;
    struct stored_head stored;
    struct head_match match;
    const struct notary_keys *keys = notary_keys(node, err);
    if (!keys || !head_load(node->store, &keys->seal, record, &stored, err) ||
        !head_compare(node->store, json_get_string(record, "name"), &stored.head, &match, err))
        return NULL;
    stored.head.broken |= !match.recipe || !match.row;
    if (!signature_public_key(&keys->signing, &key)) {
        error_set(err, "node_failed", "this system's OpenSSL does not provide Ed25519");
        return NULL;
    }
    return json_pack(
        "{s:s, s:i, s:o, s:I, s:O?, s:O?, s:O?, s:O?, s:I, s:o?, s:O*}", "format", EXPORT_FORMAT,
        "version", EXPORT_VERSION, "key", public_key_to_json(&key), "time",
        (json_int_t)clock_ms(CLOCK_REALTIME), "sandbox", json_object_get(record, "name"),
        "sandbox_id", json_object_get(record, "id"), "state", json_object_get(record, "state"),
        "policy_digest", json_object_get(json_object_get(record, "policy"), "digest"), "receipts",
        (json_int_t)receipts, "head", stored.sealed ? head_to_json(&stored.head) : NULL,
        "supervisor", live_audit_head(node, record));
}

static bool put_opening(struct node *node, const json_t *record, struct buf *out, struct error *err)
{
    scoped_json json_t *lines = signed_receipts(node, record, err);
    if (!lines ||
        json_array_insert_new(lines, 0, describe(node, record, json_array_size(lines), err)) < 0)
        return false;
    for (size_t i = 0; i < json_array_size(lines); i++) {
        json_write(out, json_array_get(lines, i));
        buf_add_text(out, "\n");
    }
    return true;
}

static void begin_export(struct client *client, const json_t *record)
{
    struct error err;
    struct segment_reader audit = { 0 };
    scoped_buf struct buf opening = { 0 };
    if (!put_opening(client->node, record, &opening, &err) ||
        !box_files_open_audit(client->node, record, false, audit.fds, &err)) {
        client_refuse(client, &err);
        return;
    }
    struct export *export = xnew(struct export);
    *export = (struct export){ hasher_new(), audit };
    export_hash_lines(export->hasher, buf_view(&opening));
    client->state = export;
    client->forget = forget;
    client->drained = send_more;
    client_begin(client, "application/jsonl");
    client_send(client, buf_view(&opening));
}

static bool get_export(const struct call *call, struct error *err)
{
    if (call->box)
        box_await(call->box, call->client, true, begin_export);
    else
        begin_export(call->client, call->record);
    return true;
}

const struct api_route receipt_routes[] = {
    { "GET", "/receipts", ANY_SANDBOX, get_receipts },
    { "GET", "/export", ANY_SANDBOX, get_export },
    { 0 },
};
