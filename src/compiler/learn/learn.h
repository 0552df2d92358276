/* `cordon policy learn`: from what sandboxes were refused and what people approved in them, to the
 * narrowest policy that allows it. It reads no file and writes none. What a deny, a lock, a
 * protected file, a provider's rules or a person refused becomes only a comment, as do GraphQL and
 * text that the log cut or escaped. */
#pragma once

#include "policy/policy.h"

struct lessons;

must_check struct lessons *lessons_new(void);
void lessons_free(struct lessons *lessons);

/* Turns to the next sandbox, and notes its grants. `policy` is the bytes of its effective policy,
 * and `inputs`, which may be NULL, its compiled.inputs. All must have the same project. */
must_check bool lessons_begin(struct lessons *lessons, struct cursor policy, const json_t *inputs,
                              struct error *err);

/* Its approvals, as docs/openapi.yaml has them, and after those each line of its audit log. */
void lessons_add_approval(struct lessons *lessons, const json_t *approval);
void lessons_add_event(struct cursor line, void *lessons);

/* {"text": YAML, "additions": the same as JSON, "left_out": [{"subject", "why"}]} */
must_check json_t *lessons_report(const struct lessons *lessons);
