#include "cli/manual.h"

#include <fcntl.h>
#include <time.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "base/wire.h"
#include "cli/catalog.h"
#include "cli/data.h"
#include "cli/options.h"
#include "cli/report.h"

/* groff_char(7): written so, a hyphen and an apostrophe can be pasted into a shell. */
static void add_text(struct buf *out, struct cursor text)
{
    bool quoted = false;
    buf_add_text(out, "\\&"); /* or a leading dot would make it a request */
    for (uint8_t byte; cursor_u8(&text, &byte);) {
        if (byte == '`')
            buf_add_text(out, (quoted = !quoted) ? "\\fB" : "\\fR");
        else if (byte == '-' || byte == '\'' || byte == '\\')
            buf_add_text(out, byte == '-' ? "\\-" : byte == '\'' ? "\\(aq" : "\\e");
        else
            buf_add(out, &byte, 1);
    }
}

static void add_line(struct buf *out, const char *before, const char *text)
{
    buf_add_text(out, before);
    add_text(out, cursor_of(text));
    buf_add_text(out, "\n");
}

static char *page_name(const struct command *command)
{
    char *name = xasprintf("cordon-%s", command->name);
    for (char *space; (space = strchr(name, ' '));)
        *space = '-';
    return name;
}

static void add_head(struct buf *out, const char *page, const char *summary)
{
    /* The variable is how a build is made reproducible. */
    uint64_t seconds;
    if (!text_to_number(getenv("SOURCE_DATE_EPOCH") ?: "", UINT32_MAX, &seconds))
        seconds = (uint64_t)time(NULL);
    char date[sizeof "2000-01-01"];
    strftime(date, sizeof date, "%F", gmtime_r(&(time_t){ (time_t)seconds }, &(struct tm){ 0 }));
    buf_printf(out, ".TH %s 1 %s \"Cordon " CORDON_VERSION "\" \"Cordon Manual\"\n", page, date);
    buf_printf(out, ".nh\n.ad l\n.SH NAME\n%s \\- ", page);
    add_line(out, "", summary);
}

static void add_option(struct buf *out, const struct option *option)
{
    buf_add_text(out, ".TP\n");
    if (option->letter)
        buf_printf(out, "\\fB\\-%c\\fR, ", option->letter);
    scoped_free char *flag = xasprintf("`--%s`", option->name);
    add_text(out, cursor_of(flag));
    if (option->value) {
        buf_add_text(out, " \\fI");
        add_text(out, cursor_of(option->value));
        buf_add_text(out, "\\fR");
    }
    add_line(out, "\n", option->help);
    buf_add_text(out, option->kind == REPEATED ? "(repeatable)\n" : "");
}

static void add_page(struct buf *out, const char *page, const struct command *command)
{
    scoped_buf struct buf examples = { 0 };
    scoped_free char *usage =
        xasprintf("`cordon %s` [OPTION]... %s", command->name, command->syntax.operands);
    scoped_free char *summary = xasprintf("%s.", command->summary);
    add_head(out, page, command->summary);
    buf_add_text(out, ".SH SYNOPSIS\n");
    add_text(out, cursor_trimmed(cursor_of(usage)));
    add_line(out, "\n.SH DESCRIPTION\n", summary);
    for (struct cursor about = cursor_of(command->about ?: ""), line; cursor_line(&about, &line);) {
        struct buf *part = cursor_take(&line, "$ ") ? &examples : out;
        buf_add_text(part, part == out ? ".PP\n" : "");
        add_text(part, line);
        buf_add_text(part, "\n");
    }
    buf_add_text(out, ".SH OPTIONS\n");
    options_foreach (option, command->syntax.options)
        add_option(out, option);
    if (examples.len > 0)
        buf_printf(out, ".SH EXAMPLES\n.EX\n%s.EE\n", examples.data);
    buf_add_text(out, ".SH SEE ALSO\n.BR cordon (1)\n");
}

static void add_overview(struct buf *out)
{
    add_head(out, "cordon", "run an AI agent, or any command, in a sandbox");
    add_line(out, ".SH SYNOPSIS\n", "`cordon` COMMAND [OPTION]...");
    add_line(out, ".SH DESCRIPTION\n", CORDON_SUMMARY);
    add_line(out, "", "Each command has a page of its own, such as `cordon-policy-check`(1).");
    buf_add_text(out, ".SH COMMANDS\n");
    for (const struct command *command = catalog; command->name; command++) {
        add_line(out, ".TP\n.B ", command->name);
        add_line(out, "", command->summary);
    }
    buf_add_text(out, builtin_find(cli_data, "cordon.1")->text);
}

static bool write_page(const char *directory, const struct command *command, struct error *err)
{
    scoped_free char *page = command ? page_name(command) : xstrdup("cordon");
    scoped_free char *path = xasprintf("%s/%s.1", directory, page);
    scoped_buf struct buf text = { 0 };
    if (command)
        add_page(&text, page, command);
    else
        add_overview(&text);
    if (file_write(AT_FDCWD, path, 0644, text.data, text.len))
        return true;
    error_set_errno(err, "output_failed", "cannot write %s", path);
    return fail_hint(err, "name a directory that you can write to");
}

int manual_write(const char *directory)
{
    struct error err;
    bool written = write_page(directory, NULL, &err);
    for (const struct command *command = catalog; written && command->name; command++)
        written = write_page(directory, command, &err);
    return written ? 0 : report_error(&err, false);
}
