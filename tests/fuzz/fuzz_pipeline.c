/* A whole conversation without TLS, over socket pairs. The input is what the client and the server
 * say in turn, parted by two bytes of 0xfe. Whatever they say, an HTTP/1.1 server gets only
 * well-formed requests that the policy allows, and nothing stays held at the end. */
#include <fcntl.h>
#include <sys/socket.h>

#include "http/body.h"
#include "proxy/pipeline/conversation.h"

static const char rules[] =
    "{\"api\": {\"endpoints\": ["
    "{\"host\": \"good\", \"ports\": [80], \"protocol\": \"rest\", \"access\": \"read-write\","
    " \"deny_rules\": [{\"method\": \"*\", \"path\": \"/secret\"}]},"
    "{\"host\": \"good\", \"ports\": [80], \"protocol\": \"json-rpc\", \"path\": \"/rpc\","
    " \"rules\": [{\"allow\": {\"method\": \"ping\"}}]}]}}";

struct rig {
    struct event_base *loop;
    struct conversation *conversation;
    int client, server;
    struct upstream_attempt *dialling;
    struct buf received; /* by the server, on its current connection */
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_requests(struct cursor in)
{
    struct http_head head;
    struct error err;
    if (in.len >= 14 && memcmp(in.data, "PRI * HTTP/2.0", 14) == 0)
        return;
    for (enum http_parse parsed; (parsed = http_parse_request(in, &head, &err)) != HTTP_PARTIAL;) {
        /* A head at the limits may gain a field or two. */
        if (parsed == HTTP_INVALID && strcmp(err.code, "http_too_large") == 0)
            return;
        require(parsed == HTTP_COMPLETE && cursor_skip(&in, head.len));
        require(!cursor_is(head.method, "DELETE") && !cursor_is(head.target, "/secret"));
        if (http_find_field(&head, "upgrade"))
            return;
        struct http_body body = { head.chunked ? HTTP_CHUNKED : HTTP_SIZED, head.content_length };
        struct cursor data;
        enum http_body_read read;
        while ((read = http_body_read(&body, &in, &data, &head, &err)) == HTTP_BODY_DATA)
            continue;
        require(read != HTTP_BODY_INVALID);
        if (read == HTTP_BODY_PARTIAL)
            return;
    }
}

static int connect_to(int *ret_ours)
{
    int pair[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    *ret_ours = pair[0];
    return pair[1];
}

static void drain(int fd, struct buf *out)
{
    for (ssize_t len; (len = recv(fd, buf_reserve(out, 4096), 4096, 0)) > 0;)
        buf_commit(out, (size_t)len);
}

static void end_server(struct rig *rig)
{
    drain(rig->server, &rig->received);
    check_requests((struct cursor){ rig->received.data, rig->received.len });
    buf_free(&rig->received);
    close_fd(&rig->server);
}

static bool agrees(void *rig, struct cursor name)
{
    return http_text_is(name, "good");
}

static struct audit *audit;

static struct route *route;

static void judge(void *rig, struct petition *petition)
{
    if (petition->body)
        judge_body(route, petition->head, *petition->body, petition->judgement);
    else
        judge_head(route, petition->head, petition->judgement);
}

static void judge_one(void *rig, bool text, struct cursor message, struct petition *petition)
{
    judge_message(route, text, message, petition->judgement);
}

static void record(void *rig, const struct petition *petition, const struct audit_request *event)
{
    scoped(audit_memo_free) struct audit_memo memo = { 0 };
    audit_request(audit, &(struct audit_connection){ .name = "good", .port = 80 }, event, &memo);
}

static void *dial(void *rig, struct upstream_attempt *attempt)
{
    ((struct rig *)rig)->dialling = attempt;
    return rig;
}

static void drop_dial(void *rig)
{
    ((struct rig *)rig)->dialling = NULL;
}

static void done(void *rig)
{
    conversation_free(move_ptr(&((struct rig *)rig)->conversation));
}

static void run(struct rig *rig)
{
    scoped_buf struct buf replies = { 0 };
    for (int turn = 0; turn < 2; turn++) {
        event_base_loop(rig->loop, EVLOOP_NONBLOCK | EVLOOP_ONCE);
        if (rig->dialling) {
            end_server(rig);
            upstream_dialled(rig->dialling, connect_to(&rig->server), NULL);
        }
    }
    drain(rig->client, &replies);
    drain(rig->server, &rig->received);
}

/* A part that is just "-" is a half-close, and "r" a revision. */
static void converse(struct rig *rig, struct cursor in)
{
    for (bool client = true; !cursor_empty(&in); client = !client) {
        const char *end = memmem(in.data, in.len, "\xfe\xfe", 2);
        struct cursor part;
        require(cursor_slice(&in, end ? (size_t)(end - in.data) : in.len, &part));
        require(cursor_skip(&in, end ? 2 : 0));
        int fd = client ? rig->client : rig->server;
        if (cursor_is(part, "r") && rig->conversation)
            conversation_revise(rig->conversation, "api");
        else if (cursor_is(part, "-"))
            shutdown(fd, SHUT_WR);
        else
            send(fd, part.data, part.len, MSG_NOSIGNAL);
        run(rig);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct conversation_ops ops = { judge,     judge_one, record,          dial,
                                                 drop_dial, done,      .agrees = agrees };
    static struct event_base *loop;
    static struct network_policy *policy;
    static struct pipeline *pipeline; /* its buffers are costly under a sanitizer */
    static struct host host;
    static struct strv programs;
    struct error err;
    if (!loop) {
        scoped_json json_t *document = json_loads(rules, 0, NULL);
        loop = event_base_new();
        pipeline = pipeline_new(loop, NULL);
        policy = network_policy_new(document, &err);
        require(policy && host_parse(HTTP_TEXT("good"), &host, NULL));
    }
    audit = audit_new(open("/dev/null", O_WRONLY), &(struct audit_source){ "box", "id", "sum", 1 });
    route = route_new(policy, &(struct network_query){ &host, 80, &programs });
    pipeline->audit = audit;
    struct rig rig = { loop };
    rig.conversation = conversation_new(&(struct conversation_config){
        .pipeline = pipeline,
        .client = connect_to(&rig.client),
        .server = connect_to(&rig.server),
        .host = &host,
        .port = 80,
        .rule = "api",
        .ops = &ops,
        .owner = &rig,
    });
    converse(&rig, (struct cursor){ (const char *)data, size });

    conversation_free(rig.conversation);
    end_server(&rig);
    close_fd(&rig.client);
    require(pipeline->held == 0 && pipeline->exchange_count == 0);
    route_free(route);
    audit_free(audit);
    return 0;
}
