/* How the console's page comes by its token.
 *
 * `cordon console` gets a code that works once, since a URL ends up in histories and in arguments.
 * The page trades it for a token and a key. While no node runs, any local user can take the port
 * and be sent that token; so it ends with the node. The page gets the next one by answering the
 * next node's challenge with the key, which it never sends. */
#pragma once

#include "node/api.h"

/* POST /v1/console */
must_check bool console_invite(const struct call *call, struct error *err);

/* On loopback alone, and for anyone. */
extern const struct api_route console_routes[];

/* As token_identify, by the token's digest. */
must_check bool console_identify(const char *digest, struct principal *ret, int64_t *ret_left_ms);

/* Whether a code or a session is still good. */
bool console_is_wanted(void);

must_check bool console_recover(struct node *node, struct error *err);
void console_end_all(struct node *node);
