#include "proxy/pipeline/transport_tls.h"

#include <openssl/err.h>

static int read_sealed(BIO *bio, char *data, size_t room, size_t *ret_len)
{
    struct transport *transport = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *ret_len = room < transport->sealed.len ? room : transport->sealed.len;
    if (*ret_len > 0)
        return cursor_copy(&transport->sealed, data, *ret_len);
    BIO_set_retry_read(bio);
    return 0;
}

static int write_sealed(BIO *bio, const char *data, size_t len, size_t *ret_len)
{
    struct transport *transport = BIO_get_data(bio);
    turn_lend(transport->turn, &transport->out);
    buf_add(&transport->out, data, len);
    *ret_len = len;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

void transport_tls_attach(struct transport *transport, SSL *ssl)
{
    static BIO_METHOD *method;
    if (!method) {
        method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "transport");
        if (!method)
            abort();
        BIO_meth_set_read_ex(method, read_sealed);
        BIO_meth_set_write_ex(method, write_sealed);
        BIO_meth_set_ctrl(method, control);
    }
    BIO *bio = BIO_new(method);
    if (!bio)
        abort();
    BIO_set_data(bio, transport);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    transport->ssl = ssl;
    transport->handshaking = true;
}

static void note_stop(struct transport *transport, int result)
{
    if (SSL_want_read(transport->ssl))
        return;
    bool notified = SSL_get_error(transport->ssl, result) == SSL_ERROR_ZERO_RETURN;
    transport->state = notified ? TRANSPORT_ENDED : TRANSPORT_BROKEN;
    /* Why a handshake failed is for the handler to ask. */
    if (!transport->handshaking)
        ERR_clear_error();
}

struct cursor transport_tls_open(struct transport *transport, struct cursor sealed)
{
    SSL *ssl = transport->ssl;
    char *clear = turn_scratch(transport->turn) + TURN_READ_SIZE;
    size_t len = 0;
    int result = 1;
    transport->sealed = sealed;
    if (transport->handshaking) {
        result = SSL_do_handshake(ssl);
        transport->handshaking = result <= 0;
    }
    while (result > 0 && (transport->sealed.len > 0 || SSL_has_pending(ssl))) {
        result = SSL_read(ssl, clear + len, (int)(TURN_CLEAR_SIZE - len));
        len += result > 0 ? (size_t)result : 0;
    }
    if (result <= 0)
        note_stop(transport, result);
    if (transport->out.len > 0 && !transport->writing)
        transport_wake(transport);
    transport->sealed = (struct cursor){ 0 };
    return (struct cursor){ clear, len };
}

void transport_tls_seal(struct transport *transport, struct cursor clear)
{
    while (!cursor_empty(&clear) && !transport->write_failed) {
        size_t written;
        transport->write_failed = !SSL_write_ex(transport->ssl, clear.data, clear.len, &written) ||
                                  !cursor_skip(&clear, written);
    }
    if (transport->write_failed)
        ERR_clear_error();
}
