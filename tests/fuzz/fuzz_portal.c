/* cordon.internal, from a socket to the asks and their display. Whatever it is sent, in whatever
 * pieces, it approves nothing, answers in HTTP, and shows a person no control character. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/text.h"
#include "http/head.h"
#include "proxy/approval/portal.h"

static char text[] = "{\"version\":1,\"network_policies\":{},\"providers\":[\"cordon\"],"
                     "\"filesystem_policy\":{\"workdir\":\"/w\",\"home\":\"/h\"},\"rules\":["
                     "{\"id\":\"a\",\"layer\":\"project\",\"ask\":{\"command\":\"git push *\"}},"
                     "{\"id\":\"b\",\"layer\":\"project\",\"deny\":{\"command\":\"rm *\"}},"
                     "{\"id\":\"c\",\"layer\":\"project\",\"ask\":{\"tool\":\"*E*\"}},"
                     "{\"id\":\"d\",\"layer\":\"project\",\"deny\":{\"host\":\"bad.test\"}}]}";

static void check_shown(const char *line)
{
    scoped_free char *escaped = text_escaped(line);
    if (strcmp(line, escaped) != 0)
        abort();
}

static void on_changed(void *owner, const json_t *approval, bool news)
{
    if (!approval_is(approval, "pending") && !approval_is(approval, "cancelled"))
        abort();
    scoped_free char *summary = approval_summary(approval);
    scoped_json json_t *detail = approval_detail(approval);
    check_shown(summary);
    for (size_t i = 0; i < json_array_size(detail); i++)
        check_shown(json_string_value(json_array_get(detail, i)));
}

static void on_hook(void *owner, bool standby)
{
}

static bool call_node(void *owner, const json_t *call, struct error *err)
{
    return json_get_string(call, "target") ? true : (abort(), false);
}

static void visit(struct event_base *loop, struct portal *portal, struct cursor in, size_t piece)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) < 0)
        abort();
    portal_serve(portal, pair[0], &(struct actor){ 1 });
    for (struct cursor part; in.len && cursor_slice(&in, piece < in.len ? piece : in.len, &part);) {
        send(pair[1], part.data, part.len, MSG_NOSIGNAL);
        event_base_loop(loop, EVLOOP_NONBLOCK);
    }
    char answer[4096];
    struct http_head head;
    struct error err;
    ssize_t got = recv(pair[1], answer, sizeof answer, 0);
    if (got > 0 &&
        http_parse_response((struct cursor){ answer, (size_t)got }, &head, &err) != HTTP_COMPLETE)
        abort();
    close(pair[1]);
    event_base_loop(loop, EVLOOP_NONBLOCK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct policy *policy;
    static char *policy_text = text;
    struct error err;
    policy = policy ?: policy_load((struct cursor){ text, strlen(text) }, &err);
    if (!policy)
        abort();
    struct event_base *loop = event_base_new();
    struct audit *audit =
        audit_new(memfd_create("audit", 0), &(struct audit_source){ "job", "id", "", 1, policy });
    struct asks *asks =
        asks_new(&(struct asks_config){ loop, audit, "job", ASKS_DEFAULT_TIMEOUT_MS, on_changed });
    struct portal *portal = portal_new(&(struct portal_config){
        loop, { asks, audit, &policy }, "job", &policy_text, call_node, on_hook });

    struct cursor in = { (const char *)data, size };
    visit(loop, portal, in, 1 + size / 3);
    /* As a body too, which needs no luck with its length. */
    for (const char *const *path = (const char *[]){ "gate", "proposals", NULL }; *path; path++) {
        scoped_buf struct buf request = { 0 };
        buf_printf(&request, "POST /v1/%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", *path, size);
        buf_add(&request, data, size);
        visit(loop, portal, (struct cursor){ request.data, request.len }, 4096);
    }
    portal_free(portal);
    asks_free(asks);
    audit_free(audit);
    event_base_free(loop);
    return 0;
}
