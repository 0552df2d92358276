/* Gives protocol/a2a_card.h what only the service's side knows. */
#pragma once

#include "inbound/judge.h"

/* Whether the answer to an allowed request could be an agent card. */
bool card_may_follow(const struct judgement *judgement, const struct http_head *request);

/* Adds the new card to `out`, if the body is one and must change. */
void card_readdress(const struct admission *admission, const char *sandbox, struct cursor origin,
                    bool grpc, struct cursor body, struct buf *out);
