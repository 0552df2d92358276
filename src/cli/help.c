#include "cli/help.h"

#include "base/alloc.h"
#include "base/wire.h"
#include "cli/guess.h"
#include "cli/options.h"
#include "cli/report.h"
#include "compiler/builtin.h"

enum {
    COMMAND_WIDTH = 20,
    OPTION_WIDTH = 33,
    LEAST_ROOM = 30, /* for a description beside its term; with less it goes underneath */
    UNDERNEATH = 8,
    PROSE_WIDTH = 100,
};

static void add_entry(const struct look *look, struct buf *out, size_t width, const char *term,
                      const char *description)
{
    bool beside = look->columns >= width + LEAST_ROOM;
    look_paint(look, out, TONE_STRONG, cursor_of(term));
    if (beside)
        buf_printf(out, "%*s", (int)(strlen(term) < width ? width - strlen(term) : 1), "");
    else
        buf_printf(out, "\n%*s", UNDERNEATH, "");
    look_wrap(look, out, beside ? width : UNDERNEATH, cursor_of(description));
}

static void add_paragraph(struct look look, struct buf *out, struct cursor text)
{
    look.columns = look.columns < PROSE_WIDTH ? look.columns : PROSE_WIDTH;
    look_wrap(&look, out, 0, text);
    buf_add_text(out, "\n");
}

static void add_usage(const struct look *look, struct buf *out, const char *words,
                      const char *operands)
{
    scoped_free char *usage = xasprintf("cordon %s [OPTION]... %s", words, operands);
    buf_add_text(out, "Usage: ");
    look_wrap(look, out, strlen("Usage: "), cursor_trimmed(cursor_of(usage)));
    buf_add_text(out, "\n");
}

int help_list(const char *group)
{
    struct look look = look_of(STDOUT_FILENO);
    scoped_buf struct buf text = { 0 };
    scoped_free char *words = xasprintf("%s%sCOMMAND", group ?: "", group ? " " : "");
    add_paragraph(look, &text, cursor_of(CORDON_SUMMARY));
    add_usage(&look, &text, words, "");
    for (const struct command *command = catalog; command->name; command++) {
        scoped_free char *term = xasprintf("  %s", command->name);
        if (!group || catalog_name_within(command, group))
            add_entry(&look, &text, COMMAND_WIDTH, term, command->summary);
    }
    buf_add_text(&text, "\n");
    look_wrap(&look, &text, 0,
              cursor_of("`cordon COMMAND --help` lists its options. `cordon --version` prints the "
                        "version."));
    report_text(buf_view(&text));
    return 0;
}

static void add_option(const struct look *look, struct buf *out, const struct option *option)
{
    const char letter[] = { '-', option->letter, ',', '\0' };
    scoped_free char *term = xasprintf("  %3s --%s%s%s", option->letter ? letter : "", option->name,
                                       option->value ? " " : "", option->value ?: "");
    scoped_free char *help =
        xasprintf("%s%s", option->help, option->kind == REPEATED ? " (repeatable)" : "");
    add_entry(look, out, OPTION_WIDTH, term, help);
}

int help_describe(const struct command *command)
{
    struct look look = look_of(STDOUT_FILENO);
    scoped_buf struct buf text = { 0 }, examples = { 0 };
    scoped_free char *summary = xasprintf("%s.", command->summary);
    add_paragraph(look, &text, cursor_of(summary));
    add_usage(&look, &text, command->name, command->syntax.operands);
    for (struct cursor about = cursor_of(command->about ?: ""), line; cursor_line(&about, &line);) {
        if (cursor_take(&line, "$ "))
            buf_printf(&examples, "  %.*s\n", (int)line.len, line.data);
        else
            add_paragraph(look, &text, line);
    }
    options_foreach (option, command->syntax.options)
        add_option(&look, &text, option);
    if (examples.len > 0)
        buf_printf(&text, "\nFor example:\n%s", examples.data);
    report_text(buf_view(&text));
    return 0;
}

/* What other tools call it. */
static const char *usual_word(const char *group, const char *typed)
{
    static const char synonyms[][3][sizeof "--version"] = {
        /* typed, alone, in a group */
        { "ls", "ps", "list" },   { "list", "ps" },           { "remove", "rm", "rm" },
        { "delete", "rm", "rm" }, { "kill", "stop" },         { "create", "run", "add" },
        { "shell", "exec" },      { "copy", "cp" },           { "deny", "reject" },
        { "status", "ps" },       { "version", "--version" }, { "validate", "", "check" },
    };
    for (size_t i = 0; i < ARRAY_LEN(synonyms); i++)
        if (strcmp(typed, synonyms[i][0]) == 0 && synonyms[i][group ? 2 : 1][0])
            return synonyms[i][group ? 2 : 1];
    return typed;
}

/* The words after `cordon`, or NULL. */
static char *meant_command(const char *group, const char *typed)
{
    struct guess guess = { usual_word(group, typed) };
    scoped_strv struct strv candidates = { 0 };
    const struct command *grouped = NULL; /* one that was typed without its group */
    for (const struct command *command = catalog; command->name; command++) {
        const char *space = strchrnul(command->name, ' ');
        if (!group)
            strv_add_owned(&candidates, xstrndup(command->name, (size_t)(space - command->name)));
        else if (catalog_name_within(command, group))
            strv_add(&candidates, space + 1);
        if (!group && !grouped && space[0] && strcmp(space + 1, guess.typed) == 0)
            grouped = command;
    }
    if (!group)
        strv_add(&candidates, "--version");
    strv_foreach (candidate, &candidates)
        guess_consider(&guess, candidate);
    if (grouped)
        return xstrdup(grouped->name);
    if (!group && builtin_find(builtin_agents, typed))
        return xasprintf("run -- %s", typed);
    return guess.best ? xasprintf("%s%s%s", group ?: "", group ? " " : "", guess.best) : NULL;
}

void help_no_such_command(const char *group, const char *typed, struct error *ret)
{
    if (typed && typed[0] != '-')
        error_set(ret, "usage", "unknown command '%s'", typed);
    else
        error_set(ret, "usage", "a command must come %s%s", group ? "after " : "first",
                  group ?: "");
    scoped_free char *meant = typed ? meant_command(group, typed) : NULL;
    if (meant)
        error_set_hint(ret, "did you mean `cordon %s`?", meant);
    else
        error_set_hint(ret, "`cordon %s%s--help` lists the commands", group ?: "",
                       group ? " " : "");
}
