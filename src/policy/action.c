/* Rules are chained under a key that every match must have: for a host, the labels after the last
 * wildcard; for a tool or a program, the start of its name. A decision looks up each suffix or
 * prefix of the name, so its cost follows the name's length and not the number of rules. */
#include "policy/action.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/path.h"
#include "policy/glob.h"
#include "policy/rules.h"
#include "policy/rulings.h"

enum {
    KEY_MAX_BYTES = 64,
};

struct rule {
    const char *id, *layer;
    enum effect effect;
    bool locked;
    const json_t *subject;
    char *tool;                      /* in lower case */
    struct command_pattern *pattern; /* NULL for an approved command */
    const struct rule *next;         /* under the same key */
};

struct rulebook {
    json_t *list;
    struct rule *rules; /* in order of id */
    size_t count;
    json_t *hosts, *tools, *commands; /* key -> the index of its first rule */
    bool guards_commands;
};

/* Loading */

static char *lowered(const char *text, size_t max)
{
    char *copy = xstrndup(text, strnlen(text, max));
    for (char *at = copy; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    return copy;
}

static const struct rule *first_under(const struct rulebook *book, const json_t *index,
                                      const char *key)
{
    const json_t *at = json_object_get(index, key);
    return at ? &book->rules[json_integer_value(at)] : NULL;
}

static void chain(struct rulebook *book, json_t *index, const char *key, struct rule *rule)
{
    rule->next = first_under(book, index, key);
    json_object_set_new_nocheck(index, key, json_integer(rule - book->rules));
}

static void chain_by_start(struct rulebook *book, json_t *index, const char *name,
                           struct rule *rule)
{
    scoped_free char *key = lowered(name, KEY_MAX_BYTES);
    key[strcspn(key, "*")] = '\0';
    chain(book, index, key, rule);
}

static bool load_command(struct rulebook *book, const json_t *command, struct rule *rule)
{
    if (rule->effect == EFFECT_APPROVED) {
        scoped_free char *program = json_to_bytes(json_object_get(command, "program"));
        chain_by_start(book, book->commands, path_name(program ?: ""), rule);
        return program != NULL;
    }
    struct error unused;
    rule->pattern = command_pattern_parse(json_string_value(command) ?: "", &unused);
    if (!rule->pattern)
        return false;
    /* In a path, a wildcard may take in the last slash. */
    const char *word = command_pattern_program(rule->pattern);
    chain_by_start(book, book->commands,
                   strchr(word, '*') && strchr(word, '/') ? "" : path_name(word), rule);
    book->guards_commands |= rule->effect != EFFECT_ALLOW;
    return true;
}

static bool load_rule(struct rulebook *book, const json_t *ruling, struct rule *rule)
{
    rule->id = json_get_string(ruling, "id");
    rule->layer = json_get_string(ruling, "layer");
    rule->locked = json_get_bool(ruling, "locked");
    rule->subject = ruling_subject(ruling, &rule->effect);
    const char *host = json_get_string(rule->subject, "host");
    const char *tool = json_get_string(rule->subject, "tool");
    if (!rule->id || !rule->layer ||
        !rules_ports_are_sorted(json_object_get(rule->subject, "ports")))
        return false;
    if (host) {
        chain(book, book->hosts, host_pattern_suffix(host), rule);
    } else if (tool) {
        rule->tool = lowered(tool, SIZE_MAX / 2);
        chain_by_start(book, book->tools, tool, rule);
    }
    return host || tool || load_command(book, json_object_get(rule->subject, "command"), rule);
}

struct rulebook *rulebook_new(const json_t *list, struct error *err)
{
    struct rulebook *book = xnew(struct rulebook);
    *book = (struct rulebook){ json_incref((json_t *)list),
                               xcalloc(json_array_size(list) + 1, sizeof(struct rule)),
                               json_array_size(list),
                               json_object(),
                               json_object(),
                               json_object() };
    bool loaded = json_is_array(list);
    for (size_t i = 0; loaded && i < book->count; i++)
        loaded = load_rule(book, json_array_get(list, i), &book->rules[i]);
    if (loaded)
        return book;
    rulebook_free(book);
    error_set(err, "policy_invalid", "the effective `rules` hold one that is no rule");
    return NULL;
}

void rulebook_free(struct rulebook *book)
{
    if (!book)
        return;
    for (size_t i = 0; i < book->count; i++) {
        free(book->rules[i].tool);
        command_pattern_free(book->rules[i].pattern);
    }
    free(book->rules);
    json_decref(book->list);
    json_decref(book->hosts);
    json_decref(book->tools);
    json_decref(book->commands);
    free(book);
}

static int compare_id(const void *id, const void *rule)
{
    return strcmp(id, ((const struct rule *)rule)->id);
}

const char *rulebook_layer(const struct rulebook *book, const char *id)
{
    const struct rule *rule =
        book ? bsearch(id, book->rules, book->count, sizeof *book->rules, compare_id) : NULL;
    return rule ? rule->layer : NULL;
}

/* Deciding */

/* For each effect, the match to name: a locked one first, and then the first by id. */
struct tally {
    const struct rule *best[EFFECT_APPROVED + 1];
    const struct rule *granted; /* by a person, for this sandbox */
};

static void count(struct tally *tally, const struct rule *rule)
{
    const struct rule **best = &tally->best[rule->effect];
    if (!*best || rule->locked > (*best)->locked ||
        (rule->locked == (*best)->locked && rule < *best))
        *best = rule;
    if (rule->effect == EFFECT_APPROVED && strcmp(rule->layer, LAYER_APPROVAL) == 0)
        tally->granted = rule;
}

static struct action_verdict verdict_of(enum action_effect effect, const struct rule *rule)
{
    return (struct action_verdict){ effect, rule ? rule->id : NULL, rule && rule->locked };
}

static struct action_verdict conclude(const struct tally *tally)
{
    const struct rule *ask = tally->best[EFFECT_ASK];
    if (tally->best[EFFECT_DENY])
        return verdict_of(ACTION_DENY, tally->best[EFFECT_DENY]);
    if (!ask)
        return verdict_of(ACTION_ALLOW, tally->best[EFFECT_ALLOW]);
    /* What is saved in a file answers no locked ask. */
    const struct rule *answer = tally->granted ?: ask->locked ? NULL : tally->best[EFFECT_APPROVED];
    return answer ? verdict_of(ACTION_ALLOW, answer) : verdict_of(ACTION_ASK, ask);
}

static bool names_host(const struct rule *rule, const struct host *host, uint16_t port)
{
    const char *pattern = json_get_string(rule->subject, "host");
    const json_t *ports = json_object_get(rule->subject, "ports");
    return (!ports || rules_have_port(ports, port)) && host_matches(pattern, host->name);
}

struct action_verdict rulebook_decide_host(const struct rulebook *book, const struct host *host,
                                           uint16_t port)
{
    struct tally tally = { 0 };
    for (const char *key = host->name; book && key; key = host_next_suffix(key))
        for (const struct rule *rule = first_under(book, book->hosts, key); rule; rule = rule->next)
            if (names_host(rule, host, port))
                count(&tally, rule);
    return conclude(&tally);
}

static void count_by_start(const struct rulebook *book, const json_t *index, const char *name,
                           bool (*matches)(const struct rule *rule, const void *subject),
                           const void *subject, struct tally *tally)
{
    scoped_free char *key = lowered(name, KEY_MAX_BYTES);
    for (size_t len = strlen(key) + 1; len-- > 0;) {
        key[len] = '\0';
        for (const struct rule *rule = first_under(book, index, key); rule; rule = rule->next)
            if (matches(rule, subject))
                count(tally, rule);
    }
}

static bool names_tool(const struct rule *rule, const void *name)
{
    return glob_matches(rule->tool, name, '\0');
}

struct action_verdict policy_decide_tool(const struct policy *policy, const char *name)
{
    struct tally tally = { 0 };
    if (policy->rules) {
        scoped_free char *lower = lowered(name, SIZE_MAX / 2);
        count_by_start(policy->rules, policy->rules->tools, name, names_tool, lower, &tally);
    }
    return conclude(&tally);
}

static bool is_bytes(const json_t *value, const char *wanted)
{
    scoped_free char *bytes = json_to_bytes(value);
    return bytes && strcmp(bytes, wanted) == 0;
}

/* An exec has the program's path. An agent's hook knows only its name, which argv holds too. */
static bool is_run(const json_t *run, const struct command *command)
{
    const json_t *argv = json_object_get(run, "argv");
    bool same = json_array_size(argv) == command->argv->len &&
                (!strchr(command->program, '/') ||
                 is_bytes(json_object_get(run, "program"), command->program)) &&
                is_bytes(json_object_get(run, "workdir"), command->workdir ?: "");
    for (size_t i = 0; same && i < command->argv->len; i++)
        same = is_bytes(json_array_get(argv, i), command->argv->items[i]);
    return same;
}

static bool names_command(const struct rule *rule, const void *command)
{
    if (!rule->pattern)
        return is_run(json_object_get(rule->subject, "command"), command);
    return command_pattern_matches(
        rule->pattern, command, rule->effect == EFFECT_ALLOW ? COMMAND_EXACTLY : COMMAND_LOOSELY);
}

struct action_verdict policy_decide_command(const struct policy *policy,
                                            const struct command *command)
{
    const struct rulebook *book = policy->rules;
    struct tally tally = { 0 };
    scoped_strv struct strv names = { 0 };
    strv_add(&names, path_name(command->program));
    if (command->argv->len > 0)
        strv_add(&names, path_name(command->argv->items[0]));
    for (size_t i = 0; i < command->alias_count; i++)
        strv_add(&names, path_name(command->aliases[i].name));
    strv_sort_unique(&names);
    for (size_t i = 0; book && i < names.len; i++)
        count_by_start(book, book->commands, names.items[i], names_command, command, &tally);
    return conclude(&tally);
}

static struct action_verdict decide_run(const struct policy *policy, const json_t *run)
{
    scoped_free char *program = json_to_bytes(json_object_get(run, "program"));
    scoped_free char *workdir = json_to_bytes(json_object_get(run, "workdir"));
    scoped_strv struct strv argv = { 0 };
    if (!program || !json_to_strv(json_object_get(run, "argv"), &argv))
        return verdict_of(ACTION_ALLOW, NULL);
    return policy_decide_command(policy, &(struct command){ program, &argv, workdir });
}

struct action_verdict policy_decide_subject(const struct policy *policy, const json_t *ruling)
{
    const json_t *subject = json_object_get(ruling, effect_names[EFFECT_APPROVED]), *port;
    const char *tool = json_get_string(subject, "tool"), *name = json_get_string(subject, "host");
    struct host host;
    if (tool)
        return policy_decide_tool(policy, tool);
    if (!name || !host_parse(cursor_of(name), &host, NULL))
        return decide_run(policy, json_object_get(subject, "command"));
    size_t i;
    struct action_verdict strictest = { ACTION_ALLOW };
    json_array_foreach (json_object_get(subject, "ports"), i, port) {
        struct action_verdict verdict =
            rulebook_decide_host(policy->rules, &host, (uint16_t)json_integer_value(port));
        strictest = verdict.effect >= strictest.effect ? verdict : strictest;
    }
    return strictest;
}

bool policy_has_command_rules(const struct policy *policy)
{
    return policy->rules && policy->rules->guards_commands;
}

void policy_command_programs(const struct policy *policy, struct strv *programs)
{
    for (size_t i = 0; policy->rules && i < policy->rules->count; i++) {
        const struct rule *rule = &policy->rules->rules[i];
        if (rule->pattern && rule->effect != EFFECT_ALLOW)
            strv_add(programs, command_pattern_program(rule->pattern));
    }
}
