/* GET /v1/events: the journal, as server-sent events. A follower is only a place in it, and reads
 * on when its socket has room, so a slow one costs the node no more than a quick one. */
#pragma once

#include "node/api.h"

must_check bool events_follow(const struct call *call, struct error *err);

size_t events_followers(void);

/* The journal has got this entry. */
void events_stir(const json_t *entry);
