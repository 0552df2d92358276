/* What a station reads from a callee's, and from the node. */
#include "expect.h"
#include "parser_samples.h"

#include "fleet/mesh/state.h"
#include "sandbox/messages.h"

static void put_answer(struct buf *out, int error)
{
    struct error why;
    scoped_buf struct buf body = { 0 };
    error_set(&why, "peer_refused", "not you");
    if (error)
        refusal_write(&body, error, &why);
    else
        buf_put_u32(&body, 0);
    buf_put_u32(out, (uint32_t)body.len);
    buf_add(out, body.data, body.len);
    buf_add_text(out, "bytes");
}

static void an_answer_leaves_the_workloads_bytes(void **state)
{
    struct error why;
    int error = 0;
    scoped_buf struct buf yes = { 0 }, no = { 0 };
    put_answer(&yes, 0);
    put_answer(&no, EACCES);
    struct cursor in = { yes.data, 7 };
    assert_int_equal(answer_read(&in, &error, &why), ANSWER_INCOMPLETE);
    in = buf_view(&yes);
    assert_int_equal(answer_read(&in, &error, &why), ANSWER_ACCEPTED);
    assert_text(in, "bytes");
    in = buf_view(&no);
    assert_int_equal(answer_read(&in, &error, &why), ANSWER_REFUSED);
    assert_int_equal(error, EACCES);
    assert_string_equal(why.message, "not you");
    in = NUMBERS(MESH_MAX_ANSWER + 1);
    assert_int_equal(answer_read(&in, &error, &why), ANSWER_MALFORMED);
}

static void keeps_its_properties(void **state)
{
    static const char *const names[] = { "a", "b", "c" };
    static const char *const addresses[] = { "", "192.0.2.1:7443", "192.0.2.2:7443" };
    static const int errors[] = { 0, EACCES, EIO };
    for (size_t round = 0; round < 500; round++) {
        scoped_buf struct buf answer = { 0 }, news = { 0 };
        put_answer(&answer, PICK(errors));
        check_variants(&answer);
        buf_put_u32(&news, pick(2) ? MESH_ROSTER : MESH_UPDATE);
        for (size_t count = pick(8); count > 0; count--) {
            buf_put_u32(&news, (uint32_t)pick(4));
            buf_put_string(&news, PICK(names));
            buf_put_string(&news, PICK(names));
            buf_put_string(&news, PICK(addresses));
        }
        check_variants(&news);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_leaves_the_workloads_bytes),
        cmocka_unit_test(keeps_its_properties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
