#include "credential/swap.h"

#include <ctype.h>

#include "credential/encode.h"
#include "credential/placeholder.h"

/* What a server's parser has seen when it comes to a placeholder. */
struct context {
    enum syntax syntax;
    struct cursor text;
    size_t at;
    bool quoted, escaping;
    bool divided; /* past the `?` of a target, or the `:` of user:password */
};

static void read_up_to(struct context *context, size_t end)
{
    char divider = context->syntax == SYNTAX_BASIC ? ':' : '?';
    for (; context->at < end; context->at++) {
        char byte = context->text.data[context->at];
        context->divided |= byte == divider;
        context->quoted ^= byte == '"' && !context->escaping;
        context->escaping = byte == '\\' && !context->escaping;
    }
}

/* After `%`, `\` or `\u00`, a server would take the start of the secret for the rest of an escape,
 * and could echo what is left of it in a form that is not searched for. */
static bool follows_open_escape(const struct context *context)
{
    const char *at = context->text.data + context->at;
    size_t digits = 0;
    while (digits < context->at && digits < 4 && isxdigit((uint8_t)at[-1 - (ptrdiff_t)digits]))
        digits++;
    at -= digits;
    size_t before = context->at - digits;
    return context->escaping || (digits < 2 && before >= 1 && at[-1] == '%') ||
           (digits < 4 && before >= 2 && memcmp(at - 2, "\\u", 2) == 0);
}

/* Why `secret` cannot stand in the next `len` bytes, or NULL. */
static const char *objection(const struct context *context, size_t len, const char *secret)
{
    struct cursor rest = { context->text.data + context->at + len,
                           context->text.len - context->at - len };
    if (context->syntax == SYNTAX_NONE)
        return "in a method, a header's name or the Host";
    if (follows_open_escape(context))
        return "within an escape sequence";
    if (context->syntax == SYNTAX_JSON && !context->quoted)
        return "outside a JSON string";
    if (context->syntax == SYNTAX_COOKIE && len < context->text.len && strchr(secret, ';'))
        return "in a cookie, which a character of the secret would end";
    if (context->syntax == SYNTAX_BASIC && !context->divided && strchr(secret, ':') &&
        memchr(rest.data, ':', rest.len))
        return "in a user name, which a character of the secret would end";
    return NULL;
}

static void add_secret(struct buf *out, const struct context *context, struct cursor secret)
{
    enum syntax syntax = context->syntax;
    if (syntax == SYNTAX_TARGET || syntax == SYNTAX_FORM)
        encode_percent(out, secret, syntax == SYNTAX_TARGET && !context->divided ? ":@" : "");
    else if (syntax == SYNTAX_XML)
        encode_xml(out, secret);
    else if (syntax != SYNTAX_BASIC && context->quoted)
        encode_quoted(out, secret);
    else
        buf_add(out, secret.data, secret.len);
}

/* The variable whose placeholder lies within `text`, around `mark`. */
static const struct keyring_variable *identify(const struct keyring *keyring, struct cursor text,
                                               const char *mark, size_t *ret_provider)
{
    size_t at = (size_t)(mark - text.data);
    for (size_t i = 0; i < keyring->provider_count; i++) {
        for (size_t j = 0; j < keyring->providers[i].variable_count; j++) {
            const struct keyring_variable *variable = &keyring->providers[i].variables[j];
            size_t len = strlen(variable->placeholder);
            if (variable->mark_at <= at && len <= text.len - (at - variable->mark_at) &&
                memcmp(mark - variable->mark_at, variable->placeholder, len) == 0) {
                *ret_provider = i;
                return variable;
            }
        }
    }
    return NULL;
}

static bool unknown(struct error *err)
{
    error_set(err, "credential_unknown",
              "the request carries a placeholder that is altered, or is not this sandbox's");
    return fail_hint(err, "Take the key from this sandbox's environment, not from a saved file.");
}

static const struct keyring_variable *admit(struct keyring_access *access, struct cursor text,
                                            const char *mark, struct error *err)
{
    if (!access->keyring) {
        error_set(err, "credential_misdirected",
                  "the request carries a provider's key, which is not for this endpoint");
        error_set_hint(err, "Leave the key out, or bind this endpoint to the provider.");
        return NULL;
    }
    size_t provider;
    const struct keyring_variable *variable = identify(access->keyring, text, mark, &provider);
    if (variable && !keyring_use(access, provider, err))
        return NULL;
    if (variable && variable->secret)
        return variable;
    unknown(err);
    return NULL;
}

