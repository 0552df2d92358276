/* Conditions on an operation's arguments: `where`. This part knows their syntax and judges single
 * values; protocol/mcp_arguments.h finds those in a call.
 *
 * A value that a server could read in another way than Cordon does is unclear. An `allow` needs a
 * clear match, and a `deny` is escaped only by a clear mismatch.
 *
 * Unclear are: another type than the test's; text with a NUL, or that differs only in case, outer
 * spaces or quotes; and a path that is relative, starts with `//`, or has `..`, a backslash, a
 * control character or an escape of one of `./\%`. So is a key that is repeated, or is there in a
 * spelling that differs only in case, `_`, `-` or what follows a NUL. */
#pragma once

#include "base/json.h"
#include "policy/pattern.h"
#include "policy/schema.h"

enum {
    CONDITION_MAX_STEPS = 8,
};

enum match {
    MATCH_NO,
    MATCH_UNCLEAR,
    MATCH_YES,
};

/* Its views are into the effective policy. */
struct condition {
    struct cursor steps[CONDITION_MAX_STEPS]; /* a member's name; or empty, for each element */
    size_t step_count;
    bool optional; /* an absent argument then passes an allow, and escapes a deny */
    const json_t *under, *is, *min, *max;
    struct pattern matches;
};

/* All must hold. Zero-initialized has none. */
struct conditions {
    struct condition *items;
    size_t count;
    bool denies;
};

/* Its target is an empty object, which it fills with the effective form. */
schema_reader conditions_read;

/* `where` may be NULL. *ret must be freed even on failure. */
must_check bool conditions_load(const json_t *where, bool denies, struct conditions *ret);
void conditions_free(struct conditions *conditions);

/* A string, decoded; and any other value, as JSON spells it. */
enum match condition_match_string(const struct condition *condition, struct cursor text);
enum match condition_match_other(const struct condition *condition, struct cursor json);

/* A whole number in its one spelling, of at most 15 digits. */
must_check bool condition_parse_integer(struct cursor text, json_int_t *ret);
