#include "parser_samples.h"

#include <openssl/evp.h>
#include <stdio.h>

#include "base/json.h"
#include "policy/a2a.h"
#include "protocol/a2a_card.h"
#include "protocol/classify.h"
#include "protocol/protobuf.h"

/* In these samples a single quote stands for a double one. The body of a gRPC call is its message,
 * which `compose` frames. */
#define POST(path) "POST " path "\nContent-Type: application/json"
#define RPC POST("/")
#define CALL(method, params) "{'jsonrpc':'2.0','id':1,'method':'" method "','params':" params "}"
#define SEND(configuration) CALL("SendMessage", "{'configuration':" configuration "}")
#define GRPC(method) "POST /lf.a2a.v1.A2AService/" method "\nContent-Type: application/grpc"
#define OLD_GRPC(method) "POST /a2a.v1.A2AService/" method "\nContent-Type: application/grpc"
#define CREATE "CreateTaskPushNotificationConfig"
#define HOOKED "SendMessage; " CREATE
#define AMBIGUOUS "request_ambiguous"
#define UNREADABLE "request_unreadable"

static const struct sample {
    const char *head; /* without the version */
    const char *body;
    const char *expected; /* the operations with their targets, or an error's code */
    const char *path;     /* of the service */
} samples[] = {
    /* Aliases that no captured client sends */
    { RPC, CALL("tasks/send", "{'id':'t'}"), "SendMessage t" },
    { RPC, CALL("tasks/sendSubscribe", "{}"), "SendStreamingMessage" },
    { RPC, CALL("tasks/list", "{}"), "ListTasks" },
    { RPC, CALL("tasks/pushNotification/set", "{'id':'t'}"), CREATE " t" },
    { RPC, CALL("tasks/pushNotification/get", "{'id':'t'}"), "GetTaskPushNotificationConfig t" },
    { RPC "\nA2A-Version: 1.0", CALL("tasks\\/cancel", "{'id':'\\u0074'}"), "CancelTask t" },
    { "GET /a/agent/authenticatedExtendedCard", "", "GetExtendedAgentCard" },
    { "GET /v1/tasks", "", "ListTasks" },
    { "GET /tasks/t:subscribe", "", "SubscribeToTask t" },
    { "HEAD /tasks/t", "", "GetTask t" },
    { "POST /tasks/t:cancel", "", "CancelTask t" },
    { "POST /message:send\nContent-Type: application/a2a+json", "{'message':{'task_id':'t'}}",
      "SendMessage t" },
    { OLD_GRPC("ListTask"), "", "ListTasks" },

    /* JSON-RPC */
    { RPC, "{'jsonrpc':'2.0','method':'CancelTask'}", "CancelTask" },
    { RPC, "[" CALL("GetTask", "{}") "," CALL("CancelTask", "{}") "]", "GetTask; CancelTask" },
    { POST("/tasks"), CALL("GetTask", "{'id':'t'}"), "GetTask t" },
    { RPC, CALL("acme/Audit", "{}"), "acme/Audit" },
    { RPC, CALL("canceltask", "{}"), AMBIGUOUS },
    { RPC, CALL("Tasks/Cancel", "{}"), AMBIGUOUS },
    { RPC, CALL("CancelTask ", "{}"), AMBIGUOUS },
    { RPC, CALL("CancelTa\u017fk", "{}"), AMBIGUOUS },
    { RPC, CALL("GetAgentCard", "{}"), AMBIGUOUS },
    { RPC, CALL("TaskSubscription", "{}"), AMBIGUOUS },
    { RPC, CALL("CancelTask\\u0000", "{}"), "rpc_malformed" },
    { RPC, "{'jsonrpc':'2.0','id':1,'result':{}}", "rpc_malformed" },
    { RPC, "{'jsonrpc':'2.0','method':'GetTask','METHOD':'CancelTask'}", "json_ambiguous" },
    { RPC, CALL("GetTask", "{}") CALL("CancelTask", "{}"), "json_malformed" },
    { RPC, "\xef\xbb\xbf" CALL("GetTask", "{}"), "json_malformed" },
    { RPC, CALL("GetTask", "['t']"), "a2a_malformed" },
    { RPC, CALL("GetTask", "{'id':7}"), "a2a_malformed" },
    { RPC, CALL("GetTask", "{'id':'a\\u0000b'}"), "a2a_malformed" },
    { RPC, CALL("tasks/pushNotificationConfig/get", "{'id':'a','taskId':'b'}"), AMBIGUOUS },
    { RPC "; charset=utf-7", CALL("GetTask", "{}"), UNREADABLE },
    { RPC "\nContent-Encoding: gzip", CALL("GetTask", "{}"), UNREADABLE },
    { RPC "\nX-HTTP-Method-Override: DELETE", CALL("GetTask", "{}"), AMBIGUOUS },
    { "POST /\nContent-Type: text/plain", CALL("GetTask", "{}"), UNREADABLE },
    { "GET /?method=CancelTask", "", AMBIGUOUS },
    { "GET /\nUpgrade: websocket", "", UNREADABLE },

    /* Webhooks */
    { RPC, SEND("{'taskPushNotificationConfig':{}}"), HOOKED },
    { RPC, SEND("{'task_push_notification_config':{}}"), HOOKED },
    { RPC, SEND("{'blocking':true,'pushNotificationConfig':{}}"), HOOKED },
    { RPC, SEND("{'\\u0070ush_notification':{}}"), HOOKED },
    { RPC, SEND("{'PU\u017fHNotification':{}}"), HOOKED },
    { RPC, CALL("tasks/send", "{'pushNotification':{}}"), HOOKED },
    { POST("/v1/message:stream"), "{'configuration':{'pushNotification':{}}}",
      "SendStreamingMessage; " CREATE },
    { POST("/message:send?configuration.pushNotification.url=a"), "{}", AMBIGUOUS },
    { RPC, SEND("{'pushNotificationConfig':null}"), "SendMessage" },
    { RPC, CALL("SendMessage", "{'metadata':{'pushNotification':{}}}"), "SendMessage" },
    { RPC, SEND("{'pushNotification':{},'pushNotification':null}"), "json_ambiguous" },
    { RPC, SEND("{},'Configuration':{'pushNotification':{}}"), "json_ambiguous" },
    { RPC, SEND("[[],{'url':'a'}]"), "a2a_malformed" },

    /* Paths */
    { "GET /health", "", "GET /health" },
    { POST("/TASKS/t:CANCEL"), "", AMBIGUOUS },
    { POST("/tasks/t:cancel/"), CALL("GetTask", "{}"), AMBIGUOUS },
    { POST("/tasks/t%3Acancel"), "", AMBIGUOUS },
    { POST("/tasks/t/cancel"), CALL("GetTask", "{}"), AMBIGUOUS },
    { POST("/tasks/a:b:cancel"), "", AMBIGUOUS },
    { POST("/x/../tasks/t:cancel"), "", "CancelTask t" },
    { "GET /tasks/t:SUBSCRIBE", "", AMBIGUOUS },
    { "GET /tasks/t:subscribe#x", "", "target_invalid" },
    { "GET /tasks/t%253Asubscribe", "", AMBIGUOUS },
    { "GET /tasks/", "", AMBIGUOUS },
    { "GET /tasks.json", "", AMBIGUOUS },
    { "GET /tasks/extendedAgentCard", "", AMBIGUOUS },
    { "GET /tasks/EXTENDEDAGENTCARD", "", AMBIGUOUS },
    { "GET /tasks/tasks/pushNotificationConfigs", "", AMBIGUOUS },
    { "GET /tasks/.well-known/agent.json", "", AMBIGUOUS },
    { "PUT /tasks/t", "", AMBIGUOUS },
    { "GET /tasks/t?id=u", "", AMBIGUOUS },
    { "GET /tasks/t", CALL("CancelTask", "{}"), UNREADABLE },
    { POST("/message:send"), CALL("CancelTask", "{}"), AMBIGUOUS },
    { POST("/message:send"), "{'Method':'CancelTask'}", "json_ambiguous" },
    { POST("/message:send"), "[" CALL("CancelTask", "{}") "]", "a2a_malformed" },
    { POST("/tasks/t:cancel"), "{'id':'u'}", AMBIGUOUS },
    { POST("/tasks/t/pushNotificationConfigs"), "{'id':'c','taskId':'u'}", AMBIGUOUS },
    { POST("/v1/tasks/t/pushNotificationConfigs"), "{'name':'tasks/u/x'}", AMBIGUOUS },

    /* Beneath a service's path */
    { "GET /tasks/acme/tasks/t", "", AMBIGUOUS },
    { "GET /tasks/acme/tasks/t", "", "GetTask t", "/tasks" },
    { POST("/a2a"), CALL("GetTask", "{}"), "GetTask", "/a2a/" },
    { "GET /.well-known/agent-card.json", "", "GetAgentCard", "/a2a" },
    { GRPC("ListTasks"), "", "ListTasks", "/a2a" },
    { "GET /admin/tasks", "", AMBIGUOUS, "/a2a" },
    { POST("/a2ax"), CALL("GetTask", "{}"), AMBIGUOUS, "/a2a" },

    /* gRPC */
    { GRPC("SendMessage"), "\x12\x03\x1a\x01t\x1a\x02\x20\x01", "SendMessage t" },
    { GRPC("SendMessage"), "\x1a\x02\x20\x01\x1a\x04\x12\x02\x20\x01", HOOKED },
    { GRPC("SendMessage"), "\x9a\x80\x80\x80\x01\x01x", "SendMessage" },
    { OLD_GRPC("SendMessage"), "\x12\x04\x12\x02\x20\x01", HOOKED },
    { GRPC("SendMessage"), "\x9a\x80\x80\x80\x10\x04\x12\x02\x20\x01", UNREADABLE },
    { GRPC("SendMessage"), "\x1b\x12\x02\x20\x01\x1c", UNREADABLE },
    { GRPC("SendMessage"), "\x18\x01", UNREADABLE },
    { GRPC("SendMessage"), "\x1a\x02\x12\x05", UNREADABLE },
    { GRPC("GetTask"), "\x12\x01t\x12\x01u", AMBIGUOUS },
    { GRPC("canceltask"), "", UNREADABLE },
    { GRPC("GetTask") "-web", "", UNREADABLE },
    { GRPC("GetTask") "+json", "", UNREADABLE },
    { POST("/lf.a2a.v1.A2AService/CancelTask"), CALL("GetTask", "{}"), AMBIGUOUS },
    { "GET /lf.a2a.v1.A2AService/GetTask", "", AMBIGUOUS },
};

