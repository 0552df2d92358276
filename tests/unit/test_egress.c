/* The test plays init, the workload, the servers and the host's name server. */
#include "net_rig.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <fcntl.h>

#include "policy/network.h"
#include "proxy/egress.h"

#define GOOD "GET / HTTP/1.1\r\nHost: Pinned.test.\r\n\r\n"
#define EVIL "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"
#define H2C "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

static const char rules_text[] = "{\"web\": {\"endpoints\": ["
                                 "{\"host\": \"pinned.test\", \"ports\": [22, 80, 443]},"
                                 "{\"host\": \"exact.test\", \"ports\": [22]},"
                                 "{\"host\": \"*.wild.test\", \"ports\": [22]},"
                                 "{\"host\": \"10.9.8.7\", \"ports\": [80]},"
                                 "{\"host\": \"host.cordon.internal\", \"ports\": [80]}]}}";
static const char settings_text[] =
    "{\"hosts\": {\"pinned.test\": [\"127.0.0.2\", \"127.0.0.3\"]}}";

static struct policy policy;
static json_t *settings;
static struct egress *egress;
static int verdict, name_server;
static uint32_t last_id;

static void on_verdict(void *owner, uint32_t id, int error)
{
    assert_true(id == last_id && verdict == -1);
    verdict = error;
}

static int set_up(void **state)
{
    struct error err;
    rig_start();
    rig_replace_file("/etc/hosts", "");
    rig_replace_file("/etc/resolv.conf", "nameserver 127.0.0.54\nsearch corp.test\n");
    name_server = rig_bind("127.0.0.54", 53, SOCK_DGRAM);
    scoped_json json_t *rules = json_parse(BYTES(rules_text), &err);
    policy.network = network_policy_new(rules, &err);
    settings = json_parse(BYTES(settings_text), &err);
    egress = egress_new(&(struct egress_config){ rig_loop, &policy, settings, rig_audit, on_verdict,
                                                 .sandbox = "box" });
    egress_serve_names(egress, dup(rig_bind("127.0.0.53", 53, SOCK_DGRAM)),
                       dup(rig_bind("127.0.0.53", 53, SOCK_STREAM)));
    return 0;
}

static int tear_down(void **state)
{
    egress_free(egress);
    network_policy_free(policy.network);
    json_decref(settings);
    rig_stop();
    return 0;
}

static struct in6_addr resolve(const char *name, int type)
{
    scoped_buf struct buf query = { 0 }, framed = { 0 };
    put_query(&query, name, ns_t_a);
    if (type == SOCK_STREAM)
        put_u16(&framed, query.len);
    buf_add(&framed, query.data, query.len);
    int fd = rig_connect("127.0.0.53", 53, type);
    assert_int_equal(write(fd, framed.data, framed.len), framed.len);
    rig_until(rig_readable(fd));
    char reply[512];
    struct in_addr v4;
    assert_int_equal(read(fd, reply, sizeof reply), framed.len + 16);
    memcpy(&v4, reply + framed.len + 12, sizeof v4);
    return address_from_v4(v4);
}

static void start_dial(const char *host, uint16_t port, bool blocking)
{
    struct dial dial = { .id = ++last_id, .port = port, .blocking = blocking };
    if (!address_parse(host, &dial.address))
        dial.address = resolve(host, SOCK_DGRAM);
    verdict = -1;
    egress_connect(egress, &dial);
}

static int await_verdict(void)
{
    rig_until(verdict != -1);
    return verdict;
}

static int dial(const char *host, uint16_t port)
{
    start_dial(host, port, true);
    return await_verdict();
}

static int join(void)
{
    int other, fd = rig_pair(&other);
    assert_int_equal(await_verdict(), 0);
    egress_joined(egress, last_id, other);
    return fd;
}

static int open_to(const char *host, uint16_t port)
{
    start_dial(host, port, true);
    return join();
}

/* Answers the queries for A and AAAA. Without an address, the name does not exist. */
static void serve_names(int fd, const char *address)
{
    for (int i = 0; i < 2; i++) {
        scoped_buf struct buf message = { 0 };
        struct sockaddr_in from;
        socklen_t size = sizeof from;
        rig_until(rig_readable(fd));
        buf_commit(&message, (size_t)recvfrom(fd, buf_reserve(&message, 512), 512, 0,
                                              (struct sockaddr *)&from, &size));
        assert_null(memmem(message.data, message.len, "corp", 4));
        message.data[2] |= (char)0x80;
        message.data[3] = address ? ns_r_noerror : ns_r_nxdomain;
        if (address && message.data[message.len - 3] == ns_t_a) {
            message.data[7] = 1;
            buf_add(&message, "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4", 12);
            buf_add(&message, &(in_addr_t){ inet_addr(address) }, 4);
        }
        sendto(fd, message.data, message.len, 0, (struct sockaddr *)&from, size);
    }
}

