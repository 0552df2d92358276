/* Events about calls to a sandbox's services. */
#include <string.h>

#include "base/alloc.h"
#include "proxy/audit_event.h"

enum {
    MAX_SHOWN = 200, /* of an operation or target, in the summary */
};

static const struct activity call = { CLASS_API, 99, "Call" };
static const struct activity logon = { CLASS_AUTHENTICATION, 1, "Logon" };

static void put_places(struct buf *out, const struct audit_caller *caller)
{
    if (caller->address)
        event_put_text(out, ",\"src_endpoint\":{\"ip\":", caller->address);
    else
        event_put_text(out, ",\"src_endpoint\":{\"name\":", caller->sandbox);
    event_put_text(out, "},\"dst_endpoint\":{\"svc_name\":", caller->service);
    event_put_number(out, ",\"port\":", caller->port);
    buf_add_text(out, "}");
}

static struct buf *begin_call(struct audit *audit, const struct audit_caller *caller,
                              const struct audit_request *event)
{
    struct buf *out = event_begin(audit, &call, event->outcome, event->rule, event->reason);
    put_places(out, caller);
    event_put_text(out, ",\"actor\":{\"user\":{\"type_id\":4,\"uid\":", caller->id);
    event_put_text(out, "}},\"api\":{\"service\":{\"name\":", caller->protocol);
    return out;
}

/* Of a request refused before it could be classified, only its method and path are known. */
static struct cursor operation_of(const struct audit_request *event)
{
    return event->operation.len > 0 ? event->operation
           : event->method.len > 0  ? event->method
                                    : (struct cursor)CURSOR_OF("unknown");
}

static struct cursor target_of(const struct audit_request *event)
{
    return event->operation.len > 0 ? event->target : event->path;
}

static void end_call(struct buf *out, const struct audit_request *event)
{
    event_put_bounded(out, "},\"operation\":", operation_of(event), EVENT_MAX_TEXT);
    buf_add_text(out, "}");
    if (target_of(event).len > 0) {
        event_put_bounded(out, ",\"resources\":[{\"name\":", target_of(event), EVENT_MAX_TEXT);
        buf_add_text(out, "}]");
    }
}

static void add_shown(struct buf *out, struct cursor text)
{
    buf_add(out, text.data, text.len < MAX_SHOWN ? text.len : MAX_SHOWN);
    buf_add_text(out, text.len > 0 ? " " : "");
}

static void refuse_call(struct audit *audit, const struct audit_caller *caller,
                        const struct audit_request *event)
{
    scoped_buf struct buf subject = { 0 };
    buf_add_text(&subject, event->under_way ? "the rest of " : "");
    add_shown(&subject, operation_of(event));
    add_shown(&subject, target_of(event));
    buf_printf(&subject, "from %s", caller->id);
    end_call(begin_call(audit, caller, event), event);
    event_refused(audit, NULL, &(struct tally_entry){ subject.data, event->reason, event->rule });
}

void audit_call(struct audit *audit, const struct audit_caller *caller,
                const struct audit_request *event, struct audit_memo *memo)
{
    if (event->outcome == AUDIT_REFUSED) {
        refuse_call(audit, caller, event);
        return;
    }
    if (!memo_fits(audit, memo, event, call.id)) {
        begin_call(audit, caller, event);
        memo_keep(audit, memo, event, call.id);
    }
    struct buf *out = memo_replay(audit, memo);
    end_call(out, event);
    audit_log_end_event(out);
}

void audit_unidentified(struct audit *audit, const struct audit_caller *caller, const char *reason)
{
    struct buf *out = event_begin(audit, &logon, AUDIT_REFUSED, AUDIT_IDENTITY_RULE, reason);
    put_places(out, caller);
    buf_add_text(out, ",\"user\":{\"type_id\":0,\"name\":\"unknown\"}");
    scoped_free char *subject = xasprintf("a caller at %s", caller->address);
    event_refused(audit, NULL, &(struct tally_entry){ subject, reason, AUDIT_IDENTITY_RULE });
}
