/* A client's first bytes say whether it speaks TLS, and then which HTTP. */
#include <openssl/err.h>

#include "proxy/hello.h"
#include "proxy/pipeline/exchange.h"
#include "proxy/socket.h"

static void record_refusal(struct conversation *conversation, const char *reason)
{
    const struct conversation_config *config = &conversation->config;
    if (!config->notice)
        config->ops->record(config->owner, NULL,
                            &(struct audit_request){
                                .outcome = AUDIT_REFUSED,
                                .rule = config->rule,
                                .reason = reason,
                                .tls = conversation->transport->ssl,
                            });
}

static bool start_tls(struct conversation *conversation)
{
    const struct conversation_config *config = &conversation->config;
    SSL *ssl = config->ops->accept_tls ? config->ops->accept_tls(config->owner) : NULL;
    if (ssl)
        transport_start_tls(conversation->transport, ssl);
    else
        record_refusal(conversation, "TLS cannot be terminated here");
    return ssl;
}

/* The refusal waits for a request, where there is room to explain it. */
static enum tls_protocol read_handshake(struct conversation *conversation)
{
    const struct conversation_config *config = &conversation->config;
    const SSL *ssl = conversation->transport->ssl;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    conversation->misnamed =
        name && config->ops->agrees && !config->ops->agrees(config->owner, cursor_of(name));
    return tls_protocol(ssl);
}

/* False until that is clear. RFC 9113, 3.4. */
static bool find_protocol(struct conversation *conversation, enum tls_protocol *ret)
{
    static const char preface[] = "PRI * HTTP/2.0";
    const struct transport *transport = conversation->transport;
    if (transport->ssl) {
        *ret = transport->handshaking ? TLS_HTTP1 : read_handshake(conversation);
        return !transport->handshaking;
    }
    size_t len = transport->input.len < strlen(preface) ? transport->input.len : strlen(preface);
    *ret = len == 0 || memcmp(transport->input.data, preface, len) == 0 ? TLS_HTTP2 : TLS_HTTP1;
    return *ret == TLS_HTTP1 || len == strlen(preface);
}

static void greet(void *owner)
{
    struct conversation *conversation = owner;
    struct transport *transport = conversation->transport;
    if (!conversation->greeted && !cursor_empty(&transport->input)) {
        conversation->greeted = true;
        transport_set_timeout(transport, HEAD_SECONDS);
        if (transport->input.data[0] == TLS_HANDSHAKE && !start_tls(conversation)) {
            transport_abort(transport);
            return;
        }
    }
    enum tls_protocol protocol;
    if (find_protocol(conversation, &protocol)) {
        conversation->client =
            (protocol == TLS_HTTP2 ? h2_client_new : h1_client_new)(conversation, transport);
    } else if (transport->state != TRANSPORT_OPEN || transport->timed_out) {
        if (transport->ssl)
            record_refusal(conversation, "the TLS handshake failed: the client may not trust the "
                                         "sandbox's certificate authority");
        ERR_clear_error();
        transport_close(transport);
    }
}

void conversation_closed(struct conversation *conversation)
{
    conversation->config.ops->done(conversation->config.owner);
}

static void closed(void *owner)
{
    conversation_closed(owner);
}

struct conversation *conversation_new(const struct conversation_config *config)
{
    static const struct transport_handler handler = { greet, closed };
    struct conversation *conversation = xnew(struct conversation);
    conversation->config = *config;
    conversation->pipeline = config->pipeline;
    conversation->transport =
        transport_new(&config->pipeline->turn, config->client, &handler, conversation);
    upstreams_init(conversation, config->server);
    LIST_INSERT_HEAD(&config->pipeline->conversations, conversation, link);
    return conversation;
}

void conversation_free(struct conversation *conversation)
{
    if (!conversation)
        return;
    while (!LIST_EMPTY(&conversation->exchanges))
        exchange_free(LIST_FIRST(&conversation->exchanges));
    upstreams_close(conversation);
    if (conversation->client)
        conversation->client->free(conversation->client);
    transport_free(conversation->transport);
    LIST_REMOVE(conversation, link);
    free(conversation);
}

bool conversation_busy(const struct conversation *conversation)
{
    const struct transport *transport = conversation->transport;
    const struct exchange *exchange;
    LIST_FOREACH (exchange, &conversation->exchanges, link)
        if (exchange->queue)
            return true;
    return (!transport->closing && socket_has_unread(transport->fd)) ||
           upstreams_busy(conversation);
}

bool conversation_owes_client(const struct conversation *conversation)
{
    const struct transport *transport = conversation->transport;
    return !LIST_EMPTY(&conversation->exchanges) || transport_backlog(transport) > 0 ||
           socket_has_unsent(transport->fd);
}
