#include "record/export.h"

#include "base/alloc.h"
#include "base/text.h"
#include "record/log_check.h"

void export_hash_lines(struct hasher *hasher, struct cursor lines)
{
    for (struct cursor line; cursor_line(&lines, &line);) {
        line = cursor_trimmed(line);
        hasher_add(hasher, line);
        hasher_add(hasher, (struct cursor){ "\n", line.len > 0 });
    }
}

static void put_last_line(struct buf *out, json_t *content)
{
    scoped_json json_t *line = json_pack("{s:o}", EXPORT_TRAILER, content);
    json_write(out, line);
    buf_add_text(out, "\n");
}

void export_put_trailer(struct buf *out, const struct hasher *hasher,
                        const struct hash *private_key)
{
    struct hash hash = hasher_peek(hasher);
    put_last_line(
        out, json_pack("{s:o?}", "signature", signature_make(private_key, SIGNED_EXPORT, &hash)));
}

void export_put_failure(struct buf *out, const struct error *why)
{
    put_last_line(out, json_pack("{s:o}", "error", json_from_error(why)));
}

struct export_check {
    struct expectation expected;
    struct findings findings;
    struct buf partial; /* a line that has not ended yet */
    struct hasher *hasher;

    json_t *header, *trailer;
    const json_t *head; /* in the header */
    struct hash key;

    json_int_t receipts, signed_receipts, sequence;
    struct hash last; /* see receipt_advance */
    bool chain_is_sound;
    json_t *last_receipt;
    struct log_check log;
};

struct export_check *export_check_new(const struct expectation *expected)
{
    struct export_check *check = xnew(struct export_check);
    check->expected = *expected;
    check->findings.list = json_array();
    check->hasher = hasher_new();
    check->chain_is_sound = true;
    check->log.findings = &check->findings;
    return check;
}

void export_check_free(struct export_check *check)
{
    json_decref(check->findings.list);
    buf_free(&check->partial);
    free(check->hasher);
    json_decref(check->header);
    json_decref(check->trailer);
    json_decref(check->last_receipt);
    log_check_free(&check->log);
    free(check);
}

static json_t *parse(struct cursor line)
{
    return json_loadb(line.data, line.len, JSON_REJECT_DUPLICATES, NULL);
}

static bool not_an_export(struct error *err, const char *why)
{
    error_set(err, "export_invalid", "this is not an export of receipts: %s", why);
    return fail_hint(err, "make one with `cordon receipts NAME --export FILE`, and keep its lines "
                          "as they are");
}

static void check_origin(struct export_check *check)
{
    const struct expectation *expected = &check->expected;
    const char *name = json_get_string(check->header, "sandbox");
    if (expected->signer == SIGNER_UNKNOWN)
        findings_add(&check->findings, "signer_unknown",
                     "anyone could have signed it; name the key of the node that did with --key");
    else if (!hash_equal(&expected->key, &check->key))
        findings_add(&check->findings, "foreign_key", "%s",
                     expected->signer == SIGNER_GIVEN
                         ? "it is signed with another key than the one given"
                         : "it is not signed with this node's key; name another node's with --key");
    if (expected->sandbox && strcasecmp(expected->sandbox, name) != 0)
        findings_add(&check->findings, "foreign_sandbox",
                     "it is the record of %.100s, not of %.100s", name, expected->sandbox);
    if (!json_is_object(check->head))
        findings_add(&check->findings, "head_missing",
                     "the head of the chain of receipts is missing or edited, or the node's key "
                     "was replaced");
    if (json_get_bool(check->head, "broken"))
        findings_add(&check->findings, "record_edited",
                     "the node has found the stored record, recipe or receipts changed");
}

static bool read_header(struct export_check *check, struct cursor line, struct error *err)
{
    scoped_json json_t *header = parse(line);
    const char *key = json_get_string(header, "key") ?: "";
    if (!json_member_is(header, "format", EXPORT_FORMAT))
        return not_an_export(err, "its first line is not the header");
    if (json_get_integer(header, "version") > EXPORT_VERSION) {
        error_set(err, "export_too_new", "this export has version %lld, and this Cordon knows %d",
                  json_get_integer(header, "version"), EXPORT_VERSION);
        return fail_hint(err, "check it with the newer Cordon that wrote it");
    }
    if (!public_key_from_text(cursor_of(key), &check->key) || !json_get_string(header, "sandbox"))
        return not_an_export(err, "its header names no key or no sandbox");
    check->header = move_ptr(&header);
    check->head = json_object_get(check->header, "head");
    check->log.may_start_unchained = json_get_integer(check->head, "unsigned") > 0;
    log_check_pin(&check->log, json_object_get(check->head, "audit"));
    log_check_pin(&check->log, json_object_get(check->header, "supervisor"));
    check_origin(check);
    return true;
}

static bool same(const json_t *a, const json_t *b, const char *member)
{
    return json_equal(json_object_get(a, member), json_object_get(b, member));
}

static bool follows_last(const struct export_check *check, const json_t *receipt,
                         const char *member)
{
    struct hash claimed;
    return hash_from_text(json_get_string(receipt, member), &claimed) &&
           hash_equal(&claimed, &check->last);
}

