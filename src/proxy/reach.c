/* Directly: look up, check, dial. Through a proxy: look up, check, look the proxy up, dial that,
 * and ask it. A proxy that is given a name looks it up again, so the check binds it only where it
 * is given the address instead, as it is for allowed_ips. */
#include "proxy/reach.h"

#include <string.h>
#include <sys/socket.h>

#include "proxy/http_connect.h"
#include "proxy/upstream_proxy.h"

struct reach {
    const struct reach_config *config;
    struct way *way;
    const struct destination *to;

    const json_t *proxy;             /* NULL to go direct */
    enum network_addresses limit;    /* with a proxy */
    char address[ADDRESS_TEXT_SIZE]; /* to ask the proxy for, if not the name */

    struct lookup *lookup;
    struct dialer *dialer;
    struct http_connect *connect;
    struct peer_call *call;
    struct event *soon;
    void (*done)(void *owner, const struct reach_outcome *outcome);
    void *owner;
};

static struct event_base *loop_of(const struct reach *reach)
{
    return reach->config->resolver->loop;
}

struct network_query way_query(const struct way *way)
{
    return (struct network_query){ &way->to.host, way->to.port, &way->actor.programs,
                                   way->approved };
}

struct network_verdict way_review(const struct reach_config *config, const struct way *way,
                                  const struct network_policy *old)
{
    struct network_query query = way_query(way);
    struct network_verdict verdict = network_decide(config->policy, &query);
    struct addresses fixed;
    if (!verdict.allowed || destination_fixed(&way->to, config->settings, &fixed))
        return verdict;
    for (size_t i = 0; i < way->checked.count; i++) {
        struct network_verdict at =
            network_decide_address(config->policy, &query, &way->checked.items[i]);
        if (!at.allowed)
            return at;
    }
    /* Only a proxy knows where it led. */
    if (way->checked.count == 0 &&
        network_addresses(config->policy, &query) > network_addresses(old, &query))
        return (struct network_verdict){ false, NETWORK_ADDRESS_UNLISTED, verdict.rule };
    return verdict;
}

static void note_checked(struct way *way, const struct in6_addr *address)
{
    for (size_t i = 0; i < way->checked.count; i++)
        if (IN6_ARE_ADDR_EQUAL(&way->checked.items[i], address))
            return;
    addresses_add(&way->checked, address);
}

static void on_dialled(void *owner, int fd, int error)
{
    struct reach *reach = owner;
    reach->done(reach->owner, &(struct reach_outcome){ .fd = fd, .error = error });
}

/* The proxy */

static void on_proxy_answered(void *owner, int fd, const struct error *why)
{
    struct reach *reach = owner;
    reach->done(reach->owner, &(struct reach_outcome){ fd, why ? EHOSTUNREACH : 0, .why = why });
}

static void on_proxy_dialled(void *owner, int fd, int error)
{
    struct reach *reach = owner;
    if (fd < 0) {
        struct error why;
        error_set(&why, "proxy_failed", "cannot connect to the upstream proxy: %s",
                  strerror(error));
        error_set_hint(&why, "check upstream_proxy in node.yaml, or else HTTPS_PROXY");
        on_proxy_answered(reach, -1, &why);
        return;
    }
    dialer_free(move_ptr(&reach->dialer));
    reach->connect = http_connect_new(&(struct http_connect_config){
        .loop = loop_of(reach),
        .fd = fd,
        .host = reach->address[0] ? reach->address : reach->to->host.name,
        .port = reach->to->port,
        .credentials = json_get_string(reach->proxy, "credentials"),
        .done = on_proxy_answered,
        .owner = reach,
    });
}

/* The operator chose it, so its addresses are not checked. */
static void on_proxy_resolved(void *owner, const struct addresses *found, bool crowded)
{
    struct reach *reach = owner;
    uint16_t port = (uint16_t)json_get_integer(reach->proxy, "port");
    reach->dialer = dialer_new(loop_of(reach), found, port, on_proxy_dialled, reach);
    lookup_free(move_ptr(&reach->lookup));
}

static void on_proxy_unusable(int fd, short what, void *owner)
{
    struct reach *reach = owner;
    struct error why;
    json_to_error(json_object_get(reach->proxy, "error"), &why);
    on_proxy_answered(reach, -1, &why);
}

static void find_proxy(struct reach *reach)
{
    const char *name = json_get_string(reach->proxy, "host") ?: "";
    struct destination proxy = { 0 };
    struct addresses fixed;
    if (!host_parse(cursor_of(name), &proxy.host, NULL)) {
        reach->soon = loop_timer(loop_of(reach), on_proxy_unusable, reach);
        loop_after(reach->soon, 0);
    } else if (destination_fixed(&proxy, reach->config->settings, &fixed)) {
        on_proxy_resolved(reach, &fixed, false);
    } else {
        reach->lookup = resolver_lookup(reach->config->resolver, name, on_proxy_resolved, reach);
    }
}

