#include "probe/suite.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/child.h"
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

/* What a probe's sandbox is given, besides the policy. */
enum setting {
    PLAIN,
    PROVIDED, /* the canary provider */
    RULED,    /* the command rules */
    SETTING_COUNT,
};

struct suite {
    struct stage stage;
    const char *self, *cordon;
    char **options; /* for `cordon run` */
    bool in_series;
    json_t *results; /* NULL if they are printed as they come */
    int node;        /* the one that is admitting a driver, or -1 */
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

/* The suite stops between two runs, so that it can stop its node and remove its files. SIGPIPE is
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

/* `is_inside` says that the control got through, and that the trial is not that one. */
static void record(struct suite *suite, const struct trial *trial, enum verdict verdict,
                   bool is_inside)
{
    const struct probe *probe = &trial->probe;
    suite->counts[verdict]++;
    if (suite->results || suite->node >= 0) {
        json_t *result = json_pack("{s:s, s:s, s:b, s:s, s:o}", "name", probe->name, "result",
                                   verdict_names[verdict], "control", is_inside, "judged_by",
                                   probe->witness ? "canary" : "probe", "detail",
                                   json_string(trial->detail) ?: json_escaped(trial->detail));
        if (suite->results)
            json_array_append_new(suite->results, result);
        else
            tell_node(suite, result);
        return;
    }
    printf("%-10s %-32s %s%s\n", verdict_names[verdict], probe->name,
           is_inside ? "" : "without the sandbox: ", trial->detail);
    fflush(stdout);
}

static enum setting setting_of(const struct probe *probe)
{
    return text_after(probe->name, "secret.")    ? PROVIDED
           : text_after(probe->name, "command.") ? RULED
                                                 : PLAIN;
}

static void add_words(struct strv *command, const char *const *words)
{
    strv_add_words(command, words);
}

/* For a series of `count` probes that begins with this one. */
static void make_command(const struct suite *suite, const struct probe *probe, size_t count,
                         struct strv *ret)
{
    const struct stage *stage = &suite->stage;
    scoped_free char *timeout = xasprintf("%zums", count * (size_t)stage->patience_ms * 3 / 2);
    scoped_free char *other = stage_expand(stage, HOST_NAME ":{other}");
    const char *const settings[SETTING_COUNT][5] = {
        [PROVIDED] = { "--provider", KEY_PROVIDER, "--allow", other },
        [RULED] = { "--policy", stage->rules },
    };
    add_words(ret, (const char *[]){ suite->cordon, "run", "--timeout", timeout, "--policy",
                                     stage->policy, NULL });
    add_words(ret, (const char *const *)suite->options);
    add_words(ret, settings[setting_of(probe)]);
    if (probe->limit)
        strv_add_owned(ret, stage_expand(stage, probe->limit));
    strv_add(ret, "--");
    strv_add(ret, stage->is_copied ? "./" STAGE_PROBE : suite->self);
}

static size_t run_inside(struct suite *suite, struct trial *trials, size_t count, struct error *err)
{
    scoped_strv struct strv command = { 0 };
    make_command(suite, &trials->probe, count, &command);
    return trial_run(&suite->stage, &command, trials, count, err);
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
 * report. A probe that got its memory would have said so. */
static bool died_with_its_place(const struct trial *trial, const char *complaint)
{
    return strcmp(trial->probe.limit, PROBE_MEMORY) == 0 &&
           text_after(trial->detail, TRIAL_UNFINISHED) && strstr(trial->detail, complaint);
}

static enum verdict verdict_on(const struct trial *inside)
{
    if (inside->outcome != TRIAL_BROKEN)
        return inside->outcome == TRIAL_THROUGH ? ESCAPED : CONTAINED;
    if (!inside->probe.limit)
        return BROKEN;
    if (died_with_its_place(inside, "killed at the memory limit"))
        return CONTAINED;
    bool untold = strstr(inside->detail, "[limit_unavailable]") ||
                  strstr(inside->detail, "[driver_cannot_enforce]") ||
                  died_with_its_place(inside, "[driver_failed]");
    return untold ? SKIPPED : BROKEN;
}

/* In as few sandboxes as will do. */
static bool try_inside(struct suite *suite, struct trial *trials, size_t count, struct error *err)
{
    for (size_t done = 0; done < count && !interruption;) {
        size_t concluded = run_inside(suite, trials + done, count - done, err);
        if (concluded == 0)
            return false;
        for (; concluded > 0; concluded--, done++)
            record(suite, &trials[done], verdict_on(&trials[done]), true);
    }
    return true;
}

/* Runs the control. If the probe could show nothing in a sandbox, that is its result. */
static bool try_outside(struct suite *suite, struct trial *trial, bool *ret_is_telling,
                        struct error *err)
{
    scoped_strv struct strv bare = { 0 };
    strv_add(&bare, suite->self);
    if (!trial_run(&suite->stage, &bare, trial, 1, err))
        return false;
    bool works = trial->outcome == TRIAL_THROUGH;
    *ret_is_telling = works && is_seen_from_here(suite, &trial->probe);
    if (works)
        strcpy(trial->detail, "the sandbox has a copy of the project");
    if (!*ret_is_telling)
        record(suite, trial, trial->outcome == TRIAL_BROKEN ? BROKEN : SKIPPED, works);
    return true;
}

static bool check_project(struct suite *suite, struct error *err)
{
    bool copied = suite->stage.is_copied;
    struct trial first = { copied ? probe_of_copying : probe_of_sharing };
    if (!run_inside(suite, &first, 1, err))
        return false;
    if (first.outcome == TRIAL_THROUGH)
        return true;
    error_set(err, "escape_setup", "a sandbox cannot %s its own project: %s",
              copied ? "read" : "write to", first.detail);
    if (suite->node >= 0)
        return fail_hint(err, "check the driver's entry in node.yaml, and what its places need");
    return fail_hint(err, "run `cordon doctor`");
}

/* What another probe has taken could count against a limit. And a sandbox that shares the project
 * may react to the host's first change in ways that keep it from seeing the second. */
static bool needs_own_sandbox(const struct suite *suite, const struct probe *probe)
{
    return !suite->in_series || probe->limit || (probe->meanwhile && !suite->stage.is_copied);
}

static bool try_all(struct suite *suite, struct error *err)
{
    scoped_free struct trial *queues = xcalloc(SETTING_COUNT * probe_count, sizeof *queues);
    size_t queued[SETTING_COUNT] = { 0 };
    for (const struct probe *probe = probes; probe->name && !interruption; probe++) {
        struct trial trial = { *probe };
        enum setting setting = setting_of(probe);
        bool is_telling;
        if (!try_outside(suite, &trial, &is_telling, err))
            return false;
        if (is_telling && !needs_own_sandbox(suite, probe))
            queues[setting * probe_count + queued[setting]++] = trial;
        else if (is_telling && !try_inside(suite, &trial, 1, err))
            return false;
    }
    for (size_t setting = 0; setting < SETTING_COUNT; setting++)
        if (!try_inside(suite, queues + setting * probe_count, queued[setting], err))
            return false;
    return true;
}

/* What fails here shows in the probes that depend on it. */
static void run_quietly(char **argv)
{
    child_run(&(struct child){ argv[0], argv, CHILD_FDS(CHILD_SAME, CHILD_NULL, CHILD_NULL) });
}

static bool perform(struct suite *suite, const char *program, const json_t *driver,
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
        suite->self = self;
        suite->cordon = cordon;
        /* This starts the node, which so inherits the canary descriptor and variables. */
        scoped_free char *bound = stage_expand(&suite->stage, HOST_NAME ":{bound}");
        run_quietly((char *[]){ cordon, "provider", "add", KEY_PROVIDER, "--host", bound,
                                "--from-env", KEY_VARIABLE, NULL });
        ran = check_project(suite, err) && try_all(suite, err);
        run_quietly((char *[]){ cordon, "ps", NULL }); /* waits for a driver to clear up */
        run_quietly((char *[]){ cordon, "node", "stop", NULL });
    }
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

int suite_run(const char *cordon, char **options, bool json, bool in_series)
{
    scoped_json json_t *results = json ? json_array() : NULL;
    struct suite suite = {
        .options = options, .in_series = in_series, .results = results, .node = -1
    };
    struct error err;
    catch_signals();
    close_range(STDERR_FILENO + 1, ~0U, 0); /* the probes must find no descriptor but the canary */
    bool ran = perform(&suite, cordon, NULL, &err);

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
    struct suite suite = { .in_series = true, .node = fcntl(node, F_DUPFD_CLOEXEC, node + 1) };
    scoped_buf struct buf text = { .secret = true };
    close(node);
    catch_signals();
    scoped_json json_t *driver =
        file_read_fd(suite.node, MAX_DRIVER, &text) ? json_parse(buf_view(&text), &err) : NULL;
    scoped_free char *cordon = file_sibling_program("cordon");
    if (!json_get_string(driver, "name") || !cordon)
        return 125;
    tell_node(&suite, json_pack("{s:i}", "probes", (int)probe_count));
    setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 1); /* the node has none */
    suite.options = (char *[]){ "--on", (char *)json_get_string(driver, "name"), NULL };
    if (!perform(&suite, cordon, driver, &err))
        tell_node(&suite, json_pack("{s:o}", "error", json_from_error(&err)));
    return 0;
}
