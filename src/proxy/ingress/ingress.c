/* The services as a whole: their listeners, and what outlasts a connection. */
#include <string.h>

#include "proxy/ingress/visit.h"
#include "proxy/listener.h"
#include "proxy/socket.h"

/* A listener for callers from outside. */
struct door {
    struct ingress *ingress;
    struct in6_addr address;
    uint16_t port;
    struct listener *listener;
    LIST_ENTRY(door) link;
};

struct port_sessions {
    uint16_t port;
    struct mcp_sessions *sessions;
    LIST_ENTRY(port_sessions) link;
};

struct mcp_sessions *ingress_sessions(struct ingress *ingress, uint16_t port)
{
    struct port_sessions *known;
    LIST_FOREACH (known, &ingress->sessions, link)
        if (known->port == port)
            return known->sessions;
    known = xnew(struct port_sessions);
    *known = (struct port_sessions){ port, mcp_sessions_new() };
    LIST_INSERT_HEAD(&ingress->sessions, known, link);
    return known->sessions;
}

static bool leads_to(const struct door *door, const struct service *service)
{
    return service->listen_port == door->port &&
           IN6_ARE_ADDR_EQUAL(&service->listen, &door->address);
}

static const struct service *service_behind(const struct door *door)
{
    size_t count;
    const struct service *services = inbound_services(door->ingress->policy, &count);
    for (size_t i = 0; i < count; i++)
        if (leads_to(door, &services[i]))
            return &services[i];
    return NULL;
}

static void on_accepted(void *owner, int fd)
{
    const struct door *door = owner;
    const struct service *service = service_behind(door);
    if (service)
        visit_from_outside(door->ingress, service, fd);
    else
        socket_reset(&fd);
}

static void close_unused_doors(struct ingress *ingress)
{
    for (struct door *door = LIST_FIRST(&ingress->doors), *next; door; door = next) {
        next = LIST_NEXT(door, link);
        if (!ingress->closed && service_behind(door))
            continue;
        LIST_REMOVE(door, link);
        listener_free(door->listener);
        free(door);
    }
}

static bool open_door(struct ingress *ingress, const struct service *service, struct error *err)
{
    struct door *door;
    LIST_FOREACH (door, &ingress->doors, link)
        if (leads_to(door, service))
            return true;
    int fd = socket_listen(&service->listen, service->listen_port);
    if (fd < 0) {
        char address[ADDRESS_TEXT_SIZE];
        const char *code = errno == EADDRINUSE ? "port_in_use" : "listen_failed";
        const char *why = strerror(errno);
        address_format(&service->listen, address);
        error_set(err, code, "the service %s cannot listen on %s port %u: %s", service->name,
                  address, service->listen_port, why);
        return fail_hint(err,
                         "give `listen` an address of this machine, and a free port above 1023");
    }
    door = xnew(struct door);
    *door = (struct door){ ingress, service->listen, service->listen_port,
                           listener_new(ingress->config.loop, fd, on_accepted, door) };
    LIST_INSERT_HEAD(&ingress->doors, door, link);
    return true;
}

bool ingress_prepare(struct ingress *ingress, const struct policy *next, struct error *err)
{
    size_t count;
    const struct service *services = inbound_services(next->inbound, &count);
    for (size_t i = 0; i < count; i++) {
        if (services[i].listen_port != 0 && !open_door(ingress, &services[i], err)) {
            close_unused_doors(ingress);
            return false;
        }
    }
    return true;
}

void ingress_revise(struct ingress *ingress, const struct policy *policy)
{
    ingress->policy = policy->inbound;
    close_unused_doors(ingress);
    for (struct visit *visit = TAILQ_FIRST(&ingress->all), *next; visit; visit = next) {
        next = TAILQ_NEXT(visit, link);
        visit_revise(visit);
    }
}

void ingress_stop_listening(struct ingress *ingress)
{
    ingress->closed = true;
    close_unused_doors(ingress);
}

bool ingress_busy(const struct ingress *ingress)
{
    const struct visit *visit;
    TAILQ_FOREACH (visit, &ingress->all, link)
        if (visit->relay ? relay_owes_client(visit->relay)
                         : visit->reception && reception_busy(visit->reception))
            return true;
    return false;
}

struct ingress *ingress_new(const struct ingress_config *config)
{
    struct ingress *ingress = xnew(struct ingress);
    ingress->config = *config;
    ingress->pipes.loop = config->loop;
    TAILQ_INIT(&ingress->all);
    TAILQ_INIT(&ingress->strangers);
    return ingress;
}
