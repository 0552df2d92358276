/* Joins the proxy's ways out and in to init, to the node and to each other. */
#include "policy/inbound/inbound.h"
#include "proxy/ingress/ingress.h"
#include "proxy/socket.h"
#include "sandbox/messages.h"
#include "supervisor/supervisor.h"

struct services {
    struct inward inward;
    struct opa *opa;
    struct ingress *ingress; /* NULL until a policy has had a service */
    bool is_far;             /* from the node's host */
};

static void send_verdict(void *sup, uint32_t id, int error)
{
    inside_tell(sup, INIT_VERDICT, NUMBERS(id, (uint32_t)error), -1);
}

static void send_dial(void *sup, uint32_t id, uint16_t port)
{
    inside_tell(sup, INIT_DIAL, NUMBERS(id, port), -1);
}

static struct asks *find_asks(void *sup)
{
    return approvals_asks(sup);
}

static void serve_portal(void *sup, int fd, const struct actor *actor)
{
    approvals_serve(sup, fd, actor);
}

static struct verifier *find_verifier(void *sup)
{
    return ((struct supervisor *)sup)->verifier;
}

static bool ask_for_opa(void *owner)
{
    const struct supervisor *sup = owner;
    if (sup->node)
        link_send(sup->node, SUPERVISOR_OPA, NO_BODY, NULL, 0);
    return sup->node;
}

static struct services *services_of(struct supervisor *sup)
{
    if (!sup->services) {
        sup->services = xnew(struct services);
        sup->services->inward = (struct inward){ send_dial, sup };
    }
    return sup->services;
}

static struct ingress *ingress_of(const struct supervisor *sup)
{
    return sup->services ? sup->services->ingress : NULL;
}

static void describe_revision(const struct supervisor *sup)
{
    audit_revise(sup->audit, &(struct audit_source){ .digest = sup->policy->digest,
                                                     .revision = sup->revision,
                                                     .policy = sup->policy });
}

/* Before the workload can learn that host's address. */
static void announce_refresher(struct supervisor *sup)
{
    struct in_addr address;
    const char *host = json_get_string(json_object_get(sup->policy->agent, "login"), "take_turns");
    if (host && egress_address_of(sup->egress, host, &address))
        inside_tell(sup, INIT_TAKE_TURNS, NUMBERS(ntohl(address.s_addr)), -1);
}

void network_serve(struct supervisor *sup)
{
    if (!sup->audit)
        return;
    if (!sup->egress) {
        describe_revision(sup);
        sup->egress = egress_new(&(struct egress_config){
            .loop = sup->loop,
            .policy = sup->policy,
            .settings = sup->settings,
            .audit = sup->audit,
            .verdict = send_verdict,
            .owner = sup,
            .tls = sup->tls,
            .asks = find_asks,
            .portal = serve_portal,
            .sandbox = sup->name,
        });
    }
    if (sup->dns_udp >= 0) {
        announce_refresher(sup);
        egress_serve_names(sup->egress, move_fd(&sup->dns_udp), move_fd(&sup->dns_tcp));
    }
}

static void open_ingress(struct supervisor *sup)
{
    struct services *services = services_of(sup);
    const json_t *opa = json_object_get(sup->settings, "opa");
    services->opa = opa ? opa_new(sup->loop, opa, ask_for_opa, sup) : NULL;
    services->ingress = ingress_new(&(struct ingress_config){
        .loop = sup->loop,
        .audit = sup->audit,
        .pipeline = egress_pipeline(sup->egress),
        .inward = &services->inward,
        .sandbox = sup->name,
        .opa = services->opa,
        .verifier = find_verifier,
        .owner = sup,
    });
}

bool network_prepare(struct supervisor *sup, const struct policy *next, struct error *err)
{
    if (next->inbound && !ingress_of(sup))
        open_ingress(sup);
    return !ingress_of(sup) || ingress_prepare(ingress_of(sup), next, err);
}

void network_revise(struct supervisor *sup)
{
    describe_revision(sup);
    egress_revise(sup->egress, sup->policy, sup->tls);
    if (ingress_of(sup))
        ingress_revise(ingress_of(sup), sup->policy);
}

bool network_listen(struct supervisor *sup, struct error *err)
{
    if (!network_prepare(sup, sup->policy, err))
        return false;
    if (ingress_of(sup))
        ingress_revise(ingress_of(sup), sup->policy);
    if (sup->policy->published_count == 0)
        return true;
    struct publish_config config = {
        .loop = sup->loop,
        .ports = sup->policy->published,
        .count = sup->policy->published_count,
        .audit = sup->audit,
        .inward = &services_of(sup)->inward,
        .listens_elsewhere = services_of(sup)->is_far,
    };
    sup->publish = publish_new(&config, err);
    return sup->publish != NULL;
}

void network_dialled(struct supervisor *sup, uint32_t id, int fd)
{
    inward_answer(&services_of(sup)->inward, id, fd);
}

void network_stop_listening(struct supervisor *sup)
{
    if (sup->publish)
        publish_stop_listening(sup->publish);
    if (ingress_of(sup))
        ingress_stop_listening(ingress_of(sup));
}

bool network_busy(const struct supervisor *sup)
{
    return (sup->egress && egress_busy(sup->egress)) ||
           (sup->publish && publish_busy(sup->publish)) ||
           (ingress_of(sup) && ingress_busy(ingress_of(sup)));
}

bool network_on_peer(struct supervisor *sup, struct frame *frame)
{
    uint32_t calls;
    const char *sandbox, *id;
    if (!cursor_u32(&frame->body, &calls) || !cursor_string(&frame->body, &sandbox) ||
        !cursor_string(&frame->body, &id))
        return false;
    if (frame->fds[0] >= 0 && calls && ingress_of(sup))
        ingress_add_caller(ingress_of(sup), sandbox, id, move_fd(&frame->fds[0]));
    else if (frame->fds[0] >= 0 && !calls && sup->egress)
        egress_add_peer(sup->egress, sandbox, move_fd(&frame->fds[0]));
    return true;
}

bool network_on_opa(struct supervisor *sup, struct frame *frame)
{
    if (sup->services && sup->services->opa)
        opa_connected(sup->services->opa, move_fd(&frame->fds[0]));
    return true;
}

static int dial_by_station(void *owner, const struct in6_addr *address, uint16_t port)
{
    const struct supervisor *sup = owner;
    int ends[2];
    errno = ECONNREFUSED;
    if (!sup->node || !socket_pair(ends))
        return -1;
    scoped_buf struct buf body = { 0 };
    buf_add(&body, address, sizeof *address);
    buf_put_u32(&body, port);
    link_send(sup->node, SUPERVISOR_LOOPBACK, buf_view(&body), &ends[1], 1);
    return ends[0];
}

bool network_on_loopback(struct supervisor *sup, struct frame *frame)
{
    socket_divert_loopback(dial_by_station, sup);
    services_of(sup)->is_far = true;
    return true;
}

bool network_on_visitor(struct supervisor *sup, struct frame *frame)
{
    uint32_t host_port;
    if (!cursor_u32(&frame->body, &host_port))
        return false;
    if (sup->publish && !sup->ended && frame->fds[0] >= 0)
        publish_take(sup->publish, (uint16_t)host_port, move_fd(&frame->fds[0]));
    socket_reset(&frame->fds[0]);
    return true;
}

void network_greet(struct supervisor *sup)
{
    if (sup->services && sup->services->opa)
        opa_greet(sup->services->opa);
}
