/* Making an effective policy narrower. Each of these changes `document`, and none can make it allow
 * anything that it did not. */
#pragma once

#include "policy/policy.h"

#define LAYER_MODEL "model"

/* `wishes` is a policy as an author writes one, in JSON. Whatever in it would not narrow is the
 * error would_widen. `policy` is the document's loaded form. */
must_check bool narrow_by_wishes(json_t *document, const struct policy *policy,
                                 const json_t *wishes, struct error *err);

/* Leaves only what it takes to read the project, and with `may_write` to write it, as any sandbox
 * of this policy could. */
must_check bool narrow_to_courier(json_t *document, const struct policy *policy, bool may_write,
                                  struct error *err);

void narrow_wall_time(json_t *document, uint64_t ms);
