#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/path.h"
#include "base/rendezvous.h"
#include "bridge/bridge.h"
#include "fleet/mesh/mesh.h"
#include "fleet/station/station.h"
#include "proxy/listener.h"
#include "sandbox/messages.h"
#include "sandbox/privilege.h"

static const char usage[] = "usage: cordon-station serve DIR SOCKET [HOST:PORT]\n"
                            "       cordon-station connect DIR\n"
                            "A driver runs these in a place: see docs/driver-contract.md.\n";

enum {
    TICK_MS = 200, /* how long an event can wait, when nothing else is being sent */
    LEAVING_MS = 25000,
    CONNECT_PATIENCE_MS = 30000,
};

static int complain(const char *what, const char *path)
{
    fprintf(stderr, "cordon-station: cannot %s %s: %s\n", what, path, strerror(errno));
    return EXIT_FAILURE;
}

int station_create(const struct station *station, const char *name, int flags)
{
    return openat(station->dir, name, flags | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static void introduce(void *owner, bool other_calls, const char *name, const char *identity,
                      int wire)
{
    const struct station *station = owner;
    scoped_fd int fd = wire;
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, other_calls);
    buf_put_string(&body, name);
    buf_put_string(&body, identity);
    if (station->supervisor)
        link_send(station->supervisor, SUPERVISOR_PEER, buf_view(&body), &(int){ move_fd(&fd) }, 1);
}

/* The outpost */

struct outpost_socket {
    struct station *station;
    const char *path;
    struct event *calling;
};

void station_give_outpost(struct station *station)
{
    if (station->bridge && station->outpost >= 0)
        link_send(station->bridge, BRIDGE_STREAM, NO_BODY, &(int){ move_fd(&station->outpost) }, 1);
}

/* It calls before any workload runs, and nothing may call after it. */
static void on_outpost(evutil_socket_t listener, short what, void *arg)
{
    struct outpost_socket *waiting = arg;
    waiting->station->outpost = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (waiting->station->outpost < 0)
        return;
    loop_drop(&waiting->calling);
    close(listener);
    unlink(waiting->path);
    station_give_outpost(waiting->station);
}

/* Serving */

static void on_turn(evutil_socket_t fd, short what, void *station)
{
    visits_advance(station);
}

static void on_tick(evutil_socket_t fd, short what, void *arg)
{
    struct station *station = arg;
    if (!station->current)
        return;
    supervision_look(station);
    visits_advance(station);
}

static void on_terminate(evutil_socket_t signal, short what, void *arg)
{
    struct station *station = arg;
    station->leaving = true;
    supervision_stop(station);
    event_base_loopexit(station->loop, &(struct timeval){ LEAVING_MS / 1000 });
    visits_advance(station);
}

static int serve(const char *path, const char *socket, const char *address)
{
    static struct station station = { .outpost = -1, .end_file = -1, .setup_file = -1 };
    static struct outpost_socket waiting = { &station };
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    privilege_raise_limits();
    station.path = path;
    station.dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (station.dir < 0 || !(station.loop = event_base_new()))
        return complain("use", path);
    event_add(loop_event(station.loop, SIGTERM, EV_SIGNAL, on_terminate, &station), NULL);
    station.turn = loop_timer(station.loop, on_turn, &station);
    loop_after(loop_event(station.loop, -1, EV_PERSIST, on_tick, &station), TICK_MS);

    struct error err;
    if (!(station.mesh = mesh_new(station.loop, address, introduce, &station, &err))) {
        fprintf(stderr, "cordon-station: %s\n", err.message);
        return EXIT_FAILURE;
    }

    int outpost = rendezvous_listen(waiting.path = socket, 0666);
    if (outpost < 0)
        return complain("listen at", socket);
    waiting.calling = loop_event(station.loop, outpost, EV_READ | EV_PERSIST, on_outpost, &waiting);
    event_add(waiting.calling, NULL);

    scoped_free char *door = path_join(path, STATION_LINK);
    int links = rendezvous_listen(door, 0600);
    if (links < 0)
        return complain("listen at", door);
    struct listener *listener = listener_new(station.loop, links, visit_accept, &station);
    event_base_dispatch(station.loop);
    listener_free(listener);
    _exit(EXIT_SUCCESS);
}

/* The station reads and writes our very streams. Each of us ends the link by leaving. */
static int connect_streams(const char *path)
{
    scoped_free char *door = path_join(path, STATION_LINK);
    scoped(wire_close) struct wire station = { .fd = rendezvous_call(door, CONNECT_PATIENCE_MS) };
    if (station.fd < 0)
        return complain("connect to", door);
    wire_queue(&station, STATION_STREAM, NO_BODY, (int[]){ STDIN_FILENO, STDOUT_FILENO }, 2);
    if (!wire_drain(&station))
        return complain("write to", door);
    while (wire_fill(&station))
        continue;
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if ((argc == 4 || argc == 5) && strcmp(argv[1], "serve") == 0)
        return serve(argv[2], argv[3], argv[4]);
    if (argc == 3 && strcmp(argv[1], "connect") == 0)
        return connect_streams(argv[2]);
    fputs(usage, stderr);
    return EXIT_CORDON;
}
