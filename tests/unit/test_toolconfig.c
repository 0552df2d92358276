/* Package managers' settings, URLs and supplied secrets: spelling does not change the meaning. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "compiler/registry/toolconfig.h"
#include "compiler/secrets.h"
#include "compiler/url.h"

#include "expect.h"

enum {
    ROUNDS = 500,
};

static unsigned seed = 1;

static const char *pick(const char *const *choices, size_t count)
{
    return choices[(size_t)rand_r(&seed) % count];
}

#define PICK(...)                                                                                  \
    pick((const char *const[]){ __VA_ARGS__ }, ARRAY_LEN(((const char *const[]){ __VA_ARGS__ })))

/* In `pattern`, `~` is optional space, `Q` a quote, and a newline any ending with a comment. */
static char *spell(const char *pattern)
{
    struct buf text = { 0 };
    const char *quote = PICK("\"", "'"), *ending = PICK("\n", "\r\n", " \n", "\n# a = b\n");
    buf_add_text(&text, PICK("", UTF8_BOM, "\n\n"));
    for (const char *at = pattern; *at; at++) {
        if (*at == '~')
            buf_add_text(&text, PICK("", " ", "\t", "   "));
        else if (*at == 'Q' || *at == '\n')
            buf_add_text(&text, *at == 'Q' ? quote : ending);
        else
            buf_add(&text, at, 1);
    }
    return buf_take(&text);
}

static void assert_reads(toolconfig_reader *read, const char *pattern, const char *expected)
{
    for (int round = 0; round < ROUNDS; round++) {
        scoped_free char *text = spell(pattern);
        scoped_json json_t *settings = json_object();
        assert_null(read(cursor_of(text), settings));
        scoped_free char *found = json_dumps(settings, JSON_COMPACT);
        for (char *quote; (quote = strchr(found, '"'));)
            *quote = '\'';
        if (strcmp(found, expected) != 0)
            fail_msg("%s\ngave %s", text, found);
    }
}

static void npmrc(void **state)
{
    assert_reads(toolconfig_read_npmrc, "~a~=~1\n~a~=~Q2Q\n;b=1\n@s:r~=~u~; why\n[x]\na=3",
                 "{'a':'2','@s:r':'u','x.a':'3'}");
}

static void pip(void **state)
{
    assert_reads(toolconfig_read_pip, "[global]\nA_b~=~h://1\nc~:\n ~2\n\n\t~3\n[install]\nc~=~4",
                 "{'global.a-b':'h://1','global.c':'2 3','install.c':'4'}");
}

static void toml(void **state)
{
    assert_reads(toolconfig_read_toml,
                 "~[~a~.~QbQ~]\n~c~=~Q#1Q\nn~=~1\nl~=~[\nQ]Q,~[~],{~x~=~QyQ~}\n]\n"
                 "m~=~QQQ[z]QQQ\nt~=~{~u.v~=~Q2Q~,~w~=~true~}\n[[d]]\ne=Q3Q",
                 "{'a.b.c':'#1','a.b.n':'1','a.b.l.2':']','a.b.l.3.x':'y','a.b.m':'[z]',"
                 "'a.b.t.u.v':'2','a.b.t.w':'true','d.7.e':'3'}");
}

static void apt(void **state)
{
    assert_reads(toolconfig_read_apt_list,
                 "~deb ~[~a=b c=d~]~ h://1 s\n#deb h://2 s\ndeb-src\t~h://3 s # h://4",
                 "{'h://1':'','h://3':''}");
    assert_reads(toolconfig_read_apt_sources,
                 "URIs:~h://1\nEnabled:~no\n\nuris:~h://2 ~h://3\n ~h://4\nSigned-By:\n key",
                 "{'h://2':'','h://3':'','h://4':''}");
}

static void several_secrets(void **state)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct error err;
        scoped_free char *text =
            spell("[profile]\n~export A~=~Qfirst=secretQ\n~b~=~second/one~\nC=");
        scoped_json json_t *secrets =
            json_pack("[{s:[s]}, {s:[s]}, {s:[s], s:b}]", "variables", "A", "variables", "B",
                      "variables", "C", "optional", true);
        assert_true(secrets_read(secrets, (struct cursor){ text, strlen(text) }, &err));
        assert_string_equal(json_get_string(json_array_get(secrets, 0), "value"), "first=secret");
        assert_string_equal(json_get_string(json_array_get(secrets, 1), "value"), "second/one");
        assert_null(json_object_get(json_array_get(secrets, 2), "value"));
    }
}

static void urls(void **state)
{
    static const char *const cases[][2] = {
        { "HTTPS://A.Example.:443/x//", "https://a.example/x" },
        { "http://u:p@w@a.example:443", "http://a.example:443" },
        { "http://[::1]:8/", "http://host.cordon.internal:8" },
        { "https://[2001:db8::1]", "https://[2001:db8::1]" },
        { "https://a.example?k" },
        { "https://a.example/\"" },
        { "https://*.a.example" },
        { "https://a.example:65536" },
        { "https://" },
        { "ftp://a.example" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct url url;
        const char *why;
        scoped_free char *normal = url_parse(cases[i][0], &url, &why) ? url_format(&url) : NULL;
        assert_string_equal(normal ?: "refused", cases[i][1] ?: "refused");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npmrc), cmocka_unit_test(pip),  cmocka_unit_test(toml),
        cmocka_unit_test(apt),   cmocka_unit_test(urls), cmocka_unit_test(several_secrets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
