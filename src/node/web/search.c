/* A child reads each log backwards, until its events are too old to get onto the page. */
#include "node/web/search.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "node/errand.h"
#include "node/roll.h"
#include "node/store.h"
#include "node/web/query.h"
#include "node/web/trail.h"

enum {
    DEFAULT_LIMIT = 100,
    MAX_LIMIT = 1000,
    WINDOW = 256,         /* events that are read forwards at a time */
    MAX_WINDOW = 8192,    /* which it grows to while too few are found */
    LOGS_PER_GLANCE = 64, /* at whether the client has left */
};

/* The order of events, and what a page's `next` says. */
enum {
    TIME,
    SANDBOX,
    SEQUENCE,
    KEY_PARTS
};

struct hit {
    json_int_t key[KEY_PARTS];
    char *json;
    const struct roll_name *owner;
};

struct search {
    const struct node *node;
    struct buf names; /* for roll_take_name, oldest first */
    char *sandboxes, *verdict, *classes, *text;
    json_int_t limit, before[KEY_PARTS];

    struct hit *hits; /* newest first, and one more than the limit if there is another page */
    size_t count;

    /* Of the window that is being read */
    const struct roll_name *owner;
    json_int_t sandbox, last, oldest_time;
};

static void search_free(void *arg)
{
    struct search *search = arg;
    buf_free(&search->names);
    free(search->sandboxes);
    free(search->verdict);
    free(search->classes);
    free(search->text);
    free(search);
}

static bool is_older(const json_int_t *key, const json_int_t *than)
{
    for (size_t i = 0; i < KEY_PARTS; i++)
        if (key[i] != than[i])
            return key[i] < than[i];
    return false;
}

static bool passes(const struct search *search, const struct trail_event *event)
{
    char class[24];
    snprintf(class, sizeof class, "%lld", event->class);
    return query_admits(search->verdict, event->denied ? "denied" : "allowed") &&
           query_admits(search->classes, class) &&
           (!search->text || strcasestr(event->json, search->text));
}

/* Something that the line of every event which passes has. */
static const char *clue_of(const struct search *search)
{
    if (search->text)
        return search->text;
    if (search->verdict && strcasecmp(search->verdict, "denied") == 0)
        return "\"Denied\"";
    bool one_class = search->classes && search->classes[0] != '0' && !strchr(search->classes, ',');
    return one_class ? search->classes : "";
}

static json_t *as_record(const struct roll_name *owner)
{
    return json_pack("{s:s, s:s}", "name", owner->name, "id", owner->id);
}

static bool is_full(const struct search *search)
{
    return search->count > (size_t)search->limit;
}

static bool consider(const struct trail_event *event, void *arg)
{
    struct search *search = arg;
    if (event->sequence > search->last)
        return false;
    search->oldest_time = MIN(search->oldest_time, event->time);
    struct hit hit = { { event->time, search->sandbox, event->sequence } };
    if (!is_older(hit.key, search->before) ||
        (is_full(search) && is_older(hit.key, search->hits[search->limit].key)) ||
        !passes(search, event))
        return true;
    if (is_full(search))
        free(search->hits[--search->count].json);
    size_t at = search->count++;
    for (; at > 0 && is_older(search->hits[at - 1].key, hit.key); at--)
        search->hits[at] = search->hits[at - 1];
    hit.json = xstrdup(event->json);
    hit.owner = search->owner;
    search->hits[at] = hit;
    return true;
}

/* Once the page is full, every event's time is wanted, so as to stop as soon as may be. */
static void search_long_log(struct search *search)
{
    scoped_json json_t *record = as_record(search->owner);
    search->last = trail_last(search->node, record);
    for (json_int_t window = WINDOW; search->last > 0 && !errand_is_abandoned();) {
        search->oldest_time = INT64_MAX;
        trail_skim(search->node, record, MAX(search->last - window, 0),
                   is_full(search) ? "" : clue_of(search), consider, search);
        bool rotated_away = search->oldest_time == INT64_MAX;
        if (rotated_away ||
            (is_full(search) && search->oldest_time < search->hits[search->limit].key[TIME]))
            break;
        search->last -= window;
        window = is_full(search) ? WINDOW : MIN(2 * window, MAX_WINDOW);
    }
}

