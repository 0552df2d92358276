/* Joins the proxy's ways out and in to init. */
#include "sandbox/messages.h"
#include "supervisor/supervisor.h"

static void send_verdict(void *sup, uint32_t id, int error)
{
    inside_tell(sup, INIT_VERDICT, NUMBERS(id, (uint32_t)error), -1);
}

static void send_dial(void *sup, uint32_t id, uint16_t port)
{
    inside_tell(sup, INIT_DIAL, NUMBERS(id, port), -1);
}

static void describe_revision(const struct supervisor *sup)
{
    audit_revise(sup->audit, &(struct audit_source){ .digest = sup->policy->digest,
                                                     .revision = sup->revision,
                                                     .policy = sup->policy });
}

void network_serve(struct supervisor *sup)
{
    if (sup->audit)
        describe_revision(sup);
    if (!sup->audit || sup->dns_udp < 0 || sup->egress)
        return;
    sup->egress = egress_new(&(struct egress_config){
        .loop = sup->loop,
        .policy = sup->policy,
        .settings = sup->settings,
        .audit = sup->audit,
        .tls = sup->tls,
        .revision = sup->revision,
        .dns_udp = move_fd(&sup->dns_udp),
        .dns_tcp = move_fd(&sup->dns_tcp),
        .verdict = send_verdict,
        .owner = sup,
    });
    if (sup->keyring)
        egress_set_keyring(sup->egress, sup->keyring);
}

bool network_listen(struct supervisor *sup, struct error *err)
{
    if (sup->policy->published_count == 0)
        return true;
    struct publish_config config = {
        .loop = sup->loop,
        .ports = sup->policy->published,
        .count = sup->policy->published_count,
        .audit = sup->audit,
        .dial = send_dial,
        .owner = sup,
    };
    sup->publish = publish_new(&config, err);
    return sup->publish != NULL;
}

void network_dialled(struct supervisor *sup, uint32_t id, int fd)
{
    if (sup->publish)
        publish_dialled(sup->publish, id, move_fd(&fd));
    close_fd(&fd);
}

void network_stop_listening(struct supervisor *sup)
{
    if (sup->publish)
        publish_stop_listening(sup->publish);
}

bool network_busy(const struct supervisor *sup)
{
    return (sup->egress && egress_busy(sup->egress)) ||
           (sup->publish && publish_busy(sup->publish));
}

bool network_on_peer(struct supervisor *sup, struct frame *frame)
{
    return false;
}

bool network_prepare(struct supervisor *sup, const struct policy *next, struct error *err)
{
    return true;
}

void network_revise(struct supervisor *sup)
{
}