static void expect_reply(int fd, const char *start, const char *part)
{
    scoped_buf struct buf reply = { 0 };
    assert_int_equal(rig_drain(fd, &reply), 0);
    assert_memory_equal(reply.data, start, strlen(start));
    assert_non_null(strstr(reply.data, part));
}

static void expect_alert(int fd)
{
    scoped_buf struct buf reply = { 0 };
    assert_int_equal(rig_drain(fd, &reply), 0);
    assert_int_equal(reply.len, 7);
    assert_memory_equal(reply.data, "\x15\3\3\0\2\2\x31", 7);
}

static void send_hello(int fd, const char *name)
{
    scoped_buf struct buf hello = { 0 };
    put_hello(&hello, name, 1, 20);
    assert_int_equal(write(fd, hello.data, hello.len), hello.len);
}

static void udp_and_tcp_give_one_answer(void **state)
{
    struct in6_addr udp = resolve("a.test", SOCK_DGRAM), tcp = resolve("a.test", SOCK_STREAM);
    assert_memory_equal(&udp, &tcp, sizeof udp);
    assert_false(rig_readable(name_server));
}

static void a_refusal_explains_itself_and_asks_nobody(void **state)
{
    assert_int_equal(dial("denied.test", 22), EACCES);
    assert_true(rig_logged("--allow denied.test:22"));
    assert_int_equal(dial("198.18.9.9", 22), EACCES);

    int fd = open_to("denied.test", 80);
    rig_send(fd, EVIL);
    expect_reply(fd, "HTTP/1.1 403 ",
                 "(rule default-deny, layer default, revision 4)\n"
                 "To allow it, start the sandbox with: --allow denied.test\n");
    fd = open_to("denied.test", 443);
    send_hello(fd, "denied.test");
    expect_alert(fd);
    assert_false(rig_readable(name_server));
}

static void the_server_may_speak_first(void **state)
{
    assert_int_equal(dial("pinned.test", 22), ECONNREFUSED);
    int listener = rig_bind("127.0.0.3", 22, SOCK_STREAM);
    int client = open_to("pinned.test", 22), server = rig_accept(listener);
    rig_send(server, "220 hello\r\n");
    rig_expect(client, "220 hello\r\n");
    rig_send(client, "QUIT");
    assert_true(egress_busy(egress));
    rig_expect(server, "QUIT");
    assert_false(egress_busy(egress));
    rig_stream(server, client, 20 << 20);
}

/* A listener whose queue is full drops SYNs. */
static void a_silent_address_is_overtaken(void **state)
{
    assert_int_equal(listen(rig_bind("127.0.0.2", 22, SOCK_STREAM), 0), 0);
    rig_connect("127.0.0.2", 22, SOCK_STREAM);
    int listener = rig_bind("127.0.0.3", 22, SOCK_STREAM);
    start_dial("pinned.test", 22, false);
    int client = join();
    assert_false(rig_readable(listener));
    rig_send(client, "early");
    rig_expect(rig_accept(listener), "early");
}

static void a_late_failure_is_a_reset(void **state)
{
    start_dial("exact.test", 22, false);
    int client = join();
    serve_names(name_server, NULL);
    rig_expect_end(client, "", ECONNRESET);

    start_dial("exact.test", 22, true);
    serve_names(name_server, NULL);
    assert_int_equal(await_verdict(), EHOSTUNREACH);
}

static void resolved_addresses_are_checked(void **state)
{
    int listener = rig_bind("0.0.0.0", 22, SOCK_STREAM);
    rig_replace_file("/etc/hosts", "127.0.0.1 exact.test\n10.9.8.7 a.wild.test\n");
    assert_int_equal(dial("exact.test", 22), EACCES);
    assert_int_equal(dial("a.wild.test", 22), EACCES);
    assert_true(rig_logged("\"hostname\":\"a.wild.test\",\"ip\":\"10.9.8.7\""));
    assert_false(rig_readable(listener));

    rig_replace_file("/etc/hosts", "127.0.0.1 exact.test\n10.9.8.7 exact.test\n");
    assert_int_equal(dial("exact.test", 22), 0);
    struct sockaddr_in reached = { 0 };
    getsockname(rig_accept(listener), (struct sockaddr *)&reached, &(socklen_t){ sizeof reached });
    assert_string_equal(inet_ntoa(reached.sin_addr), "10.9.8.7");
}

static void the_current_name_server_is_asked_once(void **state)
{
    rig_bind("10.9.8.7", 22, SOCK_STREAM);
    start_dial("exact.test", 22, true);
    serve_names(name_server, NULL);
    assert_int_equal(await_verdict(), EHOSTUNREACH);

    int other = rig_bind("127.0.0.55", 53, SOCK_DGRAM);
    rig_replace_file("/etc/resolv.conf", "nameserver 127.0.0.55\n");
    start_dial("exact.test", 22, true);
    serve_names(other, "10.9.8.7");
    assert_int_equal(await_verdict(), 0);
    assert_int_equal(dial("exact.test", 22), 0);
    assert_false(rig_readable(other) || rig_readable(name_server));
}

