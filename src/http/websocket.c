#include "http/websocket.h"

#include <endian.h>
#include <string.h>

#include "base/text.h"

/* RFC 6455, 5.2. */
enum {
    FINAL = 0x80,
    RESERVED = 0x70,
    CONTROL = 0x08,
    OPCODE = 0x0f,
    MASKED = 0x80,
    LENGTH = 0x7f,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
};

static bool malformed(struct websocket_reader *reader, enum websocket_status status,
                      const char *why, struct error *err)
{
    reader->failure = status;
    error_set(err, "websocket_malformed", "malformed WebSocket traffic: %s", why);
    return fail_hint(err, "Send frames as RFC 6455 defines them, without extensions.");
}

static bool violation(struct websocket_reader *reader, const char *why, struct error *err)
{
    return malformed(reader, WEBSOCKET_PROTOCOL_ERROR, why, err);
}

/* RFC 6455, 5.3. `offset` is where in its frame the data starts. */
static void apply_mask(char *data, size_t len, const uint8_t *mask, uint64_t offset)
{
    uint8_t pattern[sizeof(uint64_t)];
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = mask[(offset + i) % WEBSOCKET_MASK_LEN];
    uint64_t key, word;
    memcpy(&key, pattern, sizeof key);
    size_t at = 0;
    for (; at + sizeof word <= len; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        word ^= key;
        memcpy(data + at, &word, sizeof word);
    }
    for (; at < len; at++)
        data[at] = (char)(data[at] ^ pattern[at % sizeof pattern]);
}

/* Headers */

static size_t length_bytes(uint8_t length)
{
    return length == LENGTH_64 ? 8 : length == LENGTH_16 ? 2 : 0;
}

static uint8_t shortest_length(uint64_t len)
{
    return len > UINT16_MAX ? LENGTH_64 : len >= LENGTH_16 ? LENGTH_16 : (uint8_t)len;
}

static bool has_header(const struct websocket_reader *reader)
{
    uint8_t second = reader->header[1];
    return reader->header_len ==
           2 + length_bytes(second & LENGTH) + (second & MASKED ? WEBSOCKET_MASK_LEN : 0);
}

static bool read_length(struct websocket_reader *reader, struct error *err)
{
    uint8_t length = reader->header[1] & LENGTH;
    reader->frame_len = length < LENGTH_16 ? length : 0;
    reader->frame_read = 0;
    for (size_t i = 0; i < length_bytes(length); i++)
        reader->frame_len = reader->frame_len << 8 | reader->header[2 + i];
    return (length == shortest_length(reader->frame_len) && reader->frame_len <= INT64_MAX) ||
           violation(reader, "a length is not in its shortest form, or is negative", err);
}

/* RFC 6455, 5.4. The limit is applied to what is announced, before any of it is held. */
static bool begin_data(struct websocket_reader *reader, enum websocket_opcode opcode,
                       struct error *err)
{
    if ((opcode == WEBSOCKET_OP_CONTINUATION) == (reader->message == WEBSOCKET_OP_CONTINUATION))
        return violation(reader, "a fragment is out of sequence", err);
    if (opcode != WEBSOCKET_OP_CONTINUATION) {
        reader->message = opcode;
        reader->message_len = 0;
        reader->message_begun = false;
    }
    reader->message_len += reader->frame_len;
    if (reader->message != WEBSOCKET_OP_TEXT || reader->max_text == 0 ||
        reader->message_len <= reader->max_text)
        return true;
    reader->failure = WEBSOCKET_TOO_LARGE;
    error_set(err, "websocket_too_large", "a WebSocket text message has more than %ju bytes",
              (uintmax_t)reader->max_text);
    return fail_hint(err, "Send shorter messages, or raise the endpoint's limit on bodies.");
}

static bool begin_frame(struct websocket_reader *reader, struct error *err)
{
    uint8_t first = reader->header[0], opcode = first & OPCODE;
    if (reader->closed)
        return violation(reader, "a frame follows Close", err);
    if (first & RESERVED || (opcode & ~CONTROL) > WEBSOCKET_OP_BINARY)
        return violation(reader, "a reserved bit or opcode is used", err);
    if (reader->from_client != !!(reader->header[1] & MASKED))
        return violation(reader, "a client's frame is not masked, or a server's is", err);
    if (!read_length(reader, err))
        return false;
    if (!(opcode & CONTROL))
        return begin_data(reader, opcode, err);
    return (first & FINAL && reader->frame_len <= WEBSOCKET_MAX_CONTROL) ||
           violation(reader, "a control frame is fragmented or too long", err);
}

/* Payloads */

/* RFC 6455, 8.1. A character that the piece ends in is kept until the rest of it comes. */
static bool continues_utf8(struct websocket_reader *reader, struct cursor text, bool last)
{
    for (size_t at = 0; at < text.len;) {
        size_t size = reader->character_len ? 0 : text_utf8_len(text.data + at, text.len - at);
        if (size > 0) {
            at += size;
            continue;
        }
        reader->character[reader->character_len++] = text.data[at++];
        if (text_utf8_len(reader->character, reader->character_len) > 0)
            reader->character_len = 0;
        else if (reader->character_len == sizeof reader->character)
            return false;
    }
    return !last || reader->character_len == 0;
}

