#include "expect.h"

#include "policy/limits.h"
#include "sandbox/procfs.h"

static uint64_t read_as(const char *key, const char *text)
{
    struct error err;
    enum limit limit;
    uint64_t value;
    struct tree written = { .kind = TREE_TEXT, .text = (char *)text };
    return limits_read(key, &written, &limit, &value, &err) ? value : 0;
}

static void amounts_mean_what_they_say(void **state)
{
    assert_int_equal(read_as("cpu", "0.5"), 500);
    assert_int_equal(read_as("--cpu", "250m"), 250);
    assert_int_equal(read_as("cpu", "18446744073709551618"), 0);
    assert_int_equal(read_as("memory", "4 GiB"), UINT64_C(4) << 30);
    assert_int_equal(read_as("memory", "17179869185Gi"), 0); /* 1Gi, if it wrapped */
    assert_int_equal(read_as("memory", "1Mi"), 0);
    assert_int_equal(read_as("tmp", "1Mi"), 1 << 20);
}

static void what_is_written_loads_as_it_was(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        uint64_t size = (uint64_t)(4 + rand_r(&seed) % 4096) << (20 + rand_r(&seed) % 12);
        uint64_t values[LIMIT_COUNT] = { 10 + rand_r(&seed) % 8000, size + rand_r(&seed) % 2,
                                         2 + rand_r(&seed) % 4096, size };
        values[rand_r(&seed) % LIMIT_COUNT] = 0;
        struct error err;
        uint64_t loaded[LIMIT_COUNT] = { 0 };
        scoped_json json_t *section = json_object();
        limits_write(values, section);
        assert_true(limits_load(section, loaded, &err));
        assert_memory_equal(loaded, values, sizeof values);
    }
}

static void a_key_is_not_taken_for_a_longer_one(void **state)
{
    assert_int_equal(proc_keyed("oom_kill_disable 1\nunder_oom 0\noom_kill 7\n", "oom_kill"), 7);
    assert_int_equal(proc_keyed("total_inactive_file 3", "inactive_file"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(amounts_mean_what_they_say),
        cmocka_unit_test(what_is_written_loads_as_it_was),
        cmocka_unit_test(a_key_is_not_taken_for_a_longer_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
