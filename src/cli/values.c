#include "cli/values.h"

#include <time.h>

#include "base/text.h"
#include "cli/report.h"

void value_add_time(struct buf *out, const json_t *ms)
{
    struct tm local;
    time_t seconds = (time_t)(json_integer_value(ms) / 1000);
    char text[64] = "-";
    if (seconds > 0 && localtime_r(&seconds, &local))
        strftime(text, sizeof text, "%F %T %z", &local);
    buf_add_text(out, text);
}

/* Quoted where the eye could not otherwise tell the words apart. */
void value_add_words(struct buf *out, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        scoped_free char *word = json_to_bytes(json_array_get(words, i));
        const char *text = word ?: "";
        const char *quote = !text[0] || strpbrk(text, " \"'") ? "'" : "";
        buf_printf(out, "%s%s", i > 0 ? " " : "", quote);
        for (const char *at = text; *at;) {
            size_t len = strcspn(at, "'");
            text_escape(out, at, len);
            at += len;
            for (; *at == '\''; at++)
                buf_add_text(out, "'\\''");
        }
        buf_add_text(out, quote);
    }
}

void value_add_end(struct buf *out, const json_t *end)
{
    report_add_value(out, json_object_get(end, "reason"));
    buf_add_text(out, ", status ");
    report_add_value(out, json_object_get(end, "code"));
}

void value_add_attached(struct buf *out, const json_t *providers)
{
    const char *name, *separator = "";
    json_t *provider;
    json_object_foreach ((json_t *)providers, name, provider) {
        buf_printf(out, "%s%s (%s)", separator, name, json_get_string(provider, "state") ?: "-");
        separator = ", ";
    }
}

void value_add_members(struct buf *out, const json_t *object)
{
    if (!json_is_object(object)) {
        report_add_value(out, object);
        return;
    }
    const char *key, *separator = "";
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        buf_add_text(out, separator);
        text_escape(out, key, strlen(key));
        buf_add_text(out, ": ");
        report_add_value(out, value);
        separator = "\n";
    }
}

void value_add_hold(struct buf *out, const json_t *hold)
{
    buf_add_text(out, "on the ");
    report_add_value(out, json_object_get(hold, "scope"));
    buf_add_text(out, ", since ");
    value_add_time(out, json_object_get(hold, "time"));
    if (json_get_string(hold, "reason")) {
        buf_add_text(out, ": ");
        report_add_value(out, json_object_get(hold, "reason"));
    }
}

void value_add_error(struct buf *out, const json_t *error)
{
    report_add_value(out, json_object_get(error, "message") ?: error);
}

void value_add_seconds(struct buf *out, const json_t *ms)
{
    buf_printf(out, ms ? "%.1fs" : "-", (double)json_integer_value(ms) / 1000);
}

void value_add_mebibytes(struct buf *out, const json_t *bytes)
{
    buf_printf(out, bytes ? "%.1fMi" : "-", (double)json_integer_value(bytes) / (1 << 20));
}
