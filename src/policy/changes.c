/* Each policy is told as a set of statements that give or restrict, without the ids of rules. One
 * that only the new policy makes widens if it gives, and one that only the old makes if it
 * restricts.
 */
#include "policy/changes.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/action.h"
#include "policy/canonical.h"
#include "policy/glob.h"
#include "policy/inbound/inbound.h"
#include "policy/inspection.h"
#include "policy/layer.h"
#include "policy/rulings.h"

struct side {
    const json_t *document;
    const struct policy *policy;
    const struct side *other;
    json_t *said; /* TEXT -> whether it gives; null if it makes no difference to the other side */
};

static void say(struct side *side, json_t *gives, char *text)
{
    json_object_set_new_nocheck(side->said, text, gives);
    free(text);
}

#define gives(side, ...) say(side, json_true(), xasprintf(__VA_ARGS__))
#define restricts(side, ...) say(side, json_false(), xasprintf(__VA_ARGS__))
#define restricts_if(side, matters, ...)                                                           \
    say(side, (matters) ? json_false() : json_null(), xasprintf(__VA_ARGS__))

static char *spell(const json_t *value)
{
    struct buf text = { 0 };
    if (json_is_string(value))
        buf_add_text(&text, json_string_value(value));
    else
        canonical_write(&text, value);
    return buf_take(&text);
}

/* The network */

static char *spell_place(const json_t *rule, const json_t *endpoint, uint16_t port)
{
    static const char *const told[] = { "host", "ports", "access", "rules", "deny_rules" };
    struct buf text = { 0 };
    const char *host = json_get_string(endpoint, "host") ?: "any host";
    scoped_free char *authority = host_with_port(host, port);
    buf_add_text(&text, authority);
    const json_t *binaries = json_object_get(rule, "binaries"), *binary;
    size_t i;
    json_array_foreach (binaries, i, binary) {
        scoped_free char *path = spell(json_object_get(binary, "path"));
        buf_printf(&text, "%s %s", i ? "," : " for", path);
    }
    if (binaries && json_array_size(binaries) == 0)
        buf_add_text(&text, " for no program");
    scoped_json json_t *options = json_copy((json_t *)endpoint);
    for (i = 0; i < ARRAY_LEN(told); i++)
        json_object_del(options, told[i]);
    if (inspection_protocol(endpoint) == PROTOCOL_REST)
        json_object_del(options, "protocol");
    if (json_object_size(options) > 0) {
        buf_add_text(&text, " with ");
        canonical_write(&text, options);
    }
    return buf_take(&text);
}

static char *spell_matcher(const json_t *matcher)
{
    matcher = json_object_get(matcher, "allow") ?: matcher;
    const char *method = json_get_string(matcher, "method"),
               *path = json_get_string(matcher, "path");
    return method && path && json_object_size(matcher) == 2 ? xasprintf("%s %s", method, path)
                                                            : spell(matcher);
}

static void tell_endpoint(struct side *side, const json_t *rule, const json_t *endpoint,
                          uint16_t port)
{
    const char *host = json_get_string(endpoint, "host");
    const char *access = json_get_string(endpoint, "access");
    scoped_free char *place = spell_place(rule, endpoint, port);
    enum inspection_role role = inspection_role(endpoint);
    size_t i;
    const json_t *matcher;
    if (role == ROLE_OPEN && !json_get_bool(rule, "bounded"))
        gives(side, "allows connections to %s", place);
    if (access)
        gives(side, "allows %s requests to %s", access, place);
    json_array_foreach (json_object_get(endpoint, "rules"), i, matcher) {
        scoped_free char *what = spell_matcher(matcher);
        gives(side, "allows %s on %s", what, place);
    }
    if (json_object_get(endpoint, "enforcement")) {
        gives(side, "lets every request pass, and only audits it, on %s", place);
        return;
    }

    /* A pattern may hold a host that the other side names. */
    bool reachable =
        !host || strchr(host, '*') || network_covers(side->other->policy->network, host, port);
    scoped_json json_t *bare = json_pack("{s:s*}", "host", host);
    scoped_free char *where = spell_place(rule, bare, port);
    if (role == ROLE_RULED)
        restricts_if(side, reachable, "holds requests to %s to rules", where);
    json_array_foreach (json_object_get(endpoint, "deny_rules"), i, matcher) {
        scoped_free char *what = spell_matcher(matcher);
        const char *path = json_get_string(endpoint, "path");
        restricts_if(side, reachable, "denies %s on %s%s%s", what, where, path ? " under " : "",
                     path ?: "");
    }
}

