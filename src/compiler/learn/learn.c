/* Gathering lessons, and those about files and approvals. */
#include <stdarg.h>

#include "base/path.h"
#include "base/text.h"
#include "base/wire.h"
#include "compiler/compilation.h"
#include "compiler/learn/lessons.h"
#include "policy/action.h"
#include "policy/amend.h"
#include "policy/network.h"
#include "policy/rulings.h"

enum {
    LOGGED_TEXT_BYTES = 1024, /* the audit log cuts a longer one */
    OCSF_DENIED = 2,
    OCSF_FILE_UPDATE = 3,
    OCSF_FILE_SET_ATTRIBUTES = 6,
};

struct lessons *lessons_new(void)
{
    struct lessons *lessons = xnew(struct lessons);
    *lessons = (struct lessons){ .endpoints = json_object(),
                                 .paths = json_object(),
                                 .rules = json_object(),
                                 .entries = json_object(),
                                 .left_out = json_object() };
    return lessons;
}

static void drop_sandbox(struct lessons *lessons)
{
    json_decref(move_ptr(&lessons->document));
    json_decref(move_ptr(&lessons->answered));
    policy_free(move_ptr(&lessons->policy));
    rulebook_free(move_ptr(&lessons->authored.rules));
}

void lessons_free(struct lessons *lessons)
{
    drop_sandbox(lessons);
    json_t *sets[] = { lessons->endpoints, lessons->paths, lessons->rules, lessons->entries,
                       lessons->left_out };
    for (size_t i = 0; i < ARRAY_LEN(sets); i++)
        json_decref(sets[i]);
    free(lessons->root);
    free(lessons);
}

/* What every kind of lesson needs */

const json_t *event_member(const json_t *event, ...)
{
    va_list keys;
    va_start(keys, event);
    for (const char *key; (key = va_arg(keys, const char *));)
        event = json_is_array(event) ? json_object_get(json_array_get(event, 0), key)
                                     : json_object_get(event, key);
    va_end(keys);
    return event;
}

bool lesson_is_exact(const char *text)
{
    return text && text[0] && !strchr(text, '\\') && strlen(text) <= LOGGED_TEXT_BYTES;
}

json_t *lesson_literal(const char *text)
{
    scoped_buf struct buf glob = { 0 };
    for (; *text; text++)
        buf_printf(&glob, "%s%c", strchr("*?[]{}", *text) ? "\\" : "", *text);
    return json_string(glob.data ?: "");
}

json_t *lesson_path(const struct lessons *lessons, const char *path)
{
    const char *below = path_below(path, lessons->root);
    if (below)
        return json_sprintf("./%s", below);
    below = path_below(path, lessons->policy->files.home);
    return below ? json_sprintf("~/%s", below) : json_string(path);
}

static bool has_room(struct lessons *lessons, size_t count)
{
    lessons->overflowed |= count >= LESSONS_MAX;
    return count < LESSONS_MAX;
}

void lesson_leave_out(struct lessons *lessons, const char *subject, const char *why)
{
    scoped_json json_t *note =
        json_pack("{s:o, s:o}", "subject", json_escaped(subject), "why", json_escaped(why));
    const char *key = json_get_string(note, "subject");
    if (!json_object_get(lessons->left_out, key) &&
        has_room(lessons, json_object_size(lessons->left_out)))
        json_object_set(lessons->left_out, key, note);
}

void lesson_leave_refused(struct lessons *lessons, const char *subject, const json_t *event)
{
    scoped_free char *why =
        xasprintf("%s (rule %s, layer %s)", event_text(event, "status_detail") ?: "refused",
                  event_text(event, "firewall_rule", "name") ?: "unknown",
                  event_text(event, "firewall_rule", "category") ?: "unknown");
    lesson_leave_out(lessons, subject, why);
}

static bool leave_if_locked(struct lessons *lessons, enum section section, const char *subject)
{
    const char *by = section < SECTION_COUNT
                         ? event_text(lessons->document, "locked", section_names[section])
                         : NULL;
    if (!by)
        return false;
    scoped_free char *why = xasprintf("the %s layer has locked %s", by, section_names[section]);
    lesson_leave_out(lessons, subject, why);
    return true;
}

