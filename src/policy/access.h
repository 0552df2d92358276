/* The presets of `access`, each of which stands for a list of `rules`. */
#pragma once

#include "policy/request.h"

/* Ending with NULL. */
extern const char *const access_names[];

/* The rules that an effective endpoint has, or that its `access` stands for; NULL if neither. */
must_check json_t *access_rules(const json_t *endpoint, enum protocol protocol);

/* Replaces rules that spell a preset out with that preset. */
void access_prefer(json_t *endpoint, enum protocol protocol);
