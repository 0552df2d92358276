/* Lessons about calls to a sandbox's services. */
#include "policy/inbound/inbound.h"
#include "base/alloc.h"
#include "base/text.h"
#include "compiler/learn/lessons.h"
#include "policy/glob.h"

/* As policy/inbound/admission.c words it. */
#define NOT_ALLOWED "is not among what this caller is allowed"

/* How specific the project's entry is for this caller; 0 if it is not for it. */
static size_t rank_of(const json_t *entry, const char *caller, const char *protocol)
{
    const char *pattern = json_get_string(entry, "caller") ?: "";
    if (!json_member_is(entry, "layer", LAYER_PROJECT) ||
        !json_member_is(entry, "protocol", protocol ?: "") || !glob_matches(pattern, caller, '/'))
        return 0;
    return strchr(pattern, '*') ? glob_literal_len(pattern) + 1 : SIZE_MAX;
}

static void extend(json_t *entry, const char *key, const json_t *items)
{
    if (json_array_size(items) == 0)
        return;
    if (!json_object_get(entry, key))
        json_object_set_new(entry, key, json_array());
    json_array_extend(json_object_get(entry, key), (json_t *)items);
}

/* An exact caller shuts out the patterns of its layer, so its entry repeats what they said. */
static json_t *entry_for(const struct lessons *lessons, const char *caller, const char *protocol)
{
    size_t i, best = 0;
    const json_t *held, *entries = json_object_get(lessons->document, "inbound_policy");
    json_t *entry = json_pack("{s:s, s:s*}", "caller", caller, "protocol", protocol);
    if (protocol)
        json_object_set_new(entry, "allow", json_array());
    json_array_foreach (entries, i, held) {
        size_t rank = rank_of(held, caller, protocol);
        best = rank > best ? rank : best;
    }
    json_array_foreach (entries, i, held) {
        if (best == 0 || best == SIZE_MAX || rank_of(held, caller, protocol) != best)
            continue;
        extend(entry, "allow", json_object_get(held, "allow"));
        extend(entry, "deny", json_object_get(held, "deny"));
    }
    return entry;
}

static bool admit_nothing(const struct conditions *conditions, struct cursor arguments)
{
    return conditions->denies;
}

/* Whether what stands in the way, under the policy as it is now, is only that nothing allows it. */
static bool lacks_an_allow(const struct lessons *lessons, const struct service *service,
                           const char *caller, const struct operation *operation, bool *ret_allowed)
{
    struct admission *admission = admission_new(lessons->policy->inbound, service, caller);
    struct admission_verdict verdict = admission_decide(admission, operation, admit_nothing);
    admission_free(admission);
    *ret_allowed = verdict.allowed;
    return !verdict.allowed && !verdict.matcher;
}

/* METHOD or METHOD:TARGET. An A2A task's id is not part of it. */
static json_t *spell_operation(const struct service *service, const char *name, const char *target)
{
    scoped_free char *text = service->protocol == PROTOCOL_MCP && target
                                 ? xasprintf("%s:%s", name, target)
                                 : xstrdup(name);
    return lesson_is_exact(text) && !strchr(name, ':') ? lesson_literal(text) : NULL;
}

void learn_call(struct lessons *lessons, const json_t *event)
{
    const char *caller = event_text(event, "actor", "user", "uid");
    const char *name = event_text(event, "api", "operation") ?: "";
    const char *target = event_text(event, "resources", "name");
    const char *rule = event_text(event, "firewall_rule", "name") ?: "";
    const char *reason = event_text(event, "status_detail") ?: "";
    uint16_t port = (uint16_t)json_integer_value(event_member(event, "dst_endpoint", "port", NULL));
    const struct service *service = inbound_find_service(lessons->policy->inbound, port);
    scoped_free char *subject =
        xasprintf("%s%s%s from %s to port %u", name[0] ? name : "a connection", target ? " " : "",
                  target ?: "", caller, port);
    struct operation operation = { OPERATION_CALL,
                                   cursor_of(name),
                                   { target, target ? strlen(target) : 0 } };
    bool allowed = false, unlisted = strcmp(rule, "inbound_policy") == 0;
    if (!service || !(unlisted || text_ends_with(reason, NOT_ALLOWED)) ||
        !lacks_an_allow(lessons, service, caller, &operation, &allowed)) {
        if (!allowed)
            lesson_leave_refused(lessons, subject, event);
        return;
    }

    /* A caller without an entry may have been turned away before its request was read. */
    bool classified = name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")] != '\0';
    scoped_json json_t *item = classified ? spell_operation(service, name, target) : NULL;
    if (!lesson_is_exact(caller) || strchr(caller, '*') || (classified && !item)) {
        lesson_leave_out(lessons, subject, LESSON_INEXACT);
        return;
    }
    json_t *entry =
        entry_for(lessons, caller, service->protocol ? protocol_names[service->protocol] : NULL);
    json_array_append(json_object_get(entry, "allow"), item);
    lesson_keep(lessons, lessons->entries, entry, json_pack("{s:[O]}", "inbound_policy", entry),
                SECTION_INBOUND, subject);
}
