/* Lessons about connections and the requests on them. */
#include "base/alloc.h"
#include "base/text.h"
#include "compiler/learn/lessons.h"
#include "policy/inspection.h"
#include "policy/provider.h"
#include "policy/rules.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:$"

struct attempt {
    struct host host;
    uint16_t port;
    struct strv programs;
    char *place;                    /* HOST:PORT */
    struct network_verdict verdict; /* under the policy as it is now */
};

static void attempt_free(struct attempt *attempt)
{
    strv_free(&attempt->programs);
    free(attempt->place);
}

static bool read_attempt(const struct lessons *lessons, const json_t *event,
                         struct attempt *attempt)
{
    const char *name =
        event_text(event, "dst_endpoint", "hostname") ?: event_text(event, "dst_endpoint", "ip");
    const char *program = event_text(event, "actor", "process", "file", "path");
    if (!name || !program || !host_parse(cursor_of(name), &attempt->host, NULL))
        return false;
    attempt->port = (uint16_t)json_integer_value(event_member(event, "dst_endpoint", "port", NULL));
    attempt->place = xasprintf("%s:%u", attempt->host.name, attempt->port);
    strv_add(&attempt->programs, program);
    attempt->verdict = network_decide(
        lessons->policy->network,
        &(struct network_query){ &attempt->host, attempt->port, &attempt->programs });
    return true;
}

static json_t *endpoint_for(const struct attempt *attempt)
{
    return json_pack("{s:s, s:i}", "host", attempt->host.name, "port", attempt->port);
}

/* Takes over `endpoint`. A binary's path has no way to quote a wildcard. */
static void keep_endpoint(struct lessons *lessons, const struct attempt *attempt, json_t *endpoint,
                          const char *subject)
{
    const char *program = attempt->programs.items[0];
    if (!lesson_is_exact(program) || program[0] != '/' || strchr(program, '*')) {
        lesson_leave_out(lessons, subject, "no rule can name exactly that program");
        json_decref(endpoint);
        return;
    }
    json_t *path = lesson_path(lessons, program);
    lesson_keep(lessons, lessons->endpoints,
                json_pack("{s:o, s:o}", "program", path, "endpoint", endpoint),
                json_pack("{s:{s:{s:[O], s:[{s:O}]}}}", "network_policies", "learnt", "endpoints",
                          endpoint, "binaries", "path", path),
                SECTION_NETWORK, subject);
}

static bool lacked_a_rule(const json_t *event)
{
    const char *reason = event_text(event, "status_detail") ?: "";
    for (enum network_reason lack = NETWORK_NO_HOST; lack <= NETWORK_NO_PROGRAM; lack++)
        if (strcmp(reason, network_reason_text(lack)) == 0)
            return true;
    return false;
}

void learn_connection(struct lessons *lessons, const json_t *event)
{
    scoped(attempt_free) struct attempt attempt = { 0 };
    if (!read_attempt(lessons, event, &attempt) ||
        json_object_get(lessons->answered, attempt.place))
        return;
    scoped_free char *subject = xasprintf("%s for %s", attempt.place, attempt.programs.items[0]);
    if (!lacked_a_rule(event))
        lesson_leave_refused(lessons, subject, event);
    else if (attempt.verdict.reason <= NETWORK_NO_PROGRAM)
        keep_endpoint(lessons, &attempt, endpoint_for(&attempt), subject);
    else if (!attempt.verdict.allowed)
        lesson_leave_out(lessons, subject, network_reason_text(attempt.verdict.reason));
}

/* Requests */

static bool holds_path(const json_t *endpoint, const char *path, size_t *ret_specificity)
{
    struct inspection *inspection = inspection_new(endpoint);
    bool holds = inspection && inspection->role == ROLE_RULED &&
                 (inspection->path.count == 0 ||
                  pattern_matches(&inspection->path, cursor_of(path), PATTERN_PATH));
    *ret_specificity = holds ? inspection->specificity : 0;
    inspection_free(inspection);
    return holds;
}

