#include "cli/alert.h"

#include <poll.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/terminal.h"

enum {
    MAX_SUMMARY = 200,
    RING_PAUSE_MS = 1000,
};

static bool is_on_terminal(const struct alert *alert)
{
    return alert->plan->out_is_terminal || alert->plan->err_is_terminal;
}

/* Whether an output ends up where our own words do. */
static bool is_beside_us(const struct alert *alert, const struct output *output)
{
    const struct plan *plan = alert->plan;
    if (output == alert->own_output)
        return true;
    if (output->fd == plan->out)
        return plan->out_is_terminal || plan->err_is_out;
    return output->fd == plan->err && plan->err_is_terminal;
}

void alert_pass(struct alert *alert, struct output *output, struct cursor bytes)
{
    if (is_beside_us(alert, output))
        (is_on_terminal(alert) ? display_feed : display_feed_tail)(&alert->screen, bytes);
    output_add(output, bytes);
}

void alert_flush(struct alert *alert)
{
    for (struct output *out = alert->outputs; out < alert->outputs + alert->count; out++)
        while (is_beside_us(alert, out) && out->backlog.len > 0 &&
               poll(&(struct pollfd){ out->fd, POLLOUT }, 1, -1) != 0)
            output_flush(out);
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
    buf_add_text(out,
                 alert->plan->interactive ? "; press Ctrl-] then a" : "; see `cordon approvals`");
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

static bool may_speak(const struct alert *alert)
{
    for (const struct output *out = alert->outputs; out < alert->outputs + alert->count; out++)
        if (out != alert->own_output && is_beside_us(alert, out) && out->backlog.len > 0)
            return false;
    return display_is_at_rest(&alert->screen);
}

void alert_speak(struct alert *alert)
{
    if (!alert->news || !may_speak(alert))
        return;
    scoped_buf struct buf text = { 0 }, out = { 0 };
    bool on_terminal = is_on_terminal(alert);
    describe(alert, &text);
    if (on_terminal)
        ring(alert, text.data, &out);
    if (!on_terminal || !(alert->screen.alternate || json_get_bool(alert->news, "full_screen"))) {
        const char *newline = on_terminal && terminal_is_raw() ? "\r\n" : "\n";
        buf_printf(&out, "%scordon: %s%s", alert->screen.mid_line ? newline : "", text.data,
                   newline);
        alert->screen.mid_line = false;
    }
    if (out.len > 0)
        output_add(alert->own_output, buf_view(&out));
    json_decref(move_ptr(&alert->news));
}
