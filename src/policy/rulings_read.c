/* `rules` as an author writes them, and the rule that a grant stands for. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/wire.h"
#include "policy/canonical.h"
#include "policy/command.h"
#include "policy/endpoint.h"
#include "policy/host.h"
#include "policy/rules.h"
#include "policy/rulings.h"

#define EXAMPLE "write it like {deny: {command: \"git push *\"}}"

enum {
    TOOL_MAX_BYTES = 256,
    ID_HASH_DIGITS = 32,
};

/* Subjects */

static bool read_later(const char *key, const struct tree *value, void *target, struct error *err)
{
    return true;
}

static bool read_ports(const char *key, const struct tree *value, void *subject, struct error *err)
{
    if (json_object_get(subject, "ports"))
        return fail_at(err, &value->at, "list them all in `ports`",
                       "a rule has both `port` and `ports`");
    json_t *ports = json_array();
    json_object_set_new(subject, "ports", ports);
    if (!(strcmp(key, "port") == 0 ? schema_add_port(key, value, ports, err)
                                   : schema_list(key, value, schema_add_port, ports, err)))
        return false;
    return json_array_size(ports) > 0 ||
           fail_at(err, &value->at, "list one, or leave the key out", "`ports` is empty");
}

/* What only holds back may be as broad as `**` or `**.test`, which no endpoint may. */
static bool is_broad(const char *text, struct host *ret)
{
    struct host narrow;
    struct cursor name = cursor_of(text);
    return !host_parse_pattern(name, &narrow, NULL) && host_parse_broad(name, ret);
}

static bool read_host(const struct tree *value, enum effect effect, json_t *subject,
                      struct error *err)
{
    struct host host;
    if (!schema_text("host", value, err))
        return false;
    const char *colon = strchr(value->text, ':');
    scoped_free char *name = xstrndup(value->text, strcspn(value->text, ":"));
    bool broad = (effect == EFFECT_ASK || effect == EFFECT_DENY) && is_broad(name, &host);
    /* To deny what could never be allowed is no mistake. */
    bool plain = effect == EFFECT_DENY && host_parse(cursor_of(value->text), &host, NULL);
    scoped_json json_t *read = json_array();
    scoped_free char *flag = broad || plain ? xasprintf("any.test%s", broad && colon ? colon : "")
                                            : xstrdup(value->text);
    if (!endpoint_read_flag("`host`", flag, true, read, err))
        return error_set_origin(err, &value->at,
                                "write a name such as api.example.com or "
                                "\"**.example.com\", with a `port` if need be"),
               false;

    json_t *endpoint = json_array_get(read, 0), *ports = json_object_get(endpoint, "ports");
    const char *normal = broad || plain ? host.name : json_get_string(endpoint, "host");
    json_object_set_new(subject, "host", json_string(normal));
    if (effect == EFFECT_APPROVED && strchr(normal, '*'))
        return fail_at(err, &value->at, "name one host", "an approval takes no wildcard");
    bool has_own_port = json_array_size(ports) == 1;
    if (has_own_port && json_object_get(subject, "ports"))
        return fail_at(err, &value->at, "keep one of the two", "a rule gives its port twice");
    if (has_own_port || (!json_object_get(subject, "ports") &&
                         (effect == EFFECT_ALLOW || effect == EFFECT_APPROVED)))
        json_object_set(subject, "ports", ports);
    if (json_object_get(subject, "ports"))
        rules_sort_ports(json_object_get(subject, "ports"));
    return true;
}

static bool read_tool(const struct tree *value, enum effect effect, json_t *subject,
                      struct error *err)
{
    if (!schema_visible("tool", value, err))
        return false;
    scoped_free char *shown = text_escaped(value->text);
    if (!shown[0] || strlen(shown) > TOOL_MAX_BYTES || strcmp(shown, value->text) != 0)
        return fail_at(err, &value->at, "write a name such as Edit or \"mcp__github__*\"",
                       "a tool's name must be 1 to %d bytes of printable text", TOOL_MAX_BYTES);
    if (effect == EFFECT_APPROVED && strchr(shown, '*'))
        return fail_at(err, &value->at, "name one tool", "an approval takes no wildcard");
    json_object_set_new(subject, "tool", json_string(shown));
    return true;
}

static bool add_word(const char *key, const struct tree *value, void *list, struct error *err)
{
    return schema_text(key, value, err) &&
           json_array_append_new(list, json_string(value->text)) == 0;
}

static bool read_argv(const char *key, const struct tree *value, void *run, struct error *err)
{
    json_object_set_new(run, key, json_array());
    return schema_list(key, value, add_word, json_object_get(run, key), err);
}