void lesson_keep(struct lessons *lessons, json_t *set, json_t *lesson, json_t *policy,
                 enum section section, const char *subject)
{
    struct error err;
    scoped_buf struct buf text = { 0 };
    scoped(layer_free) struct layer layer = { 0 };
    amend_write_value(&text, policy);
    size_t count = json_object_size(lessons->endpoints) + json_object_size(lessons->paths) +
                   json_object_size(lessons->rules) + json_object_size(lessons->entries);
    if (!json_object_get(set, text.data) && !leave_if_locked(lessons, section, subject) &&
        has_room(lessons, count)) {
        if (layer_read(&layer, PROJECT_POLICY, buf_view(&text), &err))
            json_object_set(set, text.data, lesson);
        else
            lesson_leave_out(lessons, subject, err.message);
    }
    json_decref(lesson);
    json_decref(policy);
}

/* Approvals */

static void note_answered(struct lessons *lessons, const json_t *subject)
{
    size_t i;
    const json_t *port;
    json_array_foreach (json_object_get(subject, "ports"), i, port) {
        scoped_free char *key =
            xasprintf("%s:%d", json_get_string(subject, "host"), (int)json_integer_value(port));
        json_object_set_new(lessons->answered, key, json_true());
    }
}

static void learn_grant(struct lessons *lessons, const json_t *ruling, bool approved)
{
    enum effect effect;
    json_t *subject = ruling_subject(ruling, &effect);
    scoped_buf struct buf name = { 0 };
    ruling_describe(ruling, &name);
    note_answered(lessons, subject);
    struct action_verdict verdict = policy_decide_subject(&lessons->authored, ruling);
    bool asked = verdict.effect == ACTION_ASK;
    if (!approved) {
        lesson_leave_out(lessons, name.data, "a person rejected it");
    } else if (verdict.effect == ACTION_DENY || (asked && verdict.locked)) {
        scoped_free char *why = xasprintf("the rule %s %s (layer %s)", verdict.rule,
                                          asked ? "asks, and is locked" : "denies it",
                                          policy_rule_layer(&lessons->authored, verdict.rule));
        lesson_leave_out(lessons, name.data, why);
    } else if (!amend_can_write(ruling)) {
        lesson_leave_out(lessons, name.data, LESSON_INEXACT);
    } else if (asked || (ruling_opens_host(ruling) && !verdict.rule)) {
        json_t *rule = amend_as_authored(ruling);
        lesson_keep(lessons, lessons->rules, rule, json_pack("{s:[O]}", "rules", rule),
                    asked ? SECTION_COUNT : SECTION_NETWORK, name.data);
    }
}

void lessons_add_approval(struct lessons *lessons, const json_t *approval)
{
    struct error unused; /* a patch or a question is no rule's matter */
    const char *state = json_get_string(approval, "state") ?: "";
    bool approved = strcmp(state, "approved") == 0;
    scoped_json json_t *ruling = ruling_from_grant(approval, &unused);
    if (ruling && (approved || strcmp(state, "rejected") == 0))
        learn_grant(lessons, ruling, approved);
}

static bool is_grant(const json_t *ruling)
{
    return strcmp(json_get_string(ruling, "layer"), LAYER_APPROVAL) == 0;
}

bool lessons_begin(struct lessons *lessons, struct cursor policy, const json_t *inputs,
                   struct error *err)
{
    drop_sandbox(lessons);
    lessons->answered = json_object();
    lessons->document = json_parse(policy, err);
    lessons->policy =
        lessons->document ? policy_from_document(lessons->document, policy, err) : NULL;
    if (!lessons->policy)
        return false;
    scoped_free char *root =
        json_to_bytes(json_object_get(inputs, "root")) ?: xstrdup(lessons->policy->files.workdir);
    if (lessons->root && strcmp(lessons->root, root) != 0) {
        error_set(err, "usage", "these sandboxes are of two projects, %s and %s", lessons->root,
                  root);
        return fail_hint(err, "learn from each project's on their own");
    }
    lessons->root = lessons->root ?: move_ptr(&root);

