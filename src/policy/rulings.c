/* Merging `rules`, and telling of them. rulings_read.c reads them. */
#include "policy/rulings.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/command.h"

const char *const effect_names[] = { "allow", "ask", "deny", "approved", NULL };

json_t *ruling_subject(const json_t *ruling, enum effect *ret_effect)
{
    for (enum effect effect = EFFECT_ALLOW; effect <= EFFECT_APPROVED; effect++) {
        json_t *subject = json_object_get(ruling, effect_names[effect]);
        *ret_effect = effect;
        if (subject)
            return subject;
    }
    return NULL;
}

bool ruling_opens_host(const json_t *ruling)
{
    enum effect effect;
    return json_object_get(ruling_subject(ruling, &effect), "host") && effect != EFFECT_DENY;
}

void ruling_bound(json_t *ruling, bool bounded)
{
    if (bounded && ruling_opens_host(ruling))
        json_object_set_new(ruling, "bounded", json_true());
    else
        json_object_del(ruling, "bounded");
}

struct origin ruling_origin(const json_t *ruling, const char *file)
{
    return (struct origin){ file, (unsigned)json_get_integer(ruling, "line"),
                            (unsigned)json_get_integer(ruling, "column") };
}

static json_t *put(json_t *into, const char *id, const json_t *ruling, json_t *layer)
{
    const char *key;
    json_t *placed = json_object(), *value;
    json_object_foreach ((json_t *)ruling, key, value)
        if (strcmp(key, "line") != 0 && strcmp(key, "column") != 0)
            json_object_set_nocheck(placed, key, value);
    if (!json_member_is(placed, "id", id))
        json_object_set_new(placed, "id", json_string(id));
    json_object_set(placed, "layer", layer);
    json_object_set_new(into, id, placed);
    return placed;
}

static bool says_the_same(const json_t *a, const json_t *b)
{
    enum effect of_a, of_b;
    return json_equal(ruling_subject(a, &of_a), ruling_subject(b, &of_b)) && of_a == of_b;
}

bool rulings_check_locks(const json_t *held, const json_t *rulings, const char *file,
                         struct error *err)
{
    const char *id;
    const json_t *ruling;
    json_object_foreach ((json_t *)rulings, id, ruling) {
        const json_t *earlier = json_object_get(held, id);
        struct origin at = ruling_origin(ruling, file);
        if (json_get_bool(earlier, "locked") && !says_the_same(earlier, ruling))
            return fail_at_as(err, "rule_locked", &at,
                              "give this rule an id of its own, or change the one that is locked",
                              "the rule `%s` is locked by the %s layer, and cannot be replaced", id,
                              json_get_string(earlier, "layer"));
    }
    return true;
}

void rulings_merge(json_t *into, const json_t *rulings, const char *layer)
{
    const char *id;
    const json_t *ruling;
    scoped_json json_t *shared = json_string(layer);
    json_object_foreach ((json_t *)rulings, id, ruling)
        if (!json_get_bool(json_object_get(into, id), "locked"))
            put(into, id, ruling, shared);
}

bool rulings_narrow(json_t *into, const json_t *rulings, const char *layer)
{
    /* In order of id, so that the file's own order does not decide which is renamed. */
    scoped_json json_t *list = rulings_to_list(rulings), *shared = json_string(layer);
    bool whole = true;
    size_t i;
    const json_t *ruling;
    json_array_foreach (list, i, ruling) {
        enum effect effect;
        ruling_subject(ruling, &effect);
        bool narrows = effect == EFFECT_ASK || effect == EFFECT_DENY;
        whole &= narrows && !ruling_opens_host(ruling);
        if (!narrows)
            continue;
        const char *id = json_get_string(ruling, "id");
        scoped_free char *name = xstrdup(id);
        for (unsigned n = 2; json_object_get(into, name); n++) {
            free(name);
            name = xasprintf("%s#%u", id, n);
        }
        if (says_the_same(json_object_get(into, id), ruling))
            continue;
        json_t *placed = put(into, name, ruling, shared);
        json_object_del(placed, "locked");
        ruling_bound(placed, true);
    }
    return whole;
}

