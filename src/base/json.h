/* What Cordon adds to jansson. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/strv.h"

#define scoped_json scoped(json_decrefp)

/* Refuses repeated keys. */
must_check json_t *json_parse(struct cursor text, struct error *err);
void json_write(struct buf *out, const json_t *value);

/* NULL for a file that is absent, unreadable, malformed or longer than `limit`. */
must_check json_t *json_read_file(const char *path, size_t limit);

/* Replaces `path` by way of `draft`, with a file for its owner alone. Fails with errno. */
must_check bool json_write_file(const char *path, const char *draft, const json_t *value);

/* A member of the given type, or NULL, 0 or false. */
const char *json_get_string(const json_t *object, const char *key);
json_int_t json_get_integer(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);

/* A member that is absent, or no string, counts as "". */
bool json_member_is(const json_t *object, const char *key, const char *text);
bool json_array_holds(const json_t *array, const json_t *value);

/* An array of an object's values, in the order of their keys. */
must_check json_t *json_values_by_key(const json_t *object);

/* All of a string, which may hold a NUL. Anything else is empty, with NULL for its data. */
struct cursor json_view(const json_t *string);

/* Arguments and variables are bytes, not text. They travel as a string where they are UTF-8, and
 * else as an array of byte values. json_to_bytes gives NULL for anything else. */
must_check json_t *json_from_bytes(const char *bytes);
must_check char *json_to_bytes(const json_t *value);
must_check json_t *json_from_strv(const struct strv *list);
must_check bool json_to_strv(const json_t *array, struct strv *list); /* absent is empty */

/* Any bytes as a string for people to read: see text_escape. */
must_check json_t *json_escaped(const char *text);

/* {"code", "message", "hint"} and, where known, {"file", "line", "column"}. */
must_check json_t *json_from_error(const struct error *err);
void json_to_error(const json_t *object, struct error *ret);
