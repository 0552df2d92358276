#include "policy/command.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define BLANKS " \t\r\n"
#define OPERATORS "|&;<>`"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    MAX_CLUSTER = 3, /* -rf is two options, but -delete is one */
};

/* Words are kept as fnmatch(3) reads them, with `*` as the only wildcard. */
struct command_pattern {
    char **words; /* ending with NULL; their bytes follow in the same allocation */
    char *program, *text;
};

/* Reading */

static bool invalid(struct error *err, const char *problem, const char *hint)
{
    error_set(err, "policy_invalid", "this command %s", problem);
    return fail_hint(err, "%s", hint);
}

static void add_literal(struct buf *word, char byte)
{
    if (strchr("*?[\\", byte))
        buf_add_text(word, "\\");
    buf_add(word, &byte, 1);
}

static char *without_escapes(const char *word)
{
    char *plain = xstrdup(word), *end = plain;
    for (; *word; word++)
        *end++ = *word == '\\' ? *++word : *word;
    *end = '\0';
    return plain;
}

static bool read_word(const char **text, struct buf *word, struct error *err)
{
    char quote = 0;
    bool after_star = false;
    const char *at = *text;
    for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
        bool star = !quote && *at == '*';
        if (*at == quote || (!quote && strchr("'\"", *at))) {
            quote = quote ? '\0' : *at;
            continue;
        }
        if (!quote && strchr(OPERATORS, *at))
            return invalid(err, "has a shell's operator in it",
                           "a rule sees one program at a time: write one for each, or put the "
                           "character in quotes");
        if (*at == '\\' && quote != '\'' && !*++at)
            return invalid(err, "ends with a backslash", "write \\\\ for a backslash itself");
        if (!star)
            add_literal(word, *at);
        else if (!after_star)
            buf_add_text(word, "*");
        after_star = star;
    }
    *text = at;
    return !quote || invalid(err, "has a quote that is not closed", "close it, or write \\ first");
}

static bool read_words(const char *text, struct strv *words, struct error *err)
{
    for (scoped_buf struct buf word = { 0 }; *(text += strspn(text, BLANKS)); word.len = 0) {
        if (!read_word(&text, &word, err))
            return false;
        strv_add(words, word.len > 0 ? word.data : "");
    }
    return (words->len > 0 && words->items[0][0]) ||
           invalid(err, "names no program", "write it like \"git push *\"");
}

bool command_split(const char *text, struct strv *words, struct error *err)
{
    scoped_strv struct strv escaped = { 0 };
    if (!read_words(text, &escaped, err))
        return false;
    strv_foreach (word, &escaped)
        strv_add_owned(words, without_escapes(word));
    return true;
}

static char *spell(const struct strv *words)
{
    struct buf text = { 0 };
    strv_foreach (word, words) {
        buf_add_text(&text, text.len > 0 ? " " : "");
        buf_add_text(&text, *word ? "" : "''");
        for (const char *at = word; *at; at++) {
            bool escaped = *at == '\\';
            at += escaped;
            if (escaped ? strchr("*\\", *at) : strchr(BLANKS OPERATORS "'\"", *at))
                buf_add_text(&text, "\\");
            buf_add(&text, at, 1);
        }
    }
    return buf_take(&text);
}

static char **pack(const struct strv *words)
{
    size_t size = (words->len + 1) * sizeof(char *);
    strv_foreach (word, words)
        size += strlen(word) + 1;
    char **packed = xcalloc(size, 1), *next = (char *)(packed + words->len + 1);
    for (size_t i = 0; i < words->len; i++)
        next = stpcpy(packed[i] = next, words->items[i]) + 1;
    return packed;
}

struct command_pattern *command_pattern_parse(const char *text, struct error *err)
{
    scoped_strv struct strv words = { 0 };
    if (!read_words(text, &words, err))
        return NULL;
    scoped_free char *spelt = spell(&words);
    if (strlen(spelt) > COMMAND_MAX_PATTERN || words.len > COMMAND_MAX_WORDS) {
        error_set(err, "policy_invalid", "this command has more than %d bytes or %d words",
                  COMMAND_MAX_PATTERN, COMMAND_MAX_WORDS);
        error_set_hint(err, "write its first words, and then *");
        return NULL;
    }
    struct command_pattern *pattern = xnew(struct command_pattern);
    *pattern =
        (struct command_pattern){ pack(&words), without_escapes(words.items[0]), xstrdup(spelt) };
    return pattern;
}

void command_pattern_free(struct command_pattern *pattern)
{
    if (!pattern)
        return;
    free(pattern->words);
    free(pattern->program);
    free(pattern->text);
    free(pattern);
}

const char *command_pattern_text(const struct command_pattern *pattern)
{
    return pattern->text;
}

const char *command_pattern_program(const struct command_pattern *pattern)
{
    return pattern->program;
}

/* Matching */

struct arguments {
    const char *implied; /* comes before the others, or NULL: `push`, for git-push */
    char *const *items;
    size_t count;
};

static const char *argument_at(const struct arguments *args, size_t i)
{
    if (args->implied && i-- == 0)
        return args->implied;
    return i < args->count ? args->items[i] : NULL;
}

