#include "node/receipts_head.h"

#include "base/wire.h"
#include "policy/canonical.h"
#include "record/receipt.h"

static struct hash seal_of(const struct hash *key, const struct hash *hash)
{
    return hash_keyed(key, "receipt", (struct cursor){ (const char *)hash, sizeof *hash });
}

static void put_hash(struct buf *out, const char *before, const struct hash *hash)
{
    struct hash_text text = hash_to_text(hash);
    buf_add_text(out, before);
    buf_add_text(out, text.hex);
    buf_add_text(out, "\"");
}

static void put_number(struct buf *out, const char *before, uint64_t value)
{
    buf_add_text(out, before);
    audit_put_number(out, value);
}

static char *close_with_seal(struct buf *object, struct hash seal)
{
    put_hash(object, ",\"seal\":\"", &seal);
    buf_add_text(object, "}");
    return buf_take(object);
}

char *receipt_seal(const struct hash *key, const json_t *receipt, struct hash *ret_hash)
{
    struct buf text = { 0 };
    canonical_write(&text, receipt);
    *ret_hash = hash_of(buf_view(&text));
    text.len--;
    return close_with_seal(&text, seal_of(key, ret_hash));
}

static bool remove_seal(const struct hash *key, json_t *receipt)
{
    struct hash claimed;
    if (!hash_from_text(json_get_string(receipt, "seal"), &claimed))
        return false;
    json_object_del(receipt, "seal");
    struct hash hash = receipt_hash(receipt), seal = seal_of(key, &hash);
    return hash_equal(&seal, &claimed);
}

json_t *receipt_unseal(const struct hash *key, const char *text, bool *ret_sealed)
{
    scoped_json json_t *receipt = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    json_object_del(receipt, "signature"); /* it is outside the hash, and the node stores none */
    *ret_sealed = remove_seal(key, receipt);
    return json_is_object(receipt) ? move_ptr(&receipt) : json_escaped(text);
}

json_t *head_to_json(const struct head *head)
{
    struct hash_text last = hash_to_text(&head->last);
    return json_pack("{s:I, s:I, s:s, s:o, s:b}", "count", head->count, "unsigned",
                     head->unsigned_count, "last", last.hex, "audit",
                     chain_link_to_json(&head->audit), "broken", head->broken);
}

/* By hand, since it is on the start path. The seal also says whose head it is. */
char *head_seal(const struct hash *key, const json_t *record, const struct head *head)
{
    struct buf text = { 0 };
    put_number(&text, "{\"count\":", (uint64_t)head->count);
    put_number(&text, ",\"unsigned\":", (uint64_t)head->unsigned_count);
    put_hash(&text, ",\"last\":\"", &head->last);
    put_hash(&text, ",\"last_alone\":\"", &head->last_alone);
    put_hash(&text, ",\"recipe\":\"", &head->recipe);
    put_hash(&text, ",\"row\":\"", &head->row);
    put_number(&text, ",\"audit\":{\"sequence\":", head->audit.sequence);
    put_hash(&text, ",\"uid\":\"", &head->audit.hash);
    buf_add_text(&text, head->broken ? "},\"broken\":true" : "}");
    size_t len = text.len;
    buf_put_string(&text, "");
    buf_put_string(&text, json_get_string(record, "name") ?: "");
    buf_put_string(&text, json_get_string(record, "id") ?: "");
    struct hash seal = hash_keyed(key, "head", buf_view(&text));
    text.len = len;
    return close_with_seal(&text, seal);
}

static bool read_head(const json_t *object, struct head *ret)
{
    ret->count = json_get_integer(object, "count");
    ret->unsigned_count = json_get_integer(object, "unsigned");
    ret->broken = json_get_bool(object, "broken");
    return hash_from_text(json_get_string(object, "last"), &ret->last) &&
           hash_from_text(json_get_string(object, "last_alone"), &ret->last_alone) &&
           hash_from_text(json_get_string(object, "recipe"), &ret->recipe) &&
           hash_from_text(json_get_string(object, "row"), &ret->row) &&
           chain_link_from_json(json_object_get(object, "audit"), &ret->audit);
}

bool head_load(struct store *store, const struct hash *key, const json_t *record,
               struct stored_head *ret, struct error *err)
{
    struct head head;
    scoped_buf struct buf text = { 0 };
    if (!store_find_texts(store, STORE_HEAD, json_get_string(record, "name"), &text, err))
        return false;
    scoped_json json_t *object =
        text.len > 0 ? json_loads(text.data, JSON_REJECT_DUPLICATES, NULL) : NULL;
    *ret = (struct stored_head){ .has_row = text.len > 0 };
    scoped_free char *genuine = read_head(object, &head) ? head_seal(key, record, &head) : NULL;
    ret->sealed = genuine && strcmp(genuine, text.data) == 0;
    if (ret->sealed)
        ret->head = head;
    return true;
}

static bool hash_stored(struct store *store, const char *name, struct head *ret, struct error *err)
{
    scoped_buf struct buf recipe = { 0 }, row = { 0 };
    if (!store_find_texts(store, STORE_RECIPE, name, &recipe, err) ||
        !store_find_texts(store, STORE_ROW, name, &row, err))
        return false;
    ret->recipe = hash_of(buf_view(&recipe));
    ret->row = hash_of(buf_view(&row));
    return true;
}

bool head_compare(struct store *store, const char *name, const struct head *head,
                  struct head_match *ret, struct error *err)
{
    struct head found;
    if (!hash_stored(store, name, &found, err))
        return false;
    *ret = (struct head_match){ hash_equal(&found.recipe, &head->recipe),
                                hash_equal(&found.row, &head->row) };
    return true;
}

static bool adopt(struct store *store, const struct hash *key, const json_t *record, json_t *heads,
                  struct error *err)
{
    const char *name = json_get_string(record, "name");
    struct head head = { 0 };
    scoped_buf struct buf receipts = { 0 };
    if (!name)
        return true;
    if (!store_find_texts(store, STORE_RECEIPTS, name, &receipts, err) ||
        !hash_stored(store, name, &head, err))
        return false;
    struct cursor in = buf_view(&receipts);
    for (const char *text; cursor_string(&in, &text); head.unsigned_count = ++head.count) {
        scoped_json json_t *receipt = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
        if (json_get_integer(receipt, "version") != UNSIGNED_RECEIPT_VERSION)
            return true;
        receipt_advance(&head.last, receipt);
        head.last_alone = receipt_hash(receipt);
    }
    scoped_free char *sealed = head_seal(key, record, &head);
    if (head.count > 0)
        json_object_set_new(heads, name, json_string(sealed));
    return true;
}

bool heads_adopt_unsigned(struct store *store, const struct hash *key, struct error *err)
{
    scoped_buf struct buf records = { 0 };
    scoped_json json_t *heads = json_object();
    if (!store_find_texts(store, STORE_ALL, NULL, &records, err))
        return false;
    struct cursor in = buf_view(&records);
    for (const char *text; cursor_string(&in, &text);) {
        scoped_json json_t *record = json_loads(text, 0, NULL);
        if (!adopt(store, key, record, heads, err))
            return false;
    }
    return json_object_size(heads) == 0 || store_set_heads(store, heads, err);
}
