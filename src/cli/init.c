/* cordon init. What it writes only narrows, so that it applies without trust, to whoever clones the
 * project. All that would widen is there as a comment. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/request.h"

#define POLICY_FILE "cordon.yaml"

/* By custom these hold keys and are not committed. Hiding a committed file would look to Git like a
 * change. */
static const char *const secret_files[] = {
    ".env", ".env.local", ".env.development.local", ".env.test.local", ".env.production.local",
};

/* The first whose file is there is offered as `setup`. */
static const struct {
    const char *file, *command;
} installers[] = {
    { "package-lock.json", "npm ci" },
    { "package.json", "npm install" },
    { "requirements.txt", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt" },
    { "pyproject.toml", "python3 -m venv .venv && .venv/bin/pip install -e ." },
};

static bool has_file(const char *root, const char *name)
{
    struct stat st;
    scoped_free char *path = path_join(root, name);
    return lstat(path, &st) == 0 && S_ISREG(st.st_mode);
}

static void add_files(struct buf *out, const char *root, struct strv *ret_hidden)
{
    scoped_buf struct buf list = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(secret_files); i++) {
        if (!has_file(root, secret_files[i]))
            continue;
        buf_printf(&list, "%s./%s", list.len > 0 ? ", " : "", secret_files[i]);
        strv_add(ret_hidden, secret_files[i]);
    }
    buf_printf(out,
               "\n# Besides the project, a sandbox reads only the system and your toolchains.\n"
               "filesystem_policy:\n"
               "  deny: [%s]  # hidden, even inside the project\n"
               "  # read_only: [~/datasets]\n",
               list.data ?: "");
}

static void add_network(struct buf *out, const json_t *presets)
{
    buf_add_text(out, "\n# There is no network but what is allowed here, or by --allow.\n");
    if (json_array_size(presets) > 0) {
        buf_add_text(out, "# For this project's packages: cordon run");
        for (size_t i = 0; i < json_array_size(presets); i++)
            buf_printf(out, " --allow %s", json_string_value(json_array_get(presets, i)));
        buf_add_text(out, " -- COMMAND\n");
    }
    buf_add_text(out, "rules:\n"
                      "  # - {id: api, allow: {host: api.example.com}}\n"
                      "  # - {id: push, ask: {command: \"git push *\"}}\n");
}

static void add_policy(struct buf *out, const char *root, const json_t *presets,
                       struct strv *ret_hidden)
{
    buf_add_text(out, "# What a command may do under `cordon run` in this project.\n"
                      "# Whatever here widens applies only after `cordon policy trust`.\n"
                      "version: 1\n"
                      "# profile: review  # keeps writes aside until `cordon apply`\n");
    add_files(out, root, ret_hidden);
    add_network(out, presets);
    buf_add_text(out, "\n# limits: {wall_time: 2h}\n");
    for (size_t i = 0; i < ARRAY_LEN(installers); i++) {
        if (has_file(root, installers[i].file)) {
            buf_printf(out, "# setup: %s  # runs once, first\n", installers[i].command);
            return;
        }
    }
}

/* O_EXCL refuses a link too, wherever it leads. */
static bool create(const char *path, const struct buf *text, struct error *err)
{
    scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0 && file_write_fd(fd, text->data, text->len))
        return true;
    if (errno == EEXIST) {
        error_set(err, "policy_exists", "%s is there already", path);
        return fail_hint(err, "edit it, or move it away to start afresh");
    }
    error_set_errno(err, "output_failed", "cannot write %s", path);
    if (fd >= 0)
        unlink(path);
    return fail_hint(err, "check that the directory is yours, and that its disk has room");
}

static void report_created(const char *path, const struct strv *hidden, bool json)
{
    scoped_json json_t *report =
        json_pack("{s:o, s:o}", "file", json_from_bytes(path), "hidden", json_from_strv(hidden));
    if (json) {
        report_json(report);
        return;
    }
    struct look look = look_of(STDOUT_FILENO);
    scoped_buf struct buf line = { 0 }, text = { 0 };
    buf_add_text(&line, "Wrote ");
    text_escape(&line, path, strlen(path));
    buf_add_text(&line, hidden->len > 0 ? ", which hides " : "");
    report_add_list(&line, json_object_get(report, "hidden"));
    look_wrap(&look, &text, 0, buf_view(&line));
    look_wrap(&look, &text, 0,
              cursor_of("It applies as it is. After an edit that allows more, run "
                        "`cordon policy trust`."));
    report_text(buf_view(&text));
}

/* The node knows which project the working directory is in. */
static json_t *find_project(struct error *err)
{
    scoped_json json_t *request = request_launch(&(struct args){ 0 }, err);
    scoped_json json_t *plan =
        request ? call_json(&(struct call){ "POST", NULL, "/v1/agents/plan", request }, err) : NULL;
    if (!plan || json_object_get(plan, "project"))
        return move_ptr(&plan);
    error_set(err, "workdir_refused", "this directory cannot be a sandbox's project");
    error_set_hint(err, "change to a project's directory first");
    return NULL;
}

int command_init(const struct args *args)
{
    struct error err;
    scoped_json json_t *plan = find_project(&err);
    if (!plan)
        return report_error(&err, args->json);
    scoped_free char *root = json_to_bytes(json_object_get(plan, "project"));
    scoped_free char *path = path_join(root, POLICY_FILE);
    scoped_buf struct buf text = { 0 };
    scoped_strv struct strv hidden = { 0 };
    add_policy(&text, root, json_object_get(plan, "presets"), &hidden);
    if (!create(path, &text, &err))
        return report_error(&err, args->json);
    report_created(path, &hidden, args->json);
    return 0;
}
