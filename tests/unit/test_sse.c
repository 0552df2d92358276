#include "expect.h"
#include "parser_samples.h"

#include "base/text.h"
#include "inbound/sse.h"

static struct error err;

static bool bracket(void *owner, struct cursor type, struct cursor data, struct buf *changed,
                    struct error *unused)
{
    if (cursor_is(type, "x"))
        buf_printf(changed, "[%.*s]", (int)data.len, data.data);
    return true;
}

static void sends_each_event_with_its_last_byte(void **state)
{
    static const char *const steps[][2] = {
        { UTF8_BOM "event: x\r\ndata:a\r\nid: 7\r\ndata:  b\r\n", UTF8_BOM },
        { "\r", "event: x\ndata: [a\ndata:  b]\nid: 7\n\r" },
        { "\n: alive\n", "\n: alive\n" },
        { "data:c\r\rid: 8\ndata:\n\ndata", "data:c\r\rid: 8\ndata:\n\n" },
    };
    scoped(sse_free) struct sse stream = { bracket, NULL, 100 };
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        scoped_buf struct buf out = { 0 };
        assert_true(sse_feed(&stream, text_bytes(steps[i][0]), &out, &err));
        assert_text(buf_bytes(&out), steps[i][1]);
    }
}

static void limits_an_event_and_not_the_stream(void **state)
{
    scoped(sse_free) struct sse stream = { bracket, NULL, 10 };
    scoped_buf struct buf out = { 0 };
    assert_true(sse_feed(&stream, text_bytes("data:123\n\ndata:123\n\n"), &out, &err));
    assert_false(sse_feed(&stream, text_bytes("data:1234\n\n"), &out, &err));
    assert_string_equal(err.code, "reply_unreadable");
}

static void keeps_its_properties(void **state)
{
    static const char *const parts[] = { "data:", "data: ", "data",  "event: x", "id:1",
                                         ":",     "a",      "\n",    "\n",       "\n\n",
                                         "\r",    "\r\n",   UTF8_BOM };
    for (size_t round = 0; round < 3000; round++) {
        scoped_buf struct buf text = { 0 };
        buf_add_text(&text, PICK(parts));
        for (size_t count = pick(24); count > 0; count--)
            buf_add_text(&text, PICK(parts));
        check_variants(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sends_each_event_with_its_last_byte),
        cmocka_unit_test(limits_an_event_and_not_the_stream),
        cmocka_unit_test(keeps_its_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
