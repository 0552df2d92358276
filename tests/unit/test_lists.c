#include "expect.h"
#include "inbound_rig.h"
#include "parser_samples.h"

#include "inbound/lists.h"

static struct error err;

static void shows_what_may_be_used_with_some_arguments(void **state)
{
    scoped_rig struct rig rig =
        rig_new("allow: ['tools/call:a*', {operation: 'tools/call:b', where: {p: {is: 1}}}], "
                "deny: ['tools/call:ax', {operation: 'tools/call:ay', where: {p: {is: 1}}}]");
    scoped_buf struct buf out = { 0 };
    assert_true(lists_filter(
        rig.admission,
        rig_view("{\"id\":1.50, \"result\":{\"tools\":[{\"name\":\"ax\"},{\"name\":\"ay\"}, "
                 "{\"name\":\"b\",\"n\":1E2},{\"name\":\"c\"}],\"prompts\":[{\"name\":\"a\"}],"
                 "\"nextCursor\":\"c\",\"cacheScope\":\"public\"}}"),
        &out, &err));
    assert_string_equal(out.data, "{\"id\":1.50, \"result\":{\"tools\":[{\"name\":\"ay\"},"
                                  "{\"name\":\"b\",\"n\":1E2}],\"prompts\":[],"
                                  "\"nextCursor\":\"c\",\"cacheScope\":\"private\"}}");
}

static void refuses_only_a_list_that_it_cannot_read(void **state)
{
    scoped_rig struct rig rig = rig_new("allow: [ping]");
    scoped_buf struct buf out = { 0 };
    assert_true(
        lists_filter(rig.admission, rig_view("{\"result\":\"tools \\ud800\"}"), &out, &err));
    assert_false(
        lists_filter(rig.admission, rig_view("{\"result\":{\"tools\":[NaN]}}"), &out, &err));
    assert_string_equal(err.code, "reply_unreadable");
    assert_int_equal(out.len, 0);
}

static void agrees_with_jansson(void **state)
{
    static const char *const members[] = {
        "tools", "prompts", "resources", "resourceTemplates", "t\\u006fols", "cacheScope", "content"
    };
    static const char *const items[] = {
        "{\"name\":\"a\"}",
        "{\"name\":\"b\",\"uri\":\"a:b\"}",
        " { \"name\" : \"\\u0061\" } ",
        "{}",
        "{\"uriTemplate\":\"a{x}\"}",
        "{\"name\":[\"a\"]}",
        "[\"name\",\"a\"]",
        "\"a\"",
    };
    for (size_t round = 0; round < 3000; round++) {
        scoped_buf struct buf text = { 0 };
        size_t batch = pick(3);
        for (size_t message = 0; message == 0 || message < batch; message++) {
            buf_printf(&text, "%s{\"id\":1,\"result\":{\"%s\":[",
                       message ? ","
                       : batch ? "["
                               : "",
                       PICK(members));
            for (size_t count = pick(5); count > 0; count--)
                buf_printf(&text, "%s%s", PICK(items), count > 1 ? "," : "");
            buf_printf(&text, "],\"%s\":[%s]}}", PICK(members), PICK(items));
        }
        buf_add_text(&text, batch ? "]" : "\n");
        check_variants(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shows_what_may_be_used_with_some_arguments),
        cmocka_unit_test(refuses_only_a_list_that_it_cannot_read),
        cmocka_unit_test(agrees_with_jansson),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
