/* Events about what happens inside a sandbox: processes, files and tools. */
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/audit_event.h"

enum {
    MAX_COMMAND_LINE = 256,
};

static const struct activity launch = { CLASS_PROCESS, 1, "Launch" };
static const struct activity tool_call = { CLASS_API, 99, "Tool Call" };

static const struct file_operation {
    const char *name;
    struct activity activity;
    bool changes_directory;
} file_operations[] = {
    { "create", { CLASS_FILE, 1, "Create" }, true },
    { "read", { CLASS_FILE, 2, "Read" }, false },
    { "write", { CLASS_FILE, 3, "Update" }, false },
    { "delete", { CLASS_FILE, 4, "Delete" }, true },
    { "rename", { CLASS_FILE, 5, "Rename" }, true },
    { "chmod", { CLASS_FILE, 6, "Set Attributes" }, false },
    { "connect", { CLASS_FILE, 14, "Open" }, false },
    { NULL, { CLASS_FILE, 0, "Unknown" }, false },
};

static const struct file_rule {
    const char *name, *reason;
    bool grantable;
} file_rules[] = {
    { "deny", "the policy hides this path", false },
    { "read_only", "this path is not writable", true },
    { "protect", "the host would run or obey this file", false },
    { "git", "Git on the host would run or obey this", false },
    { "setid", "set-user-ID and set-group-ID bits are not allowed", false },
    { "host_socket", "the policy does not name this socket of the host", true },
    { NULL, "the policy does not allow it", false },
};

/* Only for a path that the remedy can spell exactly. */
static char *file_remedy(const struct file_operation *operation, const char *path)
{
    size_t len = strlen(path);
    if (path[0] != '/' || path_within(path, TRUST_DIR) || len > EVENT_MAX_TEXT / 2 ||
        !text_is_utf8(path, len) || strpbrk(path, "\"\\"))
        return NULL;
    scoped_free char *grant = operation->changes_directory ? path_parent(path) : xstrdup(path);
    if (strcmp(grant, "/") == 0)
        return NULL;
    return xasprintf("filesystem_policy: {read_write: [\"%s\"]}", grant);
}

static bool is_git(const struct actor *actor)
{
    return actor->programs.len > 0 && strcmp(path_name(actor->programs.items[0]), "git") == 0;
}

void audit_file_refusal(struct audit *audit, const struct actor *actor, const char *operation,
                        const char *path, const char *rule, const char *detail)
{
    const struct file_operation *kind = file_operations;
    while (kind->name && strcmp(kind->name, operation) != 0)
        kind++;
    const struct file_rule *known = file_rules;
    while (known->name && strcmp(known->name, rule) != 0)
        known++;

    if (strcmp(rule, "deny") == 0 && strcmp(operation, "read") == 0 && is_git(actor))
        detail = "if Git tracks it, `git update-index --skip-worktree` outside spares Git the read";
    scoped_free char *subject = xasprintf("%.16s %.*s", operation, EVENT_MAX_TEXT, path);
    scoped_free char *reason =
        xasprintf("%s%s%.256s", known->reason, detail[0] ? ": " : "", detail);
    scoped_free char *remedy = known->grantable ? file_remedy(kind, path) : NULL;
    struct tally_entry entry = { subject, reason, rule, remedy, .layer = "default" };
    if (audit->policy)
        entry.layer = policy_path_layer(audit->policy, rule, path);
    event_put_file(event_begin_refusal(audit, &kind->activity, &entry), path);
    event_refused(audit, actor, &entry);
}

static void join_words(struct buf *line, const struct strv *argv)
{
    buf_add_text(line, "");
    for (size_t i = 0; i < argv->len && line->len <= MAX_COMMAND_LINE; i++) {
        buf_add_text(line, i > 0 ? " " : "");
        buf_add(line, argv->items[i], strnlen(argv->items[i], MAX_COMMAND_LINE + 1));
    }
}

/* Leaves the object open. */
static void put_process(struct buf *out, const char *program, const struct buf *line)
{
    event_put_text(out, ",\"process\":{\"name\":", path_name(program));
    event_put_bounded(out, ",\"cmd_line\":", buf_view(line), MAX_COMMAND_LINE);
}

bool audit_launch(struct audit *audit, const struct strv *argv)
{
    scoped_buf struct buf line = { 0 };
    join_words(&line, argv);
    struct buf *out =
        event_begin(audit, &launch, AUDIT_ALLOWED, "launch", "the sandbox's owner asked for it");
    put_process(out, argv->len > 0 ? argv->items[0] : "", &line);
    /* It has no pid yet. No two launches in a log share a sequence number. */
    event_put_number(out, ",\"uid\":\"", audit_log_next_sequence(&audit->log));
    buf_add_text(out, "\"},\"actor\":{\"app_name\":\"cordon\"}");
    return audit_log_allowed(&audit->log, out);
}

bool audit_command(struct audit *audit, const struct actor *actor, const char *program,
                   const struct strv *argv, enum audit_outcome outcome, const char *rule,
                   const char *reason)
{
    scoped_buf struct buf line = { 0 };
    join_words(&line, argv);
    struct buf *out = event_begin(audit, &launch, outcome, rule, reason);
    put_process(out, program, &line);
    event_put_file(out, program);
    /* The pid is the actor's. Here it would keep a flood from being coalesced. */
    buf_add_text(out, ",\"uid\":\"actor\"}");
    scoped_free char *subject = xasprintf("run %.*s", MAX_COMMAND_LINE, line.data);
    return event_finish(audit, outcome, actor, &(struct tally_entry){ subject, reason, rule });
}

bool audit_tool(struct audit *audit, const struct actor *actor, const char *tool,
                enum audit_outcome outcome, const char *rule, const char *reason)
{
    struct buf *out = event_begin(audit, &tool_call, outcome, rule, reason);
    buf_add_text(out, ",\"src_endpoint\":{\"name\":\"sandbox\"},"
                      "\"api\":{\"operation\":\"call\",\"service\":{\"name\":\"tool\"}}");
    event_put_text(out, ",\"resources\":[{\"type\":\"tool\",\"name\":", tool);
    buf_add_text(out, "}]");
    scoped_free char *subject = xasprintf("tool %.*s", EVENT_MAX_TEXT, tool);
    return event_finish(audit, outcome, actor, &(struct tally_entry){ subject, reason, rule });
}
