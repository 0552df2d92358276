#include "cli/fields.h"

#include "cli/call.h"
#include "cli/report.h"

enum {
    LABEL_WIDTH = 13,
};

static bool is_empty(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value)) ||
           (json_is_string(value) && !json_string_length(value));
}

static void add_field(const struct look *look, struct buf *out, const struct field *field,
                      const json_t *value)
{
    scoped_buf struct buf text = { 0 };
    field->add(&text, value);
    struct cursor lines = buf_view(&text), line;
    for (const char *label = field->label; cursor_line(&lines, &line); label = "") {
        look_paint(look, out, TONE_STRONG, cursor_of(label));
        buf_printf(out, "%*s", (int)(LABEL_WIDTH - strlen(label)), "");
        if (field->is_state) {
            look_paint(look, out, report_tone(text.data), line);
            buf_add_text(out, "\n");
        } else {
            look_wrap(look, out, LABEL_WIDTH, line);
        }
    }
}

void fields_add(struct buf *out, const json_t *object, const struct field *fields, size_t count)
{
    struct look look = look_of(STDOUT_FILENO);
    for (const struct field *field = fields; field < fields + count; field++) {
        const json_t *value = json_object_get(object, field->key);
        if (field->inner_key)
            value = json_object_get(value, field->inner_key);
        if (!is_empty(value))
            add_field(&look, out, field, value);
    }
}

int fields_fetch(const char *sandbox, const char *path, bool json,
                 void (*lay_out)(struct buf *out, const json_t *answer))
{
    struct error err;
    scoped_json json_t *answer = call_json(&(struct call){ "GET", sandbox, path }, &err);
    if (!answer)
        return report_error(&err, json);
    if (json) {
        report_json(answer);
        return 0;
    }
    scoped_buf struct buf text = { 0 };
    lay_out(&text, answer);
    report_text(buf_view(&text));
    return 0;
}
