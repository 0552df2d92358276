/* The node's files follow a station's, and an envoy takes only what a station may say. */
#include "expect.h"
#include "parser_samples.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "fleet/hearsay.h"
#include "fleet/mirror.h"
#include "record/setup_state.h"
#include "sandbox/messages.h"

#define BODY(literal) ((struct cursor)CURSOR_OF(literal))
#define LOOPBACK "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\1"
#define ELSEWHERE "\0\0\0\0\0\0\0\0\0\0\xff\xff\xc0\0\2\1"
#define PORT "\0\0\0\x50"

enum {
    BUDGET = 16 << 10,
};

static struct mirror_files make_files(void)
{
    struct mirror_files files = { { memfd_create("a", 0), memfd_create("b", 0) },
                                  memfd_create("output", 0) };
    for (size_t i = 0; i < SEGMENTS; i++)
        assert_return_code(fcntl(files.audit[i], F_SETFL, O_APPEND), errno);
    return files;
}

static void close_files(struct mirror_files *files)
{
    close(files->audit[0]);
    close(files->audit[1]);
    close(files->output);
}

static void read_all(int fd, struct buf *ret)
{
    assert_true(lseek(fd, 0, SEEK_SET) == 0 && file_read_fd(fd, SIZE_MAX / 2, ret));
}

/* An earlier start's events are a hole in the station's file. */
static void assert_follows(int node, int station)
{
    scoped_buf struct buf ours = { 0 }, theirs = { 0 };
    read_all(node, &ours);
    read_all(station, &theirs);
    assert_int_equal(ours.len, theirs.len);
    for (size_t i = 0; i < ours.len && i < theirs.len; i++)
        assert_true(ours.data[i] && (!theirs.data[i] || theirs.data[i] == ours.data[i]));
}

static void assert_same(int one, int other)
{
    scoped_buf struct buf a = { 0 }, b = { 0 };
    read_all(one, &a);
    read_all(other, &b);
    assert_true(cursor_equal(buf_view(&a), buf_view(&b)));
}

static void notice(struct buf *event, void *owner)
{
    buf_add_text(event, "{\"rotates\":true");
}

static void add_event(struct segment_writer *writer, size_t number)
{
    scoped_buf struct buf event = { 0 };
    buf_printf(&event, "{\"number\":%zu,\"text\":\"%0600d\"\n", number, 0);
    assert_true(segments_append(writer, buf_view(&event), notice, NULL));
}

static void link_up(struct mirror_copy *copy, struct mirror_source *source)
{
    scoped_buf struct buf marks = { 0 };
    mirror_put_marks(copy, &marks);
    assert_true(mirror_take_marks(source, buf_view(&marks)));
}

/* Without `copy`, the packet is lost. False if there was none. */
static bool pass_one(struct mirror_source *source, struct mirror_copy *copy)
{
    scoped_buf struct buf body = { 0 };
    uint16_t type = mirror_next(source, &body);
    struct packet packet = { type, .body = buf_view(&body) };
    if (type && copy) {
        assert_true(station_may_say(&packet));
        assert_int_equal(mirror_store(copy, &packet), MIRROR_STORED);
    }
    return type != 0;
}

/* The same events go to `local`, as to the files of a supervisor on the node's host. */
static void run_once(struct mirror_copy *copy, const struct mirror_files *local, size_t steps)
{
    static const char filler[60000];
    struct mirror_source source = { make_files() };
    link_up(copy, &source);
    assert_true(mirror_seed(&source));
    const struct mirror_files *both[] = { &source.files, local };
    struct segment_writer writers[2];
    struct output_log logs[2];
    for (size_t i = 0; i < 2; i++) {
        writers[i] =
            (struct segment_writer){ { dup(both[i]->audit[0]), dup(both[i]->audit[1]) }, BUDGET };
        logs[i] = (struct output_log){ both[i]->output };
    }
    for (size_t step = 0; step < steps; step++) {
        struct cursor output = { filler, 1 + pick(sizeof filler) };
        for (size_t i = 0; i < 2; i++) {
            add_event(&writers[i], step);
            output_log_add(&logs[i], STREAM_STDOUT, output);
        }
        if (pick(20) == 0 && pass_one(&source, NULL))
            link_up(copy, &source);
        for (size_t count = pick(8) == 0 ? pick(6) : 0; count > 0; count--)
            pass_one(&source, copy);
    }
    while (pass_one(&source, copy))
        continue;
    assert_int_equal(writers[0].head.sequence, writers[1].head.sequence);
    for (size_t i = 0; i < 2; i++) {
        assert_follows(copy->files.audit[i], source.files.audit[i]);
        segments_close(&writers[i]);
    }
    close_files(&source.files);
}

static void the_files_end_as_a_local_supervisors_would(void **state)
{
    scoped(close_files) struct mirror_files local = make_files(), node = make_files();
    struct mirror_copy copy = { node, BUDGET };
    for (size_t start = 0; start < 12; start++) {
        run_once(&copy, &local, start == 8 ? 700 : pick(30));
        for (size_t i = 0; i < SEGMENTS; i++) /* a rotation's event has the time */
            assert_int_equal(lseek(node.audit[i], 0, SEEK_END), lseek(local.audit[i], 0, SEEK_END));
        assert_same(node.output, local.output);
    }
    assert_true(output_log_start(node.output) > OUTPUT_LOG_KEPT);
}

static enum mirror_outcome store_audit(struct mirror_copy *copy, struct cursor body)
{
    return mirror_store(copy, &(struct packet){ LINK_AUDIT, .body = body });
}

