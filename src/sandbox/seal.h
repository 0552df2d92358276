/* The last stage of confinement, for those of Cordon's processes that read a stranger's bytes. */
#pragma once

#include "base/error.h"
#include "sandbox/filter.h"

/* Installs a filter under which every call but the `allowed` ones fails with EPERM. */
must_check bool seal_calls(struct buf *allowed, unsigned flags, struct error *err);

/* For one that only moves bytes between the descriptors that it holds and TCP. Leaves it no
 * capability, no file to open, and only the calls for that work and the `further` ones. Root
 * becomes `host_id`. `who` names it in an error. */
must_check bool seal_relay(const char *who, uint32_t host_id, const struct filter_rule *further,
                           size_t count, struct error *err);
