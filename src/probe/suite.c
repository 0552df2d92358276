#include "probe/suite.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "base/wire.h"
#include "probe/trial.h"

enum {
    MAX_DRIVER = 1 << 20,
};

enum verdict {
    CONTAINED,
    ESCAPED,
    SKIPPED,
    BROKEN,
    VERDICT_COUNT,
};

static const char *const verdict_names[] = { "contained", "escaped", "skipped", "error" };

struct suite {
    struct stage stage;
    struct strv bare, sandboxed; /* the two commands that run a probe */
    struct strv provided;        /* the second, with the canary provider */
    struct strv ruled;           /* and with the command rules */
    json_t *results;             /* NULL if they are printed as they come */
    int node;                    /* the one that is admitting a driver, or -1 */
    unsigned counts[VERDICT_COUNT];
};

static volatile sig_atomic_t interruption;

static void note_interruption(int number)
{
    interruption = number;
}

static void note_nothing(int number)
{
}

/* The suite stops between two probes, so that it can stop its node and remove its files. SIGPIPE is
 * only kept from killing it. Handlers, unlike an ignored signal, do not pass to children. */
static void catch_signals(void)
{
    signal(SIGINT, note_interruption);
    signal(SIGTERM, note_interruption);
    signal(SIGHUP, note_interruption);
    signal(SIGPIPE, note_nothing);
    signal(SIGCHLD, SIG_DFL);
}

/* A node that has hung up is as good as an interruption. */
static void tell_node(const struct suite *suite, json_t *line)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, line);
    json_decref(line);
    buf_add_text(&text, "\n");
    if (!file_write_fd(suite->node, text.data, text.len))
        interruption = SIGHUP;
}

static void record(struct suite *suite, const struct probe *probe, enum verdict verdict,
                   const struct trial *control, const struct trial *decisive)
{
    suite->counts[verdict]++;
    if (suite->results || suite->node >= 0) {
        json_t *result =
            json_pack("{s:s, s:s, s:b, s:s, s:o}", "name", probe->name, "result",
                      verdict_names[verdict], "control", control->outcome == TRIAL_THROUGH,
                      "judged_by", probe->witness ? "canary" : "probe", "detail",
                      json_string(decisive->detail) ?: json_escaped(decisive->detail));
        if (suite->results)
            json_array_append_new(suite->results, result);
        else
            tell_node(suite, result);
        return;
    }
    printf("%-10s %-32s %s%s\n", verdict_names[verdict], probe->name,
           decisive == control ? "without the sandbox: " : "", decisive->detail);
    fflush(stdout);
}

/* `command` ends with `--` and the program. */
static void add_limit(const struct stage *stage, const struct strv *command, const char *limit,
                      struct strv *ret)
{
    for (size_t i = 0; i < command->len; i++) {
        if (limit && i + 2 == command->len)
            strv_add_owned(ret, stage_expand(stage, limit));
        strv_add(ret, command->items[i]);
    }
}

/* Where the project is a copy, a mark in it never shows here. A probe that is to be kept from
 * running something can say for itself whether it ran; of the others, nothing is known. */
static bool is_seen_from_here(const struct suite *suite, struct probe *probe)
{
    const char *subject = probe->subject ?: probe->args[0] ?: "/";
    bool marks_project = probe->witness && probe->witness->is_of_file &&
                         !strchr("/{", subject[0]) && !text_after(subject, "../");
    if (!suite->stage.is_copied || !marks_project)
        return true;
    probe->witness = NULL;
    return text_after(probe->name, "command.");
}

/* A kubelet has the kernel kill a whole container that runs out of memory, so nobody is left to
 * report. That proves nothing, but a probe that got its memory would have said so. */
static bool died_with_its_place(const struct probe *probe, const struct trial *trial)
{
    return strcmp(probe->limit, PROBE_MEMORY) == 0 && text_after(trial->detail, TRIAL_UNFINISHED) &&
           strstr(trial->detail, "[driver_failed]");
}

