/* The members of `limits` that bound resources. The wall time is policy.h's own. */
#pragma once

#include "base/json.h"
#include "policy/tree.h"

#define LIMITS_DEFAULT_TMP (UINT64_C(8) << 30)

enum limit {
    LIMIT_CPU,    /* thousandths of a core */
    LIMIT_MEMORY, /* bytes */
    LIMIT_PIDS,   /* processes and threads; a command on a terminal takes one more */
    LIMIT_TMP,    /* bytes in each file system that is held in memory */
    LIMIT_COUNT,
};
/* Everywhere, a value of 0 is a limit that was not asked for. */

/* As a policy spells them. */
extern const char *const limit_names[LIMIT_COUNT];

/* `key` is one of those names, with or without `--` before it. */
must_check bool limits_read(const char *key, const struct tree *value, enum limit *ret_limit,
                            uint64_t *ret_value, struct error *err);

/* To and from the effective policy's `limits`. */
void limits_write(const uint64_t values[LIMIT_COUNT], json_t *section);
must_check bool limits_load(const json_t *section, uint64_t ret[LIMIT_COUNT], struct error *err);

/* As a person would write it. */
must_check char *limits_spell(enum limit limit, uint64_t value);

/* What holds with that value: the default where there is one, and UINT64_MAX for no bound. */
uint64_t limits_in_force(enum limit limit, uint64_t value);
