/* Lists of sandboxes. Each run leaves a record, so the stopped ones are read a page at a time,
 * and passed on as text: to parse one and write it again takes ten times as long. */
#include "base/alloc.h"
#include "base/text.h"
#include "node/api.h"
#include "node/box.h"
#include "node/placement/consult.h"
#include "node/placement/placement.h"
#include "node/roll.h"
#include "node/setup.h"
#include "node/store.h"
#include "node/web/query.h"
#include "protocol/json_scan.h"

#define PORTS_KEY ",\"ports\":"

enum pick {
    RECORD,
    NAME,
    SETUP,
    SETUP_DIRECTORY,
    PORTS,
    END,
    PICKS,
};

static const struct json_pick picks[PICKS] = {
    [NAME] = JSON_PICK(RECORD, "name"),
    [SETUP] = JSON_PICK(RECORD, "setup"),
    [SETUP_DIRECTORY] = JSON_PICK(SETUP, "directory"),
    [PORTS] = JSON_PICK(RECORD, "ports"),
    [END] = JSON_PICK(RECORD, "end"),
};

struct listing {
    struct node *node;
    const char *members; /* those to give of each record, with commas between; NULL for all */
    struct buf text;
    size_t count;
};

static json_t *as_listed(const struct node *node, const json_t *record)
{
    json_t *copy = setup_fill_in(node, record, false);
    json_object_del(copy, "ports");
    return copy;
}

static json_t *running_by_name(const struct node *node)
{
    const struct box *box;
    json_t *live = json_object();
    LIST_FOREACH (box, &node->running, entry)
        json_object_set(live, json_get_string(box->record, "name"), box->record);
    return live;
}

