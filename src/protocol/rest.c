/* REST and plain WebSocket: an operation is a method and a path. */
#include "protocol/classifier.h"

static bool read_request(struct reading *reading)
{
    return reading_add_http(reading, OPERATION_HTTP);
}

static bool read_message(struct reading *reading)
{
    return reading_add(
        reading, (struct operation){ OPERATION_HTTP, CURSOR_OF("WEBSOCKET_TEXT"), reading->path });
}

/* The model vendors' SDKs show `error.message`; GitHub's and GitLab's show `message`. */
static void refuse(const struct classification *found, const struct refusal *refusal,
                   struct buf *out)
{
    scoped_json json_t *body = json_pack("{so so}", "error", refusal_details(refusal), "message",
                                         json_escaped(refusal->message));
    json_write(out, body);
}

const struct classifier rest_classifier = {
    .request = read_request,
    .message = read_message,
    .refuse = refuse,
};