/* RFC 6455, 5.5.1 and 7.4; 1012 to 1014 were registered since. */
static bool check_close(struct websocket_reader *reader, struct cursor body, struct error *err)
{
    uint16_t status;
    reader->closed = true;
    if (cursor_empty(&body))
        return true;
    if (!cursor_u16(&body, &status) ||
        !((status >= 1000 && status <= 1003) || (status >= 1007 && status <= 1014) ||
          (status >= 3000 && status <= 4999)))
        return violation(reader, "a Close frame has no valid status", err);
    return text_is_utf8(body.data, body.len) ||
           malformed(reader, WEBSOCKET_INVALID_TEXT, "a reason for closing is not UTF-8", err);
}

static enum websocket_read take_control(struct websocket_reader *reader, struct cursor part,
                                        struct websocket_piece *ret, struct error *err)
{
    memcpy(reader->control + reader->frame_read - part.len, part.data, part.len);
    if (reader->frame_read < reader->frame_len)
        return WEBSOCKET_PARTIAL;
    *ret = (struct websocket_piece){
        reader->header[0] & OPCODE, true, true, { reader->control, reader->frame_len }
    };
    return ret->opcode != WEBSOCKET_OP_CLOSE || check_close(reader, ret->data, err)
               ? WEBSOCKET_PIECE
               : WEBSOCKET_INVALID;
}

static enum websocket_read take_data(struct websocket_reader *reader, struct cursor part,
                                     struct websocket_piece *ret, struct error *err)
{
    bool last = reader->header[0] & FINAL && reader->frame_read == reader->frame_len;
    if (reader->message == WEBSOCKET_OP_TEXT && !continues_utf8(reader, part, last)) {
        malformed(reader, WEBSOCKET_INVALID_TEXT, "a text message is not UTF-8", err);
        return WEBSOCKET_INVALID;
    }
    *ret = (struct websocket_piece){ reader->message, !reader->message_begun, last, part };
    reader->message_begun = true;
    if (last)
        reader->message = WEBSOCKET_OP_CONTINUATION;
    return WEBSOCKET_PIECE;
}

enum websocket_read websocket_read(struct websocket_reader *reader, char *data, size_t len,
                                   size_t *ret_used, struct websocket_piece *ret, struct error *err)
{
    for (*ret_used = 0; !has_header(reader);) {
        if (*ret_used == len)
            return WEBSOCKET_PARTIAL;
        reader->header[reader->header_len++] = (uint8_t)data[(*ret_used)++];
        if (has_header(reader) && !begin_frame(reader, err))
            return WEBSOCKET_INVALID;
    }
    uint64_t missing = reader->frame_len - reader->frame_read;
    struct cursor part = { data + *ret_used,
                           len - *ret_used < missing ? len - *ret_used : missing };
    if (part.len == 0 && missing > 0)
        return WEBSOCKET_PARTIAL;
    if (reader->from_client)
        apply_mask(data + *ret_used, part.len,
                   reader->header + reader->header_len - WEBSOCKET_MASK_LEN, reader->frame_read);
    *ret_used += part.len;
    reader->frame_read += part.len;
    if (part.len == missing)
        reader->header_len = 0;
    return reader->header[0] & CONTROL ? take_control(reader, part, ret, err)
                                       : take_data(reader, part, ret, err);
}

/* Writing */

void websocket_write(struct buf *out, const struct websocket_piece *piece, const uint8_t *mask)
{
    size_t len = piece->data.len;
    uint8_t length = shortest_length(len);
    uint8_t start[] = {
        (piece->last ? FINAL : 0) | (piece->first ? piece->opcode : WEBSOCKET_OP_CONTINUATION),
        (mask ? MASKED : 0) | length,
    };
    uint64_t big = htobe64(len);
    buf_add(out, start, sizeof start);
    buf_add(out, (char *)&big + sizeof big - length_bytes(length), length_bytes(length));
    if (mask)
        buf_add(out, mask, WEBSOCKET_MASK_LEN);
    buf_add(out, piece->data.data, len);
    if (mask)
        apply_mask(out->data + out->len - len, len, mask, 0);
}

void websocket_write_close(struct buf *out, enum websocket_status status, const char *reason,
                           const uint8_t *mask)
{
    char body[WEBSOCKET_MAX_CONTROL] = { (char)(status >> 8), (char)status };
    size_t room = strnlen(reason, sizeof body - 2), len = 0;
    for (size_t size; (size = text_utf8_len(reason + len, room - len)) > 0;)
        len += size;
    memcpy(body + 2, reason, len);
    struct websocket_piece piece = { WEBSOCKET_OP_CLOSE, true, true, { body, 2 + len } };
    websocket_write(out, &piece, mask);
}
