/* The canonical request and its signature. */
#include "credential/sigv4.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/alloc.h"
#include "base/text.h"
#include "credential/encode.h"
#include "http/message.h"
#include "protocol/target.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

enum {
    HEX_SIZE = 2 * SHA256_DIGEST_LENGTH + 1,
    ADDED_FIELDS = 4,
    DAY_LEN = sizeof "YYYYMMDD" - 1,
};

static void hash(char out[HEX_SIZE], struct cursor data)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!SHA256((const uint8_t *)data.data, data.len, digest))
        abort(); /* out of memory */
    text_hex(out, digest, sizeof digest);
}

/* S3 signs the object's key, escaped once. Other services escape the path as it was sent, again. */
static void add_path(struct buf *out, struct cursor path, bool s3)
{
    for (size_t i = 0; i < path.len; i++) {
        struct cursor piece = { path.data + i, 1 };
        char room[3];
        if (s3 && *piece.data == '%' && path.len - i >= 3) {
            encode_percent(out, target_query_decode((struct cursor){ piece.data, 3 }, room), "");
            i += 2;
        } else if (s3 || i == 0 || memcmp(piece.data - 1, "//", 2) != 0) {
            encode_percent(out, piece, "/");
        }
    }
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void add_query(struct buf *out, struct cursor query)
{
    scoped(strv_wipe) struct strv pairs = { 0 };
    scoped_buf struct buf room = { .secret = true };
    for (struct cursor name, value; target_query_next(&query, &name, &value);) {
        if (cursor_empty(&name) && cursor_empty(&value))
            continue;
        struct buf pair = { .secret = true };
        encode_percent(&pair, target_query_decode(name, buf_reserve(&room, name.len)), "");
        buf_add_text(&pair, " "); /* for `=`, but sorts before whatever a longer name has */
        encode_percent(&pair, target_query_decode(value, buf_reserve(&room, value.len)), "");
        strv_add_owned(&pairs, buf_take(&pair));
    }
    if (pairs.len > 0)
        qsort(pairs.items, pairs.len, sizeof *pairs.items, compare_texts);
    for (size_t i = 0; i < pairs.len; i++) {
        *strchr(pairs.items[i], ' ') = '=';
        buf_printf(out, "%s%s", i > 0 ? "&" : "", pairs.items[i]);
    }
}

/* What AWS requires, and what the client chose unless it may yet change on the way. */
static bool is_signed(const char *name, struct cursor chosen)
{
    static const char *const required[] = { "host", "content-type", "content-md5" };
    static const char *const unstable[] = { "content-length", "expect", "connection", "te" };
    for (size_t i = 0; i < ARRAY_LEN(required); i++)
        if (strcmp(name, required[i]) == 0)
            return true;
    for (size_t i = 0; i < ARRAY_LEN(unstable); i++)
        if (strcmp(name, unstable[i]) == 0)
            return false;
    for (struct cursor item; cursor_until(&chosen, ';', &item);)
        if (http_text_is(item, name))
            return true;
    return http_text_is(chosen, name) || text_after(name, "x-amz-");
}

static void list_signed_fields(const struct sigv4_plan *plan, const struct http_head *head,
                               struct strv *names)
{
    for (size_t i = 0; i < head->field_count; i++) {
        scoped_free char *name = xstrndup(head->fields[i].name.data, head->fields[i].name.len);
        for (char *at = name; *at; at++)
            *at = (char)tolower((uint8_t)*at);
        if (is_signed(name, plan->signed_fields))
            strv_add_owned(names, move_ptr(&name));
    }
    strv_sort_unique(names);
}

/* Repeats are joined by commas, and runs of blanks become one space. */
static void add_field_line(struct buf *out, const struct http_head *head, const char *name)
{
    buf_add_text(out, name);
    const char *separator = ":";
    for (size_t i = 0; i < head->field_count; i++) {
        if (!http_text_is(head->fields[i].name, name))
            continue;
        buf_add_text(out, separator);
        separator = ",";
        struct cursor value = head->fields[i].value;
        for (size_t j = 0; j < value.len; j++) {
            if (!isblank((uint8_t)value.data[j]))
                buf_add(out, value.data + j, 1);
            else if (j + 1 < value.len && !isblank((uint8_t)value.data[j + 1]))
                buf_add_text(out, " ");
        }
    }
    buf_add_text(out, "\n");
}

static void hash_request(char out[HEX_SIZE], const struct sigv4_plan *plan,
                         const struct http_head *head, const char *payload, struct buf *name_list)
{
    struct cursor query = head->target, path;
    if (!cursor_until(&query, '?', &path)) {
        path = query;
        query.len = 0;
    }
    scoped_buf struct buf text = { .secret = true };
    buf_printf(&text, "%.*s\n", (int)head->method.len, head->method.data);
    add_path(&text, path, sigv4_is_s3(plan));
    buf_add_text(&text, "\n");
    add_query(&text, query);
    buf_add_text(&text, "\n");

    scoped_strv struct strv names = { 0 };
    list_signed_fields(plan, head, &names);
    strv_foreach (name, &names) {
        add_field_line(&text, head, name);
        buf_printf(name_list, "%s%s", name_list->len > 0 ? ";" : "", name);
    }
    buf_printf(&text, "\n%s\n%s", name_list->data, payload);
    hash(out, view_of_buf(&text));
}

/* Each part of the scope, and then the text, is signed with the result of the one before. */
static void sign_text(char out[HEX_SIZE], const char *secret, const char *scope, struct cursor text)
{
    scoped_buf struct buf key = { .secret = true };
    buf_printf(&key, "AWS4%s", secret);
    struct cursor parts = cursor_of(scope), steps[5] = { [4] = text };
    for (size_t i = 0; i < 3 && cursor_until(&parts, '/', &steps[i]); i++)
        steps[3] = parts;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        if (!HMAC(EVP_sha256(), key.data, (int)key.len, (const uint8_t *)steps[i].data,
                  steps[i].len, digest, NULL))
            abort(); /* out of memory */
        key.len = 0;
        buf_add(&key, digest, sizeof digest);
    }
    text_hex(out, digest, sizeof digest);
}

