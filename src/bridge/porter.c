#include "bridge/porter.h"

#include "sandbox/messages.h"

void porter_say(struct wire *wire, enum porter_frame type, struct cursor body)
{
    wire_queue(wire, type, body, NULL, 0);
    wire_drain(wire);
}

void porter_report(struct wire *wire, const struct error *err)
{
    scoped_buf struct buf body = { 0 };
    buf_put_error(&body, err);
    porter_say(wire, PORTER_FAILED, buf_view(&body));
}

bool porter_lost_changes(struct error *err)
{
    struct error cause = *err;
    error_set(err, "changes_lost", "what was changed in the project did not come back: %s",
              cause.message);
    return fail_hint(err, "take what matters out with `cordon cp` while a sandbox runs, or use a "
                          "driver that shares files");
}
