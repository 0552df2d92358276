/* The upstream proxy's setting and handshake, and pinned programs. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/wire.h"
#include "compiler/upstream.h"
#include "proxy/http_connect.h"
#include "proxy/upstream_proxy.h"
#include "supervisor/pins.h"

#undef fail
#include <cmocka.h>

static struct error err;

static struct cursor view(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

static json_t *from_yaml(const char *text)
{
    scoped_tree struct tree *value = tree_parse("node.yaml", view(text), &err);
    scoped_json json_t *settings = json_object();
    assert_non_null(value);
    return upstream_read("upstream_proxy", value, settings, &err) ? move_ptr(&settings) : NULL;
}

static const json_t *proxy_for(const json_t *settings, const char *name, uint16_t port)
{
    struct host host;
    assert_true(host_parse(view(name), &host, NULL));
    return upstream_proxy_find(json_object_get(settings, "upstream_proxy"), &host, port);
}

static void urls_as_people_write_them(void **state)
{
    static const char *const rows[][2] = {
        { "HTTP://Proxy.Test:3128/", "{\"host\":\"proxy.test\",\"port\":3128}" },
        { "' proxy.test '", "{\"host\":\"proxy.test\",\"port\":80}" },
        { "http://[0::1]:8", "{\"host\":\"::1\",\"port\":8}" },
        { "http://a:p%40/@s@h:1", "{\"host\":\"h\",\"port\":1,\"credentials\":\"YTpwQC9Acw==\"}" },
        { "token@h:1", "{\"host\":\"h\",\"port\":1,\"credentials\":\"dG9rZW46\"}" },
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        scoped_json json_t *settings = from_yaml(rows[i][0]);
        scoped_json json_t *wanted = json_parse(view(rows[i][1]), &err);
        assert_true(json_equal(proxy_for(settings, "a.test", 443), wanted));
    }
}

static void bad_urls_are_refused_and_not_repeated(void **state)
{
    static const char *const rows[] = {
        "socks5://u:hush@h:1", "https://u:hush@h",
        "http://u:hush@h:0",   "http://u:hush@h:65536",
        "http://u:hush@",      "http://u:hush",
        "u:hush@h/pac.js",     "[u:hush@h]",
        "{no_proxy: [a]}",     "{url: h, no_proxy: ['u:hush@h']}",
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        assert_null(from_yaml(rows[i]));
        assert_int_equal(err.line, 1);
        assert_null(strstr(err.message, "hush"));
    }
}

static void exceptions_go_direct(void **state)
{
    static const struct {
        const char *host;
        uint16_t port;
        bool direct;
    } rows[] = {
        { "corp.test", 443, true }, { "a.b.corp.test", 80, true },
        { "notcorp.test", 443 },    { "wiki.test", 8443, true },
        { "wiki.test", 443 },       { "10.1.2.3", 443, true },
        { "11.1.2.3", 443 },        { "2001:db8::1", 443, true },
        { "any.test", 22, true },   { HOST_MACHINE_NAME, 443, true },
    };
    scoped_json json_t *settings = from_yaml(
        "{url: p, no_proxy: ['.Corp.test, wiki.test:8443', 10.0.0.0/8, '[2001:db8::1]', '*:22']}");
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        assert_int_equal(!proxy_for(settings, rows[i].host, rows[i].port), rows[i].direct);
}

static void variables_fill_in_for_the_file(void **state)
{
    scoped_json json_t *variables =
        json_pack("{ss ss ss ss}", "https_proxy", "lower:1", "HTTPS_PROXY", "upper:1", "ALL_PROXY",
                  "socks5://s", "NO_PROXY", "<local>,in.test");
    scoped_json json_t *silent = json_object(), *none = from_yaml("none");
    upstream_adopt(silent, variables);
    upstream_adopt(none, variables);
    assert_string_equal(json_get_string(proxy_for(silent, "a.test", 443), "host"), "lower");
    assert_non_null(json_object_get(proxy_for(silent, "a.test", 80), "error"));
    assert_null(proxy_for(silent, "in.test", 443));
    assert_null(proxy_for(none, "a.test", 443));
}

/* CONNECT */

struct asking {
    struct http_connect *attempt;
    int fd;
};

static void on_answer(void *owner, int fd, const struct error *why)
{
    struct asking *asking = owner;
    asking->fd = fd;
    err = why ? *why : (struct error){ 0 };
    http_connect_free(move_ptr(&asking->attempt));
}

