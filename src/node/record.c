#include "node/record.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/wire.h"
#include "node/box_files.h"
#include "node/placement/placement.h"
#include "node/receipts.h"
#include "node/store.h"
#include "sandbox/messages.h"

enum {
    MAX_END_FILE = 64 << 10,
};

bool record_load(struct node *node, const char *name, json_t **ret, struct error *err)
{
    scoped_json json_t *found = store_find(node->store, STORE_SANDBOX, name, err);
    *ret = json_incref(json_array_get(found, 0));
    return found != NULL;
}

void record_replace(json_t *record, json_t *next)
{
    const char *key;
    void *later;
    json_t *value;
    json_object_foreach_safe(record, later, key, value) if (!json_object_get(next, key))
        json_object_del(record, key);
    /* Members that are the same stay where they are, so a borrowed name remains good. */
    json_object_foreach (next, key, value)
        if (!json_equal(value, json_object_get(record, key)))
            json_object_set(record, key, value);
}

json_t *record_receipt(const json_t *record, const char *kind, json_int_t time)
{
    const json_t *policy = json_object_get(record, "policy");
    return json_pack("{s:s, s:O, s:I, s:O?, s:O?, s:O?, s:O*}", "kind", kind, "sandbox",
                     json_object_get(record, "name"), "time", time, "policy_digest",
                     json_object_get(policy, "digest"), "revision",
                     json_object_get(policy, "revision"), "provider_revision",
                     json_object_get(policy, "provider_revision"), "hold",
                     json_object_get(record, "hold"));
}

void record_enforced(json_t *record, const json_t *said)
{
    static const char *const members[] = { "digest", "revision", "provider_revision" };
    json_t *enforced = json_object_get(record, "enforced");
    bool same = true;
    for (size_t i = 0; i < ARRAY_LEN(members); i++) {
        json_t *value = json_object_get(said, members[i]);
        if (value)
            json_object_set(enforced, members[i], value);
        same &= json_equal(json_object_get(enforced, members[i]),
                           json_object_get(json_object_get(record, "policy"), members[i]));
    }
    if (json_get_bool(said, "held"))
        json_object_set_new(enforced, "held", json_true());
    else if (said)
        json_object_del(enforced, "held");
    json_object_set_new(enforced, "status",
                        json_string(json_object_get(enforced, "error") ? "failed"
                                    : same                             ? "loaded"
                                                                       : "pending"));
}

json_t *record_last_words(const struct node *node, const json_t *record)
{
    scoped_free char *path = box_files_path(node, json_get_string(record, "id") ?: "", BOX_END);
    return json_read_file(path, MAX_END_FILE);
}

json_t *record_verdict(const char *reason, const struct error *why)
{
    return json_pack("{s:s, s:o}", "reason", reason, "error", json_from_error(why));
}

void buf_put_verdict(struct buf *out, const char *reason, const struct error *why)
{
    buf_put_u32(out, 0);
    buf_put_string(out, reason);
    buf_put_error(out, why);
}

/* A supervisor that ended for the verdict has written the finding itself. */
static void note_finding(struct node *node, json_t *record, const json_t *said,
                         const json_t *verdict)
{
    struct error unheard; /* the receipt says the same */
    if (!verdict || json_equal(json_object_get(said, "reason"), json_object_get(verdict, "reason")))
        return;
    scoped_json json_t *note =
        json_pack("{s:s, s:O, s:b, s:O}", "kind", "finding", "title",
                  json_object_get(json_object_get(verdict, "error"), "message"), "allowed", false,
                  "rule", json_object_get(verdict, "reason"));
    (void)!receipts_note(node, record, note, &unheard);
}

static json_t *describe_end(const json_t *said, const json_t *verdict)
{
    const json_t *cause = verdict ?: said;
    return json_pack("{s:s, s:I, s:I, s:O*}", "reason", json_get_string(cause, "reason") ?: "lost",
                     "code", said && !verdict ? json_get_integer(said, "code") : EXIT_CORDON,
                     "time", json_get_integer(said, "time") ?: clock_ms(CLOCK_REALTIME), "error",
                     json_object_get(cause, "error"));
}

bool record_close(struct node *node, json_t *record, const json_t *recipe, const json_t *said,
                  const json_t *verdict, struct error *err)
{
    json_t *end = describe_end(said, verdict), *enforced = json_object_get(record, "enforced");
    if (!record_digest(record)[0]) /* the receipts could not say, so the supervisor's word is all */
        json_object_set(json_object_get(record, "policy"), "digest",
                        json_object_get(said, "digest"));
    if (json_object_get(said, "digest"))
        record_enforced(record, said);
    else if (said)
        json_object_set_new(enforced, "status", json_string("failed"));
    json_object_del(enforced, "held");
    if (json_member_is(json_object_get(record, "hold"), "scope", "workspace"))
        json_object_del(record, "hold");
    json_object_set_new(record, "state", json_string("stopped"));
    json_object_set_new(record, "supervisor_pid", json_null());
    json_object_set_new(json_object_get(record, "ports"), "listening", json_array());
    json_object_set_new(record, "end", end);
    note_finding(node, record, said, verdict);

    scoped_json json_t *receipt = record_receipt(record, "end", json_get_integer(end, "time"));
    json_object_update(receipt, end);
    json_object_set(receipt, "usage", json_object_get(said, "usage") ?: json_null());
    json_object_set(receipt, "audit", json_object_get(said, "audit"));
    json_object_set_new(receipt, "cleanup", contract_of(record)->remains(node, record));
    json_object_set(receipt, "place", json_object_get(record, "place"));
    return receipts_commit(node, record, recipe, receipt, err);
}

bool record_proof(struct node *node, const char *id, uint8_t *ret, struct error *err)
{
    scoped_free char *purpose = xasprintf("supervisor %s", id);
    return notary_secret(node, purpose, ret, err);
}
