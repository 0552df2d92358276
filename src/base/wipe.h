/* Leaving no copy of a secret in freed memory. A struct buf has a member for the same purpose. */
#pragma once

#include "base/scope.h"

/* For a string from malloc. */
#define scoped_wiped scoped(wipe_string)
void wipe_string(char **text);

/* If `wanted`, jansson wipes all that it frees until the scope ends. Put it first in the scope. */
#define WIPE_JSON_IF(wanted)                                                                       \
    scoped(wipe_json_end) __attribute__((unused)) bool wiping_json_ = wipe_json_begin(wanted)
bool wipe_json_begin(bool wanted);
void wipe_json_end(const bool *began);
