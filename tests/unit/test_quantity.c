#include "expect.h"
#include "parser_samples.h"

#include "backend/kubernetes/object.h"

static double amount_of(const char *text)
{
    scoped_json json_t *quantity = json_string(text);
    return object_quantity(quantity);
}

static void reads_each_form(void **state)
{
    static const struct {
        const char *text;
        double amount;
    } cases[] = {
        { "0", 0 },       { "500m", 0.5 }, { "1.5Gi", 0x3p29 }, { "+.5k", 500 },
        { "12e3", 12e3 }, { "1E3", 1e3 },  { "1E", 1e18 },      { "1Ei", 0x1p60 },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_true(amount_of(cases[i].text) == cases[i].amount);
}

static void refuses_what_is_no_quantity_or_too_large(void **state)
{
    static const char *const cases[] = { "",    "Mi",   " 1", "1 ",  "1K",    "0x10",
                                         "nan", "1e3k", "1e", "4Ei", "1e999", "1MiB" };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_true(amount_of(cases[i]) < 0);
}

static void keeps_its_properties(void **state)
{
    static const char *const parts[] = { "0", "1", "25", ".", "+", "-",  "e",  "E",
                                         "i", "m", "M",  "x", " ", "Ki", "inf" };
    for (size_t round = 0; round < 5000; round++) {
        scoped_buf struct buf text = { 0 };
        buf_add_text(&text, PICK(parts));
        for (size_t count = pick(5); count > 0; count--)
            buf_add_text(&text, PICK(parts));
        check_variants(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_each_form),
        cmocka_unit_test(refuses_what_is_no_quantity_or_too_large),
        cmocka_unit_test(keeps_its_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
