/* Takes out of MCP's lists what the caller may not use. On a stream nothing says which request a
 * result answers, so a list is known by its shape. */
#pragma once

#include "policy/inbound/inbound.h"

/* `text` is a message from the server, or a batch. If it must change, the whole new text is added
 * to `changed`. What is not strict JSON but may hold a list is the error reply_unreadable. */
must_check bool lists_filter(const struct admission *admission, struct cursor text,
                             struct buf *changed, struct error *err);
