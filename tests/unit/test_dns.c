/* Replies are read with the C library's resolver, not with code of our own. */
#include "net_samples.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <stdio.h>

#include "policy/address.h"
#include "proxy/dns_message.h"

/* The address, or "rcode N". */
static const char *read_reply(const struct buf *reply)
{
    static char text[INET_ADDRSTRLEN];
    ns_msg message;
    ns_rr record;
    assert_int_equal(ns_initparse((uint8_t *)reply->data, (int)reply->len, &message), 0);
    if (ns_parserr(&message, ns_s_an, 0, &record) == 0)
        return inet_ntop(AF_INET, ns_rr_rdata(record), text, sizeof text);
    snprintf(text, sizeof text, "rcode %d", ns_msg_getflag(message, ns_f_rcode));
    return text;
}

static const char *ask(struct names *names, const char *name, unsigned type)
{
    scoped_buf struct buf query = { 0 }, reply = { 0 };
    put_query(&query, name, type);
    assert_true(dns_answer(names, buf_bytes(&query), &reply));
    assert_memory_equal(reply.data, query.data, 2);
    assert_memory_equal(reply.data + NS_HFIXEDSZ, query.data + NS_HFIXEDSZ,
                        query.len - NS_HFIXEDSZ);
    return read_reply(&reply);
}

static void answers_by_name_and_type(void **state)
{
    scoped(names_free) struct names names = { 0 };
    assert_string_equal(ask(&names, "a.example", ns_t_aaaa), "rcode 0");
    assert_string_equal(ask(&names, "b.example", ns_t_a), "198.18.0.2");
    assert_string_equal(ask(&names, "a.example", ns_t_a), "198.18.0.3");
    assert_string_equal(ask(&names, "B.eXample", ns_t_a), "198.18.0.2");
    assert_string_equal(ask(&names, "b.example", ns_t_txt), "rcode 0");
    assert_string_equal(ask(&names, "app.localhost", ns_t_a), "127.0.0.1");
    assert_string_equal(ask(&names, "bad\033name.example", ns_t_a), "rcode 3");
    assert_string_equal(ask(&names, "127.1", ns_t_a), "rcode 3");
}

static void a_full_table_keeps_its_names(void **state)
{
    scoped(names_free) struct names names = { 0 };
    char name[32];
    for (int i = 0; i < NAMES_MAX; i++) {
        struct in_addr v4;
        snprintf(name, sizeof name, "n%d.example", i);
        assert_true(names_address(&names, name, &v4));
        struct in6_addr address = address_from_v4(v4);
        assert_string_equal(names_find(&names, &address), name);
    }
    assert_string_equal(ask(&names, "new.example", ns_t_a), "rcode 2");
    assert_string_equal(ask(&names, "n0.example", ns_t_a), "198.18.0.2");
}

static void replies_are_always_well_formed(void **state)
{
    scoped(names_free) struct names names = { 0 };
    size_t answered = 0;
    for (int round = 0; round < 20000; round++) {
        scoped_buf struct buf query = { 0 }, reply = { 0 }, echo = { 0 };
        put_query(&query, "www.some-name.example", ns_t_a);
        mutate(&query);
        query.len -= pick(4) ? 0 : pick(query.len);
        if (!dns_answer(&names, buf_bytes(&query), &reply))
            continue;
        answered += strncmp(read_reply(&reply), "198.18.", 7) == 0;
        assert_false(dns_answer(&names, buf_bytes(&reply), &echo));
    }
    assert_true(answered > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_by_name_and_type),
        cmocka_unit_test(a_full_table_keeps_its_names),
        cmocka_unit_test(replies_are_always_well_formed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
