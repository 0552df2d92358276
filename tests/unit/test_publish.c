/* Published ports, and through them the relay. */
#include "net_rig.h"

#include <sys/socket.h>

#include "proxy/publish.h"

static struct publish *publish;
static uint32_t asked;
static int client, server;

static void on_dial(void *owner, uint32_t id, uint16_t port)
{
    assert_int_equal(port, 3000);
    asked = id;
}

static struct inward inward = { on_dial };

static struct publish *publish_8080(struct error *err)
{
    static const struct published_port port = { 8080, 3000 };
    return publish_new(&(struct publish_config){ rig_loop, &port, 1, rig_audit, &inward }, err);
}

static int visit(void)
{
    int fd = rig_connect("127.0.0.1", 8080, SOCK_STREAM);
    asked = 0;
    rig_until(asked);
    return fd;
}

static int set_up(void **state)
{
    struct error err;
    int inside;
    rig_start();
    publish = publish_8080(&err);
    client = visit();
    server = rig_pair(&inside);
    inward_answer(&inward, asked, inside);
    return 0;
}

static int tear_down(void **state)
{
    publish_free(publish);
    rig_stop();
    return 0;
}

static void a_taken_port_is_a_typed_error(void **state)
{
    struct error err;
    assert_null(publish_8080(&err));
    assert_string_equal(err.code, "port_in_use");
}

static void a_visit_to_nobody_is_reset(void **state)
{
    int fd = visit();
    inward_answer(&inward, asked, -1);
    rig_expect_end(fd, "", ECONNRESET);
    assert_true(rig_logged("\"direction_id\":1"));
}

static void carries_bulk_and_half_closes(void **state)
{
    rig_stream(client, server, 20 << 20);
    shutdown(client, SHUT_WR);
    rig_expect_end(server, "", 0);
    rig_stream(server, client, 20 << 20);
    shutdown(server, SHUT_WR);
    rig_expect_end(client, "", 0);
}

static void a_reset_follows_the_last_bytes(void **state)
{
    rig_send(server, "partial");
    rig_reset(server);
    rig_expect_end(client, "partial", ECONNRESET);
}

static void a_reset_that_a_write_finds_is_still_one(void **state)
{
    rig_send(client, "more");
    rig_send(server, "too large");
    rig_reset(server);
    rig_expect_end(client, "too large", ECONNRESET);
}

static void a_reset_in_bulk_is_still_one(void **state)
{
    rig_stream(client, server, 4 << 20);
    rig_reset(client);
    rig_expect_end(server, "", ECONNRESET);
}

static void urgent_data_does_not_stop_the_stream(void **state)
{
    rig_stream(server, client, 4 << 20);
    assert_int_equal(send(server, "!", 1, MSG_OOB), 1);
    rig_send(server, "after");
    shutdown(server, SHUT_WR);
    rig_expect_end(client, "after", 0);
}

static void is_busy_until_bytes_have_left(void **state)
{
    assert_false(publish_busy(publish));
    rig_send(server, "bye");
    assert_true(publish_busy(publish));
    rig_expect(client, "bye");
    assert_false(publish_busy(publish));
}

static void stopping_with_bytes_undelivered_resets(void **state)
{
    rig_send(server, "lost");
    publish_free(move_ptr(&publish));
    rig_expect_end(client, "", ECONNRESET);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_taken_port_is_a_typed_error),
        TEST(a_visit_to_nobody_is_reset),
        TEST(carries_bulk_and_half_closes),
        TEST(a_reset_follows_the_last_bytes),
        TEST(a_reset_that_a_write_finds_is_still_one),
        TEST(a_reset_in_bulk_is_still_one),
        TEST(urgent_data_does_not_stop_the_stream),
        TEST(is_busy_until_bytes_have_left),
        TEST(stopping_with_bytes_undelivered_resets),
    };
    return rig_isolate() ? cmocka_run_group_tests(tests, NULL, NULL) : RIG_SKIP;
}
