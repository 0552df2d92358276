/* What a request is to be signed for. */
#include <ctype.h>

#include "base/text.h"
#include "credential/encode.h"
#include "credential/placeholder.h"
#include "credential/sigv4.h"
#include "http/message.h"
#include "protocol/target.h"

#define UNSIGNED "UNSIGNED-PAYLOAD"
#define UNSIGNED_CHUNKS "STREAMING-UNSIGNED-PAYLOAD-TRAILER"

static bool refuse(struct error *err, const char *why, const char *hint)
{
    error_set(err, "signing_failed", "cannot sign the request for AWS: %s", why);
    return fail_hint(err, "%s", hint);
}

static bool is_sha256(struct cursor text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isxdigit((uint8_t)text.data[i]))
            return false;
    return text.len == 64;
}

bool sigv4_is_s3(const struct sigv4_plan *plan)
{
    return text_after(plan->service, "s3") && strcmp(plan->service, "s3tables") != 0 &&
           strcmp(plan->service, "s3vectors") != 0;
}

/* A hash that the client declares is signed unseen, since AWS checks the body against it. */
bool sigv4_needs_body(enum signing signing, const struct http_head *head)
{
    return signing == SIGNING_SIGV4_BODY ||
           (signing == SIGNING_SIGV4 && !http_find_field(head, "x-amz-content-sha256"));
}

static bool plan_payload(enum signing signing, const struct http_head *head,
                         struct sigv4_plan *plan, struct error *err)
{
    const struct cursor *declared = http_find_field(head, "x-amz-content-sha256");
    bool chunks = declared && http_text_is(*declared, UNSIGNED_CHUNKS);
    if (declared && !chunks && !http_text_is(*declared, UNSIGNED) && !is_sha256(*declared))
        return refuse(err,
                      cursor_starts_with(*declared, "STREAMING-")
                          ? "the client signs each chunk or event of the body"
                          : "x-amz-content-sha256 is not a SHA-256 hash",
                      "Turn off chunked signing in the client, or use https://.");
    if (chunks && signing == SIGNING_SIGV4_BODY)
        return refuse(err, "the body is in aws-chunked encoding, which sigv4:body cannot hash",
                      "Set credential_signing to sigv4.");

    if (signing == SIGNING_SIGV4_NO_BODY && !chunks)
        plan->payload = HTTP_TEXT(UNSIGNED);
    else if (declared && signing != SIGNING_SIGV4_BODY)
        plan->payload = *declared;
    plan->declares_payload = declared || plan->payload.len > 0 || sigv4_is_s3(plan);
    return true;
}

/* The value after `name` in `Credential=..., SignedHeaders=..., Signature=...`. */
static struct cursor parameter(struct cursor authorization, const char *name)
{
    const char *found = memmem(authorization.data, authorization.len, name, strlen(name));
    if (!found)
        return HTTP_TEXT("");
    struct cursor value = { found + strlen(name), 0 };
    const char *end = authorization.data + authorization.len;
    while (value.data + value.len < end && !is_one_of(value.data[value.len], ", "))
        value.len++;
    return value;
}

/* Of KEY/DATE/REGION/SERVICE/aws4_request. */
static struct cursor scope_part(struct cursor credential, unsigned index)
{
    struct cursor part;
    for (unsigned i = 0; cursor_until(&credential, '/', &part); i++)
        if (i == index)
            return part;
    return HTTP_TEXT("");
}

/* The last label that looks like eu-west-1, since a bucket's name comes first. The endpoints that
 * have none are signed for us-east-1. */
static struct cursor region_of_host(struct cursor host)
{
    struct cursor region = HTTP_TEXT("");
    for (struct cursor label; cursor_until(&host, '.', &label);) {
        if (http_text_is(label, "amazonaws") && cursor_empty(&region))
            return HTTP_TEXT("us-east-1");
        if (label.len >= 9 && isalpha((uint8_t)label.data[1]) && label.data[2] == '-' &&
            label.data[label.len - 2] == '-' && isdigit((uint8_t)label.data[label.len - 1]))
            region = label;
    }
    return region;
}

static bool set_name(char out[SIGV4_MAX_NAME + 1], const char *configured, struct cursor found)
{
    struct cursor name = configured ? cursor_of(configured) : found;
    if (cursor_empty(&name) || name.len > SIGV4_MAX_NAME || !is_unreserved(name))
        return false;
    *(char *)mempcpy(out, name.data, name.len) = '\0';
    return true;
}

static bool is_presigned(struct cursor target)
{
    struct cursor path, name, value;
    if (!cursor_until(&target, '?', &path))
        return false;
    while (target_query_next(&target, &name, &value))
        if (http_text_is(name, "X-Amz-Signature") || http_text_is(name, "AWSAccessKeyId"))
            return true;
    return false;
}

bool sigv4_prepare(const struct endpoint_options *options, struct http_head *head,
                   struct sigv4_plan *ret, struct error *err)
{
    *ret = (struct sigv4_plan){ 0 };
    if (is_presigned(head->target))
        return !placeholder_find_mark(head->target) ||
               refuse(err, "its URL was presigned with a placeholder",
                      "Send the request itself, or presign the URL outside the sandbox.");
    struct cursor authorization = http_field_value(head, "authorization");
    if (cursor_starts_with(authorization, "AWS4-ECDSA"))
        return refuse(err, "the client uses SigV4a", "Use an endpoint in one region.");
    if (!options->signing_service && !cursor_starts_with(authorization, "AWS4-HMAC-SHA256"))
        return true;

    struct cursor credential = parameter(authorization, "Credential=");
    struct cursor region = scope_part(credential, 2);
    if (cursor_empty(&region))
        region = region_of_host(http_field_value(head, "host"));
    if (!set_name(ret->service, options->signing_service, scope_part(credential, 3)))
        return refuse(err, "it names no service", "Set signing_service on the endpoint.");
    if (!set_name(ret->region, options->signing_region, region))
        return refuse(err, "it names no region", "Set signing_region on the endpoint.");
    if (!plan_payload(options->signing, head, ret, err))
        return false;
    ret->signed_fields = parameter(authorization, "SignedHeaders=");
    ret->wanted = true;

    static const char *const replaced[] = { "authorization", "x-amz-date", "x-amz-security-token",
                                            "x-amz-content-sha256" };
    for (size_t i = 0; i < ARRAY_LEN(replaced); i++)
        http_remove_field(head, replaced[i]);
    return true;
}
