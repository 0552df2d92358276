/* The last stage of confinement, for a process that needs only the descriptors that it holds. */
#pragma once

#include "base/error.h"
#include "sandbox/filter.h"

/* Leaves it no capability, no file to open and only the `allowed` calls. Root becomes `host_id`.
 * `who` names it in an error. */
must_check bool seal_process(const char *who, uint32_t host_id, const struct filter_rule *allowed,
                             size_t count, struct error *err);