/* The proxy's answer arrives `step` bytes at a time. Gives the tunnel, or -1. */
static int ask(const char *answer, size_t step)
{
    int pair[2];
    char request[256] = "";
    struct event_base *loop = event_base_new();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    struct asking asking = { .fd = -1 };
    asking.attempt = http_connect_new(
        &(struct http_connect_config){ loop, pair[0], "::2", 443, "YTpi", on_answer, &asking });
    event_base_loop(loop, EVLOOP_NONBLOCK);
    assert_true(read(pair[1], request, sizeof request - 1) > 0);
    assert_string_equal(
        request,
        "CONNECT [::2]:443 HTTP/1.1\r\nHost: [::2]:443\r\nProxy-Authorization: Basic YTpi\r\n\r\n");
    for (size_t len; (len = strnlen(answer, step)) > 0; answer += len) {
        send(pair[1], answer, len, MSG_NOSIGNAL);
        event_base_loop(loop, EVLOOP_NONBLOCK);
    }
    close(pair[1]);
    event_base_dispatch(loop);
    event_base_free(loop);
    return asking.fd;
}

static void a_tunnel_starts_right_behind_the_head(void **state)
{
    for (size_t step = 1; step < 80; step++) {
        char greeting[16] = "";
        scoped_fd int fd =
            ask("HTTP/1.1 100 Wait\r\n\r\nHTTP/1.0 200 OK\r\nA: b\r\n\r\nSSH-2.0", step);
        assert_int_equal(read(fd, greeting, sizeof greeting - 1), 7);
        assert_string_equal(greeting, "SSH-2.0");
    }
}

static void any_other_answer_is_a_failure(void **state)
{
    static const char *const rows[][2] = {
        { "HTTP/1.1 407 Who\r\n\r\n", "proxy_refused" },
        { "HTTP/1.1 302 There\r\n\r\n", "proxy_refused" },
        { "HTTP/1.1 200 OK\r\n", "proxy_failed" },
        { "SSH-2.0\r\n", "proxy_failed" },
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        assert_int_equal(ask(rows[i][0], 100), -1);
        assert_string_equal(err.code, rows[i][1]);
    }
}

/* Pins */

static int file_of(const char *content)
{
    int fd = memfd_create("program", 0);
    assert_int_equal(write(fd, content, strlen(content)), strlen(content));
    return fd;
}

static void the_content_is_pinned_and_read_once(void **state)
{
    static struct pins pins = { 0 };
    scoped_fd int first = file_of("one"), copy = file_of("one"), other = file_of("two");
    for (int i = 0; i < 3; i++)
        assert_int_equal(pins_check(&pins, "/a", first), PIN_SAME);
    assert_int_equal(pins.hashed, 3);
    for (int i = 0; i < 3; i++)
        assert_int_equal(pins_check(&pins, "/a", other), PIN_CHANGED);
    assert_int_equal(pins.hashed, 6);
    assert_int_equal(pins_check(&pins, "/a", copy), PIN_SAME);
    assert_int_equal(pins_check(&pins, "/b", other), PIN_SAME);
}

static void pins_fail_closed_at_their_limits(void **state)
{
    static struct pins pins = { .hashed = PINS_MAX_HASHED };
    scoped_fd int first = file_of("one"), copy = file_of("one");
    for (unsigned i = 0; i <= PINS_MAX; i++) {
        scoped_free char *path = xasprintf("/%u", i);
        assert_int_equal(pins_check(&pins, path, first), i < PINS_MAX ? PIN_SAME : PIN_TOO_MANY);
    }
    assert_int_equal(pins_check(&pins, "/0", first), PIN_SAME);
    assert_int_equal(pins_check(&pins, "/0", copy), PIN_CHANGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_as_people_write_them),
        cmocka_unit_test(bad_urls_are_refused_and_not_repeated),
        cmocka_unit_test(exceptions_go_direct),
        cmocka_unit_test(variables_fill_in_for_the_file),
        cmocka_unit_test(a_tunnel_starts_right_behind_the_head),
        cmocka_unit_test(any_other_answer_is_a_failure),
        cmocka_unit_test(the_content_is_pinned_and_read_once),
        cmocka_unit_test(pins_fail_closed_at_their_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