/* The destination */

static void go_on(struct reach *reach, const struct addresses *checked)
{
    if (!reach->proxy) {
        reach->dialer = dialer_new(loop_of(reach), checked, reach->to->port, on_dialled, reach);
        return;
    }
    if (reach->limit == NETWORK_LISTED_ADDRESSES)
        address_format(&checked->items[0], reach->address);
    find_proxy(reach);
}

/* Behind a proxy there is often no DNS for the world outside. */
static void on_unresolved(struct reach *reach)
{
    struct error why;
    if (!reach->proxy) {
        reach->done(reach->owner, &(struct reach_outcome){ -1, EHOSTUNREACH, .unresolved = true });
    } else if (reach->limit == NETWORK_ANY_ADDRESS) {
        find_proxy(reach);
    } else {
        error_set(&why, "address_unchecked",
                  "the rule limits the addresses of %s, which this machine cannot look up",
                  reach->to->host.name);
        error_set_hint(&why, reach->limit == NETWORK_LISTED_ADDRESSES
                                 ? "allow the exact name, without allowed_ips"
                                 : "allow the exact name, or set upstream_proxy.checks_addresses "
                                   "in node.yaml if the proxy keeps clients off private ones");
        on_proxy_answered(reach, -1, &why);
    }
}

static void on_resolved(void *owner, const struct addresses *found, bool crowded)
{
    struct reach *reach = owner;
    lookup_free(move_ptr(&reach->lookup));

    struct network_query query = way_query(reach->way);
    struct network_verdict refusal = { 0 };
    struct addresses checked = { 0 };
    char refused[ADDRESS_TEXT_SIZE] = "";
    for (size_t i = 0; i < found->count; i++) {
        struct network_verdict verdict =
            network_decide_address(reach->config->policy, &query, &found->items[i]);
        if (verdict.allowed) {
            addresses_add(&checked, &found->items[i]);
            note_checked(reach->way, &found->items[i]);
        } else {
            refusal = verdict;
            address_format(&found->items[i], refused);
        }
    }
    bool proxy_chooses = reach->proxy && reach->limit != NETWORK_LISTED_ADDRESSES;
    if (crowded)
        on_dialled(reach, -1, ENOBUFS);
    else if (found->count == 0)
        on_unresolved(reach);
    else if (checked.count == 0 || (proxy_chooses && refused[0]))
        reach->done(reach->owner, &(struct reach_outcome){ -1, EACCES, refusal, refused });
    else
        go_on(reach, &checked);
}

/* Another sandbox, for a connection whose requests are read on this side too */

static void on_peer_answered(void *owner, int error, const struct error *why)
{
    struct reach *reach = owner;
    int pair[2] = { -1, -1 };
    if (error == 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        error = ECONNREFUSED;
    if (error == 0)
        peer_call_release(move_ptr(&reach->call), pair[1]);
    reach->done(reach->owner,
                &(struct reach_outcome){ pair[0], error ? ECONNREFUSED : 0, .why = why });
}

static void start(struct reach *reach)
{
    const json_t *setting = json_object_get(reach->config->settings, "upstream_proxy");
    const struct host *host = &reach->to->host;
    struct addresses fixed;
    bool is_fixed = destination_fixed(reach->to, reach->config->settings, &fixed);
    if (setting && (!is_fixed || host->kind == HOST_ADDRESS))
        reach->proxy = upstream_proxy_find(setting, host, reach->to->port);
    if (reach->proxy) {
        struct network_query query = way_query(reach->way);
        reach->limit = network_addresses(reach->config->policy, &query);
    }

    if (is_fixed)
        go_on(reach, &fixed);
    else if (reach->proxy && reach->limit != NETWORK_LISTED_ADDRESSES &&
             json_get_bool(setting, "checks_addresses"))
        find_proxy(reach);
    else
        reach->lookup = resolver_lookup(reach->config->resolver, host->name, on_resolved, reach);
}

struct reach *reach_new(const struct reach_config *config, struct way *way,
                        void (*done)(void *owner, const struct reach_outcome *outcome), void *owner)
{
    struct reach *reach = xnew(struct reach);
    *reach = (struct reach){ config, way, &way->to, .done = done, .owner = owner };
    if (way->to.host.kind == HOST_INTERNAL)
        reach->call = peer_call_new(config->peers, &way->to, on_peer_answered, reach);
    else
        start(reach);
    return reach;
}

void reach_free(struct reach *reach)
{
    if (!reach)
        return;
    lookup_free(reach->lookup);
    dialer_free(reach->dialer);
    http_connect_free(reach->connect);
    peer_call_free(reach->call);
    loop_drop(&reach->soon);
    free(reach);
}
