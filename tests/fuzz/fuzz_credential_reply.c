/* A line with a secret, and then a reply. The body must come out the same whether it arrives at
 * once or byte by byte, and without the secret. */
#include "../unit/credential_rig.h"

#define PLACEHOLDER "CORDONLE5Z5HT7OQ"

static bool run(const struct keyring *keyring, struct cursor reply, size_t (*cut)(void),
                struct buf *out)
{
    static const struct endpoint_options bound = { .provider_count = 1, .providers = { "p" } };
    scoped(rewrite_free) struct rewrite rewrite = { 0 };
    struct http_head head = { .method = { "GET", 3 }, .target = { "/", 1 } };
    struct error err;
    if (reply.len % 2)
        head.fields[head.field_count++] =
            (struct http_field){ CURSOR_OF("Accept-Encoding"), CURSOR_OF("gzip") };
    if (!rewrite_request(&rewrite, keyring, &bound, true, &head, NULL, &err))
        abort();
    if (http_parse_response(reply, &head, &err) != HTTP_COMPLETE ||
        !cursor_skip(&reply, head.len) || !rewrite_reply_head(&rewrite, &head, true, &err) ||
        !pass_body(&rewrite, reply, cut, out, &err))
        return false;
    if (head.has_length && out->len != reply.len)
        abort();
    return true;
}

/* Such a secret could form again from a placeholder, its padding and what stands next to them. */
static bool touches_placeholder(const char *secret)
{
    char ends[] = { secret[0], secret[strlen(secret) - 1], '\0' };
    return strspn(ends, "!#$&()*,") < 2 || strchr(secret, PLACEHOLDER[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = { (const char *)data, size }, line;
    struct error err;
    if (!cursor_until(&in, '\n', &line))
        return 0;
    scoped_free char *secret = strndup(line.data, line.len);
    if (!secret_check(secret, &err))
        return 0;
    struct keyring *keyring = NULL;
    load_keyring(&keyring, with_variable(NULL, "p", "KEY", secret, PLACEHOLDER));

    scoped_buf struct buf whole = { 0 }, pieces = { 0 };
    bool passed = run(keyring, in, at_once, &whole);
    if (run(keyring, in, bytewise, &pieces) != passed)
        abort();
    if (passed && (whole.len != pieces.len || memcmp(whole.data, pieces.data, whole.len) != 0))
        abort();
    if (passed && !touches_placeholder(secret) &&
        memmem(whole.data, whole.len, secret, strlen(secret)))
        abort();
    keyring_free(keyring);
    return 0;
}
