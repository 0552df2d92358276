/* A byte of options, and then a request. What is sent must still be one request with the same
 * fields, and never holds the secret of a provider that is not bound, nor a signing key. */
#include "../unit/credential_rig.h"
#include "http/message.h"

#define FORBIDDEN "must-never-be-sent"

static const struct keyring *the_keyring(void)
{
    static struct keyring *keyring;
    if (!keyring) {
        json_t *json =
            with_variable(NULL, "p", "AWS_ACCESS_KEY_ID", "a\"b\\c/d e&f:g;h%", "CORDONLE5Z5HT7OQ");
        with_variable(json, "p", "AWS_SECRET_ACCESS_KEY", FORBIDDEN, "CORDON3FZRQ3XJAO");
        with_variable(json, "q", "KEY", FORBIDDEN, "c04d048285e9cfcbd72ea9da");
        load_keyring(&keyring, json);
    }
    return keyring;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = { (const char *)data, size };
    struct http_head head, again;
    struct error err;
    uint8_t bits;
    if (size > HTTP_MAX_HEAD / 4 || memmem(data, size, FORBIDDEN, strlen(FORBIDDEN)) ||
        !cursor_u8(&in, &bits) || http_parse_request(in, &head, &err) != HTTP_COMPLETE ||
        !cursor_skip(&in, head.len))
        return 0;
    struct endpoint_options options = { .signing = bits & 3,
                                        .signing_service = bits & 4 ? "s3" : NULL,
                                        .body_rewrite = bits & 8,
                                        .redact = bits & 16,
                                        .provider_count = 1,
                                        .providers = { "p" } };
    scoped(rewrite_free) struct rewrite rewrite = { 0 };
    if (!rewrite_request(&rewrite, the_keyring(), &options, true, &head, &in, &err))
        return 0;

    scoped_buf struct buf out = { 0 };
    http_remove_field(&head, "content-length");
    head.has_length = false;
    http_write_head(&out, &head, false);
    buf_add_text(&out, "\r\n");
    if (http_parse_request(view_of_buf(&out), &again, &err) != HTTP_COMPLETE ||
        again.len != out.len || again.field_count != head.field_count)
        abort();
    buf_add(&out, in.data, in.len);
    if (memmem(out.data, out.len, FORBIDDEN, strlen(FORBIDDEN)))
        abort();
    return 0;
}
