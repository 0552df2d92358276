#include "expect.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "policy/glob.h"
#include "policy/network.h"

static struct cursor text_of(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

static void names_have_one_form(void **state)
{
    static const struct {
        const char *typed, *name;
        enum host_kind kind;
    } cases[] = {
        { "API.Example.COM.", "api.example.com", HOST_NAME },
        { "my_service", "my_service", HOST_NAME },
        { "1e100.net", "1e100.net", HOST_NAME },
        { "0x7f.1", "127.0.0.1", HOST_ADDRESS },
        { "2130706433", "127.0.0.1", HOST_ADDRESS },
        { "0177.0.0.01.", "127.0.0.1", HOST_ADDRESS },
        { "[::FFFF:7f00:1]", "127.0.0.1", HOST_ADDRESS },
        { "2001:DB8:0:0::1", "2001:db8::1", HOST_ADDRESS },
        { "Host.Docker.Internal.", HOST_MACHINE_NAME, HOST_MACHINE },
        { "job.cordon.internal", "job.cordon.internal", HOST_INTERNAL },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct host host;
        assert_true(host_parse(text_of(cases[i].typed), &host, NULL));
        assert_string_equal(host.name, cases[i].name);
        assert_int_equal(host.kind, cases[i].kind);
    }
}

static void bad_names_are_refused(void **state)
{
    static const char *const bad[] = {
        "",       ".",          "a..b",       "a.b..",     "a b",        "a\r\nb",  "a/b", "a@b",
        "a:80",   "1.2.3.4.5",  "a.256",      "08",        "fe80::1%lo", "[::1",    "*",   "*.com",
        "**.com", "a.**.b.com", "a.b*.c.com", "a**.b.com", "*.0.0.1",    "a.com.*",
    };
    struct host host;
    const char *why;
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        if (host_parse_pattern(text_of(bad[i]), &host, &why))
            fail_msg("accepted %s", bad[i]);
    assert_false(host_parse((struct cursor){ "a.com\0.b.com", 12 }, &host, NULL));
    assert_false(host_parse(text_of("*.example.com"), &host, NULL));
    assert_false(host_parse(text_of("b\u00fccher.example"), &host, &why));
    assert_non_null(strstr(why, "punycode"));
}

static void addresses_are_classified(void **state)
{
    static const char *const by_scope[][16] = {
        [ADDRESS_PUBLIC] = { "8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1",
                             "64:ff9b::808:808", "2002:808:808::" },
        [ADDRESS_PRIVATE] = { "10.0.0.1", "172.31.255.255", "192.168.0.1", "100.64.0.1",
                              "198.19.0.1", "fd00::1", "2001::1", "fec0::1", "64:ff9b::a00:1",
                              "64:ff9b:1::808:808" },
        [ADDRESS_FORBIDDEN] = { "127.9.9.9", "0.0.0.0", "169.254.169.254", "100.100.100.200",
                                "224.0.0.1", "::", "::1", "fe80::1", "fd00:ec2::254",
                                "::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::a9fe:a9fe",
                                "2002:7f00:1::" },
    };
    for (size_t scope = 0; scope < ARRAY_LEN(by_scope); scope++) {
        for (const char *const *text = by_scope[scope]; *text; text++) {
            struct in6_addr address;
            assert_true(address_parse(*text, &address));
            if (address_classify(&address).scope != scope)
                fail_msg("%s is %s", *text, address_classify(&address).name);
        }
    }
}

static void single_stars_agree_with_fnmatch(void **state)
{
    unsigned seed = 1, matched = 0;
    for (int round = 0; round < 20000; round++) {
        char pattern[8] = "", text[8] = "";
        for (int i = rand_r(&seed) % 7; i-- > 0;)
            pattern[i] = "ab/*"[rand_r(&seed) % (pattern[i + 1] == '*' ? 3 : 4)];
        for (int i = rand_r(&seed) % 7; i-- > 0;)
            text[i] = "ab/"[rand_r(&seed) % 3];
        bool expected = fnmatch(pattern, text, FNM_PATHNAME) == 0;
        assert_int_equal(glob_matches(pattern, text, '/'), expected);
        matched += expected;
    }
    assert_true(matched > 500);
    assert_true(glob_matches("/a/**/z", "/a/z", '/'));
    assert_true(glob_matches("/a/**/z", "/a/b/c/z", '/'));
    assert_false(glob_matches("/a/**/z", "/a/bz", '/'));
}

static struct network_verdict ask(const struct network_policy *policy, const char *name,
                                  uint16_t port, const char *parent, const char *resolved)
{
    struct host host;
    struct in6_addr address;
    struct strv programs = { (char *[]){ "/usr/bin/curl", (char *)parent, NULL }, parent ? 2 : 1 };
    assert_true(host_parse(text_of(name), &host, NULL));
    struct network_query query = { &host, port, &programs };
    if (!resolved)
        return network_decide(policy, &query);
    assert_true(address_parse(resolved, &address));
    return network_decide_address(policy, &query, &address);
}

static void decisions_name_rule_and_reason(void **state)
{
    char rules[] =
        "{'exact': {'endpoints': [{'host': 'api.x.test', 'ports': [80, 443]},"
        "   {'host': '10.0.0.9', 'ports': [22]}, {'host': 'host.cordon.internal', 'ports': [22]}]},"
        " 'wild': {'endpoints': [{'host': '*.w.test', 'ports': [443]},"
        "   {'host': '**.deep.test', 'ports': [443]}, {'host': '*-api.p.test', 'ports': [443]}]},"
        " 'ranged': {'endpoints': [{'host': '*.r.test', 'ports': [443], 'allowed_ips': "
        "['10.1.0.0/16']},"
        "   {'ports': [8080], 'allowed_ips': ['0.0.0.0/0']}]},"
        " 'git': {'endpoints': [{'host': 'git.test', 'ports': [22]}], 'binaries': [{'path': "
        "'/opt/*/git'}]},"
        " 'nobody': {'endpoints': [{'host': 'no.test', 'ports': [22]}], 'binaries': []}}";
    static const struct {
        const char *host;
        size_t port;
        const char *parent, *address;
        enum network_reason reason;
        const char *rule;
    } cases[] = {
        { "API.x.test.", 443, NULL, NULL, NETWORK_ALLOWED, "exact" },
        { "api.x.test", 22, NULL, NULL, NETWORK_NO_PORT, "exact" },
        { "a.api.x.test", 443, NULL, NULL, NETWORK_NO_HOST, NETWORK_DEFAULT_RULE },
        { "api.x.test", 443, NULL, "10.0.0.1", NETWORK_ALLOWED, "exact" },
        { "api.x.test", 443, NULL, "127.0.0.1", NETWORK_ADDRESS_FORBIDDEN, "exact" },
        { "0xa000009", 22, NULL, NULL, NETWORK_ALLOWED, "exact" },
        { "host.docker.internal", 22, NULL, NULL, NETWORK_ALLOWED, "exact" },
        { "a.w.test", 443, NULL, "8.8.8.8", NETWORK_ALLOWED, "wild" },
        { "a.w.test", 443, NULL, "10.0.0.1", NETWORK_ADDRESS_PRIVATE, "wild" },
        { "a.b.w.test", 443, NULL, NULL, NETWORK_NO_HOST, NETWORK_DEFAULT_RULE },
        { "w.test", 443, NULL, NULL, NETWORK_NO_HOST, NETWORK_DEFAULT_RULE },
        { "a.b.deep.test", 443, NULL, NULL, NETWORK_ALLOWED, "wild" },
        { "deep.test", 443, NULL, NULL, NETWORK_NO_HOST, NETWORK_DEFAULT_RULE },
        { "eu-api.p.test", 443, NULL, NULL, NETWORK_ALLOWED, "wild" },
        { "eu.p.test", 443, NULL, NULL, NETWORK_NO_HOST, NETWORK_DEFAULT_RULE },
        { "a.r.test", 443, NULL, "10.1.2.3", NETWORK_ALLOWED, "ranged" },
        { "a.r.test", 443, NULL, "8.8.8.8", NETWORK_ADDRESS_UNLISTED, "ranged" },
        { "10.9.9.9", 8080, NULL, NULL, NETWORK_ALLOWED, "ranged" },
        { "169.254.169.254", 8080, NULL, NULL, NETWORK_ADDRESS_FORBIDDEN, "ranged" },
        { "host.cordon.internal", 8080, NULL, NULL, NETWORK_NO_PORT, "exact" },
        { "git.test", 22, "/opt/v2/git", NULL, NETWORK_ALLOWED, "git" },
        { "git.test", 22, "/opt/v2/x/git", NULL, NETWORK_NO_PROGRAM, "git" },
        { "no.test", 22, NULL, NULL, NETWORK_NO_PROGRAM, "nobody" },
    };
    for (char *quote; (quote = strchr(rules, '\''));)
        *quote = '"';
    struct error err;
    scoped_json json_t *document = json_parse(text_of(rules), &err);
    assert_non_null(document);
    struct network_policy *policy = network_policy_new(document, &err);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct network_verdict verdict =
            ask(policy, cases[i].host, (uint16_t)cases[i].port, cases[i].parent, cases[i].address);
        if (verdict.reason != cases[i].reason || strcmp(verdict.rule, cases[i].rule) != 0)
            fail_msg("case %zu: %s: %s", i, verdict.rule, network_reason_text(verdict.reason));
        assert_int_equal(verdict.allowed, cases[i].reason == NETWORK_ALLOWED);
    }
    network_policy_free(policy);
}

static void each_of_many_endpoints_is_found(void **state)
{
    scoped_json json_t *rules = json_pack("{s:{s:[]}}", "many", "endpoints");
    json_t *endpoints = json_object_get(json_object_get(rules, "many"), "endpoints");
    for (int i = 1; i <= 10000; i++)
        json_array_append_new(
            endpoints, json_pack("{s:o, s:[i]}", "host",
                                 json_sprintf("%s.h%d.test", i % 2 ? "*" : "a", i), "ports", i));
    struct error err;
    struct network_policy *policy = network_policy_new(rules, &err);
    for (uint16_t i = 1; i <= 10000; i++) {
        char name[32];
        snprintf(name, sizeof name, "a.h%d.test", i);
        assert_true(ask(policy, name, i, NULL, NULL).allowed);
        assert_false(ask(policy, name, i + 1, NULL, NULL).allowed);
    }
    network_policy_free(policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_have_one_form),
        cmocka_unit_test(bad_names_are_refused),
        cmocka_unit_test(addresses_are_classified),
        cmocka_unit_test(single_stars_agree_with_fnmatch),
        cmocka_unit_test(decisions_name_rule_and_reason),
        cmocka_unit_test(each_of_many_endpoints_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
