#include "parser_samples.h"

#include "http/websocket.h"

/* The pieces that are read, each as <opcode:data>, with brackets only at a message's ends. */
static void assert_reads(struct cursor bytes, bool from_client, const char *expected)
{
    struct websocket_reader reader = { .from_client = from_client, .max_text = 8 };
    scoped_buf struct buf in = { 0 }, seen = { 0 };
    buf_add(&in, bytes.data, bytes.len);
    enum websocket_read result = WEBSOCKET_PIECE;
    for (size_t used; result == WEBSOCKET_PIECE; buf_consume(&in, used)) {
        struct websocket_piece piece;
        struct error err;
        result = websocket_read(&reader, in.data, in.len, &used, &piece, &err);
        if (result == WEBSOCKET_PIECE)
            buf_printf(&seen, "%s%d:%.*s%s", piece.first ? "<" : "", piece.opcode,
                       (int)piece.data.len, piece.data.data, piece.last ? ">" : "");
        else if (result == WEBSOCKET_INVALID)
            buf_printf(&seen, "%d", reader.failure);
    }
    assert_text(buf_bytes(&seen), expected);
}

/* RFC 6455, 5.7. */
static void reads_and_writes_the_examples(void **state)
{
    struct cursor masked = BYTES("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
    assert_reads(masked, true, "<1:Hello>");
    assert_reads(BYTES("\x01\x03Hel\x89\x01!\x80\x02lo"), false, "<1:Hel<9:!>1:lo>");

    static const char zeros[65536];
    const struct {
        struct cursor data, start;
        const char *mask;
    } frames[] = {
        { BYTES("Hello"), masked, "\x37\xfa\x21\x3d" },
        { { zeros, 125 }, BYTES("\x81\x7d") },
        { { zeros, 256 }, BYTES("\x81\x7e\x01\x00") },
        { { zeros, 65536 }, BYTES("\x81\x7f\0\0\0\0\0\1\0\0") },
    };
    for (size_t i = 0; i < ARRAY_LEN(frames); i++) {
        scoped_buf struct buf out = { 0 };
        struct websocket_piece piece = { WEBSOCKET_OP_TEXT, true, true, frames[i].data };
        websocket_write(&out, &piece, (const uint8_t *)frames[i].mask);
        assert_memory_equal(out.data, frames[i].start.data, frames[i].start.len);
    }
}

static void closes_with_the_right_status(void **state)
{
    const struct {
        struct cursor bytes;
        const char *expected;
    } cases[] = {
        { BYTES("\x81\x80mask"), "1002" },
        { BYTES("\xc1\0"), "1002" },
        { BYTES("\x83\0"), "1002" },
        { BYTES("\x8b\0"), "1002" },
        { BYTES("\x80\0"), "1002" },
        { BYTES("\x01\0\x81\0"), "<1:1002" },
        { BYTES("\x09\0"), "1002" },
        { BYTES("\x89\x7e\0\x7e"), "1002" },
        { BYTES("\x82\x7e\0\x7d"), "1002" },
        { BYTES("\x82\x7f\0\0\0\0\0\0\xff\xff"), "1002" },
        { BYTES("\x82\x7f\x80\0\0\0\0\0\0\0"), "1002" },
        { BYTES("\x88\1\3"), "1002" },
        { BYTES("\x88\2\3\xed"), "1002" },
        { BYTES("\x88\0\x81\0"), "<8:>1002" },
        { BYTES("\x88\3\3\xe8\xff"), "1007" },
        { BYTES("\x81\1\xc3"), "1007" },
        { BYTES("\x01\1\xc3\x80\1z"), "<1:\xc3"
                                      "1007" },
        { BYTES("\x01\1\xc3\x80\1\xa9"), "<1:\xc3"
                                         "1:\xa9>" },
        { BYTES("\x01\4four\x80\4more"), "<1:four1:more>" },
        { BYTES("\x01\4four\x80\5"), "<1:four1009" },
        { BYTES("\x82\x09not text\xff"), "<2:not text\xff>" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_reads(cases[i].bytes, false, cases[i].expected);
    assert_reads(BYTES("\x81\0"), true, "1002");
}

static void cuts_a_reason_between_characters(void **state)
{
    scoped_buf struct buf reason = { 0 }, out = { 0 };
    repeat(&reason, "é", 100);
    websocket_write_close(&out, WEBSOCKET_POLICY_VIOLATION, reason.data, NULL);
    assert_int_equal(out.len, 4 + 122);
    assert_memory_equal(out.data, "\x88\x7c\x03\xf0é", 6);
}

static void reads_the_same_however_it_is_split(void **state)
{
    for (int round = 0; round < 2000; round++) {
        scoped_buf struct buf text = { 0 }, wire = { 0 };
        const uint8_t *mask = pick(2) ? (const uint8_t *)"\1\xf2\3\xf4" : NULL;
        repeat(&text, "aé€😀", 1 + pick(30));
        struct cursor rest = buf_bytes(&text);
        struct websocket_piece piece = { 1 + pick(2), .first = true };
        for (; !piece.last; piece.first = false) {
            assert_true(cursor_slice(&rest, pick(rest.len + 1), &piece.data));
            piece.last = cursor_empty(&rest);
            websocket_write(&wire, &piece, mask);
            if (pick(3) == 0)
                websocket_write(
                    &wire,
                    &(struct websocket_piece){ WEBSOCKET_OP_PING, true, true, BYTES("ping") },
                    mask);
        }
        websocket_write_close(&wire, WEBSOCKET_TOO_LARGE, "bye", mask);
        check_variants(&wire);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_and_writes_the_examples),
        cmocka_unit_test(closes_with_the_right_status),
        cmocka_unit_test(cuts_a_reason_between_characters),
        cmocka_unit_test(reads_the_same_however_it_is_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