static void search_log(struct search *search, const struct roll_name *owner)
{
    search->owner = owner;
    search->sandbox = strtoll(owner->id, NULL, 16);
    search->last = INT64_MAX;
    if (!trail_read_short(search->node, owner->id, 0, consider, search))
        search_long_log(search);
}

static void add_hit(struct buf *answer, const struct hit *hit)
{
    scoped_json json_t *record = as_record(hit->owner);
    scoped_free char *members = trail_members(record);
    buf_printf(answer, "{%s,\"event\":%s}", members, hit->json);
}

static bool find_page(void *arg, struct buf *answer, struct error *err)
{
    struct search *search = arg;
    scoped_buf struct buf list = { 0 };
    struct cursor in = buf_view(&search->names);
    for (struct roll_name owner; roll_take_name(&in, &owner);)
        buf_add(&list, &owner, sizeof owner);
    const struct roll_name *owners = (const void *)list.data;
    search->hits = xcalloc((size_t)search->limit + 1, sizeof *search->hits);
    for (size_t i = list.len / sizeof *owners;
         i-- > 0 && (i % LOGS_PER_GLANCE || !errand_is_abandoned());)
        search_log(search, &owners[i]);
    buf_add_text(answer, "{\"events\":[");
    for (size_t i = 0; i < MIN(search->count, (size_t)search->limit); i++) {
        buf_add(answer, ",", i > 0);
        add_hit(answer, &search->hits[i]);
    }
    const json_int_t *key = search->hits[search->limit - 1].key;
    if (is_full(search))
        buf_printf(answer, "],\"next\":\"%lld-%lld-%lld\"}", key[TIME], key[SANDBOX],
                   key[SEQUENCE]);
    else
        buf_add_text(answer, "],\"next\":null}");
    return true;
}

/* This cuts the list up. */
static bool find_named(struct store *store, char *list, struct buf *names, struct error *err)
{
    while (list) {
        const char *name = strsep(&list, ",");
        if (list && query_admits(list, name)) /* it comes again */
            continue;
        if (!roll_find_name(store, name, names, err))
            return false;
    }
    return true;
}

static bool read_names(void *arg, json_int_t *position, struct error *err)
{
    struct search *search = arg;
    struct store *store = search->node->store;
    return search->sandboxes ? find_named(store, search->sandboxes, &search->names, err)
                             : roll_read_names(store, position, &search->names, err);
}

static bool send_child(void *search, struct client *client, struct error *err)
{
    return errand_run(client, "application/json", find_page, search, err);
}

static bool read_query(const struct call *call, struct search *search, struct error *err)
{
    scoped_free char *limit = query_get(call, "limit"), *before = query_get(call, "before");
    *search = (struct search){
        .node = call->node,
        .sandboxes = query_get(call, "sandbox"),
        .verdict = query_get(call, "verdict"),
        .classes = query_get(call, "class"),
        .text = query_get(call, "text"),
        .limit = DEFAULT_LIMIT,
        .before = { INT64_MAX },
    };
    if (!query_check(call, "sandbox,verdict,class,text,limit,before", err))
        return false;
    if (limit && (!query_numbers(limit, &search->limit, 1) || search->limit < 1 ||
                  search->limit > MAX_LIMIT))
        return query_refuse(err, "limit", "give a number from 1 to 1000");
    if (before && query_numbers(before, search->before, KEY_PARTS) != KEY_PARTS)
        return query_refuse(err, "before", "give the `next` of the page before");
    if (search->verdict && !query_admits("allowed,denied", search->verdict))
        return query_refuse(err, "verdict", "give allowed or denied");
    if (search->classes && search->classes[strspn(search->classes, "0123456789,")])
        return query_refuse(err, "class", "give numbers such as 4001,4002; docs/audit.md has them");
    return true;
}

bool search_audit(const struct call *call, struct error *err)
{
    static const struct roll_reader reader = { read_names, send_child, search_free };
    struct search *search = xnew(struct search);
    if (!read_query(call, search, err)) {
        search_free(search);
        return false;
    }
    roll_call(call->client, &reader, search);
    return true;
}