static void add_field(struct http_head *head, const char *name, char *value, struct strv *storage)
{
    strv_add_owned(storage, value);
    head->fields[head->field_count++] = (struct http_field){ cursor_of(name), cursor_of(value) };
}

bool sigv4_sign(const struct sigv4_plan *plan, const struct sigv4_key *key, time_t now,
                struct http_head *head, const struct cursor *body, struct strv *storage,
                struct error *err)
{
    if (head->field_count + ADDED_FIELDS > HTTP_MAX_FIELDS) {
        error_set(err, "signing_failed", "the request has no room for the fields of a signature");
        return fail_hint(err, "Send fewer header fields.");
    }
    /* A body that is at hand may have been changed since the client hashed it. */
    char payload[HEX_SIZE] = "", request[HEX_SIZE], signature[HEX_SIZE], date[32];
    if (cursor_empty(&plan->payload) || (body && plan->payload.len == HEX_SIZE - 1))
        hash(payload, body ? *body : HTTP_TEXT(""));
    else
        memcpy(payload, plan->payload.data, plan->payload.len);

    strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){ 0 }));
    add_field(head, "x-amz-date", xstrdup(date), storage);
    if (plan->declares_payload)
        add_field(head, "x-amz-content-sha256", xstrdup(payload), storage);
    if (key->token)
        add_field(head, "x-amz-security-token", xstrdup(key->token), storage);

    scoped_buf struct buf names = { 0 };
    hash_request(request, plan, head, payload, &names);
    scoped_free char *scope =
        xasprintf("%.*s/%s/%s/aws4_request", DAY_LEN, date, plan->region, plan->service);
    scoped_free char *text = xasprintf(ALGORITHM "\n%s\n%s\n%s", date, scope, request);
    sign_text(signature, key->secret, scope, cursor_of(text));
    add_field(head, "authorization",
              xasprintf(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", key->id,
                        scope, names.data, signature),
              storage);
    return true;
}