static const char *captures_path;
static struct classification found;
static struct target target;
static struct http_head head;
static struct buf wire;
static struct error err;

static char *quoted(const char *text)
{
    char *copy = xstrdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

static void compose_raw(const char *text, struct cursor body)
{
    buf_free(&wire);
    for (struct cursor line, lines = text_bytes(text); cursor_line(&lines, &line);)
        buf_printf(&wire, "%.*s%s\r\n", (int)line.len, line.data, wire.len ? "" : " HTTP/1.1");
    buf_printf(&wire, "Content-Length: %zu\r\n\r\n", body.len);
    buf_add(&wire, body.data, body.len);
}

static void compose(const char *text, const char *body)
{
    scoped_free char *json = quoted(body);
    scoped_buf struct buf framed = { 0 };
    grpc_add_frame(&framed, text_bytes(body));
    compose_raw(text, strstr(text, "grpc") ? buf_bytes(&framed) : text_bytes(json));
}

/* What was composed: its operations, or the error's code. */
static const char *run(const char *path)
{
    static struct buf out;
    struct classify_input input = { PROTOCOL_A2A, &head, &target, buf_bytes(&wire), .path = path };
    target_free(&target);
    assert_int_equal(http_parse_request(input.body, &head, &err), HTTP_COMPLETE);
    assert_true(
        cursor_skip(&input.body, classify_needs_body(PROTOCOL_A2A, &head) ? head.len : wire.len));
    if (!target_canonicalize(head.target, false, &target, &err) || !classify(&input, &found, &err))
        return err.code;
    out.len = 0;
    for (const struct operation *at = found.operations; at < found.operations + found.count; at++) {
        buf_printf(&out, "%s%.*s%s", out.len ? "; " : "", (int)at->name.len, at->name.data,
                   at->target.len ? " " : "");
        buf_add(&out, at->target.data, at->target.len);
    }
    return out.data;
}

static void classifies_the_samples(void **state)
{
    for (const struct sample *sample = samples; sample < samples + ARRAY_LEN(samples); sample++) {
        compose(sample->head, sample->body);
        const char *actual = run(sample->path);
        if (strcmp(actual, sample->expected) != 0)
            print_error("%s\n", wire.data);
        assert_string_equal(actual, sample->expected);
    }
}

static void a_webhooks_arguments_are_its_own(void **state)
{
    static const char *const cases[][2] = {
        { CALL(CREATE, "{'url':'a'}"), "{'url':'a'}" },
        { CALL("SendMessage", "{'url':'a','configuration':{'pushNotification':{'url':'b'}}}"),
          "{'url':'b'}" },
        { SEND("{'pushNotification':{'url':'a'},'push_notification':{'url':'b'}}"), "" },
        { CALL("tasks/pushNotificationConfig/set",
               "{'url':'a','pushNotificationConfig':{'url':'b'}}"),
          "" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_free char *expected = quoted(cases[i][1]);
        compose(RPC, cases[i][0]);
        assert_non_null(strstr(run(NULL), CREATE));
        assert_text(found.operations[found.count - 1].arguments, expected);
    }
}

static void reads_one_plain_grpc_message(void **state)
{
    const struct cursor bodies[] = {
        BYTES("\1\0\0\0\0"),
        BYTES("\0\0\0\0\0\0\0\0\0\4\x1a\2\x12\0"),
        BYTES("\0\0\0\0\2\x20"),
        BYTES("{\"jsonrpc\":\"2.0\",\"method\":\"CancelTask\"}"),
    };
    for (size_t i = 0; i < ARRAY_LEN(bodies); i++) {
        compose_raw(GRPC("SendMessage"), bodies[i]);
        assert_string_equal(run(NULL), UNREADABLE);
    }
    compose_raw(GRPC("SendMessage"), BYTES("\0\0\0\0\4\x1a\2\x12\0"));
    assert_string_equal(run(NULL), HOOKED);

    /* Reflection is a stream, whose end must not be waited for. */
    compose("POST /grpc.reflection.v1.ServerReflection/Info\nContent-Type: application/grpc", "");
    assert_string_equal(run(NULL), UNREADABLE);
    assert_false(classify_needs_body(PROTOCOL_A2A, &head));
}

#define MESSAGE "'message':'no (rule r, layer l, revision 3)'"
#define INFO                                                                                       \
    "[{'@type':'type.googleapis.com/google.rpc.ErrorInfo','reason':'DENIED','domain':"             \
    "'cordon.internal','metadata':{'code':'denied','rule':'r','layer':'l','revision':'3'}}]"

static void refuses_in_each_bindings_shape(void **state)
{
    static const char routed[] = "{'error':{'code':403,'status':'PERMISSION_DENIED'," MESSAGE
                                 ",'details':" INFO "},'code':-31403," MESSAGE "}";
    static const struct sample cases[] = {
        { RPC, CALL("CancelTask", "{}"),
          "{'jsonrpc':'2.0','id':1,'error':{'code':-31403," MESSAGE ",'data':" INFO "}}" },
        { POST("/tasks/t:cancel?a=b"), "", routed },
        { POST("/tasks/t/pushNotificationConfigs/"), "{}", routed },
        { "GET /tasks", "", routed },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_buf struct buf out = { 0 };
        scoped_free char *expected = quoted(cases[i].expected);
        compose(cases[i].head, cases[i].body);
        run(NULL);
        classify_write_refusal(&found, &(struct refusal){ "denied", "no", NULL, "r", 3, "l", 403 },
                               &out);
        assert_string_equal(out.data, expected);
    }
}

static void answers_a_malformed_call_as_a_server_does(void **state)
{
    static const struct {
        const char *head, *body, *expected;
        unsigned status;
    } cases[] = {
        { RPC, "{", "-32700", 0 },
        { RPC, "{'jsonrpc':'1.0','method':'GetTask'}", "-32600", 200 },
        { RPC, "{'jsonrpc':'2.0','id':77}", "77,", 200 },
        { RPC, CALL("GetTask", "[]"), "-32602", 200 },
        { "POST /", CALL("GetTask", "{}"), "-32005", 415 },
        { RPC, CALL("gettask", "{}"), "-31403", 0 },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_buf struct buf out = { 0 };
        compose(cases[i].head, cases[i].body);
        struct refusal refusal = { run(NULL), "no" };
        assert_int_equal(refusal.status = found.status, cases[i].status);
        classify_write_refusal(&found, &refusal, &out);
        assert_non_null(strstr(out.data, cases[i].expected));
    }
}

/* Captures. Each client was put through the same calls, as far as it has them. */

#define LETTERS "smglxbCGLDep" /* in the order of enum a2a_operation; `w` sends a webhook */
#define NEWEST "smglbCGLDxe"
#define THRICE(calls) calls calls calls

static void compose_capture(json_t *capture)
{
    scoped_buf struct buf text = { 0 }, decoded = { 0 };
    struct cursor body = text_bytes(json_get_string(capture, "body") ?: "");
    const char *name;
    json_t *value;
    buf_printf(&text, "%s %s", json_get_string(capture, "http_method"),
               json_get_string(capture, "path"));
    json_object_foreach (json_object_get(capture, "headers"), name, value)
        if (strcmp(name, "content-length") != 0)
            buf_printf(&text, "\n%s: %s", name, json_string_value(value));
    if (strstr(text.data, "application/grpc")) {
        uint8_t *room = (uint8_t *)buf_reserve(&decoded, body.len);
        int len = EVP_DecodeBlock(room, (const uint8_t *)body.data, (int)body.len);
        buf_commit(&decoded, (size_t)len - strlen(strchrnul(body.data, '=')));
        body = buf_bytes(&decoded);
    }
    compose_raw(text.data, body);
}

static void reads_what_real_clients_send(void **state)
{
    const char *calls = THRICE("p" NEWEST "w") NEWEST NEWEST THRICE("psmgbCGLDxe") "psmgbCGx";
    FILE *file = captures_path ? fopen(captures_path, "re") : NULL;
    if (!file)
        skip();
    for (json_t *next; (next = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL));) {
        scoped_json json_t *capture = next;
        if (strcmp(json_get_string(capture, "protocol"), "a2a") != 0)
            continue;
        char call = *calls++;
        assert_true(call);
        compose_capture(capture);
        const char *actual = run(NULL);
        if (!strchr("gxbCGLD", call)) {
            assert_string_equal(actual, call == 'w'
                                            ? HOOKED
                                            : a2a_operation_names[strchr(LETTERS, call) - LETTERS]);
        } else {
            assert_int_equal(found.count, 1);
            assert_text(found.operations->name,
                        a2a_operation_names[strchr(LETTERS, call) - LETTERS]);
            assert_int_equal(found.operations->target.len, 36); /* every task's id is a UUID */
        }
        if (call == 'e' || call == 'p')
            assert_true(a2a_card_may_follow(&head));
    }
    fclose(file);
    assert_string_equal(calls, "");
}

/* Cards */

static const struct a2a_port ports[] = { { 8080 }, { 8081, 9001 }, { 8082, 0 } };
static struct a2a_address address = { CURSOR_OF("https://far.test:9000"), "b", ports, 3 };

#define CARD(members) "{'name':'b','skills':[]," members "}"

static const char *const cards[][2] = {
    { CARD("'supportedInterfaces':[{'url':'http://127.0.0.1:8080/rpc?a'},{'url':'[::]:8081'},"
           "{'url':'dns:///localhost:8080'},{'url':'http://c.cordon.internal:8080'}],"
           "'signatures':[{}]"),
      CARD("'supportedInterfaces':[{'url':'https://far.test:9000/rpc?a'},{'url':'far.test:9001'},"
           "{'url':'dns:///far.test:9000'},{'url':'http://c.cordon.internal:8080'}]") },
    { "{'jsonrpc':'2.0','id':0,'result':" CARD(
          "'url':'http://0.0.0.0:8080','additionalInterfaces':[{'url':'B:8081'}]") "}",
      "{'jsonrpc':'2.0','id':0,'result':" CARD(
          "'url':'https://far.test:9000','additionalInterfaces':[{'url':'far.test:9001'}]") "}" },
    { CARD("'url':'http://b.cordon.internal:8080/'"), CARD("'url':'https://far.test:9000/'") },
    { CARD("'url':'https://far.test:9000','signatures':[{}]") },
    { CARD("'url':'http://localhost:8082'") },
    { CARD("'url':'http://localhost'") },
    { CARD("'url':'http://127.0.0.1.example.test:8080'") },
    { CARD("'url':'http://localhost:8080@example.test'") },
    { CARD("'provider':{'url':'http://localhost:8080'}") },
    { "{'id':'c','taskId':'t','url':'http://localhost:8080/hook'}" },
};

static void rewrites_json_cards(void **state)
{
    address.grpc = false;
    for (size_t i = 0; i < ARRAY_LEN(cards); i++) {
        scoped_free char *card = quoted(cards[i][0]), *expected = quoted(cards[i][1] ?: "");
        scoped_buf struct buf out = { 0 };
        assert_int_equal(a2a_card_rewrite(text_bytes(card), &address, &out), cards[i][1] != NULL);
        assert_string_equal(out.data ?: "", expected);
    }
}

/* Of 1.0, then of 0.3, whose field 13 is no signature. */
static const char *const proto_cards[][2] = {
    { "\x0a\x01n\x1a\x13\x0a\x0elocalhost:8081\x12\x01G\x6a\x01s", "\x0a\x01n\x1a\x12\x0a\x0d"
                                                                   "far.test:9001\x12\x01G" },
    { "\x1a\x0elocalhost:8080\x68\x01\x7a\x10\x0a\x0elocalhost:8081\x8a\x01\x01s",
      "\x1a\x0d"
      "far.test:9000\x68\x01\x7a\x0f\x0a\x0d"
      "far.test:9001" },
};

static void rewrites_protobuf_cards(void **state)
{
    address.grpc = true;
    for (size_t i = 0; i < ARRAY_LEN(proto_cards); i++) {
        scoped_buf struct buf card = { 0 }, out = { 0 };
        struct cursor message;
        grpc_add_frame(&card, text_bytes(proto_cards[i][0]));
        assert_true(a2a_card_rewrite(buf_bytes(&card), &address, &out));
        assert_true(grpc_unframe(buf_bytes(&out), &message));
        assert_text(message, proto_cards[i][1]);
    }
}

static void keeps_its_properties(void **state)
{
    for (int round = 0; round < 4000; round++) {
        const struct sample *sample = &PICK(samples);
        compose(sample->head, pick(4) ? sample->body : PICK(samples).body);
        check_variants(&wire);

        scoped_buf struct buf card = { 0 };
        scoped_free char *json = quoted(PICK(cards)[0]);
        if (pick(2))
            buf_add_text(&card, json);
        else
            grpc_add_frame(&card, text_bytes(PICK(proto_cards)[0]));
        check_variants(&card);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(classifies_the_samples),
        cmocka_unit_test(a_webhooks_arguments_are_its_own),
        cmocka_unit_test(reads_one_plain_grpc_message),
        cmocka_unit_test(refuses_in_each_bindings_shape),
        cmocka_unit_test(answers_a_malformed_call_as_a_server_does),
        cmocka_unit_test(reads_what_real_clients_send),
        cmocka_unit_test(rewrites_json_cards),
        cmocka_unit_test(rewrites_protobuf_cards),
        cmocka_unit_test(keeps_its_properties),
    };
    captures_path = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
