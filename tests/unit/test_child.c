#include "expect.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/file.h"
#include "base/host.h"

#define SHELL(script)                                                                              \
    "/bin/sh", (char *[])                                                                          \
    {                                                                                              \
        "sh", "-c", script, NULL                                                                   \
    }

static void assert_holds(int file, const char *text)
{
    scoped_buf struct buf all = { 0 };
    assert_true(lseek(file, 0, SEEK_SET) == 0 && file_read_fd(file, 4096, &all));
    assert_string_equal(all.data, text);
}

static void descriptors_can_change_places(void **state)
{
    scoped_fd int low = host_scratch_file("low"), high = host_scratch_file("high");
    int fds[10];
    assert_in_range(high, low + 1, ARRAY_LEN(fds) - 1);
    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        fds[i] = CHILD_NULL;
    fds[low] = high;
    fds[high] = low;
    char script[64];
    snprintf(script, sizeof script, "echo first >&%d; echo second >&%d", low, high);
    assert_int_equal(child_run(&(struct child){ SHELL(script), .fds = fds, ARRAY_LEN(fds) }), 0);
    assert_holds(high, "first\n");
    assert_holds(low, "second\n");
}

static void a_child_gets_no_other_descriptor(void **state)
{
    scoped_fd int out = host_scratch_file("out"), inheritable = dup(out);
    struct child child = { SHELL("ls /proc/$$/fd; pwd"), CHILD_FDS(CHILD_NULL, out, CHILD_SAME),
                           .directory = "/" };
    assert_true(inheritable >= 0 && child_run(&child) == 0);
    assert_holds(out, "0\n1\n2\n/\n");
}

static void the_highest_descriptor_can_be_passed(void **state)
{
    struct rlimit before;
    scoped_fd int out = host_scratch_file("out"), last = fcntl(out, F_DUPFD_CLOEXEC, 63);
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, before.rlim_max });
    int status = child_run(&(struct child){ SHELL("echo ran"), CHILD_FDS(last, last, last) });
    setrlimit(RLIMIT_NOFILE, &before);
    assert_int_equal(status, 0);
    assert_holds(out, "ran\n");
}

static void nothing_runs_without_its_descriptors(void **state)
{
    assert_int_equal(child_start(&(struct child){ SHELL(":"), CHILD_FDS(-1) }), -1);
    assert_int_equal(errno, EBADF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_can_change_places),
        cmocka_unit_test(a_child_gets_no_other_descriptor),
        cmocka_unit_test(the_highest_descriptor_can_be_passed),
        cmocka_unit_test(nothing_runs_without_its_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
