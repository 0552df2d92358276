/* Queries from all over the sandbox share one way out, so each gets an ID of ours (RFC 1035,
 * 4.1.1), by which its answer finds the way back. */
#include <sys/socket.h>

#include "base/loop.h"
#include "bridge/outpost/outpost.h"
#include "proxy/listener.h"

enum {
    MAX_DATAGRAM = 4096,
    REMEMBERED = 1024, /* queries */
};

static struct {
    int udp;
    uint16_t last_id;
    struct asker {
        struct sockaddr_in address;
        uint16_t id;
    } askers[REMEMBERED];
} resolver;

static void on_query(evutil_socket_t fd, short what, void *arg)
{
    struct outpost *outpost = arg;
    char query[MAX_DATAGRAM];
    uint16_t id = ++resolver.last_id;
    struct asker *asker = &resolver.askers[id % REMEMBERED];
    ssize_t len = recvfrom(fd, query, sizeof query, 0, (void *)&asker->address,
                           &(socklen_t){ sizeof asker->address });
    if (len < (ssize_t)sizeof id || mux_jammed(outpost->mux))
        return;
    memcpy(&asker->id, query, sizeof id);
    memcpy(query, &id, sizeof id);
    mux_send(outpost->mux, &(struct packet){ PACKET_DNS, .body = { query, (size_t)len } });
}

void resolver_answer(struct cursor answer)
{
    uint16_t id;
    if (!cursor_copy(&answer, &id, sizeof id))
        return;
    struct asker *asker = &resolver.askers[id % REMEMBERED];
    struct iovec parts[] = { { &asker->id, sizeof id }, { (char *)answer.data, answer.len } };
    sendmsg(resolver.udp, &(struct msghdr){ &asker->address, sizeof asker->address, parts, 2 }, 0);
}

static void on_accepted(void *owner, int fd)
{
    struct outpost *outpost = owner;
    uint32_t channel = channel_open(outpost->mux, CHANNEL_TCP, fd);
    mux_send(outpost->mux, &(struct packet){ PACKET_DNS_STREAM, 1, { channel } });
}

void resolver_open(struct outpost *outpost, int udp, int tcp)
{
    resolver.udp = udp;
    event_add(loop_event(outpost->loop, udp, EV_READ | EV_PERSIST, on_query, outpost), NULL);
    (void)!listener_new(outpost->loop, tcp, on_accepted, outpost);
}