json_t *rulings_to_list(const json_t *rulings)
{
    return json_values_by_key(rulings);
}

json_t *rulings_from_list(const json_t *list)
{
    size_t i;
    json_t *ruling, *rulings = json_object();
    json_array_foreach (list, i, ruling)
        json_object_set(rulings, json_get_string(ruling, "id"), ruling);
    return rulings;
}

/* `curl`, `git push` and `git push:*`: what people write when they mean all that follows too. */
static bool is_bare_verb(const struct strv *words)
{
    const char *last = words->items[words->len - 1];
    const char *rest = last + strspn(last, "abcdefghijklmnopqrstuvwxyz");
    return words->len == 1 || text_ends_with(last, ":*") ||
           (words->len == 2 && rest > last && (!rest[0] || strcmp(rest, "*") == 0));
}

char *ruling_pitfall(const json_t *ruling)
{
    enum effect effect;
    const json_t *subject = ruling_subject(ruling, &effect);
    const char *tool = json_get_string(subject, "tool");
    const char *command = json_get_string(subject, "command");
    if (effect != EFFECT_DENY && effect != EFFECT_ASK)
        return NULL;
    if (tool && strchr(tool, '('))
        return xasprintf("`%s` matches no tool, since a rule sees only the name; for what a tool "
                         "runs, write a `command` rule",
                         tool);
    if (tool && strpbrk(tool, " ,|"))
        return xasprintf("`%s` is read as the name of one tool; write a rule for each", tool);
    struct error unused;
    scoped_strv struct strv words = { 0 };
    if (!command || !command_split(command, &words, &unused) || strv_contains(&words, "*") ||
        !is_bare_verb(&words))
        return NULL;
    size_t stem = strlen(command);
    stem -= text_ends_with(command, ":*") ? 2 : words.len > 1 && text_ends_with(command, "*");
    return xasprintf("`%s` does not match when more arguments follow; for that, write `%.*s *`",
                     command, (int)stem, command);
}

static void describe_host(const json_t *subject, struct buf *out)
{
    const char *host = json_get_string(subject, "host");
    const json_t *ports = json_object_get(subject, "ports"), *port;
    size_t i;
    buf_printf(out, ports && strchr(host, ':') ? "host [%s]" : "host %s", host);
    json_array_foreach (ports, i, port)
        buf_printf(out, "%c%d", i ? ',' : ':', (int)json_integer_value(port));
}

/* Quoted where the words could be told apart in no other way. */
static void describe_word(const json_t *value, struct buf *out)
{
    scoped_free char *word = json_to_bytes(value) ?: xstrdup("");
    scoped_free char *shown = text_escaped(word);
    buf_add_text(out, " ");
    if (word[0] && strcmp(word, shown) == 0 && !strpbrk(word, " \"\\[")) {
        buf_add_text(out, word);
        return;
    }
    scoped_buf struct buf quoted = { 0 };
    json_write(&quoted, value);
    text_escape(out, quoted.data, quoted.len);
}

static void describe_run(const json_t *run, struct buf *out)
{
    size_t i;
    const json_t *word;
    buf_add_text(out, "command");
    json_array_foreach (json_object_get(run, "argv"), i, word)
        describe_word(word, out);
    buf_add_text(out, " [as");
    describe_word(json_object_get(run, "program"), out);
    buf_add_text(out, " in");
    describe_word(json_object_get(run, "workdir"), out);
    buf_add_text(out, "]");
}

void ruling_describe(const json_t *ruling, struct buf *out)
{
    enum effect effect;
    const json_t *subject = ruling_subject(ruling, &effect);
    const json_t *command = json_object_get(subject, "command");
    if (json_is_object(command))
        describe_run(command, out);
    else if (command)
        buf_printf(out, "command %s", json_string_value(command));
    else if (json_object_get(subject, "tool"))
        buf_printf(out, "tool %s", json_get_string(subject, "tool"));
    else
        describe_host(subject, out);
}
