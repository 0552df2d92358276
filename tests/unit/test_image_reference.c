#include "expect.h"

#include "base/buf.h"
#include "image/reference.h"

static void each_form_has_one_spelling(void **state)
{
    static const char *const rows[][2] = {
        { "./a/../b/", "/project/b" },
        { "~//b", "/home/ada/b" },
        { "b.tar", "/project/b.tar" },
        { "/a:b", "/a:b" },
        { "oci:b", "/project/b" },
        { "Docker-Archive:b:tools:1", "oci:/project/b:tools:1" },
        { "tools:1", "docker://tools:1" },
        { "DOCKER://[::1]:5000/b.tar", "docker://[::1]:5000/b.tar" },
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        struct error err;
        scoped_reference struct image_reference ref = { 0 };
        assert_true(image_reference_parse(rows[i][0], "/project", "/home/ada", &ref, &err));
        assert_string_equal(ref.text, rows[i][1]);
    }
}

/* The node gives cordon-image the normal form, and later looks for it under that very text. */
static void a_normal_form_is_its_own(void **state)
{
    static const char *const pieces[] = { "oci:", "docker://", "sha256:", "a", ".tar", "/", ".",
                                          "..",   "~",         ":",       "@", "-",    " ", "\n" };
    unsigned seed = 1, accepted = 0;
    for (int round = 0; round < 20000; round++) {
        struct error err;
        scoped_buf struct buf text = { 0 };
        scoped_reference struct image_reference ref = { 0 }, again = { 0 };
        for (int count = 1 + rand_r(&seed) % 6; count > 0; count--)
            buf_add_text(&text, pieces[(size_t)rand_r(&seed) % ARRAY_LEN(pieces)]);
        if (!image_reference_parse(text.data, "/project", "/home/ada", &ref, &err)) {
            assert_string_equal(err.code, "image_reference_invalid");
            continue;
        }
        accepted++;
        assert_true(image_reference_parse(ref.text, "/", "/", &again, &err));
        assert_string_equal(again.text, ref.text);
        assert_string_equal(again.path ?: "", ref.path ?: "");
    }
    assert_true(accepted > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_has_one_spelling),
        cmocka_unit_test(a_normal_form_is_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
