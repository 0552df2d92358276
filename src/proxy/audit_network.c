/* Events about connections, and the requests that leave on them. */
#include <string.h>

#include "policy/host.h"
#include "proxy/audit_event.h"

static const struct activity network_open = { CLASS_NETWORK, 1, "Open" };
static const struct activity network_refuse = { CLASS_NETWORK, 5, "Refuse" };

static const struct method {
    const char *name;
    struct activity activity;
} methods[] = {
    { "GET", { CLASS_HTTP, 3, "Get" } },         { "POST", { CLASS_HTTP, 6, "Post" } },
    { "PUT", { CLASS_HTTP, 7, "Put" } },         { "HEAD", { CLASS_HTTP, 4, "Head" } },
    { "PATCH", { CLASS_HTTP, 9, "Patch" } },     { "DELETE", { CLASS_HTTP, 2, "Delete" } },
    { "OPTIONS", { CLASS_HTTP, 5, "Options" } }, { "CONNECT", { CLASS_HTTP, 1, "Connect" } },
    { "TRACE", { CLASS_HTTP, 8, "Trace" } },     { NULL, { CLASS_HTTP, 99, "Other" } },
};

static void put_endpoints(struct buf *out, const struct audit_connection *event)
{
    event_put_number(out, ",\"connection_info\":{\"protocol_name\":\"tcp\",\"direction_id\":",
                     event->actor ? 2 : 1);
    event_put_number(out, "},\"dst_endpoint\":{\"port\":", event->port);
    if (event->name)
        event_put_text(out, ",\"hostname\":", event->name);
    if (event->address)
        event_put_text(out, ",\"ip\":", event->address);
    buf_add_text(out, "}");
}

bool audit_connection_allowed(struct audit *audit, const struct audit_connection *event)
{
    struct buf *out = event_begin(audit, &network_open, AUDIT_ALLOWED, event->rule, event->reason);
    put_endpoints(out, event);
    event_put_actor(out, event->actor);
    return audit_log_allowed(&audit->log, out);
}

void audit_connection_refused(struct audit *audit, const struct audit_connection *event)
{
    const char *host = event->name ? event->name : event->address;
    scoped_free char *subject = host_with_port(host, event->port);
    put_endpoints(event_begin(audit, &network_refuse, AUDIT_REFUSED, event->rule, event->reason),
                  event);
    event_refused(audit, event->actor,
                  &(struct tally_entry){ subject, event->reason, event->rule, event->remedy,
                                         event->actor ? host : NULL, event->port });
}

static const struct method *find_method(struct cursor name)
{
    const struct method *method = methods;
    while (method->name && !cursor_is(name, method->name))
        method++;
    return method;
}

static void put_request(struct buf *out, const struct method *method,
                        const struct audit_request *event)
{
    buf_add_text(out, ",\"http_request\":{");
    if (method->name) {
        event_put_text(out, "\"http_method\":", method->name);
        buf_add_text(out, ",");
    }
    event_put_bounded(out,
                      event->tls ? "\"url\":{\"scheme\":\"https\",\"path\":"
                                 : "\"url\":{\"scheme\":\"http\",\"path\":",
                      event->path, EVENT_MAX_TEXT);
    buf_add_text(out, "}}");
    if (event->protocol) {
        event_put_text(out, ",\"unmapped\":{\"protocol\":", event->protocol);
        event_put_bounded(out, ",\"operation\":", event->operation, EVENT_MAX_TEXT);
        if (event->target.len > 0)
            event_put_bounded(out, ",\"target\":", event->target, EVENT_MAX_TEXT);
        buf_add_text(out, "}");
    } else if (!method->name && event->method.len > 0) {
        event_put_bounded(out, ",\"unmapped\":{\"operation\":", event->method, EVENT_MAX_TEXT);
        buf_add_text(out, "}");
    }
}

static void refuse_request(struct audit *audit, const struct audit_connection *connection,
                           const struct audit_request *event, const struct method *method)
{
    scoped_free char *server =
        host_with_port(connection->name ?: connection->address, connection->port);
    scoped_buf struct buf subject = { 0 };
    buf_add_text(&subject, event->under_way ? "the rest of " : "");
    if (event->websocket)
        buf_add_text(&subject, "the WebSocket to");
    else
        buf_add(&subject, event->method.data, event->method.len < 32 ? event->method.len : 32);
    buf_printf(&subject, "%s%s", subject.len > 0 ? " " : "", server);
    buf_add(&subject, event->path.data,
            event->path.len < EVENT_MAX_TEXT ? event->path.len : EVENT_MAX_TEXT);

    struct buf *out =
        event_begin(audit, &method->activity, AUDIT_REFUSED, event->rule, event->reason);
    put_endpoints(out, connection);
    put_request(out, method, event);
    event_refused(audit, connection->actor,
                  &(struct tally_entry){ subject.data, event->reason, event->rule });
}

void audit_request(struct audit *audit, const struct audit_connection *connection,
                   const struct audit_request *event, struct audit_memo *memo)
{
    const struct method *method = find_method(event->method);
    if (event->outcome == AUDIT_REFUSED) {
        refuse_request(audit, connection, event, method);
        return;
    }
    if (!memo_fits(audit, memo, event, method->activity.id)) {
        struct buf *start =
            event_begin(audit, &method->activity, event->outcome, event->rule, event->reason);
        put_endpoints(start, connection);
        event_put_actor(start, connection->actor);
        memo_keep(audit, memo, event, method->activity.id);
    }
    struct buf *out = memo_replay(audit, memo);
    put_request(out, method, event);
    audit_log_end_event(out);
}
