/* The way out: redact, swap, sign. */
#include "base/alloc.h"
#include "base/text.h"
#include "credential/encode.h"
#include "credential/redact.h"
#include "credential/sigv4.h"
#include "credential/state.h"
#include "credential/swap.h"
#include "http/message.h"

void rewrite_free(struct rewrite *rewrite)
{
    struct rewrite_state *state = rewrite->state;
    *rewrite = (struct rewrite){ 0 };
    if (!state)
        return;
    strv_wipe(&state->request_texts);
    strv_free(&state->reply_texts);
    buf_free(&state->redacted);
    buf_free(&state->swapped);
    buf_free(&state->packed);
    decompressor_free(state->decompressor);
    scrub_free(&state->body);
    scrub_free(&state->scratch);
    free(state);
}

static bool swaps_body(const struct endpoint_options *options, const struct http_head *head)
{
    return options->body_rewrite && options->provider_count > 0 &&
           swap_body_syntax(head) != SYNTAX_NONE;
}

size_t rewrite_body_limit(const struct endpoint_options *options, const struct http_head *head)
{
    bool too_large = head->has_length && head->content_length > REWRITE_MAX_BODY;
    bool needed = (options->redact && !(options->redact_fails_open && too_large)) ||
                  swaps_body(options, head) || sigv4_needs_body(options->signing, head);
    return needed ? REWRITE_MAX_BODY : 0;
}

static bool rewrite_text(struct rewrite_state *state, struct cursor *text, bool redacts,
                         enum syntax syntax, struct error *err)
{
    state->redacted.len = state->swapped.len = 0;
    bool swaps = syntax != SYNTAX_NONE && state->access.keyring;
    if (redacts)
        redact_text(*text, swaps, &state->redacted);
    if (state->redacted.len > 0)
        *text = view_of_buf(&state->redacted);
    if (swaps && !swap_text(&state->access, *text, syntax, &state->swapped, err))
        return false;
    if (state->swapped.len > 0)
        *text = view_of_buf(&state->swapped);
    return true;
}

static bool rewrite_body(struct rewrite_state *state, const struct endpoint_options *options,
                         struct http_head *head, struct cursor *body, struct error *err)
{
    bool swaps = swaps_body(options, head);
    if (cursor_empty(body) || !(swaps || options->redact))
        return true;
    if (http_find_field(head, "content-encoding") || !text_is_utf8(body->data, body->len)) {
        if (!options->redact || options->redact_fails_open)
            return true;
        error_set(err, "redaction_failed",
                  "the request's body cannot be redacted: it is compressed or is not UTF-8");
        return fail_hint(err, "Send text, or set on_error: fail_open on the middleware.");
    }
    if (!rewrite_text(state, body, options->redact, swaps ? swap_body_syntax(head) : SYNTAX_NONE,
                      err))
        return false;
    if (head->has_length)
        head->content_length = body->len;
    return true;
}

/* Whether a list such as `br, gzip;q=0.5` has that member, with a weight above zero. */
static bool accepts(struct cursor list, const char *coding)
{
    while (!cursor_empty(&list)) {
        struct cursor member, name;
        if (!cursor_until(&list, ',', &member)) {
            member = list;
            list.len = 0;
        }
        while (!cursor_empty(&member) && http_token_len(member) == 0)
            member = (struct cursor){ member.data + 1, member.len - 1 };
        if (!cursor_slice(&member, http_token_len(member), &name) || !http_text_is(name, coding))
            continue;
        bool wanted = !memchr(member.data, '=', member.len);
        for (size_t i = 0; i < member.len; i++)
            wanted |= member.data[i] >= '1' && member.data[i] <= '9';
        return wanted;
    }
    return false;
}

/* Asks for a reply in which a secret can be found: whole, and in an encoding that is understood.
 * A signing key is never sent, so nothing is lost where S3's clients depend on ranges. */
static void ask_for_readable_reply(struct rewrite_state *state, struct http_head *head)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->field_count; i++) {
        struct http_field field = head->fields[i];
        if (http_text_is(field.name, "accept-encoding")) {
            bool gzip = accepts(field.value, "gzip");
            field.value = gzip ? HTTP_TEXT("gzip") : HTTP_TEXT("identity");
            state->accepts_gzip |= gzip;
        } else if (http_text_is(field.name, "grpc-accept-encoding")) {
            field.value = HTTP_TEXT("identity");
        } else if (http_text_is(field.name, "accept-charset") ||
                   (!state->signs && http_text_is(field.name, "range") &&
                    http_text_starts(field.value, "bytes"))) {
            continue;
        }
        head->fields[kept++] = field;
    }
    head->field_count = kept;
}