/* Each fault is reported once: after one, what follows is judged by its sequence number alone. */
static void check_signed(struct export_check *check, const json_t *receipt)
{
    struct hash hash = receipt_hash(receipt);
    json_int_t before = check->sequence++, count = check->findings.count;
    if (!signature_holds(&check->key, SIGNED_RECEIPT, &hash,
                         json_get_string(receipt, "signature"))) {
        findings_add(&check->findings, "receipt_edited", "receipt %lld is not as the node wrote it",
                     check->receipts);
    } else if (!same(receipt, check->header, "sandbox") ||
               !same(receipt, check->header, "sandbox_id")) {
        findings_add(&check->findings, "receipt_foreign",
                     "receipt %lld belongs to another sandbox, %.100s", check->receipts,
                     json_get_string(receipt, "sandbox") ?: "");
    } else {
        check->signed_receipts++;
        check->sequence = json_get_integer(receipt, "sequence") & INT32_MAX;
        log_check_pin(&check->log, json_object_get(receipt, "audit"));
        if (check->sequence != before + 1)
            findings_add(&check->findings, "receipt_order",
                         "receipt %lld stands where %lld should: receipts were dropped, repeated "
                         "or reordered",
                         check->sequence, before + 1);
        else if (check->chain_is_sound && !follows_last(check, receipt, "previous"))
            findings_add(&check->findings, "receipt_edited",
                         "what comes before receipt %lld was changed", check->sequence);
    }
    check->chain_is_sound &= check->findings.count == count;
}

static void read_receipt(struct export_check *check, struct cursor line)
{
    scoped_json json_t *receipt = parse(line) ?: json_null();
    if (++check->receipts <= json_get_integer(check->head, "unsigned") &&
        json_get_integer(receipt, "version") == UNSIGNED_RECEIPT_VERSION)
        check->sequence++;
    else
        check_signed(check, receipt);
    receipt_advance(&check->last, receipt);
    json_decref(check->last_receipt);
    check->last_receipt = move_ptr(&receipt);
}

static bool read_line(struct export_check *check, struct cursor line, struct error *err)
{
    if (!check->header)
        cursor_take(&line, UTF8_BOM);
    line = cursor_trimmed(line);
    if (line.len == 0)
        return true;
    if (check->trailer) {
        json_decref(move_ptr(&check->trailer));
        findings_add(&check->findings, "export_edited", "there are lines after the export's end");
    }
    if (check->header && cursor_starts_with(line, "{\"" EXPORT_TRAILER "\"")) {
        check->trailer = parse(line) ?: json_null();
        return true;
    }
    export_hash_lines(check->hasher, line);
    if (!check->header)
        return read_header(check, line, err);
    if (check->receipts < json_get_integer(check->header, "receipts"))
        read_receipt(check, line);
    else
        log_check_line(&check->log, line);
    return true;
}

static bool read_partial(struct export_check *check, struct error *err)
{
    struct cursor line = { check->partial.data, check->partial.len };
    check->partial.len = 0;
    return read_line(check, line, err);
}

bool export_check_feed(struct export_check *check, struct cursor bytes, struct error *err)
{
    for (struct cursor line; cursor_until(&bytes, '\n', &line);) {
        if (check->partial.len > 0)
            buf_add(&check->partial, line.data, line.len);
        if (!(check->partial.len > 0 ? read_partial(check, err) : read_line(check, line, err)))
            return false;
    }
    buf_add(&check->partial, bytes.data, bytes.len);
    return check->partial.len <= EXPORT_MAX_LINE || not_an_export(err, "a line is over 64 MiB");
}

static bool is_running(const struct export_check *check)
{
    return json_member_is(check->header, "state", "running");
}

static void check_chain_end(struct export_check *check)
{
    json_int_t written = json_get_integer(check->head, "count");
    if (check->receipts < written)
        findings_add(&check->findings, "receipt_missing",
                     "the node wrote %lld receipts, and %lld are left", written, check->receipts);
    else if (!check->chain_is_sound || !json_is_object(check->head))
        return;
    else if (!follows_last(check, check->head, "last"))
        findings_add(&check->findings, "receipt_edited",
                     "the receipts do not end as the node left them");
    else if (!same(check->last_receipt, check->header, "policy_digest"))
        findings_add(&check->findings, "record_edited",
                     "the sandbox's record names another policy than its last receipt");
}

json_t *export_check_finish(struct export_check *check, struct error *err)
{
    static const char *const signers[] = {
        [SIGNER_UNKNOWN] = "unknown",
        [SIGNER_THIS_NODE] = "this_node",
        [SIGNER_GIVEN] = "given",
    };
    if (!read_partial(check, err) || (!check->header && !not_an_export(err, "it is empty")))
        return NULL;
    const json_t *trailer = json_object_get(check->trailer, EXPORT_TRAILER);
    if (json_object_get(trailer, "error")) {
        json_to_error(json_object_get(trailer, "error"), err);
        return NULL;
    }
    check_chain_end(check);
    json_t *audit = log_check_finish(&check->log, is_running(check));
    struct hash hash = hasher_peek(check->hasher);
    if (!signature_holds(&check->key, SIGNED_EXPORT, &hash, json_get_string(trailer, "signature")))
        findings_add(&check->findings, "export_edited", "the export %s",
                     trailer ? "is not as it was signed" : "was cut short");
    bool foreign = !hash_equal(&check->expected.key, &check->key);
    return json_pack(
        "{s:b, s:O, s:O?, s:O?, s:o, s:s, s:{s:I, s:I}, s:o, s:O, s:I}", "ok",
        check->findings.count == 0, "sandbox", json_object_get(check->header, "sandbox"), "state",
        json_object_get(check->header, "state"), "time", json_object_get(check->header, "time"),
        "key", public_key_to_json(&check->key), "signer",
        signers[foreign ? SIGNER_UNKNOWN : check->expected.signer], "receipts", "signed",
        check->signed_receipts, "unsigned", check->receipts - check->signed_receipts, "audit",
        audit, "findings", check->findings.list, "finding_count", check->findings.count);
}
