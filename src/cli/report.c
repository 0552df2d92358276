#include "cli/report.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/tty/progress.h"
#include "base/wire.h"

enum {
    SUMMARY_REFUSALS = 8,
};

static void add_escaped(struct buf *out, const char *text)
{
    text_escape(out, text, strlen(text));
}

static void say(const struct buf *text)
{
    progress_erase();
    if (!file_write_fd(STDERR_FILENO, text->data, text->len))
        return; /* there is nowhere left to complain */
}

static void add_speaker(struct buf *out, enum tone tone)
{
    struct look look = look_of(STDERR_FILENO);
    look_paint(&look, out, tone, cursor_of("cordon:"));
    buf_add_text(out, " ");
}

static void say_error(const json_t *error)
{
    struct look look = look_of(STDERR_FILENO);
    scoped_buf struct buf text = { 0 }, message = { 0 };
    const char *file = json_get_string(error, "file");
    json_int_t line = json_get_integer(error, "line");
    if (file && line > 0)
        buf_printf(&message, "%s:%lld:%lld: ", file, line, json_get_integer(error, "column"));
    else if (file)
        buf_printf(&message, "%s: ", file);
    buf_printf(&message, "%s [", json_get_string(error, "message"));
    add_escaped(&message, json_get_string(error, "code"));
    buf_add_text(&message, "]");
    add_speaker(&text, TONE_BAD);
    look_wrap(&look, &text, strlen("cordon: "), buf_view(&message));
    buf_add_text(&text, "  hint: ");
    look_wrap(&look, &text, strlen("  hint: "), cursor_of(json_get_string(error, "hint")));
    say(&text);
}

int report_error(const struct error *err, bool json)
{
    scoped_json json_t *error = json_from_error(err); /* escapes the texts */
    scoped_json json_t *wrapped = json_pack("{s:O}", "error", error);
    if (json)
        report_json(wrapped);
    else
        say_error(error);
    return EXIT_CORDON;
}

void report_notice(const char *text)
{
    scoped_buf struct buf line = { 0 };
    buf_add_text(&line, "cordon: ");
    add_escaped(&line, text);
    buf_add_text(&line, "\n");
    say(&line);
}

void report_notices(const json_t *notices)
{
    for (size_t i = 0; i < json_array_size(notices); i++)
        report_notice(json_string_value(json_array_get(notices, i)) ?: "");
}

void report_add_value(struct buf *out, const json_t *value)
{
    scoped_buf struct buf text = { 0 };
    if (!value || json_is_null(value))
        buf_add_text(&text, "-");
    else if (json_is_string(value))
        buf_add_text(&text, json_string_value(value));
    else
        json_write(&text, value);
    text_escape(out, text.data, text.len);
}

static void add_member(struct buf *out, const char *before, const json_t *object, const char *key)
{
    buf_add_text(out, before);
    report_add_value(out, json_object_get(object, key));
}

static void add_refusal(struct buf *out, const json_t *refusal)
{
    add_speaker(out, TONE_WARY);
    add_member(out, "refused ", refusal, "subject");
    if (json_get_integer(refusal, "count") > 1)
        buf_printf(out, " %lld times", json_get_integer(refusal, "count"));
    add_member(out, ": ", refusal, "reason");
    add_member(out, " (rule ", refusal, "rule");
    if (json_get_string(refusal, "layer"))
        add_member(out, ", layer ", refusal, "layer");
    add_member(out, ", revision ", refusal, "revision");
    buf_add_text(out, ")");
    if (json_get_string(refusal, "remedy"))
        add_member(out, "\n  to allow it: ", refusal, "remedy");
    buf_add_text(out, "\n");
}

void report_drop_refusals_before(json_t *refusals, int64_t time)
{
    for (size_t i = json_array_size(refusals); i > 0; i--)
        if (json_get_integer(json_array_get(refusals, i - 1), "time") < time)
            json_array_remove(refusals, i - 1);
}

void report_refusals(const json_t *refusals, const char *sandbox)
{
    scoped_buf struct buf text = { 0 };
    size_t count = json_array_size(refusals);
    for (size_t i = 0; i < count && i < SUMMARY_REFUSALS; i++)
        add_refusal(&text, json_array_get(refusals, i));
    if (count > SUMMARY_REFUSALS) {
        buf_printf(&text, "cordon: and %zu more; see `cordon audit ", count - SUMMARY_REFUSALS);
        add_escaped(&text, sandbox ?: "NAME");
        buf_add_text(&text, "`\n");
    }
    say(&text);
}

void report_text(struct cursor text)
{
    progress_erase();
    if (file_write_fd(STDOUT_FILENO, text.data, text.len))
        return;
    struct error err;
    error_set_errno(&err, "output_failed", "cannot write to standard output");
    error_set_hint(&err, "check where it is redirected to");
    scoped_json json_t *error = json_from_error(&err);
    say_error(error);
    exit(EXIT_CORDON);
}

/* JSON lets a string hold DEL, C1 controls and direction overrides as they are. text_escape spells
 * all but the first as JSON does, so the meaning is kept and a terminal is not steered. */
void report_json_lines(struct cursor text)
{
    scoped_buf struct buf out = { 0 };
    for (struct cursor line; cursor_until(&text, '\n', &line);) {
        for (struct cursor run; cursor_until(&line, '\x7f', &run);) {
            text_escape(&out, run.data, run.len);
            buf_add_text(&out, "\\u007f");
        }
        text_escape(&out, line.data, line.len);
        buf_add_text(&out, "\n");
    }
    report_text(buf_view(&out));
}

static void report_dump(const json_t *value, size_t flags)
{
    scoped_free char *dump = json_dumps(value, flags);
    scoped_buf struct buf text = { 0 };
    buf_printf(&text, "%s\n", dump ?: "null");
    report_json_lines(buf_view(&text));
}

void report_json(const json_t *value)
{
    report_dump(value, JSON_COMPACT);
}

void report_json_indented(const json_t *value)
{
    report_dump(value, JSON_INDENT(2));
}

void report_add_list(struct buf *out, const json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        buf_add_text(out, i > 0 ? ", " : "");
        report_add_value(out, json_array_get(values, i));
    }
}

enum tone report_tone(const char *state)
{
    static const char *const words[][8] = {
        [TONE_FAINT] = { "stopped", "skipped", "expired" },
        [TONE_GOOD] = { "running", "ready", "enabled", "ok", "contained", "allow", "approved" },
        [TONE_WARY] = { "held", "absent", "not_admitted", "changed", "disabled", "ask", "pending" },
        [TONE_BAD] = { "failed", "escaped", "error", "unavailable", "deny", "rejected" },
    };
    struct cursor first = { state, strcspn(state, " ,:") };
    for (enum tone tone = TONE_FAINT; tone <= TONE_BAD; tone++)
        for (const char *const *word = words[tone]; *word; word++)
            if (cursor_is(first, *word))
                return tone;
    return TONE_PLAIN;
}

void report_add_state(const struct look *look, struct buf *out, const char *state, size_t width)
{
    size_t used = look_width(cursor_of(state));
    look_paint(look, out, report_tone(state), cursor_of(state));
    buf_printf(out, "%*s", (int)(used < width ? width - used : 0), "");
}