static bool word_matches(const char *word, const char *text)
{
    return fnmatch(word, text, 0) == 0;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

static bool is_cluster(const char *word)
{
    return is_option(word) && !word[1 + strspn(word + 1, LETTERS)];
}

static bool has_letter(const struct arguments *args, char letter)
{
    for (size_t i = 0; i < args->count; i++)
        if (is_cluster(args->items[i]) && strchr(args->items[i], letter))
            return true;
    return false;
}

static bool has_option(const struct arguments *args, const char *word)
{
    scoped_free char *with_value = xasprintf("%s=*", word);
    for (size_t i = 0; i < args->count; i++)
        if (word_matches(word, args->items[i]) || word_matches(with_value, args->items[i]))
            return true;
    if (!is_cluster(word) || strlen(word + 1) > MAX_CLUSTER)
        return false;
    while (*++word)
        if (!has_letter(args, *word))
            return false;
    return true;
}

/* A set of places in the words: bit i says that the arguments so far can have used up i of them. */
static uint64_t pass_stars(uint64_t places, uint64_t stars)
{
    for (uint64_t before = 0; before != places;) {
        before = places;
        places |= (places & stars) << 1;
    }
    return places;
}

/* Nothing tells which options take a value, so with `skip_options` any of them may have one. */
static bool sequence_matches(const char *const *words, size_t count, const struct arguments *args,
                             bool skip_options)
{
    uint64_t stars = 0, before_value = 0;
    for (size_t i = 0; i < count; i++)
        stars |= (uint64_t)(strcmp(words[i], "*") == 0) << i;
    uint64_t places = pass_stars(1, stars);
    const char *argument;
    for (size_t at = 0; places && (argument = argument_at(args, at)); at++) {
        uint64_t next = (places & stars) | before_value;
        for (size_t i = 0; i < count; i++)
            if ((places & ~stars) >> i & 1 && word_matches(words[i], argument))
                next |= UINT64_C(2) << i;
        bool skipped = skip_options && (is_option(argument) || argument[0] == '+');
        before_value = skipped && !strchr(argument, '=') ? places : 0;
        places = pass_stars(next | (skipped ? places : 0), stars);
    }
    return places >> count & 1;
}

static bool arguments_match(const struct command_pattern *pattern, const struct arguments *args,
                            enum command_match how)
{
    const char *in_order[COMMAND_MAX_WORDS];
    size_t count = 0;
    for (char **word = pattern->words + 1; *word; word++) {
        if (how == COMMAND_EXACTLY || !is_option(*word))
            in_order[count++] = *word;
        else if (!has_option(args, *word))
            return false;
    }
    return sequence_matches(in_order, count, args, how == COMMAND_LOOSELY);
}

/* A word that is not absolute names the path's last components. */
static bool names_program(const struct command_pattern *pattern, const char *path)
{
    const char *word = pattern->words[0];
    if (strcmp(pattern->program, path) == 0)
        return true;
    if (!strchr(word, '/'))
        return word_matches(word, path_name(path));
    if (word[0] == '/')
        return word_matches(word, path);
    scoped_free char *anywhere = xasprintf("*/%s", text_after(word, "./") ?: word);
    return word_matches(anywhere, path);
}

static struct arguments arguments_from(const struct strv *argv, size_t first)
{
    if (first >= argv->len)
        return (struct arguments){ 0 };
    return (struct arguments){ NULL, argv->items + first, argv->len - first };
}

static bool matches_as(const struct command_pattern *pattern, const char *name,
                       struct arguments args)
{
    if (names_program(pattern, name) && (arguments_match(pattern, &args, COMMAND_EXACTLY) ||
                                         arguments_match(pattern, &args, COMMAND_LOOSELY)))
        return true;
    /* git-push is `git push`. That holds only where the rule itself names the second word. */
    const char *rest = text_after(path_name(name), path_name(pattern->program));
    const char *second = pattern->words[1];
    if (!rest || *rest != '-' || !second || !isalnum((unsigned char)*second))
        return false;
    args.implied = rest + 1;
    return arguments_match(pattern, &args, COMMAND_LOOSELY);
}

bool command_pattern_matches(const struct command_pattern *pattern, const struct command *command,
                             enum command_match how)
{
    const struct strv *argv = command->argv;
    struct arguments args = arguments_from(argv, 1);
    if (how == COMMAND_EXACTLY)
        return names_program(pattern, command->program) && arguments_match(pattern, &args, how);
    if (matches_as(pattern, command->program, args) ||
        (argv->len > 0 && matches_as(pattern, argv->items[0], args)))
        return true;
    for (size_t i = 0; i < command->alias_count; i++)
        if (matches_as(pattern, command->aliases[i].name,
                       arguments_from(argv, command->aliases[i].first)))
            return true;
    return false;
}

static bool may_name(const char *name, const char *program)
{
    const char *rest = text_after(path_name(name), path_name(program));
    return rest && (*rest == '\0' || *rest == '-');
}

bool command_may_be(const struct command *command, const char *program)
{
    bool may = strchr(program, '*') || may_name(command->program, program) ||
               (command->argv->len > 0 && may_name(command->argv->items[0], program));
    for (size_t i = 0; i < command->alias_count && !may; i++)
        may = may_name(command->aliases[i].name, program);
    return may;
}
