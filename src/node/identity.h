#pragma once

#include "node/box.h"

/* The SPIFFE ID of a new sandbox, by the settings. */
must_check char *identity_of(const json_t *settings, const char *name);

/* Gives a sandbox that listens for outside callers what it needs. As peers_introduce. */
void identity_deliver(struct box *box);
