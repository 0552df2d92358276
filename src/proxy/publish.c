#include "proxy/publish.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "proxy/listener.h"
#include "proxy/relay.h"
#include "proxy/socket.h"

struct door {
    struct publish *publish;
    uint16_t port; /* inside */
    struct listener *listener;
};

struct visit {
    struct publish *publish;
    uint32_t id;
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
    uint32_t last_id;
};

static void visit_free(void *arg)
{
    struct visit *visit = arg;
    struct publish *publish = visit->publish;
    struct visits *list = visit->relay ? &publish->relayed : &publish->dialling;
    TAILQ_REMOVE(list, visit, link);
    publish->visit_count--;
    relay_free(visit->relay);
    socket_reset(&visit->client);
    free(visit);
}

static bool admit(const struct publish *publish, uint16_t port)
{
    struct audit_connection event = {
        .address = "127.0.0.1",
        .port = port,
        .rule = "publish",
        .reason = "the port is published",
    };
    bool room = publish->visit_count < PUBLISH_MAX_CONNECTIONS;
    if (room && audit_connection_allowed(publish->config.audit, &event))
        return true;
    event.rule = room ? AUDIT_FAILURE_RULE : "limit";
    event.reason = room ? AUDIT_FAILURE_REASON : "too many connections";
    audit_connection_refused(publish->config.audit, &event);
    return false;
}

static void on_accepted(void *owner, int fd)
{
    const struct door *door = owner;
    struct publish *publish = door->publish;
    if (!admit(publish, door->port)) {
        socket_reset(&fd);
        return;
    }
    struct visit *visit = xnew(struct visit);
    *visit = (struct visit){ .publish = publish, .id = ++publish->last_id, .client = fd };
    TAILQ_INSERT_TAIL(&publish->dialling, visit, link);
    publish->visit_count++;
    publish->config.dial(publish->config.owner, visit->id, door->port);
}

void publish_dialled(struct publish *publish, uint32_t id, int fd)
{
    struct visit *visit = TAILQ_FIRST(&publish->dialling);
    while (visit && visit->id != id)
        visit = TAILQ_NEXT(visit, link);
    if (!visit) {
        socket_reset(&fd);
    } else if (fd < 0) {
        visit_free(visit);
    } else {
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
}

/* SO_REUSEADDR lets a sandbox start again while its last run's connections are in TIME_WAIT. */
static int listen_on(uint16_t port, struct error *err)
{
    struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
        return move_fd(&fd);
    error_set_errno(err, errno == EADDRINUSE ? "port_in_use" : "publish_failed",
                    "cannot publish on 127.0.0.1:%u", port);
    error_set_hint(err, "Choose a free host port above 1023, with --publish HOSTPORT:PORT.");
    return -1;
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
        int fd = listen_on(config->ports[i].host_port, err);
        if (fd < 0) {
            publish_free(publish);
            return NULL;
        }
        struct door *door = &publish->doors[i];
        *door = (struct door){ publish, config->ports[i].port,
                               listener_new(config->loop, fd, on_accepted, door) };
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
