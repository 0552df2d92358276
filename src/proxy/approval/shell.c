#include "proxy/approval/shell.h"

#include <string.h>

#define BLANKS " \t"
#define SEPARATORS ";&|\n"
#define NAME "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

struct reading {
    const char *at;
    bool expands; /* the present command does */
    bool moved;
};

static bool substitutes(const char *at)
{
    return at[0] == '`' || (at[0] == '$' && (at[1] == '(' || at[1] == '{' || at[1] == '\''));
}

static bool read_double_quoted(struct reading *in, struct buf *word)
{
    for (; *in->at != '"'; in->at++) {
        if (!*in->at || substitutes(in->at))
            return false;
        in->expands |= *in->at == '$';
        bool escaped = in->at[0] == '\\' && in->at[1] && strchr("$`\"\\\n", in->at[1]);
        in->at += escaped;
        buf_add(word, in->at, escaped && *in->at == '\n' ? 0 : 1);
    }
    in->at++;
    return true;
}

static bool read_word(struct reading *in, struct buf *word)
{
    while (*in->at && !strchr(BLANKS SEPARATORS "<>", *in->at)) {
        if (substitutes(in->at) || strchr("()", *in->at))
            return false;
        char first = *in->at++;
        if (first == '\'') {
            const char *end = strchr(in->at, '\'');
            if (!end)
                return false;
            buf_add(word, in->at, (size_t)(end - in->at));
            in->at = end + 1;
        } else if (first == '"') {
            if (!read_double_quoted(in, word))
                return false;
        } else if (first == '\\' && *in->at) {
            buf_add(word, in->at, *in->at != '\n');
            in->at++;
        } else {
            in->expands |= strchr("$*?[{", first) || (first == '~' && word->len == 0);
            buf_add(word, &first, 1);
        }
    }
    return true;
}

static void skip_blanks(struct reading *in)
{
    while ((*in->at && strchr(BLANKS, *in->at)) || strncmp(in->at, "\\\n", 2) == 0)
        in->at += *in->at == '\\' ? 2 : 1;
}

/* Up to a separator. Assignments before the first word and redirections are passed over. */
static bool read_command(struct reading *in, json_t *argv)
{
    for (skip_blanks(in); *in->at && !strchr(SEPARATORS, *in->at); skip_blanks(in)) {
        if (*in->at == '#') {
            in->at = strchrnul(in->at, '\n');
            break;
        }
        const char *sign = in->at + strspn(in->at, "0123456789");
        size_t name = strspn(in->at, NAME);
        bool redirects = *sign == '<' || *sign == '>';
        bool assigns = json_array_size(argv) == 0 && name > 0 && in->at[name] == '=';
        if (strncmp(sign, "<<", 2) == 0)
            return false;
        if (redirects) {
            in->at = sign + 1 + (sign[1] && strchr(">&|", sign[1]));
            skip_blanks(in);
        }
        scoped_buf struct buf word = { 0 };
        if (!read_word(in, &word))
            return false;
        if (!redirects && !assigns)
            json_array_append_new(argv, json_string(word.data ?: ""));
    }
    return true;
}

static bool may_move(const json_t *argv)
{
    static const char *const movers[] = { "cd", "pushd", "popd", ".", "source", "eval" };
    for (size_t i = 0; i < ARRAY_LEN(movers); i++)
        if (strcmp(json_string_value(json_array_get(argv, 0)), movers[i]) == 0)
            return true;
    return false;
}

json_t *shell_commands(const char *line)
{
    json_t *commands = json_array();
    struct reading in = { line };
    while (*in.at && json_array_size(commands) < SHELL_MAX_COMMANDS) {
        scoped_json json_t *argv = json_array();
        in.expands = false;
        if (!read_command(&in, argv))
            break;
        in.at += strspn(in.at, SEPARATORS);
        if (json_array_size(argv) == 0)
            continue;
        json_array_append_new(
            commands, json_pack("{s:O, s:b}", "argv", argv, "exact", !in.expands && !in.moved));
        in.moved |= may_move(argv);
    }
    return commands;
}
