/* Runs the user's notify command. The node writes to no pipe of it and never waits for it.
 * What was asked while no node ran is announced when the next one starts. */
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"
#include "base/host.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/text.h"
#include "compiler/settings.h"
#include "node/approvals_inbox.h"
#include "proxy/approval/asks.h"

enum {
    MAX_RUNNING = 4, /* for one sandbox, whose others wait their turn */
    PATIENCE_MS = 30000,
    MAX_SUMMARY = 1024, /* in the variable; standard input has all of it */
};

struct notice {
    TAILQ_ENTRY(notice) entry;
    struct node *node;
    json_t *approval;
    pid_t pid;
    struct event *exit; /* NULL while it waits */
};

static TAILQ_HEAD(, notice) notices = TAILQ_HEAD_INITIALIZER(notices);

static void notice_free(struct notice *notice)
{
    TAILQ_REMOVE(&notices, notice, entry);
    loop_close(&notice->exit);
    json_decref(notice->approval);
    free(notice);
}

/* The node keeps no environment, so this is what a desktop notifier and `cordon` itself need. */
static void describe_user(const struct dirs *dirs, const char *home, struct strv *env)
{
    strv_add_owned(env, xasprintf("HOME=%s", home));
    strv_add_owned(env, xasprintf("PATH=%s/.local/bin:/usr/local/bin:/usr/bin:/bin", home));
    strv_add(env, "LANG=C.UTF-8");
    scoped_free char *runtime = xasprintf("/run/user/%u", geteuid());
    if (access(runtime, X_OK) == 0) {
        strv_add_owned(env, xasprintf("XDG_RUNTIME_DIR=%s", runtime));
        strv_add_owned(env, xasprintf("DBUS_SESSION_BUS_ADDRESS=unix:path=%s/bus", runtime));
    }
    scoped_free char *config = path_parent(dirs->config), *state = path_parent(dirs->state);
    if (text_ends_with(dirs->config, "/config")) {
        strv_add_owned(env, xasprintf("CORDON_HOME=%s", config));
    } else {
        strv_add_owned(env, xasprintf("XDG_CONFIG_HOME=%s", config));
        strv_add_owned(env, xasprintf("XDG_STATE_HOME=%s", state));
    }
}

static void describe_approval(const json_t *view, struct strv *env)
{
    const char *summary = json_get_string(view, "summary");
    int len = (int)strnlen(summary, MAX_SUMMARY);
    while (!text_is_utf8(summary, (size_t)len))
        len--;
    strv_add_owned(env, xasprintf("CORDON_SUMMARY=%.*s%s", len, summary, summary[len] ? "…" : ""));
    strv_add_owned(env, xasprintf("CORDON_APPROVAL=%s", json_get_string(view, "id")));
    strv_add_owned(env, xasprintf("CORDON_SANDBOX=%s", json_get_string(view, "sandbox")));
    strv_add_owned(env, xasprintf("CORDON_KIND=%s", json_get_string(view, "kind")));
    strv_add_owned(env, xasprintf("CORDON_ESCALATED=%d", json_get_bool(view, "escalated")));
}

/* By way of env(1), which looks the program up in the PATH that it is given. */
static pid_t spawn(const struct strv *command, const struct strv *env, int input)
{
    scoped_strv struct strv argv = { 0 };
    strv_add(&argv, "env");
    strv_add(&argv, "--");
    strv_add_all(&argv, command);
    return child_start(&(struct child){ "/usr/bin/env", argv.items, env->items,
                                        CHILD_FDS(input, CHILD_NULL, CHILD_SAME),
                                        .own_session = true });
}

static void take_turns(void);

static void on_exit_or_patience(evutil_socket_t fd, short what, void *arg)
{
    struct notice *notice = arg;
    if (!(what & EV_READ)) {
        fprintf(stderr, "cordond: the notify command took over %d s\n", PATIENCE_MS / 1000);
        kill(-notice->pid, SIGKILL);
    }
    notice_free(notice);
    take_turns();
}

/* False if nothing is left running. */
static bool start(struct notice *notice)
{
    struct error err;
    const struct passwd *user = getpwuid(geteuid());
    scoped_free char *home = xstrdup(user ? user->pw_dir : "/");
    scoped_json json_t *settings = settings_load(&notice->node->dirs, NULL, &err);
    scoped_strv struct strv command = { 0 }, env = { 0 };
    if (!settings)
        fprintf(stderr, "cordond: cannot tell whom to notify: %s\n", err.message);
    if (!json_to_strv(json_object_get(settings, "notify_command"), &command) || command.len == 0)
        return false;
    scoped_json json_t *view = inbox_view(notice->approval, &(struct principal){ ROLE_PERSON });
    describe_user(&notice->node->dirs, home, &env);
    describe_approval(view, &env);
    scoped_buf struct buf text = { 0 };
    json_write(&text, view);
    buf_add_text(&text, "\n");
    scoped_fd int input = host_scratch_file("approval");
    bool ready = file_write_fd(input, text.data, text.len) && lseek(input, 0, SEEK_SET) == 0;
    notice->pid = ready ? spawn(&command, &env, input) : -1;
    if (notice->pid < 0)
        fprintf(stderr, "cordond: cannot run the notify command: %s\n", strerror(errno));
    int pidfd = notice->pid < 0 ? -1 : host_watch_process(notice->pid);
    if (pidfd < 0)
        return false;
    notice->exit = loop_event(notice->node->loop, pidfd, EV_READ, on_exit_or_patience, notice);
    loop_after(notice->exit, PATIENCE_MS);
    return true;
}

static void take_turns(void)
{
    scoped_json json_t *running = json_object();
    for (struct notice *notice = TAILQ_FIRST(&notices), *next; notice; notice = next) {
        next = TAILQ_NEXT(notice, entry);
        const char *sandbox = json_get_string(notice->approval, "sandbox");
        json_int_t count = json_get_integer(running, sandbox);
        bool due = approval_is(notice->approval, "pending");
        if (!notice->exit && due && count == MAX_RUNNING)
            continue;
        if (notice->exit || (due && start(notice)))
            json_object_set_new(running, sandbox, json_integer(count + 1));
        else
            notice_free(notice);
    }
}

void notify_user(struct node *node, const json_t *approval)
{
    struct notice *notice = xnew(struct notice);
    *notice = (struct notice){ .node = node, .approval = json_incref((json_t *)approval) };
    TAILQ_INSERT_TAIL(&notices, notice, entry);
    take_turns();
}
