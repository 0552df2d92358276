/* The way back: decompress, and put placeholders in place of secrets. */
#include "base/alloc.h"
#include "credential/encode.h"
#include "credential/state.h"
#include "http/message.h"

enum {
    MAX_UNCLEARED = 4 << 20,
};

/* NULL if this reply is not searched. */
static const struct patterns *patterns_for(const struct rewrite *rewrite)
{
    const struct rewrite_state *state = rewrite->state;
    return state && state->access.bound ? &state->access.keyring->patterns : NULL;
}

/* True if it changed. */
static bool scrub_text(struct rewrite_state *state, struct cursor *text)
{
    struct cursor clean =
        scrub_piece(&state->scratch, &state->access.keyring->patterns, *text, true);
    if (clean.data == text->data)
        return false;
    char *copy = xstrndup(clean.data, clean.len);
    strv_add_owned(&state->reply_texts, copy);
    *text = cursor_of(copy);
    return true;
}

/* A field with a secret in its name is dropped: a placeholder in base64 may not be a name. */
void rewrite_reply_fields(struct rewrite *rewrite, struct http_head *trailers)
{
    if (!patterns_for(rewrite))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < trailers->field_count; i++) {
        struct http_field field = trailers->fields[i];
        scrub_text(rewrite->state, &field.value);
        if (!scrub_text(rewrite->state, &field.name))
            trailers->fields[kept++] = field;
    }
    trailers->field_count = kept;
}

static bool is_identity(struct cursor coding)
{
    return cursor_empty(&coding) || http_text_is(coding, "identity");
}

static bool holds_word(const struct cursor *text, const char *word)
{
    for (size_t i = 0, len = strlen(word); text && i + len <= text->len; i++)
        if (strncasecmp(text->data + i, word, len) == 0)
            return true;
    return false;
}

/* A part could end within a secret. Ranges of anything but bytes, such as rows, cannot. */
static bool is_byte_range(const struct http_head *head)
{
    return head->status == 206 &&
           (holds_word(http_find_field(head, "content-range"), "bytes") ||
            holds_word(http_find_field(head, "content-type"), "multipart/byteranges"));
}

static bool refuse_coding(struct cursor coding, struct error *err)
{
    scoped_buf struct buf why = { 0 };
    buf_add_text(&why, "it is encoded as ");
    encode_percent(&why, (struct cursor){ coding.data, coding.len < 32 ? coding.len : 32 }, ", ");
    return reply_unreadable(err, why.data);
}

static bool choose_decompressor(struct rewrite_state *state, const struct http_head *head,
                                struct error *err)
{
    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];
        if (http_text_is(field->name, "grpc-encoding") && !is_identity(field->value))
            return reply_unreadable(err, "its gRPC messages are compressed");
        if (!http_text_is(field->name, "content-encoding") || is_identity(field->value))
            continue;
        if (state->decompressor)
            return reply_unreadable(err, "it is compressed more than once");
        state->decompressor = decompressor_new(field->value);
        if (!state->decompressor)
            return refuse_coding(field->value, err);
    }
    return true;
}

/* Anything else may count its own bytes, as gRPC's messages and Git's packet lines do. */
static bool is_text(const struct http_head *head)
{
    static const char *const framed[] = { "application/grpc", "application/connect+",
                                          "multipart/" };
    static const char *const texts[] = { "text/", "json",       "/xml",      "+xml",
                                         "yaml",  "javascript", "urlencoded" };
    const struct cursor *field = http_find_field(head, "content-type");
    if (!field)
        return true;
    struct cursor rest = *field, type;
    if (!cursor_until(&rest, ';', &type))
        type = *field;
    for (size_t i = 0; i < ARRAY_LEN(framed); i++)
        if (holds_word(&type, framed[i]))
            return false;
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        if (holds_word(&type, texts[i]))
            return true;
    return false;
}

/* A secret that needs escaping comes back in many lengths. But S3's clients need the length more
 * than they need an exact placeholder. */
static bool can_keep_length(const struct rewrite_state *state)
{
    const struct keyring *keyring = state->access.keyring;
    for (size_t i = 0; i < keyring->provider_count; i++) {
        const struct keyring_provider *provider = &keyring->providers[i];
        if ((state->access.bound >> i & 1) && !(provider->same_lengths && provider->unreserved))
            return state->signs_for_s3;
    }
    return true;
}

bool rewrite_reply_head(struct rewrite *rewrite, struct http_head *head, bool has_content,
                        struct error *err)
{
    if (!patterns_for(rewrite))
        return true;
    struct rewrite_state *state = rewrite->state;
    rewrite->status = 502;
    strv_free(&state->reply_texts);
    scrub_text(state, &head->reason);
    rewrite_reply_fields(rewrite, head);
    if (!state->signs)
        http_remove_field(head, "accept-ranges");
    if (!has_content)
        return true;

