/* The node's own audit events for a sandbox whose log is in its place. A link that breaks may take
 * any of them with it, so each new link is sent the last ones again, by this node or the next. The
 * station takes each once: see ENVOY_NOTE. */
#pragma once

#include "node/box.h"

void notes_add(const struct box *box, const json_t *note);
void notes_resend(const struct box *box);
