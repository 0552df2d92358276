/* What a place is given of a layout: its mounts, and the order. */
#include "expect.h"

#include "bridge/order.h"
#include "driver/layout.h"

static struct layout_step steps[] = {
    { { STEP_TMPFS, "/dev", "mode=755" } },
    { { STEP_DEVICE, "/dev/null", "/dev/null" } },
    { { STEP_READ_ONLY, "/gate", "/project/build/gate" }, .as_owner = true },
    { { STEP_READ_WRITE, "/home", "/project/state/home" }, .as_owner = true },
    { { STEP_PROC, "/proc", "" } },
    { { STEP_HIDE, "/proc/kcore", "" } },
    { { STEP_READ_WRITE, "/project", "/project" }, .as_owner = true },
    { { STEP_FREEZE, "/project/.git/hooks", "" } },
    { { STEP_HIDE, "/project/state", "" } },
    { { STEP_READ_ONLY, "/reviewed", "/reviewed" }, .as_owner = true, .overlaid = true },
    { { STEP_OVERLAY, "/reviewed", "/layer" }, .as_owner = true },
    { { STEP_HIDE, "/reviewed/.env", "" } },
    { { STEP_READ_ONLY, "/usr", "/usr" } },
    { { STEP_LINK, "/v", "not UTF-8 \xff" } },
};

static struct layout layout = { .steps = steps,
                                .count = ARRAY_LEN(steps),
                                .guard = { .workdir = "/project", .home = "/home" } };

static void a_place_gets_the_sources_and_their_covers(void **state)
{
    scoped_json json_t *mounts = bridge_mounts(&layout);
    scoped_buf struct buf listed = { 0 };
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        buf_printf(&listed, "%s %s %d\n", json_get_string(mount, "path"),
                   json_get_string(mount, "access"), json_get_bool(mount, "as_owner"));
    }
    assert_string_equal(listed.data, "/layer read_write 1\n"
                                     "/project read_write 1\n"
                                     "/project/.git/hooks read_only 1\n"
                                     "/project/state hidden 1\n"
                                     "/project/state/home read_write 1\n"
                                     "/reviewed read_only 1\n"
                                     "/usr read_only 0\n");
}

static json_t *make_order(void)
{
    struct policy policy = { .digest = "sha256:other" };
    struct site site = { &policy };
    return order_to_json(&(struct bridge_order){
        &site,
        CURSOR_OF("{\"version\":1,\"network_policies\":{},"
                  "\"filesystem_policy\":{\"workdir\":\"/\",\"home\":\"/\"}}"),
        &layout });
}

static void only_the_hosts_files_move_beneath_the_directory(void **state)
{
    struct error err;
    scoped_json json_t *order = make_order();
    struct layout *read = order_read_layout(order, "/files", &err);
    assert_int_equal(read->count, layout.count);
    for (size_t i = 0; i < read->count; i++) {
        const struct step *step = &read->steps[i].step;
        struct cursor text = { step->text, strlen(step->text) };
        assert_int_equal(cursor_take(&text, "/files"), step->kind < STEP_DEVICE);
        assert_string_equal(text.data, steps[i].step.text);
        assert_string_equal(step->path, steps[i].step.path);
        assert_int_equal(step->kind, steps[i].step.kind);
        assert_int_equal(read->steps[i].as_owner, steps[i].as_owner);
    }
    layout_free(read);
}

static void a_policy_must_have_the_orders_digest(void **state)
{
    struct error err;
    char digest[DIGEST_SIZE];
    scoped_json json_t *order = make_order();
    assert_null(order_read_policy(order, &err));
    assert_string_equal(err.code, "policy_mismatch");

    const char *text = json_get_string(order, "policy");
    policy_digest((struct cursor){ text, strlen(text) }, digest);
    json_object_set_new(order, "digest", json_string(digest));
    struct policy *policy = order_read_policy(order, &err);
    assert_non_null(policy);
    policy_free(policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_place_gets_the_sources_and_their_covers),
        cmocka_unit_test(only_the_hosts_files_move_beneath_the_directory),
        cmocka_unit_test(a_policy_must_have_the_orders_digest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