/* The endpoint of the refusing rule that decided how the request was read, or NULL. */
static const json_t *find_reader(const struct lessons *lessons, const struct attempt *attempt,
                                 const char *rule, const char *path)
{
    size_t i, specificity, best = 0;
    const json_t *endpoint, *found = NULL;
    json_array_foreach (
        event_member(lessons->document, "network_policies", rule, "endpoints", NULL), i, endpoint) {
        if (host_matches(json_get_string(endpoint, "host") ?: "**", attempt->host.name) &&
            rules_have_port(json_object_get(endpoint, "ports"), attempt->port) &&
            holds_path(endpoint, path, &specificity) && (!found || specificity > best)) {
            found = endpoint;
            best = specificity;
        }
    }
    return found;
}

static bool is_name(const char *text)
{
    return lesson_is_exact(text) && !text[strspn(text, NAME_BYTES)];
}

/* NULL where the event does not say enough, as of GraphQL, whose fields are not logged. */
static json_t *matcher_for(const char *protocol, const char *operation, const char *target,
                           const char *path)
{
    if (!is_name(operation) || strcmp(protocol, "graphql") == 0)
        return NULL;
    if (strcmp(protocol, "rest") == 0 || strcmp(protocol, "websocket") == 0)
        return json_pack("{s:s, s:o}", "method", operation, "path", lesson_literal(path));
    if (strcmp(protocol, "mcp") != 0 || strcmp(operation, "tools/call") != 0)
        return json_pack("{s:s}", "method", operation);
    return is_name(target) ? json_pack("{s:s, s:s}", "method", operation, "tool", target) : NULL;
}

/* The new endpoint stands beside the one that read the request, and lifts none of its limits. */
static json_t *endpoint_beside(const struct attempt *attempt, const json_t *reader,
                               const char *protocol, const char *path)
{
    json_t *endpoint = endpoint_for(attempt);
    json_object_set_new(endpoint, "protocol", json_string(protocol));
    json_object_set_new(endpoint, "path",
                        reader ? json_incref(json_object_get(reader, "path"))
                               : lesson_literal(path));
    json_object_set(endpoint, "allowed_ips", json_object_get(reader, "allowed_ips"));
    const json_t *versions = event_member(reader, "mcp", "versions", NULL);
    if (versions)
        json_object_set_new(endpoint, "mcp", json_pack("{s:O}", "versions", versions));
    return endpoint;
}

void learn_request(struct lessons *lessons, const json_t *event)
{
    scoped(attempt_free) struct attempt attempt = { 0 };
    if (!read_attempt(lessons, event, &attempt))
        return;
    const char *reason = event_text(event, "status_detail") ?: "";
    const char *rule = event_text(event, "firewall_rule", "name") ?: "";
    const char *path = event_text(event, "http_request", "url", "path") ?: "";
    const char *protocol = event_text(event, "unmapped", "protocol") ?: "rest";
    const char *target = event_text(event, "unmapped", "target");
    const char *operation = event_text(event, "unmapped", "operation")
                                ?: event_text(event, "http_request", "http_method") ?: "";
    scoped_free char *subject = xasprintf("%s%s%s at %s%s", operation, target ? " " : "",
                                          target ?: "", attempt.place, path);
    /* An author's endpoint would take the place of a provider's, and bring no secret. */
    if (text_after(rule, PROVIDER_RULE_PREFIX) ||
        !(text_ends_with(reason, request_reason_text(REQUEST_NO_RULE)) ||
          text_ends_with(reason, request_reason_text(REQUEST_NO_PATH)))) {
        lesson_leave_refused(lessons, subject, event);
        return;
    }
    json_t *matcher = lesson_is_exact(path) ? matcher_for(protocol, operation, target, path) : NULL;
    if (!matcher) {
        lesson_leave_out(lessons, subject, LESSON_INEXACT);
        return;
    }
    json_t *endpoint =
        endpoint_beside(&attempt, find_reader(lessons, &attempt, rule, path), protocol, path);
    json_object_set_new(endpoint, "rules", json_pack("[{s:o}]", "allow", matcher));
    keep_endpoint(lessons, &attempt, endpoint, subject);
}
