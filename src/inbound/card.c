#include "inbound/card.h"

#include "base/alloc.h"
#include "policy/a2a.h"
#include "protocol/a2a_card.h"

bool card_may_follow(const struct judgement *judgement, const struct http_head *request)
{
    size_t count;
    const struct operation *operations = judge_operations(judgement, &count);
    if (count == 0)
        return (judgement->protocol == PROTOCOL_A2A || cursor_is(request->method, "GET")) &&
               a2a_card_may_follow(request);
    return cursor_is(operations->name, a2a_operation_names[A2A_CARD]) ||
           cursor_is(operations->name, a2a_operation_names[A2A_EXTENDED_CARD]);
}

/* Only a caller from outside comes over TLS, and it reaches only the services that listen. */
void card_readdress(const struct admission *admission, const char *sandbox, struct cursor origin,
                    bool grpc, struct cursor body, struct buf *out)
{
    struct cursor host = origin;
    bool local = cursor_take(&host, "http://");
    size_t count;
    const struct service *services = inbound_services(admission_policy(admission), &count);
    scoped_free struct a2a_port *ports = xcalloc(count + 1, sizeof *ports);
    struct a2a_address address = { origin, sandbox, ports, 1, grpc };
    ports[0].own = admission_service(admission)->port;
    for (const struct service *other = services; count > 0; other++, count--)
        if (other->port != ports[0].own)
            ports[address.port_count++] =
                (struct a2a_port){ other->port, local ? other->port : other->listen_port };
    if (!a2a_card_rewrite(body, &address, out))
        buf_free(out);
}
