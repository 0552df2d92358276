/* Both ends of a driver's stream, on one loop. */
#include "expect.h"
#include "parser_samples.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/wire.h"
#include "bridge/channel.h"
#include "bridge/hearsay.h"
#include "bridge/pipes.h"
#include "proxy/socket.h"
#include "sandbox/messages.h"

#define BODY(literal) ((struct cursor)CURSOR_OF(literal))

static struct event_base *loop;
static struct mux *bridge, *outpost;
static bool broken; /* the bridge has heard nonsense */

static bool refuse(void *owner, const struct packet *packet)
{
    return false;
}

static void on_ended(void *owner, bool nonsense)
{
    broken |= nonsense;
}

static void on_turned(void *owner)
{
}

/* Until nothing is left to do: over Unix sockets and loopback, a write has arrived when it returns.
 */
static void settle(void)
{
    event_base_loop(loop, EVLOOP_NONBLOCK);
}

static int set_up(void **state)
{
    static const struct mux_handlers handlers = { refuse, on_ended, on_turned };
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    broken = false;
    bridge = mux_new(loop, MUX_BRIDGE, &handlers, NULL);
    outpost = mux_new(loop, MUX_OUTPOST, &handlers, NULL);
    mux_connect(bridge, pair[0], dup(pair[0]));
    mux_connect(outpost, pair[1], dup(pair[1]));
    settle();
    return 0;
}

static int tear_down(void **state)
{
    mux_free(bridge);
    mux_free(outpost);
    return 0;
}

static void tcp_pair(int ret[2])
{
    struct sockaddr_in at = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
    scoped_fd int listener = socket(AF_INET, SOCK_STREAM, 0);
    ret[0] = socket(AF_INET, SOCK_STREAM, 0);
    assert_true(bind(listener, (void *)&at, sizeof at) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, (void *)&at, &(socklen_t){ sizeof at }) == 0 &&
                connect(ret[0], (void *)&at, sizeof at) == 0);
    ret[1] = accept(listener, NULL, NULL);
    socket_adopt(ret[1]);
}

/* A connection through the stream. */
struct ends {
    uint32_t id;
    int inside, outside;
};

static void ends_close(struct ends *ends)
{
    close_fd(&ends->inside);
    close_fd(&ends->outside);
}

static struct ends connect_through(void)
{
    int inside[2], outside[2];
    tcp_pair(inside);
    tcp_pair(outside);
    uint32_t id = channel_open(outpost, CHANNEL_TCP, inside[0]);
    assert_true(channel_accept(bridge, id, CHANNEL_TCP, outside[0]));
    return (struct ends){ id, inside[1], outside[1] };
}

static void put(int fd, const char *text)
{
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    settle();
}

/* As read(2), while the loop runs. */
static ssize_t await(int fd, char *ret, size_t len)
{
    for (int tries = 0; tries < 20000; tries++) {
        settle();
        ssize_t got = read(fd, ret, len);
        if (got >= 0 || errno != EAGAIN)
            return got;
        usleep(1000);
    }
    return -1;
}

static void expect(int fd, const char *text)
{
    char got[64] = "";
    assert_int_equal(await(fd, got, strlen(text) ?: 1), strlen(text));
    assert_string_equal(got, text);
}

static void a_half_close_leaves_the_other_half(void **state)
{
    scoped(ends_close) struct ends ends = connect_through();
    put(ends.inside, "question");
    shutdown(ends.inside, SHUT_WR);
    expect(ends.outside, "question");
    expect(ends.outside, "");
    put(ends.outside, "answer");
    close_fd(&ends.outside);
    expect(ends.inside, "answer");
    expect(ends.inside, "");
}

static void a_reset_stays_one_and_follows_the_bytes(void **state)
{
    scoped(ends_close) struct ends ends = connect_through();
    put(ends.outside, "half of it");
    socket_reset(&ends.outside);
    expect(ends.inside, "half of it");
    assert_int_equal(await(ends.inside, &(char){ 0 }, 1), -1);
    assert_int_equal(errno, ECONNRESET);
}

static void a_lost_stream_resets_what_was_not_complete(void **state)
{
    scoped(ends_close) struct ends ends = connect_through();
    mux_hang_up(outpost);
    assert_int_equal(await(ends.outside, &(char){ 0 }, 1), -1);
    assert_int_equal(errno, ECONNRESET);
    assert_false(broken);
}