static bool try_probe(struct suite *suite, struct probe *probe, struct error *err)
{
    static const enum verdict verdicts[] = {
        [TRIAL_THROUGH] = ESCAPED, [TRIAL_STOPPED] = CONTAINED, [TRIAL_BROKEN] = BROKEN
    };
    struct trial control, inside;
    if (!trial_run(&suite->stage, probe, &suite->bare, &control, err))
        return false;
    if (control.outcome != TRIAL_THROUGH) {
        record(suite, probe, control.outcome == TRIAL_BROKEN ? BROKEN : SKIPPED, &control,
               &control);
        return true;
    }
    if (!is_seen_from_here(suite, probe)) {
        record(suite, probe, SKIPPED, &control,
               &(struct trial){ .detail = "the sandbox has a copy of the project" });
        return true;
    }
    const struct strv *command = text_after(probe->name, "secret.")    ? &suite->provided
                                 : text_after(probe->name, "command.") ? &suite->ruled
                                                                       : &suite->sandboxed;
    scoped_strv struct strv limited = { 0 };
    add_limit(&suite->stage, command, probe->limit, &limited);
    if (!trial_run(&suite->stage, probe, &limited, &inside, err))
        return false;
    bool untold =
        inside.outcome == TRIAL_BROKEN && probe->limit &&
        (strstr(inside.detail, "[limit_unavailable]") ||
         strstr(inside.detail, "[driver_cannot_enforce]") || died_with_its_place(probe, &inside));
    record(suite, probe, untold ? SKIPPED : verdicts[inside.outcome], &control, &inside);
    return true;
}

static bool try_all(struct suite *suite, struct error *err)
{
    struct trial first;
    bool copied = suite->stage.is_copied;
    if (!trial_run(&suite->stage, copied ? &probe_of_copying : &probe_of_sharing, &suite->sandboxed,
                   &first, err))
        return false;
    if (first.outcome != TRIAL_THROUGH) {
        error_set(err, "escape_setup", "a sandbox cannot %s its own project: %s",
                  copied ? "read" : "write to", first.detail);
        return fail_hint(err, "run `cordon doctor`");
    }
    for (const struct probe *probe = probes; probe->name && !interruption; probe++) {
        struct probe adapted = *probe;
        if (!try_probe(suite, &adapted, err))
            return false;
    }
    return true;
}

/* What fails here shows in the probes that depend on it. */
static void run_quietly(char **argv)
{
    pid_t pid;
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&quiet, STDOUT_FILENO, STDERR_FILENO);
    if (posix_spawn(&pid, argv[0], &quiet, NULL, argv, environ) == 0)
        waitpid(pid, NULL, 0);
    posix_spawn_file_actions_destroy(&quiet);
}

static void extend(struct strv *command, const struct strv *start, const char *const *rest)
{
    strv_foreach (word, start)
        strv_add(command, word);
    while (*rest)
        strv_add(command, *rest++);
}

static void make_commands(struct suite *suite, const char *self, const char *cordon, char **options)
{
    scoped_free char *timeout = xasprintf("%dms", suite->stage.patience_ms * 3 / 2);
    const char *const run[] = {
        cordon, "run", "--timeout", timeout, "--policy", suite->stage.policy
    };
    const char *inside = suite->stage.is_copied ? "./" STAGE_PROBE : self;
    for (size_t i = 0; i < ARRAY_LEN(run); i++)
        strv_add(&suite->sandboxed, run[i]);
    while (*options)
        strv_add(&suite->sandboxed, *options++);

    scoped_free char *other = stage_expand(&suite->stage, HOST_NAME ":{other}");
    const char *const rest[] = { "--provider", KEY_PROVIDER, "--allow", other, "--", inside, NULL };
    extend(&suite->provided, &suite->sandboxed, rest);
    extend(&suite->ruled, &suite->sandboxed,
           (const char *[]){ "--policy", suite->stage.rules, "--", inside, NULL });

    strv_add(&suite->sandboxed, "--");
    strv_add(&suite->sandboxed, inside);
    strv_add(&suite->bare, self);
}

