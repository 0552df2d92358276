#include "policy/schema.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/strv.h"
#include "base/text.h"

enum {
    SUGGEST_MAX_BYTES = 48,
};

/* Levenshtein's distance, ignoring case. `known` is shorter than SUGGEST_MAX_BYTES. */
static size_t distance(const char *typed, const char *known)
{
    size_t row[SUGGEST_MAX_BYTES] = { 0 }, len = strnlen(known, SUGGEST_MAX_BYTES - 1);
    for (size_t j = 0; j <= len; j++)
        row[j] = j;
    for (size_t i = 0; typed[i] && i < SUGGEST_MAX_BYTES; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= len; j++) {
            size_t replaced =
                diagonal + (tolower((uint8_t)typed[i]) != tolower((uint8_t)known[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[len];
}

static char *suggest(const char *typed, const struct strv *choices)
{
    const char *best = NULL;
    size_t least = MAX(2, strlen(typed) / 3) + 1;
    struct buf all = { 0 };
    strv_foreach (choice, choices) {
        size_t edits = text_after(choice, typed) && strlen(typed) > 3 ? 2 : distance(typed, choice);
        if (edits < least && edits < strlen(choice)) {
            least = edits;
            best = choice;
        }
        buf_printf(&all, "%s%s", all.len ? ", " : "use one of: ", choice);
    }
    scoped_free char *listing = buf_take(&all);
    return best ? xasprintf("did you mean `%s`?", best) : move_ptr(&listing);
}

static bool wrong_type(const char *key, const struct tree *value, const char *wanted,
                       const char *hint, struct error *err)
{
    static const char *const kinds[] = {
        [TREE_NULL] = "empty", [TREE_LIST] = "a list", [TREE_MAP] = "a map"
    };
    if (value->kind == TREE_TEXT)
        return fail_at(err, &value->at, hint, "`%s` must be %s, not the text `%.200s`", key, wanted,
                       value->text);
    return fail_at(err, &value->at, hint, "`%s` must be %s, but is %s", key, wanted,
                   kinds[value->kind]);
}

bool schema_unsupported(const struct origin *at, const char *what, const char *name,
                        struct error *err)
{
    return fail_at_as(err, "policy_unsupported", at,
                      "remove it if you can do without it; Cordon never ignores what it cannot "
                      "enforce",
                      "this version of Cordon does not support %s `%s`", what, name);
}

static bool check_map(const char *key, const struct tree *value, struct error *err)
{
    return value->kind == TREE_MAP || value->kind == TREE_NULL ||
           wrong_type(key, value, "a map", "write `key: value`, with a space after the colon", err);
}

static bool unknown_key(const char *key, const struct tree *name, const struct schema_key *keys,
                        struct error *err)
{
    scoped_strv struct strv choices = { 0 };
    for (; keys->name; keys++)
        strv_add(&choices, keys->name);
    scoped_free char *hint = suggest(name->text, &choices);
    return fail_at(err, &name->at, hint, "unknown key `%.200s` in `%s`", name->text, key);
}

bool schema_map(const char *key, const struct tree *value, const struct schema_key *keys,
                void *target, struct error *err)
{
    if (value->kind == TREE_TEXT && !strchr(value->text, ':')) {
        scoped_free char *hint = xasprintf("say what it is, as in {%s: ...}", keys->name);
        return wrong_type(key, value, "a map", hint, err);
    }
    if (!check_map(key, value, err))
        return false;
    for (size_t i = 0; i < value->len; i += 2) {
        const struct tree *name = value->items[i];
        const struct schema_key *row = keys;
        while (row->name && strcmp(row->name, name->text) != 0)
            row++;
        if (!row->name)
            return unknown_key(key, name, keys, err);
        if (!row->read)
            return schema_unsupported(&name->at, "the key", row->name, err);
        if (!row->read(row->name, value->items[i + 1], target, err))
            return false;
    }
    return true;
}

bool schema_entries(const char *key, const struct tree *value, schema_entry_reader *read,
                    void *target, struct error *err)
{
    if (!check_map(key, value, err))
        return false;
    for (size_t i = 0; i < value->len; i += 2)
        if (!read(value->items[i], value->items[i + 1], target, err))
            return false;
    return true;
}

bool schema_list(const char *key, const struct tree *value, schema_reader *read, void *target,
                 struct error *err)
{
    if (value->kind != TREE_LIST && value->kind != TREE_NULL)
        return wrong_type(key, value, "a list", "write `[a, b]`, or start each line with `- `",
                          err);
    for (size_t i = 0; i < value->len; i++)
        if (!read(key, value->items[i], target, err))
            return false;
    return true;
}

bool schema_text(const char *key, const struct tree *value, struct error *err)
{
    return value->kind == TREE_TEXT ||
           wrong_type(key, value, "text", "give one value, in quotes if need be", err);
}

bool schema_label(const char *key, const struct tree *value, void *target, struct error *err)
{
    return value->kind == TREE_NULL || schema_text(key, value, err);
}

bool schema_bool(const char *key, const struct tree *value, bool *ret, struct error *err)
{
    static const char *const words[] = { "false", "true", "no", "yes", "off", "on" };
    for (size_t i = 0; value->kind == TREE_TEXT && !value->quoted && i < ARRAY_LEN(words); i++) {
        if (strcasecmp(value->text, words[i]) == 0) {
            *ret = i % 2;
            return true;
        }
    }
    return wrong_type(key, value, "true or false", "write true or false, without quotes", err);
}

/* With a leading zero, YAML 1.1 would read octal and 1.2 decimal. */
bool schema_number(const char *key, const struct tree *value, uint64_t min, uint64_t max,
                   uint64_t *ret, struct error *err)
{
    if (value->kind == TREE_TEXT && !value->quoted && value->text[0] != '0' &&
        text_to_number(value->text, max, ret) && *ret >= min)
        return true;
    scoped_free char *wanted = xasprintf("a number from %" PRIu64 " to %" PRIu64, min, max);
    return wrong_type(key, value, wanted, "write digits only, without quotes or leading zeros",
                      err);
}

bool schema_word(const char *key, const struct tree *value, const char *const *words, size_t *ret,
                 struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    scoped_strv struct strv choices = { 0 };
    for (*ret = 0; words[*ret]; ++*ret) {
        if (strcasecmp(value->text, words[*ret]) == 0)
            return true;
        strv_add(&choices, words[*ret]);
    }
    scoped_free char *hint = suggest(value->text, &choices);
    return fail_at(err, &value->at, hint, "`%s` cannot be `%.200s`", key, value->text);
}

/* What would make a `deny` miss its file, or a deny rule its request, without anyone noticing. */
static bool has_unseen_character(const char *text)
{
    static const char *const unseen[] = { "\u00a0", "\u200b", "\ufeff" };
    for (size_t i = 0; i < ARRAY_LEN(unseen); i++)
        if (strstr(text, unseen[i]))
            return true;
    for (const char *at = text; *at; at++)
        if ((uint8_t)*at < ' ' || *at == 0x7f)
            return true;
    return text[0] == ' ' || text_ends_with(text, " ");
}

/* What a word processor makes of quotation marks. To YAML they are a part of the value. */
static bool opens_with_curly_quote(const char *text)
{
    static const char *const marks[] = { "\u2018", "\u2019", "\u201c", "\u201d", "\u201e" };
    for (size_t i = 0; i < ARRAY_LEN(marks); i++)
        if (text_after(text, marks[i]))
            return true;
    return false;
}

bool schema_visible(const char *key, const struct tree *value, struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    if (!value->quoted && opens_with_curly_quote(value->text))
        return fail_at(err, &value->at, "use straight ones: \" or '",
                       "`%.200s` starts with a curly quotation mark", value->text);
    return !has_unseen_character(value->text) ||
           fail_at(err, &value->at, "remove it",
                   "`%.200s` holds a stray space or an invisible character", value->text);
}

bool schema_path(const char *key, const struct tree *value, struct error *err)
{
    if (!schema_visible(key, value, err))
        return false;
    const char *path = value->text;
    if (strlen(path) >= PATH_MAX)
        return fail_at(err, &value->at, "shorten it", "a path is longer than %d bytes",
                       PATH_MAX - 1);
    if (text_after(path, "../") || strstr(path, "/../") || text_ends_with(path, "/..") ||
        strcmp(path, "..") == 0)
        return fail_at(err, &value->at, "write where it leads, starting with / or ~/",
                       "the path `%.200s` holds `..`", path);
    if (path[0] == '/' || ((path[0] == '~' || path[0] == '.') && (!path[1] || path[1] == '/')))
        return true;
    return fail_at(err, &value->at, "start it with ./ for the project, ~/ for your home, or /",
                   "the path `%.200s` is not absolute", path);
}

bool schema_add_port(const char *key, const struct tree *value, void *ports, struct error *err)
{
    uint64_t port;
    if (!schema_number(key, value, 1, UINT16_MAX, &port, err))
        return false;
    json_array_append_new(ports, json_integer((json_int_t)port));
    return true;
}

bool schema_set_bool(const char *key, const struct tree *value, void *object, struct error *err)
{
    bool flag;
    return schema_bool(key, value, &flag, err) &&
           json_object_set_new(object, key, json_boolean(flag)) == 0;
}

bool schema_add_text(const char *key, const struct tree *value, void *words, struct error *err)
{
    return schema_text(key, value, err) &&
           json_array_append_new(words, json_string_nocheck(value->text)) == 0;
}
