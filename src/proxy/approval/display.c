/* An approval as a person reads it. All of it may be the workload's text. */
#include <string.h>

#include "base/text.h"
#include "proxy/approval/subject.h"

static const char *const kind_names[ASK_KINDS] = {
    [ASK_NETWORK] = "network", [ASK_COMMAND] = "command",   [ASK_TOOL] = "tool",
    [ASK_PATCH] = "patch",     [ASK_QUESTION] = "question",
};

const char *ask_kind_name(enum ask_kind kind)
{
    return kind_names[kind];
}

enum ask_kind ask_kind_of(const json_t *object)
{
    const char *name = json_get_string(object, "kind") ?: "";
    enum ask_kind kind = 0;
    while (kind < ASK_KINDS && strcmp(kind_names[kind], name) != 0)
        kind++;
    return kind;
}

bool approval_is(const json_t *approval, const char *state)
{
    return json_member_is(approval, "state", state);
}

void approval_fail_settled(const json_t *approval, struct error *err)
{
    error_set(err, "approval_settled", "approval %s is no longer pending: it is %s",
              json_get_string(approval, "id"), json_get_string(approval, "state"));
    error_set_hint(err, "`cordon approvals` lists what is pending now");
}

/* Characters that take no room, in which a second text could hide. */
static bool is_invisible(uint32_t point)
{
    return point == 0xad || (point >= 0x200b && point <= 0x200d) ||
           (point >= 0x2060 && point <= 0x2064) || point == 0xfeff ||
           (point >= 0xe0000 && point <= 0xe0fff);
}

/* A backslash goes before each of `marked`, so that no escape is mistaken for its spelling. */
static void add_text(struct buf *out, struct cursor text, const char *marked)
{
    while (text.len > 0) {
        uint32_t point = 0;
        size_t size = text_utf8_char(text.data, text.len, &point) ?: 1;
        if (strchr(marked, text.data[0]))
            buf_add_text(out, "\\");
        if (is_invisible(point))
            buf_printf(out, "\\u{%x}", point);
        else
            text_escape(out, text.data, size);
        text = (struct cursor){ text.data + size, text.len - size };
    }
}

static void add_prose(struct buf *out, const json_t *value)
{
    add_text(out, json_view(value), "\\");
}

static void add_word(struct buf *out, const json_t *value)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "_-+=/.,:@%";
    scoped_free char *bytes = json_to_bytes(value);
    const char *word = bytes ?: "";
    const char *quote = word[0] && !word[strspn(word, plain)] ? "" : "\"";
    buf_add_text(out, quote);
    add_text(out, cursor_of(word), "\\\"");
    buf_add_text(out, quote);
}

static void add_words(struct buf *out, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        buf_add_text(out, i > 0 ? " " : "");
        add_word(out, json_array_get(words, i));
    }
}

static void add_json(struct buf *out, const json_t *value)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, value);
    add_text(out, buf_view(&text), "");
}

char *approval_summary(const json_t *approval)
{
    const json_t *subject = json_object_get(approval, "subject");
    struct buf out = { 0 };
    switch (ask_kind_of(approval)) {
    case ASK_NETWORK: {
        bool bracket = strchr(json_get_string(subject, "host") ?: "", ':');
        buf_add_text(&out, bracket ? "[" : "");
        add_word(&out, json_object_get(subject, "host"));
        buf_printf(&out, "%s:%lld", bracket ? "]" : "", json_get_integer(subject, "port"));
        break;
    }
    case ASK_COMMAND:
        add_words(&out, json_object_get(subject, "argv"));
        add_prose(&out, json_object_get(subject, "line"));
        break;
    case ASK_TOOL:
    case ASK_PATCH:
        add_word(&out, json_object_get(subject, "tool"));
        break;
    default:
        add_prose(&out, json_object_get(subject, "question"));
    }
    return buf_take(&out);
}

static void add_line(json_t *lines, const char *label, const json_t *value,
                     void (*add)(struct buf *out, const json_t *value))
{
    if (!value)
        return;
    scoped_buf struct buf line = { 0 };
    buf_add_text(&line, label);
    add(&line, value);
    json_array_append_new(lines, json_string(line.data));
}

static void add_patch(json_t *lines, const json_t *patch)
{
    struct cursor text = json_view(patch);
    for (struct cursor row; cursor_line(&text, &row);) {
        scoped_buf struct buf line = { 0 };
        buf_add_text(&line, "| ");
        add_text(&line, row, "\\");
        json_array_append_new(lines, json_string(line.data));
    }
}

static void add_flags(json_t *lines, const json_t *flags)
{
    for (size_t i = 0; i < json_array_size(flags); i++) {
        const json_t *flag = json_array_get(flags, i);
        scoped_buf struct buf label = { 0 };
        buf_add_text(&label, json_get_bool(flag, "escalated") ? "escalated by " : "flagged by ");
        add_prose(&label, json_object_get(flag, "by"));
        buf_add_text(&label, ": ");
        add_line(lines, label.data, json_object_get(flag, "reason"), add_prose);
    }
}

json_t *approval_detail(const json_t *approval)
{
    const json_t *subject = json_object_get(approval, "subject");
    json_t *lines = json_array();
    enum ask_kind kind = ask_kind_of(approval);
    if (kind != ASK_COMMAND) {
        add_line(lines, "runs: ", json_object_get(subject, "argv"), add_words);
        add_line(lines, "runs: ", json_object_get(subject, "line"), add_prose);
    }
    add_line(lines, "program: ", json_object_get(subject, "program"), add_word);
    add_line(lines, "in: ", json_object_get(subject, "workdir"), add_word);
    if (kind != ASK_TOOL && kind != ASK_PATCH)
        add_line(lines, "tool: ", json_object_get(subject, "tool"), add_word);
    add_line(lines, "fetches: ", json_object_get(subject, "url"), add_prose);
    add_line(lines, "writes: ", json_object_get(subject, "writes"), add_words);
    add_line(lines, "input: ", json_object_get(subject, "input"), add_json);
    add_line(lines, "options: ", json_object_get(subject, "options"), add_words);
    add_patch(lines, json_object_get(subject, "patch"));
    add_line(lines, "asked by: ", json_object_get(approval, "program"), add_word);
    add_line(lines, "proposed by: ", json_object_get(approval, "proposers"), add_words);
    add_line(lines, "rule: ", json_object_get(approval, "rule"), add_word);
    add_line(lines, "its reason: ", json_object_get(approval, "reason"), add_prose);
    if (json_get_bool(subject, "prompt"))
        json_array_append_new(lines, json_string("this is the agent's own prompt"));
    else if (kind == ASK_TOOL)
        add_line(lines, "approved for more than once, it allows every call of: ",
                 json_object_get(subject, "tool"), add_word);
    add_flags(lines, json_object_get(approval, "flags"));
    return lines;
}
