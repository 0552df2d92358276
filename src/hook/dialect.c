#include "hook/dialect.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define BEFORE_CALL "PreToolUse"
#define BEFORE_PROMPT "PermissionRequest"

enum meaning {
    RUNS,
    FETCHES,
    FETCHES_SECURELY, /* the tool turns http: into https: */
    WRITES,
    PATCHES,
};

/* A tool that is not listed is judged by its name alone. */
struct tool {
    const char *name;
    enum meaning meaning;
    const char *member;    /* of its input */
    const char *directory; /* the member that may move it */
};

struct dialect {
    const char *name;
    bool answers_in_json; /* else by exit status */
    struct tool tools[6]; /* up to one without a name */
};

static const struct dialect dialects[] = {
    { "claude",
      true,
      { { "Bash", RUNS, "command" },
        { "WebFetch", FETCHES_SECURELY, "url" },
        { "Edit", WRITES, "file_path" },
        { "Write", WRITES, "file_path" },
        { "NotebookEdit", WRITES, "notebook_path" } } },
    { "codex",
      true,
      { { "Bash", RUNS, "command", "workdir" }, { "apply_patch", PATCHES, "command" } } },
    { "pi",
      false,
      { { "bash", RUNS, "command" }, { "edit", WRITES, "path" }, { "write", WRITES, "path" } } },
    { "opencode",
      false,
      { { "bash", RUNS, "command", "workdir" },
        { "webfetch", FETCHES, "url" },
        { "edit", WRITES, "filePath" },
        { "write", WRITES, "filePath" },
        { "apply_patch", PATCHES, "patchText" } } },
};

const struct dialect *dialect_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(dialects); i++)
        if (strcmp(dialects[i].name, name) == 0)
            return &dialects[i];
    return NULL;
}

/* Some tools expand a leading `~` or drop a leading `@`, so where those lead is not known. */
static void add_write(json_t *request, const char *path)
{
    const char *workdir = json_get_string(request, "workdir");
    if (!path[0] || strchr("~@", path[0]) || (path[0] != '/' && !workdir))
        return;
    if (!json_object_get(request, "writes"))
        json_object_set_new(request, "writes", json_array());
    scoped_free char *whole = path_join(workdir ?: "/", path);
    json_array_append_new(json_object_get(request, "writes"), json_string(whole));
}

/* A line of a file's content starts with a space, `+` or `-`, and so never looks like these. */
static void add_patched(json_t *request, const char *patch)
{
    static const char *const headers[] = { "*** Add File:", "*** Update File:", "*** Delete File:",
                                           "*** Move to:" };
    struct cursor text = cursor_of(patch);
    for (struct cursor line; cursor_line(&text, &line);) {
        for (size_t i = 0; i < ARRAY_LEN(headers); i++) {
            if (!cursor_take(&line, headers[i]))
                continue;
            struct cursor name = cursor_trimmed(line);
            scoped_free char *path = xstrndup(name.data, name.len);
            add_write(request, path);
            break;
        }
    }
}

/* A line or a patch stands for the whole input, whose other members differ between the two events
 * of one call. */
static void add_meaning(json_t *request, enum meaning meaning, const char *text)
{
    if (meaning == RUNS || meaning == PATCHES) {
        json_object_del(request, "input");
        json_object_set_new(request, meaning == RUNS ? "command" : "patch", json_string(text));
    }
    if (meaning == PATCHES)
        add_patched(request, text);
    else if (meaning == WRITES)
        add_write(request, text);
    else if (meaning == FETCHES_SECURELY && strncasecmp(text, "http:", strlen("http:")) == 0)
        json_object_set_new(request, "url", json_sprintf("https%s", text + strlen("http")));
    else if (meaning != RUNS)
        json_object_set_new(request, "url", json_string(text));
}

json_t *dialect_request(const struct dialect *dialect, const json_t *event, struct error *err)
{
    const char *kind = json_get_string(event, "hook_event_name") ?: "";
    const char *name = json_get_string(event, "tool_name"), *cwd = json_get_string(event, "cwd");
    json_t *input = json_object_get(event, "tool_input");
    bool prompt = strcmp(kind, BEFORE_PROMPT) == 0;
    if (!name || !name[0] || (!prompt && strcmp(kind, BEFORE_CALL) != 0)) {
        error_set(err, "hook_malformed",
                  "its input is no " BEFORE_CALL " or " BEFORE_PROMPT " event with a tool_name");
        return NULL;
    }
    const struct tool *tool = dialect->tools;
    while (tool->name && strcmp(tool->name, name) != 0)
        tool++;
    const char *text = tool->name ? json_get_string(input, tool->member) : NULL;
    const char *moved = tool->directory ? json_get_string(input, tool->directory) : NULL;
    scoped_free char *workdir = cwd && cwd[0] == '/' ? path_clean(cwd, moved ?: ".") : NULL;
    json_t *request = json_pack("{s:s, s:O*, s:s*, s:o*}", "tool", name, "input", input, "workdir",
                                workdir, "prompt", prompt ? json_true() : NULL);
    if (text && text[0])
        add_meaning(request, tool->meaning, text);
    return request;
}

enum hook_status dialect_answer(const struct dialect *dialect, const json_t *request,
                                const json_t *verdict, struct buf *out)
{
    const char *decision = json_get_string(verdict, "decision") ?: "";
    bool prompt = json_get_bool(request, "prompt"), allowed = strcmp(decision, "allow") == 0;
    if (prompt && strcmp(decision, "prompt") == 0)
        return dialect->answers_in_json ? HOOK_GO_ON : HOOK_OWN_PROMPT;
    /* A spoken `allow` would skip Claude Code's own prompt, and is a failure to Codex. */
    if (allowed && !(prompt && dialect->answers_in_json))
        return HOOK_GO_ON;
    scoped_free char *reason = xasprintf("cordon: the hook refused this call: %s [%s]",
                                         json_get_string(verdict, "reason") ?: "no reason given",
                                         json_get_string(verdict, "code") ?: "hook_failed");
    if (!dialect->answers_in_json) {
        buf_printf(out, "%s\n", reason);
        return HOOK_REFUSED;
    }
    scoped_json json_t *answer =
        prompt
            ? json_pack("{s:{s:s, s:{s:s, s:s*}}}", "hookSpecificOutput", "hookEventName",
                        BEFORE_PROMPT, "decision", "behavior", allowed ? "allow" : "deny",
                        "message", allowed ? NULL : reason)
            : json_pack("{s:{s:s, s:s, s:s}}", "hookSpecificOutput", "hookEventName", BEFORE_CALL,
                        "permissionDecision", "deny", "permissionDecisionReason", reason);
    json_write(out, answer);
    return HOOK_GO_ON;
}
