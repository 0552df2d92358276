#include "protocol/a2a_card.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/host.h"
#include "protocol/a2a.h"
#include "protocol/protobuf.h"

enum {
    /* A JSON-RPC request for the card has no more than an id and a tenant. */
    MAX_REQUEST_BYTES = 512,

    /* AgentCard in a2a.proto. Field 3 is a URL in 0.3, and an interface in 1.0. */
    CARD_ADDRESS = 3,
    CARD_SIGNATURES = 13, /* a boolean in 0.3 */
    OLD_CARD_INTERFACES = 15,
    OLD_CARD_SIGNATURES = 17,
    INTERFACE_URL = 1,
};

bool a2a_card_may_follow(const struct http_head *request)
{
    struct cursor path = http_target_path(request->target);
    if (a2a_is_grpc(request))
        return a2a_grpc_find(path) == A2A_EXTENDED_CARD;
    if (cursor_is(request->method, "POST"))
        return !a2a_route_takes_post(path) && request->content_length <= MAX_REQUEST_BYTES;
    return a2a_route_ends_in_card(path);
}

/* URLs */

/* Each part may be empty. gRPC's addresses have no scheme, or one such as `dns:///`. */
struct url {
    struct cursor scheme; /* with its colon and slashes */
    struct cursor host, rest;
    uint16_t port; /* the scheme's, if none is written */
};

static struct cursor take_before(struct cursor *text, const char *stops)
{
    size_t len = 0;
    while (len < text->len && !strchr(stops, text->data[len]))
        len++;
    struct cursor taken = { 0 };
    return cursor_slice(text, len, &taken) ? taken : *text;
}

static bool is_web(struct cursor scheme)
{
    return http_text_is(scheme, "http://") || http_text_is(scheme, "https://");
}

static bool parse_url(struct cursor text, struct url *ret)
{
    struct cursor rest = text;
    take_before(&rest, ":/");
    if (!cursor_take(&rest, ":///") && !cursor_take(&rest, "://"))
        rest = text;
    ret->scheme = (struct cursor){ text.data, text.len - rest.len };

    ret->host = rest;
    if (cursor_take(&rest, "["))
        take_before(&rest, "]");
    take_before(&rest, ":/?#");
    ret->host.len -= rest.len;

    uint64_t port = http_text_is(ret->scheme, "http://") ? 80 : 443;
    if (cursor_take(&rest, ":")) {
        struct cursor digits = take_before(&rest, "/?#");
        scoped_free char *number = xstrndup(digits.data, digits.len);
        if (!text_to_number(number, UINT16_MAX, &port))
            return false;
    }
    ret->port = (uint16_t)port;
    ret->rest = rest;
    return ret->host.len > 0;
}

static bool is_own_host(struct cursor text, const char *sandbox)
{
    struct host host;
    if (!host_parse(text, &host, NULL))
        return false;
    if (host.kind == HOST_ADDRESS)
        return text_after(host.name, "127.") || strcmp(host.name, "0.0.0.0") == 0 ||
               strcmp(host.name, "::1") == 0 || strcmp(host.name, "::") == 0;
    /* The second is what gethostname() gives in every sandbox. */
    if (strcmp(host.name, "localhost") == 0 || strcmp(host.name, "cordon") == 0)
        return true;
    size_t len = sandbox ? strlen(sandbox) : 0;
    return len > 0 && strncasecmp(host.name, sandbox, len) == 0 &&
           (!host.name[len] || strcmp(host.name + len, HOST_SANDBOX_SUFFIX) == 0);
}

/* Appends the URL for the caller. False unless it means a service of this sandbox, and changes. */
static bool rewrite_url(struct cursor text, const struct a2a_address *address, struct buf *out)
{
    struct url url, origin;
    if (!parse_url(text, &url) || !is_own_host(url.host, address->name) ||
        !parse_url(address->origin, &origin))
        return false;
    size_t at = 0;
    while (at < address->port_count && address->ports[at].own != url.port)
        at++;
    if (at == address->port_count || (at > 0 && !address->ports[at].reached))
        return false;
    struct cursor scheme = is_web(url.scheme) ? origin.scheme : url.scheme;
    buf_add(out, scheme.data, scheme.len);
    buf_add(out, origin.host.data, origin.host.len);
    buf_printf(out, ":%u", at == 0 ? origin.port : address->ports[at].reached);
    buf_add(out, url.rest.data, url.rest.len);
    return !cursor_equal(text, buf_view(out));
}

