/* The tools of approvals. None decides one, and the node would refuse it if one tried. */
#include <poll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "mcp/access.h"
#include "mcp/tools.h"

static char *path_of(const json_t *arguments, const char *action, struct error *err)
{
    const char *id = json_get_string(arguments, "id");
    if (call_name_is_plain(id))
        return xasprintf("/v1/approvals/%s%s", id, action);
    error_set(err, "not_found", "there is no approval '%.100s'", id);
    error_set_hint(err, "list_approvals gives their ids");
    return NULL;
}

static json_t *post_without(const char *member, struct call call, struct error *err)
{
    scoped_json json_t *body = json_copy((json_t *)call.body);
    json_object_del(body, member);
    call.body = body;
    return access_json(call, err);
}

json_t *tool_list_approvals(const json_t *arguments, struct error *err)
{
    const char *path = json_get_bool(arguments, "all") ? "/v1/approvals?all" : "/v1/approvals";
    return tools_wrap("approvals", access_json((struct call){ "GET", .path = path }, err));
}

static bool await_news(struct wire *news, int64_t deadline)
{
    int64_t left = deadline - clock_ms(CLOCK_MONOTONIC);
    if (left <= 0 || poll(&(struct pollfd){ news->fd, POLLIN }, 1, (int)left) <= 0)
        return false;
    buf_free(&news->in);
    if (!wire_fill(news))
        wire_close(news);
    return true;
}

/* The stream of all approvals only tells us when to look again. It ends with its node, or after 30
 * silent seconds at cordon.internal, and is then opened again. */
json_t *tool_get_approval(const json_t *arguments, struct error *err)
{
    json_int_t seconds = json_get_integer(arguments, "wait_seconds");
    int64_t deadline = clock_ms(CLOCK_MONOTONIC) + 1000 * seconds;
    struct call follow = access_call((struct call){ "GET", .path = "/v1/approvals?all&follow" });
    scoped_wire struct wire news = { .fd = -1 };
    scoped_free char *path = path_of(arguments, "", err);
    while (path && (seconds == 0 || news.fd >= 0 || call_open(&follow, &news, err))) {
        scoped_json json_t *approval = access_json((struct call){ "GET", .path = path }, err);
        if (!json_member_is(approval, "state", "pending") || !await_news(&news, deadline))
            return move_ptr(&approval);
    }
    return NULL;
}

json_t *tool_propose_host(const json_t *arguments, struct error *err)
{
    const char *sandbox = json_get_string(arguments, "sandbox");
    return post_without("sandbox", (struct call){ "POST", sandbox, "/proposals", arguments }, err);
}

json_t *tool_flag_approval(const json_t *arguments, struct error *err)
{
    scoped_free char *path = path_of(arguments, "/flag", err);
    return path ? post_without("id", (struct call){ "POST", NULL, path, arguments }, err) : NULL;
}