static void the_audit_log_is_only_added_to_and_within_its_budget(void **state)
{
    scoped(close_files) struct mirror_files node = make_files();
    struct mirror_copy copy = { node, BUDGET };
    link_up(&copy, &(struct mirror_source){ 0 });
    assert_int_equal(store_audit(&copy, NUMBERS(0, 0, 0, 1)), MIRROR_STORED);
    assert_int_equal(store_audit(&copy, NUMBERS(0, 0, 4, 1)), MIRROR_STORED);
    assert_int_equal(store_audit(&copy, NUMBERS(0, 0, 4, 1)), MIRROR_FAILED);
    assert_int_equal(store_audit(&copy, NUMBERS(0, 1, 0, 1)), MIRROR_NONSENSE);
    assert_int_equal(store_audit(&copy, NUMBERS(SEGMENTS, 0, 0, 1)), MIRROR_NONSENSE);
    assert_int_equal(lseek(node.audit[0], 0, SEEK_END), 8);
}

static void a_new_link_gives_the_audit_log_no_more_room(void **state)
{
    scoped(close_files) struct mirror_files node = make_files();
    struct mirror_copy copy = { node, BUDGET };
    link_up(&copy, &(struct mirror_source){ 0 });
    uint32_t room = (uint32_t)copy.audit_room[0];
    assert_return_code(ftruncate(node.audit[0], room - 4), errno);
    link_up(&copy, &(struct mirror_source){ 0 });
    assert_int_equal(store_audit(&copy, NUMBERS(0, 0, room - 4, 1)), MIRROR_STORED);
    link_up(&copy, &(struct mirror_source){ 0 });
    assert_int_equal(store_audit(&copy, NUMBERS(0, 0, room, 1)), MIRROR_NONSENSE);
    assert_int_equal(store_audit(&copy, NUMBERS(0, 0, 0, 1)), MIRROR_STORED);
}

static void a_station_cannot_say_that_setup_is_done_on_the_host(void **state)
{
    struct error err;
    scoped_fd int file = memfd_create("setup", 0);
    scoped_buf struct buf output = { 0 };
    scoped_json json_t *before = json_pack("{s:i, s:[s]}", "version", 1, "done", "ours");
    assert_true(setup_state_write(file, before, NO_BODY));
    assert_true(mirror_store_setup(file, BODY("{\"outcome\":\"running\",\"attempts\":1}\n")));
    assert_false(mirror_store_setup(
        file, BODY("{\"outcome\":\"failed\",\"code\":3,\"done\":[\"forged\"]}\nsaid")));
    assert_false(mirror_store_setup(file, BODY("no record\n")));

    scoped_json json_t *after = setup_state_read(file, &output, &err);
    assert_true(json_equal(json_object_get(after, "done"), json_object_get(before, "done")));
    assert_string_equal(json_get_string(after, "outcome"), "failed");
    assert_int_equal(json_get_integer(after, "code"), 3);
    assert_true(cursor_is(buf_view(&output), "said"));
}

static void a_station_says_only_what_a_supervisor_could(void **state)
{
    const struct {
        bool may;
        struct packet packet;
    } cases[] = {
        { true, { LINK_FRAME + SUPERVISOR_LOADED, .body = BODY("{}") } },
        { false, { LINK_FRAME + SUPERVISOR_LOADED, .body = BODY("[]") } },
        { false, { LINK_FRAME + SUPERVISOR_LOADED, 1, { 2 }, BODY("{}") } },
        { false, { LINK_FRAME + SUPERVISOR_RUN } },
        { false, { LINK_FRAME + ENVOY_LINKED } },
        { false, { LINK_LAUNCH } },
        { true, { LINK_FRAME + SUPERVISOR_LOOPBACK, 1, { 2 }, BODY(LOOPBACK PORT) } },
        { false, { LINK_FRAME + SUPERVISOR_LOOPBACK, 1, { 2 }, BODY(ELSEWHERE PORT) } },
        { false, { LINK_FRAME + SUPERVISOR_LOOPBACK, .body = BODY(LOOPBACK PORT) } },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_int_equal(station_may_say(&cases[i].packet), cases[i].may);
}

static void keeps_its_properties(void **state)
{
    const struct packet parts[] = {
        { LINK_AUDIT, .body = NUMBERS(0, 0, 0, 7) },
        { LINK_AUDIT, .body = NUMBERS(0, 0, 4, 7) },
        { LINK_OUTPUT, .body = NUMBERS(12, 32 << 16, 1, 0, 20, 0, 20, 0, 17 << 16) },
        { LINK_OUTPUT, .body = NUMBERS(12, 32 << 16, 1, 0, 28, 0, 28, 0, 17 << 16) },
        { LINK_FRAME + SUPERVISOR_ENDED, .body = BODY("{\"code\":0}") },
        { LINK_FRAME + SUPERVISOR_LOOPBACK, 1, { 2 }, BODY(LOOPBACK PORT) },
    };
    for (size_t round = 0; round < 500; round++) {
        scoped_buf struct buf text = { 0 };
        packet_write(&text, &PICK(parts));
        for (size_t count = pick(8); count > 0; count--)
            packet_write(&text, &PICK(parts));
        check_variants(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_files_end_as_a_local_supervisors_would),
        cmocka_unit_test(the_audit_log_is_only_added_to_and_within_its_budget),
        cmocka_unit_test(a_new_link_gives_the_audit_log_no_more_room),
        cmocka_unit_test(a_station_cannot_say_that_setup_is_done_on_the_host),
        cmocka_unit_test(a_station_says_only_what_a_supervisor_could),
        cmocka_unit_test(keeps_its_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
