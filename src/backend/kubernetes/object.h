/* Reading the API's objects. Whatever is absent, or of another type, reads as empty. */
#pragma once

#include "base/json.h"

/* dig(pod, "metadata", "name") */
#define dig(object, ...) object_dig(object, (const char *const[]){ __VA_ARGS__, NULL })
#define dig_text(...) (json_string_value(dig(__VA_ARGS__)) ?: "")
json_t *object_dig(const json_t *object, const char *const *keys);

/* The first item of `list` that has `text` under `key`. */
json_t *object_find(const json_t *list, const char *key, const char *text);

/* A Quantity such as 500m, 64Mi or 1e3, in its base unit. Negative if invalid, or 2^62 or more. */
double object_quantity(const json_t *quantity);
