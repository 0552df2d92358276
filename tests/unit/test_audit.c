#include "net_samples.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "proxy/audit.h"
#include "proxy/tally.h"

static const char *ocsf_check;
static int log_fd;
static struct audit *audit;
static struct actor actor = { 7, { (char *[]){ "/usr/bin/curl", NULL }, 1 } };
static const struct audit_connection web = {
    &actor, "a.example", NULL, 443, "web", "why", "--allow a.example",
};

static int set_up(void **state)
{
    log_fd = memfd_create("audit", MFD_CLOEXEC);
    audit =
        audit_new(dup(log_fd), &(struct audit_source){ "box", "spiffe://t/box", "sha256:00", 3 });
    return fcntl(log_fd, F_SETFL, O_APPEND);
}

static int tear_down(void **state)
{
    audit_free(move_ptr(&audit));
    return close(log_fd);
}

static json_t *events_from(off_t start)
{
    scoped_buf struct buf text = { 0 };
    lseek(log_fd, start, SEEK_SET);
    assert_true(file_read_fd(log_fd, 1 << 26, &text));
    json_t *events = json_array();
    struct cursor in = buf_bytes(&text), line;
    struct error err;
    while (cursor_until(&in, '\n', &line))
        assert_int_equal(json_array_append_new(events, json_parse(line, &err)), 0);
    assert_int_equal(in.len, 0);
    return events;
}

static const char *member(const json_t *events, size_t index, const char *object, const char *key)
{
    return json_get_string(json_object_get(json_array_get(events, index), object), key);
}

static void record_every_kind(void)
{
    static const char *const operations[] = { "read",   "write", "create",  "delete",
                                              "rename", "chmod", "connect", "unheard-of" };
    scoped_free char *long_argument = xasprintf("%0300dSECRET", 0);
    assert_true(audit_launch(audit, &(struct strv){ (char *[]){ "/bin/sh", long_argument }, 2 }));
    assert_true(audit_connection_allowed(audit, &web));
    assert_true(audit_connection_allowed(
        audit, &(struct audit_connection){ NULL, NULL, "::1", 80, "publish", "why" }));
    for (int i = 0; i < AUDIT_BURST + 2; i++)
        audit_connection_refused(audit, &web);
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        audit_file_refusal(audit, &actor, operations[i], "/srv/a/b", "read_only", "");
    audit_free(move_ptr(&audit));
}

static void events_name_rule_revision_and_digest(void **state)
{
    record_every_kind();
    scoped_json json_t *events = events_from(0);
    assert_string_equal(member(events, 0, "process", "name"), "sh");
    assert_null(strstr(member(events, 0, "process", "cmd_line"), "SECRET"));
    assert_string_equal(member(events, 1, "dst_endpoint", "hostname"), "a.example");
    assert_string_equal(member(events, 3, "unmapped", "remedy"), "--allow a.example");
    for (size_t i = 0; i < json_array_size(events); i++) {
        assert_string_equal(member(events, i, "policy", "uid"), "sha256:00");
        assert_string_equal(member(events, i, "policy", "version"), "3");
        assert_non_null(member(events, i, "firewall_rule", "name"));
    }
}

static void events_follow_the_schema(void **state)
{
    if (!ocsf_check || access(ocsf_check, X_OK) < 0)
        skip();
    record_every_kind();
    lseek(log_fd, 0, SEEK_SET);
    assert_int_equal(dup2(log_fd, STDIN_FILENO), STDIN_FILENO);
    pid_t pid;
    int status;
    char *argv[] = { (char *)ocsf_check, NULL };
    assert_int_equal(posix_spawn(&pid, ocsf_check, NULL, NULL, argv, environ), 0);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static void any_path_stays_text(void **state)
{
    for (int round = 0; round < 300; round++) {
        char path[1500] = "/";
        for (size_t i = 1, len = pick(sizeof path); i < len; i++)
            path[i] = (char)(1 + pick(255));
        audit_file_refusal(audit, &actor, "write", path, "read_only", path);
    }
    scoped_json json_t *events = events_from(0), *summary = audit_refusals(audit);
    assert_int_equal(json_array_size(events), 300);
    for (size_t i = 0; i < 300; i++)
        assert_null(strpbrk(member(events, i, "file", "path"), "\033\r\n\x7f"));
    assert_int_equal(json_array_size(summary), TALLY_MAX_ENTRIES + 1);
    assert_int_equal(json_get_integer(json_array_get(summary, TALLY_MAX_ENTRIES), "count"),
                     300 - TALLY_MAX_ENTRIES);
}

static void a_flood_is_counted_in_few_lines(void **state)
{
    for (actor.pid = 1; actor.pid <= 10000; actor.pid++)
        audit_connection_refused(audit, &web);
    scoped_json json_t *summary = audit_refusals(audit);
    assert_string_equal(json_get_string(json_array_get(summary, 0), "subject"), "a.example:443");
    assert_int_equal(json_get_integer(json_array_get(summary, 0), "count"), 10000);
    audit_free(move_ptr(&audit));

    scoped_json json_t *events = events_from(0);
    json_int_t total = 0;
    for (size_t i = 0; i < json_array_size(events); i++)
        total += json_get_integer(json_array_get(events, i), "count") ?: 1;
    assert_int_equal(total, 10000);
    assert_in_range(json_array_size(events), AUDIT_BURST, AUDIT_BURST + 30);
}

static void a_short_write_is_taken_back(void **state)
{
    struct rlimit usual;
    signal(SIGXFSZ, SIG_IGN); /* as the supervisor and the node do */
    getrlimit(RLIMIT_FSIZE, &usual);
    assert_true(audit_connection_allowed(audit, &web));
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ lseek(log_fd, 0, SEEK_END) + 100, usual.rlim_max });
    bool stored = audit_connection_allowed(audit, &web);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_false(stored);
    assert_true(audit_connection_allowed(audit, &web));
    scoped_json json_t *events = events_from(0);
    assert_int_equal(json_array_size(events), 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    ocsf_check = argv[1];
    const struct CMUnitTest tests[] = {
        TEST(events_name_rule_revision_and_digest),
        TEST(events_follow_the_schema),
        TEST(any_path_stays_text),
        TEST(a_flood_is_counted_in_few_lines),
        TEST(a_short_write_is_taken_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
