#include "proxy/publish.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "proxy/listener.h"
#include "proxy/relay.h"
#include "proxy/socket.h"

/* A published port. */
struct door {
    struct publish *publish;
    uint16_t host_port, port;
    struct listener *listener;
};

/* A connection to one. */
struct visit {
    struct publish *publish;
    struct inward_dial *dial;
    int client;          /* until it is relayed */
    struct relay *relay; /* from then on */
    TAILQ_ENTRY(visit) link;
};

TAILQ_HEAD(visits, visit);

struct publish {
    struct publish_config config;
    struct door *doors;
    struct pipes pipes;
    struct visits dialling, relayed;
    size_t visit_count;
};

static void visit_free(void *arg)
{
    struct visit *visit = arg;
    struct publish *publish = visit->publish;
    struct visits *list = visit->relay ? &publish->relayed : &publish->dialling;
    TAILQ_REMOVE(list, visit, link);
    publish->visit_count--;
    inward_dial_free(visit->dial);
    relay_free(visit->relay);
    socket_reset(&visit->client);
    free(visit);
}

static bool admit(const struct publish *publish, uint16_t port, int fd)
{
    struct audit_connection event = {
        .address = "127.0.0.1",
        .port = port,
        .rule = "publish",
        .reason = "the port is published",
    };
    bool room = publish->visit_count < PUBLISH_MAX_CONNECTIONS && !socket_crowds(fd, SOCKET_FIRST);
    if (room && audit_connection_allowed(publish->config.audit, &event))
        return true;
    event.rule = room ? AUDIT_FAILURE_RULE : "limit";
    event.reason = room ? AUDIT_FAILURE_REASON : "too many connections";
    audit_connection_refused(publish->config.audit, &event);
    return false;
}

static void on_dialled(void *owner, int fd)
{
    struct visit *visit = owner;
    struct publish *publish = visit->publish;
    if (fd < 0 || socket_crowds(fd, SOCKET_SECOND)) {
        socket_reset(&fd);
        visit_free(visit);
        return;
    }
    inward_dial_free(move_ptr(&visit->dial));
    TAILQ_REMOVE(&publish->dialling, visit, link);
    TAILQ_INSERT_TAIL(&publish->relayed, visit, link);
    visit->relay = relay_new(&(struct relay_config){
        .pipes = &publish->pipes,
        .client = move_fd(&visit->client),
        .server = fd,
        .done = visit_free,
        .owner = visit,
    });
}

static void on_accepted(void *owner, int fd)
{
    const struct door *door = owner;
    struct publish *publish = door->publish;
    if (!admit(publish, door->port, fd)) {
        socket_reset(&fd);
        return;
    }
    struct visit *visit = xnew(struct visit);
    *visit = (struct visit){ .publish = publish, .client = fd };
    TAILQ_INSERT_TAIL(&publish->dialling, visit, link);
    publish->visit_count++;
    visit->dial = inward_dial(publish->config.inward, door->port, on_dialled, visit);
}

void publish_take(struct publish *publish, uint16_t host_port, int fd)
{
    for (size_t i = 0; i < publish->config.count; i++)
        if (publish->doors[i].host_port == host_port)
            return on_accepted(&publish->doors[i], fd);
    socket_reset(&fd);
}

struct publish *publish_new(const struct publish_config *config, struct error *err)
{
    struct publish *publish = xnew(struct publish);
    publish->config = *config;
    publish->doors = xcalloc(config->count, sizeof *publish->doors);
    publish->pipes.loop = config->loop;
    TAILQ_INIT(&publish->dialling);
    TAILQ_INIT(&publish->relayed);
    for (size_t i = 0; i < config->count; i++) {
        struct door *door = &publish->doors[i];
        *door = (struct door){ publish, config->ports[i].host_port, config->ports[i].port };
        if (config->listens_elsewhere)
            continue;
        int fd = listener_publish(door->host_port, err);
        if (fd < 0) {
            publish_free(publish);
            return NULL;
        }
        door->listener = listener_new(config->loop, fd, on_accepted, door);
    }
    return publish;
}

static void visits_free(struct visits *list)
{
    for (struct visit *visit = TAILQ_FIRST(list), *next; visit; visit = next) {
        next = TAILQ_NEXT(visit, link);
        visit_free(visit);
    }
}

void publish_stop_listening(struct publish *publish)
{
    visits_free(&publish->dialling);
    for (size_t i = 0; i < publish->config.count; i++)
        listener_free(move_ptr(&publish->doors[i].listener));
}

void publish_free(struct publish *publish)
{
    if (!publish)
        return;
    publish_stop_listening(publish);
    visits_free(&publish->relayed);
    pipes_close(&publish->pipes);
    free(publish->doors);
    free(publish);
}

bool publish_busy(const struct publish *publish)
{
    const struct visit *visit;
    TAILQ_FOREACH (visit, &publish->relayed, link)
        if (relay_owes_client(visit->relay))
            return true;
    return false;
}
