#include "inbound/sse.h"

#include "base/text.h"

void sse_free(struct sse *stream)
{
    buf_free(&stream->held);
}

static size_t line_len(struct cursor text)
{
    size_t len = 0;
    while (len < text.len && text.data[len] != '\n' && text.data[len] != '\r')
        len++;
    return len;
}

struct field {
    struct cursor line, name, value;
};

/* False at the empty line that ends the event. */
static bool next_field(struct cursor *event, struct field *ret)
{
    if (!cursor_slice(event, line_len(*event), &ret->line) || cursor_empty(&ret->line))
        return false;
    cursor_take(event, "\r");
    cursor_take(event, "\n");
    ret->value = ret->line;
    if (!cursor_until(&ret->value, ':', &ret->name)) {
        ret->name = ret->line;
        ret->value.len = 0;
    }
    cursor_take(&ret->value, " ");
    return true;
}

static void write_line(struct buf *out, const char *start, struct cursor rest)
{
    buf_add_text(out, start);
    buf_add(out, rest.data, rest.len);
    buf_add_text(out, "\n");
}

/* All of the new data stands where the old began. */
static void write_changed(struct cursor event, struct cursor data, struct buf *out)
{
    for (struct field field; next_field(&event, &field);) {
        if (!cursor_is(field.name, "data"))
            write_line(out, "", field.line);
        for (struct cursor line; cursor_is(field.name, "data") && cursor_line(&data, &line);)
            write_line(out, "data: ", line);
    }
    buf_add(out, event.data, event.len); /* the empty line, whose CR may yet get its LF */
}

static bool pass_event(struct sse *stream, struct buf *out, struct error *err)
{
    scoped_buf struct buf data = { 0 }, changed = { 0 };
    struct cursor event = buf_view(&stream->held), rest = event, type = { 0 };
    for (struct field field; next_field(&rest, &field);) {
        if (cursor_is(field.name, "event"))
            type = field.value;
        if (cursor_is(field.name, "data")) {
            buf_add(&data, field.value.data, field.value.len);
            buf_add_text(&data, "\n");
        }
    }
    if (data.len > 1 && !stream->edit(stream->owner, type,
                                      (struct cursor){ data.data, data.len - 1 }, &changed, err))
        return false;
    if (changed.len > 0)
        write_changed(event, buf_view(&changed), out);
    else
        buf_add(out, event.data, event.len);
    return true;
}

/* What is held ends in a CR or an LF. A comment between events keeps the connection alive. */
static bool end_line(struct sse *stream, struct buf *out, struct error *err)
{
    struct buf *held = &stream->held;
    if (!stream->begun && text_after(held->data, UTF8_BOM)) {
        buf_add_text(out, UTF8_BOM);
        buf_consume(held, strlen(UTF8_BOM));
    }
    stream->begun = true;
    stream->after_cr = held->data[held->len - 1] == '\r';
    if (held->len == stream->line + 1 || held->data[0] == ':') {
        if (!pass_event(stream, out, err))
            return false;
        buf_free(held);
    }
    stream->line = held->len;
    return true;
}

bool sse_feed(struct sse *stream, struct cursor in, struct buf *out, struct error *err)
{
    while (!cursor_empty(&in)) {
        if (stream->after_cr && cursor_take(&in, "\n")) {
            buf_add_text(stream->held.len > 0 ? &stream->held : out, "\n");
            stream->line = stream->held.len;
        }
        stream->after_cr = false;
        size_t len = line_len(in);
        bool ends = len < in.len;
        struct cursor part;
        if (!cursor_slice(&in, len + ends, &part) || stream->held.len + part.len > stream->limit) {
            error_set(err, "reply_unreadable", "an event of the service is longer than %zu bytes",
                      stream->limit);
            return fail_hint(err, "Have the server send less at once.");
        }
        buf_add(&stream->held, part.data, part.len);
        if (ends && !end_line(stream, out, err))
            return false;
    }
    return true;
}
