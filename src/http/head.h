/* The head of an HTTP/1.1 message (RFC 9112), read strictly: whatever two parsers could read
 * differently is refused. */
#pragma once

#include <string.h>
#include <strings.h>

#include "base/cursor.h"
#include "base/error.h"

enum {
    HTTP_MAX_HEAD = 64 << 10,
    HTTP_MAX_FIELDS = 128,
};

struct http_field {
    struct cursor name, value;
};

/* Views into the bytes that were parsed. */
struct http_head {
    size_t len;                   /* up to and including the empty line */
    struct cursor method, target; /* of a request */
    unsigned status;              /* of a response, */
    struct cursor reason;         /* which may lack this */
    unsigned minor_version;
    bool chunked, has_length;
    uint64_t content_length;
    size_t field_count;
    struct http_field fields[HTTP_MAX_FIELDS];
};

enum http_parse {
    HTTP_COMPLETE,
    HTTP_PARTIAL,
    HTTP_INVALID, /* and *err says why */
};

/* Both start afresh on every call, and allocate nothing. The error codes are http_malformed and
 * http_too_large. A repeated Host is refused; whether one is needed is left to the caller. */
must_check enum http_parse http_parse_request(struct cursor in, struct http_head *ret,
                                              struct error *err);
must_check enum http_parse http_parse_response(struct cursor in, struct http_head *ret,
                                               struct error *err);

/* One `name: value` line without its CRLF, as in a trailer section. The value is trimmed. */
must_check bool http_parse_field(struct cursor line, struct http_field *ret, struct error *err);

/* Without the blanks at either end. */
struct cursor http_trimmed(struct cursor text);

/* How many bytes at the start of `in` can be part of a token (RFC 9110, 5.6.2). */
size_t http_token_len(struct cursor in);

/* Whether `text` holds no control character but tabs (RFC 9110, 5.5). */
bool http_is_field_text(struct cursor text);

/* Each sets the error of its name, and is false. */
bool http_malformed(struct error *err, const char *why);
bool http_too_large(struct error *err, int limit, const char *unit);

/* Whether `text` is `word`, in any case. Inline, so that a literal's length is known. */
static inline bool http_text_is(struct cursor text, const char *word)
{
    return cursor_equal_folded(text, cursor_of(word));
}

static inline bool http_text_starts(struct cursor text, const char *word)
{
    struct cursor start;
    return cursor_slice(&text, strlen(word), &start) && http_text_is(start, word);
}

/* A request's target without its query. */
static inline struct cursor http_target_path(struct cursor target)
{
    struct cursor path;
    return cursor_until(&target, '?', &path) ? path : target;
}

/* The first field of that name, in any case, or NULL. */
static inline const struct cursor *http_find_field(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->field_count; i++)
        if (http_text_is(head->fields[i].name, name))
            return &head->fields[i].value;
    return NULL;
}

/* The same where an absent field is as good as an empty one. */
static inline struct cursor http_field_value(const struct http_head *head, const char *name)
{
    const struct cursor *value = http_find_field(head, name);
    return value ? *value : (struct cursor)CURSOR_OF("");
}

const char *http_reason(unsigned status);
