/* Lists of sandboxes. Each run leaves a record, so the stopped ones are read a page at a time. */
#include "node/api.h"
#include "node/box.h"
#include "node/placement/consult.h"
#include "node/placement/placement.h"
#include "node/setup.h"
#include "node/store.h"
#include "node/web/query.h"

static json_t *as_listed(const struct node *node, const json_t *record)
{
    json_t *copy = setup_fill_in(node, record, false);
    json_object_del(copy, "ports");
    return copy;
}

/* The store has a running sandbox as it was at launch. */
static void freshen(struct node *node, json_t *records)
{
    const struct box *box;
    scoped_json json_t *live = json_object();
    LIST_FOREACH (box, &node->running, entry)
        json_object_set(live, json_get_string(box->record, "name"), box->record);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const char *name = json_get_string(json_array_get(records, i), "name");
        if (json_object_get(live, name))
            json_array_set(records, i, json_object_get(live, name));
        json_array_set_new(records, i, as_listed(node, json_array_get(records, i)));
    }
}

void boxes_add_usage(struct node *node, json_t *records)
{
    static const struct contract *const contracts[] = { &local_contract, &remote_contract };
    for (size_t each = 0; each < ARRAY_LEN(contracts); each++) {
        size_t i;
        json_t *record;
        scoped_json json_t *running = json_array();
        json_array_foreach (records, i, record)
            if (!json_is_object(json_object_get(record, "end")) &&
                contract_of(record) == contracts[each])
                json_array_append(running, record);
        if (json_array_size(running) > 0)
            contracts[each]->usage(node, running);
    }
}

static json_t *make_current(struct node *node, json_t *records)
{
    freshen(node, records);
    boxes_add_usage(node, records);
    return records;
}

static bool list_all(const struct call *call, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    json_int_t position = 0;
    buf_add_text(&text, "[");
    do {
        size_t i;
        const json_t *record;
        scoped_json json_t *page =
            make_current(call->node, store_page(call->node->store, &position, err));
        if (!page)
            return false;
        json_array_foreach (page, i, record) {
            buf_add_text(&text, text.len > 1 ? "," : "");
            json_write(&text, record);
        }
    } while (position);
    buf_add_text(&text, "]");
    client_reply_text(call->client, buf_view(&text));
    return true;
}

static bool hear_drivers(struct node *node, struct error *err)
{
    return consult_ends(node, NULL, err) && placement_measure(node, NULL, err);
}

static bool list(const struct call *call, struct error *err)
{
    if (!hear_drivers(call->node, err))
        return false;
    if (call_says(call, "all"))
        return list_all(call, err);
    enum store_query query = call_says(call, "recent") ? STORE_RECENT : STORE_RUNNING;
    json_t *records = make_current(call->node, store_find(call->node->store, query, NULL, err));
    return records && call_reply(call, records);
}

static bool list_page(const struct call *call, struct error *err)
{
    json_int_t position = 0;
    scoped_free char *after = query_get(call, "after");
    if (!query_check(call, "after", err))
        return false;
    if (after && !query_numbers(after, &position, 1))
        return query_refuse(err, "after", "give the `next` of the page before");
    if (!hear_drivers(call->node, err))
        return false;
    json_t *page = make_current(call->node, store_page(call->node->store, &position, err));
    return page && call_reply(call, json_pack("{s:o, s:o?}", "sandboxes", page, "next",
                                              position ? json_integer(position) : NULL));
}

const struct api_route listing_routes[] = {
    { "GET", "/v1/sandboxes", NO_SANDBOX, list },
    { "GET", "/v1/history", NO_SANDBOX, list_page },
    { 0 },
};
