#include "expect.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "driver/objects.h"
#include "sandbox/messages.h"
#include "sandbox/procfs.h"

/* A child stands in for init. Its name would mislead a careless reader of its stat file. */
static int start_child(void **state)
{
    struct proc_stat child;
    prctl(PR_SET_NAME, ") Z 1 2 3");
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sleep(60);
        _exit(0);
    }
    scoped_fd int proc = open("/proc", O_PATH);
    assert_true(proc_stat_of(proc, pid, &child));
    assert_int_equal(child.pid, pid);
    assert_int_not_equal(child.state, 'Z');
    struct birth birth = { (uint64_t)pid, child.started };
    *state = objects_name((struct cursor){ (char *)&birth, sizeof birth });
    return 0;
}

static int end_child(void **state)
{
    pid_t pid = (pid_t)json_get_integer(*state, "init_pid");
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    json_decref(*state);
    return 0;
}

static bool is_clean(const json_t *objects)
{
    scoped_json json_t *remains = objects_remains(objects);
    return json_get_bool(remains, "clean");
}

static void an_orphan_is_ended_and_only_then_is_it_clean(void **state)
{
    scoped_fd int watch = objects_watch(*state);
    assert_false(is_clean(*state));
    assert_int_equal(poll(&(struct pollfd){ watch, POLLIN }, 1, 0), 0);
    assert_true(objects_end(*state));
    assert_int_equal(poll(&(struct pollfd){ watch, POLLIN }, 1, 20000), 1);
    assert_true(is_clean(*state));
    assert_false(objects_end(*state));
}

static void another_process_with_that_pid_is_left_alone(void **state)
{
    static const char *const differences[] = { "init_started", "boot", "node_pid_namespace" };
    for (size_t i = 0; i < ARRAY_LEN(differences); i++) {
        scoped_json json_t *other = json_copy(*state);
        json_object_set_new(other, differences[i], i == 1 ? json_string("x") : json_integer(1));
        assert_false(objects_end(other));
        assert_int_equal(is_clean(other), i != 2); /* what is out of sight is not proved gone */
    }
    assert_false(objects_end(NULL));
    assert_false(is_clean(NULL));
    scoped_fd int watch = objects_watch(*state);
    assert_true(watch >= 0);
    assert_int_equal(poll(&(struct pollfd){ watch, POLLIN }, 1, 50), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_orphan_is_ended_and_only_then_is_it_clean, start_child,
                                        end_child),
        cmocka_unit_test_setup_teardown(another_process_with_that_pid_is_left_alone, start_child,
                                        end_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
