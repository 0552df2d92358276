#include "proxy/resolver.h"

#include <ares.h>
#include <string.h>

#include "policy/address.h"
#include "proxy/socket.h"

enum {
    MAX_QUERIES = 512,
    MAX_KEPT_ANSWERS = 128,
    KEEP_ANSWER_S = 10,
    FIRST_TRY_MS = 2000,
    TRIES = 3,
};

struct watch {
    int fd;
    struct event *event;
    LIST_ENTRY(watch) link;
};

struct query {
    struct resolver *resolver;
    char *name;
    ares_channel channel; /* NULL once answered */
    struct event *timer;  /* c-ares's next time-out, then the answer's expiry */
    bool answered, crowded;
    struct addresses found;
    int keep_s;
    LIST_HEAD(, watch) watches;
    LIST_HEAD(, lookup) waiting;
    LIST_ENTRY(query) link;
};

struct lookup {
    bool waiting, crowded;
    struct addresses found;
    struct event *ready;
    lookup_done *done;
    void *owner;
    LIST_ENTRY(lookup) link;
};

static void query_hang_up(struct query *query)
{
    if (query->channel)
        ares_destroy(move_ptr(&query->channel));
}

static void query_free(struct query *query)
{
    query_hang_up(query);
    LIST_REMOVE(query, link);
    query->resolver->query_count--;
    loop_drop(&query->timer);
    free(query->name);
    free(query);
}

static void lookup_answer(struct lookup *lookup, const struct query *query)
{
    lookup->waiting = false;
    lookup->found = query->found;
    lookup->crowded = query->crowded && query->found.count == 0;
    event_active(lookup->ready, EV_TIMEOUT, 0);
}

/* Follows every call into c-ares, whose callback may not destroy the channel. */
static void query_advance(struct query *query)
{
    if (!query->answered) {
        struct timeval most = { .tv_sec = 1 }, next;
        event_add(query->timer, ares_timeout(query->channel, &most, &next));
        return;
    }
    query_hang_up(query);
    struct lookup *lookup;
    LIST_FOREACH (lookup, &query->waiting, link)
        lookup_answer(lookup, query);
    if (query->found.count > 0 && query->keep_s > 0 &&
        query->resolver->query_count <= MAX_KEPT_ANSWERS)
        loop_after(query->timer, query->keep_s * 1000L);
    else
        query_free(query);
}

static void on_query_event(int fd, short what, void *arg)
{
    struct query *query = arg;
    if (query->answered) {
        query_free(query);
        return;
    }
    ares_process_fd(query->channel, what & EV_READ ? fd : ARES_SOCKET_BAD,
                    what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    query_advance(query);
}

static void on_socket_state(void *arg, ares_socket_t fd, int readable, int writable)
{
    struct query *query = arg;
    struct watch *watch;
    LIST_FOREACH (watch, &query->watches, link) {
        if (watch->fd == fd) {
            LIST_REMOVE(watch, link);
            loop_drop(&watch->event);
            free(watch);
            break;
        }
    }
    if (!readable && !writable)
        return;
    short what = EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0);
    watch = xnew(struct watch);
    watch->fd = fd;
    watch->event = loop_event(query->resolver->loop, fd, what, on_query_event, query);
    event_add(watch->event, NULL);
    LIST_INSERT_HEAD(&query->watches, watch, link);
}

static int on_socket_made(ares_socket_t fd, int type, void *arg)
{
    struct query *query = arg;
    if (!socket_crowds(fd, SOCKET_FIRST))
        return ARES_SUCCESS;
    query->crowded = true;
    return -1;
}

/* IPv4 leads: a host with a broken IPv6 route would else pay a delay on every connection. */
static void take_addresses(struct query *query, const struct ares_addrinfo_node *node)
{
    struct addresses v4 = { 0 }, v6 = { 0 };
    for (; node; node = node->ai_next) {
        if (node->ai_family == AF_INET) {
            struct in6_addr mapped =
                address_from_v4(((struct sockaddr_in *)node->ai_addr)->sin_addr);
            addresses_add(&v4, &mapped);
        } else {
            addresses_add(&v6, &((struct sockaddr_in6 *)node->ai_addr)->sin6_addr);
        }
        if (node->ai_ttl < query->keep_s)
            query->keep_s = node->ai_ttl;
    }
    for (size_t i = 0; i < DIALER_MAX_ADDRESSES; i++) {
        if (i < v4.count)
            addresses_add(&query->found, &v4.items[i]);
        if (i < v6.count)
            addresses_add(&query->found, &v6.items[i]);
    }
}

static void on_answer(void *arg, int status, int timeouts, struct ares_addrinfo *result)
{
    struct query *query = arg;
    query->answered = true;
    if (!result)
        return;
    take_addresses(query, result->nodes);
    ares_freeaddrinfo(result);
}

/* No search domains and no aliases, so that the name that was judged is the one looked up. Older
 * c-ares heeds only the empty list. No sorting, which connects to addresses not yet checked. */
static void query_send(struct query *query)
{
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = FIRST_TRY_MS,
        .tries = TRIES,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = query,
    };
    const int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS |
                      ARES_OPT_SOCK_STATE_CB;
    const struct ares_addrinfo_hints hints = { ARES_AI_NOSORT, AF_UNSPEC, SOCK_STREAM };
    query->crowded = query->resolver->query_count > MAX_QUERIES;
    if (!query->crowded && ares_init_options(&query->channel, &options, given) == ARES_SUCCESS) {
        ares_set_socket_callback(query->channel, on_socket_made, query);
        ares_getaddrinfo(query->channel, query->name, NULL, &hints, on_answer, query);
    } else {
        query->answered = true;
    }
    query_advance(query);
}

static struct query *query_new(struct resolver *resolver, const char *name)
{
    struct query *query = xnew(struct query);
    query->resolver = resolver;
    query->name = xstrdup(name);
    query->timer = loop_timer(resolver->loop, on_query_event, query);
    query->keep_s = KEEP_ANSWER_S;
    LIST_INSERT_HEAD(&resolver->queries, query, link);
    resolver->query_count++;
    return query;
}

static struct query *query_find(const struct resolver *resolver, const char *name)
{
    struct query *query;
    LIST_FOREACH (query, &resolver->queries, link)
        if (strcmp(query->name, name) == 0)
            return query;
    return NULL;
}

static void on_lookup_ready(int fd, short what, void *arg)
{
    struct lookup *lookup = arg;
    struct addresses found = lookup->found;
    lookup->done(lookup->owner, &found, lookup->crowded);
}

struct lookup *resolver_lookup(struct resolver *resolver, const char *name, lookup_done *done,
                               void *owner)
{
    struct lookup *lookup = xnew(struct lookup);
    lookup->ready = loop_timer(resolver->loop, on_lookup_ready, lookup);
    lookup->done = done;
    lookup->owner = owner;

    struct query *known = query_find(resolver, name);
    if (known && known->answered) {
        lookup_answer(lookup, known);
        return lookup;
    }
    struct query *query = known ? known : query_new(resolver, name);
    lookup->waiting = true;
    LIST_INSERT_HEAD(&query->waiting, lookup, link);
    if (!known)
        query_send(query);
    return lookup;
}

void lookup_free(struct lookup *lookup)
{
    if (!lookup)
        return;
    if (lookup->waiting)
        LIST_REMOVE(lookup, link);
    loop_drop(&lookup->ready);
    free(lookup);
}

void resolver_close(struct resolver *resolver)
{
    for (struct query *query = LIST_FIRST(&resolver->queries), *next; query; query = next) {
        next = LIST_NEXT(query, link);
        query_free(query);
    }
}