    if (!state->signs && is_byte_range(head))
        return reply_unreadable(err, "it is a range of bytes");
    /* To S3 an object's coding is a label, and its clients check the bytes as they are stored. */
    bool stored = state->signs_for_s3 && head->status / 100 == 2;
    if (!stored && !choose_decompressor(state, head, err))
        return false;
    /* A coding that nobody asked for is how the file is stored, and its checksum is of that. */
    state->verbatim = state->decompressor && !state->accepts_gzip && !state->access.used;
    if (state->verbatim)
        return true;
    if (state->decompressor) {
        static const char *const stale[] = { "content-encoding", "content-md5", "content-digest",
                                             "repr-digest",      "digest",      "x-amz-crc32" };
        for (size_t i = 0; i < ARRAY_LEN(stale); i++)
            http_remove_field(head, stale[i]);
    }
    bool text = is_text(head);
    if (state->decompressor || (text && !can_keep_length(state))) {
        head->has_length = false;
        http_remove_field(head, "content-length");
    }
    state->body.keep_length = head->has_length || !text;
    return true;
}

static bool check_clean(struct scrub *scrub, const struct patterns *patterns, struct cursor piece,
                        bool last, struct error *err)
{
    scrub_piece(scrub, patterns, piece, last);
    return scrub->out.len == 0 ||
           reply_unreadable(err, "a secret is in it, and it is stored compressed");
}

/* Compressed bytes go on once no secret has begun in them, nor in what they stand for. */
static bool pass_verbatim(struct rewrite_state *state, struct cursor *in, bool last,
                          struct cursor *ret, struct error *err)
{
    const struct patterns *patterns = &state->access.keyring->patterns;
    struct cursor plain;
    *ret = HTTP_TEXT("");
    if (cursor_empty(in) && !last)
        return true;
    buf_add(&state->packed, in->data, in->len);
    if (!check_clean(&state->scratch, patterns, *in, last, err))
        return false;
    do {
        plain = HTTP_TEXT("");
        if ((!last && !decompressor_read(state->decompressor, in, &plain, err)) ||
            !check_clean(&state->body, patterns, plain, last, err))
            return false;
    } while (!cursor_empty(&plain));
    if (state->body.held.len > 0 || state->scratch.held.len > 0)
        return state->packed.len <= MAX_UNCLEARED ||
               reply_unreadable(err, "it is stored compressed, and keeps resembling a secret");
    *ret = view_of_buf(&state->packed);
    state->packed.len = 0;
    return true;
}

bool rewrite_reply_body(struct rewrite *rewrite, struct cursor *in, struct cursor *ret,
                        struct error *err)
{
    const struct patterns *patterns = patterns_for(rewrite);
    if (patterns && rewrite->state->verbatim)
        return pass_verbatim(rewrite->state, in, false, ret, err);
    for (;;) {
        if (!patterns || !rewrite->state->decompressor) {
            *ret = *in;
            if (!cursor_empty(in))
                *in = (struct cursor){ in->data + in->len, 0 };
        } else if (!decompressor_read(rewrite->state->decompressor, in, ret, err)) {
            return false;
        }
        if (!patterns || cursor_empty(ret))
            return true;
        *ret = scrub_piece(&rewrite->state->body, patterns, *ret, false);
        if (!cursor_empty(ret))
            return true;
    }
}

bool rewrite_reply_end(struct rewrite *rewrite, struct cursor *ret, struct error *err)
{
    const struct patterns *patterns = patterns_for(rewrite);
    *ret = HTTP_TEXT("");
    if (!patterns)
        return true;
    if (rewrite->state->decompressor && !decompressor_end(rewrite->state->decompressor, err))
        return false;
    if (rewrite->state->verbatim)
        return pass_verbatim(rewrite->state, &HTTP_TEXT(""), true, ret, err);
    *ret = scrub_piece(&rewrite->state->body, patterns, *ret, true);
    return true;
}

void rewrite_reply_piece(struct rewrite *rewrite, struct websocket_piece *piece)
{
    const struct patterns *patterns = patterns_for(rewrite);
    if (!patterns)
        return;
    /* A control frame has no room to grow, and may come in the middle of a message. */
    bool control = piece->opcode >= WEBSOCKET_OP_CLOSE;
    struct scrub *scrub = control ? &rewrite->state->scratch : &rewrite->state->body;
    scrub->keep_length = piece->opcode != WEBSOCKET_OP_TEXT;
    piece->data = scrub_piece(scrub, patterns, piece->data, piece->last);
}