static bool read_place(const char *key, const struct tree *value, void *run, struct error *err)
{
    return schema_text(key, value, err) &&
           json_object_set_new(run, key, json_string(value->text)) == 0;
}

static bool read_run(const struct tree *value, json_t *subject, struct error *err)
{
    static const struct schema_key keys[] = {
        { "program", read_place },
        { "argv", read_argv },
        { "workdir", read_place },
        { 0 },
    };
    json_t *run = json_object();
    json_object_set_new(subject, "command", run);
    if (value->kind == TREE_MAP && !schema_map("command", value, keys, run, err))
        return false;
    return json_object_size(run) == ARRAY_LEN(keys) - 1 ||
           fail_at(err, &value->at, "`cordon approve --save` and `cordon policy learn` write these",
                   "an approved command has a `program`, an `argv` and a `workdir`");
}

static bool read_command(const struct tree *value, enum effect effect, json_t *subject,
                         struct error *err)
{
    if (effect == EFFECT_APPROVED)
        return read_run(value, subject, err);
    if (!schema_text("command", value, err))
        return false;
    struct command_pattern *pattern = command_pattern_parse(value->text, err);
    if (!pattern) {
        error_set_position(err, value->at.file, value->at.line, value->at.column);
        return false;
    }
    const char *text = command_pattern_text(pattern);
    bool visible =
        schema_visible("command", &(struct tree){ TREE_TEXT, value->at, (char *)text }, err);
    json_object_set_new(subject, "command", json_string(text));
    command_pattern_free(pattern);
    return visible;
}

static bool read_effect(const char *key, const struct tree *value, void *ruling, struct error *err)
{
    static const struct schema_key keys[] = {
        { "host", read_later },    { "port", read_ports }, { "ports", read_ports },
        { "command", read_later }, { "tool", read_later }, { 0 },
    };
    enum effect effect;
    if (ruling_subject(ruling, &effect))
        return fail_at(err, &value->at, "write a rule for each", "a rule has both `%s` and `%s`",
                       effect_names[effect], key);
    json_t *subject = json_object();
    json_object_set_new(ruling, key, subject);
    ruling_subject(ruling, &effect);
    if (!schema_map(key, value, keys, subject, err))
        return false;

    const struct tree *host = tree_find(value, "host"), *tool = tree_find(value, "tool"),
                      *command = tree_find(value, "command");
    if (!!host + !!tool + !!command != 1)
        return fail_at(err, &value->at, EXAMPLE,
                       "`%s` must have exactly one of `host`, `command` and `tool`", key);
    if (host)
        return read_host(host, effect, subject, err);
    if (json_object_size(subject) > 0)
        return fail_at(err, &value->at, "remove it", "only a `host` has a port");
    return tool ? read_tool(tool, effect, subject, err)
                : read_command(command, effect, subject, err);
}

/* Rules */

