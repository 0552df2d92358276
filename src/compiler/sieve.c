#include "compiler/sieve.h"

#include "base/alloc.h"
#include "base/json.h"

static bool keeps(const struct tree *keep, const char *key)
{
    tree_foreach_item (listed, keep)
        if (strcmp(listed->text, key) == 0)
            return true;
    return false;
}

bool sieve_json(const char *text, const struct tree *keep, struct buf *out, struct strv *dropped)
{
    struct error unused;
    scoped_json json_t *all = json_parse(cursor_of(text), &unused);
    scoped_json json_t *kept = json_object();
    const char *key;
    json_t *value;
    json_object_foreach (all, key, value) {
        if (keeps(keep, key))
            json_object_set(kept, key, value);
        else if (key[0] != '$')
            strv_add(dropped, key);
    }
    json_write(out, kept);
    return json_is_object(all);
}

/* Past the string that starts at `at` (TOML 1.0, "String"), or NULL if it never ends. */
static const char *skip_toml_string(const char *at)
{
    char quote = *at;
    size_t marks = at[1] == quote && at[2] == quote ? 3 : 1;
    for (at += marks; *at && (marks == 3 || *at != '\n'); at++) {
        size_t run = strspn(at, (char[]){ quote, 0 });
        if (run >= marks)
            return at + (marks == 3 ? run : 1);
        if (quote == '"' && *at == '\\' && at[1])
            at++;
    }
    return NULL;
}

/* The end of the line on which a pair or a table's header ends, or NULL. *ret_content is where its
 * final comment starts. */
static const char *skip_toml_statement(const char *at, const char **ret_content)
{
    int depth = 0;
    for (*ret_content = at; at && *at && (*at != '\n' || depth > 0);) {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (*at == '#')
            at = strchrnul(at, '\n');
        else
            *ret_content = at = *at == '"' || *at == '\'' ? skip_toml_string(at) : at + 1;
    }
    return depth == 0 ? at : NULL;
}

bool sieve_toml(const char *text, const struct tree *keep, struct buf *out, struct strv *dropped)
{
    bool in_table = false, kept = false;
    while (*(text += strspn(text, " \t\r\n"))) {
        const char *content, *end = skip_toml_statement(text, &content);
        if (!end)
            return false;
        if (*text == '[' || (!in_table && *text != '#')) {
            in_table = *text == '[';
            const char *start = text + strspn(text, "[ \t\"'");
            scoped_free char *key = xstrndup(start, strcspn(start, "]=. \t\r\n\"'"));
            kept = keeps(keep, key);
            if (!kept)
                strv_add(dropped, key);
        }
        while (content > text && strchr(" \t\r", content[-1]))
            content--;
        if (kept && content > text)
            buf_printf(out, "%.*s\n", (int)(content - text), text);
        text = end;
    }
    return true;
}
