/* Both ends of a terminated connection. Towards the workload we are a server, with a certificate
 * from an authority that exists only in this process. Towards the upstream we are a client that
 * always verifies.
 *
 * Each SSL comes ready for SSL_do_handshake, with no BIO: the caller brings the transport, and ends
 * with SSL_free, before tls_free. SSL_get_app_data is the caller's. Each one
 * - reads ahead, so ask SSL_has_pending before waiting for the socket;
 * - takes partial writes, and a retry from a buffer that has moved;
 * - holds no buffer while it has nothing in it;
 * - reports an end without close_notify as an error (SSL_R_UNEXPECTED_EOF_WHILE_READING). */
#pragma once

#include <openssl/ssl.h>

#include "base/error.h"
#include "policy/host.h"

/* What ALPN may settle on, as a set. HTTP/2 is preferred. */
enum tls_protocol {
    TLS_HTTP1 = 1 << 0,
    TLS_HTTP2 = 1 << 1,
};

struct tls;

/* Readies the library, without its configuration file. What follows does this by itself. */
must_check bool tls_init(void);

/* A server's context for SSLs as described above, with no certificate yet. They offer both
 * protocols. NULL only if the library fails. */
must_check SSL_CTX *tls_server_context(void);

/* For the template, before it forks: loads the library's tables, which every supervisor then
 * shares. Keeps no key. */
void tls_prepare(void);

/* Makes the authority, and leaves the rest to the first connection. `extra_roots` is PEM, or NULL:
 * whom to trust upstream besides the host's roots. It is borrowed. */
must_check struct tls *tls_new(const char *extra_roots, struct error *err);
void tls_free(struct tls *tls);

/* For one that was made before they were known. Only before the first tls_connect. */
void tls_set_extra_roots(struct tls *tls, const char *extra_roots);

/* Issues the authority's certificate again, for 30 days from now. A failure changes nothing. */
must_check bool tls_renew(struct tls *tls);

/* That certificate as PEM, until it is renewed. */
const char *tls_authority(const struct tls *tls);

/* For a workload's connection to `host`, which must outlast the SSL. The certificate is for `host`
 * whatever SNI says, except that the machine has every name: the caller judges SNI. A client that
 * offers none of `protocols` gets no ALPN answer. NULL only if the library fails. */
must_check SSL *tls_accept(struct tls *tls, const struct host *host, unsigned protocols);

/* For our connection to `host`, which must outlast the SSL. The handshake succeeds only with a
 * certificate for that name or address from a trusted root; the machine may also be `localhost`.
 * Resumes an earlier session with that host and port. NULL only if the library fails. */
must_check SSL *tls_connect(struct tls *tls, const struct host *host, uint16_t port,
                            unsigned protocols);

/* After the handshake. TLS_HTTP1 if nothing was agreed. */
enum tls_protocol tls_protocol(const SSL *ssl);

/* Why a handshake from tls_connect failed: `upstream_untrusted` or `upstream_tls_failed`, with a
 * hint. Call it straight after the failure; it empties OpenSSL's error queue. */
void tls_explain(const SSL *ssl, struct error *ret);
