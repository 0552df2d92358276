/* The opening handshake of a WebSocket (RFC 6455, 4.1) to pods/exec. Debian 12's libcurl has no
 * WebSockets, so it is asked only for the connection: the proxy, TLS and the client certificate. */
#pragma once

#include "backend/kubernetes/api.h"

/* An `exchange` of struct request. After 101, api->curl is good for curl_easy_send and
 * curl_easy_recv, and `early`, a struct buf, has the bytes that came after the head. */
void upgrade_exchange(struct api *api, const char *target, const struct curl_slist *fields,
                      struct reply *ret, void *early);
