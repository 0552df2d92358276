/* The encodings that a secret travels in. Each appends to `out`. */
#pragma once

#include <string.h>

#include "base/buf.h"
#include "base/strv.h"

/* Like strv_free, for strings that hold secrets. */
void strv_wipe(struct strv *list);

static inline struct cursor view_of_buf(const struct buf *buf)
{
    return (struct cursor){ buf->data ? buf->data : "", buf->len };
}

static inline bool is_one_of(char byte, const char *set)
{
    return byte != '\0' && strchr(set, byte);
}

/* Whether `text` needs no escaping anywhere: RFC 3986, 2.3. */
bool is_unreserved(struct cursor text);

/* Leaves alone what is unreserved or in `keep`. */
void encode_percent(struct buf *out, struct cursor text, const char *keep);

/* For printable ASCII between double quotes, in JSON and in HTTP alike. */
void encode_quoted(struct buf *out, struct cursor text);

void encode_xml(struct buf *out, struct cursor text);
void encode_base64(struct buf *out, struct cursor bytes);

/* Padding is optional. */
must_check bool decode_base64(struct buf *out, struct cursor text);