    size_t i;
    json_t *ruling, *list = json_object_get(lessons->document, "rules");
    scoped_json json_t *authored = json_array();
    json_array_foreach (list, i, ruling)
        if (!is_grant(ruling))
            json_array_append(authored, ruling);
    lessons->authored.rules = rulebook_new(authored, err);
    json_array_foreach (list, i, ruling)
        if (is_grant(ruling))
            learn_grant(lessons, ruling, true);
    return lessons->authored.rules != NULL;
}

/* Events */

/* What is granted must exist, so a name that comes or goes takes its directory. */
static void learn_file(struct lessons *lessons, const json_t *event)
{
    const char *path = event_text(event, "file", "path") ?: "";
    const char *rule = event_text(event, "firewall_rule", "name") ?: "";
    const struct file_policy *files = &lessons->policy->files;
    json_int_t activity = json_get_integer(event, "activity_id");
    bool is_socket = strcmp(rule, "host_socket") == 0;
    scoped_free char *subject = xasprintf("%s %s", event_text(event, "activity_name") ?: "", path);
    if (!is_socket && strcmp(rule, "read_only") != 0) {
        lesson_leave_refused(lessons, subject, event);
        return;
    }
    if (!lesson_is_exact(path) || path[0] != '/') {
        lesson_leave_out(lessons, subject, LESSON_INEXACT);
        return;
    }
    scoped_free char *clean = path_clean("/", path);
    bool itself = is_socket || activity == OCSF_FILE_UPDATE || activity == OCSF_FILE_SET_ATTRIBUTES;
    if (path_within(clean, TRUST_DIR))
        return;
    scoped_free char *grant = itself ? xstrdup(clean) : path_parent(clean);
    if (path_within(files->home, grant) || file_policy_is_private(files, grant) ||
        grants_is_runtime_socket(grant)) {
        lesson_leave_out(lessons, subject, "that would give too much of the host");
        return;
    }
    if (path_within(grant, lessons->root) &&
        json_member_is(lessons->document, "profile", "read-only") &&
        leave_if_locked(lessons, SECTION_PROFILE, subject))
        return;
    json_t *spelt = lesson_path(lessons, grant);
    lesson_keep(lessons, lessons->paths, spelt,
                json_pack("{s:{s:[O*]}}", "filesystem_policy", "read_write", spelt), SECTION_FILES,
                subject);
}

/* Nothing but an approval lets a command or a tool past its rule. */
static void learn_action(struct lessons *lessons, const json_t *event)
{
    const char *line = event_text(event, "process", "cmd_line");
    scoped_free char *subject = xasprintf("%s %s", line ? "command" : "tool",
                                          line ?: event_text(event, "resources", "name") ?: "");
    lesson_leave_refused(lessons, subject, event);
}

void lessons_add_event(struct cursor line, void *lessons)
{
    /* Most of a log is what was allowed, and need not be parsed. */
    static const char mark[] = "\"action\":\"Denied\"";
    if (!memmem(line.data, line.len, mark, strlen(mark)))
        return;
    struct error unused;
    scoped_json json_t *event = json_parse(line, &unused);
    if (json_get_integer(event, "action_id") != OCSF_DENIED)
        return;
    if (event_text(event, "actor", "user", "uid") && event_member(event, "dst_endpoint", NULL))
        learn_call(lessons, event);
    else if (event_member(event, "http_request", NULL))
        learn_request(lessons, event);
    else if (event_member(event, "connection_info", NULL))
        learn_connection(lessons, event);
    else if (event_member(event, "file", NULL))
        learn_file(lessons, event);
    else if (event_member(event, "process", NULL) ||
             strcmp(event_text(event, "resources", "type") ?: "", "tool") == 0)
        learn_action(lessons, event);
}
