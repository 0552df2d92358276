/* JSON (RFC 8259) on the request path: validated, and its members picked out, in one pass that
 * builds no tree and allocates nothing. Time is linear in the text.
 *
 * What two parsers could read differently is refused. Anywhere: a byte order mark, invalid UTF-8,
 * a lone surrogate, anything after the value, deep nesting. In an object that members are picked
 * from: a repeated key however it is escaped, a control character in a key, and a key that equals
 * a wanted one only when case is folded. No decision rests on the other objects' keys. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

enum {
    JSON_SCAN_MAX_DEPTH = 128,
    JSON_SCAN_MAX_MEMBERS = 128,       /* of an object that members are picked from */
    JSON_SCAN_MAX_ESCAPED_KEYS = 2048, /* bytes in such an object's keys that have escapes */
};

enum json_kind {
    JSON_KIND_ABSENT,
    JSON_KIND_NULL,
    JSON_KIND_BOOLEAN,
    JSON_KIND_NUMBER,
    JSON_KIND_STRING,
    JSON_KIND_ARRAY,
    JSON_KIND_OBJECT,
};

struct json_span {
    enum json_kind kind;
    bool escaped;       /* a string with a backslash in it */
    struct cursor text; /* as written, with its quotes or brackets */
};

/* Neither absent nor null. */
static inline bool json_span_is_given(const struct json_span *span)
{
    return span->kind != JSON_KIND_ABSENT && span->kind != JSON_KIND_NULL;
}

/* A row in a table of wanted values. Row 0 stands for the whole text and is left empty. Any other
 * is the member `key`, in ASCII, of the object that the earlier row `parent` found. */
struct json_pick {
    unsigned parent;
    struct cursor key;
};

#define JSON_PICK(parent, key)                                                                     \
    {                                                                                              \
        (parent), CURSOR_OF(key)                                                                   \
    }

/* Fills one span for each of the `count` rows, at most 64. The error codes are json_malformed,
 * json_ambiguous and json_too_large. */
must_check bool json_scan(struct cursor text, const struct json_pick *picks, size_t count,
                          struct json_span *ret, struct error *err);

/* Takes the next element off `rest`, which starts as the text of an array that was scanned. */
must_check bool json_scan_element(struct cursor *rest, struct json_span *ret);

/* Likewise the next member of an object. Its key is not checked against the others. */
must_check bool json_scan_member(struct cursor *rest, struct json_span *ret_key,
                                 struct json_span *ret_value);

/* Whether some parser would take a decoded key for `wanted`, which is in ASCII: in any case, with
 * or without `_` and `-`, and up to a NUL. */
bool json_scan_resembles(struct cursor key, struct cursor wanted);

/* The characters of a string that was scanned: a view of the text or, if it is `escaped`, of
 * `room`, which then holds as many bytes as the text. They may include NUL. */
struct cursor json_scan_string(const struct json_span *string, char *room);

/* Such a room, to free(). NULL if the string needs none. */
must_check char *json_scan_room(const struct json_span *string);