static void a_caller_may_leave_during_the_lookup(void **state)
{
    int listener = rig_bind("10.9.8.7", 22, SOCK_STREAM);
    start_dial("exact.test", 22, false);
    assert_int_equal(await_verdict(), 0);
    egress_joined(egress, last_id, -1);
    start_dial("exact.test", 22, true);
    serve_names(name_server, "10.9.8.7");
    assert_int_equal(await_verdict(), 0);
    rig_accept(listener);
    assert_false(rig_readable(listener));
    start_dial("unanswered.wild.test", 22, true);
}

static void sni_must_agree(void **state)
{
    int listener = rig_bind("127.0.0.2", 443, SOCK_STREAM);
    send_hello(open_to("pinned.test", 443), "pinned.test");
    rig_expect(rig_accept(listener), "\x16\3\1");

    int client = open_to("pinned.test", 443), server = rig_accept(listener);
    send_hello(client, "evil.test");
    expect_alert(client);
    rig_expect_end(server, "", ECONNRESET);
    assert_true(rig_logged("the TLS server name names another host, evil.test"));
}

static void each_request_must_agree(void **state)
{
    int listener = rig_bind("127.0.0.2", 80, SOCK_STREAM);
    int client = open_to("pinned.test", 80), server = rig_accept(listener);
    const char *upload = "PUT / HTTP/1.1\r\nHost: pinned.test\r\nContent-Length: 5000000\r\n\r\n";
    rig_send(client, upload);
    rig_expect(server, upload);
    rig_stream(client, server, 5000000);
    rig_send(client, GOOD EVIL);
    rig_expect_end(server, GOOD, 0);
    rig_send(server, "answers;");
    shutdown(server, SHUT_WR);
    expect_reply(client, "answers;HTTP/1.1 403 ", "Host names another host, evil.test (rule web,");
}

static void check_request(int listener, const char *host, const char *request, bool passes)
{
    int client = open_to(host, 80), server = rig_accept(listener);
    rig_send(client, request);
    if (passes) {
        rig_expect(server, request);
    } else {
        expect_reply(client, "HTTP/1.1 403 ", "rule web");
        rig_expect_end(server, "", ECONNRESET);
    }
}

static void addresses_and_the_host_have_names_too(void **state)
{
    int listener = rig_bind("::", 80, SOCK_STREAM);
    check_request(listener, "10.9.8.7", "GET / HTTP/1.1\r\nHost: 10.9.8.7\r\n\r\n", true);
    check_request(listener, "10.9.8.7", EVIL, false);
    check_request(listener, "host.docker.internal", "GET / HTTP/1.1\r\nHost: [::1]:80\r\n\r\n",
                  true);
    check_request(listener, "host.docker.internal", EVIL, false);
    check_request(listener, "host.cordon.internal", H2C, true);
    check_request(listener, "pinned.test", H2C, false);
}

static void the_host_is_reached_on_ipv6_too(void **state)
{
    int listener = rig_bind("::1", 80, SOCK_STREAM);
    check_request(listener, "host.cordon.internal", "GET / HTTP/1.0\r\n\r\n", true);
}

static void what_cannot_be_recorded_is_not_dialled(void **state)
{
    int listener = rig_bind("127.0.0.2", 22, SOCK_STREAM);
    assert_int_equal(fcntl(rig_log, F_ADD_SEALS, F_SEAL_GROW), 0);
    assert_int_equal(dial("pinned.test", 22), EACCES);
    assert_false(rig_readable(listener));
    scoped_json json_t *summary = audit_refusals(rig_audit);
    assert_string_equal(json_get_string(json_array_get(summary, 0), "rule"), AUDIT_FAILURE_RULE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(udp_and_tcp_give_one_answer),
        TEST(a_refusal_explains_itself_and_asks_nobody),
        TEST(the_server_may_speak_first),
        TEST(a_silent_address_is_overtaken),
        TEST(a_late_failure_is_a_reset),
        TEST(resolved_addresses_are_checked),
        TEST(the_current_name_server_is_asked_once),
        TEST(a_caller_may_leave_during_the_lookup),
        TEST(sni_must_agree),
        TEST(each_request_must_agree),
        TEST(addresses_and_the_host_have_names_too),
        TEST(the_host_is_reached_on_ipv6_too),
        TEST(what_cannot_be_recorded_is_not_dialled),
    };
    return rig_isolate() ? cmocka_run_group_tests(tests, NULL, NULL) : RIG_SKIP;
}
