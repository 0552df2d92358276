/* A child reads each log backwards, until its events are too old to get onto the page. */
#include "node/web/search.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "node/errand.h"
#include "node/store.h"
#include "node/web/query.h"
#include "node/web/trail.h"

enum {
    DEFAULT_LIMIT = 100,
    MAX_LIMIT = 1000,
    WINDOW = 256, /* events that are read forwards at a time */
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
};

struct search {
    const struct node *node;
    json_t *records;
    char *sandboxes, *verdict, *classes, *text;
    json_int_t limit, before[KEY_PARTS];

    struct hit *hits; /* newest first, and one more than the limit if there is another page */
    size_t count;

    /* Of the window that is being read */
    const char *members;
    json_int_t sandbox, last, oldest_time;
};

static void search_free(struct search *search)
{
    json_decref(search->records);
    free(search->sandboxes);
    free(search->verdict);
    free(search->classes);
    free(search->text);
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
    hit.json = xasprintf("{%s,\"event\":%s}", search->members, event->json);
    search->hits[at] = hit;
    return true;
}

static void search_log(struct search *search, const json_t *record)
{
    scoped_free char *members = trail_members(record);
    search->members = members;
    search->sandbox = strtoll(json_get_string(record, "id") ?: "", NULL, 16);
    for (search->last = trail_last(search->node, record);
         search->last > 0 && !errand_is_abandoned(); search->last -= WINDOW) {
        search->oldest_time = INT64_MAX;
        trail_read(search->node, record, MAX(search->last - WINDOW, 0), consider, search);
        bool rotated_away = search->oldest_time == INT64_MAX;
        if (rotated_away ||
            (is_full(search) && search->oldest_time < search->hits[search->limit].key[TIME]))
            break;
    }
    search->members = NULL;
}

static bool find_page(void *arg, struct buf *answer, struct error *err)
{
    struct search *search = arg;
    search->hits = xcalloc((size_t)search->limit + 1, sizeof *search->hits);
    for (size_t i = json_array_size(search->records); i-- > 0;)
        search_log(search, json_array_get(search->records, i));
    buf_add_text(answer, "{\"events\":[");
    for (size_t i = 0; i < MIN(search->count, (size_t)search->limit); i++)
        buf_printf(answer, "%s%s", i > 0 ? "," : "", search->hits[i].json);
    const json_int_t *key = search->hits[search->limit - 1].key;
    if (is_full(search))
        buf_printf(answer, "],\"next\":\"%lld-%lld-%lld\"}", key[TIME], key[SANDBOX],
                   key[SEQUENCE]);
    else
        buf_add_text(answer, "],\"next\":null}");
    return true;
}

/* This cuts the list up. */
static json_t *find_named(struct store *store, char *list, struct error *err)
{
    scoped_json json_t *records = json_array();
    while (list) {
        const char *name = strsep(&list, ",");
        if (list && query_admits(list, name)) /* it comes again */
            continue;
        scoped_json json_t *found = store_find(store, STORE_SANDBOX, name, err);
        if (json_array_extend(records, found) < 0)
            return NULL;
    }
    return move_ptr(&records);
}

bool search_audit(const struct call *call, struct error *err)
{
    scoped_free char *limit = query_get(call, "limit"), *before = query_get(call, "before");
    scoped(search_free) struct search search = {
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
    if (limit &&
        (!query_numbers(limit, &search.limit, 1) || search.limit < 1 || search.limit > MAX_LIMIT))
        return query_refuse(err, "limit", "give a number from 1 to 1000");
    if (before && query_numbers(before, search.before, KEY_PARTS) != KEY_PARTS)
        return query_refuse(err, "before", "give the `next` of the page before");
    if (search.verdict && !query_admits("allowed,denied", search.verdict))
        return query_refuse(err, "verdict", "give allowed or denied");
    if (search.classes && search.classes[strspn(search.classes, "0123456789,")])
        return query_refuse(err, "class", "give numbers such as 4001,4002; docs/audit.md has them");
    struct store *store = call->node->store;
    search.records = search.sandboxes ? find_named(store, search.sandboxes, err)
                                      : store_find(store, STORE_NAMES, NULL, err);
    return search.records && errand_run(call->client, "application/json", find_page, &search, err);
}
