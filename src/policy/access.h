/* The presets of `access`, each of which stands for a list of `rules`. */
#pragma once

#include "policy/matcher.h"

/* Ending with NULL. */
extern const char *const access_names[];

/* The rules that an effective endpoint has, or that its `access` stands for; NULL if neither. */
const json_t *access_rules(const json_t *endpoint, enum protocol protocol);

/* The same, loaded, if it has an `access`; otherwise NULL. All endpoints share them. */
const struct matchers *access_matchers(const json_t *endpoint, enum protocol protocol);

/* Replaces rules that spell a preset out with that preset. */
void access_prefer(json_t *endpoint, enum protocol protocol);
