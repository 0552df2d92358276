#include "credential/decompress.h"

#define ZLIB_CONST
#include <limits.h>
#include <zlib.h>

#include "base/alloc.h"
#include "http/head.h"

struct decompressor {
    z_stream stream;
    bool gzip, begun, ended;
    char piece[DECOMPRESS_PIECE];
};

bool reply_unreadable(struct error *err, const char *why)
{
    error_set(err, "reply_unreadable", "the reply cannot be searched for secrets: %s", why);
    return fail_hint(err, "Have the server send it whole, and plain or in gzip.");
}

struct decompressor *decompressor_new(struct cursor coding)
{
    bool gzip = http_text_is(coding, "gzip") || http_text_is(coding, "x-gzip");
    if (!gzip && !http_text_is(coding, "deflate"))
        return NULL;
    struct decompressor *decompressor = xnew(struct decompressor);
    decompressor->gzip = gzip;
    return decompressor;
}

void decompressor_free(struct decompressor *decompressor)
{
    if (!decompressor)
        return;
    inflateEnd(&decompressor->stream);
    explicit_bzero(decompressor, sizeof *decompressor);
    free(decompressor);
}

/* "deflate" means the zlib format (RFC 1950), but some servers leave its wrapper out. */
static void begin(struct decompressor *decompressor, uint8_t first)
{
    bool wrapped = (first & 0x8f) == Z_DEFLATED;
    int format = decompressor->gzip ? MAX_WBITS + 16 : wrapped ? MAX_WBITS : -MAX_WBITS;
    if (inflateInit2(&decompressor->stream, format) != Z_OK)
        abort(); /* out of memory */
    decompressor->begun = true;
}

static bool step(struct decompressor *decompressor, struct cursor *in, struct error *err)
{
    z_stream *stream = &decompressor->stream;
    if (decompressor->ended) { /* RFC 1952, 2.2: a gzip file is a series of members */
        if (!decompressor->gzip || inflateReset(stream) != Z_OK)
            return reply_unreadable(err, "bytes follow the end of its compressed data");
    }
    stream->next_in = (const Bytef *)in->data;
    stream->avail_in = in->len < UINT_MAX ? (uInt)in->len : UINT_MAX;
    size_t offered = stream->avail_in;
    int result = inflate(stream, Z_SYNC_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return reply_unreadable(err, "its compressed data is corrupt");
    decompressor->ended = result == Z_STREAM_END;
    *in = (struct cursor){ (const char *)stream->next_in, in->len - (offered - stream->avail_in) };
    return true;
}

bool decompressor_read(struct decompressor *decompressor, struct cursor *in, struct cursor *ret,
                       struct error *err)
{
    *ret = (struct cursor){ decompressor->piece, 0 };
    if (cursor_empty(in) && (!decompressor->begun || decompressor->ended))
        return true;
    if (!decompressor->begun)
        begin(decompressor, (uint8_t)in->data[0]);
    decompressor->stream.next_out = (Bytef *)decompressor->piece;
    decompressor->stream.avail_out = DECOMPRESS_PIECE;
    do {
        if (!step(decompressor, in, err))
            return false;
        ret->len = DECOMPRESS_PIECE - decompressor->stream.avail_out;
    } while (ret->len == 0 && !cursor_empty(in));
    return true;
}

bool decompressor_end(const struct decompressor *decompressor, struct error *err)
{
    return !decompressor->begun || decompressor->ended ||
           reply_unreadable(err, "its compressed data is cut short");
}
