/* Events that the node reports: what was decided about a sandbox, and what was found. */
#include <string.h>

#include "base/alloc.h"
#include "proxy/audit_event.h"

static const struct activity finding = { CLASS_FINDING, 1, "Create" };
static const struct activity change = { CLASS_CONFIG, 1, "Log" };
static const struct activity approval = { CLASS_API, 3, "Update" };

bool audit_note(struct audit *audit, const json_t *note)
{
    const char *kind = json_get_string(note, "kind") ?: "";
    const char *title = json_get_string(note, "title") ?: "";
    const char *uid = json_get_string(note, "uid") ?: kind;
    const struct activity *activity = strcmp(kind, "finding") == 0    ? &finding
                                      : strcmp(kind, "approval") == 0 ? &approval
                                                                      : &change;
    bool allowed = json_get_bool(note, "allowed");
    struct buf *out = event_begin(audit, activity, allowed ? AUDIT_ALLOWED : AUDIT_REFUSED,
                                  json_get_string(note, "rule") ?: kind, title);
    event_put_text(out,
                   ",\"actor\":{\"user\":{\"name\":", json_get_string(note, "actor") ?: "cordon");
    buf_add_text(out, "}}");
    if (activity == &finding) {
        event_put_text(out, ",\"finding_info\":{\"uid\":", uid);
        event_put_text(out, ",\"title\":", title);
        buf_add_text(out, "}");
    } else if (activity == &approval) {
        event_put_text(out,
                       ",\"src_endpoint\":{\"name\":\"node\"},"
                       "\"api\":{\"service\":{\"name\":\"approvals\"},\"operation\":",
                       json_get_string(note, "operation")
                           ?: allowed ? "approve"
                                      : "reject");
        event_put_text(out, "},\"resources\":[{\"type\":\"approval\",\"uid\":", uid);
        buf_add_text(out, "}]");
    }
    return audit_log_allowed(&audit->log, out);
}
