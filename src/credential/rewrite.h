/* What is done to an allowed exchange: secrets go into the request and are taken out of the reply,
 * and the request is redacted and signed. Audit first: afterwards the head holds secrets.
 *
 *     rewrite_body_limit ─▶ rewrite_request ─▶ rewrite_reply_head ─▶ rewrite_reply_body ...
 *                                              ─▶ rewrite_reply_end ─▶ rewrite_reply_fields
 *     after a 101:          rewrite_message and rewrite_reply_piece
 *
 * With no keyring and no redaction, each returns at once and nothing is allocated. No error quotes
 * a secret. After any failure, nothing more of that message may be passed on.
 *
 * Conditional requests pass, since an ETag can confirm only a guess at the whole secret. A body
 * that is compressed, is not UTF-8, or has a type other than JSON, form, XML or text is not
 * searched, so its placeholders go out as they are. */
#pragma once

#include "credential/keyring.h"
#include "http/head.h"
#include "http/websocket.h"
#include "policy/request.h"

enum {
    REWRITE_MAX_BODY = 10 << 20, /* of a request that is swapped, redacted or hashed */
};

/* One exchange. Zero-initialized is ready, and so is one that was freed. */
struct rewrite {
    unsigned status;             /* to answer with, after a failure */
    struct rewrite_state *state; /* NULL while there is nothing to do: replies may then bypass it */
};

/* Wipes what it held. Heads and data that it gave out are gone with it. */
void rewrite_free(struct rewrite *rewrite);

/* 0 if the body can stream. Else rewrite_request needs all of it, without chunking; once it has
 * grown past this many bytes, pass what there is, and it is refused as too large. */
size_t rewrite_body_limit(const struct endpoint_options *options, const struct http_head *head);

/* Changes `head`, whose target is the canonical one and whose Host and hop fields are as they will
 * be sent. `body` is NULL if it streams; else it may be replaced, and the head's length with it.
 * `secure` says that the upstream is reached over verified TLS or is the host's loopback. `keyring`
 * may be NULL, and outlives the exchange; `options` need not. */
must_check bool rewrite_request(struct rewrite *rewrite, const struct keyring *keyring,
                                const struct endpoint_options *options, bool secure,
                                struct http_head *head, struct cursor *body, struct error *err);

/* For a head that is seen but passed on as it is, as in a plain-HTTP tunnel: refuses any
 * placeholder. The status is 403. */
must_check bool rewrite_screen(const struct http_head *head, struct error *err);

/* Ask after keyring_load: whether the exchange must end, because it used a provider that is now
 * disabled or was allowed only by such. */
bool rewrite_is_revoked(const struct rewrite *rewrite);

/* For each head of the reply, interim ones too. If the body's length may change this clears
 * `has_length`, so settle how to read the body before, and how to write it after. `has_content` is
 * http_response_has_content. */
must_check bool rewrite_reply_head(struct rewrite *rewrite, struct http_head *head,
                                   bool has_content, struct error *err);

/* Takes bytes off `in`, and gives the next ones to send, good until the next call. Call it until it
 * gives none, which it does only when `in` is used up. A few compressed bytes can give many pieces:
 * stop between them while the client is congested, and go on later even if `in` is empty. */
must_check bool rewrite_reply_body(struct rewrite *rewrite, struct cursor *in, struct cursor *ret,
                                   struct error *err);

/* Gives the bytes that were held back. Not for a body that was cut short. */
must_check bool rewrite_reply_end(struct rewrite *rewrite, struct cursor *ret, struct error *err);

/* For the reply's trailers. */
void rewrite_reply_fields(struct rewrite *rewrite, struct http_head *trailers);

/* A whole text message from the client. It may be replaced, until the next call. */
must_check bool rewrite_message(struct rewrite *rewrite, struct cursor *text, struct error *err);

/* Any piece from the server. Its data may be replaced, until the next call, even by none. */
void rewrite_reply_piece(struct rewrite *rewrite, struct websocket_piece *piece);