bool swap_text(struct keyring_access *access, struct cursor text, enum syntax syntax,
               struct buf *out, struct error *err)
{
    struct context context = { syntax, text };
    struct cursor rest = text;
    for (const char *mark; (mark = placeholder_find_mark(rest));) {
        const struct keyring_variable *variable = admit(access, rest, mark, err);
        if (!variable)
            return false;
        const char *start = mark - variable->mark_at;
        size_t len = strlen(variable->placeholder);
        read_up_to(&context, (size_t)(start - text.data));
        const char *why = strcmp(variable->name, AWS_SECRET_KEY) == 0
                              ? "in a request, though it only signs"
                              : objection(&context, len, variable->secret);
        if (why) {
            error_set(err, "credential_misplaced", "the placeholder of %s stands %s",
                      variable->name, why);
            return fail_hint(err, "Send the key where the API's documentation says.");
        }
        buf_add(out, rest.data, (size_t)(start - rest.data));
        add_secret(out, &context, cursor_of(variable->secret));
        context.at += len;
        rest = (struct cursor){ start + len, text.len - context.at };
    }
    if (out->len > 0)
        buf_add(out, rest.data, rest.len);
    return true;
}

static bool swap_in_place(struct keyring_access *access, struct cursor *text, enum syntax syntax,
                          struct strv *storage, struct error *err)
{
    if (!placeholder_find_mark(*text))
        return true;
    scoped_buf struct buf out = { .secret = true };
    if (!swap_text(access, *text, syntax, &out, err))
        return false;
    *text = view_of_buf(&out);
    strv_add_owned(storage, buf_take(&out));
    return true;
}

/* RFC 7617. Any other value is left alone. */
static bool swap_basic(struct keyring_access *access, struct cursor *value, struct strv *storage,
                       struct error *err)
{
    struct cursor token = *value, scheme;
    if (!cursor_slice(&token, strlen("Basic "), &scheme) || !http_text_is(scheme, "Basic "))
        return true;
    while (token.len > 0 && token.data[0] == ' ')
        token = (struct cursor){ token.data + 1, token.len - 1 };

    scoped_buf struct buf given = { .secret = true }, swapped = { .secret = true };
    if (!decode_base64(&given, token))
        return true;
    if (!swap_text(access, view_of_buf(&given), SYNTAX_BASIC, &swapped, err))
        return false;
    if (swapped.len > 0) {
        struct buf out = { .secret = true };
        buf_add(&out, scheme.data, scheme.len);
        encode_base64(&out, view_of_buf(&swapped));
        *value = view_of_buf(&out);
        strv_add_owned(storage, buf_take(&out));
    }
    return true;
}

static enum syntax field_syntax(struct cursor name)
{
    if (http_text_is(name, "host"))
        return SYNTAX_NONE;
    return http_text_is(name, "cookie") ? SYNTAX_COOKIE : SYNTAX_TEXT;
}

bool swap_head(struct keyring_access *access, struct http_head *head, struct strv *storage,
               struct error *err)
{
    if (!swap_in_place(access, &head->method, SYNTAX_NONE, storage, err) ||
        !swap_in_place(access, &head->target, SYNTAX_TARGET, storage, err))
        return false;
    for (size_t i = 0; i < head->field_count; i++) {
        struct http_field *field = &head->fields[i];
        if (!swap_in_place(access, &field->name, SYNTAX_NONE, storage, err) ||
            !swap_basic(access, &field->value, storage, err) ||
            !swap_in_place(access, &field->value, field_syntax(field->name), storage, err))
            return false;
    }
    return true;
}

enum syntax swap_body_syntax(const struct http_head *head)
{
    static const struct {
        const char *ending;
        enum syntax syntax;
    } types[] = {
        { "/json", SYNTAX_JSON },
        { "+json", SYNTAX_JSON },
        { "/x-ndjson", SYNTAX_JSON },
        { "/xml", SYNTAX_XML },
        { "+xml", SYNTAX_XML },
        { "/graphql", SYNTAX_TEXT },
        { "/x-www-form-urlencoded", SYNTAX_FORM },
    };
    if (http_find_field(head, "content-encoding"))
        return SYNTAX_NONE;
    const struct cursor *field = http_find_field(head, "content-type");
    if (!field)
        return SYNTAX_TEXT;
    struct cursor type = { field->data, 0 };
    while (type.len < field->len && !is_one_of(type.data[type.len], "; \t"))
        type.len++;
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        size_t len = strlen(types[i].ending);
        if (type.len > len && strncasecmp(type.data + type.len - len, types[i].ending, len) == 0)
            return types[i].syntax;
    }
    return http_text_starts(type, "text/") ? SYNTAX_TEXT : SYNTAX_NONE;
}