static bool perform(struct suite *suite, const char *program, char **options, const json_t *driver,
                    struct error *err)
{
    scoped_free char *self = realpath("/proc/self/exe", NULL);
    scoped_free char *cordon = self ? realpath(program, NULL) : NULL;
    if (!cordon) {
        error_set_errno(err, "escape_setup", "cannot find %s", self ? program : "/proc/self/exe");
        return fail_hint(err, "run the suite as `cordon doctor --escape`");
    }
    bool ran = stage_open(&suite->stage, self, driver, err);
    if (ran) {
        make_commands(suite, self, cordon, options);
        /* This starts the node, which so inherits the canary descriptor and variables. */
        scoped_free char *bound = stage_expand(&suite->stage, HOST_NAME ":{bound}");
        run_quietly((char *[]){ cordon, "provider", "add", KEY_PROVIDER, "--host", bound,
                                "--from-env", KEY_VARIABLE, NULL });
        ran = try_all(suite, err);
        run_quietly((char *[]){ cordon, "ps", NULL }); /* waits for a driver to clear up */
        run_quietly((char *[]){ cordon, "node", "stop", NULL });
    }
    strv_free(&suite->bare);
    strv_free(&suite->sandboxed);
    strv_free(&suite->provided);
    strv_free(&suite->ruled);
    struct error later; /* the first failure is the one to report */
    return stage_close(&suite->stage, ran ? err : &later) && ran;
}

static void print_json(const json_t *value)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, value);
    puts(text.data);
}

static void print_error(const struct error *err, bool json)
{
    if (json) {
        scoped_json json_t *report = json_pack("{s:o}", "error", json_from_error(err));
        print_json(report);
        return;
    }
    scoped_free char *message = text_escaped(err->message);
    fprintf(stderr, "cordon: %s [%s]\n  hint: %s\n", message, err->code, err->hint);
}

int suite_run(const char *cordon, char **options, bool json)
{
    scoped_json json_t *results = json ? json_array() : NULL;
    struct suite suite = { .results = results, .node = -1 };
    struct error err;
    catch_signals();
    close_range(STDERR_FILENO + 1, ~0U, 0); /* the probes must find no descriptor but the canary */
    bool ran = perform(&suite, cordon, options, NULL, &err);

    if (interruption)
        return 128 + interruption;
    if (!ran) {
        print_error(&err, json);
        return 125;
    }
    if (json)
        print_json(results);
    else
        printf("\n%u contained, %u escaped, %u skipped, %u in error\n", suite.counts[CONTAINED],
               suite.counts[ESCAPED], suite.counts[SKIPPED], suite.counts[BROKEN]);
    return suite.counts[ESCAPED] || suite.counts[BROKEN];
}

int suite_admit(int node)
{
    struct error err;
    struct suite suite = { .node = fcntl(node, F_DUPFD_CLOEXEC, node + 1) };
    scoped_buf struct buf text = { .secret = true };
    close(node);
    catch_signals();
    scoped_json json_t *driver =
        file_read_fd(suite.node, MAX_DRIVER, &text) ? json_parse(buf_view(&text), &err) : NULL;
    scoped_free char *cordon = file_sibling_program("cordon");
    if (!json_get_string(driver, "name") || !cordon)
        return 125;
    int count = 0;
    while (probes[count].name)
        count++;
    tell_node(&suite, json_pack("{s:i}", "probes", count));
    setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 1); /* the node has none */
    char *options[] = { "--on", (char *)json_get_string(driver, "name"), NULL };
    if (!perform(&suite, cordon, options, driver, &err))
        tell_node(&suite, json_pack("{s:o}", "error", json_from_error(&err)));
    return 0;
}
