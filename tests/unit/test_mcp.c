#include "parser_samples.h"

#include "mcp/dialogue.h"
#include "mcp/schema.h"

#define RPC "{\"jsonrpc\":\"2.0\","
#define INITIALIZE(revision)                                                                       \
    RPC "\"id\":0,\"method\":\"initialize\",\"params\":{\"protocolVersion\":\"" revision "\"}}"
#define CALL(id) RPC "\"id\":" id ",\"method\":\"tools/call\",\"params\":{\"name\":\"doctor\"}}"
#define CANCEL(id) RPC "\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":" id "}}"
#define PING(id) RPC "\"id\":" id ",\"method\":\"ping\"}"

static int cancelled;

static bool start(struct tool_call *call, const char *tool, const json_t *arguments,
                  struct error *err)
{
    return true;
}

static void cancel(struct tool_call *call)
{
    cancelled++;
}

/* All that the server says to a line, until the next call. */
static const char *say(struct dialogue *dialogue, const char *line)
{
    buf_free(&dialogue->out);
    dialogue_hear(dialogue, (struct cursor){ line, strlen(line) });
    dialogue_hear(dialogue, (struct cursor)CURSOR_OF("\n"));
    return dialogue->out.data ?: "";
}

static const char *finish_all(struct dialogue *dialogue)
{
    scoped_json json_t *outcome = json_object();
    buf_free(&dialogue->out);
    while (!LIST_EMPTY(&dialogue->calls))
        dialogue_finish(dialogue, LIST_FIRST(&dialogue->calls), outcome);
    return dialogue->out.data ?: "";
}

static void assert_has(const char *text, const char *part)
{
    assert_string_equal(strstr(text, part) ? part : text, part);
}

static void only_a_sound_request_is_served(void **state)
{
    static const char *const cases[][2] = {
        { PING("\"0\"") "\r", RPC "\"id\":\"0\",\"result\":{}}\n" },
        { PING("null"), RPC "\"error\":{\"code\":-32600" },
        { PING("1.5"), RPC "\"error\":{\"code\":-32600" },
        { PING("1,\"id\":2"), RPC "\"error\":{\"code\":-32700" },
        { PING("1,\"params\":[]"), RPC "\"id\":1,\"error\":{\"code\":-32600" },
        { "{\"id\":1,\"method\":\"ping\"}", RPC "\"id\":1,\"error\":{\"code\":-32600" },
        { RPC "\"id\":1,\"method\":\"ping\\u0000\"}", "-32601" },
        { RPC "\"id\":1,\"method\":\"server/discover\"}", "-32601" },
        { RPC "\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"approve\"}}", "-32602" },
        { "[" PING("1") "]", "-32600" },
    };
    scoped(dialogue_free) struct dialogue dialogue = { "", start, cancel };
    say(&dialogue, INITIALIZE("2025-11-25"));
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_has(say(&dialogue, cases[i][0]), cases[i][1]);
    assert_string_equal(say(&dialogue, RPC "\"id\":1,\"result\":{}}"), "");
    assert_string_equal(say(&dialogue, RPC "\"method\":\"tools/call\"}"), "");
    assert_int_equal(dialogue.call_count, 0);
}

static void a_cancelled_call_is_not_answered(void **state)
{
    scoped(dialogue_free) struct dialogue dialogue = { "", start, cancel };
    say(&dialogue, INITIALIZE("2025-11-25"));
    cancelled = 0;
    assert_string_equal(say(&dialogue, CALL("1") "\n" CALL("\"1\"")), "");
    assert_has(say(&dialogue, CALL("1")), "-32600");
    assert_string_equal(say(&dialogue, CANCEL("1") "\n" CANCEL("1") "\n" CANCEL("2")), "");
    assert_int_equal(cancelled, 1);
    const char *last = finish_all(&dialogue);
    assert_has(last, "\"id\":\"1\"");
    assert_null(strstr(last, "\"id\":1"));
}

static void a_batch_is_answered_once_and_whole(void **state)
{
    scoped(dialogue_free) struct dialogue dialogue = { "", start, cancel };
    say(&dialogue, INITIALIZE("2025-03-26"));
    assert_string_equal(say(&dialogue, "[" CALL("1") "," PING("2") "," CALL("3") "]"), "");
    assert_string_equal(say(&dialogue, "[" CANCEL("3") "]"), "");
    assert_string_equal(finish_all(&dialogue),
                        "[" RPC "\"id\":2,\"result\":{}}," RPC "\"id\":1,\"result\":{\"content\":"
                        "[{\"type\":\"text\",\"text\":\"{}\"}],\"isError\":false}}]\n");
    assert_has(say(&dialogue, "[]"), RPC "\"id\":null,\"error\":{\"code\":-32600");
}

static void each_limit_is_exact(void **state)
{
    scoped(dialogue_free) struct dialogue dialogue = { "", start, cancel };
    say(&dialogue, INITIALIZE("2025-03-26"));
    for (int id = 0; id < DIALOGUE_MAX_CALLS; id++) {
        scoped_free char *call = xasprintf(CALL("%d"), id);
        assert_string_equal(say(&dialogue, call), "");
    }
    assert_has(say(&dialogue, CALL("99")), "mcp_busy");
    finish_all(&dialogue);

    for (size_t over = 2; over-- > 0;) {
        scoped_buf struct buf batch = { 0 }, line = { 0 };
        buf_add_text(&batch, "[");
        repeat(&batch, PING("1") ",", DIALOGUE_MAX_BATCH - 1 + over);
        buf_add_text(&batch, PING("1") "]");
        assert_has(say(&dialogue, batch.data), over ? "-32600" : "result");
        buf_add_text(&line, PING("1"));
        repeat(&line, " ", DIALOGUE_MAX_MESSAGE - line.len + over);
        assert_has(say(&dialogue, line.data), over ? "-32600" : "result");
    }
}

static void seeded_conversations_hold_the_properties(void **state)
{
    static const char *const lines[] = {
        INITIALIZE("2025-03-26"),
        INITIALIZE("2025-11-25"),
        CALL("1"),
        CALL("2"),
        CANCEL("1"),
        PING("1"),
        "[" CALL("2") "," CALL("3") "]",
        "\xff",
        "",
    };
    static const char *const values[] = { "1",   "-1", "\"a\"", "\"\\u0000\"", "[\"a\"]",
                                          "[1]", "{}", "null",  "true" };
    for (int round = 0; round < 1000; round++) {
        scoped_buf struct buf stream = { 0 };
        for (size_t count = pick(8); count > 0; count--)
            buf_printf(&stream, "%s\n", PICK(lines));
        const json_t *tool = json_array_get(schema_tools(), pick(json_array_size(schema_tools())));
        buf_printf(&stream,
                   RPC
                   "\"id\":9,\"method\":\"tools/call\",\"params\":{\"name\":\"%s\",\"arguments\":{",
                   json_get_string(tool, "name"));
        const char *name, *comma = "";
        const json_t *schema;
        json_object_foreach (json_object_get(json_object_get(tool, "inputSchema"), "properties"),
                             name, schema) {
            buf_printf(&stream, "%s\"%s\":%s", comma, name, pick(2) ? "\"a\"" : PICK(values));
            comma = ",";
        }
        buf_add_text(&stream, "}}}\n");
        check_variants(&stream);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_sound_request_is_served),
        cmocka_unit_test(a_cancelled_call_is_not_answered),
        cmocka_unit_test(a_batch_is_answered_once_and_whole),
        cmocka_unit_test(each_limit_is_exact),
        cmocka_unit_test(seeded_conversations_hold_the_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
