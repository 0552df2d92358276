#include "mcp/access.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/request.h"
#include "proxy/names.h"

#define TOKEN "CORDON_TOKEN"

static struct {
    json_t *sandbox; /* what cordon.internal says of it */
    json_t *options; /* as a launch request */
    json_t *session; /* {id, token} */
} way;

static bool is_in_sandbox(void)
{
    scoped_buf struct buf init = { 0 };
    return file_read(AT_FDCWD, "/proc/1/comm", 64, &init) &&
           cursor_is(buf_view(&init), "cordon-init\n");
}

static int connect_portal(struct error *err)
{
    struct sockaddr_in portal = { AF_INET, htons(80), { htonl(PORTAL_ADDRESS) } };
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&portal, sizeof portal) == 0 &&
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0)
        return move_fd(&fd);
    error_set_errno(err, "node_unreachable", "cannot reach " PORTAL_NAME);
    return -1;
}

static bool has_options(const struct args *args)
{
    return args->policies.len || args->allow.len || args->providers.len || args->env.len ||
           args->publish.len || args->expose.len || args->profile || args->agent || args->image ||
           args->driver || args->timeout || args->cpu || args->memory || args->pids ||
           args->ssh_agent || args->login || args->account;
}

static bool open_inside(const struct args *args, struct error *err)
{
    if (has_options(args)) {
        error_set(err, "usage", "in a sandbox, `cordon mcp` takes no options");
        return fail_hint(err, "a new sandbox gets this one's policy, which create_sandbox narrows");
    }
    way.sandbox = call_json(&(struct call){ "GET", .path = "/", .connect = connect_portal }, err);
    if (!way.sandbox || json_get_bool(way.sandbox, "node_api"))
        return way.sandbox != NULL;
    error_set(err, "forbidden", "this sandbox has no access to the node");
    return fail_hint(err, "a person can start it with `--provider cordon`");
}

static bool tell_options(const char *method, const char *path, json_t **ret, struct error *err)
{
    *ret = call_json(&(struct call){ method, .path = path, way.options, .secret = true }, err);
    if (!way.session)
        return false;
    if (setenv(TOKEN, json_get_string(way.session, "token") ?: "", 1) < 0)
        abort();
    return *ret != NULL;
}

bool access_open(const struct args *args, struct error *err)
{
    if (is_in_sandbox())
        return open_inside(args, err);
    way.options = request_launch(args, err);
    return way.options && request_add_process(way.options, &args->env, REQUEST_RUN, err) &&
           tell_options("POST", "/v1/delegations", &way.session, err);
}

bool access_renew(struct error *err)
{
    if (!way.session || strcmp(err->code, "delegation_lapsed") != 0)
        return false;
    scoped_free char *path = xasprintf("/v1/delegations/%s", json_get_string(way.session, "id"));
    scoped_json json_t *answer = NULL;
    unsetenv(TOKEN);
    return tell_options("PUT", path, &answer, err);
}

const char *access_own_sandbox(void)
{
    return json_get_string(way.sandbox, "sandbox");
}

struct call access_call(struct call call)
{
    call.connect = way.sandbox ? connect_portal : NULL;
    return call;
}

json_t *access_json(struct call call, struct error *err)
{
    call = access_call(call);
    return call_json(&call, err) ?: access_renew(err) ? call_json(&call, err) : NULL;
}
