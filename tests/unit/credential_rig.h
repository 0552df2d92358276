/* A keyring to test with, for the unit tests and the fuzzers. */
#pragma once

#include "base/json.h"
#include "credential/encode.h"
#include "credential/placeholder.h"
#include "credential/rewrite.h"

/* Adds a variable to a keyring's JSON, which may be NULL so far. */
static inline json_t *with_variable(json_t *document, const char *provider, const char *variable,
                                    const char *secret, const char *placeholder)
{
    if (!document)
        document = json_pack("{s:i, s:{}}", "revision", 1, "providers");
    json_t *providers = json_object_get(document, "providers");
    if (!json_object_get(providers, provider))
        json_object_set_new(providers, provider,
                            json_pack("{s:b, s:{}}", "enabled", 1, "variables"));
    json_object_set_new(json_object_get(json_object_get(providers, provider), "variables"),
                        variable,
                        json_pack("{s:s, s:s}", "secret", secret, "placeholder", placeholder));
    return document;
}

/* Takes over `document`. */
static inline void load_keyring(struct keyring **keyring, json_t *document)
{
    scoped_buf struct buf text = { 0 };
    struct error err;
    json_write(&text, document);
    json_decref(document);
    if (!keyring_load(keyring, view_of_buf(&text), &err))
        abort();
}

/* Passes a reply's body through, in pieces of what `cut` says. */
static inline bool pass_body(struct rewrite *rewrite, struct cursor body, size_t (*cut)(void),
                             struct buf *out, struct error *err)
{
    struct cursor piece, got;
    while (!cursor_empty(&body)) {
        size_t len = cut();
        if (!cursor_slice(&body, len < body.len ? len : body.len, &piece))
            abort();
        do {
            if (!rewrite_reply_body(rewrite, &piece, &got, err))
                return false;
            buf_add(out, got.data, got.len);
        } while (!cursor_empty(&got));
    }
    if (!rewrite_reply_end(rewrite, &got, err))
        return false;
    buf_add(out, got.data, got.len);
    return true;
}

static inline size_t at_once(void)
{
    return SIZE_MAX;
}

static inline size_t bytewise(void)
{
    return 1;
}
