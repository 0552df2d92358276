#include "proxy/tunnel.h"

#include "proxy/relay.h"
#include "proxy/screen.h"
#include "proxy/socket.h"

struct tunnel {
    struct tunnel_config config;
    struct screen screen;
    struct relay *relay;
    bool refused;
};

static bool agrees(const void *to, struct cursor name)
{
    return destination_agrees(to, name);
}

static enum relay_gate gate(void *owner, struct cursor in, struct buf *out, uint64_t *ret_unseen)
{
    struct tunnel *tunnel = owner;
    struct error err;
    if (screen_feed(&tunnel->screen, in, out, &err)) {
        *ret_unseen = screen_take_unseen(&tunnel->screen);
        return RELAY_PASS;
    }
    tunnel->refused = true;
    tunnel->config.refused(tunnel->config.owner, &err,
                           tunnel->screen.state == SCREEN_HELLO ? REBUFF_TLS : REBUFF_HTTP);
    /* Earlier requests get their answers first. A part of one must not look complete. */
    return screen_between_requests(&tunnel->screen) ? RELAY_END : RELAY_ABORT;
}

static void on_relay_done(void *owner)
{
    struct tunnel *tunnel = owner;
    int client = tunnel->refused ? relay_take_client(tunnel->relay) : -1;
    tunnel->config.done(tunnel->config.owner, client);
}

struct tunnel *tunnel_new(const struct tunnel_config *config)
{
    struct tunnel *tunnel = xnew(struct tunnel);
    tunnel->config = *config;
    /* An address or a port of the host was granted as one server, not as one name among many. */
    tunnel->screen = (struct screen){
        .agrees = agrees,
        .context = config->to,
        .pass_h2c = config->to->host.kind != HOST_NAME,
    };
    socket_tune_for_loopback(config->client);
    tunnel->relay = relay_new(&(struct relay_config){
        .pipes = config->pipes,
        .client = config->client,
        .server = config->server,
        .gate = gate,
        .done = on_relay_done,
        .owner = tunnel,
    });
    return tunnel;
}

void tunnel_free(struct tunnel *tunnel)
{
    if (!tunnel)
        return;
    relay_free(tunnel->relay);
    screen_free(&tunnel->screen);
    free(tunnel);
}

bool tunnel_busy(const struct tunnel *tunnel)
{
    return relay_owes_server(tunnel->relay);
}
