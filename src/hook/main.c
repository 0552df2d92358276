/* cordon-gate: the hook that an agent runs before each tool call. See docs/agents.md.
 *
 * The agent chooses its environment, so it is static, reads no variable and no file, and looks up
 * no name. Whatever goes wrong refuses the call. */
#include <arpa/inet.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "hook/dialect.h"
#include "http/head.h"
#include "proxy/names.h"

enum {
    MAX_EVENT = 8 << 20,
    MAX_REPLY = 1 << 20,
};

static json_t *read_event(struct error *err)
{
    scoped_buf struct buf text = { 0 };
    if (file_read_fd(STDIN_FILENO, MAX_EVENT, &text))
        return json_parse((struct cursor){ text.data ?: "", text.len }, err);
    error_set_errno(err, "hook_malformed", "cannot read its input, of up to %d MiB",
                    MAX_EVENT >> 20);
    return NULL;
}

/* With the links resolved in as much of it as exists. */
static char *real_path(const char *path)
{
    scoped_free char *head = xstrndup(path, PATH_MAX);
    for (char *slash = strchr(head, '\0'); slash && slash > head; slash = strrchr(head, '/')) {
        *slash = '\0';
        scoped_free char *real = realpath(head, NULL);
        const char *rest = path + (slash - head);
        if (real)
            return path_clean(real, rest + strspn(rest, "/"));
    }
    return path_clean("/", path);
}

static void resolve_writes(json_t *request)
{
    json_t *writes = json_object_get(request, "writes");
    for (size_t i = 0; i < json_array_size(writes); i++) {
        scoped_free char *real = real_path(json_string_value(json_array_get(writes, i)));
        json_string_set(json_array_get(writes, i), real); /* unless it is not UTF-8 */
    }
}

/* The wait has no limit of its own: the supervisor ends it when an approval expires. */
static bool exchange(const char *path, const json_t *request, struct buf *reply, struct error *err)
{
    scoped_buf struct buf body = { 0 }, message = { 0 };
    json_write(&body, request);
    buf_printf(&message,
               "POST %s HTTP/1.1\r\nHost: " PORTAL_NAME "\r\nContent-Length: %zu\r\n\r\n%s", path,
               body.len, body.data);
    struct sockaddr_in portal = { AF_INET, htons(80), { htonl(PORTAL_ADDRESS) } };
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&portal, sizeof portal) < 0)
        return fail_errno(err, "hook_failed", "cannot reach " PORTAL_NAME);
    /* A request that is too large is answered before all of it is sent. */
    bool sent = file_write_fd(fd, message.data, message.len);
    return (file_read_fd(fd, MAX_REPLY, reply) && sent) || reply->len > 0 ||
           fail_errno(err, "hook_failed", PORTAL_NAME " did not answer");
}

static json_t *post(const char *path, const json_t *request, struct error *err)
{
    scoped_buf struct buf reply = { 0 };
    struct http_head head;
    if (!exchange(path, request, &reply, err))
        return NULL;
    struct cursor in = { reply.data ?: "", reply.len };
    bool whole = http_parse_response(in, &head, err) == HTTP_COMPLETE && cursor_skip(&in, head.len);
    scoped_json json_t *body = whole ? json_parse(in, err) : NULL;
    if (body && head.status == 200)
        return move_ptr(&body);
    if (json_object_get(body, "error"))
        json_to_error(json_object_get(body, "error"), err);
    else
        error_set(err, "hook_failed", PORTAL_NAME " gave no verdict");
    return NULL;
}

static int give_up(const struct error *err)
{
    scoped_json json_t *error = json_from_error(err); /* escapes the text */
    fprintf(stderr, "cordon: the hook could not judge this call, and refused it: %s [%s]\n",
            json_get_string(error, "message"), json_get_string(error, "code"));
    return HOOK_REFUSED;
}

/* No call depends on this, so a failure has nothing to refuse. */
static int greet(bool standby)
{
    struct error err;
    scoped_json json_t *greeting = json_pack("{s:b}", "standby", standby);
    scoped_json json_t *reply = post("/v1/hook", greeting, &err);
    return reply ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    const char *word = argc == 2 ? argv[1] : "";
    if (strcmp(word, "present") == 0 || strcmp(word, "standby") == 0)
        return greet(strcmp(word, "standby") == 0);
    const struct dialect *dialect = dialect_find(word);
    if (!dialect) {
        fputs("usage: cordon-gate claude|codex|pi|opencode <EVENT\n"
              "       cordon-gate present|standby\n"
              "An agent's hook runs this inside a sandbox.\n",
              stderr);
        return HOOK_REFUSED;
    }
    scoped_json json_t *event = read_event(&err);
    scoped_json json_t *request = event ? dialect_request(dialect, event, &err) : NULL;
    if (!request)
        return give_up(&err);
    resolve_writes(request);
    scoped_json json_t *verdict = post("/v1/gate", request, &err);
    if (!verdict)
        return give_up(&err);

    scoped_buf struct buf answer = { 0 };
    enum hook_status status = dialect_answer(dialect, request, verdict, &answer);
    if (file_write_fd(status == HOOK_REFUSED ? STDERR_FILENO : STDOUT_FILENO, answer.data,
                      answer.len))
        return (int)status;
    error_set_errno(&err, "hook_failed", "cannot answer");
    return give_up(&err);
}