static void tell_network(struct side *side)
{
    const char *id;
    size_t i, j;
    const json_t *rule, *endpoint, *port;
    json_object_foreach (json_object_get(side->document, "network_policies"), id, rule)
        json_array_foreach (json_object_get(rule, "endpoints"), i, endpoint)
            json_array_foreach (json_object_get(endpoint, "ports"), j, port)
                tell_endpoint(side, rule, endpoint, (uint16_t)json_integer_value(port));
    json_object_foreach (json_object_get(side->document, "network_middlewares"), id, rule) {
        scoped_free char *text = spell(rule);
        restricts(side, "applies the middleware %s", text);
    }
    strv_foreach (name, &side->policy->providers)
        gives(side, "attaches the provider %s", name);
    if (side->policy->node_api)
        gives(side, "attaches the provider cordon");
}

/* `rules` */

json_t *changes_tell_ruling(const json_t *ruling)
{
    static const char *const verbs[] = { "allows", "asks about", "denies", "approves" };
    enum effect effect;
    ruling_subject(ruling, &effect);
    scoped_buf struct buf text = { 0 };
    buf_printf(&text, "%s the ", verbs[effect]);
    ruling_describe(ruling, &text);
    return json_escaped(text.data);
}

static void tell_ruling(struct side *side, const json_t *ruling)
{
    enum effect effect;
    const json_t *subject = ruling_subject(ruling, &effect), *port;
    bool opens = ruling_opens_host(ruling) && !json_get_bool(ruling, "bounded");
    scoped_json json_t *told = changes_tell_ruling(ruling);
    const char *text = json_string_value(told);
    size_t i;
    if (effect == EFFECT_APPROVED) {
        gives(side, "%s", text);
    } else if (effect != EFFECT_ALLOW) {
        restricts(side, "%s", text);
        if (opens)
            gives(side, "lets a person open%s", text_after(text, "asks about"));
        if (effect == EFFECT_ASK && json_get_bool(ruling, "locked"))
            restricts(side, "%s, whatever approval is saved", text);
    } else if (opens) {
        json_array_foreach (json_object_get(subject, "ports"), i, port)
            tell_endpoint(side, NULL, subject, (uint16_t)json_integer_value(port));
    }
}

/* Callers */

/* Whether a broader entry would decide for this caller in place of its own. */
static bool has_broader(const json_t *entries, const char *caller)
{
    size_t i;
    const json_t *entry;
    json_array_foreach (entries, i, entry)
        if (has_broader(entry, caller))
            return true;
    const char *other = json_get_string(entries, "caller");
    return other && strcmp(other, caller) != 0 && glob_matches(other, caller, '/');
}

static void tell_entries(struct side *side, const json_t *entry)
{
    size_t i;
    const json_t *item;
    json_array_foreach (entry, i, item)
        tell_entries(side, item);
    const char *caller = json_get_string(entry, "caller");
    const char *protocol = json_get_string(entry, "protocol") ?: "no protocol";
    if (!caller)
        return;
    restricts_if(side,
                 has_broader(json_object_get(side->other->document, "inbound_policy"), caller),
                 "sets the caller %s (%s) apart from broader entries", caller, protocol);
    if (!json_get_bool(entry, "only_denies") &&
        (json_object_get(entry, "allow") || !json_object_get(entry, "deny")))
        gives(side, "admits the caller %s (%s)", caller, protocol);
    json_array_foreach (json_object_get(entry, "allow"), i, item) {
        scoped_free char *what = spell(item);
        gives(side, "allows the caller %s (%s) %s", caller, protocol, what);
    }
    json_array_foreach (json_object_get(entry, "deny"), i, item) {
        scoped_free char *what = spell(item);
        restricts(side, "denies the caller %s (%s) %s", caller, protocol, what);
    }
}

static void tell_inbound(struct side *side)
{
    const char *name;
    size_t i;
    const json_t *item;
    json_object_foreach (json_object_get(side->document, "services"), name, item) {
        scoped_free char *text = spell(item);
        gives(side, "exposes the service %s %s", name, text);
    }
    if (inbound_has_entries(side->policy->inbound))
        restricts(side, "admits only the callers that inbound_policy lists");
    tell_entries(side, json_object_get(side->document, "inbound_policy"));
    for (i = 0; i < side->policy->published_count; i++)
        gives(side, "publishes port %u as the host's %u", side->policy->published[i].port,
              side->policy->published[i].host_port);
}

