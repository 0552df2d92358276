#include "node/web/loopback.h"

#include <stdio.h>

#include "base/loop.h"
#include "compiler/settings.h"
#include "node/server.h"
#include "node/store.h"
#include "node/token.h"
#include "node/web/files.h"
#include "node/web/session.h"
#include "policy/host.h"
#include "proxy/socket.h"

#define KIND "listener"
#define ADDRESS "127.0.0.1"

enum {
    LISTENER_VERSION = 1,
};

static struct event *listening;
static uint16_t open_port;
static bool configured, kept; /* by node.yaml; by POST /v1/listener */

uint16_t loopback_port(void)
{
    return open_port;
}

json_t *loopback_url(void)
{
    return open_port ? json_sprintf("http://" ADDRESS ":%u", open_port) : NULL;
}

/* Who may connect */

/* Only a supervisor connects from a sandbox to the host. */
static void on_connection(evutil_socket_t listener, short what, void *node)
{
    int fd = server_accept(listening);
    if (fd < 0)
        return;
    if (socket_may_be_dialled(fd)) {
        socket_reset(&fd);
        return;
    }
    socket_adopt(fd);
    server_take_remote(node, fd);
}

/* Another site's name may resolve to this address, and its page is then of one origin with us. */
static bool is_own_host(struct cursor host)
{
    char port[8];
    struct cursor name = host;
    snprintf(port, sizeof port, "%u", open_port);
    bool port_fits = cursor_until(&host, ':', &name) ? cursor_is(host, port) : open_port == 80;
    return port_fits && (cursor_is(name, ADDRESS) || http_text_is(name, "localhost"));
}

/* A browser sends Origin with all but a plain GET or HEAD, and Sec-Fetch-Site with those too. */
static bool is_from_elsewhere(struct http_field field, struct cursor host)
{
    if (http_text_is(field.name, "origin"))
        return !cursor_take(&field.value, "http://") || !cursor_equal(field.value, host);
    return http_text_is(field.name, "sec-fetch-site") && !cursor_is(field.value, "same-origin") &&
           !cursor_is(field.value, "none");
}

bool loopback_check_origin(const struct http_head *head, struct error *err)
{
    const struct cursor *host = http_find_field(head, "host");
    bool own = host && is_own_host(*host);
    for (size_t i = 0; own && i < head->field_count; i++)
        own = !is_from_elsewhere(head->fields[i], *host);
    if (own)
        return true;
    error_set(err, "origin_refused", "the request names another host, or comes from another site");
    return fail_hint(err, "use http://" ADDRESS ":%u itself; in a browser, paste the address in",
                     open_port);
}

bool loopback_refuse_stranger(struct error *err)
{
    error_set(err, "token_invalid", "this port needs a token that has an expiry, and is within it");
    return fail_hint(err, "a person makes one with `cordon token create NAME --role R --ttl 8h`");
}

/* A stranger's refusal is not audited, or anyone on the machine could fill the logs. */
bool loopback_serve(struct client *client, const char *method, const char *target,
                    const json_t *request, struct error *err)
{
    for (const struct console_file *file = console_files; file->path; file++)
        if (strcmp(method, "GET") == 0 && strcmp(target, file->path) == 0) {
            client_reply_as(client, file->type, cursor_of(file->text));
            return true;
        }
    for (const struct api_route *route = console_routes; route->method; route++)
        if (strcmp(method, route->method) == 0 && strcmp(target, route->path) == 0)
            return route->serve(&(struct call){ client, client->node, request }, err);
    return client->who.role == ROLE_UNKNOWN ? loopback_refuse_stranger(err)
                                            : api_serve(client, method, target, request, err);
}

/* Opening and closing */

static bool open_at(struct node *node, uint16_t port, struct error *err)
{
    struct in6_addr address;
    struct sockaddr_in bound = { 0 };
    scoped_fd int fd = address_parse(ADDRESS, &address) ? socket_listen(&address, port) : -1;
    if (fd < 0 || !socket_watch_for_dialled(fd) ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){ sizeof bound }) < 0) {
        error_set_errno(err, "listen_failed", "cannot listen on " ADDRESS ":%u", port);
        return fail_hint(err, "choose another port");
    }
    open_port = ntohs(bound.sin_port);
    listening = loop_event(node->loop, move_fd(&fd), EV_READ | EV_PERSIST, on_connection, node);
    event_add(listening, NULL);
    return true;
}

static bool save(struct node *node, bool keeps, struct error *err)
{
    scoped_json json_t *item =
        json_pack("{s:i, s:i, s:b}", "version", LISTENER_VERSION, "port", open_port, "kept", keeps);
    if (!store_put(node->store, KIND, "", item, err))
        return false;
    kept = keeps;
    return true;
}

void loopback_release(struct node *node)
{
    if (!listening || configured || kept || console_is_wanted())
        return;
    loop_close(&listening);
    open_port = 0;
    clients_dismiss_remotes();
    node_stir(node);
}

static bool recover(struct node *node, struct error *err)
{
    struct error unheard; /* every launch will say what is wrong with it */
    scoped_json json_t *settings = settings_load(&node->dirs, NULL, &unheard);
    scoped_json json_t *item = store_get(node->store, KIND, "", err);
    if (!item)
        return false;
    if (json_get_integer(item, "version") != LISTENER_VERSION)
        json_object_clear(item);
    json_int_t before = json_get_integer(item, "port"), port = json_get_integer(settings, "listen");
    if (before && !console_recover(node, err))
        return false;
    bool keeps = json_get_bool(item, "kept");
    if (!port && !keeps && !console_is_wanted())
        return true;
    bool opened = open_at(node, (uint16_t)(port ?: before), err);
    configured = opened && port;
    kept = opened && keeps;
    /* A user who had the port meanwhile could pass our challenge on to a page that is still
     * connected there, and the page's answer back. */
    if (console_is_wanted() && (open_port != before || socket_port_is_shared(open_port)))
        console_end_all(node);
    loopback_release(node);
    return opened;
}

void loopback_recover(struct node *node)
{
    struct error err;
    if (!recover(node, &err))
        fprintf(stderr, "cordond: %s\n", err.message);
}

bool loopback_open(const struct call *call, struct error *err)
{
    const json_t *given = json_object_get(call->request, "port");
    json_int_t port = json_integer_value(given);
    if ((given && !json_is_integer(given)) || port < 0 || port > UINT16_MAX) {
        error_set(err, "bad_request", "the request's `port` is not a port");
        return fail_hint(err, "give a number up to 65535, or leave it out for any free one");
    }
    if (open_port && port && port != open_port) {
        error_set(err, "listen_failed", "the node listens on port %u already", open_port);
        return fail_hint(err, "leave the port out, or close that one with DELETE /v1/listener");
    }
    if ((open_port || open_at(call->node, (uint16_t)port, err)) && save(call->node, kept, err))
        return true;
    loopback_release(call->node);
    return false;
}

bool loopback_keep(const struct call *call, struct error *err)
{
    if (!loopback_open(call, err) || !save(call->node, true, err)) {
        loopback_release(call->node);
        return false;
    }
    token_audit_change(call->client, "opened the loopback listener");
    return call_reply(call, json_pack("{s:o, s:i}", "url", loopback_url(), "port", open_port));
}

bool loopback_drop(const struct call *call, struct error *err)
{
    if (!store_put(call->node->store, KIND, "", NULL, err))
        return false;
    configured = kept = false;
    console_end_all(call->node);
    loopback_release(call->node);
    token_audit_change(call->client, "closed the loopback listener");
    return call_reply(call, json_object());
}
