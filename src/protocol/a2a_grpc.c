/* A2A over gRPC. The path names the operation; the one message is read for its task and, in a
 * send, for a webhook. The field numbers are those of a2a.proto in 1.0 and 0.3. */
#include "protocol/a2a.h"
#include "protocol/protobuf.h"

#define SERVICE "/lf.a2a.v1.A2AService/"
#define OLD_SERVICE "/a2a.v1.A2AService/"

enum {
    SEND_MESSAGE = 2,       /* in SendMessageRequest; one less in 0.3, which has no tenant */
    SEND_CONFIGURATION = 3, /* likewise */
    MESSAGE_TASK = 3,
    CONFIGURATION_WEBHOOK = 2,
    OLD_RESOURCE = 1,      /* `name` or `parent`, in every request of 0.3 that has a task */
    OLD_CREATE_CONFIG = 3, /* which has a `name` of its own */
};

/* Where a request of 1.0 has its task. */
static const uint32_t task_fields[A2A_UNKNOWN] = {
    [A2A_GET_TASK] = 2, [A2A_CANCEL] = 2,    [A2A_SUBSCRIBE] = 2,   [A2A_CREATE_PUSH] = 3,
    [A2A_GET_PUSH] = 2, [A2A_LIST_PUSH] = 1, [A2A_DELETE_PUSH] = 2,
};

enum a2a_operation a2a_grpc_find_method(struct cursor method)
{
    static const char *const old_names[A2A_UNKNOWN] = {
        [A2A_LIST_TASKS] = "ListTask",
        [A2A_SUBSCRIBE] = "TaskSubscription",
        [A2A_LIST_PUSH] = "ListTaskPushNotificationConfig",
        [A2A_EXTENDED_CARD] = "GetAgentCard",
    };
    for (enum a2a_operation operation = 0; operation < A2A_CARD; operation++)
        if (cursor_is(method, a2a_operation_names[operation]) ||
            (old_names[operation] && cursor_is(method, old_names[operation])))
            return operation;
    return A2A_UNKNOWN;
}

enum a2a_operation a2a_grpc_find(struct cursor path)
{
    return cursor_take(&path, SERVICE) || cursor_take(&path, OLD_SERVICE)
               ? a2a_grpc_find_method(path)
               : A2A_UNKNOWN;
}

bool a2a_is_grpc(const struct http_head *head)
{
    return http_text_starts(http_field_value(head, "content-type"), "application/grpc");
}

static bool unreadable(const struct reading *reading, const char *why)
{
    reading_unreadable(reading, why);
    return fail_hint(reading->err, "Call a method of A2AService with one uncompressed message, as "
                                   "application/grpc.");
}

typedef bool field_reader(struct reading *reading, struct a2a_call *call, struct cursor value);

/* A field may come several times, and parsers then merge messages. So each is read. */
static bool read_each(struct reading *reading, struct a2a_call *call, struct cursor message,
                      uint32_t number, field_reader *read)
{
    for (struct protobuf_field field; protobuf_next(&message, &field);) {
        if (field.number != number)
            continue;
        if (!field.delimited)
            return unreadable(reading, "a field of its message has the wrong type");
        if (!read(reading, call, field.value))
            return false;
    }
    return cursor_empty(&message) || unreadable(reading, "its message is not valid protobuf");
}

static bool note_webhook(struct reading *reading, struct a2a_call *call, struct cursor value)
{
    call->webhooks++;
    return true;
}

static bool read_configuration(struct reading *reading, struct a2a_call *call, struct cursor value)
{
    return read_each(reading, call, value, CONFIGURATION_WEBHOOK, note_webhook);
}

static bool read_message(struct reading *reading, struct a2a_call *call, struct cursor value)
{
    return read_each(reading, call, value, MESSAGE_TASK, a2a_note_task);
}

static bool read_old_config(struct reading *reading, struct a2a_call *call, struct cursor value)
{
    return read_each(reading, call, value, OLD_RESOURCE, a2a_note_resource);
}

bool a2a_grpc_read(struct reading *reading, struct a2a_call *ret)
{
    struct cursor path = reading->input->target->text, message;
    *ret = (struct a2a_call){ a2a_grpc_find(path) };
    if (ret->operation == A2A_UNKNOWN || !reading_method_is(reading, "POST"))
        return unreadable(reading, "it is gRPC, but no call of A2A");
    if (!reading_body_is(reading, "application/grpc") &&
        !reading_body_is(reading, "application/grpc+proto"))
        return unreadable(reading, "its messages are not protobuf in gRPC's own frames");
    if (!grpc_unframe(reading->input->body, &message))
        return unreadable(reading, "its body is compressed, or not exactly one message");

    bool old = cursor_take(&path, OLD_SERVICE);
    uint32_t task = task_fields[ret->operation];
    if (a2a_is_send(ret->operation))
        return read_each(reading, ret, message, SEND_MESSAGE - old, read_message) &&
               read_each(reading, ret, message, SEND_CONFIGURATION - old, read_configuration);
    if (!old || !task)
        return read_each(reading, ret, message, task, a2a_note_task);
    return read_each(reading, ret, message, OLD_RESOURCE, a2a_note_resource) &&
           (ret->operation != A2A_CREATE_PUSH ||
            read_each(reading, ret, message, OLD_CREATE_CONFIG, read_old_config));
}
