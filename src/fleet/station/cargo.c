/* The project goes straight through. Its changes come once, at the end, when there may be no link,
 * so they are kept in a file until an envoy says that they are stored.
 *
 * The bridge holds the sandbox's end back until then, so that a client finds the changes there.
 * Without a link it is told at once, and it is the station that holds the end back. */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/loop.h"
#include "bridge/porter.h"
#include "fleet/station/station.h"
#include "sandbox/messages.h"

enum {
    CHUNK = 64 << 10,
};

struct cargo_hold {
    struct station *station;
    struct wire bridge; /* closed once it has been told */
    int file;
    struct event *arriving, *leaving;
    off_t sent;
    bool due, offered;
    struct error failure;
};

static void tell_bridge(struct cargo_hold *cargo, const struct error *failure)
{
    if (cargo->bridge.fd < 0 && failure)
        cargo->failure = *failure;
    else if (failure)
        porter_report(&cargo->bridge, failure);
    else if (cargo->bridge.fd >= 0)
        porter_say(&cargo->bridge, PORTER_STORED, NO_BODY);
    wire_close(&cargo->bridge);
}

static void settle(struct cargo_hold *cargo, const struct error *failure)
{
    cargo->due = false;
    loop_close(&cargo->arriving);
    loop_close(&cargo->leaving);
    tell_bridge(cargo, failure);
}

static void on_arriving(evutil_socket_t fd, short what, void *arg)
{
    static char chunk[CHUNK];
    struct cargo_hold *cargo = arg;
    struct error err;
    ssize_t got = read(fd, chunk, sizeof chunk);
    if (got == 0) {
        loop_close(&cargo->arriving);
    } else if (got < 0 || !file_write_fd(cargo->file, chunk, (size_t)got)) {
        error_set_errno(&err, "state_unusable", "the place cannot keep them");
        (void)!porter_lost_changes(&err);
        settle(cargo, &err);
    }
    visits_advance(cargo->station);
}

static void on_leaving(evutil_socket_t fd, short what, void *arg)
{
    static char chunk[CHUNK];
    struct cargo_hold *cargo = arg;
    ssize_t got = pread(cargo->file, chunk, sizeof chunk, cargo->sent);
    ssize_t wrote = got > 0 ? write(fd, chunk, (size_t)got) : 0;
    if (wrote > 0)
        cargo->sent += wrote;
    else if (wrote == 0 || errno != EAGAIN)
        loop_close(&cargo->leaving);
}

static void offer(struct cargo_hold *cargo, struct mux *mux)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return;
    cargo->offered = true;
    cargo->sent = 0;
    cargo->leaving = loop_event(mux->loop, ends[1], EV_WRITE | EV_PERSIST, on_leaving, cargo);
    event_add(cargo->leaving, NULL);
    mux_send(mux,
             &(struct packet){ LINK_CHANGES, 1, { channel_open(mux, CHANNEL_SOURCE, ends[0]) } });
}

void cargo_advance(struct station *station)
{
    struct cargo_hold *cargo = station->cargo;
    if (!cargo_is_due(station) || cargo->arriving || cargo->offered)
        return;
    if (station->current)
        offer(cargo, station->current->carrier.mux);
    else
        tell_bridge(cargo, NULL);
}

void cargo_hear(struct station *station, struct cursor failure)
{
    struct error err;
    if (station->cargo)
        settle(station->cargo, cursor_error(&failure, &err) ? &err : NULL);
}

void cargo_withdraw(struct station *station)
{
    if (!station->cargo)
        return;
    loop_close(&station->cargo->leaving);
    station->cargo->offered = false;
}

bool cargo_is_due(const struct station *station)
{
    return station->cargo && station->cargo->due;
}

bool cargo_is_late(const struct station *station)
{
    return cargo_is_due(station) && station->cargo->bridge.fd < 0;
}

const struct error *cargo_failure(const struct station *station)
{
    return station->cargo && station->cargo->failure.code[0] ? &station->cargo->failure : NULL;
}

static bool await_changes(struct cargo_hold *cargo, int *ret)
{
    int ends[2];
    cargo->file = station_create(cargo->station, "changes", O_RDWR);
    if (cargo->file < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return false;
    cargo->due = true;
    cargo->arriving =
        loop_event(cargo->station->loop, ends[0], EV_READ | EV_PERSIST, on_arriving, cargo);
    event_add(cargo->arriving, NULL);
    *ret = ends[1];
    return true;
}

size_t cargo_open(struct station *station, const struct packet *launch, int *ret)
{
    int ends[2];
    size_t count = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return 0;
    station->cargo = xnew(struct cargo_hold);
    *station->cargo = (struct cargo_hold){ station, { .fd = ends[0] }, .file = -1 };
    ret[count++] = ends[1];
    for (size_t i = 0; i < launch->count; i++) {
        if (pipe2(ends, O_CLOEXEC) < 0 ||
            !channel_accept(station->current->carrier.mux, launch->channels[i], CHANNEL_SINK,
                            ends[1]))
            return 0;
        ret[count++] = ends[0];
    }
    return launch->count < CARGO_CHANGES || await_changes(station->cargo, &ret[count++]) ? count
                                                                                         : 0;
}
