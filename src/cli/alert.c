#include "cli/alert.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/terminal.h"

enum {
    MAX_SUMMARY = 200,
    RING_PAUSE_MS = 1000,
};

void alert_watch(struct alert *alert, struct cursor output)
{
    if (alert->to_terminal)
        screen_feed(&alert->screen, output);
    else
        screen_feed_tail(&alert->screen, output);
}

void alert_hear(struct alert *alert, struct cursor body)
{
    struct error malformed;
    scoped_json json_t *news = json_parse(body, &malformed);
    bool settled = strcmp(json_get_string(news, "state") ?: "pending", "pending") != 0;
    bool none = json_get_integer(news, "pending") == 0;
    if (settled && !none)
        return;
    json_decref(alert->news);
    alert->news = none ? NULL : move_ptr(&news);
}

static void describe(const struct alert *alert, struct buf *out)
{
    const char *summary = json_get_string(alert->news, "summary");
    json_int_t pending = json_get_integer(alert->news, "pending");
    buf_add_text(out, "waiting for approval");
    if (summary) {
        size_t len = strnlen(summary, MAX_SUMMARY);
        while (len > 0 && (summary[len] & 0xc0) == 0x80)
            len--;
        buf_add_text(out, ": ");
        text_escape(out, summary, len);
        buf_add_text(out, summary[len] ? "..." : "");
    }
    if (pending > 1)
        buf_printf(out, " (%lld in all)", pending);
    buf_add_text(out, alert->has_panel ? "; press Ctrl-] then a" : "; see `cordon approvals`");
}

/* Some terminals know both kinds of notification, so only one is sent. The Linux console would
 * print either. */
static void ring(struct alert *alert, const char *text, struct buf *out)
{
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    if (alert->rang_ms && now - alert->rang_ms < RING_PAUSE_MS)
        return;
    alert->rang_ms = now;
    const char *term = getenv("TERM") ?: "";
    if (text_after(term, "foot") || text_after(term, "rxvt") || getenv("VTE_VERSION"))
        buf_printf(out, "\33]777;notify;Cordon;%s\33\\", text);
    else if (strcmp(term, "linux") != 0 && strcmp(term, "dumb") != 0)
        buf_printf(out, "\33]9;Cordon: %s\33\\", text);
    buf_add_text(out, "\a");
}

void alert_speak(struct alert *alert, struct buf *out)
{
    if (!alert->news || !screen_is_at_rest(&alert->screen))
        return;
    scoped_buf struct buf text = { 0 };
    describe(alert, &text);
    if (alert->to_terminal)
        ring(alert, text.data, out);
    if (!alert->to_terminal ||
        !(alert->screen.alternate || json_get_bool(alert->news, "full_screen"))) {
        const char *newline = alert->to_terminal && terminal_is_raw() ? "\r\n" : "\n";
        buf_printf(out, "%scordon: %s%s", alert->screen.mid_line ? newline : "", text.data,
                   newline);
        alert->screen.mid_line = false;
    }
    json_decref(move_ptr(&alert->news));
}