static bool read_id(const char *key, const struct tree *value, void *ruling, struct error *err)
{
    static const char *const reserved[] = {
        "--",
        "default-",
        PROVIDER_RULE_PREFIX,
        LAYER_APPROVAL ":",
    };
    if (!schema_visible(key, value, err) || !rules_check_id(value, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
        if (text_after(value->text, reserved[i]))
            return fail_at(err, &value->at, "choose another",
                           "ids that start with `%s` are Cordon's own", reserved[i]);
    json_object_set_new(ruling, key, json_string(value->text));
    return true;
}

static bool read_locked(const char *key, const struct tree *value, void *ruling, struct error *err)
{
    bool locked;
    if (!schema_bool(key, value, &locked, err))
        return false;
    if (locked)
        json_object_set_new(ruling, key, json_true());
    return true;
}

/* It follows from what the rule says, and says that too: `deny:command:git push *`. Where the words
 * do not fit, or could stand for two rules, it ends with a hash. */
static json_t *derive_id(const json_t *ruling, const char *prefix)
{
    enum effect effect;
    const json_t *subject = ruling_subject(ruling, &effect);
    scoped_buf struct buf id = { 0 };
    buf_printf(&id, "%s:", prefix ?: effect_names[effect]);
    ruling_describe(ruling, &id);
    *strchr(id.data, ' ') = ':';

    size_t plain = 0;
    while (isprint((uint8_t)id.data[plain]))
        plain++;
    bool is_run = json_is_object(json_object_get(subject, "command"));
    if (plain == id.len && id.len <= RULE_ID_MAX_BYTES && !is_run)
        return json_string(id.data);
    char digest[DIGEST_SIZE];
    scoped_buf struct buf whole = { 0 };
    canonical_write(&whole, subject);
    policy_digest(buf_view(&whole), digest);
    size_t room = RULE_ID_MAX_BYTES - ID_HASH_DIGITS - 1, words = strcspn(id.data, "[");
    plain = words < plain ? words - (id.data[words - 1] == ' ') : plain;
    return json_sprintf("%.*s#%.*s", (int)(plain < room ? plain : room), id.data, ID_HASH_DIGITS,
                        strchr(digest, ':') + 1);
}

static bool read_ruling(const char *key, const struct tree *value, void *rulings, struct error *err)
{
    static const struct schema_key keys[] = {
        { "id", read_id },
        { "allow", read_effect },
        { "ask", read_effect },
        { "deny", read_effect },
        { "approved", read_effect },
        { "locked", read_locked },
        { "description", schema_label },
        { 0 },
    };
    enum effect effect;
    scoped_json json_t *ruling = json_object();
    if (!schema_map(key, value, keys, ruling, err))
        return false;
    if (!ruling_subject(ruling, &effect))
        return fail_at(err, &value->at, EXAMPLE, "a rule has none of `allow`, `ask` and `deny`");

    bool named = json_object_get(ruling, "id");
    if (!named)
        json_object_set_new(ruling, "id", derive_id(ruling, NULL));
    const char *id = json_get_string(ruling, "id");
    const json_t *held = json_object_get(rulings, id);
    if (held && (named || !json_equal(json_object_get(held, effect_names[effect]),
                                      json_object_get(ruling, effect_names[effect]))))
        return fail_at(err, &value->at, "give each rule an id of its own",
                       "line %d has a rule with the id `%s` too",
                       (int)json_get_integer(held, "line"), id);
    json_object_set_new(ruling, "line", json_integer(value->at.line));
    json_object_set_new(ruling, "column", json_integer(value->at.column));
    if (!json_get_bool(held, "locked"))
        json_object_set(rulings, id, ruling);
    return true;
}

bool rulings_read(const char *key, const struct tree *value, json_t *rulings, struct error *err)
{
    return schema_list(key, value, read_ruling, rulings, err);
}

/* Grants */

static bool grant_text(const json_t *given, const char *member, struct tree *ret, struct error *err)
{
    *ret = (struct tree){ TREE_TEXT, .text = (char *)json_get_string(given, member) };
    return ret->text || fail(err, "bad_request", "this grant's subject needs a `%s`", member);
}

static bool grant_host(const json_t *given, json_t *subject, struct error *err)
{
    struct tree host;
    const json_t *port = json_object_get(given, "port");
    if (port && (json_integer_value(port) < 1 || json_integer_value(port) > UINT16_MAX))
        return fail(err, "bad_request", "a grant's `port` must be a number from 1 to 65535");
    if (port)
        json_object_set_new(subject, "ports", json_pack("[O]", port));
    return grant_text(given, "host", &host, err) && read_host(&host, EFFECT_APPROVED, subject, err);
}

static bool grant_command(const json_t *given, json_t *subject, struct error *err)
{
    scoped_free char *program = json_to_bytes(json_object_get(given, "program"));
    scoped_free char *workdir = json_to_bytes(json_object_get(given, "workdir"));
    scoped_strv struct strv argv = { 0 };
    if (!program || !json_to_strv(json_object_get(given, "argv"), &argv))
        return fail(err, "bad_request", "this grant's subject needs a `program` and an `argv`");
    json_object_set_new(subject, "command",
                        json_pack("{s:o, s:o, s:o}", "program", json_from_bytes(program), "argv",
                                  json_from_strv(&argv), "workdir",
                                  json_from_bytes(workdir ?: "")));
    return true;
}

static bool grant_subject(const json_t *grant, json_t *subject, struct error *err)
{
    const char *kind = json_get_string(grant, "kind") ?: "";
    const json_t *given = json_object_get(grant, "subject");
    struct tree tool;
    if (strcmp(kind, "network") == 0)
        return grant_host(given, subject, err);
    if (strcmp(kind, "command") == 0)
        return grant_command(given, subject, err);
    if (strcmp(kind, "tool") == 0)
        return grant_text(given, "tool", &tool, err) &&
               read_tool(&tool, EFFECT_APPROVED, subject, err);
    return fail(err, "bad_request", "only a network, command or tool approval can be a grant");
}

json_t *ruling_from_grant(const json_t *grant, struct error *err)
{
    json_t *subject = json_object();
    scoped_json json_t *ruling =
        json_pack("{s:o, s:s}", effect_names[EFFECT_APPROVED], subject, "layer", LAYER_APPROVAL);
    if (!grant_subject(grant, subject, err))
        return NULL;
    json_object_set_new(ruling, "id", derive_id(ruling, LAYER_APPROVAL));
    return move_ptr(&ruling);
}
