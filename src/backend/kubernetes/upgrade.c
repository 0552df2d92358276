#include "backend/kubernetes/upgrade.h"

#include <openssl/sha.h>
#include <poll.h>
#include <stdio.h>

#include "backend/kubernetes/random.h"
#include "base/alloc.h"
#include "base/text.h"
#include "credential/encode.h"
#include "http/body.h"

#define ACCEPT_GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

/* They differ only in a signal for the end of input, which closing the connection also gives. */
#define PROTOCOL "v5.channel.k8s.io"
#define OLDER_PROTOCOL "v4.channel.k8s.io"

enum {
    NONCE_BYTES = 16,
    READ_BYTES = 4096,
    REFUSAL_MAX = 64 << 10,
};

static CURLcode await(const struct api *api, short event)
{
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_getinfo(api->curl, CURLINFO_ACTIVESOCKET, &fd);
    return poll(&(struct pollfd){ fd, event }, 1, api_time_left(api)) > 0
               ? CURLE_OK
               : CURLE_OPERATION_TIMEDOUT;
}

static CURLcode send_all(const struct api *api, struct buf *text)
{
    CURLcode result = CURLE_OK;
    while (result == CURLE_OK && text->len > 0) {
        size_t sent = 0;
        result = curl_easy_send(api->curl, text->data, text->len, &sent);
        buf_consume(text, sent);
        if (result == CURLE_AGAIN)
            result = await(api, POLLOUT);
    }
    return result;
}

static CURLcode receive_more(const struct api *api, struct buf *in)
{
    for (;;) {
        size_t got = 0;
        CURLcode result = curl_easy_recv(api->curl, buf_reserve(in, READ_BYTES), READ_BYTES, &got);
        buf_commit(in, got);
        if (result != CURLE_AGAIN)
            return result == CURLE_OK && got == 0 ? CURLE_GOT_NOTHING : result;
        if ((result = await(api, POLLIN)) != CURLE_OK)
            return result;
    }
}

static CURLcode send_request(const struct api *api, const char *target,
                             const struct curl_slist *fields, const char *key)
{
    scoped_buf struct buf text = { .secret = true };
    buf_printf(&text, "GET %s HTTP/1.1\r\n", target);
    for (; fields; fields = fields->next)
        buf_printf(&text, "%s\r\n", fields->data);
    buf_printf(&text,
               "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
               "Sec-WebSocket-Protocol: " PROTOCOL ", " OLDER_PROTOCOL "\r\n"
               "Sec-WebSocket-Key: %s\r\n\r\n",
               key);
    return send_all(api, &text);
}

static CURLcode receive_head(const struct api *api, struct buf *in, struct http_head *ret)
{
    struct error unheard;
    CURLcode result;
    while ((result = receive_more(api, in)) == CURLE_OK) {
        enum http_parse parse = http_parse_response(view_of_buf(in), ret, &unheard);
        if (parse != HTTP_PARTIAL)
            return parse == HTTP_COMPLETE ? CURLE_OK : CURLE_WEIRD_SERVER_REPLY;
    }
    return result;
}

static struct cursor field(const struct http_head *head, const char *name)
{
    return *(http_find_field(head, name) ?: &(struct cursor){ "", 0 });
}

static bool accepts(const struct http_head *head, const char *key)
{
    unsigned char hash[SHA_DIGEST_LENGTH];
    scoped_free char *text = xasprintf("%s" ACCEPT_GUID, key);
    SHA1((const unsigned char *)text, strlen(text), hash);
    scoped_buf struct buf proof = { 0 };
    encode_base64(&proof, (struct cursor){ (const char *)hash, sizeof hash });
    struct cursor protocol = field(head, "Sec-WebSocket-Protocol");
    return http_text_is(field(head, "Upgrade"), "websocket") &&
           cursor_is(field(head, "Sec-WebSocket-Accept"), proof.data) &&
           !http_find_field(head, "Sec-WebSocket-Extensions") &&
           (cursor_is(protocol, PROTOCOL) || cursor_is(protocol, OLDER_PROTOCOL));
}

/* The Status, if one can be had. `head` is spent. */
static json_t *receive_refusal(const struct api *api, struct http_head *head, struct buf *in)
{
    struct error unheard;
    struct http_body body = { head->chunked ? HTTP_CHUNKED : HTTP_SIZED, head->content_length };
    scoped_buf struct buf text = { 0 };
    while (text.len < REFUSAL_MAX) {
        struct cursor rest = view_of_buf(in), data;
        enum http_body_read read = http_body_read(&body, &rest, &data, head, &unheard);
        if (read == HTTP_BODY_DATA)
            buf_add(&text, data.data, data.len);
        buf_consume(in, in->len - rest.len);
        if (read != HTTP_BODY_DATA &&
            (read != HTTP_BODY_PARTIAL || receive_more(api, in) != CURLE_OK))
            break;
    }
    return json_parse(view_of_buf(&text), &unheard);
}

static CURLcode shake_hands(struct api *api, const char *target, const struct curl_slist *fields,
                            struct reply *reply, struct buf *in)
{
    char nonce[NONCE_BYTES];
    random_fill(nonce, sizeof nonce);
    scoped_buf struct buf key = { 0 };
    encode_base64(&key, (struct cursor){ nonce, sizeof nonce });
    struct http_head head;
    CURLcode result = send_request(api, target, fields, key.data) ?: receive_head(api, in, &head);
    if (result != CURLE_OK)
        return result;
    if (head.status == STATUS_SWITCHING && !accepts(&head, key.data)) {
        snprintf(api->complaint, sizeof api->complaint, "the answer is no WebSocket to a command");
        return CURLE_WEIRD_SERVER_REPLY;
    }
    reply->status = head.status;
    reply->retry_after = strtol(field(&head, "Retry-After").data, NULL, 10);
    buf_consume(in, head.len);
    if (head.status != STATUS_SWITCHING)
        reply->body = receive_refusal(api, &head, in);
    return CURLE_OK;
}

void upgrade_exchange(struct api *api, const char *target, const struct curl_slist *fields,
                      struct reply *ret, void *early)
{
    /* The copy has the settings, and none of the connections that would stay open beside ours. */
    CURL *copy = curl_easy_duphandle(api->curl);
    if (!copy)
        abort(); /* out of memory, as in base/alloc.h */
    curl_easy_cleanup(api->curl);
    api->curl = copy;
    buf_free(early);
    curl_easy_setopt(copy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(copy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    ret->failure = curl_easy_perform(copy) ?: shake_hands(api, target, fields, ret, early);
}