static bool find_signing_key(struct keyring_access *access, struct sigv4_key *ret,
                             struct error *err)
{
    error_set(err, "signing_failed", "no provider with AWS keys is bound to this endpoint");
    error_set_hint(err, "Attach one with --provider, and name it in credential_binding.");
    for (size_t i = 0; access->keyring && i < access->keyring->provider_count; i++) {
        const struct keyring_provider *provider = &access->keyring->providers[i];
        if (!(access->bound >> i & 1))
            continue;
        *ret = (struct sigv4_key){ keyring_secret(provider, AWS_KEY_ID),
                                   keyring_secret(provider, AWS_SECRET_KEY),
                                   keyring_secret(provider, AWS_TOKEN) };
        /* If none has keys because it is disabled, that is the better thing to say. */
        if (((ret->id && ret->secret) || !provider->enabled) && keyring_use(access, i, err))
            return true;
    }
    return false;
}

static bool rewrite_all(struct rewrite_state *state, const struct endpoint_options *options,
                        struct http_head *head, struct cursor *body, struct error *err)
{
    struct sigv4_plan plan = { 0 };
    if (options->signing != SIGNING_NONE && !sigv4_prepare(options, head, &plan, err))
        return false;
    state->signs = options->signing != SIGNING_NONE;
    state->signs_for_s3 = sigv4_is_s3(&plan);
    if (state->access.keyring && !swap_head(&state->access, head, &state->request_texts, err))
        return false;
    if (body && !rewrite_body(state, options, head, body, err))
        return false;
    if (state->access.bound)
        ask_for_readable_reply(state, head);
    struct sigv4_key key;
    return !plan.wanted ||
           (find_signing_key(&state->access, &key, err) &&
            sigv4_sign(&plan, &key, time(NULL), head, body, &state->request_texts, err));
}

bool rewrite_request(struct rewrite *rewrite, const struct keyring *keyring,
                     const struct endpoint_options *options, bool secure, struct http_head *head,
                     struct cursor *body, struct error *err)
{
    rewrite_free(rewrite);
    if (keyring && keyring->provider_count == 0)
        keyring = NULL;
    if (!keyring && !options->redact && options->signing == SIGNING_NONE)
        return true;

    if (body && rewrite_body_limit(options, head) > 0 &&
        (body->len > REWRITE_MAX_BODY ||
         (head->has_length && head->content_length > REWRITE_MAX_BODY))) {
        rewrite->status = 413;
        error_set(err, "rewrite_too_large",
                  "the request's body is to be redacted, swapped or hashed, and is over %d MiB",
                  REWRITE_MAX_BODY >> 20);
        return fail_hint(err, "Send less at once, or turn that option off for this endpoint.");
    }

    rewrite->status = 403;
    if (keyring && options->lent &&
        !keyring_any_enabled(keyring, options->providers, options->provider_count, err))
        return false;
    struct keyring_access access = { keyring, .secure = secure };
    for (size_t i = 0; i < options->provider_count; i++)
        access.bound |= keyring_find(keyring, options->providers[i]);
    if (!access.bound && !options->redact && options->signing == SIGNING_NONE)
        return swap_head(&access, head, NULL, err); /* which can only refuse */

    struct rewrite_state *state = rewrite->state = xnew(struct rewrite_state);
    state->access = access;
    state->swapped.secret = true;
    state->lent = options->lent && access.bound;
    state->redacts = options->redact;
    state->swaps_messages = options->websocket_rewrite;
    return rewrite_all(state, options, head, body, err);
}

bool rewrite_screen(const struct http_head *head, struct error *err)
{
    struct http_head copy = *head;
    return swap_head(&(struct keyring_access){ 0 }, &copy, NULL, err);
}

bool rewrite_message(struct rewrite *rewrite, struct cursor *text, struct error *err)
{
    struct rewrite_state *state = rewrite->state;
    rewrite->status = 403;
    return !state || rewrite_text(state, text, state->redacts,
                                  state->swaps_messages ? SYNTAX_TEXT : SYNTAX_NONE, err);
}

bool rewrite_is_revoked(const struct rewrite *rewrite)
{
    if (!rewrite->state)
        return false;
    const struct keyring_access *access = &rewrite->state->access;
    provider_set enabled = 0;
    for (size_t i = 0; access->bound && i < access->keyring->provider_count; i++)
        enabled |= (provider_set)access->keyring->providers[i].enabled << i;
    return (access->used & ~enabled) || (rewrite->state->lent && !(access->bound & enabled));
}
