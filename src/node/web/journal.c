#include "node/web/journal.h"

#include "base/clock.h"
#include "node/box.h"
#include "node/store.h"
#include "node/web/events.h"
#include "node/web/metrics.h"
#include "node/web/tally.h"
#include "node/web/trail.h"

static const struct {
    const char *kind, *type;
} receipt_events[] = {
    { "launch", SANDBOX_STARTED },     { "revision", SANDBOX_REVISED }, { "hold", "sandbox.held" },
    { "release", "sandbox.released" }, { "end", SANDBOX_ENDED },
};

static const char *const shown_of_receipt[] = { "kind",     "sequence",          "policy_digest",
                                                "revision", "provider_revision", "reason",
                                                "code" };

static json_t *entry_new(const char *type, const json_t *name, const json_t *id)
{
    return json_pack("{s:s*, s:I, s:O*, s:O*}", "type", type, "time",
                     (json_int_t)clock_ms(CLOCK_REALTIME), "sandbox", name, "sandbox_id", id);
}

static void add_log(struct node *node, json_t *entry, const json_t *record, json_int_t last)
{
    struct error unheard; /* storing the entry will fail likewise */
    const char *name = json_get_string(record, "name");
    scoped_json json_t *found = store_find(node->store, STORE_LOG_END, name, &unheard);
    json_int_t after = json_integer_value(json_array_get(found, 0));
    if (!found || last <= after)
        return;
    if (!json_object_get(entry, "logs"))
        json_object_set_new(entry, "logs", json_array());
    json_array_append_new(json_object_get(entry, "logs"),
                          json_pack("{s:s, s:O, s:I, s:I}", "name", name, "id",
                                    json_object_get(record, "id"), "after", after, "last", last));
}

json_t *journal_of_receipt(struct node *node, const json_t *record, const json_t *receipt,
                           const struct hash *hash)
{
    const char *type = "sandbox.changed";
    for (size_t i = 0; i < ARRAY_LEN(receipt_events); i++)
        if (strcmp(receipt_events[i].kind, json_get_string(receipt, "kind")) == 0)
            type = receipt_events[i].type;
    json_t *entry = entry_new(type, json_object_get(record, "name"), json_object_get(record, "id"));
    json_t *shown = json_pack("{s:s}", "digest", hash_to_text(hash).hex);
    for (size_t i = 0; i < ARRAY_LEN(shown_of_receipt); i++)
        json_object_set(shown, shown_of_receipt[i], json_object_get(receipt, shown_of_receipt[i]));
    json_object_set_new(entry, "receipt", shown);
    json_int_t last = json_get_integer(json_object_get(receipt, "audit"), "sequence");
    if (last > 0)
        add_log(node, entry, record, last);
    return entry;
}

json_t *journal_of_approval(const json_t *approval, const char *type)
{
    json_t *entry = entry_new(type, json_object_get(approval, "sandbox"),
                              json_object_get(approval, "sandbox_id"));
    json_object_set(entry, "approval_id", json_object_get(approval, "id"));
    json_object_set(entry, "state", json_object_get(approval, "state"));
    return entry;
}

void journal_announce(const json_t *entry)
{
    metrics_count(entry);
    tally_stir(entry);
    events_stir(entry);
}

bool journal_remove(struct node *node, const json_t *record, struct error *err)
{
    scoped_json json_t *entry =
        entry_new(SANDBOX_REMOVED, json_object_get(record, "name"), json_object_get(record, "id"));
    if (!store_remove(node->store, json_get_string(record, "name"), entry, err))
        return false;
    journal_announce(entry);
    return true;
}

static void store_logs(struct node *node, const json_t *entry)
{
    struct error unheard; /* the next entry for these logs will begin where this one does */
    if (json_object_get(entry, "logs") && store_note(node->store, entry, &unheard))
        journal_announce(entry);
}

void journal_note_log(struct node *node, const json_t *record)
{
    scoped_json json_t *entry = entry_new(NULL, NULL, NULL);
    add_log(node, entry, record, trail_last(node, record));
    store_logs(node, entry);
}

void journal_note_logs(struct node *node)
{
    const struct box *box;
    scoped_json json_t *entry = entry_new(NULL, NULL, NULL);
    LIST_FOREACH (box, &node->running, entry)
        add_log(node, entry, box->record, trail_last(node, box->record));
    store_logs(node, entry);
    store_tidy(node->store);
}
