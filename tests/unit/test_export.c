/* The audit log's files, and the checking of exports made from them. */
#include "parser_samples.h"

#include <fcntl.h>
#include <openssl/hmac.h>
#include <sys/mman.h>

#include "record/export.h"
#include "record/segments.h"

enum {
    BUDGET = 16 << 10,
};

static const struct hash private_key = { { 1, 2, 3 } };
static int files[SEGMENTS];

static int set_up(void **state)
{
    for (size_t i = 0; i < SEGMENTS; i++)
        fcntl(files[i] = memfd_create("audit", MFD_CLOEXEC), F_SETFL, O_APPEND);
    return 0;
}

static int tear_down(void **state)
{
    return close(files[0]) | close(files[1]);
}

#define scoped_writer scoped(segments_close) struct segment_writer

static struct segment_writer new_writer(void)
{
    return (struct segment_writer){ { dup(files[0]), dup(files[1]) }, BUDGET };
}

static void notice(struct buf *event, void *owner)
{
    buf_add_text(event, "{\"class_uid\":1008");
}

static bool add_events(struct segment_writer *writer, size_t count)
{
    scoped_buf struct buf events = { 0 };
    while (count-- > 0) {
        buf_printf(&events, "{\"text\":\"%0*zu\"", (int)pick(3) * 150, pick(3));
        chain_put_time(&events);
        buf_add_text(&events, "\n");
    }
    return segments_append(writer, buf_bytes(&events), notice, NULL);
}

static void read_all(struct segment_reader *reader, struct buf *out)
{
    for (size_t before = SIZE_MAX; before != out->len;) {
        before = out->len;
        assert_true(segments_read(reader, out));
    }
}

static void add_line(struct buf *out, json_t *value)
{
    json_write(out, value);
    buf_add_text(out, "\n");
    json_decref(value);
}

/* Of a stopped sandbox whose one receipt names `last`. */
static void make_export(struct buf *out, struct chain_link last)
{
    struct hash key;
    struct hash_text none = hash_to_text(&(struct hash){ 0 });
    assert_true(signature_public_key(&private_key, &key));
    json_t *receipt = json_pack("{s:i, s:s, s:s, s:s, s:i, s:s, s:o}", "version", 2, "sandbox", "a",
                                "sandbox_id", "1", "policy_digest", "d", "sequence", 1, "previous",
                                none.hex, "audit", chain_link_to_json(&last));
    struct hash hash = receipt_hash(receipt);
    struct hash_text hex = hash_to_text(&hash);
    json_object_set_new(receipt, "signature", signature_make(&private_key, SIGNED_RECEIPT, &hash));
    add_line(out,
             json_pack("{s:s, s:o, s:s, s:s, s:s, s:i, s:{s:i, s:s}}", "format", EXPORT_FORMAT,
                       "key", public_key_to_json(&key), "sandbox", "a", "sandbox_id", "1",
                       "policy_digest", "d", "receipts", 1, "head", "count", 1, "last", hex.hex));
    add_line(out, receipt);
    read_all(&(struct segment_reader){ { files[0], files[1] } }, out);
    scoped_free struct hasher *hasher = hasher_new();
    export_hash_lines(hasher, buf_bytes(out));
    export_put_trailer(out, hasher, &private_key);
}

/* The first finding's code, the error's, or "ok". */
static char *verdict_on(struct cursor export)
{
    struct error err;
    struct expectation expected = { .signer = SIGNER_GIVEN };
    assert_true(signature_public_key(&private_key, &expected.key));
    struct export_check *check = export_check_new(&expected);
    scoped_json json_t *report =
        export_check_feed(check, export, &err) ? export_check_finish(check, &err) : NULL;
    export_check_free(check);
    const json_t *finding = json_array_get(json_object_get(report, "findings"), 0);
    return xstrdup(!report ? err.code : json_get_string(finding, "code") ?: "ok");
}

static void assert_verdict(struct chain_link last, const char *expected)
{
    scoped_buf struct buf export = { 0 };
    make_export(&export, last);
    scoped_free char *verdict = verdict_on(buf_bytes(&export));
    assert_string_equal(verdict, expected);
}

static off_t size_of(size_t which)
{
    return lseek(files[which], 0, SEEK_END);
}

static void the_chain_holds_across_rotations_and_killed_writers(void **state)
{
    scoped_buf struct buf followed = { 0 };
    struct segment_reader follower = { { files[0], files[1] } };
    struct chain_link last;
    for (int round = 0; round < 150; round++) {
        scoped_writer writer = new_writer();
        for (size_t batches = 1 + pick(6); batches > 0; batches--) {
            assert_true(add_events(&writer, 1 + pick(4)));
            assert_true(size_of(0) + size_of(1) <= BUDGET);
            read_all(&follower, &followed);
        }
        if (pick(2))
            assert_int_equal(write(files[writer.current], "{\"torn", 6), 6);
        assert_verdict(last = segments_head(&writer), "ok");
    }
    uint64_t sequence = 0;
    struct chain_line line;
    for (struct cursor in = buf_bytes(&followed), text; cursor_line(&in, &text);)
        assert_true(chain_read(text, &line) && line.link.sequence == ++sequence);
    assert_int_equal(sequence, last.sequence);
    assert_false(follower.overtaken);
}