/* The store has a running sandbox as it was at launch. */
static void freshen(struct node *node, json_t *records)
{
    scoped_json json_t *live = running_by_name(node);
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

/* Pages */

static bool is_named_in(const json_t *by_name, const struct json_span *name)
{
    if (json_object_size(by_name) == 0)
        return false;
    scoped_free char *key = xstrndup(name->text.data + 1, name->text.len - 2);
    return json_object_get(by_name, key) != NULL;
}

static void add_between(struct buf *out, const char *from, const char *to)
{
    buf_add(out, from, (size_t)(to - from));
}

static void add_setup(struct buf *out, const struct node *node, const struct json_span *setup)
{
    struct error unheard;
    scoped_json json_t *stored = json_pack("{s:o?}", "setup", json_parse(setup->text, &unheard));
    scoped_json json_t *filled = setup_fill_in(node, stored, false);
    json_write(out, json_object_get(filled, "setup"));
}

/* Does as_listed on the text of a record that has ended, is not among `changed`, and is laid out as
 * the node writes one. Otherwise it is false. */
static bool add_settled(struct buf *out, const struct node *node, const char *text,
                        const json_t *changed)
{
    struct error unusual;
    struct json_span at[PICKS];
    if (!json_scan(cursor_of(text), picks, PICKS, at, &unusual) ||
        at[END].kind != JSON_KIND_OBJECT || at[NAME].kind != JSON_KIND_STRING || at[NAME].escaped ||
        is_named_in(changed, &at[NAME]) || !at[SETUP].kind || !at[PORTS].kind)
        return false;
    struct cursor setup = at[SETUP].text, ports = at[PORTS].text;
    const char *after_setup = setup.data + setup.len;
    if (!text_after(after_setup, PORTS_KEY) || after_setup + strlen(PORTS_KEY) != ports.data)
        return false;
    add_between(out, text, at[SETUP_DIRECTORY].kind ? setup.data : after_setup);
    if (at[SETUP_DIRECTORY].kind)
        add_setup(out, node, &at[SETUP]);
    buf_add_text(out, ports.data + ports.len);
    return true;
}

static bool is_among(const char *list, struct cursor word)
{
    struct cursor rest = cursor_of(list);
    for (struct cursor each; cursor_until(&rest, ',', &each);)
        if (cursor_equal(each, word))
            return true;
    return cursor_equal(rest, word);
}

static void add_record(struct listing *listing, struct cursor record)
{
    struct buf *out = &listing->text;
    buf_add(out, ",", listing->count++ > 0);
    if (!listing->members)
        return buf_add(out, record.data, record.len);
    buf_add_text(out, "{");
    size_t start = out->len;
    record = cursor_trimmed(record);
    for (struct json_span key, value; json_scan_member(&record, &key, &value);) {
        if (!is_among(listing->members, cursor_unquoted(key.text)))
            continue;
        buf_add(out, ",", out->len > start);
        add_between(out, key.text.data, value.text.data + value.text.len);
    }
    buf_add_text(out, "}");
}

/* The others are made current together, since their usage is measured at once. */
static bool add_page(void *arg, json_int_t *position, struct error *err)
{
    struct listing *listing = arg;
    struct node *node = listing->node;
    scoped_buf struct buf stored = { 0 }, settled = { 0 }; /* which has "" for each of the others */
    scoped_json json_t *others = json_array(), *changed = running_by_name(node);
    json_object_update(changed, store_owed(node->store));
    if (!store_page_texts(node->store, position, &stored, err))
        return false;
    const char *text;
    for (struct cursor in = buf_view(&stored); cursor_string(&in, &text);) {
        if (!add_settled(&settled, node, text, changed) &&
            json_array_append_new(others, store_parse_record(node->store, text, err)) < 0)
            return false;
        buf_put_string(&settled, "");
    }
    make_current(node, others);
    size_t next = 0;
    for (struct cursor in = buf_view(&settled); cursor_string(&in, &text);) {
        scoped_buf struct buf other = { 0 };
        if (!text[0])
            json_write(&other, json_array_get(others, next++));
        add_record(listing, text[0] ? cursor_of(text) : buf_view(&other));
    }
    return true;
}

static bool answer_with_all(void *arg, struct client *client, struct error *err)
{
    struct listing *listing = arg;
    buf_add_text(&listing->text, "]");
    client_reply_text(client, buf_view(&listing->text));
    return true;
}

static void release(void *listing)
{
    buf_free(&((struct listing *)listing)->text);
    free(listing);
}

static bool list_all(const struct call *call)
{
    static const struct roll_reader reader = { add_page, answer_with_all, release };
    struct listing *listing = xnew(struct listing);
    listing->node = call->node;
    buf_add_text(&listing->text, "[");
    roll_call(call->client, &reader, listing);
    return true;
}

/* Routes */

static bool hear_drivers(struct node *node, struct error *err)
{
    return consult_ends(node, NULL, err) && placement_measure(node, NULL, err);
}

static bool list(const struct call *call, struct error *err)
{
    if (!hear_drivers(call->node, err))
        return false;
    if (call_says(call, "all"))
        return list_all(call);
    enum store_query query = call_says(call, "recent") ? STORE_RECENT : STORE_RUNNING;
    json_t *records = make_current(call->node, store_find(call->node->store, query, NULL, err));
    return records && call_reply(call, records);
}

static bool list_page(const struct call *call, struct error *err)
{
    json_int_t position = 0;
    scoped_free char *after = query_get(call, "after"), *members = query_get(call, "members");
    if (!query_check(call, "after,members", err))
        return false;
    if (after && !query_numbers(after, &position, 1))
        return query_refuse(err, "after", "give the `next` of the page before");
    if (!hear_drivers(call->node, err))
        return false;
    struct listing listing = { call->node, members };
    buf_add_text(&listing.text, "{\"sandboxes\":[");
    bool listed = add_page(&listing, &position, err);
    scoped_buf struct buf text = listing.text;
    if (!listed)
        return false;
    if (position)
        buf_printf(&text, "],\"next\":%lld}", position);
    else
        buf_add_text(&text, "],\"next\":null}");
    client_reply_text(call->client, buf_view(&text));
    return true;
}

const struct api_route listing_routes[] = {
    { "GET", "/v1/sandboxes", NO_SANDBOX, list },
    { "GET", "/v1/history", NO_SANDBOX, list_page },
    { 0 },
};
