#include "parser_samples.h"

#include "protocol/graphql_document.h"

/* Document, operationName, and the type, name and root fields that are found. */
static const char *const documents[][3] = {
    { "{b a{c} b}", "", "query : a b" },
    { "\xef\xbb\xbf mutation M{safe:drop(id:1){id}}", "", "mutation M: drop" },
    { "query A{a} subscription B{b}", "B", "subscription B: b" },
    { "{...F ...F ...on Q{b} ...@skip(if:true){c}} fragment F on Q{...G x{...H}} "
      "fragment G on Q{a} fragment H on X{no}",
      "", "query : a b c x" },
    { "query query($a:[[I!]]!=[[1,-0.5e+3]] @d $b:O={k:{} l:[]})@e{on:fragment(x:$a)}", "",
      "query query: fragment" },
    { "{a #} mutation{x\r b}", "", "query : a b" },
    { "{a(s:\"\\\") x(#\\u{1F600}\") b(s:\"\"\"\\\"\"\") y \"\n\"\"\") c(s:\"\")}", "",
      "query : a b c" },
    { "\"why\" query A(\"what\" $v:I){a} fragment A on Q{b}", "A", "query A: a" },
};

static void assert_finds(const char *document, const char *name, const char *expected)
{
    struct graphql_operation found;
    struct error err;
    scoped_buf struct buf text = { 0 };
    if (graphql_find_operation(text_bytes(document), text_bytes(name), &found, &err)) {
        buf_add(&text, found.type.data, found.type.len);
        buf_add_text(&text, " ");
        buf_add(&text, found.name.data, found.name.len);
        buf_add_text(&text, ":");
        for (size_t i = 0; i < found.field_count; i++)
            buf_printf(&text, " %.*s", (int)found.fields[i].len, found.fields[i].data);
    } else {
        buf_add_text(&text, err.code);
    }
    assert_string_equal(text.data, expected);
}

static void finds_root_fields(void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(documents); i++)
        assert_finds(documents[i][0], documents[i][1], documents[i][2]);
}

static void refuses_what_has_no_single_reading(void **state)
{
    static const char *const malformed[] = {
        "",
        "#",
        "{}",
        "{a",
        "{a}}",
        "{a()}",
        "{a(x:)}",
        "{a(x:1b:2)}",
        "{a(x:01)}",
        "{a(x:1.)}",
        "{a(x:\"\n\")}",
        "{a(x:\"\\q\")}",
        "{a(x:\"\"\"\\\\\"\"\"\"\"\")}",
        "{a(x:\"\xff\")}",
        "{a #\xe2\x80\xa8 b\n}",
        "{a #\f b\n}",
        "{é}",
        "{..F}",
        "{a} type T{a:I}",
        "query A{a} mutation B{b}",
        "{a} {b}",
        "fragment F on Q{a}",
        "{...F}",
        "{...F} fragment F on Q{a ...G} fragment G on Q{...F}",
        "{...F} fragment F on Q{a} fragment F on Q{b}",
        "{a} fragment on on Q{a}",
    };
    for (size_t i = 0; i < ARRAY_LEN(malformed); i++)
        assert_finds(malformed[i], "", "graphql_malformed");
    assert_finds("query A{a} mutation A{b}", "A", "graphql_malformed");
    assert_finds("query A{a} {b}", "A", "graphql_malformed");
    assert_finds("query A{a} fragment B on Q{b}", "B", "graphql_malformed");
}

/* Each fragment spreads the next twice, so reading every spread would never end. */
static void assert_chain(size_t length, const char *expected)
{
    scoped_buf struct buf text = { 0 };
    buf_add_text(&text, "{...F1}");
    for (size_t i = 1; i < length; i++)
        buf_printf(&text, "fragment F%zu on Q{...F%zu ...F%zu}", i, i + 1, i + 1);
    buf_printf(&text, "fragment F%zu on Q{a}", length);
    assert_finds(text.data, "", expected);
}

static void holds_its_limits(void **state)
{
    for (size_t over = 0; over < 2; over++) {
        const char *expected = over ? "graphql_too_large" : "query : a";
        scoped_buf struct buf deep = { 0 }, many = { 0 }, wide = { 0 };
        repeat(&deep, "{a", GRAPHQL_MAX_DEPTH + over);
        repeat(&deep, "}", GRAPHQL_MAX_DEPTH + over);
        assert_finds(deep.data, "", expected);
        assert_chain(GRAPHQL_MAX_DEPTH - 1 + over, expected);

        buf_add_text(&many, "{a}");
        for (size_t i = 1; i < GRAPHQL_MAX_DEFINITIONS + over; i++)
            buf_printf(&many, "fragment F%zu on Q{b}", i);
        assert_finds(many.data, "", expected);

        struct graphql_operation found;
        struct error err;
        for (size_t i = 0; i < 5000; i++)
            buf_printf(&wide, "%c a%zu:f%zu", i ? ',' : '{', i,
                       i % (GRAPHQL_MAX_ROOT_FIELDS + over));
        buf_add_text(&wide, "}");
        assert_int_equal(graphql_find_operation(buf_bytes(&wide), BYTES(""), &found, &err), !over);
    }
}

static void keeps_its_properties(void **state)
{
    for (int round = 0; round < 20000; round++) {
        scoped_buf struct buf text = { 0 };
        buf_add_text(&text, PICK(documents)[0]);
        check_variants(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_root_fields),
        cmocka_unit_test(refuses_what_has_no_single_reading),
        cmocka_unit_test(holds_its_limits),
        cmocka_unit_test(keeps_its_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