static void a_rotation_that_was_cut_short_is_completed(void **state)
{
    scoped_writer writer = new_writer();
    while (writer.current == 0)
        assert_true(add_events(&writer, 1));
    int full = files[0];
    /* The older file cannot be emptied, so the announcement is all that happens. */
    scoped_free char *path = xasprintf("/proc/self/fd/%d", full);
    scoped_fd int read_only = open(path, O_RDONLY | O_CLOEXEC);
    dup2(read_only, writer.fds[0]);
    while (add_events(&writer, 1))
        continue;
    assert_true(writer.announced);
    assert_verdict(writer.head, "ok");
    scoped_writer next = new_writer();
    assert_true(add_events(&next, 1));
    assert_int_equal(next.current, 0);
    assert_verdict(next.head, "ok");
}

static void a_rotation_that_no_signature_covers_excuses_nothing(void **state)
{
    scoped_writer writer = new_writer();
    assert_true(add_events(&writer, 3));
    struct chain_link signed_last = writer.head;
    for (int i = 0; i < 100; i++)
        assert_true(add_events(&writer, 1));
    assert_verdict(writer.head, "ok");
    assert_verdict(signed_last, "audit_missing");
}

static void a_log_that_was_chained_anew_is_not_the_signed_one(void **state)
{
    scoped_writer writer = new_writer(), forger = new_writer();
    assert_true(add_events(&writer, 3));
    assert_int_equal(ftruncate(files[0], 0), 0);
    assert_true(segments_append(&forger, BYTES("{\"a\":1\n{\"a\":2\n{\"a\":3\n"), notice, NULL));
    assert_verdict(writer.head, "audit_rewritten");
}

static void a_late_writer_gives_way(void **state)
{
    scoped_writer late = new_writer(), next = new_writer();
    assert_true(add_events(&late, 1));
    segments_release(&late);
    segments_head(&next);
    assert_true(add_events(&late, 1));
    assert_true(add_events(&next, 1));
    assert_false(add_events(&late, 1));
    assert_int_equal(next.head.sequence, 3);
    assert_verdict(next.head, "ok");
}

static void a_reader_that_is_overtaken_knows_it(void **state)
{
    scoped_buf struct buf read = { 0 };
    scoped_writer writer = new_writer();
    struct segment_reader reader = { { files[0], files[1] } };
    assert_true(add_events(&writer, 1));
    read_all(&reader, &read);
    for (int i = 0; i < 200; i++)
        assert_true(add_events(&writer, 1));
    read_all(&reader, &read);
    assert_true(reader.overtaken);
    assert_non_null(strstr(read.data, hash_to_text(&writer.head.hash).hex));
}

static void no_changed_export_passes(void **state)
{
    scoped_writer writer = new_writer();
    scoped_buf struct buf export = { 0 };
    while (writer.current == 0)
        assert_true(add_events(&writer, 2));
    make_export(&export, writer.head);
    for (int round = 0; round < 200; round++) {
        scoped_buf struct buf changed = { 0 };
        buf_add(&changed, export.data, export.len - 1);
        /* Most of it is events, so the header and the trailer get a share of their own. */
        size_t near = pick(700), places[] = { near, changed.len - 1 - near, pick(changed.len) };
        changed.data[PICK(places)] ^= (char)(1 << pick(8));
        scoped_free char *verdict = verdict_on(buf_bytes(&changed));
        assert_string_not_equal(verdict, "ok");
        if (round % 10 == 0)
            check_variants(&changed);
    }
}

static void remembered_blocks_change_no_hash(void **state)
{
    char bytes[1500 + sizeof private_key] = { 0 };
    scoped_free struct hash_memory *memory = hash_memory_new();
    for (int round = 0; round < 3000; round++) {
        size_t len = pick(2) ? 1500 : pick(1500);
        if (pick(20) == 0)
            bytes[pick(1500)]++;
        struct hash joined = hash_joined(memory, (struct cursor){ bytes, len }, &private_key);
        struct hash plain = hash_joined(NULL, (struct cursor){ bytes, len }, &private_key);
        assert_memory_equal(&joined, &plain, sizeof plain);
    }
}

static void a_seal_is_an_hmac(void **state)
{
    struct hash expected, sealed = hash_keyed(&private_key, "a", BYTES("bc"));
    HMAC(EVP_sha256(), &private_key, sizeof private_key, (const uint8_t *)"a\0bc", 4,
         expected.bytes, NULL);
    assert_memory_equal(&sealed, &expected, sizeof sealed);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_chain_holds_across_rotations_and_killed_writers),
        TEST(a_rotation_that_was_cut_short_is_completed),
        TEST(a_rotation_that_no_signature_covers_excuses_nothing),
        TEST(a_log_that_was_chained_anew_is_not_the_signed_one),
        TEST(a_late_writer_gives_way),
        TEST(a_reader_that_is_overtaken_knows_it),
        TEST(no_changed_export_passes),
        TEST(remembered_blocks_change_no_hash),
        TEST(a_seal_is_an_hmac),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