/* JSON */

static bool rewrite_member(json_t *object, const struct a2a_address *address)
{
    const json_t *url = json_object_get(object, "url");
    scoped_buf struct buf text = { 0 };
    return json_is_string(url) && rewrite_url(json_view(url), address, &text) &&
           json_object_set_new(object, "url", json_stringn(text.data, text.len)) == 0;
}

static bool rewrite_json(struct cursor body, const struct a2a_address *address, struct buf *out)
{
    static const char *const lists[] = {
        "supportedInterfaces",
        "supported_interfaces",
        "additionalInterfaces",
        "additional_interfaces",
    };
    /* Most answers that come here are tasks, and are not parsed. */
    if (cursor_empty(&body) || !memmem(body.data, body.len, "\"url\"", 5))
        return false;
    struct error unused;
    scoped_json json_t *root = json_parse(body, &unused);
    json_t *card = json_object_get(root, "jsonrpc") ? json_object_get(root, "result") : root;
    if (!json_get_string(card, "name") ||
        (!json_object_get(card, "capabilities") && !json_object_get(card, "skills") &&
         !json_object_get(card, "version")))
        return false;
    bool changed = rewrite_member(card, address);
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        const json_t *list = json_object_get(card, lists[i]);
        for (size_t j = 0; j < json_array_size(list); j++)
            changed |= rewrite_member(json_array_get(list, j), address);
    }
    if (!changed)
        return false;
    json_object_del(card, "signatures");
    json_write(out, root);
    return true;
}

/* Protobuf */

typedef bool rewriter(struct cursor value, const struct a2a_address *address, struct buf *out);

/* Appends the field, through `rewrite` if there is one. Says whether that changed it. */
static bool add_field(const struct protobuf_field *field, rewriter *rewrite,
                      const struct a2a_address *address, struct buf *out)
{
    scoped_buf struct buf value = { 0 };
    bool changed = rewrite && field->delimited && rewrite(field->value, address, &value);
    if (changed)
        protobuf_add_delimited(out, field->number, buf_view(&value));
    else
        buf_add(out, field->whole.data, field->whole.len);
    return changed;
}

static bool rewrite_interface(struct cursor message, const struct a2a_address *address,
                              struct buf *out)
{
    bool changed = false;
    for (struct protobuf_field field; protobuf_next(&message, &field);)
        changed |=
            add_field(&field, field.number == INTERFACE_URL ? rewrite_url : NULL, address, out);
    return changed && cursor_empty(&message);
}

/* An interface starts with a tag, which is no letter, digit or bracket as a URL's first byte is. */
static bool rewrite_address(struct cursor value, const struct a2a_address *address, struct buf *out)
{
    bool interface = value.len > 0 && (uint8_t)value.data[0] < '0';
    return (interface ? rewrite_interface : rewrite_url)(value, address, out);
}

static bool rewrite_protobuf(struct cursor body, const struct a2a_address *address, struct buf *out)
{
    struct cursor message;
    scoped_buf struct buf card = { 0 };
    bool changed = false;
    if (!grpc_unframe(body, &message))
        return false;
    for (struct protobuf_field field; protobuf_next(&message, &field);) {
        uint32_t number = field.number;
        bool has_url = number == CARD_ADDRESS || number == OLD_CARD_INTERFACES;
        if (!field.delimited || (number != CARD_SIGNATURES && number != OLD_CARD_SIGNATURES))
            changed |= add_field(&field, has_url ? rewrite_address : NULL, address, &card);
    }
    if (!changed || !cursor_empty(&message))
        return false;
    grpc_add_frame(out, buf_view(&card));
    return true;
}

bool a2a_card_rewrite(struct cursor body, const struct a2a_address *address, struct buf *out)
{
    return (address->grpc ? rewrite_protobuf : rewrite_json)(body, address, out);
}
