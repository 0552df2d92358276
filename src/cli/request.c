#include "cli/request.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/variables.h"
#include "cli/agent.h"

enum {
    MAX_POLICY_FILE = 1 << 20,
};

static bool is_among(const char *entry, const char *const *names)
{
    size_t len = strcspn(entry, "=");
    for (; entry[len] == '=' && *names; names++) {
        size_t fixed = strcspn(*names, "*");
        if (strncmp(entry, *names, fixed) == 0 && (fixed == len || (*names)[fixed]))
            return true;
    }
    return false;
}

static bool is_inherited(const char *entry, enum request_kind kind)
{
    return is_among(entry, terminal_variables) ||
           (kind != REQUEST_START && is_among(entry, process_variables));
}

static bool add_variable(const char *variable, json_t *set, json_t *passed, struct error *err)
{
    size_t len = strcspn(variable, "=");
    if (len == 0 || strcspn(variable, " \t\r\n") < len) {
        error_set(err, "usage", "--env: '%.*s' is not a variable's name", (int)len, variable);
        return fail_hint(err, "write --env NAME or --env NAME=VALUE, with no space in the name");
    }
    if (variable[len] == '=') {
        json_array_append_new(set, json_from_bytes(variable));
        return true;
    }
    const char *value = getenv(variable);
    if (value) { /* one that is unset here is unset there */
        scoped_free char *entry = xasprintf("%s=%s", variable, value);
        json_array_append_new(passed, json_from_bytes(entry));
    }
    return true;
}

/* PATH and the locale name things of the host's, so an image has its own. --env still counts. */
static void note_inherited(json_t *names, const char *entry, const struct strv *variables)
{
    if (strv_sets(variables, entry))
        return;
    if (text_after(entry, "PATH=") || text_after(entry, "LANG") || text_after(entry, "LC_"))
        json_array_append_new(names, json_stringn(entry, strcspn(entry, "=")));
}

bool request_add_process(json_t *request, const struct strv *variables, enum request_kind kind,
                         struct error *err)
{
    scoped_json json_t *set = json_array();
    scoped_json json_t *passed = json_array();
    json_t *names = json_array();
    json_object_set_new(request, "inherited", names);
    for (char **entry = environ; *entry; entry++) {
        if (!is_inherited(*entry, kind))
            continue;
        json_array_append_new(set, json_from_bytes(*entry));
        note_inherited(names, *entry, variables);
    }
    strv_foreach (variable, variables)
        if (!add_variable(variable, set, passed, err))
            return false;
    json_object_set(request, "env", set);
    if (json_array_size(passed) > 0)
        json_object_set(request, "passed_env", passed);

    mode_t mask = umask(0);
    umask(mask);
    json_object_set_new(request, "umask", json_integer(mask));
    return true;
}

/* The text travels as a JSON string, so this much of the checking cannot be left to the node. */
static bool check_encoding(const struct buf *text, const char *file, struct error *err)
{
    unsigned line = 1, column = 1;
    uint32_t point;
    for (size_t at = 0, size; at < text->len; at += size) {
        size = text_utf8_char(text->data + at, text->len - at, &point);
        if (size == 0 || point == 0) {
            error_set(err, "policy_invalid", "this is not UTF-8 text");
            error_set_position(err, file, line, column);
            return fail_hint(err, "save the file as UTF-8, not as UTF-16 or Latin-1");
        }
        line += point == '\n';
        column = point == '\n' ? 1 : column + 1;
    }
    return true;
}

static bool add_policy(json_t *policies, const char *workdir, const char *file, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    scoped_fd int fd = open(file, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 || !file_read_fd(fd, MAX_POLICY_FILE, &text)) {
        error_set_errno(err, "file_unreadable", "cannot read the policy %s", file);
        return fail_hint(err, "name a YAML file of at most %d KiB", MAX_POLICY_FILE >> 10);
    }
    scoped_free char *absolute = path_clean(workdir, file);
    if (!check_encoding(&text, absolute, err))
        return false;
    json_array_append_new(
        policies, json_pack("{s:o, s:s}", "file", json_from_bytes(absolute), "text", text.data));
    return true;
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_from_bytes(text));
}

static void set_list(json_t *object, const char *key, const struct strv *list)
{
    if (list->len > 0)
        json_object_set_new(object, key, json_from_strv(list));
}

static void set_variables(json_t *object, const char *const *names)
{
    for (; *names; names++)
        set_text(object, *names, getenv(*names));
}

json_t *request_host_env(void)
{
    json_t *found = json_object();
    set_variables(found, host_variables);
    return found;
}

static json_t *describe_launch(const struct args *args, bool may_ask, struct error *err)
{
    const char *home = getenv("HOME");
    if (!home || home[0] != '/') {
        error_set(err, "no_home", "HOME is not set to an absolute path");
        error_set_hint(err, "set HOME: the sandbox's own home takes the same path");
        return NULL;
    }
    struct stat here;
    scoped_free char *workdir = getcwd(NULL, 0);
    if (!workdir || stat(".", &here) < 0) {
        error_set_errno(err, "workdir_unusable", "cannot find the current directory");
        error_set_hint(err, "change to a directory that exists");
        return NULL;
    }
    scoped_json json_t *policies = json_array();
    strv_foreach (file, &args->policies)
        if (!add_policy(policies, workdir, file, err))
            return NULL;

    json_t *request = json_object();
    json_object_set_new(request, "command", json_from_strv(&args->command));
    set_text(request, "workdir", workdir);
    json_object_set_new(request, "workdir_inode", json_integer((json_int_t)here.st_ino));
    set_text(request, "home", home);
    set_text(request, "name", args->name);
    set_text(request, "profile", args->profile);
    set_text(request, "image", args->image);
    set_text(request, "driver", args->driver);
    set_text(request, "timeout", args->timeout);
    set_text(request, "cpu", args->cpu);
    set_text(request, "memory", args->memory);
    set_text(request, "pids", args->pids);
    set_list(request, "allow", &args->allow);
    set_list(request, "providers", &args->providers);
    set_list(request, "publish", &args->publish);
    set_list(request, "expose", &args->expose);
    set_text(request, "agent", args->agent);
    set_text(request, "login", args->account ?: args->login ? LOGIN_DEFAULT : NULL);
    if (args->ssh_agent)
        json_object_set_new(request, "ssh_agent", json_true());
    if (args->policies.len > 0)
        json_object_set(request, "policies", policies);
    if (!agent_prepare(request, args, may_ask, err)) {
        json_decref(request);
        return NULL;
    }
    json_t *host_env = request_host_env();
    if (json_object_get(request, "allow"))
        set_variables(host_env, registry_variables);
    json_object_set_new(request, "host_env", host_env);
    return request;
}

json_t *request_launch(const struct args *args, struct error *err)
{
    return describe_launch(args, false, err);
}

json_t *request_launch_asking(const struct args *args, struct error *err)
{
    return describe_launch(args, true, err);
}