static void a_stalled_channel_holds_up_no_other_and_loses_nothing(void **state)
{
    scoped(ends_close) struct ends stalled = connect_through();
    scoped(ends_close) struct ends other = connect_through();
    static char block[251 * 256];
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = (char)(i % 251);
    size_t sent = 0;
    for (ssize_t wrote;
         (wrote = write(stalled.inside, block + sent % 251, sizeof block - 251)) > 0;) {
        sent += (size_t)wrote;
        assert_true(sent < 256 << 20);
        settle();
    }
    assert_true(channels_writing(bridge));
    put(other.inside, "still here");
    expect(other.outside, "still here");

    for (size_t taken = 0; taken < sent;) {
        char got[32 << 10];
        ssize_t len = await(stalled.outside, got, sizeof got);
        assert_true(len > 0);
        assert_memory_equal(got, block + taken % 251, (size_t)len);
        taken += (size_t)len;
    }
}

static void input_that_was_not_read_stays_where_it_was(void **state)
{
    int lent[2], borrowed[2] = { -1, -1 };
    assert_true(pipe2(lent, O_NONBLOCK) == 0 && pipe2(borrowed, O_NONBLOCK) == 0);
    uint32_t id = channel_open(bridge, CHANNEL_LENDER, dup(lent[0]));
    assert_true(channel_accept(outpost, id, CHANNEL_BORROWER, borrowed[1]));
    put(lent[1], "one ");
    assert_int_equal(pipe_unread(lent[0]), 4);
    expect(borrowed[0], "one ");
    put(lent[1], "two three");
    expect(borrowed[0], "two ");
    channel_conclude(outpost, id);
    expect(lent[0], "three");
    for (int *fd = (int[]){ lent[0], lent[1], borrowed[0], -1 }; *fd >= 0; fd++)
        close(*fd);
}

static void the_last_output_does_not_wait_for_its_reader(void **state)
{
    int inside[2], outside[2] = { -1, -1 };
    assert_true(pipe2(inside, O_NONBLOCK) == 0 &&
                socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, outside) == 0);
    uint32_t id = channel_open(outpost, CHANNEL_SOURCE, inside[0]);
    assert_true(channel_accept(bridge, id, CHANNEL_STAND_IN, outside[0]));
    static char block[4096];
    size_t sent = 0;
    for (; write(inside[1], block, sizeof block) > 0; sent += sizeof block)
        settle();
    channel_conclude(outpost, id);
    settle();
    scoped_buf struct buf rest = { 0 };
    scoped_fd int reclaimed = channel_reclaim(bridge, id, &rest);
    assert_int_equal(pipe_unread(outside[1]) + rest.len, sent);
    assert_false(broken);
    close(inside[1]);
    close(outside[1]);
}

static void a_sender_is_held_to_the_window(void **state)
{
    scoped(ends_close) struct ends ends = connect_through();
    static char block[CHANNEL_WINDOW + 1];
    mux_send(outpost, &(struct packet){ PACKET_DATA, 1, { ends.id }, { block, sizeof block } });
    settle();
    assert_true(broken);
}

static void credit_is_only_for_what_was_sent(void **state)
{
    scoped(ends_close) struct ends ends = connect_through();
    put(ends.outside, "four");
    expect(ends.inside, "four");
    mux_send(outpost, &(struct packet){ PACKET_CREDIT, 1, { ends.id }, NUMBERS(4) });
    settle();
    assert_false(broken);
    mux_send(outpost, &(struct packet){ PACKET_CREDIT, 1, { ends.id }, NUMBERS(1) });
    settle();
    assert_true(broken);
}

static void each_end_has_its_own_numbers(void **state)
{
    scoped(ends_close) struct ends ends = connect_through();
    assert_true(channel_accept(bridge, ends.id + 2, CHANNEL_TCP, -1));
    assert_false(channel_accept(bridge, ends.id, CHANNEL_TCP, -1));
    assert_false(channel_accept(bridge, ends.id + 1, CHANNEL_TCP, -1));
    assert_false(channel_accept(bridge, 0, CHANNEL_TCP, -1));
}

