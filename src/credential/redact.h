/* The middleware that OpenShell calls openshell/regex: every match of sk-[A-Za-z0-9_-]{16,} in the
 * text of a request becomes [REDACTED]. It catches accidents, not a workload that means to hide. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

/* Leaves the empty `out` empty if nothing matches. A placeholder can look like such a key, so one
 * that is about to be swapped has to be spared. */
void redact_text(struct cursor text, bool spare_placeholders, struct buf *out);
