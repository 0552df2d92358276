#include "node/receipts_head.h"

#include "base/wire.h"
#include "record/receipt.h"

static json_t *hash_to_json(const struct hash *hash)
{
    struct hash_text text = hash_to_text(hash);
    return json_string(text.hex);
}

static struct hash seal_of(const struct hash *key, const char *purpose, const struct hash *hash)
{
    return hash_keyed(key, purpose, (struct cursor){ (const char *)hash, sizeof *hash });
}

static struct hash add_seal(const struct hash *key, const char *purpose, json_t *object)
{
    struct hash hash = receipt_hash(object), seal = seal_of(key, purpose, &hash);
    json_object_set_new(object, "seal", hash_to_json(&seal));
    return hash;
}

/* Whether it held. A `signature` is outside the hash, and the node stores none. */
static bool remove_seal(const struct hash *key, const char *purpose, json_t *object)
{
    struct hash claimed;
    if (!hash_from_text(json_get_string(object, "seal"), &claimed))
        return false;
    json_object_del(object, "seal");
    struct hash hash = receipt_hash(object), seal = seal_of(key, purpose, &hash);
    return hash_equal(&seal, &claimed);
}

struct hash receipt_seal(const struct hash *key, json_t *receipt)
{
    return add_seal(key, "receipt", receipt);
}

json_t *receipt_unseal(const struct hash *key, const char *text, bool *ret_sealed)
{
    scoped_json json_t *receipt = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    json_object_del(receipt, "signature");
    *ret_sealed = remove_seal(key, "receipt", receipt);
    return json_is_object(receipt) ? move_ptr(&receipt) : json_escaped(text);
}

json_t *head_to_json(const struct head *head)
{
    return json_pack("{s:I, s:I, s:o, s:o, s:b}", "count", head->count, "unsigned",
                     head->unsigned_count, "last", hash_to_json(&head->last), "audit",
                     chain_link_to_json(&head->audit), "broken", head->broken);
}

char *head_seal(const struct hash *key, const json_t *record, const struct head *head)
{
    struct buf text = { 0 };
    scoped_json json_t *object = head_to_json(head);
    json_object_set_new(object, "last_alone", hash_to_json(&head->last_alone));
    json_object_set_new(object, "recipe", hash_to_json(&head->recipe));
    json_object_set(object, "name", json_object_get(record, "name"));
    json_object_set(object, "id", json_object_get(record, "id"));
    add_seal(key, "head", object);
    json_write(&text, object);
    return buf_take(&text);
}

static bool read_head(const json_t *object, const json_t *record, struct head *ret)
{
    ret->count = json_get_integer(object, "count");
    ret->unsigned_count = json_get_integer(object, "unsigned");
    ret->broken = json_get_bool(object, "broken");
    return json_equal(json_object_get(object, "name"), json_object_get(record, "name")) &&
           json_equal(json_object_get(object, "id"), json_object_get(record, "id")) &&
           hash_from_text(json_get_string(object, "last"), &ret->last) &&
           hash_from_text(json_get_string(object, "last_alone"), &ret->last_alone) &&
           hash_from_text(json_get_string(object, "recipe"), &ret->recipe) &&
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
    ret->sealed = remove_seal(key, "head", object) && read_head(object, record, &head);
    if (ret->sealed)
        ret->head = head;
    return true;
}

static bool adopt(struct store *store, const struct hash *key, const json_t *record, json_t *heads,
                  struct error *err)
{
    const char *name = json_get_string(record, "name");
    scoped_buf struct buf receipts = { 0 }, recipe = { 0 };
    if (!name)
        return true;
    if (!store_find_texts(store, STORE_RECEIPTS, name, &receipts, err) ||
        !store_find_texts(store, STORE_RECIPE, name, &recipe, err))
        return false;
    struct head head = { .recipe = hash_of(buf_view(&recipe)) };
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