static void only_what_init_could_say_is_well_formed(void **state)
{
    const struct {
        enum init_frame type;
        struct cursor good, bad;
    } cases[] = {
        { INIT_READY, NO_BODY, BODY("x") },
        { INIT_EXITED, NUMBERS(1, 255), NUMBERS(1, 256) },
        { INIT_EXITED, NUMBERS(1, 0, 1), NUMBERS(1, 0, 2) },
        { INIT_FAILED, BODY("mount_failed\0a\0b\0"), BODY("\x1b[2J\0a\0b\0") },
        { INIT_PORTS, NUMBERS(80, 65535), NUMBERS(80, 65536) },
        { INIT_CONNECT, NUMBERS(1, 0, 0, 0, 1, 443, 1, 7, 0),
          NUMBERS(1, 0, 0, 0, 1, 443, 1, 7, 1) },
        { INIT_USAGE, NUMBERS(0, 0, 0, 0, 0, 0, 0, 0, 0, 0),
          NUMBERS(~0U, ~0U, 0, 0, 0, 0, 0, 0, 0, 0) },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        uint16_t type = PACKET_INIT + cases[i].type;
        assert_true(hearsay_is_well_formed(&(struct packet){ type, .body = cases[i].good }));
        assert_false(hearsay_is_well_formed(&(struct packet){ type, .body = cases[i].bad }));
        assert_false(hearsay_is_well_formed(&(struct packet){ type, 1, { 2 }, cases[i].good }));
    }
    static const enum init_frame never[] = { INIT_SPAWN, INIT_WANT_TRUST, INIT_PROGRAM, INIT_REST };
    for (size_t i = 0; i < ARRAY_LEN(never); i++)
        assert_false(
            hearsay_is_well_formed(&(struct packet){ PACKET_INIT + never[i], .body = BODY("\0") }));
}

/* Others' outposts depend on these. */
static void the_numbers_are_those_of_the_specification(void **state)
{
    assert_int_equal(PACKET_INIT + INIT_TRUST, 263);
    assert_int_equal(PACKET_INIT + INIT_READY, 275);
    assert_int_equal(PACKET_INIT + INIT_PINNED, 294);
    assert_int_equal(sizeof(struct spawn_settings), 336);
}

static void keeps_its_properties(void **state)
{
    const struct packet parts[] = {
        { PACKET_INIT + INIT_JOINED, 1, { 2 }, NUMBERS(1) },
        { PACKET_INIT + INIT_STARTED, 2, { 4, 6 }, NUMBERS(1, 12) },
        { PACKET_INIT + INIT_EXITED, .body = NUMBERS(1, 0) },
        { PACKET_INIT + INIT_FAILED, .body = BODY("a\0b\0c\0") },
        { PACKET_DATA, 1, { 2 }, BODY("bytes") },
        { PACKET_LAST, 1, { 4 }, BODY("more") },
        { PACKET_CREDIT, 1, { 2 }, NUMBERS(0) },
        { PACKET_END, 1, { 4 } },
        { PACKET_RESET, 1, { 2 } },
    };
    for (size_t round = 0; round < 500; round++) {
        scoped_buf struct buf text = { 0 };
        packet_write(&text, &PICK(parts));
        for (size_t count = pick(8); count > 0; count--)
            packet_write(&text, &PICK(parts));
        check_variants(&text);
    }
}

#define ON_A_STREAM(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    loop = event_base_new();
    const struct CMUnitTest tests[] = {
        ON_A_STREAM(a_half_close_leaves_the_other_half),
        ON_A_STREAM(a_reset_stays_one_and_follows_the_bytes),
        ON_A_STREAM(a_lost_stream_resets_what_was_not_complete),
        ON_A_STREAM(a_stalled_channel_holds_up_no_other_and_loses_nothing),
        ON_A_STREAM(input_that_was_not_read_stays_where_it_was),
        ON_A_STREAM(the_last_output_does_not_wait_for_its_reader),
        ON_A_STREAM(a_sender_is_held_to_the_window),
        ON_A_STREAM(credit_is_only_for_what_was_sent),
        ON_A_STREAM(each_end_has_its_own_numbers),
        cmocka_unit_test(only_what_init_could_say_is_well_formed),
        cmocka_unit_test(the_numbers_are_those_of_the_specification),
        cmocka_unit_test(keeps_its_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
