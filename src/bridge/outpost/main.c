#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/rendezvous.h"
#include "bridge/outpost/outpost.h"
#include "sandbox/privilege.h"

static const char usage[] = "usage: cordon-outpost [--files DIR] [--no-limits] [--connect SOCKET]\n"
                            "A driver runs this, with its stream as standard input and output.\n";

static bool on_order(struct outpost *outpost, const struct packet *packet)
{
    struct error err;
    if (outpost->ordered)
        return false;
    outpost->ordered = true;
    outpost->order = json_parse(packet->body, &err);
    if (!outpost->order)
        return false;
    if (packet->count > 0)
        return shipping_begin(outpost, packet);
    building_raise(outpost, NULL);
    return true;
}

/* The bridge hangs up first: a guest that is switched off may lose what it wrote last. */
static void on_leave(struct outpost *outpost)
{
    streams_conclude_all(outpost);
    building_raze(outpost);
    shipping_return(outpost);
    mux_send(outpost->mux, &(struct packet){ PACKET_GONE });
}

static bool on_packet(void *outpost, const struct packet *packet)
{
    if (packet->type >= PACKET_INIT)
        return relay_to_init(outpost, packet);
    if (packet->type == PACKET_ORDER)
        return on_order(outpost, packet);
    if (packet->type == PACKET_DNS)
        resolver_answer(packet->body);
    else if (packet->type == PACKET_LEAVE)
        on_leave(outpost);
    else
        return false;
    return true;
}

static void on_ended(void *owner, bool nonsense)
{
    struct outpost *outpost = owner;
    if (nonsense)
        fputs("cordon-outpost: the stream leads to no bridge of this version\n", stderr);
    building_raze(outpost);
    mux_free(outpost->mux); /* the porter may be waiting on a channel */
    shipping_end(outpost);
    _exit(nonsense ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void on_turned(void *outpost)
{
    relay_turned(outpost);
}

static bool read_options(char **argv, struct outpost *outpost, const char **ret_socket)
{
    for (; *argv; argv++) {
        if (strcmp(*argv, "--no-limits") == 0)
            outpost->no_limits = true;
        else if (strcmp(*argv, "--files") == 0 && argv[1] && argv[1][0] == '/')
            outpost->files = *++argv;
        else if (strcmp(*argv, "--connect") == 0 && argv[1])
            *ret_socket = *++argv;
        else
            return false;
    }
    return true;
}

/* So that init does not inherit it. */
static int take_stream(int fd)
{
    scoped_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    scoped_fd int stream = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return stream >= 0 && dup2(null, fd) == fd ? move_fd(&stream) : -1;
}

int main(int argc, char **argv)
{
    static const struct mux_handlers handlers = { on_packet, on_ended, on_turned };
    static struct outpost outpost = { .files = "", .lifeline = -1 };
    const char *socket = NULL;
    if (!read_options(argv + 1, &outpost, &socket)) {
        fputs(usage, stderr);
        return EXIT_CORDON;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    privilege_raise_limits();
    int in = socket ? rendezvous_call(socket, RENDEZVOUS_FOREVER) : take_stream(STDIN_FILENO);
    int out = socket && in >= 0 ? fcntl(in, F_DUPFD_CLOEXEC, 0) : take_stream(STDOUT_FILENO);
    if (in < 0 || out < 0 || !(outpost.loop = event_base_new())) {
        perror("cordon-outpost: cannot take the stream");
        return EXIT_FAILURE;
    }
    outpost.mux = mux_new(outpost.loop, MUX_OUTPOST, &handlers, &outpost);
    mux_connect(outpost.mux, in, out);
    event_base_dispatch(outpost.loop);
    return EXIT_FAILURE;
}
