/* The gate's reading of a shell line, against the shell itself. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "expect.h"
#include "proxy/approval/shell.h"

/* Words with commas, commands with semicolons, and `?` after one that is not exact. */
static char *reading_of(const char *line)
{
    scoped_json json_t *commands = shell_commands(line);
    struct buf out = { 0 };
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *command = json_array_get(commands, i);
        const json_t *argv = json_object_get(command, "argv");
        for (size_t j = 0; j < json_array_size(argv); j++)
            buf_printf(&out, "%s%s", j ? "," : "", json_string_value(json_array_get(argv, j)));
        buf_add_text(&out, json_get_bool(command, "exact") ? ";" : "?;");
    }
    return buf_take(&out);
}

static void reads_simple_commands(void **state)
{
    static const char *const cases[][2] = {
        { "a b|c&&d\ne;f &", "a,b;c;d;e;f;" },
        { "X=1 Y='2 3' a Z=4", "a,Z=4;" },
        { "a >x 2>&1 <y b 3>> 'z z'", "a,b;" },
        { "a &>x", "a;" },
        { "a b#c # d; e\nf", "a,b#c;f;" },
        { "a \\\n b '' \"\"", "a,b,,;" },
        { "a $b; c *; d ~; e '$b' \"*\"", "a,$b?;c,*?;d,~?;e,$b,*;" },
        { "a; cd b; c", "a;cd,b;c?;" },
        { "a; b $(c; d); e", "a;" },
        { "a; b \"`c`\"", "a;" },
        { "a; cat <<E\nb\nE", "a;" },
        { "a; f() { b; }", "a;" },
        { "a; b 'c", "a;" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        scoped_free char *read = reading_of(cases[i][0]);
        assert_string_equal(read, cases[i][1]);
    }
}

static void agrees_with_the_shell_on_quoting(void **state)
{
    static const char *const pieces[] = {
        "a",       "é",        " ",        "\t",      "''",  "' b;'", "'\\'",
        "\"c |\"", "\"\\\"\"", "\"\\a\"",  "\"\\$\"", "\\ ", "\\;",   "\\\\",
        "\\'",     "\\\n",     "\"\\\n\"", "=",       "x#",  "'\n'",
    };
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        scoped_buf struct buf words = { 0 }, said = { 0 };
        buf_add_text(&words, "w ");
        for (int i = 0; i < 12; i++)
            buf_add_text(&words, pieces[(size_t)rand_r(&seed) % ARRAY_LEN(pieces)]);
        scoped_free char *script = xasprintf("printf %%s, %s", words.data);
        FILE *shell = popen(script, "r"); // NOLINT(cert-env33-c): it is the reference
        assert_true(file_read_fd(fileno(shell), 4096, &said));
        assert_int_equal(pclose(shell), 0);
        said.data[said.len - 1] = ';';
        scoped_free char *read = reading_of(words.data);
        assert_string_equal(read, said.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_simple_commands),
        cmocka_unit_test(agrees_with_the_shell_on_quoting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