/* The rest */

static void tell_paths(struct side *side, const struct file_policy *listed)
{
    const struct strv *lists[] = { &listed->read_only, &listed->read_write, &listed->deny };
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        strv_foreach (path, lists[i]) {
            enum file_access access = file_policy_access(&side->policy->files, path);
            if (access >= FILE_READABLE)
                gives(side, "allows reading %s", path);
            if (access == FILE_WRITABLE)
                gives(side, "allows writing %s", path);
        }
    }
}

static void tell_process(struct side *side)
{
    const struct policy *policy = side->policy, *other = side->other->policy;
    strv_foreach (path, &policy->files.protect)
        restricts_if(side, file_policy_access(&other->files, path) == FILE_WRITABLE, "protects %s",
                     path);
    if (policy->review)
        restricts(side, "keeps writes aside for review");
    if (policy->setup)
        gives(side, "runs the setup %s", policy->setup);
    if (policy->hard_requirement)
        restricts(side, "requires Landlock");
    if (policy->ssh_agent)
        gives(side, "forwards the SSH agent");
    if (policy->image)
        gives(side, "runs in the image %s", policy->image);
    if (policy->placement)
        gives(side, "runs on the driver %s", policy->placement);
    if (policy->user)
        gives(side, "runs as user %u", policy->user);
    if (policy->group)
        gives(side, "runs as group %u", policy->group);
    if (policy->wall_time_ms)
        restricts_if(side, !other->wall_time_ms || other->wall_time_ms > policy->wall_time_ms,
                     "ends it after %" PRIu64 " ms", policy->wall_time_ms);
}

static void tell_limits(struct side *side)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        uint64_t ours = limits_in_force(limit, side->policy->limits[limit]);
        if (ours == UINT64_MAX)
            continue;
        scoped_free char *amount = limits_spell(limit, ours);
        restricts_if(side, limits_in_force(limit, side->other->policy->limits[limit]) > ours,
                     "limits %s to %s", limit_names[limit], amount);
    }
}

static void tell(struct side *side)
{
    const char *section;
    size_t i;
    const json_t *item;
    tell_paths(side, &side->policy->files);
    tell_paths(side, &side->other->policy->files);
    tell_process(side);
    tell_limits(side);
    tell_network(side);
    tell_inbound(side);
    json_array_foreach (json_object_get(side->document, "rules"), i, item)
        tell_ruling(side, item);
    json_object_foreach (json_object_get(side->document, "locked"), section, item)
        restricts(side, "locks %s", section);
}

static void sort_out(const struct side *side, const char *prefix, struct strv *giving,
                     struct strv *restricting)
{
    const char *text;
    const json_t *gives;
    json_object_foreach (side->said, text, gives) {
        if (json_is_null(gives) || json_object_get(side->other->said, text))
            continue;
        scoped_free char *line = xasprintf("%s%s", prefix, text);
        strv_add_owned(json_is_true(gives) ? giving : restricting, text_escaped(line));
    }
}

json_t *changes_between(const json_t *old_document, const struct policy *old,
                        const json_t *new_document, const struct policy *new)
{
    scoped_json json_t *was = json_object();
    scoped_json json_t *is = json_object();
    struct side sides[2] = { { old_document, old, &sides[1], was },
                             { new_document, new, &sides[0], is } };
    scoped_strv struct strv widens = { 0 }, narrows = { 0 };
    tell(&sides[0]);
    tell(&sides[1]);
    sort_out(&sides[0], "no longer ", &narrows, &widens);
    sort_out(&sides[1], "", &widens, &narrows);
    strv_sort_unique(&widens);
    strv_sort_unique(&narrows);
    return json_pack("{s:o, s:o}", "widens", json_from_strv(&widens), "narrows",
                     json_from_strv(&narrows));
}

/* What cannot change live */

void changes_fixed(const json_t *old_document, const struct policy *old, const json_t *new_document,
                   const struct policy *new, struct strv *keys)
{
    static const char *const fixed[] = {
        "profile", "setup", "filesystem_policy", "landlock", "process", "limits",
        "publish", "image", "ssh_agent",         "agent",
    };
    for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
        if (!json_equal(json_object_get(old_document, fixed[i]) ?: json_null(),
                        json_object_get(new_document, fixed[i]) ?: json_null()))
            strv_add(keys, fixed[i]);
    /* A sandbox that was made without them has no way to see an exec. */
    if (policy_has_command_rules(new) && !policy_has_command_rules(old))
        strv_add(keys, "its first command rule");
}
