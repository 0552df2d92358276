/* A transport's TLS. OpenSSL never sees the socket: it reads what one recv brought and adds to what
 * one send will take, so a write always succeeds and many records share a system call. */
#pragma once

#include "proxy/pipeline/transport.h"

void transport_tls_attach(struct transport *transport, SSL *ssl);

/* Uses up `sealed`, and may change the transport's state. The result is in the turn's scratch. */
struct cursor transport_tls_open(struct transport *transport, struct cursor sealed);

/* Adds to the transport's `out`. */
void transport_tls_seal(struct transport *transport, struct cursor clear);
